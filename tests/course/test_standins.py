"""The stand-ins of the lessons on time and memory compute what they say, at the price that they say."""

import numpy as np
import pytest

import caffeviz
from caffeviz import record, to_device, to_host
from caffeviz.course.deep import backward, forward
from caffeviz.course.samples import fashion_arrays
from caffeviz.course.standins import host_clock, network, sample_lenet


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


def test_backward_is_the_gradient_of_forward_at_twice_its_price():
    x, dy, nudge = to_device(np.random.default_rng(0).standard_normal((3, 5)))
    with record() as trace:
        y, dx = forward(x), backward(x, dy)
    change = to_host((forward(x + 1e-6 * nudge) - y) @ dy) / 1e-6
    assert change == pytest.approx(to_host(dx @ nudge), rel=1e-4)
    one, two = (span.flops for span in trace.timeline("T4").spans if span.lane == "compute")
    assert two / one == pytest.approx(2, rel=0.01)
    with pytest.raises(TypeError, match="needs device arrays"):
        forward(np.ones(3, np.float32))
