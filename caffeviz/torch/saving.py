"""``torch.save`` and ``torch.load`` with device tensors, and the guard on checkpoints while values are not real."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import io
import os
import pickle
import sys
import traceback
from collections.abc import Callable, Iterator
from typing import Any

import torch

from caffeviz.torch import private
from caffeviz.torch.cuda_api import Patch
from caffeviz.torch.device import Device
from caffeviz.torch.memory import is_real, memory_in
from caffeviz.torch.refusals import is_cuda, not_real
from caffeviz.util import atomic

_CHECKPOINT_STARTS = (b"PK\x03\x04", b"\x80", b"\x93NUMPY", b"\x89HDF")  # Zip, pickle, numpy and HDF5.
_CHECKPOINT_ENDS = (".pt", ".pth", ".ckpt", ".bin", ".safetensors", ".onnx", ".npy", ".npz", ".pkl")
_DESTROYING = {
    "open": "overwrite",
    "os.rename": "overwrite",
    "os.remove": "remove",
    "shutil.rmtree": "remove",
}
_guarded: list[Device] = []  # The last card that had values=False,
_written: set[str] = set()  # and the files that were begun since it was installed.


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
    if event not in _DESTROYING or not _guarded[0].installed:
        return
    paths = [args[event == "os.rename"]]
    if isinstance(paths[0], int) or (event == "open" and not args[2] & (os.O_WRONLY | os.O_RDWR)):
        return
    if event == "shutil.rmtree":
        paths = [os.path.join(folder, name) for folder, _, names in os.walk(args[0]) for name in names]
    for path in filter(_is_checkpoint, paths):
        raise not_real(f"{_DESTROYING[event]} {os.fsdecode(path)}")
    if event == "os.rename" or (event == "open" and args[2] & os.O_TRUNC):
        _begin_file(os.fsdecode(paths[0]))


def _begin_file(path: str) -> None:
    """Once values have come back from the card, any file may be meant for them, as one of predictions is."""
    is_ours = any(
        frame.f_code.co_filename == atomic.__file__ for frame, _ in traceback.walk_stack(sys._getframe())
    )
    if _guarded[0].has_downloaded and not (is_ours or path.endswith(".pyc")):
        if path.endswith(_CHECKPOINT_ENDS):
            raise not_real(f"save {path}")
        if os.path.isfile(path) and os.path.getsize(path) and os.path.abspath(path) not in _written:
            raise not_real(f"overwrite {path}")
    _written.add(os.path.abspath(path))


def saves_any(obj: Any, is_sought: Callable[[Any], bool]) -> bool:
    """Whether ``torch.save(obj)`` would meet such a tensor or storage. It writes nothing."""
    found = []

    class Search(pickle.Pickler):
        def persistent_id(self, value: Any) -> int | None:
            if not (isinstance(value, torch.Tensor) or torch.is_storage(value)):
                return None
            found.append(is_sought(value))
            return 0

    Search(io.BytesIO()).dump(obj)
    return any(found)


def _is_unreal(value: Any) -> bool:
    if isinstance(value, torch.Tensor):
        return not is_real(value)
    memory = memory_in(private.untyped(value))  # Pickling a tensor comes down to torch.save of its storage.
    return bool(memory and not memory.real)


def _guards(device: Device) -> Iterator[Patch]:
    if not _guarded:
        sys.addaudithook(_audit)  # Python cannot remove one.
    _guarded[:] = [device]
    _written.clear()
    save = torch.save

    @functools.wraps(save)
    def save_if_real(obj: Any, f: Any, *args: Any, **kwargs: Any) -> None:
        if saves_any(obj, _is_unreal) or _is_checkpoint(f):
            raise not_real(f"save {f if isinstance(f, str | os.PathLike) else getattr(f, 'name', 'tensors')}")
        if isinstance(f, str | os.PathLike):
            _begin_file(os.fsdecode(f))
        save(obj, f, *args, **kwargs)

    def save_no_file(saved: Any, f: Any = "a model", *args: Any, **kwargs: Any) -> None:
        raise not_real(f"save {f}")

    yield torch, "save", save_if_real
    yield torch.serialization, "save", save_if_real
    # These write from C, C++ and Rust, which the audit does not see.
    for scripted in (torch.jit.ScriptModule, torch.jit.RecursiveScriptModule, torch.jit.ScriptFunction):
        yield scripted, "save", save_no_file
        yield scripted, "save_to_buffer", save_no_file
    if importlib.util.find_spec("safetensors"):
        yield importlib.import_module("safetensors.torch"), "serialize_file", save_no_file
    if importlib.util.find_spec("h5py"):  # It empties a file on opening it, before any weight is asked for.
        hdf5_file = importlib.import_module("h5py").File
        open_file = hdf5_file.__init__

        def open_audited(file: Any, name: Any, mode: str = "r", *args: Any, **kwargs: Any) -> None:
            if mode != "r" and isinstance(name, str | bytes | os.PathLike):
                _audit("open", (name, mode, os.O_RDWR | os.O_TRUNC))
            open_file(file, name, mode, *args, **kwargs)

        yield hdf5_file, "__init__", open_audited


def patches(device: Device) -> Iterator[Patch]:
    location_tag, restore = torch.serialization.location_tag, torch.serialization.default_restore_location

    def saved_from(storage: Any) -> str:
        if not ((memory := memory_in(storage)) and memory.on_device):
            return location_tag(storage)
        device.pass_through((memory.id, 0, memory.nbytes, memory.nbytes), False, "save")
        return "cuda:0"

    def restored_to(storage: Any, location: str) -> Any:
        if not (location.startswith("cuda") and is_cuda(location)):
            return restore(storage, location)
        memory = device.place_storage(storage, "loaded", (storage.nbytes(),), "uint8", "other")
        device.pass_through((memory.id, 0, memory.nbytes, memory.nbytes), True, "load")
        return storage

    yield torch.serialization, "location_tag", saved_from
    yield torch.serialization, "default_restore_location", restored_to
    yield torch.UntypedStorage, "cuda", lambda storage, *_, **__: restored_to(storage.clone(), "cuda")
    if not device.values:
        yield from _guards(device)
