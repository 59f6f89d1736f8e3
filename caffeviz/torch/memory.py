"""The tag that says where a tensor's storage is meant to be. Views share a storage, and so its tag."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import torch

from caffeviz.torch import private

if TYPE_CHECKING:
    from caffeviz.torch.allocator import Block
    from caffeviz.torch.clock import Point
    from caffeviz.torch.device import Device
    from caffeviz.trace.buffers import Role

CUDA, CPU = torch.device("cuda", 0), torch.device("cpu")
PLAIN_CLASSES = {torch.Tensor, torch.nn.Parameter}
# A buffer's id, the bytes that a tensor spans in it, and how many it uses.
Region = tuple[int, int, int, int]

_untyped_storage = private.TensorBase.untyped_storage


class Memory:
    """It lives as long as its storage does. Host memory has one only if the card has had to do with it."""

    id = 0  # Of its buffer in the feed, once it has one.
    nbytes = 0
    name = ""
    role: Role = "other"
    pinned = False
    real = True  # False if its values were not computed, or come from such values.
    from_weights = False  # It is not real, and comes from parameters or an optimiser's state alone.
    block: Block | None = None
    other_streams: tuple[int, ...] = ()  # Those that ``record_stream`` named.
    download: Point | None = None  # The end of the last non-blocking download into it.

    def __init__(self, device: Device, storage: Any, on_device: bool) -> None:
        self.device, self.on_device = device, on_device
        storage.caffeviz_memory = self

    @property
    def holds_weights(self) -> bool:
        return self.from_weights or self.role in ("parameter", "optimizer")

    def __del__(self) -> None:
        self.device.release(self)


def storage_of(tensor: torch.Tensor) -> torch.UntypedStorage | None:
    """For a sparse tensor, that of its values."""
    try:
        if type(tensor) in PLAIN_CLASSES:
            return _untyped_storage(tensor)
        with private.no_function_modes():  # A subclass need not hear of this.
            return _untyped_storage(private.wrapped_tensor(tensor))
    except (RuntimeError, NotImplementedError):
        if private.is_func_wrapper(tensor):
            return storage_of(private.func_unwrapped(tensor))
    with unseen():
        if tensor.layout == torch.sparse_coo:
            return storage_of(private.sparse_values(tensor))
        has_values = tensor.layout != torch.strided and not tensor.is_mkldnn
        return storage_of(tensor.detach().values()) if has_values else None


def tag_of(storage: torch.UntypedStorage | None) -> Memory | None:
    """Even if its card is no longer installed."""
    return getattr(storage, "caffeviz_memory", None)


def memory_in(storage: torch.UntypedStorage | None) -> Memory | None:
    memory = tag_of(storage)
    return memory if memory and memory.device.installed else None


def memory_of(tensor: torch.Tensor) -> Memory | None:
    return memory_in(storage_of(tensor))


def is_on_device(tensor: torch.Tensor) -> bool:
    memory = memory_in(storage_of(tensor))
    return memory is not None and memory.on_device


def is_real(tensor: torch.Tensor) -> bool:
    memory = memory_of(tensor)
    return memory is None or memory.real


def region(tensor: torch.Tensor, memory: Memory) -> Region:
    if tensor.layout != torch.strided or tensor.is_nested:
        return memory.id, 0, memory.nbytes, memory.nbytes
    if tensor.nbytes == memory.nbytes and tensor.is_contiguous():
        return memory.id, 0, memory.nbytes, memory.nbytes
    item = tensor.element_size()
    start, used = int(tensor.storage_offset()) * item, tensor.numel() * item
    if tensor.is_contiguous() or not used:
        return memory.id, start, start + used, used
    last = sum([(size - 1) * stride for size, stride in zip(tensor.size(), tensor.stride(), strict=True)])
    return memory.id, start, start + (last + 1) * item, min(used, (last + 1) * item)


def tensors_in(values: Iterable[Any]) -> list[torch.Tensor]:
    """Those among the values, and in their lists and tuples."""
    found = []
    for value in values:
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, (list, tuple)):
            found += tensors_in(value)
    return found


def map_tensors(function: Any, value: Any, kind: type = torch.Tensor) -> Any:
    """The value with the function applied to each tensor in its lists, tuples and dictionaries."""
    if isinstance(value, kind):
        return function(value)
    if type(value) in (list, tuple):
        return type(value)([map_tensors(function, each, kind) for each in value])
    if type(value) is dict:
        return {key: map_tensors(function, each, kind) for key, each in value.items()}
    return value


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


@contextlib.contextmanager
def unseen() -> Iterator[None]:
    """In this block torch is as it really is: every tensor is on the CPU, and the card hears of nothing."""
    with private.no_function_modes(), private.no_dispatch_modes():
        yield
