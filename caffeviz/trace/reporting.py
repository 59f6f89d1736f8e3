"""Reporting work, which is copies, math calls and kernels, and what streams do."""

from __future__ import annotations

import contextlib
import functools
import threading
import weakref
from collections.abc import Callable, Iterator
from time import perf_counter
from types import FrameType
from typing import TYPE_CHECKING, Any, Literal

from caffeviz.arrays import Array
from caffeviz.trace import events as ev
from caffeviz.trace import hostcode
from caffeviz.trace.bytecode import Position
from caffeviz.trace.effects import effects_of
from caffeviz.trace.events import NO_LABEL, Direction, Operand, Side, Site, Stopwatch, is_direct
from caffeviz.trace.hooks import emit, heard, listeners, locate, this_thread
from caffeviz.trace.hostcode import following
from caffeviz.trace.registry import MemoryIdentity, Used, identify, memory_of
from caffeviz.trace.releases import report_releases

if TYPE_CHECKING:
    from caffeviz.device.base import Device
    from caffeviz.device.stream import PendingCopy, Stream

# The size of their result depends on the values, so the host waits for it.
_BLOCKING_KERNELS = {"argwhere", "compress", "extract", "flatnonzero", "nonzero", "unique"}


class _Syncing(threading.local):
    """It keeps no identity alive: the cycle collector would then report that memory's release at random."""

    def __init__(self) -> None:
        self.memory: MemoryIdentity | None = None  # That of the accessor that is running.
        self.pushed: list[weakref.ref[MemoryIdentity]] = []  # Memories whose push may be in flight.

    def in_flight(self) -> list[MemoryIdentity]:
        identities = filter(None, [reference() for reference in self.pushed])
        return [each for each in identities if each.in_flight and each.memory() is not None]


syncing = _Syncing()


def begin(via: str = "") -> tuple[FrameType, Site]:
    """Start on an operation: catch up on what has happened since the last, and find the user's line."""
    if this_thread.released:
        report_releases()
    found = locate(via)
    if following.in_sight:
        hostcode.step(found[0], found[1][2])
    return found


def prepare(identity: MemoryIdentity, side: Side | None) -> None:
    for recorder in this_thread.recorders:
        recorder.prepare(identity, side)


class _Report:
    """One piece of work on its way to becoming an event."""

    __slots__ = ("frame", "identities", "operands", "site", "start", "stream", "timing")

    def __init__(self, stream: Stream | None) -> None:
        self.frame, self.site = begin()
        self.stream = stream  # None on the host.
        self.operands: list[Operand] = []
        self.identities: list[MemoryIdentity] = []

    def use(self, used: list[Used]) -> None:
        recorders, has_opaque_calls = this_thread.recorders, following.opaque_calls
        for arg, raw, side, reads, writes in used:
            operand, identity = identify(arg, raw, side, reads, writes)
            self.operands.append(operand)
            if identity:
                self.identities.append(identity)
                for recorder in recorders:
                    recorder.prepare(identity, side)
                if has_opaque_calls:
                    hostcode.confirm_calls(identity)

    def run(self, work: Callable[..., Any], *args: Any) -> Any:
        self.timing: float | Stopwatch
        if self.stream is None:
            self.start = perf_counter()
            result = work(*args)
            self.timing = perf_counter() - self.start
            return result
        device: Device = self.stream.device
        for recorder in this_thread.recorders:
            recorder.meet_device(device)
        self.start, watch = perf_counter(), device.stopwatch()
        result = work(*args)
        watch.stop()
        self.timing = watch
        return result

    def emit(self, event_type: Any, blocking: bool, *fields: Any) -> None:
        last = self.identities[-1] if self.identities else None
        label, memory = (last.label, last.id) if last else (NO_LABEL, 0)
        stream, operands = self.stream.id if self.stream else 0, tuple(self.operands)
        emit(
            event_type(self.start, self.site, label, memory, self.timing, stream, blocking, operands, *fields)
        )
        if stretch := this_thread.scope.stretch:
            stretch.account_for(self.start, self.identities)


def report_call(
    work: Callable[..., Any],
    args: list[Any],
    used: list[Used],
    stream: Stream | None,
    blocking: bool,
    *fields: Any,
) -> Any:
    """``fields`` are those that a Call has beyond any Work's."""
    if not heard():
        return work(*args)
    report = _Report(stream)
    report.use(used)
    result = report.run(work, *args)
    report.emit(ev.Call, blocking, *fields)
    return result


def report_copy(
    work: Callable[[], PendingCopy | None],
    source: Array,
    target: Array,
    direction: Direction,
    cause: str,
    stream: Stream | None,
    blocking: bool,
    pinned: bool,
) -> None:
    """Without a cause it is the copy of the accessor that is running."""
    if not heard():
        work()
        return
    report, own = _Report(stream), None
    sides: list[Side] = ["cpu" if end == "h" else "gpu" for end in direction.split("2")]
    used: list[Used] = [("source", source, sides[0], True, False), ("target", target, sides[1], False, True)]
    if not cause and (own := syncing.memory):
        cause, own.copied = own.accessor, direction
        own.claim("cpu")
        own.claim("gpu")
        report.operands, report.identities = [identify(*use)[0] for use in used], [own]
    else:
        report.use(used)
    _follow_values(report, direction, own)
    pending = report.run(work)
    if own and pending:
        own.push = pending
        syncing.pushed = list(map(weakref.ref, dict.fromkeys([*syncing.in_flight(), own])))
    report.emit(ev.Copy, blocking, direction, target.nbytes, cause, bool(own), pinned)
    if pending and pinned and direction == "h2d" and not report.operands[0].memory:
        for recorder in this_thread.recorders:
            recorder.guard_source(source)


def _follow_values(copy: _Report, direction: Direction, own: MemoryIdentity | None) -> None:
    source, target = copy.operands
    if own and direction == "h2d" and own.id in following.opaque_calls:
        hostcode.doubt_opaque_calls(own, Position.of(copy.frame))
    if is_direct(copy.site[2]) and this_thread.recorders:
        if direction == "d2h":
            hostcode.note_download(copy.frame, target, own)
        elif direction == "h2d" and not own:
            hostcode.note_upload(copy.frame, source)


def report_kernel(
    work: Callable[[], Any], name: str, given: list[Array], kwargs: dict[str, Any], stream: Stream
) -> Any:
    """``given`` holds the raw arrays among the work's arguments, and ``kwargs`` those that have names."""
    if not heard():
        return work()
    report = _Report(stream)
    for raw in given:  # A memory must be met before the work changes it.
        if identity := memory_of(raw):
            prepare(identity, None)
    result = report.run(work)
    effects = effects_of(name, given, kwargs, result)
    if effects is None or not any(effects):
        return result
    used: list[Used] = [("in", raw, "gpu", True, False) for raw in effects.read]
    used += [("out", raw, "gpu", False, True) for raw in effects.written]
    used += [("out", raw, "gpu", True, True) for raw in effects.changed]
    report.use(used)
    blocking = name in _BLOCKING_KERNELS or (name == "index" and any(raw.dtype == bool for raw in given[1:]))
    flops = max([use[1].size for use in used])
    if name in ("dot", "matmul") and len(effects.read) == 2 and effects.read[0].ndim:
        flops = 2 * effects.read[0].shape[-1] * used[-1][1].size
    report.emit(ev.Kernel, blocking, name, "gpu", used[0][1].dtype.type.__name__, flops)
    return result


def _report_simple(event_type: Any, *fields: Any) -> None:
    if listeners and heard():
        emit(event_type(perf_counter(), begin()[1], NO_LABEL, 0, *fields))


report_mark = functools.partial(_report_simple, ev.Mark)
report_wait = functools.partial(_report_simple, ev.Wait)
report_host_work = functools.partial(_report_simple, ev.HostWork)


@contextlib.contextmanager
def waiting(target: Literal["stream", "event", "device"], stream: int = 0, mark: int = 0) -> Iterator[None]:
    """Report the block as a wait of the host."""
    if not (listeners and heard()):
        yield
        return
    _, site = begin()
    pushed = syncing.in_flight()
    if target == "device" and (
        recorders := this_thread.recorders
    ):  # Leave out what old programs left behind.
        pushed = [each for each in pushed if each.id in recorders[0].trace.memories]
    for identity in pushed:
        prepare(identity, None)
    start = perf_counter()
    yield
    landed = tuple([identity.id for identity in pushed if not identity.in_flight])
    emit(ev.Synchronize(start, site, NO_LABEL, 0, perf_counter() - start, target, stream, mark, landed))
