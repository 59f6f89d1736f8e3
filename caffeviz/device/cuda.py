"""An NVIDIA GPU through CuPy: cuBLAS in place, pinned host memory, real streams and event timing."""

from __future__ import annotations

import contextlib
import ctypes
import os
from collections.abc import Callable
from time import perf_counter
from typing import Any

import numpy as np

from caffeviz.device.array import ArrayModule
from caffeviz.device.base import Device
from caffeviz.reporting.client import FEED
from caffeviz.util.arrays import Array

_INSTALL = (
    'CUDA needs an NVIDIA driver and CuPy: pip install "cupy-cuda13x[ctk]", or "cupy-cuda12x[ctk]" for a '
    "CUDA 12 driver or a card older than compute capability 7.5"
)

try:
    import cupy
    from cupy.cuda import cublas

    from caffeviz.device.cuda_array import CudaArray, hear_elementwise_kernels
    from caffeviz.device.cuda_memory import HeldMemory
    from caffeviz.device.cuda_stopwatch import CudaStopwatch, leave_out_compiling
except ModuleNotFoundError as error:
    raise RuntimeError(f"{error.name} is not installed. {_INSTALL}") from error
except Exception as error:  # A broken installation raises anything.
    raise RuntimeError(f"CuPy cannot load CUDA ({' '.join(str(error).split())}). {_INSTALL}") from error

# Sums a hash of each word with its position, so that the order of the additions does not matter.
_CHECKSUM = r"""
extern "C" __global__ void checksum(const WORD* words, unsigned long long n, unsigned long long* total) {
  unsigned long long sum = 0, step = (unsigned long long)gridDim.x * blockDim.x;
  for (unsigned long long i = (unsigned long long)blockIdx.x * blockDim.x + threadIdx.x; i < n; i += step) {
    unsigned long long z = ((i << 32) ^ (i >> 32) ^ words[i]) * 0x9E3779B97F4A7C15ULL;
    z = (z ^ (z >> 31)) * 0xBF58476D1CE4E5B9ULL;
    sum += z ^ (z >> 29);
  }
  if (sum) atomicAdd(total, sum);
}
"""


class CudaBlas:
    """cuBLAS, called directly. It is column-major, and a row-major matrix is its own transpose read that way."""

    @staticmethod
    def _call(name: str, like: Array, *args: Any) -> float:
        """Call the routine for the type of ``like``. Floats go by pointer; the last one is returned."""
        prefix, number = ("s", ctypes.c_float) if like.itemsize == 4 else ("d", ctypes.c_double)
        scalars, passed = [], []
        for arg in args:
            if type(arg) is float:
                scalars.append(number(arg))
                arg = ctypes.addressof(scalars[-1])
            passed.append(arg)
        handle = cupy.cuda.device.get_cublas_handle()
        cublas.setPointerMode(handle, cublas.CUBLAS_POINTER_MODE_HOST)
        getattr(cublas, prefix + name)(handle, *passed)
        return scalars[-1].value

    def gemm(
        self, trans_a: bool, trans_b: bool, alpha: float, a: Array, b: Array, beta: float, c: Array
    ) -> None:
        # Caffe's swap: C = A B is asked for as C' = B' A'. A leading dimension is a stored row's length.
        (m, n), k = c.shape, a.shape[not trans_a]
        operands = b.data.ptr, b.shape[1], a.data.ptr, a.shape[1]
        self._call("gemm", c, trans_b, trans_a, n, m, k, alpha, *operands, beta, c.data.ptr, n)

    def gemv(self, trans_a: bool, alpha: float, a: Array, x: Array, beta: float, y: Array) -> None:
        m, n = a.shape
        self._call("gemv", y, not trans_a, n, m, alpha, a.data.ptr, n, x.data.ptr, 1, beta, y.data.ptr, 1)

    def axpy(self, alpha: float, x: Array, y: Array) -> None:
        self._call("axpy", y, y.size, alpha, x.data.ptr, 1, y.data.ptr, 1)

    def scal(self, alpha: float, x: Array) -> None:
        self._call("scal", x, x.size, alpha, x.data.ptr, 1)

    def dot(self, n: int, x: Array, incx: int, y: Array, incy: int) -> float:
        return self._call("dot", x, n, x.data.ptr, incx, y.data.ptr, incy, 0.0)

    def asum(self, x: Array) -> float:
        return self._call("asum", x, x.size, x.data.ptr, 1, 0.0)


class CudaDevice(Device):
    name = "cuda"
    works_apart = True
    kernels = cupy
    blas = CudaBlas()
    pinned_type = cupy.cuda.PinnedMemoryPointer
    _held: HeldMemory | None = None  # A program with one stream needs none.

    def __init__(self) -> None:
        try:  # A device that can be counted may still lack a compiler or cuBLAS.
            card = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())["name"]
            ones = cupy.ones((2, 2), np.float32) + 0
            self.blas.gemm(False, False, 1.0, ones, ones, 0.0, cupy.empty_like(ones))
            self.synchronize()
        except Exception as error:
            raise RuntimeError(
                f"CUDA does not work here ({' '.join(str(error).split())}). {_INSTALL}"
            ) from error
        super().__init__(CudaArray, cupy.ndarray)
        CudaArray._device = self
        self.xp = ArrayModule(self, cupy.ndarray)
        self.description = card.decode()
        FEED.plumbing(
            os.path.dirname(cupy.__file__)
        )  # A kernel of cupy.sum belongs to the line that called it.
        hear_elementwise_kernels()
        leave_out_compiling()
        self._checksums = {
            size: cupy.RawKernel(_CHECKSUM.replace("WORD", word), "checksum")
            for size, word in ((1, "unsigned char"), (4, "unsigned int"))
        }

    def wrap(self, raw: Array) -> CudaArray:
        return raw.view(type=CudaArray)

    def zeros(self, nbytes: int) -> CudaArray:
        raw = cupy.zeros(nbytes, np.uint8)
        cupy.cuda.get_current_stream().synchronize()
        return self.wrap(raw)

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        return cupy.empty(shape, dtype)

    def for_any_stream(self) -> contextlib.AbstractContextManager[object]:
        return self._held.idle_stream if self._held else contextlib.nullcontext()

    def allocate_pinned(self, nbytes: int) -> Any:
        return cupy.cuda.alloc_pinned_memory(nbytes)

    def checksum(self, raw: Array) -> int:
        size = 1 if (raw.size | raw.data.ptr) % 4 else 4
        words, total = raw.size // size, cupy.zeros((), np.uint64)
        self._checksums[size]((min(512, words // 256 + 1),), (256,), (raw, np.uint64(words), total))
        return int(total)

    def upload(self, target: Array, source: np.ndarray) -> None:
        target.set(source)
        cupy.cuda.get_current_stream().synchronize()

    def download(self, target: np.ndarray, source: Array) -> None:
        source.get(out=target)

    def start_copy(self, target: Array, source: Array) -> Callable[[], None]:
        if isinstance(source, np.ndarray):
            target.set(source)
        else:
            source.get(out=target, blocking=False)
        self.hold((target, source))
        return lambda: None  # The card keeps the order itself.

    def new_stream(self) -> Any:
        if not self._held:
            self.synchronize()  # So far, memory was reused with no thought of other streams.
            self._held = HeldMemory()
        return cupy.cuda.Stream(non_blocking=True)

    def default_stream(self) -> Any:
        return cupy.cuda.Stream.null

    def hold(self, arrays: object) -> None:
        if self._held:
            self._held.hold(arrays)

    def stopwatch(self) -> CudaStopwatch:
        return CudaStopwatch()

    def synchronize(self) -> None:
        cupy.cuda.runtime.deviceSynchronize()
        if self._held:
            self._held.release_finished()

    def keep_host_busy(self, seconds: float) -> None:
        end = perf_counter() + seconds
        while perf_counter() < end:  # A sleep would overshoot a short time by far.
            pass
