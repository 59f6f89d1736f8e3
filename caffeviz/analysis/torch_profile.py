"""A torch.profiler trace as a measured timeline. torch is not needed.

Only names, lines and times are kept: not the machine's name, the user's or any folder.
"""

import math
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from caffeviz.analysis.spans import HostWait, Lane, Origin, Span, WaitKind
from caffeviz.analysis.timeline import Timeline
from caffeviz.analysis.torch_events import Event, events_by_role, place_of, plain
from caffeviz.util.text import counted

_AUTOGRAD = "autograd::engine::evaluate_function: "
_SLOW_CALL = 100e-6  # A call to CUDA takes microseconds. In one that takes this long, the host stood still.
_COPY = re.compile(r"Memcpy|Copy(?:Host|Device)To(?:Host|Device)$")  # The latter are ROCm's names.
_LAUNCH = re.compile(r"Launch\w*Kernel|GraphLaunch")
_LINES_NOTE = (
    "torch.profiler records no call's line, so a line is where its function, or the profiling, began."
)


def timeline_of_profile(document: dict[str, Any]) -> Timeline:
    """The timeline of what ``export_chrome_trace`` or ``tensorboard_trace_handler`` wrote."""
    events, notes = events_by_role(document["traceEvents"])
    # CUDA gives a call and the work that it launched one correlation number.
    work = [_device_span(event) for event in events["device"]]
    launched: dict[Any, list[int]] = defaultdict(list)
    for index, event in enumerate(events["device"]):
        if "correlation" in event.args:
            launched[event.args["correlation"]].append(index)
    operators = _Nesting(events["operator"])
    layer_of = _innermost_finder(events["annotation"], operators.top)
    frame_of = _innermost_finder(events["frame"], operators.top)
    endings = _Endings(work, events["sync"])

    def origin_of(event: Event, code: str = "") -> Origin:
        file, line = place_of(frame_of(event))
        return Origin(file, line, code.removeprefix(_AUTOGRAD), layer_of(event))

    host: list[Span] = []
    waits: list[HostWait] = []
    shown: list[Event] = []
    unmatched = 0
    for call in events["call"]:
        own = launched.get(call.args.get("correlation"), [])
        is_sync, is_slow = "Synchronize" in call.name, call.end - call.start >= _SLOW_CALL
        unmatched += not own and bool(_LAUNCH.search(call.name))
        if not (own or is_sync or is_slow):
            continue
        shown.append(call)
        origin, launch = origin_of(call, operators.outermost(call)), None
        if is_sync:
            waits.append(HostWait(*call[:3], "synchronize", origin, call.thread, on=endings.awaited(call)))
        elif own and (kind := _blocking_copy(call, work[own[0]])):
            waits.append(HostWait(*call[:3], kind, origin, call.thread, on=own[0]))
        else:
            stalled = min(call.end, call.start + _SLOW_CALL) if own else call.start
            if own:
                launch = len(work) + len(host)
                host.append(Span("host", call.start, stalled, call.name, "launch", origin, call.thread))
            if stalled < call.end:  # It waited for device work only if it returned when that ended.
                on = endings.awaited(call._replace(start=call.end - _SLOW_CALL))
                waits.append(
                    HostWait(stalled, call.end, call.name, "synchronize", origin, call.thread, on=on)
                )
        for index in own:
            work[index] = work[index]._replace(origin=origin, launch=launch)
    for piece in _outside(operators.top, shown):
        name = piece.name.removeprefix(_AUTOGRAD)
        host.append(Span("host", piece.start, piece.end, name, "work", origin_of(piece), piece.thread))

    used = {event.args.get("device") for event in events["device"] + events["unknown device"]}
    cards = [plain(card["name"]) for card in document.get("deviceProperties", []) if card.get("id") in used]
    if not cards and not work and (unmatched or used):
        cards = ["GPU"]  # One took part, though its rows are empty.
    if len(used) > 1:
        notes.append(f"The rows hold the work of {len(used)} cards together.")
    if unmatched:
        notes.append(
            f"{counted(unmatched, 'launched kernel')} had no time, so the device was busier than shown."
        )
    if any(wait.line for wait in waits):
        notes.append(_LINES_NOTE)
    return Timeline(work + host, waits, "measured", " and ".join(dict.fromkeys(cards)), tuple(notes))


@lru_cache(4096)
def _kernel_name(name: str) -> str:
    """A C++ signature's bare name, and the operation among its template arguments if it names one."""
    function, *arguments = re.split(r"[<(]", name.replace("(anonymous namespace)::", ""), maxsplit=1)
    bare = function.removeprefix("void ").rpartition("::")[2].strip() or name
    operation = re.findall(r"\w*(?:[Ff]unctor\w*|_kernel_cuda|_kernel_impl)(?=[<(])", "".join(arguments))
    operation = [each for each in operation if each != "gpu_kernel_impl"]
    return f"{bare} ({operation[-1]})" if operation else bare


def _device_span(event: Event) -> Span:
    stream, nbytes = int(event.args.get("stream", 0)), int(event.args.get("bytes", 0))
    is_copy = _COPY.match(event.name)
    if not (is_copy or event.name.startswith("Memset")):
        return Span("compute", event.start, event.end, _kernel_name(event.name), stream=stream)
    way = event.name.replace("HostTo", "Hto").replace("ToHost", "toH")
    lane: Lane = "h2d" if "Hto" in way else "d2h" if "toH" in way else "compute"
    span = Span(lane, *event[:3], stream=stream, nbytes=nbytes)
    if is_copy:
        return span._replace(kind="pageable copy" if "Pageable" in event.name else "copy")
    return span


def _blocking_copy(call: Event, work: Span) -> WaitKind | None:
    """The kind of wait, if the call is a copy that holds the host."""
    if work.lane == "compute" or "Memcpy" not in call.name:
        return None
    if "Async" not in call.name:
        return "download" if work.lane == "d2h" else "upload"
    # A small upload is staged at once, and the call is over before the copy begins.
    return "pageable copy" if work.kind == "pageable copy" and work.start < call.end else None


class _Nesting:
    """Events that lie inside one another on each thread, to be asked what was open at a moment."""

    def __init__(self, events: list[Event]) -> None:
        self.top: list[Event] = []
        self._starts: dict[int, list[float]] = defaultdict(list)
        self._open: dict[int, list[tuple[Event, ...]]] = defaultdict(list)
        for event in events:
            stacks = self._open[event.thread]
            around = tuple(outer for outer in stacks[-1] if outer.end > event.start) if stacks else ()
            if not around:
                self.top.append(event)
            self._starts[event.thread].append(event.start)
            stacks.append((*around[:32], event))

    def _around(self, inner: Event) -> list[str]:
        begun = bisect_right(self._starts[inner.thread], inner.start)
        stack = self._open[inner.thread][begun - 1] if begun else ()
        return [outer.name for outer in stack if outer.end > inner.start] or [""]

    def outermost(self, inner: Event) -> str:
        return self._around(inner)[0]

    def innermost(self, inner: Event) -> str:
        return self._around(inner)[-1]


def _innermost_finder(around: list[Event], operators: list[Event]) -> Callable[[Event], str]:
    """Names the innermost of ``around`` at an event. autograd's threads work for the one that called backward."""
    nesting = _Nesting(around)
    helpers = {operator.thread for operator in operators if operator.name.startswith(_AUTOGRAD)}
    callers = {outer.thread for outer in around} - helpers

    def innermost(event: Event) -> str:
        name = nesting.innermost(event)
        if not name and event.thread in helpers and len(callers) == 1:
            return nesting.innermost(event._replace(thread=min(callers)))
        return name

    return innermost


class _Endings:
    """The device's work by the time it ended, to find what a wait was for."""

    def __init__(self, work: list[Span], syncs: list[Event]) -> None:
        self._ends: dict[int | None, list[tuple[float, int]]] = defaultdict(list)
        for end, index in sorted((span.end, index) for index, span in enumerate(work)):
            self._ends[None].append((end, index))
            self._ends[work[index].stream].append((end, index))
        self._streams = {
            sync.args.get("correlation"): sync.args.get("stream")
            for sync in syncs
            if sync.name == "Stream Sync"
        }

    def awaited(self, call: Event) -> int | None:
        """The last work to end during the call, on the call's stream if the trace names it."""
        ends = self._ends[self._streams.get(call.args.get("correlation"))]
        ended = bisect_right(ends, (call.end, math.inf))
        return ends[ended - 1][1] if ended and ends[ended - 1][0] > call.start else None


def _outside(operators: list[Event], calls: list[Event]) -> Iterator[Event]:
    """What remains of the operators when the calls inside them are cut out."""
    ahead: dict[int, list[Event]] = defaultdict(list)
    for call in reversed(calls):
        ahead[call.thread].append(call)
    for operator in operators:
        at, waiting = operator.start, ahead[operator.thread]
        while waiting and waiting[-1].start < operator.end:
            call = waiting.pop()
            if call.start > at:
                yield operator._replace(start=at, end=call.start)
            at = max(at, call.end)
        if at < operator.end:
            yield operator._replace(start=at)
