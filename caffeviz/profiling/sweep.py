"""``profile_gemm``: plan, check the limits, measure, and model what cannot be measured."""

from typing import Any

from caffeviz.analysis.cards import DEFAULT_CARD, Card, find_card
from caffeviz.device import current_device
from caffeviz.profiling import plan
from caffeviz.profiling.bench import DeviceBench, HostBench
from caffeviz.profiling.blas import HostBlas
from caffeviz.profiling.modelled import modelled_roof, modelled_row
from caffeviz.profiling.profile import GemmProfile
from caffeviz.profiling.records import METHODS, Roof, Row, whole
from caffeviz.trace import Trace, paused
from caffeviz.trace.events import SIDES


def profile_gemm(
    sizes: Any = None,
    *,
    dtype: Any = None,
    transposes: Any = None,
    threads: Any = None,
    methods: Any = "gemm",
    sides: Any = "all",
    card: str | Card | None = None,
    repeats: int = 7,
) -> GemmProfile:
    """Time gemm on the CPU and the GPU. It changes no mode, seed or thread count, and records no event.

    Each of the first six takes one value or a list, and every combination is timed.

    sizes: numbers for square matrices and (M, N, K) triples; by default 16, 32, ... 1024. Or a Trace, whose
        gemm calls are grouped by shape and by layer, and whose shapes are then timed on both sides.
    dtype: float32 (the default), float64, "all" for these two, or float16, which runs only on the GPU.
    transposes: "NN" (the default), "NT", "TN", "TT" or "all"; A's letter comes first.
    threads: thread counts for the host's BLAS; by default its own setting.
    methods: how the CPU computes C: "gemm", "gemv" (row by row), "loop" (three Python loops) or "all".
    sides: "cpu", "gpu" or "all".
    card: model the GPU as this card: a key of ``CARDS``, or a ``Card``. By default a CUDA device is
        measured, and in place of the simulated device a Tesla T4 is modelled.
    repeats: the timed runs of each row, after a warm-up.
    """
    uses, notes = [], []
    if isinstance(sizes, Trace):
        if dtype is not None or transposes is not None:
            raise ValueError(
                "a trace's calls have their own dtype and transposes, so leave these options out"
            )
        uses = plan.traced_uses(sizes)
        shapes = list(dict.fromkeys(use.gemm for use in uses))
        if sizes.cut:
            notes.append(
                f"the trace was cut, so only calls among its first {len(sizes.events):,} events count"
            )
    else:
        shapes = plan.swept_shapes(sizes, dtype, transposes)
    sides, methods = plan.choose("sides", sides, SIDES), plan.choose("methods", methods, METHODS)
    repeats = whole("repeats", repeats, 1000)
    device = current_device() if "gpu" in sides and card is None else None
    cuda = device if device and device.name == "cuda" else None
    model = find_card(DEFAULT_CARD if card is None else card)

    blas = HostBlas()
    counts = _thread_counts(blas, threads, notes)
    cases = plan.cases(shapes, sides, methods, counts, notes)
    timed = [case for case in cases if case.side == "cpu" or cuda]
    plan.check_limits(timed, repeats)

    rows: dict[plan.Case, Row] = {}
    roofs: list[Roof] = []
    with paused(), blas.limited(max(count or 0 for count in counts) or None):
        most_threads = blas.threads  # The ceilings are measured with these.
        for bench in [HostBench(blas), *([DeviceBench(cuda)] if cuda else [])]:
            if own := [case for case in timed if case.side == bench.side]:
                measured = bench.rows(own, repeats)
                rows |= zip(own, measured, strict=True)
                roofs += bench.roofs(measured)
    if "gpu" in sides and not cuda:
        rows |= {case: modelled_row(model, case.gemm) for case in cases if case.side == "gpu"}
        roofs += [modelled_roof(model, each) for each in dict.fromkeys(gemm.dtype for gemm in shapes)]
    gpu = "" if "gpu" not in sides else cuda.description if cuda else model.name
    profiled = {case.gemm for case in cases}
    return GemmProfile(
        tuple(rows[case] for case in cases),
        tuple(roofs),
        tuple(use for use in uses if use.gemm in profiled),
        blas.name,
        most_threads,
        gpu,
        repeats,
        tuple(notes),
    )


def _thread_counts(blas: HostBlas, threads: Any, notes: list[str]) -> list[int | None]:
    """Those of the counts asked for that the BLAS allows; [None] for its own setting."""
    if threads is None:
        return [None]
    asked = dict.fromkeys(whole("threads", count, 256) for count in plan.several("threads", threads))
    allowed: list[int | None] = [count for count in asked if blas.allows(count)]
    if refused := [str(count) for count in asked if count not in allowed]:
        notes.append(f"{blas.name} cannot be set to {' or '.join(refused)} threads")
    return allowed or [None]
