"""Reading a SolverParameter: what it may ask for, which nets it names, and its learning rates."""

import math
from collections.abc import Iterator
from pathlib import Path

from caffeviz import io
from caffeviz.net.layer import UnsupportedError
from caffeviz.net.paths import folder_of, locate
from caffeviz.net.updates import RULES
from caffeviz.proto import TEST, TRAIN, NetParameter, NetState, SolverParameter

POLICIES = ("fixed", "step", "exp", "inv", "multistep", "poly", "sigmoid")
_DECAY_RATES = {"RMSProp": ["rms_decay"], "Adam": ["momentum", "momentum2"]}
_TRAIN_FIELDS = ("net", "net_param", "train_net", "train_net_param")


def check_options(param: SolverParameter) -> None:
    """Refuse, by name, what Caffe aborts on or turns into NaN."""
    if param.type not in RULES:
        raise UnsupportedError(f"the solver's type must be one of {', '.join(RULES)}, not {param.type!r}")
    if param.momentum and param.type in ("AdaGrad", "RMSProp"):
        raise ValueError(f"momentum cannot be used with {param.type}; remove it")
    for field in _DECAY_RATES.get(param.type, ()):
        if not 0 <= getattr(param, field) < 1:
            raise ValueError(f"{param.type} needs {field} from 0 to below 1, not {getattr(param, field):g}")
    if param.weight_decay and param.regularization_type not in ("L1", "L2"):
        raise ValueError(f"regularization_type must be L1 or L2, not {param.regularization_type!r}")
    if param.lr_policy not in POLICIES and (param.lr_policy or param.max_iter > 0):
        raise ValueError(f"lr_policy must be one of {', '.join(POLICIES)}, not {param.lr_policy!r}")
    least = {"iter_size": 1, "average_loss": 1}
    if param.test_iter:
        least["test_interval"] = 1
    if param.lr_policy in ("step", "exp", "multistep"):  # In the others, a negative gamma turns the curve.
        least["gamma"] = 0
    if param.lr_policy == "step":
        least["stepsize"] = 1
    for field, limit in least.items():
        if getattr(param, field) < limit:
            raise ValueError(f"{field} must be at least {limit} in this solver, not {getattr(param, field)}")


def learning_rate(param: SolverParameter, iteration: int) -> float:
    """The rate at an iteration, or NaN where the policy gives none."""
    try:
        return param.base_lr * _factor(param, iteration)
    except (ArithmeticError, ValueError):
        return math.nan


def _factor(param: SolverParameter, iteration: int) -> float:
    match param.lr_policy:
        case "fixed":
            return 1.0
        case "step" | "multistep":
            return math.pow(param.gamma, steps_taken(param, iteration))
        case "exp":
            return math.pow(param.gamma, iteration)
        case "inv":
            return math.pow(1 + param.gamma * iteration, -param.power)
        case "poly":
            return math.pow(max(0.0, 1 - iteration / param.max_iter), param.power)
        case "sigmoid":
            return (1 + math.tanh(param.gamma * (iteration - param.stepsize) / 2)) / 2
    return math.nan


def steps_taken(param: SolverParameter, iteration: int) -> int:
    """How often the rate has dropped by this iteration. It drops at most once an iteration, as in Caffe."""
    if param.lr_policy == "step":
        return int(max(0, iteration) // param.stepsize)
    steps, last = 0, -1
    for value in param.stepvalue if param.lr_policy == "multistep" else ():
        last = max(value, last + 1)
        steps += last <= iteration
    return steps


def net_definitions(
    param: SolverParameter, folder: Path | None
) -> Iterator[tuple[NetParameter, Path | None]]:
    """The train net and then each test net, with its state set, and the folder of the file that holds it."""
    fields = [field for field in _TRAIN_FIELDS if param.HasField(field)]
    if len(fields) != 1:
        raise ValueError(
            f"a solver needs exactly one of {', '.join(_TRAIN_FIELDS)}, but has {fields or 'none'}"
        )
    train = getattr(param, fields[0])
    tests = [*param.test_net_param, *param.test_net]
    if not fields[0].startswith("train"):  # This definition also serves each test_iter that is left over.
        tests += [train] * (len(param.test_iter) - len(tests))
    if len(param.test_iter) != len(tests) or len(param.test_state) not in (0, len(tests)):
        raise ValueError(
            f"test_iter, and test_state if any, must be given once for each of {len(tests)} test nets"
        )
    states = [param.train_state, *(param.test_state or [NetState()] * len(tests))]
    for i, (source, override) in enumerate(zip([train, *tests], states, strict=True)):
        net, home = NetParameter(), folder
        if isinstance(source, str):
            path = locate(source, folder, "the net")
            net, home = io.read_net_params_from_text_file(path), folder_of(path)
        else:
            net.CopyFrom(source)
        if not net.state.HasField("phase"):
            net.state.phase = TEST if i else TRAIN
        net.state.MergeFrom(override)
        yield net, home
