"""What a solver has seen so far, for plots and for looking back."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from caffeviz.util.text import counted

TOTAL_LOSS = "total loss"  # The test output that test_compute_loss adds.

Outputs = dict[str, float | np.ndarray]
Listener = Callable[["History", bool], object]


class TestResult(NamedTuple):
    """The mean of each output of test net number ``net``, after ``iteration`` updates."""

    iteration: int
    net: int
    outputs: Outputs


class Subscription:
    def __init__(self, listeners: dict[object, Listener], listener: Listener) -> None:
        self._listeners, self._key = listeners, object()
        listeners[self._key] = listener

    def remove(self) -> None:
        self._listeners.pop(self._key, None)


@dataclass(repr=False)
class History:
    """One entry an iteration in each of the first three lists; the loss is the one before the update.

    ``kinds`` says which outputs, by test net and name, are a "loss" or an "accuracy". Read from a log, a
    learning rate that it does not give is NaN, and ``unread_lines`` numbers the lines that look like results but
    could not be read. ``ends_in_result`` says that the last of those has no line end.
    """

    iterations: list[int] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)
    learning_rates: list[float] = field(default_factory=list)
    tests: list[TestResult] = field(default_factory=list)
    name: str = field(default="", compare=False)  # The net's.
    max_iter: int = field(default=0, compare=False)
    kinds: dict[tuple[int, str], str] = field(default_factory=dict, compare=False)
    unread_lines: list[int] = field(default_factory=list, compare=False)
    ends_in_result: bool = field(default=False, compare=False)
    _listeners: dict[object, Listener] = field(default_factory=dict, compare=False)

    def subscribe(self, listener: Listener) -> Subscription:
        """Call ``listener(history, done)`` after each iteration and test, with ``done`` when a run ends."""
        return Subscription(self._listeners, listener)

    def notify(self, done: bool) -> None:
        for listener in list(self._listeners.values()):
            listener(self, done)

    def add(self, iteration: int, loss: float, learning_rate: float) -> None:
        self.iterations.append(iteration)
        self.losses.append(loss)
        self.learning_rates.append(learning_rate)

    def rewind(self, iteration: int) -> None:
        """Forget what came after a restored snapshot."""
        keep = bisect_left(self.iterations, iteration)
        del self.iterations[keep:], self.losses[keep:], self.learning_rates[keep:]
        self.tests[:] = [test for test in self.tests if test.iteration < iteration]

    def unread_note(self) -> str:
        lines = self.unread_lines
        numbers = ", ".join(map(str, lines[:5])) + (", ..." if len(lines) > 5 else "")
        note = f"Left out {counted(len(lines), 'line')} of results, cut short or not understood (line {numbers})."
        return note + " The file's last line has no line end; if it is whole, add one." * self.ends_in_result

    def __repr__(self) -> str:
        unread = f", {counted(len(self.unread_lines), 'line')} not understood" if self.unread_lines else ""
        return f"<History: {len(self.iterations)} iterations, {len(self.tests)} tests{unread}>"
