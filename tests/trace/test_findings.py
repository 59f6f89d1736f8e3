import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import caffeviz
from caffeviz import Blob, Stream, pinned, record, to_device, to_host
from caffeviz.analysis.findings import KINDS
from caffeviz.math import (
    caffe_cpu_gemv,
    caffe_gpu_add,
    caffe_gpu_axpy,
    caffe_gpu_gemm,
    caffe_gpu_scal,
    caffe_gpu_set,
    caffe_set,
)


@pytest.fixture(params=[4, 300_000])
def x(request):
    """A synced blob, small enough for snapshots or not."""
    blob = Blob.from_array(np.arange(request.param), name="x")
    blob.gpu_data()
    return blob


def found(trace):
    """Each finding's kind, with the comment on the line that it blames."""
    return [(f.kind, trace.sources[f.file][f.line].partition("# ")[2]) for f in trace.findings()]


def test_reading_through_dot_data(x):
    with record() as trace:
        x.data.sum()  # here
        x.gpu_data()
    assert found(trace) == [("unneeded_mutable", "here")]
    (finding,) = trace.findings()
    assert (
        finding.nbytes == 4 * x.count() and "x.data " in finding.message and "x.cpu_data()" in finding.message
    )


def test_a_mutable_input_to_a_math_call(x):
    y = Blob(x.shape)
    with record() as trace:
        caffe_gpu_axpy(x.count(), 1, x.mutable_gpu_data(), y.mutable_gpu_data())  # here
        x.cpu_data(), y.cpu_data()
    assert found(trace) == [("unneeded_mutable", "here")]


def test_a_loop_gives_one_finding_for_each_mistake(x):
    with record() as trace:
        for _ in range(5):
            caffe_gpu_scal(x.count(), 2, x.mutable_gpu_data())
            x.data.max()  # here
    assert found(trace) == [("unneeded_mutable", "here")] and len(trace.findings()[0].events) == 4


@pytest.mark.parametrize(
    "overwrite",
    [
        lambda x, y: caffe_gpu_set(x.count(), 0, x.mutable_gpu_data()),
        lambda x, y: caffe_gpu_add(x.count(), y.gpu_data(), y.gpu_data(), x.mutable_gpu_data()),
        lambda x, y: caffe_gpu_gemm(
            0, 0, x.count(), 1, 1, 1, y.gpu_data(), y.gpu_data(), 0, x.mutable_gpu_data()
        ),
        lambda x, y: (caffeviz.set_mode_gpu(), x.copy_from(y)),
        lambda x, y: (x.scale_data(2), x.gpu_data(), x.scale_data(2), x.from_proto(y.to_proto())),
    ],
)
@pytest.mark.parametrize("light", [False, True])
def test_a_copy_that_is_overwritten(x, overwrite, light):
    x.data[0] = 5
    with record(light=light) as trace:
        overwrite(x, Blob(x.shape))
    assert [(f.kind, f.blob, f.nbytes) for f in trace.findings()] == [
        ("overwritten_copy", "x", 4 * x.count())
    ]


@pytest.mark.parametrize(
    "use",
    [
        lambda x, y: caffe_gpu_set(x.count() - 1, 0, x.mutable_gpu_data()),
        lambda x, y: caffe_gpu_add(x.count(), y.gpu_data(), out := x.mutable_gpu_data(), out),
        lambda x, y: caffe_gpu_gemm(
            0, 0, x.count(), 1, 1, 1, y.gpu_data(), y.gpu_data(), 1, x.mutable_gpu_data()
        ),
        lambda x, y: (x.gpu_data().sum(), caffe_gpu_set(x.count(), 0, x.mutable_gpu_data())),
        lambda x, y: (to_host(out := x.mutable_gpu_data()), caffe_gpu_set(x.count(), 0, out)),
    ],
)
def test_a_copy_that_is_needed(x, use):
    x.data[0] = 5
    with record() as trace:
        use(x, Blob(x.shape))
    assert not trace.findings()


@pytest.mark.parametrize("is_seen", [True, False])
def test_a_write_through_a_kept_host_array(x, is_seen):
    with record() as trace:
        kept = x.mutable_cpu_data()  # taken
        kept[0] = 1
        x.gpu_data()
        (kept if is_seen else np.asarray(kept))[-1] = -1  # written
        assert float(x.gpu_data()[-1]) != -1
    assert found(trace) == [("stale_write", "written" if is_seen else "taken")]


def test_a_stale_write_that_a_download_destroys(x):
    kept = x.data
    caffe_gpu_scal(x.count(), 2, x.mutable_gpu_data())
    with record() as trace:
        x.gpu_data()
        kept[1] = -1
        assert x.cpu_data()[1] == 2  # here
    assert found(trace) == [("stale_write", "here")]


def test_a_math_call_through_a_kept_device_array_is_blamed_itself(x):
    with record() as trace:
        kept = x.mutable_gpu_data()
        kept += 1
        x.cpu_data()
        caffe_gpu_scal(x.count(), 2, kept)  # here
    assert found(trace) == [("stale_write", "here")]


def test_a_stale_write_to_a_blob_that_is_then_dropped():
    def program():
        blob, outside = Blob(2), np.ones(2, np.float32)
        kept = blob.data
        other = Blob(2)
        other.set_cpu_data(outside)  # adopted
        blob.gpu_data(), other.gpu_data()
        kept[0] = outside[0] = 3  # own
        blob.asum_data(), other.asum_data()

    with record() as trace:
        program()
    assert sorted(found(trace)) == [("stale_write", "adopted"), ("stale_write", "own")]


def test_a_late_mutable_call_rescues_the_write(x):
    with record() as trace:
        kept = x.data
        kept[0] = 7
        x.gpu_data()
        kept[0] = 8
        x.mutable_cpu_data()
        assert float(x.gpu_data()[0]) == 8
    assert not trace.findings()


@pytest.mark.parametrize("wait", [False, True])
def test_using_a_push(x, wait):
    stream = Stream()
    with record() as trace:
        x.data[0] = 9
        x.data_memory.async_gpu_push(stream)
        x.cpu_data()
        (stream if wait else Stream()).synchronize()
        x.asum_data()  # here
        stream.synchronize()
        x.asum_data()
    assert found(trace) == ([] if wait else [("unsynchronized_push", "here")])
    assert all(finding.nbytes == 4 * x.count() for finding in trace.findings())


def test_a_training_loop_that_feeds_and_reads_is_clean(x):
    weights, out = Blob.from_array(np.ones(x.shape)), Blob(x.shape)
    with record() as trace:
        for step in range(10):
            x.data[...] = step + 0.5
            caffe_gpu_add(x.count(), x.gpu_data(), weights.gpu_data(), out.mutable_gpu_data())
            caffe_gpu_scal(
                x.count(), 1, weights.mutable_gpu_data()
            )  # Changes nothing, yet counts as a write.
            out.cpu_data(), weights.cpu_data(), to_host(to_device(np.ones(1)))
    assert repr(trace.findings()) == "No findings."


def test_host_only_programs_are_clean():
    a, y = Blob(2, 2), Blob(2)
    with record() as trace:
        kept = a.data
        for _ in range(5):
            kept += 1
            caffe_cpu_gemv(False, 2, 2, 1, a.data, a.data[0], 0, y.data)
    assert not trace.findings()


@given(
    st.lists(st.tuples(st.sampled_from(["cpu", "gpu"]), st.sampled_from(["read", "add", "scale", "push"])))
)
def test_correct_programs_have_no_bugs(steps):
    blob, kept = Blob.from_array([1, 2], np.float64), []
    with record() as trace:
        for side, action in steps:
            if action == "read":
                kept.append(getattr(blob, side + "_data")())
            elif action == "add":
                kept.append(getattr(blob, f"mutable_{side}_data")())
                kept[-1] += 1
            elif action == "scale":
                blob.scale_data(1)
            elif blob.data_memory.head.name == "HEAD_AT_CPU":
                blob.data_memory.async_gpu_push(stream := Stream())
                stream.synchronize()
    assert {finding.kind for finding in trace.findings()} <= {"ping_pong"}


def test_crossings_outside_a_loop_are_no_ping_pong(x):
    with record() as trace:
        x.data[0] += 1
        x.mutable_gpu_data()[0] += 1
        x.data[0] += 1
        x.mutable_gpu_data()[0] += 1
        x.data[0] += 1
        x.mutable_gpu_data()[0] += 1
        x.data[0] += 1
    assert len(trace.copies) == 6 and not trace.findings()


def test_another_threads_work_is_no_stale_write(x):
    from concurrent.futures import ThreadPoolExecutor

    with record() as trace, ThreadPoolExecutor() as pool:
        kept = x.cpu_data()
        x.gpu_data()
        pool.submit(lambda: (x.data.fill(3), x.gpu_data())).result()
        assert float(x.gpu_data()[0]) == kept[0]
    assert not trace.findings()


def test_light_and_cut_traces_list_what_they_could_not_check(x):
    with record() as full, record(light=True) as light, record(max_events=1) as cut:
        x.data, x.gpu_data()
    assert full.findings().unchecked == {}
    assert set(light.findings().unchecked) == {"unneeded_mutable", "stale_write"} and not light.findings()
    assert len(cut.findings().unchecked) == len(KINDS) and "cut" in repr(cut.findings())


def test_refilling_and_adopting_one_buffer_is_no_stale_write(x):
    batch = np.zeros(x.count(), np.float32)
    with record() as trace:
        for step in range(4):
            batch[...] = step + 1
            x.set_cpu_data(batch)
            caffe_gpu_scal(x.count(), 2, x.mutable_gpu_data())
    assert not trace.findings()


def test_a_copy_that_array_code_reads_is_needed(x):
    n = x.count()
    with record() as trace:
        x.scale_data(2)
        values = x.mutable_cpu_data()
        assert values.sum() > 0
        caffe_set(n, 1, values)
        x.mutable_gpu_data()[...] += 1
        to_device(values := x.mutable_cpu_data())
        caffe_set(n, 1, values)
    assert not trace.findings()


def test_on_the_host_an_overwrite_counts_in_the_accessors_own_statement(x):
    with record() as trace:
        x.scale_data(2)
        caffe_set(x.count(), 1, x.mutable_cpu_data())
        x.gpu_data(), x.scale_data(2)
        values = x.mutable_cpu_data()
        caffe_set(x.count(), 1, values)
    assert [(f.kind, len(f.events), "caffe_set" in f.message) for f in trace.findings()] == [
        ("overwritten_copy", 1, True)
    ]


@pytest.mark.parametrize("read", [False, True])
def test_a_push_that_is_overwritten(x, read):
    with record() as trace:
        x.data[0] = 5
        x.data_memory.async_gpu_push(stream := Stream())  # here
        stream.synchronize()
        if read:
            x.gpu_data().sum()
        caffe_gpu_set(x.count(), 0, x.mutable_gpu_data())
    assert found(trace) == ([] if read else [("overwritten_copy", "here")])


def test_a_function_that_makes_its_blob_anew_gives_one_ping_pong():
    with record() as trace:
        for _ in range(4):
            blob = Blob(2, name="x")
            for _ in range(3):
                blob.data[...] += 1
                blob.mutable_gpu_data()[...] += 1
    assert [(f.kind, len(f.events)) for f in trace.findings()] == [("ping_pong", 20)]


def test_an_empty_blob_wastes_nothing():
    blob = Blob(0)
    with record() as trace:
        for _ in range(4):
            blob.data[...] += 1
            blob.mutable_gpu_data()[...] += 1
    assert trace.copies and not trace.findings()


def test_a_wait_between_two_blocks_of_one_recording_counts(x):
    recording, stream = record(), Stream()
    with recording:
        x.data[0] = 1
        x.data_memory.async_gpu_push(stream)
    stream.synchronize()
    with recording as trace:
        x.asum_data()
    assert found(trace) == []


def test_a_light_recording_suggests_a_const_read_before_another_side(x):
    with record(light=True) as trace:
        for _ in range(3):
            caffe_gpu_set(x.count(), 1, x.mutable_gpu_data())
            x.data.sum()  # here
    assert found(trace) == [("overwritten_copy", "here")]
    assert trace.findings()[0].fix.endswith("only reads, use x.cpu_data()")


def test_the_way_to_write_on_the_other_side_is_complete(x):
    x.mutable_gpu_data()
    with record() as trace:
        x.data[...] = np.ones(x.shape)
        caffe_gpu_set(x.count(), 1, x.mutable_gpu_data())
    fixes = [finding.fix for finding in sorted(trace.findings(), key=lambda finding: finding.line)]
    assert "x.mutable_gpu_data() (host values need to_device)" in fixes[0]
    assert "a blob that the host has not filled" in fixes[1]
    assert [(finding.saving, finding.cost > 0) for finding in trace.findings()] == [(None, True)] * 2


def test_a_refill_that_only_a_checksum_shows_is_blamed_on_its_upload():
    stream, staged = Stream(), pinned(np.ones(4))
    slot = to_device(staged)
    with record() as trace:
        for step in range(3):
            np.asarray(staged)[:] = step
            to_device(staged, stream=stream, out=slot)  # here
            with stream:
                slot *= 2
        stream.synchronize()
    assert found(trace) == [("stream_race", "here")]


def test_what_happens_between_two_blocks_of_one_recording_is_no_mistake(x):
    recording = record()
    with recording:
        x.data[0] = 1
        x.gpu_data()
    x.data[1] = 8
    with recording:
        x.mutable_gpu_data()[...] += 1
        kept = x.data
    kept.sum()
    with recording as trace:
        kept[...] = 0
    assert found(trace) == []
