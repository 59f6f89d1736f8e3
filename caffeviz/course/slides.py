"""Slide types for a lesson's cells, so that ``jupyter nbconvert --to slides`` gives a deck."""

import base64
import math
import struct
from typing import Any

from caffeviz.course.markers import Notebook, is_solution

# In pixels and characters, as nbconvert's reveal.js template lays a slide out by default.
_HEIGHT, _WIDTH, _COLUMNS = 700, 830, 72
_CODE_LINE, _PROSE_LINE, _GAP, _HEADING = 25, 30, 25, 60
_TALLEST = 820  # What one cell may take of a 1400 x 900 deck, less the estimate's error.


def _lines(text: str) -> int:
    return sum(math.ceil(len(line) / _COLUMNS) or 1 for line in text.splitlines())


def _picture_size(output: dict[str, Any]) -> tuple[float, float]:
    """The width and height that a picture is shown at."""
    header = base64.b64decode(output["data"]["image/png"][:32])  # A PNG gives its size from byte 16 on.
    width, height = struct.unpack_from(">II", header, 16)
    shown = min(_WIDTH, output["metadata"].get("image/png", {}).get("width", width))
    return shown, height * shown / width


def _output_height(output: dict[str, Any]) -> float:
    data = output.get("data", {})
    if "image/png" not in data:
        return _CODE_LINE * _lines(output.get("text") or data.get("text/plain", ""))
    return _picture_size(output)[1]


def _height(cell: dict[str, Any]) -> float:
    """An estimate of the room that a cell takes on a slide."""
    source = cell["source"]
    if cell["cell_type"] != "code":
        return _GAP + _PROSE_LINE * _lines(source) + (_HEADING if source.startswith("#") else 0)
    outputs = sum(_GAP + _output_height(output) for output in cell["outputs"])
    return _GAP + _CODE_LINE * len(source.splitlines()) + outputs


def _shrink_pictures(cell: dict[str, Any]) -> None:
    """A cell cannot be split over slides, so its pictures give way, if they keep over half their size."""
    pictures = [output for output in cell.get("outputs", ()) if "image/png" in output.get("data", {})]
    excess, height = _height(cell) - _TALLEST, sum(map(_output_height, pictures))
    for output in pictures if 0 < excess < height / 2 else ():
        width = int(_picture_size(output)[0] * (1 - excess / height))
        output["metadata"]["image/png"] = {"width": width}


def add_slide_types(notebook: Notebook) -> None:
    """Give a slide type to each cell that has none, and shrink the pictures of one that no slide holds.

    A heading starts a slide. A prediction starts a subslide, as does a cell that would not fit. Any other cell
    appears at a click, so that a question comes before its answer. Solutions and the setup cell are skipped.
    """
    used = 0.0
    for cell in notebook["cells"]:
        _shrink_pictures(cell)
        source, height = cell["source"], _height(cell)
        prose = source if cell["cell_type"] == "markdown" else ""
        if is_solution(cell) or (source.startswith(("import ", "from ")) and "caffeviz.reset()" in source):
            kind = "skip"
        elif prose.startswith(("# ", "## ")):
            kind = "slide"
        elif used + height > _HEIGHT or "**Predict:**" in prose:
            kind = "subslide"
        else:
            kind = "fragment"
        kind = cell["metadata"].setdefault("slideshow", {}).setdefault("slide_type", kind)
        if kind in ("slide", "subslide"):
            used = height
        elif kind not in ("skip", "notes"):
            used += height
