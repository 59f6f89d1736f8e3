"""The modelled time while a program runs, and which of its device work the host knows to be done.

A program needs this at once, for ``Event.elapsed_time``. A recording's timeline is worked out afterwards, from
the same prices.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from caffeviz.analysis.cards import CALL_SECONDS


class Point(NamedTuple):
    """A place in a stream's work."""

    time: float
    after: dict[int, int]  # By stream, how many of its commands come before this point.


def _merge(into: dict[int, int], more: dict[int, int]) -> None:
    for stream, count in more.items():
        into[stream] = max(count, into.get(stream, 0))


class Clock:
    def __init__(self) -> None:
        self.now = 0.0  # The host's.
        self._done: dict[int, int] = {}  # What the host has waited for.
        self._after: dict[int, dict[int, int]] = defaultdict(dict)  # What each stream's next command follows,
        self._ready: dict[int, float] = defaultdict(float)  # and when that is over.
        self._free: dict[str, float] = defaultdict(float)  # When each engine is.

    def launch(self, engine: str, seconds: float, stream: int) -> None:
        self.now += CALL_SECONDS
        self._ready[stream] = self._free[engine] = (
            max(self.now, self._ready[stream], self._free[engine]) + seconds
        )
        after = self._after[stream]
        after[stream] = after.get(stream, 0) + 1

    def point(self, stream: int) -> Point:
        """The end of all that the stream has been given."""
        return Point(max(self.now, self._ready[stream]), dict(self._after[stream]))

    def hold(self, stream: int, point: Point) -> None:
        """The stream's later commands wait for that point. The host does not."""
        self._ready[stream] = max(self._ready[stream], point.time)
        _merge(self._after[stream], point.after)

    def wait_for(self, point: Point) -> None:
        self.now = max(self.now, point.time)
        _merge(self._done, point.after)

    def wait_for_all(self) -> None:
        for stream in list(self._after):
            self.wait_for(self.point(stream))

    def is_awaited(self, point: Point) -> bool:
        """Whether the host can be sure that the device has got there."""
        return all(count <= self._done.get(stream, 0) for stream, count in point.after.items())

    def is_past(self, point: Point) -> bool:
        """Whether the modelled device has got there."""
        return point.time <= self.now
