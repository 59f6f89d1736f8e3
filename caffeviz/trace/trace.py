"""A finished or running recording: its events, the state they started from, and ways to read them."""

from __future__ import annotations

import linecache
import os
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from caffeviz.text import Text, counted
from caffeviz.trace.events import Access, Call, Copy, Event, Label, Side, SyncedHead, Transition
from caffeviz.trace.totals import Totals

if TYPE_CHECKING:
    from caffeviz.trace.findings import Findings

E = TypeVar("E", bound=Event)

SOURCE_CONTEXT = 6  # Lines kept above and below each line that caused an event.
HOW_TO_RECORD = "Nothing was recorded. Use blobs inside the block: with record() as trace: blob.gpu_data()"


class MemoryState(NamedTuple):
    """A SyncedMemory when the recording first met it, before any event about it."""

    size: int
    head: SyncedHead
    cpu: str  # "absent", "owned" or "adopted"
    gpu: str
    in_flight: bool
    label: Label


class BlobState(NamedTuple):
    """A blob when the recording first met it. ``data`` and ``diff`` are keys of ``Trace.memories``."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    data: int
    diff: int


class Snapshot(NamedTuple):
    """All bytes of one side of a small memory, as found once ``after`` events had happened."""

    after: int
    memory: int
    side: Side
    content: bytes


class Remark(NamedTuple):
    """What a checksum showed: the Copy at ``at`` moved ``unchanged`` values, or a ``stale_write`` preceded it."""

    at: int
    memory: int
    side: Side
    kind: str


class Trace:
    """What ``record()`` saw. It holds no blob, and reading it touches none."""

    def __init__(self, *, light: bool = False) -> None:
        self.light = light
        self.device = ""  # "simulated" or "cuda", once a blob or device array has been used.
        self.start = 0.0
        self.events: list[Event] = []
        self.blobs: dict[int, BlobState] = {}
        self.memories: dict[int, MemoryState] = {}
        self.snapshots: list[Snapshot] = []
        self.snapshots_end: int | None = None  # The event at which the budget ran out, if it did.
        self.remarks: list[Remark] = []
        self.dropped = Totals()  # Of the events past the cap.
        self._uncounted: list[Event] = []
        self._sources: dict[str, dict[int, str]] | None = None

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
    def cut(self) -> bool:
        """Whether events past the cap were left out. ``totals`` and ``summary()`` still count them."""
        return bool(self._uncounted or self.dropped.events)

    @property
    def totals(self) -> Totals:
        return self.dropped.including(self.events + self._uncounted)

    @property
    def sources(self) -> dict[str, dict[int, str]]:
        """For each file, by number, the lines that caused events and a few around them."""
        if self._sources is not None:
            return self._sources
        sources: dict[str, dict[int, str]] = {}
        for file, line in sorted({site[:2] for site in {event.site for event in self.events}}):
            if file not in sources:
                linecache.checkcache(file)
            text, kept = linecache.getlines(file), sources.setdefault(file, {})
            for number in range(max(1, line - SOURCE_CONTEXT), min(len(text), line + SOURCE_CONTEXT) + 1):
                kept[number] = text[number - 1].rstrip()
        return sources

    def drop(self, event: Event) -> None:
        """Count an event without keeping it. Batches spare CUDA a wait for each call's time."""
        self._uncounted.append(event)
        if len(self._uncounted) >= 4096:
            self._count_dropped()

    def _count_dropped(self) -> None:
        self.dropped, self._uncounted = self.dropped.including(self._uncounted), []

    def finish(self, sources: dict[str, dict[int, str]] | None = None) -> None:
        """End the recording, and fix its source text before the files can change."""
        self._count_dropped()
        self._sources = self.sources if sources is None else sources

    def summary(self, *, times: bool = False) -> Text:
        """Counts of accesses, copies and math calls. Without ``times``, the same program gives the same text."""
        if not self.events and not self.cut:
            return Text(f"Empty trace. {HOW_TO_RECORD}")
        totals = self.totals
        first, *lines = totals.lines(times)
        if times and self.device == "simulated":
            lines.append(
                "  The device is simulated: caffe_gpu_* times were measured on the host, not on a GPU."
            )
        if self.cut:
            kept, seen = len(self.events), counted(totals.events.total(), "event")
            lines.append(f"  The trace was cut after {kept:,} of {seen}; these totals cover all of them.")
        return Text("\n".join([f"Trace: {first}", *lines]))

    def findings(self) -> Findings:
        """Wasted copies and sync bugs, each with its line, bytes and fix. ``.unchecked`` lists checks not made."""
        from caffeviz.trace.findings import find

        return find(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write versioned JSON, which ``caffeviz.load`` reads back."""
        from caffeviz.trace import storage

        storage.save(self, path)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> Trace:
        from caffeviz.trace import storage

        return storage.load(path)

    def save_chrome(self, path: str | os.PathLike[str]) -> None:
        """Write the Trace Event format, which Perfetto and chrome://tracing open."""
        from caffeviz.trace import chrome

        chrome.save(self, path)

    def __eq__(self, other: object) -> bool:
        from caffeviz.trace.storage import to_document

        return to_document(self) == to_document(other) if isinstance(other, Trace) else NotImplemented

    def __repr__(self) -> str:
        return str(self.summary())
