"""Finding the files that a prototxt or a snapshot names, and naming files without giving folders away."""

import filecmp
import os
from pathlib import Path, PureWindowsPath

from caffeviz.io.protos import StrPath
from caffeviz.proto import NetParameter
from caffeviz.util.paths import expanded

_FILE_FIELDS = ("source", "mean_file", "file_name")


def absolute(path: StrPath) -> Path:
    """A path with ``~`` expanded, and unaffected by later changes of the working folder."""
    return Path(expanded(path)).absolute()


def folder_of(path: StrPath) -> Path:
    return absolute(path).parent


def base_name(path: str) -> str:
    return PureWindowsPath(path).name  # This class splits at both kinds of slash.


def locate(name: str, folder: Path | None, field: str) -> Path:
    """Look for ``name`` in the working folder, as Caffe does, then beside the file that names it."""
    if not name:
        raise ValueError(f"{field} is not set")
    places = list(dict.fromkeys([absolute(name), (folder or Path.cwd()) / os.path.expanduser(name)]))
    for place in places:
        if place.exists():
            return place
    raise FileNotFoundError(f"{field} {name!r} not found; looked for {' and '.join(map(str, places))}")


def locate_model(name: str, state: Path) -> Path:
    """The caffemodel that was written together with the solverstate ``state``, whose learned_net is ``name``.

    The two may have been moved or renamed since, and a later run may have used the old names.
    """
    twin = _twin(state, ".solverstate", ".caffemodel")
    for model in twin, state.with_name(base_name(name) or state.name):
        if model != state and model.is_file():
            break
    else:
        model = locate(name, state.parent, "learned_net")
    its_state = _twin(model, ".caffemodel", ".solverstate")
    if its_state != model and its_state.is_file():
        belongs = filecmp.cmp(its_state, state, shallow=False)
    else:  # A snapshot's weights are written first.
        belongs = model == twin or model.stat().st_mtime <= state.stat().st_mtime
    if not belongs:
        raise ValueError(
            f"{state} names {name!r}, but {model} comes from another run; "
            "put the caffemodel that was written with the solverstate beside it, under the same stem"
        )
    return model


def _twin(path: Path, suffix: str, other: str) -> Path:
    """The other file of a snapshot, in the same folder and format."""
    return path.with_name(other.join(path.name.rsplit(suffix, 1)))


def name_for_caffe(model: str) -> str:
    """What a solverstate says of its caffemodel's place. Caffe opens it from its own working folder."""
    path, here = Path(model), Path.cwd()
    if not path.is_absolute():
        return path.as_posix()
    if path.is_relative_to(here) and here not in absolute("~").parents:
        return path.relative_to(here).as_posix()
    return path.name


def drop_folders(model: NetParameter) -> None:
    """Cut each path in a caffemodel's layers down to its last name. Loading weights reads none of them."""
    for layer in model.layer:
        for block, options in layer.ListFields():
            for field, value in options.ListFields() if block.name.endswith("_param") else ():
                if field.name in _FILE_FIELDS:
                    setattr(options, field.name, base_name(value))
                elif field.name in ("root_folder", "param_str") and ("/" in value or "\\" in value):
                    options.ClearField(field.name)  # The latter is a Python layer's text, often with paths.
