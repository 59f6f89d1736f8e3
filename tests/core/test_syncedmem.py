import copy
import pickle
import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import caffeviz
from caffeviz import Stream, SyncedHead, SyncedMemory, record, to_device
from caffeviz.math import caffe_gpu_memcpy, caffe_gpu_memset, caffe_memset
from tests.core.helpers import directions, values

ACCESSORS = ["cpu_data", "gpu_data", "mutable_cpu_data", "mutable_gpu_data"]


def test_nothing_is_allocated_until_asked():
    memory = SyncedMemory(10)
    assert (memory.head, memory.size, SyncedMemory().size) == (SyncedHead.UNINITIALIZED, 10, 0)
    assert memory.peek("cpu") is None and memory.peek("gpu") is None


@pytest.mark.parametrize("size", [0, 10])
@pytest.mark.parametrize("accessor", ACCESSORS)
def test_first_access_gives_zeroed_bytes_on_that_side_only(accessor, size):
    memory = SyncedMemory(size)
    array = getattr(memory, accessor)()
    here, there = ("cpu", "gpu") if "cpu" in accessor else ("gpu", "cpu")
    assert (array.dtype, values(array)) == (np.uint8, [0] * size)
    assert memory.head.name == f"HEAD_AT_{here.upper()}" and memory.peek(there) is None
    assert values(getattr(memory, f"{there}_data")()) == [0] * size


def test_writes_reach_the_other_side_each_round():
    memory, recovered = SyncedMemory(10), np.zeros(10, np.uint8)
    for value in (1, 3):
        caffe_memset(10, value, memory.mutable_cpu_data())
        assert memory.head is SyncedHead.HEAD_AT_CPU
        caffe_gpu_memcpy(10, memory.gpu_data(), recovered)
        assert memory.head is SyncedHead.SYNCED and values(recovered) == [value] * 10
        caffe_gpu_memset(10, value + 1, memory.mutable_gpu_data())
        assert memory.head is SyncedHead.HEAD_AT_GPU and values(memory.peek("cpu")) == [value] * 10
        assert values(memory.cpu_data()) == [value + 1] * 10 and memory.head is SyncedHead.SYNCED


def test_alternating_const_reads_are_free():
    memory = SyncedMemory(8)
    memory.mutable_cpu_data()
    with record() as trace:
        for _ in range(5):
            memory.gpu_data(), memory.cpu_data()
    assert directions(trace) == ["h2d"] and len(trace.accesses) == 10


@given(st.lists(st.tuples(st.sampled_from(ACCESSORS), st.integers(0, 255)), max_size=30))
def test_every_read_sees_the_last_write_and_copies_only_when_stale(steps):
    memory, last, current = SyncedMemory(3), 0, set()
    for accessor, value in steps:
        side = "cpu" if "cpu" in accessor else "gpu"
        with record(light=True) as trace:
            array = getattr(memory, accessor)()
        assert values(array) == [last] * 3
        assert len(trace.copies) == (bool(current) and side not in current)
        current.add(side)
        if accessor.startswith("mutable"):
            array[...], last, current = value, value, {side}


def test_const_host_arrays_are_read_only():
    with pytest.raises(ValueError, match="read-only"):
        SyncedMemory(4).cpu_data()[0] = 1


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, pickle.dumps])
def test_cannot_be_copied(duplicate):
    with pytest.raises(TypeError, match="cannot be copied"):
        duplicate(SyncedMemory(4))


def test_bad_sizes():
    with pytest.raises(ValueError, match="-1"):
        SyncedMemory(-1)
    with pytest.raises(TypeError):
        SyncedMemory(1.5)


def test_dropping_releases_both_sides_at_once():
    memory = SyncedMemory(16)
    host = weakref.ref(memory.cpu_data().base)
    memory.gpu_data()
    with record() as trace:
        del memory
    assert host() is None
    assert sorted((e.kind, e.side, e.nbytes) for e in trace.events) == [
        ("free", "cpu", 16),
        ("free", "gpu", 16),
    ]


def test_an_adopted_buffer_is_used_in_place_and_kept_alive():
    memory, outside = SyncedMemory(4), np.arange(6, dtype=np.uint8)
    memory.set_cpu_data(outside)
    memory.mutable_gpu_data()[...] = 9
    memory.cpu_data()
    assert values(outside) == [9, 9, 9, 9, 4, 5]
    assert not memory.owns("cpu") and memory.owns("gpu") and "adopted" in repr(memory)
    alive = weakref.ref(outside)
    del outside
    assert alive() is not None
    with record() as trace:
        del memory
    assert alive() is None and [event.side for event in trace.events] == ["gpu"]


@pytest.mark.parametrize(
    ("setter", "make", "error", "words"),
    [
        ("set_cpu_data", lambda: np.zeros(3, np.uint8), ValueError, "needs 4 bytes"),
        ("set_cpu_data", lambda: np.zeros(8, np.uint8)[::2], ValueError, "contiguous"),
        ("set_cpu_data", lambda: np.frombuffer(b"abcd", np.uint8), ValueError, "read-only"),
        ("set_cpu_data", lambda: to_device(np.zeros(4, np.uint8)), TypeError, "host memory"),
        ("set_gpu_data", lambda: np.zeros(4, np.uint8), TypeError, "device memory"),
        ("set_cpu_data", lambda: np.array([None]), TypeError, "object"),
        ("set_cpu_data", lambda: None, TypeError, "NoneType"),
    ],
)
def test_an_unfit_buffer_is_not_adopted(setter, make, error, words):
    memory = SyncedMemory(4)
    with pytest.raises(error, match=words):
        getattr(memory, setter)(make())
    assert memory.head is SyncedHead.UNINITIALIZED


@pytest.mark.parametrize("mode", [caffeviz.set_mode_cpu, caffeviz.set_mode_gpu])
def test_async_push(mode):
    mode()
    memory, stream = SyncedMemory(1 << 20), Stream()
    memory.mutable_cpu_data()[...] = 7
    with record() as trace:
        memory.async_gpu_push(stream=stream)
        assert memory.head is SyncedHead.SYNCED
        stream.synchronize()
    assert int(memory.gpu_data().min()) == 7
    assert [(c.direction, c.cause) for c in trace.copies] == [("h2d", "async_gpu_push")]
    with pytest.raises(RuntimeError, match="SYNCED"):
        memory.async_gpu_push(stream)


def test_a_simulated_push_lands_only_when_waited_for(simulated):
    memory, stream = SyncedMemory(2), Stream()
    memory.mutable_cpu_data()[...] = 7
    memory.async_gpu_push(stream)
    Stream().synchronize()
    assert values(memory.gpu_data()) == [0, 0]
    stream.synchronize()
    assert values(memory.gpu_data()) == [7, 7]
