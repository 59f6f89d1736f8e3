"""From the arrays that a copy, math call or kernel uses, to the operands that its event states."""

from __future__ import annotations

import functools
import itertools
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

from caffeviz.trace.events import NO_LABEL, Label, Operand, Side
from caffeviz.trace.hostcode import confirm_calls, following
from caffeviz.trace.registry import Span, find
from caffeviz.util.arrays import Array

if TYPE_CHECKING:
    from caffeviz.syncedmem import SyncedHead
    from caffeviz.trace.recorder import Recorder


@dataclass(frozen=True, slots=True, eq=False)
class Role:
    """What a piece of work does with one of its arguments. ``role`` gives the one instance of each."""

    arg: str
    side: Side
    reads: bool
    writes: bool


role = functools.cache(Role)

Used: TypeAlias = tuple[Role, Array]  # The array is raw.
Facts: TypeAlias = "tuple[Role, Span, Label, int, SyncedHead | None]"  # The last three are of its memory.
Identified: TypeAlias = tuple[tuple[Operand, ...], Label, int]  # With the event's own label and memory.


def identify(used: list[Used], recorders: list[Recorder]) -> Identified:
    """Find where the arrays lie, and let these recordings look at their memories."""
    facts: list[Facts] = []
    has_opaque_calls = recorders and following.opaque_calls
    for its_role, raw in used:
        span, identity = find(raw)
        if identity and (memory := identity.memory()):
            label, key = identity.label, identity.id
            facts.append((its_role, span, label, key, memory._head))
            for recorder in recorders:
                if recorder.prepared.get(key) is not label:
                    recorder.prepare(identity, its_role.side)
            if has_opaque_calls:
                confirm_calls(identity)
        else:
            facts.append((its_role, span, NO_LABEL, 0, None))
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
def _operand(use: Role, span: Span, label: Label, memory: int, head: SyncedHead | None) -> Operand:
    array, start, end, nbytes = span
    return Operand(use.arg, use.side, nbytes, use.reads, use.writes, array, start, end, label, memory, head)
