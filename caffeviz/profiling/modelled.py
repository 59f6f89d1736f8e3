"""The rows and roofs of a card that is modelled, for machines that have none to measure."""

from caffeviz.analysis.cards import CALL_SECONDS, Card
from caffeviz.profiling.records import Gemm, Roof, Row, Timing


def modelled_row(card: Card, gemm: Gemm) -> Row:
    """A gemm is no quicker than the call that issues it; each matrix crosses the bus in a copy of its own."""
    compute = max(CALL_SECONDS, card.kernel_seconds(gemm.flops, gemm.nbytes, gemm.dtype))
    upload, download = sum(map(card.copy_seconds, gemm.inputs)), card.copy_seconds(gemm.output)
    return Row(gemm, "gpu", "modelled", Timing.of([compute]), Timing.of([upload]), Timing.of([download]))


def modelled_roof(card: Card, dtype: str) -> Roof:
    return Roof("gpu", "modelled", dtype, card.speed(dtype), card.bandwidth)
