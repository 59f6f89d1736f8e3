"""Lesson 01, the four states, and lesson 04, sync bugs."""

import numpy as np

from caffeviz.course.checking import exercise
from caffeviz.course.trial import Trial
from caffeviz.device import Stream, device_of, host_values
from caffeviz.syncedmem import HEAD_AT_CPU, HEAD_AT_GPU, SYNCED, SyncedHead
from caffeviz.trace import record
from caffeviz.trace.events import Synchronize
from caffeviz.util.arrays import raw_of

FILLED = (HEAD_AT_CPU, HEAD_AT_GPU, SYNCED)


@exercise
def spread(trial: Trial) -> None:
    """You only read. Which accessor leaves the device's copy current?"""
    values, head = trial.array(*trial.sizes(2)), trial.choose(*FILLED)
    blob = trial.blob("blob", values, head)
    trial.expect(trial.run(blob), np.ptp(values))
    trial.expect_head(blob, head, SYNCED)
    stale = int(head is HEAD_AT_GPU)
    trial.expect_transfers(at_most=stale, scalars=stale)  # The values, or else their two extremes.


@exercise
def make_synced(trial: Trial) -> None:
    """A const accessor brings its own side up to date, and costs nothing if it is so already."""
    values, head = trial.array(*trial.sizes(1)), trial.choose(*FILLED, SyncedHead.UNINITIALIZED)
    blob = trial.blob("blob", values, head)
    trial.run(blob)
    trial.expect_head(blob, SYNCED)
    trial.expect_transfers(at_most=int(head is not SYNCED))


@exercise
def add_one(trial: Trial) -> None:
    """Look at blob.data_memory.head, then take the mutable accessor of a side that is current."""
    values = trial.array(*trial.sizes(1))
    blob = trial.blob("blob", values, trial.choose(*FILLED))
    trial.run(blob)
    trial.expect_blob(blob, values + 1, mistakes={"These are the old values.": values})
    trial.expect_transfers(at_most=0)


@exercise(trials=16)
def next_state(trial: Trial) -> None:
    """A copy is made only when the other side alone is current. A mutable accessor always takes the head."""
    head, side, mutable = trial.choose(*SyncedHead), trial.choose("cpu", "gpu"), trial.choose(False, True)
    blob = trial.blob("blob", trial.array(3), head)
    with record() as truth:
        getattr(blob, f"{'mutable_' * mutable}{side}_data")()
    result = trial.run(head, side, mutable)
    trial.require(not trial.trace.accesses, "Work it out from the arguments, without a real blob.")
    wanted = (blob.data_memory.head, bool(truth.copies))
    trial.expect(result, wanted, mistakes={"The head comes first.": wanted[::-1]})


@exercise
def train_and_log(trial: Trial) -> None:
    """weights.data is mutable_cpu_data(). Or do the values need to come to the host at all?"""
    (count,), (steps,) = trial.sizes(1), trial.sizes(1, 3, 6)
    values, diff = trial.array(count), trial.array(count)
    weights = trial.blob("weights", values, HEAD_AT_GPU, diff)
    log = trial.run(weights, steps)
    if isinstance(log, list):  # Numbers that were left on the device are as good.
        log = [host_values(entry) if device_of(entry) else entry for entry in log]
    trial.expect_blob(weights, values - steps * diff)
    trial.expect(log, [float(np.abs(values - step * diff).sum()) for step in range(1, steps + 1)], "The log")
    trial.expect_transfers(at_most=0, scalars=steps)


@exercise
def halve_and_squash(trial: Trial) -> None:
    """np.tanh runs on the side where its array is. So which accessor should give it the array?"""
    values, (steps,) = trial.array(*trial.sizes(1, 5, 9)), trial.sizes(1, 3, 6)
    blob = trial.blob("blob", values)
    result = trial.run(blob, steps)
    halved = {"It was only halved: the result of tanh never went into the blob.": values / 2**steps}
    for _ in range(steps):
        values = np.tanh(values * 0.5)
    trial.expect_blob(blob, values, mistakes=halved)
    trial.expect(result, values)
    trial.expect_calls("caffe_gpu_scal", steps)
    trial.expect_transfers(at_most=2)


@exercise
def batch_sums(trial: Trial) -> None:
    """Only a call of a mutable accessor tells the blob that the device's copy is out of date."""
    batches = trial.array(trial.choose(3, 5, 2), *trial.sizes(1, 3, 6))
    blob = trial.blob("blob", batches[0], SyncedHead.UNINITIALIZED)
    sums = np.abs(batches).sum(axis=1)
    stale = {"The device saw only the first batch.": np.full_like(sums, sums[0])}
    trial.expect(trial.run(blob, batches), sums, mistakes=stale)
    trial.expect_calls("caffe_gpu_asum", len(batches))
    trial.expect_transfers(at_most=len(batches))


@exercise
def watch_doubling(trial: Trial) -> None:
    """An array from cpu_data() is a window on the host's copy, and only another accessor call refreshes that."""
    values, steps = trial.array(*trial.sizes(1)), trial.choose(3, 2, 5)
    blob = trial.blob("blob", values, SYNCED)
    stale = {"That is a stale read: the host's copy was never refreshed.": [values[0]] * steps}
    seen = trial.run(blob, steps)
    trial.expect(seen, [float(values[0]) * 2**step for step in range(1, steps + 1)], mistakes=stale)
    trial.expect_blob(blob, values * 2**steps)
    trial.expect_calls("caffe_gpu_scal", steps)
    trial.expect_transfers(at_most=steps)


@exercise
def clear_diff(trial: Trial) -> None:
    """Write on the side where the diff's own head is: blob.diff_memory.head."""
    values = trial.array(*trial.sizes(2))
    blob = trial.blob("blob", values, trial.choose(*FILLED), trial.array(*values.shape))
    trial.choose(blob.mutable_gpu_diff, blob.mutable_cpu_diff, blob.cpu_diff)()
    trial.run(blob)
    trial.expect_blob(blob, np.zeros_like(values), diff=True)
    trial.expect_transfers(at_most=0)


@exercise
def prefetch(trial: Trial) -> None:
    """Fill, push, let the host work, and only then wait."""
    batch, stream = trial.array(*trial.sizes(2)), Stream()
    blob = trial.blob("blob", batch, SyncedHead.UNINITIALIZED)
    overlapped = []

    def pushes() -> int:
        return sum(access.action == "push" for access in trial.trace.accesses)

    def in_flight() -> bool:
        waits = [event for event in trial.trace.events if isinstance(event, Synchronize)]
        return pushes() > sum(len(wait.landed) for wait in waits)

    def other_work() -> None:
        overlapped.append(in_flight())

    result = trial.run(blob, batch.copy(), stream, other_work)  # A copy, so that set_cpu_data may adopt it.
    trial.require(len(overlapped) == 1, f"other_work() ran {len(overlapped)} times, and should run once.")
    trial.require(pushes(), "Nothing was pushed: async_gpu_push was never called.")
    trial.require(blob.data_memory.head.is_current("gpu"), "The blob that you were given was never pushed.")
    on_stream = all(copy.stream == stream.id for copy in trial.trace.copies if not copy.blocking)
    trial.require(on_stream, "The push should be on the stream that you were given.")
    trial.require(overlapped[0], "other_work() should run while the push is under way, and before the wait.")
    trial.require(not in_flight(), "The host never waited for the push.")
    trial.expect_blob(blob, batch)
    is_blobs = device_of(result) and np.shares_memory(raw_of(result), raw_of(blob.peek("gpu")))
    trial.require(is_blobs, "The result should be the blob's device array.")
    trial.expect(host_values(result), batch, "The device array")
    trial.expect_transfers(at_most=1)
