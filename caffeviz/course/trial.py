"""One run of a student's answer: random inputs go in, and values and traffic are examined."""

import linecache
import os
import sysconfig
import traceback
from collections.abc import Callable, Mapping
from typing import Any, NoReturn, TypeVar

import numpy as np

from caffeviz.analysis.findings import WRONG_RESULTS, Finding
from caffeviz.analysis.timeline import Timeline
from caffeviz.blob import Blob
from caffeviz.device import device_of, peek, to_device
from caffeviz.syncedmem import HEAD_AT_CPU, HEAD_AT_GPU, SYNCED, UNINITIALIZED, SyncedHead
from caffeviz.trace import Trace, record
from caffeviz.trace.events import PLACE, SIDES, Access, Call, Copy, Event, Work
from caffeviz.trace.sites import PACKAGE
from caffeviz.util.text import counted, duration

T = TypeVar("T")


class Failure(Exception):
    """What is wrong with an answer, and the index of the event to blame if there is one."""

    def __init__(self, message: str, event: int | None = None, timeline: Timeline | None = None) -> None:
        super().__init__(message)
        self.message, self.event, self.timeline = message, event, timeline


class Unanswered(Failure):
    """The answer is still the starter."""


class Trial:
    """What an exercise is written with: make inputs, ``run`` the answer, then say what to ``expect``."""

    def __init__(
        self, answer: Callable[..., Any], number: int, rng: np.random.Generator, values_only: bool = False
    ) -> None:
        self.answer, self.rng = answer, rng
        self.parts: set[str] = set()  # "values" and "cost", once an expectation of that kind has come up.
        self.judges_findings = True  # False where the exercise, not the answer, wrote the program.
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
        self.call = f"{name}({', '.join(map(_describe, arguments))})"
        try:
            with record() as self.trace:
                return (call or self.answer)(*arguments)
        except Exception as error:
            if isinstance(error, NotImplementedError) and not error.args:
                raise Unanswered("Replace the line raise NotImplementedError() with your code.") from None
            raise Failure(blame_line(error), self._last(lambda event: True)) from None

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
        if problem := _difference(found, wanted):
            self.fail(_explained(f"{what} {problem}.", found, mistakes), self._last(lambda event: True))

    def expect_blob(
        self, blob: Any, wanted: np.ndarray, diff: bool = False, mistakes: Mapping[str, Any] | None = None
    ) -> None:
        """Compare a blob's data, or its diff, on each side that is current. This moves no head."""
        self.require(isinstance(blob, Blob), f"The result is {_describe(blob)}, and should be a Blob.")
        self.release(blob, diff)
        memory, name = (
            (blob.diff_memory, f"{blob.name}.diff") if diff else (blob.data_memory, f"{blob.name}.data")
        )
        writer = self._last(lambda event: _writes(event, memory.id))
        if memory.head is UNINITIALIZED:
            self.fail(f"{name} is UNINITIALIZED: nothing has written it.", self._last(lambda event: True))
        for side in filter(memory.head.is_current, SIDES):
            found = peek(blob.peek(side, diff))
            if problem := _difference(found, wanted):
                message = _explained(f"On the {PLACE[side]}, {name} {problem}.", found, mistakes)
                self.fail(message, self._last(lambda event: True) if writer is None else writer)

    def expect_head(self, blob: Blob, *heads: SyncedHead) -> None:
        """The head of the blob's data must be one of these."""
        memory = blob.data_memory
        if self._judges_cost() and memory.head not in heads:
            self.fail(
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
            self.fail(
                f"It made {counted(len(crossings), 'transfer')} where {allowed}. "
                f"Transfer {at_most + 1} is at line {extra.line}: {extra}.",
                crossings[at_most],
            )

    def expect_calls(self, name: str, times: int) -> None:
        """A math function, such as "caffe_gpu_gemm", must have been called just so often."""
        calls = self._indices(lambda event: isinstance(event, Call) and event.name == name)
        if self._judges_cost() and len(calls) != times:
            message = f"It made {counted(len(calls), 'call')} of {name}, and should make {times}."
            self.fail(message, calls[times] if len(calls) > times else self._last(lambda event: True))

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
        raise Failure(message, event, timeline)

    def finish(self) -> None:
        """What holds for every exercise: inputs keep their values, and the trace has no findings."""
        for (blob, diff), values in list(self._inputs.items()):
            try:
                self.expect_blob(blob, values, diff)
            except Failure as failure:
                self.fail(f"{blob.name} is an input, but it changed. {failure.message}", failure.event)
        findings = self.findings()
        if any(finding.kind in WRONG_RESULTS for finding in findings):
            self.fail("The values came out right here, but on a real card they may not.")
        if findings and not self._values_only:
            self.fail("The values are right, but the trace is not clean.")

    def findings(self) -> list[Finding]:
        """Those that the answer is to blame for."""
        return list(self.trace.findings()) if self.judges_findings else []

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


def _describe(value: Any) -> str:
    if isinstance(value, Blob):
        return f"<{value.name}: {value.shape}, {value.data_memory.head}>"
    if isinstance(value, np.ndarray) and value.ndim == 1 and len(value) <= 8:
        return str(value)
    if getattr(value, "ndim", 0):
        return f"<{'device ' * bool(device_of(value))}array {value.shape}>"
    if (
        isinstance(value, list)
        and value
        and all(isinstance(item, Blob) or getattr(item, "ndim", 0) for item in value)
    ):
        return f"[{', '.join(map(_describe, value[:4]))}{', ...' if value[4:] else ''}]"
    if isinstance(value, os.PathLike):
        return f"<path {os.path.basename(value)}>"
    if callable(value) or hasattr(value, "DESCRIPTOR"):
        return f"<{getattr(value, '__name__', type(value).__name__)}>"
    text = repr(value.item() if isinstance(value, np.generic) else value)
    return text if len(text) <= 120 else f"{text[:117]}..."


def blame_line(error: BaseException) -> str:
    """The error, with the innermost line that can be shown and is neither caffeviz's nor a library's."""
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        file = frame.f_code.co_filename
        is_library = file.startswith((PACKAGE, sysconfig.get_path("stdlib"))) or "site-packages" in file
        if not is_library and (source := linecache.getline(file, line).strip()):
            return f"Line {line} raised {text}\n    {source}"
    return f"It raised {text}"


def _explained(message: str, found: Any, mistakes: Mapping[str, Any] | None) -> str:
    remarks = [remark for remark, result in (mistakes or {}).items() if not _difference(found, result)]
    return " ".join([message, *remarks[:1]])


def _difference(found: Any, wanted: Any) -> str:
    """How a result differs from the one wanted, as the end of a sentence; empty if it does not."""
    if found is None and wanted is not None:
        return "is None. Is a return missing? It should be " + _describe(wanted)
    plain = f"is {_describe(found)}, and should be {_describe(wanted)}"
    expected = np.asarray(wanted)
    if expected.dtype.kind not in "biuf":
        same = isinstance(found, type(wanted) | list | bytearray) and list(found or ()) == list(wanted or ())
        return "" if same else plain
    if device_of(found):
        return "is still in device memory, and should be on the host"
    if isinstance(found, list | tuple) and any(map(device_of, found)):
        return "holds values that are still in device memory. float(value) or value.item() fetches one"
    try:
        actual = np.asarray(found)
    except (TypeError, ValueError):
        return plain
    if actual.dtype.kind not in "biuf":
        return plain
    if actual.shape != expected.shape:
        shaped = isinstance(wanted, np.ndarray)
        return f"has shape {actual.shape}, and should have shape {expected.shape}" if shaped else plain
    slack = 1e-4 * float(np.abs(expected).max(initial=0)) if expected.dtype.kind == "f" else 0
    wrong = np.argwhere(~np.isclose(actual, expected, rtol=0, atol=slack))
    if not len(wrong):
        return ""
    if not expected.ndim or isinstance(wanted, tuple):
        return plain
    at = tuple(wrong[0].tolist())
    return (
        f"is wrong in {len(wrong):,} of {counted(expected.size, 'place')}: "
        f"{list(at)} is {actual[at]:.6g}, and should be {expected[at]:.6g}"
    )
