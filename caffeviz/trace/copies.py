"""Reporting copies, and the marks and waits by which streams are put in order."""

from __future__ import annotations

import contextlib
import functools
import threading
import weakref
from collections.abc import Callable, Iterator
from time import perf_counter
from types import FrameType
from typing import TYPE_CHECKING, Any, Literal, get_args

from caffeviz.trace import events as ev
from caffeviz.trace import hostcode
from caffeviz.trace.bytecode import Position
from caffeviz.trace.events import NO_LABEL, SIDES, Direction, Operand, Side, Site, is_direct
from caffeviz.trace.hooks import emit, heard, listeners, this_thread
from caffeviz.trace.hostcode import following
from caffeviz.trace.operands import identify, role
from caffeviz.trace.registry import MemoryIdentity
from caffeviz.trace.reporting import begin, emit_work, prepare, tell_others, timed
from caffeviz.util.arrays import Array

if TYPE_CHECKING:
    from caffeviz.device.stream import PendingCopy, Stream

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
    if len(listeners) > len(this_thread.recorders):
        tell_others((source, target), blocking and stream is not None)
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
    _follow_code(frame, site, operands, direction, own)
    pending, start, timing = timed(work, (), stream)
    if own and pending:
        own.push = pending
        syncing.pushed = list(map(weakref.ref, dict.fromkeys([*syncing.in_flight(), own])))
    common = start, site, label, memory, timing, stream.id if stream else 0, blocking, operands
    copy = ev.Copy(*common, direction, target.nbytes, cause, bool(own), pinned)
    if copy.crosses and copy.is_direct and not own:
        for recorder in recorders:
            recorder.follow_values(copy, source if direction == "h2d" else target)
    emit_work(copy, stream)
    if pending and pinned and direction == "h2d" and not operands[0].memory:
        for recorder in recorders:
            recorder.guard_source(source)


def _follow_code(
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


def _report_simple(event_type: Any, *fields: Any) -> None:
    if listeners and heard():
        emit(event_type(perf_counter(), begin()[1], NO_LABEL, 0, *fields))


report_mark = functools.partial(_report_simple, ev.Mark)
report_host_work = functools.partial(_report_simple, ev.HostWork)


def report_wait(stream: int, mark: int) -> None:
    tell_others((), True)
    _report_simple(ev.Wait, stream, mark)


@contextlib.contextmanager
def waiting(target: Literal["stream", "event", "device"], stream: int = 0, mark: int = 0) -> Iterator[None]:
    """Report the block as a wait of the host."""
    tell_others((), True)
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
