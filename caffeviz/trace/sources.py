"""The source lines that a trace keeps. They travel with it when it is saved, so it keeps no others.

These are the recorded block, the functions in which events happened, and the line that made each blob.
"""

from __future__ import annotations

import ast
import functools
import linecache
import os
import re
from typing import NamedTuple

from caffeviz.trace.sites import author_of
from caffeviz.trace.syntax import parsed

Place = tuple[str, int]  # File and line.

_CELL = re.compile(r"^<(ipython-input|cell)|^(ipython-input-)?\d+\.py$")


def file_name(file: str, cell: str = "cell") -> str:
    """A file as it is shown: never its folder, and ``cell`` for the number that a kernel gives one."""
    name = os.path.basename(file.replace("\\", "/"))
    return cell if _CELL.search(name) else name


class _Outline(NamedTuple):
    """The lines of each statement of a file, inner ones after the outer."""

    blocks: list[tuple[range, range]]  # A with statement's head, and all of it.
    functions: list[range]
    top_level: list[range]


def _lines(node: ast.stmt) -> range:
    return range(node.lineno, (node.end_lineno or node.lineno) + 1)


@functools.lru_cache(32)
def _outline(text: str) -> _Outline:
    module = parsed(text)
    outline = _Outline([], [], list(map(_lines, module.body)))
    for node in ast.walk(module):
        if isinstance(node, ast.With):
            head = range(node.lineno, (node.items[-1].context_expr.end_lineno or 0) + 1)
            outline.blocks.append((head, _lines(node)))
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            outline.functions.append(_lines(node))
    return outline


def _around(line: int, outline: _Outline, entered: list[int], blocks: list[range]) -> range:
    """What to show with an event's line. Code that surrounds the recording itself is never shown."""
    candidates = blocks + outline.functions[::-1] + outline.top_level
    found = next((lines for lines in candidates if line in lines), None)
    if found is None or (found not in blocks and any(start in found for start in entered)):
        return range(line, line + 1)
    return found


def source_lines(entered: set[Place], events: set[Place], others: set[Place]) -> dict[str, dict[int, str]]:
    """By file and number, the text for a recording entered at some lines, with events at some, and others."""
    sources = {}
    for file in sorted({file for file, _ in events | others if author_of[file] == "user"}):
        linecache.checkcache(file)
        text = linecache.getlines(file)
        starts = [line for name, line in entered if name == file]
        lines = [line for name, line in events if name == file]
        outline = _outline("".join(text) if lines or starts else "")
        blocks = [whole for head, whole in outline.blocks if any(start in head for start in starts)]
        kept = {line for name, line in others if name == file}
        kept.update(*blocks, *{_around(line, outline, starts, blocks) for line in lines})
        if kept:
            sources[file] = {
                number: text[number - 1].rstrip() for number in sorted(kept) if 0 < number <= len(text)
            }
    return sources
