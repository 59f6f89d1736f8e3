"""Layers that change a blob's shape. Flatten and Reshape share its memory and copy nothing."""

import math
from collections.abc import Sequence

from caffeviz.net.layer import Blobs, Layer, register_layer
from caffeviz.net.layers.routing import resized, share_data


class Sharing(Layer):
    """The top is the bottom's memory under another shape."""

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        share_data(top[0], bottom[0])

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if propagate_down[0] and bottom[0].diff_memory is not top[0].diff_memory:
            bottom[0].share_diff(top[0])


@register_layer("Flatten")
class Flatten(Sharing):
    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        options, shape = self.param.flatten_param, bottom[0].shape
        first, last = map(bottom[0].canonical_axis_index, (options.axis, options.end_axis))
        top[0].reshape((*shape[:first], bottom[0].count(first, last + 1), *shape[last + 1 :]))


@register_layer("Reshape")
class Reshape(Sharing):
    """Replaces num_axes axes, from ``axis`` on. A dim of 0 keeps the bottom's, and one of -1 takes the rest."""

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        options, old = self.param.reshape_param, bottom[0].shape
        dims = list(options.shape.dim)
        start = options.axis if options.axis >= 0 else len(old) + options.axis + 1
        end = len(old) if options.num_axes == -1 else start + options.num_axes
        if not 0 <= start <= end <= len(old):
            raise ValueError(f"axis {options.axis} and num_axes {options.num_axes} do not fit {old}")
        if dims.count(-1) > 1 or min(dims, default=0) < -1:
            raise ValueError(f"the dims {dims} may hold one -1, and no other negative number")
        if 0 in dims[len(old) - start :]:
            raise ValueError(f"a 0 in the dims {dims} keeps an axis that the bottom's shape {old} lacks")
        new = [*old[:start], *(dim or old[start + i] for i, dim in enumerate(dims)), *old[end:]]
        if -1 in new:  # In an empty blob, the axes of length 0 say nothing about the others.
            rest = math.prod(n or 1 for n in old) if 0 in new else math.prod(old)
            new[new.index(-1)] = rest // -math.prod(n or 1 for n in new)
        if math.prod(new) != math.prod(old):
            raise ValueError(f"the {math.prod(old):,} values of the shape {old} do not fit the dims {dims}")
        top[0].reshape(new)


@register_layer("Crop")
class Crop(Layer):
    """Cuts the first bottom to the size of the second, in the axes from ``axis`` on."""

    bottom_count = (2, 2)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        options, (shape, wanted) = self.param.crop_param, (blob.shape for blob in bottom)
        axis = bottom[0].canonical_axis_index(options.axis)
        axes, offsets, sizes = len(shape) - axis, list(options.offset) or [0], wanted[axis : len(shape)]
        if len(offsets) not in (1, axes):
            raise ValueError(f"give one offset, or one for each of the {axes} cropped axes, not {offsets}")
        spans = [slice(start, start + size) for start, size in zip(offsets * axes, sizes, strict=False)]
        if len(spans) < axes or any(span.stop > n for span, n in zip(spans, shape[axis:], strict=True)):
            raise ValueError(
                f"from axis {axis} on, {wanted} at the offset {offsets} does not fit into {shape}"
            )
        self.region = (..., *spans)
        top[0].reshape((*shape[:axis], *sizes))

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        self.side.mutable_data(top[0])[...] = self.side.data(bottom[0])[self.region]

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if propagate_down[0]:  # The second bottom lends only its shape.
            dx = self.side.mutable_diff(bottom[0])
            self.side.set(dx.size, 0.0, dx)
            dx[self.region] = self.side.diff(top[0])


@register_layer("Tile")
class Tile(Layer):
    """Repeats the bottom along one axis."""

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        options, shape = self.param.tile_param, bottom[0].shape
        if options.tiles < 1:
            raise ValueError(f"tiles must be at least 1, not {options.tiles}")
        axis = bottom[0].canonical_axis_index(options.axis)
        self.by_tile = (bottom[0].count(0, axis), options.tiles, bottom[0].count(axis))
        top[0].reshape(resized(shape, axis, shape[axis] * options.tiles))

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        x = self.side.data(bottom[0]).reshape(resized(self.by_tile, 1, 1))
        self.side.mutable_data(top[0]).reshape(self.by_tile)[...] = x

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if propagate_down[0]:
            dx = self.side.mutable_diff(bottom[0]).reshape(self.by_tile[::2])
            self.side.diff(top[0]).reshape(self.by_tile).sum(axis=1, out=dx)
