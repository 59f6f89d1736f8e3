"""Convolution and pooling."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from caffeviz.onnx.graph import LOWEST, Graph, Value
from caffeviz.onnx.layers.registry import translates, weights
from caffeviz.onnx.layers.values import require_testing
from caffeviz.proto import PoolingParameter


def _slide(g: Graph, layer: Any, x: Value, filters: np.ndarray, *bias: np.ndarray, group: int = 1) -> Value:
    """Convolve images of shape (num, channels, ...), which in ONNX need at least one spatial axis."""
    axes = len(layer.kernel) or 1
    geometry = {
        "kernel_shape": layer.kernel or [1],
        "strides": layer.stride or [1],
        "dilations": layer.dilation or [1],
        "pads": (layer.pad or (0,)) * 2,
    }
    filters = filters.reshape(*filters.shape[:2], *geometry["kernel_shape"])
    if layer.type == "Deconvolution":
        return g.ConvTranspose(x, filters, *bias, group=group, **geometry)
    least = [d * (k - 1) + 1 - 2 * p for k, d, p in zip(layer.kernel, layer.dilation, layer.pad, strict=True)]
    if any(np.less(layer.windows.size, least)):  # Caffe lets a lone window overhang, and ONNX does not.
        x = g.Pad(x, g.joined(*[0] * (axes + 4), g.Max(g.Sub(least, g.sizes(x, 2)), 0)))
    return g.Conv(x, filters, *bias, group=group, **geometry)


def _as_images(g: Graph, layer: Any, x: Value, channels: int, slide: Callable[[Value], Value]) -> Value:
    """Make one axis of all those before the channels, slide, and bring them back."""
    y = slide(g.reshape(x, -1, channels, g.sizes(x, layer.axis + 1) if layer.kernel else 1))
    return g.reshape(y, g.sizes(x, 0, layer.axis), -1, *([g.sizes(y, 2)] if layer.kernel else []))


@translates("Convolution", "Deconvolution")
def convolution(g: Graph, layer: Any, *xs: Value) -> list[Value]:
    def slide(images: Value) -> Value:
        return _slide(g, layer, images, *weights(layer), group=layer.group)

    is_usual = layer.axis == 1 and layer.kernel
    return [slide(x) if is_usual else _as_images(g, layer, x, layer.inputs, slide) for x in xs]


@translates("Im2col")
def im2col(g: Graph, layer: Any, x: Value) -> Value:
    """Each channel is an image of its own, and each filter picks one value of a window."""
    filters = np.eye(math.prod(layer.kernel)).reshape(-1, 1, *layer.kernel)
    return _as_images(g, layer, x, 1, lambda images: _slide(g, layer, images, filters))


def _ends(layer: Any) -> list[int]:
    """The padding below and to the right with which ONNX, rounding down, has Caffe's windows at every size.

    Caffe rounds up, but with any padding it drops a window that would begin past the image.
    """
    if layer.param.pooling_param.round_mode == PoolingParameter.FLOOR:
        return list(layer.pad)
    geometry = zip(layer.windows.kernel, layer.stride, layer.pad, strict=True)
    return [min(p + s, k) - 1 if any(layer.pad) else s - 1 for k, s, p in geometry]


def _pad(g: Graph, x: Value, starts: Any, ends: Any, value: float = 0.0) -> Value:
    return g.Pad(x, g.joined(0, 0, *starts, 0, 0, *ends), value)


def _average(g: Graph, layer: Any, x: Value) -> Value:
    """Caffe counts the padding towards a window's area, but not what overhangs it."""
    if layer.param.pooling_param.global_pooling:
        return g.GlobalAveragePool(x)
    kernel, pad, ends = layer.windows.kernel, list(layer.pad), _ends(layer)
    pool = partial(g.AveragePool, kernel_shape=kernel, strides=layer.stride)
    if ends == pad or (not any(pad) and all(np.less(ends, kernel))):
        return pool(x, pads=pad + ends, count_include_pad=int(any(pad)))
    ones = g.Expand([1.0], g.joined(1, 1, g.sizes(x, 2) + [2 * p for p in pad]))
    counted = pool(_pad(g, ones, (0, 0), np.subtract(ends, pad)))
    return pool(_pad(g, x, pad, ends)) / g.Max(counted, 1 / math.prod(kernel))


def _maximum(g: Graph, layer: Any, x: Value) -> Value | list[Value]:
    has_mask = len(layer.param.top) == 2
    if layer.param.pooling_param.global_pooling:
        places = g.floats(g.ArgMax(g.reshape(x, 0, 0, 1, -1), axis=3))
        return [g.GlobalMaxPool(x), places][: 1 + has_mask]
    kernel, pads, padded = layer.windows.kernel, [*layer.pad, *_ends(layer)], x
    if any(np.greater_equal(pads[2:], kernel)):  # More than an ONNX pooling may pad.
        padded, pads = _pad(g, x, pads[:2], pads[2:], LOWEST), [0] * 4
    pool = partial(g.MaxPool, padded, kernel_shape=kernel, strides=layer.stride, pads=pads)
    best = pool()
    if not has_mask:
        return best
    _, places = pool(outputs=2)  # In OpenCV 5, this form gives 0 as the maximum of a window past the image.
    width = g.size(padded, 3)  # ONNX counts places through the whole padded blob, and Caffe in each plane.
    row, column = g.Mod(places // width, g.size(padded, 2)), g.Mod(places, width)
    return [best, g.Where(g.Greater(best, LOWEST), g.floats(row * g.size(x, 3) + column), -1.0)]


def _stochastic(g: Graph, layer: Any, x: Value, average: Callable[[Value], Value]) -> Value:
    """In testing, the mean of a window's values, each weighted by its size."""
    require_testing(layer)
    mean = average(x)
    return g.Where(g.Greater(mean, 0.0), average(x * x) / mean, 0.0)


@translates("Pooling")
def pooling(g: Graph, layer: Any, x: Value) -> Value | list[Value]:
    if layer.rounding_doubt and max(layer.stride) > 1:  # At some size of the input, it decides the top's.
        raise ValueError(f"{layer.rounding_doubt}. Export Net(prototxt, TEST, weights=caffemodel)")
    if layer.is_max:
        return _maximum(g, layer, x)
    average = partial(_average, g, layer)
    return average(x) if layer.is_average else _stochastic(g, layer, x, average)


def _pool_bins(g: Graph, bins: int, is_max: bool, x: Value) -> Value:
    """Pad each plane evenly until it can be cut into bins x bins equal parts, and pool each of those."""
    size = g.sizes(x, 2)
    part = (size + (bins - 1)) // bins
    missing = part * bins - size
    padded = _pad(g, x, [(missing + 1) // 2], [missing // 2], LOWEST if is_max else 0.0)
    parts = g.reshape(padded, 0, 0, bins, g.cut(part, 0, 0, 1), bins, -1)
    return (g.ReduceMax if is_max else g.ReduceMean)(parts, axes=[3, 5], keepdims=0)


@translates("SPP")
def spatial_pyramid(g: Graph, layer: Any, x: Value) -> Value:
    levels = []
    for level, pooling in enumerate(layer.levels):
        pool = partial(_pool_bins, g, 2**level, pooling.is_max)
        levels.append(pool(x) if pooling.is_max or pooling.is_average else _stochastic(g, layer, x, pool))
    return g.Concat(*(g.Flatten(y, axis=1) for y in levels), axis=1) if len(levels) > 1 else levels[0]
