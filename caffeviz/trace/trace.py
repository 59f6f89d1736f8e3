"""A finished or running recording: its events, the state they started from, and ways to read them."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, TypeVar

from caffeviz.trace.buffers import Buffer
from caffeviz.trace.events import Access, Call, Copy, Event, Kernel, Side, Transition
from caffeviz.trace.states import BlobState, MemoryState, Remark, Snapshot
from caffeviz.trace.totals import Totals
from caffeviz.util.text import Text, counted

if TYPE_CHECKING:
    from caffeviz.analysis.cards import Card
    from caffeviz.analysis.findings import Findings
    from caffeviz.analysis.memory import Peak
    from caffeviz.analysis.timeline import Timeline

E = TypeVar("E", bound=Event)

HOW_TO_RECORD = "Nothing was recorded. Use blobs inside the block: with record() as trace: blob.gpu_data()"


class Trace:
    """What ``record()`` saw. It holds no blob, and reading it touches none."""

    def __init__(self, *, light: bool = False) -> None:
        self.light = light
        self.device = ""  # "simulated" or "cuda", once a blob or device array has been used.
        self.card = ""  # The GPU that it was recorded on, or else the card that its framework stood in for.
        self.start = 0.0
        self.events: list[Event] = []
        self.buffers: dict[int, Buffer] = {}
        self.blobs: dict[int, BlobState] = {}
        self.memories: dict[int, MemoryState] = {}
        self.snapshots: list[Snapshot] = []
        self.snapshots_end: int | None = None  # The event at which the budget ran out, if it did.
        self.remarks: list[Remark] = []
        self.dropped = Totals()  # Of the events past the cap.
        self.sources: dict[str, dict[int, str]] = {}  # By file and line; filled when the recording ends.
        self.words: dict[str, dict[str, str]] = {}  # By framework; see words.py.
        self.notes: list[str] = []  # What the reader should know about this one trace.
        self._uncounted: list[Event] = []

    def _of_type(self, event_type: type[E]) -> list[E]:
        return [event for event in self.events if type(event) is event_type]

    @property
    def accesses(self) -> list[Access]:
        return self._of_type(Access)

    @property
    def transitions(self) -> list[Transition]:
        return self._of_type(Transition)

    @property
    def copies(self) -> list[Copy]:
        return self._of_type(Copy)

    @property
    def calls(self) -> list[Call]:
        return self._of_type(Call)

    @property
    def kernels(self) -> list[Kernel]:
        return self._of_type(Kernel)

    @property
    def cut(self) -> bool:
        """Whether events past the cap were left out. ``totals`` and ``summary()`` still count them."""
        return bool(self._uncounted or self.dropped.events)

    @property
    def totals(self) -> Totals:
        return self.dropped.including(self.events + self._uncounted)

    @property
    def modelled_card(self) -> str | None:
        """The card that its framework stood in for, if that is one of the known cards."""
        from caffeviz.analysis.cards import CARDS

        return self.card if self.device != "cuda" and self.card in CARDS else None

    def drop(self, event: Event) -> None:
        """Count an event without keeping it. Batches spare CUDA a wait for each call's time."""
        self._uncounted.append(event)
        if len(self._uncounted) >= 4096:
            self.count_dropped()

    def count_dropped(self) -> None:
        self.dropped, self._uncounted = self.dropped.including(self._uncounted), []

    def summary(self, *, times: bool = False) -> Text:
        """The peak, and counts of what happened. Without ``times``, the same program gives the same text."""
        if not self.events and not self.cut:
            return Text(f"Empty trace. {HOW_TO_RECORD}")
        totals = self.totals
        lines = totals.lines(times)
        if peaks := [peak.headline for side in ("gpu", "cpu") if (peak := self.peak(side)).nbytes]:
            lines[:1] = [", ".join(peaks), f"  {lines[0]}"]
        if times and self.device == "simulated":
            lines.append(
                "  The device is simulated: caffe_gpu_* times were measured on the host, not on a GPU."
            )
        if self.cut:
            kept, seen = len(self.events), counted(totals.events.total(), "event")
            lines.append(f"  The trace was cut after {kept:,} of {seen}; these totals cover all of them.")
        return Text("\n".join([f"Trace: {lines[0]}", *lines[1:], *[f"  {note}" for note in self.notes]]))

    # What follows is built on a Trace, and loaded on first use.

    def findings(self) -> Findings:
        """Wasted copies and sync bugs, each with its line, bytes and fix. ``.unchecked`` lists checks not made."""
        from caffeviz.analysis.findings import find

        return find(self)

    def peak(self, side: Side = "gpu") -> Peak:
        """The most bytes that a side holds at once, the line that reaches it, and the buffers alive then."""
        from caffeviz.analysis.memory import peak_of

        return peak_of(self, side)

    def timeline(self, card: str | Card | None = None) -> Timeline:
        """Who waits for whom: modelled on a named card, or measured if it was recorded on one and none is named."""
        from caffeviz.analysis.schedule import timeline_of

        return timeline_of(self, self.modelled_card if card is None else card)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write versioned JSON, which ``caffeviz.load`` reads back."""
        from caffeviz.trace import storage

        storage.save(self, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Trace:
        from caffeviz.trace import storage

        return storage.load(path, cls())

    def save_chrome(self, path: str | os.PathLike[str], card: str | Card | None = None) -> None:
        """Write the timeline in the Trace Event format, which Perfetto and chrome://tracing open."""
        from caffeviz.analysis.perfetto import save_trace

        save_trace(self, path, card)

    def __eq__(self, other: object) -> bool:
        from caffeviz.trace.storage import to_document

        return to_document(self) == to_document(other) if isinstance(other, Trace) else NotImplemented

    def __repr__(self) -> str:
        return str(self.summary())
