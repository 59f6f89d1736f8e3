"""The static picture of one timeline, or of two on one scale, from what ``payload`` packs for one card."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from caffeviz.views.drawing import Box, Drawing, Lettering, fitted, wrapped
from caffeviz.views.fonts import width_of
from caffeviz.views.timeline.arrows import LAUNCH, QUEUE
from caffeviz.views.timeline.looks import LOOKS, MOST_ARROWS, THIN, Look
from caffeviz.views.timeline.zoom import Times

WIDTH, MARGIN, LEFT = 720, 10, 140
ROOM = WIDTH - MARGIN - LEFT
EM, GAP = 13, 10


class _Axis(NamedTuple):
    """The times in sight."""

    start: float
    end: float

    def x(self, times: Any) -> Any:
        """Where times lie. One that is out of sight lies at the edge."""
        return LEFT + ROOM * np.clip((times - self.start) / (self.end - self.start), 0, 1)

    def shows(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        return (ends >= self.start) & (starts <= self.end)


def picture(shown: dict[str, Any], titles: Sequence[str], zoom: Times | None = None) -> Drawing:
    timelines, drawing = shown["timelines"], Drawing(WIDTH)
    y = 16.0
    for part in wrapped(shown["headline"], 0.86 * WIDTH, 12, 2):  # Bold letters are wider.
        drawing.add(Lettering(MARGIN, y, part, 12, "text", "bold"))
        y += 16
    axis = _Axis(*zoom or (0, max(line["seconds"] for line in timelines) or 1e-6))
    _add_ticks(drawing, axis, y + 6)
    y += 18
    for line, title in zip(timelines, titles, strict=False):
        if len(timelines) > 1:
            title = fitted(title, LEFT - 2 * MARGIN, 11, "bold")
            drawing.add(Lettering(MARGIN, y + 8, title, 11, "text", "bold"))
            drawing.add(Lettering(LEFT, y + 8, fitted(line["summary"], ROOM, 10)))
            y += 20
        y = _add_timeline(drawing, line, axis, y)
    y = _add_key(drawing, [(Look(band["colour"]), band["label"]) for band in shown["bands"]], y)
    y = _add_key(drawing, [(LOOKS[style], LOOKS[style].key) for style in shown["legend"]], y)
    for note in dict.fromkeys(note for line in timelines for note in line["notes"]):
        drawing.add(Lettering(MARGIN, y + 2, fitted(note, WIDTH - 2 * MARGIN, 10)))
        y += 15
    drawing.height = round(y)
    return drawing


def _add_key(drawing: Drawing, entries: list[tuple[Look, str]], y: float) -> float:
    x: float = MARGIN
    for look, words in entries:
        if x + 23 + width_of(words, 10) > WIDTH:
            x, y = MARGIN, y + 15
        drawing.add(_bar(look, x, y - 3, 18, 10), Lettering(x + 23, y + 2, words))
        x += width_of(words, 10) + 38
    return y + 15 if entries else y


def _bar(look: Look, x: float, y: float, width: float, height: float) -> Box:
    return Box(x, y, width, height, look.fill, look.edge, "hatched" if look.hatched else "")


def _add_ticks(drawing: Drawing, axis: _Axis, y: float) -> None:
    least = (axis.end - axis.start) / 7
    power = 10 ** math.floor(math.log10(least))
    step = power * next(factor for factor in (1, 2, 5, 10) if power * factor >= least)
    unit, size = ("s", 1) if axis.end >= 1 else ("ms", 1e-3) if axis.end >= 1e-3 else ("µs", 1e-6)
    for count in range(math.ceil(axis.start / step), math.ceil(axis.end / step)):
        x, text = axis.x(count * step), f"{count * step / size:.12g} {unit}"
        if x + 4 + width_of(text, 10) < WIDTH:
            drawing.add(Box(x, y - 4, 1, 14, "line-strong"), Lettering(x + 4, y, text))


def _add_timeline(drawing: Drawing, line: dict[str, Any], axis: _Axis, y: float) -> float:
    """Add its rows from ``y`` down, and give the place below them."""
    bars, boxes = Drawing(WIDTH), []
    for row in line["rows"]:
        boxes.append(box := Box(LEFT, y, ROOM, round(EM * row["height"]), "panel"))
        _add_items(bars, line, row["items"], axis, box)
        if row["lane"] == "layers":
            y += box.height + 1
            continue
        middle = y + box.height / 2
        if row["lane"] == "memory":
            drawing.add(box, Lettering(MARGIN, middle - 8, row["title"], 11, "text"))
            drawing.add(Lettering(MARGIN, middle + 8, row["share"], 12, "text", "bold"))
            _add_memory(drawing, line["memory"], axis, box)
        else:
            drawing.add(box, Lettering(MARGIN, middle, row["title"], 11, "text"))
            drawing.add(Lettering(LEFT - 6, middle, row["share"], align="right"))
        y += box.height + GAP

    arrows = line["arrows"]
    tails, heads = arrows["fromTime"], arrows["toTime"]
    is_whole = axis.shows(np.maximum(tails, heads), np.minimum(tails, heads))
    seen = np.flatnonzero(is_whole & (arrows["kind"] != QUEUE))
    for arrow in seen if len(seen) <= MOST_ARROWS else []:
        above, below = boxes[arrows["fromRow"][arrow]], boxes[arrows["toRow"][arrow]]
        ends = (axis.x(tails[arrow]), above.y + above.height), (axis.x(heads[arrow]), below.y)
        if arrows["kind"][arrow] == LAUNCH:
            drawing.arrow(*ends, "host", 1)  # It passes behind the bars.
        else:
            bars.arrow(*ends, "bad", 1)
    drawing.add(*bars.items)
    return y


def _add_items(drawing: Drawing, line: dict[str, Any], items: np.ndarray, axis: _Axis, box: Box) -> None:
    items = items[axis.shows(line["start"][items], line["end"][items])]
    lefts, rights, kinds = axis.x(line["start"][items]), axis.x(line["end"][items]), line["kind"][items]
    is_thin = rights - lefts < THIN
    for left, right, number in zip(lefts[~is_thin], rights[~is_thin], kinds[~is_thin], strict=True):
        kind, width = line["kinds"][number], right - left
        drawing.add(_bar(LOOKS[kind["style"]], left, box.y, width - 1 if width > 4 else width, box.height))
        if width > 24 and (text := _label(kind["labels"], width - 6)):
            drawing.add(Lettering(left + 4, box.y + box.height / 2, text, 9, LOOKS[kind["style"]].ink))

    # Among thin items, each pixel shows the style that takes the most time there.
    styles = list(LOOKS)
    style_of = np.array([styles.index(kind["style"]) for kind in line["kinds"]], int)[kinds[is_thin]]
    cover = np.zeros((len(styles), WIDTH))
    for edges in (lefts, (lefts + rights) / 2, rights):
        np.add.at(cover, (style_of, edges[is_thin].astype(int)), (rights - lefts)[is_thin] + 1e-9)
    for x, pixels, most in _runs(np.where(cover.any(0), cover.argmax(0), -1).tolist()):
        if most >= 0:
            look = LOOKS[styles[most]]
            drawing.add(Box(x, box.y, pixels, box.height, look.edge or look.fill))


def _add_memory(drawing: Drawing, memory: dict[str, Any], axis: _Axis, box: Box) -> None:
    """Each pixel shows the fullest moment in it."""
    time, tops, bottom = memory["time"], memory["tops"], box.y + box.height

    def y(nbytes: float) -> int:
        return round(bottom - (box.height - 4) * nbytes / memory["scale"])

    edges = np.linspace(axis.start, axis.end, ROOM + 1)
    firsts, lasts = time.searchsorted(edges[:-1]) - 1, time.searchsorted(edges[1:], "right")
    # Before the first moment nothing is held, as in the last one, which -1 stands for.
    shown = [
        max(0, a) + tops[-1][max(0, a) : b].argmax() if b else -1 for a, b in zip(firsts, lasts, strict=True)
    ]
    for band, colour in reversed(list(zip(tops, memory["colours"], strict=True))):
        for x, pixels, top in _runs([y(nbytes) for nbytes in band[shown].tolist()]):
            if top < bottom:
                drawing.add(Box(LEFT + x, top, pixels, bottom - top, colour))
    if capacity := memory["capacity"]:
        top = y(capacity["nbytes"])
        drawing.add(*(Box(x, top - 1, 8, 2, "bad") for x in range(LEFT, LEFT + ROOM - 8, 13)))
        top = min(top + 3, round(bottom) - 13)
        drawing.add(Box(LEFT + 3, top, width_of(capacity["label"], 10, "bold") + 6, 13, "bg"))
        drawing.add(Lettering(LEFT + 6, top + 7, capacity["label"], 10, "bad", "bold"))
    peak = memory["peak"]["moment"]
    if axis.start <= time[peak] <= axis.end:
        drawing.add(Box(axis.x(time[peak]) - 4, y(tops[-1][peak]) - 4, 8, 8, "text", "bg", radius=4))


def _runs(values: list[int]) -> Iterator[tuple[int, int, int]]:
    """Where each run of equal values starts, its length, and the value."""
    start = 0
    for value, run in groupby(values):
        yield start, (length := len(list(run))), value
        start += length


def _label(labels: list[str], room: float) -> str:
    """The first that fits, or as much of the last as says something, or nothing."""
    label = next((label for label in labels if width_of(label, 9) <= room), labels[-1])
    short = fitted(label, room, 9)
    return short if len(short) > 4 or short == label else ""
