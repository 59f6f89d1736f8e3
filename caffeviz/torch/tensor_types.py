"""The older ways to name a side: types such as ``torch.cuda.FloatTensor``, and a storage's ``device``."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

import torch

from caffeviz.torch.context import TORCH
from caffeviz.torch.cuda_api import Patch
from caffeviz.torch.memory import CUDA, memory_in
from caffeviz.torch.refusals import TYPE_NAMES, not_modelled


class _TensorType(type):
    """Such as ``torch.cuda.FloatTensor``."""

    dtype: torch.dtype
    is_cuda = True

    def __call__(cls, *args: Any, device: Any = None) -> torch.Tensor:
        torch.cuda.set_device(device)  # It refuses any but the one card.
        if all(isinstance(each, int | torch.Size) for each in args):
            return torch.empty(*args or (0,), dtype=cls.dtype, device=CUDA)
        return torch.as_tensor(args[0], dtype=cls.dtype, device=CUDA)

    def __instancecheck__(cls, tensor: Any) -> bool:
        return isinstance(tensor, torch.Tensor) and tensor.is_cuda and tensor.dtype == cls.dtype


class _HostTensorType(type(torch.Tensor)):  # type: ignore[misc, unused-ignore]
    """Such as ``torch.FloatTensor``, whose own ``isinstance`` would take a device tensor too."""

    real: Any

    def __call__(cls, *args: Any, **kwargs: Any) -> torch.Tensor:
        if args and isinstance(args[0], torch.Tensor) and args[0].is_cuda:
            raise TypeError("expected TensorOptions(device=cpu) (got TensorOptions(device=cuda:0))")
        return cls.real(*args, **kwargs)

    def __instancecheck__(cls, tensor: Any) -> bool:
        return isinstance(tensor, cls.real) and not tensor.is_cuda


def _host_type(name: str) -> type:
    real = getattr(torch, name)
    facts = {each: getattr(real, each) for each in ("dtype", "layout", "is_cuda", "is_sparse", "__module__")}
    # Where no mode sees x.type(torch.FloatTensor), as in a worker, torch reads the class's full name.
    return _HostTensorType(f"torch.{name}", (torch.Tensor,), facts | {"real": real, "__qualname__": name})


def patches() -> Iterator[Patch]:
    for dtype, name in TYPE_NAMES.items():
        facts = {"dtype": dtype, "__module__": "torch.cuda"}
        yield torch.cuda, f"{name}Tensor", _TensorType(f"{name}Tensor", (), facts)
        yield torch, f"{name}Tensor", _host_type(f"{name}Tensor")

    set_type = torch.set_default_tensor_type

    def set_host_type(t: Any) -> None:
        if ".cuda." in str(t):
            raise not_modelled("a default tensor type. Use torch.set_default_device('cuda')")
        set_type(getattr(t, "real", t))

    yield torch, "set_default_tensor_type", set_host_type

    actual = torch.UntypedStorage.device

    def claimed(storage: torch.UntypedStorage) -> torch.device:
        """Torch's own code gets the truth, as it goes on to read or rebuild the storage."""
        frame: Any = sys._getframe(1)
        while frame.f_globals is vars(torch.storage) and frame.f_code.co_name in ("device", "is_cuda", "cpu"):
            frame = frame.f_back
        memory = None if frame.f_code.co_filename.startswith(TORCH) else memory_in(storage)
        return CUDA if memory and memory.on_device else actual.__get__(storage)

    yield torch.UntypedStorage, "device", property(claimed)
