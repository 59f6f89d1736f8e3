"""Layers that rescale values by their neighbours or by statistics: LRN, BatchNorm and MVN."""

import math
from collections.abc import Sequence

from caffeviz.device import array_module
from caffeviz.net.layer import Blobs, KeepsInput, Layer, register_layer
from caffeviz.net.side import Array
from caffeviz.proto import TEST, FillerParameter


@register_layer("LRN")
class LRN(KeepsInput):
    """top = bottom / (k + alpha * mean of the neighbours' squares) ** beta."""

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        options = self.param.lrn_param
        if options.local_size % 2 == 0:
            raise ValueError(f"local_size must be odd, not {options.local_size}")
        across = options.norm_region == options.ACROSS_CHANNELS
        self.axes = (1,) if across else (2, 3)
        self.k = options.k if across else 1.0  # Within a channel Caffe takes no notice of k.
        self.alpha, self.beta = options.alpha / options.local_size ** len(self.axes), options.beta
        self.scale = self.new_blob("scale")

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        if bottom[0].num_axes != 4:
            raise ValueError(f"the bottom must have 4 axes, not shape {bottom[0].shape}")
        super().reshape(bottom, [top[0], self.scale])

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        side = self.side
        self.keep_input(bottom, top)
        x, y, scale = side.data(bottom[0]), side.mutable_data(top[0]), side.mutable_data(self.scale)
        xp = array_module(x)
        if top[0] is bottom[0]:
            x = x.copy()
        self._sum_neighbours(xp.square(x, out=y), out=scale)
        scale *= self.alpha
        scale += self.k
        self._factor(scale, out=y)
        y *= x

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if propagate_down[0]:
            side = self.side
            x, scale, dx = self.kept_input(bottom, top), side.data(self.scale), side.mutable_diff(bottom[0])
            direct = self._factor(scale)
            direct *= side.diff(top[0])
            self._sum_neighbours(direct * x / scale, out=dx)
            dx *= x
            side.axpby(x.size, 1.0, direct, -2 * self.alpha * self.beta, dx)

    def _factor(self, scale: Array, out: Array = None) -> Array:
        """scale ** -beta, through log and exp, which are vectorised where power is not."""
        xp = array_module(scale)
        out = xp.log(scale, out=out)
        out *= -self.beta
        return xp.exp(out, out=out)

    def _sum_neighbours(self, values: Array, out: Array) -> None:
        """Sum each value's neighbourhood into ``out``, one axis after the other. ``values`` is used up."""
        add = array_module(values).add
        out[...] = values
        for axis in self.axes:
            if axis != self.axes[0]:
                values[...] = out
            lead = (slice(None),) * axis
            for shift in range(1, min(self.param.lrn_param.local_size // 2 + 1, out.shape[axis])):
                early, late = (*lead, slice(-shift)), (*lead, slice(shift, None))
                add(out[early], values[late], out=out[early])
                add(out[late], values[early], out=out[late])


@register_layer("BatchNorm")
class BatchNorm(Layer):
    """Gives each channel mean 0 and variance 1. Its blobs are decaying sums of both, and of the weights."""

    in_place = True

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        options = self.param.batch_norm_param
        self.stored = options.use_global_stats if options.HasField("use_global_stats") else self.phase == TEST
        self.channels = math.prod(bottom[0].shape[1:2])
        for name, size in ("mean", self.channels), ("variance", self.channels), ("count", 1):
            self.add_param(name, (size,), FillerParameter())
        while len(self.param.param) < 3:
            self.param.param.add(lr_mult=0)
        if any(spec.lr_mult for spec in self.param.param):
            raise ValueError("its blobs are statistics, which are not learnt: each lr_mult must be 0")
        self.x_norm = self.new_blob("x_norm")
        self.inverse_std = self.new_blob("inverse_std", (self.channels, 1))

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        shape = bottom[0].shape
        if not shape or math.prod(shape[1:2]) != self.channels:
            raise ValueError(
                f"the bottom's shape {shape} does not fit statistics for {self.channels} channels"
            )
        self.by_channel = (shape[0], self.channels, math.prod(shape[2:]))
        super().reshape(bottom, [top[0], self.x_norm])

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        side, options = self.side, self.param.batch_norm_param
        x = side.data(bottom[0]).reshape(self.by_channel)
        y, xp = side.mutable_data(top[0]).reshape(x.shape), array_module(x)
        if self.stored:
            mean_sum, variance_sum, count = (side.data(blob).reshape(-1, 1) for blob in self.blobs)
            factor = (count != 0) / (count + (count == 0))  # 1 / count, or 0 before any batch was seen.
            variance = variance_sum * factor
            xp.subtract(x, mean_sum * factor, out=y)
        else:
            mean = _channel_means(x)
            xp.subtract(x, mean, out=y)
            variance = _channel_means(y, y)
            samples, decay = x.size // self.channels, options.moving_average_fraction
            mean_sum, variance_sum, count = (side.mutable_data(blob) for blob in self.blobs)
            side.axpby(self.channels, 1.0, mean, decay, mean_sum)
            side.axpby(self.channels, samples / max(1, samples - 1), variance, decay, variance_sum)
            count[...] = count * decay + 1
        y *= xp.reciprocal(xp.sqrt(variance + options.eps), out=side.mutable_data(self.inverse_std))
        if self.needs_backward and not self.stored:  # A later layer may work in place on the top.
            side.copy(y.size, y, side.mutable_data(self.x_norm))

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if propagate_down[0]:
            side = self.side
            dy = side.diff(top[0]).reshape(self.by_channel)
            dx, xp = side.mutable_diff(bottom[0]).reshape(dy.shape), array_module(dy)
            if not self.stored:
                dy = _through_statistics(dy, side.data(self.x_norm).reshape(dy.shape), dx)
            xp.multiply(dy, side.data(self.inverse_std), out=dx)


def _through_statistics(dy: Array, x_norm: Array, out: Array) -> Array:
    """The gradient, less what it loses because each value also moves the mean and the variance."""
    lost = x_norm * _channel_means(dy, x_norm)
    lost += _channel_means(dy)
    return array_module(dy).subtract(dy, lost, out=out)


def channel_sums(*factors: Array) -> Array:
    """For arrays of shape (outer, channels, inner), each channel's sum of their product."""
    return array_module(factors[0]).einsum(",".join(["oci"] * len(factors)) + "->c", *factors)


def _channel_means(*factors: Array) -> Array:
    outer, _, inner = factors[0].shape
    return channel_sums(*factors).reshape(-1, 1) / max(1, outer * inner)


@register_layer("MVN")
class MVN(Layer):
    """Gives each channel of each image, or each whole image, mean 0 and perhaps variance 1."""

    in_place = True

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.inverse_std = self.new_blob("inverse_std")

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        if bottom[0].num_axes > 4:
            raise ValueError(f"the bottom must have at most 4 axes, not shape {bottom[0].shape}")
        shape = (*bottom[0].shape, 1, 1, 1, 1)[:4]
        axis = 1 if self.param.mvn_param.across_channels else 2
        self.by_group = (1, math.prod(shape[:axis]), math.prod(shape[axis:]))
        self.inverse_std.reshape(self.by_group[1], 1)
        top[0].reshape(shape)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        side, options = self.side, self.param.mvn_param
        x = side.data(bottom[0]).reshape(self.by_group)
        y, xp = side.mutable_data(top[0]).reshape(x.shape), array_module(x)
        xp.subtract(x, _channel_means(x), out=y)
        if options.normalize_variance:
            std = xp.sqrt(_channel_means(y, y)) + options.eps
            y *= xp.reciprocal(std, out=side.mutable_data(self.inverse_std))

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if propagate_down[0]:
            side = self.side
            dy = side.diff(top[0]).reshape(self.by_group)
            dx = side.mutable_diff(bottom[0]).reshape(dy.shape)
            if self.param.mvn_param.normalize_variance:
                _through_statistics(dy, side.data(top[0]).reshape(dy.shape), dx)
                dx *= side.data(self.inverse_std)
            else:
                array_module(dy).subtract(dy, _channel_means(dy), out=dx)
