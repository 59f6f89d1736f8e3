"""Modules as layers, and names and roles for their tensors and for an optimiser's."""

from __future__ import annotations

import functools
import sys
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.nn import Module
from torch.nn.parameter import Parameter, is_lazy
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from caffeviz.torch import context, private
from caffeviz.torch.context import this_thread
from caffeviz.torch.cuda_api import Patch
from caffeviz.torch.device import Device
from caffeviz.torch.memory import memory_of, tensors_in


class Names:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._layers: dict[int, tuple[weakref.ref[Module], str]] = {}  # By id, as a module may define __eq__.
        self._converting = False
        self.after_step: Callable[[], None] = lambda: None

    def patches(self) -> Iterator[Patch]:
        call, convert = Module.__call__, getattr(*private.MODULE_APPLY)

        @functools.wraps(call)
        def call_as_layer(module: Module, *args: Any, **kwargs: Any) -> Any:
            if private.uncompiled(module) is not module:
                return call(module, *args, **kwargs)
            outer = this_thread.layer
            context.enter_layer(self._layer_of(module, outer))
            try:
                return call(module, *args, **kwargs)
            finally:
                context.enter_layer(outer)

        def convert_named(module: Module, *args: Any, **kwargs: Any) -> Any:
            """``model.to(...)`` and its kin. The host's tensors are named first, so that each upload is."""
            if self._converting:
                return convert(module, *args, **kwargs)
            try:
                self._converting = True
                self._name_model(module)
                return convert(module, *args, **kwargs)
            finally:
                self._converting = False
                self._name_model(module)

        yield Module, "__call__", call_as_layer
        yield *private.MODULE_APPLY, convert_named

    def hook_optimizers(self) -> list[Any]:
        return [
            register_optimizer_step_pre_hook(self._begin_step),
            register_optimizer_step_post_hook(self._end_step),
        ]

    def _layer_of(self, module: Module, outer: str) -> str:
        if id(module) not in self._layers:
            if outer:  # One that its caller has just made.
                return f"{outer}.{type(module).__name__}"
            self._name_model(module)
        return self._layers[id(module)][1]

    def _name_model(self, model: Module) -> None:
        """Name its parts as ``named_modules`` does. A part of a model that is known keeps its place in that."""
        model = private.uncompiled(model)
        _, own = self._layers.get(id(model), (None, type(model).__name__))
        prefix = "" if own == type(model).__name__ else own
        with private.no_function_modes():
            for path, module in model.named_modules(prefix=prefix):
                forget = functools.partial(self._layers.pop, id(module))
                self._layers[id(module)] = weakref.ref(module, forget), path or own
            for name, tensor in (*model.named_parameters(prefix), *model.named_buffers(prefix)):
                if not is_lazy(tensor):
                    self._device.describe(
                        tensor, name, "parameter" if isinstance(tensor, Parameter) else "other"
                    )

    def _begin_step(self, optimizer: torch.optim.Optimizer, *_: Any) -> None:
        if not context.stepping():  # Otherwise it is a subclass's call of super().step().
            this_thread.step = type(optimizer).__name__, sys._getframe(1)

    def _end_step(self, optimizer: torch.optim.Optimizer, *_: Any) -> None:
        if this_thread.step and this_thread.step[1] is sys._getframe(1):
            this_thread.step = None
            self._name_state(optimizer)
            self.after_step()

    def _name_state(self, optimizer: torch.optim.Optimizer) -> None:
        parameters = (parameter for group in optimizer.param_groups for parameter in group["params"])
        with private.no_function_modes():
            for number, parameter in enumerate(parameters):
                if not ((memory := memory_of(parameter)) and memory.on_device):
                    continue
                if memory.role != "parameter":
                    self._device.describe(parameter, f"params[{number}]", "parameter")
                for key, value in optimizer.state.get(parameter, {}).items():
                    for tensor in tensors_in((value,)):
                        self._device.describe(tensor, f"{memory.name}.{key}", "optimizer")
