"""The BLAS calls. Matrices are row-major and packed, so a leading dimension is always a row's length."""

from __future__ import annotations

from caffeviz.device.base import Blas, device_of
from caffeviz.device.host_blas import HOST_BLAS
from caffeviz.math.declarations import Flag, InOut, Input, Output, Real, Size, Stride, declare, per_element
from caffeviz.util.arrays import Array, overlap


def _blas(buffer: Array) -> Blas:
    device = device_of(buffer)
    return device.blas if device else HOST_BLAS


def _rescale(beta: float, y: Array) -> None:
    """``y *= beta``, where 0 ignores the old values as BLAS does, NaN included."""
    if beta == 0:
        y.fill(0)
    elif beta != 1:
        _blas(y).scal(beta, y)


@declare(
    flops=lambda trans_a, trans_b, m, n, k, *_: 2 * m * n * k,
    shapes=lambda trans_a, trans_b, m, n, k, *_: {
        "a": (k, m) if trans_a else (m, k),
        "b": (n, k) if trans_b else (k, n),
        "c": (m, n),
    },
    in_place=False,
)
def gemm(
    trans_a: Flag,
    trans_b: Flag,
    m: Size,
    n: Size,
    k: Size,
    alpha: Real,
    a: Input,
    b: Input,
    beta: Real,
    c: Output,
) -> None:
    """``C = alpha * op(A) @ op(B) + beta * C``, where op(A) is m x k, op(B) is k x n and C is m x n.

    With ``trans_a``, A is stored as k x m; with ``trans_b``, B is stored as n x k.
    """
    if k == 0:
        _rescale(beta, c.ravel())
    else:
        _blas(c).gemm(trans_a, trans_b, alpha, a, b, beta, c)


@declare(
    flops=lambda trans_a, m, n, *_: 2 * m * n,
    shapes=lambda trans_a, m, n, *_: {"a": (m, n), "x": (m if trans_a else n,), "y": (n if trans_a else m,)},
    in_place=False,
)
def gemv(trans_a: Flag, m: Size, n: Size, alpha: Real, a: Input, x: Input, beta: Real, y: Output) -> None:
    """``y = alpha * op(A) @ x + beta * y``, where A is stored as m x n whether transposed or not."""
    if a.size:  # BLAS leaves y alone otherwise.
        _blas(y).gemv(trans_a, alpha, a, x, beta, y)


@declare(per_element(2))
def axpy(n: Size, alpha: Real, x: Input, y: InOut) -> None:
    """``y += alpha * x``."""
    _blas(y).axpy(alpha, x, y)


@declare(per_element(3))
def axpby(n: Size, alpha: Real, x: Input, beta: Real, y: Output) -> None:
    """``y = alpha * x + beta * y``."""
    if overlap(x, y):  # Then they are the very same.
        _blas(y).scal(alpha + beta, y)
    else:
        _rescale(beta, y)
        _blas(y).axpy(alpha, x, y)


@declare(per_element(1))
def scal(n: Size, alpha: Real, x: InOut) -> None:
    """``x *= alpha``."""
    _blas(x).scal(alpha, x)


@declare(per_element(2))
def dot(n: Size, x: Input, y: Input) -> float:
    """The sum of ``x[i] * y[i]``."""
    return _blas(x).dot(n, x, 1, y, 1)


@declare(
    flops=per_element(2),
    shapes=lambda n, incx, incy: {"x": (max(0, (n - 1) * incx + 1),), "y": (max(0, (n - 1) * incy + 1),)},
)
def strided_dot(n: Size, x: Input, incx: Stride, y: Input, incy: Stride) -> float:
    """The sum of ``x[i * incx] * y[i * incy]``. The strides are positive."""
    return _blas(x).dot(n, x, incx, y, incy)


@declare(per_element(1))
def asum(n: Size, x: Input) -> float:
    """The sum of ``abs(x[i])``."""
    return _blas(x).asum(x)
