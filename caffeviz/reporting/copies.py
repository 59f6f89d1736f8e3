"""Reporting copies, and the marks and waits by which streams are put in order."""

from __future__ import annotations

import contextlib
import threading
import weakref
from collections.abc import Callable, Iterator
from time import perf_counter
from typing import TYPE_CHECKING, Literal

import numpy as np

from caffeviz.reporting import hostcode
from caffeviz.reporting.client import FEED
from caffeviz.reporting.meeting import met_by
from caffeviz.reporting.operands import argument, identify
from caffeviz.reporting.registry import MemoryIdentity, downloads, fetched, find
from caffeviz.reporting.watched import WatchedArray, watched
from caffeviz.reporting.work import emit_work, prepare, tell_others, timed
from caffeviz.trace import events as ev
from caffeviz.trace.events import NO_LABEL, SIDES, Direction
from caffeviz.trace.feed import begin
from caffeviz.trace.hooks import emit, heard, listeners, this_thread
from caffeviz.util.arrays import Array

if TYPE_CHECKING:
    from caffeviz.device.stream import PendingCopy, Stream

_ENDS = {
    way: (argument("source", source, True, False), argument("target", target, False, True))
    for (source, target), way in ev.DIRECTIONS.items()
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
    (_, site), recorders, own = begin(2), this_thread.recorders, None
    as_source, as_target = _ENDS[direction]
    used = [(as_source, source), (as_target, target)]
    if not cause and (own := syncing.memory):
        cause, own.copied = own.accessor, direction
        for side in SIDES if own.contested else ():
            own.claim(side)
    operands, label, memory = identify(used, [] if own else recorders)  # Its accessor has shown them its own.
    if direction == "h2d" and downloads.pop(operands[0].buffer, None) == target.nbytes and not own:
        hostcode.remark("returned")
    elif direction == "d2h" and own:
        downloads[operands[1].buffer] = target.nbytes
    if own:
        fetched.pop(own.id, None)
    pending, start, timing = timed(work, (), stream)
    if own and pending:
        own.push = pending
        syncing.pushed = list(map(weakref.ref, dict.fromkeys([*syncing.in_flight(), own])))
    common = start, site, label, memory, timing, stream.id if stream else 0, blocking, operands
    copy = ev.Copy(*common, direction, target.nbytes, cause, bool(own), pinned)
    emit_work(copy, stream)
    if pending and pinned and direction == "h2d" and not operands[0].memory:
        for recorder in recorders:
            if contents := met_by(recorder).contents:
                contents.guard_source(source)


def downloaded(host: np.ndarray, is_new: bool, is_async: bool) -> np.ndarray:
    """The array to hand out after an explicit download. A caller's own plain one cannot be watched."""
    if not (this_thread.recorders and (host.ndim or is_async) and (is_new or type(host) is WatchedArray)):
        return host
    downloads[find(np.asarray(host), "cpu")[0].id] = host.nbytes
    return watched(host) if is_new else host


def report_host_work(seconds: float, name: str) -> None:
    if FEED.listening():
        emit(ev.HostWork(perf_counter(), begin()[1], NO_LABEL, 0, seconds, name))


report_mark = FEED.mark


def report_wait(stream: int, mark: int) -> None:
    tell_others((), True)
    FEED.wait(stream, mark)


@contextlib.contextmanager
def waiting(target: Literal["stream", "event", "device"], stream: int = 0, mark: int = 0) -> Iterator[None]:
    """Report the block as a wait of the host."""
    tell_others((), True)
    if not FEED.listening():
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
