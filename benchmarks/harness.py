"""Timing our code beside a peer: in turns, so that both meet the same load, and each row in a new process."""

import json
import multiprocessing
import os
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

Work = Callable[[], object]
Result = TypeVar("Result")


@dataclass
class Row:
    """One line of the table. Times are seconds a call; none means "not measured"."""

    work: str
    ours: Sequence[float] = ()
    peer_name: str = ""
    peer: Sequence[float] = ()
    speedup: float | None = None  # Target: the peer's time over ours is at least this.
    extra: float | None = None  # Target: ours takes at most this many seconds more than the peer, if any.
    note: str = ""

    def __str__(self) -> str:
        cells = [self.work, _spread(self.ours), self.peer_name, _spread(self.peer) if self.peer_name else ""]
        return "| " + " | ".join([*cells, *self._verdict(), self.note]) + " |"

    def _verdict(self) -> tuple[str, str]:
        if not self.ours or (self.peer_name and not self.peer):
            return "", ""
        ours, peer = statistics.median(self.ours), statistics.median(self.peer or [0.0])
        ratio = f"{peer / ours:.2f}×" if peer else ""
        if self.speedup is not None:
            return ratio, f"≥ {self.speedup:.3g}×: {'met' if peer / ours >= self.speedup else 'missed'}"
        if self.extra is not None:
            limit = _time(self.extra) + (" more" if peer else "")
            return ratio, f"≤ {limit}: {'met' if ours - peer <= self.extra else 'missed'}"
        return ratio, ""


HEADER = "| work | ours | peer | peer's time | speed-up | target | note |\n|---|---|---|---|---|---|---|"


def _time(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 0.9995 else (1e3, "ms") if seconds >= 0.9995e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


def _spread(times: Sequence[float]) -> str:
    """The median, and half the interquartile range as a share of it."""
    if len(times) < 2:
        return _time(times[0]) if times else "not measured"
    low, median, high = statistics.quantiles(times, n=4, method="inclusive")
    return f"{_time(median)} ±{(high - low) / 2 / median:.0%}"


def _batch(work: Work, calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        work()
    return (time.perf_counter() - start) / calls


def measure(*works: Work, rounds: int = 11) -> list[list[float]]:
    """Seconds a call for each work, once a round, after a warm-up. Quick calls run in batches of 20 ms."""
    for work in works:
        work()
    sizes = [max(1, int(0.02 / _batch(work, 1))) for work in works]
    samples = [[_batch(work, size) for work, size in zip(works, sizes, strict=True)] for _ in range(rounds)]
    return [list(times) for times in zip(*samples, strict=True)]


def compare(
    work: str,
    ours: Work,
    peer_name: str,
    peer: Work,
    *,
    speedup: float | None = None,
    extra: float | None = None,
    rounds: int = 11,
) -> Row:
    """Time two callables in this process."""
    our_times, peer_times = measure(ours, peer, rounds=rounds)
    return Row(work, our_times, peer_name, peer_times, speedup, extra)


def fresh(function: Callable[..., Result], *arguments: Any, **options: Any) -> Result:
    """Call a module's function in a new process. Its arguments and its result, usually a Row, are pickled.

    A process that has freed large arrays keeps their pages, which spares later rows the page faults that users meet.
    """
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments, **options).result()


def caffe_program(name: str) -> Path | None:
    """A program of the real Caffe that ``CAFFE_ENV`` names (``python`` is pycaffe's), if there is one."""
    folder = os.environ.get("CAFFE_ENV")
    return Path(folder, "bin", name) if folder else None


def run(*command: object, folder: Path | None = None) -> str:
    """What a program prints. Caffe's log is turned off."""
    quiet = os.environ | {"GLOG_minloglevel": "2"}
    parts = list(map(str, command))
    return subprocess.run(parts, cwd=folder, env=quiet, check=True, capture_output=True, text=True).stdout


def pycaffe(script: str, *arguments: object, folder: Path | None = None) -> list[float]:
    """The times that a script prints, as a JSON list, in a new process of real Caffe's Python; none without it."""
    python = caffe_program("python")
    return json.loads(run(python, "-c", script, *arguments, folder=folder)) if python else []
