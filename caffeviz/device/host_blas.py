"""BLAS on host memory, for the CPU side and for the simulated device: scipy's, or else plain numpy.

BLAS is column-major, and a row-major matrix is its own transpose read column-major. So ``C = A B`` is
asked for as ``C' = B' A'``, as Caffe does for cuBLAS, and scipy has nothing to copy.
"""

from __future__ import annotations

from importlib.util import find_spec
from itertools import count, repeat
from typing import Any

import numpy as np

# BLAS sums float32 in float32. Blocks this long, added up in double, keep the error under 1e-5.
_BLOCK = 8192


class _Routines(dict[int, Any]):
    """One routine by item size. Importing scipy takes longer than numpy, so it waits for the first call."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __missing__(self, itemsize: int) -> Any:
        from scipy.linalg import blas

        routine = self[itemsize] = getattr(blas, {4: "s", 8: "d"}[itemsize] + self.name)
        return routine


_gemm, _gemv, _axpy, _scal, _dot, _asum = map(_Routines, ["gemm", "gemv", "axpy", "scal", "dot", "asum"])


class ScipyBlas:
    def gemm(
        self,
        trans_a: bool,
        trans_b: bool,
        alpha: float,
        a: np.ndarray,
        b: np.ndarray,
        beta: float,
        c: np.ndarray,
    ) -> None:
        _gemm[c.itemsize](alpha, b.T, a.T, beta, c.T, trans_b, trans_a, True)

    def gemv(
        self, trans_a: bool, alpha: float, a: np.ndarray, x: np.ndarray, beta: float, y: np.ndarray
    ) -> None:
        _gemv[y.itemsize](alpha, a.T, x, beta, y, 0, 1, 0, 1, not trans_a, True)

    def axpy(self, alpha: float, x: np.ndarray, y: np.ndarray) -> None:
        _axpy[y.itemsize](x, y, y.size, alpha)

    def scal(self, alpha: float, x: np.ndarray) -> None:
        _scal[x.itemsize](alpha, x)

    def dot(self, n: int, x: np.ndarray, incx: int, y: np.ndarray, incy: int) -> float:
        dot = _dot[x.itemsize]
        if n <= _BLOCK or x.itemsize == 8:
            return dot(x, y, n, 0, incx, 0, incy)
        # vecdot runs over the blocks in C. It calls numpy's BLAS, but on too little to wake its threads.
        x, y, whole = x[::incx], y[::incy], n - n % _BLOCK
        with np.errstate(all="ignore"):
            blocks = np.vecdot(x[:whole].reshape(-1, _BLOCK), y[:whole].reshape(-1, _BLOCK))
            return float(blocks.sum(dtype=np.float64) + np.vecdot(x[whole:], y[whole:]))

    def asum(self, x: np.ndarray) -> float:
        asum, n = _asum[x.itemsize], x.size
        if n <= _BLOCK or x.itemsize == 8:
            return asum(x)
        sizes = [_BLOCK] * (n // _BLOCK) + [n % _BLOCK] * (n % _BLOCK > 0)
        return sum(map(asum, repeat(x), sizes, count(0, _BLOCK)))


def _accumulate(alpha: float, product: np.ndarray, beta: float, out: np.ndarray) -> None:
    """``out = alpha * product + beta * out``. As in BLAS, a factor of 0 drops its term, NaNs and all."""
    if beta == 0:
        out[...] = 0
    else:
        out *= beta
    if alpha != 0:
        out += alpha * product


class NumpyBlas:
    """For where scipy is absent, as in a browser. It makes temporaries; like BLAS, it overflows silently."""

    @np.errstate(all="ignore")
    def gemm(
        self,
        trans_a: bool,
        trans_b: bool,
        alpha: float,
        a: np.ndarray,
        b: np.ndarray,
        beta: float,
        c: np.ndarray,
    ) -> None:
        _accumulate(alpha, (a.T if trans_a else a) @ (b.T if trans_b else b), beta, c)

    def gemv(
        self, trans_a: bool, alpha: float, a: np.ndarray, x: np.ndarray, beta: float, y: np.ndarray
    ) -> None:
        self.gemm(trans_a, False, alpha, a, x, beta, y)

    @np.errstate(all="ignore")
    def axpy(self, alpha: float, x: np.ndarray, y: np.ndarray) -> None:
        _accumulate(alpha, x, 1, y)

    @np.errstate(all="ignore")
    def scal(self, alpha: float, x: np.ndarray) -> None:
        x *= alpha

    @np.errstate(all="ignore")
    def dot(self, n: int, x: np.ndarray, incx: int, y: np.ndarray, incy: int) -> float:
        return float((x[::incx][:n] * y[::incy][:n]).sum(dtype=np.float64))

    @np.errstate(all="ignore")
    def asum(self, x: np.ndarray) -> float:
        return float(np.abs(x).sum(dtype=np.float64))


HAS_SCIPY = find_spec("scipy") is not None
HOST_BLAS = ScipyBlas() if HAS_SCIPY else NumpyBlas()
