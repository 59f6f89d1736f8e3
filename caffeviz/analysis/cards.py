"""A cost model of a few named cards, for machines that have none.

The cards' figures are NVIDIA's published peaks. The constants are assumptions that all cards share,
checked against traces of a V100, an A100 and an H100.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from caffeviz.profiling import Gemm, Row

CALL_SECONDS = 30e-6  # To issue one kernel or copy from Python. The card works meanwhile.
LAUNCH_SECONDS = 2e-6  # The card's time for one kernel, however small.
COPY_SECONDS = 10e-6  # To start one copy, however small.
SMALL_UPLOAD = 64 << 10  # CUDA sets this many pageable bytes aside at once, and does not wait for the stream.
ARITHMETIC_SHARE = 0.75  # Of the published FLOP/s, what a large gemm reaches.
BANDWIDTH_SHARE = 0.8  # Of the published bandwidth, of memory and of the bus alike.

# The host is the same beside every card: a laptop's processor.
HOST_CALL_SECONDS = 5e-6
HOST_FLOPS = 100e9  # In float32; float64 runs at half that.
HOST_BANDWIDTH = 16e9  # Bytes a second, read or written.


def host_seconds(flops: int, nbytes: int, dtype: str) -> float:
    """One math call or copy on the host."""
    speed = HOST_FLOPS / 2 if dtype == "float64" else HOST_FLOPS
    return HOST_CALL_SECONDS + max(flops / speed, nbytes / HOST_BANDWIDTH)


@dataclass(frozen=True)
class Card:
    """Published peaks: FLOP/s in each precision, and bytes a second from memory and one way over the bus."""

    name: str
    float32: float
    float64: float
    memory: float
    bus: float
    float16: float | None = None  # The tensor cores' peaks. None if the card has none for that type.
    tf32: float | None = None
    capacity: int | None = None  # The bytes that its memory holds, if that is known.

    def __post_init__(self) -> None:
        optional = [peak for peak in (self.float16, self.tf32) if peak is not None]
        if not all(
            1e3 <= peak < 1e24 for peak in (self.float32, self.float64, self.memory, self.bus, *optional)
        ):
            raise ValueError(f"a card's peaks are in FLOP/s and bytes a second, such as 8.1e12; got {self}")
        if self.capacity is not None and not 1e3 <= self.capacity < 1e24:
            raise ValueError(f"a card's capacity is in bytes, such as 16e9; got {self.capacity}")

    @property
    def bandwidth(self) -> float:
        """The bytes a second that a large kernel reads and writes."""
        return self.memory * BANDWIDTH_SHARE

    def speed(self, dtype: str) -> float:
        """The FLOP/s of a large gemm in a dtype, or in "tf32". One with no peak of its own runs as float32."""
        peaks = {
            "float64": self.float64,
            "complex128": self.float64,
            "float16": self.float16,
            "bfloat16": self.tf32 and self.float16,  # Tensor cores gained bfloat16 together with TF32.
            "tf32": self.tf32,
        }
        return (peaks.get(dtype) or self.float32) * ARITHMETIC_SHARE

    def kernel_seconds(self, flops: int, nbytes: int, dtype: str) -> float:
        """After a fixed start, a kernel takes as long as its arithmetic or its memory traffic needs."""
        return LAUNCH_SECONDS + max(flops / self.speed(dtype), nbytes / self.bandwidth)

    def copy_seconds(self, nbytes: int, pinned: bool = True) -> float:
        """One copy over the bus. The host must read and write pageable memory on its way, which is slower."""
        speed = self.bus * BANDWIDTH_SHARE
        return COPY_SECONDS + nbytes / (speed if pinned else min(speed, HOST_BANDWIDTH / 2))

    def row(self, gemm: "Gemm") -> "Row":
        """The row that ``profile_gemm`` gives this card. Only this method loads the profiler."""
        from caffeviz.profiling.modelled import modelled_row

        return modelled_row(self, gemm)


PCIE3, PCIE4, PCIE5 = 16e9, 32e9, 64e9  # 16 lanes, one way.
GB = 10**9
CARDS = {  # The tensor cores' peaks are for dense matrices, summed in float32.
    "K40": Card("Tesla K40", 4.29e12, 1.43e12, 288e9, PCIE3, capacity=12 * GB),
    "T4": Card("Tesla T4", 8.1e12, 8.1e12 / 32, 320e9, PCIE3, 65e12, capacity=16 * GB),
    "V100": Card("Tesla V100", 15.7e12, 7.8e12, 900e9, PCIE3, 125e12, capacity=16 * GB),
    "RTX 4090": Card("GeForce RTX 4090", 82.6e12, 82.6e12 / 64, 1008e9, PCIE4, 165.2e12, 82.6e12, 24 * GB),
    # On these two, float64 is the tensor cores' figure.
    "A100": Card("A100 SXM 40 GB", 19.5e12, 19.5e12, 1555e9, PCIE4, 312e12, 156e12, 40 * GB),
    "H100": Card("H100 SXM", 67e12, 67e12, 3350e9, PCIE5, 989e12, 495e12, 80 * GB),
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
