"""A page of a blob as coloured tiles, for static pictures."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from caffeviz.views import palette
from caffeviz.views.blob.colours import KEPT, ODD, Ends
from caffeviz.views.blob.layout import Layout, Window

if TYPE_CHECKING:
    from caffeviz.views.blob.source import BlobSource

_LEVELS = 101  # No eye tells more apart, and a PNG of few colours is small.
RAMPS = {
    "signed": palette.diverging(_LEVELS),
    "grey": np.linspace([0] * 3, [255] * 3, _LEVELS).round().astype(np.uint8),
}


class Panel(NamedTuple):
    name: str  # "host", "device" or "host − device".
    state: str
    values: np.ndarray  # Tile x row x column x colour.
    used: int  # Cells of a tile that hold a value; a wrapped run may not fill its last row.
    ends: list[Ends]  # The values at the two ends of the colours, for each tile.
    kind: str  # "signed", "grey", or "pixels" for a colour image.

    def pixels(self, bgr: bool) -> np.ndarray:
        """Tile x row x column x RGB."""
        low, high = np.array(self.ends, float).T.reshape(2, -1, 1, 1, 1)
        top = 255 if self.kind == "pixels" else _LEVELS - 1
        with np.errstate(all="ignore"):
            levels = self.values / high
            levels -= low / high
            levels *= top / (1 - low / high)
            levels += 0.5
            codes = levels.clip(0, top, out=levels).astype(np.uint8)
        if self.kind == "pixels":
            pixels = np.ascontiguousarray(codes[..., 2::-1] if bgr else codes[..., :3])
        else:
            pixels = RAMPS[self.kind].take(codes[..., 0], axis=0)
        if not np.isfinite(self.values).all():
            pixels[np.isinf(self.values).any(-1)] = palette.rgb(ODD["+inf"][1])
            pixels[np.isnan(self.values).any(-1)] = palette.rgb(ODD["NaN"][1])
        if self.used < math.prod(pixels.shape[1:3]):
            pixels[0, -1, self.used % pixels.shape[2] :] = 255
        return pixels


def _tiles(values: np.ndarray, layout: Layout) -> tuple[np.ndarray, int]:
    """A window's values as tiles, with a long run wrapped like text, and the cells that a tile uses."""
    roles = [*layout.tiles, layout.y, layout.x, layout.colour]
    axes = [axis for axis in roles if axis is not None]
    rows, columns, colours = (1 if axis is None else values.shape[axis] for axis in roles[-3:])
    tiles = np.moveaxis(values, axes, range(len(axes))).reshape(-1, rows, columns, colours)
    if tiles.shape[:2] == (1, 1) and columns > 16:
        across = max(16, 2 ** int(math.log2(4 * columns) / 2 + 0.5))
        tiles = np.pad(tiles[0, 0], [(0, -columns % across), (0, 0)]).reshape(1, -1, across, colours)
    return tiles, rows * columns


def _measured(sides: list[np.ndarray], shared: Ends, scale: str) -> list[Ends]:
    """Ends for each tile, common to the sides: the shared ones, stretched to the magnitudes on the page."""
    sizes = np.abs(np.concatenate([tiles.reshape(len(tiles), -1) for tiles in sides], axis=1, dtype=float))
    sizes[~np.isfinite(sizes)] = 0
    limits = sizes.max(1)
    if scale == "clipped" and sizes.any():
        limits[:] = np.quantile(sizes[sizes > 0], KEPT, method="lower")
    elif scale != "channel":
        limits[:] = limits.max()
    return [(shared[0] / shared[1] * (limit or 1), limit or 1) for limit in limits]


def _with_marks(values: np.ndarray, marks: dict[str, list[int]], shape: Any, window: Window) -> np.ndarray:
    """Put in the NaNs and infinities that sampling stepped over."""
    if marks and any(shown.step > 1 for shown in window):
        values = values.copy()
        for kind, offsets in marks.items():
            for index in zip(*np.unravel_index(offsets, shape), strict=True):
                places = list(zip(index, window, strict=True))
                if all(shown.start <= i < shown.stop for i, shown in places):
                    values[tuple((i - shown.start) // shown.step for i, shown in places)] = float(kind)
    return values


def panels_of(source: "BlobSource", settings: dict[str, Any], window: Window) -> list[Panel]:
    """The chosen side, or both and their difference; a side that is not allocated is left out."""
    layout, field = source.layouts[settings["arrange"]], source.fields[settings["field"]]
    sides, scale = field["sides"], settings["scale"]
    chosen = {n: s for n, s in sides.items() if settings["side"] in (n, "both") and s["buffer"] is not None}
    if not chosen:
        return []
    kind = "pixels" if layout.colour is not None else "grey" if settings["grey"] else "signed"
    buffers, panels = source.values(window), []
    for name, side in chosen.items():
        stats = source.stats[side["buffer"]]
        values = _with_marks(buffers[side["buffer"]], stats.marks, source.shape, window)
        panels.append(Panel(name, side["state"], *_tiles(values, layout), [], kind))
    shared, tiles = field["ends"][settings["side"]][kind], [panel.values for panel in panels]
    ends = [shared] * len(tiles[0]) if scale == "shared" else _measured(tiles, shared, scale)
    panels = [panel._replace(ends=ends) for panel in panels]
    if len(panels) == 2:
        host, device = (panel.values.astype(float) for panel in panels)
        with np.errstate(all="ignore"):
            gap = np.where((host == device) | (np.isnan(host) & np.isnan(device)), 0, host - device)
        ends = _measured([gap], (-1, 1), scale)
        panels.append(Panel("host − device", "", gap, panels[0].used, ends, kind))
    return panels
