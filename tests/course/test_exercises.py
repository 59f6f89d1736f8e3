"""Every solution passes, and so does a second right answer; every starter and plausible mistake fails."""

import numpy as np
import pytest

from caffeviz import Blob
from caffeviz.course import judge
from caffeviz.course.checking import EXERCISES
from caffeviz.course.handout import without_solutions
from tests.course import other_answers
from tests.course.helpers import ANSWERS, define
from tests.course.wrong_answers import WRONG

MODULES = ("blobs", "files", "gemm", "memory", "nets")  # Those of lessons 00 to 10.
each_exercise = pytest.mark.parametrize("name", WRONG)
SEEDS = (1, 2, 3)


def test_lessons_checks_and_mistakes_cover_the_same_exercises():
    modules = [f"caffeviz.course.exercises.{module}" for module in MODULES]
    ours = {name for name, each in EXERCISES.items() if each.examine.__module__ in modules}
    assert ours == {name for name, (lesson, _) in ANSWERS.items() if lesson < "11"} == set(WRONG)
    assert len(ours) >= 25


@each_exercise
def test_solution_passes(name):
    answer = define(name, ANSWERS[name][1])
    verdicts = [judge(answer, seed=seed) for seed in SEEDS]
    assert all(verdicts), verdicts
    assert len({verdict.message for verdict in verdicts}) == 1  # Or the stored output would not hold.


@each_exercise
def test_a_right_answer_in_another_style_passes(name):
    define(name, ANSWERS[name][1])  # Skips where the lesson's libraries are absent.
    verdicts = [judge(getattr(other_answers, name), seed=seed) for seed in SEEDS]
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
    for seed in SEEDS:
        verdict = judge(answer, seed=seed)
        assert verdict.status == "failed"
        assert words in verdict.message
        assert "Hint: " in verdict.message
        assert (verdict.event is not None) == any(event.kind != "free" for event in verdict.trace.events)


@each_exercise
def test_nonsense_fails_without_a_traceback(name):
    define(name, ANSWERS[name][1])  # Skips where the lesson's libraries are absent.
    junk = [None, 0, "text", b"", [], [[1], [1, 2]], {}, np.full((2, 2), np.nan), Blob(2), Blob(), len, ...]
    for result in junk:
        assert judge(lambda *_, result=result: result, name, seed=1).status == "failed", result
