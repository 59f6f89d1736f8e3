"""From the arrays that a copy, math call or kernel uses, to the operands that its event states."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from caffeviz.head import SyncedHead
from caffeviz.reporting.meeting import met_by
from caffeviz.reporting.registry import Extent, find
from caffeviz.trace.events import NO_LABEL, Label, Operand, Side
from caffeviz.trace.recorder import Recorder
from caffeviz.util.arrays import Array


@dataclass(frozen=True, slots=True, eq=False)
class Argument:
    """What a piece of work does with one of its arrays. ``argument`` gives the one instance of each."""

    name: str
    side: Side
    reads: bool
    writes: bool


argument = functools.cache(Argument)

Used: TypeAlias = tuple[Argument, Array]  # The array is raw.
Facts: TypeAlias = tuple[Argument, int, Extent, Label, int, SyncedHead | None]  # The ints: buffer and memory.
Identified: TypeAlias = tuple[tuple[Operand, ...], Label, int]  # With the event's own label and memory.


def identify(used: list[Used], recorders: Sequence[Recorder]) -> Identified:
    """Find where the arrays lie, and let these recordings look at their memories."""
    facts: list[Facts] = []
    for use, raw in used:
        allocation, extent, identity = find(raw, use.side)
        if identity and (memory := identity.memory()):
            label, key = identity.label, identity.id
            facts.append((use, allocation.id, extent, label, key, memory._head))
            for recorder in recorders:
                if (met := met_by(recorder)).prepared.get(key) is not label:
                    met.prepare(identity, use.side)
        else:
            facts.append((use, allocation.id, extent, allocation.label, 0, None))
    return operands_from(*facts)


# A loop repeats its operands, singly or all together. Sharing them keeps a long trace small.


@functools.lru_cache(1024)
def operands_from(*facts: Facts) -> Identified:
    operands = tuple(itertools.starmap(_operand, facts))
    for operand in reversed(operands):
        if operand.memory:
            return operands, operand.label, operand.memory
    return operands, NO_LABEL, 0


@functools.lru_cache(4096)
def _operand(
    use: Argument, buffer: int, extent: Extent, label: Label, memory: int, head: SyncedHead | None
) -> Operand:
    start, end, nbytes = extent
    return Operand(use.name, use.side, nbytes, use.reads, use.writes, buffer, start, end, label, memory, head)
