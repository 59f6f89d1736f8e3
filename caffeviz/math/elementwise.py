"""Element-wise functions. An output may be the same buffer as an input. Like C, they never warn of NaN."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from caffeviz.device.base import array_module
from caffeviz.math.checked import expose
from caffeviz.math.declarations import FLOATS, InOut, Input, Output, Real, Size, declare, per_element

_silently = np.errstate(all="ignore")


def unary(ufunc: str, formula: str) -> Callable[..., None]:
    @declare(per_element(1))
    @_silently
    def function(n: Size, a: Input, y: Output) -> None:
        getattr(array_module(y), ufunc)(a, out=y)

    function.__doc__ = f"``y = {formula}``, element by element."
    return function


def binary(ufunc: str, symbol: str) -> Callable[..., None]:
    @declare(per_element(1))
    @_silently
    def function(n: Size, a: Input, b: Input, y: Output) -> None:
        getattr(array_module(y), ufunc)(a, b, out=y)

    function.__doc__ = f"``y = a {symbol} b``, element by element."
    return function


@declare(per_element(1))
@_silently
def add_scalar(n: Size, alpha: Real, y: InOut) -> None:
    """``y += alpha``."""
    y += alpha


@declare(per_element(1))
@_silently
def scale(n: Size, alpha: Real, x: Input, y: Output) -> None:
    """``y = alpha * x``."""
    array_module(y).multiply(x, alpha, out=y)


@declare(per_element(1))
@_silently
def powx(n: Size, a: Input, b: Real, y: Output) -> None:
    """``y = a ** b``, for one number ``b``."""
    # numpy turns a power of 0.5 into sqrt, which differs from C's pow at minus infinity.
    endless = a == -np.inf if b == 0.5 else None
    array_module(y).power(a, b, out=y)
    if endless is not None:
        array_module(y).copyto(y, np.inf, where=endless)


@declare(per_element(1))
def sign(n: Size, x: Input, y: Output) -> None:
    """``y`` is 1 where ``x`` is positive, -1 where it is negative, and 0 for zero and NaN."""
    array_module(y).subtract((x > 0).view(np.int8), (x < 0).view(np.int8), out=y)


@declare(per_element(1))
def hamming_distance(n: Size, x: Input, y: Input) -> int:
    """How many bits differ once the values are cut to unsigned integers of their own width."""
    xp, bits = array_module(x), 8 * x.itemsize
    for arg, values in (("x", x), ("y", y)):
        low, high = float(values.min()), float(values.max())
        if not -1 < low <= high < 2**bits:
            raise ValueError(
                f"hamming_distance: {arg} runs from {low:g} to {high:g}, but must lie between 0 and 2**{bits}"
            )
    different = x.astype(f"uint{bits}") ^ y.astype(f"uint{bits}")
    return int(xp.count_nonzero(xp.unpackbits(different.view(np.uint8))))


def _next_above(kind: Any) -> Callable[..., float]:
    @declare()
    def body(b: Real) -> float:
        return np.nextafter(kind(b), np.finfo(kind).max)

    return expose(body, "caffe_nextafter", "cpu")


_NEXT_ABOVE = {dtype: _next_above(dtype.type) for dtype in FLOATS}


def caffe_nextafter(b: float, dtype: Any = None) -> float:
    """The next number above ``b``: in float32 if ``b`` is a ``np.float32`` or ``dtype`` says so, else float64."""
    dtype = np.dtype(dtype or (np.float32 if isinstance(b, np.float32) else np.float64))
    if dtype not in FLOATS:
        raise TypeError(f"caffe_nextafter: dtype must be float32 or float64, not {dtype}")
    return _NEXT_ABOVE[dtype](b)
