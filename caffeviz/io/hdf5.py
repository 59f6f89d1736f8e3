"""Caffe's HDF5 files: opening any, and reading and writing snapshots. They need h5py, which is an extra."""

import importlib.util
import io
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from caffeviz.io.datum import array_to_blobproto, blobproto_to_array
from caffeviz.io.protos import HDF5_ADVICE, HDF5_SIGNATURE, StrPath, naming
from caffeviz.proto import NetParameter, SolverState
from caffeviz.util import atomic
from caffeviz.util.paths import expanded

_NO_H5PY = "HDF5 files need the h5py package: pip install h5py"


def _h5py() -> Any:
    try:
        import h5py
    except ImportError:
        raise RuntimeError(_NO_H5PY) from None
    return h5py


def is_hdf5(path: StrPath) -> bool:
    with open(expanded(path), "rb") as file:
        return file.read(len(HDF5_SIGNATURE)) == HDF5_SIGNATURE


@contextmanager
def open_hdf5(path: StrPath) -> Iterator[Any]:
    """A read-only ``h5py.File``. A ValueError inside the block gets the file's name."""
    name = expanded(path)
    open(name, "rb").close()  # Python's words for a missing or forbidden file are the plainer.
    with naming(path):
        try:
            file = _h5py().File(name, "r")  # By name, as HDF5 finds linked files from it.
        except BlockingIOError:
            raise ValueError(atomic.IN_USE) from None
        except OSError as error:
            raise ValueError(f"not a whole HDF5 file ({error})") from None
        try:
            with file:
                yield file
        except OSError as error:
            raise ValueError(f"h5py cannot read its values ({error})") from None


def find_array(file: Any, name: str) -> Any:
    """The dataset of that name, which must hold numbers and have an axis."""
    dataset, link = file.get(name), file.get(name, getlink=True)
    if dataset is None and hasattr(link, "filename"):
        raise ValueError(f"{name!r} is a link to {link.path} in the file {link.filename}, which is not there")
    if not getattr(dataset, "shape", None) or dataset.dtype.kind not in "biuf":
        raise ValueError(f"it has no array of numbers named {name!r}; it holds {list(file)[:20]}")
    return dataset


def read_array(dataset: Any, dtype: DTypeLike | None = None) -> np.ndarray:
    """A dataset's values."""
    _require_sources(dataset)
    return np.asarray(dataset, dtype)


def _require_sources(dataset: Any) -> None:
    """Refuse a virtual dataset that has lost a source, in whose place HDF5 would silently give zeros."""
    sources = dataset.virtual_sources() if dataset.is_virtual else ()
    for name, inner in dict.fromkeys((source.file_name, source.dset_name) for source in sources):
        if "%b" in name + inner:  # A pattern, which stands for as many sources as there are.
            continue
        name, inner = name.replace("%%", "%"), inner.replace("%%", "%")
        path = _source_file(name, Path(dataset.file.filename))
        if path is None:
            raise ValueError(f"the virtual dataset {dataset.name} needs the file {name}, which is missing")
        with open_hdf5(path) as file:
            if not hasattr(file.get(inner), "shape"):
                raise ValueError(f"it has no array {inner!r}, which the virtual dataset {dataset.name} needs")
            _require_sources(file[inner])


def _source_file(name: str, virtual_file: Path) -> Path | None:
    """Where HDF5 finds a source of a virtual dataset."""
    if name == ".":
        return virtual_file
    source, home = Path(name), virtual_file.parent
    prefixes = os.environ.get("HDF5_VDS_PREFIX", "").replace("${ORIGIN}", str(home)).split(os.pathsep)
    folders: list[StrPath] = [*filter(None, prefixes), home, ".", virtual_file.resolve().parent]
    places = [Path(folder, source.name if source.is_absolute() else source) for folder in folders]
    return next(filter(Path.is_file, [source, *places] if source.is_absolute() else places), None)


def _group(file: Any, name: str, kind: str) -> Any:
    if not hasattr(file.get(name), "keys"):
        raise ValueError(f"this HDF5 file is no {kind}: it has no group {name!r}, but holds {list(file)[:8]}")
    return file[name]


def _numbered(group: Any) -> dict[int, Any]:
    """A BlobProto for each of a group's arrays, which Caffe calls "0", "1" and so on."""
    if not hasattr(group, "keys") or not all(n.isdecimal() and hasattr(group[n], "shape") for n in group):
        raise ValueError(f"{group.name} is not a group of numbered arrays, as in Caffe's snapshots")
    return {int(name): array_to_blobproto(read_array(group[name])) for name in sorted(group, key=int)}


def read_weights(path: StrPath) -> dict[str, dict[int, Any]]:
    """A .caffemodel.h5's BlobProtos, by layer and position. Caffe stores a shared one only with its owner."""
    with open_hdf5(path) as file:
        return {name: _numbered(layer) for name, layer in _group(file, "data", "caffemodel").items()}


def read_state(path: StrPath) -> Any:
    """The SolverState in a .solverstate.h5."""
    with open_hdf5(path) as file:
        state = SolverState(history=_numbered(_group(file, "history", "solverstate")).values())
        for field in "iter", "current_step", "learned_net", "solver_type":
            if field in file:
                setattr(state, field, np.asarray(file[field]).item())
        return state


def read_snapshot(path: StrPath) -> Any:
    """Either file of an HDF5 snapshot, as a SolverState or a NetParameter whose layers have no types."""
    with open_hdf5(path) as file:
        is_state, is_model = (hasattr(file.get(name), "keys") for name in ("history", "data"))
        if not (is_state or is_model):
            raise ValueError(HDF5_ADVICE)
    if is_state:
        return read_state(path)
    layers = read_weights(path).items()
    return NetParameter(layer=[{"name": name, "blobs": blobs.values()} for name, blobs in layers if blobs])


def why_unwritable(layer_names: Sequence[str]) -> str | None:
    """What, if anything, keeps the weights of these layers out of an HDF5 file that Caffe can read."""
    if importlib.util.find_spec("h5py") is None:
        return _NO_H5PY
    for name in layer_names:
        if "/" in name or name in ("", ".") or layer_names.count(name) > 1:
            return f"Caffe's HDF5 format needs distinct layer names with no slash, unlike {name!r}"
    return None


def write_weights(model: Any, path: StrPath) -> None:
    """Write a NetParameter's blobs, with any diffs, as a .caffemodel.h5."""
    layers = [layer for layer in model.layer if layer.blobs]
    if problem := why_unwritable([layer.name for layer in layers]):
        raise ValueError(f"cannot write {path}: {problem}")
    arrays = {}
    for layer in layers:
        for i, blob in enumerate(layer.blobs):
            arrays[f"data/{layer.name}/{i}"] = blobproto_to_array(blob)
            if blob.diff or blob.double_diff:
                arrays[f"diff/{layer.name}/{i}"] = blobproto_to_array(blob, return_diff=True)
    _write(path, ["data"], arrays)


def write_state(message: Any, path: StrPath) -> None:
    """Write a SolverState as a .solverstate.h5."""
    arrays = {f"history/{i}": blobproto_to_array(blob) for i, blob in enumerate(message.history)}
    arrays |= {field: np.array([getattr(message, field)], np.int32) for field in ("iter", "current_step")}
    for field in "learned_net", "solver_type":
        if text := getattr(message, field).encode():
            arrays[field] = np.array(text, f"S{len(text) + 1}")  # Caffe reads up to a closing zero byte.
    _write(path, ["history"], arrays)


def _write(path: StrPath, groups: Iterable[str], arrays: Mapping[str, np.ndarray]) -> None:
    content = io.BytesIO()
    with _h5py().File(content, "w") as file:
        for name in groups:
            file.create_group(name)
        for name, values in arrays.items():
            file[name] = values
    atomic.write_bytes(path, content.getvalue())
