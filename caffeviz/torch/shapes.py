"""Results without arithmetic: their shapes come from torch's "meta" kernels, and their memory is never touched.

With ``values=False`` this stands in for every operation on the device, but for the cheap ones that programs
branch on: those on single numbers, and those that make small integer or boolean tensors from real values. On the
host it stands in for large random fills, which is how a model gets its first weights, and for all that follows
from values that are not real.
"""

from __future__ import annotations

import functools
import math
import mmap
import sys
from dataclasses import dataclass
from typing import Any

import torch

from caffeviz.torch import context, private
from caffeviz.torch.memory import CPU, is_real, map_tensors, tensors_in
from caffeviz.torch.operations import Operation

META = torch.device("meta")
_MOST_INTEGERS = 1 << 20
_LARGE_FILL = 1 << 16  # Values.
_MOST_HOST_VALUES = 1 << 28  # The system may refuse to allocate more, though nothing would touch them.
_LARGE_BLANK = 1 << 18  # Bytes.
_NO_RESERVE = 0x4000 if sys.platform == "linux" else 0  # Lets a mapping be larger than the computer's memory.


@dataclass(frozen=True, slots=True)
class Outline:
    """All of a tensor but its values."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype
    argument: int | None = None  # Which of the call's tensors it is, if it is no new one.

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        last = sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))
        return (last + 1) * self.dtype.itemsize if self.count else 0

    def blank(self) -> torch.Tensor:
        """A tensor of zeros. A large one takes address space only, until something writes to it."""
        if (nbytes := self.nbytes) < _LARGE_BLANK:
            return torch.empty_strided(self.shape, self.strides, dtype=self.dtype, device=CPU).zero_()
        if sys.platform == "win32":
            pages = mmap.mmap(-1, nbytes)
        else:
            pages = mmap.mmap(-1, nbytes, flags=mmap.MAP_PRIVATE | _NO_RESERVE)
        storage = torch.frombuffer(pages, dtype=torch.uint8).untyped_storage()
        return torch.empty(0, dtype=self.dtype, device=CPU).set_(storage, 0, self.shape, self.strides)


def outline(tensor: torch.Tensor, argument: int | None = None) -> Outline:
    return Outline(tuple(tensor.size()), tensor.stride(), tensor.dtype, argument)


def _frozen(value: Any) -> Any:
    """What decides the shapes of a call's results, as a key. 1 and 1.0 are equal, but give different types."""
    if isinstance(value, torch.Tensor):
        return outline(value)
    if isinstance(value, list | tuple):
        return list, tuple(map(_frozen, value))
    return type(value), value


def _thawed(value: Any) -> Any:
    if isinstance(value, Outline):
        return torch.empty_strided(value.shape, value.strides, dtype=value.dtype, device="meta")
    kind, content = value
    return list(map(_thawed, content)) if kind is list else content


@functools.lru_cache(4096)
def _predicted(function: Any, frozen: Any, names: tuple[str, ...], default_dtype: torch.dtype) -> Any:
    args, values = _thawed(frozen)
    places = {id(tensor): place for place, tensor in enumerate(tensors_in((args, values)))}
    result = function(*args, **dict(zip(names, values, strict=True)))
    if any(each.layout != torch.strided for each in tensors_in((result,))):
        raise NotImplementedError("a sparse tensor has no outline")
    return map_tensors(lambda tensor: outline(tensor, places.get(id(tensor))), result)


def predict(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """The call's result with an Outline for each tensor."""
    frozen = _frozen((args, tuple(kwargs.values())))
    return _predicted(function, frozen, tuple(kwargs), torch.get_default_dtype())


def predict_operation(
    operation: Operation, args: Any, kwargs: dict[str, Any], inputs: list[torch.Tensor]
) -> Any:
    """NotImplemented if only running it can tell."""
    if operation.needs_values(args, kwargs) or any(t.layout != torch.strided or t.is_nested for t in inputs):
        return NotImplemented
    if operation.name == "_pack_padded_sequence":  # Its lengths, which are on the host, decide the size.
        return NotImplemented
    if not operation.returns:
        return None
    try:
        return predict(
            operation.function, args, kwargs | {"device": "meta"} if operation.takes_device else kwargs
        )
    except NotImplementedError:
        return NotImplemented


def outlines_in(prediction: Any) -> list[Outline]:
    found: list[Outline] = []
    map_tensors(found.append, prediction, Outline)
    return found


def blanks(prediction: Any, inputs: list[torch.Tensor]) -> Any:
    def blank(outline: Outline) -> torch.Tensor:
        if outline.argument is None:
            return outline.blank()
        tensor: Any = inputs[outline.argument]
        return tensor if tensor.size() == outline.shape else tensor.set_(outline.blank())

    return map_tensors(blank, prediction, Outline)


def _is_checking_arguments() -> bool:
    """Whether a distribution asks. It would refuse zeros, as probabilities or as a scale."""
    return context.own_frame()[0].f_globals.get("__name__") == torch.distributions.Distribution.__module__


def run(
    operation: Operation, args: Any, kwargs: dict[str, Any], inputs: list[torch.Tensor], on_device: bool
) -> tuple[Any, bool]:
    """The result, and whether its values are real."""
    if kwargs.get("device") == META or any(tensor.is_meta for tensor in inputs):
        return operation.function(*args, **kwargs), True
    real = not operation.reads_inputs or all(map(is_real, inputs))
    prediction = NotImplemented
    if not real and operation.name in ("all", "_is_all_true") and _is_checking_arguments():
        return torch.ones((), dtype=torch.bool, device=CPU), False
    if operation.name == "empty" and not on_device and math.prod(args[0]) > _MOST_HOST_VALUES:
        return blanks(predict_operation(operation, args, kwargs, inputs), inputs), True
    if not operation.resizes and (on_device or not real or operation.is_random):
        prediction = predict_operation(operation, args, kwargs, inputs)
    if prediction is not NotImplemented:
        results = outlines_in(prediction) or list(map(outline, operation.written(args, kwargs)))
        largest = max((each.count for each in results), default=0)
        has_floats = any(each.dtype.is_floating_point or each.dtype.is_complex for each in results)
        if largest <= 1 and (real or all(tensor.numel() <= 1 for tensor in inputs)):
            is_cheap = True
        elif on_device:
            is_cheap = real and not has_floats and largest <= _MOST_INTEGERS
        else:
            is_cheap = real and (not has_floats or largest < _LARGE_FILL)
        if not is_cheap:
            return blanks(prediction, inputs), False
    return private.call_kernel(operation.function, args, kwargs, inputs), real
