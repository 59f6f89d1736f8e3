"""What frameworks report. Events are plain data: none refers to a blob or to its memory.

An operation emits its parts first and itself last. An accessor that uploads gives
``Alloc, Copy, Transition, Access``; ``caffe_copy`` gives ``Copy, Call``.

Buffers, memories, blobs, streams and CUDA events are numbered from one counter. 0 means none, or for a
stream the default one.
"""

from __future__ import annotations

import functools
import math
import re
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple, Protocol

from caffeviz.head import SyncedHead
from caffeviz.util.text import format_bytes

Side = Literal["cpu", "gpu"]
Action = Literal["read", "write", "adopt", "push"]
Direction = Literal["h2d", "d2h", "h2h", "d2d"]
Site = tuple[str, int, str, str, str]  # file, line, via, layer, pass_name

SIDES: tuple[Side, Side] = ("cpu", "gpu")
OTHER_SIDE: dict[Side, Side] = {"cpu": "gpu", "gpu": "cpu"}
PLACE: dict[Side, str] = {"cpu": "host", "gpu": "device"}
DIRECTIONS: dict[tuple[Side, Side], Direction] = {
    ("cpu", "gpu"): "h2d",
    ("gpu", "cpu"): "d2h",
    ("cpu", "cpu"): "h2h",
    ("gpu", "gpu"): "d2d",
}


@functools.lru_cache(256)
def item_size(dtype: str) -> int:
    """The bytes of one value, from the bits in its type's name: "int64", "bfloat16", "float8_e5m2". "bool" has 1."""
    bits = re.search(r"\d{1,3}", dtype)
    return max(1, int(bits[0]) // 8) if bits else 1


def is_direct(via: str) -> bool:
    """Whether the user's line asked for something itself, as opposed to a net, a solver or a tool of ours."""
    return not via or via.startswith(("Blob.", "SyncedMemory."))


class Label(NamedTuple):
    """A piece of memory as one blob sees it, or a buffer. Shared memory has a label for each blob."""

    name: str
    part: str  # "data" or "diff"; empty for what belongs to no blob,
    shape: tuple[int, ...]
    dtype: str
    blob_id: int  # and then this is 0. It tells blobs of one name apart.

    @property
    def nbytes(self) -> int:
        """Of this shape. The memory may be larger."""
        return math.prod(self.shape) * item_size(self.dtype)

    def __str__(self) -> str:
        return f"{self.name}.{self.part}" if self.part else self.name


NO_LABEL = Label("", "", (), "uint8", 0)


class Operand(NamedTuple):
    """An array that a copy, math call or kernel used."""

    arg: str
    side: Side
    nbytes: int
    reads: bool
    writes: bool
    buffer: int  # What it is a view of,
    start: int  # and the bytes of that which it spans. A strided view uses only some of them.
    end: int
    label: Label = NO_LABEL
    memory: int = 0  # The SyncedMemory that it lies in, if any,
    head: SyncedHead | None = None  # and where the head of that was.

    @property
    def dense(self) -> bool:
        """Whether it uses every byte that it spans."""
        return self.nbytes >= self.end - self.start

    @property
    def whole(self) -> bool:
        """Whether it uses every value of its label's shape."""
        return self.dense and self.nbytes >= self.label.nbytes

    def overlaps(self, other: Operand) -> bool:
        """Whether the bytes that the two span have any in common."""
        return max(self.start, other.start) < min(self.end, other.end)


class DeviceTime(NamedTuple):
    """How work went on a real card, which runs it some time after the host has asked."""

    seconds: float
    began: float  # On the clock of ``Event.time``.
    held: float  # How long the host was in the call.


class Stopwatch(Protocol):
    """A running measurement. Only ``seconds`` and ``result`` wait for the device."""

    def stop(self) -> None: ...

    def seconds(self) -> float: ...

    def result(self) -> float | DeviceTime: ...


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
    def is_direct(self) -> bool:
        return is_direct(self.site[2])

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
    """Something that took time. All three times are measured; the simulated device's are the host's."""

    timing: float | DeviceTime | Stopwatch

    def measurement(self) -> float | DeviceTime:
        if not isinstance(self.timing, (float, DeviceTime)):
            self.timing = self.timing.result()
        return self.timing

    @property
    def seconds(self) -> float:
        """How long the work took."""
        timing = self.timing if type(self.timing) is float else self.measurement()
        return timing.seconds if isinstance(timing, DeviceTime) else timing

    @property
    def began(self) -> float:
        """When the work started, on the clock of ``time``."""
        timing = self.measurement()
        return timing.began if isinstance(timing, DeviceTime) else self.time

    @property
    def held(self) -> float:
        """How long the host was in the call."""
        timing = self.measurement()
        return timing.held if isinstance(timing, DeviceTime) else timing


@dataclass(slots=True, repr=False)
class Work(Timed):
    """A copy, math call or kernel. Its own label is that of its last operand that lies in a SyncedMemory."""

    stream: int
    blocking: bool  # The call returns only once the work is done. Work on the host always is.
    operands: tuple[Operand, ...]  # Inputs first.

    @property
    def blobs(self) -> tuple[str, ...]:
        """The names of the blobs it touched, in argument order."""
        return tuple(dict.fromkeys(operand.label.name for operand in self.operands if operand.memory))


@dataclass(slots=True, repr=False)
class Alloc(Event):
    kind = "alloc"
    side: Side
    nbytes: int
    pinned: bool
    buffer: int

    def __str__(self) -> str:
        return f"{self.label} gets {format_bytes(self.nbytes)} on the {PLACE[self.side]}"


@dataclass(slots=True, repr=False)
class Free(Event):
    kind = "free"
    side: Side
    nbytes: int
    buffer: int

    def __str__(self) -> str:
        return f"{self.label} releases {format_bytes(self.nbytes)} on the {PLACE[self.side]}"


@dataclass(slots=True, repr=False)
class Copy(Work):
    """Its operands are the source and the target. It is not ``blocking`` if it was given a stream."""

    kind = "copy"
    direction: Direction
    nbytes: int
    cause: str  # The accessor or function that asked for it.
    sync: bool  # Between the two sides of one memory, as opposed to an explicit copy.
    pinned: bool  # The host's end is page-locked. If not, even an asynchronous copy holds the host.

    @property
    def crosses(self) -> bool:
        """Whether it goes between host and device."""
        return self.direction in ("h2d", "d2h")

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
    copied: Literal["h2d", "d2h", ""]
    in_flight: bool  # An earlier async push had not been waited for.
    receiver: str  # The blob as the line spells it, such as "net.blobs['data']"; empty if unknown.

    @property
    def mutable(self) -> bool:
        return self.action == "write"

    def __str__(self) -> str:
        copy = f"copies {self.copied}" if self.copied else "no copy"
        return f"{self.blob}.{self.name}(): {self.old} -> {self.new}, {copy}"


@dataclass(slots=True, repr=False)
class Call(Work):
    """One public math call. On the device it is ``blocking`` if it returns a number."""

    kind = "call"
    name: str
    side: Side
    dtype: str
    numbers: dict[str, bool | int | float]  # Calls with equal ones share it, so it is never changed.
    flops: int

    @property
    def args(self) -> dict[str, bool | int | float]:
        """Every argument but the buffers."""
        return self.numbers.copy()

    def __str__(self) -> str:
        args = [f"{name}={value}" for name, value in self.numbers.items()]
        buffers = [f"{operand.arg}={operand.label}" for operand in self.operands if operand.memory]
        return f"{self.name}({', '.join(args + buffers)})"


@dataclass(slots=True, repr=False)
class Kernel(Work):
    """One operation of array code on the device, ``blocking`` if the size of its result depends on values.

    On the host it is a stretch of a layer's array code as a whole, less the math calls within it. Its
    operands are then what the layer asked the blobs for.
    """

    kind = "kernel"
    name: str  # "multiply", "sum", "assign", ...; on the host "array code".
    side: Side
    dtype: str
    flops: int

    def __str__(self) -> str:
        def listed(operands: list[Operand]) -> str:
            names = [str(each.label) or "an array" for each in operands]
            return ", ".join(dict.fromkeys(names)) or "nothing"

        reads = listed([operand for operand in self.operands if operand.reads])
        writes = listed([operand for operand in self.operands if operand.writes])
        return f"{self.name} on the {PLACE[self.side]} reads {reads} and writes {writes}"


@dataclass(slots=True, repr=False)
class HostWork(Event):
    """``host_work``: the host is said to be busy for ``seconds``."""

    kind = "host_work"
    seconds: float
    name: str

    def __str__(self) -> str:
        return f"host_work({self.seconds:g}, {self.name!r})"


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
class Mark(Event):
    """``stream.record()``: the CUDA event numbered ``mark`` stands for all work on the stream so far."""

    kind = "mark"
    stream: int
    mark: int

    def __str__(self) -> str:
        return "stream.record()"


@dataclass(slots=True, repr=False)
class Wait(Event):
    """``stream.wait_event(mark)``: the stream's later work waits, and the host does not."""

    kind = "wait"
    stream: int
    mark: int

    def __str__(self) -> str:
        return "stream.wait_event()"


@dataclass(slots=True, repr=False)
class Synchronize(Timed):
    """The host waited: for ``stream``, for the CUDA event ``mark``, or for the whole device."""

    kind = "synchronize"
    target: Literal["stream", "event", "device"]
    stream: int
    mark: int
    landed: tuple[int, ...]  # The memories whose async pushes this completed.

    def __str__(self) -> str:
        owner = "" if self.target == "device" else f"{self.target}."
        return f"{owner}synchronize(), pushes completed: {len(self.landed)}"


# These are reported as a Copy, which is their work, and then as a Call with the same operands.
COPYING_CALLS = ("caffe_copy", "caffe_gpu_memcpy")


def is_part_of_call(event: Event) -> bool:
    return type(event) is Copy and event.cause in COPYING_CALLS


EVENT_TYPES: dict[str, type[Event]] = {
    cls.kind: cls
    for cls in (
        *(Alloc, Free, Transition, Access, Assign, Reshape, Share),
        *(Copy, Call, Kernel, HostWork, Mark, Wait, Synchronize),
    )
}
