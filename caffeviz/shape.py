"""A blob's shape and the arithmetic on it: the half of Caffe's ``blob.hpp`` that touches no memory."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from typing import Any

MAX_AXES = 32
MAX_COUNT = 2**31 - 1


def _integers(given: tuple[Any, ...], what: str) -> tuple[int, ...]:
    """Integers given one by one, as one sequence, or as a BlobShape."""
    values: Any = given
    if len(given) == 1 and hasattr(given[0], "DESCRIPTOR") and hasattr(given[0], "dim"):
        values = given[0].dim
    elif len(given) == 1 and isinstance(given[0], Iterable) and not isinstance(given[0], str | bytes):
        values = given[0]
    try:
        return tuple(map(operator.index, values))
    except TypeError:
        raise TypeError(f"{what} is made of integers, not {values!r:.80}") from None


def checked_shape(given: tuple[Any, ...]) -> tuple[int, ...]:
    """The shape that the arguments of ``reshape`` describe, if Caffe allows it."""
    shape = _integers(given, "a shape")
    if len(shape) > MAX_AXES:
        raise ValueError(f"a blob has at most {MAX_AXES} axes, not {len(shape)}")
    count = 1
    for size in shape:
        if size < 0:
            raise ValueError(f"a blob's shape cannot be negative: {shape}")
        count *= size
        if max(size, count) > MAX_COUNT:
            raise ValueError(
                f"shape {shape} is too large: a blob holds at most {MAX_COUNT:,} elements (INT_MAX)"
            )
    return shape


def is_channel_last(given: tuple[int, ...], wanted: tuple[int, ...]) -> bool:
    """Whether pictures' last axis has the channels of a blob's shape, or those of a grey, RGB or RGBA picture."""
    if len(given) not in (3, 4) or len(wanted) not in (3, 4):
        return False
    channels, first, last = wanted[-3], given[-3], given[-1]
    if last == channels:
        return first != channels
    return last in (1, 3, 4) and first not in (1, 3, 4, channels)


class Count(int):
    """A number of elements, as pycaffe's ``blob.count``, that can be called as the C++ ``count()`` is."""

    _shape: tuple[int, ...]

    def __call__(self, start_axis: int | None = None, end_axis: int | None = None) -> int:
        """The number itself, or the product of the axes from ``start_axis`` up to ``end_axis``."""
        if start_axis is None and end_axis is None:
            return int(self)
        start = start_axis or 0
        end = len(self._shape) if end_axis is None else end_axis
        if not 0 <= start <= end <= len(self._shape):
            raise IndexError(f"axes {start} to {end} are no range of a blob with shape {self._shape}")
        return math.prod(self._shape[start:end])


class Shaped:
    """The shape methods of a Blob."""

    _shape: tuple[int, ...] = ()
    _count = 0  # Blob() has no axes and no elements; a scalar, Blob(()), has no axes and one.

    @property
    def array_shape(self) -> tuple[int, ...]:
        """The shape of the arrays that accessors give: ``shape``, but ``(0,)`` for ``Blob()``."""
        return self._shape if self._shape or self._count else (0,)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def num_axes(self) -> int:
        return len(self._shape)

    def shape_string(self) -> str:
        """Caffe's form, with the count last: ``2 3 (6)``."""
        return " ".join([*map(str, self._shape), f"({self._count})"])

    @property
    def count(self) -> Count:
        """The number of elements. ``count(1)`` and ``count(1, 3)`` give the product of some axes."""
        count = Count(self._count)
        count._shape = self._shape
        return count

    def canonical_axis_index(self, axis: int) -> int:
        """The axis counted from the front: -1 is the last."""
        if not -self.num_axes <= operator.index(axis) < self.num_axes:
            raise IndexError(
                f"axis {axis} is out of range for a {self.num_axes}-D blob with shape {self._shape}"
            )
        return int(axis) % self.num_axes

    def legacy_shape(self, axis: int) -> int:
        """The size of an axis of a blob seen as four-dimensional: 1 where it has no such axis."""
        if self.num_axes > 4:
            raise ValueError(f"num, channels, height and width need at most 4 axes, not shape {self._shape}")
        if not -4 <= axis < 4:
            raise IndexError(f"a legacy axis is between -4 and 3, not {axis}")
        return self._shape[axis] if -self.num_axes <= axis < self.num_axes else 1

    @property
    def num(self) -> int:
        return self.legacy_shape(0)

    @property
    def channels(self) -> int:
        return self.legacy_shape(1)

    @property
    def height(self) -> int:
        return self.legacy_shape(2)

    @property
    def width(self) -> int:
        return self.legacy_shape(3)

    def offset(self, *index: int | Iterable[int]) -> int:
        """The position of an element in the flat, row-major buffer. Missing trailing indices are 0.

        Up to four separate integers are (n, c, h, w), which also suit a blob of fewer axes.
        """
        indices, shape = _integers(index, "an index"), self._shape
        if len(index) == len(indices) <= 4 and not (index and isinstance(index[0], Iterable)):
            shape += (1,) * (len(indices) - len(shape))
        if len(indices) > len(shape):
            raise IndexError(f"{len(indices)} indices {indices} for a blob with shape {self._shape}")
        offset = 0
        for axis, size in enumerate(shape):
            offset *= size
            if axis < len(indices):
                if not 0 <= indices[axis] < size:
                    raise IndexError(f"index {indices} is outside shape {self._shape} on axis {axis}")
                offset += indices[axis]
        return offset
