"""A solver's snapshots: where they go, and their two files in either format."""

import os
import shutil
import sys
import warnings
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path

from caffeviz import io
from caffeviz.io import hdf5
from caffeviz.io.protos import StrPath
from caffeviz.net.log import log
from caffeviz.net.net import Net
from caffeviz.net.paths import locate, name_for_caffe
from caffeviz.proto import SolverParameter, SolverState
from caffeviz.util.atomic import Draft, check_writable


def snapshot_prefix(param: SolverParameter, file: Path | None) -> str:
    """As in Caffe, the name of the solver's ``file`` stands in for a prefix that is missing or only a folder."""
    prefix = os.path.expanduser(param.snapshot_prefix)
    folder, name = (file.parent, file.stem) if file else (None, "solver")
    if not prefix:
        return str((folder or Path()) / name)
    parent, stem = (prefix, name) if os.path.isdir(prefix) else os.path.split(prefix)
    if parent and not os.path.isdir(parent):
        parent = str(locate(parent, folder, "the folder of snapshot_prefix"))
    if not os.access(parent or ".", os.W_OK):
        raise PermissionError(f"snapshot_prefix {prefix!r} is in a folder that cannot be written to")
    return os.path.join(parent, stem or name)


def write_snapshot(stem: str, net: Net, state: SolverState, param: SolverParameter) -> Path:
    """Write the net's weights and the state, and return the path of the latter. A failure writes neither."""
    as_hdf5 = param.snapshot_format == param.HDF5
    if as_hdf5 and (problem := hdf5.why_unwritable([layer.name for layer in net.layers if layer.blobs])):
        warnings.warn(f"{problem}; the snapshot is written as BINARYPROTO", stacklevel=3)
        as_hdf5 = False
    if as_hdf5:
        kind, suffix, save, write = "HDF5", ".h5", net.save_hdf5, hdf5.write_state
    else:
        kind, suffix, save, write = "binary proto", "", net.save, io.write_proto_to_binary_file
    model_file, state_file = f"{stem}.caffemodel{suffix}", f"{stem}.solverstate{suffix}"
    state.learned_net = name_for_caffe(model_file)
    log.info("Snapshotting to %s file %s", kind, model_file)
    log.info("Snapshotting solver state to %s file %s", kind, state_file)
    _write_together(
        {
            model_file: lambda path: save(path, param.snapshot_diff),
            state_file: lambda path: write(state, path),
        }
    )
    return Path(state_file)


def _write_together(writers: Mapping[str, Callable[[Path], None]]) -> None:
    """Replace all of some files or none. Even if the process is killed, no new one stands beside an old one."""
    targets = {check_writable(name): write for name, write in writers.items()}
    if sys.platform == "emscripten":  # A browser's drive has no drafts.
        for target, write in targets.items():
            write(target)
        return
    with ExitStack() as cleanup, ExitStack() as undo:
        drafts = {target: Draft(target.parent) for target in targets}
        leaving, arriving = [], []
        for target, draft in drafts.items():
            cleanup.callback(draft.discard)
            try:
                targets[target](draft.path)
            except OSError as error:
                raise OSError(error.errno, error.strerror or str(error), str(target)) from None
            arriving.append((draft.path, target))
            if target.exists():
                shutil.copymode(target, draft.path)
                leaving.append((target, draft.path.with_name("old")))
        for source, destination in [*reversed(leaving), *arriving]:
            source.replace(destination)
            undo.callback(destination.replace, source)
        undo.pop_all()


def read_state(path: StrPath) -> SolverState:
    return hdf5.read_state(path) if hdf5.is_hdf5(path) else io.read_proto_from_binary_file(path, SolverState)
