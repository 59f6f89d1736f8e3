"""A drawing as a PNG or a GIF, by Pillow."""

import io
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from PIL import Image, ImageDraw

from caffeviz.views.drawing import Box, Drawing, Item, Lettering, Pixels, Point, Shape, one_line
from caffeviz.views.fonts import font_for
from caffeviz.views.palette import COLOURS, colour, rgb

_ANCHORS = {"left": "lm", "center": "mm", "right": "rm"}
_MOST_PIXELS = 30_000_000  # A drawing is not enlarged past this.
_MOST_EXACT = 150  # A picture of more colours is a photograph, and Pillow chooses its palette.


def _strokes(box: Box) -> Iterator[tuple[Point, Point]]:
    """The hatching or the dashes of a box."""
    x, y, width, height = box[:4]
    if box.style == "hatched":
        for d in range(9, int(width + height) - 4, 9):
            yield (x + min(d, width), y + max(0, d - width)), (x + max(0, d - height), y + min(d, height))
    elif box.style == "dashed":
        for d in range(2, int(width) - 4, 8):
            yield from (((x + d, y + e), (x + d + 4, y + e)) for e in (0, height))
        for d in range(2, int(height) - 4, 8):
            yield from (((x + e, y + d), (x + e, y + d + 4)) for e in (0, width))


def _shapes(drawing: Drawing, scale: int) -> Image.Image:
    """All but the labels."""
    image = Image.new("RGB", (drawing.width * scale, drawing.height * scale), COLOURS["bg"])
    pen = ImageDraw.Draw(image)
    for item in drawing.items:
        if isinstance(item, Shape):
            points = [(x * scale, y * scale) for x, y in item.points]
            if item.width:
                pen.line(points, colour(item.colour), round(item.width * scale))
            else:
                pen.polygon(points, colour(item.colour))
        elif not isinstance(item, Lettering):
            x, y, width, height = (round(n) * scale for n in item[:4])
            width, height = max(scale, width), max(scale, height)
            if isinstance(item, Pixels):
                image.paste(
                    Image.fromarray(item.rgb).resize((width, height), Image.Resampling.NEAREST), (x, y)
                )
                continue
            edge = None if item.style == "dashed" else colour(item.edge) or None
            line, corners = scale * (2 if item.style == "thick" else 1), (x, y, x + width - 1, y + height - 1)
            if item.fill or edge:
                pen.rounded_rectangle(
                    corners, round(item.radius) * scale, colour(item.fill) or None, edge, line
                )
            ink = colour("line" if item.style == "hatched" else item.edge)
            for stroke in _strokes(item):
                pen.line([(px * scale, py * scale) for px, py in stroke], ink, scale)
    return image


@lru_cache(maxsize=1024)
def _lettering(text: str, size: int, face: str, align: str) -> tuple[Image.Image, int, int]:
    """Text is the slow part, and pictures repeat much of theirs."""
    text = one_line(text)
    font, anchor = font_for(text, size, face), _ANCHORS[align]
    left, top, right, bottom = map(int, font.getbbox(text, anchor=anchor))
    mask = Image.new("L", (right - left, bottom - top))
    ImageDraw.Draw(mask).text((-left, -top), text, 255, font, anchor)
    return mask, left, top


def _letter(image: Image.Image, drawing: Drawing, scale: int) -> None:
    for item in drawing.items:
        if isinstance(item, Lettering) and item.text.strip():
            mask, left, top = _lettering(item.text, item.size * scale, item.face, item.align)
            image.paste(
                colour(item.colour), (round(item.x * scale) + left, round(item.y * scale) + top), mask
            )


@lru_cache(maxsize=4)
def _palette(exact: tuple[tuple[int, ...], ...]) -> Image.Image:
    """These colours, the tokens, and the blends that smoothing makes. Pillow's own choice would lose pale ones."""
    inks = ["text", "muted", "host", "device", "accent", "warn", "good", "bad", "line-strong"]
    papers = ["panel", "host-soft", "device-soft", "accent-soft", "warn-soft"]
    blends = [np.linspace(rgb("bg"), rgb(ink), 11)[1:-1] for ink in inks]
    blends += [np.linspace(rgb(paper), rgb(ink), 6)[1:-1] for paper in papers for ink in inks[:5]]
    colours = np.concatenate([[*exact, *map(rgb, COLOURS)], *blends]).round().astype(np.uint8)
    colours = colours[colours.min(1) < 248]  # Pillow matches to 6 bits, and would take the rest for white.
    image = Image.new("P", (1, 1))
    image.putpalette(b"\xff\xff\xff" + colours[:255].tobytes())
    return image


def _has_own_colours(item: Item) -> bool:
    return isinstance(item, Pixels) or (isinstance(item, Box) and item.fill.startswith("#"))


def _indexed(drawing: Drawing) -> Image.Image:
    """At its own size, in at most 256 colours."""
    # Pillow does not smooth shapes, so a drawing that has any is made at twice the size.
    is_smooth = any(
        isinstance(i, Shape) or (isinstance(i, Box) and (i.radius or i.style)) for i in drawing.items
    )
    image = _shapes(drawing, 2 if is_smooth else 1)
    flat = image.getcolors(_MOST_EXACT) if any(map(_has_own_colours, drawing.items)) else []
    if is_smooth:
        image = image.reduce(2)
    _letter(image, drawing, 1)
    if flat is None:
        return image.quantize(256, Image.Quantize.FASTOCTREE)
    palette = _palette(tuple(sorted(shade for _, shade in flat)))
    return image.quantize(palette=palette, dither=Image.Dither.NONE)


def png(drawing: Drawing, small: bool) -> bytes:
    if small:
        image = _indexed(drawing)
    else:
        scale = 2 if 4 * drawing.width * drawing.height <= _MOST_PIXELS else 1
        image = _shapes(drawing, scale)
        _letter(image, drawing, scale)
    file = io.BytesIO()
    image.save(file, "png", compress_level=3)
    return file.getvalue()


def gif(frames: list[tuple[Drawing, int]]) -> bytes:
    file, images = io.BytesIO(), (_indexed(drawing) for drawing, _ in frames)
    times = [milliseconds for _, milliseconds in frames]
    next(images).save(file, "gif", save_all=True, append_images=images, duration=times, loop=0)
    return file.getvalue()
