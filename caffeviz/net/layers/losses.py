"""What all losses share, and those that compare two blobs value by value."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from caffeviz.device import array_module
from caffeviz.net.layer import Blobs, Layer, register_layer
from caffeviz.net.layers.functions import sigmoid, softplus
from caffeviz.net.side import Array


class Loss(Layer):
    """Its top is a sum divided by ``normalizer``. That top's diff holds the loss weight."""

    bottom_count = (2, 2)
    is_loss = True
    normalizer = 1

    def report(self, top: Blobs, total: Array) -> None:
        self.side.mutable_data(top[0])[...] = total / self.normalizer

    def weight(self, top: Blobs) -> float:
        """What the gradient of the sum is multiplied by."""
        return float(top[0].cpu_diff()) / self.normalizer

    def normalize(self, default: str, batch: int, full: int, valid: int) -> None:
        """Choose the normalizer as loss_param says: one of these three counts, or 1."""
        options, mode = self.param.loss_param, default
        if options.HasField("normalization"):
            mode = options.NormalizationMode.Name(options.normalization)
        elif options.HasField("normalize"):
            mode = "VALID" if options.normalize else "BATCH_SIZE"
        self.normalizer = max(1, {"FULL": full, "VALID": valid, "BATCH_SIZE": batch, "NONE": 1}[mode])


def ignored_label(options: Any) -> int | None:
    return options.ignore_label if options.HasField("ignore_label") else None


def _batch_size(bottom: Blobs) -> int:
    a, b = bottom[:2]
    if not a.shape or a.shape[:1] != b.shape[:1] or a.count() != b.count():
        raise ValueError(f"the bottoms must agree in batch size and count, not {a.shape} and {b.shape}")
    return a.shape[0]


@register_layer("EuclideanLoss")
class EuclideanLoss(Loss):
    """Half the squared distance between the bottoms, averaged over the batch."""

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.difference = self.new_blob("difference")

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.normalizer = max(1, _batch_size(bottom))
        self.difference.reshape_like(bottom[0])
        top[0].reshape(())

    def subtract(self, bottom: Blobs) -> Array:
        side = self.side
        difference = side.mutable_data(self.difference)
        side.sub(difference.size, side.data(bottom[0]), side.data(bottom[1]), difference)
        return difference

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        difference = self.subtract(bottom)
        total = self.side.dot(difference.size, difference, difference)
        top[0].mutable_cpu_data()[...] = total / self.normalizer / 2  # dot has brought it to the host.

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        side = self.side
        for blob, down, sign in zip(bottom, propagate_down, (1, -1), strict=False):
            if down:
                alpha = sign * self.weight(top)
                side.scale(blob.count(), alpha, side.data(self.difference), side.mutable_diff(blob))


@register_layer("ContrastiveLoss")
class ContrastiveLoss(EuclideanLoss):
    """The Euclidean loss for pairs that the third bottom calls similar. The others are pushed a margin apart."""

    bottom_count = (3, 3)
    no_gradient = (2,)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        super().reshape(bottom, top)
        if bottom[2].count() != bottom[0].shape[0]:
            raise ValueError(f"{bottom[0].shape[0]} pairs need as many labels, not shape {bottom[2].shape}")

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        options = self.param.contrastive_loss_param
        difference = self.subtract(bottom).reshape(bottom[0].shape[0], bottom[0].count(1))
        xp, squared = array_module(difference), (difference * difference).sum(axis=1)
        if options.legacy_version:
            loss = (options.margin - squared).clip(0, np.inf)
            push = xp.sign(loss)
        else:
            distance = xp.sqrt(squared)
            gap = (options.margin - distance).clip(0, np.inf)
            loss, push = gap * gap, gap / (distance + 1e-4)
        similar = abs(self.side.data(bottom[2]).reshape(-1)) >= 1
        self.report(top, xp.where(similar, squared, loss).sum() / 2)
        difference *= xp.where(similar, 1, -push)[:, None]  # Now it is the gradient that backward hands out.


@register_layer("SigmoidCrossEntropyLoss")
class SigmoidCrossEntropyLoss(Loss):
    """The cross-entropy of sigmoid(scores) against targets between 0 and 1."""

    no_gradient = (1,)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.batch, self.ignored = _batch_size(bottom), ignored_label(self.param.loss_param)
        top[0].reshape(())

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        x, targets = (self.side.data(blob).reshape(-1) for blob in bottom)
        xp, valid = array_module(x), x.size
        losses = softplus(xp, x)
        losses -= x * targets
        if self.ignored is not None:
            counted = xp.trunc(targets) != self.ignored
            losses, valid = xp.where(counted, losses, 0), int(counted.sum())
        self.normalize("BATCH_SIZE", self.batch, x.size, valid)
        self.report(top, losses.sum())

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        self.refuse_gradient(propagate_down, "the targets")
        if propagate_down[0]:
            side = self.side
            x, targets = (side.data(blob).reshape(-1) for blob in bottom)
            xp = array_module(x)
            dx = sigmoid(xp, x, side.mutable_diff(bottom[0]).reshape(-1))
            dx -= targets
            if self.ignored is not None:
                dx *= xp.trunc(targets) != self.ignored
            side.scal(dx.size, self.weight(top), dx)
