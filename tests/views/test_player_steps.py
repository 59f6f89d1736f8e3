"""The player's steps, against the memory that they tell of."""

import sys

import numpy as np
import pytest
from hypothesis import given

pytest.importorskip("anywidget")

import caffeviz
from caffeviz import Blob, Stream, SyncedHead, SyncedMemory, record, syncedmem
from caffeviz.math import caffe_cpu_gemm, caffe_exp, caffe_gpu_axpby, caffe_gpu_set
from caffeviz.trace import scope
from caffeviz.views.player.branch import branch
from caffeviz.views.player.build import build_steps
from caffeviz.views.player.text import headline
from tests.views.player_helpers import programs, run


def operations(steps):
    return [steps.operation(step) for step in range(1, steps.last + 1)]


def values(steps, step, row=0):
    return [None if cell.values is None else cell.values.tolist() for cell in steps.lane(row, step).cells]


@given(programs, programs)
def test_each_step_shows_what_the_memory_really_held(before, during):
    trace, truths = run(before, during)
    steps = build_steps(trace)
    for events, (rows, held) in truths:
        step = int(steps.of_events(events - 1))
        for row in [row for row in range(2 * len(steps.names)) if row // 2 not in steps.headless]:
            lane = steps.lane(row, step)
            cells = [
                (cell.state, got) for cell, got in zip(lane.cells, values(steps, step, row), strict=True)
            ]
            assert (lane.head, lane.shape, cells) == rows[lane.name]
        if len(steps.names) == 3 and not steps.headless:
            assert steps.held[:, step].tolist() == held


@given(programs, programs)
def test_steps_hold_every_access_call_and_copy_once(before, during):
    trace, _ = run(before, during)
    told = operations(build_steps(trace))
    assert [(m.way, m.nbytes) for m in told if m.way] == [(c.direction, c.nbytes) for c in trace.copies]
    assert [(m.old, m.new) for m in told if m.kind == "access"] == [(a.old, a.new) for a in trace.accesses]
    assert sum(move.kind == "call" for move in told) == len(trace.calls)
    assert not any(move.kind == "free" for move in told), "no blob was dropped"
    assert all(
        ("are copied" in m.sentence) == bool(m.way)
        for m in told
        if m.kind == "access" and "push" not in m.title
    )


def in_state(head):
    memory = SyncedMemory(8)
    for name in {0: [], 1: ["cpu_data"], 2: ["gpu_data"], 3: ["cpu_data", "gpu_data"]}[head]:
        getattr(memory, name)()
    return memory


@pytest.mark.parametrize(
    ("name", "head"),
    [
        *(
            (f"{kind}{side}_data", head)
            for kind in ("", "mutable_", "set_")
            for side in ("cpu", "gpu")
            for head in SyncedHead
        ),
        ("async_gpu_push", SyncedHead.HEAD_AT_CPU),
    ],
)
def test_the_marked_lines_are_those_that_python_ran(name, head):
    memory, ran, array = in_state(head), set(), np.zeros(8, np.uint8)
    arguments = {
        "set_cpu_data": [array],
        "set_gpu_data": [caffeviz.to_device(array)],
        "async_gpu_push": [Stream()],
    }

    def watch(frame, event, _):
        if frame.f_code.co_filename == syncedmem.__file__:
            ran.add(frame.f_lineno)
            return watch

    earlier = sys.gettrace()
    with record() as trace:
        sys.settrace(watch)
        try:
            getattr(memory, name)(*arguments.get(name, []))
        finally:
            sys.settrace(earlier)
    listing = [
        line
        for line in branch(build_steps(trace).operation(1).branch)
        if not line[1].strip().startswith(("def ", "else:"))
    ]
    assert (
        {number for number, _, marked in listing if marked}
        == ran & {number for number, _, _ in listing}
        != set()
    )


def test_alternating_reads_are_explained_as_free():
    x = Blob.from_array([1, 2], name="x")
    with record() as trace:
        x.gpu_data(), x.cpu_data(), x.gpu_data(), x.data
    first, second, third, fourth = operations(build_steps(trace))
    assert first.sentence.startswith("Only the host has the newest values, so 8 B are copied")
    assert "reading is free" in second.sentence and "reading is free" in third.sentence
    assert fourth.title == "x.data, which is mutable_cpu_data()"
    assert "marks the device's copy stale" in fourth.sentence


def test_a_shrunken_blob_still_copies_its_capacity():
    x = Blob.from_array(np.ones(100))
    x.reshape(2)
    with record() as trace:
        x.gpu_data()
    assert "400 B (the whole capacity" in build_steps(trace).operation(1).sentence


def test_a_stale_write_does_not_show_before_it_happened():
    x = Blob(2, name="x")
    with record() as trace:
        kept = x.mutable_cpu_data()
        x.gpu_data()
        kept[0] = 9
        x.gpu_data()
    steps = build_steps(trace)
    assert values(steps, 2) == [[0, 0], [0, 0]]
    assert values(steps, 3) == [[9, 0], [0, 0]]
    assert "Before this step, an array kept on the host was written" in steps.operation(3).sentence


def test_a_push_is_in_flight_until_it_is_waited_for():
    x, stream = Blob.from_array([1, 2]), Stream()
    with record() as trace:
        x.data_memory.async_gpu_push(stream)
        x.gpu_data()
        stream.synchronize()
    steps = build_steps(trace)
    assert [steps.lane(0, step).cells[1].state for step in range(4)] == [
        "absent",
        "in flight",
        "in flight",
        "current",
    ]
    assert "may still be under way" in steps.operation(2).sentence
    assert values(steps, 3) == [[1, 2], [1, 2]]


def test_adopted_memory_is_marked_and_not_counted_as_held():
    x = Blob.from_array([1, 2])
    with record() as trace:
        x.set_cpu_data(np.ones(2, np.float32))
    steps = build_steps(trace)
    assert [steps.lane(0, step).cells[0].note for step in (0, 1)] == ["pageable", "adopted"]
    assert steps.held[0].tolist() == [8, 0]


@pytest.mark.parametrize("make", [lambda: Blob(3, name="x"), lambda: Blob.from_array([1, 2, 3], name="x")])
def test_a_blob_rebuilt_in_a_loop_keeps_one_row(make):
    with record() as trace:
        for _ in range(50):
            x = make()
            x.gpu_data()
    steps = build_steps(trace)
    assert steps.names == ["x"]
    assert steps.lane(0, steps.last).cells[1].state == "current"
    assert steps.held[1, -1] == 12


def test_living_namesakes_get_a_row_each():
    first, second = Blob(1, name="x"), Blob(2, name="x")
    with record() as trace:
        first.cpu_data(), second.cpu_data()
    assert build_steps(trace).names == ["x", "x#2"]


def test_a_release_is_a_step():
    with record() as trace:
        x = Blob(2, name="x")
        x.cpu_data(), x.gpu_data(), x.cpu_diff()
        del x
    steps = build_steps(trace)
    assert steps.operation(4).title == "x is released"
    assert "16 B on the host and 8 B on the device" in steps.operation(4).sentence
    assert steps.lane(0, 4).head is None and steps.held[:, 4].tolist() == [0, 0]


def test_a_bare_memory_and_a_gpu_shape_have_one_row_each():
    memory, x = SyncedMemory(3), Blob(2, 5, name="x")
    with record() as trace:
        memory.mutable_cpu_data()[...] = 7
        x.gpu_shape()
    steps = build_steps(trace)
    assert [steps.row_name(0), steps.row_name(2)] == ["memory", "x.shape.data"]
    assert values(steps, steps.last) == [[7, 7, 7], None]
    assert values(steps, steps.last, 2) == [[2, 5], [2, 5]]


def test_values_end_with_the_snapshot_budget():
    x = Blob(2)
    with record(snapshot_budget=700) as trace:
        for _ in range(6):
            x.mutable_cpu_data()[...] += 1
    steps = build_steps(trace)
    assert [values(steps, step)[0] for step in range(1, 7)] == [[1, 1], [2, 2], [3, 3], None, None, None]
    assert "snapshot budget" in steps.notes[0]


@pytest.mark.parametrize("cap", range(8))
def test_a_trace_cut_anywhere_says_so(cap):
    x = Blob(2)
    with record(max_events=cap) as trace:
        x.cpu_data(), x.gpu_data(), x.cpu_data()
    steps = build_steps(trace)
    assert steps.last == len(trace.accesses) == steps.held.shape[1] - 1
    assert steps.notes[0].startswith(f"The trace was cut after {cap} events")
    assert "of a cut trace" in headline(steps)


def test_memory_left_to_a_sharer_is_released_under_the_sharer_s_name():
    x, y = Blob(4, name="x"), Blob(4, name="y")
    with record() as trace:
        y.share_data(x)
        y.gpu_data()
        x.reshape(9)
        del y
    steps = build_steps(trace)
    assert steps.operation(steps.last).title == "y.data is released"
    assert steps.site(steps.last)[2] == ""


def test_each_step_names_what_caffe_would_call():
    x, y = Blob(4), Blob(4, dtype=np.float64)
    with record() as trace:
        host = x.mutable_cpu_data()
        caffe_cpu_gemm(False, False, 1, 1, 1, 1.0, host[:1], host[1:2], 0.0, host[2:3])
        caffe_exp(4, host, host)
        x.gpu_data(), x.gpu_data()
        device = y.mutable_gpu_data()
        caffe_gpu_axpby(4, 1.0, device, 2.0, device)
        caffe_gpu_set(4, 0, device), caffe_gpu_set(4, 1, device)
        del device, y
    assert [operation.calls for operation in operations(build_steps(trace))] == [
        "malloc, memset",
        "cblas_sgemm",
        "vsExp",
        "cudaMalloc, cudaMemcpy",
        "no CUDA call",
        "cudaMalloc, cudaMemset",
        "cublasDscal, cublasDaxpy",
        "cudaMemset",
        "set_kernel",
        "cudaFree",
    ]


def test_a_test_net_s_blobs_are_marked_and_leave_the_plain_names_to_training():
    training, testing = Blob(1, name="data"), Blob(1, name="data")
    with record() as trace:
        with scope("input", "test"):
            testing.share_data(training)
            testing.cpu_data()
        with scope("input", "forward"):
            training.cpu_data()
    assert build_steps(trace).names == ["test:data", "data"]


def test_a_diff_gets_a_lane_only_if_a_step_uses_it():
    x, y = Blob(1, name="x"), Blob(1, name="y")
    with record() as trace:
        x.reshape(2), y.cpu_diff(), y.reshape(2)
    steps = build_steps(trace)
    assert list(map(steps.row_name, steps.used_rows)) == ["x.data", "y.data", "y.diff"]


def test_a_line_of_array_code_is_one_step_for_each_time_it_runs():
    x, y = Blob.from_array([1, 2], name="x"), Blob(2, name="y")
    with record() as trace:
        y.mutable_gpu_data()[...] = x.gpu_data() * 2 + x.gpu_data()
        kept = y.mutable_gpu_data()
        for _ in range(2):
            kept += 1
        for _ in range(2):
            x.gpu_data().sum()
    steps = build_steps(trace)
    at = [step for step in range(steps.last + 1) if steps.operation(step).kind == "kernel"]
    titles = [steps.operation(step).title.removeprefix("array code: ") for step in at]
    assert titles == ["multiply, add, assign", "add", "add", "sum", "sum"]
    assert (
        "The device reads x.data, and writes y.data (3 kernels, 2 temporary arrays)"
        in steps.operation(at[0]).sentence
    )
    assert [values(steps, step, 2)[1] for step in (at[0] - 1, *at[:3])] == [[0, 0], [3, 6], [4, 7], [5, 8]]


def test_explicit_copies_are_steps_that_say_whether_the_host_waits():
    x, stream = Blob(2, name="x"), Stream()
    device = x.mutable_gpu_data()
    with record() as trace:
        device.set(device.get() + 1)
        device[0].item()
        caffeviz.to_device(caffeviz.pinned(np.ones(1)), stream=stream)
        caffeviz.to_device(np.ones(10_000), stream=stream)
    told = operations(build_steps(trace))
    assert [(each.title, each.way, each.nbytes, each.calls) for each in told] == [
        ("get() of x.data", "d2h", 8, "cudaMemcpy"),
        ("set() of x.data", "h2d", 8, "cudaMemcpy"),
        ("item() of x.data", "d2h", 4, "cudaMemcpy"),
        *[("to_device()", "h2d", nbytes, "cudaMemcpyAsync") for nbytes in (8, 80_000)],
    ]
    for each, words in zip(told[2:], ["host waits", "queues the work on stream 1", "pageable"], strict=True):
        assert words in each.sentence


def test_a_push_lands_with_the_first_work_of_a_stream_that_waited_for_it():
    x, copying, working = Blob.from_array([1, 2]), Stream(), Stream()
    with record() as trace:
        x.data_memory.async_gpu_push(copying)
        device = x.gpu_data()
        with working:
            device.sum()
            working.wait_event(copying.record())
            device.sum()
        caffeviz.host_work(0.5)
    steps = build_steps(trace)
    assert [steps.lane(0, step).cells[1].state for step in range(1, 7)] == ["in flight"] * 5 + ["current"]
    assert values(steps, 6) == [[1, 2], [1, 2]]
    assert "on stream 2 will wait for the event on stream 1" in steps.operation(5).sentence
    assert "busy for 500" in steps.operation(7).sentence


def test_a_push_that_lands_with_other_work_shows_its_new_values():
    x, stream = Blob.from_array([1]), Stream()
    x.gpu_data()
    with record() as trace:
        x.mutable_cpu_data()[...] = 2
        x.data_memory.async_gpu_push(stream)
        with stream:
            caffeviz.to_device(np.ones(1))
    steps = build_steps(trace)
    assert [values(steps, step) for step in (1, 2, 3)] == [[[2], [1]], [[2], None], [[2], [2]]]


def test_the_host_s_side_is_pinned_if_first_used_in_gpu_mode():
    early, late = Blob.from_array([1]), Blob(1)
    caffeviz.set_mode_gpu()
    with record() as trace:
        early.cpu_data(), late.cpu_data()
    steps = build_steps(trace)
    assert [steps.lane(row, 2).cells[0].note for row in (0, 2)] == ["pageable", "pinned"]
    assert steps.operation(2).calls == "cudaMallocHost, memset"


BATCH = np.ones(3, np.float32)  # Only a global variable gives its name to an older array.


def test_a_plain_host_array_has_a_lane_at_the_steps_that_copy_it():
    with record() as trace:
        for _ in range(2):
            there = caffeviz.to_device(BATCH)
            there.sum()
    steps = build_steps(trace)
    row = 2 * steps.names.index("BATCH")
    states = [steps.lane(row, step).cells[0].state for step in range(5)]
    assert states == ["not tracked", "current", "not tracked", "current", "not tracked"]
    assert "from BATCH on the host to there on the device" in steps.operation(3).sentence
    assert steps.is_counted == (False, True)
