"""The picture of a whole trace: one line for each step, with both sides of the memory that it uses."""

from itertools import groupby, islice

from caffeviz.trace.trace import HOW_TO_RECORD
from caffeviz.util.text import counted, format_bytes
from caffeviz.views.drawing import Box, Drawing, Lettering, fitted, wrapped
from caffeviz.views.player import text
from caffeviz.views.player.steps import CROSSING, Cell, Steps

WIDTH, MARGIN = 800, 16
TONES = ("host", "device")
_ROW, _CELL, _GAP, _HOST = 24, 84, 92, 400
_SIDES = (_HOST, _HOST + _CELL + _GAP)
_HEAD = _SIDES[1] + _CELL + 14
_WAYS = (_HOST + _CELL, _HOST + _CELL + _GAP)  # Where a layer's copies of each CROSSING way are.


def cell_box(cell: Cell, side: int, x: float, y: float, width: float, height: float) -> tuple[Box, str]:
    """Solid, hatched or dashed, and the colour of the words in it."""
    if cell.state == "current":
        return Box(x, y, width, height, f"{TONES[side]}-soft", TONES[side], radius=5), TONES[side]
    style = "hatched" if cell.state in ("stale", "in flight") else "dashed"
    return Box(x, y, width, height, "", "line-strong", style, 5), "muted"


def _step(drawing: Drawing, steps: Steps, step: int, y: int, predict: bool) -> None:
    operation, layer = steps.operation(step), _scope(steps, step)
    has_lane = bool(operation.touches) and operation.kind != "call" and not predict
    room = _HOST - 90 if has_lane or operation.way else WIDTH - 100
    title = f"{layer}: {operation.title}" if layer else operation.title
    drawing.add(Lettering(78, y, fitted(title, room, 12, "mono"), 12, "text", "mono"))
    if has_lane:
        row = min((touch.row for touch in operation.touches), key=lambda row: row // 2 in steps.plain)
        lane = steps.lane(row, step)
        cells = dict(enumerate(lane.cells))
        if row // 2 in steps.headless:  # An array has one side, so a copy takes two.
            cells = {t.side: steps.lane(t.row, step).cells[t.side] for t in reversed(operation.touches)}
        for side, cell in cells.items():
            box, ink = cell_box(cell, side, _SIDES[side], y - 9, _CELL, 18)
            drawing.add(box, Lettering(_SIDES[side] + _CELL / 2, y, cell.state, 11, ink, align="center"))
        drawing.add(Lettering(_HEAD, y, "" if lane.head is None else lane.head.name, 11, "text", "mono"))
    if operation.way and not predict:
        _copy(drawing, operation.way, operation.nbytes, _HOST + _CELL, y)


def _copy(drawing: Drawing, way: str, nbytes: int, x: int, y: int) -> None:
    tone, size = TONES[way.endswith("d")], format_bytes(nbytes)
    if way in CROSSING:
        ends = [(x + 6, y + 5), (x + _GAP - 6, y + 5)]
        drawing.add(Lettering(x + _GAP / 2, y - 4, size, 11, tone, "bold", "center"))
        drawing.arrow(ends[way == "d2h"], ends[way == "h2d"], tone, 1.5)
    else:
        drawing.add(Lettering(x + _GAP / 2, y, f"{size} {way}", 11, tone, "bold", "center"))


def _layer(drawing: Drawing, steps: Steps, line: list[int], y: int, predict: bool) -> None:
    operations = list(map(steps.operation, line))
    calls = sum(operation.kind == "call" for operation in operations)
    name = _scope(steps, line[0]) or operations[0].title
    drawing.add(Lettering(78, y, fitted(name, 170, 12, "bold"), 12, "text", "bold"))
    math_calls = f", {counted(calls, 'math call')}" if steps.has_blobs else ""
    drawing.add(Lettering(256, y, counted(len(line), "step") + math_calls, 11))
    for way, x in zip(CROSSING, _WAYS, strict=True):
        if not predict and (nbytes := sum(each.nbytes for each in operations if each.way == way)):
            _copy(drawing, way, nbytes, x, y)


def _scope(steps: Steps, step: int) -> str:
    layer, pass_name = steps.site(step)[3:]
    return "test net" if pass_name == "test" else f"{layer} {pass_name}".strip()


def _lines(steps: Steps, chosen: list[int]) -> list[list[int]]:
    """The steps of each line: one, or all of a layer's where they are too many to list."""
    if len(chosen) <= text.MAX_STEPS:
        return [[step] for step in chosen]
    runs = groupby(chosen, lambda step: _scope(steps, step) or step)
    return [list(run) for _, run in islice(runs, text.MAX_STEPS)]


def overview(steps: Steps, title: str, chosen: list[int], predict: bool) -> Drawing:
    """The first few of the steps that the reader chose."""
    drawing, y = Drawing(WIDTH), 22
    detail = f"{counted(steps.last, 'step')} to predict" if predict else text.headline(steps)
    drawing.add(
        Lettering(MARGIN, y, fitted(f"{title}: {detail}", WIDTH - 2 * MARGIN, 14, "bold"), 14, "text", "bold")
    )
    lines = _lines(steps, chosen)
    layered = any(line[1:] for line in lines)
    if chosen and not predict:
        y += 20
        for side, tone in enumerate(TONES):
            x = _WAYS[1 - side] + _GAP / 2 if layered else _SIDES[side] + _CELL / 2
            drawing.add(
                Lettering(x, y, f"To {tone}" if layered else tone.title(), 12, tone, "bold", "center")
            )
        drawing.add(Lettering(_HEAD, y, "" if layered or not steps.has_blobs else "Head", 12, face="bold"))
    flagged = {step for finding in steps.findings for step in steps.of_finding(finding).tolist()}
    for line in lines:
        y += _ROW
        if not predict and flagged.intersection(line):
            drawing.add(Box(MARGIN - 6, y - 11, WIDTH - 2 * MARGIN + 12, _ROW - 2, "warn-soft", radius=5))
            drawing.add(Lettering(WIDTH - MARGIN, y, "⚠", 14, "warn", align="right"))
        drawing.add(Lettering(MARGIN, y, f"line {steps.site(line[0])[1]}", 11))
        if layered:
            _layer(drawing, steps, line, y, predict)
        else:
            _step(drawing, steps, line[0], y, predict)
    notes = [] if predict else text.remarks(steps)
    if more := len(chosen) - sum(map(len, lines)):
        notes.insert(0, f"… and {counted(more, 'more step')}.")
    y += 10
    for note in notes if steps.last else [HOW_TO_RECORD, *notes]:
        for part in wrapped(note, WIDTH - 2 * MARGIN, 12, 4):
            y += 17
            drawing.add(Lettering(MARGIN, y, part, 12, "warn" if note.startswith("line ") else "muted"))
    drawing.height = y + 16
    return drawing
