"""Whether a read of a stale side certainly got old values. It need not have: other bytes may be the new ones."""

from __future__ import annotations

import bisect
import functools
from collections import defaultdict, deque
from typing import TYPE_CHECKING

from caffeviz.trace.events import SIDES, Operand, Side
from caffeviz.trace.states import Snapshot

if TYPE_CHECKING:
    from caffeviz.trace.trace import Trace

# These read only some of their input's values.
_GATHERING = {"choose", "compress", "extract", "index", "take", "take_along_axis"}
_GATHERING |= {"caffe_cpu_strided_dot", "caffe_gpu_strided_dot"}
_MOST_PARTS = 64  # The latest writes that a read is compared with, which keeps the search linear.


class Lack:
    """The writes that one side of a memory is known not to have."""

    def __init__(self, side: Side) -> None:
        self.side = side
        self.everywhere = False
        self.parts: deque[Operand] = deque(maxlen=_MOST_PARTS)  # Those whose place is known.


class Staleness:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._end = len(trace.events) if trace.snapshots_end is None else trace.snapshots_end

    @functools.cached_property  # Few traces have a read that needs them.
    def _snapshots(self) -> dict[tuple[int, Side], list[Snapshot]]:
        found = defaultdict(list)
        for snapshot in self._trace.snapshots:
            found[snapshot.memory, snapshot.side].append(snapshot)
        return found

    def got_old_values(self, index: int, operation: str, read: Operand, lack: Lack, adopted: bool) -> bool:
        """Places in ``adopted`` bytes are counted from another start than on the other side."""
        if lack.everywhere or operation in _GATHERING:
            return lack.everywhere
        if read.whole or adopted or not read.dense:
            return read.whole
        written = any(map(read.overlaps, lack.parts))
        return written or (index < self._end and self._sides_differ(index, read))

    def _sides_differ(self, index: int, read: Operand) -> bool:
        found = set()
        for side in SIDES:
            snapshots = self._snapshots[read.memory, side]
            if at := bisect.bisect(snapshots, index, key=lambda snapshot: snapshot.after):
                found.add(snapshots[at - 1].content[read.start : read.end])
        return len(found) == 2
