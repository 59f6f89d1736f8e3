"""No block of CuPy's pools is handed out again while a stream has work queued on it."""

import os
import weakref

import numpy as np
import pytest

from caffeviz import Stream, current_device, current_stream, pinned, synchronize, to_device, to_host
from caffeviz.math import caffe_gpu_axpy
from caffeviz.util.arrays import raw_of, root_of
from tests.core.helpers import values

MAKERS = {
    "upload": lambda cupy, value: to_device(np.full(4, value, np.float32)),
    "kernel": lambda cupy, value: current_device().xp.full(4, value, np.float32),
    "cupy": lambda cupy, value: current_device().wrap(cupy.full(4, value, np.float32)),
}


def add_by_blas(x):
    total = current_device().xp.ones(4, np.float32)
    caffe_gpu_axpy(4, 1, x, total)
    return total


@pytest.mark.parametrize("made_on_side", [True, False])
@pytest.mark.parametrize("use", [lambda x: x + 1, lambda x: x[1:] + 1, add_by_blas])
@pytest.mark.parametrize("make", MAKERS)
def test_an_array_dropped_while_another_stream_reads_it(cupy, make, use, made_on_side):
    making, using = (Stream(), current_stream())[:: 1 if made_on_side else -1]
    results = []
    for value in range(4):
        with making:
            x = MAKERS[make](cupy, value)
        using.wait_event(making.record())
        with using:
            results.append(use(x))
    making.synchronize()
    assert [values(result)[0] for result in results] == [1, 2, 3, 4]


@pytest.mark.parametrize("empty", [None, lambda xp, a: xp.empty(4), lambda xp, a: np.empty_like(a)])
def test_new_memory_is_not_one_that_the_default_stream_still_uses(empty):
    side, a, nines = Stream(), to_device(np.ones(4)), pinned(np.full(4, 9.0))
    result = (a + 1) + 1  # The temporary is dropped before it has been written.
    uploaded = to_device(nines, stream=side, out=empty and empty(current_device().xp, a))
    side.synchronize()
    assert (values(result), values(uploaded)) == ([3] * 4, [9] * 4)


def test_a_pinned_source_dropped_during_its_upload():
    side, results = Stream(), []
    for value in range(3):
        results.append(to_device(pinned(np.full(4, value)), stream=side))
        with side:
            results[-1] += 1
    assert [values(result)[0] for result in results] == [1, 2, 3]


def test_memory_is_held_without_its_array_and_only_until_the_work_is_done(cupy):
    side, pool = Stream(), cupy.get_default_memory_pool()
    synchronize()
    before, x = pool.used_bytes(), to_device(np.ones(512))
    root = weakref.ref(root_of(raw_of(x)))
    with side:
        x += 1
    del x
    assert root() is None and pool.used_bytes() == before + 4096
    synchronize()
    assert pool.used_bytes() == before


def test_a_stream_reuses_its_own_temporaries_at_once(cupy):
    with Stream():
        x = to_device(np.zeros(512))
        before = cupy.get_default_memory_pool().used_bytes()
        for _ in range(20):
            x = x + 1
        assert cupy.get_default_memory_pool().used_bytes() <= before and to_host(x)[0] == 20


def test_held_memory_is_waited_for_before_memory_runs_out(cupy):
    side, pool, total = Stream(), cupy.get_default_memory_pool(), to_device(np.zeros(1 << 14))
    synchronize()
    pool.free_all_blocks()
    pool.set_limit(pool.total_bytes() + 3 * total.nbytes)
    try:
        for _ in range(20):
            with side:
                x = current_device().xp.ones(total.shape)
            current_stream().wait_event(side.record())
            total += x
    finally:
        pool.set_limit(0)
    assert values(total[-1]) == 20


@pytest.mark.skipif("HOSTCUDA" not in os.environ, reason="a card may finish before anybody looks")
def test_an_asynchronous_upload_does_not_make_the_host_wait(cupy):
    side, batch, x = Stream(), pinned(np.ones(1000)), to_device(np.ones(2))
    x += 1
    busy = cupy.cuda.get_current_stream().record()
    for _ in range(4):
        to_device(batch, stream=side)
        side.synchronize()
    assert not busy.done
