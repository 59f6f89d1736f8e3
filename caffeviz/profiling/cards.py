"""A cost model of a few named cards, for machines that have none.

The cards' figures are NVIDIA's published peaks. The constants are assumptions that all cards share,
checked against an H100.
"""

from dataclasses import dataclass

from caffeviz.profiling.records import Gemm, Roof, Row, Timing

CALL_SECONDS = 30e-6  # To issue one gemm from Python. The card works meanwhile, so this is a floor.
LAUNCH_SECONDS = 10e-6  # To start one gemm, however small.
COPY_SECONDS = 10e-6  # To start one copy, however small.
ARITHMETIC_SHARE = 0.75  # Of the published FLOP/s, what a large gemm reaches.
BANDWIDTH_SHARE = 0.8  # Of the published bandwidth, of memory and of the bus alike.


@dataclass(frozen=True)
class Card:
    """Published peaks: FLOP/s in each precision, and bytes a second from memory and one way over the bus."""

    name: str
    float32: float
    float64: float
    memory: float
    bus: float

    def __post_init__(self) -> None:
        if not all(1e3 <= peak < 1e24 for peak in (self.float32, self.float64, self.memory, self.bus)):
            raise ValueError(f"a card's peaks are in FLOP/s and bytes a second, such as 8.1e12; got {self}")

    def roof(self, dtype: str) -> Roof:
        flops = getattr(self, dtype) * ARITHMETIC_SHARE
        return Roof("gpu", "modelled", dtype, flops, self.memory * BANDWIDTH_SHARE)

    def row(self, gemm: Gemm) -> Row:
        """A gemm runs at its roof after a fixed start; each matrix crosses the bus in a copy of its own."""
        compute = max(CALL_SECONDS, LAUNCH_SECONDS + gemm.flops / self.roof(gemm.dtype).limit(gemm.intensity))
        return Row(
            gemm, "gpu", "modelled", Timing.of([compute]), self._copy(*gemm.inputs), self._copy(gemm.output)
        )

    def _copy(self, *sizes: int) -> Timing:
        return Timing.of([sum(COPY_SECONDS + size / (self.bus * BANDWIDTH_SHARE) for size in sizes)])


PCIE3, PCIE4, PCIE5 = 16e9, 32e9, 64e9  # 16 lanes, one way.
CARDS = {
    "K40": Card("Tesla K40", 4.29e12, 1.43e12, 288e9, PCIE3),
    "T4": Card("Tesla T4", 8.1e12, 8.1e12 / 32, 320e9, PCIE3),
    "RTX 4090": Card("GeForce RTX 4090", 82.6e12, 82.6e12 / 64, 1008e9, PCIE4),
    # On these two, float64 is the tensor cores' figure.
    "A100": Card("A100 SXM 40 GB", 19.5e12, 19.5e12, 1555e9, PCIE4),
    "H100": Card("H100 SXM", 67e12, 67e12, 3350e9, PCIE5),
}
DEFAULT_CARD = "T4"


def find_card(card: str | Card) -> Card:
    """The card of that short or full name, whatever its case and spaces."""
    if isinstance(card, Card):
        return card
    if not isinstance(card, str):
        raise TypeError(f"card must be a name or a Card; got {type(card).__name__}")
    for short, known in CARDS.items():
        if _plain(card) in (_plain(short), _plain(known.name)):
            return known
    raise ValueError(f"no model of the card {card!r}; choose from {', '.join(CARDS)}, or pass a Card")


def short_name(card: Card) -> str:
    """Its key in ``CARDS``, or the name of a card of the user's own."""
    return next((short for short, known in CARDS.items() if known == card), card.name)


def _plain(name: str) -> str:
    return name.replace(" ", "").casefold()
