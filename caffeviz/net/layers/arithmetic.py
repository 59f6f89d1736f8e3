"""Layers that combine values: of several blobs, of a blob and a learnt one, or along a blob's last axes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from caffeviz.blob import Blob
from caffeviz.device import array_module
from caffeviz.net.layer import MANY, Blobs, KeepsInput, Layer, register_layer
from caffeviz.net.layers.normalization import channel_sums
from caffeviz.net.side import Array
from caffeviz.proto import FillerParameter


@register_layer("Eltwise")
class Eltwise(Layer):
    """The weighted sum, the product or the maximum of bottoms of one shape."""

    bottom_count = (2, MANY)

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        options = self.param.eltwise_param
        self.operation = options.EltwiseOp.Name(options.operation)
        if options.coeff and self.operation == "PROD":
            raise ValueError("coeff is an option of SUM, not of PROD")
        self.coeffs = list(options.coeff) or [1.0] * len(bottom)
        if len(self.coeffs) != len(bottom):
            raise ValueError(f"it has {len(bottom)} bottoms but {len(self.coeffs)} values of coeff")
        self.max_idx = self.new_blob("max_idx", dtype=np.int32)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        if len({blob.shape for blob in bottom}) > 1:
            raise ValueError(f"the bottoms must have one shape, not {[blob.shape for blob in bottom]}")
        super().reshape(bottom, [top[0], self.max_idx])

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        side = self.side
        inputs, y = [side.data(blob) for blob in bottom], side.mutable_data(top[0])
        if self.operation == "SUM":
            terms = list(zip(self.coeffs, inputs, strict=True))
            if self.coeffs[:2] == [1, 1]:
                side.add(y.size, terms.pop(0)[1], terms.pop(0)[1], y)
            else:
                side.scale(y.size, *terms.pop(0), y)
            for coeff, x in terms:
                side.axpy(y.size, coeff, x, y)
        elif self.operation == "PROD":
            self._product(inputs, y)
        else:
            xp, max_idx = array_module(y), side.mutable_data(self.max_idx)
            # Caffe gives a tie between the first two to the second, and any other tie to the earlier.
            max_idx[...] = inputs[1] >= inputs[0]
            xp.maximum(inputs[0], inputs[1], out=y)
            for i, x in enumerate(inputs[2:], 2):
                xp.maximum(max_idx, (x > y) * np.int32(i), out=max_idx)
                xp.maximum(y, x, out=y)

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        side = self.side
        dy = side.diff(top[0])
        for i, blob in enumerate(bottom):
            if not propagate_down[i]:
                continue
            dx = side.mutable_diff(blob)
            if self.operation == "SUM":
                side.scale(dy.size, self.coeffs[i], dy, dx)
            elif self.operation == "MAX":
                array_module(dy).multiply(dy, side.data(self.max_idx) == i, out=dx)
            elif self.param.eltwise_param.stable_prod_grad:
                self._product([*(side.data(other) for j, other in enumerate(bottom) if j != i), dy], dx)
            else:
                side.div(dy.size, side.data(top[0]), side.data(blob), dx)
                side.mul(dy.size, dx, dy, dx)

    def _product(self, factors: Sequence[Array], out: Array) -> None:
        for i, factor in enumerate(factors[1:]):
            self.side.mul(out.size, out if i else factors[0], factor, out)


class Broadcasting(Layer):
    """Applies an operand to some axes of the bottom. The operand is a second bottom, or else is learnt."""

    bottom_count = (1, 2)
    in_place = True

    def find_operand(self, bottom: Blobs, options: Any, name: str, filler: FillerParameter) -> None:
        self.axis = options.axis
        if len(bottom) == 2:
            self.operand = bottom[1]
            return
        shape, axis = bottom[0].shape, bottom[0].canonical_axis_index(options.axis)
        if not -1 <= options.num_axes <= len(shape) - axis:
            raise ValueError(f"num_axes {options.num_axes} from axis {axis} does not fit {shape}")
        end = None if options.num_axes == -1 else axis + options.num_axes
        self.operand = self.add_param(name, shape[axis:end], filler)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        shape = bottom[0].shape
        axis = bottom[0].canonical_axis_index(self.axis) if self.operand.shape else 0
        end = axis + self.operand.num_axes
        for blob in self.operand, *self.blobs:
            if shape[axis:end] != blob.shape:
                raise ValueError(
                    f"{blob.name} has shape {blob.shape}, which does not fit {shape} at axis {axis}"
                )
        self.by_operand = (math.prod(shape[:axis]), self.operand.count(), math.prod(shape[end:]))
        top[0].reshape(shape)

    def column(self, blob: Blob) -> Array:
        """A blob like the operand, shaped to broadcast over ``by_operand``."""
        return self.side.data(blob).reshape(blob.count(), 1)

    def operand_backward(self, propagate_down: Sequence[bool], *factors: Array) -> None:
        """The operand's gradient is the sum of the factors' product. A parameter's adds up; a bottom's does not."""
        learnt = len(propagate_down) == 1
        if self.param_propagate_down[0] if learnt else propagate_down[1]:
            gradient = channel_sums(*(factor.reshape(self.by_operand) for factor in factors))
            self.side.axpby(gradient.size, 1.0, gradient, float(learnt), self.side.mutable_diff(self.operand))


@register_layer("Bias")
class Bias(Broadcasting):
    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.find_operand(bottom, self.param.bias_param, "bias", self.param.bias_param.filler)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        x = self.side.data(bottom[0]).reshape(self.by_operand)
        array_module(x).add(x, self.column(self.operand), out=self.side.mutable_data(top[0]).reshape(x.shape))

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        dy = self.side.diff(top[0])
        self.operand_backward(propagate_down, dy)
        if propagate_down[0] and top[0] is not bottom[0]:
            self.side.copy(dy.size, dy, self.side.mutable_diff(bottom[0]))


@register_layer("Scale")
class Scale(Broadcasting, KeepsInput):
    """Multiplies by the operand, and can add a learnt bias of the same shape."""

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        options = self.param.scale_param
        filler = options.filler if options.HasField("filler") else FillerParameter(value=1)
        self.find_operand(bottom, options, "scale", filler)
        self.bias = (
            self.add_param("bias", self.operand.shape, options.bias_filler) if options.bias_term else None
        )

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        self.keep_input(bottom, top)
        x = self.side.data(bottom[0]).reshape(self.by_operand)
        y = self.side.mutable_data(top[0]).reshape(x.shape)
        array_module(x).multiply(x, self.column(self.operand), out=y)
        if self.bias is not None:
            y += self.column(self.bias)

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        side = self.side
        dy = side.diff(top[0]).reshape(self.by_operand)
        if self.bias is not None and self.param_propagate_down[-1]:
            side.axpy(self.bias.count(), 1.0, channel_sums(dy), side.mutable_diff(self.bias))
        self.operand_backward(propagate_down, dy, self.kept_input(bottom, top))
        if propagate_down[0]:
            dx = side.mutable_diff(bottom[0]).reshape(dy.shape)
            array_module(dy).multiply(dy, self.column(self.operand), out=dx)


@register_layer("Reduction")
class Reduction(Layer):
    """coeff times the sum, the mean, or the sum of magnitudes or of squares, of all axes from ``axis`` on."""

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        options = self.param.reduction_param
        axis = bottom[0].canonical_axis_index(options.axis)
        self.by_row = (1, bottom[0].count(0, axis), bottom[0].count(axis))
        self.operation = options.ReductionOp.Name(options.operation)
        self.coeff = options.coeff / max(1, self.by_row[2]) if self.operation == "MEAN" else options.coeff
        top[0].reshape(bottom[0].shape[:axis])

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        x = self.side.data(bottom[0]).reshape(self.by_row)
        factors = (x, x) if self.operation == "SUMSQ" else (abs(x),) if self.operation == "ASUM" else (x,)
        self.side.scale(self.by_row[1], self.coeff, channel_sums(*factors), self.side.mutable_data(top[0]))

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if propagate_down[0]:
            side = self.side
            dy = side.diff(top[0]).reshape(self.by_row[1], 1) * self.coeff
            dx = side.mutable_diff(bottom[0]).reshape(self.by_row)
            if self.operation == "SUMSQ":
                array_module(dx).multiply(side.data(bottom[0]).reshape(dx.shape), 2 * dy, out=dx)
            elif self.operation == "ASUM":
                side.sign(dx.size, side.data(bottom[0]), dx)
                dx *= dy
            else:
                dx[...] = dy
