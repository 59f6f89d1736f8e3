"""The hidden tests of an assignment, which nbgrader runs in a student's notebook.

What students must not see lies in the course's ``marking/ASSIGNMENT``: the seed, and the files that were withheld.
"""

import contextlib
import importlib
import io
import linecache
import os
import random
import re
import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from IPython import get_ipython
from IPython.display import display

from caffeviz.course.checking import EXERCISES, judge
from caffeviz.course.wording import raised, stopped
from caffeviz.math.random import set_random_seed

REPORT = "application/vnd.caffeviz.marking+json"  # An output that tells ``caffeviz assignment`` what it asks.
_ROUNDS = 4  # Times as many trials as a student's own check, so that a rare mistake shows.
_this_cell = contextlib.ExitStack()  # What is undone when the running cell ends.
_entered: list[Path] = []  # The marking folder, while the running cell has it.


class NoCredit(AssertionError):
    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of a traceback, which would bury the verdict."""
        return [str(self)]


def defines_exercises(source: bytes) -> bool:
    return bool(re.search(rb"@(\w+\.)*exercise\b|\bexercise\(|import .*\bexercise\b", source))


def begin_hidden_tests(assignment: str) -> None:
    """Until this cell ends, give it the withheld files, and keep them and the notebook's settings out of its result."""
    if _entered:
        return
    shell = get_ipython()
    submission = Path(shell.starting_dir)  # The notebook may have moved since.
    _entered.append(_marking_folder(submission, assignment))
    _this_cell.callback(_entered.clear)

    def end(result: object) -> None:
        shell.events.unregister("post_run_cell", end)
        _this_cell.close()

    shell.events.register("post_run_cell", end)
    for surroundings in (
        mock.patch.object(shell.InteractiveTB, "structured_traceback", _without_traceback),
        mock.patch.object(sys.stderr, "write", len),  # To nbgrader, any warning or progress bar is a failure.
        warnings.catch_warnings(action="ignore"),
        np.errstate(all="ignore"),
        _with_withheld_files(submission, _entered[0]),
    ):
        _this_cell.enter_context(surroundings)


def _marking_folder(submission: Path, assignment: str) -> Path:
    for course in submission.parents:
        if (course / "marking" / assignment / "seed").is_file():
            return course / "marking" / assignment
    raise FileNotFoundError(f"no folder above this one holds marking/{assignment}/seed")


def _without_traceback(kind: object, error: BaseException, *_: Any, **__: Any) -> list[str]:
    """Feedback goes to students, and a traceback would show the instructor's code and paths."""
    return [
        stopped(error, "when its time ran out") if isinstance(error, KeyboardInterrupt) else raised(error)
    ]


@contextlib.contextmanager
def _with_withheld_files(submission: Path, marking: Path) -> Iterator[None]:
    """Work in a copy of the submission that has them too. nbgrader copies the real one into the feedback."""
    with tempfile.TemporaryDirectory(prefix="caffeviz-marking-", ignore_cleanup_errors=True) as temporary:
        work = Path(temporary).resolve()
        shutil.copytree(submission, work, ignore=shutil.ignore_patterns("__pycache__"), dirs_exist_ok=True)
        shutil.copytree(marking, work, dirs_exist_ok=True)
        modules = [path.relative_to(marking) for path in marking.rglob("*.py")]
        for module in modules:  # So that no message or picture can quote it.
            linecache.cache[str(work / module)] = (0, None, [], str(work / module))
        outdated, kept = _sort_imported(submission, modules)
        aside = {name: sys.modules.pop(name) for name in outdated}
        try:
            with contextlib.chdir(work), mock.patch.object(sys, "path", [str(work), *sys.path]):
                importlib.invalidate_caches()
                for name in kept:
                    package, _, child = name.rpartition(".")
                    if package in aside:
                        setattr(importlib.import_module(package), child, sys.modules[name])
                yield
        finally:
            for name in _loaded_from(work):
                del sys.modules[name]
            sys.modules.update(aside)


def _sort_imported(submission: Path, withheld: list[Path]) -> tuple[list[str], list[str]]:
    """Of the submission's imported modules, those that the tests must import anew, and the rest.

    The first are the students' versions of withheld files, and the packages around those. The rest stay, so
    that the answer and the tests share their classes and variables.
    """
    folders = {submission / parent for path in withheld for parent in path.parents}
    places = {str(place) for place in folders.union(submission / path for path in withheld)}
    names = _loaded_from(submission)
    outdated = [name for name in names if places.intersection(_places_of(sys.modules[name]))]
    return outdated, [name for name in names if name not in outdated]


def _places_of(module: object) -> list[str]:
    spec = getattr(module, "__dict__", {}).get("__spec__")
    return [spec.origin or "", *(spec.submodule_search_locations or ())] if spec else []


def _loaded_from(folder: Path) -> list[str]:
    """The names of the imported modules and packages that lie in a folder."""
    modules, inside = list(sys.modules.items()), f"{folder}{os.sep}"
    return [name for name, module in modules if any(place.startswith(inside) for place in _places_of(module))]


def mark(answer: Callable[..., Any], exercise: str, assignment: str, values_only: bool = False) -> None:
    """Display the verdict, with a picture of the step to blame, and raise unless the answer has passed.

    It is the same for every student and on every run, even if the answer draws random numbers.
    """
    begin_hidden_tests(assignment)
    (folder,) = _entered
    seed = int((folder / "seed").read_text("ascii"))
    with contextlib.redirect_stdout(io.StringIO()):
        for path in sorted(folder.rglob("*.py")):
            if defines_exercises(path.read_bytes()):
                name = ".".join(path.relative_to(folder).with_suffix("").parts)
                importlib.import_module(name.removesuffix(".__init__"))
        for set_seed in (random.seed, np.random.seed, set_random_seed):
            set_seed(seed)
        verdict = judge(answer, exercise, seed, values_only=values_only, rounds=_ROUNDS)
    verdict.display()
    if not verdict:
        raise NoCredit("No points for this part.")
    _report(parts=sorted(verdict.parts))


def report_exercises() -> None:
    """Tell which exercises a notebook's own ``check`` can try by now."""
    _report(exercises=list(EXERCISES))


def _report(**facts: list[str]) -> None:
    display({REPORT: facts, "text/html": ""}, raw=True)  # A reader of the notebook sees nothing.
