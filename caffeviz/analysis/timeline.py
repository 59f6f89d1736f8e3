"""What ran when, on the host and on each of the device's engines, and where the host waited."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from caffeviz.analysis.cards import Card
from caffeviz.analysis.memory_usage import Usage
from caffeviz.analysis.spans import LANES, HostWait, Lane, Origin, Span
from caffeviz.util.text import counted, duration, format_bytes, table


class LineWaits(NamedTuple):
    """All the waits of one call on one line."""

    origin: Origin
    cause: str
    seconds: float
    waits: list[HostWait]


class Columns(NamedTuple):
    """A timeline's spans followed by its waits, as arrays."""

    start: np.ndarray
    end: np.ndarray
    lane: np.ndarray  # The index in LANES, or -1 for a wait.

    def of(self, lane: Lane) -> np.ndarray:
        """Which are spans of this lane."""
        return self.lane == list(LANES).index(lane)

    def covered(self, which: np.ndarray) -> float:
        """The seconds in which at least one of them is going on."""
        starts, ends = np.sort(self.start[which]), np.sort(self.end[which])
        return float((ends - np.maximum(starts, np.r_[0, ends[:-1]])).sum())


@dataclass(frozen=True, repr=False)
class Timeline:
    """From ``trace.timeline()``, or from ``load`` of a torch.profiler trace. ``show`` draws it."""

    spans: list[Span]
    waits: list[HostWait]
    source: Literal["measured", "modelled"]
    card: str  # Empty if the card's name is unknown, or no card took part.
    notes: tuple[str, ...] = ()  # What the reader should know about this one timeline.
    memory: Usage | None = None  # The device's, or the host's if the device holds nothing.
    # For a trace's timeline: gives the same events on another card, as ``trace.timeline`` does.
    on_card: Callable[[str | Card | None], Timeline] | None = field(default=None, compare=False)

    @cached_property
    def columns(self) -> Columns:
        items: list[Span | HostWait] = [*self.spans, *self.waits]
        numbers = {lane: number for number, lane in enumerate(LANES)}
        return Columns(
            np.fromiter([item.start for item in items], float),
            np.fromiter([item.end for item in items], float),
            np.fromiter([numbers[span.lane] for span in self.spans] + [-1] * len(self.waits), np.int8),
        )

    @cached_property
    def seconds(self) -> float:
        """From the start until the host and the device are both done."""
        return float(self.columns.end.max(initial=0))

    @cached_property
    def waited(self) -> float:
        """The seconds in which the host stood still."""
        return self.columns.covered(self.columns.lane < 0)

    @property
    def provenance(self) -> str:
        """Such as "modelled on a T4"."""
        if self.card:
            return f"{self.source} on {self._a_card}"
        place = "a GPU" if any(span.lane != "host" for span in self.spans) else "the host"
        return f"{self.source} on {place}"

    @property
    def _a_card(self) -> str:
        return f"{'an' if self.card.startswith(('A', 'H1', 'H2', 'NV', 'RTX')) else 'a'} {self.card}"

    @property
    def has_device(self) -> bool:
        """A measurement with no work on the device may just have missed it, so it says nothing of the device."""
        return self.source == "modelled" or self.busy() > 0

    @property
    def overflow(self) -> str:
        """Such as "would not fit the 16 GB of a T4"; empty unless the peak is above the card's capacity."""
        usage = self.memory
        if not usage or not usage.capacity or usage.peak.nbytes <= usage.capacity:
            return ""
        return f"would not fit the {format_bytes(usage.capacity)} of {self._a_card}"

    def busy(self, lane: Lane | None = None) -> float:
        """The seconds in which that lane worked; with no lane, in which any engine of the device did."""
        if lane is not None and lane not in LANES:
            raise ValueError(f"there is no lane {lane!r}; choose from {', '.join(LANES)}")
        columns = self.columns
        return columns.covered(columns.of(lane) if lane else (columns.lane >= 0) & ~columns.of("host"))

    def waits_by_line(self) -> list[LineWaits]:
        """The waits of each line and call, the longest total first."""
        groups: dict[tuple[tuple[str, int, str], str], list[HostWait]] = defaultdict(list)
        for wait in self.waits:
            groups[wait.origin[:3], wait.cause].append(wait)
        rows = [
            LineWaits(Origin(*line), cause, sum(wait.seconds for wait in waits), waits)
            for (line, cause), waits in groups.items()
        ]
        return sorted(rows, key=lambda row: -row.seconds)

    def layers(self) -> dict[tuple[str, str], list[Span]]:
        """The spans of each layer and pass, in the order in which they were asked for."""
        groups: dict[tuple[str, str], list[Span]] = defaultdict(list)
        for span in self.spans:
            if span.origin.layer:
                groups[span.origin.layer, span.origin.pass_name].append(span)
        return dict(groups)

    def share(self, seconds: float) -> str:
        """A time as a percentage of the whole, never rounded to all or nothing."""
        percent = 100 * seconds / self.seconds if seconds else 0
        if 0 < percent < 0.5:
            return "<1%"
        return ">99%" if 99.5 <= percent < 100 - 1e-6 else f"{percent:.0f}%"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write JSON that Perfetto opens and ``load`` reads back. ``show(timeline).save`` writes the view."""
        from caffeviz.analysis.perfetto import save_timeline

        if not os.fspath(path).lower().endswith(".json"):
            raise ValueError(f"cannot save {path}: a timeline saves as .json, and show(timeline) as pictures")
        save_timeline(self, path)

    def __repr__(self) -> str:
        if not self.spans and not self.waits and not self.memory:
            return "Timeline: nothing was computed or copied"
        busy = f"the device is busy for {self.share(self.busy())} of it, and " if self.has_device else ""
        lines = [
            f"Timeline: {duration(self.seconds)}, {self.provenance}",
            f"  {busy}the host waits for {self.share(self.waited)}",
        ]
        if self.memory:
            lines.append(
                f"  {self.memory.peak.headline}" + (f", which {self.overflow}" if self.overflow else "")
            )
        rows = [
            (title, f"{count:,}", duration(self.busy(lane)))
            for lane, title in LANES.items()
            if (count := self.columns.of(lane).sum())
        ]
        lines += table([("lane", "spans", "busy"), *rows])
        for row in self.waits_by_line()[:3]:
            waits = f"{duration(row.seconds)} in {counted(len(row.waits), 'wait')} of {row.cause}"
            lines.append(f"  {waits}, at {row.origin}" if str(row.origin) else f"  {waits}")
        return "\n".join([*lines, *[f"  {note}" for note in self.notes]])


def compare(before: Timeline, after: Timeline) -> str:
    """How the second stands to the first, such as "1.8 times as fast, modelled on a T4"."""
    how = after.provenance
    if before.provenance != how:
        how += f", where the other is {before.provenance}"
    if not (before.seconds and after.seconds):
        return f"{duration(after.seconds)} against {duration(before.seconds)}, {how}"
    ratio = max(before.seconds / after.seconds, after.seconds / before.seconds)
    if ratio < 1.005:
        return f"as fast, {how}"
    times = f"{ratio:,.{2 if ratio < 1.1 else 1 if ratio < 10 else 0}f}"
    return f"{times} times as {'fast' if after.seconds < before.seconds else 'slow'}, {how}"
