"""The layers' kernels: what a trace says of them, and that it is true."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import caffeviz
from caffeviz import TRAIN, add_hook, record
from caffeviz.net import kernels, register_layer
from caffeviz.net.layer import _REGISTRY
from caffeviz.net.layers.activations import ReLU
from tests.net.cases import FORCE, NETS, UNFORCED, conv, pool
from tests.net.helpers import build, dense, inputs, layer, randomise

CASES = NETS | UNFORCED


@pytest.fixture(autouse=True)
def _gpu_mode():
    caffeviz.set_mode_gpu()


def results(text):
    caffeviz.set_random_seed(0)
    net = randomise(build(FORCE, text, phase=TRAIN))
    net.forward()
    for name in net.outputs:
        net.blobs[name].mutable_cpu_diff()[...] = 1
    net.backward()
    blobs = [*net.blobs.values(), *(blob for blob, _ in net.learnable)]
    return [values for blob in blobs for values in (blob.cpu_data(), blob.cpu_diff())]


def names(trace, pass_name):
    return [each.name for each in trace.kernels if each.side == "gpu" and each.pass_name == pass_name]


def test_a_small_classifier_launches_caffes_kernels():
    net = build(
        FORCE,
        inputs(x=(1, 2, 6, 6), label=(1,)),
        conv("kernel_size: 3"),
        layer("Pooling", "y", "p", "pooling_param { kernel_size: 2 stride: 2 }"),
        layer("ReLU", "p", "p"),
        dense("p", "scores"),
        layer("SoftmaxWithLoss", "scores label", "loss"),
        phase=TRAIN,
    )
    with record() as trace:
        net.forward_backward()
    assert names(trace, "forward") == ["im2col", "pool", "relu", "softmax", "log_loss"]
    assert names(trace, "backward") == [
        "log_loss_gradient",
        "relu_gradient",
        "add_to_maxima",
        "im2col",
        "col2im",
    ]
    im2col = next(each for each in trace.kernels if each.name == "im2col")
    assert str(im2col) == "im2col on the device reads x.data and writes col_buffer.data"
    assert [operand.nbytes for operand in im2col.operands] == [4 * 2 * 36, 4 * 2 * 9 * 16]
    backward = [
        each.name for each in trace.events if each.kind in ("call", "kernel") and each.pass_name == "backward"
    ]
    assert backward[:3] == [
        "log_loss_gradient",
        "array code",
        "caffe_gpu_scal",
    ]  # The host reads the loss's weight.
    assert not trace.findings()


def test_an_output_that_is_not_wanted_is_no_operand():
    net = build(inputs(x=(1, 1, 8, 8)), pool("kernel_size: 8"))
    with record() as trace:
        net.forward()
    assert [operand.arg for operand in trace.kernels[-1].operands] == ["planes", "col", "result"]


@pytest.mark.parametrize("name", CASES)
def test_bodies_keep_to_what_cupy_allows(name, simulated, monkeypatch):
    """Given simulated arrays in place of raw ones, a body is refused whatever CuPy would refuse."""
    expected = results(CASES[name])
    monkeypatch.setattr(kernels, "raw_of", lambda array: array)
    for found, wanted in zip(results(CASES[name]), expected, strict=True):
        assert_array_equal(found, wanted)


@pytest.mark.parametrize("name", CASES)
def test_a_kernel_leaves_its_inputs_alone_and_declares_every_array(name, simulated, monkeypatch):
    def checked(work, args, kernel_name, used, stream):
        declared = [id(raw) for _, raw in used]
        assert [id(arg) for arg in args if isinstance(arg, np.ndarray)] == declared, kernel_name
        outputs = [raw for use, raw in used if use.writes]
        kept = [
            (raw, raw.copy()) for _, raw in used if not any(np.may_share_memory(raw, out) for out in outputs)
        ]
        work(*args)
        for raw, before in kept:
            assert_array_equal(raw, before, kernel_name)

    monkeypatch.setattr(kernels, "report_kernel", checked)
    with record(light=True):
        results(CASES[name])


def this_line():
    return sys._getframe(1).f_lineno


def test_events_within_a_users_layer_have_its_own_lines(monkeypatch):
    monkeypatch.setattr("caffeviz.net.layer._REGISTRY", dict(_REGISTRY))
    lines = []

    @register_layer("Peeking")
    class Peeking(ReLU):
        def forward(self, bottom, top):
            super().forward(bottom, top)
            lines.append((top[0].cpu_data(), this_line())[1])

    net = build(inputs(x=(2, 2)), layer("Peeking"), layer("ReLU", "y", "z"))
    with record() as trace:
        lines.append((net.forward(), this_line())[1])
    own, outer = lines
    assert [copy.line for copy in trace.copies if copy.layer == "peeking"] == [own]
    assert {event.line for event in trace.events if event.layer == "relu"} == {outer}


def test_what_a_hook_does_within_a_layer_has_the_hooks_line():
    net, other, lines = build(inputs(x=(2, 2)), layer("ReLU")), caffeviz.Blob(1, name="other"), []

    def hook(event):
        if event.kind == "kernel":
            lines.append((other.cpu_data(), this_line())[1])

    with record() as trace, add_hook(hook):
        net.forward()
    assert [access.line for access in trace.accesses if access.blob == "other"] == lines != []


def test_a_method_put_in_a_built_in_layers_place_has_its_own_lines():
    net, lines = build(inputs(x=(2, 2)), layer("ReLU")), []
    net.layers[-1].forward = lambda bottom, top: lines.append((top[0].gpu_data(), this_line())[1])
    with record() as trace:
        net.forward()
    assert [access.line for access in trace.accesses if access.layer == "relu"] == lines != []


def test_a_layers_array_code_on_the_host_names_what_no_call_explains():
    caffeviz.set_mode_cpu()
    net = build(inputs(x=(1, 1, 4, 4)), conv("kernel_size: 3"), layer("ReLU", "y", "y"), dense("y", "z"))
    with record() as trace:
        net.forward()
    assert [str(each).partition("host ")[2] for each in trace.kernels] == [
        "reads x.data and writes col_buffer.data",
        "reads y.data and writes y.data",
    ]
