"""Statistics of an array, computed piece by piece on the side that holds it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from caffeviz.device import array_module, device_of, host_values
from caffeviz.trace import paused

_BINS = 48
_MOST_MARKS = 256  # Elements of each non-finite kind whose place is kept, so that no sampling hides them.
_HISTOGRAM_SAMPLE = 1 << 20


@dataclass
class Stats:
    """Of the finite values. Places are flat offsets."""

    finite: int = 0
    min: float = math.inf
    max: float = -math.inf
    mean: float = 0.0
    std: float = 0.0
    argmin: int = 0
    argmax: int = 0
    zeros: int = 0
    is_bytes: bool = True  # Whether all are whole numbers from 0 to 255, as in an image.
    odd: dict[str, int] = field(default_factory=dict)  # How many are "NaN", "+inf" and "-inf",
    marks: dict[str, list[int]] = field(default_factory=dict)  # and where the first of them are.
    histogram: list[int] = field(default_factory=list)  # Equal bins from min to max, maybe of a sample.

    @property
    def limit(self) -> float:
        """The largest magnitude, where a zero-centred scale ends."""
        return max(abs(self.min), abs(self.max)) if self.finite else 0.0


def pieces(array: Any) -> Iterator[Any]:
    """The array in order as flat pieces that fit a CPU's cache, or keep a GPU busy."""
    device = device_of(array)
    if device is not None:
        device.synchronize()  # Another stream may still have to write it.
    most = 1 << 24 if device is not None and device.name == "cuda" else 1 << 17
    if array.flags.c_contiguous or array.size <= most:
        array = array.reshape(-1)
    row = array.size // max(1, len(array))
    if row > most:
        for i in range(len(array)):
            yield from pieces(array[i])
    elif row:
        for start in range(0, len(array), most // row):
            yield array[start : start + most // row].reshape(-1)


def fits_bytes(array: Any) -> bool:
    with np.errstate(invalid="ignore"):
        return bool((array.astype(np.uint8) == array).all())


def _add_moments(stats: Stats, values: Any, limit: float) -> None:
    """Merge in finite values, the largest of magnitude ``limit``, such that nothing overflows."""
    scale = 1.0 if 1e-12 < limit < 1e12 or not limit else limit
    if scale != 1 or values.dtype not in (np.float32, np.float64):
        values = values.astype(np.float64) / scale
    mean = float(values.mean(dtype=np.float64))
    spread = values - mean
    spread *= spread
    mean, std = mean * scale, math.sqrt(float(spread.mean())) * scale
    stats.finite += values.size
    new = values.size / stats.finite
    old = 1 - new
    between = (mean / 2 - stats.mean / 2) * math.sqrt(4 * old * new)
    stats.std = math.hypot(stats.std * math.sqrt(old), std * math.sqrt(new), between)
    stats.mean = stats.mean * old + mean * new


def _add_piece(stats: Stats, piece: Any, offset: int) -> None:
    xp = array_module(piece)
    values, low, high = piece, float(piece.min()), float(piece.max())
    stats.is_bytes = stats.is_bytes and 0 <= low <= high <= 255 and fits_bytes(piece)
    if not (math.isfinite(low) and math.isfinite(high)):
        for kind, mask in {
            "NaN": piece != piece,
            "+inf": piece == math.inf,
            "-inf": piece == -math.inf,
        }.items():
            if count := int(xp.count_nonzero(mask)):
                stats.odd[kind] = stats.odd.get(kind, 0) + count
                marks = stats.marks.setdefault(kind, [])
                if room := _MOST_MARKS - len(marks):
                    marks += (host_values(xp.flatnonzero(mask)[:room]) + offset).tolist()
        values = piece[xp.isfinite(piece)]
        if not values.size:
            return
        low, high = float(values.min()), float(values.max())
    if low < stats.min:
        stats.min, stats.argmin = low, offset + int((piece == values.min()).argmax())
    if high > stats.max:
        stats.max, stats.argmax = high, offset + int((piece == values.max()).argmax())
    if low <= 0 <= high:
        stats.zeros += int(xp.count_nonzero(values == 0))
    _add_moments(stats, values, max(-low, high))


def _histogram(stats: Stats, sample: np.ndarray) -> list[int]:
    values = (sample[np.isfinite(sample)] if stats.odd else sample).astype(np.float64) / (stats.limit or 1)
    low, high = stats.min / (stats.limit or 1), stats.max / (stats.limit or 1)
    if low == high:
        return [values.size]
    values -= low
    values *= _BINS / (high - low)
    return np.bincount(values.astype(np.intp).clip(0, _BINS - 1), minlength=_BINS).tolist()


@paused()
def stats_of(array: Any, *, histogram: bool = True) -> Stats:
    """Every figure is of the whole array, but for the histogram, which samples a large one on the host."""
    stats, offset, samples = Stats(), 0, []
    step = max(1, math.ceil(array.size / _HISTOGRAM_SAMPLE))
    while math.gcd(step, array.size) > 1:  # Or the sample might hold only some columns.
        step += 1
    with np.errstate(all="ignore"):
        for piece in pieces(array):
            _add_piece(stats, piece, offset)
            if histogram:
                samples.append(np.array(host_values(piece[-offset % step :: step])))
            offset += piece.size
        if histogram and stats.finite:
            stats.histogram = _histogram(stats, np.concatenate(samples))
    return stats
