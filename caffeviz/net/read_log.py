"""A Caffe training log, of any version, as a History."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from caffeviz.io.protos import StrPath
from caffeviz.net.history import TOTAL_LOSS, History, Outputs, TestResult
from caffeviz.net.paths import absolute

_LONGEST_LINE = 2**16
_VALUE = r"(?P<value>\S+?)(?=,?\s)"  # Something must follow it, or it may have been cut short.
_ITERATION = (
    r"Iteration (?P<iteration>\d+)(?: \([^)]*\))?(?:, [\d./]+ ?ep)?"  # Forks add a pace and an epoch.
)
_LINES = {
    "loss": rf"{_ITERATION}, loss = {_VALUE}",
    "rate": rf"{_ITERATION}, lr = {_VALUE}",
    "test": rf"{_ITERATION}, Testing net(?: \(#(?P<net>\d+)\)|\s*\n)",
    "output": rf"Test net output #(?P<index>\d+): (?P<name>.+?) = {_VALUE}(?P<weight> \(\* )?",
    "score": rf"Test (?P<name>score #(?P<index>\d+)): {_VALUE}",  # Before outputs had names.
    "total": rf"Test loss: {_VALUE}",
    "name": r"^\s*Solving (?P<name>.*)",
    "max_iter": r"^\s*max_iter: (?P<iteration>\d+)\s",
}
_PATTERNS = {kind: re.compile(pattern) for kind, pattern in _LINES.items()}
_RESULT = re.compile(r"^\s*Iteration \d|Iteration \d.*(?:loss|lr) ?=|Test (?:net output|score #|loss:)")
_PREFIX = re.compile(r"[IWEF]\d{4,8} [\d:.]+ +\w+ [^\s\]]+:\d+\] ")
_NAN = re.compile(r"[-+]?(?:1\.#(?:[QS]NAN|IND)0*|nan\(\w*\))")  # As Windows prints them.
_INFINITY = re.compile(r"1\.#INF0*")
_ACCURACY = re.compile(r"acc|top[-_ ]?\d", re.IGNORECASE)


class _Score(NamedTuple):
    line: int
    place: (
        int  # Caffe numbers the values of all of a test's outputs from 0. The total loss comes before them.
    )
    value: float


@dataclass
class _Test:
    iteration: int
    net: int
    outputs: dict[str, list[_Score]] = field(default_factory=dict)
    last_place: int = -2


def _lines(path: StrPath) -> Iterator[tuple[int, str]]:
    """Each line that is no comment, with its number."""
    with absolute(path).open(encoding="utf-8-sig", errors="replace") as file:
        number = 1
        for line in iter(lambda: file.readline(_LONGEST_LINE), ""):
            if not line.lstrip().startswith("#"):
                yield number, line
            number += line.endswith("\n")


def _parse(message: str) -> tuple[str, dict[str, Any]]:
    """A message's kind and fields. The kind is "unread" if it only looks like a result, and else empty."""
    for kind, pattern in _PATTERNS.items():
        if match := pattern.search(message):
            fields: dict[str, Any] = match.groupdict()
            if value := fields.get("value"):
                try:
                    fields["value"] = float(_INFINITY.sub("inf", _NAN.sub("nan", value)))
                except ValueError:
                    break
            return kind, fields
    return "unread" if _RESULT.search(message) else "", {}


def is_training_log(path: StrPath) -> bool:
    """Whether a file begins with glog's lines, or has a loss or a test anywhere. Comments do not count."""
    with absolute(path).open("rb") as file:
        blocks = iter(lambda: file.read(2**20) + file.readline(_LONGEST_LINE), b"")
        may_have_results = any(b"Iteration " in block for block in blocks)  # Quick, on a large file of data.
    return any(
        _PREFIX.search(line) or ("Iteration " in line and _parse(line)[0] in ("loss", "test"))
        for _, line in islice(_lines(path), None if may_have_results else 200)
    )


def read_training_log(path: StrPath) -> History:
    """The losses, rates and tests that a log shows. Where it goes back to a snapshot, the later run counts."""
    history = History()
    rates: dict[int, float] = {}
    tests: list[_Test] = []
    reporting: _Test | None = None
    reached = 0
    # A line holds two messages where a run was killed in the middle of one, and the next was appended.
    messages = ((number, line, message) for number, line in _lines(path) for message in _PREFIX.split(line))
    for number, line, message in messages:
        kind, fields = _parse(message) if message else ("", {})
        if kind == "name":
            history.name = fields["name"].strip()
        elif kind == "max_iter":
            history.max_iter = int(fields["iteration"])
        elif kind in ("loss", "rate", "test"):
            iteration = int(fields["iteration"])
            if iteration < reached or (history.iterations[-1:] == [iteration] and kind == "loss"):
                history.rewind(iteration)
            if iteration < reached:
                tests = [test for test in tests if test.iteration < iteration]
                rates = {at: rate for at, rate in rates.items() if at < iteration}
            reached, reporting = iteration, None
            if kind == "loss":
                history.add(iteration, fields["value"], math.nan)
            elif kind == "rate":
                rates[iteration] = fields["value"]
            else:
                tests.append(reporting := _Test(iteration, int(fields["net"] or 0)))
        elif fields and reporting and (place := int(fields.get("index", -1))) > reporting.last_place:
            name, reporting.last_place = fields.get("name", TOTAL_LOSS), place
            reporting.outputs.setdefault(name, []).append(_Score(number, place, fields["value"]))
            if kind == "total" or fields.get("weight"):
                history.kinds[reporting.net, name] = "loss"
            elif _ACCURACY.search(name):  # A log does not say which layer made an output.
                history.kinds[reporting.net, name] = "accuracy"
        elif kind:  # Not understood, or the output of a test whose first line is lost.
            history.unread_lines.append(number)
            history.ends_in_result = not line.endswith("\n")
            if fields or "Iteration" in message:  # The outputs that follow may be another test's.
                reporting = None

    history.learning_rates = [rates.get(iteration, math.nan) for iteration in history.iterations]
    _add_tests(history, tests)
    if not history.iterations and not history.tests:
        raise ValueError(
            f"{path} has no line like 'Iteration 100, loss = 0.3': it is no Caffe training log in UTF-8, "
            "or the run ended before its first iteration. Caffe logs to stderr, so save that with 2> FILE"
            + (f". {history.unread_note()}" if history.unread_lines else "")
        )
    return history


def _add_tests(history: History, tests: list[_Test]) -> None:
    """Leave out each output that lacks some of its values, as the others would stand in the wrong places."""
    counts: Counter[tuple[int, str]] = Counter()  # How many values each output of each net has.
    for test in tests:
        for name, scores in test.outputs.items():
            counts[test.net, name] = max(counts[test.net, name], scores[-1].place - scores[0].place + 1)
    for test in {(test.iteration, test.net): test for test in tests if test.outputs}.values():
        means: Outputs = {}
        for name, scores in test.outputs.items():
            lines, _, values = zip(*scores, strict=True)
            if len(values) < counts[test.net, name]:
                history.unread_lines += lines
            else:
                means[name] = values[0] if len(values) == 1 else np.array(values)
        if means:
            history.tests.append(TestResult(test.iteration, test.net, means))
    history.unread_lines.sort()
