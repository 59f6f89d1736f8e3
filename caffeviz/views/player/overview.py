"""The picture of a whole trace: one line for each step, with the two lanes of the memory that it uses."""

from itertools import groupby, islice

from caffeviz.text import counted, format_bytes
from caffeviz.trace.trace import HOW_TO_RECORD
from caffeviz.views.player import text
from caffeviz.views.player.sketch import Box, Sketch, Words, fitted, wrapped
from caffeviz.views.player.story import Cell, Story

WIDTH, MARGIN = 800, 16
TONES = ("host", "device")
_ROW, _CELL, _GAP, _HOST = 24, 84, 92, 400


def cell_box(cell: Cell, side: int, x: float, y: float, width: float, height: float) -> tuple[Box, str]:
    """Solid, hatched or dashed, and the colour of the words in it."""
    if cell.state == "current":
        return Box(x, y, width, height, f"{TONES[side]}-soft", TONES[side]), TONES[side]
    style = "dashed" if cell.state in ("absent", "released") else "hatched"
    return Box(x, y, width, height, "", "line-strong", style), "muted"


def _step(sketch: Sketch, story: Story, step: int, y: int, predict: bool) -> None:
    move, layer = story.move(step), story.site(step)[3]
    lanes = (_HOST, _HOST + _CELL + _GAP)
    has_lane = bool(move.touches) and move.kind != "call" and not predict
    room = _HOST - 90 if has_lane or move.way else WIDTH - 100
    title = fitted(f"{layer}: " * bool(layer) + move.title, room, 12, "mono")
    sketch.add(Words(78, y, title, 12, face="mono"))
    if has_lane:
        lane = story.lane(move.touches[0].row, step)
        for side, (x, cell) in enumerate(zip(lanes, lane.cells, strict=True)):
            box, ink = cell_box(cell, side, x, y - 9, _CELL, 18)
            sketch.add(box, Words(x + _CELL / 2, y, cell.state, 11, ink, align="center"))
        sketch.add(
            Words(lanes[1] + _CELL + 14, y, "" if lane.head is None else str(lane.head), 11, face="mono")
        )
    if move.way and not predict:
        _copy(sketch, move.way, move.nbytes, _HOST + _CELL, y)


def _copy(sketch: Sketch, way: str, nbytes: int, x: int, y: int) -> None:
    tone, crosses = TONES[way[2] == "d"], way[0] != way[2]
    label = format_bytes(nbytes) + f" {way}" * (not crosses)
    sketch.add(Words(x + _GAP / 2, y - 4 * crosses, label, 11, tone, "bold", "center"))
    if crosses:
        ends = [(x + 6, y + 5), (x + _GAP - 6, y + 5)]
        sketch.arrow(ends[way == "d2h"], ends[way == "h2d"], tone, 1.5)


def _layer(sketch: Sketch, story: Story, steps: list[int], y: int, predict: bool) -> None:
    moves = list(map(story.move, steps))
    work = (
        f"{counted(len(moves), 'step')}, {counted(sum(move.kind == 'call' for move in moves), 'math call')}"
    )
    name = " ".join(story.site(steps[0])[3:]).strip() or moves[0].title
    sketch.add(Words(78, y, fitted(name, 170, 12, "bold"), 12, face="bold"))
    sketch.add(Words(256, y, work, 11, "muted"))
    for way, x in (("h2d", _HOST + _CELL), ("d2h", _HOST + _CELL + _GAP)):
        if not predict and (nbytes := sum(move.nbytes for move in moves if move.way == way)):
            _copy(sketch, way, nbytes, x, y)


def _lines(story: Story, steps: list[int]) -> list[list[int]]:
    """The steps of each line: one, or all of a layer's where they are too many to list."""
    long = len(steps) > text.MAX_STEPS
    runs = groupby(steps, lambda step: story.site(step)[3:] if long and story.site(step)[3] else step)
    return [list(run) for _, run in islice(runs, text.MAX_STEPS)]


def overview(story: Story, title: str, steps: list[int], predict: bool) -> Sketch:
    """``steps`` are those that the reader chose; the first few are drawn."""
    sketch, y = Sketch(WIDTH), 22
    detail = f"{counted(story.last, 'step')} to predict" if predict else text.headline(story)
    sketch.add(Words(MARGIN, y, fitted(f"{title}: {detail}", _HOST - 20, 14, "bold"), 14, face="bold"))
    lines = _lines(story, steps)
    layered = any(line[1:] for line in lines)
    if layered and not predict:
        for side, x in enumerate((_HOST + _CELL + _GAP, _HOST + _CELL)):
            sketch.add(Words(x + _GAP / 2, y, f"To {TONES[side]}", 12, TONES[side], "bold", "center"))
    elif steps and not predict:
        for side, x in enumerate((_HOST, _HOST + _CELL + _GAP)):
            sketch.add(Words(x + _CELL / 2, y, TONES[side].title(), 12, TONES[side], "bold", "center"))
        sketch.add(Words(_HOST + 2 * _CELL + _GAP + 14, y, "Head", 12, "muted", "bold"))
    flagged = set(story.steps_of([at for finding in story.findings for at in finding.events]).tolist())
    for line in lines:
        y += _ROW
        if not predict and flagged.intersection(line):
            sketch.add(Box(MARGIN - 6, y - 7, WIDTH - 2 * MARGIN + 12, _ROW - 2, "warn-soft"))
            sketch.add(Words(WIDTH - MARGIN, y + 4, "⚠", 14, "warn", align="right"))
        sketch.add(Words(MARGIN, y + 4, f"line {story.site(line[0])[1]}", 11, "muted"))
        if layered:
            _layer(sketch, story, line, y + 4, predict)
        else:
            _step(sketch, story, line[0], y + 4, predict)
    more = len(steps) - sum(map(len, lines))
    notes = [f"… and {counted(more, 'more step')}."] * (more > 0) + [HOW_TO_RECORD] * (not story.last)
    y += 14
    for note in notes + ([] if predict else text.remarks(story)):
        for part in wrapped(note, WIDTH - 2 * MARGIN, 12, 3):
            y += 17
            sketch.add(Words(MARGIN, y, part, 12, "warn" if note.startswith("line ") else "muted"))
    sketch.height = y + 16
    return sketch
