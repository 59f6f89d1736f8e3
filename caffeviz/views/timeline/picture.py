"""The static picture of one timeline, or of two on one scale, from what ``payload`` packs for one card."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np

from caffeviz.views.drawing import Box, Drawing, Label, fitted
from caffeviz.views.fonts import width_of

WIDTH, MARGIN, LEFT = 720, 10, 140
ROOM = WIDTH - MARGIN - LEFT
ROW, BAND, GAP = 20, 13, 10
THIN = 2  # Narrower items are not drawn one by one.
MOST_ARROWS = 40

# For each style: fill, edge and label.
_LOOKS = {
    "host": ("host", "", "bg"),
    "launch": ("host-soft", "host", "host"),
    "device": ("device", "", "bg"),
    "copy": ("good", "", "bg"),
    "pageable": ("accent", "", "bg"),
    "wait": ("bad-soft", "bad", "bad"),
    "layer": ("line", "", "text"),
    "backward": ("muted", "", "bg"),
}


def picture(shown: dict[str, Any], titles: Sequence[str]) -> Drawing:
    timelines, drawing = shown["timelines"], Drawing(WIDTH)
    drawing.add(
        Label(MARGIN, 16, fitted(shown["headline"], WIDTH - 2 * MARGIN, 12, "bold"), 12, "text", "bold")
    )
    total = max(line["seconds"] for line in timelines) or 1e-6
    _add_ticks(drawing, total, 38)
    y = 50.0
    for line, title in zip(timelines, titles, strict=False):
        if len(timelines) > 1:
            drawing.add(
                Label(MARGIN, y + 8, fitted(title, LEFT - 2 * MARGIN, 11, "bold"), 11, "text", "bold")
            )
            drawing.add(Label(LEFT, y + 8, fitted(line["summary"], ROOM, 10)))
            y += 20
        y = _add_timeline(drawing, line, ROOM / total, y)
    x: float = MARGIN
    for style, words in shown["legend"].items():
        drawing.add(_bar(style, x, y - 3, 18, 10), Label(x + 23, y + 2, words))
        x += width_of(words, 10) + 38
    y += 15
    for note in dict.fromkeys(note for line in timelines for note in line["notes"]):
        drawing.add(Label(MARGIN, y + 2, fitted(note, WIDTH - 2 * MARGIN, 10)))
        y += 15
    drawing.height = round(y)
    return drawing


def _bar(style: str, x: float, y: float, width: float, height: float) -> Box:
    fill, edge, _ = _LOOKS[style]
    return Box(x, y, width, height, fill, edge, "hatched" if style == "wait" else "")


def _add_ticks(drawing: Drawing, total: float, y: float) -> None:
    power = 10 ** math.floor(math.log10(total / 7))
    step = power * next(factor for factor in (1, 2, 5, 10) if power * factor >= total / 7)
    unit, size = ("s", 1) if total >= 1 else ("ms", 1e-3) if total >= 1e-3 else ("µs", 1e-6)
    for time in np.arange(0, total * 0.94, step).tolist():
        x = LEFT + ROOM * time / total
        drawing.add(Box(x, y - 4, 1, 14, "line-strong"), Label(x + 4, y, f"{time / size:g} {unit}"))


def _add_timeline(drawing: Drawing, line: dict[str, Any], scale: float, y: float) -> float:
    """Add its rows from ``y`` down, and give the place below them. ``scale`` is in pixels a second."""
    bars, tops = Drawing(WIDTH), np.zeros(len(line["start"]))
    for row in line["rows"]:
        tops[row["items"]] = y
        if row["lane"] == "layers":
            _add_row(bars, line, row["items"], scale, y, BAND)
            y += BAND + 1
            continue
        drawing.add(Box(LEFT, y, ROOM, ROW, "panel"), Label(MARGIN, y + ROW / 2, row["title"], 11, "text"))
        drawing.add(Label(LEFT - 6, y + ROW / 2, row["share"], align="right"))
        _add_row(bars, line, row["items"], scale, y, ROW)
        y += ROW + GAP

    start, end = (LEFT + scale * line[edge] for edge in ("start", "end"))
    launched = np.flatnonzero(line["launch"] >= 0).tolist()
    waits = [item for item in range(len(line["launch"]), len(line["awaited"])) if line["awaited"][item] >= 0]
    has_arrows = len(launched) + len(waits) <= MOST_ARROWS
    for item in launched if has_arrows else []:
        launch = line["launch"][item]
        drawing.arrow((end[launch], tops[launch] + ROW), (start[item], tops[item]), "host", 1)
    drawing.add(*bars.items)
    for item in waits if has_arrows else []:
        awaited = line["awaited"][item]
        drawing.arrow((end[item], tops[item] + ROW), (min(end[item], end[awaited]), tops[awaited]), "bad", 1)
    return y


def _add_row(
    drawing: Drawing, line: dict[str, Any], items: np.ndarray, scale: float, y: float, height: float
) -> None:
    lefts, rights = scale * line["start"][items], scale * line["end"][items]
    kinds, is_thin = line["kind"][items], rights - lefts < THIN
    for left, right, kind in zip(lefts[~is_thin], rights[~is_thin], kinds[~is_thin], strict=True):
        style, label, width = line["kinds"][kind]["style"], line["kinds"][kind]["label"], right - left
        drawing.add(_bar(style, LEFT + left, y, width - 1 if width > 4 else width, height))
        text = label.removeprefix("caffe_gpu_").removeprefix("caffe_cpu_")
        if width > 24 and (len(short := fitted(text, width - 6, 9)) > 4 or short == text):
            drawing.add(Label(LEFT + left + 4, y + height / 2, short, 9, _LOOKS[style][2]))

    # Among thin items, each pixel shows the style that takes the most time there.
    styles = list(_LOOKS)
    style_of_kind = np.array([styles.index(kind["style"]) for kind in line["kinds"]], int)
    cover = np.zeros((len(styles), ROOM + 1))
    for edges in (lefts, (lefts + rights) / 2, rights):
        np.add.at(
            cover,
            (style_of_kind[kinds[is_thin]], edges[is_thin].astype(int)),
            (rights - lefts)[is_thin] + 1e-9,
        )
    x = LEFT
    for most, run in groupby(np.where(cover.any(0), cover.argmax(0), -1).tolist()):
        pixels = len(list(run))
        if most >= 0:
            fill, edge, _ = _LOOKS[styles[most]]
            drawing.add(Box(x, y, pixels, height, edge or fill))
        x += pixels
