"""A card's queues: each stream keeps its order, and each engine does one job at a time."""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterable
from dataclasses import dataclass, field

Position = dict[int, "Job"]  # What a CUDA event marks: the last job before it on each stream.


@dataclass(slots=True, eq=False)
class Job:
    """Work for one engine. Its ``start`` and ``end`` are infinite until the engine has taken it."""

    number: int
    engine: str
    seconds: float
    ready: float  # The earliest start, as far as is known.
    start: float = math.inf
    end: float = math.inf
    behind: Job | None = None  # The job whose end let it start, unless its launch did.
    unplaced: int = 0  # How many of the jobs that it follows have no time yet.
    followers: list[Job] = field(default_factory=list)


class Engines:
    """An engine takes jobs in the order in which they become ready.

    A job launched later can overtake one that waits for another stream. So jobs get their times only when
    the host waits for them: by then, all that could overtake them has been launched.
    """

    def __init__(self) -> None:
        self.jobs: list[Job] = []
        self._positions: dict[int, Position] = {}  # What each stream's next job must follow.
        self._ready: list[tuple[float, int]] = []  # A heap of (time, job number).
        self._last: dict[str, Job] = {}  # On each engine.

    def launch(self, engine: str, seconds: float, stream: int, now: float) -> Job:
        job = Job(len(self.jobs), engine, seconds, now)
        self.jobs.append(job)
        for earlier in self.position(stream).values():
            if earlier.end == math.inf:
                job.unplaced += 1
                earlier.followers.append(job)
            elif earlier.end > job.ready:
                job.ready, job.behind = earlier.end, earlier
        if not job.unplaced:
            heapq.heappush(self._ready, (job.ready, job.number))
        self._positions[stream] = {stream: job}
        return job

    def position(self, stream: int) -> Position:
        """All that the stream has been given so far."""
        return self._positions.get(stream, {})

    def hold(self, stream: int, position: Position) -> None:
        """Let the stream's later jobs wait for that position. The host does not."""
        merged = dict(self.position(stream))
        for other, job in position.items():
            if other not in merged or merged[other].number < job.number:
                merged[other] = job
        self._positions[stream] = merged

    def finish(self, jobs: Iterable[Job]) -> Job | None:
        """Run until these jobs have their times, and give the one that ends last."""
        last = None
        for job in jobs:
            while job.end == math.inf:
                self._start_next()
            if last is None or job.end > last.end:
                last = job
        return last

    def finish_all(self) -> Job | None:
        while self._ready:
            self._start_next()
        return self.finish(self._last.values())

    def _start_next(self) -> None:
        job = self.jobs[heapq.heappop(self._ready)[1]]
        job.start, before = job.ready, self._last.get(job.engine)
        if before and before.end > job.start:
            job.start, job.behind = before.end, before
        job.end = job.start + job.seconds
        self._last[job.engine] = job
        for follower in job.followers:
            if job.end > follower.ready:
                follower.ready, follower.behind = job.end, job
            follower.unplaced -= 1
            if not follower.unplaced:
                heapq.heappush(self._ready, (follower.ready, follower.number))
        job.followers.clear()
