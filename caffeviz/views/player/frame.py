"""The picture of one step: its code, its caption and its lanes."""

import math
import textwrap

import numpy as np

from caffeviz.util.text import format_bytes, shape_text
from caffeviz.views.drawing import Box, Drawing, Lettering, fitted, one_line, wrapped
from caffeviz.views.fonts import width_of
from caffeviz.views.player.overview import MARGIN, TONES, WIDTH, cell_box
from caffeviz.views.player.steps import CROSSING, MAX_LANES, Cell, Lane, Steps
from caffeviz.views.player.text import copies_text, verdict

QUESTION = "Will it copy, which way, and what is the new head?"
_MAX_LINES, _LETTERS, _LINE, _LANE, _CELL = 8, 90, 19, 56, 290
_RIGHT, _MIDDLE, _ROOM = WIDTH - MARGIN, WIDTH / 2, WIDTH - 2 * MARGIN
_SIDES = (MARGIN, _RIGHT - _CELL)
_BETWEEN = _ROOM - 2 * _CELL - 12


class Frames:
    """Draws pictures of one size, with room for what the ``shown`` steps need. ``predict`` hides findings."""

    def __init__(
        self, steps: Steps, title: str, chosen: list[int], shown: list[int], blobs: list[str], predict: bool
    ) -> None:
        self.steps, self.title = steps, title
        self.chosen = np.array([0, *chosen])
        numbers = np.array(steps.operation_of)[self.chosen]
        crosses = np.array([operation.way in CROSSING for operation in steps.operations])[numbers]
        sizes = np.array([operation.nbytes for operation in steps.operations])[numbers]
        self.copies, self.copied = crosses.cumsum(), (sizes * crosses).cumsum()
        self.rows = [row for row in steps.used_rows if not blobs or steps.names[row // 2] in blobs]
        self.lines = max(len(self._listing(*site)) for site in {steps.site(step)[:2] for step in shown})
        self.warnings: dict[int, list[str]] = {}
        for finding in () if predict else steps.findings:
            lines = wrapped(f"⚠ {finding.kind}: {finding.message}", _ROOM, 13, 4)
            self.warnings |= dict.fromkeys(np.intersect1d(steps.of_finding(finding), shown).tolist(), lines)
        self.sentence_lines = max(len(self._sentence(step)) for step in shown)

    def letters(self, step: int) -> int:
        """How much there is to read."""
        return len(self.steps.operation(step).sentence) + sum(map(len, self.warnings.get(step, ())))

    def frame(self, step: int, *, flight: float = 1, asking: bool = False) -> Drawing:
        """``flight`` is how far the step's copy has come. ``asking`` shows the step before it is taken."""
        steps, drawing = self.steps, Drawing(WIDTH)
        known = step - 1 if asking or flight < 1 else step
        at = int(np.searchsorted(self.chosen, known, "right")) - 1
        place = f"step {step:,} of {steps.last:,}  ·  {copies_text(int(self.copies[at]), int(self.copied[at]))} so far"
        drawing.add(Lettering(MARGIN, 22, fitted(self.title, 300, 15, "bold"), 15, "text", "bold"))
        drawing.add(Lettering(_RIGHT, 22, place, 13, align="right"))
        y = self._caption(drawing, step, self._source(drawing, step, 42), asking)
        for side, x in enumerate(_SIDES if self.rows else ()):
            drawing.add(Lettering(x + 2, y, TONES[side].title(), 14, TONES[side], "bold"))
            if steps.is_counted[side]:
                held = format_bytes(steps.held[side, known])
                drawing.add(Lettering(x + _CELL, y, f"holds {held}", 12, align="right"))
        rows = self._rows(step)
        if len(rows) < len(self.rows):
            drawing.add(Lettering(_MIDDLE, y, f"{len(rows)} of {len(self.rows):,} lanes", 12, align="center"))
        lanes = {row: steps.lane(row, known) for row in rows}
        for index, row in enumerate(rows):
            self._lane(drawing, step, row, lanes, y + 14 + index * _LANE, 0 if asking else flight)
        drawing.height = y + 22 + len(rows) * _LANE
        return drawing

    def _rows(self, step: int) -> list[int]:
        """All rows if they fit, or else those used last."""
        earlier = self.chosen[self.chosen <= step][::-1][:500]
        recent = [touch.row for each in earlier for touch in self.steps.operation(each).touches]
        allowed = set(self.rows)
        idle = set(self.steps.scratch_rows) - {touch.row for touch in self.steps.operation(step).touches}
        ranked = dict.fromkeys(row for row in recent + self.rows[: MAX_LANES + len(idle)] if row in allowed)
        return sorted(sorted(ranked, key=idle.__contains__)[:MAX_LANES])

    def _listing(self, file: str, lit: int) -> list[tuple[int, str]]:
        """The page of a file's lines that holds the lit one. That is wrapped, where others are cut."""
        lines = sorted(self.steps.sources.get(file, {}).items())
        at = next((index for index, (number, _) in enumerate(lines) if number == lit), 0)
        first = max(0, min(at - at % _MAX_LINES, len(lines) - _MAX_LINES))
        listing = []
        for number, code in lines[first : first + _MAX_LINES]:
            code = one_line(code.expandtabs(4))
            parts = textwrap.wrap(code, _LETTERS, subsequent_indent=" " * 8) if number == lit else [code]
            listing += [(number, fitted(part, _ROOM - 52, 13, "mono")) for part in parts]
        return listing

    def _source(self, drawing: Drawing, step: int, top: int) -> int:
        file, line = self.steps.site(step)[:2]
        listing = self._listing(file, line)
        drawing.add(Box(MARGIN, top, _ROOM, self.lines * _LINE + 12, "panel", radius=5))
        for index, (number, code) in enumerate(listing):
            y, lit = top + 16 + index * _LINE, number == line
            if lit:
                drawing.add(Box(MARGIN, y - 10, _ROOM, _LINE, "accent-soft", "accent"))
            if not index or listing[index - 1][0] != number:
                drawing.add(Lettering(MARGIN + 34, y, str(number), 12, face="mono", align="right"))
            indent = width_of(" ", 13, "mono") * (len(code) - len(code.lstrip()))
            drawing.add(
                Lettering(MARGIN + 44 + indent, y, code.lstrip(), 13, "text" if lit else "muted", "mono")
            )
        return top + self.lines * _LINE + 34

    def _sentence(self, step: int) -> list[str]:
        operation = self.steps.operation(step)
        calls = f" {self.steps.framework}: {operation.calls}." if operation.calls else ""
        return wrapped(operation.sentence + calls, _ROOM, 15, 4)

    def _caption(self, drawing: Drawing, step: int, y: int, asking: bool) -> int:
        operation, layer = self.steps.operation(step), " ".join(self.steps.site(step)[3:]).strip()
        outcome = verdict(operation) if step and not asking else ""
        title = f"{layer}: {operation.title}" if layer else operation.title
        title = fitted(title, _ROOM - width_of(outcome, 14, "bold") - 20, 16, "mono bold")
        tone = TONES[operation.way.endswith("d")] if operation.way else "muted"
        drawing.add(Lettering(MARGIN, y, title, 16, "text", "mono bold"))
        drawing.add(Lettering(_RIGHT, y, outcome, 14, tone, "bold", "right"))
        for index, line in enumerate([QUESTION] if asking else self._sentence(step)):
            drawing.add(Lettering(MARGIN, y + 24 + 20 * index, line, 15, "text"))
        y += 26 + 20 * self.sentence_lines
        for index, line in enumerate(self.warnings.get(step, ())):
            drawing.add(Lettering(MARGIN, y + 17 * index, line, 13, "warn"))
        return y + 8 + 17 * max(map(len, self.warnings.values()), default=0)

    def _lane(
        self, drawing: Drawing, step: int, row: int, lanes: dict[int, Lane], top: int, flight: float
    ) -> None:
        operation, lane = self.steps.operation(step), lanes[row]
        used = [t.side for t in operation.touches if t.row == row and (t.reads or t.writes) and flight]
        for side, cell in enumerate(lane.cells):
            _cell(drawing, cell, math.prod(lane.shape), side, top, side in used)
        sharers = [each.name for each in lanes.values() if each.memory == lane.memory and each is not lane]
        head = "" if lane.head is None else lane.head.name
        drawing.add(_between(top + 8, lane.name, 13, "text", "mono bold"))
        drawing.add(_between(top + 24, head, 13, "text" if used else "muted", "mono"))
        if used and operation.way in CROSSING and row == operation.touches[-1].row:
            target = int(operation.way == "h2d")
            length = _BETWEEN if target else -_BETWEEN
            start = _MIDDLE - length / 2
            drawing.arrow((start, top + 41), (start + length * flight, top + 41), TONES[target], 4)
        else:
            detail = f"shares {sharers[0]}" if sharers else f"shape {shape_text(lane.shape)}"
            drawing.add(_between(top + 40, detail, 11, "accent" if sharers else "muted"))


def _between(y: int, text: str, size: int, colour: str, face: str = "") -> Lettering:
    return Lettering(_MIDDLE, y, fitted(text, _BETWEEN, size, face), size, colour, face, "center")


def _cell(drawing: Drawing, cell: Cell, count: int, side: int, top: int, used: bool) -> None:
    x = _SIDES[side]
    box, ink = cell_box(cell, side, x, top, _CELL, _LANE - 8)
    drawing.add(box._replace(style="thick") if used and not box.style else box)
    drawing.add(Lettering(x + 8, top + 11, ", ".join(filter(None, (cell.state, cell.note))), 12, ink, "bold"))
    if cell.values is None:
        return
    texts = [f"{value:.3g}" if isinstance(value, float) else str(value) for value in cell.values.tolist()]
    while width_of("  ".join(texts), 14, "mono") > _CELL - 16:
        texts.pop()
    if len(texts) < count:
        drawing.add(Lettering(x + _CELL - 8, top + 11, f"first {len(texts)} of {count:,}", 11, align="right"))
    x += (_CELL - int(width_of("  ".join(texts), 14, "mono"))) // 2
    for value in texts:
        drawing.add(Lettering(x, top + 32, value, 14, "text" if cell.state == "current" else "muted", "mono"))
        x += round(width_of(f"{value}  ", 14, "mono"))
