"""On a GPU server with no Jupyter, nbval cannot run. There, this compares all output but that of the views."""

import ast
from importlib.util import find_spec

import pytest

import caffeviz
from tests.course.helpers import (
    LESSONS,
    assert_same_text,
    code_cells,
    compiled,
    each_lesson_without_torch,
    texts,
)

pytestmark = pytest.mark.skipif(bool(find_spec("nbval")), reason="nbval compares the lessons' outputs here")


class NoView:
    def __init__(self, *things, **options):
        pass


def run_cell(source, names):
    """As IPython does: print the value of a last expression, unless it has displayed itself."""
    compiled(source, "cell")
    tree = ast.parse(source)
    last = tree.body.pop().value if isinstance(tree.body[-1], ast.Expr) else ast.Constant(None)
    exec(compile(tree, "cell", "exec"), names)
    value = eval(compile(ast.fix_missing_locations(ast.Expression(last)), "cell", "eval"), names)
    if not (value is None or isinstance(value, NoView | caffeviz.course.Verdict)):
        print(repr(value))


@each_lesson_without_torch
def test_a_lesson_prints_what_is_stored(lesson, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for view in ("show", "playground"):
        monkeypatch.setitem(vars(caffeviz), view, NoView)
    names = {}
    for cell in code_cells(LESSONS[lesson]):
        try:
            run_cell(cell["source"], names)
        except ModuleNotFoundError as error:
            pytest.skip(f"the rest needs {error.name}")
        outputs = zip(texts(cell), cell["outputs"], strict=True)
        stored = [text.rstrip("\n") for text, out in outputs if "image/png" not in out.get("data", {})]
        assert_same_text(capsys.readouterr().out.rstrip("\n"), "\n".join(stored), cell)
