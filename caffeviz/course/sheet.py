"""A notebook as nbgrader wants it: its exercises found, its cells labelled, and hidden tests added."""

import copy
import re
from collections.abc import Container
from typing import Any, NamedTuple

import nbformat

from caffeviz.course.handout import mark_as_handout
from caffeviz.course.markers import is_solution, student_copy
from caffeviz.course.marking import defines_exercises

CHECK = re.compile(
    r"""^(?:assert\ )? (?:\w+\.)* check\( (?P<answer>\w+) (?:,\ *(?:name=)?["'](?P<exercise>.+?)["'])? \) .*$""",
    re.VERBOSE | re.MULTILINE,
)
# Under a name that no student's variable has.
_IMPORT = "import caffeviz.course.marking as _marking"


class Task(NamedTuple):
    """One exercise of a notebook, and its points."""

    notebook: str
    answer: str  # The name of what students write.
    exercise: str
    cell: int  # The index of the cell that checks it.
    points: float
    cost_points: float = 0  # Of those, the ones for traffic, time and memory.

    def grade_id(self, part: str) -> str:
        return _grade_id(f"{self.exercise}-{part}-{self.cell + 1}")


def find_tasks(notebook: Any, name: str, points: float) -> list[Task]:
    """The last check of each thing that a solution defines. nbgrader points on that cell replace the default."""
    tasks: dict[str, Task] = {}
    solutions = ""
    for index, cell in enumerate(notebook.cells):
        if cell.cell_type != "code":
            continue
        if is_solution(cell):
            solutions += f"\n{cell.source}"
        for call in CHECK.finditer(cell.source):
            answer, exercise = call["answer"], call["exercise"] or call["answer"]
            if re.search(rf"^(def |class )?{answer} *[(:=]", solutions, re.MULTILINE):
                own_points = cell.metadata.get("nbgrader", {}).get("points")
                tasks[exercise] = Task(name, answer, exercise, index, own_points or points)
    return list(tasks.values())


def _grade_id(name: str) -> str:
    return re.sub(r"[^\w-]", "_", name, flags=re.ASCII)


def _label(cell: Any, grade_id: str, solution: bool = False, points: float | None = None) -> None:
    """Give a cell nbgrader's metadata. Whatever is no solution is locked."""
    cell.metadata.nbgrader = {
        "grade_id": _grade_id(grade_id),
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
            ("cost", task.cost_points, "the right values with no needless traffic, time or memory", ""),
        ]
    cells = []
    for part, points, what, option in parts:
        lines = [
            f"# {task.exercise}: {points:g} of {task.points:g} points for {what}. Marked after you submit.",
            "### BEGIN HIDDEN TESTS",
            _IMPORT,
            f"_marking.mark({task.answer}, {task.exercise!r}, {assignment!r}{option})",
            "### END HIDDEN TESTS",
        ]
        cells.append(nbformat.v4.new_code_cell("\n".join(lines)))
        _label(cells[-1], task.grade_id(part), points=round(points, 2))
    return cells


def _with_surroundings(cell: Any, assignment: str) -> str:
    """A cell's code, with a hidden call of ``begin_hidden_tests`` before each of the author's tests."""
    begin = f"{_IMPORT}; _marking.begin_hidden_tests({assignment!r})"
    source = re.sub(r"(?m)^([ \t]*).*BEGIN HIDDEN TESTS.*$", rf"\g<0>\n\1{begin}", cell.source)
    is_test = cell.metadata.get("nbgrader", {}).get("grade") and not is_solution(cell)
    if is_test and source and not source.startswith(("%%", "### BEGIN HIDDEN TESTS")):
        return f"### BEGIN HIDDEN TESTS\n{begin}\n### END HIDDEN TESTS\n{source}"
    return source


def prepared(notebook: Any, tasks: list[Task], known: Container[str], assignment: str, points: float) -> Any:
    """Label the cells, add the tests, and take out what nbgrader would leave in but a handout would not."""
    notebook, cells = copy.deepcopy(notebook), []
    for index, (cell, handed_out) in enumerate(
        zip(notebook.cells, student_copy(notebook)["cells"], strict=True)
    ):
        checked = [task for task in tasks if task.cell == index]
        cell.source = cell.source.replace("<details open>", "<details>")
        if "attachments" in cell:
            cell.attachments = handed_out["attachments"]
        if cell.cell_type == "code":
            cell.update(outputs=[], execution_count=None)
            cell.source = CHECK.sub(
                lambda call: call[0] if (call["exercise"] or call["answer"]) in known else "", cell.source
            ).rstrip()
            cell.source = _with_surroundings(cell, assignment)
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
    return mark_as_handout(notebook)
