"""The parts of torch that the card does not model. Each is refused by name, or said in the summary."""

from __future__ import annotations

import multiprocessing.spawn
from collections.abc import Iterator
from typing import Any

import torch

from caffeviz.torch import private
from caffeviz.torch.context import Call, run_as
from caffeviz.torch.cuda_api import Patch, refused
from caffeviz.torch.device import Device
from caffeviz.torch.memory import is_on_device, tensors_in
from caffeviz.torch.refusals import not_modelled

_COMPILED = "torch.compile ran eagerly. Compiled, there would be fewer kernels and temporaries."
_SCRIPTED = "TorchScript ran with no fusion. Inside it, mixed devices are not refused, and no tensor changes its side."
_SPAWNED = "A spawned process, such as a DataLoader's worker, has no card. All its tensors are the CPU's."


def _noted(device: Device) -> Iterator[Patch]:
    def compile_nothing(model: Any = None, **options: Any) -> Any:
        device.note(_COMPILED)
        if isinstance(model, torch.nn.Module):
            return torch.compiler.disable(model)  # Torch's own wrapper, which shows in a checkpoint's keys.
        return compile_nothing if model is None else model

    def as_one_call(call: Any) -> Any:
        def call_script(script: Any, *args: Any, **kwargs: Any) -> Any:
            with private.no_function_modes():
                on_device = any(map(is_on_device, tensors_in((*args, *kwargs.values()))))
            if on_device:
                device.feed.note(_SCRIPTED)
            return run_as(Call(on_device=on_device), call, script, *args, **kwargs)

        return call_script

    prepare = multiprocessing.spawn.get_preparation_data

    def prepare_to_spawn(name: str) -> dict[str, Any]:
        device.feed.note(_SPAWNED)
        return prepare(name)

    yield torch, "compile", compile_nothing
    for script in (torch.ScriptFunction, torch.ScriptMethod):
        yield script, "__call__", as_one_call(script.__call__)
    yield multiprocessing.spawn, "get_preparation_data", prepare_to_spawn


def patches(device: Device) -> Iterator[Patch]:
    yield from _noted(device)
    for profiler in (torch.profiler.profile, torch.autograd.profiler.profile):
        yield profiler, "__init__", refused("torch.profiler. Use caffeviz.record() and trace.timeline()")
    yield torch.export, "export", refused("torch.export, nor ONNX export through it")
    several = refused("several cards (DistributedDataParallel)")
    yield torch.nn.parallel.DistributedDataParallel, "__init__", several
    if torch.distributed.is_available():
        join = torch.distributed.init_process_group

        def join_without_cards(backend: str | None = None, *args: Any, **kwargs: Any) -> None:
            if backend is None or "nccl" in backend.lower():
                raise not_modelled("several cards (torch.distributed with NCCL)")
            join(backend, *args, **kwargs)

        yield torch.distributed, "init_process_group", join_without_cards
