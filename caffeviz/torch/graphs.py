"""Which lines' autograd graphs outlive their round, as with ``total += loss`` or ``losses.append(loss)``.

Those graphs are in the host's memory, so no buffer shows them. Instead the node of each single number, such as
a loss, gets a token, which lives as long as that node does. A round ends with a backward pass.
"""

from __future__ import annotations

import sys
from collections import defaultdict
from types import FrameType
from typing import Any
from weakref import WeakValueDictionary

import torch

from caffeviz.trace.sites import author_of

_MOST_ROUNDS = 2  # A program may well hold its last loss and its best one.
Place = tuple[tuple[str, int], ...]


class _Token:
    pass


class _Results:
    """Those of one place."""

    def __init__(self) -> None:
        self.tokens: WeakValueDictionary[int, _Token] = WeakValueDictionary()  # By round.
        self.round = self.oldest = -1
        self.pile_up = False  # Several earlier rounds have their graphs, and the oldest has stayed.


def _place() -> Place:
    """The user's line and those that called it, as one function may make the losses of several models."""
    lines = []
    frame: FrameType | None = sys._getframe()
    while frame:
        if author_of[frame.f_code.co_filename] == "user":
            lines.append((frame.f_code.co_filename, frame.f_lineno))
        frame = frame.f_back
    return tuple(lines)


class Graphs:
    def __init__(self) -> None:
        self._round = 0
        self._results: dict[Place, _Results] = defaultdict(_Results)
        self._suspects: set[str] = set()  # Only calls with these names need their place looked up beforehand.

    def end_round(self) -> None:
        self._round += 1

    def are_kept(self, call: str) -> bool:
        """Whether the graphs of this call's results pile up."""
        return call in self._suspects and self._here().pile_up

    def follow(self, call: str, result: Any) -> None:
        if isinstance(result, torch.Tensor) and not result.dim() and result.grad_fn:
            node: Any = result.grad_fn
            tokens = self._here().tokens
            node.metadata["caffeviz"] = tokens.setdefault(self._round, _Token())
            if len(tokens) > _MOST_ROUNDS:
                self._suspects.add(call)

    def _here(self) -> _Results:
        results = self._results[_place()]
        if results.round != self._round:
            oldest = next(iter(results.tokens), self._round)
            results.pile_up = len(results.tokens) > _MOST_ROUNDS and oldest == results.oldest
            results.round, results.oldest = self._round, oldest
        return results
