"""Choosing what the still picture and the film show."""

from collections.abc import Iterable

import numpy as np

from caffeviz.views.drawing import Drawing
from caffeviz.views.player.frame import Frames
from caffeviz.views.player.overview import overview
from caffeviz.views.player.steps import CROSSING, Steps

Pane = tuple[Steps, str, int]  # With its title and its step.
MAX_FILM_STEPS = 60
_FLIGHT = (0.15, 0.35, 0.55, 0.75, 0.92)  # How far a copy has come in the frames that show it travel.
_THINKING_MS = 4000


def _chosen_steps(steps: Steps, blobs: list[str]) -> list[int]:
    chosen = [
        not blobs or any(steps.names[t.row // 2] in blobs for t in each.touches) for each in steps.operations
    ]
    return (1 + np.flatnonzero(np.array(chosen)[steps.operation_of[1:]])).tolist()


def _joined(drawings: Iterable[Drawing], across: bool) -> Drawing:
    whole = Drawing(0)
    for drawing in drawings:
        whole.paste(drawing, *((whole.width, 0) if across else (0, whole.height)))
    return whole


def _still(steps: Steps, title: str, step: int, blobs: list[str], predict: bool) -> Drawing:
    chosen = _chosen_steps(steps, blobs)
    if not step and (steps.last or not steps.names):
        return overview(steps, title, chosen, predict)
    following = next((each for each in chosen if each > step), 0)
    asking = predict and steps.operation(following).kind == "access"
    shown = following if asking else step
    return Frames(steps, title, chosen, [shown], blobs, predict).frame(shown, asking=asking)


def still(panes: list[Pane], blobs: list[str], predict: bool) -> Drawing:
    """The step that each pane is at, or the question that follows it; before the first, an overview."""
    return _joined((_still(*pane, blobs, predict) for pane in panes), across=False)


def film(panes: list[Pane], blobs: list[str], predict: bool) -> list[tuple[Drawing, int]]:
    """Frames and their milliseconds, from each pane's step on; from the start if that is its last."""
    reels = []
    for steps, title, first in panes:
        chosen = _chosen_steps(steps, blobs)
        rest = [step for step in chosen if step >= first] if first < steps.last else chosen
        shown = rest[:MAX_FILM_STEPS] or [0]
        reels.append((Frames(steps, title, chosen, shown, blobs, predict), shown))
    film = []
    for index in range(max(len(shown) for _, shown in reels)):
        now = {frames: shown[min(index, len(shown) - 1)] for frames, shown in reels}
        new = {frames: frames.steps.operation(shown[index]) for frames, shown in reels if index < len(shown)}
        asking = [frames for frames in new if predict and new[frames].kind == "access"]
        copying = [frames for frames in new if new[frames].way in CROSSING]
        if asking:
            film.append(([f.frame(step, asking=f in asking) for f, step in now.items()], _THINKING_MS))
        for flight in _FLIGHT if copying else ():
            film.append(
                ([f.frame(step, flight=flight if f in copying else 1) for f, step in now.items()], 100)
            )
        reading = 1000 + 14 * max(frames.letters(now[frames]) for frames in new)
        film.append(([f.frame(step) for f, step in now.items()], reading // 10 * 10))
    return [(_joined(drawings, across=True), milliseconds) for drawings, milliseconds in film]
