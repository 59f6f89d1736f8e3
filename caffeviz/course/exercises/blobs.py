"""Lesson 02, shapes, and lesson 03, data, diff and sharing."""

import math

import numpy as np

from caffeviz.blob import Blob
from caffeviz.course.checking import exercise
from caffeviz.course.exercises.memory import FILLED
from caffeviz.course.trial import Trial
from caffeviz.device import set_mode_gpu
from caffeviz.syncedmem import HEAD_AT_GPU, UNINITIALIZED


def _shape_and_index(trial: Trial) -> tuple[tuple[int, ...], tuple[int, ...]]:
    shape = tuple(trial.sizes(trial.choose(4, 2, 3, 5), 2, 9))
    return shape, tuple(int(trial.rng.integers(1, size)) for size in shape)


def _returned_blob(trial: Trial, given: Blob) -> Blob:
    result = trial.run(given)
    trial.require(isinstance(result, Blob) and result is not given, "The result should be a new Blob.")
    return result


@exercise
def flat_offset(trial: Trial) -> None:
    """Go through the axes from the left: multiply what you have by the axis's size, then add its index."""
    shape, index = _shape_and_index(trial)
    mistakes = {"That is column-major order.": np.ravel_multi_index(index, shape, order="F")}
    trial.expect(trial.run(shape, index), int(np.ravel_multi_index(index, shape)), mistakes=mistakes)


@exercise
def index_of(trial: Trial) -> None:
    """The last axis changes fastest, so divmod by the last size first."""
    shape, index = _shape_and_index(trial)
    result = trial.run(shape, int(np.ravel_multi_index(index, shape)))
    trial.expect(result, index, mistakes={"The right numbers, in reverse.": index[::-1]})


@exercise
def reserve(trial: Trial) -> None:
    """Capacity follows the largest count so far. The largest count need not have the largest first axis."""
    shapes = [(2, *trial.sizes(2, 3, 5)), (7, 2), (3, *trial.sizes(2, 6, 9)), tuple(trial.sizes(1))]
    shapes[1:] = [shapes[i] for i in trial.rng.permutation([1, 2, 3])]
    blob = trial.run(shapes)
    trial.require(isinstance(blob, Blob), "The result should be a Blob.")
    trial.expect(blob.shape, shapes[0], "The blob's shape")
    first = {"That is room for the first shape only.": math.prod(shapes[0])}
    trial.expect(blob.capacity, max(map(math.prod, shapes)), "The blob's capacity", first)


@exercise
def collect(trial: Trial) -> None:
    """An accessor gives a view of the blob's memory, not a copy of it."""
    outputs = trial.array(*trial.sizes(2, 3, 6))
    blob, pending = trial.blob("blob", outputs[0], UNINITIALIZED), iter(outputs)

    def compute() -> None:
        blob.mutable_cpu_data()[...] = next(pending, 0)

    views = {"They are all views of one buffer.": np.broadcast_to(outputs[-1], outputs.shape)}
    trial.expect(trial.run(blob, compute, len(outputs)), outputs, mistakes=views)
    trial.expect_transfers(at_most=0)


@exercise
def sgd_step(trial: Trial) -> None:
    """update() has no learning rate, so the rate goes into the diff first."""
    shape = trial.sizes(2)
    values, gradient, rate = trial.array(*shape), trial.array(*shape), trial.sizes(1, 2, 9)[0] / 10
    weights = trial.blob("weights", values, trial.choose(*FILLED), gradient)
    decay = trial.choose(0.5, 0.1)
    trial.run(weights, rate, decay)
    shrink, step = 1 - rate * decay, rate * gradient
    mistakes = {
        "That step goes uphill.": shrink * values + step,
        "The decay is missing.": values - step,
        "The decay should come before the step.": shrink * (values - step),
    }
    trial.expect_blob(weights, shrink * values - step, mistakes=mistakes)
    trial.release(weights, diff=True)
    trial.expect_transfers(at_most=0)


@exercise
def clip_gradients(trial: Trial) -> None:
    """There is one norm for all the blobs together, and a gradient within the limit stays as it is."""
    gradients, share = [trial.array(size) for size in trial.sizes(3)], trial.choose(0.125, 0.5, 2.0)
    blobs = [
        trial.blob(f"w{i}", trial.array(len(diff)), FILLED[trial.rng.integers(3)], diff)
        for i, diff in enumerate(gradients)
    ]
    norm = math.hypot(*np.concatenate(gradients))
    limit = round(norm * share, 1)
    trial.run(blobs, limit)
    for blob, diff in zip(blobs, gradients, strict=True):
        mistakes = {
            "It was scaled up, though the length is within the limit.": diff * limit / norm,
            "It is unchanged, though the length is above the limit.": diff,
            "Each blob was clipped by its own length.": diff * min(1, limit / math.hypot(*diff)),
            "The length is the root of the sum of squares.": diff * min(1, limit / norm**2),
        }
        trial.expect_blob(blob, diff * min(1, limit / norm), diff=True, mistakes=mistakes)
    trial.expect_transfers(at_most=0, scalars=len(blobs))


@exercise
def flatten(trial: Trial) -> None:
    """Give the new blob its shape first, then share. Gradients need a way back too."""
    values = trial.array(*trial.sizes(4, 2, 5))
    bottom = trial.blob("bottom", values, trial.choose(*FILLED))
    top = _returned_blob(trial, bottom)
    trial.expect_blob(top, values.reshape(len(values), -1))
    trial.require(top.data_memory is bottom.data_memory, "The data is a copy; it should be the same memory.")
    trial.require(top.diff_memory is bottom.diff_memory, "The data is shared, but the diff is not.")
    trial.expect_transfers(at_most=0)


@exercise
def backup(trial: Trial) -> None:
    """Sharing is no backup, and the way through numpy leads over the host."""
    set_mode_gpu()
    values = trial.array(*trial.sizes(2))
    weights = trial.blob("weights", values, HEAD_AT_GPU)
    saved = _returned_blob(trial, weights)
    trial.expect_blob(saved, values)
    trial.require(
        saved.data_memory is not weights.data_memory, "The next update would change the backup too."
    )
    trial.expect_transfers(at_most=0)
