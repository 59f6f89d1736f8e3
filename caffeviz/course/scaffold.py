"""What students build a SyncedMemory of their own on: the two buffers, with no state machine."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

from caffeviz import blob
from caffeviz.device import Stream, device_of
from caffeviz.device.memory import adoptable_bytes, read_only
from caffeviz.device.stream import require_stream
from caffeviz.device.transfer import copy
from caffeviz.reporting.client import FEED
from caffeviz.reporting.instrument import traced_access
from caffeviz.syncedmem import SyncedHead, SyncedMemory
from caffeviz.trace.events import Action, Side
from caffeviz.util.arrays import Array, address, raw_of

_ACCESSORS: dict[str, tuple[Side, Action]] = {
    "cpu_data": ("cpu", "read"),
    "gpu_data": ("gpu", "read"),
    "mutable_cpu_data": ("cpu", "write"),
    "mutable_gpu_data": ("gpu", "write"),
    "set_cpu_data": ("cpu", "adopt"),
    "set_gpu_data": ("gpu", "adopt"),
    "async_gpu_push": ("gpu", "push"),
}


class BrokenContract(Exception):
    """A student's method did what no SyncedMemory may."""


class BareMemory(SyncedMemory):
    """A subclass writes the accessors, and each of them is recorded as the real one is."""

    _in_accessor = False

    def __init_subclass__(cls) -> None:
        for name in _ACCESSORS.keys() & vars(cls).keys():
            setattr(cls, name, _recorded(vars(cls)[name], name))

    @property
    def head(self) -> SyncedHead:
        return self._head

    @head.setter
    def head(self, head: SyncedHead) -> None:
        if not isinstance(head, SyncedHead):
            raise TypeError(f"the head must be one of the four states of SyncedHead, not {head!r}")
        self._head = head

    @property
    def cpu(self) -> Array:
        """The host's bytes; None until they are allocated or adopted."""
        return self._cpu

    @property
    def gpu(self) -> Array:
        """The device's bytes; None until they are allocated or adopted."""
        return self._gpu

    def allocate_cpu(self) -> None:
        self._require_absent("cpu")
        self._allocate_cpu()

    def allocate_gpu(self) -> None:
        self._require_absent("gpu")
        self._allocate_gpu()

    def adopt_cpu(self, data: Array) -> None:
        self._cpu = adoptable_bytes(data, "cpu", self.device, self.size)
        self._own_cpu = False

    def adopt_gpu(self, data: Array) -> None:
        self._gpu = adoptable_bytes(data, "gpu", self.device, self.size)
        self._own_gpu = False

    def upload(self, stream: Stream | None = None) -> None:
        """Copy the host's bytes to the device. With a stream, only start that."""
        if stream is not None:
            require_stream(stream, self.device, "upload")
        copy(self._buffer("cpu", "upload()"), self._buffer("gpu", "upload()"), stream)

    def download(self) -> None:
        """Copy the device's bytes to the host."""
        copy(self._buffer("gpu", "download()"), self._buffer("cpu", "download()"))

    def _buffer(self, side: Side, user: str) -> Array:
        if (buffer := getattr(self, side)) is None:
            raise BrokenContract(f"{user} needs self.{side}, which is still None")
        return buffer

    def _require_absent(self, side: Side) -> None:
        if getattr(self, side) is not None:
            raise BrokenContract(
                f"self.{side} exists already, and arrays that were handed out still point to it"
            )


def _unwritten(memory: BareMemory, *_: Any) -> None:
    raise NotImplementedError


def _not_given(memory: BareMemory) -> None:
    raise BrokenContract(
        "BareMemory has no _to_cpu or _to_gpu: they are the state machine, which is yours to write"
    )


# Or the real ones would be inherited.
for _name in _ACCESSORS:
    setattr(BareMemory, _name, _unwritten)
for _name in ("_to_cpu", "_to_gpu"):
    setattr(BareMemory, _name, _not_given)


def _same_bytes(array: Any, buffer: Array) -> bool:
    alike = hasattr(array, "nbytes") and device_of(array) is device_of(buffer)
    return alike and (not buffer.size or address(raw_of(array)) == address(raw_of(buffer)))


def _recorded(method: Callable[..., Any], name: str) -> Callable[..., Any]:
    """A student's accessor, held to the little that the recorder and Blob take for granted."""
    side, action = _ACCESSORS[name]

    def checked(memory: BareMemory, *args: Any, **kwargs: Any) -> Any:
        old, memory._in_accessor = memory.head, True
        try:
            result = method(memory, *args, **kwargs)
        finally:
            memory._in_accessor = False
        if action == "push" and old is not SyncedHead.HEAD_AT_CPU:
            raise BrokenContract(f"Caffe refuses a push from {old}, but yours raises no RuntimeError")
        buffer = memory._buffer(side, f"the caller of {name}")
        if action == "adopt" and not _same_bytes([*args, *kwargs.values()][0], buffer):
            raise BrokenContract(f"{name} must use the caller's array itself, and not a copy of it")
        if action in ("read", "write") and not _same_bytes(result, buffer):
            raise BrokenContract(f"{name} must return self.{side}")
        return {"read": read_only(buffer), "write": buffer}.get(action)

    checked.__name__ = name
    traced = traced_access(side, action)(checked)

    @functools.wraps(method)
    def accessor(memory: BareMemory, *args: Any, **kwargs: Any) -> Any:
        # If one accessor calls another, that is one access, and the buffer stays writable.
        return (method if memory._in_accessor else traced)(memory, *args, **kwargs)

    return accessor


@contextlib.contextmanager
def blobs_using(memory_class: type[SyncedMemory]) -> Iterator[None]:
    """Blobs that are made or grow inside this block keep their values in that class.

    The player then says only what each accessor did. Its usual reasons, and the real code, may not be that class's.
    """
    if issubclass(memory_class, BareMemory):
        # Its accessors may come from a mixin, or have been assigned later.
        accessors = {name: getattr(memory_class, name) for name in _ACCESSORS}
        memory_class = type(memory_class.__name__, (memory_class,), accessors)
    names = vars(blob)
    usual = names["SyncedMemory"], FEED.words
    names["SyncedMemory"] = memory_class
    FEED.words = FEED.words | {"caption.access": "This call $copies, and leaves the head at $head."}
    try:
        yield
    finally:
        names["SyncedMemory"], FEED.words = usual
