"""Lesson 14, fewer and cheaper kernels. Memory is the device's peak, and times are modelled on a T4."""

import numpy as np

from caffeviz.analysis.cards import CALL_SECONDS
from caffeviz.course.checking import exercise
from caffeviz.course.exercises.fitting import fetch_result
from caffeviz.course.trial import Trial
from caffeviz.device import host_values, to_device


@exercise(trials=4)
def momentum_step(trial: Trial) -> None:
    """A fused function may change its arguments in place, and may take numbers as well as arrays."""
    shapes = [(100, 250), *[(size,) for size in trial.sizes(trial.choose(5, 3))]]
    rate = trial.choose(0.5, 0.125)
    before = [[trial.array(*shape) for shape in shapes] for _ in range(3)]
    weights, velocities, gradients = ([to_device(each) for each in arrays] for arrays in before)
    trial.run([*weights], [*velocities], gradients, rate)  # Putting new arrays in the lists is not in place.
    for at, (weight, velocity, gradient) in enumerate(zip(*before, strict=True)):
        new, unchanged = 0.9 * velocity + gradient, "These are the old values: change the array in place."
        trial.expect(host_values(velocities[at]), new, f"velocities[{at}]", {unchanged: velocity})
        mistakes = {unchanged: weight, "That uses the old velocity.": weight - rate * velocity}
        trial.expect(host_values(weights[at]), weight - rate * new, f"weights[{at}]", mistakes)
    trial.expect_transfers(at_most=0)
    trial.expect_time(at_most=(len(shapes) + 0.5) * CALL_SECONDS)
    trial.expect_memory(at_most=3 * sum(each.nbytes for each in weights) + 50_000)


@exercise(trials=2)
def layer_norm(trial: Trial) -> None:
    """A mean or a variance cannot be fused. Compute these first, and fuse all that follows."""
    rows, columns = trial.choose((2000, 1000), (1000, 2000))
    values = trial.array(columns) * trial.array(rows, 1) + trial.array(rows, 1)
    values[0] = 1  # This row's variance is 0.
    gain, bias = trial.array(2, columns)
    x = to_device(values)
    found = fetch_result(trial, trial.run(x, to_device(gain), to_device(bias)))
    centred, variance = values - values.mean(axis=1, keepdims=True), values.var(axis=1, keepdims=True)
    trial.require(np.isfinite(found).all(), "The result holds inf or nan. A row's variance may be 0.")
    mistakes = {"That divides by the variance, not by its root.": centred / (variance + 1e-5) * gain + bias}
    trial.expect(found, centred / np.sqrt(variance + 1e-5) * gain + bias, mistakes=mistakes)
    trial.require(np.array_equal(host_values(x), values), "It changed x, which should keep its values.")
    trial.expect_transfers(at_most=0)
    trial.expect_time(at_most=0.00025)
    trial.expect_memory(at_most=2 * values.nbytes + 100_000)


@exercise(trials=2)
def fast_attention(trial: Trial) -> None:
    """Count the passes over the 2048 × 2048 scores. Make each one half as large, and merge those that you can."""
    q, k, v = trial.rng.standard_normal((3, 2048, 64), np.float32)
    q[:, 0] = k[:, 0] = trial.choose(0, 11)  # 11 adds 15 to every score, and leaves their softmax as it is.
    found = fetch_result(trial, trial.run(*map(to_device, (q, k, v))))
    trial.require(found.shape == v.shape, f"The result has shape {found.shape}, and should have {v.shape}.")
    overflow = "float16 ends at 65,504, which is exp(11.1)"
    trial.require(np.isfinite(found).all(), f"The result holds inf or nan. Remember that {overflow}.")
    rows = [*trial.rng.choice(2048, 62), 0, -1]  # Some rows are enough, and spare a slow computer.
    weights = np.exp(q[rows].astype(np.float64) @ k.T / 8)
    wanted = weights @ v / weights.sum(axis=1, keepdims=True)
    error = np.abs(found[rows] - wanted).max() / np.abs(wanted).max()
    trial.require(error < 0.03, f"The result is off by {error:.0%} of its largest value, and 3% are allowed.")
    trial.expect_transfers(at_most=0)
    trial.expect_time(at_most=0.00045)
    trial.expect_memory(at_most=21_000_000)
