"""Turning notebooks into an nbgrader assignment, in a course folder that has nbgrader's usual layout."""

import json
import re
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nbformat

from caffeviz.course.companions import Companions, companions
from caffeviz.course.handout import has_markers, read_notebook, read_student_copy, student_bytes
from caffeviz.course.markers import student_copy
from caffeviz.course.marking import REPORT, defines_exercises
from caffeviz.course.refresh import kernel
from caffeviz.course.sheet import CHECK, Task, find_tasks, prepared
from caffeviz.util.programs import run_tool

_COST_SHARE = 0.4
_WITHHELD = b'"""The checks of this assignment stay with the instructor."""\n'
_CONFIG = """\
c = get_config()
c.CourseDirectory.course_id = {course!r}
c.OverwriteCells.add_missing_cells = True  # A test that a student has deleted is put back.
"""


def make_assignment(
    course: Path, name: str, notebooks: list[Path], points: float
) -> tuple[list[Task], Companions]:
    """Write ``source/NAME`` and ``marking/NAME``, and have nbgrader make ``release/NAME`` of the first.

    Gives the exercises, and which files students get.
    """
    if not re.fullmatch(r"\w[\w -]*", name):
        raise ValueError(f"an assignment's name takes letters, digits, spaces, - and _, got {name!r}")
    if len({path.resolve().parent for path in notebooks}) > 1:
        raise ValueError("the notebooks of an assignment must lie in one folder")
    places = {part: course / part / name for part in ("source", "marking", "release")}
    for place in places.values():
        if place.exists():
            raise FileExistsError(f"{place} exists; choose another name, or remove that assignment first")

    with tempfile.TemporaryDirectory(prefix="caffeviz-assignment-") as temporary:
        draft = Path(temporary).resolve()
        files = _lay_out_files(draft, name, notebooks)
        tasks = _lay_out_notebooks(draft, course, name, notebooks, points)
        try:
            for part in ("source", "marking"):
                shutil.copytree(draft / part / name, places[part])
            if not (config := course / "nbgrader_config.py").exists():
                config.write_text(_CONFIG.format(course=course.resolve().name), encoding="utf-8")
            _nbgrader("generate the assignment", "generate_assignment", name, cwd=course)
        except BaseException:
            for place in places.values():
                shutil.rmtree(place, ignore_errors=True)
            raise
    return tasks, files


def _nbgrader(job: str, *words: str, cwd: Path) -> None:
    run_tool(job, sys.executable, "-m", "nbgrader", *words, cwd=cwd)


def _lay_out_files(draft: Path, name: str, notebooks: list[Path]) -> Companions:
    """Students get what their copies use. The rest of what the solved notebooks use is kept for marking."""
    folder, originals = notebooks[0].parent, list(map(read_notebook, notebooks))
    shared = companions(folder, originals, list(map(read_student_copy, notebooks)), _shared_file)
    whole = companions(folder, originals, originals, Path.read_bytes).given
    private = {path: content for path, content in whole.items() if shared.given.get(path) != content}
    _write(draft / "marking" / name, private | {Path("seed"): b"%d\n" % secrets.randbits(31)})
    for part in ("source", "unsolved", "submitted/solutions"):
        _write(draft / part / name, shared.given)
    emptied = [f"the text of {path.as_posix()}" for path in shared.given if shared.given[path] == _WITHHELD]
    return shared._replace(withheld=shared.withheld + emptied)


def _write(folder: Path, files: dict[Path, bytes]) -> None:
    folder.mkdir(parents=True)
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)


def _shared_file(path: Path) -> bytes:
    """Checks work out the right answers, so they are withheld, unless markers say which part to hide."""
    if path.suffix != ".py":
        return student_bytes(path)
    content = path.read_bytes()
    if defines_exercises(content):
        return student_bytes(path) if has_markers(content) else _WITHHELD
    if b"BEGIN SOLUTION" in content:
        raise ValueError(f"{path} holds a solution, but nbgrader keeps only the answers in notebooks")
    return student_bytes(path)


def _lay_out_notebooks(draft: Path, course: Path, name: str, paths: list[Path], points: float) -> list[Task]:
    """Each notebook is tried twice: as students will have it, and solved, as their work will be marked."""
    notebooks = {path: nbformat.reads(json.dumps(read_notebook(path)), as_version=4) for path in paths}
    tasks = {path: find_tasks(notebooks[path], path.stem, points) for path in paths}
    if not any(tasks.values()):
        raise ValueError(
            "there is nothing to mark: no line check(answer) follows a solution that defines answer"
        )
    known = {path: _known_to_students(notebooks[path], path, draft / "unsolved" / name) for path in paths}

    def write_sources() -> None:
        for path in paths:
            sheet = prepared(notebooks[path], tasks[path], known[path], name, points)
            nbformat.write(sheet, draft / "source" / name / path.name)

    write_sources()
    _mark_solutions(draft, course, name, paths)
    for path in paths:
        marked = nbformat.read(draft / "autograded" / "solutions" / name / path.name, as_version=4)
        _require_full_marks(marked, path)
        tasks[path] = [_with_cost(task, marked) for task in tasks[path]]
    write_sources()
    return [task for path in paths for task in tasks[path]]


def _mark_solutions(draft: Path, course: Path, name: str, paths: list[Path]) -> None:
    """Submit the solved notebooks to nbgrader, with the course's settings but a gradebook of their own."""
    for path in paths:
        shutil.copy(draft / "source" / name / path.name, draft / "submitted" / "solutions" / name)
    apart = [
        f"--CourseDirectory.root={draft}",
        f"--CourseDirectory.db_url=sqlite:///{draft / 'gradebook.db'}",
    ]
    settings = course if course.is_dir() else draft
    _nbgrader("generate the assignment", "generate_assignment", name, *apart, cwd=settings)
    _nbgrader("mark the solutions", "autograde", name, *apart, cwd=settings)


def _require_full_marks(marked: Any, path: Path) -> None:
    for cell in marked.cells:
        labels, outputs = cell.metadata.get("nbgrader", {}), cell.get("outputs", ())
        is_test = labels.get("grade") and not labels["solution"]
        errors = [f"{output.ename}: {output.evalue}" for output in outputs if output.output_type == "error"]
        errors += [output.text for output in outputs if is_test and output.get("name") == "stderr"]
        if errors and (is_test or "raises-exception" not in cell.metadata.get("tags", ())):
            verdicts = [output.data.get("text/plain", "") for output in outputs if "data" in output]
            cause = verdicts[0] if verdicts and errors[0].startswith("NoCredit") else errors[0]
            if cause.startswith(("FileNotFoundError", "ModuleNotFoundError")) and not is_test:
                cause += (
                    ". Students get a file only if a lesson links to it, or uses it outside the solutions"
                )
            fault = "a solution fails a hidden test" if is_test else "it does not run with its solutions"
            raise ValueError(f"{path}: {fault}: {cause}")


def _reports(cells: list[Any]) -> Iterator[dict[str, list[str]]]:
    for cell in cells:
        for output in cell.get("outputs", ()):
            if REPORT in output.get("data", ()):
                yield output.data[REPORT]


def _with_cost(task: Task, marked: Any) -> Task:
    """Split the points of an exercise that judges both values and cost."""
    by_id = {cell.metadata.get("nbgrader", {}).get("grade_id"): cell for cell in marked.cells}
    parts = next(_reports([by_id[task.grade_id("all")]]))["parts"]
    share = 0 if "cost" not in parts else _COST_SHARE if "values" in parts else 1
    return task._replace(cost_points=round(task.points * share, 2))


def _known_to_students(notebook: Any, path: Path, folder: Path) -> set[str]:
    """The exercises that a student's own ``check`` can try."""
    question = "import caffeviz.course.marking as _marking; _marking.report_exercises()"
    cells = []
    for cell in student_copy(notebook)["cells"]:
        cells += [cell, nbformat.v4.new_code_cell(question)] if CHECK.search(cell.source) else [cell]
    with kernel(folder, allow_errors=True) as run:
        cells = run(nbformat.from_dict({"cells": cells, "metadata": {}})).cells
    for output in [output for cell in cells for output in cell.get("outputs", ())]:
        if output.get("ename") == "ModuleNotFoundError":
            raise ValueError(f"{path} needs a library that is not installed here: {output.evalue}")
        if output.get("ename") == "ImportError":
            raise ValueError(
                f"{path} needs something from a file of checks, which students do not get: {output.evalue}. "
                "Move it to a file of its own"
            )
    return {exercise for report in _reports(cells) for exercise in report["exercises"]}
