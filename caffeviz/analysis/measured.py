"""The spans and waits of a trace that was recorded on a card, from its CUDA events and the host's clock."""

from itertools import pairwise

from caffeviz.analysis.spans import HostWait, Origin, Span
from caffeviz.analysis.tasks import Log, Task, task_of
from caffeviz.trace import events as ev


def measure(events: list[ev.Event], log: Log) -> None:
    """Fill the log. Time 0 is that of the first event."""
    reader = _Reader(log, min((event.time for event in events), default=0.0))
    tasks = [task_of(event) for event in events]
    for index, (event, task) in enumerate(zip(events, tasks, strict=True)):
        if isinstance(event, ev.Mark):
            reader.marked[event.mark] = reader.last.get(event.stream)
        elif isinstance(event, ev.Synchronize) and event.held:
            reader.synchronize(index, event)
        elif task and isinstance(event, ev.Work) and task.lane != "host":
            reader.device_work(index, event, task)
        elif task and isinstance(event, ev.Work | ev.HostWork):
            log.add_work(index, task, *reader.occupy_host(event.time, event.time + event.seconds), None)
    log.spans += _gaps([*(span for span in log.spans if span.lane == "host"), *log.waits])


class _Reader:
    def __init__(self, log: Log, zero: float) -> None:
        self.log, self.zero = log, zero
        self.now = 0.0
        self.last: dict[int, int] = {}  # The newest span on each stream,
        self.marked: dict[int, int | None] = {}  # and the newest before each CUDA event.

    def occupy_host(self, since: float, until: float) -> tuple[float, float]:
        """Two readings of the host's clock as times of the timeline, after all that the host did before."""
        start = max(self.now, since - self.zero)
        self.now = max(start, until - self.zero)
        return start, self.now

    def device_work(self, index: int, event: ev.Work, task: Task) -> None:
        log = self.log
        began = max(event.began, event.time) - self.zero
        if task.stream in self.last:
            began = max(began, log.spans[self.last[task.stream]].end)
        start, end = self.occupy_host(event.time, event.time + event.held)
        launch = None if task.holds else log.add_launch(index, task, start, end)
        self.last[task.stream] = log.add_work(index, task, began, began + event.seconds, launch)
        if task.holds:
            log.add_wait(index, task.holds, start, end, self.last[task.stream])

    def synchronize(self, index: int, event: ev.Synchronize) -> None:
        start, end = self.occupy_host(event.time, event.time + event.held)
        own = self.last.get(event.stream) if event.target == "stream" else self.marked.get(event.mark)
        awaited = self.last.values() if event.target == "device" else [own]
        ends = [(self.log.spans[span].end, span) for span in awaited if span is not None]
        on = max(ends)[1] if ends and max(ends)[0] > start else None
        self.log.add_wait(index, "synchronize", start, end, on)


def _gaps(host: list[Span | HostWait]) -> list[Span]:
    """Between two recorded calls the host is not idle: it runs the program, and the recorder."""
    host.sort(key=lambda item: (item.start, item.end))
    gaps = []
    for before, after in pairwise(host):
        if after.start > before.end:
            scope = Origin(layer=after.origin.layer, pass_name=after.origin.pass_name)
            origin = scope if before.origin[3:] == scope[3:] else Origin()
            gaps.append(Span("host", before.end, after.start, "other Python", origin=origin))
    return gaps
