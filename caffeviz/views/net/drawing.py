"""The graph as a static picture."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from caffeviz.util.text import clip
from caffeviz.views.drawing import Box, Drawing, Item, Lettering, Point, Shape, fitted
from caffeviz.views.fonts import width_of
from caffeviz.views.net.chart import ROW, Chart
from caffeviz.views.net.layout import WIDTH
from caffeviz.views.net.table import blob_cells, heading_drawing, layer_kind

_EM = 12  # Pixels.
_SMALL = (94, 72)  # The most em across and down of a notebook's picture; a larger graph gets a map beside it.
_MAP = 130
_HEADS = {
    "UNINITIALIZED": ("none", "muted"),
    "HEAD_AT_CPU": ("CPU", "host"),
    "HEAD_AT_GPU": ("GPU", "device"),
    "SYNCED": ("both", "good"),
}


def _curve(route: Sequence[Point]) -> Iterator[Point]:
    """The points of an edge, in pixels. It leaves and reaches each point of its route downwards."""
    yield route[0][0] * _EM, route[0][1] * _EM
    for (x0, y0), (x1, y1) in pairwise(route):
        for t in [1] if x0 == x1 else [step / 12 for step in range(1, 13)]:
            across, down = t * t * (3 - 2 * t), t * (1.5 - 1.5 * t + t * t)
            yield (x0 + across * (x1 - x0)) * _EM, (y0 + down * (y1 - y0)) * _EM


def _edge(chart: Chart, edge: dict[str, Any]) -> Iterator[Item]:
    points = tuple(_curve(edge["route"]))
    x, y = points[-1]
    yield Shape(points, "line-strong", 1)
    yield Shape(((x, y), (x - 4, y - 7), (x + 4, y - 7)), "line-strong")
    if edge["blob"] is not None:  # Its name goes on the side that the edge does not come from.
        shift, side = (-6, "right") if edge["route"][-2][0] > x / _EM + 4 else (6, "left")
        yield Lettering(x + shift, y - 8, clip(chart["blobs"][edge["blob"]]["name"], 12), align=side)


def _holds(chart: Chart, box: dict[str, Any], layer: str | None) -> bool:
    return any(
        kind in ("layer", "split") and chart["layers"][i]["name"] == layer for kind, i, _ in box["rows"]
    )


def _box(chart: Chart, box: dict[str, Any], field: str, is_chosen: bool) -> Iterator[Item]:
    x, top, width, height = (_EM * n for n in (*box["at"], WIDTH, ROW))
    for i, (kind, index, name) in enumerate(box["rows"]):
        y, end = top + (i + 0.5) * height, x + width - 6
        if kind in ("layer", "split"):
            layer = chart["layers"][index]
            about = clip(layer_kind(layer), 26)
            if kind == "layer":
                yield Box(
                    x, y - height / 2, width, height, "warn-soft" if layer["problem"] else "accent-soft"
                )
        else:
            blob = chart["blobs"][index]
            shape, size, _ = blob_cells(blob)
            about = clip(shape.replace(" ", ""), 24) + (f"  {size}" if kind == "top" and size else "")
            if "heads" in blob:
                word, tone = _HEADS[blob["heads"][field]]
                yield Lettering(end, y, word, 10, tone, "bold", "right")
                end -= 34
        face, ink = "" if i else "bold", "muted" if kind == "param" else "text"
        yield Lettering(x + 6, y, fitted(name, end - x - 12 - width_of(about, 10), 10, face), 10, ink, face)
        yield Lettering(end, y, about, align="right")
    edge, style = ("accent", "thick") if is_chosen else ("line-strong", "")
    yield Box(x, top, width, height * len(box["rows"]), edge=edge, style=style)


def _map(chart: Chart, left: float, upper: float, across: float, down: float) -> Drawing:
    """All the boxes in little, over a patch that shows where the picture lies."""
    width, height = chart["size"]
    sx, sy = _MAP / width, down * _EM / height
    drawing = Drawing(
        _MAP + 8, int(down * _EM), [Box(left * sx, upper * sy, across * sx, down * sy, "accent-soft")]
    )
    for box in chart["boxes"]:
        x, y = box["at"]
        drawing.add(Box(x * sx, y * sy, WIDTH * sx, ROW * len(box["rows"]) * sy, "line-strong"))
    return drawing


def graph_drawing(
    chart: Chart, heading: Sequence[str], field: str, chosen: str | None, small: bool
) -> Drawing:
    """The graph under the heading's lines, with a frame around the ``chosen`` layer.

    A ``small`` one has the boxes that fit around that layer, or else around its start.
    """
    width, height = chart["size"]
    across, down = (min(width, _SMALL[0]), min(height, _SMALL[1])) if small else (width, height)
    lit = next((box for box in chart["boxes"] if _holds(chart, box, chosen)), None)
    x, y = (lit or chart["boxes"][0])["at"] if chart["boxes"] else (0, 0)
    left = max(0, min(x + WIDTH / 2 - across / 2, width - across))
    upper = max(0, min(y - down / 2, height - down))
    lines = list(heading)
    if any("heads" in blob for blob in chart["blobs"]):
        lines.append(
            f"The head of each blob's {field}: at the CPU, at the GPU, both (synced) or none (uninitialized)"
        )
    if is_part := (across, down) != (width, height):
        lines.append(f"Showing {'a part' if upper else 'the start'} of the graph, beside a map of all of it")

    def is_shown(box: dict[str, Any]) -> bool:
        x, y = box["at"]
        fits_down = upper <= y <= upper + down - ROW * len(box["rows"])
        return not is_part or (left <= x <= left + across - WIDTH and fits_down)

    graph, shown = Drawing(int(across * _EM), int(down * _EM)), list(map(is_shown, chart["boxes"]))
    for edge in chart["edges"]:
        if all(shown[end] for end in edge["ends"]):
            graph.add(*_edge(chart, edge), x=-left * _EM, y=-upper * _EM)
    for box in filter(is_shown, chart["boxes"]):
        graph.add(*_box(chart, box, field, box is lit), x=-left * _EM, y=-upper * _EM)
    drawing = heading_drawing(lines)
    top = drawing.height
    drawing.paste(graph, 0, top)
    if is_part:
        drawing.paste(_map(chart, left, upper, across, down), graph.width + 16, top)
    return drawing
