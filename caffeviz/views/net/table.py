"""Layers and blobs in rows: as text, and as a picture with a histogram for each stored blob."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from caffeviz.util.text import clip, format_bytes, shape_text
from caffeviz.views import palette
from caffeviz.views.drawing import Box, Drawing, Lettering, Pixels, heading
from caffeviz.views.net.blobs import Entry
from caffeviz.views.net.chart import Chart
from caffeviz.views.paths import without_folders

Row = tuple[list[str], Entry | None]
_LINE, _LETTER = 17, 6.2
_SMALL_ROWS, _MOST_ROWS = 40, 900  # In a notebook's picture and in a file.


def blob_cells(blob: Entry) -> list[str]:
    """Shape, size, and heads or statistics."""
    heads = ", ".join(f"{field} {head}" for field, head in blob.get("heads", {}).items())
    size = "" if blob["bytes"] is None else format_bytes(blob["bytes"])
    return [shape_text(blob["shape"]), size, heads or blob.get("summary", "")]


def layer_kind(layer: dict[str, Any]) -> str:
    """Such as "Pooling max 2×2/2", with a mark if it cannot run."""
    return " ".join(filter(None, [layer["type"], layer["hint"], "(!)" if layer["problem"] else ""]))


def layer_rows(chart: Chart) -> Iterator[Row]:
    """For each layer, a row for each of its outputs and parameters."""
    for layer in chart["layers"]:
        first = [layer["name"], layer_kind(layer)]
        if not layer["tops"]:
            yield first, None
        for i, index in enumerate(layer["tops"][: 1 if layer["type"] == "Split" else None] + layer["params"]):
            blob, lead = chart["blobs"][index], ["", ""] if i or not layer["tops"] else first
            if layer["type"] == "Split":
                yield lead, None
            elif index in layer["bottoms"]:
                yield [*lead, blob["name"], "in place"], None
            else:
                yield [*lead, blob["name"], *blob_cells(blob)], blob


def _widths(rows: Sequence[Row], most: int) -> list[int]:
    """Of every column but a row's last, which may run on."""
    count = max((len(cells) for cells, _ in rows), default=0)
    return [
        min(most, max((len(cells[i]) for cells, _ in rows if i < len(cells)), default=0))
        for i in range(count)
    ]


def as_text(rows: Sequence[Row]) -> list[str]:
    widths = _widths(rows, 28)
    return ["  ".join(map(str.ljust, cells, widths)).rstrip() for cells, _ in rows]


def _sparkline(counts: list[int]) -> np.ndarray:
    heights = np.ceil(12 * np.array(counts) / max(counts))
    is_bar = np.arange(12, 0, -1)[:, None] <= heights
    return np.where(is_bar[..., None], palette.rgb("host"), 255).astype(np.uint8)


def heading_drawing(lines: Sequence[str]) -> Drawing:
    """The first line as a title, above the others."""
    return heading(clip(lines[0], 110), [clip(without_folders(line), 130) for line in lines[1:]])


def table_drawing(lines: Sequence[str], rows: Sequence[Row], chosen: str | None, small: bool) -> Drawing:
    """The heading's lines and the first rows. The one that starts with the name ``chosen`` is lit."""
    shown = rows[: _SMALL_ROWS if small else _MOST_ROWS]
    lefts = np.cumsum([0, *(width and width * _LETTER + 14 for width in _widths(shown, 56))]).tolist()
    body = Drawing(int(lefts[-1]) + 56, _LINE * len(shown) + 8)
    for i, (cells, blob) in enumerate(shown):
        y = _LINE * i + 12
        if cells[0] == chosen:
            body.add(Box(-4, y - _LINE / 2, body.width, _LINE, "accent-soft"))
        for column, cell in enumerate(cells):
            body.add(Lettering(lefts[column], y, clip(cell, 56), colour="muted" if column else "text"))
        if blob and len(counts := blob.get("stats", {}).get("histogram", ())) > 1:
            body.add(Pixels(lefts[-1] - 8, y - 6, 48, 12, _sparkline(counts)))
    if len(rows) > len(shown):
        body.paste(
            Drawing(200, _LINE, [Lettering(0, 4, f"showing {len(shown):,} of {len(rows):,} rows")]),
            0,
            body.height,
        )
    drawing = heading_drawing(lines)
    drawing.paste(body, 8, drawing.height)
    return drawing
