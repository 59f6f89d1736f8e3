"""The stored lessons, without running them. nbval passes a notebook with no outputs, so this must not."""

import json
import re
from itertools import pairwise

import pytest

from caffeviz.course.handout import lessons_folder
from tests.course.helpers import ANSWERS, LESSONS, NUMBERED, WITH_TORCH, code_cells, each_lesson, texts


def test_the_lessons_are_numbered_without_gaps_and_each_leads_to_the_next():
    assert [int(name[:2]) for name in NUMBERED] == list(range(max(17, len(NUMBERED))))
    for lesson, following in pairwise(NUMBERED):
        assert LESSONS[lesson]["cells"][-1]["source"].endswith(f"]({following}.ipynb)")


@each_lesson
def test_outputs_are_stored_from_one_run(lesson):
    cells = code_cells(LESSONS[lesson])
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    for cell in cells:
        assert all(out["output_type"] != "error" and out.get("name") != "stderr" for out in cell["outputs"])
        pictures = [out for out in cell["outputs"] if "image/png" in out.get("data", {})]
        assert len(pictures) >= len(re.findall(r"\bshow\(", cell["source"])), cell["source"]
        if re.search(r"\b(print|check)\(", cell["source"]):
            assert cell["outputs"], cell["source"]
        if "BEGIN SOLUTION" in cell["source"]:
            assert texts(cell)[-1].startswith("✓ Passed")


@each_lesson
def test_it_is_small_strict_and_free_of_widget_state_and_paths(lesson):
    text = json.dumps(LESSONS[lesson])
    assert "widgets" not in LESSONS[lesson]["metadata"]
    assert not re.search(
        r"vnd\.jupyter\.widget|(?i:nbval[-_])|raises-exception|ipykernel_\d|/tmp/|/home/", text
    )
    assert len(text) < 300_000


@pytest.mark.parametrize("lesson", NUMBERED)
def test_it_has_the_shape_of_a_lesson(lesson):
    cells = LESSONS[lesson]["cells"]
    prose = "\n".join(cell["source"] for cell in cells if cell["cell_type"] == "markdown")
    assert re.match(r"# \d\d · .*\n\n\*\*.*\?\*\*\n", cells[0]["source"])
    assert "Run All Above Selected Cell" in cells[0]["source"]
    assert "caffeviz.reset()" in code_cells(LESSONS[lesson])[0]["source"]
    assert prose.count("**Predict:**") >= 3
    assert prose.index("## Exercises") < prose.index("## Recap")
    numbered = re.findall(r"^### \d+\.\d", prose, re.MULTILINE)
    assert len(numbered) == [home for home, _ in ANSWERS.values()].count(lesson) >= 2
    for link in re.findall(r"\]\((\w+\.ipynb)\)", prose):
        assert (lessons_folder() / link).exists()


@each_lesson
def test_one_that_imports_torch_declares_it_and_says_first_how_to_get_it(lesson):
    notebook = LESSONS[lesson]
    imports_torch = any("import torch" in cell["source"] for cell in code_cells(notebook))
    assert imports_torch == (lesson in WITH_TORCH) == ("%pip install torch" in notebook["cells"][0]["source"])
