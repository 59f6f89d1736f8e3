"""The exercises on time: other right answers pass, and mistakes fail with their cause."""

import numpy as np
import pytest

import caffeviz
from caffeviz import record, to_device
from caffeviz.course import judge
from caffeviz.course.samples import fashion_arrays
from caffeviz.course.standins import host_clock, network, sample_lenet
from tests.course.helpers import ANSWERS, define

OTHER_ANSWERS = {
    "time_it": """
def time_it(work, clock):
    stream = caffeviz.current_stream()
    stream.record().synchronize()
    start = clock()
    work()
    to_device(np.zeros(1)).item()
    return clock() - start
""",
    "log_losses": """
def log_losses(prepare, steps):
    log = to_device(np.zeros(steps, np.float32))
    for step in range(steps):
        log[step] = network(prepare(step))
    return log.tolist()
""",
    "first_below": """
def first_below(prepare, limit):
    loss = None
    for step in range(1000):
        batch = prepare(step)
        if loss is not None and float(loss) < limit:
            return step - 1
        loss = network(batch)
""",
    "centre_rows": """
def centre_rows(x):
    x[...] = (x.T - x.sum(1) / x.shape[1]).T
""",
    "send_ahead": """
def send_ahead(batch, other_work):
    caffeviz.set_mode_gpu()
    blob = caffeviz.Blob.from_array(batch)
    blob.data_memory.async_gpu_push(current_stream())
    other_work()
    caffeviz.synchronize()
    return blob.gpu_data()
""",
    "bring_back": """
def bring_back(generate, outputs):
    streams = [Stream() for _ in outputs]
    for step, stream in enumerate(streams):
        with stream:
            to_host(generate(step), stream=stream, out=outputs[step])
    caffeviz.synchronize()
""",
    "pipeline": """
def pipeline(read, steps, staging, slots):
    copying, done, losses = Stream(), [], []
    for step in range(steps):
        read(step, staging[0])
        if step >= 2:
            done[step - 2].synchronize()
        x = to_device(staging[0], stream=copying, out=slots[step % 2])
        copying.synchronize()
        losses.append(network(x))
        done.append(current_stream().record())
    return [float(loss) for loss in losses]
""",
}

MISTAKES = [  # The exercise, text of its solution, what a student writes, and words of the verdict.
    ("time_it", "synchronize()  #", "#", "queued before yours"),
    ("time_it", "synchronize()", "pass", "time to launch the work"),
    ("time_it", "work()\n", "work(), work()\n", "called work() 2 times"),
    ("log_losses", "network(prepare(step))", "np.float32(network(prepare(step)).item())", "again and again"),
    ("log_losses", "[loss.item() for loss in losses]", "losses", "still in device memory"),
    ("log_losses", "network(prepare(step))", "prepare(step).mean()", "called network 0 times"),
    ("first_below", "network(upcoming)", "network(upcoming).item()", "again and again"),
    ("first_below", "return step", "return step + 1", "count from 0"),
    ("centre_rows", "x -= x.mean(axis=1, keepdims=True)", "for row in x: row -= row.mean()", "would do"),
    ("first_below", "loss < limit", "False", "there is no batch"),
    ("centre_rows", "x -=", "x = x -", "in place"),
    ("centre_rows", "axis=1", "axis=0", "each column's mean"),
    ("send_ahead", "pinned(batch)", "batch", "pageable host memory"),
    ("send_ahead", "stream.synchronize()", "pass", "nothing waited for it"),
    ("send_ahead", ", stream=stream", "", "in to_device"),
    ("bring_back", "stream = Stream()", "stream = current_stream()", "would do"),
    ("bring_back", "stream.wait_event(current_stream().record())", "pass", "on another stream"),
    (
        "bring_back",
        "to_host(result, stream=stream, out=output)",
        "outputs[step] = to_host(result, stream=stream)",
        "out=",
    ),
    ("bring_back", "stream.synchronize()", "pass", "nothing waited for it"),
    ("pipeline", "sent[turn].synchronize()", "pass", "written on the host"),
    ("pipeline", "uploads.wait_event(used[turn])", "pass", "may still be reading it"),
    ("pipeline", "kernels.wait_event(sent[turn])", "pass", "may still be writing it"),
    ("pipeline", "Stream(), current", "current_stream(), current", "would do"),
    ("pipeline", "to_device(staging[turn],", "to_device(pinned(staging[turn]),", "not those of staging"),
    (
        "pipeline",
        "losses = []",
        "losses, staging = [], [pinned(each) for each in staging]",
        "not those of staging",
    ),
    ("pipeline", "losses = []", "losses, slots = [], [each.copy() for each in slots]", "not those of slots"),
]


@pytest.mark.parametrize("name", OTHER_ANSWERS)
def test_a_right_answer_in_another_style_passes(name):
    verdict = judge(define(name, OTHER_ANSWERS[name]), seed=1)
    assert verdict, verdict.message


@pytest.mark.parametrize("name", OTHER_ANSWERS)
def test_nonsense_fails_without_a_traceback(name):
    for result in [None, 0, "text", [], [[1], [1, 2]], np.full(2, np.nan), caffeviz.Blob(2), to_device([1])]:
        assert judge(lambda *_, result=result: result, name, seed=1).status == "failed", result


@pytest.mark.parametrize(("name", "right", "wrong", "words"), MISTAKES)
def test_a_mistake_fails_with_its_cause(name, right, wrong, words):
    source = ANSWERS[name][1]
    assert right in source
    verdict = judge(define(name, source.replace(right, wrong)), seed=1)
    assert verdict.status == "failed"
    assert words in verdict.message.partition("Hint: ")[0]


def test_the_network_is_one_launch_of_two_milliseconds():
    batch = to_device(np.arange(6, dtype=np.float32).reshape(2, 3))
    with record() as trace:
        loss = network(batch)
        assert host_clock(trace) == pytest.approx(30e-6)
        assert loss.item() == 2.5
    assert trace.timeline("T4").busy("compute") == pytest.approx(0.002)
    assert trace.timeline("H100").busy("compute") < 0.0003
    assert host_clock(trace) == pytest.approx(trace.timeline("T4").seconds)
    with pytest.raises(TypeError, match="to_device"):
        network(np.ones(3, np.float32))


def test_the_sample_lenet_prefetches_the_sample_in_order():
    caffeviz.set_mode_gpu()
    lenet, images = sample_lenet(3), fashion_arrays("test")[0]
    for start in (0, 3):
        with record() as trace:
            lenet.forward_loss()
        np.testing.assert_array_equal(lenet.blobs["data"].cpu_data() * 256, images[start : start + 3])
    assert [(copy.cause, copy.pinned) for copy in trace.copies] == [("async_gpu_push", True)]
