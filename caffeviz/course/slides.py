"""Slide types for a lesson's cells, so that ``jupyter nbconvert --to slides`` gives a deck."""

import base64
import math
import struct
from typing import Any

from caffeviz.course.markers import Notebook, is_solution

# In pixels and characters, as nbconvert's reveal.js template lays a slide out by default.
_HEIGHT, _WIDTH, _COLUMNS = 700, 830, 72
_CODE_LINE, _PROSE_LINE, _GAP, _HEADING = 25, 30, 25, 60


def _lines(text: str) -> int:
    return sum(math.ceil(len(line) / _COLUMNS) or 1 for line in text.splitlines())


def _output_height(output: dict[str, Any]) -> float:
    data = output.get("data", {})
    if "image/png" not in data:
        return _CODE_LINE * _lines(output.get("text") or data.get("text/plain", ""))
    header = base64.b64decode(data["image/png"][:32])  # A PNG gives its width and height from byte 16 on.
    width, height = struct.unpack_from(">II", header, 16)
    return height * min(1, _WIDTH / width)


def _height(cell: dict[str, Any]) -> float:
    """An estimate of the room that a cell takes on a slide."""
    source = cell["source"]
    if cell["cell_type"] != "code":
        return _GAP + _PROSE_LINE * _lines(source) + (_HEADING if source.startswith("#") else 0)
    outputs = sum(_GAP + _output_height(output) for output in cell["outputs"])
    return _GAP + _CODE_LINE * len(source.splitlines()) + outputs


def add_slide_types(notebook: Notebook) -> None:
    """Give a slide type to each cell that has none.

    A heading starts a slide. A prediction starts a subslide, as does a cell that would not fit. Any other cell
    appears at a click, so that a question comes before its answer. Solutions and the setup cell are skipped.
    """
    used = 0.0
    for cell in notebook["cells"]:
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
