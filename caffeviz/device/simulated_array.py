"""The simulated device's array type, and where numpy must be made to accept and refuse what CuPy does."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from caffeviz.device.array import MIXED, DeviceArray
from caffeviz.device.costs import PRODUCTS
from caffeviz.device.stream import synchronize
from caffeviz.device.transfer import require_device_type
from caffeviz.reporting.effects import arrays_in, map_arrays

_ARRAY_FUNCTION = type(np.sum)  # numpy's functions that work on arrays, as opposed to making them.
_TWO_ARRAYS = ("dot", "matmul", "inner", "outer", "tensordot", "vdot")
_MISSING_KEYWORDS = {"where": ("copyto",), "initial": (), "mode": ("put", "pad", "choose", "convolve", "qr")}
_UFUNC_METHODS = {
    "reduce": ("add", "multiply"),
    "accumulate": ("add", "multiply"),
    "reduceat": ("add",),
    "at": ("add", "subtract", "maximum", "minimum", "bitwise_and", "bitwise_or", "bitwise_xor"),
}
_STAY_ON_DEVICE = ("allclose", "array_equal", "array_equiv", "count_nonzero")  # numpy gives Python numbers.


class SimulatedArray(DeviceArray):
    """An array in the simulated device's memory."""

    __slots__ = ("__weakref__", "_raw")

    def __init__(self, raw: np.ndarray) -> None:
        self._raw = raw

    def view(self, dtype: Any = None) -> SimulatedArray:
        return SimulatedArray(self._raw.view() if dtype is None else self._raw.view(dtype))

    @property
    def device(self) -> SimulatedCard:
        return SimulatedCard()

    @property
    def shape(self) -> tuple[int, ...]:
        return self._raw.shape

    @shape.setter
    def shape(self, shape: Any) -> None:
        view = self._raw.reshape(shape)
        if view.size and not np.may_share_memory(view, self._raw):
            raise AttributeError(f"this array cannot take the shape {shape} without a copy; use reshape")
        self._raw = view


def _view_property(name: str) -> property:
    return property(lambda self: SimulatedArray(getattr(self._raw, name)))


for _name in ("dtype", "flags", "itemsize", "nbytes", "ndim", "size", "strides"):
    setattr(SimulatedArray, _name, property(operator.attrgetter(f"_raw.{_name}")))
for _name in ("T", "mT"):
    setattr(SimulatedArray, _name, _view_property(_name))


class SimulatedCard(int):
    """What ``array.device`` gives, in place of ``cupy.cuda.Device(0)``."""

    id = 0

    def __enter__(self) -> SimulatedCard:
        return self

    def __exit__(self, *_: object) -> None:
        """There is only one card to switch to."""

    def synchronize(self) -> None:
        synchronize()

    def __repr__(self) -> str:
        return "<simulated device 0>"


def check_call(name: str, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> None:
    """Raise what CuPy would, for a call that numpy accepts."""
    for keyword in kwargs:
        if name not in _MISSING_KEYWORDS.get(keyword, (name,)):
            raise TypeError(f"{name}() on the device has no {keyword}= argument, as CuPy's has none")
    ufunc, _, method = name.rpartition(".")
    if method in _UFUNC_METHODS and ufunc not in _UFUNC_METHODS[method]:
        raise NotImplementedError(f"{name} is not supported on the device, as CuPy lacks it")
    if isinstance(function, np.ufunc) or name in _TWO_ARRAYS:
        operands = args[: getattr(function, "nin", 2)]
    elif name == "assign":
        operands = args[2:]
    else:
        operands = args[:1] if type(function) is _ARRAY_FUNCTION and not arrays_in(args[:1]) else ()
    for operand in operands:
        if type(operand) in (list, tuple, range):
            raise TypeError(MIXED.format(type(operand).__name__))
        if operand is None and isinstance(function, np.ufunc):
            raise TypeError(f"{name} on the device does not take None; to test for it, write `is None`")


@np.errstate(all="ignore")
def run(name: str, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    """Call numpy, but as on a GPU: no warnings, results that are arrays, and indices that wrap round."""
    if (
        name in PRODUCTS
        and "out" not in kwargs
        and [each.dtype for each in arrays_in(args)] == [np.float16] * 2
    ):
        # Tensor cores sum in float32 too. numpy's own product of halves has no BLAS, and is far slower.
        singles = map_arrays(lambda each: each.astype(np.float32), args)
        return np.asarray(function(*singles, **kwargs), kwargs.get("dtype") or np.float16)
    try:
        result = function(*args, **kwargs)
    except IndexError:
        if name == "take" or name == "put":
            result = function(*args, **kwargs, mode="wrap")
        elif name in ("index", "scatter") or name.endswith(".at"):
            result = function(args[0], _wrapped_round(args[1], args[0].shape), *args[2:])
        else:
            raise
    if isinstance(result, np.ndarray | np.generic):
        require_device_type(result.dtype, name)
    if name == "diag":  # Of a matrix, numpy gives a view and CuPy a copy.
        return result.copy()
    if name in _STAY_ON_DEVICE or isinstance(result, np.generic):
        return np.asarray(result)
    if isinstance(result, tuple) and any(isinstance(each, np.generic) for each in result):
        return tuple(map(np.asarray, result))
    return result


def _wrapped_round(index: Any, shape: tuple[int, ...]) -> Any:
    """The index with each integer array taken modulo the length of its axis."""
    parts = list(index) if type(index) is tuple else [index]

    def axes_taken(part: Any) -> int:
        if isinstance(part, np.ndarray) and part.dtype == bool:
            return part.ndim
        return 0 if part is None or part is ... else 1

    axis, spare = 0, len(shape) - sum(map(axes_taken, parts))
    for at, part in enumerate(parts):
        if isinstance(part, np.ndarray) and part.dtype.kind in "iu" and spare >= 0 and shape[axis]:
            parts[at] = part % shape[axis]
        axis += spare if part is ... else axes_taken(part)
    return tuple(parts)
