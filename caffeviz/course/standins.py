"""Stand-ins for the lessons on time: large networks, a clock and a database, none of which a browser has."""

from __future__ import annotations

import contextlib
import functools
import math
import tempfile
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from caffeviz.analysis.cards import CARDS, LAUNCH_SECONDS
from caffeviz.course.lenet import write_deploy
from caffeviz.course.samples import fashion_arrays
from caffeviz.device import array_module, device_of, host_work
from caffeviz.math import caffe_copy
from caffeviz.math.checked import expose
from caffeviz.math.declarations import Input, Output, Size, declare
from caffeviz.trace import Trace
from caffeviz.util.arrays import Array

if TYPE_CHECKING:
    from caffeviz.net import Net
    from caffeviz.net.windows import Sizes

NETWORK_SECONDS = 0.002  # On a T4.
_NETWORK_FLOPS = round((NETWORK_SECONDS - LAUNCH_SECONDS) * CARDS["T4"].speed("float32"))
_backbone_shift = 0
_training_sample = functools.cache(fashion_arrays)


@declare(flops=lambda n: _NETWORK_FLOPS, shapes=lambda n: {"batch": (n,), "loss": (1,)})
def _mean(n: Size, batch: Input, loss: Output) -> None:
    loss[0] = batch.mean()


_launch_network = expose(_mean, "network", "gpu")


def network(batch: Array) -> Array:
    """One launch that the model prices as 12 GFLOP, or 2 ms on a T4. It gives the batch's mean as its "loss".

    The batch is a device array, and the loss is one with no axes.
    """
    if not device_of(batch):
        raise TypeError(f"network needs a device array, as from to_device(batch), not {type(batch).__name__}")
    loss = array_module(batch).empty((), batch.dtype)
    _launch_network(math.prod(batch.shape), batch, loss)
    return loss


@declare(flops=lambda n: _NETWORK_FLOPS, shapes=lambda n: {"pictures": (n, 112 * 112), "features": (n, 784)})
def _shrink(n: Size, pictures: Input, features: Output) -> None:
    pixels = pictures.reshape(n, 112, 112)[:, ::4, ::4].reshape(n, 784)
    features[...] = np.roll(pixels, _backbone_shift, axis=1)


_launch_backbone = expose(_shrink, "backbone", "gpu")


def backbone(pictures: Array) -> Array:
    """One launch, priced as ``network`` is. It gives 784 "features" of each picture: every 16th pixel."""
    if not device_of(pictures):
        raise TypeError(f"backbone needs a device array, not {type(pictures).__name__}")
    features = array_module(pictures).empty((len(pictures), 784), pictures.dtype)
    _launch_backbone(len(pictures), pictures, features)
    return features


@contextlib.contextmanager
def shifted_backbone(shift: int) -> Iterator[None]:
    """Inside this block ``backbone`` gives its features in another order, which a check keeps to itself."""
    global _backbone_shift
    _backbone_shift = shift
    try:
        yield
    finally:
        _backbone_shift = 0


class Loader:
    """Eight batches of 64 enlarged pictures of the sample, with one-hot targets. The seed picks them."""

    steps = 8

    def __init__(self, seed: int = 0) -> None:
        images, labels = _training_sample()
        rows = np.random.default_rng(seed).choice(len(images), (self.steps, 64), replace=False)
        self._pixels = images[rows, 0] / np.float32(256)
        self._targets = np.eye(10, dtype=np.float32)[labels[rows]]

    def read(self, step: int, pictures: np.ndarray, targets: np.ndarray) -> None:
        """Fill two host arrays, 64 x 112 x 112 and 64 x 10. That takes the host 1.4 ms in the model."""
        if device_of(pictures) or device_of(targets):
            raise TypeError("read fills host arrays, and was given a device array")
        host_work(0.001, "decode")
        large = self._pixels[step].repeat(4, axis=2).repeat(4, axis=1)
        # As math calls, the writes are seen if they race with a copy.
        caffe_copy(large.size, large, pictures)
        caffe_copy(self._targets[step].size, self._targets[step], targets)

    def __repr__(self) -> str:
        return "<loader>"


def host_clock(trace: Trace) -> float:
    """What a stopwatch on the host reads after a trace's events so far: seconds, modelled on a T4."""
    timeline = trace.timeline("T4")
    work = [span.end for span in timeline.spans if span.lane == "host"]
    return max([0.0, *work, *[wait.end for wait in timeline.waits]])


def sample_lenet(batch_size: int) -> Net:
    """An untrained LeNet whose first layer, "fashion", feeds it the Fashion-MNIST sample."""
    # Every lesson imports this module through the exercises, and few need protobuf and the layers.
    from caffeviz.io import read_net_params_from_text_file
    from caffeviz.net import TEST, Net, register_layer
    from caffeviz.net.layers.data import FromImages

    @register_layer("SampleData")
    class SampleData(FromImages):
        """The Data layer, with its prefetch, on the sample's arrays in place of a database."""

        block = "data_param"

        def open(self) -> Sizes:
            self._images, self._labels = fashion_arrays("test")
            self._next = 0
            return self._images.shape[1:]

        def read(self, count: int) -> tuple[np.ndarray, np.ndarray]:
            rows = np.arange(self._next, self._next + count) % len(self._images)
            self._next += count
            return self._images[rows], self._labels[rows]

    with tempfile.TemporaryDirectory() as folder:
        net = read_net_params_from_text_file(write_deploy(folder))
    feed = net.layer[0]
    feed.ClearField("input_param")
    feed.name, feed.type = "fashion", "SampleData"
    feed.data_param.batch_size, feed.transform_param.scale = batch_size, 1 / 256
    return Net(net, TEST)
