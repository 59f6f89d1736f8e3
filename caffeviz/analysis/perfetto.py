"""A timeline in the Trace Event format, which Perfetto and chrome://tracing open, and back."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, get_args

from caffeviz.analysis.spans import LANES, HostWait, Origin, Span, SpanKind, WaitKind
from caffeviz.trace.events import PLACE, SIDES, Alloc, Free
from caffeviz.util.atomic import write_bytes
from caffeviz.util.garbage import no_collection

if TYPE_CHECKING:
    from caffeviz.analysis.cards import Card
    from caffeviz.analysis.timeline import Timeline
    from caffeviz.trace.trace import Trace

FORMAT, VERSION = "caffeviz-timeline", 1
Record = dict[str, Any]


@no_collection()
def save_timeline(timeline: Timeline, path: str | os.PathLike[str], more: Iterable[Record] = ()) -> None:
    about = {"format": FORMAT, "version": VERSION, "source": timeline.source, "card": timeline.card}
    document = {
        "otherData": about | {"notes": timeline.notes},
        "displayTimeUnit": "ns",
        "traceEvents": [record | {"pid": 1} for record in (*_records(timeline), *more)],
    }
    content = json.dumps(document, separators=(",", ":"), allow_nan=False)
    write_bytes(os.path.expanduser(path), content.encode())


def save_trace(trace: Trace, path: str | os.PathLike[str], card: str | Card | None = None) -> None:
    """The trace's timeline, with the events that take no time as instants, and the bytes held as a counter."""
    timeline = trace.timeline(card)
    save_timeline(timeline, path, _instants(trace, timeline))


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
    states = trace.memories.values()
    held = {PLACE[side]: sum(m.size for m in states if getattr(m, side) == "owned") for side in SIDES}
    yield {"ph": "C", "name": "bytes held", "tid": 0, "ts": 0, "args": dict(held)}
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
        if isinstance(event, Alloc | Free):
            held[PLACE[event.side]] += event.nbytes if isinstance(event, Alloc) else -event.nbytes
            yield {"ph": "C", "name": "bytes held", "tid": 0, "ts": at, "args": dict(held)}


def read_export(document: Record) -> tuple[list[Span], list[HostWait], Any, str, tuple[str, ...]]:
    """The fields of the Timeline that ``save_timeline`` wrote, to the nanosecond."""
    about = document["otherData"]
    if about["version"] != VERSION:
        raise ValueError(f"this timeline is of version {about['version']!r}; upgrade caffeviz to read it")
    slices = [record for record in document["traceEvents"] if record["ph"] == "X"]
    places = range(sum(record["cat"] != "wait" for record in slices))
    spans, waits = [], []
    for record in slices:
        args, start, end = record["args"], record["ts"] / 1e6, (record["ts"] + record["dur"]) / 1e6
        if not 0 <= start <= end < math.inf:
            raise ValueError(f"the slice {record['name']!r:.60} has no valid time")
        origin = Origin(*(type(blank)(args[name]) for name, blank in Origin()._asdict().items()))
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
    return spans, waits, source, str(about["card"]), tuple(map(str, about["notes"]))


def _one_of(value: Any, choices: Any) -> Any:
    if value not in choices:
        raise ValueError(f"the timeline is damaged: {value!r:.60} is out of place")
    return value


def _index(value: Any, choices: range) -> Any:
    return None if value is None else _one_of(int(value), choices)
