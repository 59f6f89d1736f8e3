"""Questions about the user's running code that its bytecode answers, with or without source text.

Each answer is certain or else empty: an instruction that is not known here ends the search.
"""

from __future__ import annotations

import bisect
import dis
import itertools
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any, NamedTuple

from caffeviz.trace.sites import author_of

_VARIABLES = ("FAST", "FAST_BORROW", "FAST_CHECK", "NAME", "GLOBAL", "DEREF")
_RENAMED = {
    **{f"{verb}_{where}": verb for verb in ("LOAD", "STORE") for where in _VARIABLES},
    "LOAD_SMALL_INT": "LOAD_CONST",
    "LOAD_METHOD": "LOAD_ATTR",
    "STORE_SLICE": "STORE_SUBSCR",
}
_PAIRS = {
    "LOAD_FAST_LOAD_FAST": ("LOAD", "LOAD"),
    "LOAD_FAST_BORROW_LOAD_FAST_BORROW": ("LOAD", "LOAD"),
    "STORE_FAST_LOAD_FAST": ("STORE", "LOAD"),
    "STORE_FAST_STORE_FAST": ("STORE", "STORE"),
}
_FILLERS = {"EXTENDED_ARG", "KW_NAMES", "NOP", "NOT_TAKEN", "RESUME"}
# These move references about, and cannot look at an array's values.
_HARMLESS = {
    *("LOAD", "LOAD_ATTR", "LOAD_CONST", "STORE", "BUILD_SLICE", "BUILD_TUPLE"),
    *("COPY", "POP_TOP", "PUSH_NULL", "SWAP"),
}
_COMPUTING = {
    *("BINARY_OP", "BINARY_SUBSCR", "BUILD_LIST", "CALL", "IN_PLACE_OP", "LIST_EXTEND"),
    *("COMPARE_OP", "STORE_ATTR", "STORE_SUBSCR", "UNARY_INVERT", "UNARY_NEGATIVE"),
}
_EXPRESSION = {
    *("BINARY_OP", "BUILD_LIST", "BUILD_TUPLE", "CALL", "LIST_EXTEND"),
    *("LOAD", "LOAD_ATTR", "LOAD_CONST", "PUSH_NULL"),
}
# An array's attributes that tell nothing of its values.
METADATA = ("dtype", "nbytes", "ndim", "shape", "size")
_NO_WAY_ON = ("JUMP_FORWARD", "JUMP_BACKWARD", "RAISE", "RERAISE", "RETURN")
_STATEMENT_ENDS = ("STORE", "POP_", "JUMP", "FOR_ITER", "RETURN")


class Step(NamedTuple):
    """An instruction, spelled the same way for every version of Python."""

    op: str
    arg: Any
    growth: int  # Of the stack.
    joins: bool  # A jump may land here.
    jump_growth: int | None = None  # If this is a jump: the stack's growth when it is taken.

    @property
    def goes_on(self) -> bool:
        """Whether the next step can follow this one."""
        return self.op == "RETURN_GENERATOR" or not self.op.startswith(_NO_WAY_ON)


class Code:
    def __init__(self, code: CodeType) -> None:
        self.code = code  # Kept alive, since it is looked up by its id.
        self.steps: list[Step] = []
        self.offsets: list[int] = []
        self.answers: dict[Any, Any] = {}
        joins, previous = False, ""
        for each in dis.get_instructions(code):
            name, joins = each.opname, joins or each.is_jump_target
            if name in _FILLERS:
                continue
            growth = dis.stack_effect(each.opcode, each.arg if each.arg is not None else None, jump=False)
            if previous == "PRECALL" or name == "CALL_KW":  # These calls take two instructions.
                self.steps[-1] = Step(
                    "CALL", each.argval, self.steps[-1].growth + growth, self.steps[-1].joins
                )
            elif name in _PAIRS:
                for op, variable in zip(_PAIRS[name], each.argval, strict=True):
                    self.steps.append(Step(op, variable, 1 if op == "LOAD" else -1, joins))
                    self.offsets.append(each.offset)
            else:
                op = "BINARY_SUBSCR" if each.argrepr == "[]" else _RENAMED.get(name, name)
                if op == "BINARY_OP" and each.argrepr.endswith("="):
                    op = "IN_PLACE_OP"
                jump = (
                    dis.stack_effect(each.opcode, each.arg, jump=True) if each.opcode in dis.hasjrel else None
                )
                self.steps.append(Step(op, each.argval, growth, joins, jump))
                self.offsets.append(each.offset)
            joins, previous = False, name

    def target_of(self, jump: Step) -> int:
        return bisect.bisect_left(self.offsets, jump.arg)

    def loads_after(self, store: int, name: str) -> list[int]:
        """The loads of a variable that can be reached from a step before it is assigned again."""
        reached, waiting = set(), [store + 1]
        while waiting:
            at = waiting.pop()
            if at in reached or at >= len(self.steps) or (step := self.steps[at])[:2] == ("STORE", name):
                continue
            reached.add(at)
            if step.goes_on:
                waiting.append(at + 1)
            if step.jump_growth is not None:
                waiting.append(self.target_of(step))
        return sorted(at for at in reached if self.steps[at][:2] == ("LOAD", name))


_codes: dict[int, Code] = {}


class Position(NamedTuple):
    """The instruction that a frame is running. It does not keep the frame's variables alive."""

    frame: int
    code: Code
    at: int

    @staticmethod
    def of(frame: FrameType) -> Position:
        if (code := _codes.get(id(frame.f_code))) is None:
            if len(_codes) >= 512:
                _codes.clear()
            code = _codes[id(frame.f_code)] = Code(frame.f_code)
        return Position(id(frame), code, bisect.bisect(code.offsets, frame.f_lasti) - 1)

    @staticmethod
    def receiving(frame: FrameType) -> Position:
        """The user's instruction that gets the running one's result: itself, or a call that it is returned to."""
        while (position := Position.of(frame)).returns_result() and (caller := frame.f_back):
            if author_of[caller.f_code.co_filename] != "user":
                break
            frame = caller
        return position

    def inspects_result(self) -> bool:
        """Whether the result is thrown away, asked for its shape or type, or copied by ``buffer[...] = result``."""
        steps = self.code.steps
        for at, above in self._consumers():
            op, arg, *_ = steps[at]
            if op == "POP_TOP" or (op == "LOAD_ATTR" and arg in METADATA):
                return True
            index = steps[at - 1]
            is_slice = above == 3 or index.op == "BUILD_SLICE" or index.arg is ... or type(index.arg) is slice
            if op == "STORE_SUBSCR" and above >= 2 and is_slice:
                return True
        return False

    def assigned_name(self) -> str:
        """The variable or attribute that takes this call's result, as in ``a, b = Blob(2), Blob(3)``."""
        at, above = _consumer(self.code.steps, self.at)
        op, arg, *_ = self.code.steps[at]
        return arg if at and (op, above) in (("STORE", 0), ("STORE_ATTR", 1)) else ""

    def calls_given_result(self) -> dict[int, str]:
        """Each call's place, with its function as in ``np.array`` if the result is its only argument."""
        steps, calls = self.code.steps, {}
        for at, _ in self._consumers():
            if steps[at].op == "CALL":
                before = [step for step in steps[max(0, at - 20) : at] if step.op != "PUSH_NULL"]
                calls[at] = _spell(before) if steps[at].arg == 1 and _spell(before) else ""
        return calls

    def indexing(self) -> Position | None:
        """The instruction that indexes this one's result, if that is its only use."""
        at, _ = _consumer(self.code.steps, self.at)
        return self._replace(at=at) if self.code.steps[at].op == "BINARY_SUBSCR" else None

    def returns_result(self) -> bool:
        steps = self.code.steps
        return self.at + 1 < len(steps) and steps[self.at + 1].op == "RETURN_VALUE"

    def _consumers(self) -> list[tuple[int, int]]:
        """Those of the result, and of the variable that takes it."""
        steps, question = self.code.steps, ("consumers", self.at)
        if question not in self.code.answers:
            name = self.assigned_name()
            loads = self.code.loads_after(_consumer(steps, self.at)[0], name) if name else []
            self.code.answers[question] = [
                found for at in (self.at, *loads) if (found := _consumer(steps, at))[0]
            ]
        return self.code.answers[question]

    def receiver(self) -> str:
        """What stands before the dot, if this is ``a.data`` or ``a.f()``, and ``a`` is like ``net.blobs['x']``."""
        if self.at not in self.code.answers:
            steps = self.code.steps[max(0, self.at - 20) : self.at + 1]
            if steps[-1][:2] == ("CALL", 0):
                steps.pop()
            last = steps.pop()
            known = last.op in ("LOAD_ATTR", "STORE_ATTR") and last.arg.endswith(("data", "diff", "push"))
            self.code.answers[self.at] = _spell(steps) if known else ""
        return self.code.answers[self.at]

    def directly_precedes(self, later: Position, is_numpy: Callable[[str], bool]) -> bool:
        """Whether nothing that could read an array runs between this instruction and the later one."""
        if self[:2] != later[:2] or not 0 <= later.at - self.at <= 50:
            return False
        between = self.code.steps[self.at + 1 : later.at]
        while between:
            if between[-1].op in _HARMLESS:
                between.pop()
            elif not _pop_new_array(between, is_numpy):
                return False
        return True

    def feeds(self, later: Position, by_argument: bool) -> int:
        """How often the later instruction's statement uses this one's result, directly or through variables.

        With ``by_argument``, a call whose result is discarded has left it in its last argument.
        """
        if self[:2] != later[:2]:
            return 0
        steps, question = self.code.steps, (self.at, later.at, by_argument)
        if question not in self.code.answers:
            before, after = steps[self.at - 1], steps[self.at + 1]
            holders = {before.arg} if by_argument and (before.op, after.op) == ("LOAD", "POP_TOP") else set()
            way = self._way_to(later)
            self.code.answers[question] = 0 if way is None else _uses(way, holders)
        return self.code.answers[question]

    def _way_to(self, later: Position) -> list[Step] | None:
        """The steps in between: straight on, or else round the innermost loop that holds both."""
        steps = self.code.steps
        if later.at >= self.at:
            return steps[self.at + 1 : later.at]
        for end in range(self.at + 1, len(steps)):
            if "JUMP_BACKWARD" in steps[end].op and steps[end].arg <= self.code.offsets[later.at]:
                start = self.code.target_of(steps[end])
                return steps[self.at + 1 : end + 1] + steps[start : later.at]
        return None


def _consumer(steps: list[Step], start: int) -> tuple[int, int]:
    """The step that uses up the value that ``start`` leaves, and how many values lie above it. (0, 0) if unknown."""
    above = 0
    for at in range(start + 1, min(len(steps) - 1, start + 200)):
        op, arg, growth, *_ = steps[at]
        if op == "SWAP":
            above = {0: arg - 1, arg - 1: 0}.get(above, above)
        elif (op, steps[at + 1].op) == ("BUILD_TUPLE", "UNPACK_SEQUENCE") and above < arg:
            above = arg - 1 - above - steps[at + 1].growth  # Unpacking leaves the values in reverse.
        elif op == "UNPACK_SEQUENCE" and steps[at - 1].op == "BUILD_TUPLE":
            above += growth
        elif (op, arg, above) == ("COPY", 1, 0):
            continue
        elif op not in _HARMLESS | _COMPUTING:
            break
        elif (op == "LOAD_ATTR" and not above) or above + growth < (
            0 if op.startswith(("STORE", "POP")) else 1
        ):
            return at, above
        else:
            above += growth
    return 0, 0


def _pop_new_array(steps: list[Step], is_numpy: Callable[[str], bool]) -> bool:
    """Take the last expression off the list. Is it like ``2 * np.ones(x.shape)``, which reads no variable's values?"""
    values, following = 0, None
    while steps and values < 1:
        step = steps.pop()
        asks_for_shape = following and following.op == "LOAD_ATTR" and following.arg in METADATA
        if step.op not in _EXPRESSION or (following and following.joins):
            return False
        if step.op == "LOAD" and not (asks_for_shape or is_numpy(step.arg)):
            return False
        values, following = values + step.growth, step
    return values == 1


def _spell(steps: list[Step]) -> str:
    """The expression that ends with the last step. Its steps are taken off the list."""
    if not steps:
        return ""
    op, arg, _, joins, _ = steps.pop()
    if op == "LOAD":
        return arg
    if op == "LOAD_CONST" and isinstance(arg, int | str):
        return repr(arg)
    if op == "LOAD_ATTR" and not joins and (owner := _spell(steps)):
        return f"{owner}.{arg}"
    if op == "BINARY_SUBSCR" and not joins and (index := _spell(steps)) and (owner := _spell(steps)):
        return f"{owner}[{index}]"
    return ""


def _uses(steps: list[Step], holders: set[str]) -> int:
    """How often the statement that is unfinished at the end uses the value that was made before the start."""
    uses = 1  # Of that value, in the present statement.
    at_risk = (
        ""  # The variable that the statement may refill, as ``buffer[...] = batch`` and ``load(buffer)`` do.
    )
    for step, following in itertools.pairwise([*steps, Step("", None, 0, False)]):
        if step.op == "LOAD" and step.arg in holders:
            if following.op == "LOAD_ATTR" and following.arg in METADATA:
                continue
            uses += 1
            at_risk = "" if following.op == "LOAD_ATTR" and following.arg != "fill" else step.arg
        elif step.op == "SWAP":  # As in buffer[0] += 1, which needs the old values as well.
            uses, at_risk = 2 * uses, ""
        elif step.op.startswith(_STATEMENT_ENDS):
            if step.op == "STORE" and uses:
                holders.add(step.arg)
            elif step.op == "STORE":
                holders.discard(step.arg)
            elif step.op in ("STORE_SUBSCR", "POP_TOP") and uses == 1:
                holders.discard(at_risk)
            uses, at_risk = 0, ""
    return uses
