"""Timing the card's work with CUDA events, less the time that the host takes to compile it."""

from __future__ import annotations

import collections
import functools
import math
import threading
from time import perf_counter
from typing import Any, ClassVar

import cupy

from caffeviz.trace.events import DeviceTime


class _Running(threading.local):
    watch: CudaStopwatch | None = None


_running = _Running()


class CudaStopwatch:
    """Pairs of CUDA events. Nothing waits until the time is read, or until it is far behind the newest."""

    _unread: ClassVar[collections.deque[CudaStopwatch]] = collections.deque()
    # An event and the host's time when it happened. CUDA's intervals are float32, so it is renewed often.
    _epoch: ClassVar[tuple[Any, float]] = (None, -math.inf)

    def __init__(self) -> None:
        if perf_counter() - self._epoch[1] > 1:
            event = cupy.cuda.Stream(non_blocking=True).record(cupy.cuda.Event())
            event.synchronize()
            CudaStopwatch._epoch = event, perf_counter()
        self._since = self._epoch
        self._laps: list[tuple[Any, Any]] = []
        self._result = DeviceTime(0.0, 0.0, 0.0)
        self._called = self._returned = perf_counter()
        _running.watch = self
        self.start_lap()

    def start_lap(self) -> None:
        self._laps.append((cupy.cuda.Event(), cupy.cuda.Event()))
        self._laps[-1][0].record()

    def end_lap(self) -> None:
        self._laps[-1][1].record()

    def stop(self) -> None:
        self.end_lap()
        self._returned = perf_counter()
        _running.watch = None
        self._unread.append(self)
        if len(self._unread) > 2048:
            self._unread.popleft().result()

    def result(self) -> DeviceTime:
        if laps := self._laps:
            (epoch, then), last = self._since, laps[-1][1]
            last.synchronize()
            seconds = sum(cupy.cuda.get_elapsed_time(start, end) for start, end in laps) / 1e3
            ended = then + cupy.cuda.get_elapsed_time(epoch, last) / 1e3
            began = max(self._called, ended - seconds)
            self._result, self._laps = DeviceTime(seconds, began, self._returned - self._called), []
        return self._result

    def seconds(self) -> float:
        return self.result().seconds


def leave_out_compiling() -> None:
    """CuPy compiles a kernel within its first call, while the card idles. Have the stopwatch pause for that."""
    compile_module = getattr(cupy.cuda.compiler, "_compile_module_with_cache", None)
    if (
        compile_module is None
    ):  # CuPy does not promise this name, and all but these times is right without it.
        return

    @functools.wraps(compile_module)
    def between_laps(*args: Any, **kwargs: Any) -> Any:
        if (watch := _running.watch) is None:
            return compile_module(*args, **kwargs)
        watch.end_lap()
        try:
            return compile_module(*args, **kwargs)
        finally:
            watch.start_lap()

    cupy.cuda.compiler._compile_module_with_cache = between_laps
