"""Running the lessons as a student's copy, and refreshing them."""

import json
import sys

import pytest

import caffeviz
from caffeviz.course.markers import student_copy
from tests.course.helpers import (
    LESSONS,
    WITH_TORCH,
    assert_same_text,
    code_cells,
    each_lesson_without_torch,
    texts,
)

nbformat = pytest.importorskip("nbformat")
refresh = pytest.importorskip("caffeviz.course.refresh")
pytestmark = pytest.mark.slow

PEAK_KILOBYTES = "print(open('/proc/self/status', encoding='ascii').read().split('VmHWM:')[1].split()[0])"


def notebook_of(*sources):
    return nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))


def assert_students_copy_runs(lesson, tmp_path, megabytes):
    stored = LESSONS[lesson]
    with refresh.kernel(tmp_path) as run:
        result = run(nbformat.reads(json.dumps(student_copy(stored)), as_version=4))
        if sys.platform == "linux" and caffeviz.current_device().name != "cuda":
            assert int(texts(run(notebook_of(PEAK_KILOBYTES)).cells[0])[0]) < megabytes * 1e6 / 1024
    for cell, original in zip(code_cells(result), code_cells(stored), strict=True):
        if "YOUR CODE HERE" in cell.source:
            assert {text.splitlines()[0][:11] for text in texts(cell)} == {"… Your turn"}
        else:
            assert_same_text("\n".join(texts(cell)), "\n".join(texts(original)), original)


@each_lesson_without_torch
def test_a_students_copy_runs_in_little_memory(lesson, tmp_path):
    assert_students_copy_runs(lesson, tmp_path, megabytes=500)


WRONG = "def grey_matrix():\n    ### BEGIN SOLUTION\n    return 0\n    ### END SOLUTION\n"


@pytest.mark.parametrize("cells", [[WRONG + "check(grey_matrix)"], [WRONG, "1", "check(grey_matrix)"]])
def test_refresh_stores_outputs_and_spares_a_notebook_whose_solution_fails(tmp_path, capsys, cells):
    nbformat.write(notebook_of("from caffeviz.course import check", *cells), tmp_path / "bad.ipynb")
    nbformat.write(notebook_of("import caffeviz", "caffeviz.show(caffeviz.Blob(2))"), tmp_path / "good.ipynb")
    before = (tmp_path / "bad.ipynb").read_bytes()
    assert refresh.main([str(tmp_path)]) == 1
    assert "does not pass its check" in capsys.readouterr().err
    assert (tmp_path / "bad.ipynb").read_bytes() == before
    good = nbformat.read(tmp_path / "good.ipynb", as_version=4)
    assert set(good.cells[1].outputs[0].data) == {"text/plain", "image/png"}
    assert "widgets" not in good.metadata


def test_without_torch_a_refresh_skips_the_lessons_that_need_it(tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    nbformat.write(nbformat.from_dict(LESSONS[WITH_TORCH[0]]), tmp_path / "lesson.ipynb")
    assert refresh.main([str(tmp_path)]) == 0
    assert "needs PyTorch: pip install torch" in capsys.readouterr().out
