"""The lessons as decks."""

import html
import re

import pytest

from caffeviz.course.slides import add_slide_types
from tests.course.helpers import LESSONS, each_lesson

nbformat = pytest.importorskip("nbformat")
prose, code = nbformat.v4.new_markdown_cell, nbformat.v4.new_code_cell


def slide_types(notebook):
    return [cell["metadata"].get("slideshow", {}).get("slide_type") for cell in notebook["cells"]]


def test_headings_predictions_and_room_decide_and_an_authors_choice_stays():
    cells = [
        ("slide", prose("# Title")),
        ("skip", code("import caffeviz\ncaffeviz.reset()")),
        ("slide", prose("## Part")),
        ("fragment", code("# a comment\n1")),
        ("subslide", prose("**Predict:** what?")),
        ("fragment", code("x\n" * 15)),
        ("subslide", code("y\n" * 15)),
        ("skip", code("### BEGIN SOLUTION\n1\n### END SOLUTION")),
        ("notes", prose("## Aside\n" * 20, metadata={"slideshow": {"slide_type": "notes"}})),
        ("fragment", prose("An answer.")),
    ]
    notebook = {"cells": [cell for _, cell in cells]}
    add_slide_types(notebook)
    assert slide_types(notebook) == [kind for kind, _ in cells]


@each_lesson
def test_every_cell_has_a_slide_type(lesson):
    assert all(slide_types(LESSONS[lesson])), "python -m caffeviz.course.refresh adds them"


def test_nbconvert_makes_a_deck_with_pictures_and_no_solutions():
    exporter = pytest.importorskip("nbconvert").SlidesExporter()
    page, _ = exporter.from_notebook_node(nbformat.from_dict(LESSONS["00_tour"]))
    assert page.count("<section") > 15
    assert page.count("data:image/png") >= 4
    text = html.unescape(re.sub(r"<[^>]*>", "", page))
    assert "0.1 Black and white" in text
    assert "BEGIN SOLUTION" not in text
