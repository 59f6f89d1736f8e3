"""Where a gemm's elements lie in its three buffers. layout.js is the browser's twin, and a test compares them."""

from typing import NamedTuple

from caffeviz.profiling import Gemm

_LETTERS = {"float16": "h", "float32": "s", "float64": "d"}


class Matrix(NamedTuple):
    """A buffer, as the matrix that enters the product: element (r, c) is at ``r * down + c * across``."""

    name: str
    flipped: bool  # It is the transpose of the row-major matrix that the buffer stores.
    axes: str  # The letters of its height and width, such as "MK".
    rows: int
    columns: int
    ld: int  # The length of a stored row.

    @property
    def title(self) -> str:
        return f"{self.name}ᵀ" if self.flipped else self.name

    @property
    def leading(self) -> str:
        return f"ld{self.name.lower()} = {self.ld}"

    def offset(self, row: int, column: int) -> int:
        return column * self.ld + row if self.flipped else row * self.ld + column

    def transposed(self) -> "Matrix":
        return Matrix(self.name, not self.flipped, self.axes[::-1], self.columns, self.rows, self.ld)


def matrices(gemm: Gemm) -> tuple[Matrix, Matrix, Matrix]:
    """op(A), op(B) and C."""
    (trans_a, trans_b), m, n, k = gemm.flags, gemm.m, gemm.n, gemm.k
    return (
        Matrix("A", trans_a, "MK", m, k, m if trans_a else k),
        Matrix("B", trans_b, "KN", k, n, k if trans_b else n),
        Matrix("C", False, "MN", m, n, n),
    )


def used_offsets(gemm: Gemm, i: int, j: int) -> tuple[range, range, range]:
    """The offsets in A and in B whose products add up to C[i, j], and that element's own."""
    a, b, c = matrices(gemm)
    return (
        range(a.offset(i, 0), a.offset(i, gemm.k), a.offset(0, 1)),
        range(b.offset(0, j), b.offset(gemm.k, j), b.offset(1, 0)),
        range(c.offset(i, j), c.offset(i, j) + 1),
    )


def formula(gemm: Gemm, i: int, j: int) -> str:
    """C[i, j] in terms of the flat buffers."""
    a, b, c = used_offsets(gemm, i, j)
    left, right = (f"{run.start} + {'' if run.step == 1 else run.step}p" for run in (a, b))
    return f"C[{c.start}] = sum of A[{left}] × B[{right}] for p = 0 to {gemm.k - 1}"


def calls(gemm: Gemm) -> tuple[str, str]:
    """The calls that Caffe makes to CBLAS and to cuBLAS."""
    a, b, c = matrices(gemm)
    letter, op_a, op_b = _LETTERS[gemm.dtype], gemm.transposes[0], gemm.transposes[1]
    flags = ", ".join("Trans" if flag else "NoTrans" for flag in gemm.flags)
    first, second, rest = f"A, lda={a.ld}", f"B, ldb={b.ld}", f"beta, C, ldc={c.ld}"
    m, n, k = f"M={gemm.m}", f"N={gemm.n}", f"K={gemm.k}"
    return (
        f"cblas_{letter}gemm(RowMajor, {flags}, {m}, {n}, {k}, alpha, {first}, {second}, {rest})",
        f"cublas{letter.upper()}gemm(handle, OP_{op_b}, OP_{op_a}, {n}, {m}, {k}, alpha, {second}, {first}, {rest})",
    )
