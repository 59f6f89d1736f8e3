"""What a card refuses, in torch's words, and what this one does not model."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch

from caffeviz.torch.allocator import MIB, segment_size
from caffeviz.torch.memory import is_on_device, memory_of, storage_of, tag_of, tensors_in, unseen

if TYPE_CHECKING:
    from caffeviz.torch.allocator import Allocator
    from caffeviz.torch.operations import Operation

TYPE_NAMES = {
    torch.float32: "Float",
    torch.float64: "Double",
    torch.float16: "Half",
    torch.bfloat16: "BFloat16",
    torch.int64: "Long",
    torch.int32: "Int",
    torch.int16: "Short",
    torch.int8: "Char",
    torch.uint8: "Byte",
    torch.bool: "Bool",
}
NO_NUMPY = "can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() to copy the tensor to host memory first."
_MIXED = "Expected all tensors to be on the same device, but found at least two devices, cuda:0 and cpu!"
_NEEDS_FLOATS = {
    **dict.fromkeys(("mm", "addmm", "addmm_", "addbmm", "addbmm_"), "addmm_cuda"),
    **dict.fromkeys(("bmm", "baddbmm", "baddbmm_"), "baddbmm_cuda"),
    **dict.fromkeys(("mv", "addmv", "addmv_"), "addmv_impl_cuda"),
    **dict.fromkeys(("dot", "vdot"), "dot"),
    **{name: f"{name}_out_cuda_frame" for name in ("avg_pool2d", "max_pool2d_with_indices")},
    "convolution": "conv_depthwise2d_forward_cuda",
}
_MAY_BE_ON_HOST = ("lengths", "scalars")  # Arguments, by name.
_TAKE_NO_HOST_NUMBER = ("cat", "stack", "index_select", "gather")


def not_modelled(what: str) -> NotImplementedError:
    return NotImplementedError(f"caffeviz's simulated card does not model {what}")


class SaveRefused(RuntimeError):
    """With ``values=False``, a program tried to save values that are not real, or to replace a checkpoint."""


def not_real(doing: str) -> SaveRefused:
    return SaveRefused(f"refused to {doing}: with values=False (--shapes-only), the values are not real")


def check_may_leave(tensor: torch.Tensor) -> None:
    """Once weights are an array or a list, any library could write them over a checkpoint."""
    memory = memory_of(tensor)
    if memory and not memory.real and memory.holds_weights and tensor.dim():
        raise not_real("take a model's weights out of torch")


def is_cuda(device: Any) -> bool:
    """Whether a ``device`` argument names the card. There is no second one."""
    if type(device) is not int:
        device = torch.device(device)
        if device.type != "cuda":
            return False
    if index := device if type(device) is int else device.index:
        raise RuntimeError(
            f"CUDA error: invalid device ordinal\ncuda:{index} was asked for, "
            "but caffeviz simulates one card, cuda:0. It does not model several cards."
        )
    return True


def type_name(tensor: torch.Tensor) -> str:
    """Such as "torch.cuda.FloatTensor"."""
    return tensor.type().replace("torch.", "torch.cuda." if is_on_device(tensor) else "torch.")


def check_sides(operation: Operation, args: Any, kwargs: dict[str, Any]) -> None:
    """Of an operation on the device. A host tensor with no dimensions counts as a number, if it is only read."""
    if operation.indexes and not is_on_device(args[0]):
        raise RuntimeError(
            "indices should be either on cpu or on the same device as the indexed tensor (cpu)"
        )
    if operation.name == "convolution" and is_on_device(args[0]) != is_on_device(args[1]):
        raise RuntimeError(
            f"Input type ({type_name(args[0])}) and weight type ({type_name(args[1])}) should be the same"
        )
    for argument, tensor, is_written in operation.named_tensors(args, kwargs):
        if (
            is_on_device(tensor)
            or argument in _MAY_BE_ON_HOST
            or (operation.indexes and argument == "indices")
        ):
            continue
        if tensor.dim() or is_written or operation.name in _TAKE_NO_HOST_NUMBER:
            raise RuntimeError(
                f"{_MIXED} (when checking argument for argument {argument} in method {operation.name})"
            )


def check_types(operation: Operation, args: Any) -> None:
    if operation.name in _NEEDS_FLOATS and not (args[0].is_floating_point() or args[0].is_complex()):
        kernel, name = _NEEDS_FLOATS[operation.name], TYPE_NAMES.get(args[0].dtype, args[0].dtype)
        raise NotImplementedError(f"\"{kernel}\" not implemented for '{name}'")
    if operation.name in ("native_layer_norm", "native_group_norm"):  # The CPU takes half with float32.
        for weight in tensors_in(args[1:]):
            if weight.dtype != args[0].dtype:
                expected, found = (TYPE_NAMES.get(each.dtype) for each in (args[0], weight))
                raise RuntimeError(f"expected scalar type {expected} but found {found}")
    if operation.name == "_pack_padded_sequence" and is_on_device(args[1]):
        raise RuntimeError(
            "'lengths' argument should be a 1D CPU int64 tensor, but got 1D cuda:0 Long tensor"
        )


def check_none_inherited(tensors: list[torch.Tensor]) -> None:
    """In a forked process, which cannot use its parent's device memory."""
    with unseen():
        tags = [tag_of(storage_of(each)) for each in tensors]
    if any(tag and tag.on_device and tag.device.is_forked for tag in tags):
        raise RuntimeError(
            "CUDA error: initialization error\nA forked process, such as a DataLoader's worker, cannot use "
            "a tensor that is on the device. Keep the data set on the host, or pass num_workers=0."
        )


def check_generator(generator: torch.Generator, on_device: bool) -> None:
    found, expected = generator.device.type, "cuda" if on_device else "cpu"
    if found != expected:
        raise RuntimeError(f"Expected a '{expected}' device type for generator but found '{found}'")


def _size(nbytes: float) -> str:
    if nbytes <= 1024:
        return f"{nbytes} bytes"
    unit, name = (
        (1024, "KiB") if nbytes <= MIB else (MIB, "MiB") if nbytes <= 1024 * MIB else (1024 * MIB, "GiB")
    )
    return f"{nbytes / unit:.2f} {name}"


def out_of_memory(nbytes: int, capacity: int, allocator: Allocator) -> Exception:
    allocated, reserved = (allocator.total(name).current for name in ("allocated_bytes", "reserved_bytes"))
    return torch.OutOfMemoryError(
        f"CUDA out of memory. Tried to allocate {_size(segment_size(nbytes))}. GPU 0 has a total capacity of "
        f"{_size(capacity)} of which {_size(capacity - reserved)} is free. Of the allocated memory "
        f"{_size(allocated)} is allocated by PyTorch, and {_size(reserved - allocated)} is reserved by PyTorch "
        "but unallocated."
    )
