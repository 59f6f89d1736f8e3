"""A torch.profiler trace as a measured timeline. torch is not needed.

Only names and times are kept: not the machine's name, the user's, the call stacks or any folder.
"""

import math
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from caffeviz.analysis.spans import HostWait, Lane, Origin, Span, WaitKind
from caffeviz.analysis.timeline import Timeline

# What an event is to us, by its category. The capitalised ones are torch 1's.
_ROLES = {
    **dict.fromkeys(["kernel", "gpu_memcpy", "gpu_memset", "Kernel", "Memcpy", "Memset"], "device"),
    **dict.fromkeys(["cuda_runtime", "cuda_driver", "Runtime"], "call"),
    **dict.fromkeys(["cpu_op", "Operator"], "operator"),
    "user_annotation": "annotation",
    "cuda_sync": "sync",
}
_AUTOGRAD = "autograd::engine::evaluate_function: "
_SLOW_CALL = 100e-6  # A call to CUDA that neither launches nor waits is shown from this length up.
_FOLDERS = re.compile(r"""(?<![\w.)\]])(?:[A-Za-z]:|~)?[\\/]+(?:[^\\/:"'<>|,()]+[\\/]+)+""")


class _Event(NamedTuple):
    start: float
    end: float
    name: str
    thread: int
    args: dict[str, Any]


def timeline_of_profile(document: dict[str, Any]) -> Timeline:
    """The timeline of what ``export_chrome_trace`` or ``tensorboard_trace_handler`` wrote."""
    events = _events_by_role(document["traceEvents"])
    # CUDA gives a call and the work that it launched one correlation number.
    work = [_device_span(event) for event in events["device"]]
    launched: dict[Any, list[int]] = defaultdict(list)
    for index, event in enumerate(events["device"]):
        if "correlation" in event.args:
            launched[event.args["correlation"]].append(index)
    operators = _Nesting(events["operator"])
    layer_of = _layer_finder(events["annotation"], operators.top)
    endings = _Endings(work, events["sync"])

    host: list[Span] = []
    waits: list[HostWait] = []
    shown: list[_Event] = []
    for call in events["call"]:
        own = launched.get(call.args.get("correlation"), [])
        is_sync = call.name.endswith("Synchronize")
        if not (own or is_sync or call.end - call.start >= _SLOW_CALL):
            continue
        shown.append(call)
        origin = Origin(code=operators.outermost(call).removeprefix(_AUTOGRAD), layer=layer_of(call))
        launch = None
        if is_sync:
            waits.append(HostWait(*call[:3], "synchronize", origin, call.thread, on=endings.awaited(call)))
        elif own and (kind := _blocking_copy(call, work[own[0]])):
            waits.append(HostWait(*call[:3], kind, origin, call.thread, on=own[0]))
        else:
            launch = len(work) + len(host)
            host.append(Span("host", *call[:3], "launch" if own else "work", origin, call.thread))
        for index in own:
            work[index] = work[index]._replace(origin=origin, launch=launch)
    for piece in _outside(operators.top, shown):
        name, origin = piece.name.removeprefix(_AUTOGRAD), Origin(layer=layer_of(piece))
        host.append(Span("host", piece.start, piece.end, name, "work", origin, piece.thread))

    used = {event.args.get("device") for event in events["device"]}
    cards = [_plain(card["name"]) for card in document.get("deviceProperties", []) if card.get("id") in used]
    notes = (f"The rows hold the work of {len(used)} cards together.",) if len(used) > 1 else ()
    return Timeline(work + host, waits, "measured", " and ".join(dict.fromkeys(cards)), notes)


def _events_by_role(records: list[dict[str, Any]]) -> dict[str, list[_Event]]:
    """The events that matter, in order of time, an outer one before those inside it."""
    kept = [record for record in records if record.get("ph") == "X" and record.get("cat") in _ROLES]
    if not kept:
        raise ValueError("it holds no operator, CUDA call or kernel, as a trace of torch.profiler does")
    # Microseconds since 1970 leave a float little room, so the origin goes before anything is added.
    origin = min(float(record["ts"]) for record in kept)
    threads: dict[Any, int] = {}
    events: dict[str, list[_Event]] = defaultdict(list)
    for record in kept:
        start, length = float(record["ts"]) - origin, float(record["dur"])
        if not math.isfinite(start + length):
            raise ValueError(f"the event {record['name']!r:.60} has no finite time")
        role = _ROLES[record["cat"]]
        thread = threads.setdefault((record.get("pid"), record.get("tid")), len(threads))
        end = start + max(length, 0)  # torch gives -1 to what had not ended when profiling stopped.
        name = _plain(record["name"])
        events[role].append(_Event(start / 1e6, end / 1e6, name, thread, record.get("args") or {}))
    for group in events.values():
        group.sort(key=lambda event: (event.start, -event.end))
    return events


@lru_cache(4096)
def _plain(name: str) -> str:
    return _FOLDERS.sub("", name[:2000])


@lru_cache(4096)
def _kernel_name(name: str) -> str:
    """A C++ signature's bare name, and the operation among its template arguments if it names one."""
    function, *arguments = re.split(r"[<(]", name.replace("(anonymous namespace)::", ""), maxsplit=1)
    bare = function.removeprefix("void ").rpartition("::")[2].strip() or name
    operation = re.findall(r"\w*(?:[Ff]unctor\w*|_kernel_cuda|_kernel_impl)(?=[<(])", "".join(arguments))
    operation = [each for each in operation if each != "gpu_kernel_impl"]
    return f"{bare} ({operation[-1]})" if operation else bare


def _device_span(event: _Event) -> Span:
    stream, nbytes = int(event.args.get("stream", 0)), int(event.args.get("bytes", 0))
    if not event.name.startswith(("Memcpy", "Memset")):
        return Span("compute", event.start, event.end, _kernel_name(event.name), stream=stream)
    lane: Lane = "h2d" if "Hto" in event.name else "d2h" if "toH" in event.name else "compute"
    span = Span(lane, *event[:3], stream=stream, nbytes=nbytes)
    if event.name.startswith("Memcpy"):
        return span._replace(kind="pageable copy" if "Pageable" in event.name else "copy")
    return span


def _blocking_copy(call: _Event, work: Span) -> WaitKind | None:
    """The kind of wait, if the call is a copy that holds the host."""
    if work.lane == "compute" or "Memcpy" not in call.name:
        return None
    if "Async" not in call.name:
        return "download" if work.lane == "d2h" else "upload"
    # A small upload is staged at once, and the call is over before the copy begins.
    return "pageable copy" if work.kind == "pageable copy" and work.start < call.end else None


class _Nesting:
    """Events that lie inside one another on each thread, to be asked what was open at a moment."""

    def __init__(self, events: list[_Event]) -> None:
        self.top: list[_Event] = []
        self._starts: dict[int, list[float]] = defaultdict(list)
        self._open: dict[int, list[tuple[_Event, ...]]] = defaultdict(list)
        for event in events:
            stacks = self._open[event.thread]
            around = tuple(outer for outer in stacks[-1] if outer.end > event.start) if stacks else ()
            if not around:
                self.top.append(event)
            self._starts[event.thread].append(event.start)
            stacks.append((*around[:32], event))

    def _around(self, inner: _Event) -> list[str]:
        begun = bisect_right(self._starts[inner.thread], inner.start)
        stack = self._open[inner.thread][begun - 1] if begun else ()
        return [outer.name for outer in stack if outer.end > inner.start] or [""]

    def outermost(self, inner: _Event) -> str:
        return self._around(inner)[0]

    def innermost(self, inner: _Event) -> str:
        return self._around(inner)[-1]


def _layer_finder(annotations: list[_Event], operators: list[_Event]) -> Callable[[_Event], str]:
    """An event's layer is its innermost annotation. autograd's threads work for the one that called backward."""
    nesting = _Nesting(annotations)
    helpers = {operator.thread for operator in operators if operator.name.startswith(_AUTOGRAD)}
    callers = {annotation.thread for annotation in annotations} - helpers

    def layer_of(event: _Event) -> str:
        name = nesting.innermost(event)
        if not name and event.thread in helpers and len(callers) == 1:
            return nesting.innermost(event._replace(thread=min(callers)))
        return name

    return layer_of


class _Endings:
    """The device's work by the time it ended, to find what a wait was for."""

    def __init__(self, work: list[Span], syncs: list[_Event]) -> None:
        self._ends: dict[int | None, list[tuple[float, int]]] = defaultdict(list)
        for end, index in sorted((span.end, index) for index, span in enumerate(work)):
            self._ends[None].append((end, index))
            self._ends[work[index].stream].append((end, index))
        self._streams = {
            sync.args.get("correlation"): sync.args.get("stream")
            for sync in syncs
            if sync.name == "Stream Sync"
        }

    def awaited(self, call: _Event) -> int | None:
        """The last work to end during the call, on the call's stream if the trace names it."""
        ends = self._ends[self._streams.get(call.args.get("correlation"))]
        ended = bisect_right(ends, (call.end, math.inf))
        return ends[ended - 1][1] if ended and ends[ended - 1][0] > call.start else None


def _outside(operators: list[_Event], calls: list[_Event]) -> Iterator[_Event]:
    """What remains of the operators when the calls inside them are cut out."""
    ahead: dict[int, list[_Event]] = defaultdict(list)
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
