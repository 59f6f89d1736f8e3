"""Two uses of the same bytes, one of them a write, that no wait puts in order."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from caffeviz.analysis.hits import Hit, in_order, label_of, name_of
from caffeviz.trace.events import (
    COPYING_CALLS,
    Call,
    Copy,
    Kernel,
    Mark,
    Operand,
    Site,
    Synchronize,
    Wait,
    Work,
)
from caffeviz.trace.states import HOST_WRITES, Remark
from caffeviz.trace.words import word

if TYPE_CHECKING:
    from caffeviz.trace.trace import Trace

_HOST = -1  # As a stream. Its work is done when its call returns.
# These keep the search linear. Work on streams that have been idle for longer counts as done.
_MOST_STREAMS = 32
_MOST_COMPARED = 64  # Of one stream's unordered uses of an array, the latest.
_HOST_WRITES = (*HOST_WRITES, "stale_write")

Progress = dict[int, int]  # By stream, the last of its events that is known to be done.


class _Order:
    """What the host knows to be done, and what each stream's next work comes after besides that."""

    def __init__(self) -> None:
        self.host: Progress = {}
        self.streams: dict[int, Progress] = defaultdict(dict)
        self.marks: dict[int, Progress] = {}
        self.latest: Progress = {}  # Of the streams that are followed, the longest idle first.

    def merge(self, into: Progress, more: Progress) -> None:
        for stream, index in more.items():
            if index > max(into.get(stream, -1), self.host.get(stream, -1)):
                into[stream] = index

    def done_before(self, stream: int, other: int) -> int:
        """The last event of the other stream that precedes this one's next work."""
        return max(self.host.get(other, -1), self.streams[stream].get(other, -1))

    def add_work(self, stream: int, index: int) -> None:
        self.latest.pop(stream, None)
        self.streams[stream][stream] = self.latest[stream] = index
        if len(self.latest) > _MOST_STREAMS:
            idle = next(iter(self.latest))
            self.host[idle] = self.latest.pop(idle)

    def wait_for(self, stream: int) -> None:
        self.merge(self.host, self.streams.pop(stream, {}))

    def wait_for_all(self) -> None:
        for stream in list(self.streams):
            self.wait_for(stream)

    def follow(self, event: Mark | Wait | Synchronize) -> None:
        if isinstance(event, Mark):
            self.merge(self.marks.setdefault(event.mark, {}), self.streams[event.stream])
            self.streams[event.stream] = dict(self.marks[event.mark])  # Without what the host knows by now.
        elif isinstance(event, Wait):
            self.merge(self.streams[event.stream], self.marks.get(event.mark, {}))
        elif event.target == "event":
            self.merge(self.host, self.marks.get(event.mark, {}))
        elif event.target == "device":
            self.wait_for_all()
        else:
            self.wait_for(event.stream)


class _Use(NamedTuple):
    at: int
    work: Work
    operand: Operand


def _clash(first: Operand, second: Operand) -> bool:
    if not (first.writes or second.writes) or not first.overlaps(second):
        return False
    if (first.dense and second.dense) or (first.start, first.end) == (second.start, second.end):
        return True
    # Strided views may interleave, so otherwise only a dense view around the other clashes for certain.
    outer, inner = (first, second) if first.dense else (second, first)
    return outer.dense and outer.start <= inner.start and inner.end <= outer.end


class _Reader:
    def __init__(self, trace: Trace) -> None:
        self.trace, self.order = trace, _Order()
        self.uses: dict[int, dict[int, list[_Use]]] = defaultdict(dict)  # By array, then by stream.
        self.host_side: dict[int, Operand] = {}  # By memory.

    def hits(self) -> Iterator[Hit]:
        for index, item in in_order(self.trace):
            if isinstance(item, Mark | Wait | Synchronize):
                self.order.follow(item)
            elif isinstance(item, Work) and not (type(item) is Call and item.name in COPYING_CALLS):
                yield from self._work(index, item)
            elif type(item) is Remark and item.is_gap:
                self.order.wait_for_all()
            elif type(item) is Remark and item.operand:
                yield from self._race(max(0, index - 1), _HOST, item.operand, True, item.site)
            elif type(item) is Remark and (operand := self._written(item)):
                # A checksum does not tell which line wrote, so the upload stands for it.
                at = item.about if item.kind == "refilled" else max(0, index - 1)
                yield from self._race(at, _HOST, operand._replace(writes=True), True)

    def _written(self, remark: Remark) -> Operand | None:
        """The host array that was written, where a remark does not give its bytes."""
        if remark.kind == "refilled":
            uploads = self.trace.events[remark.about : remark.about + 1]
            return next((copy.operands[0] for copy in uploads if type(copy) is Copy), None)
        return self.host_side.get(remark.memory) if remark.kind in _HOST_WRITES else None

    def _work(self, index: int, work: Work) -> Iterator[Hit]:
        if type(work) is Kernel and work.side == "cpu":
            return
        on_host = all(operand.side == "cpu" for operand in work.operands)
        stream = _HOST if on_host else work.stream
        hits: list[Hit] = []
        for operand in work.operands:
            hits += self._race(index, stream, operand, work.is_direct)
        yield from hits[:1]
        if on_host:
            return
        self.order.add_work(stream, index)
        is_pageable = type(work) is Copy and work.crosses and not work.pinned
        for operand in work.operands:
            # An explicit copy has done with pageable memory when it returns.
            if operand.buffer and not (is_pageable and operand.side == "cpu" and not _is_push(work)):
                self.uses[operand.buffer].setdefault(stream, []).append(_Use(index, work, operand))
            if operand.memory and operand.side == "cpu":
                self.host_side[operand.memory] = operand
        if work.blocking or (is_pageable and work.operands[1].side == "cpu"):
            self.order.wait_for(stream)

    def _race(
        self, index: int, stream: int, operand: Operand, is_direct: bool, site: Site | None = None
    ) -> Iterator[Hit]:
        by_stream = self.uses.get(operand.buffer, {})
        for other, uses in list(by_stream.items()):
            if uses[-1].at <= self.order.host.get(other, -1):
                del by_stream[other]
            elif other != stream:
                done = self.order.done_before(stream, other)
                for use in itertools.islice(reversed(uses), _MOST_COMPARED):
                    if use.at > done and _clash(use.operand, operand) and (is_direct or use.work.is_direct):
                        yield _hit(self.trace, index, stream, operand, use)._replace(site=site)
                        return


def _is_push(work: Work) -> bool:
    return type(work) is Copy and work.sync and not work.blocking


def _hit(trace: Trace, index: int, stream: int, operand: Operand, earlier: _Use) -> Hit:
    name, line = name_of(trace, operand), earlier.work.line
    use = "written" if operand.writes else "read"
    where = "on the host" if stream == _HOST else "on the device"
    if _is_push(earlier.work):
        kind, fix = "unsynchronized_push", "Call stream.synchronize() first"
        problem = f"{name} was {use} {where} while its async push from line {line} may not have landed"
    else:
        kind, doing = "stream_race", "writing" if earlier.operand.writes else "reading"
        work = "copy" if type(earlier.work) is Copy else "work"
        problem = f"{name} was {use} {where} while the {work} of line {line} may still be {doing} it"
        if stream == _HOST:
            early, neutral = "host", "Wait for that stream first"
        else:
            early, neutral = "stream", "Have this stream wait for the work of line $line first"
            problem += " on another stream"
        owner = "stream" if earlier.work.stream else "current_stream()"
        fix = word(
            trace, [operand], f"advice.stream_race.{early}", neutral, name=name, line=line, stream=owner
        )
    return Hit(kind, index, label_of(trace, operand), operand.nbytes, problem, fix, cause=earlier.work.site)


def _may_race(event: object) -> bool:
    """Work on the default stream keeps its order. Only a copy that does not block can meet host code."""
    return isinstance(event, Work) and (
        bool(event.stream) or (type(event) is Copy and event.crosses and not event.blocking)
    )


def race_hits(trace: Trace) -> Iterator[Hit]:
    if any(map(_may_race, trace.events)):
        yield from _Reader(trace).hits()
