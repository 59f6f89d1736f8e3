"""Timing many small workloads fairly."""

import contextlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tqdm import tqdm

from caffeviz.device.base import HostStopwatch
from caffeviz.profiling.records import Timing
from caffeviz.trace.events import Stopwatch

RUN_SECONDS = 0.002  # Quick calls are batched into runs this long, well above any clock's resolution.
MAX_BATCH = 2000

Work = Callable[[], object]


@dataclass(frozen=True)
class Workload:
    """Some work, the clock that times it, and the conditions it runs under."""

    work: Work
    stopwatch: Callable[[], Stopwatch] = HostStopwatch
    setting: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext

    def run(self, calls: int = 1) -> float:
        """Seconds a call, over that many in a row."""
        work = self.work
        with self.setting():
            watch = self.stopwatch()
            for _ in range(calls):
                work()
            watch.stop()
            return max(watch.seconds(), 1e-9) / calls

    def warm_up(self) -> int:
        """Pay for first use (threads, kernels, page faults), and find how many calls fill a run."""
        seconds = self.run()
        if seconds < 0.25:  # Else first use is a small part of it, and the work too long to repeat for this.
            seconds = min(self.run(), self.run()) if seconds < 0.02 else self.run()
        return min(MAX_BATCH, math.ceil(RUN_SECONDS / seconds))


def time_workloads(workloads: Sequence[Workload], repeats: int, progress: bool = False) -> list[Timing]:
    """Time the workloads in turns, so that a burst of other load spoils one run of a workload, and not them all."""
    rounds = []
    with tqdm(total=repeats + 1, desc="profile_gemm", unit="round", leave=False, disable=not progress) as bar:
        batches = [workload.warm_up() for workload in workloads]
        bar.update()
        for _ in range(repeats):
            rounds.append([workload.run(calls) for workload, calls in zip(workloads, batches, strict=True)])
            bar.update()
    return [Timing.of(runs) for runs in zip(*rounds, strict=True)]
