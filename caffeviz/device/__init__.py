"""The "GPU": CUDA or a simulation behind one interface, and the CPU/GPU mode."""

from caffeviz.device.base import Device, array_module, checksum, device_of, host_values
from caffeviz.device.choice import current_device, get_mode, set_mode_cpu, set_mode_gpu, use_device
from caffeviz.device.stream import Stream, current_stream, host_work, synchronize
from caffeviz.device.transfer import pinned, to_device, to_host
from caffeviz.util.arrays import Array

__all__ = [
    "Array",
    "Device",
    "Stream",
    "array_module",
    "checksum",
    "current_device",
    "current_stream",
    "device_of",
    "get_mode",
    "host_values",
    "host_work",
    "pinned",
    "set_mode_cpu",
    "set_mode_gpu",
    "synchronize",
    "to_device",
    "to_host",
    "use_device",
]
