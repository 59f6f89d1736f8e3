"""Whether the user's code has a write to an array in a branch, which this run may have skipped.

Values that may be, hold or be views of one another form a group. When in doubt, two groups are joined.
"""

from __future__ import annotations

import sys
from collections.abc import Hashable, Iterable
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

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
    *("abs", "all", "allclose", "any", "argmax", "argmin", "array", "array_equal", "astype", "bool"),
    *("copy", "dot", "empty", "flatten", "float", "format", "int", "item", "len", "max"),
    *("mean", "median", "min", "norm", "ones", "print", "range", "round", "std", "str"),
    *("sum", "to_device", "to_host", "tolist", "var", "zeros", "zeros_like"),
}
# and these only pass their arguments on.
_PASSING = {
    *("append", "enumerate", "items", "list", "ravel", "reshape", "squeeze", "transpose", "values", "zip"),
    *_ACCESSORS,
}
_ALIASING_KEYWORDS = ("copy", "key", "out")  # With these, even the first kind may give back an argument.
_NEW_VALUES = ("BINARY_OP", "COMPARE_OP", "CONTAINS_OP", "FORMAT_", "IMPORT_", "IS_OP", "TO_BOOL", "UNARY_")
_COLLECTING = ("_APPEND", "_ADD", "_EXTEND", "_UPDATE", "_MERGE")  # Into a container lower on the stack.
_PLUS = 0  # BINARY_OP's argument.
_OUTSIDE = "<parameters and result>"


class _Value(NamedTuple):
    member: Hashable = None  # Of a group: a variable's name, or the number of the step that made the value.
    name: str = ""  # The variable or attribute that it was loaded from.


class _Groups:
    """The groups of one function or cell, found by running its steps once on a stack of ``_Value``."""

    def __init__(
        self, program: Code, modules: set[str], own: dict[str, bool], helpers: Iterable[CodeType] = ()
    ) -> None:
        code = program.code
        self._modules = modules.difference(code.co_varnames, code.co_cellvars, code.co_freevars)
        self._leaders: dict[Hashable, Hashable] = {}
        keywords = {word for each in code.co_consts if type(each) is tuple for word in each}
        self._computing = _COMPUTING if keywords.isdisjoint(_ALIASING_KEYWORDS) else set()
        self._own = own  # The user's functions, by name: does a branch in it write an argument?
        self._stack: list[_Value] = []
        self._writes: list[tuple[Hashable, int]] = []  # Each with the last branch before it,
        self._branch = -1  # which is this.
        self._picked: dict[Hashable, int] = {}  # What indexing gave, and where. arrays[i] is a branch too.
        self.operands: dict[int, list[_Value]] = {}
        self.join(_OUTSIDE, *code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
        for helper in helpers:
            self._inner_function(helper)
        self._run(program)
        self.last_guard = {self.group(member): at for member, at in sorted(self._writes, key=lambda w: w[1])}

    def group(self, member: Hashable) -> Hashable:
        while member in self._leaders:
            leader = self._leaders[member]
            self._leaders[member] = self._leaders.get(leader, leader)  # Shorten the way for the next time.
            member = leader
        return member

    def is_guarded(self, member: Hashable, since: int) -> bool:
        """Whether the group is written after a branch that comes after this step."""
        return self.last_guard.get(self.group(member), -1) > since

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
            goes_on = step.goes_on
            if step.jump_growth is not None:
                depth = len(self._stack) + step.jump_growth
                landing[code.target_of(step)] = (self._stack + self._stack[-1:])[:depth]
            if "_IF_" in step.op or step.op in ("FOR_ITER", "PUSH_EXC_INFO"):
                self._branch = at
            self._step(at, step)

    def _step(self, at: int, step: Step) -> None:
        op, arg, growth, stack = step.op, step.arg, step.growth, self._stack
        if op in ("COPY", "SWAP") or op.endswith(_COLLECTING):
            missing = arg - min(0, growth) - len(stack)  # An exception's handler starts with unknown values.
            stack[:0] = [_Value()] * missing
        if op == "COPY":
            stack.append(stack[-arg])
        elif op == "SWAP":
            stack[-1], stack[-arg] = stack[-arg], stack[-1]
        elif op.startswith(("LOAD", "PUSH")) and "ATTR" not in op and growth > 0:
            stack += [_Value()] * (growth - 1) + [self._loaded(op, arg)]  # A function comes with a filler.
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
        inner = _Groups(Code(code), self._modules, self._own)
        self._own[code.co_name] = self._own.get(code.co_name) or inner.is_guarded(_OUTSIDE, -1)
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
        if op == "IN_PLACE_OP":
            self._write(members[0])
        elif op == "STORE_SUBSCR" or (op == "STORE_ATTR" and arg in ("flat", "real")):
            self._write(members[1])
        if op == "BINARY_SUBSCR" and members[0] is not None:
            self.join(at, members[0])
            self._picked[at] = at
            return _Value(at)
        if op in ("IN_PLACE_OP", "BINARY_SUBSCR", "BINARY_SLICE"):
            return _Value(members[0])
        may_add_lists = (op, arg) == ("BINARY_OP", _PLUS) and None not in members
        if op.startswith(_NEW_VALUES) and not may_add_lists:
            return _Value()
        if op == "STORE":
            members.append(arg)
            self._picked[arg] = self._picked.get(members[0], -1)
        elif op in ("RETURN_VALUE", "YIELD_VALUE"):
            members.append(_OUTSIDE)
        elif op == "STORE_SUBSCR":
            del members[2:]  # The index.
        return _Value(self.join(at, *members), operands[-1].name if op == "MAKE_FUNCTION" else "")

    def _call(self, at: int, name: str, members: list[Hashable]) -> _Value:
        """The first two members are the function's, and None if it is a module's."""
        if self._own.get(name):
            self._writes.append((self.join(at, *members), at + 1))
        name = "" if name in self._own else name  # Such a name says nothing of what it does.
        ufunc = vars(np).get(name) if members[:2] == [None, None] else None
        if isinstance(ufunc, np.ufunc):
            outputs = members[2 + ufunc.nin :]
        elif name.startswith("caffe_"):
            outputs = [] if name.endswith(("_asum", "_dot")) else members[-1:]
        elif name in self._computing:
            outputs = []
        elif name in _PASSING:
            return _Value(self.join(at, *members))
        else:
            outputs = [at, *members]
        for member in outputs:
            self._write(member)
        return _Value(self.join(*outputs))

    def _write(self, member: Hashable) -> None:
        if member is not None:
            self._writes.append((member, max(self._branch, self._picked.get(member, -1))))


def _groups_of(program: Code, frame: FrameType) -> _Groups:
    answers, names = program.answers, frame.f_globals
    if "groups" not in answers:
        modules = {name for name, value in names.copy().items() if type(value) is ModuleType}
        helpers = [code for value in _named_by(frame) for code in _functions_of(value)]
        answers["groups"] = _Groups(program, modules, {}, filter(_is_users, helpers))
    return answers["groups"]


def _named_by(frame: FrameType) -> list[object]:
    """The globals and modules that the running code names, and what it names in those modules."""
    names = frame.f_code.co_names
    values = [frame.f_globals.get(name, sys.modules.get(name)) for name in names]
    return values + [vars(each).get(name) for each in values if type(each) is ModuleType for name in names]


def _functions_of(value: object) -> list[CodeType]:
    """Itself if it is one; else the methods of a class, or of an object's class."""
    methods = vars(value if issubclass(type(value), type) else type(value)).values()
    return [each.__code__ for each in (value, *methods) if type(each) is FunctionType]


def _is_users(code: CodeType) -> bool:
    return author_of[code.co_filename] == "user"


def has_guarded_write(frame: FrameType, just_taken: bool) -> bool:
    """Whether a branch writes the array that the running instruction has just taken from a blob, or else uses.

    Callers are asked too, as far as the array may have come from them or go to them.
    """
    while True:
        _, program, at = Position.of(frame)
        groups = _groups_of(program, frame)
        used = [] if just_taken else [each.member for each in groups.operands.get(at, ())]
        found = set(map(groups.group, [at, *used]))
        if any(groups.is_guarded(group, at if just_taken else -1) for group in found):
            return True
        if not (groups.group(_OUTSIDE) in found and frame.f_back and _is_users(frame.f_back.f_code)):
            return False
        frame = frame.f_back
