"""What stands in for ``torch.cuda`` and ``torch.accelerator``. Whatever else would reach a driver is refused."""

from __future__ import annotations

import contextlib
import inspect
import os
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import torch
from torch import Generator as _RealGenerator

from caffeviz.analysis.cards import short_name
from caffeviz.torch import private, streams
from caffeviz.torch.device import Device
from caffeviz.torch.memory import CPU, CUDA, is_on_device
from caffeviz.torch.refusals import is_cuda, not_modelled

Patch = tuple[Any, str, Any]  # An owner, a name, and what it is to be.

# Compute capability and multiprocessors, as NVIDIA publishes them.
_CHIPS = {
    "K40": (3, 5, 15),
    "V100": (7, 0, 80),
    "T4": (7, 5, 40),
    "A100": (8, 0, 108),
    "RTX 4090": (8, 9, 128),
    "H100": (9, 0, 132),
}
# These work as they are, through the functions that are replaced.
_KEPT = frozenset(
    """get_arch_list get_device_capability get_device_name get_gencode_flags get_rng_state_all is_bf16_supported
    is_tf32_supported max_memory_allocated max_memory_cached max_memory_reserved memory_allocated
    memory_cached memory_reserved memory_stats memory_summary reset_max_memory_allocated
    reset_max_memory_cached set_rng_state_all""".split()  # noqa: SIM905
)
_CUDA_VERSION = "12.8"  # What a build of torch for the CPU claims.
_GRAPHS = ("CUDAGraph", "graph", "graph_pool_handle", "make_graphed_callables")


def refused(what: str) -> Callable[..., Any]:
    def refuse(*args: Any, **kwargs: Any) -> Any:
        raise not_modelled(what)

    return refuse


def _on_card(function: Callable[[], Any]) -> Callable[..., Any]:
    """As a function whose one optional argument names a card."""

    def checked(device: Any = None) -> Any:
        if device is not None and not is_cuda(device):
            raise ValueError(f"Expected a cuda device, but got: {device}")
        return function()

    return checked


class _DeviceContext(contextlib.nullcontext[None]):
    def __init__(self, device: Any) -> None:
        super().__init__()
        if device is not None and device != -1 and not is_cuda(device):
            raise ValueError(f"Expected a cuda device, but got: {device}")


def _set_device(device: Any) -> None:
    _DeviceContext(device)


class _AnyGenerator(type(_RealGenerator)):  # type: ignore[misc, unused-ignore]
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, _RealGenerator)


class _CudaGenerator(_RealGenerator):
    device = CUDA


class Generator(_RealGenerator, metaclass=_AnyGenerator):
    def __new__(cls, device: Any = "cpu") -> Any:
        return _CudaGenerator() if is_cuda(device) else _RealGenerator(device)


def _memory_functions(device: Device) -> dict[str, Any]:
    def set_fraction(fraction: float, _: Any = None, **__: Any) -> None:
        if not 0 <= fraction <= 1:
            raise ValueError(f"Invalid fraction value: {fraction}. Allowed range: 0~1")
        device.allocator.capacity = fraction * device.capacity

    def free_and_total() -> tuple[int, int]:
        return device.capacity - device.collect().total("reserved_bytes").current, device.capacity

    return {
        "memory_stats_as_nested_dict": _on_card(lambda: device.collect().statistics()),
        "reset_peak_memory_stats": _on_card(lambda: device.collect().reset_peaks()),
        "reset_accumulated_memory_stats": _on_card(lambda: device.collect().reset_sums()),
        "empty_cache": lambda: device.collect(wait=True).empty_cache(),
        "mem_get_info": _on_card(free_and_total),
        "set_per_process_memory_fraction": set_fraction,
        "get_per_process_memory_fraction": _on_card(lambda: device.allocator.capacity / device.capacity),
        "get_allocator_backend": lambda: "native",
    }


def _set_random_state(new_state: torch.Tensor, device: Any = None) -> None:
    if new_state.is_cuda:  # As after torch.load(..., map_location="cuda").
        raise TypeError("RNG state must be a torch.ByteTensor")
    torch.default_generator.set_state(new_state)


def _random_functions() -> dict[str, Any]:
    """The card draws from the CPU's generator, so a seeded program gives the values that it gives on the CPU."""
    generator = torch.default_generator

    def manual_seed(seed: int) -> None:
        generator.manual_seed(int(seed))

    return {
        "get_rng_state": _on_card(generator.get_state),
        "set_rng_state": _set_random_state,
        "default_generators": (generator,),
        "initial_seed": generator.initial_seed,
        **dict.fromkeys(("manual_seed", "manual_seed_all"), manual_seed),
        **dict.fromkeys(("seed", "seed_all"), lambda: manual_seed(generator.seed())),
    }


def _device_functions(device: Device) -> dict[str, Any]:
    def properties() -> SimpleNamespace:
        card = device.card
        major, minor, processors = _CHIPS.get(short_name(card), _CHIPS["A100" if card.tf32 else "V100"])
        return SimpleNamespace(
            name=f"{card.name} (simulated)",
            major=major,
            minor=minor,
            multi_processor_count=processors,
            total_memory=device.capacity,
        )

    def set_sync_debug_mode(debug_mode: int | str) -> None:
        modes = {"default": 0, "warn": 1, "error": 2, 0: 0, 1: 1, 2: 2}
        if debug_mode not in modes:
            raise RuntimeError("invalid value of debug_mode, expected one of `default`, `warn`, `error`")
        device.sync_debug_mode = modes[debug_mode]

    return {
        "is_available": lambda: True,
        "is_initialized": lambda: True,
        "init": lambda: None,
        "ipc_collect": lambda: None,
        "device_count": lambda: 1,
        "current_device": lambda: 0,
        "set_device": _set_device,
        "device": _DeviceContext,
        "device_of": contextlib.nullcontext,
        "get_device_properties": _on_card(properties),
        "is_bf16_supported": lambda including_emulation=True: including_emulation or properties().major >= 8,
        "synchronize": _on_card(device.synchronize),
        "set_sync_debug_mode": set_sync_debug_mode,
        "get_sync_debug_mode": lambda: device.sync_debug_mode,
        "Stream": streams.Stream,
        "Event": streams.Event,
        **dict.fromkeys(("stream", "StreamContext"), streams.StreamContext),
        "current_stream": _on_card(streams.current_stream),
        "default_stream": _on_card(lambda: streams.DEFAULT_STREAM),
        "set_stream": streams.set_stream,
        "is_current_stream_capturing": lambda: False,
    }


def _accelerator_functions(cuda: dict[str, Any]) -> dict[str, Any]:
    same = ["is_available", "device_count", "synchronize", "current_stream", "set_stream", "empty_cache"]
    return {
        name: cuda[name] for name in (*same, "reset_peak_memory_stats", "reset_accumulated_memory_stats")
    } | {
        "current_accelerator": lambda check_available=False: torch.device("cuda"),
        **dict.fromkeys(("current_device_index", "current_device_idx"), cuda["current_device"]),
        **dict.fromkeys(("set_device_index", "set_device_idx"), _set_device),
        "device_index": _DeviceContext,
        "get_memory_info": cuda["mem_get_info"],
        "memory_stats": torch.cuda.memory_stats,
        **{name: getattr(torch.cuda, name) for name in _KEPT if name.endswith(("_allocated", "_reserved"))},
    }


def _grouping(group: Callable[..., Any]) -> Callable[..., Any]:
    """Optimisers sort their tensors by device in C++, which takes them all for the CPU's."""

    def by_side(lists: list[list[Any]], with_indices: bool = False) -> dict[Any, Any]:
        with private.no_function_modes():
            sides = [is_on_device(tensor) for tensor in lists[0]] if lists else []
        groups = {} if sides else group(lists, with_indices)
        for side in dict.fromkeys(sides):
            places = [place for place, each in enumerate(sides) if each == side]
            picked = [[tensors[place] for place in places] if tensors else [] for tensors in lists]
            for (where, dtype), (tensors, indices) in group(picked, with_indices).items():
                groups[CUDA if side and where == CPU else where, dtype] = (
                    tensors,
                    [places[i] for i in indices],
                )
        return groups

    return by_side


def patches(device: Device) -> Iterator[Patch]:
    streams.use(device)
    cuda = _device_functions(device) | _memory_functions(device) | _random_functions()
    for name in torch.cuda.__all__:
        if name in _GRAPHS:
            # A class, since libraries have annotations such as ``torch.cuda.CUDAGraph | None``.
            cuda[name] = type(name, (), {"__init__": refused(f"CUDA graphs (torch.cuda.{name})")})
        elif name not in cuda and name not in _KEPT and inspect.isfunction(getattr(torch.cuda, name, None)):
            cuda[name] = refused(f"torch.cuda.{name}")
    groups = (
        ((torch.cuda, torch.cuda.memory, torch.cuda.random), cuda),
        ((torch.accelerator, getattr(torch.accelerator, "memory", None)), _accelerator_functions(cuda)),
        (
            (torch.cuda.nvtx,),
            dict.fromkeys(("range_push", "range_pop", "range_start", "range_end", "mark"), lambda *_: 0),
        ),
    )
    for modules, functions in groups:
        for module in modules:
            yield from ((module, name, value) for name, value in functions.items() if hasattr(module, name))

    process = os.getpid()

    def reach_driver() -> None:
        if os.getpid() != process:
            raise RuntimeError(
                "Cannot re-initialize CUDA in forked subprocess. "
                "To use CUDA with multiprocessing, you must use the 'spawn' start method"
            )
        raise not_modelled("calls that need CUDA's driver, nor threads that were started before install()")

    yield *private.LAZY_INIT, reach_driver
    yield *private.GROUP_BY_DEVICE, _grouping(getattr(*private.GROUP_BY_DEVICE))
    yield *private.IS_CUDNN_ACCEPTABLE, lambda tensor: False
    for place in private.MEMORY_HISTORY:
        yield (
            *place,
            refused("memory snapshots. Use trace.peak(), or the memory row of show(trace.timeline())"),
        )
    yield torch.version, "cuda", torch.version.cuda or _CUDA_VERSION
    yield torch.backends.cuda, "is_built", lambda: True
    yield torch.Tensor, "record_stream", streams.record_stream
    module_of = torch.get_device_module
    yield torch, "get_device_module", lambda device=None: module_of(CUDA if device is None else device)
    yield from ((module, "set_rng_state", _set_random_state) for module in (torch, torch.random))
    yield torch, "Generator", Generator
    yield torch, "Stream", streams.Stream
    yield torch, "Event", streams.AcceleratorEvent
