"""What a full recording learns by looking at values: snapshots of small memories, and checksums of the host's.

The device side changes only through events. The host side may be written through a plain array at any
time, so the watcher looks at it between operations.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from types import CodeType

import numpy as np

from caffeviz.trace.bytecode import Position
from caffeviz.trace.events import SIDES, Access, Assign, Copy, Event, Side, Synchronize, Work, is_part_of_call
from caffeviz.trace.guards import has_guarded_write
from caffeviz.trace.registry import MemoryIdentity
from caffeviz.trace.sites import users_frame
from caffeviz.trace.states import HOST_WRITES, Remark, RemarkKind, Snapshot
from caffeviz.trace.trace import Trace

SMALL_BYTES = 4096
_KEPT_IN_VIEW = 4  # Small host arrays, handed out lately, that are read again before each operation.
_SNAPSHOT_OVERHEAD = 200  # The objects that hold one, charged to the budget too.
_MOST_SOURCES = 16
_MOST_CROSSED = 16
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
    taken_by: CodeType | None = None  # The user's code, if that made the last mutable access.
    # Not empty if a branch may write an array handed out since the last sync. It holds where each is indexed.
    guarded: set[Position | None] = field(default_factory=set)


@dataclass(slots=True)
class _Source:
    """A pinned array that the device may still be reading."""

    copy: Copy
    array: np.ndarray
    checksum: int
    checks_left: int = 4  # So that a copy that is never waited for costs a bounded time.


def _note_mutable_access(watched: _Watched, is_direct: bool) -> None:
    watched.taken_by = None
    if is_direct and watched.agreed is not None:
        frame, _ = users_frame()
        watched.taken_by = frame.f_code
        if has_guarded_write(frame, just_taken=True):
            watched.guarded.add(Position.of(frame).indexing())


def _note_read(watched: _Watched) -> None:
    if watched.taken_by and watched.agreed is not None:
        frame, _ = users_frame()
        if frame.f_code is not watched.taken_by:
            if has_guarded_write(frame, just_taken=False):
                watched.agreed = None
        elif watched.guarded:  # If x.data[0] gave a number and no view, no write can follow.
            watched.guarded.discard(Position.of(frame))


class ContentWatcher:
    def __init__(self, trace: Trace, budget: int, remark: Callable[[int, Side, RemarkKind], None]) -> None:
        self._trace, self._budget, self._remark = trace, budget, remark
        self._watched: dict[int, _Watched] = {}
        self._handed_out: dict[int, np.ndarray] = {}  # By memory. Held, so that a last write is seen too.
        self._looked_at = -1  # The number of events when those were last read.
        self.sources: dict[int, _Source] = {}  # By the index of their copy.
        # The host arrays of the latest explicit copies. Those that are new from a download have their checksums.
        self._crossed: dict[int, int | None] = {}
        self._last_download: int | None = None  # Its checksum.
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
        if side and not by_accessor:
            _note_read(watched)
        if side and watched.guard is not None and (memory := identity.memory()) is not None:
            # A stale write does harm when the device goes on without it, or when a download wipes it out.
            if (side == "gpu") != memory.head.is_current("cpu"):
                return
            watched.credit += _BYTES_PER_USE
            if watched.credit >= identity.size or (by_accessor and side == "cpu"):  # A download costs more.
                self._check(watched)

    def after(self, event: Event) -> None:
        watched = self._watched.get(event.memory)
        if type(event) is Copy and event.direction == "d2h" and not event.blocking:
            self._download_targets.add(event.operands[1].array)
        if type(event) is Access and watched:
            self._after_access(event, watched)
        elif type(event) is Copy and event.sync and watched:
            before = None if watched.guarded else watched.agreed
            self._settle(watched)
            if before == watched.agreed:
                self._remark(event.memory, "cpu" if event.direction == "h2d" else "gpu", "unchanged")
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

    def _after_access(self, access: Access, watched: _Watched) -> None:
        identity = watched.identity
        watched.accesses = identity.accesses
        if access.action == "adopt":
            watched.agreed = None
        if access.mutable:
            _note_mutable_access(watched, access.is_direct)
        if access.side == "cpu" and access.action != "read":
            watched.guard = None
            if watched.small:
                self._handed_out.pop(identity.id, None)
                self._handed_out[identity.id] = identity.buffer("cpu")
        if access.copied or (access.side, access.action) != ("cpu", "write"):
            self._look(watched, access.side)

    def guard_source(self, array: np.ndarray) -> None:
        copy = self._trace.events[-1]
        if type(copy) is Copy and copy.operands[0].array not in self._download_targets:
            self.sources[len(self._trace.events) - 1] = _Source(copy, array, zlib.crc32(array.data))
        if len(self.sources) > _MOST_SOURCES:
            del self.sources[next(iter(self.sources))]

    def follow_values(self, copy: Copy, host: np.ndarray) -> None:
        """A download that goes up again unchanged has come back, whatever functions it went through."""
        (source, target), content = copy.operands, host.ravel("K").data
        if copy.direction == "h2d":
            checksum = self._crossed.pop(source.array, None)
            if checksum is not None and checksum == zlib.crc32(content):
                self._remark(0, "cpu", "returned")
            self._crossed[source.array] = None
        elif copy.blocking and target.array not in self._crossed:
            # A staging buffer, or results that never change, may equal the next input by chance.
            before, self._last_download = self._last_download, zlib.crc32(content)
            self._crossed[target.array] = None if before == self._last_download else self._last_download
        if len(self._crossed) > _MOST_CROSSED:
            del self._crossed[next(iter(self._crossed))]

    def check_sources(self, coming: Event) -> None:
        """Has the host refilled one? That matters before it waits, and before it uses the array again."""
        operands = coming.operands if isinstance(coming, Work) else ()
        waits = type(coming) is Synchronize or (isinstance(coming, Work) and coming.blocking)
        for index, source in list(self.sources.items()):
            uses = [each for each in operands if each.array == source.copy.operands[0].array]
            if any(each.writes for each in uses):
                del self.sources[index]  # The event itself tells of this write.
            elif uses or (waits and (not operands or any(each.side == "gpu" for each in operands))):
                source.checks_left -= 1
                changed = zlib.crc32(source.array.data) != source.checksum
                if changed:
                    self._trace.remarks.append(Remark(len(self._trace.events), 0, "cpu", "refilled", index))
                if changed or not source.checks_left:
                    del self.sources[index]

    def heard_of(self, remark: Remark) -> None:
        watched = self._watched.get(remark.memory)
        if watched and remark.kind in HOST_WRITES:
            watched.guard = None  # The remark itself tells of this write.
        elif watched and remark.kind == "read":
            _note_read(watched)

    def release(self, identity: MemoryIdentity) -> None:
        self._look_at_handed_out()
        self._handed_out.pop(identity.id, None)
        self._watched.pop(identity.id, None)

    def finish(self) -> None:
        self._handed_out.clear()
        self.sources.clear()
        for watched in list(self._watched.values()):
            self._look(watched, *SIDES)
            if watched.guard is not None and watched.accesses == watched.identity.accesses:
                self._check(watched)

    def _settle(self, watched: _Watched) -> None:
        """From here on, the host side should change only after a mutable access."""
        identity = watched.identity
        watched.agreed = zlib.crc32(identity.buffer("cpu"))
        watched.guarded.clear()
        watched.guard, watched.credit, watched.taken_by = watched.agreed, _FIRST_USES * identity.size, None

    def _check(self, watched: _Watched) -> None:
        identity = watched.identity
        if identity.buffer("cpu") is None:
            return
        found = zlib.crc32(identity.buffer("cpu"))
        if found != watched.guard:
            self._remark(identity.id, "cpu", "stale_write")
        watched.guard, watched.credit = found, max(0, watched.credit - identity.size)

    def _look_at_handed_out(self) -> None:
        self._looked_at = len(self._trace.events)
        for key, buffer in self._handed_out.items():
            self._snapshot(self._watched[key], "cpu", buffer)
        while len(self._handed_out) > _KEPT_IN_VIEW:
            del self._handed_out[next(iter(self._handed_out))]

    def _look(self, watched: _Watched, *sides: Side) -> None:
        identity = watched.identity
        for side in sides if watched.small else ():
            if side in identity.places and not (side == "gpu" and identity.in_flight):
                self._snapshot(watched, side, identity.buffer(side))

    def _snapshot(self, watched: _Watched, side: Side, buffer: np.ndarray | None) -> None:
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
            trace.snapshots.append(Snapshot(len(trace.events), watched.identity.id, side, content))
