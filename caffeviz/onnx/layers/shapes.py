"""The layers that reshape, cut, join and pick."""

from itertools import pairwise
from typing import Any

import numpy as np

from caffeviz.onnx.graph import END, Graph, Value
from caffeviz.onnx.layers.registry import translates


@translates("Split", "Silence")
def split(g: Graph, layer: Any, x: Value, *_: Value) -> list[Value]:
    return [x] * len(layer.param.top)


def _replace_axes(g: Graph, x: Value, start: int, end: int, dims: list[int]) -> Value:
    return g.reshape(x, *[0] * start, *dims, *([g.sizes(x, end)] if end < len(x.shape) else []))


@translates("Flatten")
def flatten(g: Graph, layer: Any, x: Value) -> Value:
    options, axes = layer.param.flatten_param, len(x.shape)
    return _replace_axes(g, x, options.axis % axes, options.end_axis % axes + 1, [-1])


@translates("Reshape")
def reshape(g: Graph, layer: Any, x: Value) -> Value:
    options, axes = layer.param.reshape_param, len(x.shape)
    start = options.axis % (axes + 1)
    end = axes if options.num_axes == -1 else start + options.num_axes
    return _replace_axes(g, x, start, end, list(options.shape.dim))


@translates("Concat")
def concat(g: Graph, layer: Any, *xs: Value) -> Value:
    return g.Concat(*xs, axis=layer.axis)


@translates("Slice")
def slice_up(g: Graph, layer: Any, x: Value) -> Value | list[Value]:
    if points := layer.param.slice_param.slice_point:
        return [g.cut(x, layer.axis, start, end) for start, end in pairwise([0, *points, END])]
    return g.Split(x, axis=layer.axis, outputs=len(layer.param.top))


@translates("Crop")
def crop(g: Graph, layer: Any, x: Value, like: Value) -> Value:
    starts, axes = [span.start for span in layer.region[1:]], len(x.shape)
    first = axes - len(starts)
    return g.Slice(x, starts, g.sizes(like, first, axes) + starts, np.arange(first, axes))


@translates("Tile")
def tile(g: Graph, layer: Any, x: Value) -> Value:
    options, repeats = layer.param.tile_param, [1] * len(x.shape)
    repeats[options.axis] = options.tiles
    return g.Tile(x, repeats)


@translates("BatchReindex")
def batch_reindex(g: Graph, layer: Any, x: Value, indices: Value) -> Value:
    return g.Gather(x, g.integers(indices), axis=0)


@translates("Filter")
def filter_items(g: Graph, layer: Any, *bottoms: Value) -> list[Value]:
    *xs, selector = bottoms
    kept = g.Squeeze(g.NonZero(g.reshape(selector, -1)), [0])
    return [g.Gather(x, kept, axis=0) for x in xs]


@translates("ArgMax")
def argmax(g: Graph, layer: Any, x: Value) -> Value:
    options, axes = layer.param.argmax_param, len(x.shape)
    rows, axis = (x, options.axis % axes) if options.HasField("axis") else (g.Flatten(x, axis=1), 1)
    if options.top_k == 1:
        best = g.ReduceMax(rows, axes=[axis])
        places = g.floats(g.ArgMax(rows, axis=axis, select_last_index=1))
    else:  # Caffe gives a tie to the later place and TopK to the earlier, so the rows are searched backwards.
        best, from_end = g.TopK(
            g.Slice(rows, [-1], [-END], [axis], [-1]), [options.top_k], axis=axis, outputs=2
        )
        places = g.floats(g.size(rows, axis) - 1 - from_end)
    if options.HasField("axis"):
        return best if options.out_max_val else places
    both = g.Concat(places, best, axis=1) if options.out_max_val else places
    return g.reshape(both, 0, 1 + options.out_max_val, options.top_k, *[1] * (axes - 3))
