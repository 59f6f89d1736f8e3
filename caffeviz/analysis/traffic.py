"""Traffic that is right but slow: values that shuttle to and fro, and copies and reads that hold the host."""

from __future__ import annotations

import bisect
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from caffeviz.analysis.cards import SMALL_UPLOAD
from caffeviz.analysis.hidden_waits import has_hidden_waits
from caffeviz.analysis.hits import LOOP_ROUNDS, Hit, in_order, label_of, name_of
from caffeviz.trace.events import (
    Access,
    Call,
    Copy,
    HostWork,
    Kernel,
    Synchronize,
    Work,
    is_part_of_call,
)
from caffeviz.trace.states import HOST_WRITES, Remark
from caffeviz.trace.words import word

if TYPE_CHECKING:
    from caffeviz.trace.trace import Trace

_MANY_READS = 50  # The cheapest wait takes 10 µs, so these take half a millisecond.


@dataclass
class _Visit:
    """The stay of a memory's values on the host, from their download on."""

    for_writing: bool = False  # A mutable access fetched them, and they have not been read.
    announced: bool = False  # The next write is computed from them.
    worked_on: bool = False
    replaced: bool = False  # Other values have taken their place, so what goes up is new.

    def note(self, kind: str) -> None:
        if kind == "read":
            self.for_writing = False
        elif kind == "returned":
            self.announced = True
        elif kind == "unheard":
            self.replaced = True
        elif kind in HOST_WRITES:
            from_them = kind == "update" or self.announced or (kind == "write" and self.for_writing)
            self.worked_on, self.replaced, self.announced = True, self.replaced or not from_them, False

    @property
    def returns(self) -> bool:
        return (self.worked_on or self.announced) and not self.replaced


def _round_trips(trace: Trace) -> dict[int, dict[int, Copy]]:
    """By memory, or 0 for plain arrays: the crossings, but for uploads of values that are new to the device."""
    crossings: dict[int, dict[int, Copy]] = defaultdict(dict)
    visits: dict[int, _Visit] = {}
    downloads: dict[int, tuple[int, Copy]] = {}  # The last of each size.
    announced = -1
    for index, item in in_order(trace):
        visit = visits.get(item.memory)
        if type(item) is Remark:
            if visit:
                visit.note(item.kind)
            elif item.kind == "returned" and not item.memory:
                announced = index
        elif type(item) is Copy and item.direction == "d2h":
            downloads[item.nbytes] = index, item
            if item.sync:
                crossings[item.memory][index], visits[item.memory] = item, _Visit()
        elif type(item) is Copy and item.direction == "h2d":
            if item.sync and (not visit or visit.returns):
                crossings[item.memory][index] = item
            elif announced == index and item.nbytes in downloads:
                at, download = downloads[item.nbytes]
                crossings[download.operands[0].memory] |= {at: download, index: item}
        elif type(item) is Access and visit and item.side == "cpu":
            visit.for_writing |= bool(item.copied) and item.mutable
            visit.replaced |= item.action == "adopt" or (item.mutable and not item.is_direct)
        if isinstance(item, Call | Copy) and not getattr(item, "sync", False) and not is_part_of_call(item):
            read = {operand.memory for operand in item.operands if operand.reads and operand.side == "cpu"}
            for operand in item.operands:
                if operand.side == "cpu" and (visit := visits.get(operand.memory)):
                    wrote = "update" if operand.memory in read else "overwrite" if operand.whole else "write"
                    visit.note(wrote if operand.writes else "read")
    return crossings


def ping_pong_hits(trace: Trace) -> Iterator[Hit]:
    """A loop shows as the same lines copying again and again, the two directions taking turns."""
    for copies in _round_trips(trace).values():
        repeats = Counter((copy.site, copy.direction) for copy in copies.values())
        turns: list[int] = []
        for index, copy in sorted(copies.items()):
            looped = repeats[copy.site, copy.direction] >= LOOP_ROUNDS - 1
            if looped and (not turns or copies[turns[-1]].direction != copy.direction):
                turns.append(index)
        if len(turns) < 2 * LOOP_ROUNDS - 1 or not any(copies[index].is_direct for index in turns):
            continue
        down, up = (next(copies[i] for i in turns if copies[i].direction == way) for way in ("d2h", "h2d"))
        name = name_of(trace, down.operands[0])
        problem = f"{name} keeps crossing: to the host on line {down.line}, to the device on line {up.line}"
        neutral = "If the loop's work can stay on one side, do it there and fetch the result once after it"
        fix = word(trace, down.operands[:1], "advice.ping_pong", neutral, name=name, line=up.line)
        site = (down if down.is_direct else up).site  # Where the host's step begins.
        for index in turns:
            needed = index == (turns[0] if copies[index].direction == "h2d" else turns[-1])
            label, changes = label_of(trace, down.operands[0]), () if needed else (index,)
            nbytes = copies[index].nbytes
            yield Hit("ping_pong", index, label, nbytes, problem, fix, changes, problem, site=site)


def _holding_copies(trace: Trace) -> Iterator[tuple[int, Copy]]:
    """The asynchronous copies with pageable memory. A push counts if the host has other work to go on to."""
    pushes: dict[int, tuple[int, Copy]] = {}  # By memory.
    for index, event in in_order(trace):
        if type(event) is Remark and event.is_gap:
            pushes = {}
        elif type(event) is Copy and event.crosses and not event.blocking:
            is_small = event.direction == "h2d" and event.nbytes <= SMALL_UPLOAD  # That returns at once.
            if event.pinned or is_small or not event.is_direct:
                continue
            if event.sync:
                pushes[event.memory] = index, event
            else:
                yield index, event
        elif pushes and isinstance(event, Work | HostWork | Synchronize):
            operands = event.operands if isinstance(event, Work) else ()
            if type(event) is not Synchronize and not any(each.memory in pushes for each in operands):
                yield from pushes.values()
            pushes = {}


def pageable_hits(trace: Trace) -> Iterator[Hit]:
    for index, copy in _holding_copies(trace):
        host = copy.operands[copy.direction == "d2h"]
        name = name_of(trace, host)
        problem = f"{name} is in pageable host memory, so {copy.cause}() cannot return at once"
        key = f"advice.pageable_copy.{copy.cause}"
        fix = word(trace, copy.operands, key, "Copy from or to page-locked memory", name=name, line=copy.line)
        yield Hit("pageable_copy", index, label_of(trace, host), copy.nbytes, problem, fix, (index,))


def stalling_hits(trace: Trace) -> Iterator[Hit]:
    """Every read of the device's results that a line repeats. Whether a few cost much, the model must say."""
    reads: dict[tuple[str, int], list[tuple[int, Work]]] = defaultdict(list)
    for index, event in enumerate(trace.events):
        if isinstance(event, Work) and _is_read(event) and not has_hidden_waits(trace, event):
            reads[event.site[:2]].append((index, event))
    reads = {place: found for place, found in reads.items() if len(found) >= LOOP_ROUNDS}
    is_many = any(len(found) >= _MANY_READS for found in reads.values())
    other_work = _other_work(trace, reads.keys()) if is_many else []
    for place, found in reads.items():
        # A progress line has a round of work before each read. A loop that picks values one by one has none.
        in_a_row = Counter(bisect.bisect(other_work, index) for index, _ in found)
        is_sure = max(in_a_row.values()) >= _MANY_READS
        first = found[0][1]
        cause = first.cause if type(first) is Copy else getattr(first, "name", "")
        problem = "This line makes the host wait for the device again and again"
        neutral = (
            "If the loop does not need each value at once, keep them on the device and read them after it"
        )
        name, label = name_of(trace, first.operands[0]), label_of(trace, first.operands[0])
        fix = word(trace, first.operands, f"advice.sync_in_loop.{cause}", neutral, name=name, line=first.line)
        for index, work in found:
            nbytes = work.nbytes if type(work) is Copy else 4
            yield Hit("sync_in_loop", index, label, nbytes, problem, fix, (index,), place, is_sure=is_sure)


def _other_work(trace: Trace, reading_lines: Collection[tuple[str, int]]) -> list[int]:
    """The indices of the work that these lines do not do themselves, and of all uploads."""
    return [
        index
        for index, event in enumerate(trace.events)
        if isinstance(event, Work)
        and (
            not (event.is_direct and event.site[:2] in reading_lines)
            or (type(event) is Copy and event.direction == "h2d")
        )
    ]


def _is_read(work: Work) -> bool:
    if not (work.blocking and work.is_direct and work.operands):
        return False
    if type(work) is Copy:
        return work.direction == "d2h"
    return isinstance(work, Call | Kernel) and all(operand.side == "gpu" for operand in work.operands)
