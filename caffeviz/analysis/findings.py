"""A trace's wasted copies and sync bugs: one finding for each cause, the dearest first."""

from __future__ import annotations

import dataclasses
import textwrap
from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING

from caffeviz.analysis.accessors import accessor_hits
from caffeviz.analysis.cards import DEFAULT_CARD
from caffeviz.analysis.hits import Hit
from caffeviz.analysis.races import race_hits
from caffeviz.analysis.schedule import modelled_seconds
from caffeviz.analysis.traffic import pageable_hits, ping_pong_hits, stalling_hits
from caffeviz.trace.events import Copy, Event, Work
from caffeviz.util.garbage import no_collection
from caffeviz.util.text import duration, format_bytes

if TYPE_CHECKING:
    from caffeviz.trace.trace import Trace

WRONG_RESULTS = ("stale_write", "stale_read", "unsynchronized_push", "stream_race")
# A fix of one of these may remove a later one.
WASTED_TIME = ("unneeded_mutable", "ping_pong", "overwritten_copy", "sync_in_loop", "pageable_copy")
KINDS = WASTED_TIME + WRONG_RESULTS
_MOST_PRICED = 20  # Each price takes up to two runs of the model,
_MOST_MODELLED = 10_000  # over at most so many events.
_NOTABLE_STALL = 0.05  # Of the whole time. A read that costs less is no finding.


@dataclass(frozen=True)
class Finding:
    """One mistake at one line, however often the line ran."""

    kind: str
    file: str = dataclasses.field(compare=False)
    line: int
    blob: str
    part: str
    nbytes: int  # Copied in vain, or at risk; summed over all occurrences.
    events: tuple[int, ...]  # Indices into trace.events, one for each occurrence.
    problem: str
    fix: str
    saving: float | None = None  # Seconds that the fix would save, modelled on the default card.
    related: tuple[Finding, ...] = ()  # What the fix removes as well.

    @property
    def message(self) -> str:
        size = format_bytes(self.nbytes)
        cost = f"{len(self.events):,} times, {size} in all" if len(self.events) > 1 else size
        if self.kind == "sync_in_loop":  # Its bytes are not what it costs.
            cost = f"{len(self.events):,} times"
        text = f"{self.problem} ({cost}). {self.fix}."
        if self.saving:
            text += f" That saves {duration(self.saving)}, modelled on a {DEFAULT_CARD}."
        return text

    def __repr__(self) -> str:
        text = f"line {self.line}: {self.kind}: {self.message}"
        if self.related:
            others = " and ".join(f"the {other.kind} on line {other.line}" for other in self.related)
            text += f" It also removes {others}."
        return textwrap.fill(text, 96, subsequent_indent="    ")


class Findings(list[Finding]):
    """A list of findings. ``unchecked`` maps each kind that could not be fully checked to the reason."""

    unchecked: dict[str, str]

    def notes(self) -> list[str]:
        """``unchecked`` as sentences."""
        lines = []
        for reason in dict.fromkeys(self.unchecked.values()):
            kinds = ", ".join(kind for kind, why in self.unchecked.items() if why == reason)
            lines.append(f"Not checked: {kinds}, {reason}.")
        return lines

    def __repr__(self) -> str:
        return "\n".join(([repr(finding) for finding in self] or ["No findings."]) + self.notes())


class _Cause:
    """The hits of one finding."""

    def __init__(self, hits: list[Hit]) -> None:
        self.hits, self.kind = hits, hits[0].kind
        self.nbytes = sum(hit.nbytes for hit in hits)
        self.changes = {index for hit in hits for index in hit.changes}
        self.related: list[_Cause] = []
        self.saving: float | None = None
        self.share = 0.0  # Of the modelled time, that the fix saves.

    def finding(self, trace: Trace) -> Finding:
        first = self.hits[0]
        where = (*trace.events[first.at].site[:2], first.label.name, first.label.part)
        events, related = (
            tuple(hit.at for hit in self.hits),
            tuple(each.finding(trace) for each in self.related),
        )
        return Finding(self.kind, *where, self.nbytes, events, first.problem, first.fix, self.saving, related)


def _price(cause: _Cause, events: list[Event], as_recorded: dict[int, float]) -> None:
    """Run the model with and without the fix. A long loop is priced by its first rounds.

    ``as_recorded`` keeps the time without any fix, by the event that a run starts at.
    """
    if not cause.changes:
        return
    start = 0 if len(events) <= _MOST_MODELLED else min(cause.changes)
    part, fixed = events[start : start + _MOST_MODELLED], []
    for index, event in enumerate(part, start):
        if index not in cause.changes:
            fixed.append(event)
        elif cause.kind in ("sync_in_loop", "pageable_copy") and isinstance(event, Work):
            pinned = {"pinned": True} if isinstance(event, Copy) else {}
            fixed.append(dataclasses.replace(event, blocking=False, **pinned))  # type: ignore[arg-type]
    if start not in as_recorded:
        as_recorded[start] = modelled_seconds(part)
    whole = as_recorded[start]
    saved = max(0.0, whole - modelled_seconds(fixed))
    cause.saving = saved * len(cause.changes) / sum(index < start + len(part) for index in cause.changes)
    cause.share = saved / whole if whole else 0.0


def _causes(trace: Trace) -> list[_Cause]:
    groups: dict[object, list[Hit]] = defaultdict(list)
    for search in (accessor_hits, ping_pong_hits, stalling_hits, pageable_hits, race_hits):
        for hit in search(trace):
            if hit.nbytes:  # An empty blob has nothing to waste or lose.
                groups[hit.kind, hit.cause or (trace.events[hit.at].site[:2], hit.fix)].append(hit)
    return [_Cause(hits) for hits in groups.values()]


def _without_consequences(causes: list[_Cause]) -> list[_Cause]:
    """Put each cause under the one whose fix removes it. A loop's first or last round may be left over."""
    roots: list[_Cause] = []
    removed_by: dict[int, _Cause] = {}
    for cause in sorted(causes, key=lambda cause: KINDS.index(cause.kind)):
        parents = [removed_by[index] for index in sorted(cause.changes) if index in removed_by]
        if parents and len(cause.changes) - len(parents) <= 1:
            parents[0].related.append(cause)
        else:
            roots.append(cause)
            removed_by |= dict.fromkeys(cause.changes, cause)
    return roots


@no_collection()
def find(trace: Trace) -> Findings:
    causes = _without_consequences(_causes(trace))
    wasteful = [cause for cause in causes if cause.kind in WASTED_TIME]
    wasteful.sort(key=lambda cause: (cause.kind != "sync_in_loop", -cause.nbytes))
    as_recorded: dict[int, float] = {}
    for cause in wasteful[:_MOST_PRICED]:
        _price(cause, trace.events, as_recorded)
    causes = [cause for cause in causes if cause.kind != "sync_in_loop" or cause.share > _NOTABLE_STALL]
    causes.sort(key=lambda cause: (cause.kind in WASTED_TIME, -round(cause.saving or 0, 9), cause.hits[0].at))

    findings = Findings(cause.finding(trace) for cause in causes)
    findings.unchecked = {}
    if trace.cut:
        reason = f"past event {len(trace.events):,}, where the trace was cut"
        findings.unchecked |= dict.fromkeys(KINDS, reason)
    if trace.light:
        reason = "as a light recording does not look at values"
        findings.unchecked |= dict.fromkeys(("unneeded_mutable", "stale_write"), reason)
    return findings
