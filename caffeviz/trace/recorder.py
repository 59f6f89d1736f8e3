"""``record()``: the listener that fills a Trace. It knows events and buffers, and no framework."""

from __future__ import annotations

import operator
import sys
import threading
from time import perf_counter
from traceback import walk_stack
from typing import Any, Protocol

from caffeviz.trace import hooks, releases
from caffeviz.trace.buffers import living
from caffeviz.trace.events import Alloc, Event, Free, Operand, Side, Site, Work
from caffeviz.trace.sites import locate
from caffeviz.trace.sources import Place, source_lines
from caffeviz.trace.states import Remark, RemarkKind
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


def record_everything(**options: Any) -> Recorder:
    """For marking: a ``record`` that hears all threads, and also what the user's code does inside ``paused()``."""
    recorder = record(**options)
    recorder.hears_everything = True
    return recorder


class Watcher(Protocol):
    """What a framework adds to a recording in order to look at values, which only it knows how to do."""

    def heard(self, event: Event) -> None: ...

    def remarked(self, remark: Remark) -> None: ...

    def finish(self) -> None: ...


class Recorder:
    """A context manager that gives its ``trace``. Entering it again goes on with the same one."""

    def __init__(self, light: bool, max_events: int, snapshot_budget: int) -> None:
        self.trace = Trace(light=light)
        self.snapshot_budget = snapshot_budget
        self.hears_everything = False
        self.thread = 0
        self.attached: dict[str, Any] = {}  # By framework, whatever it keeps for this recording.
        self.watchers: list[Watcher] = []
        self.extra_lines: set[Place] = set()  # Source to keep besides that of the events.
        self._events, self._max_events = self.trace.events, max_events
        self._entered_at: set[Place] = set()  # The lines that were running, in all frames, when it began.
        self._held: set[int] = set()  # The buffers that it has met and not seen go.
        self._remarked: set[object] = set()  # Since the last event.

    def __enter__(self) -> Trace:
        if self in hooks.listeners:
            raise RuntimeError("this recording is running already; call record() again for one inside it")
        releases.report()
        self._entered_at.update(
            (frame.f_code.co_filename, line) for frame, line in walk_stack(sys._getframe(1))
        )
        if self._events:
            self._catch_up()
        self.trace.start = self.trace.start or perf_counter()
        self._audience, self.thread = hooks.this_thread.recorders, threading.get_ident()
        hooks.listeners.append(self)
        for audience in self._audiences():
            if self not in audience:
                audience.append(self)
        return self.trace

    def __exit__(self, *_: object) -> None:
        try:
            releases.report()
        finally:
            hooks.listeners.remove(self)
            for audience in self._audiences():
                if self in audience:
                    audience.remove(self)
        for watcher in self.watchers:
            watcher.finish()
        self.trace.count_dropped()
        sites = {event.site for event in self._events if type(event) is not Free}
        sites |= {remark.site for remark in self.trace.remarks if remark.site}
        releases_at = {event.site[:2] for event in self._events if type(event) is Free}
        places = {site[:2] for site in sites}
        self.trace.sources.update(source_lines(self._entered_at, places, self.extra_lines | releases_at))

    def _catch_up(self) -> None:
        """Note what happened between two blocks, as far as that can be told."""
        trace, site = self.trace, locate(sys._getframe(), "", ("", ""))[1]
        for key in sorted(self._held - living.keys()) if not trace.cut else ():
            buffer, memory = trace.buffers[key], trace.memories.get(trace.buffers[key].memory)
            label = memory.label if memory else buffer.label
            self.add(Free(perf_counter(), site, label, buffer.memory, buffer.side, buffer.nbytes, key))
        self.remark("unheard")
        self.remark("unseen_buffers")

    def _audiences(self) -> list[hooks.Audience]:
        return [self._audience, *(hooks.Audience.open.values() if self.hears_everything else ())]

    def __repr__(self) -> str:
        return "<a recording; use it as: with record() as trace: ...>"

    # What the feed and its clients call

    def add(self, event: Event) -> None:
        if len(self._events) >= self._max_events:
            self.watchers.clear()
            self.trace.drop(event)
            return
        if isinstance(event, Work):
            for operand in event.operands:
                if operand.buffer not in self.trace.buffers:
                    self.meet(operand.buffer)
        elif type(event) is Alloc:
            self.meet(event.buffer, is_new=True)
        elif type(event) is Free:
            self._held.discard(event.buffer)
        self._events.append(event)
        for watcher in self.watchers:
            watcher.heard(event)

    def meet(self, key: int, is_new: bool = False) -> None:
        """Have a buffer in the trace, and the words of its framework."""
        trace, buffer = self.trace, living.get(key)
        if buffer is None or trace.cut or (key in trace.buffers and not is_new):
            return
        trace.buffers[key] = buffer._replace(origin="new") if is_new else buffer
        if buffer.origin != "outside":
            self._held.add(key)
        if buffer.client not in trace.words:
            client = hooks.clients[buffer.client]
            trace.words[client.name], trace.card = client.words, trace.card or client.card
            for other, older in list(living.items()) if client.counts_all else ():
                if older.client == client.name:
                    self.meet(other)

    def remark(
        self,
        kind: RemarkKind,
        memory: int = 0,
        side: Side = "cpu",
        site: Site | None = None,
        operand: Operand | None = None,
    ) -> None:
        """Between two events, a line that does the same to a buffer again and again is noted once."""
        trace, at = self.trace, len(self._events)
        if trace.remarks and trace.remarks[-1].at != at:
            self._remarked.clear()
        same = kind, memory, side, site, operand and operand.buffer
        if same in self._remarked or (memory and memory not in trace.memories) or trace.cut:
            return
        self._remarked.add(same)
        if operand:
            self.meet(operand.buffer)
        trace.remarks.append(remark := Remark(at, memory, side, kind, 0, site, operand))
        for watcher in self.watchers:
            watcher.remarked(remark)
