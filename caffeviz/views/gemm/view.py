"""The explainer as a view of its own."""

import dataclasses
import operator
from pathlib import Path
from typing import Any

import traitlets

from caffeviz.profiling import Gemm
from caffeviz.profiling.records import TRANSPOSES
from caffeviz.views.base import View
from caffeviz.views.drawing import Drawing
from caffeviz.views.gemm.drawing import gemm_drawing
from caffeviz.views.gemm.layout import calls, formula, matrices


class GemmView(View):
    """A, B and C to scale and as flat buffers, as Caffe writes the product and as cuBLAS reads it.

    ``cell=(i, j)`` chooses an element of C. It, ``size`` (M, N, K) and ``transposes`` follow the reader.
    """

    module = Path(__file__).with_name("view.js")

    size = traitlets.Any().tag(sync=True)
    transposes = traitlets.Enum(TRANSPOSES, "NN").tag(sync=True)
    cell = traitlets.Any().tag(sync=True)

    def __init__(self, gemm: Gemm, *, cell: Any = None, **options: Any) -> None:
        self._gemm = gemm
        cell = self._pair((gemm.m // 2, gemm.n // 2) if cell is None else cell)
        state = {"size": (gemm.m, gemm.n, gemm.k), "transposes": gemm.transposes, "cell": cell} | options
        if cell[0] >= state["size"][0] or cell[1] >= state["size"][1]:
            raise IndexError(f"cell {cell} lies outside C, which is {gemm.m} × {gemm.n}")
        super().__init__({"dtype": gemm.dtype}, **state)

    @traitlets.validate("size")
    def _valid_size(self, proposal: Any) -> tuple[int, ...]:
        m, n, k = proposal.value
        return dataclasses.astuple(Gemm(m, n, k))[:3]

    @traitlets.validate("cell")
    def _valid_cell(self, proposal: Any) -> tuple[int, ...]:
        return self._pair(proposal.value)

    @staticmethod
    def _pair(cell: Any) -> tuple[int, ...]:
        pair = tuple(map(operator.index, cell)) if hasattr(cell, "__iter__") else ()
        if len(pair) != 2 or min(pair) < 0:
            raise ValueError(f"cell is a row and a column of C, counted from 0; got {cell!r}")
        return pair

    @property
    def gemm(self) -> Gemm:
        """The shape on display."""
        m, n, k = self.size
        return dataclasses.replace(self._gemm, m=m, n=n, k=k, transposes=self.transposes)

    def _chosen(self) -> tuple[int, int]:
        """The cell, kept inside a C that may have shrunk."""
        return min(self.cell[0], self.size[0] - 1), min(self.cell[1], self.size[1] - 1)

    def text(self) -> str:
        gemm, (i, j) = self.gemm, self._chosen()
        a, b, c = matrices(gemm)
        lines = [f"gemm: C = {a.title} {b.title} with M = {gemm.m}, N = {gemm.n}, K = {gemm.k}, {gemm.dtype}"]
        for matrix in (a, b, c):
            stored = matrix.transposed() if matrix.flipped else matrix
            lines.append(f"  {stored.name} is stored as {stored.rows} × {stored.columns}, {stored.leading}")
        host, device = calls(gemm)
        swapped = f"Cᵀ = {b.transposed().title} {a.transposed().title}"
        return "\n".join(
            [
                *lines,
                f"  row {i}, column {j}: {formula(gemm, i, j)}",
                f"  row-major: {host}",
                f"  column-major, as {swapped}: {device}",
            ]
        )

    def drawing(self, small: bool) -> Drawing:
        return gemm_drawing(self.gemm, *self._chosen())
