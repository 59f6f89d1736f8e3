"""Giving each blob its rows and each memory its number, and noting how both change.

A buffer that belongs to no SyncedMemory counts here as a memory with one side and no head.
"""

from functools import cache

from caffeviz.trace.events import Free, Label, Operand, Share, Side, Work, item_size
from caffeviz.trace.trace import Trace
from caffeviz.views.player.steps import UNTRACKED, Numbered, State, Steps

_AT_FIRST = {"new": State(None), "outside": UNTRACKED}  # By a buffer's origin.


@cache
def buffer_state(side: Side, pinned: bool, released: bool = False) -> State:
    """That of a buffer from its allocation on."""
    if side == "gpu":
        return State(None, gpu="owned", released=released)
    return State(None, cpu="owned", pinned=pinned, released=released)


def owner_of(label: Label, memory: int) -> int:
    """The blob's id, or minus the memory's where that has a row to itself."""
    return label.blob_id if label.part in ("data", "diff") else -memory


class Rows:
    """A blob takes over the rows of a released namesake, so one that is rebuilt in a loop stays in place."""

    def __init__(self, trace: Trace, steps: Steps) -> None:
        self._trace, self._steps = trace, steps
        self.event, self.step = 0, 0  # The event being read, and the step being made.
        self.last_use: dict[int, int] = {}  # By owner; one that is only released is not here.
        self._released: dict[int, int] = {}
        self._tested: set[int] = set()  # A test net's blobs, which have the names of the training net's.
        self._blobs: dict[int, int] = {}  # Owner -> its blob's number in the steps.
        self._holders: list[int] = []  # The reverse, for now.
        self._namesakes: dict[tuple[str, bool], list[int]] = {}
        self._forms: Numbered[tuple[tuple[int, ...], str]] = Numbered()
        self._states: Numbered[State] = Numbered()
        self.numbers: dict[int, int] = {}  # Memory id -> its number in the steps.
        self.states: list[State] = []  # By that number, for now.
        self.item_sizes: dict[int, int] = {}  # The widest that each memory is seen as.
        self.bound: dict[int, tuple[int, int]] = {}  # Row -> memory and form.
        self._rows: dict[int, dict[int, None]] = {}  # Memory -> the rows bound to it, oldest first.
        for index, event in enumerate(trace.events):
            if isinstance(event, Work):
                for operand in event.operands:
                    self.last_use[owner_of(operand.label, operand.memory or operand.buffer)] = index
            elif type(event) is Free:
                self._released[owner_of(event.label, event.memory or event.buffer)] = index
            elif event.memory and event.kind in ("access", "assign", "reshape", "share"):
                owner = owner_of(event.label, event.memory)
                self.last_use[owner] = index
                if event.pass_name == "test":
                    self._tested.add(owner)
                if type(event) is Share:
                    self.last_use[event.source.blob_id] = index

    def memory(self, key: int) -> int:
        number = self.numbers.get(key)
        if number is None:
            number = self.numbers[key] = len(self.numbers)
            if first := self._trace.memories.get(key):
                state = State(first.head, first.cpu, first.gpu, first.in_flight, first.pinned)
                size = first.size
            else:
                buffer = self._trace.buffers[key]
                state = _AT_FIRST.get(buffer.origin) or buffer_state(buffer.side, buffer.pinned)
                size = buffer.nbytes
            self.states.append(state)
            self._steps.sizes.append(size)
            self._steps.state_of.changes += (number, 0, self._states[state])
        return number

    def row_of_operand(self, operand: Operand, is_copied: bool = False) -> int | None:
        """A plain host array has a row only for its copies, and only if it has a name: no more is known of it."""
        if operand.memory:
            return self.row(operand.label, operand.memory)
        key, buffer = operand.buffer, self._trace.buffers.get(operand.buffer)
        if buffer is None or buffer.memory:
            return None
        if buffer.origin == "outside":
            if not (is_copied and buffer.name):
                return None
            for step, state in enumerate((buffer_state(buffer.side, buffer.pinned), UNTRACKED), self.step):
                self._steps.state_of.changes += (self.memory(key), step, self._states[state])
        if -key in self._blobs:
            return 2 * self._blobs[-key]
        return self.row(Label(buffer.name or "array", "", buffer.shape, buffer.dtype, 0), key)

    def set_state(self, memory: int, state: State) -> None:
        if state != self.states[memory]:
            self.states[memory] = state
            self._steps.state_of.changes += (memory, self.step, self._states[state])

    def binding(self, key: int, shape: tuple[int, ...], dtype: str) -> tuple[int, int]:
        memory = self.memory(key)
        self.item_sizes[memory] = max(item_size(dtype), self.item_sizes.get(memory, 1))
        return memory, self._forms[shape, dtype]

    def bind(self, row: int, binding: tuple[int, int], from_start: bool = False) -> None:
        if binding != self.bound.get(row):
            step = 0 if from_start else self.step
            if row in self.bound:
                del self._rows[self.bound[row][0]][row]
            self._rows.setdefault(binding[0], {})[row] = None
            self.bound[row] = binding
            self._steps.memory_of.changes += (row, step, binding[0])
            self._steps.form_of.changes += (row, step, binding[1])

    def showing(self, key: int) -> int | None:
        """A row that shows the memory now. Its first owner may have moved on, and left it to a sharer."""
        return next(iter(self._rows.get(self.memory(key), ())), None)

    def row(self, label: Label, memory: int) -> int:
        """The label's row."""
        owner = owner_of(label, memory)
        blob = self._blobs.get(owner)
        if blob is None:
            blob = self._blobs[owner] = self._enter(owner, label, memory)
        return 2 * blob + (label.part == "diff")

    def row_of_memory(self, key: int) -> int:
        """For an event that names a memory and no blob."""
        if (row := self.showing(key)) is not None:
            return row
        label = self._trace.memories[key].label
        self.last_use.setdefault(owner_of(label, key), self.event)
        return self.row(label, key)

    def _enter(self, owner: int, label: Label, memory: int) -> int:
        steps, name = self._steps, str(label) if owner < 0 else label.name
        if owner in self._tested:
            name = f"test:{name}"
        is_buffer = memory not in self._trace.memories
        is_plain = is_buffer and self._trace.buffers[memory].origin == "outside"
        namesakes = self._namesakes.setdefault((name, is_plain), [])  # An upload may keep its source's name.
        for blob in namesakes[-8:]:
            holder = self._holders[blob]
            # An array whose variable has been given a new one may be released only after the new one's first use.
            end = self.event if is_buffer else min(self.event, self._released.get(holder, -1))
            is_gone = self.last_use[holder] < end
            if is_gone and (holder < 0) == (owner < 0) and (blob in steps.headless) == is_buffer:
                self._holders[blob], from_start = owner, False
                break
        else:
            blob, from_start = len(self._holders), True
            self._holders.append(owner)
            namesakes.append(blob)
            steps.names.append(name if len(namesakes) == 1 else f"{name}#{len(namesakes)}")
        if owner < 0:
            steps.bare.add(blob)
        if is_buffer:
            steps.headless.add(blob)
        if is_plain:
            steps.plain.add(blob)
        if first := self._trace.blobs.get(owner):
            shape = first.shape if first.shape or self._trace.memories[first.data].size else (0,)
            for part, key in enumerate((first.data, first.diff)):
                self.bind(2 * blob + part, self.binding(key, shape, first.dtype), from_start)
        else:
            self.bind(
                2 * blob + (label.part == "diff"), self.binding(memory, label.shape, label.dtype), from_start
            )
        return blob

    def finish(self) -> None:
        self._steps.forms, self._steps.states = list(self._forms), list(self._states)
