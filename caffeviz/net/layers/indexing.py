"""Layers that look rows up by their number, or find such numbers."""

from collections.abc import Sequence

import numpy as np

from caffeviz.blob import Blob
from caffeviz.device import array_module, get_mode
from caffeviz.net.layer import MANY, Blobs, Layer, ShapedByData, register_layer
from caffeviz.net.layers.routing import resized
from caffeviz.net.side import Array
from caffeviz.net.windows import Sizes
from caffeviz.syncedmem import HEAD_AT_GPU


def count_indices(blob: Blob, limit: int, complaint: str, ignored: int | None = None) -> int:
    """Count a blob's values but for those ``ignored``. One outside 0 to ``limit`` - 1 goes into ``complaint``.

    Values that came from the host are checked there. Of those that the device computed, only the count crosses.
    """
    on_device = get_mode() == "gpu" and blob.data_memory.head is HEAD_AT_GPU
    values = (blob.gpu_data() if on_device else blob.cpu_data()).reshape(-1)
    xp = array_module(values)
    values = xp.trunc(values)
    counted = values != (np.nan if ignored is None else ignored)
    wrong = counted & ~((values >= 0) & (values < limit))
    count = int(xp.where(wrong.any(), -1, counted.sum()))
    if count < 0:
        raise ValueError(complaint.format(f"{float(values[wrong.argmax()]):g}"))
    return count


def _add_rows(rows: Array, numbers: Array, values: Array) -> None:
    """``rows[numbers] += values``, where a number may come up several times."""
    xp, width = array_module(rows), rows.size // max(1, len(rows))
    places = numbers.reshape(numbers.size, 1) * width + xp.arange(width)
    xp.add.at(rows.reshape(-1), places.reshape(-1), values.reshape(-1))


def _numbers(values: Array) -> Array:
    return values.astype(np.int64)


@register_layer("Embed")
class Embed(Layer):
    """An InnerProduct on one-hot inputs, given as the place of their 1: it looks up a row of the weights."""

    no_gradient = (0,)

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        options = self.param.embed_param
        self.rows, self.n = options.input_dim, options.num_output
        if not self.rows or not self.n:
            raise ValueError(f"input_dim ({self.rows}) and num_output ({self.n}) must be positive")
        self.add_param("weights", (self.rows, self.n), options.weight_filler)
        if options.bias_term:
            self.add_param("bias", (self.n,), options.bias_filler)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        top[0].reshape((*bottom[0].shape, self.n))
        self.context.reserve("bias_multiplier", bottom[0].count())

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        side = self.side
        m = count_indices(
            bottom[0], self.rows, f"the input {{}} is not below input_dim ({self.rows}), or is negative"
        )
        y = side.mutable_data(top[0])
        y[...] = side.data(self.blobs[0]).take(_numbers(side.data(bottom[0])), axis=0)
        if len(self.blobs) > 1:
            side.gemm(
                False, False, m, self.n, 1, 1.0, self.context.ones(side), side.data(self.blobs[1]), 1.0, y
            )

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        self.refuse_gradient(propagate_down, "the numbers of rows")
        side = self.side
        dy = side.diff(top[0])
        if self.param_propagate_down[0]:
            _add_rows(side.mutable_diff(self.blobs[0]), _numbers(side.data(bottom[0])), dy)
        if any(self.param_propagate_down[1:]):
            ones, bias_diff = self.context.ones(side), side.mutable_diff(self.blobs[1])
            side.gemv(True, bottom[0].count(), self.n, 1.0, dy, ones, 1.0, bias_diff)


@register_layer("BatchReindex")
class BatchReindex(Layer):
    """Picks the items of the first bottom that the second lists, in that order."""

    bottom_count = (2, 2)
    no_gradient = (1,)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        items, indices = (blob.shape for blob in bottom)
        if not items or len(indices) != 1:
            raise ValueError(f"it needs a batch, and indices with one axis, not shapes {items} and {indices}")
        top[0].reshape(resized(items, 0, indices[0]))

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        side, num = self.side, bottom[0].shape[0]
        count_indices(bottom[1], num, f"the index {{}} is outside a batch of {num}")
        side.mutable_data(top[0])[...] = side.data(bottom[0]).take(_numbers(side.data(bottom[1])), axis=0)

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        self.refuse_gradient(propagate_down, "the indices")
        if propagate_down[0]:
            side = self.side
            dx = side.mutable_diff(bottom[0])
            side.set(dx.size, 0.0, dx)
            _add_rows(dx, _numbers(side.data(bottom[1])), side.diff(top[0]))


@register_layer("Filter")
class Filter(ShapedByData):
    """Passes on the items whose value in the last bottom, the selector, is not 0."""

    bottom_count = (2, MANY)
    top_count = (1, MANY)

    def outline_tops(self, bottom: Sequence[Sizes | None], record: Sizes) -> Sequence[Sizes | None]:
        return [shape and resized(shape, 0, record[0]) for shape in bottom[:-1]]

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        if len(top) != len(bottom) - 1:
            raise ValueError(
                f"it needs {len(bottom) - 1} tops, one for each bottom but the last, not {len(top)}"
            )
        self.no_gradient = (len(top),)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        """Until the selector has been read, the tops have room for every item."""
        if {blob.shape[:1] for blob in bottom} != {(bottom[-1].count(),)}:
            shapes = [blob.shape for blob in bottom]
            raise ValueError(f"the last bottom must hold one value for each item of the others: {shapes}")
        for source, target in zip(bottom, top, strict=False):
            target.reshape_like(source)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        side = self.side
        self.count = int(np.count_nonzero(bottom[-1].cpu_data()))  # A shape has to be known on the host.
        kept = self._kept(bottom[-1])
        for source, target in zip(bottom, top, strict=False):
            target.reshape(resized(source.shape, 0, self.count))
            side.mutable_data(target)[...] = side.data(source).take(kept, axis=0)

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        self.refuse_gradient(propagate_down, "the selector")
        side, kept = self.side, self._kept(bottom[-1])
        for source, target, down in zip(bottom, top, propagate_down, strict=False):
            if down:
                dx = side.mutable_diff(source)
                side.set(dx.size, 0.0, dx)
                dx[kept] = side.diff(target)

    def _kept(self, selector: Blob) -> Array:
        """The numbers of the selected items. Sorting finds them without waiting for the device."""
        values = self.side.data(selector).reshape(-1)
        xp = array_module(values)
        return xp.sort(xp.where(values != 0, xp.arange(values.size), values.size))[: self.count]


@register_layer("ArgMax")
class ArgMax(Layer):
    """The places, or the values, of the top_k largest values of each item or along one axis."""

    no_gradient = (0,)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        options, blob = self.param.argmax_param, bottom[0]
        if options.HasField("axis"):
            axis = blob.canonical_axis_index(options.axis)
            self.by_axis = (blob.count(0, axis), blob.shape[axis], blob.count(axis + 1))
            shape = resized(blob.shape, axis, options.top_k)
        else:
            self.by_axis = (blob.count(0, 1), blob.count(1), 1)
            shape = (
                blob.shape[0],
                2 if options.out_max_val else 1,
                options.top_k,
                *(1 for _ in blob.shape[3:]),
            )
        if not 1 <= options.top_k <= self.by_axis[1]:
            raise ValueError(f"top_k must lie between 1 and {self.by_axis[1]}, not {options.top_k}")
        top[0].reshape(shape)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        options, (outer, size, inner) = self.param.argmax_param, self.by_axis
        x = self.side.data(bottom[0]).reshape(self.by_axis)
        xp, y = array_module(x), self.side.mutable_data(top[0])
        # Caffe gives a tie to the later place and argmax to the earlier, so the rows are searched backwards.
        rows = x.transpose(0, 2, 1)[..., ::-1].copy().reshape(outer * inner, size)
        rows.clip(np.finfo(x.dtype).min, np.inf, out=rows)  # Minus infinity marks what has been found.
        places = xp.empty((outer, options.top_k, inner), np.int64)
        for k in range(options.top_k):
            best = rows.argmax(axis=1)
            rows[xp.arange(len(rows)), best] = -np.inf
            places[:, k] = (size - 1 - best).reshape(outer, inner)
        if not options.out_max_val:
            y[...] = places.reshape(y.shape)
        elif options.HasField("axis"):
            y[...] = xp.take_along_axis(x, places, axis=1).reshape(y.shape)
        else:
            y[...] = xp.concatenate([places, xp.take_along_axis(x, places, axis=1)], axis=1).reshape(y.shape)

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        self.refuse_gradient(propagate_down, "the bottom of an ArgMax")
