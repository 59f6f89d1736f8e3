"""Reporting work, which is copies, math calls and kernels, and what streams do."""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from time import perf_counter
from types import FrameType
from typing import TYPE_CHECKING, Any, Literal, get_args

from caffeviz.arrays import Array
from caffeviz.trace import events as ev
from caffeviz.trace import hostcode
from caffeviz.trace.bytecode import Position
from caffeviz.trace.effects import effects_of
from caffeviz.trace.events import NO_LABEL, SIDES, Direction, Operand, Side, Site, Stopwatch, is_direct
from caffeviz.trace.hooks import emit, heard, hooks, listeners, this_thread
from caffeviz.trace.hostcode import following
from caffeviz.trace.operands import Used, identify, role
from caffeviz.trace.registry import MemoryIdentity, memory_of
from caffeviz.trace.releases import report_releases
from caffeviz.trace.sites import locate

if TYPE_CHECKING:
    from caffeviz.device.stream import PendingCopy, Stream

# The size of their result depends on the values, so the host waits for it.
_BLOCKING_KERNELS = {"argwhere", "compress", "extract", "flatnonzero", "nonzero", "unique"}
_EFFECT_ROLES = (
    role("in", "gpu", True, False),
    role("out", "gpu", False, True),
    role("out", "gpu", True, True),
)
_ENDS: dict[str, Side] = {"h": "cpu", "d": "gpu"}
_COPY_ROLES = {
    way: (role("source", _ENDS[way[0]], True, False), role("target", _ENDS[way[-1]], False, True))
    for way in get_args(Direction)
}


class _Syncing(threading.local):
    """It keeps no identity alive: the cycle collector would then report that memory's release at random."""

    def __init__(self) -> None:
        self.memory: MemoryIdentity | None = None  # That of the accessor that is running.
        self.pushed: list[weakref.ref[MemoryIdentity]] = []  # Memories whose push may be in flight.

    def in_flight(self) -> list[MemoryIdentity]:
        identities = filter(None, [reference() for reference in self.pushed])
        return [each for each in identities if each.in_flight and each.memory() is not None]


syncing = _Syncing()


def begin(skip: int = 0, via: str = "") -> tuple[FrameType, Site]:
    """Start on an operation: catch up on what has happened since the last, and find the user's line.

    The caller's frame is plumbing, and so are ``skip`` more above it. Looking at a frame is slow.
    """
    if this_thread.released:
        report_releases()
    scope = this_thread.scope
    if (
        scope.sealed and not hooks
    ):  # A layer causes many events far below the user's line, which stays the same.
        found = scope.found = scope.found or locate(sys._getframe(skip + 2), via, scope.names)
    else:
        found = locate(sys._getframe(skip + 2), via, scope.names)
    if following.in_sight:
        hostcode.step(found[0], found[1][2])
    return found


def prepare(identity: MemoryIdentity, side: Side | None) -> None:
    for recorder in this_thread.recorders:
        recorder.prepare(identity, side)


def _timed(
    work: Callable[..., Any], args: Any, stream: Stream | None
) -> tuple[Any, float, float | Stopwatch]:
    """The work's result, when it started and how long it took. With no stream it runs on the host."""
    start = perf_counter()
    if stream and stream.device.works_apart:
        watch = stream.device.stopwatch()
        result = work(*args)
        watch.stop()
        return result, start, watch
    return work(*args), start, perf_counter() - start


def _emit_work(event: ev.Work, stream: Stream | None) -> None:
    if stream and not event.memory:  # A memory would have told the recordings of its device.
        for recorder in this_thread.recorders:
            recorder.meet_device(stream.device)
    emit(event)
    if stretch := this_thread.scope.stretch:
        stretch.account_for(event)


def report_call(
    work: Callable[..., Any],
    args: list[Any],
    used: list[Used],
    stream: Stream | None,
    blocking: bool,
    name: str,
    dtype: str,
    numbers: dict[str, Any],
    flops: int,
) -> Any:
    recorders = this_thread.recorders
    if not (recorders or heard()):
        return work(*args)
    _, site = begin(2)
    operands, label, memory = identify(used, recorders)
    result, start, timing = _timed(work, args, stream)
    side: Side = "gpu" if stream else "cpu"
    queue = stream.id if stream else 0
    call = ev.Call(
        start, site, label, memory, timing, queue, blocking, operands, name, side, dtype, numbers, flops
    )
    _emit_work(call, stream)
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
    (frame, site), recorders, own = begin(2), this_thread.recorders, None
    as_source, as_target = _COPY_ROLES[direction]
    used = [(as_source, source), (as_target, target)]
    if not cause and (own := syncing.memory):
        cause, own.copied = own.accessor, direction
        for side in SIDES if own.contested else ():
            own.claim(side)
    operands, label, memory = identify(used, [] if own else recorders)  # Its accessor has shown them its own.
    _follow_values(frame, site, operands, direction, own)
    pending, start, timing = _timed(work, (), stream)
    if own and pending:
        own.push = pending
        syncing.pushed = list(map(weakref.ref, dict.fromkeys([*syncing.in_flight(), own])))
    common = start, site, label, memory, timing, stream.id if stream else 0, blocking, operands
    _emit_work(ev.Copy(*common, direction, target.nbytes, cause, bool(own), pinned), stream)
    if pending and pinned and direction == "h2d" and not operands[0].memory:
        for recorder in recorders:
            recorder.guard_source(source)


def _follow_values(
    frame: FrameType,
    site: Site,
    operands: tuple[Operand, ...],
    direction: Direction,
    own: MemoryIdentity | None,
) -> None:
    source, target = operands
    if own and direction == "h2d" and own.id in following.opaque_calls:
        hostcode.doubt_opaque_calls(own, Position.of(frame))
    if is_direct(site[2]) and this_thread.recorders:
        if direction == "d2h":
            hostcode.note_download(frame, target, own)
        elif direction == "h2d" and not own:
            hostcode.note_upload(frame, source)


def report_kernel(
    work: Callable[..., None], args: list[Any], name: str, used: list[Used], stream: Stream
) -> None:
    if not heard():
        return work(*args)
    _, site = begin(1)
    operands, label, memory = identify(used, this_thread.recorders)
    _, start, timing = _timed(work, args, stream)
    dtype, flops = used[0][1].dtype.type.__name__, max([raw.size for _, raw in used])
    common = start, site, label, memory, timing, stream.id, False, operands
    _emit_work(ev.Kernel(*common, name, "gpu", dtype, flops), stream)


def report_array_code(
    work: Callable[[], Any], name: str, given: list[Array], kwargs: dict[str, Any], stream: Stream
) -> Any:
    """Report an operation as a kernel, if its result shows that it was one.

    ``given`` holds the raw arrays among the work's arguments, and ``kwargs`` those that have names.
    """
    if not heard():
        return work()
    _, site = begin(1)
    for raw in given:  # A memory must be met before the work changes it.
        if identity := memory_of(raw):
            prepare(identity, None)
    result, start, timing = _timed(work, (), stream)
    effects = effects_of(name, given, kwargs, result)
    if effects is None or not any(effects):
        return result
    used = [(its_role, raw) for its_role, raws in zip(_EFFECT_ROLES, effects, strict=True) for raw in raws]
    operands, label, memory = identify(used, this_thread.recorders)
    blocking = name in _BLOCKING_KERNELS or (name == "index" and any(raw.dtype == bool for raw in given[1:]))
    dtype, flops = used[0][1].dtype.type.__name__, max([raw.size for _, raw in used])
    if name in ("dot", "matmul") and len(effects.read) == 2 and effects.read[0].ndim:
        flops = 2 * effects.read[0].shape[-1] * used[-1][1].size
    common = start, site, label, memory, timing, stream.id, blocking, operands
    _emit_work(ev.Kernel(*common, name, "gpu", dtype, flops), stream)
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
    recorders = this_thread.recorders
    if target == "device" and recorders:  # Leave out what old programs left behind.
        pushed = [each for each in pushed if each.id in recorders[0].trace.memories]
    for identity in pushed:
        prepare(identity, None)
    start = perf_counter()
    yield
    landed = tuple([identity.id for identity in pushed if not identity.in_flight])
    emit(ev.Synchronize(start, site, NO_LABEL, 0, perf_counter() - start, target, stream, mark, landed))
