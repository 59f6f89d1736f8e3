"""profile_gemm on a trace."""

import pytest

import caffeviz
from caffeviz import Blob, profile_gemm, record
from caffeviz.profiling import Gemm
from caffeviz.trace import scope
from tests.profiling.helpers import masked, multiply


def two_layers(side, **options):
    with record(**options) as trace:
        for _ in range(3):
            with scope("conv1", "forward"):
                multiply(side, 4, 6, 5)
            with scope("卷积2", "forward"):
                multiply(side, 4, 6, 5)
        with scope("conv1", "backward"):
            multiply(side, 4, 5, 6, trans_b=True, beta=1.0, dtype="float64")
        multiply(side, 0, 2, 2)
    return trace


@pytest.mark.parametrize("light", [False, True])
def test_calls_are_grouped_by_shape_and_named_by_layer(light):
    trace = two_layers("cpu", light=light)
    profile = profile_gemm(trace)
    assert profile.shapes == (Gemm(4, 6, 5), Gemm(4, 5, 6, "NT", "float64", accumulate=True))
    assert [(use.place, use.calls) for use in profile.uses] == [
        ("conv1 forward", 3),
        ("卷积2 forward", 3),
        ("conv1 backward", 1),
    ]
    recorded = sum(call.seconds for call in trace.calls if call.layer == "卷积2")
    assert profile.cost(profile.uses[1]) == (pytest.approx(recorded), "measured")
    assert "7 calls of 2 shapes" in repr(profile)
    assert "conv1 backward" in repr(profile)


def test_calls_outside_a_net_are_named_by_line():
    with record() as trace:
        multiply("cpu", 2, 2, 2)
    assert profile_gemm(trace).uses[0].place == f"line {trace.calls[0].line}"


def test_simulated_calls_are_priced_by_the_model(simulated):
    trace = two_layers("gpu")
    profile = profile_gemm(trace)
    assert all(use.seconds is None for use in profile.uses)
    each = profile.select(side="gpu")[0].seconds()
    assert profile.cost(profile.uses[0]) == (3 * each, "modelled")
    alone = profile_gemm(trace, sides="cpu")
    assert alone.cost(alone.uses[0]) == (None, "not timed")


def test_text_is_the_same_on_both_devices():
    device = caffeviz.current_device().name
    here = profile_gemm(two_layers("gpu"))
    assert (here.uses[0].seconds is not None) == (device == "cuda")
    try:
        caffeviz.use_device("simulated")
        assert masked(repr(profile_gemm(two_layers("gpu")))) == masked(repr(here))
    finally:
        caffeviz.use_device(device)


def test_a_cut_trace_says_so():
    trace = two_layers("cpu")
    trace.drop(trace.events.pop())
    assert "the trace was cut" in profile_gemm(trace).notes[0]


def test_a_trace_without_gemms_is_refused():
    with record() as trace:
        Blob(3).asum_data()
    with pytest.raises(ValueError, match="holds no gemm"):
        profile_gemm(trace)
    with pytest.raises(ValueError, match="their own dtype"):
        profile_gemm(two_layers("cpu"), dtype="float64")


def test_times_that_a_gpu_recorded_are_not_given_to_a_modelled_card():
    trace = two_layers("gpu")
    trace.device = "cuda"
    profile = profile_gemm(trace, card="T4")
    assert "measured on the trace's GPU" in repr(profile)
    other = profile.with_card("K40")
    assert other.cost(other.uses[0]) == (3 * other.select(side="gpu")[0].seconds(), "modelled")


def test_a_profile_in_which_nothing_ran_says_so():
    assert repr(profile_gemm(8, sides="gpu", card="T4")).startswith(
        "gemm profile: 1 shape, modelled without a run"
    )
