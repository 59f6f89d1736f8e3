"""A view's picture shrinks where its cell would outgrow a slide."""

import base64
import io

import pytest
from PIL import Image

from caffeviz.course.slides import add_slide_types

nbformat, nbconvert = map(pytest.importorskip, ["nbformat", "nbconvert"])


def cell(lines, height):
    Image.new("1", (800, height)).save(png := io.BytesIO(), "png")
    output = nbformat.v4.new_output("display_data", {"image/png": base64.b64encode(png.getvalue()).decode()})
    return nbformat.v4.new_code_cell("x\n" * lines, outputs=[output])


def test_only_a_picture_that_is_too_tall_shrinks_and_only_once_and_only_if_that_helps():
    notebook = nbformat.v4.new_notebook(cells=[cell(1, 700), cell(1, 800), cell(14, 480), cell(40, 400)])
    for _ in range(2):
        add_slide_types(notebook)
        sizes = [each.outputs[0].metadata.get("image/png") for each in notebook.cells]
        assert sizes == [None, {"width": 745}, {"width": 700}, None]
    assert 'width="745"' in nbconvert.SlidesExporter().from_notebook_node(notebook)[0]
