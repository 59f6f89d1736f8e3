"""From the arguments, or a trace, to the list of what will be timed. Nothing here allocates or runs."""

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from caffeviz.profiling.records import BLAS_TYPES, ITEMSIZE, MAX_SIZE, TRANSPOSES, Gemm, Use, whole
from caffeviz.trace import Trace
from caffeviz.util.text import counted

DEFAULT_SIZES = (16, 32, 64, 128, 256, 512, 1024)
MAX_ROWS = 2000
MAX_BYTES = 4 << 30  # Of operands on one side.
MAX_FLOPS = {
    "cpu": 16e12,
    "gpu": 400e12,
}  # Over all runs: a minute or a few, on a laptop and on a small card.
MAX_EDGE = {"loop": 128, "gemv": 1024}  # The slow methods stop at the arithmetic of a square this large.


class Case(NamedTuple):
    """A row that is yet to be timed."""

    gemm: Gemm
    side: str
    method: str = "gemm"
    threads: int | None = None


def several(name: str, value: Any) -> list[Any]:
    """One value or many, as a list."""
    if isinstance(value, str | bytes | np.dtype | type) or not isinstance(value, Iterable):
        return [value]
    if isinstance(value, np.ndarray) and value.ndim == 0:
        return [value]
    values = list(itertools.islice(value, MAX_ROWS + 1))
    if not 1 <= len(values) <= MAX_ROWS:
        raise ValueError(f"{name} needs between 1 and {MAX_ROWS} values; got {'more' if values else 'none'}")
    return values


def choose(name: str, value: Any, options: Sequence[str]) -> list[str]:
    """Some of the options, in any case, or "all"."""
    known = {option.casefold(): [option] for option in options} | {"all": list(options)}
    chosen: list[str] = []
    for item in several(name, value):
        if not isinstance(item, str) or item.casefold() not in known:
            kind = ValueError if isinstance(item, str) else TypeError
            raise kind(
                f"{name} takes {', '.join(map(repr, options))}, a list of these, or 'all'; got {item!r:.60}"
            )
        chosen += known[item.casefold()]
    return list(dict.fromkeys(chosen))


def _dimensions(size: Any) -> tuple[int, ...]:
    numbers = [whole("a size", number, MAX_SIZE) for number in several("a size", size)]
    if len(numbers) not in (1, 3):
        raise ValueError(f"a size is one number for a square, or three for (M, N, K); got {size!r:.60}")
    return tuple(numbers if len(numbers) == 3 else numbers * 3)


def swept_shapes(sizes: Any, dtype: Any, transposes: Any) -> list[Gemm]:
    """Every size in every precision and with every pair of transposes."""
    dimensions = [_dimensions(size) for size in several("sizes", DEFAULT_SIZES if sizes is None else sizes)]
    if isinstance(dtype, str) and dtype == "all":
        dtype = BLAS_TYPES
    dtypes = [np.dtype(each).name for each in several("dtype", "float32" if dtype is None else dtype)]
    flags = choose("transposes", "NN" if transposes is None else transposes, TRANSPOSES)
    combinations = itertools.product(dict.fromkeys(dimensions), dict.fromkeys(dtypes), flags)
    return [Gemm(m, n, k, pair, precision) for (m, n, k), precision, pair in combinations]


def traced_uses(trace: Trace) -> list[Use]:
    """The trace's gemm calls, grouped by shape and by where they came from, in order of first appearance."""
    groups: dict[tuple[Any, ...], list[float]] = defaultdict(list)
    accumulating = set()
    for call in trace.calls:
        if call.name.endswith("_gemm") and call.args["m"] * call.args["n"] * call.args["k"]:
            args = call.args
            pair = TRANSPOSES[2 * bool(args["trans_a"]) + bool(args["trans_b"])]
            shape = int(args["m"]), int(args["n"]), int(args["k"]), pair, call.dtype
            line = None if call.layer else call.line or None
            groups[shape, call.side, call.layer, call.pass_name, line].append(call.seconds)
            if args["beta"] != 0:
                accumulating.add(shape)
    if not groups:
        raise ValueError(
            "the trace holds no gemm call: record caffe_cpu_gemm, caffe_gpu_gemm or a net's forward()"
        )
    uses = []
    for (shape, side, layer, pass_name, line), times in groups.items():
        gemm = dataclasses.replace(Gemm(*shape), accumulate=shape in accumulating)
        seconds = sum(times) if side == "cpu" or trace.device == "cuda" else None
        uses.append(Use(gemm, side, layer, pass_name, line, len(times), seconds))
    return uses


def cases(
    shapes: Sequence[Gemm],
    sides: Sequence[str],
    methods: Sequence[str],
    threads: Sequence[int | None],
    notes: list[str],
) -> list[Case]:
    """What to time, in the table's order. What is left out goes into ``notes``."""
    wanted = [
        ("cpu", method, count) for method in methods for count in ([None] if method == "loop" else threads)
    ]
    wanted = [way for way in [*wanted, ("gpu", "gemm", None)] if way[0] in sides]
    if len(shapes) * len(wanted) > MAX_ROWS:
        raise ValueError(f"that makes {len(shapes) * len(wanted):,} rows, and a profile holds {MAX_ROWS:,}")
    kept, skipped = [], defaultdict(set)
    for gemm, (side, method, count) in itertools.product(shapes, wanted):
        if side == "cpu" and gemm.dtype not in BLAS_TYPES:
            continue
        if method in MAX_EDGE and (
            gemm.flops > 2 * MAX_EDGE[method] ** 3 or gemm.m > MAX_EDGE[method] ** 2 // 8
        ):
            skipped[method].add(gemm)
        else:
            kept.append(Case(gemm, side, method, count))
    if "cpu" in sides and any(gemm.dtype not in BLAS_TYPES for gemm in shapes):
        notes.append("float16 runs only on the GPU, as the host's BLAS lacks it")
    notes += [
        f"{method} skips {counted(len(gemms), 'shape')}, being too slow beyond n = {MAX_EDGE[method]}"
        for method, gemms in skipped.items()
    ]
    if not kept:
        raise ValueError(f"nothing is left to profile: {'; '.join(notes)}")
    return kept


def operand_counts(shapes: Iterable[Gemm]) -> dict[str, list[int]]:
    """For each precision, the elements of the largest A, B and C: all shapes share three buffers."""
    counts: dict[str, list[int]] = defaultdict(lambda: [0, 0, 0])
    for gemm in shapes:
        counts[gemm.dtype] = list(map(max, counts[gemm.dtype], gemm.counts))
    return counts


def check_limits(timed: Sequence[Case], repeats: int) -> None:
    """Refuse what would exhaust the memory or the user's patience."""
    for side, most in MAX_FLOPS.items():
        shapes = [case.gemm for case in timed if case.side == side]
        nbytes = sum(sum(counts) * ITEMSIZE[dtype] for dtype, counts in operand_counts(shapes).items())
        flops = sum(gemm.flops for gemm in shapes) * (repeats + 1)
        advice = "Choose smaller sizes, or sides='gpu' with a card, whose model runs nothing"
        if nbytes > MAX_BYTES:
            raise ValueError(
                f"sizes up to {max(shapes, key=lambda gemm: gemm.nbytes).size} need {nbytes / 2**30:,.1f} GiB "
                f"of operands on the {side.upper()}; the limit is {MAX_BYTES >> 30} GiB. {advice}"
            )
        if flops > most:
            raise ValueError(
                f"a warm-up and {counted(repeats, 'run')} of these sizes, up to "
                f"{max(shapes, key=lambda gemm: gemm.flops).size}, take {flops / 1e12:,.1f} TFLOP on the "
                f"{side.upper()}; the limit is {most / 1e12:.0f}. {advice}, or fewer repeats"
            )
