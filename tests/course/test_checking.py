"""The machinery, as an instructor who writes an exercise meets it."""

import contextlib
import gc
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import caffeviz
from caffeviz import SyncedHead
from caffeviz.course import Trial, check, exercise, judge
from caffeviz.course.checking import EXERCISES
from caffeviz.course.outputs import close_text
from caffeviz.device import host_values

FILLED = list(SyncedHead)[1:]


@pytest.fixture(autouse=True)
def _doubling():
    @exercise
    def double(trial):
        """Blobs can scale themselves."""
        values = trial.array(*trial.sizes(2))
        x, other = trial.blob("x", values, trial.choose(*FILLED)), trial.blob("other", values)
        trial.run(x, other)
        trial.expect_blob(x, 2 * values)
        trial.expect_transfers(at_most=0)

    yield
    del EXERCISES["double"]


def test_a_pass_is_true_and_printed(capsys):
    def double(x, other):
        x.scale_data(2)

    assert check(double)
    assert capsys.readouterr().out.endswith("double\nRight in 12 trials, with no transfers.\n")


def test_a_wrong_value_is_named_and_blamed_on_its_writer():
    def triple(x, other):
        x.scale_data(3)
        other.cpu_data()

    verdict = judge(triple, "double")
    assert "On the host, x.data is wrong in" in verdict.message
    assert verdict.message.endswith("Hint: Blobs can scale themselves.")
    assert verdict.trace.events[verdict.event].name == "caffe_scal"


def test_a_transfer_too_many_is_blamed_on_the_copy():
    verdict = judge(lambda x, other: np.multiply(x.data, 2, out=x.data), "double")
    blamed = verdict.trace.events[verdict.event]
    assert (blamed.kind, blamed.direction, blamed.file) == ("copy", "d2h", __file__)


def test_a_write_behind_the_blobs_back_fails():
    def sneaky(x, other):
        if x.data_memory.head is SyncedHead.SYNCED:
            x.data_memory._cpu.view(np.float32)[:] *= 2
        else:
            x.scale_data(2)

    assert "On the device, x.data is wrong" in judge(sneaky, "double").message


def test_changing_an_input_fails():
    verdict = judge(lambda x, other: (x.scale_data(2), other.scale_data(2)), "double")
    assert "other is an input, but it changed" in verdict.message


def test_an_exception_names_the_students_line():
    def broken(x, other):
        x.reshape(-1)

    assert (
        "ValueError: a blob's shape cannot be negative: (-1,)\n    x.reshape(-1)"
        in judge(broken, "double").message
    )


def test_an_answer_that_exits_fails():
    assert "raised SystemExit: why" in judge(lambda x, other: sys.exit("why"), "double").message


def test_no_cycle_is_collected_while_an_answer_runs_so_its_peak_is_always_the_same():
    def double(x, other):
        x.scale_data(3 if gc.isenabled() else 2)

    assert judge(double) and gc.isenabled()


def test_an_interrupt_gets_through_and_the_mode_is_restored():
    def impatient(x, other):
        assert caffeviz.get_mode() == "cpu"
        raise KeyboardInterrupt

    caffeviz.set_mode_gpu()
    with pytest.raises(KeyboardInterrupt):
        judge(impatient, "double")
    assert caffeviz.get_mode() == "gpu"


def test_inputs_are_new_each_time_but_for_the_first():
    def inputs():
        seen = []
        judge(lambda x, other: (seen.append(other.cpu_data().tolist()), x.scale_data(2)), "double")
        return seen

    first, second = inputs(), inputs()
    assert first[0] == second[0]
    assert first[1:] != second[1:]


def test_checking_leaves_the_seed_and_the_automatic_names_alone():
    expected = caffeviz.math.caffe_rng_rand()
    caffeviz.reset()
    judge(lambda x, other: x.scale_data(2), "double")
    assert (caffeviz.math.caffe_rng_rand(), caffeviz.Blob().name) == (expected, "blob1")


def test_misuse_is_explained():
    with pytest.raises(TypeError, match="the function itself"):
        check(3.0)
    with pytest.raises(ValueError, match="no exercise named 'len'"):
        check(len)
    with pytest.raises(ValueError, match="at least one trial"):
        exercise(trials=0)


def test_choices_go_through_every_combination():
    trials = [Trial(len, number, None) for number in range(6)]
    assert len({(trial.choose(1, 2), trial.choose("a", "b", "c")) for trial in trials}) == 6


@given(st.sampled_from(FILLED), st.lists(st.integers(1, 4), min_size=1, max_size=4), st.integers(0, 999))
def test_a_trials_blob_is_wrong_everywhere_on_its_stale_side(head, shape, seed):
    trial = Trial(len, 0, np.random.default_rng(seed))
    values = trial.array(*shape)
    blob = trial.blob("x", values, head)
    assert blob.data_memory.head is head
    for side in ("cpu", "gpu"):
        assert ((host_values(blob.peek(side)) == values) == head.is_current(side)).all()


@pytest.mark.parametrize(
    ("found", "close"),
    [
        ("20 maps: loss 0.52, max 31", True),
        ("20 maps: loss 0.61, max 30.5", False),
        ("21 maps: loss 0.5, max 30.5", False),
        ("20 maps: loss nan, max 30.5", False),
        ("20 maps: loss 0.5", False),
    ],
)
def test_tolerance_covers_rounding_but_not_counts_or_words(found, close):
    assert close_text(found, "20 maps: loss 0.5, max 30.5", 0.05) == close


def test_values_and_cost_are_judged_apart():
    @exercise(trials=2)
    def upload(trial):
        values = trial.array(3)
        trial.expect(trial.run(values), values.sum())
        trial.expect_time(at_most=0.001)

    def answer(seconds, error=0):
        def upload(values):
            caffeviz.host_work(seconds, "work")
            return float(caffeviz.to_device(values).sum()) + error

        return upload

    assert judge(answer(0)).parts == {"values", "cost"}
    slow = judge(answer(0.002))
    assert not slow and "modelled on a T4, where 1" in slow.message and slow.timeline.seconds > 0.002
    assert judge(answer(0.002), values_only=True)
    assert not judge(answer(0, error=1), values_only=True)


def test_a_race_earns_no_credit_for_values():
    @exercise(trials=1)
    def double(trial):
        values = trial.array(3)
        trial.expect(trial.run(values), 2 * values)

    def racing(values):
        x = caffeviz.to_device(values)
        with caffeviz.Stream():
            x *= 2
        return caffeviz.to_host(x)

    verdict = judge(racing, "double", values_only=True)
    assert not verdict and "on a real card" in verdict.message


def test_a_finding_of_waste_explains_a_failed_count_and_fails_nothing_itself():
    def wasteful(x, other):
        for _ in range(3):
            other.gpu_data()
            other.data.max()
        x.scale_data(2)

    def allowing(transfers, factor=2):
        @exercise(trials=1)
        def double(trial):
            values = trial.array(3)
            x = trial.blob("x", values)
            trial.run(x, trial.blob("other", values))
            assert [finding.kind for finding in trial.trace.findings()] == ["unneeded_mutable"]
            trial.expect_blob(x, factor * values)
            trial.expect_transfers(at_most=transfers)

        return judge(wasteful, "double")

    assert allowing(3)
    assert "other.cpu_data()" in allowing(1).message
    assert "other.cpu_data()" not in allowing(3, factor=5).message


def test_an_endless_answer_is_stopped_at_its_line():
    @exercise
    def double(trial):
        trial.max_events = 50
        trial.run(trial.blob("x", trial.array(3)))

    def endless(x):
        for _ in range(1000):
            with contextlib.suppress(Exception):
                x.scale_data(1)

    message = judge(endless, "double").message
    assert "stopped after 50 events. Does a loop never end?" in message and message.endswith(
        "x.scale_data(1)"
    )


def in_a_pause(work):
    with caffeviz.trace.paused():
        work()


def in_a_thread(work):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(work).result()


@pytest.mark.parametrize("aside", [in_a_pause, in_a_thread])
def test_a_check_hears_all_that_the_answer_does(aside):
    through_the_host = judge(lambda x, other: aside(lambda: x.data.__imul__(2)), "double")
    assert "1 transfer where none is needed" in through_the_host.message
    assert judge(lambda x, other: aside(lambda: x.scale_data(2)), "double")


def test_a_blob_may_adopt_the_batch_that_it_prefetches():
    def prefetch(blob, batch, stream, other_work):
        blob.set_cpu_data(batch)
        blob.data_memory.async_gpu_push(stream)
        other_work()
        stream.synchronize()
        return blob.gpu_data()

    assert (verdict := judge(prefetch)), verdict.message


def test_waits_are_part_of_the_cost_and_their_failure_names_the_line_with_most():
    @exercise(trials=1)
    def double(trial):
        values = trial.array(3)
        trial.expect(trial.run(caffeviz.to_device(values)), 2 * values)
        trial.expect_waits(at_most=1)

    def one_by_one(x):
        first = [2 * x[0].item()]
        return first + [2 * value.item() for value in x[1:]]

    assert judge(lambda x: (2 * x).get(), "double").parts == {"values", "cost"}
    assert judge(one_by_one, "double", values_only=True)
    verdict, line = judge(one_by_one, "double"), one_by_one.__code__.co_firstlineno + 2
    assert f"3 waits where 1 would do. Line {line} has 2, in item" in verdict.message
    assert verdict.timeline is not None


def test_memory_is_part_of_the_cost_and_its_failure_leads_to_the_peak():
    @exercise(trials=1)
    def double(trial):
        values = trial.array(1000)
        trial.expect(host_values(trial.run(caffeviz.to_device(values))), 4 * values)
        trial.expect_memory(at_most=8000)

    def greedy(x):
        twice = x * 2
        return twice * 2

    assert judge(lambda x: x * 4, "double").parts == {"values", "cost"}
    assert judge(greedy, "double", values_only=True)
    verdict, line = judge(greedy, "double"), greedy.__code__.co_firstlineno + 2
    assert f"holds 12 kB at line {line}, where 8 kB would do. That is 3 arrays" in verdict.message
    assert verdict.event == verdict.trace.peak().event and verdict.timeline is not None
