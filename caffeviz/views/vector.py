"""A drawing as an SVG file, whose labels stay text."""

import base64
import html
import io

from PIL import Image

from caffeviz.views.drawing import Box, Drawing, Item, Lettering, Pixels, Shape, one_line
from caffeviz.views.palette import COLOURS, colour

_ANCHORS = {"left": "start", "center": "middle", "right": "end"}
_START = """<?xml version="1.0" encoding="utf-8"?>
<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" xml:space="preserve"
 width="{0}" height="{1}" viewBox="0 0 {0} {1}" font-family="DejaVu Sans, Verdana, sans-serif">
<pattern id="hatch" width="6.4" height="6.4" patternUnits="userSpaceOnUse" patternTransform="rotate(45)">
<path d="M3 0v7" stroke="{line}"/></pattern>
<rect width="{0}" height="{1}" fill="{bg}"/>"""
_EDGES = {"dashed": ' stroke-dasharray="4"', "thick": ' stroke-width="2"'}


def _place(item: Box | Pixels) -> str:
    return f'x="{item.x:g}" y="{item.y:g}" width="{max(1, item.width):g}" height="{max(1, item.height):g}"'


def _element(item: Item) -> str:
    if isinstance(item, Box):
        rect = f'<rect {_place(item)} rx="{item.radius:g}"'
        paint = f'fill="{colour(item.fill) or "none"}" stroke="{colour(item.edge) or "none"}"'
        hatching = f'{rect} fill="url(#hatch)"/>' if item.style == "hatched" else ""
        return f"{rect} {paint}{_EDGES.get(item.style, '')}/>{hatching}"
    if isinstance(item, Shape):
        points, ink = " ".join(f"{x:g},{y:g}" for x, y in item.points), colour(item.colour)
        if item.width:
            return f'<polyline points="{points}" fill="none" stroke="{ink}" stroke-width="{item.width:g}"/>'
        return f'<polygon points="{points}" fill="{ink}"/>'
    if isinstance(item, Pixels):
        file = io.BytesIO()
        Image.fromarray(item.rgb).save(file, "png")
        link = "data:image/png;base64," + base64.b64encode(file.getvalue()).decode("ascii")
        sharp = 'preserveAspectRatio="none" image-rendering="optimizeSpeed" style="image-rendering:pixelated"'
        return f'<image {_place(item)} {sharp} xlink:href="{link}"/>'
    style = f'font-size="{item.size}" fill="{colour(item.colour)}" text-anchor="{_ANCHORS[item.align]}"'
    if "mono" in item.face:
        style += ' font-family="DejaVu Sans Mono, Menlo, monospace"'
    if "bold" in item.face:
        style += ' font-weight="bold"'
    text = html.escape(one_line(item.text), quote=False)
    return f'<text x="{item.x:g}" y="{item.y + 0.35 * item.size:g}" {style}>{text}</text>' if text else ""


def svg(drawing: Drawing) -> bytes:
    elements = map(_element, sorted(drawing.items, key=lambda item: isinstance(item, Lettering)))
    start = _START.format(drawing.width, drawing.height, line=COLOURS["line"], bg=COLOURS["bg"])
    return "\n".join([start, *filter(None, elements), "</svg>\n"]).encode("utf-8")
