"""A trace as steps. Step 0 is the state before the first operation, and any step can be looked up on its own."""

import math
import re
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from caffeviz.analysis.findings import Finding, Findings
from caffeviz.head import SyncedHead
from caffeviz.trace.events import SIDES, Side, Site, item_size
from caffeviz.trace.totals import Totals

K = TypeVar("K", bound=Hashable)

MAX_VALUES = 24  # Of one side of one memory.
MAX_LANES = 6  # In view at once: the data and diff of three blobs.
CROSSING = ("h2d", "d2h")


def column(numbers: Any) -> np.ndarray:
    """Numbers from 0 up, in the smallest type that holds them."""
    values = np.asarray(numbers, np.int64)
    return values.astype(np.min_scalar_type(values.max(initial=0)))


class Numbered(dict[K, int]):
    """Gives each new key the next number."""

    def __missing__(self, key: K) -> int:
        number = self[key] = len(self)
        return number


class Touch(NamedTuple):
    """A step's use of a row. One that neither reads nor writes concerns the row as a whole."""

    row: int  # Twice the blob's number, plus 1 for its diff.
    side: int = 0  # 0 for the host, 1 for the device.
    reads: bool = False
    writes: bool = False


class Operation(NamedTuple):
    """What a step does. The steps of a loop share their operations."""

    kind: str  # That of the step's last event, or "start".
    title: str
    sentence: str
    touches: tuple[Touch, ...] = ()
    calls: str = ""  # The CUDA and BLAS functions that Caffe would call.
    way: str = ""  # The direction of its copy, if it makes one.
    nbytes: int = 0
    old: int = -1  # The head before and after, for an access.
    new: int = -1
    branch: str = ""


class Effect(NamedTuple):
    operation: int  # Its number.
    changes: tuple[int, ...]  # The keys of Steps.content_of that it may change.


class Operations(Numbered[Operation]):
    def of(self, operation: Operation, *changes: int) -> Effect:
        return Effect(self[operation], changes)


class Cell(NamedTuple):
    """One side of a row."""

    state: str  # "absent", "current", "stale", "in flight", "released" or "not tracked"
    note: str = ""  # "adopted", "pinned" or "pageable"
    values: np.ndarray | None = None  # The first few.


class State(NamedTuple):
    """A memory, but for its values."""

    head: SyncedHead | None  # None once released, and for a buffer that is no SyncedMemory.
    cpu: str = "absent"  # Or "owned", "adopted" or "not tracked".
    gpu: str = "absent"
    in_flight: bool = False
    pinned: bool | None = None  # Of the host's side, if it is known.
    released: bool = False

    def cell(self, side: Side) -> Cell:
        presence = getattr(self, side)
        if self.released and (presence != "absent" or self == RELEASED):
            return Cell("released")
        if presence in ("absent", "not tracked"):
            return Cell(presence)
        note = "adopted" if presence == "adopted" else ""
        if side == "cpu" and not note and self.pinned is not None:
            note = "pinned" if self.pinned else "pageable"
        if side == "gpu" and self.in_flight:
            return Cell("in flight", note)
        return Cell("current" if self.head is None or self.head.is_current(side) else "stale", note)


RELEASED = State(None, released=True)  # A SyncedMemory, on both sides.
UNTRACKED = State(None, "not tracked")  # A plain host array, between the steps that copy it.


class Lane(NamedTuple):
    """A row at one step."""

    name: str
    shape: tuple[int, ...]
    memory: int
    head: SyncedHead | None
    cells: tuple[Cell, ...]


class Changes:
    """A number for each key that changes at some steps. ``steps.js`` has the same look-up."""

    SPAN = 2**24  # More than any trace has steps, and exact in a double when multiplied by any key.

    def __init__(self) -> None:
        self.changes: list[int] = []  # key, step, value, key, ...

    @cached_property
    def table(self) -> dict[str, np.ndarray]:
        keys, steps, values = np.array(self.changes, np.int64).reshape(-1, 3).T
        at = keys * self.SPAN + steps
        order = np.argsort(at, kind="stable")
        return {"at": at[order], "values": column(values[order])}

    def get(self, key: int, step: int) -> int | None:
        at = self.table["at"]
        index = np.searchsorted(at, key * self.SPAN + step, "right") - 1
        return int(self.table["values"][index]) if index >= 0 and at[index] >= key * self.SPAN else None


@dataclass
class Steps:
    totals: Totals
    findings: Findings
    sources: dict[str, dict[int, str]]
    notes: list[str]  # What the trace lacks.
    cut: bool
    framework: str  # Whose native calls the operations name.
    # One of each for each step.
    operation_of: list[int] = field(default_factory=list)
    site_of: list[int] = field(default_factory=list)
    end_of: list[int] = field(default_factory=list)  # The index of its last event.
    # What they refer to.
    operations: list[Operation] = field(default_factory=list)
    sites: list[Site] = field(default_factory=list)
    names: list[str] = field(default_factory=list)  # Of the blobs.
    bare: set[int] = field(default_factory=set)  # Those that are one SyncedMemory or buffer, with no diff.
    headless: set[int] = field(default_factory=set)  # Those that are one buffer.
    plain: set[int] = field(default_factory=set)  # Those that are a plain host array.
    forms: list[tuple[tuple[int, ...], str]] = field(default_factory=list)  # Shape and dtype.
    states: list[State] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)  # Of the memories.
    contents: list[bytes] = field(default_factory=list)
    memory_of: Changes = field(default_factory=Changes)  # By row, as is the next.
    form_of: Changes = field(default_factory=Changes)
    state_of: Changes = field(default_factory=Changes)  # By memory.
    content_of: Changes = field(default_factory=Changes)  # By twice the memory, plus 1 for the device.
    held: np.ndarray = field(default_factory=lambda: np.zeros((2, 1)))  # Bytes by side and step.
    values_end: int = Changes.SPAN  # The first step whose values are unknown.

    @property
    def last(self) -> int:
        return len(self.operation_of) - 1

    @property
    def has_blobs(self) -> bool:
        """Whether any lane has a head."""
        return len(self.headless) < len(self.names)

    @property
    def is_counted(self) -> tuple[bool, bool]:
        """For each side, whether ``held`` covers its lanes. Nobody reports the life of a plain host array."""
        return not self.plain, True

    @cached_property
    def used_rows(self) -> list[int]:
        """The rows that get a lane unasked: those that some step uses, or all if there are no steps."""
        if not self.last:
            return list(range(2 * len(self.names)))
        return sorted({touch.row for operation in self.operations for touch in operation.touches})

    @cached_property
    def scratch_rows(self) -> list[int]:
        """Where lanes are short, these get one only while in use.

        They are a net's scratch blobs, plain host arrays, and any array beside blobs.
        """
        arrays = self.headless if self.has_blobs else self.plain
        return [
            row
            for row in self.used_rows
            if row // 2 in arrays or re.search(r"_(buffer|multiplier)\b", self.names[row // 2])
        ]

    def operation(self, step: int) -> Operation:
        return self.operations[self.operation_of[step]]

    def site(self, step: int) -> Site:
        return self.sites[self.site_of[step]]

    def of_events(self, events: Any) -> np.ndarray:
        """The step that each of these events belongs to."""
        return np.minimum(np.searchsorted(self._ends, events), self.last)

    @cached_property
    def _ends(self) -> np.ndarray:
        return np.array(self.end_of, np.int32)

    def of_finding(self, finding: Finding) -> np.ndarray:
        """The steps at which a finding occurs, or one of those under it."""
        events = [event for each in (finding, *finding.related) for event in each.events]
        return np.unique(self.of_events(events)).astype(np.int32)

    def row_name(self, row: int) -> str:
        return self.names[row // 2] + ("" if row // 2 in self.bare else (".data", ".diff")[row % 2])

    def lane(self, row: int, step: int) -> Lane:
        memory = self.memory_of.get(row, step) or 0
        shape, dtype = self.forms[self.form_of.get(row, step) or 0]
        state = self.states[self.state_of.get(memory, step) or 0]
        cells = [state.cell(side) for side in SIDES]
        for side, cell in enumerate(cells):
            content = self.content_of.get(2 * memory + side, step)
            if cell.state in ("current", "stale") and content is not None and step < self.values_end:
                raw = self.contents[content]
                count = min(len(raw) // item_size(dtype), math.prod(shape), MAX_VALUES)
                cells[side] = cell._replace(values=np.frombuffer(raw, dtype, count))
        return Lane(self.row_name(row), shape, memory, state.head, tuple(cells))
