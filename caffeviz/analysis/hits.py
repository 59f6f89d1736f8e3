"""What the searches for findings share: one occurrence of a mistake, and ways to read a trace for it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from caffeviz.trace.events import Access, Event, Label, Operand, Site
from caffeviz.trace.states import Remark
from caffeviz.util.text import format_bytes

if TYPE_CHECKING:
    from caffeviz.trace.trace import Trace

LOOP_ROUNDS = 3  # So many times make a loop.


class Hit(NamedTuple):
    kind: str
    at: int  # The event to blame.
    label: Label
    nbytes: int
    problem: str
    fix: str
    changes: tuple[int, ...] = ()  # The events whose cost it is about.
    cause: object = None  # What makes hits one finding, if not the same fix at the same line.
    removes: bool = False  # The fix takes those events away, and changes nothing else.
    site: Site | None = None  # Where the fix is typed, if that is host code, which has no event.
    is_sure: bool = False  # A wait that is a finding whatever its modelled price.


def in_order(trace: Trace) -> Iterator[tuple[int, Event | Remark]]:
    """Events with their indices, and before each the remarks that were made before it."""
    start = 0
    for remark in trace.remarks:
        yield from enumerate(trace.events[start : remark.at], start)
        yield remark.at, remark
        start = max(start, remark.at)
    yield from enumerate(trace.events[start:], start)


def label_of(trace: Trace, operand: Operand) -> Label:
    """A buffer may have got its name after it was used."""
    buffer = None if operand.memory else trace.buffers.get(operand.buffer)
    return buffer.label if buffer else operand.label


def name_of(trace: Trace, operand: Operand) -> str:
    return str(label_of(trace, operand)) or f"An array of {format_bytes(operand.nbytes)}"


def spelled(access: Access, accessor: str) -> str:
    """A call of an accessor such as ``cpu_data``, as it would be typed on the line of this access."""
    if access.via:
        return f"{access.receiver or access.blob}.{accessor.replace('data', access.part)}()"
    memory = f"{access.blob}.{access.part}_memory" if access.part else access.blob
    return f"{access.receiver or memory}.{accessor}()"
