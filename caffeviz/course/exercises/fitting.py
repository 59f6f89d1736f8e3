"""Lesson 13, will it fit. Memory is the device's peak, and times are modelled on a T4."""

import math
from typing import Any

import numpy as np

from caffeviz.course.checking import exercise
from caffeviz.course.deep import LAYER_SECONDS, STEP, forward
from caffeviz.course.exercises.timing import require_launches
from caffeviz.course.trial import Trial
from caffeviz.device import array_module, device_of, host_values, to_device
from caffeviz.util.arrays import Array


def fetch_result(trial: Trial, result: Any) -> np.ndarray:
    """The values of a result, which must be a device array."""
    found = "None. Is a return missing? It" if result is None else f"a host {type(result).__name__}, and"
    trial.require(device_of(result), f"The result is {found} should be a device array.")
    return host_values(result)


@exercise(trials=6)
def largest_batch(trial: Trial) -> None:
    """The peak is a fixed part, and so much more for each picture. Two small batches give you both numbers."""
    fixed, each = (int(trial.rng.integers(20, 90)) * unit for unit in (10**7, 10**5))
    wanted = int(trial.rng.integers(100, 2000))
    capacity, tried = fixed + each * wanted + trial.choose(each - 1, 0, each // 2), []

    def peak_at(batch_size: int) -> int:
        tried.append(batch_size)
        if not 1 <= batch_size <= 8:
            raise MemoryError(f"only batches of 1 to 8 pictures may be tried, and this one has {batch_size}")
        return fixed + each * batch_size

    found = trial.run(peak_at, capacity)
    mistakes = {
        "That batch is just too large: round down.": wanted + 1,
        "That leaves no room for the fixed part.": capacity // each,
    }
    for size in tried[-1:]:
        mistakes["That lets the fixed part grow with the batch."] = capacity * size // (fixed + each * size)
    trial.expect(found, wanted, mistakes=mistakes)


@exercise(trials=4)
def scale_shift_relu(trial: Trial) -> None:
    """An operator such as * makes a new array. *= and out= write into one that exists."""
    values, (scale, shift) = trial.array(trial.choose(250, 400), 1000), trial.array(2, 1000)
    x = to_device(values)
    trial.run(x, to_device(scale), to_device(shift))
    mistakes = {
        "These are the old values: change x in place.": values,
        "The negative values are still there.": values * scale + shift,
        "That shifts first, and then scales.": np.maximum((values + shift) * scale, 0),
    }
    trial.expect(host_values(x), np.maximum(values * scale + shift, 0), "x", mistakes)
    trial.expect_transfers(at_most=0)
    trial.expect_memory(at_most=values.nbytes + 50_000)


@exercise(trials=4)
def accumulate(trial: Trial) -> None:
    """Add each part's gradient to one total at once, weighted by that part's share of the pictures."""
    pictures, count = trial.array(trial.choose(20, 44, 32, 5), 10), 250_000  # A million bytes.
    sizes = []

    def gradient(part: Array) -> Array:
        sizes.append(len(part))
        xp = array_module(part)
        activations = xp.empty((len(part), count), np.float32)
        activations[0, :1] = 0
        forward(activations[0, :1])
        result = xp.empty(count, np.float32)
        result[...] = part.mean()
        return result

    found = fetch_result(trial, trial.run(gradient, to_device(pictures)))
    means = [pictures[at : at + 8].mean() for at in range(0, len(pictures), 8)]
    mistakes = {
        "That is the sum of the parts' gradients, and each of those is a mean.": np.full(count, sum(means)),
        "That gives the smaller last part as much weight as the others.": np.full(count, np.mean(means)),
    }
    trial.expect(found, np.full(count, pictures.mean()), mistakes=mistakes)
    trial.require(sum(sizes) >= len(pictures), f"gradient saw {sum(sizes)} of the {len(pictures)} pictures.")
    trial.expect_transfers(at_most=0)
    trial.expect_memory(at_most=11_500_000)
    trial.expect_time(at_most=(len(means) + 0.9) * LAYER_SECONDS)


def _chain(inputs: list[np.ndarray], gradient: np.ndarray) -> np.ndarray:
    """The gradient after ``backward`` with each of these inputs in turn."""
    for values in inputs:
        gradient = np.roll(gradient, -1) * (1 + STEP * np.cos(values))
    return gradient


@exercise(trials=3)
def backprop(trial: Trial) -> None:
    """Keep the input of every √depth-th layer. Then go through the stretches from the last, recomputing each."""
    depth = trial.choose(16, 25, 36)
    values, start = trial.array(2, 25_000)
    inputs = [values]
    for _ in range(depth):
        inputs.append(np.roll(inputs[-1] + STEP * np.sin(inputs[-1]), 1))
    found = fetch_result(trial, trial.run(to_device(values), to_device(start), depth))
    mistakes = {
        "That gives backward each layer's output, and it needs the input.": _chain(inputs[:0:-1], start),
        "That goes from the first layer to the last.": _chain(inputs[:-1], start),
    }
    require_launches(trial, "backward", depth)
    trial.expect(found, _chain(inputs[-2::-1], start), mistakes=mistakes)
    trial.expect_transfers(at_most=0)
    trial.expect_memory(at_most=(2 * math.isqrt(depth) + 4) * values.nbytes)
    trial.expect_time(at_most=(4 * depth + 0.1) * LAYER_SECONDS)
