"""Which device new memory lives on, and Caffe's CPU/GPU mode. Both hold for the whole process."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
from collections.abc import Iterator

from caffeviz.device.base import Device
from caffeviz.trace.events import Side

_CHOICES = ("auto", "simulated", "cuda")
_current: Device | None = None
_mode: Side = "cpu"


def set_mode_cpu() -> None:
    """Make ``copy_from`` and nets work on the host. This is the default."""
    global _mode
    _mode = "cpu"


def set_mode_gpu() -> None:
    """Make ``copy_from`` and nets work on the device, and pin new host memory."""
    global _mode
    _mode = "gpu"


def get_mode() -> Side:
    """``"cpu"`` or ``"gpu"``."""
    return _mode


@functools.cache
def _open(name: str) -> Device:
    if name == "cuda":
        from caffeviz.device.cuda import CudaDevice

        return CudaDevice()
    from caffeviz.device.simulated import SimulatedDevice

    return SimulatedDevice()


def _require_driver() -> None:
    """Importing CuPy costs 180 MB, so a machine that cannot use it is spared that."""
    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        raise RuntimeError("there is no NVIDIA driver") from None


def use_device(name: str = "auto") -> Device:
    """Choose the device for memory made from now on, and return it. Its ``reason`` says why it was chosen."""
    global _current
    if name not in _CHOICES:
        raise ValueError(f"unknown device {name!r}; choose from {', '.join(_CHOICES)}")
    if name != "auto":
        device, reason = _open(name), "chosen by name"
    else:
        try:
            _require_driver()
            device, reason = _open("cuda"), "chosen because CUDA works here"
        except RuntimeError as error:
            device, reason = _open("simulated"), f"chosen because {error}"
    device.reason = reason
    _current = device
    return device


@contextlib.contextmanager
def using_device(name: str) -> Iterator[None]:
    """Make new memory on that device within the block, and leave the user's choice as it is."""
    global _current
    before = _current
    try:
        _current = _open(name)
        yield
    finally:
        _current = before


def current_device() -> Device:
    """The device in use. The first call chooses it as ``CAFFEVIZ_DEVICE`` says, by default ``auto``."""
    if _current:
        return _current
    name = os.environ.get("CAFFEVIZ_DEVICE", "").strip().lower() or "auto"
    if name not in _CHOICES:
        raise ValueError(f"CAFFEVIZ_DEVICE is {name!r}; choose from {', '.join(_CHOICES)}")
    return use_device(name)


def require_same(first: Device, second: Device, what: str) -> None:
    if first is not second:
        raise ValueError(
            f"{what} mixes the {first.name} and {second.name} devices. Memory stays on the device it was "
            "made for; move values through the host, as in Blob.from_array(old.cpu_data())"
        )
