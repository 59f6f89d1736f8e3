"""Softmax, and the layers that compare a score for each class with a label."""

from collections.abc import Sequence

import numpy as np

from caffeviz.blob import Blob
from caffeviz.device import array_module
from caffeviz.io import blobproto_to_array, read_proto_from_binary_file
from caffeviz.math.declarations import Input, Output
from caffeviz.net.kernels import kernel
from caffeviz.net.layer import Blobs, Layer, register_layer
from caffeviz.net.layers.indexing import count_indices
from caffeviz.net.layers.losses import Loss, ignored_label
from caffeviz.net.layers.routing import share_data
from caffeviz.net.paths import locate
from caffeviz.net.side import Array
from caffeviz.proto import BlobProto

# Caffe takes no logarithm of a probability below these.
FLT_MIN = float(np.finfo(np.float32).tiny)
LOG_THRESHOLD = 1e-20


def by_class(blob: Blob, axis: int) -> tuple[int, int, int]:
    """A blob's shape as (everything before the classes, classes, everything after)."""
    axis = blob.canonical_axis_index(axis)
    return blob.count(0, axis), blob.shape[axis], blob.count(axis + 1)


@kernel
def softmax(scores: Input, out: Output) -> None:
    xp = array_module(scores)
    xp.subtract(scores, scores.max(axis=1, keepdims=True), out=out)  # So that exp cannot overflow.
    xp.exp(out, out=out)
    out /= out.sum(axis=1, keepdims=True)


@register_layer("Softmax")
class Softmax(Layer):
    in_place = True

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.shape = by_class(bottom[0], self.param.softmax_param.axis)
        super().reshape(bottom, top)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        side = self.side
        softmax(side.data(bottom[0]).reshape(self.shape), side.mutable_data(top[0]).reshape(self.shape))

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if propagate_down[0]:
            side = self.side
            y, dy = side.data(top[0]).reshape(self.shape), side.diff(top[0]).reshape(self.shape)
            dx = side.mutable_diff(bottom[0]).reshape(self.shape)
            array_module(y).subtract(dy, (dy * y).sum(axis=1, keepdims=True), out=dx)
            dx *= y


class Labelled(Layer):
    """A layer that compares scores, its first bottom, with class labels, its second."""

    bottom_count = (2, 2)
    no_gradient: tuple[int, ...] = (1,)

    def pair_up(self, bottom: Blobs, shape: tuple[int, int, int], ignored: int | None = None) -> None:
        self.shape, self.ignored = shape, ignored
        outer, _, inner = shape
        if outer * inner != bottom[1].count():
            raise ValueError(
                f"scores of shape {bottom[0].shape} need {outer * inner} labels, each the number of a class, "
                f"but the labels have shape {bottom[1].shape}"
            )

    def count_labels(self, labels: Blob) -> int:
        """Check the labels and count those not ignored."""
        complaint = f"the label {{}} is not a class: the scores have {self.shape[1]} classes, numbered from 0"
        return count_indices(labels, self.shape[1], complaint, self.ignored)

    def truth(self, labels: Array) -> tuple[Array, Array, Array]:
        """Shaped (outer, 1, inner): each label, whether it counts, and its score's flat offset."""
        outer, classes, inner = self.shape
        values = labels.reshape(outer, 1, inner).astype(np.int64)
        xp = array_module(values)
        counts = values != (-1 if self.ignored is None else self.ignored)
        values *= counts
        firsts = xp.arange(0, outer * classes, classes).reshape(outer, 1, 1)
        return values, counts, (firsts + values) * inner + xp.arange(inner)


@register_layer("SoftmaxWithLoss")
class SoftmaxWithLoss(Labelled, Loss):
    """The mean of -log(probability of the true class). A second top gets the probabilities."""

    top_count = (1, 2)

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.axis, self.prob = self.param.softmax_param.axis, self.new_blob("prob")

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.pair_up(bottom, by_class(bottom[0], self.axis), ignored_label(self.param.loss_param))
        top[0].reshape(())
        super().reshape(bottom, [self.prob, *top[1:]])

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        side, (outer, _, inner) = self.side, self.shape
        self.normalize("VALID", outer, outer * inner, self.count_labels(bottom[1]))
        prob = side.mutable_data(self.prob).reshape(self.shape)
        softmax(side.data(bottom[0]).reshape(self.shape), prob)
        self.find_loss(prob, bottom, top)
        if len(top) > 1:
            share_data(top[1], self.prob)

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        self.refuse_gradient(propagate_down, "the labels")
        if propagate_down[0]:
            side = self.side
            prob = side.data(self.prob).reshape(self.shape)
            dx = side.mutable_diff(bottom[0]).reshape(self.shape)
            self.gradient(prob, bottom, dx)
            side.scal(dx.size, self.weight(top), dx)

    def find_loss(self, prob: Array, bottom: Blobs, top: Blobs) -> None:
        self._log_loss(prob, self.side.data(bottom[1]), self.side.mutable_data(top[0]))

    def gradient(self, prob: Array, bottom: Blobs, dx: Array) -> None:
        self._log_loss_gradient(prob, self.side.data(bottom[1]), dx)

    @kernel
    def _log_loss(self, prob: Input, labels: Input, loss: Output) -> None:
        xp, (_, counts, offsets) = array_module(prob), self.truth(labels)
        total = xp.where(counts, -xp.log(xp.maximum(prob.take(offsets), FLT_MIN)), 0).sum()
        loss[...] = total / self.normalizer

    @kernel
    def _log_loss_gradient(self, prob: Input, labels: Input, dx: Output) -> None:
        _, counts, offsets = self.truth(labels)
        array_module(dx).multiply(prob, counts, out=dx)
        dx.reshape(-1)[offsets] -= counts


@register_layer("InfogainLoss")
class InfogainLoss(SoftmaxWithLoss):
    """Weighs each class's -log(probability) by the true class's row of a matrix: a third bottom, or a file."""

    bottom_count = (2, 3)
    no_gradient = (1, 2)

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.axis, self.prob = self.param.infogain_loss_param.axis, self.new_blob("prob")
        self.matrix = bottom[2] if len(bottom) > 2 else self.new_blob("infogain")

    def fill_params(self) -> None:
        if len(self.param.bottom) == 2:
            path = locate(self.param.infogain_loss_param.source, self.context.folder, "source")
            values = blobproto_to_array(read_proto_from_binary_file(path, BlobProto))
            self.matrix.reshape(values.shape)
            self.matrix.data = values

    def find_loss(self, prob: Array, bottom: Blobs, top: Blobs) -> None:
        xp = array_module(prob)
        self.report(top, -(self._weights(bottom) * xp.log(prob.clip(LOG_THRESHOLD, np.inf))).sum())

    def gradient(self, prob: Array, bottom: Blobs, dx: Array) -> None:
        weights = self._weights(bottom)
        array_module(dx).multiply(prob, weights.sum(axis=1, keepdims=True), out=dx)
        dx -= weights

    def _weights(self, bottom: Blobs) -> Array:
        """Shaped like the scores: each label's row of the matrix, or zeros if the label is ignored."""
        classes = self.shape[1]
        if self.matrix.count() != classes**2:
            raise ValueError(
                f"{classes} classes need a matrix of {classes} x {classes}, not {self.matrix.shape}"
            )
        labels, counts, _ = self.truth(self.side.data(bottom[1]))
        rows = self.side.data(self.matrix).reshape(classes, classes).take(labels[:, 0], axis=0)
        return rows.transpose(0, 2, 1) * counts


class OneLabelAnItem(Labelled, Loss):
    """A loss for which all the values of an item are its classes, and which averages over the batch."""

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.pair_up(bottom, (bottom[0].count(0, 1), bottom[0].count(1), 1))
        self.normalizer = max(1, self.shape[0])
        top[0].reshape(())


@register_layer("MultinomialLogisticLoss")
class MultinomialLogisticLoss(OneLabelAnItem):
    """The mean of -log(probability of the true class), given the probabilities."""

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        self.count_labels(bottom[1])
        prob = self._true(bottom)[0]
        self.report(top, -array_module(prob).log(prob).sum())

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        self.refuse_gradient(propagate_down, "the labels")
        if propagate_down[0]:
            (prob, offsets), dx = self._true(bottom), self.side.mutable_diff(bottom[0]).reshape(-1)
            self.side.set(dx.size, 0.0, dx)
            dx[offsets] = -self.weight(top) / prob

    def _true(self, bottom: Blobs) -> tuple[Array, Array]:
        offsets = self.truth(self.side.data(bottom[1]))[2]
        return self.side.data(bottom[0]).take(offsets).clip(LOG_THRESHOLD, np.inf), offsets


@register_layer("HingeLoss")
class HingeLoss(OneLabelAnItem):
    """By how much, or that squared, the true class's score is below 1 and the others are above -1."""

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.squared = self.param.hinge_loss_param.norm == self.param.hinge_loss_param.L2
        self.margins = self.new_blob("margins")

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        side = self.side
        self.count_labels(bottom[1])
        self.margins.reshape(bottom[0].count())
        x, margins = side.data(bottom[0]).reshape(-1), side.mutable_data(self.margins)
        offsets = self.truth(self.side.data(bottom[1]))[2]
        array_module(x).add(x, 1, out=margins)
        margins[offsets] = 1 - x.take(offsets)
        margins.clip(0, np.inf, out=margins)
        self.report(top, (margins * margins if self.squared else margins).sum())

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        self.refuse_gradient(propagate_down, "the labels")
        if propagate_down[0]:
            margins, dx = self.side.data(self.margins), self.side.mutable_diff(bottom[0]).reshape(-1)
            dx[...] = 2 * margins if self.squared else margins > 0
            dx[self.truth(self.side.data(bottom[1]))[2]] *= -1
            self.side.scal(dx.size, self.weight(top), dx)


@register_layer("Accuracy")
class Accuracy(Labelled):
    """How often the true class is among the top_k, ties counting against it; also by class."""

    top_count = (1, 2)
    no_gradient = (0, 1)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        options = self.param.accuracy_param
        self.pair_up(bottom, by_class(bottom[0], options.axis), ignored_label(options))
        if options.top_k > self.shape[1]:
            raise ValueError(f"top_k is {options.top_k}, but there are only {self.shape[1]} classes")
        for blob, shape in zip(top, [(), self.shape[1:2]], strict=False):
            blob.reshape(shape)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        side, total = self.side, self.count_labels(bottom[1])
        scores, (labels, counts, offsets) = (
            side.data(bottom[0]).reshape(self.shape),
            self.truth(self.side.data(bottom[1])),
        )
        xp = array_module(scores)
        # Counting the classes that it beats, rather than those that beat it, makes a NaN score wrong.
        beaten = (scores < scores.take(offsets)).sum(axis=1, keepdims=True)
        right = (beaten >= self.shape[1] - self.param.accuracy_param.top_k) & counts
        side.mutable_data(top[0])[...] = right.sum() / max(1, total)
        if len(top) > 1:
            members = (labels == xp.arange(self.shape[1]).reshape(-1, 1)) & counts
            hits, sizes = (members & right).sum(axis=(0, 2)), members.sum(axis=(0, 2))
            side.mutable_data(top[1])[...] = hits / xp.maximum(sizes, 1)

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if any(propagate_down):
            raise ValueError("accuracy has no gradient, so it cannot have a loss_weight")
