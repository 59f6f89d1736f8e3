"""Convolution as Caffe does it: im2col lays the windows out as columns, and one gemm applies all filters."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

from caffeviz.device import array_module
from caffeviz.math.declarations import Input, Output
from caffeviz.net.kernels import kernel, rearrange
from caffeviz.net.layer import MANY, Blobs, Layer, register_layer
from caffeviz.net.side import Array
from caffeviz.net.windows import Sizes, Windows, per_axis

# Unless told otherwise, a gemm takes as many images as keep its buffers within this many values.
BUFFER_VALUES = 1 << 22

T = TypeVar("T")


class Sliding(Layer):
    """Reads convolution_param's geometry, and copies between images and their windows."""

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        options = self.param.convolution_param
        self.axis = bottom[0].canonical_axis_index(options.axis)
        axes = bottom[0].num_axes - self.axis - 1
        self.kernel = per_axis(options, "kernel_size", axes)
        self.stride = per_axis(options, "stride", axes, default=1)
        self.pad = per_axis(options, "pad", axes, default=0, least=0)
        self.dilation = per_axis(options, "dilation", axes, default=1)
        self.interleaved = False  # Do the buffers have the images as their innermost axis?

    def slide_over(self, shape: Sizes) -> None:
        """Get ready for images of this shape."""
        size = shape[self.axis + 1 :]
        if len(shape) != self.axis + 1 + len(self.kernel):
            raise ValueError(f"the bottom's shape {shape} does not fit the kernel {self.kernel}")
        geometry = zip(size, self.kernel, self.stride, self.pad, self.dilation, strict=True)
        # Caffe's division rounds towards zero, so a lone window may overhang by less than the stride.
        output = tuple(int((n + 2 * p - d * (k - 1) - 1) / s) + 1 for n, k, s, p, d in geometry)
        self.windows = Windows(size, self.kernel, self.stride, self.pad, self.dilation, output)
        self.num, self.channels = math.prod(shape[: self.axis]), shape[self.axis]

    def pad_images(self, images: Array) -> Array:
        """Some images as ``im2col`` takes them: padded, or interleaved, if need be."""
        windows = self.windows
        if self._wraps():
            shape, margin = (*images.shape[:2], *windows.padded[:-1], windows.size[-1]), self.pad[-1]
            flat = self.buffer("padded_buffer", math.prod(shape) + 2 * margin)
            flat[...] = 0
            flat[margin:-margin].reshape(shape)[(*windows.interior[:-1], slice(None))] = images
            return flat[: -2 * margin].reshape(shape)
        if windows.padded == windows.size and not self.interleaved:
            return images
        padded = self._padded_buffer(len(images))
        if windows.padded != windows.size:
            padded[...] = 0
        rearrange(images, padded[windows.interior])
        return padded

    @kernel
    def im2col(self, padded: Input, columns: Output, band: Any = ...) -> None:
        """Copy the windows, or a band of their rows, into an array ``(images, channels, *kernel, *output)``."""
        columns[...] = self.windows.view(padded)[band]
        for j in range(self.kernel[-1]) if self._wraps() else ():
            if shift := j * self.dilation[-1] - self.pad[-1]:
                wrapped = slice(-shift) if shift < 0 else slice(-shift, None)
                columns[(..., j, *(slice(None) for _ in self.kernel[1:]), wrapped)] = 0

    def _wraps(self) -> bool:
        """Whether to leave the padding at the ends of rows out, so that im2col copies planes and not short rows.

        That needs output rows as long as the input's. Values that come from a neighbouring row are then zeroed.
        """
        keeps_width = self.windows.output[-1:] == self.windows.size[-1:] and self.stride[-1:] == (1,)
        return keeps_width and len(self.pad) > 1 and self.pad[-1] > 0 and not self.interleaved

    def col2im(self, columns: Array, images: Array) -> None:
        """The reverse of im2col: each pixel gets the sum over all the windows that it lies in."""
        self._col2im(columns, self._padded_buffer(len(images)), images)

    @kernel
    def _col2im(self, columns: Input, padded: Output, images: Output) -> None:
        self.windows.add_up(columns, padded)
        images[...] = padded[self.windows.interior]

    def by_image(self, matrix: Array, rows: Sizes, pixels: Sizes) -> Array:
        """A view, of shape ``(images, *rows, *pixels)``, of a matrix whose columns span several images."""
        shape = (*rows, *pixels, -1) if self.interleaved else (*rows, -1, *pixels)
        axis = shape.index(-1)
        return matrix.reshape(shape).transpose(axis, *range(axis), *range(axis + 1, len(shape)))

    def as_images(self, array: Array) -> Array:
        return array.reshape(self.num, self.channels, *self.windows.size)

    def _padded_buffer(self, images: int) -> Array:
        buffer = self.buffer("padded_buffer", images * self.channels * math.prod(self.windows.padded))
        return self.by_image(buffer, (self.channels,), self.windows.padded)


@register_layer("Im2col")
class Im2col(Sliding):
    """The first half of a convolution, as a layer: the top has a channel for each value of a window."""

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.slide_over(bottom[0].shape)
        rows = self.channels * math.prod(self.kernel)
        top[0].reshape((*bottom[0].shape[: self.axis], rows, *self.windows.output))

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        images = self.as_images(self.side.data(bottom[0]))
        columns = self._as_columns(self.side.mutable_data(top[0]))
        for block in self.blocks(self.num, top[0].count(self.axis)):
            self.im2col(self.pad_images(images[block]), columns[block])

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if propagate_down[0]:
            columns = self._as_columns(self.side.diff(top[0]))
            images = self.as_images(self.side.mutable_diff(bottom[0]))
            for block in self.blocks(self.num, top[0].count(self.axis)):
                self.col2im(columns[block], images[block])

    def _as_columns(self, array: Array) -> Array:
        return array.reshape(self.num, self.channels, *self.kernel, *self.windows.output)


@register_layer("Convolution")
class Convolution(Sliding):
    """For each group: maps (filters x columns) = weights (filters x window) . col (window x columns).

    The bottom is the images, whose windows make ``col``, and the top is the maps.
    """

    bottom_count = top_count = (1, MANY)

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        options = self.param.convolution_param
        if len(bottom) != len(top):
            raise ValueError(f"it needs one top for each of its {len(bottom)} bottoms, not {len(top)}")
        super().setup(bottom, top)
        self.inputs, self.outputs, self.group = bottom[0].shape[self.axis], options.num_output, options.group
        if min(self.inputs, self.outputs, self.group) < 1 or math.gcd(self.inputs, self.outputs) % self.group:
            raise ValueError(
                f"num_output ({self.outputs}) and the bottom's channels ({self.inputs}) must be "
                f"positive multiples of group ({self.group})"
            )
        channels, self.filters = self.roles(self.inputs, self.outputs)
        self.add_param("weights", (self.filters, channels // self.group, *self.kernel), options.weight_filler)
        if options.bias_term:
            self.add_param("bias", (self.outputs,), options.bias_filler)
        # One group's gemm has m filters and windows of k values.
        self.m, self.k = self.filters // self.group, self.blobs[0].count(1)
        self.pointwise = {*self.kernel, *self.stride} <= {1} and not any(self.pad)
        # Hundreds of gemms with one filter each would be all overhead, so one array operation does their work.
        self.depthwise = self.m == 1 and self.group >= 16 and not self.context.images_per_gemm

    def roles(self, below: T, above: T) -> tuple[T, T]:
        """Of two things that belong to the bottom and to the top: that of the images, and that of the maps."""
        return below, above

    def top_shape(self, shape: Sizes) -> Sizes:
        self.slide_over(shape)
        return (*shape[: self.axis], self.outputs, *self.windows.output)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        shape = bottom[0].shape
        if len(shape) != self.axis + 1 + len(self.kernel) or shape[self.axis] != self.inputs:
            raise ValueError(f"the bottom's shape {shape} does not fit the weights' {self.blobs[0].shape}")
        if any(blob.shape != shape for blob in bottom):
            raise ValueError(f"the bottoms must have one shape, not {[blob.shape for blob in bottom]}")
        for blob in top:
            blob.reshape(self.top_shape(shape))

        self.pixels = math.prod(self.windows.output)
        per_image = {
            "col_buffer": self.k * self.group * self.pixels,
            "top_buffer": self.filters * self.pixels,
            "padded_buffer": self.channels * math.prod(self.windows.padded),
            "bias_multiplier": top[0].count(self.axis + 1),
        }
        self.images = (
            min(self.context.images_per_gemm or self._fastest(max(per_image.values())), self.num) or 1
        )
        # Copies run fastest along the innermost axis. Where rows are short, the images make a longer one.
        self.interleaved = not self.pointwise and self.images >= 8 and self.windows.output[-1] <= 16
        self.band = 0  # If not 0, how many output rows forward takes at a time on the host.
        if per_image["col_buffer"] > BUFFER_VALUES and not (self.pointwise or self.context.images_per_gemm):
            columns = max(512, BUFFER_VALUES // 4 // (self.k * self.group))
            self.band = math.ceil(columns / math.prod(self.windows.output[1:]))
            del per_image["col_buffer"], per_image["top_buffer"]
        for name, count in per_image.items():
            self.context.reserve(name, count * self.images)

    def _fastest(self, values_per_image: int) -> int:
        """Several images widen a narrow gemm, at the price of copying its result into the top."""
        # One image of a 1 x 1 convolution needs no copy at all, which can outweigh a gemm's fixed costs.
        spared = (self.channels + self.filters) * self.pixels
        if self.pointwise and (self.pixels >= 512 or spared >= max(1 << 16, self.blobs[0].count() // 2)):
            return 1
        gemms = math.ceil(self.num / max(1, BUFFER_VALUES // values_per_image))
        return math.ceil(self.num / max(1, gemms))

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        side = self.side
        weights, bias = side.data(self.blobs[0]), side.data(self.blobs[1]) if self.blobs[1:] else None
        for source, target in zip(bottom, top, strict=True):
            x, y = self.as_images(side.data(source)), self.as_maps(side.mutable_data(target))
            for chunk in self.chunks():
                if self.band and side.name == "cpu":
                    self._filter_in_bands(weights, x[chunk], y[chunk], bias)
                else:
                    self.filter(weights, self.col_of(x[chunk]), y[chunk], bias)

    def _filter_in_bands(self, weights: Array, image: Array, maps: Array, bias: Array | None) -> None:
        """A large image's ``col`` would outgrow the cache, so make and use it for a few output rows at a time."""
        padded = self.pad_images(image)
        for first in range(0, self.windows.output[0], self.band):
            rows = (..., slice(first, first + self.band), *(slice(None) for _ in self.kernel[1:]))
            shape = maps[rows].shape
            col = self.buffer("col_buffer", 1, self.channels, *self.kernel, *shape[2:])
            result = self.buffer("top_buffer", *shape)
            self.im2col(padded, col, rows)
            self.filter(weights, col, result, bias)
            maps[rows] = result

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        side = self.side
        learn_weights, learn_bias = [*self.param_propagate_down, False][:2]
        for source, target, down in zip(bottom, top, propagate_down, strict=True):
            top_diff, dy = self.as_maps(side.diff(target)), None
            if learn_bias:
                bias_diff, ones = side.mutable_diff(self.blobs[1]), self.context.ones(side)
                for chunk in self.chunks():
                    dy = self.matrix_of(top_diff[chunk])
                    side.gemv(False, self.filters, dy.size // self.filters, 1.0, dy, ones, 1.0, bias_diff)
            if learn_weights:
                x, dw = self.as_images(side.data(source)), side.mutable_diff(self.blobs[0])
            if down:
                weights, dx = side.data(self.blobs[0]), self.as_images(side.mutable_diff(source))
            for chunk in self.chunks():
                if dy is None or self.images < self.num:  # A whole batch is still laid out from the bias.
                    dy = self.matrix_of(top_diff[chunk])
                if learn_weights:
                    self.correlate(dy, self.col_of(x[chunk]), dw)
                if down:
                    self.spread(weights, dy, dx[chunk])

    # The three products. Each takes the images of one chunk, and makes one gemm a group.

    def filter(self, weights: Array, col: Array, maps: Array, bias: Array | None = None) -> None:
        """maps = weights . col + bias."""
        side, n = self.side, maps.size // self.filters
        result = maps if len(maps) == 1 else self.buffer("top_buffer", maps.size)
        if self.depthwise:
            w, x, y = self._stacked(weights, col, result)
            array_module(w).matmul(w, x, out=y)
        else:
            for w, x, y in self._groups(weights, col, result):
                side.gemm(False, False, self.m, n, self.k, 1.0, w, x, 0.0, y)
        if bias is not None:
            side.gemm(False, False, self.filters, n, 1, 1.0, bias, self.context.ones(side), 1.0, result)
        if len(maps) > 1:
            rearrange(self.by_image(result, (self.filters,), self.windows.output), maps)

    def spread(self, weights: Array, matrix: Array, images: Array) -> None:
        """images = col2im(weights transposed . maps)."""
        side, n = self.side, len(images) * self.pixels
        direct = self.pointwise and len(images) == 1
        col = images if direct else self.buffer("col_buffer", self.group * self.k * n)
        if self.depthwise:
            w, x, y = self._stacked(weights, col, matrix)
            array_module(w).multiply(w.transpose(0, 2, 1), y, out=x)
        else:
            for w, y, x in self._groups(weights, matrix, col):
                side.gemm(True, False, self.k, n, self.m, 1.0, w, y, 0.0, x)
        if not direct:
            self.col2im(self.by_image(col, (self.channels, *self.kernel), self.windows.output), images)

    def correlate(self, matrix: Array, col: Array, weight_diff: Array) -> None:
        """weight_diff += maps . col transposed."""
        side, n = self.side, matrix.size // self.filters
        if self.depthwise:
            dw, x, y = self._stacked(weight_diff, col, matrix)
            dw += y @ x.transpose(0, 2, 1)
        else:
            for y, x, dw in self._groups(matrix, col, weight_diff):
                side.gemm(False, True, self.m, self.k, n, 1.0, y, x, 1.0, dw)

    def col_of(self, images: Array) -> Array:
        """A matrix with a row for each value of a window and a column for each window."""
        if self.pointwise and len(images) == 1:
            return images
        col = self.buffer("col_buffer", self.group * self.k * len(images) * self.pixels)
        self.im2col(
            self.pad_images(images), self.by_image(col, (self.channels, *self.kernel), self.windows.output)
        )
        return col

    def matrix_of(self, maps: Array) -> Array:
        """A matrix with a row for each filter and a column for each window."""
        if len(maps) == 1:
            return maps
        matrix = self.buffer("top_buffer", maps.size)
        rearrange(maps, self.by_image(matrix, (self.filters,), self.windows.output))
        return matrix

    def chunks(self) -> Iterator[slice]:
        """The images that share a gemm."""
        return (slice(first, first + self.images) for first in range(0, self.num, self.images))

    def as_maps(self, array: Array) -> Array:
        return array.reshape(self.num, self.filters, *self.windows.output)

    def _stacked(self, weights: Array, col: Array, maps: Array) -> tuple[Array, Array, Array]:
        """Each as a stack of matrices, one a group."""
        group = self.group
        return (
            weights.reshape(group, self.m, -1),
            col.reshape(group, self.k, -1),
            maps.reshape(group, self.m, -1),
        )

    def _groups(self, *matrices: Array) -> Iterable[tuple[Array, ...]]:
        if self.group == 1:
            return [matrices]
        return zip(*(matrix.reshape(self.group, -1) for matrix in matrices), strict=True)


@register_layer("Deconvolution")
class Deconvolution(Convolution):
    """A convolution run backwards: the bottom is the maps, and the top is the images."""

    def roles(self, below: T, above: T) -> tuple[T, T]:
        return above, below

    def top_shape(self, shape: Sizes) -> Sizes:
        geometry = zip(shape[self.axis + 1 :], self.kernel, self.stride, self.pad, self.dilation, strict=True)
        size = tuple(s * (n - 1) + d * (k - 1) + 1 - 2 * p for n, k, s, p, d in geometry)
        if min(size, default=1) < 1:
            raise ValueError(f"pad {self.pad} leaves nothing of the output for a bottom of shape {shape}")
        images = (*shape[: self.axis], self.outputs, *size)
        self.slide_over(images)
        return images

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        side, pixels = self.side, math.prod(self.windows.size)
        weights, bias = side.data(self.blobs[0]), side.data(self.blobs[1]) if self.blobs[1:] else None
        for source, target in zip(bottom, top, strict=True):
            x, y = self.as_maps(side.data(source)), self.as_images(side.mutable_data(target))
            for chunk in self.chunks():
                self.spread(weights, self.matrix_of(x[chunk]), y[chunk])
                for image in () if bias is None else y[chunk]:
                    side.gemm(
                        False, False, self.outputs, pixels, 1, 1.0, bias, self.context.ones(side), 1.0, image
                    )

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        side, pixels = self.side, math.prod(self.windows.size)
        learn_weights, learn_bias = [*self.param_propagate_down, False][:2]
        for source, target, down in zip(bottom, top, propagate_down, strict=True):
            dy = self.as_images(side.diff(target))
            if learn_bias:
                bias_diff, ones = side.mutable_diff(self.blobs[1]), self.context.ones(side)
                for image in dy:
                    side.gemv(False, self.outputs, pixels, 1.0, image, ones, 1.0, bias_diff)
            if learn_weights:
                x, dw = self.as_maps(side.data(source)), side.mutable_diff(self.blobs[0])
            if down:
                weights, dx = side.data(self.blobs[0]), self.as_maps(side.mutable_diff(source))
            for chunk in self.chunks() if learn_weights or down else ():
                col = self.col_of(dy[chunk])
                if learn_weights:
                    self.correlate(self.matrix_of(x[chunk]), col, dw)
                if down:
                    self.filter(weights, col, dx[chunk])
