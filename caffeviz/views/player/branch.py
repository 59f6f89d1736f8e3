"""Which lines of ``syncedmem.py`` an accessor runs, found by running it on a scratch memory."""

import ast
import inspect
import sys
import textwrap
from collections.abc import Callable
from functools import cache
from types import FrameType
from typing import Any

from caffeviz import syncedmem
from caffeviz.device import Stream
from caffeviz.device.choice import using_device
from caffeviz.syncedmem import UNINITIALIZED, SyncedHead, SyncedMemory
from caffeviz.trace import paused
from caffeviz.trace.events import OTHER_SIDE, SIDES, Access

Line = tuple[int, str, bool]  # Its number, its text, and whether it ran.
_METHODS = {"read": "{}_data", "write": "mutable_{}_data", "adopt": "set_{}_data", "push": "async_{}_push"}
_DEPTH = 2  # The accessor, and what it calls itself.


def branch_key(access: Access, allocates: bool) -> str:
    """Such as ``"write gpu SYNCED False"``: all that decides which lines run."""
    return f"{access.action} {access.side} {access.old} {allocates}"


def _scratch_call(key: str) -> Callable[[], object]:
    """The accessor of a memory in that state, ready to run."""
    action, side, head_name, allocates = key.split()
    memory, other, head = SyncedMemory(1), SyncedMemory(1), SyncedHead[head_name]
    if head is not UNINITIALIZED:
        for each in SIDES:
            if each != side or allocates == "False":
                getattr(memory, f"{each}_data")()
    for each in SIDES:
        if head.is_current(each) and not head.is_current(OTHER_SIDE[each]):
            getattr(memory, f"mutable_{each}_data")()
    arguments = {"adopt": [getattr(other, f"mutable_{side}_data")()], "push": [Stream()]}.get(action, [])
    return lambda: getattr(memory, _METHODS[action].format(side))(*arguments)


def _lines_run(call: Callable[[], object]) -> dict[str, set[int]]:
    """By function of syncedmem.py, in order of entry."""
    ran: dict[str, set[int]] = {}
    stack: list[FrameType] = []

    def follow(frame: FrameType, event: str, _: object) -> Any:
        if event == "call":
            if frame.f_code.co_filename != syncedmem.__file__ or len(stack) == _DEPTH:
                return None
            stack.append(frame)
        elif event == "return":
            stack.pop()
        elif event == "line":
            ran.setdefault(frame.f_code.co_name, set()).add(frame.f_lineno)
        return follow

    debugger = sys.gettrace()
    sys.settrace(follow)
    try:
        call()
    finally:
        sys.settrace(debugger)
    return ran


@cache
def _source() -> tuple[list[str], dict[str, ast.FunctionDef]]:
    text = inspect.getsource(syncedmem)
    functions = {node.name: node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.FunctionDef)}
    return text.splitlines(), functions


@cache
def branch(key: str) -> list[Line]:
    """The accessor and the private methods that it calls, without their docstrings."""
    with paused(), using_device("simulated"):
        ran = _lines_run(_scratch_call(key))
    lines, functions = _source()
    listing: list[Line] = []
    for name, numbers_run in ran.items():
        function = functions[name]
        if listing and not name.startswith("_"):  # A property, which the recorder has asked for.
            continue
        body = function.body[bool(ast.get_docstring(function)) :]
        numbers = [function.lineno, *range(body[0].lineno, (function.end_lineno or 0) + 1)]
        texts = textwrap.dedent("\n".join(lines[number - 1] for number in numbers)).split("\n")
        for number, text in zip(numbers, texts, strict=True):
            entered = number == function.lineno or (text.strip() == "else:" and number + 1 in numbers_run)
            listing.append((number, text, entered or number in numbers_run))
    return listing
