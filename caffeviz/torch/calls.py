"""The mode that sees each Python call of torch. It takes "cuda" out of the arguments, and notes what was meant."""

from __future__ import annotations

import functools
from types import FunctionType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from caffeviz.torch import private, refusals
from caffeviz.torch.autocast import cast_arguments
from caffeviz.torch.context import NO_CALL, Call, run_as, this_thread
from caffeviz.torch.device import Device
from caffeviz.torch.fused import FUSED
from caffeviz.torch.gradients import with_gradients_returning
from caffeviz.torch.memory import CPU, PLAIN_CLASSES, is_on_device, tensors_in
from caffeviz.torch.moves import HANDLERS

# These only look at a tensor's outline, or take a device without using it.
_PASSED_ON = frozenset(
    """__get__ __len__ _parse_to _set_grad_enabled dim element_size is_complex is_contiguous
    is_floating_point numel size stride _has_compatible_shallow_copy_type""".split()  # noqa: SIM905
)
_TAKE_HOST_TENSORS = ("ctc_loss", "tensor_split", "lstm", "gru", "rnn_tanh", "rnn_relu")


class Calls(TorchFunctionMode):
    """Torch turns a mode off while that handles a call. So in here, every tensor says "cpu"."""

    def __init__(self, device: Device) -> None:
        super().__init__()
        self.device = device

    def __torch_function__(self, function: Any, classes: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, getattr(function, "__name__", "")
        if not self.device.installed or (name in _PASSED_ON and function not in HANDLERS):
            return function(*args, **kwargs)
        if this_thread.in_call:
            return self._handle(function, name, classes, args, kwargs)
        this_thread.in_call, newest = True, self.device.newest
        try:
            result = self._handle(function, name, classes, args, kwargs)
        finally:
            this_thread.in_call = False
        if self.device.newest != newest and isinstance(result, torch.Tensor):
            self.device.name_after_variable(result, newest)
        return result

    def _handle(self, function: Any, name: str, classes: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        handler = HANDLERS.get(function)
        if handler and (result := handler(self.device, function, *args, **kwargs)) is not NotImplemented:
            return result
        # Python code, such as backward() or F.multi_head_attention_forward, is followed call by call.
        is_method = name in vars(private.TensorBase) and function is not torch.autograd.grad
        is_python = type(function) is FunctionType and not is_method
        if is_python and PLAIN_CLASSES.issuperset(classes):
            return run_as(NO_CALL, private.call_within, self, function, classes, args, kwargs)
        return self._run(function, name, args, kwargs)

    def _run(self, function: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        tensors = tensors_in((*args, *kwargs.values()))
        sides = list(map(is_on_device, tensors))
        on_device, to_device = any(sides), None
        where = kwargs.get("device")
        if where is not None or (where := private.default_device(function)) is not None:
            on_device = to_device = refusals.is_cuda(where)
            kwargs = kwargs | {"device": CPU if on_device else where}
        elif on_device and private.is_constructor(function):  # As in torch.arange(count_on_device).
            on_device = to_device = False
        if pinned := kwargs.get("pin_memory"):
            if on_device:
                raise RuntimeError("Only dense CPU tensors can be pinned")
            kwargs = kwargs | {"pin_memory": False}
        if kwargs.get("generator") is not None:
            refusals.check_generator(kwargs["generator"], on_device)
        call = Call(name, on_device, not all(sides) and name not in _TAKE_HOST_TENSORS, to_device)
        if on_device:
            if torch.is_autocast_enabled("cpu"):
                with torch.autocast("cpu", enabled=False):
                    return self._run(function, name, args, kwargs)
            if torch.is_autocast_enabled("cuda"):
                args, kwargs = cast_arguments(name, args, kwargs)
            if function in FUSED and self._can_fuse(name, tensors, sides):
                return run_as(call, FUSED[function], self.device, function, *args, **kwargs)
            if call.mixed and torch.is_grad_enabled():
                args = with_gradients_returning(name, args)
            if self.device.graphs.are_kept(name):
                call = call._replace(keeps_graph=True)
        result = run_as(call, function, *args, **kwargs)
        if on_device:
            self.device.graphs.follow(name, result)
        if pinned:
            self.device.pin(result)
        if to_device and isinstance(result, torch.Tensor) and not is_on_device(result):
            self.device.place(result, name)  # Made from Python's data, as by sparse_coo_tensor.
        return result

    def _can_fuse(self, name: str, tensors: list[torch.Tensor], sides: list[bool]) -> bool:
        if private.in_func_transform() or any(each.is_nested for each in tensors):
            return False
        on_host = [each for each, is_there in zip(tensors, sides, strict=True) if not is_there]
        if name in _TAKE_HOST_TENSORS and any(each.is_floating_point() for each in on_host):
            raise RuntimeError("Input and parameter tensors are not at the same device, found cuda:0 and cpu")
        return name in _TAKE_HOST_TENSORS or not on_host


def seeing_the_card(device: Device, hook: Any) -> Any:
    """A hook that torch calls from the middle of a call, where the mode is off, as one for which it is on."""

    @functools.wraps(hook)
    def call_hook(value: Any) -> Any:
        if any(isinstance(mode, Calls) for mode in private.function_modes()):
            return hook(value)
        with Calls(device):
            return run_as(NO_CALL, hook, value)

    return call_hook
