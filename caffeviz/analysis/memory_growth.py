"""Loops that leave more of the device's memory held after every round."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, TypeVar

from caffeviz.analysis.hits import Hit
from caffeviz.analysis.memory import Held, held_in, peak_among
from caffeviz.trace.events import Copy, Event, Free, Operand, Site, Work
from caffeviz.trace.words import word
from caffeviz.util.text import counted

if TYPE_CHECKING:
    from caffeviz.trace.trace import Trace

T = TypeVar("T")

# Each third of a loop must leave something, which a cache or a queue that fills does not.
_ROUNDS = 3
_LEAST_BYTES, _LEAST_SHARE = 1_000_000, 0.1  # The share is of the peak. Less does not matter.
_FAIR_PART = 0.1
_MODEL_STATE = ("parameter", "gradient", "optimizer")
_ADVICE = "If later rounds need only a number or a sum of these, keep that and let the arrays go"
_ADVICE_ON_COPIES = (
    "An array is kept until its asynchronous copy has been waited for. "
    "Reuse a few arrays, or wait for the stream within the loop"
)


def growing_hits(trace: Trace) -> Iterator[Hit]:
    """A hit for each buffer that is left over. The lines of one loop make one finding, at the one that leaves most."""
    held = held_in(trace, "gpu")
    peak = peak_among(list(held.values()), "gpu").nbytes
    if peak < _LEAST_BYTES:
        return
    least, uses = max(_LEAST_BYTES, _LEAST_SHARE * peak), _last_full_uses(trace, held)
    piles = sorted(_piles(trace, held, uses), key=lambda pile: held[pile[0]].first)
    for loop in _overlapping(piles, lambda pile: (held[pile[0]].first, held[pile[-1]].first)):
        keys = sorted((key for pile in loop for key in pile), key=lambda key: held[key].first)
        lines: Counter[tuple[str, int]] = Counter()
        for key in keys:
            lines[trace.events[held[key].first].site[:2]] += held[key].nbytes
        if lines.total() < least:
            continue
        worst = max(lines, key=lines.__getitem__)
        others = f", with {counted(len(lines) - 1, 'other line')}," if len(lines) > 1 else ""
        problem = f"This line{others} leaves more of the device's memory held after every round of a loop"
        fix = _advice(trace, keys[0], trace.events[uses.get(keys[0], held[keys[0]].first)], worst[1])
        for key in sorted(keys, key=lambda key: trace.events[held[key].first].site[:2] != worst):
            at = held[key].first
            yield Hit("growing_memory", at, trace.events[at].label, held[key].nbytes, problem, fix, (), worst)


def _last_full_uses(trace: Trace, held: dict[int, Held]) -> dict[int, int]:
    """By buffer, the last event that uses a fair part of it. A kept ``y[0]`` holds all of ``y`` for one value."""
    return {
        operand.buffer: index
        for index, event in enumerate(trace.events)
        if isinstance(event, Work)
        for operand in event.operands
        if operand.buffer in held and operand.nbytes >= _FAIR_PART * held[operand.buffer].nbytes
    }


def _advice(trace: Trace, key: int, last_use: Event, line: int) -> str:
    """In the words of the framework that holds this buffer."""
    is_in_flight = type(last_use) is Copy and last_use.crosses and not last_use.blocking
    neutral = _ADVICE_ON_COPIES if is_in_flight else _ADVICE
    operand = Operand("", "gpu", 0, False, False, key, 0, 0)
    return word(trace, [operand], "advice.growing_memory", neutral, line=line)


def _piles(trace: Trace, held: dict[int, Held], uses: dict[int, int]) -> Iterator[list[int]]:
    """For each run of a loop and each place in it, the buffers that it leaves, if it leaves some in every round."""
    rounds, on_host = _rounds(trace.events), held_in(trace, "cpu")
    filled = {memory: each.first for key, each in on_host.items() if (memory := trace.buffers[key].memory)}
    for keys in _by_place(trace, held):
        for run in _overlapping(keys, lambda key: (held[key].first, held[key].last)):
            start, end = held[run[0]].first, held[run[-1]].first
            left = {
                place: key
                for place, key in enumerate(run)
                # A blob that was there before the loop only gets its other side, once.
                if held[key].last > end and filled.get(trace.buffers[key].memory, end) > start
            }
            pile = list(left.values())
            if len({rounds[held[key].first] for key in pile}) < _ROUNDS:
                continue
            is_steady = len({place * _ROUNDS // len(run) for place in left}) == _ROUNDS
            # What is used after the loop was kept on purpose, as activations are for the backward pass.
            early = pile[: len(pile) // 2]
            if is_steady and 2 * sum(uses.get(key, 0) > end for key in early) < len(early):
                yield pile


def _by_place(trace: Trace, held: dict[int, Held]) -> Iterable[list[int]]:
    """The buffers of each expression on each line, in order. Arrays, unlike blobs, are named after those."""
    places: dict[tuple[Site, str], list[int]] = defaultdict(list)
    for key, each in held.items():
        if each.line and each.role not in _MODEL_STATE:
            buffer = trace.buffers[key]
            places[trace.events[each.first].site, "" if buffer.memory else buffer.name].append(key)
    return places.values()


def _rounds(events: list[Event]) -> list[int]:
    """A number for each event. One pass through a model's layers shares a number, whatever loops it has inside."""
    rounds, opening, previous = [0], None, None
    for event in events:
        if type(event) is Free:
            rounds.append(rounds[-1])
            continue
        opening = (opening or event.site) if event.pass_name else None
        rounds.append(rounds[-1] + (opening is None or event.site == opening != previous))
        previous = event.site
    return rounds[1:]


def _overlapping(items: Iterable[T], extent: Callable[[T], tuple[int, int]]) -> list[list[T]]:
    """Cut items, which are in order of their starts, wherever all before have ended."""
    groups: list[list[T]] = []
    reached = -1
    for item in items:
        start, end = extent(item)
        if start > reached:
            groups.append([])
        groups[-1].append(item)
        reached = max(reached, end)
    return groups
