"""PyTorch's caching allocator with its default settings. It deals in sizes and addresses, and holds no memory."""

from __future__ import annotations

import bisect
from collections import defaultdict
from dataclasses import asdict, dataclass
from typing import Any

MIB = 1 << 20
SMALLEST_BLOCK = 512
_METRICS = (
    *("allocation", "allocated_bytes", "requested_bytes", "active", "active_bytes"),
    *("segment", "reserved_bytes", "inactive_split", "inactive_split_bytes"),
)


def _rounded(size: int, unit: int) -> int:
    return -(-size // unit) * unit


def segment_size(size: int) -> int:
    """What the allocator asks CUDA for, when no free block holds this many bytes."""
    return 2 * MIB if size <= MIB else 20 * MIB if size < 10 * MIB else _rounded(size, 2 * MIB)


@dataclass(slots=True, eq=False)
class Block:
    """A part of a segment. Its neighbours are in the same one."""

    address: int
    size: int
    small: bool
    stream: int
    before: Block | None = None
    after: Block | None = None
    requested: int = 0  # 0 while it is free.


@dataclass(slots=True)
class Statistic:
    current: int = 0
    peak: int = 0
    allocated: int = 0
    freed: int = 0


class Allocator:
    def __init__(self, capacity: float) -> None:
        self.capacity = capacity
        self.next_address = 0  # Of the next segment.
        self.retries = self.failures = 0
        # By metric: of the large pool, of the small pool, and of both.
        self._statistics = {metric: (Statistic(), Statistic(), Statistic()) for metric in _METRICS}
        self._free: dict[tuple[bool, int], list[tuple[int, int, Block]]] = defaultdict(list)  # Sorted.

    def total(self, metric: str) -> Statistic:
        return self._statistics[metric][2]

    def allocate(self, nbytes: int, stream: int) -> Block | None:
        """The smallest free block of that stream that fits, or a new segment. None if the card is full."""
        size = _rounded(nbytes, SMALLEST_BLOCK)
        small = size <= MIB
        pool = self._free[small, stream]
        place = bisect.bisect_left(pool, (size,))
        block = pool[place][2] if place < len(pool) else self.add_segment(segment_size(size), small, stream)
        if block:
            worth_keeping = block.size - size >= SMALLEST_BLOCK if small else block.size - size > MIB
            self.take(block, size if worth_keeping else block.size, nbytes)
        return block

    def add_segment(self, size: int, small: bool, stream: int) -> Block | None:
        if self.total("reserved_bytes").current + size > self.capacity:
            self.retries += 1
            self.empty_cache()
        if self.total("reserved_bytes").current + size > self.capacity:
            self.failures += 1
            return None
        block = Block(self.next_address, size, small, stream)
        self.next_address += size
        self._count(block, 1, "segment", "reserved_bytes")
        self._offer(block)
        return block

    def take(self, block: Block, size: int, requested: int) -> None:
        """Use the start of a free block. What is left of it stays free."""
        self._withdraw(block)
        if size < block.size:
            rest = Block(
                block.address + size, block.size - size, block.small, block.stream, block, block.after
            )
            if block.after:
                block.after.before = rest
            block.size, block.after = size, rest
            self._offer(rest)
        block.requested = requested
        self._count(block, 1, "allocation", "allocated_bytes")
        self._count(block, 1, "active", "active_bytes")
        self._change("requested_bytes", block.small, requested)

    def free(self, block: Block) -> None:
        """Its tensor has gone. The block is not used again before ``recycle``."""
        self._count(block, -1, "allocation", "allocated_bytes")

    def recycle(self, block: Block) -> None:
        self._count(block, -1, "active", "active_bytes")
        self._change("requested_bytes", block.small, -block.requested)
        block.requested = 0
        if (before := block.before) and not before.requested:
            self._withdraw(before)
            block.address, block.size, block.before = before.address, before.size + block.size, before.before
            if block.before:
                block.before.after = block
        if (after := block.after) and not after.requested:
            self._withdraw(after)
            block.size, block.after = block.size + after.size, after.after
            if block.after:
                block.after.before = block
        self._offer(block)

    def empty_cache(self) -> None:
        """Give back the segments of which no part is in use."""
        for pool in self._free.values():
            for block in [block for _, _, block in pool if not (block.before or block.after)]:
                self._withdraw(block)
                self._count(block, -1, "segment", "reserved_bytes")

    def reset_peaks(self) -> None:
        for pools in self._statistics.values():
            for statistic in pools:
                statistic.peak = statistic.current

    def reset_sums(self) -> None:
        self.retries = self.failures = 0
        for pools in self._statistics.values():
            for statistic in pools:
                statistic.allocated = statistic.freed = 0

    def statistics(self) -> dict[str, Any]:
        """As ``torch.cuda.memory_stats_as_nested_dict`` gives them."""
        pools = {
            metric: dict(zip(("large_pool", "small_pool", "all"), map(asdict, statistics), strict=True))
            for metric, statistics in self._statistics.items()
        }
        return pools | {
            "num_alloc_retries": self.retries,
            "num_ooms": self.failures,
            "max_split_size": -1,  # No limit, so that no block counts as oversize.
            "oversize_allocations": asdict(Statistic()),
            "oversize_segments": asdict(Statistic()),
        }

    def _offer(self, block: Block) -> None:
        bisect.insort(self._free[block.small, block.stream], (block.size, block.address, block))
        if block.before or block.after:
            self._count(block, 1, "inactive_split", "inactive_split_bytes")

    def _withdraw(self, block: Block) -> None:
        pool = self._free[block.small, block.stream]
        del pool[bisect.bisect_left(pool, (block.size, block.address))]
        if block.before or block.after:
            self._count(block, -1, "inactive_split", "inactive_split_bytes")

    def _count(self, block: Block, sign: int, number: str, size: str) -> None:
        self._change(number, block.small, sign)
        self._change(size, block.small, sign * block.size)

    def _change(self, metric: str, small: bool, amount: int) -> None:
        pools = self._statistics[metric]
        for statistic in (pools[small], pools[2]):
            statistic.current += amount
            if amount < 0:
                statistic.freed -= amount
            else:
                statistic.allocated += amount
                if statistic.current > statistic.peak:
                    statistic.peak = statistic.current
