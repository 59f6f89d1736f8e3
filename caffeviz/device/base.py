"""The interface that both devices implement, and how to tell where an array lives."""

from __future__ import annotations

import abc
import contextlib
import zlib
from collections.abc import Callable
from time import perf_counter
from typing import Any, Protocol

import numpy as np

from caffeviz.trace.events import Stopwatch
from caffeviz.util.arrays import Array, flat_bytes, raw_of, root_of

_devices: dict[type, Device] = {}


class Blas(Protocol):
    """BLAS on checked, contiguous, row-major operands of one float type. Outputs are written in place."""

    def gemm(
        self, trans_a: bool, trans_b: bool, alpha: float, a: Array, b: Array, beta: float, c: Array
    ) -> None: ...

    def gemv(self, trans_a: bool, alpha: float, a: Array, x: Array, beta: float, y: Array) -> None: ...

    def axpy(self, alpha: float, x: Array, y: Array) -> None: ...

    def scal(self, alpha: float, x: Array) -> None: ...

    def dot(self, n: int, x: Array, incx: int, y: Array, incy: int) -> float: ...

    def asum(self, x: Array) -> float: ...


class NativeStream(Protocol):
    """The part of ``cupy.cuda.Stream`` that we use. It is current inside its ``with`` block."""

    def __enter__(self) -> object: ...

    def __exit__(self, *error: object) -> object: ...

    def record(self) -> Any: ...

    def wait_event(self, event: Any) -> None: ...

    def synchronize(self) -> None: ...


class HostStopwatch:
    def __init__(self) -> None:
        self._start = self._end = perf_counter()

    def stop(self) -> None:
        self._end = perf_counter()

    def seconds(self) -> float:
        return self._end - self._start

    result = seconds


class Device(abc.ABC):
    """Memory and BLAS apart from the host's. Work goes to the current stream.

    Users hold arrays of ``array_type``, which report what is done with them. ``kernels``, ``blas`` and the
    copies take the plain *raw* arrays behind those: CuPy's own, or numpy's on the simulated device.
    """

    name: str
    description: str
    works_apart: bool  # Its work goes on after the call has returned, so the host's clock cannot time it.
    reason = ""  # Why use_device chose this one.
    xp: Any  # The array module for users' arrays,
    kernels: Any  # and that for raw ones.
    blas: Blas
    pinned_type: type  # What owns the bytes of a page-locked host array.

    def __init__(self, array_type: type, *foreign_types: type) -> None:
        self.array_type = array_type
        _devices.update(dict.fromkeys((array_type, *foreign_types), self))

    @abc.abstractmethod
    def wrap(self, raw: Array) -> Array:
        """The array that users hold, over the same bytes."""

    def unwrap(self, array: Array) -> Array:
        return raw_of(array)

    def check_call(self, name: str, function: Callable[..., Any], args: Any, kwargs: Any) -> None:  # noqa: B027
        """Refuse a call of array code that ``kernels`` would accept and CuPy would not."""

    def run(self, name: str, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """Call a function of ``kernels``, with the result that CuPy would give."""
        return function(*args, **kwargs)

    # Memory

    @abc.abstractmethod
    def zeros(self, nbytes: int) -> Array:
        """New device memory that any stream may use at once."""

    @abc.abstractmethod
    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        """New raw memory, which the current stream must be the first to write."""

    def for_any_stream(self) -> contextlib.AbstractContextManager[object]:
        """A block for allocating, and nothing else, whose memory any stream may be the first to write."""
        return contextlib.nullcontext()

    @abc.abstractmethod
    def allocate_pinned(self, nbytes: int) -> Any:
        """An object of ``pinned_type``."""

    def host_zeros(self, nbytes: int, pinned: bool) -> np.ndarray:
        if not (pinned and nbytes):
            return np.zeros(nbytes, np.uint8)
        array: np.ndarray = np.ndarray(nbytes, np.uint8, self.allocate_pinned(nbytes))
        array.fill(0)
        return array

    def is_pinned(self, host: np.ndarray) -> bool:
        return isinstance(root_of(host).base, self.pinned_type)

    @abc.abstractmethod
    def checksum(self, raw: Array) -> int:
        """Of contiguous flat bytes."""

    # Copies

    @abc.abstractmethod
    def upload(self, target: Array, source: np.ndarray) -> None:
        """Copy to the device and wait for it."""

    @abc.abstractmethod
    def download(self, target: np.ndarray, source: Array) -> None:
        """Copy to the host and wait for it."""

    @abc.abstractmethod
    def start_copy(self, target: Array, source: Array) -> Callable[[], None]:
        """Queue a copy in either direction. Call the result before any work that must come after it."""

    # Time

    @abc.abstractmethod
    def new_stream(self) -> NativeStream:
        """A stream that is not ordered with the default one."""

    @abc.abstractmethod
    def default_stream(self) -> NativeStream: ...

    def hold(self, arrays: object) -> None:  # noqa: B027
        """Keep the arrays' memory from being reused until the current stream has done the work queued so far."""

    @abc.abstractmethod
    def stopwatch(self) -> Stopwatch:
        """Start timing the work given to the current stream from here on."""

    @abc.abstractmethod
    def synchronize(self) -> None:
        """Wait for the kernels of all streams, with no event."""

    @abc.abstractmethod
    def keep_host_busy(self, seconds: float) -> None:
        """Spend the time, where that tells something about the device."""

    def __repr__(self) -> str:
        return f"{self.description}: {self.reason}" if self.reason else self.description


def device_of(array: Array) -> Device | None:
    """The device that holds an array, or None for anything on the host."""
    return _devices.get(type(array))


def array_module(array: Array) -> Any:
    """numpy for a host array; for a device array, a module with CuPy's functions. For a raw array, its own."""
    device = device_of(array)
    if device is None:
        return np
    return device.xp if type(array) is device.array_type else device.kernels


def host_values(array: Array) -> np.ndarray:
    """A device array's values on the host, with no event. A host array passes through.

    Like ``checksum``, it sees what the kernels queued on any stream will have written.
    """
    if not (device := device_of(array)):
        return np.asarray(array)
    device.synchronize()
    raw = raw_of(array)
    return raw.copy() if isinstance(raw, np.ndarray) else raw.get()


def checksum(array: Array) -> int:
    """A number that changes with an array's contents, worked out where it lives."""
    if device := device_of(array):
        device.synchronize()
        return device.checksum(flat_bytes(device.kernels.ascontiguousarray(raw_of(array))))
    return zlib.crc32(flat_bytes(np.ascontiguousarray(array)))
