"""What the core reports. Events are plain data: none refers to a blob or to its memory.

An operation emits its parts first and itself last. An accessor that uploads gives
``Alloc, Copy, Transition, Access``; ``caffe_copy`` gives ``Copy, Call``.
"""

from __future__ import annotations

import enum
import math
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple, Protocol

from caffeviz.text import format_bytes

Side = Literal["cpu", "gpu"]
Action = Literal["read", "write", "adopt", "push"]
Site = tuple[str, int, str, str, str]  # file, line, via, layer, pass_name

SIDES: tuple[Side, Side] = ("cpu", "gpu")
OTHER_SIDE: dict[Side, Side] = {"cpu": "gpu", "gpu": "cpu"}
PLACE: dict[Side, str] = {"cpu": "host", "gpu": "device"}
ITEM_SIZES = {"uint8": 1, "int32": 4, "uint32": 4, "float32": 4, "float64": 8}


class SyncedHead(enum.IntEnum):
    """Which side holds the newest values. The numbers are Caffe's."""

    UNINITIALIZED = 0
    HEAD_AT_CPU = 1
    HEAD_AT_GPU = 2
    SYNCED = 3

    def __repr__(self) -> str:
        return self.name

    __str__ = __repr__

    def is_current(self, side: Side) -> bool:
        """Whether that side can be read without a copy."""
        return self.name in ("SYNCED", f"HEAD_AT_{side.upper()}")


class Label(NamedTuple):
    """A piece of memory as one blob sees it. Shared memory has a label for each blob."""

    name: str
    part: str  # "data", "diff" or "shape"; empty for a SyncedMemory on its own.
    shape: tuple[int, ...]
    dtype: str
    blob_id: int  # Tells blobs of one name apart; 0 for a SyncedMemory on its own.

    @property
    def nbytes(self) -> int:
        """Of this shape. The memory may be larger."""
        return math.prod(self.shape) * ITEM_SIZES[self.dtype]

    def __str__(self) -> str:
        return f"{self.name}.{self.part}" if self.part else self.name


NO_LABEL = Label("", "", (), "uint8", 0)


class Operand(NamedTuple):
    """An argument of a math call that lies in a SyncedMemory."""

    arg: str
    side: Side
    nbytes: int
    reads: bool
    writes: bool
    label: Label
    memory: int
    in_flight: bool  # An async push into this memory had not been waited for.


class Stopwatch(Protocol):
    """A running measurement. Only ``seconds`` waits for the device."""

    def stop(self) -> None: ...

    def seconds(self) -> float: ...


@dataclass(slots=True, repr=False)
class Event:
    """Something that happened to the memory numbered ``memory`` (0: to none in particular)."""

    kind: ClassVar[str]
    time: float  # time.perf_counter()
    site: Site
    label: Label
    memory: int

    @property
    def file(self) -> str:
        return self.site[0]

    @property
    def line(self) -> int:
        """The innermost line outside caffeviz."""
        return self.site[1]

    @property
    def via(self) -> str:
        """What that line called, such as ``Blob.gpu_data``, ``Blob.update`` or ``Net.forward``; may be empty."""
        return self.site[2]

    @property
    def layer(self) -> str:
        return self.site[3]

    @property
    def pass_name(self) -> str:
        return self.site[4]

    @property
    def blob(self) -> str:
        return self.label.name

    @property
    def part(self) -> str:
        return self.label.part

    def __repr__(self) -> str:
        return f"<{self.kind} at line {self.line}: {self}>"


@dataclass(slots=True, repr=False)
class Timed(Event):
    timing: float | Stopwatch

    @property
    def seconds(self) -> float:
        """Measured duration. For the simulated device this is host time, not a GPU's."""
        if not isinstance(self.timing, float):
            self.timing = self.timing.seconds()
        return self.timing


@dataclass(slots=True, repr=False)
class Alloc(Event):
    kind = "alloc"
    side: Side
    nbytes: int

    def __str__(self) -> str:
        return f"{self.label} gets {format_bytes(self.nbytes)} on the {PLACE[self.side]}"


@dataclass(slots=True, repr=False)
class Free(Event):
    kind = "free"
    side: Side
    nbytes: int

    def __str__(self) -> str:
        return f"{self.label} releases {format_bytes(self.nbytes)} on the {PLACE[self.side]}"


@dataclass(slots=True, repr=False)
class Copy(Timed):
    kind = "copy"
    direction: str  # "h2d", "d2h", "h2h" or "d2d"
    nbytes: int
    cause: str  # The accessor or function that asked for it.
    sync: bool  # Between the two sides of one memory, as opposed to an explicit copy.

    def __str__(self) -> str:
        what = f" of {self.label}" if self.memory else ""
        return f"{self.direction} {format_bytes(self.nbytes)}{what} for {self.cause}()"


@dataclass(slots=True, repr=False)
class Transition(Event):
    """An accessor left the head somewhere other than it found it."""

    kind = "transition"
    old: SyncedHead
    new: SyncedHead

    def __str__(self) -> str:
        return f"{self.label} {self.old} -> {self.new}"


@dataclass(slots=True, repr=False)
class Access(Event):
    """One accessor call, whether or not it copied."""

    kind = "access"
    name: str  # "mutable_gpu_diff", "set_cpu_data", "async_gpu_push", ...
    side: Side
    action: Action
    old: SyncedHead
    new: SyncedHead
    copied: str  # "h2d", "d2h" or empty.
    in_flight: bool  # An earlier async push had not been waited for.

    @property
    def mutable(self) -> bool:
        return self.action == "write"

    def __str__(self) -> str:
        copy = f"copies {self.copied}" if self.copied else "no copy"
        return f"{self.blob}.{self.name}(): {self.old} -> {self.new}, {copy}"


@dataclass(slots=True, repr=False)
class Call(Timed):
    """One public math call. Its own label is that of its last operand, the output if it has one."""

    kind = "call"
    name: str
    side: Side
    dtype: str
    args: dict[str, bool | int | float]  # Every argument but the buffers.
    flops: int
    operands: tuple[Operand, ...]

    @property
    def blobs(self) -> tuple[str, ...]:
        """The names of the blobs it touched, in argument order."""
        return tuple(dict.fromkeys(operand.label.name for operand in self.operands))

    def __str__(self) -> str:
        args = [f"{name}={value}" for name, value in self.args.items()]
        return f"{self.name}({', '.join(args + [f'{op.arg}={op.label}' for op in self.operands])})"


@dataclass(slots=True, repr=False)
class Assign(Event):
    """The blob itself overwrote all of its host values: ``from_proto``, ``from_array``, ``blob.data = ...``."""

    kind = "assign"

    def __str__(self) -> str:
        return f"{self.label} is filled on the host"


@dataclass(slots=True, repr=False)
class Reshape(Event):
    """The blob took the shape in its label. ``memory`` and ``diff_memory`` are what it holds afterwards."""

    kind = "reshape"
    old_shape: tuple[int, ...]
    capacity: int
    reallocated: bool
    diff_memory: int

    def __str__(self) -> str:
        memory = "new memory" if self.reallocated else "same memory"
        return f"{self.blob} {self.old_shape} -> {self.label.shape}, {memory}"


@dataclass(slots=True, repr=False)
class Share(Event):
    """The labelled part now uses the memory of ``source``."""

    kind = "share"
    source: Label

    def __str__(self) -> str:
        return f"{self.label} shares the memory of {self.source}"


@dataclass(slots=True, repr=False)
class Synchronize(Event):
    """A stream was waited for; the pushes into the ``landed`` memories are complete."""

    kind = "synchronize"
    landed: tuple[int, ...]

    def __str__(self) -> str:
        return f"stream.synchronize(), pushes completed: {len(self.landed)}"


EVENT_TYPES: dict[str, type[Event]] = {
    cls.kind: cls
    for cls in (Alloc, Free, Copy, Transition, Access, Call, Assign, Reshape, Share, Synchronize)
}
