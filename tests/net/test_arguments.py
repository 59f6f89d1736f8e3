"""What forward and backward make of the arrays and diffs that they are given."""

import numpy as np
import pytest

from caffeviz import record
from tests.net.helpers import build, dense, inputs, layer, randomise

X = inputs(x=(2, 3))
LOSS = inputs(x=(2, 3), t=(2, 3)) + dense("x", "a") + layer("EuclideanLoss", "a t", "loss")


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        ((6, 8, 3), r"transpose\(2, 0, 1\) it$"),
        ((1, 6, 8, 3), r"transpose\(0, 3, 1, 2\) it$"),
        ((5, 6, 8, 3), r"transpose\(0, 3, 1, 2\) it, and call .*reshape\(5, 3, 6, 8\)"),
        ((48, 64, 3), r"transpose\(2, 0, 1\) it, and resize it or call .*reshape\(1, 3, 48, 64\)"),
        ((6, 8, 4), r"transpose\(2, 0, 1\) it, and give it 3 channel.*not 4$"),
        ((6, 8), r"; give it 3 channel.*not 1$"),
        ((3, 9, 9), r"; resize it or call .*reshape\(1, 3, 9, 9\)"),
    ],
)
def test_advice_leads_to_an_array_that_fits(given, advice):
    with pytest.raises(ValueError, match=advice):
        build(inputs(x=(1, 3, 6, 8))).forward(x=np.ones(given))


def test_masked_values_are_refused():
    net, values = build("force_backward: true", X, dense("x", "y")), np.ma.masked_less([[1, 2, -9]] * 2, 0)
    with pytest.raises(ValueError, match="masked"):
        net.forward(x=values)
    with pytest.raises(ValueError, match="masked"):
        net.backward(y=values)
    assert not net.blobs["x"].data.any() and not net.blobs["y"].diff.any()


@pytest.mark.parametrize(
    ("text", "blob", "start"),
    [
        (X + dense("x", "a") + dense("a", "b"), "b", None),
        (X + dense("x", "a") + dense("a", "b"), "a", "a"),
        (X + dense("x", "a") + layer("Sigmoid", "a", "a"), "a", None),
        (LOSS + dense("a", "side"), "side", None),
    ],
)
def test_a_diff_that_would_be_ignored_is_refused(text, blob, start, mode):
    for force in False, True:
        net = randomise(build(f"force_backward: {force}", text))
        net.forward()
        net.backward(start=start)  # No diff is waiting yet.
        net.blobs[blob].diff[...] = 1
        if force:
            assert net.backward(start=start)["x"].any()
        else:
            with pytest.raises(ValueError, match=f"diff of '{blob}'.*force_backward"):
                net.backward(start=start)


def test_a_gradient_that_nothing_computes_is_refused():
    net = randomise(build(LOSS))
    net.forward()
    assert net.backward(["a"])["a"].any()
    with pytest.raises(ValueError, match=r"no gradient reaches 'x'.*force_backward"):
        net.backward(["x"])
    with pytest.raises(ValueError, match=r"'loss'.*force_backward"):
        build(inputs(x=(2, 3), t=(2, 3)), layer("EuclideanLoss", "x t", "loss")).backward()


def test_looking_for_a_waiting_diff_adds_no_event(mode):
    net = build(X, dense("x", "y"))
    net.blobs["y"].mutable_gpu_diff()[...] = 1
    with record() as trace, pytest.raises(ValueError, match="force_backward"):
        net.backward()
    assert not trace.copies and not trace.transitions and not trace.calls


def test_a_diff_that_a_layer_left_behind_is_not_taken_for_one_set_by_hand():
    text = inputs(x=(2, 3), t=(2, 3)) + dense("x", "a") + layer("TanH", "t", "u")
    net = randomise(build(text, layer("EuclideanLoss", "a u", "loss")))
    net.forward()
    net.blobs["u"].diff[...] = 1  # As a Python loss does that disregards propagate_down.
    assert net.backward(["a"])["a"].any()
