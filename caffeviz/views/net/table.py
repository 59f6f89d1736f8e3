"""Layers and blobs in rows: as text, and as a picture with a histogram for each stored blob."""

from collections.abc import Iterator, Sequence

import numpy as np

from caffeviz.text import clip, format_bytes, shape_text
from caffeviz.views import palette
from caffeviz.views.blob.scene import Label, Patch, Scene
from caffeviz.views.net.blobs import Entry
from caffeviz.views.net.chart import Chart

Row = tuple[list[str], Entry | None]
_LINE, _LETTER = 17, 6.2


def blob_cells(blob: Entry) -> list[str]:
    """Shape, size, and heads or statistics."""
    heads = ", ".join(f"{field} {head}" for field, head in blob.get("heads", {}).items())
    size = "" if blob["bytes"] is None else format_bytes(blob["bytes"])
    return [shape_text(blob["shape"]), size, heads or blob.get("summary", "")]


def layer_rows(chart: Chart) -> Iterator[Row]:
    """For each layer, a row for each of its outputs and parameters."""
    for layer in chart["layers"]:
        first = [layer["name"], f"{layer['type']} {layer['hint']}".strip() + " (!)" * bool(layer["problem"])]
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


def scene_of(heading: Sequence[str], rows: Sequence[Row], most: int) -> Scene:
    """The heading's lines and the first ``most`` rows."""
    shown = rows[:most]
    lefts = np.cumsum([0, *(width and width * _LETTER + 14 for width in _widths(shown, 56))]).tolist()
    top = 22 + 15 * len(heading)
    width = max(lefts[-1] + 64, 20 + _LETTER * max(len(clip(line, 130)) for line in heading))
    scene = Scene(int(width), top + _LINE * (len(shown) + (len(rows) > most)), True)
    scene.add([Label(0, 14, clip(heading[0], 110), colour=palette.COLOURS["text"], size=12)])
    scene.add(Label(0, 31 + 15 * i, clip(line, 130)) for i, line in enumerate(heading[1:]))
    for i, (cells, blob) in enumerate(shown):
        y = top + _LINE * i + 4
        inks = [palette.COLOURS["muted" if column else "text"] for column in range(len(cells))]
        scene.add(
            Label(x, y, clip(cell, 56), colour=ink) for x, cell, ink in zip(lefts, cells, inks, strict=False)
        )
        if blob and len(counts := blob.get("stats", {}).get("histogram", ())) > 1:
            scene.add([Patch(int(lefts[-1]) - 8, y - 6, 48, 12, _sparkline(counts))])
    if len(rows) > most:
        scene.add([Label(0, top + _LINE * most + 4, f"showing {most:,} of {len(rows):,} rows")])
    return scene
