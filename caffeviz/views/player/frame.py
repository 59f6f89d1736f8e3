"""The picture of one step, laid out as the player is."""

import math
from collections.abc import Sequence

import numpy as np

from caffeviz.text import format_bytes
from caffeviz.trace.events import SyncedHead
from caffeviz.views.player.overview import MARGIN, TONES, WIDTH, cell_box
from caffeviz.views.player.sketch import Box, Sketch, Words, fitted, width_of, wrapped
from caffeviz.views.player.story import Cell, Lane, Story
from caffeviz.views.player.text import copies_text
from caffeviz.views.player.wording import WAYS
from caffeviz.views.words import shape_text

_MAX_ROWS, _MAX_LINES, _LINE, _ROW = 6, 10, 19, 56
_RIGHT, _SOURCE, _CELL = WIDTH - MARGIN, 490, 252
_LANES = (136, _RIGHT - _CELL)
_BUS = (_LANES[0] + _CELL + _LANES[1]) / 2
_NODES = ((651, -52), (576, 0), (726, 0), (651, 52))  # By head; y is from the diagram's middle.
_EDGES = ((0, 1), (0, 2), (1, 2), (2, 1), (1, 3), (3, 1), (2, 3), (3, 2))


def _values(values: np.ndarray, count: int, room: float) -> list[str]:
    """As many as fit, and then how many there are."""
    texts = [f"{value:.3g}" if values.dtype.kind == "f" else str(value) for value in values.tolist()]
    most = int(room // (9.1 * max(map(len, texts), default=1) + 12))
    return texts if count <= min(most, len(texts)) else [*texts[: most - 1], "…"]


class Stage:
    """Draws frames of one size, with room for what the ``shown`` steps need."""

    def __init__(
        self, story: Story, title: str, chosen: list[int], blobs: Sequence[str], shown: list[int]
    ) -> None:
        self.story, self.title = story, title
        self.steps = np.array([0, *chosen])
        ways, sizes = zip(*((move.way, move.nbytes) for move in story.moves), strict=True)
        moves = np.array(story.move_of)[self.steps]
        self.copies, self.copied = (
            np.array(list(map(bool, ways)))[moves].cumsum(),
            np.array(sizes)[moves].cumsum(),
        )
        rows = {touch.row for move in story.moves for touch in move.touches}
        rows = rows or set(range(2 * len(story.names)))
        self.rows = sorted(row for row in rows if not blobs or story.names[row // 2] in blobs)
        sites = {story.site(step)[:2] for step in shown}
        self.lines = {file: self._lines(file, [n for f, n in sites if f == file]) for file, _ in sites}
        self.top = max(7, min(_MAX_LINES, max(map(len, self.lines.values())))) * _LINE + 12
        self.flagged: dict[int, str] = {}
        for finding in story.findings:
            steps = np.intersect1d(story.steps_of(finding.events), shown).tolist()
            self.flagged |= dict.fromkeys(steps, f"⚠ {finding.kind}: {finding.message}")

    def _lines(self, file: str, lit: list[int]) -> list[tuple[int, str]]:
        """A file's lines from a little above the first that will be lit; to the last, if the rest is too long."""
        lines = sorted(self.story.sources.get(file, {}).items())
        lit = [number for number in lit if number] or [lines[0][0] + 6 if lines else 0]  # Step 0 lights none.
        first = min(lit) - max(0, min(6, _MAX_LINES - 1 - max(lit) + min(lit)))
        below = [line for line in lines if line[0] >= first]
        return below if len(below) <= _MAX_LINES else [line for line in below if line[0] <= max(lit)]

    def letters(self, step: int) -> int:
        """How much there is to read."""
        return len(self.story.move(step).sentence + self.flagged.get(step, ""))

    def frame(self, step: int, flight: float = 1) -> Sketch:
        """``flight`` is how far the step's copy has come."""
        story, sketch = self.story, Sketch(WIDTH)
        at = int(np.searchsorted(self.steps, step, "right")) - 1
        copies = copies_text(int(self.copies[at]), int(self.copied[at]))
        sketch.add(Words(MARGIN, 22, fitted(self.title, 300, 15, "bold"), 15, face="bold"))
        sketch.add(
            Words(
                _RIGHT, 22, f"step {step:,} of {story.last:,}  ·  {copies} so far", 13, "muted", align="right"
            )
        )
        self._source(sketch, step, 42)
        self._diagram(sketch, step, 42 + self.top / 2)
        y = self._caption(sketch, step, 42 + self.top + 10)
        for side, x in enumerate(_LANES):
            sketch.add(Words(x + 2, y, TONES[side].title(), 14, TONES[side], "bold"))
            sketch.add(
                Words(
                    x + _CELL, y, f"holds {format_bytes(story.held[side, step])}", 12, "muted", align="right"
                )
            )
        rows = self._rows(at)
        if len(rows) < len(self.rows):
            sketch.add(Words(MARGIN, y, f"{len(rows)} of {len(self.rows):,} rows", 12, "muted"))
        lanes = [story.lane(row, step) for row in rows]
        for index, (row, lane) in enumerate(zip(rows, lanes, strict=True)):
            sharers = [other.name for other in lanes if other.memory == lane.memory and other is not lane]
            self._lane(sketch, step, row, sharers, y + 14 + index * _ROW, flight)
        sketch.height = int(y + 22 + len(rows) * _ROW)
        return sketch

    def _rows(self, at: int) -> list[int]:
        """All rows if they fit, or else those used last."""
        if len(self.rows) <= _MAX_ROWS:
            return self.rows
        allowed = set(self.rows)
        moves = map(self.story.move, self.steps[at::-1][:500])
        recent = [touch.row for move in moves for touch in move.touches if touch.row in allowed]
        return sorted(list(dict.fromkeys(recent + self.rows[:_MAX_ROWS]))[:_MAX_ROWS])

    def _source(self, sketch: Sketch, step: int, top: int) -> None:
        file, line = self.story.site(step)[:2]
        lines = self.lines[file]
        at = next((index for index, (number, _) in enumerate(lines) if number == line), 0)
        first = max(0, min(at // _MAX_LINES * _MAX_LINES, len(lines) - _MAX_LINES))
        sketch.add(Box(MARGIN, top, _SOURCE, self.top, "panel"))
        for index, (number, code) in enumerate(lines[first : first + _MAX_LINES]):
            y, lit = top + 16 + index * _LINE, number == line
            if lit:
                sketch.add(Box(MARGIN + 3, y - 10, _SOURCE - 6, _LINE, "accent-soft", "accent", radius=3))
            sketch.add(Words(MARGIN + 34, y, str(number), 12, "accent" if lit else "muted", "mono", "right"))
            code = fitted(code.expandtabs(4), _SOURCE - 52, 13, "mono")
            indent = width_of(" ", 13, "mono") * (len(code) - len(code.lstrip()))
            sketch.add(Words(MARGIN + 44 + indent, y, code.lstrip(), 13, "text" if lit else "muted", "mono"))

    def _diagram(self, sketch: Sketch, step: int, middle: float) -> None:
        move = self.story.move(step)
        for old, new in _EDGES:
            start, end = (complex(_NODES[head][0], middle + _NODES[head][1]) for head in (old, new))
            level = {old, new} == {1, 2}
            inset = (end - start) * (0.4 if level else 0.28)
            aside = (4j if level else 10 * bool(old)) * (1 if old < new else -1)
            start, end = start + inset + aside, end - inset + aside
            taken = (old, new) == (move.old, move.new)
            sketch.arrow(
                (start.real, start.imag),
                (end.real, end.imag),
                "accent" if taken else "line-strong",
                1 + 1.5 * taken,
            )
        touch = move.touches[-1 if move.kind == "call" else 0] if move.touches else None
        current = self.story.lane(touch.row, step).head if touch else None
        for head, (x, y) in zip(SyncedHead, _NODES, strict=True):
            now = head == current
            sketch.add(
                Box(
                    x - 57,
                    middle + y - 12,
                    114,
                    24,
                    "accent" if now else "bg",
                    "accent" if now or head == move.old else "line-strong",
                    radius=12,
                )
            )
            sketch.add(
                Words(
                    x,
                    middle + y,
                    head.name,
                    12,
                    "bg" if now else "muted",
                    "mono bold" if now else "mono",
                    "center",
                )
            )

    def _caption(self, sketch: Sketch, step: int, top: float) -> float:
        move, room = self.story.move(step), _RIGHT - MARGIN
        layer = " ".join(self.story.site(step)[3:]).strip()
        verdict = (
            f"copies {format_bytes(move.nbytes)}, {WAYS[move.way]}" if move.way else "no copy" * bool(step)
        )
        title = fitted(
            f"{layer}: " * bool(layer) + move.title,
            room - width_of(verdict, 14, "bold") - 20,
            16,
            "mono bold",
        )
        sketch.add(Words(MARGIN, top + 12, title, 16, face="mono bold"))
        sketch.add(
            Words(
                _RIGHT,
                top + 12,
                verdict,
                14,
                TONES[move.way[2] == "d"] if move.way else "muted",
                "bold",
                "right",
            )
        )
        for index, line in enumerate(wrapped(move.sentence, room, 15, 2)):
            sketch.add(Words(MARGIN, top + 36 + 20 * index, line, 15))
        for index, line in enumerate(wrapped(self.flagged.get(step, ""), room, 13, 3)):
            sketch.add(Words(MARGIN, top + 78 + 17 * index, line, 13, "warn"))
        return top + 86 + 48 * bool(self.flagged)

    def _lane(
        self, sketch: Sketch, step: int, row: int, sharers: list[str], top: float, flight: float
    ) -> None:
        move, lane = self.story.move(step), self.story.lane(row, step)
        sides = [touch.side for touch in move.touches if touch.row == row and touch.role]
        crossing = bool(sides) and move.way in ("h2d", "d2h") and row == move.touches[-1].row
        target = int(move.way == "h2d")
        shown = self.story.lane(row, step - 1) if crossing and flight < 1 else lane
        middle, room = top + 24, _LANES[0] - MARGIN - 6
        sketch.add(Words(MARGIN, middle - 8, fitted(lane.name, room, 14, "mono bold"), 14, face="mono bold"))
        detail = (
            f"shares {sharers[0]}" if sharers else shape_text(lane.shape) + " values" * (len(lane.shape) == 1)
        )
        sketch.add(Words(MARGIN, middle + 11, fitted(detail, room, 11), 11, "accent" if sharers else "muted"))
        chip = (
            _LANES[1 - target] + (_LANES[target] - _LANES[1 - target]) * flight
            if crossing and flight < 1
            else None
        )
        for side, (x, cell) in enumerate(zip(_LANES, shown.cells, strict=True)):
            _cell(sketch, lane, cell, side, x, top, side in sides)
        head = "" if shown.head is None else shown.head.name
        sketch.add(
            Words(_BUS, middle + 10 * crossing, head, 12, "text" if sides else "muted", "mono bold", "center")
        )
        if crossing:
            ends = (_BUS - 60, middle - 9), (_BUS + 60, middle - 9)
            sketch.arrow(ends[1 - target], ends[target], TONES[target], 3)
        if chip is not None:
            left = chip + _CELL / 2 - 45
            sketch.items = [
                item
                for item in sketch.items
                if not (
                    isinstance(item, Words)
                    and item.align == "center"
                    and abs(item.y - middle) < 24
                    and _covers(item, left, 90)
                )
            ]
            sketch.add(Box(left, middle - 7, 90, 28, TONES[target], radius=14))
            sketch.add(Words(left + 45, middle + 7, format_bytes(move.nbytes), 14, "bg", "bold", "center"))


def _covers(words: Words, left: float, width: float) -> bool:
    """Words are drawn over all shapes, so those under a travelling copy are left out."""
    return abs(words.x - left - width / 2) < (width + width_of(words.text, words.size, words.face)) / 2


def _cell(sketch: Sketch, lane: Lane, cell: Cell, side: int, x: float, top: float, used: bool) -> None:
    box, ink = cell_box(cell, side, x, top, _CELL, _ROW - 8)
    sketch.add(box._replace(style="thick") if used and not box.style else box)
    state, count = cell.state + ", adopted" * cell.adopted, math.prod(lane.shape)
    if cell.values is None or not count:
        sketch.add(Words(x + _CELL / 2, top + 24, state, 13, ink, align="center"))
        return
    texts = _values(cell.values, count, _CELL - 16)
    sketch.add(Words(x + 8, top + 11, state, 11, ink, "bold"))
    if texts[-1] == "…":
        sketch.add(
            Words(x + _CELL - 8, top + 11, f"{len(texts) - 1} of {count:,}", 11, "muted", align="right")
        )
    for index, value in enumerate(texts):
        centre = x + 8 + (_CELL - 16) * (index + 0.5) / len(texts)
        sketch.add(
            Words(
                centre, top + 31, value, 15, "text" if cell.state == "current" else "muted", "mono", "center"
            )
        )
