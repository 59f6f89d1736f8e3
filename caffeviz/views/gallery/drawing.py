"""The gallery's static picture: a page of records above the class histogram."""

from collections.abc import Iterator, Sequence
from typing import Any

from caffeviz.views.drawing import Box, Drawing, Item, Lettering, fitted
from caffeviz.views.record.thumbnail import in_square

_MARGIN, _COLUMNS, _TILE, _PITCH, _BARS = 8, 10, 56, 68, 56
_WIDTH = _COLUMNS * _PITCH - (_PITCH - _TILE)


def _histogram(bars: Sequence[tuple[str, int]]) -> Iterator[Item]:
    pitch, most = min(_PITCH, _WIDTH / len(bars)), max(count for _, count in bars)
    for i, (name, count) in enumerate(bars):
        height, middle = max(1, _BARS * count / most), (i + 0.41) * pitch
        yield Box(i * pitch, _BARS + 14 - height, max(1, 0.82 * pitch), height, "line-strong")
        if pitch >= 44:
            yield Lettering(middle, _BARS + 6 - height, f"{count:,}", align="center")
            yield Lettering(middle, _BARS + 23, fitted(name, pitch - 4, 10), align="center")
    if pitch < 44:
        yield Lettering(0, _BARS + 23, fitted(bars[0][0], _WIDTH / 3, 10))
        yield Lettering(_WIDTH / 2, _BARS + 23, f"the tallest bar is {most:,}", align="center")
        yield Lettering(_WIDTH, _BARS + 23, fitted(bars[-1][0], _WIDTH / 3, 10), align="right")


def page_drawing(
    title: str,
    tiles: Sequence[tuple[Any, str]],
    chosen: int | None,
    note: str,
    bars: Sequence[tuple[str, int]],
) -> Drawing:
    """``tiles`` are an image (or None) and a caption each, and ``chosen`` is the one to frame."""
    drawing = Drawing(_WIDTH + 2 * _MARGIN, 32 + -(-len(tiles) // _COLUMNS) * (_TILE + 22))
    drawing.add(Lettering(_MARGIN, 14, fitted(title, _WIDTH, 12), 12, "text"))
    for i, (image, caption) in enumerate(tiles):
        x, y = _MARGIN + i % _COLUMNS * _PITCH, 30 + i // _COLUMNS * (_TILE + 22)
        tile = in_square(image, x, y, _TILE) if image else Box(x, y, _TILE, _TILE, "line")
        drawing.add(tile, Lettering(x, y + _TILE + 9, fitted(caption, _PITCH - 4, 10)))
        if i == chosen:
            drawing.add(Box(x - 3, y - 3, _TILE + 6, _TILE + 21, edge="accent", style="thick", radius=3))
    if note:
        drawing.add(Lettering(_MARGIN, drawing.height + 6, fitted(note, _WIDTH, 10)))
        drawing.height += 20
    if bars:
        drawing.add(*_histogram(bars), x=_MARGIN, y=drawing.height)
        drawing.height += _BARS + 36
    return drawing
