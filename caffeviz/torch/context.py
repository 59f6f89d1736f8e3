"""What a thread is in the middle of: which call, module, pass and stream, and on whose behalf."""

from __future__ import annotations

import bisect
import os
import sys
import sysconfig
import threading
import warnings
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

import torch

from caffeviz.torch import private

HERE = os.path.dirname(__file__) + os.sep
TORCH = os.path.dirname(torch.__file__) + os.sep
# These files only pass the user's call on.
THIN_FILES = tuple(
    os.path.join(TORCH, *f"{name}.py".split("/"))
    for name in """_tensor _ops _jit_internal _weights_only_unpickler overrides functional serialization
    autograd/__init__ autograd/function autograd/graph nn/functional nn/modules/module nn/modules/rnn
    optim/optimizer optim/lr_scheduler utils/_contextlib utils/_device""".split()  # noqa: SIM905
)
_PASSING_ON = (HERE, *THIN_FILES, warnings.formatwarning.__code__.co_filename)
_MOST_CHANGES = 200_000


class Call(NamedTuple):
    """The Python call that an operation is part of. The operation cannot tell: to it all tensors are the CPU's."""

    name: str = ""
    on_device: bool = False  # It has device arguments, so the temporaries that it makes are the device's.
    mixed: bool = False  # It has host tensors too.
    to_device: bool | None = None  # Where it was told to put its result, if it was.
    non_blocking: bool = False
    keeps_graph: bool = False  # Its results from earlier rounds still have their graphs.


NO_CALL = Call()


class _Thread(threading.local):
    def __init__(self) -> None:
        self.call = NO_CALL
        self.in_call = False  # The calls that one of torch's Python functions makes are inside its own.
        self.stream: Any = None  # None is the default stream.
        self.last_on_device = False  # Where the last operation left its result.
        self.layer = ""
        self.step: tuple[str, FrameType] | None = None  # The optimiser that is stepping, and its frame.
        self.casts: dict[tuple[int, torch.dtype, bool], tuple[torch.Tensor, torch.Tensor]] = {}
        # The layer that made the autograd nodes from each number on.
        self.first_nodes: list[int] = []
        self.node_layers: list[str] = []


this_thread = _Thread()


def run_as(call: Call, function: Any, *args: Any, **kwargs: Any) -> Any:
    outer, this_thread.call = this_thread.call, call
    try:
        return function(*args, **kwargs)
    finally:
        this_thread.call = outer


def enter_layer(layer: str) -> None:
    this_thread.layer = layer
    firsts, layers, number = this_thread.first_nodes, this_thread.node_layers, private.next_node_number()
    if firsts and firsts[-1] == number:
        layers[-1] = layer
        return
    if len(firsts) >= _MOST_CHANGES:
        del firsts[: _MOST_CHANGES // 2], layers[: _MOST_CHANGES // 2]
    firsts.append(number)
    layers.append(layer)


def in_layer(name: str) -> str:
    """A new tensor's name, after that of the layer that makes it."""
    return f"{this_thread.layer}.{name}" if this_thread.layer else name


def stepping() -> str:
    """The optimiser whose ``step`` is running. No hook tells of one that ends with an error, so this looks."""
    if this_thread.step:
        frame: FrameType | None = sys._getframe()
        while frame:
            if frame is this_thread.step[1]:
                return this_thread.step[0]
            frame = frame.f_back
        this_thread.step = None
    return ""


def layer_and_pass() -> tuple[str, str]:
    layer, node = this_thread.layer, private.running_node()
    if node is None:
        if layer:
            return layer, "forward"
        return (optimizer, "optimizer") if (optimizer := stepping()) else ("", "")
    if not layer and (place := bisect.bisect(this_thread.first_nodes, private.node_number(node))):
        layer = this_thread.node_layers[place - 1]
    return layer or "autograd", "backward"


def library_folders() -> tuple[str, ...]:
    """Where installed packages are. Their code is not the user's, unless the user works in that folder."""
    folders = {sysconfig.get_path("purelib"), sysconfig.get_path("platlib")}
    for entry in map(Path, sys.path):
        if entry.absolute() not in (Path.cwd(), Path(sys.path[0]).absolute()) and any(
            entry.glob("*.dist-info")
        ):
            folders.add(str(entry))
    return (TORCH, *(os.path.join(folder, "") for folder in sorted(folders)))


def own_frame() -> tuple[FrameType, int]:
    """The frame that made the present call of torch, and its ``stacklevel`` for a warning from our caller."""
    frame, level = sys._getframe(1), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_PASSING_ON):
        frame, level = frame.f_back, level + 1
    return frame, level
