"""Layers that branch, cut, join and end blobs."""

import math
from collections.abc import Iterator, Sequence
from itertools import compress, pairwise
from typing import Any

from caffeviz.blob import Blob
from caffeviz.net.layer import MANY, Blobs, Layer, register_layer
from caffeviz.net.side import Array
from caffeviz.net.windows import Sizes


def share_data(blob: Blob, source: Blob) -> None:
    if blob.data_memory is not source.data_memory:
        blob.share_data(source)


def resized(shape: Sizes, axis: int, size: int) -> Sizes:
    return (*shape[:axis], size, *shape[axis + 1 :])


@register_layer("Split")
class Split(Layer):
    """The tops share the bottom's data. Each has a diff of its own, and backward adds those up."""

    top_count = (1, MANY)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        for blob in top:
            share_data(blob, bottom[0])

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if propagate_down[0]:
            side = self.side
            diffs, total = [side.diff(blob) for blob in top], side.mutable_diff(bottom[0])
            if len(diffs) == 1:
                side.copy(total.size, diffs[0], total)
            else:
                side.add(total.size, diffs[0], diffs[1], total)
            for diff in diffs[2:]:
                side.axpy(total.size, 1.0, diff, total)


def _axis(blob: Blob, options: Any, old_name: str) -> int:
    """The ``axis`` of Concat or Slice, which also goes by an older name."""
    if options.HasField("axis") and options.HasField(old_name):
        raise ValueError(f"give either axis or {old_name}, not both")
    return blob.canonical_axis_index(getattr(options, old_name if options.HasField(old_name) else "axis"))


def parts(whole: Array, blobs: Blobs, axis: int) -> Iterator[tuple[Blob, Array]]:
    """Each blob with its part, as a matrix, of an array in which they lie side by side along ``axis``."""
    whole, start = whole.reshape(blobs[0].count(0, axis), math.prod(whole.shape[axis:])), 0
    for blob in blobs:
        end = start + blob.count(axis)
        yield blob, whole[:, start:end]
        start = end


@register_layer("Concat")
class Concat(Layer):
    bottom_count = (1, MANY)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        shapes = [blob.shape for blob in bottom]
        self.axis = axis = _axis(bottom[0], self.param.concat_param, "concat_dim")
        if len({(len(shape), shape[:axis], shape[axis + 1 :]) for shape in shapes}) > 1:
            raise ValueError(f"the bottoms' shapes {shapes} may differ only in axis {axis}")
        top[0].reshape(resized(shapes[0], axis, sum(shape[axis] for shape in shapes)))

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        side = self.side
        for blob, part in parts(side.mutable_data(top[0]), bottom, self.axis):
            part[...] = side.data(blob).reshape(part.shape)

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        side = self.side
        for (blob, part), down in zip(
            parts(side.diff(top[0]), bottom, self.axis), propagate_down, strict=True
        ):
            if down:
                side.mutable_diff(blob).reshape(part.shape)[...] = part


@register_layer("Slice")
class Slice(Layer):
    """Concat backwards: cuts the bottom at each slice_point, or else into equal parts."""

    top_count = (1, MANY)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.axis = _axis(bottom[0], self.param.slice_param, "slice_dim")
        shape, points = bottom[0].shape, list(self.param.slice_param.slice_point)
        length = shape[self.axis]
        if points:
            sizes = [end - start for start, end in pairwise([0, *points, length])]
            if len(sizes) != len(top):
                raise ValueError(f"{len(top)} tops need {len(top) - 1} slice points, not {points}")
            if min(sizes[:-1]) < 1 or sizes[-1] < 0:
                raise ValueError(f"the slice points {points} must rise, within axis {self.axis} of {shape}")
        elif length % len(top):
            raise ValueError(f"axis {self.axis} of {shape} cannot be cut into {len(top)} equal parts")
        else:
            sizes = [length // len(top)] * len(top)
        for blob, size in zip(top, sizes, strict=True):
            blob.reshape(resized(shape, self.axis, size))

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        side = self.side
        for blob, part in parts(side.data(bottom[0]), top, self.axis):
            side.mutable_data(blob).reshape(part.shape)[...] = part

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if propagate_down[0]:
            side = self.side
            for blob, part in parts(side.mutable_diff(bottom[0]), top, self.axis):
                part[...] = side.diff(blob).reshape(part.shape)


@register_layer("Silence")
class Silence(Layer):
    """Reads blobs that would otherwise be outputs of the net."""

    bottom_count = (1, MANY)
    top_count = (0, 0)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        """There is nothing to compute."""

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        for blob in compress(bottom, propagate_down):
            self.side.set(blob.count(), 0.0, self.side.mutable_diff(blob))
