"""The text that a bare Blob prints. Statistics are worked out on the side that holds the values."""

from __future__ import annotations

from typing import TYPE_CHECKING

from caffeviz.device import Array, host_values
from caffeviz.trace import paused
from caffeviz.util.stats import stats_of
from caffeviz.util.text import format_bytes

if TYPE_CHECKING:
    from caffeviz.blob import Blob

_LISTED = 12  # Up to this many values are printed in full.


def _describe_values(array: Array) -> str:
    flat = array.reshape(-1)
    if flat.size <= _LISTED:
        texts = [f"{v:.4g}" if isinstance(v, float) else str(v) for v in host_values(flat).tolist()]
        return f"[{' '.join(texts)}]"
    stats = stats_of(flat, histogram=False)
    parts = [f"min {stats.min:.4g}, mean {stats.mean:.4g}, max {stats.max:.4g}"] if stats.finite else []
    if stats.odd:
        parts.append(f"{flat.size - stats.finite:,} NaN or infinite")
    return ", ".join(parts)


@paused()
def describe_blob(blob: Blob) -> str:
    count = blob.count()
    spare = f", capacity {blob.capacity:,}" if blob.capacity != count else ""
    size = format_bytes(count * blob.dtype.itemsize)
    lines = [f"Blob {blob.name!r}: shape {blob.shape}, {blob.dtype}, count {count:,}{spare}, {size}"]
    for part, memory in (("data", blob.data_memory), ("diff", blob.diff_memory)):
        values = blob.peek(diff=part == "diff")
        state = "" if values is None else f" ({memory.describe_sides()}): {_describe_values(values)}"
        lines.append(f"  {part} {memory.head}{state}")
    return "\n".join(lines)
