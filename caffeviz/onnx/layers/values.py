"""The layers that compute: functions of each value, rescaling, sums and products."""

import functools
import operator
from typing import Any

import numpy as np

from caffeviz.net.layer import UnsupportedError
from caffeviz.onnx.graph import LOWEST, Graph, Value
from caffeviz.onnx.layers.registry import by_channel, translates, weights
from caffeviz.proto import TRAIN

_SAME = {"AbsVal": "Abs", "BNLL": "Softplus", "Sigmoid": "Sigmoid", "TanH": "Tanh"}


def require_testing(layer: Any) -> None:
    if layer.phase == TRAIN:
        raise UnsupportedError("it draws random numbers in the TRAIN phase; export the net in the TEST phase")


def _linear(x: Value, scale: float, shift: float = 0.0) -> Value:
    x = x if scale == 1 else x * scale
    return x + shift if shift else x


@translates(*_SAME)
def same(g: Graph, layer: Any, x: Value) -> Value:
    return g.add(_SAME[layer.type], x)


@translates("ReLU")
def relu(g: Graph, layer: Any, x: Value) -> Value:
    slope = layer.param.relu_param.negative_slope
    return g.LeakyRelu(x, alpha=slope) if slope else g.Relu(x)


@translates("PReLU")
def prelu(g: Graph, layer: Any, x: Value) -> Value:
    """onnxruntime's own PRelu takes one value at a time, and as long as MTCNN's convolutions."""
    return x + g.Clip(x, LOWEST, 0.0) * by_channel(weights(layer)[0] - 1, len(x.shape))


@translates("ELU")
def elu(g: Graph, layer: Any, x: Value) -> Value:
    return g.Elu(x, alpha=layer.param.elu_param.alpha)


@translates("Swish")
def swish(g: Graph, layer: Any, x: Value) -> Value:
    return x * g.Sigmoid(_linear(x, layer.param.swish_param.beta))


@translates("Clip")
def clip(g: Graph, layer: Any, x: Value) -> Value:
    return g.Clip(x, layer.low, layer.high)


@translates("Threshold")
def threshold(g: Graph, layer: Any, x: Value) -> Value:
    return g.floats(g.Greater(x, layer.param.threshold_param.threshold))


@translates("Power")
def power(g: Graph, layer: Any, x: Value) -> Value:
    options = layer.param.power_param
    x = _linear(x, options.scale, options.shift)
    return x if options.power == 1 else g.Pow(x, options.power)


@translates("Exp")
def exp(g: Graph, layer: Any, x: Value) -> Value:
    options = layer.param.exp_param
    return g.Exp(_linear(_linear(x, options.scale, options.shift), layer.log_base))


@translates("Log")
def log(g: Graph, layer: Any, x: Value) -> Value:
    options = layer.param.log_param
    return _linear(g.Log(_linear(x, options.scale, options.shift)), 1 / layer.log_base)


@translates("Dropout")
def dropout(g: Graph, layer: Any, x: Value) -> Value:
    require_testing(layer)
    return x


@translates("Softmax")
def softmax(g: Graph, layer: Any, x: Value) -> Value:
    axis = layer.param.softmax_param.axis % len(x.shape)
    if axis == len(x.shape) - 1:
        return g.Softmax(x, axis=axis)
    powers = g.Exp(x - g.ReduceMax(x, axes=[axis]))  # On another axis, onnxruntime's own transposes twice.
    return powers / g.ReduceSum(powers, [axis])


@translates("Eltwise")
def eltwise(g: Graph, layer: Any, *xs: Value) -> Value:
    if layer.operation == "SUM":
        return functools.reduce(operator.add, map(_linear, xs, layer.coeffs))
    return functools.reduce(g.Mul if layer.operation == "PROD" else g.Max, xs)


@translates("Scale", "Bias")
def scale_or_bias(g: Graph, layer: Any, x: Value, *operand: Value) -> Value:
    """The operands are the second bottom and then the blobs. Scale multiplies by the first; others are added."""
    axes = layer.operand.num_axes
    after = len(x.shape) - layer.axis % len(x.shape) - axes if axes else 0
    terms: list[Any] = [g.reshape(value, *[0] * axes, *[1] * after) if after else value for value in operand]
    terms += [array.reshape(array.shape + (1,) * after) for array in weights(layer)]
    if layer.type == "Scale":
        x = x * terms.pop(0)
    return x + terms[0] if terms else x


@translates("BatchNorm")
def batch_norm(g: Graph, layer: Any, x: Value) -> Value:
    eps, axes = layer.param.batch_norm_param.eps, len(x.shape)
    if not layer.stored:
        others = [0, *range(2, axes)]
        x = x - g.ReduceMean(x, axes=others)
        return x / g.Sqrt(g.ReduceMean(x * x, axes=others) + eps)
    *sums, count = weights(layer)
    mean, variance = (values / count if count else np.zeros_like(values) for values in sums)
    return g.BatchNormalization(x, np.ones_like(mean), np.zeros_like(mean), mean, variance, epsilon=eps)


@translates("MVN")
def mvn(g: Graph, layer: Any, x: Value) -> Value:
    options, axes = layer.param.mvn_param, len(x.shape)
    if axes < 4:
        x = g.Unsqueeze(x, list(range(axes, 4)))
    group = [1, 2, 3] if options.across_channels else [2, 3]
    x = x - g.ReduceMean(x, axes=group)
    return x / (g.Sqrt(g.ReduceMean(x * x, axes=group)) + options.eps) if options.normalize_variance else x


@translates("LRN")
def lrn(g: Graph, layer: Any, x: Value) -> Value:
    """ONNX's own LRN works only across channels, and takes onnxruntime as long as all of GoogLeNet's rest."""
    options, squares = layer.param.lrn_param, x * x
    kernel = [options.local_size] * 2
    if options.norm_region == options.ACROSS_CHANNELS:  # Each channel becomes a row of one plane.
        squares, kernel[1] = g.reshape(squares, 0, 1, g.size(x, 1), -1), 1
    means = g.AveragePool(
        squares, kernel_shape=kernel, pads=[k // 2 for k in kernel] * 2, count_include_pad=1
    )
    return x * g.Exp(g.Log(g.Reshape(means, g.Shape(x)) * options.alpha + layer.k) * -options.beta)


@translates("Reduction")
def reduction(g: Graph, layer: Any, x: Value) -> Value:
    options = layer.param.reduction_param
    axes = list(range(options.axis % len(x.shape), len(x.shape)))
    if layer.operation == "MEAN":
        return _linear(g.ReduceMean(x, axes=axes, keepdims=0), options.coeff)
    terms = x * x if layer.operation == "SUMSQ" else g.Abs(x) if layer.operation == "ASUM" else x
    return _linear(g.ReduceSum(terms, axes, keepdims=0), options.coeff)


@translates("InnerProduct")
def inner_product(g: Graph, layer: Any, x: Value) -> Value:
    axis = layer.param.inner_product_param.axis % len(x.shape)
    rows = x if (axis, len(x.shape)) == (1, 2) else g.Flatten(x, axis=axis)
    y = g.Gemm(rows, *weights(layer), transB=int(not layer.transpose))
    return y if axis == 1 else g.reshape(y, g.sizes(x, 0, axis), layer.n)


@translates("Embed")
def embed(g: Graph, layer: Any, x: Value) -> Value:
    table, *bias = weights(layer)
    return g.Gather(table + sum(bias), g.integers(x), axis=0)


@translates("Parameter")
def parameter(g: Graph, layer: Any) -> Value:
    return g.Identity(weights(layer)[0])


@translates("DummyData")
def dummy_data(g: Graph, layer: Any) -> list[Value]:
    if any(filler.type != "constant" for filler in layer.fillers):
        raise UnsupportedError("only a constant filler can be exported; an Input layer takes other values")
    return [g.Identity(np.full(blob.shape, filler.value)) for blob, filler in layer._fillers]
