"""``torch.save`` and ``torch.load`` with device tensors, and the guard on checkpoints while values are not real."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import io
import os
import pickle
import sys
from collections.abc import Iterator
from typing import Any

import torch

from caffeviz.torch.cuda_api import Patch
from caffeviz.torch.device import Device
from caffeviz.torch.memory import is_real, memory_in
from caffeviz.torch.refusals import is_cuda

_CHECKPOINT_STARTS = (b"PK\x03\x04", b"\x80", b"\x93NUMPY", b"\x89HDF")  # Zip, pickle, numpy and HDF5.
_CHECKPOINT_ENDS = (".pt", ".pth", ".ckpt", ".bin", ".safetensors", ".onnx")
_DESTROYING = {
    "open": "overwrite",
    "os.rename": "overwrite",
    "os.remove": "remove",
    "shutil.rmtree": "remove",
}
_guarded: list[Device] = []  # The last card that had values=False.


class SaveRefused(RuntimeError):
    """With ``values=False``, a program tried to save values that are not real, or to replace a checkpoint."""


def _refusal(doing: str) -> SaveRefused:
    return SaveRefused(f"refused to {doing}: with values=False (--shapes-only), the values are not real")


def _is_checkpoint(path: Any) -> bool:
    if (
        not isinstance(path, str | bytes | os.PathLike)
        or not os.path.isfile(path)
        or not os.path.getsize(path)
    ):
        return False
    if os.fsdecode(path).endswith(_CHECKPOINT_ENDS):
        return True
    with open(path, "rb") as file:
        return file.read(8).startswith(_CHECKPOINT_STARTS)


def _audit(event: str, args: tuple[Any, ...]) -> None:
    """``open(path, "wb")`` empties a checkpoint before ``torch.save`` is called, so Python's own calls are watched."""
    if (
        event not in _DESTROYING
        or not _guarded[0].installed
        or (event == "open" and not args[2] & os.O_TRUNC)
    ):
        return
    paths = [args[event == "os.rename"]]
    if event == "shutil.rmtree":
        paths = [os.path.join(folder, name) for folder, _, names in os.walk(args[0]) for name in names]
    for path in filter(_is_checkpoint, paths):
        raise _refusal(f"{_DESTROYING[event]} {os.fsdecode(path)}")


class _Search(pickle.Pickler):
    """Goes through all that ``torch.save`` would, and writes nothing."""

    found_unreal = False

    def persistent_id(self, value: Any) -> int | None:
        if not isinstance(value, torch.Tensor):
            return None
        self.found_unreal |= not is_real(value)
        return 0


def _guards(device: Device) -> Iterator[Patch]:
    if not _guarded:
        sys.addaudithook(_audit)  # Python cannot remove one.
    _guarded[:] = [device]
    save = torch.save

    @functools.wraps(save)
    def save_if_real(obj: Any, f: Any, *args: Any, **kwargs: Any) -> None:
        search = _Search(io.BytesIO())
        search.dump(obj)
        if search.found_unreal or _is_checkpoint(f):
            raise _refusal(f"save {f if isinstance(f, str | os.PathLike) else getattr(f, 'name', 'tensors')}")
        save(obj, f, *args, **kwargs)

    def save_no_file(tensors: Any, filename: Any, *args: Any, **kwargs: Any) -> None:
        raise _refusal(f"save {filename}")

    yield torch, "save", save_if_real
    yield torch.serialization, "save", save_if_real
    if importlib.util.find_spec("safetensors"):  # It writes from Rust, which the audit does not see.
        yield importlib.import_module("safetensors.torch"), "serialize_file", save_no_file


def patches(device: Device) -> Iterator[Patch]:
    location_tag, restore = torch.serialization.location_tag, torch.serialization.default_restore_location

    def saved_from(storage: Any) -> str:
        if not ((memory := memory_in(storage)) and memory.on_device):
            return location_tag(storage)
        device.pass_through((memory.id, 0, memory.nbytes, memory.nbytes), False, "save", memory.name)
        return "cuda:0"

    def restored_to(storage: Any, location: str) -> Any:
        if not (location.startswith("cuda") and is_cuda(location)):
            return restore(storage, location)
        memory = device.place_storage(storage, "loaded", (storage.nbytes(),), "uint8", "other")
        device.pass_through((memory.id, 0, memory.nbytes, memory.nbytes), True, "load", "file")
        return storage

    yield torch.serialization, "location_tag", saved_from
    yield torch.serialization, "default_restore_location", restored_to
    yield torch.UntypedStorage, "cuda", lambda storage, *_, **__: restored_to(storage.clone(), "cuda")
    if not device.values:
        yield from _guards(device)
