"""Autograd takes every tensor for the CPU's. So what it does about a gradient on another device is done here."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils.hooks import BackwardHook

from caffeviz.torch import private
from caffeviz.torch.cuda_api import Patch
from caffeviz.torch.memory import is_on_device, tensors_in
from caffeviz.torch.moves import move, return_gradient
from caffeviz.torch.refusals import type_name


def with_gradients_returning(name: str, args: Any) -> Any:
    """The arguments of a call on both sides: the source of a copy, or a host number such as a learnt scale."""
    is_copy = name in ("copy_", "__setitem__")
    side = is_on_device(args[0]) if is_copy else True

    def returning(value: Any) -> Any:
        crosses = isinstance(value, torch.Tensor) and value.requires_grad and is_on_device(value) != side
        if not crosses or name == "__set__" or (value.dim() and not is_copy):
            return value
        return return_gradient(value.view_as(value), not side)

    return tuple(map(returning, args))


def _on_sides(gradients: Any, sides: list[bool | None], culprit: str = "") -> tuple[Any, ...]:
    """Autograd moves a single number to the side where it belongs, and refuses any other gradient."""
    checked = list(gradients)
    with private.no_function_modes():
        for index, (gradient, side) in enumerate(zip(gradients, sides, strict=False)):
            if gradient is None or side in (None, is_on_device(gradient)):
                continue
            if gradient.dim():
                wanted, given = ("cuda:0", "cpu") if side else ("cpu", "cuda:0")
                raise RuntimeError(
                    f"{culprit}invalid gradient at index {index} - expected device {wanted} but got {given}"
                )
            checked[index] = move(gradient, side, "to")
    return tuple(checked)


def _checked_hook(hook: Any, given_at: int) -> Any:
    """One that must not hand back gradients on another side than those in that one of its arguments."""

    @functools.wraps(hook)
    def call_hook(*args: Any) -> Any:
        result = hook(*args)
        with private.no_function_modes():
            pairs = (each if isinstance(each, tuple) else (each,) for each in (args[given_at], result))
            for old, new in zip(*pairs, strict=False):
                if len(tensors_in((old, new))) == 2 and is_on_device(old) != is_on_device(new):
                    raise RuntimeError(
                        f"hook '{getattr(hook, '__name__', '<unknown>')}' has changed the type of value "
                        f"(was {type_name(old)} got {type_name(new)})"
                    )
        return result

    return call_hook


def patches() -> Iterator[Patch]:
    apply, first_gradients = vars(torch.autograd.Function)["apply"], getattr(*private.FIRST_GRADIENTS)
    register_hook, set_module_hooks = torch.Tensor.register_hook, BackwardHook.__init__

    def apply_checked(cls: type, *args: Any, **kwargs: Any) -> Any:
        result = apply.__get__(None, cls)(*args, **kwargs)
        with private.no_function_modes():
            nodes = [each.grad_fn for each in tensors_in((result,)) if each.grad_fn]
            if nodes and (name := nodes[0].name()) == f"{cls.__name__}Backward":
                sides: list[Any] = [is_on_device(each) for each in args if isinstance(each, torch.Tensor)]
                nodes[0].register_hook(
                    lambda found, _: _on_sides(found, sides, f"Function {name} returned an ")
                )
        return result

    def first_gradients_checked(outputs: Any, *args: Any, **kwargs: Any) -> Any:
        gradients = first_gradients(outputs, *args, **kwargs)
        if not torch.overrides.has_torch_function(tensors_in(outputs)):
            return gradients  # The card's own work, which is unseen.
        return _on_sides(gradients, [getattr(each, "is_cuda", None) for each in outputs])

    @functools.wraps(register_hook)
    def register_checked(tensor: torch.Tensor, hook: Any) -> Any:
        return register_hook(tensor, _checked_hook(hook, 0))

    def set_checked(owner: BackwardHook, module: Any, user_hooks: Any, user_pre_hooks: Any) -> None:
        checked = ([_checked_hook(hook, 1) for hook in hooks] for hooks in (user_hooks, user_pre_hooks))
        set_module_hooks(owner, module, *checked)

    yield torch.autograd.Function, "apply", classmethod(apply_checked)
    yield *private.FIRST_GRADIENTS, first_gradients_checked
    yield torch.Tensor, "register_hook", register_checked
    yield BackwardHook, "__init__", set_checked
