import inspect
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import caffeviz
from caffeviz import Blob, math, record, to_device, to_host
from tests.core.helpers import Side, directions, values

sizes = st.integers(0, 5)
scalars = st.sampled_from([0.0, 1.0, -2.0, 0.5])


def whole_numbers(*shape):
    return np.random.default_rng(shape).integers(-4, 5, shape)


@given(st.booleans(), st.booleans(), sizes, sizes, sizes, scalars, scalars)
def test_gemm_agrees_with_einsum(side, dtype, trans_a, trans_b, m, n, k, alpha, beta):
    a, b, c = whole_numbers(m, k), whole_numbers(k, n), whole_numbers(m, n)
    out = side.array([*(c.ravel() if beta else np.full(c.size, np.nan)), 99], dtype)
    stored_a, stored_b = (
        side.array((x.T if t else x).ravel(), dtype) for x, t in ((a, trans_a), (b, trans_b))
    )
    side.gemm(trans_a, trans_b, m, n, k, alpha, stored_a, stored_b, beta, out)
    assert values(out) == [*(alpha * np.einsum("ik,kj", a, b) + beta * c).ravel(), 99]


@given(st.booleans(), st.integers(1, 5), st.integers(1, 5), scalars, scalars)
def test_gemv_agrees_with_einsum(side, dtype, trans, m, n, alpha, beta):
    a = whole_numbers(m, n)
    used = a.T if trans else a
    x, y = whole_numbers(used.shape[1]), whole_numbers(used.shape[0])
    out = side.array(y if beta else y * np.nan, dtype)
    side.gemv(trans, m, n, alpha, side.array(a, dtype), side.array(x, dtype), beta, out)
    assert values(out) == values(alpha * np.einsum("ij,j", used, x) + beta * y)


@given(st.lists(st.floats(width=32, allow_subnormal=False), max_size=20))
def test_signs_and_magnitudes(side, dtype, numbers):
    x, y, n = side.array(numbers, dtype), side.array(numbers, dtype), len(numbers)
    side.sign(n, x, y)
    assert values(y) == [(v > 0) - (v < 0) for v in numbers]
    side.sgnbit(n, x, y)
    assert values(y) == values(np.signbit(to_host(x)))
    side.fabs(n, x, y)
    np.testing.assert_array_equal(to_host(y), np.abs(numbers))


def test_powx_follows_c_at_the_edges(side):
    x = side.array([-np.inf, -1, 4])
    side.powx(3, x, 0.5, x)
    np.testing.assert_array_equal(to_host(x), [np.inf, np.nan, 2])


def test_axpby_of_a_vector_with_itself(side):
    x = side.array([1, 2])
    side.axpby(2, 2, x, 3, x[:])
    assert values(x) == [5, 10]


@pytest.mark.slow
def test_long_reductions_stay_accurate(side):
    n, tenth = 50_000_000, float(np.float32(0.1))
    x = Blob(n)
    array = getattr(x, f"mutable_{side.name}_data")()
    side.set(n, 0.1, array)
    assert side.asum(n, array) == pytest.approx(n * tenth, rel=1e-5)
    assert side.dot(n, array, array) == pytest.approx(n * tenth**2, rel=1e-5)
    assert side.strided_dot(n // 3, array, 3, array, 2) == pytest.approx(n // 3 * tenth**2, rel=1e-5)


@pytest.mark.parametrize("trans_a", [False, True])
@pytest.mark.parametrize("trans_b", [False, True])
def test_blas_makes_no_temporaries(trans_a, trans_b):
    a, b, c = (Blob(300 * 300) for _ in range(3))
    buffers = a.cpu_data(), b.cpu_data(), c.mutable_cpu_data()

    def work(x, y, out):
        math.caffe_cpu_gemm(trans_a, trans_b, 200, 250, 300, 2, x, y, 3, out)
        math.caffe_cpu_gemv(trans_a, 200, 300, 2, x, y, 3, out)
        math.caffe_cpu_axpby(90_000, 2, x, 3, out)
        math.caffe_cpu_dot(90_000, x, y)

    work(*buffers)
    tracemalloc.start()
    work(*buffers)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000


@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (lambda side: side.array([1, 2, 3]), ValueError, "y has 3 elements, but this call needs 4"),
        (lambda side: side.array(range(8))[::2], ValueError, "y is not contiguous"),
        (lambda side: side.array([[1, 2], [3, 4]]).T, ValueError, "y is not contiguous"),
        (lambda side: side.array(range(4), np.float64), TypeError, "y is float64, but x is float32"),
        (
            lambda side: Side("gpu" if side.name == "cpu" else "cpu").array(range(4)),
            TypeError,
            "y is in .*pu_data",
        ),
        (lambda side: [1.0, 2.0, 3.0, 4.0], TypeError, "y must be an array"),
        (lambda side: Blob(4), TypeError, "y must be an array, not Blob; pass its cpu_data"),
    ],
)
def test_an_unfit_buffer_is_refused_by_name(side, make, error, words):
    x, y = side.array(range(4)), make(side)
    with record() as trace, pytest.raises(error, match=words):
        side.axpy(4, 1.0, x, y)
    assert not trace.events


def test_buffers_that_scipy_would_silently_copy_are_refused(simulated):
    unaligned = np.zeros(17, np.uint8)[1:].view(np.float32)
    for array, words in (
        (unaligned, "aligned"),
        (np.zeros(4, ">f4"), ">f4"),
        (Blob(4).cpu_data(), "mutable_"),
    ):
        with pytest.raises((ValueError, TypeError), match=words):
            math.caffe_scal(4, 2.0, array)
    with pytest.raises(ValueError, match="read-only"):
        math.caffe_gpu_scal(4, 2.0, Blob(4).gpu_data())


def test_bad_scalars_are_refused_by_name(side):
    x = side.array(range(4))
    for n, alpha, error, words in [
        (-1, 1, ValueError, "n must"),
        (2.0, 1, TypeError, "n must"),
        (2, "1", TypeError, "alpha"),
    ]:
        with pytest.raises(error, match=words):
            side.scal(n, alpha, x)
    with pytest.raises(TypeError, match="trans_a must be True or False"):
        side.gemv("N", 2, 2, 1, x, x, 0, side.array([0, 0]))
    with pytest.raises(ValueError, match="incx"):
        side.strided_dot(2, x, -1, x, 1)
    with pytest.raises(TypeError, match="int32"):
        side.asum(1, side.array([1], np.int32))


def test_overlapping_output_is_refused(side):
    x = side.array(range(8))
    with pytest.raises(ValueError, match="C overlaps A"):
        side.gemm(False, False, 2, 2, 2, 1, x, x[4:], 0, x)
    with pytest.raises(ValueError, match="y overlaps x"):
        side.axpy(4, 1, x, x[1:])
    side.axpy(4, 1, x, x[4:])
    assert values(x) == [0, 1, 2, 3, 4, 6, 8, 10]


@pytest.mark.parametrize("bad", [-1, np.nan, np.inf, 2.0**32])
def test_hamming_distance_refuses_what_has_no_bits(side, bad):
    with pytest.raises(ValueError, match="y runs from"):
        side.hamming_distance(2, side.array([1, 2]), side.array([1, bad]))


def test_copies_record_their_direction():
    host, device = np.arange(4, dtype=np.float32), to_device(np.zeros(4, np.float32))
    other_host, other_device = np.zeros_like(host), device.copy()
    with pytest.raises(TypeError, match=r"y is in device memory.*set_mode_gpu"):
        math.caffe_copy(4, host, device)
    caffeviz.set_mode_gpu()
    with record() as trace:
        math.caffe_copy(4, host, device)
        math.caffe_copy(4, device, other_device)
        math.caffe_gpu_memcpy(8, other_device, other_host)
        math.caffe_gpu_memcpy(4, host[3:], other_host[3:])
        math.caffe_copy(4, device, device)
    assert values(other_host) == [0, 1, 0, 3]
    assert directions(trace) == ["h2d", "d2d", "d2h", "h2h"] and len(trace.calls) == 5
    assert [copy.nbytes for copy in trace.copies] == [16, 16, 8, 4]


def test_memset_counts_bytes_and_set_counts_elements(side):
    x = side.array([0, 0, 0], np.int32)
    side.memset(5, 0x101, x)
    assert values(x) == [0x01010101, 1, 0]
    side.set(2, -7, x)
    assert values(x) == [-7, -7, 0]
    with pytest.raises(ValueError, match="cannot hold"):
        side.set(1, 2**31, x)
    big = side.array(np.ones(10_000))
    side.set(9_999, 0, big)
    assert side.asum(10_000, big) == 1


def test_public_functions_present_themselves():
    assert list(inspect.signature(math.caffe_gpu_axpy).parameters) == ["n", "alpha", "x", "y"]
    assert all(getattr(math, name).__name__ == name and getattr(math, name).__doc__ for name in math.__all__)
    y = np.ones(1, np.float32)
    math.caffe_axpy(n=1, alpha=2, x=y.copy(), y=y)
    assert y[0] == 3


@given(st.sampled_from([8192, 8193, 16384, 20_001]), st.integers(1, 3), st.integers(1, 3))
def test_blocked_sums_take_each_element_once(side, n, incx, incy):
    x, y = whole_numbers(3 * n), whole_numbers(3 * n + 1)
    found = side.strided_dot(n, side.array(x), incx, side.array(y), incy)
    assert found == (x[::incx][:n] * y[::incy][:n]).sum()
    assert side.asum(n, side.array(x)) == abs(x[:n]).sum()


def test_equal_numbers_are_not_taken_for_those_of_an_earlier_call():
    class Count:
        n = 1

        def __index__(self):
            return self.n

        def __lt__(self, other):
            return self.n < other

    count, y = Count(), np.zeros(3)
    math.caffe_set(count, 1.0, y)
    count.n = 2
    math.caffe_add_scalar(count, 1.0, y)
    math.caffe_set(count, 1.0, y[1:])
    assert y.tolist() == [2, 1, 1]
    for alpha in (0.0, -0.0):
        math.caffe_cpu_scale(1, alpha, np.ones(1), y)
        assert np.signbit(y[0]) == np.signbit(alpha)
    with pytest.raises(TypeError, match="n must be an integer, not float"):
        math.caffe_set(1.0, 1.0, y)


def test_changing_a_calls_args_changes_no_record():
    y = np.zeros(3)
    with record() as trace:
        math.caffe_set(3, 1.0, y)
        trace.calls[0].args.clear()
        math.caffe_set(3, 1.0, y)
    assert [call.args for call in trace.calls] == [{"n": 3, "alpha": 1.0}] * 2


@pytest.mark.parametrize("beta", [0, 0.5])
def test_an_output_is_read_only_if_beta_is_not_zero(beta):
    a, c = np.ones(4, np.float32), np.ones(4, np.float32)
    with caffeviz.record() as trace:
        math.caffe_cpu_gemm(False, False, 2, 2, 2, 1, a, a, beta, c)
    assert [(each.arg, each.reads) for each in trace.calls[0].operands][-1] == ("C", bool(beta))
