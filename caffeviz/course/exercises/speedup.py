"""Assignment 2: one training script, made faster in three stages. Times are modelled on a T4."""

import numpy as np

from caffeviz.course.checking import exercise
from caffeviz.course.exercises.timing import require_launches, require_two_buffers
from caffeviz.course.standins import Loader, shifted_backbone
from caffeviz.course.trial import Trial
from caffeviz.syncedmem import HEAD_AT_GPU
from caffeviz.trace.events import Copy

_RATE = 0.01
_BATCH_BYTES = 64 * 112 * 112 * 4
_PRODUCT_FLOPS = 2 * 64 * 10 * 784  # Of the scores, and again of the gradient.


def _trained(loader: Loader, weights: np.ndarray, shift: int) -> tuple[np.ndarray, list[float]]:
    pictures, targets, losses = np.empty((64, 112, 112), np.float32), np.empty((64, 10), np.float32), []
    for step in range(loader.steps):
        loader.read(step, pictures, targets)
        features = np.roll(pictures[:, ::4, ::4].reshape(64, -1), shift, axis=1)
        errors = features @ weights.T - targets
        losses.append(float(np.square(errors).sum() / 64))
        weights = weights - _RATE / 64 * errors.T @ features
    return weights, losses


def _require_work_on_device(trial: Trial, steps: int) -> None:
    """The model prices no numpy code, so without these rules the host would work for nothing."""
    trace = trial.trace
    for index, event in enumerate(trace.events):
        if isinstance(event, Copy) and event.direction == "d2h" and event.nbytes > 8 * steps:
            trial.fail(
                f"Only the losses may come to the host, but line {event.line} fetches more: {event}.", index
            )
    uploaded = sum(copy.nbytes for copy in trace.copies if copy.direction == "h2d")
    trial.require(uploaded >= steps * _BATCH_BYTES, "Each batch of pictures must go to the device whole.")
    spans = [span for span in trace.timeline("T4").spans if span.lane == "compute"]
    flops = sum(span.flops for span in spans if span.name != "backbone")
    trial.require(
        flops >= steps * 1.5 * _PRODUCT_FLOPS, "The device must compute the scores and the gradient."
    )


def _examine(trial: Trial, seconds: float) -> None:
    loader, start = Loader(int(trial.rng.integers(2**31))), trial.array(10, 784) / 1024
    shift = int(trial.rng.integers(1, 784))
    wanted, losses = _trained(loader, start, shift)
    weights = trial.blob("weights", start, HEAD_AT_GPU)
    with shifted_backbone(shift):
        result = trial.run(loader, weights)
    imitated = {"The features must be those that backbone returns.": _trained(loader, start, 0)[1]}
    trial.expect(result, losses, "The list of losses", imitated)
    trial.expect_blob(weights, wanted)
    require_launches(trial, "backbone", loader.steps)
    _require_work_on_device(trial, loader.steps)
    trial.expect_time(at_most=seconds)


@exercise(trials=2)
def first_speedup(trial: Trial) -> None:
    """Each .data or .diff brings an array to the host. Device arrays have numpy's operators too."""
    _examine(trial, 0.06)
    trial.parts.discard("values")  # The slow script has the right values too, so they alone earn nothing.


@exercise(trials=2)
def second_speedup(trial: Trial) -> None:
    """Which row of the timeline is full? One matrix product does the work of a loop over the pictures."""
    _examine(trial, 0.024)
    trial.parts.discard("values")


@exercise(trials=2)
def third_speedup(trial: Trial) -> None:
    """A second stream for the copies, and an event before each use and each refill of a buffer."""
    _examine(trial, 0.0203)
    require_two_buffers(trial, "backbone", _BATCH_BYTES)
    trial.parts.discard("values")
