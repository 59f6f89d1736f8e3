"""The hidden tests of an assignment, which nbgrader runs in a student's notebook.

What students must not see lies in the course's ``marking/ASSIGNMENT``: the seed, and the instructor's checks.
"""

import contextlib
import io
import random
import re
import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from caffeviz.course.checking import Verdict, judge
from caffeviz.math.random import set_random_seed

_ROUNDS = 4  # Times as many trials as a student's own check, so that a rare mistake shows.


class NoCredit(AssertionError):
    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of a traceback, which would bury the verdict."""
        return [str(self)]


def defines_exercises(source: bytes) -> bool:
    return bool(re.search(rb"@(\w+\.)*exercise\b|\bexercise\(|import .*\bexercise\b", source))


def _marking_folder(assignment: str) -> Path:
    for course in Path.cwd().parents:  # Not the working folder itself, which is the student's submission.
        if (course / "marking" / assignment / "seed").is_file():
            return course / "marking" / assignment
    raise FileNotFoundError(f"no folder above this one holds marking/{assignment}/seed")


def hidden_verdict(answer: Callable[..., Any], exercise: str, assignment: str, values_only: bool) -> Verdict:
    """The same for every student and on every run, even if the answer draws random numbers."""
    folder = _marking_folder(assignment)
    seed = int((folder / "seed").read_text("ascii"))
    sys.path.insert(0, str(folder))
    try:
        for path in sorted(folder.glob("*.py")):
            if defines_exercises(path.read_bytes()):
                runpy.run_path(str(path))
        for set_seed in (random.seed, np.random.seed, set_random_seed):
            set_seed(seed)
        # To nbgrader, anything on stderr, such as a warning, is a failure.
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            return judge(answer, exercise, seed, values_only=values_only, rounds=_ROUNDS)
    finally:
        sys.path.remove(str(folder))


def mark(answer: Callable[..., Any], exercise: str, assignment: str, values_only: bool = False) -> None:
    """Display the verdict, with a picture of the step to blame, and raise unless the answer has passed."""
    verdict = hidden_verdict(answer, exercise, assignment, values_only)
    verdict.display()
    if not verdict:
        raise NoCredit("No points for this part.")
