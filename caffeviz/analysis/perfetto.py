"""A timeline in the Trace Event format, which Perfetto and chrome://tracing open, and back."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any, get_args

from caffeviz.analysis.memory import Held
from caffeviz.analysis.memory_usage import Usage, usage_on
from caffeviz.analysis.spans import LANES, HostWait, Origin, Span, SpanKind, WaitKind
from caffeviz.trace.buffers import Role
from caffeviz.trace.events import PLACE, SIDES
from caffeviz.util.atomic import write_bytes
from caffeviz.util.garbage import no_collection

if TYPE_CHECKING:
    from caffeviz.analysis.cards import Card
    from caffeviz.analysis.timeline import Timeline
    from caffeviz.trace.trace import Trace

FORMAT, VERSION = "caffeviz-timeline", 2  # Version 1 has no "memory".
Record = dict[str, Any]


def save_timeline(timeline: Timeline, path: str | os.PathLike[str]) -> None:
    _save(timeline, path, _bytes_held([timeline.memory] if timeline.memory else []))


@no_collection()
def _save(timeline: Timeline, path: str | os.PathLike[str], more: Iterable[Record]) -> None:
    about = {"format": FORMAT, "version": VERSION, "source": timeline.source, "card": timeline.card}
    document = {
        "otherData": about | {"notes": timeline.notes},
        "displayTimeUnit": "ns",
        "traceEvents": [record | {"pid": 1} for record in (*_records(timeline), *more)],
        "memory": timeline.memory and _memory_record(timeline.memory),
    }
    content = json.dumps(document, separators=(",", ":"), allow_nan=False)
    write_bytes(os.path.expanduser(path), content.encode())


def save_trace(trace: Trace, path: str | os.PathLike[str], card: str | Card | None = None) -> None:
    """The trace's timeline, with the events that take no time as instants, and the bytes on both sides."""
    timeline = trace.timeline(card)
    usages = [usage for side in SIDES if (usage := usage_on(side, trace, timeline.spans, timeline.waits))]
    _save(timeline, path, chain(_instants(trace, timeline), _bytes_held(usages)))


def _microseconds(seconds: float) -> float:
    return round(seconds * 1e9) / 1e3


def _name(kind: str, track: int, name: str) -> Record:
    return {"ph": "M", "name": kind, "tid": track, "args": {"name": name}}


def _records(timeline: Timeline) -> Iterator[Record]:
    """A slice for each span and then each wait, with an arrow from each launch to its work."""
    yield _name("process_name", 0, " ".join([f"caffeviz: {timeline.provenance}.", *timeline.notes]))
    tracks: dict[tuple[str, int], int] = {}
    places = []
    items: list[Span | HostWait] = [*timeline.spans, *timeline.waits]
    for item in items:
        details = item._asdict()
        details |= details.pop("origin")._asdict()
        start, end = _microseconds(details.pop("start")), _microseconds(details.pop("end"))
        if isinstance(item, Span):
            category, name, lane, stream = details.pop("lane"), details.pop("name"), item.lane, item.stream
        else:
            category, name, lane, stream = "wait", f"wait in {item.cause}", "host", item.thread
        # Slices on one track must not overlap, as a real card's streams can.
        key = lane, stream if timeline.source == "measured" else 0
        if key not in tracks:
            tracks[key] = 1000 * (1 + list(LANES).index(lane)) + len(tracks)
            which = f", {'thread' if lane == 'host' else 'stream'} {key[1]}" if key[1] else ""
            yield _name("thread_name", tracks[key], f"{LANES[lane]}{which} ({timeline.source})")
        places.append({"tid": tracks[key], "ts": start})
        timing = {"ph": "X", "dur": round(end - start, 3), **places[-1]}
        yield {"name": name, "cat": category, "args": details, **timing}
    for index, span in enumerate(timeline.spans):
        if span.launch is not None:
            arrow = {"name": "launch", "cat": "launch", "id": index}
            yield arrow | places[span.launch] | {"ph": "s"}
            yield arrow | places[index] | {"ph": "f", "bp": "e"}


def _instants(trace: Trace, timeline: Timeline) -> Iterator[Record]:
    yield _name("thread_name", 1, "accessors and memory")
    on_host: list[Span | HostWait] = [
        *(span for span in timeline.spans if span.lane == "host"),
        *timeline.waits,
    ]
    returned, at = {item.event: _microseconds(item.end) for item in on_host}, 0.0
    for index, event in enumerate(trace.events):
        if index in returned:
            at = returned[index]
            continue
        details = {"line": event.line, "event": index}
        yield {
            "ph": "i",
            "s": "t",
            "name": str(event),
            "cat": event.kind,
            "tid": 1,
            "ts": at,
            "args": details,
        }


def _bytes_held(usages: list[Usage]) -> Iterator[Record]:
    """A counter, which Perfetto draws."""
    held, gains = {PLACE[usage.side]: 0 for usage in usages}, []
    for usage in usages:
        times, _, gained = usage.changes()
        gains += [
            (time, PLACE[usage.side], gain)
            for time, gain in zip(times.tolist(), gained.tolist(), strict=True)
        ]
    for time, place, gain in sorted(gains, key=lambda each: each[0]):
        held[place] += gain
        yield {"ph": "C", "name": "bytes held", "tid": 0, "ts": _microseconds(time), "args": dict(held)}


def _memory_record(usage: Usage) -> Record:
    """A buffer is a row: the fields of ``Held``, then its start and end in seconds."""
    rows = [
        [*each, start, end] for each, start, end in zip(usage.buffers, usage.starts, usage.ends, strict=True)
    ]
    return {"side": usage.side, "capacity": usage.capacity, "cut": usage.cut, "buffers": rows}


def _read_memory(record: Record) -> Usage | None:
    buffers, starts, ends = [], [], []
    for name, nbytes, role, origin, first, last, start, end in record["buffers"]:
        if not (0 <= start <= end < math.inf and -1 <= first <= last < 2**31):
            raise ValueError(f"the buffer {name!r:.60} has no valid time")
        size, role = _index(nbytes, range(1, 2**50)), _one_of(role, get_args(Role))
        buffers.append(Held(str(name), int(size), role, _origin(origin), int(first), int(last)))
        starts.append(float(start))
        ends.append(float(end))
    side, capacity = _one_of(record["side"], SIDES), _index(record["capacity"], range(2**60))
    return Usage(side, buffers, starts, ends, capacity, bool(record["cut"])) if buffers else None


def _origin(values: Iterable[Any]) -> Origin:
    file, line, code, layer, pass_name = values
    return Origin(str(file), int(line), str(code), str(layer), str(pass_name))


def read_export(
    document: Record,
) -> tuple[list[Span], list[HostWait], Any, str, tuple[str, ...], Usage | None]:
    """The fields of the Timeline that ``save_timeline`` wrote, to the nanosecond."""
    about = document["otherData"]
    if about["version"] not in (1, VERSION):
        raise ValueError(f"this timeline is of version {about['version']!r}; upgrade caffeviz to read it")
    slices = [record for record in document["traceEvents"] if record["ph"] == "X"]
    places = range(sum(record["cat"] != "wait" for record in slices))
    spans, waits = [], []
    for record in slices:
        args, start, end = record["args"], record["ts"] / 1e6, (record["ts"] + record["dur"]) / 1e6
        if not 0 <= start <= end < math.inf:
            raise ValueError(f"the slice {record['name']!r:.60} has no valid time")
        origin = _origin(args[name] for name in Origin._fields)
        event = _index(args["event"], range(2**31))
        if record["cat"] == "wait":
            kind, on = _one_of(args["kind"], get_args(WaitKind)), _index(args["on"], places)
            waits.append(
                HostWait(start, end, str(args["cause"]), kind, origin, int(args["thread"]), event, on)
            )
            continue
        lane, kind = _one_of(record["cat"], LANES), _one_of(args["kind"], get_args(SpanKind))
        span = Span(lane, start, end, str(record["name"]), kind, origin, event=event)
        counts: dict[str, Any] = {name: int(args[name]) for name in ("stream", "nbytes", "flops")}
        spans.append(
            span._replace(**counts, **{name: _index(args[name], places) for name in ("launch", "behind")})
        )
    source = _one_of(about["source"], ("measured", "modelled"))
    memory = _read_memory(document["memory"]) if document.get("memory") else None
    return spans, waits, source, str(about["card"]), tuple(map(str, about["notes"])), memory


def _one_of(value: Any, choices: Any) -> Any:
    if value not in choices:
        raise ValueError(f"the timeline is damaged: {value!r:.60} is out of place")
    return value


def _index(value: Any, choices: range) -> Any:
    return None if value is None else _one_of(int(value), choices)
