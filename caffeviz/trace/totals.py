"""Counts over events, and the summary that prints them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from caffeviz.trace.events import Alloc, Call, Copy, Event
from caffeviz.util.text import counted, format_bytes, table

DIRECTIONS = {
    "h2d": "host to device",
    "d2h": "device to host",
    "h2h": "host to host",
    "d2d": "device to device",
}


@dataclass
class Totals:
    """Each field is a Counter, so a missing key reads 0."""

    events: Counter[str] = field(default_factory=Counter)  # By kind.
    allocated: Counter[str] = field(default_factory=Counter)  # Bytes, by side.
    copies: Counter[str] = field(default_factory=Counter)  # By direction, as is the next.
    copied: Counter[str] = field(default_factory=Counter)  # Bytes.
    calls: Counter[str] = field(default_factory=Counter)  # By function, as are the next.
    flops: Counter[str] = field(default_factory=Counter)
    nanoseconds: Counter[str] = field(default_factory=Counter)

    @property
    def transfers(self) -> int:
        """Copies that crossed between host and device."""
        return self.copies["h2d"] + self.copies["d2h"]

    @property
    def transferred(self) -> int:
        """Bytes that crossed between host and device."""
        return self.copied["h2d"] + self.copied["d2h"]

    def including(self, events: Sequence[Event]) -> Totals:
        """These totals with the events added."""
        totals = Totals(*(counter.copy() for counter in vars(self).values()))
        totals.events.update([event.kind for event in events])
        calls: dict[str, list[Call]] = defaultdict(list)
        for event in events:
            if type(event) is Call:
                calls[event.name].append(event)
            elif type(event) is Copy:
                totals.copies[event.direction] += 1
                totals.copied[event.direction] += event.nbytes
            elif type(event) is Alloc:
                totals.allocated[event.side] += event.nbytes
        for name, group in calls.items():
            totals.calls[name] += len(group)
            totals.flops[name] += sum([call.flops for call in group])
            totals.nanoseconds[name] += round(1e9 * sum([call.seconds for call in group]))
        return totals

    def lines(self, times: bool) -> list[str]:
        """The body of ``Trace.summary``."""
        kinds = self.events
        counts = [counted(kinds["copy"], "copy", "copies")]
        if kinds["access"] or kinds["call"]:  # Only Caffe has these.
            accesses = (
                counted(kinds["access"], "access", "accesses"),
                counted(kinds["transition"], "head move"),
            )
            counts = [*accesses, *counts, counted(kinds["call"], "math call")]
        if kinds["kernel"]:
            counts.append(counted(kinds["kernel"], "kernel"))
        lines = [", ".join(counts)]
        if self.copies:
            rows = [
                (f"{words} ({way})", f"{self.copies[way]:,}", format_bytes(self.copied[way]))
                for way, words in DIRECTIONS.items()
                if self.copies[way]
            ]
            lines += table([("copy", "count", "bytes"), *rows])
        if self.calls:
            calls = [("math call", "count", "FLOPs", "measured")] + [
                (name, f"{count:,}", f"{self.flops[name]:,}", f"{self.nanoseconds[name] / 1e6:.3f} ms")
                for name, count in self.calls.items()
            ]
            lines += table([row if times else row[:-1] for row in calls])
        return lines
