"""The scheduler: when each of a trace's events would happen on a named card.

It reads no measured time, so the result is the same on every machine. docs/timeline.md gives its assumptions.
"""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from caffeviz.analysis import cards
from caffeviz.analysis.cards import CALL_SECONDS, COPY_SECONDS, Card
from caffeviz.analysis.engines import Command, Engines, Position
from caffeviz.analysis.measured import measure
from caffeviz.analysis.memory_usage import usage_of
from caffeviz.analysis.spans import WaitKind
from caffeviz.analysis.tasks import Log, Task, task_of
from caffeviz.analysis.timeline import Timeline
from caffeviz.trace import events as ev
from caffeviz.util.garbage import no_collection

if TYPE_CHECKING:
    from caffeviz.trace.trace import Trace


class _Call(NamedTuple):
    """The host does a task itself, or launches it as ``command``."""

    event: int
    task: Task
    start: float
    end: float
    command: Command | None


class _Stall(NamedTuple):
    event: int
    kind: WaitKind
    start: float
    end: float
    command: Command


class _Schedule:
    """The host goes through the events in order, and the engines work beside it."""

    def __init__(self, events: Sequence[ev.Event], card: Card) -> None:
        self.card, self.engines, self.now = card, Engines(), 0.0
        self.calls: list[_Call] = []
        self.stalls: list[_Stall] = []
        self._marks: dict[int, Position] = {}  # One that was recorded before the trace began is past.
        for index, event in enumerate(events):
            if task := task_of(event):
                self._call(index, event, task)
            elif isinstance(event, ev.Mark):
                self._marks[event.mark] = self.engines.position(event.stream)
            elif isinstance(event, ev.Wait):
                self.engines.hold(event.stream, self._marks.get(event.mark, {}))
            elif isinstance(event, ev.Synchronize) and (command := self._awaited(event)):
                self._stall(index, "synchronize", command, command.end)
        last = self.engines.finish_all()
        self.seconds = max(self.now, last.end if last else 0.0)

    def _call(self, index: int, event: ev.Event, task: Task) -> None:
        start, command = self.now, None
        seconds = event.seconds if isinstance(event, ev.HostWork) else self._price(task)
        if task.lane == "host":
            self.now += seconds
        else:
            self.now += CALL_SECONDS
            command = self.engines.launch(task.lane, seconds, task.stream, self.now)
        self.calls.append(_Call(index, task, start, self.now, command))
        if command and task.holds:
            self.engines.finish([command])
            # A pageable upload returns once its last bytes are staged, a little before they arrive.
            is_staged = task.lane == "h2d" and task.kind == "pageable copy"
            self._stall(index, task.holds, command, command.end - COPY_SECONDS if is_staged else command.end)

    def _price(self, task: Task) -> float:
        if task.lane in ("h2d", "d2h"):
            return self.card.copy_seconds(task.nbytes, pinned=task.kind == "copy")
        traffic = 2 * task.nbytes if task.kind == "copy" else task.nbytes
        price = cards.host_seconds if task.lane == "host" else self.card.kernel_seconds
        return price(task.flops, traffic, task.dtype)

    def _awaited(self, event: ev.Synchronize) -> Command | None:
        if event.target == "device":
            return self.engines.finish_all()
        if event.target == "stream":
            return self.engines.finish(self.engines.position(event.stream).values())
        return self.engines.finish(self._marks.get(event.mark, {}).values())

    def _stall(self, index: int, kind: WaitKind, command: Command, until: float) -> None:
        if until > self.now:
            self.stalls.append(_Stall(index, kind, self.now, until, command))
            self.now = until


@no_collection()
def modelled_seconds(events: Sequence[ev.Event], card: str | Card | None = None) -> float:
    """How long these events would take: a trace's own, or an edited list of them."""
    return _Schedule(events, cards.find_card(cards.DEFAULT_CARD if card is None else card)).seconds


@no_collection()
def timeline_of(trace: "Trace", card: str | Card | None = None) -> Timeline:
    """Modelled on ``card``. With none: measured if the trace was recorded on CUDA, else on the default card."""
    log, on_card = Log(trace), partial(timeline_of, trace)
    if card is None and trace.device == "cuda":
        measure(trace.events, log)
        memory = usage_of(trace, log.spans, log.waits)
        return Timeline(log.spans, log.waits, "measured", trace.card, log.notes, memory, on_card)
    chosen = cards.find_card(cards.DEFAULT_CARD if card is None else card)
    schedule = _Schedule(trace.events, chosen)

    # The host's spans come first, so a command's span is found from its number.
    first_command = len(schedule.calls)
    for index, task, start, end, command in schedule.calls:
        if command:
            log.add_launch(index, task, start, end)
        else:
            log.add_work(index, task, start, end, None)
    for launch, (index, task, _, _, command) in enumerate(schedule.calls):
        if command:
            behind = first_command + command.behind.number if command.behind else None
            log.add_work(index, task, command.start, command.end, launch, behind)
    for index, kind, start, end, command in schedule.stalls:
        log.add_wait(index, kind, start, end, first_command + command.number)
    memory = usage_of(trace, log.spans, log.waits, chosen.capacity)
    return Timeline(log.spans, log.waits, "modelled", cards.short_name(chosen), log.notes, memory, on_card)
