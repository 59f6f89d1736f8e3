"""Blob: an N-dimensional array of values (data) and their gradients (diff), each in a SyncedMemory.

Read it beside Caffe's ``blob.cpp``; the shape arithmetic is in ``shape.py``. The decorators tell hooks and
recordings; they change nothing.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from caffeviz import math as blas
from caffeviz.device import current_device, device_of, get_mode, to_host
from caffeviz.device.choice import require_same
from caffeviz.device.memory import adoptable_bytes
from caffeviz.math.declarations import STORAGE
from caffeviz.math.scalars import real
from caffeviz.reporting.instrument import identify_blob, traced_assignment, traced_change, traced_part
from caffeviz.reporting.names import automatic_name
from caffeviz.shape import Shaped, checked_shape, is_channel_last
from caffeviz.syncedmem import HEAD_AT_CPU, UNINITIALIZED, SyncedHead, SyncedMemory
from caffeviz.trace.events import Side
from caffeviz.util.arrays import Array, unmasked
from caffeviz.util.describe import describe_blob

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

Accessor = Callable[[], Array]


class Blob(Shaped):
    """``Blob(64, 784)``, ``Blob((64, 784), name="x", dtype=np.float64)``, or ``Blob()`` to reshape later.

    Nothing is allocated until an accessor asks. int32 and uint32 blobs are for storage only. Without a
    name, a blob is called by the variable that it is assigned to.
    """

    def __init__(self, *shape: Any, dtype: DTypeLike = np.float32, name: str | None = None) -> None:
        if len(shape) == 1 and hasattr(shape[0], "ndim") and shape[0].ndim:
            raise TypeError("Blob() takes a shape, not an array; to copy one, use Blob.from_array(array)")
        self._dtype = np.dtype(dtype)
        if self._dtype not in STORAGE:
            raise TypeError(f"a blob holds {', '.join(STORAGE.values())}, not {self._dtype}")
        if shape:
            self._shape = checked_shape(shape)
            self._count = math.prod(self._shape)
        self.device = current_device()
        self._name = automatic_name("blob") if name is None else str(name)
        self._shape_data: Blob | None = None
        self._capacity = self._count
        self._replace_memory(self._count)
        self._identity = identify_blob(self)

    @classmethod
    def from_array(cls, array: Any, dtype: DTypeLike = np.float32, name: str | None = None) -> Blob:
        """A blob with a converted copy of any real array or nested list as its data, on the host."""
        values = _real_array(to_host(array) if device_of(array) else array)
        blob = cls(values.shape, dtype=dtype, name=name)
        blob.data = values
        return blob

    @property
    def name(self) -> str:
        return self._name

    @name.setter
    @traced_change
    def name(self, name: str) -> None:
        self._name = str(name)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def data_memory(self) -> SyncedMemory:
        return self._data

    @property
    def diff_memory(self) -> SyncedMemory:
        return self._diff

    # Reshaping

    @property
    def capacity(self) -> int:
        """How many elements fit without new memory. Adopted or shared memory may hold fewer than before."""
        return min(self._capacity, min(self._data.size, self._diff.size) // self._dtype.itemsize)

    @traced_change
    def reshape(self, *shape: Any) -> None:
        """Within the capacity the memory and its values stay. Past it, data and diff both start afresh."""
        shape = checked_shape(shape)
        count = math.prod(shape)
        if count > self.capacity:
            self._replace_memory(count)
            self._capacity = count
        self._shape, self._count = shape, count

    def reshape_like(self, other: Blob) -> None:
        _require_blob(other, "reshape_like")
        self.reshape(other.shape)

    def _replace_memory(self, count: int) -> None:
        self._data = SyncedMemory(count * self._dtype.itemsize, device=self.device)
        self._diff = SyncedMemory(count * self._dtype.itemsize, device=self.device)

    # Accessors. Each gives a view of the blob's shape; an array kept across a later access may go stale.

    def _view(self, buffer: Array) -> Array:
        """A memory's bytes as this blob's elements. Spare capacity is left out."""
        return buffer.view(self._dtype)[: self._count].reshape(self.array_shape)

    @traced_part("data")
    def cpu_data(self) -> np.ndarray:
        """The values on the host, to read."""
        return self._view(self._data.cpu_data())

    @traced_part("data")
    def gpu_data(self) -> Array:
        """The values on the device, to read."""
        return self._view(self._data.gpu_data())

    @traced_part("diff")
    def cpu_diff(self) -> np.ndarray:
        """The gradients on the host, to read."""
        return self._view(self._diff.cpu_data())

    @traced_part("diff")
    def gpu_diff(self) -> Array:
        """The gradients on the device, to read."""
        return self._view(self._diff.gpu_data())

    @traced_part("data")
    def mutable_cpu_data(self) -> np.ndarray:
        """The values on the host, to write; the device's become stale."""
        return self._view(self._data.mutable_cpu_data())

    @traced_part("data")
    def mutable_gpu_data(self) -> Array:
        """The values on the device, to write; the host's become stale."""
        return self._view(self._data.mutable_gpu_data())

    @traced_part("diff")
    def mutable_cpu_diff(self) -> np.ndarray:
        """The gradients on the host, to write; the device's become stale."""
        return self._view(self._diff.mutable_cpu_data())

    @traced_part("diff")
    def mutable_gpu_diff(self) -> Array:
        """The gradients on the device, to write; the host's become stale."""
        return self._view(self._diff.mutable_gpu_data())

    @property
    def data(self) -> np.ndarray:
        """pycaffe's name for ``mutable_cpu_data()``: even reading it makes the device's copy stale."""
        return self.mutable_cpu_data()

    @data.setter
    @traced_assignment("data")
    def data(self, values: Any) -> None:
        values = self._assignable(values, "data")
        np.copyto(self.mutable_cpu_data(), values, casting="unsafe")

    @property
    def diff(self) -> np.ndarray:
        """pycaffe's name for ``mutable_cpu_diff()``."""
        return self.mutable_cpu_diff()

    @diff.setter
    @traced_assignment("diff")
    def diff(self, values: Any) -> None:
        values = self._assignable(values, "diff")
        np.copyto(self.mutable_cpu_diff(), values, casting="unsafe")

    def data_at(self, *index: Any) -> Any:
        """One value, read through ``cpu_data()``."""
        offset = self._element(index)
        return self.cpu_data().item(offset)

    def diff_at(self, *index: Any) -> Any:
        """One gradient, read through ``cpu_diff()``."""
        offset = self._element(index)
        return self.cpu_diff().item(offset)

    def gpu_shape(self) -> Array:
        """The shape as int32 on the device, for kernels. It is kept in a small blob of its own."""
        if self._shape_data is None or tuple(self._shape_data.peek("cpu")) != self._shape:
            self._shape_data = Blob.from_array(self._shape, np.int32, f"{self._name}.shape")
        return self._shape_data.gpu_data()

    # Memory from elsewhere

    @traced_part("data")
    def set_cpu_data(self, data: np.ndarray) -> None:
        """Use the caller's host array as the data, without copying it."""
        self._fit_memory_to(data, "cpu")
        self._data.set_cpu_data(data)

    @traced_part("data")
    def set_gpu_data(self, data: Array) -> None:
        """Use the caller's device array as the data, without copying it."""
        self._fit_memory_to(data, "gpu")
        self._data.set_gpu_data(data)

    @traced_change
    def _fit_memory_to(self, data: Array, side: Side) -> None:
        """Both sides must be the same size, so a blob with spare capacity gets new data and diff."""
        size = self._count * self._dtype.itemsize
        adoptable_bytes(data, side, self.device, size, self._dtype)
        if self._data.size != size:
            self._replace_memory(self._count)

    @traced_change
    def share_data(self, other: Blob) -> None:
        """Drop this blob's data and use the other's memory, until a reshape outgrows it."""
        self._require_same_count(other, "share_data")
        self._data = other._data

    @traced_change
    def share_diff(self, other: Blob) -> None:
        """Drop this blob's diff and use the other's memory, until a reshape outgrows it."""
        self._require_same_count(other, "share_diff")
        self._diff = other._diff

    def copy_from(self, source: Blob, copy_diff: bool = False, reshape: bool = False) -> None:
        """Copy the source's data, or its diff, on the side that the mode names."""
        self._require_like(source, "copy_from")
        if source.array_shape != self.array_shape:
            if not reshape:
                shapes = f"{source._name} {source._shape} into {self._name} {self._shape}"
                raise ValueError(f"cannot copy {shapes}: the shapes differ, and reshape=False")
            self.reshape(source.array_shape)
        if get_mode() == "gpu":
            if copy_diff:
                blas.caffe_copy(self._count, source.gpu_diff(), self.mutable_gpu_diff())
            else:
                blas.caffe_copy(self._count, source.gpu_data(), self.mutable_gpu_data())
        elif copy_diff:
            blas.caffe_copy(self._count, source.cpu_diff(), self.mutable_cpu_diff())
        else:
            blas.caffe_copy(self._count, source.cpu_data(), self.mutable_cpu_data())

    # Arithmetic runs where the values are, whatever the mode: on the device unless only the host is current.

    def update(self) -> None:
        """``data -= diff``."""
        self._require_float("update")
        if self._data.head is UNINITIALIZED:
            raise RuntimeError(f"cannot update {self._name}: its data is UNINITIALIZED")
        if self._data.head is HEAD_AT_CPU:
            blas.caffe_axpy(self._count, -1.0, self.cpu_diff(), self.mutable_cpu_data())
        else:
            blas.caffe_gpu_axpy(self._count, -1.0, self.gpu_diff(), self.mutable_gpu_data())

    def asum_data(self) -> float:
        """The sum of absolute values."""
        return self._asum(self._data.head, self.cpu_data, self.gpu_data)

    def asum_diff(self) -> float:
        return self._asum(self._diff.head, self.cpu_diff, self.gpu_diff)

    def sumsq_data(self) -> float:
        """The sum of squares."""
        return self._sumsq(self._data.head, self.cpu_data, self.gpu_data)

    def sumsq_diff(self) -> float:
        return self._sumsq(self._diff.head, self.cpu_diff, self.gpu_diff)

    def scale_data(self, factor: float) -> None:
        """Multiply in place."""
        self._scale(factor, self._data.head, self.mutable_cpu_data, self.mutable_gpu_data)

    def scale_diff(self, factor: float) -> None:
        self._scale(factor, self._diff.head, self.mutable_cpu_diff, self.mutable_gpu_diff)

    def _asum(self, head: SyncedHead, on_host: Accessor, on_device: Accessor) -> float:
        self._require_float("asum")
        if head is UNINITIALIZED:
            return 0.0
        if head is HEAD_AT_CPU:
            return blas.caffe_cpu_asum(self._count, on_host())
        return blas.caffe_gpu_asum(self._count, on_device())

    def _sumsq(self, head: SyncedHead, on_host: Accessor, on_device: Accessor) -> float:
        self._require_float("sumsq")
        if head is UNINITIALIZED:
            return 0.0
        if head is HEAD_AT_CPU:
            values = on_host()
            return blas.caffe_cpu_dot(self._count, values, values)
        values = on_device()
        return blas.caffe_gpu_dot(self._count, values, values)

    def _scale(self, factor: float, head: SyncedHead, on_host: Accessor, on_device: Accessor) -> None:
        self._require_float("scale")
        factor = real("scale", "factor", factor)
        if head is HEAD_AT_CPU:
            blas.caffe_scal(self._count, factor, on_host())
        elif head is not UNINITIALIZED:
            blas.caffe_gpu_scal(self._count, factor, on_device())

    # Messages

    def shape_equals(self, proto: Any) -> bool:
        """Whether a BlobProto has this shape. Its legacy four axes line up with the last of ours."""
        from caffeviz.proto.arrays import is_legacy, proto_shape

        if is_legacy(proto):
            return (1,) * (4 - self.num_axes) + self._shape == proto_shape(proto)
        return self._shape == proto_shape(proto)

    def from_proto(self, proto: Any, reshape: bool = True) -> None:
        """Fill the data, and the diff if the BlobProto has one, on the host."""
        from caffeviz.proto.arrays import read_blob_proto

        shape, data, diff = read_blob_proto(proto)
        self._require_in_range(data)
        self._require_in_range(diff)
        if reshape:
            self.reshape(shape)
        elif not self.shape_equals(proto) or data.size != self._count:
            raise ValueError(
                f"the message has shape {shape}, {self._name} has {self._shape}, and reshape=False"
            )
        self.data = data.reshape(self._shape)
        if diff is not None:
            self.diff = diff.reshape(self._shape)

    def to_proto(self, write_diff: bool = False) -> Any:
        """A BlobProto of the values, read through ``cpu_data()`` and ``cpu_diff()``."""
        from caffeviz.proto.arrays import make_blob_proto

        self._require_float("to_proto")
        return make_blob_proto(self.array_shape, self.cpu_data(), self.cpu_diff() if write_diff else None)

    # Looking, which Caffe does not offer. None of it moves a head.

    def peek(self, side: Side | None = None, diff: bool = False) -> Array:
        """What a side holds now, stale or not; by default a current side. None if it is not allocated."""
        buffer = self._diff.peek(side) if diff else self._data.peek(side)
        return None if buffer is None else self._view(buffer)

    def __repr__(self) -> str:
        return describe_blob(self)

    def __array__(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError(f"{self._name} is a Blob, not an array; pass its cpu_data() or cpu_diff()")

    def __reduce_ex__(self, protocol: object) -> NoReturn:
        raise TypeError("a Blob cannot be copied or pickled; use copy_from, or to_proto to store it")

    # Checks. Each raises before anything has changed.

    def _element(self, index: tuple[Any, ...]) -> int:
        if not self._count:
            raise IndexError(f"{self._name} has no elements: its shape is {self.shape_string()}")
        return self.offset(*index)

    def _assignable(self, values: Any, part: str) -> np.ndarray:
        array = _real_array(values)
        if array.shape != self.array_shape:
            fix = f"reshape the blob first, or broadcast with .{part}[...] = values"
            if is_channel_last(array.shape, self._shape):
                fix = "it seems to be H x W x C, so transpose it: np.moveaxis(values, -1, -3)"
            raise ValueError(
                f"cannot assign shape {array.shape} to {self._name}.{part} of shape {self.array_shape}; {fix}"
            )
        self._require_in_range(array)
        return array

    def _require_float(self, what: str) -> None:
        if self._dtype.kind != "f":
            raise TypeError(
                f"{what} needs a float blob; {self._name} is {self._dtype}, which is for storage only"
            )

    def _require_in_range(self, values: np.ndarray | None) -> None:
        if self._dtype.kind != "f" and values is not None and values.size:
            limits = np.iinfo(self._dtype.name)
            if not limits.min <= values.min().item() <= values.max().item() <= limits.max:
                raise ValueError(f"{self._dtype} cannot hold values from {values.min()} to {values.max()}")

    def _require_like(self, other: Blob, what: str) -> None:
        _require_blob(other, what)
        require_same(self.device, other.device, what)
        if other._dtype != self._dtype:
            raise TypeError(
                f"{what} needs one type, but {self._name} is {self._dtype} and {other._name} {other._dtype}"
            )

    def _require_same_count(self, other: Blob, what: str) -> None:
        self._require_like(other, what)
        if other._count != self._count:
            shapes = f"{self._name} is {self.shape_string()} and {other._name} is {other.shape_string()}"
            raise ValueError(f"{what} needs equal counts, but {shapes}")


def _require_blob(other: Blob, what: str) -> None:
    if not isinstance(other, Blob):
        raise TypeError(f"{what} needs a Blob, not {type(other).__name__}")


def _real_array(values: Any) -> np.ndarray:
    if device_of(values):
        raise TypeError("a device array cannot be assigned on the host; use cpu_data() or to_host(array)")
    array = unmasked(values, "a blob")
    if array.dtype.kind not in "biuf":
        raise TypeError(f"a blob holds real numbers, not {array.dtype} (from {type(values).__name__})")
    return array
