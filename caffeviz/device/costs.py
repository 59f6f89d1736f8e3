"""How much arithmetic each operation of the array module does, and in which precision.

Most operations count one FLOP for each value. The others are listed here with their textbook counts.
"""

import functools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from caffeviz.reporting.effects import arrays_in
from caffeviz.util.arrays import Array

FUSED = "fused "  # How a fused kernel's name begins. Its first argument is the number of its operations.


class Cost(NamedTuple):
    flops: int
    dtype: str  # What to price them by. It is "float16" only for work that tensor cores can do.
    picked: int | None = None  # How many values of its first array it uses, if indices pick them.


class _Operation(NamedTuple):
    """A finished call. ``inputs`` are the arrays among its arguments, and ``size`` counts its results' values."""

    args: Sequence[Any]
    kwargs: dict[str, Any]
    inputs: list[Array]
    size: int

    def argument(self, place: int, name: str, default: Any = None) -> Any:
        return self.args[place] if place < len(self.args) else self.kwargs.get(name, default)


def _contraction(call: _Operation) -> int:
    """Operands of M K and K N values give M N results, so the root of the three sizes' product is M N K."""
    return 2 * math.isqrt(math.prod([array.size for array in call.inputs[:2]]) * call.size)


def _matmul(call: _Operation) -> int:
    return 2 * call.inputs[0].shape[-1] * call.size


def _matrix_power(call: _Operation) -> int:
    """It squares once for each bit of the exponent but the first, and multiplies the squares that it needs."""
    power = int(call.argument(1, "n"))
    products = max(0, power.bit_length() + power.bit_count() - 2)
    return (products + (power < 0)) * _matmul(call)  # An inverse costs as much as a product.


def _multi_dot(call: _Operation) -> int:
    """The cheapest order of the products, which is the one that it takes."""
    first, *later = call.inputs
    if not later:  # One stack of square matrices.
        return (len(first) - 1) * _matmul(call)
    edges = [first.shape[0] if first.ndim == 2 else 1, *[array.shape[0] for array in later]]
    edges.append(later[-1].shape[1] if later[-1].ndim == 2 else 1)
    best = {(at, at + 1): 0 for at in range(len(edges))}  # For the matrices between two edges.
    for length in range(2, len(edges)):
        for start, end in zip(range(len(edges)), range(length, len(edges)), strict=False):
            best[start, end] = min(
                best[start, cut] + best[cut, end] + 2 * edges[start] * edges[cut] * edges[end]
                for cut in range(start + 1, end)
            )
    return best[0, len(edges) - 1]


def _einsum_labels(args: Sequence[Any]) -> tuple[list[dict[Any, int]], set[Any]]:
    """Each operand's axes, as lengths by label, and the result's labels. An axis under "..." gets a negative one."""
    terms: Sequence[Any]
    if isinstance(args[0], str):
        left, arrow, right = args[0].replace(" ", "").replace("...", ".").partition("->")
        operands, terms, result = args[1:], left.split(","), right if arrow else None
    else:  # Each operand is followed by a list of its labels.
        operands, terms, result = args[:-1:2], args[1::2], args[-1] if len(args) % 2 else None
    axes, counts = [], Counter[Any]()
    for operand, term in zip(operands, terms, strict=True):
        shape, labels = getattr(operand, "shape", ()), list[Any]()
        for label in term:
            labels += range(len(term) - 1 - len(shape), 0) if label in (".", ...) else [label]
        axes.append({label: length for label, length in zip(labels, shape, strict=True) if length != 1})
        counts.update(labels)
    kept = [label for label in counts if counts[label] == 1] if result is None else result
    return axes, {*kept, *[label for label in counts if type(label) is int and label < 0]}


def _einsum(call: _Operation) -> int:
    """As in CuPy, operands are multiplied two at a time: from the right, or in the order that ``optimize`` finds."""
    axes, kept = _einsum_labels(call.args)
    path: list[Any] = [range(len(axes))]
    if optimize := call.kwargs.get("optimize"):
        shapes = [np.broadcast_to(0, arg.shape) if hasattr(arg, "shape") else arg for arg in call.args]
        path = np.einsum_path(*shapes, optimize=optimize)[0][1:]
    flops = 0
    for step in path:
        first, *others = sorted(step, reverse=True)
        axes.append(axes.pop(first))
        for at in others:
            one, other = axes.pop(), axes.pop(at)
            needed = kept.union(*axes)
            # An axis that only one operand has, and that nothing later needs, is summed beforehand.
            loops = {
                label: n
                for label, n in (one | other).items()
                if label in needed or (label in one and label in other)
            }
            flops += math.prod(loops.values()) * (1 if loops.keys() <= needed else 2)
            axes.append({label: n for label, n in loops.items() if label in needed})
    return flops


def _covariance(call: _Operation) -> int:
    """Each of the V x V results sums over all observations."""
    return 2 * math.isqrt(call.size) * sum(array.size for array in call.inputs)


def _factorisation(factor: float) -> Callable[[_Operation], int]:
    """A multiple of M N min(M, N) for each M x N matrix, and two triangular solves for each right-hand side."""

    def count(call: _Operation) -> int:
        matrix, *sides = call.inputs
        edge = min(matrix.shape[-2:], default=1)
        return round(factor * matrix.size * edge) + (2 * edge * call.size if sides else 0)

    return count


def _norm(call: _Operation) -> int:
    """Some norms of a matrix need its singular values."""
    axis = call.argument(2, "axis")
    of_matrices = call.inputs[0].ndim == 2 if axis is None else np.size(axis) == 2
    return _RULES["svdvals"](call) if of_matrices and call.argument(1, "ord") in (2, -2, "nuc") else 0


def _fft(dimensions: int | None) -> Callable[[_Operation], int]:
    """5 N log N for each transform of N values. By default they lie along the last few axes, or along all."""

    def count(call: _Operation) -> int:
        array = call.inputs[0]
        axes = call.argument(2, "axis" if dimensions == 1 else "axes")
        axes = range(-(dimensions or array.ndim), 0) if axes is None else np.ravel(axes)
        length = math.prod([array.shape[axis] for axis in axes])
        return round(5 * max(array.size, call.size) * math.log2(max(2, length)))

    return count


def _sort(call: _Operation) -> int:
    count = sum(array.size for array in call.inputs)
    return count * count.bit_length()


def _every_pair(call: _Operation) -> int:
    return 2 * math.prod([array.size for array in call.inputs[:2]])


def _convolution(call: _Operation) -> int:
    return 2 * min(array.size for array in call.inputs) * call.size


PRODUCTS = {
    **dict.fromkeys(("dot", "inner", "tensordot", "vdot"), _contraction),
    **dict.fromkeys(("matmul", "matvec", "vecdot", "vecmat"), _matmul),
    **{"einsum": _einsum, "matrix_power": _matrix_power, "multi_dot": _multi_dot},
}
_RULES: dict[str, Callable[[_Operation], int]] = {
    **PRODUCTS,
    **dict.fromkeys(("corrcoef", "cov"), _covariance),
    **dict.fromkeys(("convolve", "correlate", "polymul"), _convolution),
    **dict.fromkeys(("polydiv", "polyval"), _every_pair),
    **dict.fromkeys(("matrix_norm", "norm"), _norm),
    "diff": lambda call: int(call.argument(1, "n", 1)) * call.size,
    "polyfit": lambda call: 20 * call.inputs[0].size * (int(call.argument(2, "deg")) + 1) ** 2,  # By lstsq.
    "roots": lambda call: 10 * call.size**3,  # The eigenvalues of a matrix.
    "cholesky": _factorisation(1 / 3),
    **dict.fromkeys(("det", "slogdet", "solve"), _factorisation(2 / 3)),
    **dict.fromkeys(("eigvalsh", "inv", "qr"), _factorisation(2)),
    **dict.fromkeys(("cond", "matrix_rank", "svdvals"), _factorisation(4)),
    **dict.fromkeys(("eigh", "eigvals"), _factorisation(10)),
    **dict.fromkeys(("eig", "lstsq", "pinv", "svd"), _factorisation(20)),
    **dict.fromkeys(("tensorinv", "tensorsolve"), lambda call: 2 * math.isqrt(call.inputs[0].size) ** 3),
    **dict.fromkeys(("fft", "hfft", "ifft", "ihfft", "irfft", "rfft"), _fft(1)),
    **dict.fromkeys(("fft2", "ifft2", "irfft2", "rfft2"), _fft(2)),
    **dict.fromkeys(("fftn", "ifftn", "irfftn", "rfftn"), _fft(None)),
    **dict.fromkeys(("argsort", "lexsort", "sort", "sort_complex", "argpartition", "partition"), _sort),
    **dict.fromkeys(("median", "nanmedian", "percentile", "nanpercentile", "quantile", "nanquantile"), _sort),
    **dict.fromkeys(("unique", "unique_all", "unique_counts", "unique_inverse", "unique_values"), _sort),
    **dict.fromkeys(("intersect1d", "isin", "setdiff1d", "setxor1d", "union1d"), _sort),
    **dict.fromkeys(("digitize", "interp", "searchsorted"), _sort),
}


def cost_of(name: str, args: Sequence[Any], kwargs: dict[str, Any], result: Any) -> Cost:
    """What a finished call with raw arrays cost. It looks at shapes and types, never at values."""
    inputs = arrays_in([*args, *[kwargs[key] for key in kwargs if key != "out"]] if kwargs else args)
    arrays = inputs + arrays_in(result)
    sizes = [array.size for array in arrays]
    call = _Operation(args, kwargs, inputs, sum(sizes[len(inputs) :]))
    picked = _picked(name, call) if inputs else None
    flops = one_each = max(sizes if picked is None else [picked, *sizes[1:]], default=0)
    if name.startswith(FUSED):
        flops *= args[0]
    elif inputs and name in _RULES:
        flops = max(one_each, _RULES[name](call))
    dtype = _widest(*[array.dtype for array in arrays])
    on_tensor_cores = name in PRODUCTS and flops > one_each
    return Cost(flops, "float32" if dtype == "float16" and not on_tensor_cores else dtype, picked)


def _picked(name: str, call: _Operation) -> int | None:
    """Looking up some rows of a large table, or updating them, costs nothing for the other rows."""
    if name in ("index", "take", "take_along_axis"):
        return call.size
    if name in ("put", "scatter") or name.endswith(".at"):
        table, index = call.inputs[0], call.argument(1, "ind")
        if table.size and hasattr(index, "dtype") and index.dtype.kind in "iu":
            return index.size * (1 if name == "put" else table.size // len(table))
    return None


@functools.lru_cache(256)
def _widest(*dtypes: np.dtype[Any]) -> str:
    """Floats decide a kernel's speed, and integers beside them are only indices."""
    widest = max(dtypes, key=lambda each: each.itemsize * (each.kind in "fc"), default=np.dtype(np.float32))
    return widest.type.__name__
