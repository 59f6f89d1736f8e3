"""What a full recording learns by looking at values: snapshots of small memories, and checksums of the host's.

The device side changes only through events. The host side may be written through a plain array at any
time, so the watcher looks at it between operations.
"""

from __future__ import annotations

import zlib
from dataclasses import dataclass, field

import numpy as np

from caffeviz.reporting.registry import MemoryIdentity
from caffeviz.trace.events import (
    SIDES,
    Access,
    Assign,
    Copy,
    Event,
    Free,
    Side,
    Synchronize,
    Work,
    is_part_of_call,
)
from caffeviz.trace.recorder import Recorder
from caffeviz.trace.states import HOST_WRITES, SMALL_BYTES, Remark, Snapshot

_KEPT_IN_VIEW = 4  # Small host arrays, handed out lately, that are read again before each operation.
_SNAPSHOT_OVERHEAD = 200  # The objects that hold one, charged to the budget too.
_MOST_SOURCES = 16
# A host side is checked for a stale write at the first uses of the device's after a sync. From then on each
# use pays for checking so many bytes, which keeps a long loop over a large memory linear.
_FIRST_USES = 8
_BYTES_PER_USE = 1 << 15


@dataclass(slots=True)
class _Watched:
    identity: MemoryIdentity
    accesses: int
    small: bool
    shown: dict[Side, bytes] = field(default_factory=dict)  # The latest snapshots.
    agreed: int | None = None  # The host's checksum when both sides last held the same.
    guard: int | None = None  # The same, while nobody may write the host side.
    credit: int = 0  # The bytes that checking the guard may still read.


@dataclass(slots=True)
class _Source:
    """A pinned array that the device may still be reading."""

    copy: Copy
    array: np.ndarray
    checksum: int
    checks_left: int = 4  # So that a copy that is never waited for costs a bounded time.


class ContentWatcher:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self._trace, self._budget = recorder, recorder.trace, recorder.snapshot_budget
        self._watched: dict[int, _Watched] = {}
        self._handed_out: dict[int, np.ndarray] = {}  # By memory. Held, so that a last write is seen too.
        self._looked_at = -1  # The number of events when those were last read.
        self._sources: dict[int, _Source] = {}  # By the index of their copy.
        self._download_targets: set[int] = set()  # Arrays that the device itself may change at any time.

    def meet(self, identity: MemoryIdentity) -> None:
        if (memory := identity.memory()) is None:
            return
        watched = _Watched(identity, identity.accesses, identity.size <= SMALL_BYTES)
        self._watched[identity.id] = watched
        self._look(watched, *SIDES)
        if memory.head.is_current("gpu") and "cpu" in identity.places:
            self._settle(watched)
            if not memory.head.is_current("cpu"):
                watched.agreed = None

    def before(self, identity: MemoryIdentity, side: Side | None, by_accessor: bool) -> None:
        """``side`` is about to be used. It is None if the memory's values are not used."""
        if self._handed_out and self._looked_at != len(self._trace.events):
            self._look_at_handed_out()
        watched = self._watched.get(identity.id)
        if watched is None:
            return
        if watched.accesses != identity.accesses:  # It was used where this recording did not listen.
            self.meet(identity)
            return
        if watched.small:
            self._look(watched, "cpu")
        if side and watched.guard is not None and (memory := identity.memory()) is not None:
            # A stale write does harm when the device goes on without it, or when a download wipes it out.
            if (side == "gpu") != memory.head.is_current("cpu"):
                return
            watched.credit += _BYTES_PER_USE
            if watched.credit >= identity.size or (by_accessor and side == "cpu"):  # A download costs more.
                self._check(watched)

    def heard(self, event: Event) -> None:
        if self._sources:
            self._check_sources(event)
        watched = self._watched.get(event.memory)
        if type(event) is Copy and event.direction == "d2h" and not event.blocking:
            self._download_targets.add(event.operands[1].buffer)
        if type(event) is Access and watched:
            self._after_access(event, watched)
        elif type(event) is Copy and event.sync and watched:
            before = watched.agreed
            self._settle(watched)
            if before == watched.agreed:
                self._recorder.remark("unchanged", event.memory, event.operands[0].side)
        elif isinstance(event, Work) and not is_part_of_call(event):
            for operand in event.operands:
                if (operand.writes or operand.side == "gpu") and (used := self._watched.get(operand.memory)):
                    self._look(used, operand.side)  # A read may have made a push land.
                    if operand.side == "cpu":
                        used.guard = None  # The event itself tells of this write.
        elif type(event) is Assign and watched:
            self._look(watched, "cpu")
        elif type(event) is Synchronize:
            for landed in filter(None, map(self._watched.get, event.landed)):
                self._look(landed, "gpu")
        elif type(event) is Free and watched and watched.identity.memory() is None:
            self._release(watched)

    def _after_access(self, access: Access, watched: _Watched) -> None:
        identity = watched.identity
        watched.accesses = identity.accesses
        if access.action == "adopt":
            watched.agreed = None
        if access.side == "cpu" and access.action != "read":
            watched.guard = None
            if watched.small:
                self._handed_out.pop(identity.id, None)
                self._handed_out[identity.id] = identity.bytes_of("cpu")
        if access.copied or (access.side, access.action) != ("cpu", "write"):
            self._look(watched, access.side)

    def guard_source(self, array: np.ndarray) -> None:
        copy = self._trace.events[-1]
        if type(copy) is Copy and copy.operands[0].buffer not in self._download_targets:
            self._sources[len(self._trace.events) - 1] = _Source(copy, array, zlib.crc32(array.data))
        if len(self._sources) > _MOST_SOURCES:
            del self._sources[next(iter(self._sources))]

    def _check_sources(self, last: Event) -> None:
        """Has the host refilled one? That matters before it waits, and before it uses the array again."""
        operands = last.operands if isinstance(last, Work) else ()
        waits = type(last) is Synchronize or (isinstance(last, Work) and last.blocking)
        for index, source in list(self._sources.items()):
            uses = [each for each in operands if each.buffer == source.copy.operands[0].buffer]
            if any(each.writes for each in uses):
                del self._sources[index]  # The event itself tells of this write.
            elif uses or (waits and (not operands or any(each.side == "gpu" for each in operands))):
                source.checks_left -= 1
                changed = zlib.crc32(source.array.data) != source.checksum
                if changed:
                    self._trace.remarks.append(
                        Remark(len(self._trace.events) - 1, 0, "cpu", "refilled", index)
                    )
                if changed or not source.checks_left:
                    del self._sources[index]

    def remarked(self, remark: Remark) -> None:
        watched = self._watched.get(remark.memory)
        if watched and remark.kind in HOST_WRITES:
            watched.guard = None  # The remark itself tells of this write.
        if remark.operand and remark.kind in HOST_WRITES:
            for index, source in list(self._sources.items()):
                if source.copy.operands[0].buffer == remark.operand.buffer:
                    del self._sources[index]

    def _release(self, watched: _Watched) -> None:
        """The last write to it came before the event that tells of its release."""
        key = watched.identity.id
        self._snapshot(watched, "cpu", self._handed_out.pop(key, None), len(self._trace.events) - 1)
        del self._watched[key]

    def finish(self) -> None:
        self._handed_out.clear()
        self._sources.clear()
        for watched in list(self._watched.values()):
            self._look(watched, *SIDES)
            if watched.guard is not None and watched.accesses == watched.identity.accesses:
                self._check(watched)

    def _settle(self, watched: _Watched) -> None:
        """From here on, the host side should change only after a mutable access."""
        identity = watched.identity
        watched.agreed = zlib.crc32(identity.bytes_of("cpu"))
        watched.guard, watched.credit = watched.agreed, _FIRST_USES * identity.size

    def _check(self, watched: _Watched) -> None:
        identity = watched.identity
        if identity.bytes_of("cpu") is None:
            return
        found = zlib.crc32(identity.bytes_of("cpu"))
        if found != watched.guard:
            self._recorder.remark("stale_write", identity.id)
        watched.guard, watched.credit = found, max(0, watched.credit - identity.size)

    def _look_at_handed_out(self) -> None:
        self._looked_at = len(self._trace.events)
        for key, buffer in list(self._handed_out.items()):
            self._snapshot(self._watched[key], "cpu", buffer)
        while len(self._handed_out) > _KEPT_IN_VIEW:
            del self._handed_out[next(iter(self._handed_out))]

    def _look(self, watched: _Watched, *sides: Side) -> None:
        identity = watched.identity
        for side in sides if watched.small else ():
            if side in identity.places and not (side == "gpu" and identity.in_flight):
                self._snapshot(watched, side, identity.bytes_of(side))

    def _snapshot(self, watched: _Watched, side: Side, buffer: np.ndarray | None, after: int = -1) -> None:
        trace = self._trace
        if buffer is None or trace.snapshots_end is not None:
            return
        content = buffer.tobytes()
        if content == watched.shown.get(side):
            return
        self._budget -= len(content) + _SNAPSHOT_OVERHEAD
        if self._budget < 0:
            trace.snapshots_end = len(trace.events)
        else:
            watched.shown[side] = content
            after = len(trace.events) if after < 0 else after
            trace.snapshots.append(Snapshot(after, watched.identity.id, side, content))
