"""Device arrays and their module, on both devices: each operation is a kernel or a copy, and is reported.

The work itself is done on the raw arrays, by CuPy or, on the simulated device, by numpy.
"""

from __future__ import annotations

import functools
import operator
import types
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from caffeviz.device.base import Device, device_of
from caffeviz.device.choice import require_same
from caffeviz.device.costs import cost_of
from caffeviz.device.placeholder import Placeholder, note, refuse
from caffeviz.device.stream import current_stream, require_stream
from caffeviz.device.transfer import download, to_device, upload
from caffeviz.reporting.effects import arrays_in, map_arrays
from caffeviz.reporting.work import report_array_code
from caffeviz.trace.hooks import listeners
from caffeviz.util.arrays import Array, basic_view, raw_of, unmasked

_TO_HOST = (
    "this array is in device memory, which host code cannot read. Use the blob's cpu_data() or cpu_diff() "
    "(mutable_cpu_data() or mutable_cpu_diff() to write), or caffeviz.to_host(array)"
)
MIXED = (
    "cannot mix a device array with a host {}. Use both on one side: cpu_data() or cpu_diff() gives the "
    "host's, and caffeviz.to_device(array) uploads"
)
_METHODS = [
    *("all", "any", "argmax", "argmin", "argpartition", "argsort", "astype", "choose", "clip", "compress"),
    *("conj", "conjugate", "copy", "cumprod", "cumsum", "diagonal", "dot", "fill", "flatten", "max", "mean"),
    *("min", "nonzero", "partition", "prod", "put", "ravel", "repeat", "reshape", "round", "searchsorted"),
    *("sort", "squeeze", "std", "sum", "swapaxes", "take", "trace", "transpose", "var"),
]
_VIEWS = ("diagonal", "squeeze", "swapaxes", "transpose")
# What host code makes of a device array's values. Each downloads them first.
_READS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np.ndarray, name) for name in ("item", "tolist", "tobytes", "tofile")},
    **{f"__{read.__name__}__": read for read in (bool, complex, float, format, int, repr, str)},
}
# Arguments that CuPy uploads if they come from the host: indices, and values to scatter.
_UPLOADED = {"take": (1,), "put": (1, 2), "at": (1,), "reduceat": (1,)}


def launch(device: Device, name: str, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Call a function of raw arrays with device arrays, on the current stream, and report it as a kernel."""
    if Placeholder in map(type, args):  # Inside a fused function.
        return note(name, args, kwargs)
    if places := _UPLOADED.get(name.rpartition(".")[2]):
        args = [_uploaded(device, arg, name) if at in places else arg for at, arg in enumerate(args)]
    device.check_call(name, function, args, kwargs)
    raws: list[Array] = []
    wrapped: dict[int, Array] = {}

    def unwrap(array: Array) -> Array:
        if (holder := device_of(array)) is not device:
            if isinstance(array, Placeholder):
                refuse(name)
            if holder is None:
                raise TypeError(MIXED.format("array"))
            require_same(device, holder, name)
        raws.append(raw := raw_of(array))
        wrapped[id(raw)] = array
        return raw

    args, kwargs, stream = map_arrays(unwrap, args), map_arrays(unwrap, kwargs), current_stream(device)
    work = functools.partial(stream.launch, device.run, name, function, args, kwargs)
    if listeners:
        result = report_array_code(
            work, name, raws, kwargs, stream, functools.partial(cost_of, name, args, kwargs)
        )
    else:
        result = work()
    return map_arrays(lambda raw: wrapped[id(raw)] if id(raw) in wrapped else device.wrap(raw), result)


def _uploaded(device: Device, value: Any, cause: str) -> Any:
    """The value with its host lists and arrays moved to the device. A tuple is an index of several parts."""
    if type(value) is tuple:
        return tuple(
            [_uploaded(device, list(each) if type(each) is tuple else each, cause) for each in value]
        )
    if not isinstance(value, list | range | np.ndarray):
        return value
    if any(map(device_of, arrays_in(value))):
        return device.xp.array(value)
    return upload(device, value if np.size(value) else np.asarray(value, np.intp), cause)


def _with_host_bounds(index: Any) -> Any:
    """The index with the device scalars that bound its slices downloaded."""
    if type(index) is tuple:
        return tuple(map(_with_host_bounds, index))
    if type(index) is slice and (device_of(index.start) or device_of(index.stop) or device_of(index.step)):
        return slice(*[int(end) if device_of(end) else end for end in (index.start, index.stop, index.step)])
    return index


class DeviceArray(NDArrayOperatorsMixin):
    """What the arrays of both devices share. A subclass adds the shape, the type and ``view``."""

    __slots__ = ()
    _device: ClassVar[Device]
    _raw: Array

    def get(
        self, stream: Any = None, order: Any = "C", out: np.ndarray | None = None, blocking: bool = True
    ) -> np.ndarray:
        """A copy on the host. Without ``blocking`` it is complete only once the stream has been waited for."""
        if out is None and order.upper() != "C":
            return np.asarray(self.get(stream), order=order)
        if stream is None and blocking:
            return download(self._device, self, "get", None, out)
        stream = current_stream(self._device) if stream is None else stream
        require_stream(stream, self._device, "get")
        with stream:
            return download(self._device, self, "get", None if blocking else stream, out)

    def set(self, arr: np.ndarray, stream: Any = None) -> None:
        """Fill from a host array of the same shape and type. With a stream, do not wait for it."""
        if not isinstance(arr, np.ndarray):
            raise TypeError(f"set needs a numpy array, not {type(arr).__name__}")
        upload(self._device, arr, "set", stream, self)

    def __array__(self, *args: object, **kwargs: object) -> np.ndarray:
        raise TypeError(_TO_HOST)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        function = getattr(self._device.xp, ufunc.__name__, None)
        if function is None:
            return NotImplemented
        if len(kwargs.get("out", ())) == 1:
            (kwargs["out"],) = kwargs["out"]
        return (function if method == "__call__" else getattr(function, method))(*args, **kwargs)

    def __array_function__(self, function: Callable[..., Any], types: object, args: Any, kwargs: Any) -> Any:
        module = self._device.xp
        for name in [*function.__module__.split(".")[1:], function.__name__]:
            module = getattr(module, name, None)
        return NotImplemented if module is None else module(*args, **kwargs)

    def __getitem__(self, index: Any) -> Array:
        index = _with_host_bounds(index)
        if (view := basic_view(self._raw, index)) is not None:
            return self._device.wrap(view)
        index = _uploaded(self._device, index, "index")
        return launch(self._device, "index", operator.getitem, (self, index), {})

    def __setitem__(self, index: Any, value: Any) -> None:
        index = _with_host_bounds(index)
        device, view = self._device, basic_view(self._raw, index)
        if isinstance(value, np.ndarray) and not value.ndim:
            value = unmasked(value, "a device array")[()]
        if view is not None:
            launch(device, "assign", operator.setitem, (device.wrap(view), ..., value), {})
            return
        if isinstance(value, list | tuple | range | np.ndarray):
            value = device.xp.asarray(value, self._raw.dtype)
        launch(device, "scatter", operator.setitem, (self, _uploaded(device, index, "index"), value), {})

    @property
    def real(self) -> Array:
        return self._device.wrap(self._raw.real)

    @real.setter
    def real(self, value: Any) -> None:
        self.real[...] = value

    @property
    def imag(self) -> Array:
        raw = self._raw
        return self._device.wrap(raw.imag) if raw.dtype.kind == "c" else self._device.xp.zeros_like(self)

    @imag.setter
    def imag(self, value: Any) -> None:
        if self._raw.dtype.kind != "c":
            raise TypeError(f"an array of {self._raw.dtype} has no imaginary part to set")
        self.imag[...] = value

    @property
    def flat(self) -> FlatIndexer:
        return FlatIndexer(self)

    def ptp(self, *args: Any, **kwargs: Any) -> Array:
        return self._device.xp.ptp(self, *args, **kwargs)

    def __len__(self) -> int:
        return len(self._raw)

    def __iter__(self) -> Iterator[Array]:
        return map(self.__getitem__, range(len(self)))

    def __copy__(self) -> Array:
        return launch(self._device, "copy", type(self._raw).copy, (self,), {})

    def __deepcopy__(self, memo: object) -> Array:
        return self.__copy__()

    def __reduce_ex__(self, protocol: object) -> Any:
        return to_device, (download(self._device, self, "pickle"),)


class FlatIndexer:
    """What ``array.flat`` gives: the elements in row-major order, by position or slice."""

    def __init__(self, array: Any) -> None:
        self.base = array

    def __len__(self) -> int:
        return self.base.size

    def __getitem__(self, index: Any) -> Array:
        return self.base.ravel()[index].copy()

    def __setitem__(self, index: Any, value: Any) -> None:
        def scatter(raw: Array, new: Any) -> None:
            raw.flat[index] = new

        if not (index is ... or isinstance(index, int | slice | np.integer)):
            raise IndexError(
                "on the device, flat sets a position or a slice; for a list of positions use put"
            )
        array = self.base
        if isinstance(value, list | tuple | np.ndarray):
            value = array._device.xp.asarray(value, array.dtype)
        launch(array._device, "scatter", scatter, (array, value), {})

    def copy(self) -> Array:
        return self.base.flatten()


def _method(name: str) -> Callable[..., Any]:
    def method(self: DeviceArray, *args: Any, **kwargs: Any) -> Any:
        raw = self._raw
        if name in _VIEWS or (name in ("reshape", "ravel") and raw.flags.c_contiguous and not kwargs):
            return self._device.wrap(getattr(raw, name)(*args, **kwargs))
        return launch(self._device, name, getattr(type(raw), name), (self, *args), kwargs)

    method.__name__, method.__doc__ = name, getattr(np.ndarray, name).__doc__
    return method


def _reader(name: str, read: Callable[..., Any]) -> Callable[..., Any]:
    cause = "print" if name in ("__format__", "__repr__", "__str__") else name.strip("_")

    def method(self: DeviceArray, *args: Any, **kwargs: Any) -> Any:
        return read(download(self._device, self, cause), *args, **kwargs)

    method.__name__ = name
    return method


for _name in _METHODS:
    setattr(DeviceArray, _name, _method(_name))
for _name, _read in _READS.items():
    setattr(DeviceArray, _name, _reader(_name, _read))


class DeviceModule:
    """The raw arrays' module, or a submodule, function or random generator of it, for device arrays."""

    def __init__(self, device: Device, target: Any, name: str = "") -> None:
        self._device, self._target, self._name = device, target, name

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        value = getattr(self._target, name)
        if isinstance(value, types.ModuleType):
            value = DeviceModule(self._device, value)
        elif callable(value) and (not isinstance(value, type) or name == "RandomState"):
            value = DeviceModule(
                self._device, value, f"{self._name}.{name}" if callable(self._target) else name
            )
        setattr(self, name, value)
        return value

    def __dir__(self) -> list[str]:
        return dir(self._target)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        result = launch(self._device, self._name, self._target, args, kwargs)
        return DeviceModule(self._device, result) if self._name in ("default_rng", "RandomState") else result

    def __repr__(self) -> str:
        return f"<{self._name or getattr(self._target, '__name__', 'generator')} for the {self._device.name} device>"


class ArrayModule(DeviceModule):
    """``xp``: the whole module, with the functions that take host values."""

    def __init__(self, device: Device, ndarray: type) -> None:
        super().__init__(device, device.kernels)
        self.ndarray = ndarray
        self.errstate = np.errstate  # CuPy lacks it. Kernels warn of nothing, so it only affects host code.

    def empty(self, *args: Any, **options: Any) -> Array:
        with self._device.for_any_stream():
            return launch(self._device, "empty", self._target.empty, args, options)

    def empty_like(self, *args: Any, **options: Any) -> Array:
        with self._device.for_any_stream():
            return launch(self._device, "empty_like", self._target.empty_like, args, options)

    def array(self, values: Any, dtype: Any = None, copy: bool = True, **options: Any) -> Array:
        """A device array of host values, which are uploaded, or of device arrays."""
        device = self._device
        if any(map(device_of, arrays_in(values))):
            convert = device.kernels.array if copy else device.kernels.asarray
            return launch(device, "array" if copy else "asarray", convert, (values, dtype), options)
        host = np.array(unmasked(values, "a device array"), dtype, copy=None, **options)
        return upload(device, host, "array" if copy else "asarray")

    def asarray(self, values: Any, dtype: Any = None, **options: Any) -> Array:
        return self.array(values, dtype, copy=False, **options)

    asanyarray = asarray

    def asnumpy(self, values: Any, *args: Any, **options: Any) -> np.ndarray:
        if not device_of(values):
            return np.asarray(values)
        return self._device.wrap(raw_of(values)).get(*args, **options)
