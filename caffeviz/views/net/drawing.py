"""The graph, drawn with matplotlib."""

from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from matplotlib.collections import PolyCollection
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from caffeviz.text import clip
from caffeviz.views.net.chart import ROW, Chart
from caffeviz.views.net.layout import WIDTH
from caffeviz.views.net.table import blob_cells
from caffeviz.views.palette import COLOURS

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_EM = 0.135  # Inches.
_MOST_INCHES = 160
# The most em across and down of a notebook's picture; a larger graph gets a map beside it.
_SMALL = (94, 72)
_HEADS = {
    "UNINITIALIZED": ("none", "muted"),
    "HEAD_AT_CPU": ("CPU", "host"),
    "HEAD_AT_GPU": ("GPU", "device"),
    "SYNCED": ("both", "good"),
}


def _rectangle(x: float, y: float, width: float, height: float) -> list[tuple[float, float]]:
    return [(x, y), (x + width, y), (x + width, y + height), (x, y + height)]


def _shapes(axes: "Axes", chart: Chart, line: float, is_map: bool = False) -> None:
    points, codes, arrows = [], [], []
    for edge in chart["edges"]:
        route = edge["route"]
        points.append(route[0])
        for (x0, y0), (x1, y1) in pairwise(route):
            points += [(x0, (y0 + y1) / 2), (x1, (y0 + y1) / 2), (x1, y1)]
        codes += [Path.MOVETO] + [Path.CURVE4] * 3 * (len(route) - 1)
        x, y = route[-1]
        arrows.append([(x, y), (x - 0.3, y - 0.55), (x + 0.3, y - 0.55)])
    ink = COLOURS["line-strong"]
    if points:
        axes.add_artist(PathPatch(Path(points, codes), fill=False, edgecolor=ink, linewidth=line))
    rows, fills = [], []
    for box in () if is_map else chart["boxes"]:
        for i, (kind, index, _) in enumerate(box["rows"]):
            rows.append(_rectangle(box["at"][0], box["at"][1] + i * ROW, WIDTH, ROW))
            is_failing = kind == "layer" and chart["layers"][index]["problem"]
            fills.append(COLOURS["warn-soft" if is_failing else "accent-soft" if kind == "layer" else "bg"])
    frames = [_rectangle(box["at"][0], box["at"][1], WIDTH, ROW * len(box["rows"])) for box in chart["boxes"]]
    if not is_map:
        axes.add_collection(
            PolyCollection(rows + arrows, facecolors=fills + [ink] * len(arrows), linewidths=0)
        )
    axes.add_collection(
        PolyCollection(
            frames, facecolors=COLOURS["line"] if is_map else "none", edgecolors=ink, linewidths=line
        )
    )
    axes.set_axis_off()


def _words(axes: "Axes", chart: Chart, field: str, em: float, window: Sequence[float]) -> None:
    def write(x: float, y: float, text: str, token: str = "muted", **style: Any) -> None:
        axes.text(x, y, text, color=COLOURS[token], size=em * 72 * 0.8, va="center", clip_on=True, **style)

    left, right, bottom = window
    for box in chart["boxes"]:
        x, top = box["at"]
        for i, (kind, index, name) in enumerate(
            box["rows"] if top < bottom and left < x + WIDTH and x < right else ()
        ):
            y, end = top + (i + 0.52) * ROW, x + WIDTH - 0.5
            if kind in ("layer", "split"):
                layer = chart["layers"][index]
                about = clip(f"{layer['type']} {layer['hint']}".strip(), 22) + " (!)" * bool(layer["problem"])
                if kind == "layer":
                    write(
                        x + 0.5,
                        y,
                        clip(name, 39 - len(about)),
                        "text",
                        weight="normal" if i else "bold",
                    )
            else:
                blob = chart["blobs"][index]
                shape, size, _ = blob_cells(blob)
                about = clip(shape.replace(" ", ""), 24) + f"  {size}" * (kind == "top" and bool(size))
                if "heads" in blob:
                    write(end, y, *_HEADS[blob["heads"][field]], ha="right", weight="bold")
                    end -= 2.8
                write(
                    x + 0.5,
                    y,
                    clip(name, int(2 * (end - x)) - 2 - len(about)),
                    "text" if kind == "top" else "muted",
                )
            write(end, y, about, ha="right")
    for edge in chart["edges"]:
        x, y = edge["route"][-1]
        if edge["blob"] is not None and y < bottom:
            shift, side = (-0.5, "right") if edge["route"][-2][0] > x + 4 else (0.5, "left")
            write(x + shift, y - 0.7, clip(chart["blobs"][edge["blob"]]["name"], 12), ha=side)


def draw(chart: Chart, heading: Sequence[str], field: str, figure: "Figure", is_small: bool) -> None:
    """Size the figure to the graph, and draw it under the heading's lines."""
    width, height = chart["size"]
    across, down = (min(width, _SMALL[0]), min(height, _SMALL[1])) if is_small else (width, height)
    middle = chart["boxes"][0]["at"][0] + WIDTH / 2 if chart["boxes"] else 0
    left = max(0, min(middle - across / 2, width - across))
    side = 14 if (across, down) != (width, height) else 0
    lines = [clip(line, 120) for line in heading]
    if any("heads" in blob for blob in chart["blobs"]):
        lines.append(
            f"The head of each blob's {field}: at the CPU, at the GPU, both (synced) or none (uninitialized)"
        )
    if side:
        lines.append("Showing the start of the graph, beside a map of all of it")
    top = 1.2 + 1.4 * len(lines)
    full = max(across + side, 2 + 0.46 * max(map(len, lines))), down + top
    em = min(_EM, _MOST_INCHES / max(full), 12 / full[0] if is_small else (3000 / full[0] / full[1]) ** 0.5)
    figure.set_size_inches(full[0] * em, full[1] * em)
    for i, line in enumerate(lines):
        style = {
            "color": COLOURS["muted" if i else "text"],
            "size": em * 72 * (0.8 if i else 1),
            "va": "center",
        }
        figure.text(1 / full[0], 1 - (1.2 + 1.4 * i) / full[1], line, style)

    axes = figure.add_axes(
        (0, 0, across / full[0], down / full[1]), xlim=(left, left + across), ylim=(down, 0)
    )
    _shapes(axes, chart, em * 6)
    _words(axes, chart, field, em, (left, left + across, down))
    if side:
        place = ((across + 2) / full[0], 0.01, (side - 3) / full[0], down / full[1] - 0.02)
        overview = figure.add_axes(place, xlim=(0, width), ylim=(height, 0))
        _shapes(overview, chart, 0.3, is_map=True)
        overview.fill(
            *zip(*_rectangle(left, 0, across, down), strict=True), color=COLOURS["accent"], alpha=0.2
        )
