"""Reading a blob, a memory, an array or a BlobProto alike, without touching it or keeping it alive."""

import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from caffeviz.blob import Blob
from caffeviz.device import device_of
from caffeviz.syncedmem import SyncedMemory
from caffeviz.trace.events import Side
from caffeviz.util.arrays import address

_SIDES: dict[str, Side] = {"host": "cpu", "device": "gpu"}
_STALE_SIDE = {"HEAD_AT_CPU": "device", "HEAD_AT_GPU": "host"}


@dataclass
class Reading:
    """A blob, memory or array as it is now. A slot is a (field, side), such as ("diff", "device")."""

    kind: str
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    capacity: int
    heads: dict[str, str | None] = field(default_factory=dict)
    arrays: dict[tuple[str, str], Any] = field(default_factory=dict)  # None where a side is not allocated.
    adopted: set[tuple[str, str]] = field(default_factory=set)
    pinned: set[tuple[str, str]] = field(default_factory=set)
    owned: int = 0  # Bytes that the reader keeps alive, having made them itself.

    def add(self, name: str, memory: SyncedMemory, look: Callable[[Side], Any]) -> "Reading":
        self.heads[name] = memory.head.name
        for side, caffe_side in _SIDES.items():
            array = self.arrays[name, side] = look(caffe_side)
            if array is not None and not memory.owns(caffe_side):
                self.adopted.add((name, side))
        if memory.pinned:
            self.pinned.add((name, "host"))
        return self

    def state(self, name: str, side: str) -> str:
        if self.arrays[name, side] is None:
            return "absent"
        return "stale" if _STALE_SIDE.get(self.heads[name] or "") == side else "current"


Reader = Callable[[], Reading | None]  # Gives None once the thing is gone.


def _read_blob(blob: Blob) -> Reading:
    reading = Reading("blob", blob.name, blob.shape, np.dtype(blob.dtype), blob.capacity)
    reading.add("data", blob.data_memory, blob.peek)
    return reading.add("diff", blob.diff_memory, lambda side: blob.peek(side, diff=True))


def _read_memory(memory: SyncedMemory, dtype: np.dtype) -> Reading:
    count, rest = divmod(memory.size, dtype.itemsize)
    if rest:
        raise ValueError(f"{memory.size} bytes are not a whole number of {dtype} values")

    def look(side: Side) -> Any:
        return None if (flat := memory.peek(side)) is None else flat.view(dtype)

    return Reading("memory", "SyncedMemory", (count,), dtype, count).add("data", memory, look)


def _read_arrays(data: Any, diff: Any = None, name: str = "array") -> Reading:
    side = "host" if device_of(data) is None else "device"
    reading = Reading("array", name if side == "host" else "device array", data.shape, data.dtype, data.size)
    for field_name, array in {"data": data, "diff": diff}.items():
        if array is not None:
            reading.heads[field_name], reading.arrays[field_name, side] = None, array
    return reading


def _weak_array(array: Any) -> Callable[[], Any]:
    """A weak reference that lasts as long as the array's memory, though ``x[0]`` itself is gone at once."""
    device = device_of(array)
    raw = owner = device.unwrap(array) if device else array
    while isinstance(owner.base, type(raw)):
        owner = owner.base
    if not (owner.flags.c_contiguous or owner.flags.f_contiguous) or not raw.size:
        return weakref.ref(array)
    reference, offset = weakref.ref(owner), address(raw) - address(owner)
    shape, dtype, strides = raw.shape, raw.dtype, raw.strides

    def rebuild() -> Any:
        if (now := reference()) is None:
            return None
        if isinstance(now, np.ndarray):
            again = np.ndarray(shape, dtype, now, offset, strides)
        else:
            again = type(now)(shape, dtype, now.data + offset, strides)  # CuPy takes a pointer.
        return device.wrap(again) if device else again

    return rebuild


def _real(dtype: Any) -> np.dtype:
    if np.dtype(dtype).kind not in "biuf":
        raise TypeError(f"the blob viewer shows real numbers, not values of type {np.dtype(dtype)}")
    return np.dtype(dtype)


def _watched(reference: Callable[[], Any], read: Callable[[Any], Reading]) -> tuple[Reading, Reader]:
    return read(reference()), lambda: None if (now := reference()) is None else read(now)


def _fixed(reading: Reading) -> tuple[Reading, Reader]:
    reading.owned = sum(array.nbytes for array in reading.arrays.values())
    return reading, lambda: reading


def watch(thing: Any, dtype: Any = None) -> tuple[Reading, Reader]:
    """A reading of the thing, and a function that gives later ones."""
    if isinstance(thing, SyncedMemory):
        element = _real(np.uint8 if dtype is None else dtype)
        return _watched(weakref.ref(thing), lambda memory: _read_memory(memory, element))
    if dtype is not None:
        raise TypeError("dtype says how to read a SyncedMemory's bytes; blobs and arrays have their own type")
    if isinstance(thing, Blob):
        return _watched(weakref.ref(thing), _read_blob)
    if hasattr(thing, "DESCRIPTOR"):
        from caffeviz.proto.arrays import read_blob_proto

        shape, *flat = read_blob_proto(thing)
        data, diff = (None if array is None else array.reshape(shape) for array in flat)
        return _fixed(_read_arrays(data, diff, "BlobProto"))
    if hasattr(thing, "mask") and np.ma.is_masked(thing):
        values = thing.astype(np.promote_types(_real(thing.dtype), np.float32)).filled(np.nan)
        return _fixed(_read_arrays(values, name="array, with NaN for what is masked"))
    array = np.asarray(thing) if device_of(thing) is None else thing
    _real(array.dtype)
    return _watched(_weak_array(array), _read_arrays)
