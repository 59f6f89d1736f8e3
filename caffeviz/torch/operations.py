"""What each of torch's operations is on a card: what it reads and writes, what it costs, and whether it waits."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import torch

from caffeviz.torch import private
from caffeviz.torch.memory import dtype_name, is_on_device, tensors_in

# These launch nothing, although their schemas do not call them views.
_RENAMING = ("_unsafe_view", "unsafe_split", "unsafe_split_with_sizes", "set_", "is_same_size", "is_set_to")
_ALLOCATING = ("empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided")
_RESIZING = ("resize_", "resize_as_")
_OVERWRITING = ("copy_", "fill_", "zero_", "normal_", "uniform_", "bernoulli_", "random_", "_foreach_zero_")
_INDEXING = ("index", "index_put", "index_put_", "_index_put_impl_")
_GATHERING = ("index", "embedding", "index_select", "gather", "take", "nll_loss_forward")
# These fetch a solver's status. Torch's tags name the other operations that wait.
_CHECKING = ("_linalg_check_errors", "_linalg_svd", "_linalg_eigh", "linalg_eig")
# These fetch one of their arguments if it is on the device, to check it or to pass it on as a number.
_FETCHED = {"normal": "std"} | dict.fromkeys(
    ("masked_fill", "masked_fill_", "index_fill", "index_fill_"), "value"
)
_VALUE_TAGS = (torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output)
# In half precision, these are slow on the CPU, or it does not have them.
_WIDENED = (
    *("mm", "addmm", "bmm", "baddbmm", "convolution", "convolution_backward"),
    *("avg_pool3d", "avg_pool3d_backward", "_upsample_bilinear2d_aa", "_upsample_bilinear2d_aa_backward"),
)


class Operation:
    def __init__(self, function: Any) -> None:
        self.function, self.name = function, function.overloadpacket.__name__
        name, tags, schema = self.name, function.tags, private.schema(function)
        self._names = [argument.name for argument in schema.arguments]
        self._written = {
            each.name for each in schema.arguments if each.alias_info and each.alias_info.is_write
        }
        self.is_bookkeeping = function.namespace in ("profiler", "prim")
        self.is_composite = not self.is_bookkeeping and private.is_composite(function)
        self.resizes = name in _RESIZING
        self.is_view = (
            function.is_view or torch.Tag.inplace_view in tags or name in _RENAMING
        ) and not self.resizes
        self.launches = not (self.is_view or self.resizes or name in _ALLOCATING)
        self.takes_device = "device" in self._names
        copies_size = name == "_to_copy" or name.endswith("_like")
        self.takes_size = (self.takes_device and not copies_size) or name == "repeat"
        self.reads_inputs = not (name.endswith("_like") or name.startswith("new_"))
        self.overwrites = name in _OVERWRITING
        self.indexes, self.gathers = name in _INDEXING, name in _GATHERING
        self.is_random = torch.Tag.nondeterministic_seeded in tags
        self.returns = bool(schema.returns)
        self.is_widened = name in _WIDENED and not schema.overload_name
        self.in_place = bool(self._written)
        self._needs_values = name in _CHECKING or any(tag in tags for tag in _VALUE_TAGS)
        self._flops = private.flop_formulas.get(function.overloadpacket)

    def named_tensors(self, args: Any, kwargs: dict[str, Any]) -> Iterator[tuple[str, torch.Tensor, bool]]:
        """Each tensor among the arguments, with the argument's name and whether it is written."""
        for name, value in (*zip(self._names, args, strict=False), *kwargs.items()):
            for tensor in tensors_in((value,)):
                yield name, tensor, name in self._written

    def written(self, args: Any, kwargs: dict[str, Any]) -> list[torch.Tensor]:
        if not self.in_place:
            return []
        return [tensor for _, tensor, is_written in self.named_tensors(args, kwargs) if is_written]

    def needs_values(self, args: Any, kwargs: dict[str, Any]) -> bool:
        """Whether the host must see values to know the result, or its size."""
        if self.indexes:
            return self.name == "index" and any(map(is_mask, tensors_in(args[1])))
        return self._needs_values and kwargs.get("output_size") is None

    def waits(self, args: Any, kwargs: dict[str, Any]) -> bool:
        if fetched := _FETCHED.get(self.name):
            return any(
                name == fetched and is_on_device(each) for name, each, _ in self.named_tensors(args, kwargs)
            )
        return self.needs_values(args, kwargs)

    def flops(self, args: Any, kwargs: dict[str, Any], result: Any) -> int:
        """Of matrix products and convolutions. The time of all else is that of its memory traffic."""
        if not self._flops or any(each.is_nested for each in tensors_in(args)):
            return 0
        if self.name in ("mm", "addmm", "bmm", "baddbmm"):  # The commonest, and torch's formulas are slow.
            return 2 * result.numel() * args[self.name in ("addmm", "baddbmm")].shape[-1]
        return int(self._flops(*args, **kwargs, out_val=result))


operation_of = functools.cache(Operation)


def is_mask(index: torch.Tensor) -> bool:
    return index.dtype in (torch.bool, torch.uint8)


def product_dtype(dtype: torch.dtype, cudnn: str = "") -> str:
    """What a matrix product is priced by, or cuDNN's "conv" or "rnn". Those use TF32 unless told not to."""
    if dtype != torch.float32:
        return dtype_name(dtype)
    library: Any = torch.backends.cudnn if cudnn else torch.backends.cuda.matmul
    if hasattr(torch.backends, "fp32_precision"):
        allowed = (getattr(library, cudnn) if cudnn else library).fp32_precision == "tf32"
    else:
        allowed = library.allow_tf32
    return "tf32" if allowed else "float32"
