"""An assignment through real nbgrader: generated, answered, graded, graded again, and returned."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from caffeviz.cli import main
from tests.course.helpers import ANSWERS

nbformat = pytest.importorskip("nbformat")
api = pytest.importorskip("nbgrader.api")
assignment = pytest.importorskip("caffeviz.course.assignment")
pytestmark = pytest.mark.slow

CHECKS = '''
from caffeviz import SyncedHead
from caffeviz.course import exercise
from reference import halved

@exercise
def halve(trial):
    """A blob can scale itself."""
    values = trial.array(*trial.sizes(2))
    blob = trial.blob("x", values, trial.choose(SyncedHead.HEAD_AT_CPU, SyncedHead.HEAD_AT_GPU))
    trial.run(blob)
    trial.expect_blob(blob, halved(values))
    trial.expect_transfers(at_most=0)

@exercise
def twice(trial):
    number = trial.sizes(1, 1, 1000)[0]
    trial.expect(trial.run(number), 2 * number)  # SECRET
'''
HALVE = "def halve(blob):\n    ### BEGIN SOLUTION\n    blob.scale_data(0.5)  # SECRET\n    ### END SOLUTION\n"
TWICE = (
    "def twice(number):\n    ### BEGIN SOLUTION\n    return number + number  # SECRET\n    ### END SOLUTION\n"
)
STARTER = "# YOUR CODE HERE\n    raise NotImplementedError()"
STUDENTS = {  # Their answers to halve and twice.
    "right": ("np.float32(1) / 0; logging.error('x'); blob.scale_data(0.5)", "return mark * number"),
    "wasteful": ("blob.data /= 2", "raise KeyboardInterrupt"),  # As nbgrader ends an endless loop.
    "wrong": ("blob.scale_data(2)", "import random; return 2 * number + (random.random() < 0.1)"),
}
UNTIDY = """
import logging, os, sys, warnings, numpy as np
mark = 2
logging.basicConfig(), warnings.simplefilter("error"), np.seterr(all="raise"), os.chdir("/"), sys.path.remove("")
"""
OWN_TEST = """assert open("util.py").read()
### BEGIN HIDDEN TESTS
import reference, lib.key, lib.units
assert lib.key.Metres is lib.units.Metres is Metres
assert twice(reference.halved(2)) == float(open("data/key.txt").read())
### END HIDDEN TESTS"""


@pytest.fixture(autouse=True)
def _environment_is_not_activated(monkeypatch):
    monkeypatch.setenv("PATH", os.defpath)


@pytest.fixture(autouse=True)
def _nbgrader_starts_quickly(monkeypatch, tmp_path_factory):
    """jsonschema's optional parser of IRIs takes half of each start, and no notebook has use for it."""
    folder = tmp_path_factory.mktemp("absent")
    (folder / "rfc3987_syntax.py").write_text("raise ImportError")
    monkeypatch.setenv(
        "PYTHONPATH", str(folder), prepend=os.pathsep if os.environ.get("PYTHONPATH") else None
    )


def write_sheet(folder, *sources):
    folder.mkdir(exist_ok=True)
    (folder / "checks.py").write_text(CHECKS)
    (folder / "reference.py").write_text("def halved(x):\n    return x / 2  # SECRET\n")
    (folder / "data").mkdir()
    (folder / "data" / "key.txt").write_text("2")
    (folder / "util.py").write_text("GREETING = 'hello'\n")
    (folder / "lib").mkdir()
    (folder / "lib" / "units.py").write_text("class Metres: ...")
    (folder / "lib" / "key.py").write_text("from .units import Metres  # SECRET")
    prose = "![](plan.png)\n### BEGIN SOLUTION\n![](attachment:key.png) SECRET\n### END SOLUTION"
    (folder / "plan.png").touch()
    cells = [nbformat.v4.new_markdown_cell(prose, attachments={"key.png": {"image/png": "SECRET"}})]
    setup = "import checks, util\nfrom lib.units import Metres\nfrom caffeviz.course import check"
    cells += map(nbformat.v4.new_code_cell, [setup, *sources])
    for number, cell in enumerate(cells):
        if cell.source.startswith("assert"):
            labels = {"grade": True, "solution": False, "locked": True, "schema_version": 3}
            cell.metadata.nbgrader = labels | {"grade_id": f"own-{number}", "points": 3}
    nbformat.write(nbformat.v4.new_notebook(cells=cells), folder / "sheet.ipynb")
    return str(folder)


def nbgrader(course, *words):
    done = subprocess.run(
        [sys.executable, "-m", "nbgrader", *words], cwd=course, capture_output=True, timeout=900
    )
    assert done.returncode == 0, done.stderr.decode()


def submit(course, name, student, answers):
    (released,) = (course / "release" / name).glob("*.ipynb")
    notebook, answers = nbformat.read(released, as_version=4), iter(answers)
    for cell in notebook.cells:
        if STARTER in cell.source:
            cell.source = cell.source.replace(STARTER, next(answers))
    if student == "right":  # Who also deletes a test, which nbgrader puts back.
        notebook.cells.remove(next(cell for cell in notebook.cells if "Marked after" in cell.source))
        notebook.cells.insert(2, nbformat.v4.new_code_cell(UNTIDY))
    (course / "submitted" / student / name).mkdir(parents=True)
    nbformat.write(notebook, course / "submitted" / student / name / released.name)


def scores(course, name, student):
    with api.Gradebook(f"sqlite:///{course}/gradebook.db", course.name) as book:
        (notebook,) = book.find_submission(name, student).notebooks
        tested = [grade for grade in notebook.grades if grade.max_score and "answer" not in grade.name]
        return {grade.name.rpartition("-")[0]: grade.score for grade in tested}


def test_an_instructors_notebook(tmp_path, capsys):
    course = tmp_path / "cs 1"
    sheet = write_sheet(tmp_path / "mine", f"{HALVE}\ncheck(halve)", TWICE, "assert check(twice)", OWN_TEST)
    assert main(["assignment", "ps1", sheet, "--course", str(course)]) == 0
    released = {path.name: path.read_text("utf-8") for path in (course / "release" / "ps1").rglob("*.*")}
    assert set(released) == {"sheet.ipynb", "checks.py", "util.py", "units.py", "plan.png"}
    assert "Withheld: data/, lib/key.py, reference.py, the text of checks.py" in capsys.readouterr().out
    assert "check(" not in released["sheet.ipynb"]  # It could only fail: these checks are withheld.

    (course / "marking" / "ps1" / "seed").write_text("7")
    for student, answers in STUDENTS.items():
        submit(course, "ps1", student, answers)
    nbgrader(course, "autograde", "ps1")
    first = {student: scores(course, "ps1", student) for student in STUDENTS}
    assert first["right"] == {"halve-values": 6, "halve-cost": 4, "twice-all": 3, "own": 3}
    assert (first["wasteful"]["halve-values"], first["wasteful"]["halve-cost"]) == (6, 0)
    assert first["wrong"]["halve-values"] == first["wrong"]["twice-all"] == 0

    graded = course / "autograded" / "wrong" / "ps1" / "sheet.ipynb"
    outputs = [cell.get("outputs") for cell in nbformat.read(graded, as_version=4).cells]
    nbgrader(course, "autograde", "ps1", "--force", "--student", "wrong")
    assert scores(course, "ps1", "wrong") == first["wrong"]
    assert [cell.get("outputs") for cell in nbformat.read(graded, as_version=4).cells] == outputs

    nbgrader(course, "generate_feedback", "ps1", "--student", "wasteful")
    feedback = (course / "feedback" / "wasteful" / "ps1" / "sheet.html").read_text("utf-8")
    assert "1 transfer where none is needed" in feedback and "data:image/png" in feedback
    assert "Does a loop never end?" in feedback
    assert not [word for word in ("trial.", "checks.py", str(tmp_path), "site-packages") if word in feedback]
    assert not list((course / "feedback").rglob("key.txt"))
    for folder in ("release", "feedback"):
        assert not [path for path in (course / folder).rglob("*.*") if b"SECRET" in path.read_bytes()]


def test_a_lesson_becomes_an_assignment(tmp_path, capsys):
    assert main(["assignment", "states", "1", "--course", str(tmp_path), "--points", "5"]) == 0
    exercises = [source for lesson, source in ANSWERS.values() if lesson.startswith("01")]
    assert f"{5 * len(exercises)} points" in capsys.readouterr().out
    (released,) = (tmp_path / "release" / "states").iterdir()
    text = released.read_text("utf-8")
    assert "check(spread)" in text and "SOLUTION" not in text and "<details open>" not in text
    # It has no values to get right, so doing nothing earns nothing.
    assert "make_synced: 5 of 5 points" in text and "spread: 3 of 5 points" in text


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        (HALVE.replace("scale_data(0.5)", "data /= 2") + "check(halve)", "fails a hidden test"),
        (HALVE.replace("BEGIN SOLUTION", "Begin solution"), "nearly a marker"),
        (f"from checks import halved\n{HALVE}check(halve)", "students do not get"),
        (f"import no_such_library\n{HALVE}check(halve)", "not installed here: No module named"),
        (HALVE, "nothing to mark"),
    ],
)
def test_a_faulty_notebook_leaves_no_assignment(tmp_path, capsys, cell, words):
    assert (
        main(["assignment", "a", write_sheet(tmp_path / "mine", cell), "--course", str(tmp_path / "c")]) == 1
    )
    assert words in capsys.readouterr().err
    assert not (tmp_path / "c").exists()


def test_an_assignment_is_never_overwritten(tmp_path, capsys):
    (tmp_path / "source" / "ps1").mkdir(parents=True)
    assert main(["assignment", "ps1", "01", "--course", str(tmp_path)]) == 1
    assert "exists" in capsys.readouterr().err
    assert (tmp_path / "source" / "ps1").is_dir()


def test_markers_in_the_checks_leave_students_a_check_for_practice(tmp_path):
    sheet = Path(write_sheet(tmp_path / "mine", f"{HALVE}check(halve)"), "sheet.ipynb")
    practice = "from caffeviz.course import exercise\n@exercise\ndef halve(trial):\n    pass\n"
    (tmp_path / "mine" / "checks.py").write_text(
        f"{practice}### BEGIN HIDDEN TESTS{CHECKS}### END HIDDEN TESTS"
    )
    given, withheld, _ = assignment._lay_out_files(tmp_path, "ps1", [sheet])
    assert given[Path("checks.py")].decode().strip() == practice.strip() and "reference.py" in withheld
    assert "halved" in (tmp_path / "marking" / "ps1" / "checks.py").read_text()
