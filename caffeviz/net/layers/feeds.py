"""Layers with no bottom that read no file: the caller, a filler or the solver decides their values."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from caffeviz.blob import Blob
from caffeviz.device import pinned
from caffeviz.net.fillers import check_filler, fill
from caffeviz.net.layer import MANY, Blobs, Layer, register_layer
from caffeviz.net.layers.routing import share_data
from caffeviz.proto import FillerParameter
from caffeviz.shape import is_channel_last
from caffeviz.syncedmem import HEAD_AT_GPU
from caffeviz.util.arrays import unmasked

T = TypeVar("T")


def _per_top(values: Sequence[T], top: Blobs, field: str) -> Sequence[T]:
    if len(values) not in (1, len(top)):
        raise ValueError(f"give one {field}, or one for each of the {len(top)} tops, not {len(values)}")
    return values if len(values) > 1 else [values[0]] * len(top)


class Feed(Layer):
    """A layer with no bottom, whose ``setup`` shapes its tops."""

    bottom_count = (0, 0)
    top_count = (1, MANY)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        """The tops keep the shapes that they have."""


@register_layer("Input")
class Input(Feed):
    def setup(self, bottom: Blobs, top: Blobs) -> None:
        if shapes := self.param.input_param.shape:
            for blob, shape in zip(top, _per_top(shapes, top, "shape"), strict=True):
                blob.reshape(tuple(shape.dim))

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        """The caller has filled the tops."""


@register_layer("DummyData")
class DummyData(Feed):
    """Runs a filler on each top: a constant one once, and any other in every pass."""

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        options, axes = self.param.dummy_data_param, ("num", "channels", "height", "width")
        if not any(getattr(options, axis) for axis in axes):
            shapes = [tuple(shape.dim) for shape in _per_top(options.shape, top, "shape")]
        elif options.shape:
            raise ValueError("give either shape, or num, channels, height and width")
        else:
            shapes = list(zip(*(_per_top(getattr(options, axis), top, axis) for axis in axes), strict=True))
        self.fillers = _per_top(options.data_filler or [FillerParameter()], top, "data_filler")
        for blob, shape, filler in zip(top, shapes, self.fillers, strict=True):
            check_filler(filler, shape)
            blob.reshape(shape)
            if filler.type == "constant":
                self._fillers.append((blob, filler))

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        for blob, filler in zip(top, self.fillers, strict=True):
            if filler.type != "constant":
                fill(blob, filler)


@register_layer("MemoryData")
class MemoryData(Feed):
    """Goes round the caller's arrays, a batch at a time."""

    top_count = (2, 2)

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        options = self.param.memory_data_param
        self.shape = (options.batch_size, options.channels, options.height, options.width)
        if 0 in self.shape:
            raise ValueError(f"batch_size, channels, height and width must be positive, not {self.shape}")
        self.arrays: tuple[np.ndarray, ...] = ()
        top[0].reshape(self.shape)
        top[1].reshape(self.shape[:1])

    def reset(self, data: ArrayLike, labels: ArrayLike) -> None:
        """Start on these. They are not copied, so a later change to them shows in the batches."""
        data, labels, batch = unmasked(data, "MemoryData"), unmasked(labels, "MemoryData"), self.shape[0]
        if {data.dtype.kind, labels.dtype.kind} - set("biuf"):
            raise TypeError(f"the data and labels must be real numbers, not {data.dtype} and {labels.dtype}")
        if data.shape[1:] != self.shape[1:]:
            problem = f"the data has shape {data.shape}, but each item must have {self.shape[1:]}"
            if data.ndim == 4 and is_channel_last(data.shape, self.shape):
                problem += "; it seems to be channel-last (H x W x C), so transpose(0, 3, 1, 2) it"
            raise ValueError(problem)
        if labels.shape[:1] != (labels.size,) or len(labels) != len(data):
            raise ValueError(f"{len(data)} items need one label each, not shape {labels.shape}")
        if not len(data) or len(data) % batch:
            raise ValueError(f"the number of items, {len(data)}, must be a multiple of batch_size, {batch}")
        self.arrays, self.position = (data, labels.reshape(-1, 1, 1, 1)), 0

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        if not self.arrays:
            raise ValueError(
                "it has no data yet; call set_input_arrays(data, labels) on this net, which feeds its first "
                f"MemoryData layer, or layer_dict[{self.name!r}].reset(data, labels)"
            )
        end = self.position + self.shape[0]
        for blob, array in zip(top, self.arrays, strict=True):
            blob.reshape(self.shape[0], *array.shape[1:])
            fresh_host_data(blob)[...] = array[self.position : end]
        self.position = end % len(self.arrays[0])


def fresh_host_data(blob: Blob) -> np.ndarray:
    """The host's side of a top, to overwrite. What a layer did to it in place on the device is not fetched."""
    if blob.data_memory.head is HEAD_AT_GPU:
        blob.set_cpu_data(pinned(np.zeros(blob.shape, blob.dtype)))
    return blob.mutable_cpu_data()


@register_layer("Parameter")
class Parameter(Feed):
    """Its top is a learnable blob."""

    top_count = (1, 1)

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        top[0].reshape_like(self.add_param("value", self.param.parameter_param.shape.dim))

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        share_data(top[0], self.blobs[0])

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if self.param_propagate_down[0]:
            self.side.axpy(top[0].count(), 1.0, self.side.diff(top[0]), self.side.mutable_diff(self.blobs[0]))
