"""What some of a trace's events cost, by running the model with and without them."""

import dataclasses
from collections.abc import Collection, Sequence
from typing import Any

from caffeviz.analysis.schedule import modelled_seconds
from caffeviz.trace.events import Copy, Event

_MOST_MODELLED = 10_000  # A longer trace is priced by so many events, from the first in question on.


class Prices:
    """Events are given by their indices, and all prices are seconds on one card."""

    def __init__(self, events: Sequence[Event], card: str) -> None:
        self._events, self._card = events, card
        self._as_recorded: dict[range, float] = {}

    def of_events(self, indices: Collection[int]) -> float:
        """How long they take by themselves."""
        some = sorted(indices)[:_MOST_MODELLED]
        return modelled_seconds([self._events[at] for at in some], self._card) * len(indices) / len(some)

    def saved_without(self, indices: Collection[int]) -> float:
        part, scale = self._part(indices)
        rest = [self._events[at] for at in part if at not in indices]
        return max(0.0, self._recorded(part) - modelled_seconds(rest, self._card)) * scale

    def of_waits(self, reads: Collection[int], every: Collection[int]) -> tuple[float, float]:
        """The time that some of the reads add by holding the host, and its share of the run.

        The other reads are taken not to wait, or two in a row would hide each other. Moving the bytes is left out.
        """
        part, scale = self._part(reads)

        def seconds(waiting: Collection[int]) -> float:
            events = self._events
            edited = [_emptied(events[at], at in waiting) if at in every else events[at] for at in part]
            return modelled_seconds(edited, self._card)

        added = max(0.0, seconds(reads) - seconds(()))
        return added * scale, added / self._recorded(part)

    def _part(self, indices: Collection[int]) -> tuple[range, float]:
        """The events to model, and how many times as many of those in question the whole trace has."""
        start = 0 if len(self._events) <= _MOST_MODELLED else min(indices)
        part = range(start, min(start + _MOST_MODELLED, len(self._events)))
        return part, len(indices) / sum(at in part for at in indices)

    def _recorded(self, part: range) -> float:
        if part not in self._as_recorded:
            self._as_recorded[part] = modelled_seconds(self._events[part.start : part.stop], self._card)
        return self._as_recorded[part]


def _emptied(read: Any, blocking: bool) -> Event:
    changes = {"pinned": True, "nbytes": 0} if isinstance(read, Copy) else {}
    return dataclasses.replace(read, blocking=blocking, **changes)
