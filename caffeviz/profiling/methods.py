"""Three ways to compute the same C on the host, from flat row-major buffers."""

import functools
from typing import Any

import numpy as np

from caffeviz.device import Array
from caffeviz.math import caffe_cpu_gemm, caffe_cpu_gemv
from caffeviz.profiling.records import Gemm
from caffeviz.profiling.timer import Work


def matrices(gemm: Gemm, a: Array, b: Array, c: Array) -> tuple[Array, Array, Array]:
    """op(A), op(B) and C, as views of the buffers."""
    trans_a, trans_b = gemm.flags
    return (
        a.reshape(gemm.k, gemm.m).T if trans_a else a.reshape(gemm.m, gemm.k),
        b.reshape(gemm.n, gemm.k).T if trans_b else b.reshape(gemm.k, gemm.n),
        c.reshape(gemm.m, gemm.n),
    )


def by_loop(gemm: Gemm, a: np.ndarray, b: np.ndarray, c: np.ndarray) -> None:
    """The definition: three nested Python loops, one multiplication at a time."""
    trans_a, trans_b = gemm.flags
    a_row, a_step = (1, gemm.m) if trans_a else (gemm.k, 1)
    b_column, b_step = (gemm.k, 1) if trans_b else (1, gemm.n)
    xs, ys, sums = a.tolist(), b.tolist(), c.tolist() if gemm.accumulate else [0.0] * c.size
    for i in range(gemm.m):
        for j in range(gemm.n):
            total = 0.0
            for p in range(gemm.k):
                total += xs[i * a_row + p * a_step] * ys[j * b_column + p * b_step]
            sums[i * gemm.n + j] += total
    c[:] = sums


def by_gemv(gemm: Gemm, a: np.ndarray, b: np.ndarray, c: np.ndarray) -> None:
    """One matrix-vector product for each row of C, so all of B is read M times."""
    rows, trans_b = np.ascontiguousarray(matrices(gemm, a, b, c)[0]), gemm.flags[1]
    height, width = (gemm.n, gemm.k) if trans_b else (gemm.k, gemm.n)
    beta = float(gemm.accumulate)
    for row, result in zip(rows, c.reshape(gemm.m, gemm.n), strict=True):
        caffe_cpu_gemv(not trans_b, height, width, 1.0, b, row, beta, result)


def gemm_arguments(gemm: Gemm, a: Array, b: Array, c: Array) -> tuple[Any, ...]:
    """The arguments of ``caffe_cpu_gemm`` and ``caffe_gpu_gemm``."""
    return *gemm.flags, gemm.m, gemm.n, gemm.k, 1.0, a, b, float(gemm.accumulate), c


def host_work(method: str, gemm: Gemm, a: np.ndarray, b: np.ndarray, c: np.ndarray) -> Work:
    if method == "gemm":
        return functools.partial(caffe_cpu_gemm, *gemm_arguments(gemm, a, b, c))
    return functools.partial({"loop": by_loop, "gemv": by_gemv}[method], gemm, a, b, c)
