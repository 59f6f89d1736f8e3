"""Whether the user's code has a write to an array in a branch, which this run may have skipped.

Values that may be, hold or be views of one another form a group. When in doubt, two groups are joined.
"""

from __future__ import annotations

import bisect
import sys
from collections.abc import Hashable, Iterable
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any, NamedTuple

from caffeviz.trace.bytecode import METADATA, Code, Position, Step
from caffeviz.trace.sites import author_of

_ACCESSORS = {
    f"{mode}{side}{part}"
    for mode in ("", "mutable_")
    for side in ("", "cpu_", "gpu_")
    for part in ("data", "diff")
}
# Functions and methods, by name. Any other may write its arguments. These give new values,
_COMPUTING = {
    *("all", "allclose", "any", "argmax", "argmin", "array", "array_equal", "astype", "bool", "copy", "dot"),
    *("empty", "float", "flatten", "int", "item", "len", "max", "mean", "min", "norm", "ones", "print"),
    *("range", "std", "sum", "to_device", "to_host", "tolist", "var", "zeros", "zeros_like"),
}
# and these only pass their arguments on.
_PASSING = {
    *("append", "enumerate", "items", "list", "ravel", "reshape", "squeeze", "transpose", "values", "zip"),
    *_ACCESSORS,
}
_NEW_VALUES = ("COMPARE_OP", "CONTAINS_OP", "FORMAT_", "IMPORT_", "IS_OP", "TO_BOOL", "UNARY_")
_COLLECTING = ("_APPEND", "_ADD", "_EXTEND", "_UPDATE", "_MERGE")  # Into a container lower on the stack.
_OUTSIDE = "<parameters and result>"


class _Value(NamedTuple):
    member: Hashable = None  # Of a group: a variable's name, or the number of the step that made the value.
    name: str = ""  # The variable or attribute that it was loaded from.


class _Groups:
    """The groups of one function or cell, found by running its steps once on a stack of ``_Value``."""

    def __init__(self, code: CodeType, modules: set[str], helpers: Iterable[CodeType] = ()) -> None:
        self._modules = modules.difference(code.co_varnames, code.co_cellvars, code.co_freevars)
        self._leaders: dict[Hashable, Hashable] = {}
        self._has_out = any(type(each) is tuple and "out" in each for each in code.co_consts)
        self._stack: list[_Value] = []
        self._writes: list[tuple[Hashable, int]] = []  # Each with the last branch before it,
        self._branch = -1  # which is this.
        self.operands: dict[int, list[_Value]] = {}
        self.join(_OUTSIDE, *code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
        for helper in helpers:
            self._inner_function(helper)
        self._run(Code(code))
        self.last_guard = {self.group(member): at for member, at in sorted(self._writes, key=lambda w: w[1])}

    def group(self, member: Hashable) -> Hashable:
        while member in self._leaders:
            leader = self._leaders[member]
            self._leaders[member] = self._leaders.get(leader, leader)  # Shorten the way for the next time.
            member = leader
        return member

    def join(self, *members: Hashable) -> Hashable:
        first, *others = {self.group(each) for each in members if each is not None} or {None}
        self._leaders.update(dict.fromkeys(others, first))
        return first

    def _run(self, code: Code) -> None:
        landing: dict[int, list[_Value]] = {}  # The stacks that jumps bring along.
        goes_on = True
        for at, step in enumerate(code.steps):
            arriving = landing.pop(at, [])
            if not goes_on:
                self._stack = arriving
            elif arriving and self._stack:  # As at the end of ``a if test else b``.
                self._stack[-1] = _Value(self.join(arriving[-1].member, self._stack[-1].member))
            goes_on = not step.op.startswith(("JUMP_FORWARD", "JUMP_BACKWARD", "RETURN_", "RERAISE", "RAISE"))
            if step.jump_growth is not None:
                stack = self._stack + self._stack[-1:]
                landing[bisect.bisect_left(code.offsets, step.arg)] = stack[
                    : len(stack) - 1 + step.jump_growth
                ]
            if "_IF_" in step.op or step.op in ("FOR_ITER", "PUSH_EXC_INFO"):
                self._branch = at
            self._step(at, step)

    def _step(self, at: int, step: Step) -> None:
        op, arg, growth, stack = step.op, step.arg, step.growth, self._stack
        if op in ("COPY", "SWAP") or op.endswith(_COLLECTING):
            depth = arg - min(0, growth)
            stack[:0] = [_Value()] * (
                depth - len(stack)
            )  # An exception's handler starts with values unknown.
        if op == "COPY":
            stack.append(stack[-arg])
        elif op == "SWAP":
            stack[-1], stack[-arg] = stack[-arg], stack[-1]
        elif op.startswith(("LOAD", "PUSH")) and "ATTR" not in op:
            stack += [self._loaded(op, arg)] * growth
        elif op.startswith("BUILD_") and growth == 1:  # An empty container.
            stack.append(_Value(at))
        elif op.endswith(_COLLECTING):
            self.join(*[each.member for each in (*self._pop(-growth), stack[-arg])])
        else:
            has_result = not op.startswith(("STORE", "POP", "RETURN", "JUMP", "DELETE", "END"))
            taken = max(1, 1 - growth) if has_result else -growth
            operands = self.operands[at] = self._pop(taken)
            stack += [self._result(at, op, arg, operands)] * (taken + growth)

    def _pop(self, count: int) -> list[_Value]:
        return [self._stack.pop() if self._stack else _Value() for _ in range(count)][::-1]

    def _loaded(self, op: str, arg: Any) -> _Value:
        if isinstance(arg, CodeType):  # A comprehension that writes nothing only passes its items on.
            return _Value(None, "" if self._inner_function(arg).last_guard else "list")
        return _Value(None if arg in self._modules else arg, arg) if op == "LOAD" else _Value()

    def _inner_function(self, code: CodeType) -> _Groups:
        """It may run at any time or never, so its writes to outer variables all count as guarded."""
        inner = _Groups(code, self._modules)
        outer = code.co_freevars + code.co_names
        self._writes += [(name, sys.maxsize) for name in outer if inner.group(name) in inner.last_guard]
        return inner

    def _result(self, at: int, op: str, arg: Any, operands: list[_Value]) -> _Value:
        members = [each.member for each in operands]
        if op in ("CALL", "CALL_FUNCTION_EX"):
            return self._call(at, next((each.name for each in operands[:2] if each.name), ""), members)
        if op == "LOAD_ATTR":
            if arg in _ACCESSORS and operands[0].name != "self":  # What it gives is an access of its own.
                return _Value(at, arg)
            return _Value(None if arg in METADATA else members[0], arg)
        if op in ("IN_PLACE_OP", "STORE_SUBSCR"):
            self._write(members[op == "STORE_SUBSCR"])
        if op in ("IN_PLACE_OP", "BINARY_SUBSCR", "BINARY_SLICE"):
            return _Value(members[0])
        if op.startswith(_NEW_VALUES) or (op == "BINARY_OP" and arg):  # 0 is +, which also joins lists.
            return _Value()
        if op == "STORE":
            members.append(arg)
        elif op in ("RETURN_VALUE", "YIELD_VALUE"):
            members.append(_OUTSIDE)
        elif op == "STORE_SUBSCR":
            del members[2:]  # The index.
        return _Value(self.join(at, *members), operands[-1].name if op == "MAKE_FUNCTION" else "")

    def _call(self, at: int, name: str, members: list[Hashable]) -> _Value:
        if name.startswith("caffe_") or name in _COMPUTING:
            if name.startswith("caffe_") or self._has_out:
                self._write(members[-1])
            return _Value()
        result = self.join(at, *members)
        if name not in _PASSING:
            self._write(result)
        return _Value(result)

    def _write(self, member: Hashable) -> None:
        if member is not None:
            self._writes.append((member, self._branch))


def _groups_of(code: CodeType, names: dict[str, Any]) -> _Groups:
    modules = {name for name, value in names.copy().items() if type(value) is ModuleType}
    used = map(names.get, code.co_names)
    helpers = [each.__code__ for each in used if type(each) is FunctionType and each.__globals__ is names]
    return _Groups(code, modules, helpers)


def has_guarded_write(frame: FrameType, just_taken: bool) -> bool:
    """Whether a branch writes the array that the running instruction has just taken from a blob, or else uses.

    Callers are asked too, as far as the array may have come from them or go to them.
    """
    position = Position.of(frame)
    answers = position.code.answers
    if "groups" not in answers:
        answers["groups"] = _groups_of(frame.f_code, frame.f_globals)
    groups: _Groups = answers["groups"]
    members = [position.at, *[each.member for each in groups.operands.get(position.at, ())]]
    found = {groups.group(each) for each in members[: 1 if just_taken else None]}
    since = position.at if just_taken else -1
    if any(groups.last_guard.get(group, -1) > since for group in found):
        return True
    caller = frame.f_back
    if groups.group(_OUTSIDE) in found and caller and author_of[caller.f_code.co_filename] == "user":
        return has_guarded_write(caller, just_taken)
    return False
