"""Which buffers a trace holds, from which event to which, and the most that it holds at once."""

from __future__ import annotations

import bisect
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from caffeviz.analysis.spans import Origin
from caffeviz.analysis.tasks import Log
from caffeviz.trace.buffers import Role
from caffeviz.trace.events import PLACE, Alloc, Free, Side, Work
from caffeviz.util.garbage import no_collection
from caffeviz.util.text import clip, counted, format_bytes, shape_text, table

if TYPE_CHECKING:
    from caffeviz.trace.trace import Trace

OLDER = "before the recording"
_LISTED = 8


class Held(NamedTuple):
    """A buffer, and its stay in memory."""

    name: str
    nbytes: int
    role: Role
    origin: Origin  # Where it was allocated; empty if the recording did not see that.
    first: int  # The index of the event from which it counts, or -1 if it is older than the recording.
    last: int  # The index of its release, or the number of events if it outlives them.

    @property
    def line(self) -> int:
        return self.origin.line

    @property
    def made(self) -> str:
        """Where it was allocated, in words."""
        return OLDER if self.first < 0 else str(self.origin) or "outside the recording"


@dataclass(frozen=True, repr=False)
class Peak:
    """The first moment at which one side holds the most."""

    side: Side
    nbytes: int
    event: int | None  # The index of the allocation that reached it; None if older buffers alone do.
    origin: Origin  # Of that allocation.
    held: list[Held]  # The largest first.
    cut: bool = False  # The trace was cut, so the run may have held more later.

    @property
    def line(self) -> int:
        return self.origin.line

    @property
    def size(self) -> str:
        return ("at least " if self.cut else "") + format_bytes(self.nbytes)

    @property
    def headline(self) -> str:
        return f"peak {self.size} on the {PLACE[self.side]}"

    def __repr__(self) -> str:
        if not self.held:
            return f"Peak: nothing is held on the {PLACE[self.side]}"
        reached = f"reached at {self.origin}"
        if self.event is None:
            is_older = all(each.first < 0 for each in self.held)
            reached = "held from the start" if is_older else "reached outside the recording"
        alike = Counter((each.name, each.role, each.made, each.nbytes) for each in self.held)
        rows = [
            (clip(name, 40), f"{count:,}", format_bytes(nbytes), role, clip(made, 60))
            for (name, role, made, nbytes), count in list(alike.items())[:_LISTED]
        ]
        lines = [f"Peak: {self.size} on the {PLACE[self.side]}, {reached}"]
        lines += table([("buffer", "count", "each", "role", "allocated"), *rows], left=(0, 3, 4))
        if rest := sum(list(alike.values())[_LISTED:]):
            lines.append(f"  and {counted(rest, 'more buffer')}")
        return "\n".join(lines)


def _last_uses(trace: Trace) -> dict[int, int]:
    """By buffer, the index of the last event that used it, or after which host code did."""
    uses = {
        operand.buffer: index
        for index, event in enumerate(trace.events)
        if isinstance(event, Work)
        for operand in event.operands
    }
    for remark in trace.remarks:
        if remark.operand:
            uses[remark.operand.buffer] = max(remark.at - 1, uses.get(remark.operand.buffer, 0))
    return uses


def _unseen_starts(trace: Trace) -> dict[int, int]:
    """By buffer, the last point before its first use at which it may have been made untold.

    Or the batches of a loader thread would all count from the start.
    """
    points = [remark.at for remark in trace.remarks if remark.kind == "unseen_buffers"]
    starts: dict[int, int] = {}
    for index, event in enumerate(trace.events) if points else ():
        for operand in event.operands if isinstance(event, Work) else ():
            if operand.buffer not in starts:
                passed = bisect.bisect(points, index)
                starts[operand.buffer] = points[passed - 1] if passed else -1
    return starts


@no_collection()
def held_in(trace: Trace, side: Side) -> dict[int, Held]:
    """A side's buffers by id. One that is used after its release, through a kept array, stays until then."""
    buffers = {
        key: buffer
        for key, buffer in trace.buffers.items()
        if buffer.side == side and buffer.origin != "outside" and buffer.nbytes
    }
    if not buffers:
        return {}
    allocated, released = {}, {}
    for index, event in enumerate(trace.events):
        if type(event) is Alloc:
            allocated[event.buffer] = index
        elif type(event) is Free:
            released[event.buffer] = index
    uses, starts, origin_of, held = _last_uses(trace), _unseen_starts(trace), Log(trace).origin, {}
    for key, buffer in buffers.items():
        first = allocated[key] if key in allocated else starts.get(key, -1)
        last = max(released.get(key, len(trace.events)), uses.get(key, 0))
        name = buffer.name or f"{shape_text(buffer.shape)} {buffer.dtype}"
        origin = origin_of(first) if key in allocated else Origin()
        held[key] = Held(name, buffer.nbytes, buffer.role, origin, first, last)
    return held


def changes(buffers: Sequence[Held]) -> tuple[np.ndarray, np.ndarray]:
    """Every allocation and release, in order: the index of its buffer, and the bytes gained or, if negative, lost."""
    events = np.fromiter([each.first for each in buffers] + [each.last for each in buffers], np.int64)
    sizes = np.fromiter([each.nbytes for each in buffers], np.int64)
    order = np.argsort(events, kind="stable")
    return order % max(1, len(buffers)), np.r_[sizes, -sizes][order]


def peak_among(buffers: Sequence[Held], side: Side, cut: bool = False) -> Peak:
    if not buffers:
        return Peak(side, 0, None, Origin(), [], cut)
    changed, gains = changes(buffers)
    newest = buffers[changed[gains.cumsum().argmax()]]
    held = [each for each in buffers if each.first <= newest.first <= each.last]
    held.sort(key=lambda each: -each.nbytes)
    event = newest.first if newest.line else None
    return Peak(side, sum(each.nbytes for each in held), event, newest.origin, held, cut)


def peak_of(trace: Trace, side: Side = "gpu") -> Peak:
    if side not in PLACE:
        raise ValueError(f'side must be "gpu" or "cpu"; got {side!r}')
    return peak_among(list(held_in(trace, side).values()), side, trace.cut)
