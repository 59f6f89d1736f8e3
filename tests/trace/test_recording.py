import gc
import inspect
import sys
import threading
import weakref
import zlib

import numpy as np
import pytest

import caffeviz
from caffeviz import Blob, SyncedHead, SyncedMemory, add_hook, record, to_device
from caffeviz.math import caffe_axpy, caffe_cpu_gemm, caffe_gpu_scal
from caffeviz.reporting.meeting import meet_blob
from caffeviz.trace import paused, scope


def this_line():
    return sys._getframe(1).f_lineno


def test_an_upload_is_reported_part_by_part():
    blob = Blob.from_array([1, 2, 3], name="x")
    with record() as trace:
        _, line = blob.gpu_data(), this_line()
    assert [str(event) for event in trace.events] == [
        "x.data gets 12 B on the device",
        "h2d 12 B of x.data for gpu_data()",
        "x.data HEAD_AT_CPU -> SYNCED",
        "x.gpu_data(): HEAD_AT_CPU -> SYNCED, copies h2d",
    ]
    assert {(event.blob, event.file, event.line) for event in trace.events} == {("x", __file__, line)}
    assert "blob.gpu_data(), this_line()" in trace.sources[__file__][line]


def test_a_call_names_its_sizes_and_blobs_even_through_slices():
    a, c = Blob(2, 12, name="a"), Blob(2, 4, name="c")
    with record() as trace:
        caffe_cpu_gemm(False, True, 2, 4, 3, 1, a.cpu_data()[1], np.ones(12, "f"), 0, c.mutable_cpu_diff())
        _, line = c.asum_diff(), this_line()
    gemm, asum = trace.calls
    assert (gemm.name, gemm.side, gemm.flops, gemm.args["k"], gemm.blobs) == (
        "caffe_cpu_gemm",
        "cpu",
        48,
        3,
        ("a", "c"),
    )
    assert [(op.arg, op.label.part, op.reads, op.writes) for op in gemm.operands] == [
        ("A", "data", True, False),
        ("B", "", True, False),
        ("C", "diff", False, True),
    ]
    assert gemm.seconds > 0 and (asum.line, asum.via) == (line, "Blob.asum_diff")


def test_blobs_that_adopt_slices_of_one_array_are_told_apart():
    outside, first, second = np.ones(6, np.float32), Blob(2, name="first"), Blob(2, name="second")
    first.set_cpu_data(outside[:2]), second.set_cpu_data(outside[2:4])
    with record() as trace:
        caffe_axpy(2, 1, second.cpu_data(), first.mutable_cpu_data())
        caffe_axpy(2, 1, outside[4:], first.mutable_cpu_data())
    assert [call.blobs for call in trace.calls] == [("second", "first"), ("first",)]


def test_shared_memory_is_reported_under_the_blob_that_asked():
    a, b = Blob(2, name="a"), Blob(2, name="b")
    with record() as trace:
        a.share_data(b)
        a.cpu_data(), b.gpu_data()
    share, first, second = trace.events[0], *trace.accesses
    assert (first.blob, second.blob) == ("a", "b") and share.memory == first.memory == second.memory
    assert str(share) == "a.data shares the memory of b.data"
    assert len({state.data for state in trace.blobs.values()}) == 2


def test_automatic_names_are_stable():
    def names():
        caffeviz.reset()
        with record() as trace:
            Blob(1).cpu_data(), Blob(1, name="x").cpu_data(), Blob(1).cpu_data(), SyncedMemory(1).cpu_data()
        return [access.blob for access in trace.accesses]

    assert names() == names() == ["blob1", "x", "blob2", "memory1"]


def test_earlier_blobs_appear_in_their_true_state():
    blob = Blob.from_array([1, 2])
    blob.mutable_gpu_data()[...] = 5
    blob.gpu_diff()
    with record() as trace:
        blob.cpu_data()
    (state,) = trace.blobs.values()
    assert trace.memories[state.data][1:4] == (SyncedHead.HEAD_AT_GPU, "owned", "owned")
    assert trace.memories[state.diff][1:4] == (SyncedHead.HEAD_AT_GPU, "absent", "owned")
    seen = [
        (s.after, s.side, np.frombuffer(s.content, "f").tolist())
        for s in trace.snapshots
        if s.memory == state.data
    ]
    assert seen == [(0, "cpu", [1, 2]), (0, "gpu", [5, 5]), (3, "cpu", [5, 5])]


def test_snapshots_outlast_later_writes_and_the_blob():
    with record() as trace:
        blob = Blob(1)
        for value in (1, 2, 3):
            blob.data[0] = value
        del blob
    assert [np.frombuffer(snapshot.content, "f")[0] for snapshot in trace.snapshots] == [1, 2, 3]


def test_light_recordings_have_the_same_events_and_no_snapshots():
    blob = Blob.from_array([1])
    with record() as full, record(light=True) as light:
        caffe_gpu_scal(1, 2, blob.mutable_gpu_data())
    assert light.events == full.events and full.snapshots and not light.snapshots


def test_snapshots_stop_at_the_budget():
    blob = Blob(1000)
    with record(snapshot_budget=50_000) as trace:
        for value in range(100):
            blob.data[...] = value
    assert 40_000 <= sum(len(snapshot.content) for snapshot in trace.snapshots) <= 50_000
    assert trace.snapshots_end < len(trace.events) and not trace.cut


def test_totals_stay_right_past_the_cap():
    with record() as whole, record(max_events=50) as cut:
        for _ in range(1000):
            blob = Blob.from_array([1, 2])
            caffe_gpu_scal(2, 2, blob.mutable_gpu_data())
    assert len(cut.events) == 50 and len(cut.memories) < 50 and cut.cut and not whole.cut
    assert cut.summary().replace("at least ", "").startswith(whole.summary())
    assert "cut after 50" in cut.summary()
    assert (cut.totals.transfers, cut.totals.transferred, cut.totals.flops["caffe_gpu_scal"]) == (
        1000,
        8000,
        2000,
    )


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_recordings_nest_and_survive_errors(error):
    blob = Blob(1)
    with record() as outer:
        with pytest.raises(error), record() as inner:
            blob.cpu_data()
            raise error
        blob.gpu_data()
    blob.cpu_diff()
    assert (len(inner.accesses), len(outer.accesses)) == (1, 2) and not caffeviz.trace.hooks.listeners


def test_threads_keep_apart_and_hooks_hear_all():
    traces, heard, together = {}, [], threading.Barrier(3)

    def work(name):
        blob = Blob(4, name=name)
        with record() as traces[name], scope(name):
            together.wait()
            for _ in range(200):
                blob.mutable_cpu_data(), blob.gpu_data()
            together.wait()

    threads = [threading.Thread(target=work, args=[name]) for name in "abc"]
    with add_hook(heard.append):
        [thread.start() for thread in threads], [thread.join() for thread in threads]
    for name in "abc":
        assert [(access.blob, access.layer) for access in traces[name].accesses] == [(name, name)] * 400
    assert sum(event.kind == "access" for event in heard) == 1200


def test_a_trace_keeps_no_blob_alive():
    gc.disable()
    try:
        with record() as trace:
            blob = Blob(4)
            caffe_gpu_scal(4, 2, blob.mutable_gpu_data())
            references = [weakref.ref(thing) for thing in (blob, blob.data_memory, blob.cpu_data().base)]
            del blob
            assert [reference() for reference in references] == [None] * 3
    finally:
        gc.enable()
    assert [event.kind for event in trace.events[-2:]] == ["free", "free"]


def test_hooks_can_use_blobs_and_be_removed():
    blob, other, heard = Blob(1, name="x"), Blob(1), []
    handle = add_hook(lambda event: (heard.append(event.kind), other.cpu_data()))
    blob.cpu_data()
    handle.remove(), handle.remove()
    add_hook(heard.append)
    caffeviz.reset()
    blob.gpu_data()
    assert heard == ["alloc", "transition", "access"]


@pytest.mark.parametrize("kind", ["alloc", "copy", "transition", "access"])
def test_a_failing_hook_loses_no_values(kind):
    blob = Blob.from_array([1, 2])
    with add_hook(lambda event: 1 / (event.kind != kind)), pytest.raises(ZeroDivisionError):
        blob.mutable_gpu_data()
    assert caffeviz.to_host(blob.gpu_data()).tolist() == blob.cpu_data().tolist() == [1, 2]


def test_a_pause_hides_events_from_all_but_recordings_begun_inside_it():
    blob, heard = Blob(1), []
    with record() as outer, add_hook(heard.append):
        with paused():
            blob.cpu_data()
            with record() as inner:
                blob.cpu_diff()
            blob.gpu_data()
        blob.gpu_diff()
    assert [[access.name for access in trace.accesses] for trace in (outer, inner)] == [
        ["gpu_diff"],
        ["cpu_diff"],
    ]
    assert heard == outer.events


def test_summaries(simulated):
    with record() as empty:
        pass
    assert "with record() as trace" in repr(empty)
    with record() as trace:
        caffe_gpu_scal(2, 2, Blob.from_array([1, 2]).mutable_gpu_data())
    assert repr(trace).splitlines()[:2] == [
        "Trace: peak 8 B on the device, peak 8 B on the host",
        "  2 accesses, 2 head moves, 1 copy, 1 math call",
    ]
    assert " ms" not in repr(trace) and "not on a GPU" in trace.summary(times=True)


@pytest.mark.parametrize("name", caffeviz.math.__all__)
def test_every_math_function_reports_one_call_on_the_users_line(name):
    function, on_device = getattr(caffeviz.math, name), "_gpu_" in name
    arguments = {}
    for arg, parameter in inspect.signature(function).parameters.items():
        if parameter.annotation in ("Input", "Output", "InOut", "Array"):
            arguments[arg] = (caffeviz.to_device if on_device else np.asarray)(np.ones(4, np.float32))
        elif arg != "dtype":
            arguments[arg] = True if parameter.annotation == "Flag" else 1
    with record() as trace:
        _, line = function(**arguments), this_line()
    assert [(call.name, call.side) for call in trace.calls] == [(name, "gpu" if on_device else "cpu")]
    assert {(event.line, event.via) for event in trace.events} == {(line, "")}


def test_a_copys_result_is_dated_after_the_copy():
    source, target = Blob.from_array([1]), Blob(1)
    with record() as trace:
        target.copy_from(source)
    assert (
        trace.snapshots[-1].after == len(trace.events)
        and trace.snapshots[-1].memory == trace.events[-1].memory
    )


def test_a_write_that_follows_another_blobs_access_is_seen():
    x, y = Blob.from_array([7]), Blob(1)
    with record() as trace:
        np.copyto(y.mutable_cpu_data(), x.cpu_data())
        written = len(trace.events)
        x.gpu_data(), x.cpu_data()
    last = [snapshot for snapshot in trace.snapshots if snapshot.memory == trace.events[0].memory][-1]
    assert (last.after, last.content) == (written, np.float32(7).tobytes())


def test_checksums_grow_with_the_job_and_not_with_its_square(monkeypatch):
    summed, crc32 = [], zlib.crc32
    monkeypatch.setattr(zlib, "crc32", lambda buffer: summed.append(buffer.nbytes) or crc32(buffer))

    def bytes_summed(rows):
        blob = Blob(rows, 784)
        kept = blob.data
        summed.clear()
        with record():
            for row in range(rows):
                caffe_gpu_scal(784, 1, to_device(kept[row])), blob.gpu_data()
        return sum(summed)

    assert 0 < bytes_summed(1000) < 6 * bytes_summed(200)


def test_a_recording_can_be_entered_again():
    blob, recording = Blob.from_array([1]), record()
    with recording as trace:
        meet_blob(recording, blob)
        with pytest.raises(RuntimeError, match="running already"), recording:
            pass
    assert not trace.events and len(trace.blobs) == 1
    for call in (blob.gpu_data, lambda: blob.data.sum(), blob.gpu_data):
        with recording:
            call()
    assert [finding.kind for finding in trace.findings()] == ["unneeded_mutable"]


def test_a_blob_that_is_returned_takes_the_callers_variable():
    def make():
        return Blob(2)

    def make_through_another():
        return make()

    weights, bias = make(), make_through_another()
    assert (weights.name, bias.name, [make()][0].name) == ("weights", "bias", "blob1")
