"""SyncedMemory: one run of bytes with a copy on the host and one on the device, moved only when needed.

Read it beside Caffe's ``syncedmem.cpp``. The decorators tell hooks and recordings; they change nothing.
"""

from __future__ import annotations

import operator
from typing import NoReturn

import numpy as np

from caffeviz.device import Device, Stream, current_device, get_mode
from caffeviz.device.memory import adoptable_bytes, read_only
from caffeviz.device.stream import require_stream
from caffeviz.device.transfer import copy
from caffeviz.head import HEAD_AT_CPU, HEAD_AT_GPU, SYNCED, UNINITIALIZED, SyncedHead
from caffeviz.reporting.instrument import identify_memory, traced_access, traced_allocation, traced_peek
from caffeviz.trace.events import Side
from caffeviz.util.arrays import Array


class SyncedMemory:
    """``size`` bytes, allocated and zeroed on each side at first use.

    The ``head`` says where the newest values are. A const accessor brings its side up to date; a mutable
    one also declares the other side stale.
    """

    def __init__(self, size: int = 0, *, device: Device | None = None) -> None:
        self._size = operator.index(size)
        if self._size < 0:
            raise ValueError(f"a SyncedMemory cannot have a negative size: {size}")
        self._head = UNINITIALIZED
        self._cpu: Array = None
        self._gpu: Array = None
        self._own_cpu = self._own_gpu = False
        self.device = device or current_device()
        self._identity = identify_memory(self)

    @property
    def head(self) -> SyncedHead:
        return self._head

    @property
    def size(self) -> int:
        return self._size

    def _to_cpu(self) -> None:
        """Make the host's copy current."""
        if self._head is UNINITIALIZED:
            self._allocate_cpu()
            self._head = HEAD_AT_CPU
        elif self._head is HEAD_AT_GPU:
            if self._cpu is None:
                self._allocate_cpu()
            copy(self._gpu, self._cpu)  # device to host
            self._head = SYNCED
        else:
            pass  # HEAD_AT_CPU or SYNCED: already current

    def _to_gpu(self) -> None:
        """Make the device's copy current."""
        if self._head is UNINITIALIZED:
            self._allocate_gpu()
            self._head = HEAD_AT_GPU
        elif self._head is HEAD_AT_CPU:
            if self._gpu is None:
                self._allocate_gpu()
            copy(self._cpu, self._gpu)  # host to device
            self._head = SYNCED
        else:
            pass  # HEAD_AT_GPU or SYNCED: already current

    @traced_access("cpu", "read")
    def cpu_data(self) -> np.ndarray:
        """The host's copy, to read."""
        self._to_cpu()
        return read_only(self._cpu)

    @traced_access("gpu", "read")
    def gpu_data(self) -> Array:
        """The device's copy, to read."""
        self._to_gpu()
        return read_only(self._gpu)

    @traced_access("cpu", "write")
    def mutable_cpu_data(self) -> np.ndarray:
        """The host's copy, to write. The device's is stale from here on, written or not."""
        self._to_cpu()
        self._head = HEAD_AT_CPU
        return self._cpu

    @traced_access("gpu", "write")
    def mutable_gpu_data(self) -> Array:
        """The device's copy, to write. The host's is stale from here on, written or not."""
        self._to_gpu()
        self._head = HEAD_AT_GPU
        return self._gpu

    @traced_access("cpu", "adopt")
    def set_cpu_data(self, data: np.ndarray) -> None:
        """Use the caller's host array as the host's copy, without copying it, and keep it alive."""
        self._cpu = adoptable_bytes(data, "cpu", self.device, self._size)
        self._own_cpu = False
        self._head = HEAD_AT_CPU

    @traced_access("gpu", "adopt")
    def set_gpu_data(self, data: Array) -> None:
        """Use the caller's device array as the device's copy, without copying it, and keep it alive."""
        self._gpu = adoptable_bytes(data, "gpu", self.device, self._size)
        self._own_gpu = False
        self._head = HEAD_AT_GPU

    @traced_access("gpu", "push")
    def async_gpu_push(self, stream: Stream) -> None:
        """Start the upload and return at once. Wait for the stream before using the device's copy."""
        require_stream(stream, self.device, "async_gpu_push")
        if self._head is not HEAD_AT_CPU:
            raise RuntimeError(f"async_gpu_push needs HEAD_AT_CPU, but the head is {self._head}")
        if self._gpu is None:
            self._allocate_gpu()
        copy(self._cpu, self._gpu, stream)  # host to device, some time later
        self._head = SYNCED

    @traced_allocation("cpu")
    def _allocate_cpu(self) -> None:
        self._cpu = self.device.host_zeros(self._size, pinned=get_mode() == "gpu")
        self._own_cpu = True

    @traced_allocation("gpu")
    def _allocate_gpu(self) -> None:
        self._gpu = self.device.zeros(self._size)
        self._own_gpu = True

    # Looking, which Caffe does not offer. None of it moves the head.

    @traced_peek
    def peek(self, side: Side | None = None) -> Array | None:
        """What a side holds now, stale or not; by default a current side. None if it is not allocated."""
        if side not in ("cpu", "gpu", None):
            raise ValueError(f"side is 'cpu' or 'gpu', not {side!r}")
        on_device = side == "gpu" or (side is None and self._head is HEAD_AT_GPU)
        buffer = self._gpu if on_device else self._cpu
        return None if buffer is None else read_only(buffer)

    @property
    def id(self) -> int:
        """The number by which events know this memory."""
        return self._identity.id

    def owns(self, side: Side) -> bool:
        """Whether this memory allocated that side itself, as opposed to adopting it or lacking it."""
        return self._own_cpu if side == "cpu" else self._own_gpu

    @property
    def pinned(self) -> bool:
        """Whether the host's copy is page-locked, which it is if it was allocated in GPU mode."""
        return self._cpu is not None and self.device.is_pinned(self._cpu)

    def describe_sides(self) -> str:
        """Such as ``host current (adopted), device stale``."""

        def state(side: Side, buffer: Array) -> str:
            if buffer is None:
                return "absent"
            freshness = "current" if self._head.is_current(side) else "stale"
            return freshness if self.owns(side) else f"{freshness} (adopted)"

        return f"host {state('cpu', self._cpu)}, device {state('gpu', self._gpu)}"

    def __repr__(self) -> str:
        return f"SyncedMemory({self._size}): {self._head}, {self.describe_sides()}"

    def __reduce_ex__(self, protocol: object) -> NoReturn:
        raise TypeError(
            "a SyncedMemory cannot be copied or pickled: two owners would disagree about its head"
        )
