"""A student who runs a cell again, or goes back to one, must see what it showed the first time."""

import ast
import builtins
import contextlib
import dis
import functools
import io
from types import CodeType

import numpy as np
import pytest

import caffeviz
from caffeviz.course import lenet
from tests.course.helpers import LESSONS, code_cells, compiled, each_lesson_without_torch, sanitised

View = pytest.importorskip("caffeviz.views.base").View


def names_in(code, *operations):
    nested = [names_in(inner, "LOAD_GLOBAL") for inner in code.co_consts if isinstance(inner, CodeType)]
    own = {step.argval for step in dis.get_instructions(code) if step.opname in operations}
    return own.union(*nested) if "LOAD_GLOBAL" in operations else own


class Cell:
    """A code cell, with the names that it assigns and those that it takes from other cells."""

    def __init__(self, source, number):
        self.source = source
        whole = compiled(source, f"cell-{number}")
        self.assigns = names_in(whole, "STORE_NAME")
        self.borrows = names_in(whole, "LOAD_NAME", "LOAD_GLOBAL") - self.assigns
        tree = ast.parse(source)
        last = (
            tree.body.pop().value if isinstance(tree.body[-1], ast.Expr) else ast.parse("None").body[0].value
        )
        self._parts = (
            compile(tree, whole.co_filename, "exec"),
            compile(ast.Expression(last), whole.co_filename, "eval"),
        )

    def run(self, names):
        """What it prints and displays, with timings masked."""
        with contextlib.redirect_stdout(io.StringIO()) as shown:
            exec(self._parts[0], names)
            print(repr(eval(self._parts[1], names)))
        return sanitised(shown.getvalue())


def cells_of(*sources):
    return [Cell(source, number) for number, source in enumerate(sources)]


def wandering(cells):
    """Each cell twice, and then the earlier ones that share a name with it. Then back through all of them.

    On the way back, each is followed by those that use what it has just made anew.
    """
    imported = cells[0].assigns | set(dir(builtins))
    for index, cell in enumerate(cells):
        yield from (cell, cell)
        used = (cell.assigns | cell.borrows) - imported
        yield from (earlier for earlier in cells[:index] if earlier.borrows & used)
    for cell in reversed(cells):
        yield cell
        yield from (reader for reader in reversed(cells) if reader.borrows & cell.assigns - imported)


def assert_fair(cells):
    for cell in cells:
        for name in cell.borrows:
            makers = [other.source for other in cells if name in other.assigns]
            assert len(makers) <= 1, f"{name} is used by one cell, and assigned by several others"
    names, first, kinds, previous = {"__name__": "__main__"}, {}, {}, cells[0]
    for cell in wandering(cells):
        shown = cell.run(names)
        assert shown == first.setdefault(cell, shown), f"{cell.source}\n\ndiffers after\n\n{previous.source}"
        for name in cell.assigns & names.keys():
            kind = "ndarray" if isinstance(names[name], np.ndarray) else type(names[name]).__name__
            assert kind == kinds.setdefault(name, kind), f"{name} changes its meaning in\n{cell.source}"
        previous = cell


@pytest.fixture(autouse=True)
def like_a_kernel(monkeypatch, tmp_path):
    """Views print their text. Training and timing are cut short, as only the cells' own state is in question."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(View, "display", lambda view: print(repr(view)))
    monkeypatch.setattr(lenet, "_SOLVER", lenet._SOLVER.replace("max_iter: 300", "max_iter: 2"))
    monkeypatch.setattr(caffeviz, "profile_gemm", functools.partial(caffeviz.profile_gemm, repeats=1))
    yield
    caffeviz.reset()


@pytest.mark.slow
@each_lesson_without_torch
def test_every_cell_shows_the_same_when_run_twice_or_revisited(lesson):
    if "needs" in LESSONS[lesson]["metadata"].get("caffeviz", {}):
        for library in ("lmdb", "cv2"):
            pytest.importorskip(library)
    assert_fair(cells_of(*(cell["source"] for cell in code_cells(LESSONS[lesson]))))


@pytest.mark.parametrize(
    ("sources", "words"),
    [
        (["x = [1]", "x.append(2)\nx"], "differs after"),
        (["x = [1]", "x", "x[0] = 2", "x[0] = 1"], "differs after"),
        (["x = [1]", "x[0] = 2", "x"], "differs after"),
        (["x = 1", "x", "x = 1"], "assigned by several"),
        (["x = 1", "x = 'one'"], "changes its meaning"),
    ],
)
def test_an_unfair_lesson_is_caught(sources, words):
    with pytest.raises(AssertionError, match=words):
        assert_fair(cells_of("import math", *sources))
