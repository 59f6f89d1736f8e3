"""Every solution passes, and so does a second right answer; every starter and plausible mistake fails."""

import numpy as np
import pytest

from caffeviz import Blob, to_device
from caffeviz.course import judge
from caffeviz.course.checking import EXERCISES
from caffeviz.course.handout import without_solutions
from tests.course import other_answers
from tests.course.helpers import ANSWERS, define
from tests.course.wrong_answers import WRONG

MODULES = ("blobs", "files", "fitting", "gemm", "kernels", "memory", "nets", "timing")  # Of lessons 00 to 14.
each_exercise = pytest.mark.parametrize("name", WRONG)


def seeds(name):
    """The lessons on time and memory have large arrays, and nbval runs their solutions on other seeds."""
    return (1, 2, 3) if ANSWERS[name][0] < "11" else (1,)


def test_lessons_checks_and_mistakes_cover_the_same_exercises():
    modules = [f"caffeviz.course.exercises.{module}" for module in MODULES]
    ours = {name for name, each in EXERCISES.items() if each.examine.__module__ in modules}
    assert ours == {name for name, (lesson, _) in ANSWERS.items() if lesson < "15"} == set(WRONG)
    assert len(ours) >= 39


@each_exercise
def test_solution_passes(name):
    answer = define(name, ANSWERS[name][1])
    verdicts = [judge(answer, seed=seed) for seed in seeds(name)]
    assert all(verdicts), verdicts
    assert len({verdict.message for verdict in verdicts}) == 1  # Or the stored output would not hold.


@each_exercise
def test_a_right_answer_in_another_style_passes(name):
    define(name, ANSWERS[name][1])  # Skips where the lesson's libraries are absent.
    verdicts = [judge(getattr(other_answers, name), seed=seed) for seed in seeds(name)]
    assert all(verdicts), verdicts


@each_exercise
def test_starter_is_unanswered(name):
    verdict = judge(define(name, without_solutions(ANSWERS[name][1])))
    assert not verdict
    assert verdict.status == "unanswered"


@pytest.mark.parametrize(("name", "right", "wrong", "words"), [(n, *m) for n in WRONG for m in WRONG[n]])
def test_mistake_fails_and_is_explained(name, right, wrong, words):
    source = ANSWERS[name][1]
    assert right in source
    answer = define(name, source.replace(right, wrong))
    for seed in seeds(name):
        verdict = judge(answer, seed=seed)
        assert verdict.status == "failed"
        cause, _, hint = verdict.message.partition("Hint: ")
        assert words in cause and hint
        has_steps = any(event.kind != "free" for event in verdict.trace.events)
        assert (verdict.event is not None or verdict.timeline is not None) == has_steps


@each_exercise
def test_nonsense_fails_without_a_traceback(name):
    define(name, ANSWERS[name][1])  # Skips where the lesson's libraries are absent.
    junk = [None, 0, "text", b"", [], [[1], [1, 2]], {}, np.full((2, 2), np.nan), Blob(2), Blob(), len, ...]
    for result in [*junk, np.full(2, np.nan), to_device([1])]:
        assert judge(lambda *_, result=result: result, name, seed=1).status == "failed", result
