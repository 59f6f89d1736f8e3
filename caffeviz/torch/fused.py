"""Calls that are one kernel on a card, but that the CPU puts together from several, with temporaries and waits.

Each function here takes the card, torch's function and its arguments, all of which are on the device.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from caffeviz.torch import context, private, shapes
from caffeviz.torch.device import Device
from caffeviz.torch.kernels import HALVES, in_float32
from caffeviz.torch.memory import CPU, Region, is_on_device, region, tensors_in, unseen
from caffeviz.torch.operations import product_dtype
from caffeviz.trace.buffers import Role

# In force while a backward pass computes its forward one again, of which a checkpoint's hooks must not hear.
_AS_THEY_ARE = torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda tensor: tensor)
_GATES = {"lstm": 4, "gru": 3, "rnn_tanh": 1, "rnn_relu": 1}


@dataclass
class _Kernel:
    device: Device
    name: str
    compute: Callable[..., Any]  # From the input tensors, on the CPU.
    outlines: list[shapes.Outline]  # Of the results, laid out as on a card.
    kept: int  # The bytes that it keeps for its backward pass, besides its inputs
    keeps_results: bool  # and perhaps its results.
    flops: int = 0
    backward_flops: int = 0
    dtype: str = "float32"

    def results(self, inputs: Any) -> list[Tensor]:
        if inputs[0].dtype in HALVES:
            return tensors_in((in_float32(self.compute, inputs, {}, inputs[0].dtype),))
        return tensors_in((self.compute(*inputs),))

    def book(self, name: str, reads: Any, writes: Any, flops: int, role: Role) -> None:
        regions: list[Region] = []
        for tensor in writes:
            if memory := self.device.place(tensor, context.in_layer(name), role):
                memory.real = self.device.values
                regions.append(region(tensor, memory))
        self.device.kernel(name, list(map(self.device.region_of, reads)), regions, flops, self.dtype)


class _Fused(torch.autograd.Function):
    """The backward pass computes the forward one again, with the same random numbers, and the card sees neither."""

    @staticmethod
    def forward(ctx: Any, kernel: _Kernel, trains: bool, *inputs: Tensor) -> tuple[Tensor, ...]:
        with unseen():
            ctx.kernel, ctx.count, ctx.random_state = kernel, len(inputs), torch.get_rng_state()
            if kernel.device.values:
                results = [
                    torch.empty_strided(each.shape, each.strides, dtype=each.dtype, device=CPU).copy_(values)
                    for each, values in zip(kernel.outlines, kernel.results(inputs), strict=True)
                ]
            else:
                results = [each.blank() for each in kernel.outlines]
            kept = [shapes.Outline((kernel.kept,), (1,), torch.uint8).blank()] if trains else []
            kernel.book(kernel.name, inputs, results + kept, kernel.flops, "activation")
        ctx.save_for_backward(*inputs, *kept, *(results if kernel.keeps_results else ()))
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *incoming: Tensor) -> tuple[Tensor | None, ...]:
        kernel, inputs, wanted = ctx.kernel, ctx.saved_tensors[: ctx.count], ctx.needs_input_grad[2:]
        has_graph = torch.is_grad_enabled()  # For a second derivative, which is then booked in pieces.
        with unseen():
            if kernel.device.values or has_graph:
                found = _gradients(kernel, ctx.random_state, inputs, incoming, wanted, has_graph)
            else:
                found = [_like(each).blank() for each, needed in zip(inputs, wanted, strict=True) if needed]
            reads = [*inputs, *filter(is_on_device, incoming)]
            kernel.book(f"{kernel.name}_backward", reads, found, kernel.backward_flops, "other")
        return None, None, *(found.pop(0) if needed else None for needed in wanted)


def _gradients(
    kernel: _Kernel, random_state: Tensor, inputs: Any, incoming: Any, wanted: Any, has_graph: bool
) -> list[Tensor]:
    with torch.enable_grad(), torch.random.fork_rng([]), _AS_THEY_ARE:
        torch.set_rng_state(random_state)
        inputs = [
            each.view_as(each) if has_graph else each.detach().requires_grad_(needed)
            for each, needed in zip(inputs, wanted, strict=True)
        ]
        sources = [each for each, needed in zip(inputs, wanted, strict=True) if needed]
        found = torch.autograd.grad(kernel.results(inputs), sources, incoming, create_graph=has_graph)
        return [torch.empty_like(source).copy_(each) for source, each in zip(sources, found, strict=True)]


def _like(tensor: Tensor) -> shapes.Outline:
    return shapes.outline(torch.empty_like(tensor, device="meta"))


def _new(shape: Any, dtype: torch.dtype) -> shapes.Outline:
    with unseen():
        return shapes.outline(torch.empty(shape, dtype=dtype, device="meta"))


def _apply(kernel: _Kernel, *inputs: Tensor) -> Any:
    return _Fused.apply(
        kernel, torch.is_grad_enabled() and any(each.requires_grad for each in inputs), *inputs
    )


def attention(
    device: Device,
    function: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    *args: Any,
    **kwargs: Any,
) -> Tensor:
    """It never holds the matrix of scores. For its backward pass it keeps one number for each query."""
    is_allowed = torch.backends.cuda.flash_sdp_enabled() or torch.backends.cuda.mem_efficient_sdp_enabled()
    inputs = query, key, value
    fits = all(each.dim() == 4 and each.dtype == query.dtype and len(each) == len(query) for each in inputs)
    if not (
        is_allowed and fits and query.dtype in (*HALVES, torch.float32) and query.shape[3] == key.shape[3]
    ):
        return function(*inputs, attn_mask, *args, **kwargs)

    def compute(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None) -> Tensor:
        # The program may have allowed only a kernel that the CPU does not have.
        with (
            contextlib.nullcontext()
            if torch.backends.cuda.math_sdp_enabled()
            else sdpa_kernel(SDPBackend.MATH)
        ):
            return function(query, key, value, mask, *args, **kwargs)

    (batch, heads, queries, depth), keys, width = query.shape, key.shape[2], value.shape[3]
    layout = (queries * heads * width, width, heads * width, 1)
    result = shapes.Outline((batch, heads, queries, width), layout, query.dtype)
    flops = 2 * batch * heads * queries * keys * (depth + width)
    if kwargs.get("is_causal", len(args) > 1 and args[1]):
        flops //= 2
    dtype = "float32" if query.dtype == torch.float32 else product_dtype(query.dtype)
    kernel = _Kernel(
        device,
        "attention",
        compute,
        [result],
        4 * batch * heads * queries,
        True,
        flops,
        flops * 5 // 2,
        dtype,
    )
    return _apply(kernel, *inputs, *([] if attn_mask is None else [attn_mask]))[0]


def rms_norm(
    device: Device,
    function: Any,
    input: Tensor,
    normalized_shape: Any,
    weight: Tensor | None = None,
    eps: Any = None,
) -> Tensor:
    if (
        not input.is_floating_point()
        or not input.numel()
        or (weight is not None and weight.dtype != input.dtype)
    ):
        return function(input, normalized_shape, weight, eps)

    def compute(values: Tensor, scale: Tensor | None = None) -> Tensor:
        return function(values, normalized_shape, scale, eps)

    rows = input.numel() // max(1, torch.Size(normalized_shape).numel())
    kernel = _Kernel(device, "rms_norm", compute, [_new(input.shape, input.dtype)], 4 * rows, False)
    return _apply(kernel, input, *([] if weight is None else [weight]))[0]


def recurrent(device: Device, function: Any, *args: Any) -> Any:
    """cuDNN runs all layers and time steps in one call, and keeps each step's gates and output."""
    name, is_packed = function.__name__, not isinstance(args[3], bool)
    states, weights = tensors_in((args[1 + is_packed],)), args[2 + is_packed]
    leaves, structure = private.tree_flatten(args)
    places = [place for place, leaf in enumerate(leaves) if isinstance(leaf, Tensor) and is_on_device(leaf)]
    inputs = [leaves[place] for place in places]
    others = [None if place in places else leaf for place, leaf in enumerate(leaves)]

    def compute(*tensors: Tensor) -> Any:
        given = dict(zip(places, tensors, strict=True))
        return function(*private.tree_unflatten([given.get(*each) for each in enumerate(others)], structure))

    data, directions = args[0], 2 if args[7 + is_packed] else 1
    steps = data.shape[:-1].numel()
    shapes_out = [(*data.shape[:-1], directions * states[0].shape[2]), *(each.shape for each in states)]
    kept = steps * len(states[-1]) * states[-1].shape[2] * (_GATES[name] + 1) * data.element_size()
    flops = 2 * steps * sum(each.numel() for each in weights)
    outlines, dtype = [_new(shape, data.dtype) for shape in shapes_out], product_dtype(data.dtype, "rnn")
    return _apply(_Kernel(device, name, compute, outlines, kept, True, flops, 2 * flops, dtype), *inputs)


def dropout(device: Device, function: Any, input: Tensor, p: float, train: bool) -> Tensor:
    """Its mask takes one byte for each value, where the CPU's takes four."""
    if train and 0 < p < 1 and input.numel():
        return torch.native_dropout(input, p, train)[0]
    return function(input, p, train)


def one_hot(device: Device, function: Any, tensor: Tensor, num_classes: int = -1) -> Tensor:
    """The CPU fetches the least and the greatest class to check them. A card does not."""
    if tensor.dtype != torch.int64 or not tensor.numel():
        return function(tensor, num_classes)
    classes = int(tensor.max()) + 1 if num_classes == -1 else num_classes
    return tensor.new_zeros((*tensor.shape, classes)).scatter_(-1, tensor.unsqueeze(-1), 1)


FUSED: dict[Any, Any] = {
    torch.nn.functional.scaled_dot_product_attention: attention,
    torch.nn.functional.one_hot: one_hot,
    torch.dropout: dropout,
    **{getattr(torch, name): recurrent for name in _GATES},
}
if torch.__version__ >= "2.9":  # Before, a card too ran it in pieces.
    FUSED[torch.rms_norm] = rms_norm
