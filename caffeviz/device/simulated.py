"""A device for machines without one: memory of its own, kept in numpy arrays that host code cannot reach.

Kernels are done by the time their call returns. Only asynchronous copies wait; see ``stream.py``.
"""

from __future__ import annotations

import weakref
import zlib
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from caffeviz.device import simulated_array
from caffeviz.device.array import ArrayModule
from caffeviz.device.base import Device, HostStopwatch
from caffeviz.device.host_blas import HOST_BLAS
from caffeviz.device.simulated_array import SimulatedArray
from caffeviz.util.arrays import root_of


class PageLocked(bytearray):
    """Host bytes that count as pinned."""


class IdleStream:
    """A stream, and an event on it, with no work left by the time anyone asks."""

    def __enter__(self) -> IdleStream:
        return self

    def __exit__(self, *_: object) -> None: ...

    def record(self) -> IdleStream:
        return self

    def wait_event(self, event: IdleStream) -> None: ...

    def synchronize(self) -> None: ...


def _weakly(raw: np.ndarray) -> Callable[[], np.ndarray | None]:
    """A function that gives the same view for as long as something else keeps its bytes alive."""
    root, layout = weakref.ref(root_of(raw)), raw.__array_interface__

    def view() -> np.ndarray | None:
        owner = root()
        return None if owner is None else np.asarray(SimpleNamespace(__array_interface__=layout, base=owner))

    return view


class SimulatedDevice(Device):
    name = "simulated"
    description = "simulated device"
    works_apart = False
    kernels = np
    blas = HOST_BLAS
    pinned_type = PageLocked
    check_call = staticmethod(simulated_array.check_call)
    run = staticmethod(simulated_array.run)

    def __init__(self) -> None:
        super().__init__(SimulatedArray)
        SimulatedArray._device = self
        self.xp = ArrayModule(self, SimulatedArray)

    def wrap(self, raw: np.ndarray) -> SimulatedArray:
        return SimulatedArray(raw)

    def zeros(self, nbytes: int) -> SimulatedArray:
        return SimulatedArray(np.zeros(nbytes, np.uint8))

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> np.ndarray:
        return np.zeros(shape, dtype)  # A missing wait then gives the same wrong values every time.

    def allocate_pinned(self, nbytes: int) -> PageLocked:
        return PageLocked(nbytes)

    def checksum(self, raw: np.ndarray) -> int:
        return zlib.crc32(raw.data)

    def upload(self, target: np.ndarray, source: np.ndarray) -> None:
        target[...] = source

    download = upload

    def start_copy(self, target: np.ndarray, source: np.ndarray) -> Callable[[], None]:
        """The device's array may be dropped meanwhile, and is then released at once, as it is on CUDA."""
        if self.is_pinned(target):
            read, as_it_was = _weakly(source), source.copy()
            return lambda: self.download(target, as_it_was if (now := read()) is None else now)
        if not self.is_pinned(source):
            source = source.copy()  # CUDA first moves pageable bytes to a buffer of its own.
        written = _weakly(target)
        return lambda: None if (now := written()) is None else self.upload(now, source)

    def new_stream(self) -> IdleStream:
        return IdleStream()

    default_stream = new_stream

    def stopwatch(self) -> HostStopwatch:
        return HostStopwatch()

    def synchronize(self) -> None:
        """No kernel is ever under way."""

    def keep_host_busy(self, seconds: float) -> None:
        """Its times come from the model, so there is no need to wait."""
