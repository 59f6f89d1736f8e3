"""A fused function gives the plain function's values, from one kernel."""

import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import caffeviz
from caffeviz import Blob, Stream, array_module, fuse, record, to_device, to_host
from caffeviz.reporting.effects import arrays_in

VALUES = np.linspace(-2, 2, 12, dtype=np.float32).reshape(3, 4)


def gelu(x):
    xp = array_module(x)
    return 0.5 * x * (1 + xp.tanh(0.7978845608 * (x + 0.044715 * x**3)))


def kernels(trace):
    return [event for event in trace.events if event.kind == "kernel"]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_one_kernel_reads_the_input_and_writes_the_result(dtype):
    x = to_device(VALUES.astype(dtype))
    with record() as trace:
        y = fuse(gelu)(x)
    (kernel,) = kernels(trace)
    assert (kernel.name, y.dtype) == ("fused gelu", dtype)
    assert [(each.nbytes, each.reads, each.writes) for each in kernel.operands] == [
        (x.nbytes, True, False),
        (x.nbytes, False, True),
    ]
    assert kernel.line == test_one_kernel_reads_the_input_and_writes_the_result.__code__.co_firstlineno + 4
    np.testing.assert_allclose(to_host(y), gelu(VALUES.astype(dtype)), atol=4 * np.finfo(dtype).eps)


def test_on_the_host_it_is_the_plain_function():
    assert (fuse(gelu)(VALUES) == gelu(VALUES)).all()
    assert fuse(gelu).__name__ == "gelu"


def momentum(weights, history, gradient, rate=0.1):
    history *= 0.9
    history += rate * gradient
    weights -= history


def swap(a, b, _):
    kept = a.copy()
    a[...] = b
    b[:] = kept
    return a


def branches(a, b, row):
    xp = caffeviz.current_device().xp
    high = xp.where(a > row, xp.clip(b, -1, None), 0.0)
    return {"high": high, "others": [np.maximum(a, b).clip(0, 1).astype(np.float16), a < b]}


def fills(a, b, row):
    np.exp(row, out=a)
    b[...] = 2


def nested(a, b, row):
    return fuse(gelu)(a) * fuse(lambda c: c + b)(row)


def no_ufuncs(x, y, z):
    floor = np.clip(np.round(3 * y), a_min=-1, a_max=None) + np.zeros_like(z)
    return np.maximum(x.astype(x.dtype, copy=False), floor).round(), np.full_like(x, 2.5, int) - np.ones_like(
        x
    )


@pytest.mark.parametrize("function", [momentum, swap, branches, fills, nested, no_ufuncs])
def test_results_and_changes_are_the_plain_functions(function):
    hosts = [VALUES.copy(), VALUES[::-1] * 2, VALUES[0].copy()]
    arrays = [to_device(each) for each in hosts]
    plain = [to_device(each) for each in hosts]
    with record() as trace:
        found = fuse(function)(*arrays)
    assert len(kernels(trace)) == 1
    wanted = function(*plain)
    for one, other in zip(arrays_in([found, arrays]), arrays_in([wanted, plain]), strict=True):
        assert one.dtype == other.dtype
        np.testing.assert_allclose(to_host(one), to_host(other), atol=1e-6)
    assert (found is arrays[0]) == (function is swap)


def test_numbers_and_arrays_from_outside_are_read_afresh_at_each_call():
    scale, bias, x = 1, to_device(VALUES[0]), to_device(VALUES)
    shifted = fuse(lambda x: bias * x * scale + bias)
    for scale in (2, 0.5):
        bias += 1
        with record() as trace:
            y = shifted(x)
        assert len(kernels(trace)[0].operands) == 3
        np.testing.assert_allclose(to_host(y), to_host(bias) * (VALUES * scale + 1), atol=1e-6)


def test_it_runs_on_the_current_stream_and_on_blobs():
    blob = Blob.from_array(VALUES)
    data = blob.mutable_gpu_data()
    with record() as trace, Stream() as stream:
        fuse(operator.imul)(data, 2)
    stream.synchronize()
    assert kernels(trace)[0].stream == stream.id
    assert (blob.cpu_data().reshape(3, 4) == 2 * VALUES).all()


@pytest.mark.parametrize(
    ("function", "error", "words"),
    [
        (lambda x, y: x.sum(), TypeError, "sum cannot be fused"),
        (lambda x, y: np.sum(x), TypeError, "sum cannot be fused"),
        (lambda x, y: x @ y, TypeError, "matmul cannot be fused"),
        (lambda x, y: x[0], TypeError, "indexing cannot be fused"),
        (lambda x, y: caffeviz.current_device().xp.stack([x, y]), TypeError, "stack cannot be fused"),
        (lambda x, y: np.add(x, y, where=x > 0), TypeError, "add with where="),
        (lambda x, y: x if x > 0 else y, TypeError, r"use where\("),
        (lambda x, y: x + VALUES, TypeError, "not a host ndarray"),
        (lambda x, y: np.exp(x, out=to_device(VALUES)), TypeError, "one of its arguments"),
        (lambda x, y: (x + 1, y + 1), ValueError, r"one shape; got \(3, 4\) and \(4,\)"),
        (lambda x, y: operator.iadd(y, x), ValueError, "do not fit"),
        (lambda x, y: operator.iadd(x, 1j), TypeError, "cannot be written"),
        (operator.iadd, ValueError, "overlaps"),
    ],
)
def test_what_one_kernel_cannot_do_is_refused_and_changes_nothing(function, error, words):
    x = to_device(VALUES)
    with pytest.raises(error, match=words):
        fuse(function)(x, x[1])
    assert (to_host(x) == VALUES).all()


STEPS = [operator.add, operator.mul, operator.sub, operator.iadd, operator.imul, np.maximum, np.hypot]
steps = st.tuples(st.sampled_from(STEPS), st.integers(0, 9), st.integers(0, 9) | st.sampled_from([0.5, -2.0]))


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(steps, max_size=6))
def test_any_program_gives_numpys_values(program):
    def run(*values):
        values = list(values)
        for function, one, other in program:
            other = values[other % len(values)] if type(other) is int else other
            values.append(function(values[one % len(values)], other))
        return values

    found = fuse(run)(to_device(VALUES), to_device(VALUES[::-1]))
    for one, other in zip(found, run(VALUES.copy(), VALUES[::-1].copy()), strict=True):
        np.testing.assert_allclose(to_host(one), other, rtol=1e-5, atol=1e-5)
