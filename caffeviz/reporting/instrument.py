"""The decorators by which SyncedMemory and Blob tell listeners what they do.

What an accessor or a reshape did is worked out here, from the state before and after it. With nobody
listening, each costs a test of a list, and an accessor a count.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterable
from time import perf_counter
from typing import TYPE_CHECKING, Any, TypeVar, cast

from caffeviz.reporting import hostcode
from caffeviz.reporting.copies import syncing
from caffeviz.reporting.meeting import met_by
from caffeviz.reporting.names import automatic_name
from caffeviz.reporting.registry import BlobIdentity, MemoryIdentity, fetched
from caffeviz.reporting.stretch import HostStretch
from caffeviz.reporting.watched import watched
from caffeviz.reporting.work import begin_work, prepare
from caffeviz.trace import events as ev
from caffeviz.trace import releases
from caffeviz.trace.buffers import Role
from caffeviz.trace.events import Action, Side, is_direct
from caffeviz.trace.feed import begin
from caffeviz.trace.hooks import emit, heard, listeners, this_thread
from caffeviz.trace.sites import author_of, users_frame
from caffeviz.trace.syntax import expression_at

if TYPE_CHECKING:
    from caffeviz.blob import Blob
    from caffeviz.syncedmem import SyncedMemory

F = TypeVar("F", bound=Callable[..., Any])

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
            identity.settle(side, is_own=True)
            if listeners and heard():
                identity.describe()
                common = perf_counter(), begin()[1], identity.label, identity.id
                pinned = side == "cpu" and memory.pinned
                emit(ev.Alloc(*common, side, memory.size, pinned, identity.allocated[side]))

        return allocate

    return decorate


class _Accessor:
    """One of SyncedMemory's accessors."""

    def __init__(self, method: Callable[..., Any], side: Side, action: Action) -> None:
        self.method, self.side, self.action = method, side, action
        self.names = {part: method.__name__.replace("data", part or "data") for part in ("", "data", "diff")}
        self.run = self._adopt if action == "adopt" else method

    def _adopt(self, memory: SyncedMemory, *args: Any, **kwargs: Any) -> None:
        identity = memory._identity
        self.method(memory, *args, **kwargs)
        identity.settle(self.side, is_own=False)
        identity.report_free(self.side, begin()[1])

    def observe(self, memory: SyncedMemory, args: Any, kwargs: Any) -> Any:
        identity, side, action, recorders = memory._identity, self.side, self.action, this_thread.recorders
        frame, site = begin_work(1, side == "gpu")
        old, label = memory._head, identity.label
        for recorder in recorders:
            if (met := met_by(recorder)).prepared.get(identity.id) is not label:
                met.prepare(identity, None if action == "adopt" else side, True)
        identity.accesses += 1
        in_flight = identity.push is not None and identity.in_flight
        name = identity.accessor = self.names[label.part]
        syncing.memory, identity.copied, start = identity, "", perf_counter()

        result: Any = self.run(memory, *args, **kwargs)

        syncing.memory = None
        if identity.contested:
            identity.claim(side)
        new, key, direct = memory._head, identity.id, is_direct(site[2])
        if new is not old:
            emit(ev.Transition(start, site, label, key, old, new))
        receiver = expression_at(frame).receiver if direct else ""
        emit(
            ev.Access(
                start, site, label, key, name, side, action, old, new, identity.copied, in_flight, receiver
            )
        )
        if side == "gpu":
            return result
        if site[4] in ("forward", "backward"):
            scope = this_thread.scope
            if type(stretch := scope.unfinished) is not HostStretch:
                stretch = scope.unfinished = HostStretch(site)
            stretch.asked[key, action != "read"] = identity
        if not (direct and recorders) or action == "adopt":
            return result
        fetched.pop(key, None)  # A second array of it may be read untold.
        if identity.copied and action == "write":
            fetched[key] = id(frame), id(frame.f_code), frame.f_lasti
        if site[2].startswith("Blob."):  # It is watched once the blob has given it its shape.
            identity.is_wanted = True
            return result
        return watched(result)


def traced_access(side: Side, action: Action) -> Callable[[F], F]:
    """Report each call of an accessor, and the move of the head if there is one."""

    def decorate(method: Any) -> Any:
        accessor = _Accessor(method, side, action)

        @functools.wraps(method)
        def access(memory: SyncedMemory, *args: Any, **kwargs: Any) -> Any:
            if listeners and (this_thread.recorders or heard()):
                return accessor.observe(memory, args, kwargs)
            memory._identity.accesses += 1
            return accessor.run(memory, *args, **kwargs)

        return access

    return decorate


def traced_peek(method: F) -> F:
    """Looking is no event. But whoever peeks at a stale side means to, and must not be told off for it."""

    @functools.wraps(method)
    def peek(memory: SyncedMemory, side: Side | None = None) -> Any:
        result = method(memory, side)
        if listeners and side and not memory.head.is_current(side) and is_direct(users_frame()[1]):
            prepare(memory._identity, None)
            for recorder in this_thread.recorders:
                recorder.remark("peek", memory._identity.id, side)
        return result

    return cast(F, peek)


# Blob


def identify_blob(blob: Blob) -> BlobIdentity:
    frame, via = users_frame()
    return BlobIdentity(blob, (frame.f_code.co_filename, frame.f_lineno or 0) if is_direct(via) else None)


def assign_role(blobs: Iterable[Blob], role: Role) -> None:
    """Say what the blobs' data is for. The diff of a parameter or an activation is then a gradient."""
    for blob in blobs:
        blob._identity.role = role
        blob._identity.relabel(blob)
        blob._data._identity.describe()
        blob._diff._identity.describe()


def hand_out(memory: SyncedMemory, array: Any) -> Any:
    """For a library that gives the user the array of a mutable host access: what follows is the user's doing."""
    if not this_thread.recorders:
        return array
    hostcode.remark("handed_out", memory.id)
    return watched(array)


def traced_part(part: str) -> Callable[[F], F]:
    """Have the method's use of a memory reported as this blob's data or diff. Blobs may share memory."""

    def decorate(method: Any) -> Any:
        @functools.wraps(method)
        def use(blob: Blob, *args: Any, **kwargs: Any) -> Any:
            if not listeners:
                return method(blob, *args, **kwargs)
            identity = (blob._data if part == "data" else blob._diff)._identity
            identity.label, identity.user = blob._identity.labels[part], blob._identity
            identity.is_wanted = False
            result = method(blob, *args, **kwargs)
            return watched(result) if identity.is_wanted else result

        return use

    return decorate


def traced_assignment(part: str) -> Callable[[F], F]:
    def decorate(method: Any) -> Any:
        @functools.wraps(method)
        def assign(blob: Blob, values: Any) -> None:
            if not (listeners and heard()):
                return method(blob, values)
            _, site = begin(via=method.__qualname__)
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
        _, site = begin(via=method.__qualname__)
        other = next((each for each in (*args, *kwargs.values()) if isinstance(each, type(blob))), None)
        for recorder in this_thread.recorders:
            met_by(recorder).meet_blob(identity, before)
            if other is not None:
                met_by(recorder).meet_blob(other._identity, other._identity.state())
        identity.relabel(blob)
        part = "data" if blob._data is not held[0] else "diff"
        reallocated, old_shape = blob._data is not held[0], before[0].shape
        del held, old
        releases.report(site)
        data, diff = blob._data._identity, blob._diff._identity
        prepare(data, None)
        prepare(diff, None)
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
