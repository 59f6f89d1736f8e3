"""``caffeviz assignment``: lessons, or an instructor's own notebooks, as an nbgrader assignment."""

import argparse
import math
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from caffeviz.cli import say
from caffeviz.util.text import table


def register(commands: Any) -> None:
    about = "make an nbgrader assignment, with points and hidden tests, of lessons or of your own notebooks"
    parser = commands.add_parser("assignment", help=about, description=about)
    parser.add_argument("name", metavar="NAME", help="the assignment's, such as ps1")
    parser.add_argument(
        "notebooks", metavar="NOTEBOOK", nargs="+", help="a notebook, a folder of them, or a lesson's number"
    )
    parser.add_argument(
        "--course", metavar="DIR", default=".", help="nbgrader's course folder; by default this"
    )
    parser.add_argument("--points", type=float, default=10, help="for each exercise; by default 10")
    parser.set_defaults(run=_assignment)


def _notebooks(word: str) -> list[Path]:
    from caffeviz.course.handout import find_lessons

    path = Path(word).expanduser()
    if path.exists():
        return find_lessons(path) if path.is_dir() else [path]
    lessons = {lesson.stem.partition("_")[0]: lesson for lesson in find_lessons()}
    if word.zfill(2) not in lessons:
        raise FileNotFoundError(
            f"{word} is no notebook or folder, and none of the lessons {', '.join(lessons)}"
        )
    return [lessons[word.zfill(2)]]


def _assignment(args: argparse.Namespace) -> int:
    if not find_spec("nbgrader"):
        raise RuntimeError("nbgrader is not installed: pip install nbgrader")
    if not 0 < args.points < math.inf:
        raise ValueError(f"--points must be above 0, got {args.points:g}")
    from caffeviz.course.assignment import make_assignment
    from caffeviz.course.handout import lessons_folder

    course = Path(args.course).expanduser()
    notebooks = list(dict.fromkeys(path for word in args.notebooks for path in _notebooks(word)))
    tasks, files = make_assignment(course, args.name, notebooks, args.points)
    rows = [["notebook", "exercise", "values", "traffic and time"]]
    for task in tasks:
        rows.append(
            [task.notebook, task.exercise, f"{task.points - task.cost_points:g}", f"{task.cost_points:g}"]
        )
    say("\n".join(table(rows, left=(0, 1))))
    total = sum(task.points for task in tasks)
    say(f"{total:g} points are marked by tests. Students get {course / 'release' / args.name}.")
    if notebooks[0].parent == lessons_folder():
        say("The lessons' solutions ship with caffeviz. For marks that count, use exercises of your own.")
    else:
        say(f"Notebooks: {', '.join(path.name for path in notebooks)}")
        for line in files.report():
            say(line)
    return 0
