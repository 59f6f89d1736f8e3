"""The layers of the SSD detectors."""

from typing import Any

import numpy as np

from caffeviz.onnx.graph import LOWEST, Graph, Value
from caffeviz.onnx.layers.registry import by_channel, translates, weights
from caffeviz.proto import PriorBoxParameter


@translates("Permute")
def permute(g: Graph, layer: Any, x: Value) -> Value:
    return g.Transpose(x, perm=layer.order)


@translates("Normalize")
def normalize(g: Graph, layer: Any, x: Value) -> Value:
    options, axes = layer.param.norm_param, len(x.shape)
    squares = g.ReduceSum(x * x, list(range(1, axes if options.across_spatial else 2)))
    return x / g.Sqrt(squares + options.eps) * by_channel(weights(layer)[0], axes)


@translates("PriorBox")
def prior_box(g: Graph, layer: Any, feature_map: Value, image: Value) -> Value:
    """A row holds the boxes of one cell, so each quantity is repeated as (x, y, x, y, ...) along it."""
    options, pairs = layer.param.prior_box_param, layer.corners.size // 2
    cells, extent = (g.floats(g.Gather(g.Shape(x), [3, 2] * pairs, axis=0)) for x in (feature_map, image))
    rows, columns = (g.floats(g.count_up(g.size(feature_map, axis))) for axis in (2, 3))
    places = g.reshape(rows, -1, 1, 1) * ([0.0, 1.0] * pairs) + g.reshape(columns, 1, -1, 1) * (
        [1.0, 0.0] * pairs
    )
    centres = (places + options.offset) * (layer.steps * pairs if any(layer.steps) else extent / cells)
    boxes = (centres + layer.corners.ravel()) / extent
    variances = boxes * 0.0 + np.resize(layer.variances, 2 * pairs)
    return g.reshape(
        g.Concat(g.Clip(boxes, 0.0, 1.0) if options.clip else boxes, variances, axis=0), 1, 2, -1
    )


def _halves(g: Graph, boxes: Value) -> tuple[Value, Value]:
    return g.cut(boxes, 2, 0, 2), g.cut(boxes, 2, 2, 4)


def _decode(g: Graph, options: Any, offsets: Value, prior: Value, variance: Value) -> Value:
    """Each has a box's four numbers on the last of three axes."""
    offsets = offsets if options.variance_encoded_in_target else offsets * variance
    start, end = _halves(g, prior)
    size = end - start
    if options.code_type == PriorBoxParameter.CENTER_SIZE:
        shift, growth = _halves(g, offsets)
        centre, half = shift * size + (start + end) * 0.5, g.Exp(growth) * size * 0.5
        boxes = g.Concat(centre - half, centre + half, axis=2)
    elif options.code_type == PriorBoxParameter.CORNER_SIZE:
        boxes = prior + offsets * g.Concat(size, size, axis=2)
    else:
        boxes = prior + offsets
    return g.Clip(boxes, 0.0, 1.0) if options.clip else boxes


def _candidates(g: Graph, layer: Any, offsets: Value, scores: Value, priors: Value) -> tuple[Value, Value]:
    """The top_k best scores and their boxes, with one row for each class of each image."""
    options, labels, count = layer.options, layer.labels, g.size(scores, 1)
    scores = g.Gather(g.Transpose(scores, perm=[0, 2, 1]), labels, axis=1)
    top_k = g.Min(count, [options.nms_param.top_k]) if options.nms_param.top_k > 0 else count
    best, places = g.TopK(scores, top_k, axis=2, outputs=2)
    in_batch = places + g.reshape(g.count_up(g.size(scores, 0)) * count, -1, 1, 1)
    if not options.share_location:
        in_batch = in_batch * options.num_classes + np.reshape(labels, (1, -1, 1))
    places, in_batch = (g.reshape(numbers, -1, top_k) for numbers in (places, in_batch))
    prior, variance = (g.reshape(g.Gather(priors, [row], axis=1), -1, 4) for row in (0, priors.shape[1] - 1))
    operands = (g.reshape(offsets, -1, 4), in_batch), (prior, places), (variance, places)
    return best, _decode(g, options, *(g.Gather(*operand, axis=0) for operand in operands))


def _suppress(g: Graph, layer: Any, scores: Value, boxes: Value) -> Value:
    """The scores, with LOWEST for each box that is too weak or overlaps a better one."""
    options, top_k = layer.options, g.size(scores, 2)
    # An empty or inside-out box overlaps nothing. Runtimes differ on those, so each gets a stand-in far away.
    start, end = _halves(g, boxes)
    far_away = g.reshape(g.floats(g.count_up(top_k)), -1, 1) * [2.0, 0.0, 2.0, 0.0] + [
        1e4,
        1e4,
        1e4 + 1,
        1e4 + 1,
    ]
    kept = g.NonMaxSuppression(
        g.Where(g.Greater(g.ReduceMin(end - start, axes=[2]), 0.0), boxes, far_away),
        g.reshape(scores, -1, 1, top_k),
        [options.keep_top_k] if options.keep_top_k > 0 else top_k,
        [options.nms_param.nms_threshold],
        [options.confidence_threshold],
    )
    places = g.Gather(kept, 0, axis=1) * top_k + g.Gather(kept, 2, axis=1)
    scores = g.reshape(scores, -1)
    return g.ScatterElements(scores * 0.0 + LOWEST, places, g.Gather(scores, places, axis=0), axis=0)


@translates("DetectionOutput")
def detection_output(g: Graph, layer: Any, offsets: Value, scores: Value, priors: Value, *_: Value) -> Value:
    options, num = layer.options, g.size(scores, 0)
    best, boxes = _candidates(g, layer, offsets, g.reshape(scores, 0, -1, options.num_classes), priors)
    survivors = g.reshape(_suppress(g, layer, best, boxes), num, -1)
    each = g.size(survivors, 1)
    keep = g.Min(each, [options.keep_top_k]) if options.keep_top_k > 0 else each
    scores, places = g.TopK(survivors, keep, axis=1, outputs=2)

    images = places * 0 + g.reshape(g.count_up(num), -1, 1)
    labels = g.Gather(np.array(layer.labels, float), places // g.size(best, 2), axis=0)
    columns = [g.reshape(column, -1, 1) for column in (g.floats(images), labels, scores)]
    corners = g.Gather(g.reshape(boxes, -1, 4), g.reshape(images * each + places, -1), axis=0)
    is_found = g.Greater(columns[2], LOWEST)
    rows = g.Where(is_found, g.Concat(*columns, corners, axis=1), 0.0)

    # The empty rows of all the images go to the end. TopK leaves equal values in their order.
    _, order = g.TopK(g.reshape(g.floats(is_found), -1), num * keep, axis=0, outputs=2)
    rows = g.Gather(rows, order, axis=0)
    if options.keep_top_k > 0:
        rows = g.Pad(rows, g.joined(0, 0, num * g.Sub([options.keep_top_k], keep), 0))
    return g.reshape(rows, 1, 1, -1, 7)
