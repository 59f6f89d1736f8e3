"""Mistakes in the use of one memory's accessors: copies for nothing, and arrays kept across a sync."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from caffeviz.analysis.hits import Hit, in_order, spelled
from caffeviz.analysis.staleness import Lack, Staleness
from caffeviz.analysis.wasted_copies import Sync, wasted_copy_hits
from caffeviz.head import SYNCED, SyncedHead
from caffeviz.trace.events import (
    OTHER_SIDE,
    PLACE,
    SIDES,
    Access,
    Copy,
    Kernel,
    Label,
    Operand,
    Side,
    Site,
    Work,
    is_part_of_call,
)
from caffeviz.trace.states import HOST_WRITES, Remark

if TYPE_CHECKING:
    from caffeviz.trace.trace import Trace


@dataclass
class _Life:
    """What one memory has been through so far."""

    head: SyncedHead
    size: int
    label: Label
    adopted: set[Side]
    coming: Sync = field(default_factory=Sync)  # What leads up to its next copy.
    last: Sync = field(default_factory=Sync)
    unread: Sync | None = None  # The last, if it was made for writing and its bytes have not been used.
    covered: int = 0  # Up to which byte those have been overwritten.
    same_statement: bool = False  # The coming write on the host is in the statement that asked for the copy.
    accessed: dict[Side, int] = field(default_factory=dict)  # The last access,
    handed_out: dict[Side, int] = field(default_factory=dict)  # and the last that gave a writable array.
    lack: Lack | None = None
    # Writes without the head, each with the event at or before it and its site, where those are known.
    stray: dict[Side, tuple[int, Site] | None] = field(default_factory=dict)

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
        self.syncs: list[Sync] = []
        self.recent: set[int] = set()  # The memories that have been heard of since the last gap.
        self.staleness = Staleness(trace)
        self.written_late: set[int | None] = set()  # The accesses whose arrays got a stale write.
        self.lives = {
            key: _Life(m.head, m.size, m.label, {side for side in SIDES if getattr(m, side) == "adopted"})
            for key, m in trace.memories.items()
        }

    def read(self) -> None:
        for index, item in in_order(self.trace):
            life = self.lives.get(item.memory)
            if life:
                self.recent.add(item.memory)
            if type(item) is Remark:
                if life:
                    self._remark(index, item, life)
                elif item.is_gap and item.side == "cpu":
                    self._lose_track()
            elif type(item) is Access and life:
                self._access(index, item, life)
            elif type(item) is Copy and item.sync and life:
                self._sync(index, item, life)
            elif type(item) is Kernel and item.side == "cpu":
                continue  # Its operands are what a layer asked for, which its accesses have told already.
            elif isinstance(item, Work) and item.memory and not is_part_of_call(item):
                self._work(index, item)
        for life in self.lives.values() if not self.trace.cut else ():
            for side in list(life.stray):
                self._stale_write(len(self.events), life, side)

    def _lose_track(self) -> None:
        while self.recent:
            life = self.lives[self.recent.pop()]
            life.unread = life.lack = None

    def _access(self, index: int, access: Access, life: _Life) -> None:
        side, other = access.side, OTHER_SIDE[access.side]
        if other in life.stray and access.old is SYNCED and access.action != "adopt":
            self._stale_write(index, life, other)
        life.head, life.label, life.accessed[side] = access.new, access.label, index
        if access.copied:
            life.last.access = index
            life.unread, life.covered = None if access.action == "read" else life.last, 0
        elif not access.mutable:
            life.unread = None
        if access.action in ("write", "adopt"):
            life.handed_out[side] = index
            life.stray.pop(side, None)  # The write counts after all, since no copy has wiped it out.
            (life.coming.by_user if access.is_direct else life.coming.by_library).append(index)
            if access.action == "adopt" or not access.is_direct:
                life.outdate(other, whole=True)
        if access.action == "adopt":
            life.coming.written = True
            life.adopted.add(side)

    def _sync(self, index: int, copy: Copy, life: _Life) -> None:
        target = copy.operands[1].side
        if target in life.stray:
            self._stale_write(index, life, target)
        life.last, life.coming, life.lack = life.coming, Sync(), None
        life.last.copy = index
        self.syncs.append(life.last)

    def _remark(self, index: int, remark: Remark, life: _Life) -> None:
        kind, side, operand = remark.kind, remark.side, remark.operand
        where = (max(0, index - 1), remark.site) if remark.site else None
        if kind == "read":
            life.unread, life.coming.read = None, True
            if operand and where:
                self._stale_read(index, where, operand.arg, operand, life)
        elif kind in HOST_WRITES:
            if kind == "update":
                life.unread = None
            self._write(
                where, life, side, life.head, kind == "overwrite" or bool(operand and operand.whole), operand
            )
        elif kind == "same_statement":
            life.same_statement = True
        elif kind == "handed_out" and life.coming.by_library:
            life.coming.by_user.append(life.coming.by_library.pop())
            life.lack = None
        elif kind == "unheard":
            life.unread, life.coming.written = None, True
        elif kind == "unchanged":
            life.last.unchanged = True
        elif kind == "stale_write":
            life.coming.written = True
            self._stale_write(index, life, side)
        elif kind == "peek":
            life.lack = None

    def _work(self, index: int, work: Work) -> None:
        written = {operand.memory for operand in work.operands if operand.writes}
        for operand in work.operands:  # The inputs come first.
            life = self.lives.get(operand.memory)
            if life is None or operand.head is None:
                continue
            self.recent.add(operand.memory)
            other = OTHER_SIDE[operand.side]
            if other in life.stray and operand.head is SYNCED and operand.reads:
                self._stale_write(index, life, other)
            if operand.reads:
                life.coming.read = True
                if operand.end > life.covered:
                    life.unread = None
                if work.is_direct and operand.memory not in written:
                    self._stale_read(index, (index, work.site), getattr(work, "name", ""), operand, life)
            is_current = operand.head is not SYNCED and operand.head.is_current(operand.side)
            if operand.writes and (is_current or work.is_direct):
                self._write(
                    (index, work.site), life, operand.side, operand.head, operand.whole, operand, work
                )

    def _write(
        self,
        where: tuple[int, Site] | None,
        life: _Life,
        side: Side,
        head: SyncedHead,
        whole: bool,
        written: Operand | None,
        work: Work | None = None,
    ) -> None:
        same_statement, life.same_statement = life.same_statement, False
        life.coming.written = True
        if head is SYNCED or not head.is_current(side):
            life.stray[side] = life.stray.get(side) or where
            return
        life.outdate(OTHER_SIDE[side], whole, written)
        if side == "cpu" and not same_statement:  # Host code may have read it in between, untold.
            life.unread = None
        if written and written.dense and written.start <= life.covered:
            life.covered = max(life.covered, written.end)
        if life.unread and (whole or life.covered >= life.label.nbytes):
            life.unread.overwritten, life.unread.writer, life.unread = True, work, None

    def _origin(self, life: _Life, taken: int | None, accessor: str) -> tuple[str, str]:
        """Where an array came from, and how to ask for it again."""
        access = None if taken is None else self.events[taken]
        if type(access) is Access and access.is_direct:
            return f"from line {access.line}", spelled(access, accessor)
        label = life.label
        return "from earlier", f"{label.name}.{accessor.replace('data', label.part or 'data')}()"

    def _stale_write(self, index: int, life: _Life, side: Side) -> None:
        where, taken, count = life.stray.pop(side, None), life.handed_out.get(side), len(self.events)
        if not count:
            return
        self.written_late.add(taken)
        origin, call = self._origin(life, taken, f"mutable_{side}_data")
        at, site = where or (min(index, count - 1) if taken is None else taken, None)
        if site:
            when = f"on line {site[1]}"
        else:
            when = f"before line {self.events[index].line}" if index < count else "after the last sync"
        problem = (
            f"The {PLACE[side]} array of {life.label} {origin} was kept across a sync and written {when}, "
            f"which the {PLACE[OTHER_SIDE[side]]} never sees"
        )
        fix = f"Call {call} again before each write"
        self.hits.append(
            Hit("stale_write", at, life.label, life.size, problem, fix, cause=(origin, fix), site=site)
        )

    def _stale_read(
        self, index: int, where: tuple[int, Site], operation: str, operand: Operand, life: _Life
    ) -> None:
        side, lack = operand.side, life.lack
        if not lack or lack.side != side or operand.head is None or operand.head.is_current(side):
            return
        if side in life.adopted or side in life.stray:  # Its owner may have put other values there.
            return
        if not self.staleness.got_old_values(index, operation, operand, lack, bool(life.adopted)):
            return
        at, site = where
        origin, call = self._origin(life, life.accessed.get(side), f"{side}_data")
        problem = (
            f"The {PLACE[side]} array of {operand.label} {origin} was read after the "
            f"{PLACE[OTHER_SIDE[side]]} had written the values, so it gave the old ones"
        )
        fix = f"Call {call} again before each read"
        self.hits.append(
            Hit("stale_read", at, operand.label, operand.nbytes, problem, fix, cause=(origin, fix), site=site)
        )


def accessor_hits(trace: Trace) -> list[Hit]:
    reader = _Reader(trace)
    reader.read()
    wasted = wasted_copy_hits(trace, reader.syncs)
    # A read-only accessor is no fix for a line whose array is written later.
    return reader.hits + [hit for hit in wasted if not (hit.removes and hit.at in reader.written_late)]
