"""Reading the lessons: their answers, and their outputs as nbval compares them."""

import ast
import linecache
import re

import pytest

from caffeviz.course.handout import find_lessons, lessons_folder, needs_torch, read_notebook
from caffeviz.course.outputs import close_text

LESSONS = {path.stem: read_notebook(path) for path in find_lessons()}
each_lesson = pytest.mark.parametrize("lesson", LESSONS)
WITH_TORCH = [name for name in LESSONS if needs_torch(LESSONS[name])]  # tests/torch runs these.
each_lesson_without_torch = pytest.mark.parametrize("lesson", [n for n in LESSONS if n not in WITH_TORCH])
NUMBERED = [name for name in LESSONS if name[:2].isdigit()]  # Not the assignments or the companion.

_RULES = re.findall(
    r"^regex: (.*)\nreplace: (.*)$", (lessons_folder() / "sanitize.cfg").read_text("ascii"), re.MULTILINE
)


def code_cells(notebook):
    return [cell for cell in notebook["cells"] if cell["cell_type"] == "code"]


ANSWERS = {  # exercise -> (lesson, the cell without its call of check)
    found[2]: (lesson, found[1])
    for lesson, notebook in LESSONS.items()
    for cell in code_cells(notebook)
    if (found := re.fullmatch(r"(.*BEGIN SOLUTION.*)\ncheck\((\w+)\)", cell["source"], re.DOTALL))
}


def compiled(source, name, mode="exec"):
    """Code whose lines a trace can find, as it can a cell's."""
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    return compile(source, name, mode)


def define(exercise, source):
    """The answer that a cell defines, given only its lesson's imports."""
    lesson, names = ANSWERS[exercise][0], {}
    setup = ast.parse(code_cells(LESSONS[lesson])[0]["source"])
    setup.body = [node for node in setup.body if isinstance(node, ast.Import | ast.ImportFrom)]
    for library in ("lmdb", "PIL") if lesson.startswith("08") else ():
        pytest.importorskip(library)
    exec(compile(setup, "<imports>", "exec"), names)
    exec(compiled(source, f"cell-{exercise}"), names)
    return names[exercise]


def texts(cell):
    return ["".join(out.get("text") or out["data"]["text/plain"]) for out in cell["outputs"]]


def sanitised(text):
    for pattern, replacement in _RULES:
        text = re.sub(pattern, replacement, text)
    return text


def assert_same_text(found, stored, cell):
    found, stored = sanitised(found), sanitised(stored)
    tolerance = cell["metadata"].get("tolerance")
    if not (tolerance and close_text(found, stored, tolerance)):
        assert found == stored, cell["source"]
