"""The public math functions: a call's arguments are checked against the declaration, then its body runs."""

from __future__ import annotations

import functools
import inspect
import math
import typing
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numpy import ndarray

from caffeviz.device.base import Device, device_of
from caffeviz.device.choice import require_same
from caffeviz.device.stream import current_stream
from caffeviz.math.declarations import BYTES, Use, declarations, declared_arguments
from caffeviz.reporting.operands import Argument, Used, argument
from caffeviz.reporting.watched import plain
from caffeviz.reporting.work import report_call
from caffeviz.trace.events import Side
from caffeviz.trace.hooks import listeners
from caffeviz.util.arrays import Array, address, flat_bytes, overlap, raw_of, unmasked


@dataclass(slots=True)
class _Plan:
    """What follows from a call's numbers, before any buffer has been looked at."""

    numbers: dict[str, Any]
    buffers: list[tuple[int, tuple[int, ...], Argument]]  # The position, shape and use of each.
    work: Callable[..., Any]
    flops: int


class Function:
    """One body under one public name. With no ``side`` its buffers may be on either, and are not made raw."""

    def __init__(self, body: Callable[..., Any], name: str, side: Side | None) -> None:
        self.body, self.name, self.side = body, name, side
        self.declared = declarations[body]
        self.types = self.declared.types
        self.signature = inspect.signature(body)
        arguments = declared_arguments(body)
        self.arity = len(arguments)
        self.scalars = [(at, arg, kind, how) for at, arg, kind, how in arguments if not isinstance(how, Use)]
        self.buffers = [(at, arg, how) for at, arg, _, how in arguments if isinstance(how, Use)]
        result = typing.get_type_hints(body)["return"]
        self.result: type | None = None if result is type(None) else result
        self.plan = functools.lru_cache(256)(self._plan)  # A loop repeats its numbers.

    def _plan(self, *values: Any) -> _Plan:
        numbers = {}
        for (_, arg, _, check), value in zip(self.scalars, values, strict=True):
            numbers[arg] = check(self.name, arg, value)
        shapes = self.declared.shapes(*values) if self.declared.shapes else {}
        blends = bool(numbers.get("beta"))  # Then the output is read as well.
        buffers = []
        for at, arg, (reads, writes) in self.buffers:
            shape = shapes[arg] if shapes else (numbers["n"],)
            name = arg.upper() if len(shape) == 2 else arg  # As in BLAS, a matrix is called by a capital.
            buffers.append((at, shape, argument(name, self.side or "cpu", reads or blends, writes)))
        is_empty = buffers and 0 in buffers[-1][1]  # Then there is nothing to do, and a sum is 0.
        work = (lambda *_: self.result and self.result()) if is_empty else self.body
        return _Plan(numbers, buffers, work, self.declared.flops(*values))

    def call(self, args: list[Any]) -> Any:
        """Check the arguments, put what the body needs in their places, and run it."""
        plan = self.plan(*self._numbers(args))
        device = None
        used: list[Used] = []
        for at, shape, use in plan.buffers:  # Inputs first.
            raw = plain(args[at])
            if type(raw) is not ndarray or use.side == "gpu":  # Anything but a plain array on the host.
                raw, use, device = self._placed(raw, use, device)
            raw = self._checked(raw, shape, use, used)
            used.append((use, raw))
            args[at] = device.wrap(raw) if device and not self.side and use.side == "gpu" else raw

        work, stream, blocking = plan.work, None, True
        if device:
            stream = current_stream(device)
            if self.side:
                work, blocking = functools.partial(stream.launch, work), self.result is not None
            else:
                blocking = any(use.side == "cpu" for use, _ in used)
        if not listeners:
            return work(*args)
        dtype = self.types[used[0][1].dtype] if used else ""
        return report_call(work, args, used, stream, blocking, self.name, dtype, plan.numbers, plan.flops)

    def _numbers(self, args: list[Any]) -> list[Any]:
        """The arguments that are no buffers, as plain Python numbers. Only those can stand for a plan."""
        values = []
        for at, arg, kind, check in self.scalars:
            if type(args[at]) is not kind:
                args[at] = check(self.name, arg, args[at])
            values.append(args[at])
        return values

    def _checked(self, raw: Array, shape: tuple[int, ...], use: Argument, before: list[Used]) -> Array:
        """One buffer in the shape that the call needs, if it can serve beside those before it."""
        flags, is_numpy = raw.flags, type(raw) is ndarray  # CuPy's arrays are all aligned and writeable.
        if not flags.c_contiguous or (is_numpy and not flags.aligned):
            raise self._scattered(use.name, raw)
        if self.types is BYTES and not raw.dtype.hasobject:
            raw = flat_bytes(raw)
        if raw.dtype != before[0][1].dtype if before else raw.dtype not in self.types:
            raise self._mistyped(use.name, raw, before)
        if raw.shape != shape:
            raw = self._cut(use.name, raw, shape)
        if use.writes:
            if is_numpy and not flags.writeable:
                raise ValueError(
                    f"{self.name}: {use.name} is read-only, but this call writes it; use a mutable_ accessor"
                )
            for other_use, other in before:
                if overlap(raw, other):
                    self._require_in_place(use.name, raw, other_use.name, other)
        return raw

    def bound(self, given: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, ...]:
        try:
            return self.signature.bind(*given, **named).args
        except TypeError as error:
            raise TypeError(f"{self.name}({', '.join(self.signature.parameters)}): {error}") from None

    def _placed(
        self, array: Any, use: Argument, others: Device | None
    ) -> tuple[Array, Argument, Device | None]:
        """The raw array, its use where it lies, and the call's device so far, if it can be used there."""
        device = device_of(array)
        if device and self.side != "cpu":
            if others and others is not device:
                require_same(others, device, f"{self.name}: {use.name.lower()}")
            return (
                raw_of(array),
                use if self.side else argument(use.name, "gpu", use.reads, use.writes),
                device,
            )
        what = f"{self.name}: {use.name.lower()}"
        if device:
            fix = "cpu_data() or cpu_diff() (mutable_ for an output), or to_host(array)"
            raise TypeError(f"{what} is in device memory, but this call runs on the host; use {fix}")
        if not isinstance(array, ndarray):
            hint = "; pass its cpu_data(), gpu_data() or a mutable accessor" if hasattr(array, "peek") else ""
            raise TypeError(f"{what} must be an array, not {type(array).__name__}{hint}")
        if self.side == "gpu":
            fix = "gpu_data() or gpu_diff() (mutable_ for an output), or to_device(array)"
            raise TypeError(f"{what} is in host memory, but this call runs on the device; use {fix}")
        return unmasked(array, what), use, others

    def _scattered(self, arg: str, raw: Array) -> ValueError:
        return ValueError(
            f"{self.name}: {arg} is not contiguous and aligned (shape {raw.shape}, strides {raw.strides}); "
            "BLAS reads plain row-major memory, so copy it first, or use a transpose flag"
        )

    def _mistyped(self, arg: str, raw: Array, before: list[Used]) -> TypeError:
        if before:
            return TypeError(
                f"{self.name}: {arg} is {raw.dtype}, but {before[0][0].name} is {before[0][1].dtype}"
            )
        return TypeError(f"{self.name}: {arg} is {raw.dtype}, but must be {' or '.join(self.types.values())}")

    def _cut(self, arg: str, raw: Array, shape: tuple[int, ...]) -> Array:
        """The start of a buffer, in the shape that the call needs. Never a copy."""
        count = math.prod(shape)
        if raw.size < count:
            unit = "bytes" if self.types is BYTES else "elements"
            raise ValueError(f"{self.name}: {arg} has {raw.size} {unit}, but this call needs {count}")
        return (raw if raw.size == count else raw.ravel()[:count]).reshape(shape)

    def _require_in_place(self, arg: str, raw: Array, other_arg: str, other: Array) -> None:
        if not (self.declared.in_place and (raw is other or address(raw) == address(other))):
            raise ValueError(
                f"{self.name}: the output {arg} overlaps {other_arg}, so the result would be undefined"
            )


def expose(body: Callable[..., Any], name: str, side: Side | None) -> Callable[..., Any]:
    """One public name of a function that is written once for both sides."""
    function = Function(body, name, side)

    def public(*args: Any, **kwargs: Any) -> Any:
        if kwargs or len(args) != function.arity:
            args = function.bound(args, kwargs)
        return function.call([*args])

    public.__name__ = public.__qualname__ = name
    public.__module__, public.__doc__ = "caffeviz.math", body.__doc__
    public.__dict__["__signature__"] = function.signature
    return public


def both_sides(body: Callable[..., Any], cpu_name: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """The CPU name and its ``caffe_gpu_`` twin."""
    gpu_name = "caffe_gpu_" + cpu_name.removeprefix("caffe_").removeprefix("cpu_")
    return expose(body, cpu_name, "cpu"), expose(body, gpu_name, "gpu")
