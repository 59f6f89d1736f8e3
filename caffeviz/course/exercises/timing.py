"""Lesson 11, the host does not wait, and lesson 12, hiding the copies. Times are modelled on a T4."""

import operator
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from caffeviz.analysis.cards import CALL_SECONDS, CARDS
from caffeviz.analysis.memory import Held, held_in, peak_among
from caffeviz.analysis.spans import Origin
from caffeviz.course.checking import exercise
from caffeviz.course.standins import NETWORK_SECONDS, host_clock, network
from caffeviz.course.trial import Trial
from caffeviz.device import device_of, host_values, host_work, pinned, to_device
from caffeviz.math import caffe_set
from caffeviz.trace import Trace
from caffeviz.trace.events import PLACE, SIDES, Call, Side, Work
from caffeviz.util.arrays import Array
from caffeviz.util.text import counted, duration

_BATCH = 1_000_000  # Values in a batch whose copy is worth hiding.
_COPY = CARDS["T4"].copy_seconds(4 * _BATCH)
_ROUND = NETWORK_SECONDS + 4 * CALL_SECONDS  # One network, and room for a few small calls beside it.


def require_launches(trial: Trial, name: str, times: int) -> None:
    """Unlike ``expect_calls``, this is a matter of being right: a stand-in is easy to imitate for less."""
    calls = sum(call.name == name for call in trial.trace.calls)
    trial.require(calls == times, f"It called {name} {counted(calls, 'time')}, where the task takes {times}.")


def carriers(trace: Trace, consumer: str, batch_bytes: int) -> set[int]:
    """The ids of the buffers that batches were read into, or went through on their way to the consumer."""
    route: dict[int, set[int]] = {}  # By buffer: where its latest contents came from, itself included.
    found: set[int] = set()
    for event in trace.events:
        if not isinstance(event, Work):
            continue
        large = [operand for operand in event.operands if operand.nbytes >= batch_bytes // 64]
        sources = {key for each in large if each.reads for key in route.get(each.buffer, {each.buffer})}
        targets = {each.buffer for each in large if each.writes}
        if isinstance(event, Call) and event.name == consumer:
            found |= sources
        elif all(operand.side == "cpu" for operand in large):  # The batch begins here.
            found, sources = found | targets, set()
        route |= {target: sources | {target} for target in targets}
    return found


def _most_held(trace: Trace, keys: set[int], side: Side) -> int:
    """The most bytes that these buffers take at once. A plain numpy array counts from its first use to its last."""
    lives: dict[int, Held] = {}
    for index, event in enumerate(trace.events):
        for operand in event.operands if isinstance(event, Work) else ():
            if (key := operand.buffer) in keys and operand.side == side:
                first = lives[key].first if key in lives else index
                lives[key] = Held("", trace.buffers[key].nbytes, "other", Origin(), first, index)
    lives |= {key: held for key, held in held_in(trace, side).items() if key in keys}
    return peak_among(list(lives.values()), side).nbytes


def require_two_buffers(trial: Trial, consumer: str, batch_bytes: int) -> None:
    """On each side, the arrays that the batches pass through must have room for no more than two at once."""
    keys = carriers(trial.trace, consumer, batch_bytes)
    for side, place in PLACE.items():
        room = _most_held(trial.trace, keys, side) // batch_bytes
        trial.require(
            room <= 2,
            f"The batches pass through arrays on the {place} with room for {room}, where 2 must do.",
        )


def _expect_losses(trial: Trial, found: Any, wanted: np.ndarray) -> None:
    late = {"The network read each batch before it had arrived.": np.zeros_like(wanted)}
    trial.expect(found, wanted.tolist(), "The list of losses", late)
    require_launches(trial, "network", len(wanted))


def _preparer(losses: np.ndarray) -> Callable[[int], Array]:
    """The ``prepare`` of lesson 11, whose batches have these losses."""
    batches = [to_device(np.full(4, loss)) for loss in losses]

    def prepare(step: int) -> Array:
        if step >= len(batches):
            raise IndexError(f"there is no batch {step}; the loop should have ended before it")
        host_work(NETWORK_SECONDS, "prepare")
        return batches[step]

    return prepare


@exercise(trials=6)
def time_it(trial: Trial) -> None:
    """The clock is the host's. Each time that you read it, the device should have nothing left to do."""
    earlier, launches = trial.choose(2, 0), trial.choose(3, 1, 4)
    batch, runs = to_device(trial.array(4)), []

    def work() -> None:
        runs.append([network(batch) for _ in range(launches)])

    def clock() -> float:
        return host_clock(trial.trace)

    def time_it(*arguments: Any) -> Any:
        for _ in range(earlier):
            network(batch)
        return trial.answer(*arguments)

    found, wanted = trial.run(work, clock, call=time_it), launches * NETWORK_SECONDS + CALL_SECONDS
    trial.require(len(runs) == 1, f"It called work() {counted(len(runs), 'time')}, and should call it once.")
    if not isinstance(found, Real):
        trial.expect(found, wanted)
    if not abs(found - wanted) <= 4 * CALL_SECONDS:  # Also for nan.
        mistakes = {
            "That is the time to launch the work, not to do it.": launches * CALL_SECONDS,
            "That includes work which was queued before yours.": (earlier + launches) * NETWORK_SECONDS,
            "That is the clock's last reading, not a difference.": wanted + earlier * NETWORK_SECONDS,
        }
        remark = next((text for text, seconds in mistakes.items() if abs(found - seconds) < 1e-4), "")
        message = f"It gives {found:.6g} seconds for work that takes {duration(wanted)}. {remark}"
        trial.fail(message.strip(), len(trial.trace.events) - 1)


@exercise(trials=6)
def log_losses(trial: Trial) -> None:
    """A loss can stay on the device until the loop is over."""
    losses = trial.array(trial.choose(5, 8, 3))
    _expect_losses(trial, trial.run(_preparer(losses), len(losses)), losses)
    trial.expect_time(at_most=(len(losses) + 1) * _ROUND)


@exercise(trials=6)
def first_below(trial: Trial) -> None:
    """The read has to stay in the loop. What could the host do between the launch and the read?"""
    wanted, limit = trial.choose(5, 0, 7), float(trial.array())
    losses = limit + np.abs(trial.array(wanted + 8))
    losses[[wanted, wanted + 3]] = limit - 1
    trial.expect(trial.run(_preparer(losses), limit), wanted, mistakes={"Steps count from 0.": wanted + 1})
    require_launches(trial, "network", wanted + 1)
    trial.expect_time(at_most=(wanted + 2) * _ROUND)


@exercise(trials=6)
def centre_rows(trial: Trial) -> None:
    """Each operation on a device array is one launch, whatever its size. mean takes axis and keepdims."""
    values = trial.array(trial.choose(20, 30), *trial.sizes(1))
    x = to_device(values)
    trial.run(x)
    mistakes = {
        "These are the old values: change x in place.": values,
        "That subtracts each column's mean.": values - values.mean(axis=0),
        "That subtracts the mean of the whole array.": values - values.mean(),
    }
    trial.expect(host_values(x), values - values.mean(axis=1, keepdims=True), "x", mistakes)
    trial.expect_transfers(at_most=0)
    trial.expect_time(at_most=0.0002)


@exercise(trials=3)
def send_ahead(trial: Trial) -> None:
    """A copy returns at once only if it has a stream and its host memory is pinned."""
    batch, runs = np.full(_BATCH, trial.array()), []

    def other_work() -> None:
        runs.append(True)
        host_work(0.001, "other work")

    result = trial.run(batch, other_work)
    trial.require(
        len(runs) == 1, f"It called other_work() {counted(len(runs), 'time')}, and should call it once."
    )
    trial.require(device_of(result), "The result should be a device array.")
    late = {"The copy has not arrived: nothing waited for it.": np.zeros_like(batch)}
    trial.expect(host_values(result), batch, "The device array", late)
    pinning = sum(span.seconds for span in trial.trace.timeline("T4").spans if span.name == "pinning")
    trial.expect_time(at_most=pinning + 0.001 + 4 * CALL_SECONDS)


@exercise(trials=3)
def bring_back(trial: Trial) -> None:
    """The copying stream must wait for each result, and the host for the last copy."""
    values = trial.array(trial.choose(5, 6, 4))
    start, steps = to_device(np.zeros(_BATCH, np.float32)), []
    outputs = [pinned(np.zeros(_BATCH, np.float32)) for _ in values]

    def generate(step: int) -> Array:
        steps.append(step)
        result = start + float(values[step])
        network(result[:1])
        return result

    given = list(outputs)
    trial.run(generate, given)
    is_same = len(given) == len(outputs) and all(map(operator.is_, given, outputs))
    trial.require(is_same, "It put other arrays into the list. Copy into those that are there, with out=.")
    trial.require(sorted(steps) == list(range(len(values))), f"It called generate for the steps {steps}.")
    for step, output in enumerate(outputs):
        late = "Its copy was never made, or has not arrived: nothing waited for it."
        trial.expect(output[::1000], np.full(1000, values[step]), f"outputs[{step}]", {late: np.zeros(1000)})
    trial.expect_time(at_most=len(values) * _ROUND + _COPY)


@exercise(trials=3)
def pipeline(trial: Trial) -> None:
    """A staging buffer is free once its copy has arrived. A slot is free once its network has run."""
    losses = trial.array(trial.choose(6, 7, 5))
    staging = [pinned(np.zeros(_BATCH, np.float32)) for _ in range(2)]
    slots = [to_device(buffer) for buffer in staging]

    def read(step: int, buffer: np.ndarray) -> None:
        host_work(0.00075, "read")
        caffe_set(_BATCH, float(losses[step]), buffer)  # As a math call, the write is seen if it races.

    _expect_losses(trial, trial.run(read, len(losses), staging, slots), losses)
    buffers = [trial.trace.buffers[key] for key in carriers(trial.trace, "network", 4 * _BATCH)]
    own = [buffer for buffer in buffers if buffer.origin != "older"]
    for side, given in zip(SIDES, ("staging", "slots"), strict=True):
        message = f"The batches pass through arrays on the {PLACE[side]} that are not those of {given}."
        trial.require(all(buffer.side != side for buffer in own), message)
    trial.expect_time(at_most=0.001 + _COPY + len(losses) * _ROUND)
