"""Slide types for a lesson's cells, so that ``jupyter nbconvert --to slides`` gives a deck."""

import base64
import math
from typing import Any

from caffeviz.course.markers import Notebook, is_solution

# In pixels, as nbconvert's reveal.js template lays a slide out.
SLIDE_HEIGHT = 700
_WIDTH, _LINE, _GAP = 830, 25, 20
_CHARACTERS = {"markdown": 80, "code": 72}  # On one line.


def _text_height(text: str, kind: str = "code") -> int:
    return _LINE * sum(math.ceil(len(line) / _CHARACTERS[kind]) or 1 for line in text.splitlines())


def _output_height(output: dict[str, Any]) -> float:
    data = output.get("data", {})
    if "image/png" not in data:
        return _text_height(output.get("text") or data.get("text/plain", ""))
    header = base64.b64decode(data["image/png"][:32])
    width, height = (int.from_bytes(header[start : start + 4], "big") for start in (16, 20))
    return height * min(1, _WIDTH / width)


def _height(cell: dict[str, Any]) -> float:
    """An estimate of the room that a cell takes on a slide."""
    if cell["cell_type"] == "code":
        return _text_height(cell["source"]) + sum(_output_height(out) + _GAP for out in cell["outputs"]) + _GAP
    return 1.3 * _text_height(cell["source"], "markdown") + _GAP


def add_slide_types(notebook: Notebook) -> None:
    """Give a slide type to each cell that has none.

    A heading starts a slide, and so does a cell that would not fit, or a prediction. Any other cell appears at a
    click, so that a question is asked before its answer shows. Solutions, and imports that show nothing, are skipped.
    """
    used = 0.0
    for cell in notebook["cells"]:
        source, height = cell["source"], _height(cell)
        prose = source if cell["cell_type"] == "markdown" else ""
        if is_solution(cell) or (source.startswith(("import ", "from ")) and "caffeviz.reset()" in source):
            kind = "skip"
        elif prose.startswith(("# ", "## ")):
            kind = "slide"
        elif used + height > SLIDE_HEIGHT or "**Predict:**" in prose:
            kind = "subslide"
        else:
            kind = "fragment"
        kind = cell["metadata"].setdefault("slideshow", {}).setdefault("slide_type", kind)
        if kind in ("slide", "subslide"):
            used = height
        elif kind not in ("skip", "notes"):
            used += height
