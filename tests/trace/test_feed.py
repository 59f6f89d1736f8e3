"""A made-up framework, with no Blob in it, gets all that the recorder, the analysis and the views give."""

import os
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

import caffeviz
from caffeviz import record
from caffeviz.trace import paused
from caffeviz.trace.feed import Feed
from caffeviz.trace.recorder import record_everything

WORDS = {
    "advice.sync_in_loop": "Use toy.later($name)",
    "advice.stream_race.host": "Call toy.rest() after line $line",
    "caption.copy.fetch": "toy.fetch brings $size of $source home.",
    "native.copy": "toyMove",
    "native.kernel.square": "toySquare",
}
toy = Feed("toy", WORDS)


def new(name, count=8, side="gpu", **options):
    return toy.buffer(name, (count,), "int64", side, **options), 0, 8 * count


@pytest.fixture
def trace():
    older = new("weights", role="parameter")
    with record() as trace:
        home = new("home", side="cpu", pinned=True)
        for _ in range(10):
            squares = new("squares")
            toy.kernel("square", [older], [squares], flops=8, dtype="int64")
            toy.free(squares[0])
        for _ in range(100):
            toy.copy(older, home, cause="fetch")
        toy.copy(older, home, blocking=False, cause="fetch")
        toy.host_code(reads=[home])  # early
        toy.synchronize()
        toy.note("The toy is made up.")
    return trace


def test_findings_come_in_its_words(trace):
    race, waits = trace.findings()
    assert trace.sources[__file__][race.line].endswith("# early")
    assert (race.kind, race.blob, race.fix) == (
        "stream_race",
        "home",
        f"Call toy.rest() after line {race.line - 1}",
    )
    assert (waits.kind, waits.fix, len(waits.events)) == ("sync_in_loop", "Use toy.later(weights)", 100)
    assert "The toy is made up." in trace.summary() and "head" not in trace.summary()


def test_it_has_a_timeline(trace):
    timeline = trace.timeline()
    assert len([span for span in timeline.spans if span.lane == "compute"]) == 10
    assert {wait.cause for wait in timeline.waits} == {"fetch", "synchronize"}


def test_each_buffer_has_a_lane_and_no_caption_speaks_of_heads(trace):
    steps = pytest.importorskip("caffeviz.views.player.build").build_steps(trace)
    assert steps.names == ["weights", "squares", "home"] and not steps.has_blobs
    assert [[cell.state for cell in steps.lane(2, step).cells] for step in (0, 1, steps.last)] == [
        ["absent", "absent"],
        ["absent", "current"],
        ["absent", "released"],
    ]
    assert steps.held[:, 1].tolist() == [64, 128] and steps.held[:, -1].tolist() == [64, 64]
    kernel, copy = steps.operation(1), steps.operation(steps.last - 1)
    assert (kernel.calls, copy.calls) == ("toySquare", "toyMove")
    assert copy.sentence.startswith("toy.fetch brings 64 B of weights on the device home.")
    assert not any("head" in operation.sentence for operation in steps.operations)


def test_its_words_roles_and_types_are_saved_with_it(trace, tmp_path):
    trace.save(tmp_path / "toy.json")
    loaded = caffeviz.Trace.load(tmp_path / "toy.json")
    assert loaded == trace and loaded.words == {"toy": WORDS} and loaded.findings() == trace.findings()
    assert {(each.name, each.dtype, each.role, each.origin) for each in loaded.buffers.values()} == {
        ("weights", "int64", "parameter", "older"),
        ("home", "int64", "other", "new"),
        ("squares", "int64", "other", "new"),
    }


def test_a_librarys_frames_are_never_the_users_line(tmp_path):
    toy.library(str(tmp_path))
    library = {"toy": toy}
    exec(compile("def rest(): toy.synchronize()", os.path.join(tmp_path, "toy.py"), "exec"), library)
    with record() as trace:
        library["rest"]()
    assert [(event.file, event.via) for event in trace.events] == [(__file__, "rest")]


def test_a_release_in_another_thread_reaches_the_recording_that_met_the_buffer():
    with record() as trace:
        key, _, _ = new("x")
        (thread := threading.Thread(target=lambda: (toy.free(key), toy.synchronize()))).start()
        thread.join()
    assert [event.kind for event in trace.events] == ["alloc", "free"]


def test_a_recording_of_everything_hears_threads_and_pauses_but_no_look():
    blob = caffeviz.Blob(2000)
    blob.mutable_gpu_data()
    with record_everything() as trace:
        with paused():
            blob.gpu_diff()
        (thread := threading.Thread(target=blob.cpu_diff)).start()
        thread.join()
        repr(blob)
    assert [access.name for access in trace.accesses] == ["gpu_diff", "cpu_diff"] and not trace.kernels


STREAMS = st.integers(0, 2)
STEPS = st.one_of(
    st.tuples(st.just("kernel"), STREAMS, st.booleans(), st.sampled_from([(0, 32), (32, 64), (0, 64)])),
    st.tuples(st.sampled_from(["mark", "wait", "synchronize"]), STREAMS),
)


@given(st.lists(STEPS, max_size=12))
def test_a_race_is_found_exactly_when_no_chain_of_waits_orders_two_uses(steps):
    """The account keeps, for each stream and the host, the set of kernels that it comes after."""
    (key, _, _), after, host, marked, uses, races = new("x"), [set(), set(), set()], set(), None, [], False
    with record() as trace:
        for kind, stream, *rest in steps:
            if kind == "kernel":
                writes, (start, end) = rest
                toy.kernel("k", *[[], [(key, start, end)]][:: 1 if writes else -1], stream=stream)
                for number, (wrote, low, high) in enumerate(uses):
                    clashes = (writes or wrote) and max(low, start) < min(high, end)
                    races |= clashes and number not in after[stream] | host
                after[stream].add(len(uses))
                uses.append((writes, start, end))
            elif kind == "mark":
                marked = toy.mark(stream), set(after[stream])
            elif kind == "wait" and marked:
                toy.wait(stream, marked[0])
                after[stream] |= marked[1]
            elif kind == "synchronize":
                toy.synchronize(stream)
                host |= after[stream]
    assert ("stream_race" in [finding.kind for finding in trace.findings()]) == races


@pytest.mark.parametrize(("second", "races"), [((8, 64, 32), False), ((0, 56, 32), True), ((0, 64), True)])
def test_strided_views_that_interleave_do_not_race(second, races):
    key, _, _ = new("x")
    with record() as trace:
        toy.kernel("even", [], [(key, 0, 56, 32)], stream=1)
        toy.kernel("other", [], [(key, *second)], stream=2)
    assert bool(trace.findings()) == races
