"""A page of a blob as a static picture."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from caffeviz.views.blob import text
from caffeviz.views.blob.colours import ODD
from caffeviz.views.blob.layout import Layout, Window
from caffeviz.views.blob.panels import RAMPS, Panel, panels_of
from caffeviz.views.drawing import Box, Drawing, Item, Lettering, Pixels, heading

if TYPE_CHECKING:
    from caffeviz.views.blob.source import BlobSource

_MARGIN, _GAP, _LINE = 8, 3, 13


class _Grid:
    """Places for a panel's tiles, within a width and about a height."""

    def __init__(self, shape: tuple[int, ...], layout: Layout, window: Window, room: tuple[int, int]) -> None:
        self.count, down, across = shape[:3]
        self.firsts = [window[axis].start for axis in layout.tiles]
        self.is_bank = len(layout.tiles) == 2
        aspect = down / across
        if layout.y is not None and layout.x is not None and down == len(window[layout.y]):
            aspect *= window[layout.y].step / window[layout.x].step
        ideal = math.sqrt(self.count * aspect * room[0] / room[1])
        flowing = min(self.count, round(ideal / 4) * 4 if ideal > 6 else math.ceil(ideal))
        self.columns = len(window[layout.tiles[1]]) if self.is_bank else flowing
        self.rows = math.ceil(self.count / self.columns)
        self.label = _LINE if not self.is_bank and 1 < self.count <= 32 else 0
        self.left = 28 if self.count > 1 and not self.label else 0
        self.top = _LINE if self.is_bank else 0

        widest, tallest = max(4, (room[0] - self.left) / self.columns - _GAP), room[1] / self.rows
        width = min(widest, tallest / aspect, 44 * across)
        # Cells are square, unless a tile would be a sliver.
        sizes = [
            (max(width, min(6 * across, tallest / 5, widest)), across),
            (max(width * aspect, min(6 * down, widest / 12, tallest)), down),
        ]
        self.width, self.height = (int(px // n * n if px >= 2 * n else max(1, px)) for px, n in sizes)
        self.pitch = (max(self.width, 20 if self.label else 0) + _GAP, self.height + _GAP + self.label)
        self.size = (self.left + self.columns * self.pitch[0], self.top + self.rows * self.pitch[1])
        self.cell = (self.width / across, self.height / down)

    def corner(self, tile: int) -> tuple[int, int]:
        row, column = divmod(tile, self.columns)
        return self.left + column * self.pitch[0], self.top + row * self.pitch[1] + self.label

    def centre(self, tile: int, row: int, column: int) -> tuple[float, float]:
        x, y = self.corner(tile)
        return x + (column + 0.5) * self.cell[0], y + (row + 0.5) * self.cell[1]

    def labels(self) -> Iterator[Lettering]:
        """Each tile's number, or else each row's, and in a filter bank each column's."""
        for tile in range(self.count if self.label else 0):
            x, y = self.corner(tile)
            yield Lettering(x, y - 6, str(self.firsts[-1] + tile))
        for row in range(0, self.rows if self.left else 0, math.ceil(_LINE / self.pitch[1])):
            x, y = self.corner(row * self.columns)
            number = self.firsts[0] + row * (1 if self.is_bank else self.columns)
            yield Lettering(x - 4, y + self.height / 2, str(number), align="right")
        for column in range(0, self.columns if self.is_bank else 0, math.ceil(24 / self.pitch[0])):
            yield Lettering(
                self.corner(column)[0] + self.width / 2, 5, str(self.firsts[-1] + column), align="center"
            )


def _mark(x: float, y: float, kind: str) -> list[Item]:
    glyph, token = ODD[kind]
    return [
        Box(round(x) - 5, round(y) - 5, 11, 11, token),
        Lettering(x + 0.5, y, glyph, colour="bg", align="center"),
    ]


def _cells(grid: _Grid, panel: Panel, pixels: np.ndarray) -> Iterator[Item]:
    """The numbers themselves where cells are large enough, and else a mark on each NaN and infinity."""
    if grid.cell[0] >= 32 and grid.cell[1] >= 12 and panel.kind != "pixels" and panel.values.size <= 200:
        for (tile, row, column), value in np.ndenumerate(panel.values[..., 0].astype(float)):
            if row * pixels.shape[2] + column < panel.used:
                is_light = (pixels[tile, row, column] * (0.299, 0.587, 0.114)).sum() > 140
                digits = 3 if 1 <= abs(value) < 999 else 2 if 0.01 <= abs(value) < 1 else 1
                ink = "#000000" if is_light else "#ffffff"
                yield Lettering(
                    *grid.centre(tile, row, column), f"{value + 0:.{digits}g}", colour=ink, align="center"
                )
    elif np.count_nonzero(odd := ~np.isfinite(panel.values)) in range(1, 200):
        for tile, row, column, colour in np.argwhere(odd):
            value = panel.values[tile, row, column, colour]
            yield from _mark(*grid.centre(tile, row, column), "NaN" if value != value else f"{value:+}")


def _panel(grid: _Grid, panel: Panel, settings: dict[str, Any]) -> Iterator[Item]:
    pixels = panel.pixels(settings["bgr"])
    for tile in range(grid.count):
        yield Pixels(*grid.corner(tile), grid.width, grid.height, pixels[tile])
    yield from grid.labels()
    yield from _cells(grid, panel, pixels)
    if settings["side"] == "both":
        colour = panel.name if panel.state else "text"
        yield Lettering(grid.left, -8, f"{panel.name}  {panel.state}", colour=colour)
    low, high = panel.ends[0]
    own = settings["scale"] == "channel" and grid.count > 1
    ticks = ["", "each tile's own scale", ""] if own else [f"{low:.3g}", "0" if low else "", f"{high:.3g}"]
    yield Pixels(grid.left, grid.size[1] + 5, 140, 8, RAMPS.get(panel.kind, RAMPS["grey"])[None])
    for x, tick, align in zip((0, 70, 140), ticks, ("left", "center", "right"), strict=True):
        yield Lettering(grid.left + x, grid.size[1] + 21, tick, align=align)


def _thinned(window: Window, layout: Layout, cells: int) -> Window:
    """The window, with its planes sampled down to about so many cells."""
    plane = [axis for axis in (layout.y, layout.x) if axis is not None and len(window[axis]) > 32]
    excess = math.prod(len(shown) for axis, shown in enumerate(window) if axis != layout.colour) / cells
    every = math.ceil(excess ** (1 / max(1, len(plane))))
    return tuple(
        range(r.start, r.stop, r.step * (every if axis in plane else 1)) for axis, r in enumerate(window)
    )


def page_drawing(source: "BlobSource", settings: dict[str, Any], small: bool) -> Drawing:
    """The page that holds the selection. A ``small`` one is for storing in a notebook."""
    layout, is_both = source.layouts[settings["arrange"]], settings["side"] == "both"
    window = layout.window(source.shape, settings["selection"])
    if small and source.count:  # Noise does not compress.
        window = _thinned(window, layout, 30_000 if is_both else 100_000)
    panels = panels_of(source, settings, window)
    lines = [text.caption(source, settings["field"], settings["side"])]
    if panels and (shown := text.truncation(source.shape, layout, window)):
        lines.append(f"showing {shown}")
    if panels and layout.colour is not None:
        lines[0] += f"; drawn as {'BGR' if settings['bgr'] else 'RGB'}"
    drawing = heading(text.title(source), lines)
    if not panels:
        return drawing

    width, height = (720, 320) if small else (960, 480)
    grid = _Grid(panels[0].values.shape, layout, window, (width // len(panels), height))
    top, pitch = drawing.height + (_LINE if is_both else 0), max(grid.size[0], grid.left + 140) + 12
    for i, panel in enumerate(panels):
        part = Drawing(pitch, grid.size[1] + 32, list(_panel(grid, panel, settings)))
        drawing.paste(part, _MARGIN + i * pitch, top)
    buffers = [side["buffer"] for side in source.fields[settings["field"]]["sides"].values()]
    kinds = [kind for kind in ODD if any(b is not None and kind in source.stats[b].odd for b in buffers)]
    bottom = drawing.height
    for i, kind in enumerate(kinds):
        drawing.paste(Drawing(56, 18, [*_mark(5, 5, kind), Lettering(15, 5, kind)]), _MARGIN + 56 * i, bottom)
    return drawing
