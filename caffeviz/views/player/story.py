"""A trace as steps. Step 0 is the state before the first operation, and any step can be looked up on its own."""

import os
import re
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from caffeviz.trace.events import ITEM_SIZES, SIDES, Site, SyncedHead
from caffeviz.trace.findings import Findings
from caffeviz.trace.totals import Totals
from caffeviz.views.player.branch import branch

K = TypeVar("K", bound=Hashable)

MAX_VALUES = 24  # Of one side of one memory.
# A memory's state is one byte: the head, two bits for each side (see PRESENCE), and these flags.
PRESENCE = ("absent", "owned", "adopted")
IN_FLIGHT, RELEASED = 64, 128
READS, WRITES = 1, 2
_CELL = re.compile(r"^<(ipython-input|cell)|^(ipython-input-)?\d+\.py$")


class Numbered(dict[K, int]):
    """Gives each new key the next number."""

    def __missing__(self, key: K) -> int:
        number = self[key] = len(self)
        return number


class Touch(NamedTuple):
    row: int  # Twice the blob's number, plus 1 for its diff.
    side: int  # 0 for the host, 1 for the device.
    role: int  # READS | WRITES; 0 if the step concerns the row as a whole.


class Move(NamedTuple):
    """What a step does. The steps of a loop share their moves."""

    kind: str  # That of the step's last event, or "start".
    title: str
    sentence: str
    touches: tuple[Touch, ...] = ()
    way: str = ""  # The direction of its copy, if it makes one.
    nbytes: int = 0
    old: int = -1  # The head before and after, for an access.
    new: int = -1
    branch: str = ""


class Timeline:
    """A number for each key that changes at some steps. ``story.js`` has the same look-up."""

    SPAN = 2**24  # More than any trace has steps, and exact in a double when multiplied by any key.

    def __init__(self) -> None:
        self.changes: list[int] = []  # key, step, value, key, ...

    @cached_property
    def table(self) -> dict[str, np.ndarray]:
        keys, steps, values = np.array(self.changes, np.int64).reshape(-1, 3).T
        at = keys * self.SPAN + steps
        order = np.argsort(at, kind="stable")
        return {"at": at[order], "values": values[order].astype(np.int32)}

    def get(self, key: int, step: int) -> int | None:
        at = self.table["at"]
        index = np.searchsorted(at, key * self.SPAN + step, "right") - 1
        return int(self.table["values"][index]) if index >= 0 and at[index] >= key * self.SPAN else None


class Cell(NamedTuple):
    """One side of a row."""

    state: str  # "absent", "current", "stale", "in flight" or "released"
    adopted: bool
    values: np.ndarray | None  # The first few.


class Lane(NamedTuple):
    """A row at one step."""

    name: str
    shape: tuple[int, ...]
    memory: int
    head: SyncedHead | None  # None once released.
    cells: tuple[Cell, ...]


def file_name(file: str) -> str:
    """A file as it is shown: never its folder, nor the number that a kernel gives a cell."""
    name = os.path.basename(file.replace("\\", "/"))
    return "cell" if _CELL.search(name) else name


@dataclass
class Story:
    totals: Totals
    findings: Findings
    sources: dict[str, dict[int, str]]
    notes: list[str]  # What the trace lacks.
    # One of each for each step.
    move_of: list[int] = field(default_factory=list)
    site_of: list[int] = field(default_factory=list)
    end_of: list[int] = field(default_factory=list)  # The index of its last event.
    # What they refer to.
    moves: list[Move] = field(default_factory=list)
    sites: list[Site] = field(default_factory=list)
    names: list[str] = field(default_factory=list)  # Of the blobs.
    bare: set[int] = field(default_factory=set)  # Those that are one SyncedMemory, with no diff.
    forms: list[tuple[tuple[int, ...], str]] = field(default_factory=list)  # Shape and dtype.
    sizes: list[int] = field(default_factory=list)  # Of the memories.
    contents: list[bytes] = field(default_factory=list)
    memory_of: Timeline = field(default_factory=Timeline)  # By row, as is the next.
    form_of: Timeline = field(default_factory=Timeline)
    state_of: Timeline = field(default_factory=Timeline)  # By memory.
    content_of: Timeline = field(default_factory=Timeline)  # By twice the memory, plus 1 for the device.
    held: np.ndarray = field(default_factory=lambda: np.zeros((2, 1)))  # Bytes by side and step.
    values_end: int = Timeline.SPAN  # The first step whose values are unknown.

    @property
    def last(self) -> int:
        return len(self.move_of) - 1

    def move(self, step: int) -> Move:
        return self.moves[self.move_of[step]]

    def site(self, step: int) -> Site:
        return self.sites[self.site_of[step]]

    def steps_of(self, events: Any) -> np.ndarray:
        """The step that each of these events belongs to."""
        return np.minimum(np.searchsorted(self._ends, events), self.last)

    @cached_property
    def _ends(self) -> np.ndarray:
        return np.array(self.end_of, np.int32)

    def row_name(self, row: int) -> str:
        return self.names[row // 2] + ("" if row // 2 in self.bare else (".data", ".diff")[row % 2])

    def lane(self, row: int, step: int) -> Lane:
        memory = self.memory_of.get(row, step) or 0
        shape, dtype = self.forms[self.form_of.get(row, step) or 0]
        code = self.state_of.get(memory, step) or 0
        head = SyncedHead(code & 3)
        cells = []
        for index, side in enumerate(SIDES):
            presence, values = PRESENCE[code >> 2 + 2 * index & 3], None
            if presence == "absent" or code & RELEASED:
                state = "released" if code & RELEASED else "absent"
            elif index and code & IN_FLIGHT:
                state = "in flight"
            else:
                state = "current" if head.is_current(side) else "stale"
                content = self.content_of.get(2 * memory + index, step)
                if content is not None and step < self.values_end:
                    raw = self.contents[content]
                    count = min(len(raw) // ITEM_SIZES[dtype], int(np.prod(shape)), MAX_VALUES)
                    values = np.frombuffer(raw, dtype, count)
            cells.append(Cell(state, presence == "adopted", values))
        return Lane(self.row_name(row), shape, memory, None if code & RELEASED else head, tuple(cells))

    def payload(self) -> dict[str, Any]:
        """For ``story.js``. Many moves differ in few of their words, so those are sent once."""
        words: Numbered[str] = Numbered()
        kind, title, sentence, touches, way, nbytes, old, new, branches = zip(*self.moves, strict=True)
        worded = {"kind": kind, "title": title, "sentence": sentence, "way": way, "branch": branches}
        moves = {
            name: np.array([words[word] for word in column], np.int32) for name, column in worded.items()
        }
        files = {file: index for index, file in enumerate(self.sources)}
        return {
            "moveOf": np.array(self.move_of, np.int32),
            "siteOf": np.array(self.site_of, np.int32),
            "moves": moves
            | {"nbytes": np.array(nbytes), "old": np.array(old, np.int8), "new": np.array(new, np.int8)},
            "touches": np.array(
                [8 * t.row + 4 * t.side + t.role for some in touches for t in some], np.int32
            ),
            "touchEnds": np.cumsum([0, *map(len, touches)], dtype=np.int32),
            "words": list(words),
            "sites": [(files.get(file, -1), *rest) for file, *rest in self.sites],
            "files": [(file_name(file), sorted(lines.items())) for file, lines in self.sources.items()],
            "branches": {key: branch(key) for key in set(branches) if key},
            "names": self.names,
            "bare": sorted(self.bare),
            "forms": self.forms,
            "sizes": np.array(self.sizes),
            "contents": b"".join(self.contents),
            "contentEnds": np.cumsum([0, *map(len, self.contents)], dtype=np.int32),
            "memoryOf": self.memory_of.table,
            "formOf": self.form_of.table,
            "stateOf": self.state_of.table,
            "contentOf": self.content_of.table,
            "held": list(self.held),
            "valuesEnd": self.values_end,
            "maxValues": MAX_VALUES,
            "findings": [
                {
                    "kind": finding.kind,
                    "line": finding.line,
                    "message": finding.message,
                    "steps": np.unique(self.steps_of(finding.events)).astype(np.int32),
                }
                for finding in self.findings
            ],
            "totals": {
                "copies": self.totals.copies,
                "copied": self.totals.copied,
                "calls": self.totals.events["call"],
            },
            "notes": self.notes,
        }
