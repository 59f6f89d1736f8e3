"""Copies between host and device. Every byte that crosses goes through ``copy``."""

from __future__ import annotations

import contextlib
import functools
from typing import Any

import numpy as np

from caffeviz.device.base import Device, device_of
from caffeviz.device.choice import current_device
from caffeviz.device.stream import PendingCopy, Stream, current_stream, require_stream
from caffeviz.reporting import copies
from caffeviz.reporting.watched import WatchedArray, watched
from caffeviz.reporting.work import report_allocation
from caffeviz.trace.events import DIRECTIONS, Direction
from caffeviz.trace.hooks import listeners
from caffeviz.util.arrays import Array, raw_of, unmasked


def copy(source: Array, target: Array, stream: Stream | None = None, cause: str = "") -> None:
    """Copy between arrays of one shape and type, on any sides, as cudaMemcpy does.

    With a stream it is cudaMemcpyAsync. ``cause`` names an explicit copy; a SyncedMemory's own have none.
    """
    if stream:
        with stream:
            _copy(source, target, cause, blocking=False)
    else:
        _copy(source, target, cause, blocking=not (device_of(source) and device_of(target)))


def _copy(source: Array, target: Array, cause: str, blocking: bool) -> None:
    direction = DIRECTIONS["gpu" if device_of(source) else "cpu", "gpu" if device_of(target) else "cpu"]
    device = device_of(source) or device_of(target)
    source, target = raw_of(source), raw_of(target)
    pinned = False
    if device and direction != "d2d":
        pinned = device.is_pinned(source if direction == "h2d" else target)
    move = functools.partial(_move, source, target, direction, device, blocking, pinned)
    if listeners:
        stream = current_stream(device) if device else None
        copies.report_copy(move, source, target, direction, cause, stream, blocking, pinned)
    else:
        move()


def _move(
    source: Array, target: Array, direction: Direction, device: Device | None, blocking: bool, pinned: bool
) -> PendingCopy | None:
    if device is None:
        target[...] = source
        return None
    stream = current_stream(device)
    if direction == "d2d":
        stream.launch(device.kernels.copyto, target, source)
    elif direction == "d2h" and (blocking or not pinned):  # CUDA cannot fill pageable memory by itself.
        stream.launch(device.download, target, source)
    elif blocking:
        stream.launch(device.upload, target, source)
    else:
        return stream.start_copy(target, source, is_upload=direction == "h2d")
    return None


def require_device_type(dtype: np.dtype[Any], what: str) -> None:
    if dtype.itemsize > (16 if dtype.kind == "c" else 8) and dtype.kind in "fc":
        raise TypeError(f"{what}: a GPU has no {dtype}; its widest types are float64 and complex128")


def _numbers(values: Any, what: str) -> np.ndarray:
    array = unmasked(values, what)
    if array.dtype.kind not in "biufc":
        raise TypeError(f"{what} needs numbers, not {array.dtype}")
    require_device_type(array.dtype, what)
    return np.asarray(array, array.dtype.newbyteorder("="), order="C")


def _pinned_zeros(device: Device, like: Array, cause: str) -> np.ndarray:
    locked = device.host_zeros(like.nbytes, pinned=True).view(like.dtype).reshape(like.shape)
    report_allocation(locked, "cpu", cause)
    return locked


def pinned(array: Any) -> np.ndarray:
    """A copy of a host array in page-locked memory, which the device can read and write by itself."""
    values = _numbers(array, "pinned")
    locked = _pinned_zeros(current_device(), values, "pinned")
    np.copyto(locked, array if type(array) is WatchedArray else values)  # Which tells of being read.
    return watched(locked)


def upload(device: Device, values: Any, cause: str, stream: Stream | None = None, out: Array = None) -> Array:
    """Copy host values to ``out``, or to a new device array."""
    if stream is not None:
        require_stream(stream, device, cause)
    source = _numbers(values, cause)
    if out is None:
        with stream or contextlib.nullcontext():
            out = device.wrap(device.empty(source.shape, source.dtype))
        if listeners:
            report_allocation(raw_of(out), "gpu", cause)
    elif not device_of(out):
        raise TypeError(f"{cause} writes to a device array, not to {type(out).__name__}")
    _check_target(out, source, cause)
    copy(source, out, stream, cause)
    return out


def download(
    device: Device, array: Array, cause: str, stream: Stream | None = None, out: np.ndarray | None = None
) -> np.ndarray:
    """Copy a device array to ``out``, or to a new host array, which is pinned if there is a stream."""
    if stream is not None:
        require_stream(stream, device, cause)
    is_new = out is None
    if out is None:
        out = _pinned_zeros(device, array, cause) if stream else np.empty(array.shape, array.dtype)
    elif not isinstance(out, np.ndarray):
        raise TypeError(f"{cause} writes to a numpy array, not to {type(out).__name__}")
    _check_target(out, array, cause)
    copy(array, np.asarray(out), stream, cause)
    return copies.downloaded(out, is_new, stream is not None)


def _check_target(target: Array, source: Array, what: str) -> None:
    if target.dtype != source.dtype:
        raise TypeError(
            f"{what} does not convert: the source holds {source.dtype}, the target {target.dtype}"
        )
    if target.shape != source.shape:
        raise ValueError(f"{what} needs one shape: the source has {source.shape}, the target {target.shape}")
    if not (target.flags.c_contiguous or target.flags.f_contiguous):
        raise RuntimeError(f"{what} cannot write to an array that is not contiguous")
    if not getattr(target.flags, "writeable", True):
        raise ValueError(f"{what} cannot write to a read-only array; use a mutable_ accessor")


def to_device(array: Any, *, stream: Stream | None = None, out: Array = None) -> Array:
    """A copy of a host array in device memory, in ``out`` if that is given. A device array passes through.

    With a stream it returns at once if the array is ``pinned``; wait for the stream before using the result.
    """
    if device_of(array):
        if out is not None:
            raise TypeError("to_device with out= needs a host array, and this one is on the device already")
        return array
    return upload(device_of(out) or current_device(), array, "to_device", stream, out)


def to_host(array: Array, *, stream: Stream | None = None, out: np.ndarray | None = None) -> np.ndarray:
    """A copy of a device array in host memory, in ``out`` if that is given. A host array passes through.

    With a stream it returns at once, unless ``out`` is pageable; wait for the stream before reading it.
    """
    if device := device_of(array):
        return download(device, array, "to_host", stream, out)
    if out is not None:
        raise TypeError("to_host with out= needs a device array, and this one is on the host already")
    host = np.asanyarray(array)
    if host.dtype.hasobject:
        raise TypeError(f"to_host needs an array, not {type(array).__name__}")
    return host
