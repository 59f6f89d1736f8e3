"""One run of a student's answer: random inputs go in, and values and traffic are examined."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, NoReturn, TypeVar

import numpy as np

from caffeviz.analysis.findings import WRONG_RESULTS, Finding
from caffeviz.analysis.timeline import Timeline
from caffeviz.blob import Blob
from caffeviz.course.wording import describe, difference, explained, raised, stopped
from caffeviz.device import host_values, to_device
from caffeviz.syncedmem import HEAD_AT_CPU, HEAD_AT_GPU, SYNCED, UNINITIALIZED, SyncedHead
from caffeviz.trace import Trace
from caffeviz.trace.events import PLACE, SIDES, Access, Call, Copy, Event, Work
from caffeviz.trace.recorder import record_everything
from caffeviz.util.garbage import no_collection
from caffeviz.util.text import counted, duration, format_bytes

T = TypeVar("T")


class Failure(Exception):
    """What is wrong with an answer, and the index of the event to blame if there is one."""

    def __init__(self, message: str, event: int | None = None, timeline: Timeline | None = None) -> None:
        super().__init__(message)
        self.message, self.event, self.timeline = message, event, timeline


class Unanswered(Failure):
    """The answer is still the starter."""


class Waste(Failure):
    """The answer takes too many transfers or calls, or too much time or memory."""


class _Endless(BaseException):
    """Ends a run that has too many events. An answer's ``except Exception`` does not catch it."""


class _Limit(NamedTuple):
    """Watches a recording for an answer that never ends."""

    trace: Trace
    max_events: int

    def heard(self, event: Event) -> None:
        if len(self.trace.events) > self.max_events and event.kind != "free":
            raise _Endless

    def remarked(self, remark: object) -> None: ...

    def finish(self) -> None: ...


class Trial:
    """What an exercise is written with: make inputs, ``run`` the answer, then say what to ``expect``."""

    def __init__(
        self, answer: Callable[..., Any], number: int, rng: np.random.Generator, values_only: bool = False
    ) -> None:
        self.answer, self.rng = answer, rng
        self.parts: set[str] = set()  # "values" and "cost", once an expectation of that kind has come up.
        self.judges_findings = True  # False where the exercise, not the answer, wrote the program.
        self.max_events = 100_000  # A run that goes on past these is taken to be endless.
        self._values_only = values_only
        self.trace = Trace()
        self.call = ""  # The last run, as a student would have typed it.
        self._choices = number
        self._inputs: dict[tuple[Blob, bool], np.ndarray] = {}

    # Inputs

    def choose(self, *options: T) -> T:
        """Each option in turn from one trial to the next. Several calls go through all combinations."""
        self._choices, index = divmod(self._choices, len(options))
        return options[index]

    def sizes(self, count: int, low: int = 2, high: int = 7) -> list[int]:
        """Random sizes from ``low`` to ``high``, all different, so that mixing up two of them shows."""
        return self.rng.choice(np.arange(low, high + 1), count, replace=False).tolist()

    def array(self, *shape: int) -> np.ndarray:
        """Read-only random float32 quarters from -5 to 5, never 0: short to read, and exact to add."""
        values = np.asarray(
            self.rng.integers(1, 21, shape) * self.rng.choice([-0.25, 0.25], shape), np.float32
        )
        values.flags.writeable = False
        return values

    def blob(
        self, name: str, data: np.ndarray, head: SyncedHead = HEAD_AT_CPU, diff: np.ndarray | None = None
    ) -> Blob:
        """A blob in that state, with other numbers on its stale side. The diff, if given, has the same head.

        The answer must leave its values alone, unless the exercise goes on to ``expect`` new ones.
        """
        blob = Blob(data.shape, name=name)
        for part, values in (("data", data), ("diff", diff)):
            if values is None or head is UNINITIALIZED:
                continue
            on_host, on_device = (getattr(blob, f"mutable_{side}_{part}") for side in SIDES)
            if head is HEAD_AT_GPU:
                on_host()[...] = values + self.array(*data.shape)
                on_device()[...] = to_device(values)
            else:
                on_device()[...] = to_device(values + self.array(*data.shape))
                on_host()[...] = values
            if head is SYNCED:
                getattr(blob, f"gpu_{part}")()
            self._inputs[blob, part == "diff"] = np.array(values)
        return blob

    def release(self, blob: Blob, diff: bool = False) -> None:
        """Let the answer leave whatever it likes in a blob's data, or its diff."""
        self._inputs.pop((blob, diff), None)

    def run(self, *arguments: Any, call: Callable[..., Any] | None = None) -> Any:
        """Call the answer while recording, and give its result. ``call`` runs something that uses the answer."""
        name = getattr(call or self.answer, "__name__", "answer")
        self.call = f"{name}({', '.join(map(describe, arguments))})"
        recorder = record_everything()
        recorder.watchers.append(_Limit(recorder.trace, self.max_events))
        try:
            # When cycles are collected depends on all that the process has done, and the peak must not.
            with no_collection(), recorder as self.trace:
                return (call or self.answer)(*arguments)
        except _Endless as error:
            self.trace = Trace()  # It is too long to search or show.
            raise Failure(stopped(error, f"after {self.max_events:,} events")) from None
        except (Exception, SystemExit) as error:
            if isinstance(error, NotImplementedError) and not error.args:
                raise Unanswered("Replace the line raise NotImplementedError() with your code.") from None
            raise Failure(raised(error), self._last(lambda event: True)) from None

    # Expectations

    def fail(self, message: str, event: int | None = None) -> NoReturn:
        """End the check with a message, and open the player at that index into ``trace.events``."""
        raise Failure(message, event)

    def require(self, holds: object, message: str) -> None:
        """Fail with the message unless something holds."""
        self.parts.add("values")
        if not holds:
            self.fail(message, self._last(lambda event: True))

    def expect(
        self, found: Any, wanted: Any, what: str = "The result", mistakes: Mapping[str, Any] | None = None
    ) -> None:
        """Compare a result, with a tolerance for floats. ``mistakes`` maps a remark to the result that earns it."""
        self.parts.add("values")
        if problem := difference(found, wanted):
            self.fail(explained(f"{what} {problem}.", found, mistakes), self._last(lambda event: True))

    def expect_blob(
        self, blob: Any, wanted: np.ndarray, diff: bool = False, mistakes: Mapping[str, Any] | None = None
    ) -> None:
        """Compare a blob's data, or its diff, on each side that is current. This moves no head."""
        self.require(isinstance(blob, Blob), f"The result is {describe(blob)}, and should be a Blob.")
        self.release(blob, diff)
        memory, name = (
            (blob.diff_memory, f"{blob.name}.diff") if diff else (blob.data_memory, f"{blob.name}.data")
        )
        writer = self._last(lambda event: _writes(event, memory.id))
        if memory.head is UNINITIALIZED:
            self.fail(f"{name} is UNINITIALIZED: nothing has written it.", self._last(lambda event: True))
        for side in filter(memory.head.is_current, SIDES):
            found = host_values(blob.peek(side, diff))
            if problem := difference(found, wanted):
                message = explained(f"On the {PLACE[side]}, {name} {problem}.", found, mistakes)
                self.fail(message, self._last(lambda event: True) if writer is None else writer)

    def expect_head(self, blob: Blob, *heads: SyncedHead) -> None:
        """The head of the blob's data must be one of these."""
        memory = blob.data_memory
        if self._judges_cost() and memory.head not in heads:
            raise Waste(
                f"{blob.name} ends as {memory.head}, and should end as {' or '.join(map(str, heads))}.",
                self._last(lambda event: isinstance(event, Access) and event.memory == memory.id),
            )

    def expect_transfers(self, at_most: int, scalars: int = 0) -> None:
        """Limit the copies between host and device. So many downloads of one number each are not counted."""
        crossings = []
        for index, event in enumerate(self.trace.events):
            if isinstance(event, Copy) and event.crosses:
                if scalars and event.direction == "d2h" and not event.sync and event.nbytes <= 8:
                    scalars -= 1
                else:
                    crossings.append(index)
        if self._judges_cost() and len(crossings) > at_most:
            extra = self.trace.events[crossings[at_most]]
            allowed = f"{at_most} would do" if at_most else "none is needed"
            raise Waste(
                f"It made {counted(len(crossings), 'transfer')} where {allowed}. "
                f"Transfer {at_most + 1} is at line {extra.line}: {extra}.",
                crossings[at_most],
            )

    def expect_calls(self, name: str, times: int) -> None:
        """A math function, such as "caffe_gpu_gemm", must have been called just so often."""
        calls = self._indices(lambda event: isinstance(event, Call) and event.name == name)
        if self._judges_cost() and len(calls) != times:
            message = f"It made {counted(len(calls), 'call')} of {name}, and should make {times}."
            raise Waste(message, calls[times] if len(calls) > times else self._last(lambda event: True))

    def expect_time(self, at_most: float, card: str = "T4") -> None:
        """Limit the run's seconds, as modelled on a card. The host's longest wait takes the blame."""
        if not self._judges_cost():
            return
        timeline = self.trace.timeline(card)
        if timeline.seconds <= at_most * (1 + 1e-9):
            return
        message = (
            f"It takes {duration(timeline.seconds)}, {timeline.provenance}, where {duration(at_most)} would do. "
            f"The device is busy for {timeline.share(timeline.busy())} of that."
        )
        event = None
        for longest in timeline.waits_by_line()[:1]:
            message += f" The host waits {duration(longest.seconds)} in {longest.cause} at line {longest.origin.line}."
            event = longest.waits[0].event
        raise Waste(message, event, timeline)

    def expect_waits(self, at_most: int) -> None:
        """Limit how often the host waits for the device, however briefly."""
        if not self._judges_cost() or len((timeline := self.trace.timeline()).waits) <= at_most:
            return
        most = max(timeline.waits_by_line(), key=lambda row: len(row.waits))
        allowed = f"{at_most} would do" if at_most else "none is needed"
        raise Waste(
            f"The host has {counted(len(timeline.waits), 'wait')} where {allowed}. "
            f"Line {most.origin.line} has {len(most.waits)}, in {most.cause}.",
            most.waits[0].event,
            timeline,
        )

    def expect_memory(self, at_most: float) -> None:
        """Limit the bytes that the device holds at once, which include the inputs that the answer uses."""
        if not self._judges_cost() or (peak := self.trace.peak()).nbytes <= at_most:
            return
        held, allowed = format_bytes(peak.nbytes), format_bytes(at_most)
        if held == allowed:
            held, allowed = f"{peak.nbytes:,} B", f"{at_most:,.0f} B"
        largest = ", ".join(f"{each.name} ({format_bytes(each.nbytes)})" for each in peak.held[:3])
        message = (
            f"The device holds {held} {f'at line {peak.line}' if peak.line else 'from the start'}, where {allowed} "
            f"would do. That is {counted(len(peak.held), 'array')}, with the largest first: {largest}"
        )
        raise Waste(message + ("." if len(peak.held) <= 3 else ", ..."), peak.event, self.trace.timeline())

    def finish(self) -> None:
        """What holds for every exercise: inputs keep their values, and no finding says that a result may be wrong."""
        for (blob, diff), values in list(self._inputs.items()):
            try:
                self.expect_blob(blob, values, diff)
            except Failure as failure:
                self.fail(f"{blob.name} is an input, but it changed. {failure.message}", failure.event)
        if self.findings(waste=False):
            self.fail("The values came out right here, but on a real card they may not.")

    def findings(self, waste: bool) -> list[Finding]:
        """Those that the answer is to blame for: the ones of wrong results, and then, if asked, those of waste."""
        found = list(self.trace.findings()) if self.judges_findings else []
        wrong = [finding for finding in found if finding.kind in WRONG_RESULTS]
        return wrong + [finding for finding in found if waste and finding.kind not in WRONG_RESULTS]

    def _judges_cost(self) -> bool:
        self.parts.add("cost")
        return not self._values_only

    def _indices(self, matches: Callable[[Event], bool]) -> list[int]:
        return [index for index, event in enumerate(self.trace.events) if matches(event)]

    def _last(self, matches: Callable[[Event], bool]) -> int | None:
        return max(self._indices(lambda event: event.kind != "free" and matches(event)), default=None)


def _writes(event: Event, memory: int) -> bool:
    if isinstance(event, Work):
        return any(operand.writes and operand.memory == memory for operand in event.operands)
    return isinstance(event, Access) and event.mutable and event.memory == memory
