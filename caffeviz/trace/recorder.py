"""``record()``: the listener that fills a Trace. It knows ids, sizes and states, and no Blob."""

from __future__ import annotations

import operator
import sys
import threading
from time import perf_counter
from traceback import walk_stack
from typing import Any

from caffeviz.trace import hooks
from caffeviz.trace.contents import ContentWatcher
from caffeviz.trace.events import Copy, Event, Free, Label, Side
from caffeviz.trace.hostcode import following
from caffeviz.trace.registry import BlobIdentity, MemoryIdentity
from caffeviz.trace.releases import report_releases
from caffeviz.trace.sources import Place, source_lines
from caffeviz.trace.states import BlobState, Remark, RemarkKind
from caffeviz.trace.trace import Trace

MAX_EVENTS = 1_000_000
SNAPSHOT_BUDGET = 32_000_000


def record(
    *, light: bool = False, max_events: int = MAX_EVENTS, snapshot_budget: int = SNAPSHOT_BUDGET
) -> Recorder:
    """Record what this thread does inside a ``with`` block: ``with record() as trace: ...``.

    ``light=True`` keeps events and times only: no snapshots, and no findings that depend on contents.
    Past ``max_events`` only the totals grow. Snapshots stop once they hold ``snapshot_budget`` bytes.
    """
    for name, limit in (("max_events", max_events), ("snapshot_budget", snapshot_budget)):
        if operator.index(limit) < 0:
            raise ValueError(f"{name} cannot be negative: {limit}")
    return Recorder(bool(light), max_events, snapshot_budget)


class Recorder:
    """A context manager that gives its ``trace``. Entering it again goes on with the same one."""

    def __init__(self, light: bool, max_events: int, snapshot_budget: int) -> None:
        self.trace = Trace(light=light)
        self._events = self.trace.events
        self._max_events = max_events
        self._watcher = None if light else ContentWatcher(self.trace, snapshot_budget, self.remark)
        self.prepared: dict[int, Label] = {}  # By memory: a label under which prepare() has no more to do.
        self._entered_at: set[Place] = set()  # The lines that were running, in all frames, when it began.
        self._made_at: set[Place] = set()  # The lines that made its blobs.
        self._remarked: set[Remark] = set()  # Since the last event.

    def __enter__(self) -> Trace:
        if self in hooks.listeners:
            raise RuntimeError("this recording is running already; call record() again for one inside it")
        report_releases()
        self._entered_at.update(
            (frame.f_code.co_filename, line) for frame, line in walk_stack(sys._getframe(1))
        )
        if self._events:
            self.remark(0, "cpu", "unseen")
        self.trace.start = self.trace.start or perf_counter()
        self._peers, self._thread = hooks.this_thread.recorders, threading.get_ident()
        hooks.listeners.append(self)
        self._peers.append(self)
        return self.trace

    def __exit__(self, *_: object) -> None:
        try:
            report_releases()
        finally:
            self._peers.remove(self)
            hooks.listeners.remove(self)
        if not self._peers:
            following.forget()
        if self._watcher:
            self._watcher.finish()
        self.trace.count_dropped()
        sites = {event.site for event in self._events if type(event) is not Free}
        releases = {event.site[:2] for event in self._events if type(event) is Free}
        places = {site[:2] for site in sites}
        self.trace.sources.update(source_lines(self._entered_at, places, self._made_at | releases))

    def __repr__(self) -> str:
        return "<a recording; use it as: with record() as trace: ...>"

    def meet(self, blob: Any) -> None:
        """Have a blob in the trace as it is now, though no event may concern it."""
        self.meet_blob(blob._identity, blob._identity.state())

    # What the rest of this package calls

    def prepare(self, identity: MemoryIdentity, side: Side | None, by_accessor: bool = False) -> None:
        """A side of a memory is about to be used; None if its values are not. Note whatever is new."""
        trace = self.trace
        if identity.id not in trace.memories:
            self._meet_memory(identity)
        if identity.label.blob_id not in trace.blobs and identity.user:
            self.meet_blob(identity.user, identity.user.state())
        if self._watcher:
            self._watcher.before(identity, side, by_accessor)
        elif not trace.cut:
            self.prepared[identity.id] = identity.label

    def meet_blob(
        self, identity: BlobIdentity, state: tuple[BlobState, MemoryIdentity, MemoryIdentity] | None
    ) -> None:
        if state is None or identity.id in self.trace.blobs or self.trace.cut:
            return
        blob, data, diff = state
        self._meet_memory(data)
        self._meet_memory(diff)  # Before the blob, so that no interrupt leaves it without its memories.
        self.trace.blobs[identity.id] = blob
        if identity.made_at:
            self._made_at.add(identity.made_at)

    def _meet_memory(self, identity: MemoryIdentity) -> None:
        if identity.id in self.trace.memories or self.trace.cut:
            return
        self.meet_device(identity.device)
        self.trace.memories[identity.id] = identity.state()
        if self._watcher:
            self._watcher.meet(identity)

    def meet_device(self, device: Any) -> None:
        if self.trace.device != device.name:
            self.trace.device = device.name
            self.trace.card = device.description if device.name == "cuda" else ""

    def release(self, identity: MemoryIdentity, has_events: bool) -> None:
        """A memory has gone."""
        if has_events:
            self._meet_memory(identity)
        if self._watcher:
            self._watcher.release(identity)

    def miss(self, memories: list[int], waits: bool) -> None:
        """Where this recording does not listen, something uses these memories, and may wait for the device."""
        if waits:
            self.remark(0, "gpu", "unseen")
        if self._thread != threading.get_ident():  # Views pause it to look, which must change no finding.
            for memory in memories:
                self.remark(memory, "cpu", "escape")

    def follow_values(self, copy: Copy, host: Any) -> None:
        """The next event is this explicit copy of the user's, from or to that host array."""
        if self._watcher:
            self._watcher.follow_values(copy, host)

    def guard_source(self, source: Any) -> None:
        """The last event is an asynchronous upload from this plain array, which must now stay as it is."""
        if self._watcher:
            self._watcher.guard_source(source)

    def add(self, event: Event) -> None:
        if len(self._events) >= self._max_events:
            self._watcher = None
            self.trace.drop(event)
        elif watcher := self._watcher:
            if watcher.sources:
                watcher.check_sources(event)
            self._events.append(event)
            watcher.after(event)
        else:
            self._events.append(event)

    def remark(self, memory: int, side: Side, kind: RemarkKind) -> None:
        trace = self.trace
        remark = Remark(len(self._events), memory, side, kind)
        if trace.remarks and trace.remarks[-1].at != remark.at:
            self._remarked.clear()
        if remark in self._remarked or (memory and memory not in trace.memories) or trace.cut:
            return
        self._remarked.add(remark)
        trace.remarks.append(remark)
        if self._watcher:
            self._watcher.heard_of(remark)
