"""Charts by matplotlib in the views' style, without touching pyplot or the user's backend."""

import io
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import matplotlib.style
import numpy as np
from cycler import cycler
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from caffeviz.views.drawing import Drawing, Pixels
from caffeviz.views.fonts import wide_family
from caffeviz.views.palette import COLOURS, SERIES

_NOT_XML = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]")  # One of these in a name would spoil a whole SVG.


@cache
def _style() -> dict[str, Any]:
    return {
        "font.family": ["DejaVu Sans", wide_family(), "sans-serif"],
        "font.size": 9,
        "text.parse_math": False,  # A name with dollar signs stays text. So give log axes plain labels.
        "text.color": COLOURS["text"],
        "figure.figsize": (7.2, 4),
        "axes.edgecolor": COLOURS["line-strong"],
        "axes.labelcolor": COLOURS["muted"],
        "axes.prop_cycle": cycler(color=SERIES),
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.titlesize": 10,
        "axes.titlelocation": "left",
        "xtick.color": COLOURS["muted"],
        "ytick.color": COLOURS["muted"],
        "grid.color": COLOURS["line"],
        "legend.frameon": False,
        "image.interpolation": "nearest",
        "svg.fonttype": "none",
        "svg.hashsalt": "caffeviz",
    }


@contextmanager
def styled_figure(dpi: int = 100) -> Iterator[Figure]:
    """A figure that pyplot does not know. Draw and render it inside the block, where our style holds."""
    with matplotlib.style.context(["default", _style()]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure(dpi=dpi)
        FigureCanvasAgg(figure)
        yield figure


def as_drawing(draw: Callable[[Figure], None]) -> Drawing:
    """What ``draw`` makes, at the size for a notebook."""
    with styled_figure(90) as figure:
        draw(figure)
        figure.canvas.draw()
        pixels = np.asarray(figure.canvas.buffer_rgba())[..., :3]  # type: ignore[attr-defined]
    height, width = pixels.shape[:2]
    return Drawing(width, height, [Pixels(0, 0, width, height, pixels)])


def render(draw: Callable[[Figure], None], kind: str) -> bytes:
    """The "svg" or "png" file that ``draw`` makes."""
    file = io.BytesIO()
    with styled_figure(200) as figure:
        draw(figure)
        figure.savefig(file, format=kind, metadata={"Date": None} if kind == "svg" else None)
    return _NOT_XML.sub(b" ", file.getvalue()) if kind == "svg" else file.getvalue()
