"""The layers of the SSD detectors, for inference. They give the results of OpenCV 4's dnn."""

import math
from itertools import zip_longest

import numpy as np

from caffeviz.device import array_module
from caffeviz.math.declarations import Input, Output
from caffeviz.net.kernels import kernel, rearrange
from caffeviz.net.layer import Blobs, Layer, register_layer
from caffeviz.net.layers.feeds import fresh_host_data
from caffeviz.proto import FillerParameter, PriorBoxParameter


@register_layer("Permute")
class Permute(Layer):
    """Reorders the axes: first those that ``order`` lists, then the others."""

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        shape, listed = bottom[0].shape, list(self.param.permute_param.order)
        self.order = listed + [axis for axis in range(len(shape)) if axis not in listed]
        if len(self.order) != len(shape):
            raise ValueError(f"the order {listed} may name each axis of the shape {shape} once, and no other")
        top[0].reshape([shape[axis] for axis in self.order])

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        rearrange(self.side.data(bottom[0]).transpose(self.order), self.side.mutable_data(top[0]))


@register_layer("Normalize")
class Normalize(Layer):
    """Gives each image, or each pixel's channels, an L2 norm of 1, and multiplies by a learnt scale."""

    in_place = True

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        options = self.param.norm_param
        filler = options.scale_filler if options.HasField("scale_filler") else FillerParameter(value=1)
        self.add_param("scale", () if options.channel_shared else bottom[0].shape[1:2], filler)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        shape, scales = bottom[0].shape, self.blobs[0].shape
        if len(shape) < 2 or scales not in ((), shape[1:2]):
            raise ValueError(f"the bottom's shape {shape} needs a channel axis that fits the scales {scales}")
        self.by_channel = (*shape[:2], bottom[0].count(2))
        top[0].reshape(shape)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        x, scale = self.side.data(bottom[0]).reshape(self.by_channel), self.side.data(self.blobs[0])
        self._normalize(x, scale, self.side.mutable_data(top[0]).reshape(x.shape))

    @kernel
    def _normalize(self, x: Input, scale: Input, y: Output) -> None:
        options, xp = self.param.norm_param, array_module(x)
        squares = (x * x).sum(axis=(1, 2) if options.across_spatial else 1, keepdims=True)
        xp.divide(x, xp.sqrt(squares + options.eps), out=y)
        y *= scale.reshape(-1, 1)


@register_layer("PriorBox")
class PriorBox(Layer):
    """Boxes around each cell of a feature map, the first bottom, as fractions of the image, the second.

    The top's first row has each box's left, top, right and bottom, and its second row their variances.
    """

    bottom_count = (2, 2)
    no_gradient = (0, 1)

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        options = self.param.prior_box_param
        self.variances = list(options.variance) or [0.1]
        if len(self.variances) not in (1, 4) or min(self.variances) <= 0:
            raise ValueError(f"give one positive variance or four, not {self.variances}")
        if options.HasField("step") and (options.HasField("step_h") or options.HasField("step_w")):
            raise ValueError("give either step, or step_h and step_w")
        self.steps = (options.step or options.step_w, options.step or options.step_h)
        if any(self.steps) and min(self.steps) <= 0:
            raise ValueError(f"the steps across and down must both be positive, not {self.steps}")
        sizes = np.array(_box_sizes(options))
        self.corners = np.hstack([-sizes, sizes]) / 2  # Of each box, in pixels from its cell's centre.
        self.priors = self.new_blob("priors")

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        shapes = [blob.shape for blob in bottom]
        if any(len(shape) != 4 or 0 in shape[2:] for shape in shapes):
            raise ValueError(f"it needs a feature map and an image, each with 4 axes, not shapes {shapes}")
        top[0].reshape(1, 2, bottom[0].count(2) * self.corners.size)
        self._is_stale = True

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        if self._is_stale:  # The boxes hang on the shapes alone, so the host works them out once.
            self.priors.reshape_like(top[0])
            boxes, variances = self.priors.mutable_cpu_data().reshape(2, -1, 4)
            boxes[...], variances[...] = self._boxes(*(blob.shape for blob in bottom)), self.variances
            self._is_stale = False
        self.side.copy(top[0].count(), self.side.data(self.priors), self.side.mutable_data(top[0]))

    def _boxes(self, map_shape: tuple[int, ...], image_shape: tuple[int, ...]) -> np.ndarray:
        options = self.param.prior_box_param
        cells, image = np.array(map_shape[:1:-1]), np.array(image_shape[:1:-1])  # Width, then height.
        places = np.stack(np.meshgrid(*map(np.arange, cells)), axis=-1).reshape(-1, 1, 2)
        centres = (places + options.offset) * (self.steps if any(self.steps) else image / cells)
        boxes = ((np.tile(centres, 2) + self.corners) / np.tile(image, 2)).reshape(-1, 4)
        return boxes.clip(0, 1) if options.clip else boxes


def _box_sizes(options: PriorBoxParameter) -> list[tuple[float, float]]:
    """For each min_size, the width and height of a square, of a larger one, and of a box for each ratio."""
    smalls, larges = list(options.min_size), list(options.max_size)
    if not smalls or min([*smalls, *options.aspect_ratio]) <= 0:
        raise ValueError("it needs a min_size, and each min_size and aspect_ratio must be positive")
    if larges and (len(larges) != len(smalls) or any(np.less_equal(larges, smalls))):
        raise ValueError(f"give no max_size, or a greater one for each min_size: {larges} and {smalls}")
    ratios = [1.0]
    for ratio in options.aspect_ratio:
        if all(abs(ratio - known) >= 1e-6 for known in ratios):
            ratios += [ratio, 1 / ratio] if options.flip else [ratio]
    sizes = []
    for small, large in zip_longest(smalls, larges):
        sizes += [(side, side) for side in ([small, math.sqrt(small * large)] if large else [small])]
        sizes += [(small * math.sqrt(ratio), small / math.sqrt(ratio)) for ratio in ratios[1:]]
    return sizes


@register_layer("DetectionOutput")
class DetectionOutput(Layer):
    """From offsets, scores and prior boxes to rows of (image, class, score, left, top, right, bottom).

    The rows go by image, then by falling score, and rows of zeros fill the top. The boxes are decoded
    on the mode's side. Each choice among them hangs on the one before, so the host makes those.
    """

    bottom_count = (3, 4)  # The fork draws on a fourth, the image.
    no_gradient = (0, 1, 2, 3)

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        options = self.options = self.param.detection_output_param
        if options.num_classes <= (options.background_label_id == 0):
            raise ValueError(f"num_classes is {options.num_classes}, which leaves no class to detect")
        if not options.keep_top_k:
            raise ValueError("keep_top_k must be positive, or -1 to keep every box")
        if not 0 <= options.nms_param.nms_threshold <= 1:
            raise ValueError(f"nms_threshold must lie from 0 to 1, not {options.nms_param.nms_threshold:g}")
        self.boxes = self.new_blob("boxes")

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        options, shapes = self.options, [blob.shape for blob in bottom[:3]]
        rows = (1, 2) if options.variance_encoded_in_target else (2,)
        if min(map(len, shapes)) < 2 or shapes[2][1] not in rows or 0 in shapes[2] or bottom[2].count(2) % 4:
            raise ValueError(f"it needs offsets, scores, and prior boxes of shape (1, 2, 4n), not {shapes}")
        num, priors, classes = shapes[0][0], bottom[2].count(2) // 4, options.num_classes
        self.boxes.reshape(num, priors, 1 if options.share_location else classes, 4)
        wanted = [(num, self.boxes.count(1)), (num, priors * classes)]
        if [(blob.shape[0], blob.count(1)) for blob in bottom[:2]] != wanted:
            raise ValueError(
                f"{priors} prior boxes and {classes} classes need offsets of shape {wanted[0]} and scores of "
                f"shape {wanted[1]}, not {shapes[0]} and {shapes[1]}"
            )
        self.labels = [label for label in range(classes) if label != options.background_label_id]
        self.top_k = min(priors, options.nms_param.top_k) if options.nms_param.top_k > 0 else priors
        self.keep = options.keep_top_k if options.keep_top_k > 0 else self.top_k * len(self.labels)
        top[0].reshape(1, 1, num * self.keep, 7)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        side, (num, priors, _, _) = self.side, self.boxes.shape
        self._decode_boxes(side.data(bottom[0]), side.data(bottom[2]), side.mutable_data(self.boxes))
        scores = bottom[1].cpu_data().reshape(num, priors, self.options.num_classes)
        boxes = np.broadcast_to(self.boxes.cpu_data(), (*scores.shape, 4))
        found = [(i, *row) for i in range(num) for row in self._detect(scores[i], boxes[i])]
        rows = fresh_host_data(top[0])[0, 0]
        rows[: len(found)], rows[len(found) :] = np.reshape(found, (-1, 7)), 0

    @kernel
    def _decode_boxes(self, offsets: Input, priors: Input, boxes: Output) -> None:
        options, xp = self.options, array_module(offsets)
        prior, variance = (priors[0, row].reshape(-1, 1, 4) for row in (0, -1))
        offsets = offsets.reshape(boxes.shape) * (1 if options.variance_encoded_in_target else variance)
        size = prior[..., 2:] - prior[..., :2]
        if options.code_type == PriorBoxParameter.CENTER_SIZE:
            centre = offsets[..., :2] * size + (prior[..., :2] + prior[..., 2:]) * 0.5
            half = xp.exp(offsets[..., 2:]) * size * 0.5
            boxes[..., :2], boxes[..., 2:] = centre - half, centre + half
        elif options.code_type == PriorBoxParameter.CORNER_SIZE:
            boxes[...] = prior + offsets * xp.concatenate([size, size], axis=-1)
        else:
            boxes[...] = prior + offsets
        if options.clip:
            boxes.clip(0, 1, out=boxes)

    def _detect(self, scores: np.ndarray, boxes: np.ndarray) -> list[tuple[float, ...]]:
        """One image's rows, without the image's number. Of equal scores, the earlier box's is the better."""
        rows = []
        for label in self.labels:
            candidates = np.flatnonzero(scores[:, label] > self.options.confidence_threshold)
            candidates = candidates[np.argsort(-scores[candidates, label], kind="stable")[: self.top_k]]
            kept = candidates[self._suppress(boxes[candidates, label])]
            rows += [(label, scores[i, label], *boxes[i, label]) for i in kept]
        return sorted(rows, key=lambda row: -row[1])[: self.keep]

    def _suppress(self, boxes: np.ndarray) -> list[int]:
        """Of boxes that come best first, the numbers of those that do not overlap a better one that is kept."""
        starts, ends = boxes[:, :2], boxes[:, 2:]
        areas = (ends - starts).clip(0).prod(axis=1)
        kept: list[int] = []
        waiting = np.arange(len(boxes))
        while waiting.size and len(kept) < self.keep:
            best, others = waiting[0], waiting[1:]
            kept.append(best)
            sides = np.minimum(ends[best], ends[others]) - np.maximum(starts[best], starts[others])
            shared = sides.clip(0).prod(axis=1)
            overlaps = shared / (areas[best] + areas[others] - shared)  # NaN if both boxes are empty.
            waiting = others[~(overlaps > self.options.nms_param.nms_threshold)]
        return kept
