"""Streams, events and pinned memory. Only the tests of missing waits need the simulated device."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import caffeviz
from caffeviz import Blob, Stream, current_stream, host_work, pinned, record, synchronize, to_device, to_host
from caffeviz.analysis import races
from caffeviz.device import checksum, host_values
from caffeviz.math import caffe_gpu_scal
from caffeviz.util.stats import stats_of


def test_work_goes_to_the_current_stream():
    copying, batch = Stream(), pinned(np.ones(4, np.float32))
    with record() as trace:
        host_work(0.001, "decode")
        x = to_device(batch, stream=copying)
        arrived = copying.record()
        with Stream() as working:
            working.wait_event(arrived)
            x *= 2
            caffe_gpu_scal(4, 3, x)
        result = to_host(x, stream=working)
        synchronize()
    assert result.tolist() == [6] * 4 and current_stream().id == 0 and not trace.findings()
    assert [(event.kind, getattr(event, "stream", None)) for event in trace.events] == [
        ("host_work", None),
        ("alloc", None),
        *[(kind, copying.id) for kind in ("copy", "mark")],
        *[(kind, working.id) for kind in ("wait", "kernel", "call")],
        ("alloc", None),
        ("copy", working.id),
        ("synchronize", 0),
    ]
    assert [(copy.blocking, copy.pinned) for copy in trace.copies] == [(False, True)] * 2


def test_a_blob_is_pinned_if_first_touched_in_gpu_mode():
    early, late = Blob(4), Blob(4)
    early.cpu_data()
    caffeviz.set_mode_gpu()
    with record() as trace:
        late.cpu_data(), early.gpu_data(), late.gpu_data()
    assert (early.data_memory.pinned, late.data_memory.pinned) == (False, True)
    assert [copy.pinned for copy in trace.copies] == [False, True] and trace.events[0].pinned


@pytest.mark.parametrize("wait", ["none", "other", "stream", "event", "device", "wait_event"])
def test_a_missing_wait_gives_stale_values(simulated, wait):
    stream, target = Stream(), to_device(np.zeros(2))
    with record() as trace:
        to_device(pinned(np.ones(2)), stream=stream, out=target)
        event = stream.record()
        {
            "none": lambda: None,
            "other": Stream().synchronize,
            "stream": stream.synchronize,
            "event": event.synchronize,
            "device": synchronize,
            "wait_event": lambda: current_stream().wait_event(event),
        }[wait]()
        total = float(target.sum())
    raced = wait in ("none", "other")
    assert total == (0 if raced else 2)
    assert [finding.kind for finding in trace.findings()] == ["stream_race"] * raced


def test_only_pinned_memory_is_read_and_written_late(simulated):
    stream, pageable, locked = Stream(), np.ones(2), pinned(np.ones(2))
    first, second = to_device(pageable, stream=stream), to_device(locked, stream=stream)
    pageable[...] = locked[...] = 7
    stream.synchronize()
    assert (host_values(first).tolist(), host_values(second).tolist()) == ([1, 1], [7, 7])
    to_host(first, stream=stream, out=locked)
    assert locked.tolist() == [7, 7]
    assert to_host(first, stream=stream, out=pageable).tolist() == locked.tolist() == [1, 1]


@pytest.mark.parametrize("look", [lambda x: host_values(x).tolist(), checksum, lambda x: stats_of(x.T).max])
def test_looking_sees_the_kernels_of_every_stream(look):
    x = to_device(np.ones((2, 2)))
    with Stream():
        x *= 2
    assert look(x) == look(to_device(np.full((2, 2), 2.0)))


def test_copies_that_nobody_waits_for_land_in_the_end(simulated):
    source = pinned(np.ones(1))
    first, *_ = [to_device(source, stream=Stream()) for _ in range(300)]
    assert host_values(first).tolist() == [1]


@given(st.lists(st.tuples(st.integers(0, 2), st.sampled_from(["up", "down", "add"])), max_size=12))
def test_streams_that_wait_for_each_other_compute_as_one_does(steps):
    streams, host, device = [Stream() for _ in range(3)], pinned(np.zeros(2)), to_device(np.ones(2))
    on_host, on_device = 0, 1
    with record() as trace:
        done = current_stream().record()
        for number, action in steps:
            with streams[number] as stream:
                stream.wait_event(done)
                if action == "up":
                    device.set(host, stream)
                    on_device = on_host
                elif action == "down":
                    device.get(out=host, blocking=False)
                    on_host = on_device
                else:
                    device += 1
                    on_device += 1
                done = stream.record()
        done.synchronize()
    assert (host[0], host_values(device)[0]) == (on_host, on_device) and not trace.findings()


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda d: host_work(-1), ValueError, "not negative"),
        (lambda d: host_work("1"), TypeError, "seconds"),
        (lambda d: Stream().wait_event(Stream()), TypeError, "record"),
        (lambda d: to_device([1], stream=1), TypeError, "Stream"),
        (lambda d: to_device(np.ones(3), out=d), ValueError, r"\(3,\).*\(2,\)"),
        (lambda d: to_device(np.ones(2), out=np.ones(2)), TypeError, "device array"),
        (lambda d: to_host(d, out=np.ones(2, np.float32)), TypeError, "float32"),
        (lambda d: to_host(d, out=Blob(2, dtype=np.float64).cpu_data()), ValueError, "read-only"),
        (lambda d: pinned(["a"]), TypeError, "numbers"),
    ],
)
def test_bad_arguments_are_named(call, error, words):
    with pytest.raises(error, match=words):
        call(to_device(np.ones(2)))


def test_looking_for_races_among_many_streams_takes_linear_work(monkeypatch):
    compared = []
    monkeypatch.setattr(races, "_clash", lambda *operands: compared.append(operands))

    def comparisons(streams):
        source = pinned(np.ones(1))
        with record(light=True) as trace:
            for _ in range(streams):
                to_device(source, stream=Stream())
        compared.clear()
        trace.findings()
        return len(compared)

    assert 0 < comparisons(400) < 6 * comparisons(100)


def test_an_array_that_is_dropped_between_two_asynchronous_copies_still_carries_its_values():
    first, second, batch = Stream(), Stream(), pinned(np.arange(4.0))
    there = to_device(batch, stream=first)
    second.wait_event(first.record())
    back = to_host(there, stream=second)
    again = to_host(to_device(back, stream=second), stream=second)
    del there
    second.synchronize()
    assert back.tolist() == again.tolist() == [0, 1, 2, 3]
