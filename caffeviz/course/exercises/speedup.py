"""Assignment 2: one training script, made faster in three stages. Times are modelled on a T4."""

import numpy as np

from caffeviz.course.checking import exercise
from caffeviz.course.exercises.timing import require_launches, require_two_buffers
from caffeviz.course.standins import Loader
from caffeviz.course.trial import Trial
from caffeviz.syncedmem import HEAD_AT_GPU
from caffeviz.trace.events import Copy

_RATE = 0.01


def _trained(loader: Loader, weights: np.ndarray) -> tuple[np.ndarray, list[float]]:
    pictures, targets, losses = np.empty((64, 112, 112), np.float32), np.empty((64, 10), np.float32), []
    for step in range(loader.steps):
        loader.read(step, pictures, targets)
        features = pictures[:, ::4, ::4].reshape(64, -1)
        errors = features @ weights.T - targets
        losses.append(float(np.square(errors).sum() / 64))
        weights = weights - _RATE / 64 * errors.T @ features
    return weights, losses


def _examine(trial: Trial, seconds: float) -> None:
    loader, start = Loader(int(trial.rng.integers(2**31))), trial.array(10, 784) / 1024
    wanted, losses = _trained(loader, start)
    weights = trial.blob("weights", start, HEAD_AT_GPU)
    trial.expect(trial.run(loader, weights), losses, "The list of losses")
    trial.expect_blob(weights, wanted)
    require_launches(trial, "backbone", loader.steps)
    for index, event in enumerate(trial.trace.events):
        # The model prices no numpy code, so without this rule the host would compute for nothing.
        if isinstance(event, Copy) and event.direction == "d2h" and event.nbytes > 8 * loader.steps:
            trial.fail(
                f"Only the losses may come to the host, but line {event.line} fetches more: {event}.", index
            )
    trial.expect_time(at_most=seconds)


@exercise(trials=2)
def first_speedup(trial: Trial) -> None:
    """Follow the findings. Device arrays have numpy's operators, and a blob can update itself."""
    _examine(trial, 0.06)
    trial.parts.discard("values")  # The slow script has the right values too, so they alone earn nothing.


@exercise(trials=2)
def second_speedup(trial: Trial) -> None:
    """Which row of the timeline is full? One matrix product does the work of a loop over the pictures."""
    _examine(trial, 0.024)
    trial.parts.discard("values")


@exercise(trials=2)
def third_speedup(trial: Trial) -> None:
    """Pinned memory, a second stream, and an event before each use and each refill of a buffer."""
    _examine(trial, 0.0198)
    require_two_buffers(trial, 64 * 112 * 112 * 4)
    trial.parts.discard("values")
