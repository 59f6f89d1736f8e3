"""Mistakes in the use of one memory's accessors: copies for nothing, and arrays kept across a sync."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from caffeviz.analysis.hits import Hit, in_order, spelled
from caffeviz.analysis.staleness import Lack, Staleness
from caffeviz.syncedmem import SYNCED, SyncedHead
from caffeviz.trace.events import (
    COPYING_CALLS,
    OTHER_SIDE,
    PLACE,
    SIDES,
    Access,
    Call,
    Copy,
    Event,
    Kernel,
    Label,
    Operand,
    Reshape,
    Side,
    Work,
    is_part_of_call,
)
from caffeviz.trace.states import HOST_WRITES, Remark

if TYPE_CHECKING:
    from caffeviz.trace.trace import Trace


@dataclass
class _SinceSync:
    """What was done on the head's side since both sides last agreed."""

    mutable: list[int] = field(default_factory=list)  # The accesses.
    may_be_written: bool = False
    read: bool = False  # Host code was seen to read it.
    unseen: bool = False  # Since the last access, code has run that was not observed,
    used: bool = False  # and yet the array was seen to be read or inspected.

    def conclude_access(self) -> None:
        """An array that went to unobserved code, and was never seen again, may have been written there."""
        self.may_be_written |= bool(self.mutable) and self.unseen and not self.used
        self.unseen = self.used = False


@dataclass
class _History:
    """What one memory has been through so far."""

    head: SyncedHead
    size: int
    label: Label
    adopted: set[Side]
    since_sync: _SinceSync = field(default_factory=_SinceSync)
    before_sync: _SinceSync = field(default_factory=_SinceSync)
    accessed: dict[Side, int] = field(default_factory=dict)  # The last access,
    handed_out: dict[Side, int] = field(default_factory=dict)  # and the last that gave a writable array.
    last_copy: int = 0
    unread: int | None = None  # A mutable access or push that copied, with no use of the copy since.
    lack: Lack | None = None
    stray: dict[Side, int | None] = field(default_factory=dict)  # Writes without the head, by event if any.

    def outdate(self, side: Side, whole: bool, written: Operand | None = None) -> None:
        if self.lack is None or self.lack.side != side:
            self.lack = Lack(side)
        self.lack.everywhere |= whole
        if written and written.dense:
            self.lack.parts.append(written)


class _Reader:
    def __init__(self, trace: Trace) -> None:
        self.trace, self.events = trace, trace.events
        self.hits: list[Hit] = []
        self.recent: set[int] = set()  # The memories that have been heard of since the last gap.
        self.staleness = Staleness(trace)
        self.written_late: set[int | None] = set()  # The accesses whose arrays got a stale write.
        reshapes = [(at, event) for at, event in enumerate(self.events) if type(event) is Reshape]
        self.last_reshape = {key: at for at, event in reshapes for key in (event.memory, event.diff_memory)}
        self.histories = {
            key: _History(m.head, m.size, m.label, {side for side in SIDES if getattr(m, side) == "adopted"})
            for key, m in trace.memories.items()
        }

    def read(self) -> None:
        for index, item in in_order(self.trace):
            history = self.histories.get(item.memory)
            if history:
                self.recent.add(item.memory)
            if type(item) is Remark:
                if history:
                    self._remark(index, item, history)
                elif item.is_gap and item.side == "cpu":
                    self._lose_track()
            elif type(item) is Access and history:
                self._access(index, item, history)
            elif type(item) is Copy and item.sync and history:
                self._sync(index, item, history)
            elif type(item) is Kernel and item.side == "cpu":
                continue  # Its operands are only surmised.
            elif isinstance(item, Work) and item.memory and not is_part_of_call(item):
                self._work(index, item)
        for history in self.histories.values() if not self.trace.cut else ():
            for side in list(history.stray):
                self._stale_write(len(self.events), history, side)

    def _lose_track(self) -> None:
        while self.recent:
            history = self.histories[self.recent.pop()]
            history.unread = history.lack = None

    def _access(self, index: int, access: Access, history: _History) -> None:
        side, other = access.side, OTHER_SIDE[access.side]
        if other in history.stray and access.old is SYNCED and access.action != "adopt":
            self._stale_write(index, history, other)
        history.head, history.label, history.accessed[side] = access.new, access.label, index
        if access.copied and access.action != "read" and access.is_direct:
            history.unread = index
        elif not access.mutable or access.copied:
            history.unread = None
        if access.action in ("write", "adopt"):
            history.handed_out[side] = index
            history.stray.pop(side, None)  # The write counts after all, since no copy has wiped it out.
            history.since_sync.conclude_access()
            history.since_sync.mutable.append(index)
            if access.action == "adopt" or not access.is_direct:
                history.since_sync.may_be_written, history.unread = True, None
                history.outdate(other, whole=True)
        if access.action == "adopt":
            history.adopted.add(side)

    def _sync(self, index: int, copy: Copy, history: _History) -> None:
        target = copy.operands[1].side
        if target in history.stray:
            self._stale_write(index, history, target)
        history.since_sync.conclude_access()
        history.before_sync, history.since_sync = history.since_sync, _SinceSync()
        history.last_copy, history.lack = index, None

    def _remark(self, index: int, remark: Remark, history: _History) -> None:
        kind, side, since = remark.kind, remark.side, history.since_sync
        since.used |= kind in ("inspect", "read")
        since.read |= kind == "read"
        since.unseen |= kind == "unseen"
        since.may_be_written |= kind == "escape"
        if kind in ("read", "unseen", "escape"):
            history.unread = None
        elif kind in HOST_WRITES:
            self._write(None, history, side, history.head, whole=kind == "overwrite")
        elif kind == "unchanged":
            self._unneeded_mutable(history)
        elif kind == "stale_write":
            self._stale_write(index, history, side)
        elif kind == "peek":
            history.lack = None

    def _work(self, index: int, work: Work) -> None:
        written = {operand.memory for operand in work.operands if operand.writes}
        for operand in work.operands:  # The inputs come first.
            history = self.histories.get(operand.memory)
            if history is None or operand.head is None:
                continue
            self.recent.add(operand.memory)
            other = OTHER_SIDE[operand.side]
            if other in history.stray and operand.head is SYNCED and operand.reads:
                self._stale_write(index, history, other)
            if operand.reads:
                history.unread, history.since_sync.used = None, True
                if work.is_direct and operand.memory not in written:
                    self._stale_read(index, work, operand, history)
            if operand.writes:
                self._write(index, history, operand.side, operand.head, operand.whole, operand)

    def _write(
        self,
        index: int | None,
        history: _History,
        side: Side,
        head: SyncedHead,
        whole: bool,
        written: Operand | None = None,
    ) -> None:
        if head is SYNCED or not head.is_current(side):
            if index is None or self.events[index].is_direct:
                history.stray[side] = index
            return
        unread, history.unread = history.unread, None
        history.since_sync.may_be_written = True
        history.outdate(OTHER_SIDE[side], whole, written)
        if whole and unread is not None:
            self._overwritten_copy(unread, index, history, side)

    def _unneeded_mutable(self, history: _History) -> None:
        accesses = [each for at in history.before_sync.mutable if type(each := self.events[at]) is Access]
        if history.before_sync.may_be_written or not accesses:
            return
        first, copy = accesses[0], self.events[history.last_copy]
        call = spelled(first, f"mutable_{first.side}_data")
        if first.via in ("Blob.data", "Blob.diff"):
            call = f"{first.receiver or first.blob}.{first.part}"
        problem = (
            f"{call} wrote nothing, yet it made the {PLACE[OTHER_SIDE[first.side]]}'s copy stale, "
            f"so line {copy.line} copied it again"
        )
        fix = f"To read, use {spelled(first, f'{first.side}_data')}"
        if others := sorted({access.line for access in accesses} - {first.line}):
            fix += f", and likewise on line {', '.join(map(str, others))}"
        at, cause = history.before_sync.mutable[0], (first.site[:2], call)
        changes = (history.last_copy,)
        self.hits.append(Hit("unneeded_mutable", at, first.label, history.size, problem, fix, changes, cause))

    def _overwritten_copy(self, at: int, by: int | None, history: _History, side: Side) -> None:
        access, write = self.events[at], None if by is None else self.events[by]
        if type(access) is not Access or access.side != side or not access.label.nbytes:
            return
        if access.label.nbytes < history.size and self.last_reshape.get(access.memory, -1) > at:
            return  # The values in the spare capacity come back into use.
        if write and self.trace.device == "cuda" and side == "gpu" and write.site != access.site:
            return  # A RawKernel, for one, reads an array without telling.
        if access.via in ("Blob.copy_from", "Blob.from_proto"):
            writer = access.via.removeprefix("Blob.")
        else:
            writer = write.name if type(write) is Call else "array code"
        problem = f"{access.label} was copied to the {PLACE[side]}, then {writer} overwrote all of it unread"
        fix = self._without_copy(access, write, history.before_sync)
        self.hits.append(
            Hit("overwritten_copy", at, access.label, history.size, problem, fix, (history.last_copy,))
        )

    def _without_copy(self, access: Access, write: Event | None, before: _SinceSync) -> str:
        """How to write what ``access`` was for, with nothing copied first."""
        if not access.mutable:
            return "Push only values that the device reads, and write the result to another blob"
        other = OTHER_SIDE[access.side]
        reader = self.events[before.mutable[0]] if before.mutable and not before.may_be_written else None
        if type(reader) is Access and before.read:
            return f"Line {reader.line} made it stale; if that only reads, use {spelled(reader, f'{other}_data')}"
        way = spelled(access, f"mutable_{other}_data")
        if type(write) is Call and write.name not in COPYING_CALLS:
            way += f" and that call's {other.upper()} version"
        elif other == "gpu":
            way += " (host values need to_device)"
        return (
            f"Mutable access always syncs first: write it on the {PLACE[other]}, where its head was, "
            f"through {way}, or use a fresh blob"
        )

    def _origin(self, history: _History, taken: int | None, accessor: str) -> tuple[str, str]:
        """Where an array came from, and how to ask for it again."""
        access = None if taken is None else self.events[taken]
        if type(access) is Access:
            return f"from line {access.line}", spelled(access, accessor)
        label = history.label
        return "from earlier", f"{label.name}.{accessor.replace('data', label.part or 'data')}()"

    def _stale_write(self, index: int, history: _History, side: Side) -> None:
        writer, taken, count = history.stray.pop(side, None), history.handed_out.get(side), len(self.events)
        if not count:
            return
        self.written_late.add(taken)
        origin, call = self._origin(history, taken, f"mutable_{side}_data")
        if writer is not None:
            when = f"on line {self.events[writer].line}"
        else:
            when = f"before line {self.events[index].line}" if index < count else "after the last sync"
        problem = (
            f"The {PLACE[side]} array of {history.label} {origin} was kept across a sync and written {when}, "
            f"which the {PLACE[OTHER_SIDE[side]]} never sees"
        )
        at = next(each for each in (writer, taken, min(index, count - 1)) if each is not None)
        fix = f"Call {call} again before each write"
        self.hits.append(Hit("stale_write", at, history.label, history.size, problem, fix))

    def _stale_read(self, index: int, work: Work, operand: Operand, history: _History) -> None:
        side, lack = operand.side, history.lack
        if not lack or lack.side != side or not operand.head or operand.head.is_current(side):
            return
        if side in history.adopted or side in history.stray:  # Its owner may have put other values there.
            return
        if not self.staleness.got_old_values(index, work, operand, lack, bool(history.adopted)):
            return
        origin, call = self._origin(history, history.accessed.get(side), f"{side}_data")
        problem = (
            f"The {PLACE[side]} array of {operand.label} {origin} was read after the "
            f"{PLACE[OTHER_SIDE[side]]} had written the values, so it gave the old ones"
        )
        fix = f"Call {call} again before each read"
        self.hits.append(Hit("stale_read", index, operand.label, operand.nbytes, problem, fix))


def accessor_hits(trace: Trace) -> list[Hit]:
    reader = _Reader(trace)
    reader.read()
    return [hit for hit in reader.hits if hit.kind != "unneeded_mutable" or hit.at not in reader.written_late]
