"""``load``: open any of Caffe's files, or of ours, by its name."""

import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from caffeviz import proto
from caffeviz.db import open_db
from caffeviz.io import hdf5, protos
from caffeviz.io.datum import unwrapped
from caffeviz.io.protos import StrPath
from caffeviz.io.text import SkippedField, leading_names, parse_text
from caffeviz.io.upgrade import upgrade_net, upgrade_solver
from caffeviz.util.paths import expanded

TEXT_SUFFIXES = (".prototxt", ".pbtxt", ".pt", ".txt")
BINARY_TYPES = {
    ".binaryproto": proto.BlobProto,
    ".caffemodel": proto.NetParameter,
    ".solverstate": proto.SolverState,
    ".datum": proto.Datum,
}
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f]")


def load(path: StrPath, message_type: Any = None, *, skip_unknown: bool = False) -> Any:
    """What a file holds, going by its name.

    ==========================  ======================================================
    a folder                    an open DB
    .binaryproto, .npy          a Blob
    .prototxt                   a NetParameter or SolverParameter, whichever it is
    .caffemodel, .solverstate   a NetParameter, a SolverState; also with .h5 added
    .datum                      a Datum
    .json, .json.gz             a Trace, a gemm profile, or torch.profiler's Timeline
    a training log              a History
    ==========================  ======================================================

    Given a ``message_type``, the result is that message, from a text or binary file of any name. Old formats
    are upgraded. ``skip_unknown`` leaves out the fields of a fork's prototxt, and lists them in a warning.
    """
    thing, skipped = _load(path, message_type, skip_unknown)
    protos.warn_skipped(path, skipped)
    if getattr(thing, "unread_lines", None):
        warnings.warn(f"{path}: {thing.unread_note()}", stacklevel=2)
    return thing


def load_with_skipped(path: StrPath, message_type: Any = None) -> tuple[Any, list[SkippedField]]:
    """``load`` for looking at a file: unknown fields never stop it, and come back as a list."""
    thing, skipped = _load(path, message_type, skip_unknown=True)
    return thing, skipped or (protos.unknown_binary_fields(thing) if hasattr(thing, "ListFields") else [])


def _load(name: StrPath, message_type: Any, skip_unknown: bool) -> tuple[Any, list[SkippedField]]:
    """Logs go by any name, such as nohup.out, so a file that fails as anything else may be one."""
    path = Path(expanded(name))
    may_be_log = message_type is None and path.is_file()
    if not (may_be_log and path.suffix.lower() == ".txt" and _is_log(path)):
        try:
            return _load_by_name(path, message_type, skip_unknown)
        except ValueError:
            if not (may_be_log and (path.suffix.lower() == ".log" or _is_log(path))):
                raise
    from caffeviz.net.read_log import read_training_log

    return read_training_log(path), []


def _is_log(path: Path) -> bool:
    from caffeviz.net.read_log import is_training_log

    return is_training_log(path)


def _load_by_name(path: Path, message_type: Any, skip_unknown: bool) -> tuple[Any, list[SkippedField]]:
    suffix = path.suffix.lower()
    if message_type is not None:
        protos.require_type(message_type)
    elif not path.exists():
        raise FileNotFoundError(f"there is no file or folder {path} (looked for {path.absolute()})")
    elif path.is_dir() or path.name == "data.mdb":
        return open_db(path), []
    elif path.name.lower().endswith((".json", ".json.gz")):
        return _load_json(path), []
    elif suffix == ".npy":
        return _load_npy(path), []
    elif path.is_file() and hdf5.is_hdf5(path):
        return hdf5.read_snapshot(path), []
    elif suffix in (".h5", ".hdf5"):
        raise ValueError(f"{path}: despite its name, it does not begin as an HDF5 file does")
    elif suffix not in (*TEXT_SUFFIXES, *BINARY_TYPES):
        known = ", ".join([*BINARY_TYPES, ".prototxt", ".npy", ".json", ".log"])
        raise ValueError(
            f"{path}: the name does not end in {known}; say what it holds: load(path, message_type)"
        )
    with protos.naming(path):
        message, skipped = _parse(protos.read_file(path), suffix, message_type, skip_unknown)
        protos.check_message(message)
        if isinstance(message, proto.NetParameter):
            upgrade_net(message)
        elif isinstance(message, proto.SolverParameter):
            upgrade_solver(message)
        elif message_type is None and isinstance(message, proto.BlobProto):
            return _blob(message, path.stem), skipped
    return message, skipped


def _parse(
    content: bytes, suffix: str, message_type: Any, skip_unknown: bool
) -> tuple[Any, list[SkippedField]]:
    if suffix in TEXT_SUFFIXES or (suffix not in BINARY_TYPES and _is_text(content, message_type)):
        text = protos.as_text(content)
        return parse_text(text, message_type or _net_or_solver(text), skip_unknown)
    if message_type is None and suffix == ".binaryproto" and content.startswith(b"\n"):
        message_type = proto.BlobProtoVector  # Its only field's tag, with which no blob begins.
    message_type = message_type or BINARY_TYPES[suffix]
    return protos.parse_binary(
        unwrapped(content) if message_type is proto.Datum else content, message_type
    ), []


def _is_text(content: bytes, message_type: Any) -> bool:
    """Whether a file of no known suffix begins as prototxt: with a comment, or one of the type's fields."""
    start = content[:4096].decode("utf-8-sig", "replace").lstrip()
    return start.startswith(("#", *message_type.DESCRIPTOR.fields_by_name)) and not _CONTROL.search(start)


def _net_or_solver(text: str) -> Any:
    for name in leading_names(text):
        kinds = [
            kind
            for kind in (proto.NetParameter, proto.SolverParameter)
            if name in kind.DESCRIPTOR.fields_by_name
        ]
        if len(kinds) == 1:
            return kinds[0]
    return proto.NetParameter


def _blob(message: Any, name: str) -> Any:
    from caffeviz.blob import Blob

    blob = Blob(dtype="float64" if message.double_data else "float32", name=name)
    blob.from_proto(message)
    return blob


def _load_npy(path: Path) -> Any:
    from caffeviz.blob import Blob

    try:  # Mapping it, unlike reading it, takes no memory on the word of its header, and never unpickles.
        array = np.lib.format.open_memmap(path, "r")
    except PermissionError:
        raise
    except (ValueError, OverflowError, OSError) as error:  # A short file is an OSError on Windows.
        raise ValueError(f"{path}: it is cut short, or is no .npy file of numbers ({error})") from None
    with protos.naming(path):
        if array.dtype.kind not in "buif":
            raise ValueError(f"a blob holds real numbers, but this array is of {array.dtype}")
        return Blob.from_array(
            array, np.float32 if np.can_cast(array.dtype, np.float32) else np.float64, path.stem
        )


def _load_json(path: Path) -> Any:
    with path.open("rb") as file:
        is_profile = b'"caffeviz-profile"' in file.read(64)
    if is_profile:
        from caffeviz.profiling import GemmProfile

        return GemmProfile.load(path)
    from caffeviz.analysis.trace_events import is_trace_events, read_timeline
    from caffeviz.trace import Trace

    return read_timeline(path) if is_trace_events(path) else Trace.load(path)
