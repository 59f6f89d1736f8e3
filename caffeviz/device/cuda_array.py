"""CUDA's array type, and how it hears of the work that CuPy's own functions and kernels do on it."""

from __future__ import annotations

import contextlib
import ctypes
import functools
from typing import Any

import cupy
import numpy as np

from caffeviz.device.array import DeviceArray, launch
from caffeviz.util.arrays import Array

_IMMUTABLE = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE


class CudaArray(DeviceArray, cupy.ndarray):
    """A CuPy array, so that CuPy's own functions and kernels take it. They tell it through the two hooks."""

    __slots__ = ()

    @property
    def _raw(self) -> Array:
        return cupy.ndarray.view(self, type=cupy.ndarray)

    def __cupy_override_elementwise_kernel__(self, kernel: Any, *args: Any, **kwargs: Any) -> Any:
        return launch(self._device, _name_of(kernel), kernel, args, kwargs)

    def __cupy_override_reduction_kernel__(self, kernel: Any, *args: Any) -> Any:
        return launch(self._device, _name_of(kernel), kernel, (self, *args), {})

    def get(self, stream: Any = None, *args: Any, **kwargs: Any) -> np.ndarray:
        if not isinstance(stream, cupy.cuda.Stream):
            return super().get(stream, *args, **kwargs)
        with stream:  # One of CuPy's own, which recordings take for the default stream.
            return super().get(None, *args, **kwargs)

    def set(self, arr: np.ndarray, stream: Any = None) -> None:
        if not isinstance(stream, cupy.cuda.Stream):
            return super().set(arr, stream)
        with stream:
            return super().set(arr)


def _name_of(kernel: Any) -> str:
    return kernel.name.removeprefix("cupy_")


def hear_elementwise_kernels() -> None:
    """Take over the calls of an ElementwiseKernel that have one of our arrays among their arguments.

    The hook above comes too late for these: by then CuPy has thrown away ``size``, ``stream`` and
    ``block_size``. A subclass would miss the kernels that CuPy's functions, such as ``cumsum``, have made.
    """
    call = cupy.ElementwiseKernel.__call__

    @functools.wraps(call)
    def heard(kernel: Any, *args: Any, **options: Any) -> Any:
        if CudaArray not in map(type, args):
            return call(kernel, *args, **options)

        def run(*inputs: Any, out: tuple[Any, ...], where: object = None) -> Any:
            return call(kernel, *inputs, *out, **options)

        # Its code may read the outputs that it is given, or skip some elements. To the recorder that is where=.
        outputs = args[kernel.nin :]
        named = {"out": outputs, "where": True} if outputs else {"out": ()}
        with options.pop("stream", None) or contextlib.nullcontext():
            return launch(CudaArray._device, _name_of(kernel), run, args[: kernel.nin], named)

    _replace_method(cupy.ElementwiseKernel, "__call__", heard)


def _replace_method(compiled: type, name: str, method: object) -> None:
    """``setattr`` on a compiled class, which CPython refuses while the class has its "immutable" flag."""
    # In a PyTypeObject, 19 pointer-sized fields lie between the object's header and tp_flags.
    offset = object.__basicsize__ + 19 * ctypes.sizeof(ctypes.c_void_p)
    flags = ctypes.c_ulong.from_address(id(compiled) + offset)
    if flags.value != compiled.__flags__:
        raise RuntimeError("this Python lays out its classes in a way that caffeviz does not know")
    was_set = flags.value & _IMMUTABLE
    flags.value &= ~_IMMUTABLE
    try:
        setattr(compiled, name, method)
    finally:
        flags.value |= was_set
