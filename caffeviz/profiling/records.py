"""What a profile is made of: shapes, timings, rows, roofs and a trace's calls."""

import operator
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

ITEMSIZE = {"float16": 2, "float32": 4, "float64": 8}
BLAS_TYPES = ("float32", "float64")  # Those of Caffe, and the only ones that the host can multiply.
TRANSPOSES = ("NN", "NT", "TN", "TT")
METHODS = ("loop", "gemv", "gemm")
MAX_SIZE = 2**31 - 1  # BLAS takes its sizes as int.


def whole(name: str, value: Any, most: int) -> int:
    """The value as an int from 1 to ``most``, or an error that names it."""
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be a whole number; got {value!r:.60}")
    if not 1 <= value <= most:
        raise ValueError(f"{name} must lie between 1 and {most}; got {value}")
    return operator.index(value)


@dataclass(frozen=True)
class Gemm:
    """One call's shape: C (M x N) = op(A) (M x K) times op(B) (K x N), all row-major."""

    m: int
    n: int
    k: int
    transposes: str = "NN"  # A's, then B's: N as stored, T transposed.
    dtype: str = "float32"
    accumulate: bool = False  # beta is not 0, so C is read as well as written.

    def __post_init__(self) -> None:
        for name in "mnk":
            object.__setattr__(self, name, whole(name.upper(), getattr(self, name), MAX_SIZE))
        if not (isinstance(self.dtype, str) and self.dtype in ITEMSIZE):
            object.__setattr__(self, "dtype", np.dtype(self.dtype).name)
        if self.transposes not in TRANSPOSES:
            raise ValueError(f"transposes must be one of {TRANSPOSES}; got {self.transposes!r}")
        if self.dtype not in ITEMSIZE:
            raise TypeError(f"gemm runs in float16, float32 or float64; got {self.dtype}")

    def __str__(self) -> str:
        return f"{self.size} {self.transposes} {self.dtype}"

    @property
    def size(self) -> str:
        return f"{self.m}×{self.n}×{self.k}"

    @property
    def flags(self) -> tuple[bool, bool]:
        """The arguments ``trans_a`` and ``trans_b``."""
        return self.transposes[0] == "T", self.transposes[1] == "T"

    @property
    def counts(self) -> tuple[int, int, int]:
        """The elements of A, B and C."""
        return self.m * self.k, self.k * self.n, self.m * self.n

    @property
    def flops(self) -> int:
        return 2 * self.m * self.n * self.k

    @property
    def edge(self) -> float:
        """The n of a square gemm that does as much arithmetic."""
        return (self.m * self.n * self.k) ** (1 / 3)

    @property
    def inputs(self) -> tuple[int, ...]:
        """The bytes of each matrix that is read."""
        return tuple(count * ITEMSIZE[self.dtype] for count in self.counts[: 3 if self.accumulate else 2])

    @property
    def output(self) -> int:
        """The bytes of C."""
        return self.m * self.n * ITEMSIZE[self.dtype]

    @property
    def nbytes(self) -> int:
        """The least memory traffic possible: each input read once, and C written once."""
        return sum(self.inputs) + self.output

    @property
    def intensity(self) -> float:
        """FLOPs for each byte of that traffic."""
        return self.flops / self.nbytes


@dataclass(frozen=True)
class Timing:
    """Seconds a call: the median and the quartiles of the runs. A modelled time has no spread."""

    median: float
    low: float
    high: float

    def __post_init__(self) -> None:
        if not 1e-15 < self.low <= self.median <= self.high < 1e30:
            raise ValueError(f"a timing needs 0 < low <= median <= high; got {self}")

    @classmethod
    def of(cls, runs: Sequence[float]) -> "Timing":
        quartiles = statistics.quantiles(runs, n=4, method="inclusive") if len(runs) > 1 else [runs[0]] * 3
        low, median, high = sorted(quartiles)  # Rounding can disorder three equal values.
        return cls(median, low, high)

    @property
    def spread(self) -> float:
        """Half the interquartile range, as a share of the median."""
        return (self.high - self.low) / 2 / self.median


@dataclass(frozen=True)
class Row:
    """One shape, computed one way on one side. Only the GPU's rows have transfers."""

    gemm: Gemm
    side: str
    source: str  # "measured" or "modelled"
    compute: Timing
    upload: Timing | None = None
    download: Timing | None = None
    method: str = "gemm"
    threads: int | None = None  # None: the BLAS's own setting.

    def seconds(self, resident: bool = True) -> float:
        """A call's time; with ``resident=False``, the trip to the device and back is included."""
        parts = (self.compute,) if resident else (self.upload, self.compute, self.download)
        return sum(part.median for part in parts if part)

    @property
    def gflops(self) -> float:
        """GFLOP/s of the computation alone."""
        return self.gemm.flops / self.compute.median / 1e9


@dataclass(frozen=True)
class Roof:
    """The two ceilings of a roofline."""

    side: str
    source: str
    dtype: str
    flops: float  # a second
    bandwidth: float  # bytes a second

    def __post_init__(self) -> None:
        if not (1 <= self.flops < 1e30 and 1 <= self.bandwidth < 1e30):
            raise ValueError(f"a roof needs positive, finite ceilings; got {self}")

    @property
    def ridge(self) -> float:
        """The intensity below which memory is the limit, and above which arithmetic is."""
        return self.flops / self.bandwidth

    def limit(self, intensity: float) -> float:
        """The most FLOP/s that work of this intensity can reach from main memory."""
        return min(self.flops, intensity * self.bandwidth)


@dataclass(frozen=True)
class Use:
    """A trace's calls of one shape, on one side, from one place."""

    gemm: Gemm
    side: str
    layer: str  # Empty outside a net, where `line` says where the calls came from.
    pass_name: str
    line: int | None
    calls: int
    seconds: float | None  # All the calls together. None on the simulated device: its times are no GPU's.

    @property
    def place(self) -> str:
        if self.layer:
            return f"{self.layer} {self.pass_name}".strip()
        return "unknown line" if self.line is None else f"line {self.line}"
