"""The Python calls that move a tensor, or ask where it is. Each takes the card, torch's function and its arguments.

One that gives NotImplemented leaves the call to the usual way.
"""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import torch
from torch import Tensor

from caffeviz.torch import private, refusals
from caffeviz.torch.context import Call, run_as
from caffeviz.torch.device import Device
from caffeviz.torch.memory import CPU, CUDA, is_on_device, is_real, memory_of, storage_of, tensors_in, unseen
from caffeviz.torch.refusals import is_cuda

_NUMBERS: dict[Any, str] = {
    Tensor.__float__: "float",
    Tensor.__int__: "int",
    Tensor.__index__: "int",
    Tensor.__format__: "format",
}


def move(
    tensor: Tensor,
    to_device: bool | None,
    cause: str,
    dtype: torch.dtype | None = None,
    non_blocking: bool = False,
    copy: bool = False,
    memory_format: torch.memory_format | None = None,
) -> Tensor:
    was_on_device = is_on_device(tensor)
    to_device = was_on_device if to_device is None else to_device
    crosses = to_device != was_on_device
    how: dict[str, Any] = {"dtype": dtype or tensor.dtype, "copy": copy or crosses}
    if memory_format:
        how["memory_format"] = memory_format
    if to_device:
        how["device"] = CPU  # So that a "meta" tensor is refused, as it has nothing to upload.
    result = run_as(Call(cause, to_device, False, to_device, bool(non_blocking)), Tensor.to, tensor, **how)
    return return_gradient(result, was_on_device) if crosses else result


def return_gradient(result: Tensor, to_device: bool) -> Tensor:
    """Have the step that made this tensor hand its gradient on to that side."""

    def move_back(gradients: Any, _: Any) -> Any:
        with private.no_function_modes():
            return tuple(each if each is None else move(each, to_device, "to") for each in gradients)

    if result.grad_fn:
        result.grad_fn.register_hook(move_back)
    return result


def numbered_device(card: Device, function: Any, *args: Any, **kwargs: Any) -> torch.device:
    """``torch.device(0)``."""
    return function("cuda", *args) if args and type(args[0]) is int else function(*args, **kwargs)


def to(device: Device, function: Any, tensor: Tensor, /, *args: Any, **kwargs: Any) -> Tensor:
    def as_device(value: Any) -> Any:
        return torch.device("cuda", value) if type(value) is int else value

    given = dict(kwargs)
    copy = given.pop("copy", False)
    flags = [each for each in args if isinstance(each, bool)]
    if len(flags) == 2:  # non_blocking and copy
        args, copy = args[:-1], flags[1]
    if "device" in given:
        given["device"] = as_device(given["device"])
    where, dtype, non_blocking, layout = private.parse_to(*map(as_device, args[:1]), *args[1:], **given)
    if models := tensors_in((*args, *given.values())):
        where = CUDA if is_on_device(models[0]) else where
    if where is not None and where.type not in ("cpu", "cuda"):
        return run_as(Call("empty"), torch.ops.aten.to.device, tensor, where, dtype or tensor.dtype)
    return move(tensor, None if where is None else is_cuda(where), "to", dtype, non_blocking, copy, layout)


def cuda(
    card: Device, function: Any, tensor: Tensor, device: Any = None, non_blocking: bool = False, **layout: Any
) -> Tensor:
    if device is not None and not is_cuda(device):
        raise RuntimeError("Invalid device, must be cuda device")
    return move(tensor, True, "cuda", None, non_blocking, **layout)


def cpu(device: Device, function: Any, tensor: Tensor, **layout: Any) -> Tensor:
    return function(tensor, **layout) if tensor.is_meta else move(tensor, False, "cpu", **layout)


def type_as(device: Device, function: Any, tensor: Tensor, other: Tensor) -> Tensor:
    return move(tensor, is_on_device(other), "type_as", other.dtype)


def type_(
    device: Device, function: Any, tensor: Tensor, dtype: Any = None, non_blocking: bool = False
) -> Any:
    if dtype is None:
        return refusals.type_name(tensor)
    if isinstance(dtype, torch.dtype):
        return move(tensor, None, "type", dtype)
    name = dtype if isinstance(dtype, str) else f"{dtype.__module__}.{dtype.__qualname__}"
    with unseen():
        dtype = torch.empty(0).type(name.replace(".cuda.", ".")).dtype
    return move(tensor, ".cuda." in name, "type", dtype, non_blocking)


def from_data(device: Device, function: Any, /, *args: Any, **kwargs: Any) -> Tensor:
    """``torch.tensor`` and its kin make a host tensor, and upload that."""
    name = function.__name__
    data = next(iter(args[name == "new_tensor" :]), kwargs.get("data", kwargs.get("obj")))
    where = kwargs.get("device", args[2] if len(args) > 2 else None)
    where = private.default_device(function) if where is None else where
    if where is None:
        model = args[0] if name == "new_tensor" else data
        to_device = isinstance(model, Tensor) and is_on_device(model)
    elif to_device := is_cuda(where):
        args, kwargs = args[:2], kwargs | {"device": CPU}
    pinned = kwargs.pop("pin_memory", False)
    if isinstance(data, Tensor):
        result = run_as(Call(name, is_on_device(data)), function, *args, **kwargs)
    else:
        for element in filter(is_on_device, tensors_in((data,))):
            device.fetch(element, "tensor")
        result = run_as(Call(name, to_device=False), function, *args, **kwargs)
    if to_device != is_on_device(result) and not result.is_meta:
        is_new_leaf = result.requires_grad and result.is_leaf and result is not data
        result = move(result.detach() if is_new_leaf else result, to_device, name)
        return result.requires_grad_() if is_new_leaf else result
    return pin_memory(device, None, result) if pinned else result


def new(device: Device, function: Any, tensor: Tensor, *args: Any, **kwargs: Any) -> Any:
    """``x.new([1, 2])`` takes data, where ``x.new(1, 2)`` takes a size."""
    if len(args) == 1 and type(args[0]) in (list, tuple, np.ndarray):
        return from_data(device, Tensor.new_tensor, tensor, *args, **kwargs)
    return NotImplemented


def pin_memory(card: Device, function: Any, tensor: Tensor, device: Any = None) -> Tensor:
    if is_on_device(tensor):
        raise RuntimeError(f"cannot pin '{refusals.type_name(tensor)}' only dense CPU tensors can be pinned")
    if is_pinned(card, None, tensor):
        return tensor
    result = run_as(Call("pin_memory"), tensor.clone)
    card.pin(result)
    return result


def is_pinned(card: Device, function: Any, tensor: Tensor, device: Any = None) -> bool:
    memory = memory_of(tensor)
    return memory is not None and memory.pinned


def numpy(device: Device, function: Any, tensor: Tensor, *, force: bool = False) -> Any:
    if not is_on_device(tensor):
        device.host_code([tensor])
    elif force:
        tensor = move(tensor.detach(), False, "numpy")
    else:
        raise TypeError(refusals.NO_NUMPY)
    refusals.check_may_leave(tensor)
    with private.no_dispatch_modes():
        return function(tensor, force=force)


def _read(device: Device, tensor: Tensor, cause: str) -> None:
    with unseen():
        if is_on_device(tensor):
            device.fetch(tensor, cause)
        else:
            device.host_code([tensor])


def tolist(device: Device, function: Any, tensor: Tensor) -> Any:
    refusals.check_may_leave(tensor)
    _read(device, tensor, "tolist")
    with private.no_dispatch_modes():
        return function(tensor)


def number(device: Device, function: Any, tensor: Tensor, *args: Any) -> Any:
    """Torch asks for these with its dispatch modes off, as in ``torch.Tensor(losses)``."""
    if type(tensor) is not Tensor or (tensor.dim() and function is Tensor.__format__):
        return NotImplemented
    with private.no_dispatch_modes():
        result = function(tensor, *args)
    _read(device, tensor, _NUMBERS[function])
    return result


def text(device: Device, function: Any, tensor: Tensor, **kwargs: Any) -> str:
    _read(device, tensor, "print")
    with private.no_dispatch_modes():
        shown = function(tensor, **kwargs)
    notes = ", device='cuda:0'" * is_on_device(tensor) + ", values='not computed'" * (not is_real(tensor))
    return re.sub(r"(?=,\s+(size|dtype|grad_fn|requires_grad)=|\)$)", notes, shown, count=1)


def deepcopy(device: Device, function: Any, tensor: Tensor, memo: dict[int, Any]) -> Tensor:
    with private.no_dispatch_modes():
        result = function(tensor, memo)
        pairs = [(tensor, result), (tensor.grad, result.grad)] if tensor.is_leaf else []
        for source, target in pairs:
            if source is None or not (memory := memory_of(source)) or memory_of(target):
                continue
            if memory.on_device:
                device.place(target, memory.name)
                device.copy_within(device.region_of(source), device.region_of(target), "deepcopy")
            copy = device.host_memory(storage_of(target))
            copy.real, copy.from_weights = memory.real, memory.holds_weights and not memory.real
    return result


def pad_packed_sequence(device: Device, function: Any, data: Tensor, *args: Any, **kwargs: Any) -> Any:
    padded, lengths = run_as(Call("pad_packed_sequence", is_on_device(data)), function, data, *args, **kwargs)
    with unseen():
        return padded, lengths.clone()  # These stay on the host.


def set_gradient(device: Device, function: Any, tensor: Tensor, gradient: Any) -> None:
    if isinstance(gradient, Tensor) and is_on_device(gradient) != is_on_device(tensor):
        given, wanted = ("cuda", "cpu") if is_on_device(gradient) else ("cpu", "cuda")
        raise RuntimeError(
            f"attempting to assign a gradient with device type '{given}' to a tensor with device type '{wanted}'"
        )
    function(tensor, gradient)


def share_memory(device: Device, function: Any, tensor: Tensor) -> Tensor:
    return tensor if is_on_device(tensor) else function(tensor)


def _if_on_device(answer: Any) -> Any:
    return lambda device, function, tensor: answer if is_on_device(tensor) else function(tensor)


def _share_pointer(device: Device, function: Any, tensor: Tensor, *args: Any, **kwargs: Any) -> Any:
    if is_on_device(tensor):
        raise refusals.not_modelled("handing device memory to other libraries, such as CuPy or Numba")
    refusals.check_may_leave(tensor)
    return function(tensor, *args, **kwargs)


HANDLERS: dict[Any, Any] = {
    torch.device: numbered_device,
    Tensor.to: to,
    Tensor.cuda: cuda,
    Tensor.cpu: cpu,
    Tensor.type: type_,
    Tensor.type_as: type_as,
    **dict.fromkeys((torch.tensor, torch.as_tensor, torch.asarray, Tensor.new_tensor), from_data),
    Tensor.new: new,
    **dict.fromkeys(_NUMBERS, number),
    Tensor.pin_memory: pin_memory,
    Tensor.is_pinned: is_pinned,
    Tensor.numpy: numpy,
    Tensor.tolist: tolist,
    Tensor.__repr__: text,
    Tensor.__deepcopy__: deepcopy,
    Tensor.share_memory_: share_memory,
    private.TensorBase.grad.__set__: set_gradient,
    Tensor.__dlpack__: _share_pointer,
    private.pad_packed_sequence: pad_packed_sequence,
    private.TensorBase.device.__get__: _if_on_device(CUDA),
    private.TensorBase.is_cuda.__get__: _if_on_device(True),
    private.TensorBase.is_cpu.__get__: _if_on_device(False),
    **dict.fromkeys((Tensor.get_device, torch.get_device), _if_on_device(0)),
}
