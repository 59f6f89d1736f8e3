"""The static picture of one timeline, or of two on one scale."""

import math
from collections.abc import Sequence
from itertools import groupby

import numpy as np

from caffeviz.analysis.timeline import Span, Timeline, Wait
from caffeviz.views.drawing import Box, Drawing, Label, fitted
from caffeviz.views.timeline.payload import headline
from caffeviz.views.timeline.rows import rows_of, style_of

WIDTH, MARGIN, LEFT = 720, 10, 140
ROOM = WIDTH - MARGIN - LEFT
ROW, BAND, GAP = 20, 14, 10
THIN = 2  # Narrower items are not drawn one by one.
MOST_ARROWS = 40

# For each style: fill, edge and label.
_LOOKS = {
    "host": ("host", "", "bg"),
    "launch": ("host-soft", "host", "host"),
    "device": ("device", "", "bg"),
    "copy": ("good", "", "bg"),
    "pageable": ("warn", "", "bg"),
    "wait": ("bad-soft", "bad", "bad"),
    "layer": ("line", "", "text"),
}


def picture(timelines: Sequence[Timeline], titles: Sequence[str]) -> Drawing:
    drawing = Drawing(WIDTH)
    title = fitted(headline(timelines, titles), WIDTH - 2 * MARGIN, 12, "bold")
    drawing.add(Label(MARGIN, 16, title, 12, "text", "bold"))
    total = max(line.seconds for line in timelines) or 1e-6
    _add_ticks(drawing, total, 38)
    y = 50.0
    for line, name in zip(timelines, titles, strict=False):
        if len(timelines) > 1:
            drawing.add(Label(MARGIN, y + 8, fitted(name, LEFT - 2 * MARGIN, 11, "bold"), 11, "text", "bold"))
            drawing.add(Label(LEFT, y + 8, fitted(headline([line], []), ROOM, 10)))
            y += 20
        y = _add_timeline(drawing, line, ROOM / total, y)
    notes = dict.fromkeys(note for line in timelines for note in line.notes)
    for text in [*notes, *(["Hatched: the host waits."] if any(line.waits for line in timelines) else [])]:
        drawing.add(Label(MARGIN, y + 2, fitted(text, WIDTH - 2 * MARGIN, 10)))
        y += 15
    drawing.height = round(y)
    return drawing


def _add_ticks(drawing: Drawing, total: float, y: float) -> None:
    power = 10 ** math.floor(math.log10(total / 7))
    step = power * next(factor for factor in (1, 2, 5, 10) if power * factor >= total / 7)
    unit, size = ("s", 1) if total >= 1 else ("ms", 1e-3) if total >= 1e-3 else ("µs", 1e-6)
    for time in np.arange(0, total * 0.94, step).tolist():
        x = LEFT + ROOM * time / total
        drawing.add(Box(x, y - 4, 1, 14, "line-strong"), Label(x + 4, y, f"{time / size:g} {unit}"))


def _add_timeline(drawing: Drawing, timeline: Timeline, scale: float, y: float) -> float:
    """Add its rows from ``y`` down, and give the place below them. ``scale`` is in pixels a second."""
    items: list[Span | Wait] = [*timeline.spans, *timeline.waits]
    tops: dict[int, float] = {}
    for row in rows_of(timeline):
        if row.bands:
            _add_row(drawing, [(*band[:3], "layer") for band in row.bands], scale, y, BAND - 1)
            y += BAND
        drawing.add(Box(LEFT, y, ROOM, ROW, "panel"), Label(MARGIN, y + ROW / 2, row.title, 11, "text"))
        drawing.add(Label(LEFT - 6, y + ROW / 2, row.share, align="right"))
        own = [items[index] for index in row.items]
        named = [(i.start, i.end, i.cause if isinstance(i, Wait) else i.name, style_of(i)) for i in own]
        _add_row(drawing, named, scale, y, ROW)
        tops |= dict.fromkeys(row.items, y)
        y += ROW + GAP

    spans = timeline.spans
    arrows = [
        (span.launch, spans[span.launch].end, index, span.start, "host")
        for index, span in enumerate(spans)
        if span.launch is not None
    ] + [
        (index, wait.end, wait.on, min(wait.end, spans[wait.on].end), "bad")
        for index, wait in enumerate(timeline.waits, len(spans))
        if wait.on is not None
    ]
    for tail, since, tip, until, colour in arrows if len(arrows) <= MOST_ARROWS else []:
        drawing.arrow((LEFT + since * scale, tops[tail] + ROW), (LEFT + until * scale, tops[tip]), colour, 1)
    return y


def _add_row(
    drawing: Drawing, items: list[tuple[float, float, str, str]], scale: float, y: float, height: float
) -> None:
    """Items are start, end, label and style. Each pixel of thin items shows the style that covers it most."""
    cover = {style: [0.0] * (ROOM + 1) for style in _LOOKS}
    for start, end, label, style in items:
        x, width = start * scale, (end - start) * scale
        if width < THIN:
            first = min(width, 1 - x % 1)
            cover[style][int(x)] += first + 1e-6
            cover[style][min(ROOM, int(x) + 1)] += width - first
            continue
        fill, edge, ink = _LOOKS[style]
        hatching = "hatched" if style == "wait" else ""
        drawing.add(Box(LEFT + x, y, width - 1 if width > 4 else width, height, fill, edge, hatching))
        text = label.removeprefix("caffe_gpu_").removeprefix("caffe_cpu_")
        if width > 24 and (len(shown := fitted(text, width - 8, 9)) > 5 or shown == text):
            drawing.add(Label(LEFT + x + 4, y + height / 2, shown, 9, ink))
    styles, shares = list(cover), np.array(list(cover.values()))
    left = LEFT
    for most, run in groupby(np.where(shares.any(0), shares.argmax(0), -1).tolist()):
        pixels = len(list(run))
        if most >= 0:
            fill, edge, _ = _LOOKS[styles[most]]
            drawing.add(Box(left, y, pixels, height, edge or fill))
        left += pixels
