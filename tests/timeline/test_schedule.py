"""The scheduler, against schedules worked out by hand and against its own rules."""

import dataclasses
from importlib import resources
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import caffeviz
from caffeviz import Blob, Stream, host_work, pinned, record, synchronize, to_device, to_host
from caffeviz.analysis.schedule import modelled_seconds
from caffeviz.math import caffe_copy, caffe_cpu_gemm, caffe_gpu_asum, caffe_gpu_gemm, caffe_gpu_scal
from caffeviz.profiling import CARDS, Card, Gemm
from caffeviz.trace.events import Copy, Mark, Synchronize, Wait, Work

# After the model's shares: 1,000 bytes a microsecond in memory and over the bus, and arithmetic for nothing.
ROUND = Card("Round", float32=1e20, float64=1e20, memory=1.25e9, bus=1.25e9)
N = 25_000  # 100 kB. A copy takes 10 + 100 µs, scaling in place 2 + 200, and each launch 30.

pytestmark = pytest.mark.usefixtures("simulated")


def ones(count=N):
    return np.ones(count, np.float32)


def times(items):
    return [(round(item.start * 1e6, 3), round(item.end * 1e6, 3)) for item in items]


def lane(line, name):
    return times(span for span in line.spans if span.lane == name)


def test_launches_return_at_once_and_a_read_waits_for_them_all():
    x = to_device(ones())
    with record() as trace:
        caffe_gpu_scal(N, 2, x)
        x *= 2
        to_host(x)
    line = trace.timeline(ROUND)
    assert (line.source, line.provenance) == ("modelled", "modelled on a Round")
    assert lane(line, "host") == [(0, 30), (30, 60), (60, 90)]
    assert lane(line, "compute") == [(30, 232), (232, 434)]
    assert lane(line, "d2h") == [(434, 544)]
    (wait,) = line.waits
    assert (times([wait]), wait.cause, wait.origin.code) == ([(90, 544)], "to_host", "to_host(x)")
    assert wait.line == trace.events[wait.event].line > 0
    copy = line.spans[wait.on]
    assert times([copy, line.spans[copy.launch], line.spans[copy.behind]]) == [
        (434, 544),
        (60, 90),
        (232, 434),
    ]
    assert (line.seconds, line.busy(), line.waited) == pytest.approx((544e-6, 514e-6, 454e-6))


def test_the_timeline_ends_when_the_device_does():
    x = to_device(ones())
    with record() as trace:
        x *= 2
    assert trace.timeline(ROUND).seconds == pytest.approx(232e-6)
    assert not trace.timeline(ROUND).waits


@pytest.mark.parametrize(
    ("is_pinned", "is_async", "waits", "kind"),
    [
        (True, True, [], None),
        (True, False, [(60, 342)], "upload"),
        (False, False, [(60, 332)], "upload"),  # It returns once the bytes are staged.
        (False, True, [(60, 332)], "pageable copy"),
    ],
)
def test_only_a_pinned_asynchronous_upload_lets_the_host_go(is_pinned, is_async, waits, kind):
    x, source = to_device(ones()), pinned(ones()) if is_pinned else ones()
    with record() as trace, Stream() as stream:
        x *= 2
        to_device(source, stream=stream if is_async else None)
    line = trace.timeline(ROUND)
    assert lane(line, "h2d") == [(232, 342)]
    assert times(line.waits) == waits
    assert all(wait.kind == kind for wait in line.waits)


@pytest.mark.parametrize(
    ("count", "is_async", "holds"), [(16_384, True, False), (16_385, True, True), (1, False, True)]
)
def test_a_small_asynchronous_upload_does_not_wait_for_its_stream(count, is_async, holds):
    x = to_device(ones())
    with record() as trace, Stream() as stream:
        x *= 2
        to_device(ones(count), stream=stream if is_async else None)
    line = trace.timeline(ROUND)
    assert (lane(line, "h2d")[0][0], bool(line.waits)) == (232, holds)


def test_pinning_costs_the_host_as_much_as_a_copy():
    caffeviz.set_mode_gpu()
    with record() as trace:
        Blob(N).cpu_data()
    (span,) = trace.timeline(ROUND).spans
    assert (span.lane, span.name, times([span])) == (
        "host",
        "pinning",
        [(0, 17.5)],
    )  # 5 µs, and 200 kB at 16 GB/s.


def test_pageable_memory_is_slower_than_the_bus():
    with record() as trace:
        to_device(ones())
        to_device(pinned(ones()))
    seconds = [span.seconds for span in trace.timeline("A100").spans if span.lane == "h2d"]
    assert seconds == pytest.approx([10e-6 + 1e5 / 8e9, 10e-6 + 1e5 / 25.6e9])


def test_double_buffering_hides_the_copies():
    batch, copying, working = pinned(ones()), Stream(), Stream()
    with record() as trace:
        for _ in range(3):
            x = to_device(batch, stream=copying)
            working.wait_event(copying.record())
            with working:
                x *= 2
        synchronize()
    line = trace.timeline(ROUND)
    assert lane(line, "h2d") == [(30, 140), (140, 250), (250, 360)]
    assert lane(line, "compute") == [(140, 342), (342, 544), (544, 746)]
    assert times(line.waits) == [(180, 746)]
    assert {span.stream for span in line.spans} == {0, 1, 2}


def test_uploads_and_downloads_have_an_engine_each_and_kernels_share_one():
    x, y, z = (to_device(ones()) for _ in range(3))
    out, source, streams = pinned(ones()), pinned(ones()), [Stream() for _ in range(4)]
    with record() as trace:
        to_device(source, stream=streams[0])
        to_host(x, stream=streams[1], out=out)
        for stream, array in zip(streams[2:], (y, z), strict=True):
            with stream:
                array *= 2
    line = trace.timeline(ROUND)
    assert (lane(line, "h2d"), lane(line, "d2h")) == ([(30, 140)], [(60, 170)])
    assert lane(line, "compute") == [(90, 292), (292, 494)]


def test_a_kernel_overtakes_one_that_waits_for_its_copy():
    y, source, stream = to_device(ones()), pinned(ones()), Stream()
    with record() as trace:
        with stream:
            x = to_device(source, stream=stream)
            x *= 2
        y *= 2
    assert lane(trace.timeline(ROUND), "compute") == [(292, 494), (90, 292)]


@pytest.mark.parametrize(("target", "end"), [("event", 232), ("stream", 434), ("device", 636)])
def test_each_synchronize_waits_for_its_own_part(target, end):
    x, y, stream = to_device(ones()), to_device(ones()), Stream()
    with record() as trace:
        with stream:
            x *= 2
            first = stream.record()
            x *= 2
        with Stream() as later:
            later.wait_event(stream.record())
            y *= 2
        {"event": first.synchronize, "stream": stream.synchronize, "device": synchronize}[target]()
    assert times(trace.timeline(ROUND).waits) == [(90, end)]


def test_a_reduction_waits_and_a_copy_within_the_device_does_not():
    caffeviz.set_mode_gpu()
    x, y = to_device(ones()), to_device(ones())
    with record() as trace:
        caffe_copy(N, x, y)
        caffe_gpu_asum(N, y)
    line = trace.timeline(ROUND)
    assert lane(line, "compute") == [(30, 232), (232, 334)]
    assert [(wait.cause, *times([wait])) for wait in line.waits] == [("caffe_gpu_asum", (60, 334))]


def test_host_math_and_host_work_are_priced_and_accessors_are_free():
    a, b, c = (Blob(100, 100) for _ in range(3))
    with record() as trace:
        host_work(0.002, "decode")
        caffe_cpu_gemm(False, False, 100, 100, 100, 1, a.cpu_data(), b.cpu_data(), 0, c.mutable_cpu_data())
    line = trace.timeline()
    assert [span.name for span in line.spans] == ["decode", "caffe_cpu_gemm"]
    assert lane(line, "host") == [(0, 2000), (2000, 2025)]  # 5 µs, and 2 MFLOP at 100 GFLOP/s.


@pytest.mark.parametrize("card", CARDS)
def test_a_gemm_and_its_copies_cost_what_the_profiler_says(card):
    caffeviz.set_mode_gpu()
    a, b, c = (Blob(700, 700) for _ in range(3))
    a.mutable_cpu_data(), b.mutable_cpu_data()
    with record(light=True) as trace:
        caffe_gpu_gemm(False, False, 700, 700, 700, 1, a.gpu_data(), b.gpu_data(), 0, c.mutable_gpu_data())
        c.cpu_data()
    line, row = trace.timeline(card), CARDS[card].row(Gemm(700, 700, 700))
    assert (line.busy("h2d"), line.busy("d2h")) == pytest.approx((row.upload.median, row.download.median))
    assert max(30e-6, line.busy("compute")) == pytest.approx(row.compute.median)


def test_an_edited_list_of_events_is_priced_as_the_edited_program():
    def program(stream):
        source = pinned(ones())
        with record() as trace:
            to_device(source, stream=stream)
            host_work(0.001)
        return trace

    slow, fast = program(None), program(Stream())
    edited = [dataclasses.replace(e, blocking=False) if isinstance(e, Copy) else e for e in slow.events]
    assert modelled_seconds(slow.events, ROUND) == slow.timeline(ROUND).seconds == pytest.approx(1140e-6)
    assert modelled_seconds(edited, ROUND) == fast.timeline(ROUND).seconds == pytest.approx(1030e-6)


def test_an_empty_or_cut_trace_says_so():
    with record() as empty:
        pass
    assert (empty.timeline().seconds, repr(empty.timeline())) == (
        0,
        "Timeline: nothing was computed or copied",
    )
    with record(max_events=2) as cut:
        for _ in range(5):
            host_work(0.001)
    assert "only its first 2 events" in repr(cut.timeline())
    with pytest.raises(ValueError, match="no model of the card 'T5'"):
        cut.timeline("T5")


def test_the_model_is_near_the_h100_recording():
    trace = caffeviz.load(resources.files("caffeviz.course") / "data" / "h100_trace.json")
    measured, modelled = trace.timeline(), trace.timeline("H100")
    assert (measured.source, modelled.source) == ("measured", "modelled")
    work = [event for event in trace.calls + trace.copies if getattr(event, "name", "") != "caffe_copy"]
    assert measured.busy() == pytest.approx(sum(event.seconds for event in work))
    assert [wait.cause for wait in measured.waits] == [wait.cause for wait in modelled.waits]
    # A recorded time covers the call and its work. Most of the step lies between the recorded calls.
    assert "lacks array code" in repr(measured) and "lacks array code" in repr(modelled)
    assert 0.8 < modelled.seconds / measured.busy() < 1.25


_ACTIONS = ["kernel", "upload", "download", "reduce", "host", "record", "wait", "stream", "event", "device"]


def programs(streams):
    numbers = st.integers(0, streams - 1), st.sampled_from([1, 2_000, N]), st.booleans(), st.booleans()
    return st.lists(st.tuples(st.sampled_from(_ACTIONS + _ACTIONS[:3]), *numbers), max_size=30)


def run(program):
    streams, marks = [Stream() for _ in range(3)], []
    with record(light=True) as trace:
        for action, number, count, is_pinned, is_async in program:
            stream, host = streams[number], pinned(ones(count)) if is_pinned else ones(count)
            with stream:
                x = to_device(host, stream=stream if is_async else None) if action == "upload" else None
                x = x if x is not None else caffeviz.current_device().xp.empty(count, np.float32)
                if action == "kernel":
                    x.fill(1)
                elif action == "download":
                    to_host(x, stream=stream if is_async else None, out=host)
                elif action == "reduce":
                    caffe_gpu_asum(count, x)
                elif action == "host":
                    host_work(count * 1e-8)
                elif action == "record":
                    marks.append(stream.record())
                elif action == "wait" and marks:
                    stream.wait_event(marks[count % len(marks)])
                elif action == "event" and marks:
                    marks[count % len(marks)].synchronize()
                elif action in ("stream", "device"):
                    (stream.synchronize if action == "stream" else synchronize)()
    return trace


@settings(max_examples=120, derandomize=True, deadline=None)
@given(programs(streams=3))
def test_no_engine_overlaps_itself_and_nothing_starts_before_what_it_waits_for(program):
    trace = run(program)
    line = trace.timeline(ROUND)
    host = [span for span in line.spans if span.lane == "host"] + line.waits
    engines = [[span for span in line.spans if span.lane == name] for name in ("h2d", "d2h", "compute")]
    for items in (host, *engines):
        assert all(a.end <= b.start for a, b in pairwise(sorted(items, key=lambda item: item.start)))

    # CUDA's rules, followed here on their own: when each stream, CUDA event and the host may go on.
    work = {span.event: span for span in line.spans if span.lane != "host"}
    calls = {span.event: span for span in line.spans if span.lane == "host"}
    free, marks, host_free = {}, {}, 0.0
    for index, event in enumerate(trace.events):
        if index in calls:
            assert calls[index].start == pytest.approx(host_free)
            host_free = calls[index].end
        if index in work:
            span = work[index]
            earliest = max(host_free, free.get(event.stream, 0))
            engine_ends = [other.end for other in work.values() if other.lane == span.lane]
            assert span.start == earliest or (span.start > earliest and span.start in engine_ends)
            free[event.stream] = span.end
            is_pageable = isinstance(event, Copy) and not event.pinned
            if event.blocking or (is_pageable and (span.lane == "d2h" or event.nbytes > 65_536)):
                host_free = span.end - (10e-6 if is_pageable and span.lane == "h2d" else 0)
        elif isinstance(event, Mark):
            marks[event.mark] = free.get(event.stream, 0)
        elif isinstance(event, Wait):
            free[event.stream] = max(free.get(event.stream, 0), marks[event.mark])
        elif isinstance(event, Synchronize):
            ends = {"stream": free.get(event.stream, 0), "event": marks.get(event.mark, 0)}
            host_free = max(host_free, ends.get(event.target, max(free.values(), default=0)))
    assert line.seconds == pytest.approx(max([host_free, *free.values()]))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(programs(streams=1))
def test_removing_a_wait_never_lengthens_a_single_stream_program(program):
    trace = run(program)
    whole = trace.timeline(ROUND).seconds
    for index, event in enumerate(trace.events):
        instead = [dataclasses.replace(event, blocking=False)] if isinstance(event, Work) else []
        if instead or isinstance(event, Synchronize | Wait):
            events = [*trace.events[:index], *instead, *trace.events[index + 1 :]]
            assert modelled_seconds(events, ROUND) <= whole + 1e-12
