"""One piece of work has one price, however it is spelt."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from caffeviz import fuse, record, to_device
from caffeviz.device.costs import cost_of


def cost(function, *args, **kwargs):
    return cost_of(function.__name__, args, kwargs, np.asarray(function(*args, **kwargs)))


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


lengths = st.integers(2, 9)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(lengths, lengths, lengths, st.sampled_from(["float16", "float32", "float64"]))
def test_every_spelling_of_a_product_costs_the_same(m, n, k, dtype):
    a, b = ones(m, k, dtype=dtype), ones(k, n, dtype=dtype)
    spellings = [
        cost(np.matmul, a, b),
        cost(np.matmul, a, b, out=ones(m, n, dtype=dtype)),
        cost(np.dot, a, b),
        cost(np.inner, a, b.T),
        cost(np.tensordot, a, b, 1),
        cost(np.tensordot, a.T, b, axes=(0, 0)),
        cost(np.linalg.multi_dot, [a, b]),
        cost(np.einsum, "ik,kj->ij", a, b),
        cost(np.einsum, "ik, kj", a, b, optimize=True),
        cost(np.einsum, "...k,kj->...j", a, b),
        cost(np.einsum, a, [0, 1], b, [1, 2]),
        cost(np.einsum, a, [..., 1], b, [1, 2], [..., 2]),
    ]
    assert set(spellings) == {(2 * m * n * k, dtype, None)}


A, TALL, WIDE, STACK = np.eye(30), ones(30, 2), ones(2, 30), ones(5, 30, 30)
PRODUCT = 2 * 30**3


@pytest.mark.parametrize(
    ("flops", "function", "args", "kwargs"),
    [
        (5 * PRODUCT, np.matmul, (STACK, A), {}),
        (5 * PRODUCT, np.einsum, ("bik,bjk->bij", STACK, STACK), {}),
        (5 * PRODUCT, np.einsum, ("...ik,...kj", STACK, STACK[:1]), {}),
        (25 * PRODUCT, np.dot, (STACK, STACK), {}),
        (2 * 900, np.vdot, (A, A), {}),
        (900, np.einsum, ("ij,ij->ij", A, A), {}),
        (900, np.einsum, ("ij,kl->", A, A), {}),
        (900, np.einsum, ("ij->j", A), {}),
        (3600 + PRODUCT, np.einsum, ("ij,jk,kl", A, TALL, WIDE), {}),
        (2 * 3600, np.einsum, ("ij,jk,kl", A, TALL, WIDE), {"optimize": True}),
        (2 * 3600, np.linalg.multi_dot, ([A, TALL, WIDE],), {}),
        (2 * 1800 + 60, np.linalg.multi_dot, ([A[0], A, A, A[0]],), {}),
        (4 * PRODUCT, np.linalg.multi_dot, (STACK,), {}),
        (3 * PRODUCT, np.linalg.matrix_power, (A, 8), {}),
        (4 * PRODUCT, np.linalg.matrix_power, (A,), {"n": 7}),
        (2 * PRODUCT, np.linalg.matrix_power, (A, -2), {}),
        (PRODUCT, np.linalg.inv, (A,), {}),
        (PRODUCT // 3 + 2 * 1800, np.linalg.solve, (A, TALL), {}),
        (2 * PRODUCT, np.linalg.norm, (A, 2), {}),
        (900, np.linalg.norm, (A, 2), {"axis": 1}),
        (2 * PRODUCT, np.linalg.matrix_norm, (A,), {"ord": 2}),
        (10 * 29**3, np.roots, (WIDE[0],), {}),
        (20 * 30 * 9, np.polyfit, (np.arange(30), WIDE[0], 2), {}),
        (5 * 30 * 25, np.diff, (A, 5), {}),
        (900 * 10, np.unique_values, (A,), {}),
        (PRODUCT, np.cov, (A,), {}),
        (2 * 30 * 929, np.convolve, (A.ravel(), A[0]), {}),
        (5 * 3 * 64 * 6, np.fft.fft, (ones(3, 64),), {}),
        (5 * 3 * 64 * 6, np.fft.fft, (ones(64, 3),), {"axis": 0}),
        (5 * 3 * 64 * 6, np.fft.fft2, (ones(3, 8, 8),), {}),
        (900 * 10, np.sort, (A.ravel(),), {}),
        (900, np.add, (TALL[:, :1], WIDE[0]), {}),
        (900, np.sum, (A,), {}),
        (900, np.zeros, ((30, 30),), {}),
    ],
)
def test_counts_worked_out_by_hand(flops, function, args, kwargs):
    assert cost(function, *args, **kwargs).flops == flops


def test_only_products_of_halves_use_tensor_cores():
    half = ones(8, 8, dtype=np.float16)
    assert cost(np.matmul, half, half).dtype == "float16"
    assert cost(np.matmul, half, ones(8, 8)).dtype == "float32"
    assert cost(np.multiply, half, half).dtype == cost(np.einsum, "ij,ij->ij", half, half).dtype == "float32"
    assert cost(np.take, ones(8), np.arange(3)).dtype == "float32"


@pytest.mark.parametrize(
    ("function", "args"),
    [
        (np.dot, (A, 2)),
        (np.dot, (ones(), ones())),
        (np.einsum, (",ij", 2, A)),
        (np.matmul, (ones(0, 3), ones(3, 0))),
        (np.linalg.inv, (ones(0, 0),)),
        (np.linalg.matrix_power, (A, 0)),
        (np.linalg.matrix_rank, (ones(),)),
        (np.take, (2, 0)),
        (np.polyval, (A[0], 2.0)),
    ],
)
def test_scalars_and_empty_operands_cost_next_to_nothing(function, args):
    assert 0 <= cost(function, *args).flops <= 2 * A.size


def test_a_product_of_halves_is_a_half_and_is_summed_in_float32(simulated):
    x = to_device(ones(2, 4096, dtype=np.float16))
    for product in (x @ x.T, np.einsum("ij,kj", x, x), np.tensordot(x, x, (1, 1)), x[0].dot(x[1])):
        assert product.dtype == np.float16 and (product == 4096).all()


@pytest.mark.parametrize(
    ("work", "flops", "values_moved"),
    [
        (lambda x, rows: np.einsum("ij,kj", x, x), 2 * 40 * 40 * 10, 400 + 1600),
        (lambda x, rows: x * x, 400, 800),
        (lambda x, rows: fuse(lambda x: 2 * x + x * x)(x), 3 * 400, 800),
        (lambda x, rows: x[rows], 30, 30 + 3 + 30),
        (lambda x, rows: x.take(rows), 3, 3 + 3 + 3),
        (lambda x, rows: x.__setitem__(rows, 0), 30, 2 * 30 + 3),
        (lambda x, rows: np.add.at(x, rows, 1), 30, 3 * 30 + 3),
    ],
)
def test_a_recorded_kernel_has_its_arithmetic_and_its_traffic(work, flops, values_moved):
    x, rows = to_device(ones(40, 10)), to_device(np.array([0, 7, 39], np.int32))
    with record() as trace:
        work(x, rows)
    (kernel,) = [span for span in trace.timeline("T4").spans if span.lane == "compute"]
    assert (kernel.flops, kernel.nbytes) == (flops, 4 * values_moved)


@pytest.mark.parametrize("function", [np.flatnonzero, np.bincount, np.unique_values, np.sort])
def test_the_host_waits_for_a_result_whose_size_hangs_on_values(function, simulated):
    zeros, others = to_device(np.zeros(4, int)), to_device(np.arange(4))
    with record() as trace:
        sizes = {function(zeros).size, function(others).size}
    assert trace.kernels[-1].blocking == (len(sizes) == 2)
