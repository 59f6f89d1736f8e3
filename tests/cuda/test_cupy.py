"""CuPy's own functions and kernels on our arrays."""

import time

import numpy as np
import pytest

from caffeviz import Stream, record, to_device
from tests.core.helpers import values


def test_functions_and_kernels_are_recorded(cupy):
    array = to_device(np.array([1, 2], np.float32))
    source = 'extern "C" __global__ void twice(float* x) { x[threadIdx.x] *= 2; }'
    cupy.RawKernel(source, "twice")((1,), (2,), (array,))
    with record() as trace:
        cupy.ElementwiseKernel("T x", "T y", "y = x + 1", "next")(array, array)
        total = cupy.sum(cupy.exp(array * 0))
    assert [kernel.name for kernel in trace.kernels] == ["next", "multiply", "exp", "sum"]
    assert {kernel.file for kernel in trace.kernels} == {__file__}
    assert float(total) == 2 and values(cupy.concatenate([array, array])) == [3, 5, 3, 5]


@pytest.mark.parametrize(
    "call",
    [
        lambda cupy, a: cupy.cumsum(a),
        lambda cupy, a: cupy.cumprod(a + 1, axis=1),
        lambda cupy, a: cupy.fill_diagonal(a, -1),
        lambda cupy, a: cupy.place(a, a > 3, cupy.ones(1, a.dtype)),
        lambda cupy, a: cupy.put(a, [0], [7]),
        lambda cupy, a: cupy.tril(a),
        lambda cupy, a: cupy.flatnonzero(a > 1),
    ],
)
def test_functions_do_what_they_do_to_plain_arrays(cupy, call):
    host = np.arange(9, dtype=np.float32).reshape(3, 3)
    ours, plain = to_device(host), cupy.asarray(host)
    result, expected = call(cupy, ours), call(cupy, plain)
    assert values(ours) == values(plain) and values(result) == values(expected)


def test_an_elementwise_kernel_keeps_its_size_and_block_size(cupy):
    widths = cupy.ElementwiseKernel("raw T x", "raw T y", "y[i] = x[i] + blockDim.x", "widths")
    x, y = to_device(np.zeros(8, np.int32)), to_device(np.zeros(8, np.int32))
    with record() as trace:
        assert widths(x, y, size=6, block_size=2) is y
    assert values(y) == [2] * 6 + [0] * 2
    assert [(each.reads, each.writes) for each in trace.kernels[0].operands] == [(True, False), (True, True)]


def test_an_elementwise_kernel_keeps_its_stream(cupy):
    double = cupy.ElementwiseKernel("T x", "T y", "y = 2 * x", "double_it")
    x, ours, theirs = to_device(np.ones(2)), Stream(), cupy.cuda.Stream(non_blocking=True)
    with record() as trace:
        double(x, x, stream=ours)
    ours.synchronize()
    double(x, x, stream=theirs)
    assert x.get(theirs).tolist() == [4, 4] and trace.kernels[0].stream == ours.id


def test_compiling_is_the_hosts_time_and_not_the_cards(cupy):
    x = to_device(np.ones(4, np.float32))
    fresh = cupy.ElementwiseKernel("T x", "T y", f"y = x + {time.time()}", "fresh")
    with record() as trace:
        fresh(x)
    (kernel,) = trace.kernels
    assert kernel.seconds < kernel.held / 2 < kernel.began - kernel.time
