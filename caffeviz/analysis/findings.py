"""A trace's wasted copies and sync bugs: one finding for each cause, the dearest first."""

from __future__ import annotations

import dataclasses
import textwrap
from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING

from caffeviz.analysis.accessors import accessor_hits
from caffeviz.analysis.cards import DEFAULT_CARD
from caffeviz.analysis.hidden_waits import hidden_wait_hits
from caffeviz.analysis.hits import Hit
from caffeviz.analysis.kept_graphs import kept_graph_hits
from caffeviz.analysis.memory_growth import growing_hits
from caffeviz.analysis.pricing import Prices
from caffeviz.analysis.races import race_hits
from caffeviz.analysis.timeline import Timeline
from caffeviz.analysis.traffic import pageable_hits, ping_pong_hits, stalling_hits
from caffeviz.util.garbage import no_collection
from caffeviz.util.text import duration, format_bytes

if TYPE_CHECKING:
    from caffeviz.trace.trace import Trace

WRONG_RESULTS = ("stale_write", "stale_read", "unsynchronized_push", "stream_race")
# A fix of one of these may remove a later one.
WASTED_TIME = ("unneeded_mutable", "ping_pong", "overwritten_copy", "sync_in_loop", "pageable_copy")
KINDS = (*WASTED_TIME, *WRONG_RESULTS, "growing_memory")
_MOST_PRICED = 20  # Each price takes a run or two of the model.
# When repeated reads are a finding: a read that holds up other work adds more than so many seconds,
_STALL_SECONDS = 30e-6
_STALL_SHARE = 0.1  # and together they must take this share of the run.

_SEARCHES = (
    *(accessor_hits, ping_pong_hits, stalling_hits, hidden_wait_hits, pageable_hits, race_hits),
    *(growing_hits, kept_graph_hits),
)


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
    saving: float | None = None  # Modelled seconds, where the fix only takes events away.
    related: tuple[Finding, ...] = ()  # What the fix removes as well.
    cost: float | None = None  # The modelled seconds that its copies take, or that its waits add.
    card: str = DEFAULT_CARD

    @property
    def message(self) -> str:
        count, text = len(self.events), self.problem
        if count > 1:
            size = "" if self.kind == "sync_in_loop" else f", {format_bytes(self.nbytes)} in all"
            unit = "buffers" if self.kind == "growing_memory" else "times"
            text += f" ({count:,} {unit}{size})"
        text += f". {self.fix}."
        if not self.cost:
            return text
        what = "These copies take" if count > 1 else "This copy takes"
        if self.kind == "sync_in_loop":
            what = "These waits add"
        return f"{text} {what} {duration(self.cost)}, {Timeline([], [], 'modelled', self.card).provenance}."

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
        self.cost: float | None = None

    def finding(self, trace: Trace, card: str) -> Finding:
        first = self.hits[0]
        where = (*_place(trace, first), first.label.name, first.label.part)
        events = tuple(hit.at for hit in self.hits)
        related = tuple(each.finding(trace, card) for each in self.related)
        texts = first.problem, first.fix
        return Finding(self.kind, *where, self.nbytes, events, *texts, self.saving, related, self.cost, card)


def _place(trace: Trace, hit: Hit) -> tuple[str, int]:
    return (hit.site or trace.events[hit.at].site)[:2]


def _dear_reads(causes: list[_Cause], prices: Prices) -> list[_Cause]:
    """Of the lines that read again and again, those whose waits matter."""
    every, dear = {index for cause in causes for index in cause.changes}, []
    for cause in sorted(causes, key=lambda cause: -len(cause.hits))[:_MOST_PRICED]:
        cause.cost, share = prices.of_waits(cause.changes, every)
        stalls = cause.cost / len(cause.hits) > _STALL_SECONDS and share >= _STALL_SHARE
        if stalls or cause.hits[0].is_sure:
            dear.append(cause)
    return dear


def _causes(trace: Trace) -> list[_Cause]:
    groups: dict[object, list[Hit]] = defaultdict(list)
    for search in _SEARCHES:
        for hit in search(trace):
            if hit.nbytes:  # An empty blob has nothing to waste or lose.
                groups[hit.kind, hit.cause or (_place(trace, hit), hit.fix)].append(hit)
    return [_Cause(hits) for hits in groups.values()]


def _without_consequences(causes: list[_Cause]) -> list[_Cause]:
    """Put each cause under the one whose fix removes it. A loop's first or last round may be left over.

    A ping-pong ends when its copies in one direction do.
    """
    roots: list[_Cause] = []
    removed_by: dict[int, _Cause] = {}
    for cause in sorted(causes, key=lambda cause: KINDS.index(cause.kind)):
        parents = [removed_by[index] for index in sorted(cause.changes) if index in removed_by]
        needed = len(cause.changes) // 2 if cause.kind == "ping_pong" else len(cause.changes) - 1
        if parents and len(parents) >= needed:
            parents[0].related.append(cause)
        else:
            roots.append(cause)
            removed_by |= dict.fromkeys(cause.changes, cause)
    return roots


@no_collection()
def find(trace: Trace) -> Findings:
    card, causes = trace.modelled_card or DEFAULT_CARD, _causes(trace)
    prices = Prices(trace.events, card)
    reads = _dear_reads([cause for cause in causes if cause.kind == "sync_in_loop"], prices)
    causes = _without_consequences([cause for cause in causes if cause.kind != "sync_in_loop"] + reads)
    copying = [cause for cause in causes if cause.changes and cause.cost is None]
    for cause in sorted(copying, key=lambda cause: -cause.nbytes)[:_MOST_PRICED]:
        cause.cost = prices.of_events({at for hit in cause.hits for at in hit.changes or (hit.at,)})
        if all(hit.removes for hit in cause.hits):
            cause.saving = prices.saved_without(cause.changes)
    causes.sort(key=lambda cause: (cause.kind in WASTED_TIME, -round(cause.cost or 0, 9), cause.hits[0].at))

    findings = Findings(cause.finding(trace, card) for cause in causes)
    findings.unchecked = {}
    if trace.cut:
        reason = f"past event {len(trace.events):,}, where the trace was cut"
        findings.unchecked |= dict.fromkeys(KINDS, reason)
    if trace.light:
        reason = "as a light recording does not look at values"
        findings.unchecked |= dict.fromkeys(("unneeded_mutable", "stale_write"), reason)
    return findings
