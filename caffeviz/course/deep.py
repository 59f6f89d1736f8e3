"""Stand-ins for the lesson on memory: a LeNet to train at any batch size, and one layer of a deep network."""

from __future__ import annotations

import tempfile
from typing import TYPE_CHECKING

import numpy as np

from caffeviz.analysis.cards import CARDS, LAUNCH_SECONDS
from caffeviz.course.lenet import write_deploy
from caffeviz.device import array_module, device_of
from caffeviz.math.checked import expose
from caffeviz.math.declarations import Input, Output, Size, declare
from caffeviz.util.arrays import Array

if TYPE_CHECKING:
    from caffeviz.net import Net

LAYER_SECONDS = 0.001  # Forward, on a T4. The backward pass takes twice as long.
STEP = 0.1  # A layer adds this much of each value's sine to it, and moves it one place on.


def _flops(seconds: float) -> int:
    return round((seconds - LAUNCH_SECONDS) * CARDS["T4"].speed("float32"))


@declare(flops=lambda n: _flops(LAYER_SECONDS), shapes=lambda n: {"x": (n,), "y": (n,)})
def _forward(n: Size, x: Input, y: Output) -> None:
    y[...] = array_module(x).roll(x + STEP * np.sin(x), 1)


@declare(flops=lambda n: _flops(2 * LAYER_SECONDS), shapes=lambda n: {"x": (n,), "dy": (n,), "dx": (n,)})
def _backward(n: Size, x: Input, dy: Input, dx: Output) -> None:
    dx[...] = array_module(dy).roll(dy, -1) * (1 + STEP * np.cos(x))


_launch_forward, _launch_backward = expose(_forward, "forward", "gpu"), expose(_backward, "backward", "gpu")


def _new_like(name: str, array: Array) -> Array:
    if not device_of(array):
        raise TypeError(f"{name} needs device arrays, and was given {type(array).__name__}")
    return array_module(array).empty(array.shape, array.dtype)


def forward(x: Array) -> Array:
    """A layer's output, as a new device array. It is one launch, which the model prices as 1 ms on a T4."""
    y = _new_like("forward", x)
    _launch_forward(x.size, x, y)
    return y


def backward(x: Array, dy: Array) -> Array:
    """From a layer's input and the gradient of its output, the gradient of its input: a new array, in 2 ms."""
    dx = _new_like("backward", x)
    _launch_backward(x.size, x, dy, dx)
    return dx


def training_lenet(batch_size: int, in_place: bool = True) -> Net:
    """An untrained LeNet with a loss. Its inputs "data" and "label" are yours to fill, and start as zeros.

    Without ``in_place``, its ReLU writes to a blob of its own.
    """
    # Every lesson imports this module through the exercises, and few need protobuf and the layers.
    from caffeviz.io import read_net_params_from_text_file
    from caffeviz.net import TRAIN, Net

    with tempfile.TemporaryDirectory() as folder:
        net = read_net_params_from_text_file(write_deploy(folder))
    feed, *_, relu, scores, loss = net.layer
    feed.top.append("label")
    feed.input_param.shape[0].dim[0] = batch_size
    feed.input_param.shape.add().dim.append(batch_size)
    loss.name = loss.top[0] = "loss"
    loss.type = "SoftmaxWithLoss"
    loss.bottom.append("label")
    if not in_place:
        relu.top[0] = scores.bottom[0] = relu.name
    return Net(net, TRAIN)
