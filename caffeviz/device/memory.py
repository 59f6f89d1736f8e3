"""The bytes of one side of a SyncedMemory: taking them from an outside array, and protecting them."""

from __future__ import annotations

from typing import Any

import numpy as np

from caffeviz.device.base import Device, device_of
from caffeviz.device.choice import require_same
from caffeviz.trace.events import PLACE, Side
from caffeviz.util.arrays import Array, flat_bytes, raw_of, unmasked


def read_only(buffer: Array) -> Array:
    """A view that refuses writes, as a const pointer would. CuPy has no such thing, so there it does not."""
    view = buffer.view()
    raw = raw_of(view)
    if isinstance(raw, np.ndarray):
        raw.setflags(write=False)
    return view


def adoptable_bytes(
    array: Array, side: Side, device: Device, nbytes: int, dtype: np.dtype[Any] | None = None
) -> Array:
    """The first ``nbytes`` of an outside array, if a memory can use them where they are."""
    what, holder = f"set_{side}_data", device_of(array)
    if not holder and not isinstance(array, np.ndarray):
        raise TypeError(f"{what} adopts an array, not {type(array).__name__}")
    if (side == "gpu") != bool(holder):
        fix = "set_cpu_data, or upload it with to_device" if side == "gpu" else "set_gpu_data, or to_host"
        raise TypeError(f"{what} needs an array in {PLACE[side]} memory; for this one use {fix}")
    if holder:
        require_same(device, holder, what)
    raw = raw_of(array) if holder else unmasked(array, what)
    if raw.dtype.hasobject or (dtype is not None and raw.dtype != dtype):
        needed = "numbers" if dtype is None else dtype
        raise TypeError(f"{what} does not convert: it needs {needed}, and the array holds {raw.dtype}")
    if raw.nbytes < nbytes:
        raise ValueError(f"{what} needs {nbytes} bytes, and the array of shape {raw.shape} has {raw.nbytes}")
    if not (raw.flags.c_contiguous and getattr(raw.flags, "aligned", True)):
        raise ValueError(f"{what} does not copy: the array must be C-contiguous and aligned")
    if not getattr(raw.flags, "writeable", True):
        raise ValueError(f"{what} needs an array that can be written, and this one is read-only")
    buffer = flat_bytes(raw)[:nbytes]
    return device.wrap(buffer) if holder else buffer
