"""The public math functions: a call's arguments are checked against the declaration, then its body runs."""

from __future__ import annotations

import functools
import inspect
import typing
from collections.abc import Callable
from typing import Any

import numpy as np

from caffeviz.arrays import Array, address, flat_bytes, overlap, raw_of, unmasked
from caffeviz.device.base import Device, device_of
from caffeviz.device.choice import require_same
from caffeviz.device.stream import current_stream
from caffeviz.math.declarations import BYTES, Use, declarations
from caffeviz.trace import reporting
from caffeviz.trace.events import Side
from caffeviz.trace.hooks import listeners
from caffeviz.trace.registry import Used


class Function:
    """One body under one public name. With no ``side`` its buffers may be on either, and are not made raw."""

    def __init__(self, body: Callable[..., Any], name: str, side: Side | None) -> None:
        self.body, self.name, self.side = body, name, side
        self.declared = declarations[body]
        self.signature = inspect.signature(body)
        hints = typing.get_type_hints(body, include_extras=True)
        roles = [(at, arg, hints[arg].__metadata__[0]) for at, arg in enumerate(self.signature.parameters)]
        self.scalars = [entry for entry in roles if not isinstance(entry[2], Use)]
        self.buffers = [entry for entry in roles if isinstance(entry[2], Use)]  # Inputs come first.
        self.arity = len(roles)
        self.result: type | None = None if hints["return"] is type(None) else hints["return"]

    def call(self, given: tuple[Any, ...], named: dict[str, Any]) -> Any:
        args = list(self._bound(given, named) if named or len(given) != self.arity else given)
        numbers = {}
        for at, arg, check in self.scalars:
            numbers[arg] = args[at] = check(self.name, arg, args[at])
        shapes = self.declared.shapes(*numbers.values()) if self.declared.shapes else None
        blends = bool(numbers.get("beta"))  # Then the output is read as well.
        device: Device | None = None
        used: list[Used] = []
        for at, arg, (reads, writes) in self.buffers:
            raw, holder = args[at], None
            if self.side == "gpu" or type(raw) is not np.ndarray:
                raw, holder = self._placed(arg, raw, device)
                device = holder or device
            if shapes:  # As in BLAS, a matrix is called by a capital.
                shape = shapes[arg]
                arg = arg.upper() if len(shape) == 2 else arg
            else:
                shape = (numbers["n"],)
            raw = self._fitted(arg, raw, shape, writes, used)
            used.append((arg, raw, "gpu" if holder else "cpu", reads or blends, writes))
            args[at] = holder.wrap(raw) if holder and not self.side else raw

        # With no elements there is nothing to do, and a sum is 0.
        work = self.body if not used or used[-1][1].size else lambda *_: self.result and self.result()
        stream = current_stream(device) if device else None
        if stream and self.side:
            work = functools.partial(stream.launch, work)
        if not listeners:
            return work(*args)
        dtype = self.declared.types[used[0][1].dtype] if used else ""
        flops = self.declared.flops(*numbers.values())
        blocking = not device or self.result is not None or any(use[2] == "cpu" for use in used)
        fields = (self.name, "gpu" if device else "cpu", dtype, numbers, flops)
        return reporting.report_call(work, args, used, stream, blocking, *fields)

    def _bound(self, given: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, ...]:
        try:
            return self.signature.bind(*given, **named).args
        except TypeError as error:
            raise TypeError(f"{self.name}({', '.join(self.signature.parameters)}): {error}") from None

    def _placed(self, arg: str, array: Any, others: Device | None) -> tuple[Array, Device | None]:
        """The raw array, and its device if it has one, provided that this call can use it there."""
        device, what = device_of(array), f"{self.name}: {arg}"
        if device is None and not isinstance(array, np.ndarray):
            hint = "; pass its cpu_data(), gpu_data() or a mutable accessor" if hasattr(array, "peek") else ""
            raise TypeError(f"{what} must be an array, not {type(array).__name__}{hint}")
        if self.side == "gpu" and not device:
            fix = "gpu_data() or gpu_diff() (mutable_ for an output), or to_device(array)"
            raise TypeError(f"{what} is in host memory, but this call runs on the device; use {fix}")
        if not device:
            return unmasked(array, what), None
        if self.side == "cpu":
            fix = "cpu_data() or cpu_diff() (mutable_ for an output), or to_host(array)"
            raise TypeError(f"{what} is in device memory, but this call runs on the host; use {fix}")
        require_same(others or device, device, what)
        return raw_of(array), device

    def _fitted(
        self, arg: str, raw: Array, shape: tuple[int, ...], writes: bool, before: list[Used]
    ) -> Array:
        """The start of a buffer, in the shape that the call needs. Never a copy."""
        flags, dtype, types, is_numpy = raw.flags, raw.dtype, self.declared.types, type(raw) is np.ndarray
        if not flags.c_contiguous or (is_numpy and not flags.aligned):
            raise ValueError(
                f"{self.name}: {arg} is not contiguous and aligned (shape {raw.shape}, strides {raw.strides}); "
                "BLAS reads plain row-major memory, so copy it first, or use a transpose flag"
            )
        if writes and is_numpy and not flags.writeable:
            raise ValueError(
                f"{self.name}: {arg} is read-only, but this call writes it; use a mutable_ accessor"
            )
        if types is BYTES and not dtype.hasobject:
            raw = flat_bytes(raw)
        elif before and dtype != before[0][1].dtype:
            raise TypeError(f"{self.name}: {arg} is {dtype}, but {before[0][0]} is {before[0][1].dtype}")
        elif not before and dtype not in types:
            raise TypeError(f"{self.name}: {arg} is {dtype}, but must be {' or '.join(types.values())}")
        if raw.shape != shape:
            count = shape[0] if len(shape) == 1 else shape[0] * shape[1]
            if raw.size < count:
                unit = "bytes" if types is BYTES else "elements"
                raise ValueError(f"{self.name}: {arg} has {raw.size} {unit}, but this call needs {count}")
            raw = (raw if raw.size == count else raw.ravel()[:count]).reshape(shape)
        if writes:
            for other in before:
                if overlap(raw, other[1]):
                    self._require_in_place(arg, raw, other[0], other[1])
        return raw

    def _require_in_place(self, arg: str, raw: Array, other_arg: str, other: Array) -> None:
        if not (self.declared.in_place and (raw is other or address(raw) == address(other))):
            raise ValueError(
                f"{self.name}: the output {arg} overlaps {other_arg}, so the result would be undefined"
            )


def expose(body: Callable[..., Any], name: str, side: Side | None) -> Callable[..., Any]:
    """One public name of a function that is written once for both sides."""
    function = Function(body, name, side)

    def public(*args: Any, **kwargs: Any) -> Any:
        return function.call(args, kwargs)

    public.__name__ = public.__qualname__ = name
    public.__module__, public.__doc__ = "caffeviz.math", body.__doc__
    public.__dict__["__signature__"] = function.signature
    return public


def both_sides(body: Callable[..., Any], cpu_name: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """The CPU name and its ``caffe_gpu_`` twin."""
    gpu_name = "caffe_gpu_" + cpu_name.removeprefix("caffe_").removeprefix("cpu_")
    return expose(body, cpu_name, "cpu"), expose(body, gpu_name, "gpu")
