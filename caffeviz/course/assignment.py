"""Turning notebooks into an nbgrader assignment, in a course folder that has nbgrader's usual layout."""

import json
import re
import secrets
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import nbformat
from nbclient.exceptions import CellExecutionError

from caffeviz.course.handout import (
    companions,
    has_markers,
    read_notebook,
    read_student_copy,
    student_bytes,
    used_modules,
)
from caffeviz.course.markers import is_solution, student_copy
from caffeviz.course.marking import defines_exercises
from caffeviz.course.refresh import kernel
from caffeviz.util.programs import run_tool

_COST_SHARE = 0.4
_CHECK = re.compile(
    r"""^(?:assert\ )? (?:\w+\.)* check\( (?P<answer>\w+) (?:,\ *(?:name=)?["'](?P<exercise>.+?)["'])? \) .*$""",
    re.VERBOSE | re.MULTILINE,
)
_WITHHELD = b'"""The checks of this assignment stay with the instructor."""\n'
_CONFIG = """\
c = get_config()
c.CourseDirectory.course_id = {course!r}
c.OverwriteCells.add_missing_cells = True  # A test that a student has deleted is put back.
"""


class Task(NamedTuple):
    """One exercise of a notebook, and its points."""

    notebook: str
    answer: str  # The name of what students write.
    exercise: str
    cell: int  # The index of the cell that checks it.
    points: float
    cost_points: float = 0  # Of those, the ones for traffic and time.


def make_assignment(course: Path, name: str, notebooks: list[Path], points: float) -> list[Task]:
    """Write ``source/NAME`` and ``marking/NAME``, and have nbgrader make ``release/NAME`` of the first."""
    if not re.fullmatch(r"\w[\w -]*", name):
        raise ValueError(f"an assignment's name takes letters, digits, spaces, - and _, got {name!r}")
    if len({path.resolve().parent for path in notebooks}) > 1:
        raise ValueError("the notebooks of an assignment must lie in one folder")
    places = {part: course / part / name for part in ("source", "marking", "release")}
    for place in places.values():
        if place.exists():
            raise FileExistsError(f"{place} exists; choose another name, or remove that assignment first")

    with tempfile.TemporaryDirectory(prefix="caffeviz-assignment-") as temporary:
        draft = Path(temporary)
        tasks = _draft(draft, name, notebooks, points)
        try:
            for part in ("source", "marking"):
                shutil.copytree(draft / part / name, places[part])
            if not (config := course / "nbgrader_config.py").exists():
                config.write_text(_CONFIG.format(course=course.resolve().name), encoding="utf-8")
            generate = [sys.executable, "-m", "nbgrader", "generate_assignment", name]
            run_tool("generate the assignment", *generate, cwd=course)
        except BaseException:
            for place in places.values():
                shutil.rmtree(place, ignore_errors=True)
            raise
    return tasks


def _draft(course: Path, name: str, notebooks: list[Path], points: float) -> list[Task]:
    """Each notebook is tried twice: solved, under the hidden tests, and as students will have it."""
    folder = notebooks[0].parent
    shared = _shared_files(notebooks)
    whole = {path: (folder / path).read_bytes() for path in companions(notebooks, solutions=True)}
    private = {path: content for path, content in whole.items() if path.suffix == ".py"}
    _write(course / "marking" / name, private | {Path("seed"): b"%d\n" % secrets.randbits(31)})
    for part, files in {"source": shared, "solved": whole, "unsolved": shared}.items():
        _write(course / part / name, files)

    tasks = []
    for path in notebooks:
        notebook = nbformat.reads(json.dumps(read_notebook(path)), as_version=4)
        found = _with_costs(notebook, _find_tasks(notebook, path.stem, points), course / "solved" / name)
        known = _known_to_students(notebook, path, course / "unsolved" / name)
        _prepare(notebook, found, known, name, points)
        nbformat.write(notebook, course / "source" / name / path.name)
        tasks += found
    if not tasks:
        raise ValueError(
            "there is nothing to mark: no line check(answer) follows a solution that defines answer"
        )
    return tasks


def _write(folder: Path, files: dict[Path, bytes]) -> None:
    folder.mkdir(parents=True)
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)


def _shared_files(notebooks: list[Path]) -> dict[Path, bytes]:
    """What students get: a handout's files, but of its modules only those that their own copies use."""
    folder, copies = notebooks[0].parent, list(map(read_student_copy, notebooks))
    others = [path for path in companions(notebooks) if path.suffix != ".py" or len(path.parts) > 1]
    return {path: student_bytes(folder / path) for path in others} | used_modules(
        folder, copies, _shared_module
    )


def _shared_module(path: Path) -> bytes:
    """Checks work out the right answers, so they are withheld, unless markers say which part to hide."""
    content = path.read_bytes()
    if defines_exercises(content):
        return student_bytes(path) if has_markers(content) else _WITHHELD
    if b"BEGIN SOLUTION" in content:
        raise ValueError(f"{path} holds a solution, but nbgrader keeps only the answers in notebooks")
    return student_bytes(path)


def _find_tasks(notebook: Any, name: str, points: float) -> list[Task]:
    """The last check of each thing that a solution defines. nbgrader points on that cell replace the default."""
    tasks: dict[str, Task] = {}
    solutions = ""
    for index, cell in enumerate(notebook.cells):
        if cell.cell_type != "code":
            continue
        if is_solution(cell):
            solutions += f"\n{cell.source}"
        for call in _CHECK.finditer(cell.source):
            answer, exercise = call["answer"], call["exercise"] or call["answer"]
            if re.search(rf"^(def |class )?{answer} *[(:=]", solutions, re.MULTILINE):
                own_points = cell.metadata.get("nbgrader", {}).get("points")
                tasks[exercise] = Task(name, answer, exercise, index, own_points or points)
    return list(tasks.values())


def _ask(notebook: Any, expression: str, folder: Path, allow_errors: bool) -> tuple[Any, list[Any]]:
    """Run a copy of a notebook, and give an expression's value after it, and the notebook's outputs."""
    copy = nbformat.reads(json.dumps(notebook), as_version=4)
    question = f"import caffeviz.course.marking, json; print(json.dumps({expression}))"
    with kernel(folder, allow_errors) as run:
        outputs = [output for cell in run(copy).cells for output in cell.get("outputs", ())]
        asked = run(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(question)]))
    return json.loads(asked.cells[0].outputs[-1].text), outputs


def _with_costs(notebook: Any, tasks: list[Task], folder: Path) -> list[Task]:
    """Split the points of each exercise that judges both values and cost. Each solution must earn them all."""
    answers = ", ".join(f"({task.answer}, {task.exercise!r})" for task in tasks)
    verdict = f"caffeviz.course.marking.hidden_verdict(*each, {folder.name!r}, False)"
    expression = f"[(bool(v), v.message, list(v.parts)) for each in [{answers}] for v in [{verdict}]]"
    try:
        results, _ = _ask(notebook, expression, folder, allow_errors=False)
    except CellExecutionError as error:
        raise ValueError(
            f"a notebook does not run with its solutions: {error.ename}: {error.evalue}"
        ) from None
    split = []
    for task, (passed, message, parts) in zip(tasks, results, strict=True):
        if not passed:
            raise ValueError(
                f"{task.notebook}: the solution of {task.exercise} fails a hidden test: {message}"
            )
        share = 0 if "cost" not in parts else _COST_SHARE if "values" in parts else 1
        split.append(task._replace(cost_points=round(task.points * share, 2)))
    return split


def _known_to_students(notebook: Any, path: Path, folder: Path) -> list[str]:
    """The exercises that a student's own ``check`` can try."""
    expression = "list(caffeviz.course.checking.EXERCISES)"
    known, outputs = _ask(student_copy(notebook), expression, folder, allow_errors=True)
    for output in outputs:
        if output.get("ename") in ("ImportError", "ModuleNotFoundError"):
            raise ValueError(
                f"{path} needs something from a file of checks, which students do not get: {output.evalue}. "
                "Move it to a file of its own"
            )
    return known


def _label(cell: Any, grade_id: str, solution: bool = False, points: float | None = None) -> None:
    """Give a cell nbgrader's metadata. Whatever is no solution is locked."""
    cell.metadata.nbgrader = {
        "grade_id": re.sub(r"[^\w-]", "_", grade_id, flags=re.ASCII),
        "solution": solution,
        "locked": not solution,
        "grade": points is not None,
        "task": False,
        "schema_version": 3,
    } | ({} if points is None else {"points": points})


def _test_cells(task: Task, assignment: str) -> list[Any]:
    parts = [("all", task.points, "passing its check", "")]
    if 0 < task.cost_points < task.points:
        parts = [
            ("values", task.points - task.cost_points, "the right values", ", values_only=True"),
            ("cost", task.cost_points, "the right values with no needless traffic or time", ""),
        ]
    cells = []
    for part, points, what, option in parts:
        lines = [
            f"# {task.exercise}: {points:g} of {task.points:g} points for {what}. Marked after you submit.",
            "### BEGIN HIDDEN TESTS",
            "from caffeviz.course.marking import mark",
            "",
            f"mark({task.answer}, {task.exercise!r}, {assignment!r}{option})",
            "### END HIDDEN TESTS",
        ]
        cells.append(nbformat.v4.new_code_cell("\n".join(lines)))
        _label(cells[-1], f"{task.exercise}-{part}-{task.cell + 1}", points=round(points, 2))
    return cells


def _prepare(notebook: Any, tasks: list[Task], known: list[str], assignment: str, points: float) -> None:
    """Label the cells, add the tests, and take out what nbgrader would leave in but a handout would not."""
    cells = []
    for index, (cell, copy) in enumerate(zip(notebook.cells, student_copy(notebook)["cells"], strict=True)):
        checked = [task for task in tasks if task.cell == index]
        cell.source = cell.source.replace("<details open>", "<details>")
        if "attachments" in cell:
            cell.attachments = copy["attachments"]
        if cell.cell_type == "code":
            cell.update(outputs=[], execution_count=None)
            cell.source = _CHECK.sub(
                lambda call: call[0] if (call["exercise"] or call["answer"]) in known else "", cell.source
            ).rstrip()
        given = cell.metadata.get("nbgrader", {})
        if checked or not (given.get("grade") or given.get("task")):  # The author's other marks stay.
            if is_solution(cell):
                by_hand = points if cell.cell_type == "markdown" else None
                _label(cell, given.get("grade_id", f"answer-{index + 1}"), solution=True, points=by_hand)
            elif "BEGIN HIDDEN TESTS" in cell.source or given.get("grade"):
                _label(cell, f"tests-{index + 1}", points=0)  # Only such a cell gets its hidden part back.
            elif cell.cell_type == "code" and defines_exercises(cell.source.encode()):
                _label(cell, f"checks-{index + 1}")
        if cell.source or not checked:  # Otherwise it held only a check that students lack.
            cells.append(cell)
        cells += [test for task in checked for test in _test_cells(task, assignment)]
    for index, cell in enumerate(cells):
        cell.id = f"cell-{index + 1}"
    notebook.update(cells=cells, nbformat_minor=5)
    notebook.metadata.pop("widgets", None)
    notebook.metadata.setdefault(
        "kernelspec", {"name": "python3", "display_name": "Python 3", "language": "python"}
    )
