"""The explainer as a static picture."""

import itertools
from collections.abc import Iterator

from caffeviz.profiling import Gemm
from caffeviz.views.drawing import Box, Drawing, Item, Lettering
from caffeviz.views.gemm.layout import Matrix, calls, formula, matrices, used_offsets
from caffeviz.views.palette import tint

_TONES = {"A": "series-2", "B": "series-3", "C": "series-4"}
_BOX, _GAP, _THINNEST, _STRIP = 200, 8, 2, 800


def gemm_drawing(gemm: Gemm, i: int, j: int) -> Drawing:
    """Both products with their calls, above the flat buffers."""
    drawing = Drawing(860, 480)
    a, b, c = matrices(gemm)
    scale = min(26, _BOX / (gemm.k + max(gemm.m, gemm.n)))
    halves = [
        (20, "Caffe, row-major", (a, b, c), (i, j)),
        (450, "cuBLAS, column-major", (b.transposed(), a.transposed(), c.transposed()), (j, i)),
    ]
    for (x, title, three, cell), call in zip(halves, calls(gemm), strict=True):
        left, top, result = (matrix.title for matrix in three)
        drawing.add(Lettering(x, 18, f"{title}: {result} = {left} {top}", 14, "text", "bold"))
        drawing.add(*_product(scale, three, cell), x=x + 90, y=56)
        for row, line in enumerate(call.replace(" alpha,", "\n  alpha,").splitlines()):
            drawing.add(Lettering(x, 310 + 14 * row, line, 10, "text", "mono"))
    drawing.add(
        Lettering(20, 356, f"In memory, row {i}, column {j}: {formula(gemm, i, j)}", 12, "text", "bold")
    )
    for y, matrix, run in zip((374, 409, 444), (a, b, c), used_offsets(gemm, i, j), strict=True):
        drawing.add(*_strip(matrix, run), x=40, y=y)
    return drawing


def _box(matrix: Matrix, x: float, y: float, width: float, height: float, lit: bool = False) -> Box:
    tone = _TONES[matrix.name]
    return Box(x, y, width, height, tint(tone, 0.55 if lit else 0.1), tone)


def _product(scale: float, three: tuple[Matrix, ...], cell: tuple[int, int]) -> Iterator[Item]:
    """The left factor beside the result and the right factor above it, so that rows and columns line up."""
    left, top, result = three
    inner = max(_THINNEST, left.columns * scale) + _GAP
    places = [(0, inner, cell[0], None), (inner, 0, None, cell[1]), (inner, inner, *cell)]
    for matrix, (x, y, row, column) in zip(three, places, strict=True):
        width, height = (max(_THINNEST, size * scale) for size in (matrix.columns, matrix.rows))
        dx, dy = width / matrix.columns, height / matrix.rows
        lit_x, lit_width = (x, width) if column is None else (x + column * dx, max(dx, _THINNEST))
        lit_y, lit_height = (y, height) if row is None else (y + row * dy, max(dy, _THINNEST))
        yield _box(matrix, x, y, width, height)
        yield _box(matrix, lit_x, lit_y, lit_width, lit_height, lit=True)
        for r, c in itertools.product(range(matrix.rows), range(matrix.columns)) if scale >= 15 else ():
            yield _number(x + (c + 0.5) * dx, y + (r + 0.5) * dy, matrix.offset(r, c))
        name = f"{matrix.title}, {matrix.leading}"
        if matrix is top:
            yield Lettering(x, y - 10, f"{name};  {top.axes[1]} = {top.columns}", 12, "text")
            yield Lettering(x + width + 6, y + height / 2, f"K = {top.rows}", 12)
        elif matrix is result:
            yield Lettering(x, y + height + 12, name, 12, "text")
        else:
            yield Lettering(x + width, y + height + 12, name, 12, "text", align="right")
            yield Lettering(x - 6, y + height / 2, f"{left.axes[0]} = {left.rows}", 12, align="right")


def _number(x: float, y: float, offset: int) -> Lettering:
    return Lettering(x, y, str(offset), 10, "text", align="center")


def _strip(matrix: Matrix, run: range) -> Iterator[Item]:
    count = matrix.rows * matrix.columns
    unit = min(26, _STRIP / count)
    yield Lettering(-20, 10, matrix.name, 12, "text", "bold")
    yield _box(matrix, 0, 0, count * unit, 20)
    spans = [(run.start, len(run))] if run.step == 1 else [(at, 1) for at in run[:: -(-len(run) // 100)]]
    yield from (_box(matrix, start * unit, 0, max(2, length * unit), 20, lit=True) for start, length in spans)
    if unit >= 15:
        yield from (_number((offset + 0.5) * unit, 10, offset) for offset in range(count))
    else:
        thinned = f"; {len(spans)} of {len(run):,} marks are drawn" if 1 < len(spans) < len(run) else ""
        yield Lettering(_STRIP, 27, f"{count:,} values{thinned}", 9, align="right")
