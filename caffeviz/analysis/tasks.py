"""What each event asks of the host or the card. The modelled and the measured timeline both start here."""

from typing import TYPE_CHECKING, NamedTuple

from caffeviz.analysis.cards import SMALL_UPLOAD
from caffeviz.analysis.spans import HostWait, Lane, Origin, Span, SpanKind, WaitKind
from caffeviz.trace.events import COPYING_CALLS, Alloc, Call, Copy, Event, HostWork, Kernel, Site, Synchronize
from caffeviz.trace.sources import file_name

if TYPE_CHECKING:
    from caffeviz.trace.trace import Trace

_LANES: dict[str, Lane] = {"h2d": "h2d", "d2h": "d2h", "d2d": "compute", "h2h": "host"}


class Task(NamedTuple):
    lane: Lane
    name: str
    kind: SpanKind = "work"
    stream: int = 0
    nbytes: int = 0  # What a copy moves, or what other work reads and writes.
    flops: int = 0
    dtype: str = ""
    holds: WaitKind | None = None  # Why the host waits for it, if it does.


def task_of(event: Event) -> Task | None:
    """None for an event that takes no time of its own."""
    if isinstance(event, Copy):
        return _copy_task(event)
    if isinstance(event, HostWork):
        return Task("host", event.name)
    if isinstance(event, Alloc) and event.pinned:  # The host must fill it, which costs as much as a copy.
        return Task("host", "pinning", nbytes=2 * event.nbytes)
    if not isinstance(event, Call | Kernel) or event.name in COPYING_CALLS:
        return None
    operands = set(event.operands) if type(event) is Kernel else event.operands  # x * x reads x once.
    nbytes = sum([operand.nbytes * (operand.reads + operand.writes) for operand in operands])
    if event.side == "cpu":
        return Task("host", event.name, "work", 0, nbytes, event.flops, event.dtype)
    holds: WaitKind | None = "result" if event.blocking else None
    return Task("compute", event.name, "work", event.stream, nbytes, event.flops, event.dtype, holds)


def _copy_task(copy: Copy) -> Task:
    name = f"{copy.blob}.{copy.cause}" if copy.sync else copy.cause
    is_pageable = copy.crosses and not copy.pinned
    holds: WaitKind | None = None
    if copy.crosses and copy.blocking:
        holds = "upload" if copy.direction == "h2d" else "download"
    elif is_pageable and (copy.direction == "d2h" or copy.nbytes > SMALL_UPLOAD):
        holds = "pageable copy"
    kind: SpanKind = "pageable copy" if is_pageable else "copy"
    return Task(_LANES[copy.direction], name, kind, copy.stream, copy.nbytes, holds=holds)


class Log:
    """The spans and waits of one trace, as they are gathered. ``index`` is that of an event in the trace."""

    def __init__(self, trace: "Trace") -> None:
        self.spans: list[Span] = []
        self.waits: list[HostWait] = []
        self._events, self._sources = trace.events, trace.sources
        self._origins: dict[Site, Origin] = {}
        self._streams = {0: 0}  # Numbered as they appear, so that every run gives the same numbers.
        self.notes = tuple(trace.notes)
        if trace.cut:
            self.notes += (f"The trace was cut, so this is only its first {len(trace.events):,} events.",)

    def origin(self, index: int) -> Origin:
        site = self._events[index].site
        if site not in self._origins:
            path, line, _, layer, pass_name = site
            code = self._sources.get(path, {}).get(line, "").strip()
            self._origins[site] = Origin(file_name(path, cell=""), line, code, layer, pass_name)
        return self._origins[site]

    def add_launch(self, index: int, task: Task, start: float, end: float) -> int:
        """Add the host's call of a task of the device, and give its place in ``spans``."""
        name = f"launch {task.name}"
        self.spans.append(Span("host", start, end, name, "launch", self.origin(index), 0, 0, 0, index))
        return len(self.spans) - 1

    def add_work(
        self, index: int, task: Task, start: float, end: float, launch: int | None, behind: int | None = None
    ) -> int:
        """Add a task, and give its place in ``spans``."""
        lane, name, kind, stream, nbytes, flops, _, _ = task
        stream = 0 if lane == "host" else self._streams.setdefault(stream, len(self._streams))
        origin = self.origin(index)
        self.spans.append(
            Span(lane, start, end, name, kind, origin, stream, nbytes, flops, index, launch, behind)
        )
        return len(self.spans) - 1

    def add_wait(self, index: int, kind: WaitKind, start: float, end: float, on: int | None) -> None:
        event = self._events[index]
        if isinstance(event, Synchronize):
            cause = "synchronize" if event.target == "device" else f"{event.target}.synchronize"
        else:
            assert isinstance(event, Copy | Call | Kernel)
            cause = event.cause if isinstance(event, Copy) else event.name
        self.waits.append(HostWait(start, end, cause, kind, self.origin(index), 0, index, on))
