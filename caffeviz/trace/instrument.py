"""The decorators and calls by which the core tells listeners what it does.

What an accessor or a reshape did is worked out here, from the state before and after it. With nobody
listening, each costs one test of a list.
"""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterator
from time import perf_counter
from types import FrameType
from typing import TYPE_CHECKING, Any, Literal, TypeVar, cast

from caffeviz.arrays import Array
from caffeviz.trace import events as ev
from caffeviz.trace import hostcode
from caffeviz.trace.bytecode import Position
from caffeviz.trace.effects import arrays_in, effects_of
from caffeviz.trace.events import NO_LABEL, Action, Direction, Operand, Side, Site, Stopwatch, is_direct
from caffeviz.trace.hooks import (
    author_of,
    emit,
    heard,
    listeners,
    remark,
    shared_site,
    this_thread,
    users_frame,
)
from caffeviz.trace.hostcode import following
from caffeviz.trace.names import automatic_name
from caffeviz.trace.registry import BlobIdentity, MemoryIdentity, Used, identify
from caffeviz.trace.releases import report_releases
from caffeviz.trace.scopes import host_stretch

if TYPE_CHECKING:
    from caffeviz.blob import Blob
    from caffeviz.device.base import Device
    from caffeviz.device.stream import PendingCopy
    from caffeviz.syncedmem import SyncedMemory

F = TypeVar("F", bound=Callable[..., Any])

# The size of their result depends on the values, so the host waits for it.
_BLOCKING_KERNELS = {"argwhere", "compress", "extract", "flatnonzero", "nonzero", "unique"}


class _Running(threading.local):
    def __init__(self) -> None:
        self.accessor = ""  # The name of the accessor that is running,
        self.memory: MemoryIdentity | None = None  # its memory,
        self.copied: Any = ""  # and which way it has copied.
        self.pushed: list[MemoryIdentity] = []  # Memories whose push may be in flight.


_running = _Running()


def _begin(via: str = "") -> tuple[FrameType, Site]:
    """Start on an operation: catch up on what has happened since the last, and find the user's line."""
    if this_thread.released:
        report_releases()
    frame, via = users_frame(via)
    if following.in_sight:
        hostcode.step(frame, via)
    return frame, shared_site(frame.f_code.co_filename, frame.f_lineno, via, this_thread.scope)


def _prepare(identity: MemoryIdentity, side: Side | None, syncs: bool = False) -> None:
    for recorder in this_thread.recorders:
        recorder.prepare(identity, side, syncs)


# SyncedMemory


def identify_memory(memory: SyncedMemory) -> MemoryIdentity:
    by_user = author_of[sys._getframe(2).f_code.co_filename] == "user"
    return MemoryIdentity(memory, automatic_name("memory") if by_user else "memory")


def traced_allocation(side: Side) -> Callable[[F], F]:
    def decorate(method: Any) -> Any:
        @functools.wraps(method)
        def allocate(memory: SyncedMemory) -> None:
            method(memory)
            identity = memory._identity
            identity.settle(side, "owned")
            if listeners and heard():
                pinned = side == "cpu" and identity.pinned
                emit(
                    ev.Alloc(
                        perf_counter(), _begin()[1], identity.label, identity.id, side, memory.size, pinned
                    )
                )

        return allocate

    return decorate


def traced_access(side: Side, action: Action) -> Callable[[F], F]:
    """Report each call of an accessor, and the move of the head if there is one."""

    def decorate(method: Any) -> Any:
        names = {
            "": method.__name__,
            "data": method.__name__,
            "diff": method.__name__.replace("data", "diff"),
        }

        def adopt(memory: SyncedMemory, *args: Any, **kwargs: Any) -> None:
            method(memory, *args, **kwargs)
            memory._identity.settle(side, "adopted")

        run: Any = adopt if action == "adopt" else method

        @functools.wraps(method)
        def accessor(memory: SyncedMemory, *args: Any, **kwargs: Any) -> Any:
            if not listeners:
                return run(memory, *args, **kwargs)
            identity = memory._identity
            if not heard():
                identity.accesses += 1
                return run(memory, *args, **kwargs)
            frame, site = _begin()
            if side == "gpu" and host_stretch.site:
                host_stretch.end()
            _prepare(identity, None if action == "adopt" else side, not memory.head.is_current(side))
            identity.accesses += 1
            label, old, owned, in_flight = (
                identity.label,
                memory.head,
                identity.presence[side],
                identity.in_flight,
            )
            name, running, start = names[label.part], _running, perf_counter()
            running.accessor, running.memory, running.copied = name, identity, ""
            result = run(memory, *args, **kwargs)
            new, direct = memory.head, is_direct(site[2])
            allocation, offset = identity.places[side]
            allocation.hold(offset, identity)
            if action == "adopt":
                hostcode.lose_sight()
                if owned == "owned":
                    emit(ev.Free(start, site, label, identity.id, side, memory.size))
            if new is not old:
                emit(ev.Transition(start, site, label, identity.id, old, new))
            receiver = Position.of(frame).receiver() if direct else ""
            what = (name, side, action, old, new, running.copied, in_flight, receiver)
            emit(ev.Access(start, site, label, identity.id, *what))
            if side == "cpu" and site[4] in ("forward", "backward"):
                host_stretch.access(identity, action != "read", site)
            if (
                direct
                and (side, action) == ("cpu", "write")
                and "gpu" in identity.places
                and this_thread.recorders
            ):
                return hostcode.watch(result, identity, frame)
            return result

        return accessor

    return decorate


def traced_peek(method: F) -> F:
    """Looking is no event. But whoever peeks at a stale side means to, and must not be told off for it."""

    @functools.wraps(method)
    def peek(memory: SyncedMemory, side: Side | None = None) -> Any:
        result = method(memory, side)
        if listeners and side and not memory.head.is_current(side) and is_direct(users_frame()[1]):
            _prepare(memory._identity, None)
            remark(memory._identity.id, side, "peek")
        return result

    return cast(F, peek)


# Blob


def identify_blob(blob: Blob) -> BlobIdentity:
    frame, via = users_frame()
    return BlobIdentity(blob, (frame.f_code.co_filename, frame.f_lineno or 0) if is_direct(via) else None)


def traced_part(part: str) -> Callable[[F], F]:
    """Have the method's use of a memory reported as this blob's data or diff. Blobs may share memory."""

    def decorate(method: Any) -> Any:
        @functools.wraps(method)
        def use(blob: Blob, *args: Any, **kwargs: Any) -> Any:
            if listeners:
                identity = (blob._data if part == "data" else blob._diff)._identity
                identity.label, identity.user = blob._identity.labels[part], blob._identity
            return method(blob, *args, **kwargs)

        return use

    return decorate


def traced_assignment(part: str) -> Callable[[F], F]:
    def decorate(method: Any) -> Any:
        @functools.wraps(method)
        def assign(blob: Blob, values: Any) -> None:
            if not (listeners and heard()):
                return method(blob, values)
            _, site = _begin(method.__qualname__)
            hostcode.note_use(values, "read")
            method(blob, values)
            identity = (blob._data if part == "data" else blob._diff)._identity
            emit(ev.Assign(perf_counter(), site, identity.label, identity.id))

        return assign

    return decorate


def traced_change(method: F) -> F:
    """Report a new shape, new memory, or memory that is now shared with the blob given as the argument."""

    @functools.wraps(method)
    def change(blob: Blob, *args: Any, **kwargs: Any) -> None:
        identity = blob._identity
        held = [blob._data, blob._diff]  # Kept alive until the recordings have met them.
        before = None
        if listeners and heard():
            identity.relabel(blob)
            before = identity.state()
        old = (blob.name, blob.array_shape, *held)
        method(blob, *args, **kwargs)
        if old == (blob.name, blob.array_shape, blob._data, blob._diff):
            return
        if before is None or blob.name != old[0]:
            return identity.relabel(blob)
        _, site = _begin(method.__qualname__)
        other = next((each for each in (*args, *kwargs.values()) if isinstance(each, type(blob))), None)
        for recorder in this_thread.recorders:
            recorder.meet_blob(identity, before)
            if other is not None:
                recorder.meet_blob(other._identity, other._identity.state())
        identity.relabel(blob)
        part = "data" if blob._data is not held[0] else "diff"
        reallocated, old_shape = blob._data is not held[0], before[0].shape
        del held, old
        report_releases(site)
        data, diff = blob._data._identity, blob._diff._identity
        _prepare(data, None)
        _prepare(diff, None)
        if other is None:
            emit(
                ev.Reshape(
                    perf_counter(), site, data.label, data.id, old_shape, blob.capacity, reallocated, diff.id
                )
            )
        else:
            shared = data if part == "data" else diff
            emit(ev.Share(perf_counter(), site, shared.label, shared.id, other._identity.labels[part]))

    return cast(F, change)


# Work: copies, math calls and kernels


def _operands(used: list[Used]) -> tuple[tuple[Operand, ...], list[MemoryIdentity]]:
    operands, identities = [], []
    for use in used:
        operand, identity = identify(*use)
        operands.append(operand)
        if identity:
            identities.append(identity)
            if following.opaque_calls:
                hostcode.confirm_calls(identity)
            for recorder in this_thread.recorders:
                recorder.prepare(identity, operand.side)
    return tuple(operands), identities


def _timed(
    device: Device | None, work: Callable[..., Any], args: Any = ()
) -> tuple[Any, float, float | Stopwatch]:
    """Do the work, and give its result, its start, and its duration or the stopwatch that will know it."""
    if device is None:
        start = perf_counter()
        result = work(*args)
        return result, start, perf_counter() - start
    for recorder in this_thread.recorders:
        recorder.meet_device(device)
    start, watch = perf_counter(), device.stopwatch()
    result = work(*args)
    watch.stop()
    return result, start, watch


def _emit_work(
    event_type: Any, start: float, site: Site, identities: list[MemoryIdentity], *fields: Any
) -> None:
    label, memory = (identities[-1].label, identities[-1].id) if identities else (NO_LABEL, 0)
    event = event_type(start, site, label, memory, *fields)
    emit(event)
    if host_stretch.site:
        host_stretch.account_for(event, identities)


def traced_call(
    work: Callable[..., Any],
    args: list[Any],
    name: str,
    dtype: str,
    numbers: dict[str, Any],
    flops: int,
    used: list[Used],
    device: Device | None,
    stream: int,
    blocking: bool,
) -> Any:
    if not heard():
        return work(*args)
    _, site = _begin()
    operands, identities = _operands(used)
    result, start, timing = _timed(device, work, args)
    side = "gpu" if device else "cpu"
    _emit_work(
        ev.Call,
        start,
        site,
        identities,
        timing,
        stream,
        blocking,
        operands,
        name,
        side,
        dtype,
        numbers,
        flops,
    )
    return result


def traced_copy(
    work: Callable[[], PendingCopy | None],
    source: Array,
    target: Array,
    direction: Direction,
    cause: str,
    device: Device | None,
    stream: int,
    blocking: bool,
    pinned: bool,
) -> None:
    """Without a cause it is the copy of the accessor that is running."""
    if not heard():
        work()
        return
    frame, site = _begin()
    sides: list[Side] = ["cpu" if end == "h" else "gpu" for end in direction.split("2")]
    used: list[Used] = [("source", source, sides[0], True, False), ("target", target, sides[1], False, True)]
    own = None if cause else _running.memory
    if own:
        for allocation, offset in own.places.values():
            allocation.hold(offset, own)
        operands, identities = tuple([identify(*use)[0] for use in used]), [own]
    else:
        operands, identities = _operands(used)
    if own and direction == "h2d" and own.id in following.opaque_calls:
        hostcode.doubt_opaque_calls(own, Position.of(frame))
    if is_direct(site[2]) and this_thread.recorders:
        if direction == "d2h":
            hostcode.note_download(frame, operands[1], own)
        elif direction == "h2d" and not own:
            hostcode.note_upload(frame, operands[0])
    pending, start, timing = _timed(device, work)
    if own:
        _running.copied = direction
        if pending:
            own.push = pending
            _running.pushed = [each for each in _running.pushed if each.in_flight] + [own]
    what = (direction, target.nbytes, cause or _running.accessor, bool(own), pinned)
    _emit_work(ev.Copy, start, site, identities, timing, stream, blocking, operands, *what)
    if pending and pinned and direction == "h2d" and not operands[0].memory:
        for recorder in this_thread.recorders:
            recorder.guard_source(source)


def traced_kernel(
    work: Callable[[], Any], name: str, args: Any, kwargs: dict[str, Any], device: Device, stream: int
) -> Any:
    """``args`` and ``kwargs`` hold the raw arrays that the work is given."""
    if not heard():
        return work()
    _, site = _begin()
    given = arrays_in([args, kwargs])
    for raw in given:  # A memory must be met before the work changes it.
        if identity := identify("", raw, "gpu", True, False)[1]:
            _prepare(identity, None)
    result, start, timing = _timed(device, work)
    effects = effects_of(name, args, kwargs, result)
    if effects is None or not any(effects):
        return result
    used: list[Used] = [("in", raw, "gpu", True, False) for raw in effects.read]
    used += [("out", raw, "gpu", False, True) for raw in effects.written]
    used += [("out", raw, "gpu", True, True) for raw in effects.changed]
    operands, identities = _operands(used)
    masked = name == "index" and any(raw.dtype == bool for raw in given[1:])
    flops = max([use[1].size for use in used])
    if name in ("dot", "matmul") and len(effects.read) == 2 and effects.read[0].ndim:
        flops = 2 * effects.read[0].shape[-1] * used[-1][1].size
    what = (name, "gpu", str(used[0][1].dtype), flops)
    _emit_work(
        ev.Kernel,
        start,
        site,
        identities,
        timing,
        stream,
        masked or name in _BLOCKING_KERNELS,
        operands,
        *what,
    )
    return result


# Streams and time


def _report(event_type: Any, *fields: Any) -> None:
    if listeners and heard():
        emit(event_type(perf_counter(), _begin()[1], NO_LABEL, 0, *fields))


report_mark = functools.partial(_report, ev.Mark)
report_wait = functools.partial(_report, ev.Wait)
report_host_work = functools.partial(_report, ev.HostWork)


@contextlib.contextmanager
def waiting(target: Literal["stream", "event", "device"], stream: int = 0, mark: int = 0) -> Iterator[None]:
    """Report the block as a wait of the host."""
    if not (listeners and heard()):
        yield
        return
    _, site = _begin()
    pushed = [each for each in _running.pushed if each.in_flight and each.memory() is not None]
    for identity in pushed:
        _prepare(identity, None)
    start = perf_counter()
    yield
    landed = tuple([identity.id for identity in pushed if not identity.in_flight])
    emit(ev.Synchronize(start, site, NO_LABEL, 0, perf_counter() - start, target, stream, mark, landed))
