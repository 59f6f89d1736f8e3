"""A Caffe training log, of any version, as a History."""

import math
import re
from collections.abc import Iterator

import numpy as np

from caffeviz.io.protos import StrPath
from caffeviz.net.history import TOTAL_LOSS, History, TestResult
from caffeviz.net.paths import absolute

_LONGEST_LINE = 2**16
_NUMBER = r"(?P<value>[-+]?(?:\d+\.?\d*(?:e[-+]?\d+)?|nan|inf))"
_LINES = {
    "loss": rf"Iteration (?P<iteration>\d+)(?: \([^)]*\))?, loss = {_NUMBER}",
    "rate": rf"Iteration (?P<iteration>\d+), lr = {_NUMBER}",
    "test": r"Iteration (?P<iteration>\d+), Testing net(?: \(#(?P<net>\d+)\))?",
    "output": rf"Test net output #\d+: (?P<name>.+?) = {_NUMBER}(?P<weight> \(\* )?",
    "score": rf"Test (?P<name>score #\d+): {_NUMBER}",  # Before outputs had names.
    "total": rf"Test loss: {_NUMBER}",
    "name": r"Solving (?P<name>.*)",
    "max_iter": r"max_iter: (?P<iteration>\d+)",
}
_PATTERNS = {kind: re.compile(pattern) for kind, pattern in _LINES.items()}
_PREFIX = re.compile(r"\b[IWEF]\d{4,8} [\d:.]+ +\w+ [^\s\]]+:\d+\] ")
_ACCURACY = re.compile(r"acc|top[-_ ]?\d", re.IGNORECASE)


def _lines(path: StrPath) -> Iterator[str]:
    with absolute(path).open(encoding="utf-8-sig", errors="replace") as file:
        yield from iter(lambda: file.readline(_LONGEST_LINE), "")


def _match(line: str) -> tuple[str, re.Match[str]] | None:
    message = _PREFIX.split(line, maxsplit=1)[-1].strip()
    for kind, pattern in _PATTERNS.items():
        if match := pattern.match(message):
            return kind, match
    return None


def is_training_log(path: StrPath) -> bool:
    """Whether one of a file's first 200 lines is a log line of Caffe's, and no comment."""
    for _, line in zip(range(200), _lines(path), strict=False):
        if not line.lstrip().startswith("#") and (_PREFIX.search(line) or _PATTERNS["loss"].match(line)):
            return True
    return False


def read_training_log(path: StrPath) -> History:
    """The losses, rates and tests that a log shows. Where it goes back to a snapshot, the later run counts."""
    history, rates = History(), {}
    tests: list[tuple[int, int, dict[str, list[float]]]] = []
    reached = 0
    for kind, match in filter(None, map(_match, _lines(path))):
        if kind == "name":
            history.name = match["name"]
        elif kind == "max_iter":
            history.max_iter = int(match["iteration"])
        elif kind == "rate":
            rates[int(match["iteration"])] = float(match["value"])
        elif kind in ("loss", "test"):
            iteration = int(match["iteration"])
            if iteration < reached or (history.iterations[-1:] == [iteration] and kind == "loss"):
                history.rewind(iteration)
            if iteration < reached:
                tests = [test for test in tests if test[0] < iteration]
            reached = iteration
            if kind == "loss":
                history.add(iteration, float(match["value"]), math.nan)
            else:
                tests.append((iteration, int(match["net"] or 0), {}))
        elif tests:
            _, net, outputs = tests[-1]
            name = TOTAL_LOSS if kind == "total" else match["name"]
            outputs.setdefault(name, []).append(float(match["value"]))
            if kind == "total" or match.groupdict().get("weight"):
                history.kinds[net, name] = "loss"
            elif _ACCURACY.search(name):  # A log does not say which layer made an output.
                history.kinds[net, name] = "accuracy"

    for i, iteration in enumerate(history.iterations):  # The last loss has no rate, as no update follows.
        history.learning_rates[i] = rates.get(iteration, history.learning_rates[i - 1] if i else math.nan)
    latest = {(iteration, net): outputs for iteration, net, outputs in tests if outputs}
    for (iteration, net), outputs in latest.items():
        means = {
            name: values[0] if len(values) == 1 else np.array(values) for name, values in outputs.items()
        }
        history.tests.append(TestResult(iteration, net, means))
    if not history.iterations and not history.tests:
        raise ValueError(
            f"{path} has no line like 'Iteration 100, loss = 0.3': it is no Caffe training log in UTF-8, "
            "or the run ended before its first iteration. Caffe logs to stderr, so save that with 2> FILE"
        )
    return history
