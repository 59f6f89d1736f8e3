"""The update rules of Caffe's six solvers. Each turns a gradient, in place, into the step to subtract."""

import math
from collections.abc import Callable
from typing import NamedTuple

from caffeviz.net.side import Array, Side
from caffeviz.proto import SolverParameter


class Step(NamedTuple):
    """What a rule needs, beside its arrays, to update one parameter."""

    side: Side
    n: int  # How many values the parameter has.
    rate: float  # The solver's, times the parameter's lr_mult.
    iteration: int
    param: SolverParameter
    scratch: Callable[[], Array]  # At least ``n`` values, allocated when first asked for.


def sgd(step: Step, diff: Array, velocity: Array) -> None:
    step.side.axpby(step.n, step.rate, diff, step.param.momentum, velocity)
    step.side.copy(step.n, velocity, diff)


def nesterov(step: Step, diff: Array, velocity: Array) -> None:
    """SGD that looks one step further along the new velocity."""
    step.side.axpby(step.n, step.rate, diff, step.param.momentum, velocity)
    step.side.axpby(step.n, step.param.momentum, velocity, step.rate, diff)


def adagrad(step: Step, diff: Array, squares: Array) -> None:
    """Divide by the root of the sum of all squared gradients so far."""
    _add_squares(step, 1, diff, 1, squares)
    _divide_by_root(step, step.rate, diff, squares, diff)


def rmsprop(step: Step, diff: Array, squares: Array) -> None:
    """AdaGrad with a moving average in place of the sum."""
    decay = step.param.rms_decay
    _add_squares(step, 1 - decay, diff, decay, squares)
    _divide_by_root(step, step.rate, diff, squares, diff)


def adadelta(step: Step, diff: Array, squares: Array, step_squares: Array) -> None:
    """Scale by the recent steps' root mean square over the recent gradients'."""
    side, n, decay, root = step.side, step.n, step.param.momentum, step.scratch()
    _add_squares(step, 1 - decay, diff, decay, squares)
    for mean_square, apply in (squares, side.div), (step_squares, side.mul):
        side.copy(n, mean_square, root)
        side.add_scalar(n, step.param.delta, root)
        side.sqrt(n, root, root)
        apply(n, diff, root, diff)
    _add_squares(step, 1 - decay, diff, decay, step_squares)
    side.scal(n, step.rate, diff)


def adam(step: Step, diff: Array, mean: Array, squares: Array) -> None:
    """RMSProp on the gradients' moving average. Both averages start at 0, which the correction makes up for."""
    beta1, beta2, updates = step.param.momentum, step.param.momentum2, step.iteration + 1
    step.side.axpby(step.n, 1 - beta1, diff, beta1, mean)
    _add_squares(step, 1 - beta2, diff, beta2, squares)
    correction = math.sqrt(1 - beta2**updates) / (1 - beta1**updates)
    _divide_by_root(step, step.rate * correction, mean, squares, diff)


def _add_squares(step: Step, alpha: float, x: Array, beta: float, squares: Array) -> None:
    """``squares = alpha * x * x + beta * squares``."""
    scratch = step.scratch()
    step.side.sqr(step.n, x, scratch)
    step.side.axpby(step.n, alpha, scratch, beta, squares)


def _divide_by_root(step: Step, alpha: float, x: Array, squares: Array, y: Array) -> None:
    """``y = alpha * x / (sqrt(squares) + delta)``."""
    side, n, root = step.side, step.n, step.scratch()
    side.sqrt(n, squares, root)
    side.add_scalar(n, step.param.delta, root)
    side.div(n, x, root, y)
    side.scal(n, alpha, y)


class Rule(NamedTuple):
    apply: Callable[..., None]
    state: tuple[str, ...]  # The blobs that it keeps for each parameter, in a solverstate's order.

    def is_never_negative(self, part: int) -> bool:
        return self.state[part].endswith("squares")


RULES = {
    "SGD": Rule(sgd, ("momentum",)),
    "Nesterov": Rule(nesterov, ("momentum",)),
    "AdaGrad": Rule(adagrad, ("squares",)),
    "RMSProp": Rule(rmsprop, ("squares",)),
    "AdaDelta": Rule(adadelta, ("squares", "step_squares")),
    "Adam": Rule(adam, ("momentum", "squares")),
}
