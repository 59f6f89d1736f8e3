"""Static pictures as lists of boxes, lines, lettering and pixels, which ``raster`` and ``vector`` turn into files.

Places are in pixels from the top left. A colour is a token of ``palette`` or "#rrggbb", and "" is none.
Items are painted in order, but all lettering lies on top. Pillow is loaded only to measure text or to render.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from caffeviz.views.fonts import width_of

Point = tuple[float, float]


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    fill: str = ""
    edge: str = ""
    style: str = ""  # "hatched", "dashed" or "thick"
    radius: float = 0


class Shape(NamedTuple):
    """A line of some width, or with none a filled polygon."""

    points: tuple[Point, ...]
    colour: str
    width: float = 0


class Lettering(NamedTuple):
    """One line of text."""

    x: float
    y: float  # Of the middle of the line.
    text: str
    size: int = 10
    colour: str = "muted"
    face: str = ""  # "bold", "mono" or "mono bold"
    align: str = "left"  # Or "center" or "right".


class Pixels(NamedTuple):
    """An image, stretched to its box without smoothing."""

    x: float
    y: float
    width: float
    height: float
    rgb: np.ndarray  # Row x column x 3 bytes.


Item = Box | Shape | Lettering | Pixels


@dataclass
class Drawing:
    width: int
    height: int = 0
    items: list[Item] = field(default_factory=list)

    def add(self, *items: Item, x: float = 0, y: float = 0) -> None:
        """Add items, moved right by ``x`` and down by ``y``."""
        if not x and not y:
            self.items += items
            return
        for item in items:
            if isinstance(item, Shape):
                self.items.append(item._replace(points=tuple((px + x, py + y) for px, py in item.points)))
            else:
                self.items.append(item._replace(x=item.x + x, y=item.y + y))

    def paste(self, other: "Drawing", x: int, y: int) -> None:
        """Add another drawing, and grow to hold it."""
        self.add(*other.items, x=x, y=y)
        self.width, self.height = max(self.width, x + other.width), max(self.height, y + other.height)

    def arrow(self, start: Point, end: Point, colour: str, width: float = 2) -> None:
        tail, tip = complex(*start), complex(*end)
        back = (tail - tip) / abs(tail - tip) * (4 + 2 * width)
        neck, left, right = ((z.real, z.imag) for z in (tip + back * w for w in (1, 1 + 0.55j, 1 - 0.55j)))
        self.add(Shape((start, neck), colour, width), Shape((end, left, right), colour))

    def render(self, kind: str) -> bytes:
        """The file: "svg", "png" at twice the size, or "small" for a PNG to keep in a notebook."""
        from caffeviz.views import raster, vector

        return vector.svg(self) if kind == "svg" else raster.png(self, small=kind == "small")


def heading(title: str, lines: Sequence[str]) -> Drawing:
    """A title above some lines, as wide as they need."""
    labels = [
        Lettering(8, 14, title, 12, "text"),
        *(Lettering(8, 31 + 15 * i, line) for i, line in enumerate(lines)),
    ]
    # Letters are rounded to whole pixels, so a line is not just twice as wide in a picture of twice the size.
    width = max(width_of(one_line(label.text), n * label.size) / n for label in labels for n in (1, 2))
    return Drawing(int(width) + 16, 12 + 15 * len(labels), [*labels])


def gif(frames: list[tuple[Drawing, int]]) -> bytes:
    """From drawings of one size, each with its milliseconds."""
    from caffeviz.views import raster

    return raster.gif(frames)


def one_line(text: str) -> str:
    """Text as a label shows it: of bounded length, with spaces for what cannot be printed."""
    return "".join(letter if letter.isprintable() else " " for letter in text[:300])


def fitted(text: str, room: float, size: int, face: str = "") -> str:
    """One line, cut with an ellipsis where it would pass ``room`` pixels."""
    text = one_line(text)
    while len(text) > 1 and (width := width_of(text, size, face)) > room:
        text = text[: max(0, min(len(text) - 2, int(len(text) * room / width)))] + "…"
    return text


def wrapped(text: str, room: float, size: int, most: int) -> list[str]:
    """At most so many lines of ``room`` pixels."""
    lines: list[list[str]] = [[]]
    used, space = 0.0, width_of(" ", size)
    for word in text.split():
        width = width_of(word, size)
        if used and used + width > room and len(lines) < most:
            lines.append([])
            used = 0
        lines[-1].append(word)
        used += width + space
    return [fitted(" ".join(line), room + space, size) for line in lines]
