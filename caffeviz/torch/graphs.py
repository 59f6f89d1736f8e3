"""Which lines' autograd graphs outlive their round, as with ``total += loss`` or ``losses.append(loss)``.

Those graphs are in the host's memory, so no buffer shows them. Instead the node of each single number, such as
a loss, gets a token, which lives as long as that node does. A round ends with a backward pass.
"""

from __future__ import annotations

import sys
from collections import defaultdict
from types import CodeType, FrameType
from typing import Any
from weakref import WeakValueDictionary

import torch

from caffeviz.trace.sites import author_of

_MOST_ROUNDS = 2  # A program may well hold its last loss and its best one.
Place = tuple[tuple[CodeType, int], ...]


class _Token:
    pass


def _place() -> Place:
    """The user's line and those that called it, as one function may make the losses of several models."""
    lines = []
    frame: FrameType | None = sys._getframe()
    while frame:
        if author_of[frame.f_code.co_filename] == "user":
            lines.append((frame.f_code, frame.f_lineno))
        frame = frame.f_back
    return tuple(lines)


class Graphs:
    def __init__(self) -> None:
        self._round = 0
        self._tokens: dict[Place, WeakValueDictionary[int, _Token]] = defaultdict(WeakValueDictionary)
        self._suspects: set[str] = set()  # Only calls with these names need their place looked up beforehand.

    def end_round(self) -> None:
        self._round += 1

    def are_kept(self, call: str) -> bool:
        """Whether what this call made in several earlier rounds still has its graph."""
        if call not in self._suspects:
            return False
        tokens = self._tokens.get(_place(), ())
        return len(tokens) - (self._round in tokens) > _MOST_ROUNDS

    def follow(self, call: str, result: Any) -> None:
        if isinstance(result, torch.Tensor) and not result.dim() and result.grad_fn:
            tokens = self._tokens[_place()]
            node: Any = result.grad_fn
            node.metadata["caffeviz"] = tokens.setdefault(self._round, _Token())
            if len(tokens) > _MOST_ROUNDS:
                self._suspects.add(call)
