"""Autograd takes every tensor for the CPU's. So what it does about a gradient on another device is done here."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import torch

from caffeviz.torch import private
from caffeviz.torch.cuda_api import Patch
from caffeviz.torch.memory import is_on_device, tensors_in
from caffeviz.torch.moves import move, return_gradient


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


def _checked(name: str, sides: list[bool], gradients: Any, _: Any) -> Any:
    checked = list(gradients)
    with private.no_function_modes():
        for index, (gradient, side) in enumerate(zip(gradients, sides, strict=False)):
            if gradient is None or is_on_device(gradient) == side:
                continue
            if gradient.dim():
                wanted, given = ("cuda:0", "cpu") if side else ("cpu", "cuda:0")
                raise RuntimeError(
                    f"Function {name} returned an invalid gradient at index {index} - "
                    f"expected device {wanted} but got {given}"
                )
            checked[index] = move(gradient, side, "to")
    return tuple(checked)


def patches() -> Iterator[Patch]:
    apply = vars(torch.autograd.Function)["apply"]

    def apply_checked(cls: type, *args: Any, **kwargs: Any) -> Any:
        result = apply.__get__(None, cls)(*args, **kwargs)
        with private.no_function_modes():
            nodes = [each.grad_fn for each in tensors_in((result,)) if each.grad_fn]
            if nodes and nodes[0].name() == f"{cls.__name__}Backward":
                sides = [is_on_device(each) for each in args if isinstance(each, torch.Tensor)]
                nodes[0].register_hook(functools.partial(_checked, nodes[0].name(), sides))
        return result

    yield torch.autograd.Function, "apply", classmethod(apply_checked)
