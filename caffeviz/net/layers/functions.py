"""Layers that apply one function to each value. Each gives the function and its slope, and can work in place."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from caffeviz.device import array_module
from caffeviz.net.layer import Blobs, KeepsInput, register_layer
from caffeviz.net.side import Array


class Function(KeepsInput):
    """``y = f(x)``, so ``dx = dy * f'(x)``. ``xp`` is numpy or its like on the device."""

    slope_from_output: ClassVar[bool] = False  # Is ``slope`` given y rather than x?

    def apply(self, xp: Any, x: Array, y: Array) -> None:
        """Write f(x) into ``y``, which may be the memory of ``x``."""
        raise NotImplementedError

    def slope(self, xp: Any, values: Array) -> Array | float:
        raise NotImplementedError

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        if not self.slope_from_output:
            self.keep_input(bottom, top)
        x, y = self.side.data(bottom[0]).reshape(-1), self.side.mutable_data(top[0]).reshape(-1)
        for block in self.blocks(x.size):
            self.apply(array_module(x), x[block], y[block])

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if propagate_down[0]:
            side = self.side
            values = (side.data(top[0]) if self.slope_from_output else self.kept_input(bottom, top)).reshape(
                -1
            )
            dy, dx = side.diff(top[0]).reshape(-1), side.mutable_diff(bottom[0]).reshape(-1)
            xp = array_module(dy)
            for block in self.blocks(dy.size):
                xp.multiply(dy[block], self.slope(xp, values[block]), out=dx[block])


def sigmoid(xp: Any, x: Array, out: Array = None) -> Array:
    """1 / (1 + exp(-x)), in a form that cannot overflow."""
    out = xp.multiply(x, 0.5, out=out)
    xp.tanh(out, out=out)
    out *= 0.5
    out += 0.5
    return out


def softplus(xp: Any, x: Array, out: Array = None) -> Array:
    """log(1 + exp(x)), in a form that cannot overflow."""
    return xp.add(xp.log1p(xp.exp(-abs(x))), x.clip(0, np.inf), out=out)


@register_layer("Sigmoid")
class Sigmoid(Function):
    slope_from_output = True

    def apply(self, xp: Any, x: Array, y: Array) -> None:
        sigmoid(xp, x, y)

    def slope(self, xp: Any, y: Array) -> Array:
        return (1 - y) * y


@register_layer("TanH")
class TanH(Function):
    slope_from_output = True

    def apply(self, xp: Any, x: Array, y: Array) -> None:
        xp.tanh(x, out=y)

    def slope(self, xp: Any, y: Array) -> Array:
        return 1 - y * y


@register_layer("ELU")
class ELU(Function):
    """x where it is positive, and alpha * (exp(x) - 1) elsewhere."""

    def apply(self, xp: Any, x: Array, y: Array) -> None:
        negative = (xp.exp(x.clip(-np.inf, 0)) - 1) * self.param.elu_param.alpha
        xp.add(x.clip(0, np.inf), negative, out=y)

    def slope(self, xp: Any, x: Array) -> Array:
        return xp.exp(x.clip(-np.inf, 0)) * self.param.elu_param.alpha * (x <= 0) + (x > 0)


@register_layer("BNLL")
class BNLL(Function):
    def apply(self, xp: Any, x: Array, y: Array) -> None:
        softplus(xp, x, y)

    def slope(self, xp: Any, x: Array) -> Array:
        return sigmoid(xp, x)


@register_layer("Swish")
class Swish(Function):
    """x * sigmoid(beta * x)."""

    def apply(self, xp: Any, x: Array, y: Array) -> None:
        xp.multiply(x, sigmoid(xp, x * self.param.swish_param.beta), out=y)

    def slope(self, xp: Any, x: Array) -> Array:
        scaled = x * self.param.swish_param.beta
        gate = sigmoid(xp, scaled)
        return gate * (1 + scaled * (1 - gate))


@register_layer("AbsVal")
class AbsVal(Function):
    def apply(self, xp: Any, x: Array, y: Array) -> None:
        xp.absolute(x, out=y)

    def slope(self, xp: Any, x: Array) -> Array:
        return (x > 0).view(np.int8) - (x < 0).view(np.int8)


@register_layer("Clip")
class Clip(Function):
    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.low, self.high = self.param.clip_param.min, self.param.clip_param.max
        if not self.param.clip_param.IsInitialized() or self.low > self.high:
            raise ValueError("clip_param needs both min and max, and min cannot be the greater")

    def apply(self, xp: Any, x: Array, y: Array) -> None:
        x.clip(self.low, self.high, out=y)

    def slope(self, xp: Any, x: Array) -> Array:
        return (x >= self.low) & (x <= self.high)


@register_layer("Threshold")
class Threshold(Function):
    """1 above the threshold, and 0 elsewhere."""

    no_gradient = (0,)
    slope_from_output = True

    def apply(self, xp: Any, x: Array, y: Array) -> None:
        y[...] = x > self.param.threshold_param.threshold

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        self.refuse_gradient(propagate_down, "the bottom of a step function")


def _inner(x: Array, options: Any) -> Array:
    """shift + scale * x, which Power, Exp and Log begin with."""
    x = x if options.scale == 1 else x * options.scale
    return x + options.shift if options.shift else x


def _log_of_base(options: Any) -> float:
    if options.base == -1:
        return 1.0
    if not 0 < options.base < math.inf:
        raise ValueError(f"base must be positive, or -1 for e, not {options.base:g}")
    return math.log(options.base)


@register_layer("Power")
class Power(Function):
    """(shift + scale * x) ** power."""

    def apply(self, xp: Any, x: Array, y: Array) -> None:
        options = self.param.power_param
        inner = _inner(x, options)
        y[...] = inner if options.power == 1 else inner**options.power

    def slope(self, xp: Any, x: Array) -> Array | float:
        options = self.param.power_param
        factor = options.power * options.scale
        if factor == 0 or options.power == 1:
            return factor
        return _inner(x, options) ** (options.power - 1) * factor


@register_layer("Exp")
class Exp(Function):
    """base ** (shift + scale * x)."""

    slope_from_output = True

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.log_base = _log_of_base(self.param.exp_param)

    def apply(self, xp: Any, x: Array, y: Array) -> None:
        xp.exp(_inner(x, self.param.exp_param) * self.log_base, out=y)

    def slope(self, xp: Any, y: Array) -> Array:
        return y * (self.log_base * self.param.exp_param.scale)


@register_layer("Log")
class Log(Function):
    """The logarithm of shift + scale * x."""

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.log_base = _log_of_base(self.param.log_param)
        if not self.log_base:
            raise ValueError("there is no logarithm to the base 1")

    def apply(self, xp: Any, x: Array, y: Array) -> None:
        xp.log(_inner(x, self.param.log_param), out=y)
        y *= 1 / self.log_base

    def slope(self, xp: Any, x: Array) -> Array:
        options = self.param.log_param
        return (options.scale / self.log_base) / _inner(x, options)
