"""Pooling: over sliding windows, or over the bins of a pyramid."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from caffeviz.device import array_module
from caffeviz.math.declarations import Input, Output
from caffeviz.net.fillers import RandomBits
from caffeviz.net.kernels import kernel
from caffeviz.net.layer import Blobs, Layer, register_layer
from caffeviz.net.layers.routing import parts
from caffeviz.net.side import Array
from caffeviz.net.windows import Sizes, Windows, per_axis
from caffeviz.proto import TEST, LayerParameter

# Planes are pooled a few at a time: on the host to stay in the cache, on the device only to bound memory.
BUFFER_VALUES = {"cpu": 1 << 20, "gpu": 1 << 24}


@register_layer("Pooling")
class Pooling(Layer):
    """One value for each window. Small windows slide over the planes; others, as in im2col, become columns."""

    top_count = (1, 2)
    rounding_doubt = ""  # Why round_mode may mean its opposite, if it may.

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        options = self.param.pooling_param
        self.is_max, self.is_average = options.pool == options.MAX, options.pool == options.AVE
        if len(top) > 1 and not self.is_max:
            raise ValueError("only MAX pooling has a second top, the mask")
        if options.HasField("pad_h") != options.HasField("pad_w"):
            raise ValueError("pad_h and pad_w must be given together")
        self.stride = per_axis(options, "stride", 2, default=1)
        self.pad = per_axis(options, "pad", 2, default=0, least=0)
        if options.global_pooling and (
            any(per_axis(options, "kernel_size", 2, default=0)) or any(self.pad) or self.stride != (1, 1)
        ):
            raise ValueError("global_pooling takes no kernel_size, pad or stride")
        if any(self.pad) and options.pool == options.STOCHASTIC:
            raise ValueError("STOCHASTIC pooling takes no pad")
        self.max_idx = self.new_blob("max_idx", dtype=np.int32)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        options, shape = self.param.pooling_param, bottom[0].shape
        if len(shape) != 4 or 0 in shape[2:]:
            raise ValueError(f"the bottom must have 4 axes (num, channels, height, width), not shape {shape}")
        extent = shape[2:] if options.global_pooling else per_axis(options, "kernel_size", 2)
        if any(p >= k for p, k in zip(self.pad, extent, strict=True)):
            raise ValueError(f"pad {self.pad} must be smaller than the kernel {extent}")
        up, down = (self._output(shape[2:], extent, rounded) for rounded in (math.ceil, math.floor))
        if self.rounding_doubt and up != down:
            raise ValueError(
                f"its top is {up} or {down}, and a caffemodel does not tell which: {self.rounding_doubt}. "
                "Build the net from that, as in Net(prototxt, TEST, weights=caffemodel)"
            )
        output = up if options.round_mode == options.CEIL else down
        self.windows = Windows(shape[2:], extent, self.stride, self.pad, (1, 1), output)
        for blob in (*top, self.max_idx):
            blob.reshape((*shape[:2], *output))
        self.planes, self.area = shape[0] * shape[1], math.prod(extent)
        self.slides = (self.is_max or self.is_average) and sum(extent) <= 10
        self.per_plane = max(self.area * math.prod(output), math.prod(self.windows.padded))

    def _output(self, size: Sizes, extent: Sizes, rounded: Callable[[float], int]) -> Sizes:
        output = []
        for n, k, s, p in zip(size, extent, self.stride, self.pad, strict=True):
            count = rounded((n + 2 * p - k) / s) + 1
            starts_in_padding = any(self.pad) and (count - 1) * s >= n + p
            output.append(count - 1 if starts_in_padding else count)
        return tuple(output)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        side, windows = self.side, self.windows
        inputs, outputs = self._planes(side.data(bottom[0])), self._planes(side.mutable_data(top[0]))
        remember = not self.is_average and (self.needs_backward or len(top) > 1)
        max_idx = self._planes(side.mutable_data(self.max_idx)) if remember else None
        draws = not (self.is_max or self.is_average) and self.phase != TEST
        for chunk in self._chunks():
            planes, result = self._padded(inputs[chunk]), outputs[chunk]
            if self.slides and not remember:
                self._slide_pool(planes, self.buffer("col_buffer", 2, planes.size), result)
                continue
            col = self.buffer("col_buffer", self.area, *result.shape)
            chance = RandomBits().like(result, 0) / 2**32 if draws else None
            self._pool(planes, chance, col, None if max_idx is None else max_idx[chunk], result)
        if self.is_average:
            outputs /= self._pool_sizes(outputs)
        if max_idx is not None and len(top) > 1:
            # Caffe's mask counts places in the plane without its padding. A window past the plane has -1.
            row, column = (
                max_idx // windows.padded[1] - self.pad[0],
                max_idx % windows.padded[1] - self.pad[1],
            )
            is_inside = (row < windows.size[0]) & (column < windows.size[1])
            mask = array_module(row).where(is_inside, row * windows.size[1] + column, -1)
            self._planes(side.mutable_data(top[1]))[...] = mask

    def _padded(self, planes: Array) -> Array:
        if self.windows.padded == self.windows.size:
            return planes
        padded = self.buffer("padded_buffer", len(planes), *self.windows.padded)
        padded[...] = -float(np.finfo(planes.dtype).max) if self.is_max else 0
        padded[self.windows.interior] = planes
        return padded

    @kernel
    def _pool(self, planes: Input, chance: Input, col: Output, max_idx: Output, result: Output) -> None:
        """Copy each window into a column, and reduce that to one value."""
        view = self.windows.view(planes).transpose(1, 2, 0, 3, 4)
        col.reshape(view.shape)[...] = view
        if self.is_max:
            col.max(axis=0, out=result)
        elif self.is_average:
            col.sum(axis=0, out=result)
        else:
            self._draw(col, chance, result)
        if max_idx is not None:
            self._locate_maxima(col, result, max_idx)

    @kernel
    def _slide_pool(self, planes: Input, scratch: Output, result: Output) -> None:
        result[...] = self._starts(self._slide(planes.reshape(-1), scratch).reshape(planes.shape))

    def _slide(self, values: Array, results: Array) -> Array:
        """For each place in some flattened planes, pool the window that starts there: down, and then across.

        Most of those windows are not wanted, but a few passes over one long array beat copying the others.
        """
        count, width = values.size, self.windows.padded[1]
        combine = array_module(values).maximum if self.is_max else array_module(values).add
        for length, step, result in zip(self.windows.kernel, (width, 1), results, strict=True):
            count -= (length - 1) * step
            for i in range(1, length):
                so_far = values if i == 1 else result
                combine(so_far[:count], values[i * step :][:count], out=result[:count])
            values = result if length > 1 else values
        return values

    def _starts(self, planes: Array) -> Array:
        """A view of the places in padded planes at which the windows start."""
        return self.windows.view(planes)[:, 0, 0]

    def _draw(self, col: Array, chance: Array | None, result: Array) -> None:
        """Pick each value with a chance in proportion to its size; in testing, take the mean of such picks.

        Afterwards the pick is the first value of its column to equal the result.
        """
        xp, sums = array_module(col), col.cumsum(axis=0)
        if chance is None:
            result[...] = xp.where(sums[-1] > 0, (col * col).sum(axis=0) / sums[-1], 0)
        else:
            picks = (sums >= chance * sums[-1]).argmax(axis=0)[None]
            result[...] = xp.take_along_axis(col, picks, axis=0)[0]
            col[...] = xp.where(xp.arange(len(col)).reshape(-1, 1, 1, 1) == picks, col, np.nan)

    def _locate_maxima(self, col: Array, maxima: Array, max_idx: Array) -> None:
        """Note where in its padded plane each window's first maximum lies."""
        xp, windows = array_module(col), self.windows
        places = windows.view(xp.arange(math.prod(windows.padded), dtype=np.int32).reshape(windows.padded))
        # A match scores its distance from the window's last value, so the highest score is the first match.
        last = int(windows.padded[1] * (windows.kernel[0] - 1) + windows.kernel[1] - 1)
        scores = (last - places[:, :, 0, 0]).astype(np.min_scalar_type(last)).reshape(-1, 1, 1, 1)
        best = ((col == maxima).view(np.uint8) * scores).max(axis=0)
        xp.subtract(places[-1, -1].copy(), best, out=max_idx, casting="unsafe")

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if not propagate_down[0]:
            return
        if not (self.is_max or self.is_average) and self.phase == TEST:
            raise ValueError("STOCHASTIC pooling has a gradient only in the TRAIN phase")
        side, windows = self.side, self.windows
        top_diff, bottom_diff = self._planes(side.diff(top[0])), self._planes(side.mutable_diff(bottom[0]))
        max_idx = None if self.is_average else self._planes(side.data(self.max_idx))
        is_padded = windows.padded != windows.size
        sizes = self._pool_sizes(top_diff) if self.is_average else None
        for chunk in self._chunks():
            gradient = top_diff[chunk]
            shape = (len(gradient), *windows.padded)
            if max_idx is None and self.slides:
                bottom_diff[chunk] = self._slide_back(gradient / sizes)[windows.interior]
                continue
            planes = self.buffer("padded_buffer", *shape) if is_padded else bottom_diff[chunk]
            if max_idx is None:
                self._share_out(gradient / sizes, planes)
            else:
                self._add_to_maxima(gradient, max_idx[chunk], planes)
            if is_padded:
                bottom_diff[chunk] = planes[windows.interior]

    @kernel
    def _share_out(self, shares: Input, planes: Output) -> None:
        shape = self.windows.view(planes).shape
        self.windows.add_up(array_module(shares).broadcast_to(shares[:, None, None], shape), planes)

    @kernel
    def _add_to_maxima(self, gradient: Input, max_idx: Input, planes: Output) -> None:
        xp = array_module(planes)
        starts = xp.arange(0, planes.size, math.prod(self.windows.padded)).reshape(-1, 1, 1)
        planes[...] = 0
        xp.add.at(planes.reshape(-1), (max_idx + starts).reshape(-1), gradient.reshape(-1))

    def _slide_back(self, shares: Array) -> Array:
        """Padded planes with the sum of the shares of the windows around each place.

        With each share at its window's last place, that is the sum over the window that starts there.
        """
        shape = (len(shares), *self.windows.padded)
        count, last = math.prod(shape), (self.windows.kernel[0] - 1) * shape[2] + self.windows.kernel[1] - 1
        flat = self.buffer("padded_buffer", count + last)
        flat[...] = 0
        self._starts(flat[last:].reshape(shape))[...] = shares
        return self._slide(flat, self.buffer("col_buffer", 2, flat.size))[:count].reshape(shape)

    def _pool_sizes(self, like: Array) -> Array:
        """What each window's sum is divided by: its area, counting padding but not what overhangs that."""
        xp, w = array_module(like), self.windows
        rows, columns = (
            (n + 2 * p - s * xp.arange(count, dtype=like.dtype)).clip(1, k)
            for n, p, s, k, count in zip(w.size, w.pad, w.stride, w.kernel, w.output, strict=True)
        )
        return rows[:, None] * columns

    def _chunks(self) -> Iterator[slice]:
        step = max(1, BUFFER_VALUES[self.side.name] // self.per_plane)
        return (slice(first, first + step) for first in range(0, self.planes, step))

    def _planes(self, array: Array) -> Array:
        return array.reshape(self.planes, *array.shape[2:])


@register_layer("SPP")
class SPP(Layer):
    """Spatial pyramid pooling: 1, 2 x 2, 4 x 4 ... bins, whatever the bottom's size, joined into one row."""

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        options, shape = self.param.spp_param, bottom[0].shape
        if len(shape) != 4 or not 1 <= options.pyramid_height <= 16:
            raise ValueError(
                f"it needs 4 axes and a pyramid_height from 1 to 16, not {shape} and {options.pyramid_height}"
            )
        self.levels, self.pooled = [], []
        for level in range(options.pyramid_height):
            geometry, bins = {"pool": options.pool}, 2**level
            for axis, size in zip("hw", shape[2:], strict=True):
                geometry[f"kernel_{axis}"] = geometry[f"stride_{axis}"] = math.ceil(size / bins)
                geometry[f"pad_{axis}"] = math.ceil(-size % bins / 2)
            param = LayerParameter(name=f"{self.name}.{level}", phase=self.phase, pooling_param=geometry)
            pooling, pooled = Pooling(param, self.context), self.new_blob(str(level))
            pooling.setup(bottom, [pooled])
            pooling.reshape(bottom, [pooled])
            self.levels.append(pooling)
            self.pooled.append(pooled)
        row = (shape[0], sum(blob.count(1) for blob in self.pooled))
        top[0].reshape(row if len(self.levels) > 1 else pooled.shape)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        side = self.side
        for pooling, (blob, part) in zip(
            self.levels, parts(side.mutable_data(top[0]), self.pooled, 1), strict=True
        ):
            pooling.needs_backward = self.needs_backward
            pooling.forward(bottom, [blob])
            part[...] = side.data(blob).reshape(part.shape)

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if propagate_down[0]:
            side, total = self.side, 0
            for pooling, (blob, part) in zip(
                self.levels, parts(side.diff(top[0]), self.pooled, 1), strict=True
            ):
                side.mutable_diff(blob).reshape(part.shape)[...] = part
                pooling.backward([blob], propagate_down, bottom)
                total = total + side.diff(bottom[0])
            side.mutable_diff(bottom[0])[...] = total
