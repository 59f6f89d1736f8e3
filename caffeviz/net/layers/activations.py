"""The rectifiers and Dropout. All of them can work in place."""

from collections.abc import Sequence

import numpy as np

from caffeviz.device import array_module
from caffeviz.math.declarations import Input, Output
from caffeviz.net.fillers import RandomBits
from caffeviz.net.kernels import kernel
from caffeviz.net.layer import Blobs, KeepsInput, Layer, register_layer
from caffeviz.net.layers.normalization import channel_sums
from caffeviz.net.side import Array
from caffeviz.proto import TRAIN, FillerParameter


def _leaky(x: Array, slope: Array, y: Array) -> None:
    leak = x.clip(-np.inf, 0)
    leak *= slope
    x.clip(0, np.inf, out=y)
    y += leak


def _leaky_gradient(x: Array, slope: Array, dy: Array, dx: Array) -> None:
    derivative = (x <= 0).astype(x.dtype)
    derivative *= slope
    derivative += x > 0
    array_module(x).multiply(dy, derivative, out=dx)


@register_layer("ReLU")
class ReLU(Layer):
    in_place = True

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.slope = self.param.relu_param.negative_slope

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        self._relu(self.side.data(bottom[0]), self.side.mutable_data(top[0]))

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if propagate_down[0]:
            side = self.side
            self._relu_gradient(side.data(bottom[0]), side.diff(top[0]), side.mutable_diff(bottom[0]))

    @kernel
    def _relu(self, x: Input, y: Output) -> None:
        if self.slope:
            _leaky(x, self.slope, y)
        else:
            x.clip(0, np.inf, out=y)  # Several times quicker than maximum(x, 0).

    @kernel
    def _relu_gradient(self, x: Input, dy: Input, dx: Output) -> None:
        if self.slope:
            _leaky_gradient(x, self.slope, dy, dx)
        else:
            array_module(x).multiply(dy, x > 0, out=dx)


@register_layer("PReLU")
class PReLU(KeepsInput):
    """A ReLU that learns its negative slope: one for each channel, or one for all."""

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        options = self.param.prelu_param
        filler = options.filler if options.HasField("filler") else FillerParameter(value=0.25)
        self.add_param("slope", () if options.channel_shared else bottom[0].shape[1:2], filler)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        shape, slopes = bottom[0].shape, self.blobs[0].shape
        if len(shape) < 2 or slopes not in ((), shape[1:2]):
            raise ValueError(f"the bottom's shape {shape} needs a channel axis that fits the slopes {slopes}")
        self.by_channel = (*shape[:2], bottom[0].count(2))
        top[0].reshape(shape)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        side = self.side
        x = side.data(bottom[0]).reshape(self.by_channel)
        self.keep_input(bottom, top)
        _leaky(x, side.data(self.blobs[0]).reshape(-1, 1), side.mutable_data(top[0]).reshape(x.shape))

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        side = self.side
        x = self.kept_input(bottom, top).reshape(self.by_channel)
        dy = side.diff(top[0]).reshape(x.shape)
        if self.param_propagate_down[0]:
            slope_diff = side.mutable_diff(self.blobs[0])
            slope_diff += channel_sums(dy, x.clip(-np.inf, 0)).reshape(*slope_diff.shape, -1).sum(axis=-1)
        if propagate_down[0]:
            slope = side.data(self.blobs[0]).reshape(-1, 1)
            _leaky_gradient(x, slope, dy, side.mutable_diff(bottom[0]).reshape(x.shape))


@register_layer("Dropout")
class Dropout(Layer):
    """In training it zeroes values at random and scales up the rest. In testing it passes them on."""

    in_place = True

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.ratio = self.param.dropout_param.dropout_ratio
        if self.phase == TRAIN and not 0 <= self.ratio < 1:
            raise ValueError(f"dropout_ratio must be at least 0 and below 1, not {self.ratio:g}")
        self.mask = self.new_blob("mask")

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        super().reshape(bottom, [top[0], self.mask])

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        side = self.side
        x, y = side.data(bottom[0]), side.mutable_data(top[0])
        if self.phase == TRAIN:
            mask, bits = side.mutable_data(self.mask).reshape(-1), RandomBits()
            for block in self.blocks(mask.size):
                part = mask[block]
                part[...] = bits.like(part, block.start) >= np.uint32(self.ratio * 2**32)
                part *= 1 / (1 - self.ratio)
            side.mul(x.size, x, mask, y)
        elif top[0] is not bottom[0]:
            side.copy(x.size, x, y)

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if propagate_down[0]:
            side = self.side
            dy, dx = side.diff(top[0]), side.mutable_diff(bottom[0])
            if self.phase == TRAIN:
                side.mul(dy.size, dy, side.data(self.mask), dx)
            elif top[0] is not bottom[0]:
                side.copy(dy.size, dy, dx)
