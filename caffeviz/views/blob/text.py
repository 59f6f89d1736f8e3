"""The blob viewer's text form."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from caffeviz.util.stats import Stats
from caffeviz.util.text import clip
from caffeviz.views.blob.layout import Layout, Window

if TYPE_CHECKING:
    from caffeviz.views.blob.source import BlobSource

_MOST_PRINTED = 64  # So few values are printed in full.


def _figure(value: float, stats: Stats, digits: int = 3, noise: float = 1e-6) -> str:
    """A value without the last digits, and the specks beside zero, in which two devices' rounding differs."""
    if abs(value) < noise * stats.limit or not value:
        return "0"
    alike = stats.limit / ((stats.max - stats.min) or stats.limit)  # Close values need more digits.
    digits += int(math.log10(min(max(1, alike), 1000)))
    is_whole = abs(value) < 1e9 and (value.is_integer() or abs(value) >= 10**digits - 0.5)
    return f"{value:.0f}" if is_whole else f"{value:.{digits}g}"


def summary(stats: Stats) -> str:
    odd = [f"{count:,} {kind}" for kind, count in sorted(stats.odd.items())]
    if not stats.finite:
        return ", ".join(odd)
    if stats.min == stats.max:
        return ", ".join([f"{stats.finite:,} of {stats.min:g}" if odd else f"all {stats.min + 0:g}", *odd])
    low, high, mean = (
        _figure(stats.min, stats),
        _figure(stats.max, stats),
        _figure(stats.mean, stats, noise=1e-4),
    )
    return ", ".join([f"min {low}", f"max {high}", f"mean {mean}", f"std {stats.std:.3g}", *odd])


def truncation(shape: tuple[int, ...], layout: Layout, window: Window) -> str:
    """What a page leaves out, such as "64 of 96 channels"."""
    parts = []
    for axis, (size, shown) in enumerate(zip(shape, window, strict=True)):
        name, extent = layout.names[axis], shown.stop - shown.start
        if shown.step > 1:
            noun = "row" if axis == layout.y else "value" if layout.y is None else "column"
            parts.append(f"1 {noun} in {shown.step:,}")
        elif extent < size and axis in layout.tiles:
            parts.append(f"{extent:,} of {size:,} {'tile' if name.startswith('axis') else name}s")
        elif extent < size:
            parts.append(f"{name} [{shown.start}] of {size:,}")
    return ", ".join(parts)


def title(source: "BlobSource") -> str:
    shape = " × ".join(map(str, source.shape)) or ("scalar" if source.count else "no shape")
    spare = (
        f", count {source.count:,} of capacity {source.capacity:,}" if source.capacity != source.count else ""
    )
    return f"{clip(source.name, 100)}: {shape}, {source.dtype.name}{spare}"


def caption(source: "BlobSource", field: str, side: str) -> str:
    """What a picture of one side, or of "both", shows."""
    sides = source.fields[field]["sides"]
    chosen = [
        about for name, about in sides.items() if side in (name, "both") and about["buffer"] is not None
    ]
    where = "" if side == "both" or source.kind == "array" else f" on the {side}"
    if not chosen:
        return f"{field}{where}: {'nothing allocated' if source.count else 'empty'}"
    if side == "both":
        words = f"{field}, {source.fields[field]['head']}"
        if difference := source.fields[field]["difference"]:
            first = list(map(int, np.unravel_index(difference["first"], source.shape)))
            return f"{words}: {difference['count']:,} of {source.count:,} differ, the first at {first}"
        return f"{words}: the sides are identical" if len(chosen) == 2 else words
    stale = " (stale)" if chosen[0]["state"] == "stale" else ""
    return f"{field}{where}{stale}: {summary(source.stats[chosen[0]['buffer']])}"


def describe(source: "BlobSource") -> str:
    """A line for each distinct copy of the data and the diff, with the values if they are few."""
    lines = [title(source)]
    for field, about in source.fields.items():
        head = f" ({about['head']})" if about["head"] else ""
        copies: dict[int, list[str]] = {}
        for side, copy in about["sides"].items():
            if copy["buffer"] is not None:
                copies.setdefault(copy["buffer"], []).append(
                    f"{side}, stale" if copy["state"] == "stale" else side
                )
        if not copies and (field == "data" or about["head"] != "UNINITIALIZED"):
            lines.append(f"{field}{head}: {'nothing allocated' if source.count else 'empty'}")
        for buffer, sides in copies.items():
            where = f" on {' and '.join(sides)}" if head else ""
            stats = source.stats[buffer]
            lines.append(f"{field}{head}{where}: {summary(stats)}")
            if source.count <= _MOST_PRINTED and (stats.min < stats.max or (stats.odd and stats.finite)):
                values = source.values(tuple(map(range, source.shape)))[buffer].astype(float)
                cells: Any = {"float_kind": lambda x, stats=stats: _figure(float(x), stats, 4)}
                lines.append(np.array2string(values, 100, formatter=cells, threshold=1000, legacy=False))
    return "\n".join(lines)
