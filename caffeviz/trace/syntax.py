"""What the user's source says about the expression that a frame is evaluating.

Python gives each instruction its place in the source, which leads to a node of the syntax tree. Code without a
source, such as a string given to ``exec``, has places but no names.
"""

from __future__ import annotations

import ast
import functools
import linecache
from types import CodeType, FrameType
from typing import NamedTuple

from caffeviz.trace.sites import author_of

Point = tuple[int, int]  # Line and column.
_LONGEST_NAME = 24


class Expression(NamedTuple):
    """What is unknown is empty."""

    text: str = ""  # Shortened, to serve as a name.
    target: str = ""  # The variable or attribute that takes its value.
    is_returned: bool = False
    receiver: str = ""  # What stands before the dot in ``a.data`` or ``a.gpu_diff()``, if it calls nothing.


@functools.lru_cache(32)
def parsed(text: str) -> ast.Module:
    try:
        return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return ast.Module([], [])


class _Tree:
    def __init__(self, text: str) -> None:
        self._parents: dict[ast.AST, ast.AST] = {}
        self._by_end: dict[Point, list[ast.expr]] = {}  # Outer ones first.
        for parent in ast.walk(parsed(text)):
            for node in ast.iter_child_nodes(parent):
                if isinstance(node, ast.expr):
                    self._parents[node] = parent
                    self._by_end.setdefault((node.end_lineno or 0, node.end_col_offset or 0), []).append(node)

    def expression(self, start: Point, end: Point) -> Expression:
        """Where an attribute stands on a later line than its object, Python gives that line as the start."""
        nodes = [node for node in self._by_end.get(end, ()) if (node.lineno, node.col_offset) <= start]
        if not nodes:
            return Expression()
        node = nodes[-1]
        text = ast.unparse(node)
        if len(text) > _LONGEST_NAME:
            text = text[: _LONGEST_NAME - 1] + "…"
        value: ast.AST = node
        while isinstance(parent := self._parents[value], ast.IfExp):
            value = parent
        is_returned = isinstance(parent, ast.Return | ast.Lambda)
        return Expression(text, _name(self._target(value)), is_returned, _receiver(node))

    def _target(self, value: ast.AST) -> ast.AST | None:
        match parent := self._parents[value]:
            case (
                ast.Assign(targets=[target, *_]) | ast.AnnAssign(target=target) | ast.NamedExpr(target=target)
            ):
                return target if value is parent.value else None
            case ast.Tuple(elts=values) | ast.List(elts=values):
                targets = getattr(self._target(parent), "elts", ())
                return next((t for t, v in zip(targets, values, strict=False) if v is value), None)
        return None


def _name(target: ast.AST | None) -> str:
    return target.id if isinstance(target, ast.Name) else getattr(target, "attr", "")


def _receiver(node: ast.expr) -> str:
    attribute = node.func if isinstance(node, ast.Call) else node
    if not (isinstance(attribute, ast.Attribute) and attribute.attr.endswith(("data", "diff", "push"))):
        return ""
    is_plain = not any(isinstance(part, ast.Call | ast.NamedExpr) for part in ast.walk(attribute.value))
    return ast.unparse(attribute.value) if is_plain else ""


_tree = functools.lru_cache(32)(_Tree)


class _Code:
    def __init__(self, code: CodeType) -> None:
        self.code = code  # Kept alive, as it is known by its id.
        self.positions = list(code.co_positions())
        self.expressions: dict[int, Expression] = {}

    def place(self, instruction: int) -> tuple[Point, Point]:
        line, end_line, column, end_column = self.positions[instruction // 2]
        return (line or 0, column or 0), (end_line or 0, end_column or 0)

    @functools.cached_property
    def tree(self) -> _Tree:
        linecache.checkcache(self.code.co_filename)
        return _tree("".join(linecache.getlines(self.code.co_filename)))


_codes: dict[int, _Code] = {}


def _code_of(frame: FrameType) -> _Code:
    if (known := _codes.get(id(frame.f_code))) is None:
        if len(_codes) >= 256:
            _codes.clear()
        known = _codes[id(frame.f_code)] = _Code(frame.f_code)
    return known


def expression_at(frame: FrameType) -> Expression:
    code, at = _code_of(frame), frame.f_lasti
    if at not in code.expressions:
        code.expressions[at] = code.tree.expression(*code.place(at))
    return code.expressions[at]


def assigned_name(frame: FrameType) -> str:
    """The variable that takes the running expression's value, here or in a caller that it is returned to."""
    while (found := expression_at(frame)).is_returned and (caller := frame.f_back):
        if author_of[caller.f_code.co_filename] != "user":
            break
        frame = caller
    return found.target if found.target.strip("_") else ""


def encloses(frame: FrameType, instruction: int) -> bool:
    """Whether an earlier instruction of the frame is part of the running expression."""
    code = _code_of(frame)
    (start, end), (inner_start, inner_end) = code.place(frame.f_lasti), code.place(instruction)
    return start <= inner_start and inner_end <= end
