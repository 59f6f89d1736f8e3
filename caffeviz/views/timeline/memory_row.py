"""The memory row: the bytes held at each moment, in stacked bands. Two timelines share the bands and the scale."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from caffeviz.analysis.memory import OLDER, Held
from caffeviz.analysis.memory_usage import Usage
from caffeviz.analysis.timeline import Timeline
from caffeviz.trace.events import PLACE
from caffeviz.util.text import clip, format_bytes

# From the bottom up, so that what comes and goes lies on what stays.
_ROLES = {
    "parameter": "series-4",
    "optimizer": "series-2",
    "gradient": "series-3",
    "other": "series-5",
    "activation": "series-1",
}
_LINE_COLOURS = ("series-1", "series-0", "series-2", "series-3", "series-4")
_OTHER_LINES = "other lines"
_NEAR = 0.5  # From this share of the card's capacity on, the capacity is drawn.


def memory_rows(timelines: Sequence[Timeline]) -> tuple[list[dict[str, str]], list[dict[str, Any] | None]]:
    """The key to the bands, and each timeline's row if it has one."""
    usages = [line.memory for line in timelines if line.memory]
    colours, band_of = _bands(usages)
    most = max([usage.peak.nbytes for usage in usages], default=0)
    near = {usage.capacity for usage in usages if usage.capacity and most >= _NEAR * usage.capacity}
    rows: list[dict[str, Any] | None] = []
    for line in timelines:
        if not (usage := line.memory):
            rows.append(None)
            continue
        limit = usage.capacity if usage.capacity in near else None
        capacity = limit and {"nbytes": limit, "label": f"{line.card}: {format_bytes(limit)}"}
        rows.append(_pack(usage, colours, band_of) | {"scale": max([most, *near]), "capacity": capacity})
    return [{"label": clip(name, 36), "colour": colour} for name, colour in colours.items()], rows


def _bands(usages: list[Usage]) -> tuple[dict[str, str], Callable[[Held], str]]:
    """Each band's name and colour from the bottom up, and the band of a buffer: its role, or else its line."""
    roles = {each.role for usage in usages for each in usage.buffers}
    if roles - {"other"}:
        return {role: colour for role, colour in _ROLES.items() if role in roles}, lambda each: each.role

    # The lines that make up the peaks get a colour first.
    places = {each.origin: each for usage in usages for each in usage.buffers}
    line_of = {origin: each.made.removeprefix(f"{origin.file} ") for origin, each in places.items()}
    weights = dict.fromkeys(line_of.values(), 0.0)
    for usage in usages:
        for each in usage.peak.held:
            weights[line_of[each.origin]] += each.nbytes / usage.peak.nbytes
    lines = sorted((line for line in weights if line != OLDER), key=lambda line: -weights[line])
    chosen = dict(zip(lines, _LINE_COLOURS, strict=False))
    colours = {OLDER: "line-strong"} if OLDER in weights else {}
    colours |= {line: chosen[line] for line in weights if line in chosen}
    if len(lines) > len(chosen):
        colours[_OTHER_LINES] = "series-5"
    band_at = {origin: line if line in colours else _OTHER_LINES for origin, line in line_of.items()}
    return colours, lambda each: band_at[each.origin]


def _place(buffer: Held) -> str:
    """Its line in a word, and its layer unless its name gives that away."""
    if not buffer.line:
        return "older" if buffer.first < 0 else "outside"
    layer = buffer.origin.layer
    return f"line {buffer.line}" if buffer.name.startswith(layer) else f"{layer}, line {buffer.line}"


def _pack(usage: Usage, colours: dict[str, str], band_of: Callable[[Held], str]) -> dict[str, Any]:
    """A moment lasts from one allocation or release to the next. A buffer is held from ``made`` until ``gone``."""
    numbers: dict[tuple[Any, ...], int] = {}
    kinds: list[dict[str, Any]] = []
    kind_of, bands = [], list(colours)
    for each in usage.buffers:
        # Buffers that differ only in their times share a kind.
        kind_of.append(numbers.setdefault(each[:4], len(kinds)))
        if len(numbers) > len(kinds):
            band = bands.index(band_of(each))
            words = {"name": clip(each.name, 40), "where": each.made, "place": _place(each)}
            kinds.append(words | {"nbytes": each.nbytes, "band": band})

    times, changed, gains = usage.changes()
    moments = np.empty((2, len(usage.buffers)), np.int32)
    moments[(gains < 0).astype(int), changed] = np.arange(len(changed))
    band_changed = np.array([kind["band"] for kind in kinds])[kind_of][changed]
    tops = [(gains * (band_changed <= band)).cumsum().astype(np.float32) for band in range(len(bands))]
    return {
        "title": f"{PLACE[usage.side]} memory",
        "peak": {"moment": int(gains.cumsum().argmax()), "label": f"peak {usage.peak.size}"},
        "time": times,
        "tops": tops,
        "colours": list(colours.values()),
        "kinds": kinds,
        "kind": np.array(kind_of, np.int32),
        "made": moments[0],
        "gone": moments[1],
    }
