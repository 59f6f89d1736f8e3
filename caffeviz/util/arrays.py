"""Plain numpy and CuPy arrays: making them from users' values, and telling where their bytes lie."""

import sys
from types import EllipsisType, NoneType
from typing import Any, TypeAlias

import numpy as np
from numpy import may_share_memory, ndarray

Array: TypeAlias = Any  # A host array, a device array, or the plain array behind one.

_BASIC_INDEX = (int, slice, EllipsisType, NoneType, np.integer)


def unmasked(values: Any, what: str) -> ndarray:
    """``np.asarray(values)``, but masked values are refused: numpy would pass on what lies under the mask."""
    if type(values) is not ndarray and "numpy.ma" in sys.modules and _hides_values(values):
        raise ValueError(
            f"{what} has no place for masked values; say what stands in for them, as in array.filled(np.nan)"
        )
    return np.asarray(values)


def _hides_values(values: Any) -> bool:
    if isinstance(values, list | tuple):
        nested = (list, tuple, ndarray)
        if any(issubclass(kind, nested) for kind in set(map(type, values))):
            return any(map(_hides_values, values))
    return bool(np.ma.is_masked(values))


def raw_of(array: Array) -> Array:
    """The plain numpy or CuPy array behind a device array. Work on it is not recorded."""
    return getattr(array, "_raw", array)


def root_of(raw: Array) -> Array:
    """The array that a view was taken from in the first place."""
    root, base = raw, raw.base
    while base is not None:
        if hasattr(base, "flags"):  # An array, as opposed to a buffer or the go-between of as_strided.
            root = base
        base = getattr(base, "base", None)
    return root


def allocation_key(root: Array) -> int:
    """The same number for all roots over one allocation, while it lives. CuPy's as_strided makes new roots."""
    return id(root if isinstance(root, ndarray) else root.data.mem)


def address(raw: Array) -> int:
    return int(raw.__array_interface__["data"][0] if isinstance(raw, ndarray) else raw.data.ptr)


def byte_range(raw: Array) -> tuple[int, int]:
    """The address of an array's lowest byte, and of the one after its highest."""
    low = address(raw)
    if raw.flags.c_contiguous:
        return low, low + raw.nbytes
    high = low + raw.itemsize
    for length, stride in zip(raw.shape, raw.strides, strict=True):
        if stride < 0:
            low += (length - 1) * stride
        else:
            high += (length - 1) * stride
    return low, high


def overlap(first: Array, second: Array) -> bool:
    """Whether two contiguous arrays have bytes in common."""
    if type(first) is not type(second):
        return False
    if isinstance(first, ndarray):
        return may_share_memory(first, second)
    return -first.nbytes < address(first) - address(second) < second.nbytes and first.size * second.size > 0


def flat_bytes(raw: Array) -> Array:
    """A contiguous array seen as bytes."""
    return raw.reshape(-1).view(np.uint8)


def basic_view(raw: Array, index: Any) -> Array | None:
    """``raw[index]`` if that is a view, even of one element. None for an index with arrays or lists in it."""
    if type(index) is slice:
        return raw[index]
    parts = index if type(index) is tuple else (index,)
    for part in parts:
        if type(part) is bool or not isinstance(part, _BASIC_INDEX):
            return None
    return raw[parts if ... in parts else (*parts, ...)]
