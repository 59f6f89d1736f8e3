"""Traces as JSON. The format is described in docs/trace-format.md; a change to it needs a new VERSION."""

from __future__ import annotations

import base64
import functools
import json
import math
import os
import re
import typing
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from caffeviz.head import SyncedHead
from caffeviz.trace import events as ev
from caffeviz.trace import version1, version2
from caffeviz.trace.buffers import Buffer
from caffeviz.trace.events import EVENT_TYPES, DeviceTime, Event, Label, Operand
from caffeviz.trace.states import BlobState, MemoryState, Remark, Snapshot
from caffeviz.trace.totals import Totals
from caffeviz.util.atomic import write_bytes
from caffeviz.util.text import format_bytes
from caffeviz.util.typedjson import Mismatch, Read, Reader, mismatch, read_json

if TYPE_CHECKING:
    from caffeviz.trace.trace import Trace

FORMAT = "caffeviz-trace"
VERSION = 3
MAX_BYTES = 1_000_000_000

_TIMING = float | DeviceTime | ev.Stopwatch
_ARGUMENT = bool | int | float
_BLOB_TYPES = {"uint8", "int32", "uint32", "float32", "float64"}
_UPGRADES = version1.upgraded, version2.upgraded
# These repeat, so each is stored once, in a table, and referred to by its place there.
_TABLES: dict[str, Any] = {"sites": ev.Site, "labels": Label, "operands": Operand}
_PARTS: dict[str, Any] = {
    "light": bool,
    "device": typing.Literal["", "simulated", "cuda"],
    "card": str,
    "start": float,
    "buffers": dict[int, Buffer],
    "blobs": dict[int, BlobState],
    "memories": dict[int, MemoryState],
    "snapshots": list[Snapshot],
    "snapshots_end": int | None,
    "remarks": list[Remark],
    "words": dict[str, dict[str, str]],
    "notes": list[str],
}


def json_number(value: Any) -> Any:
    """JSON has no NaN or infinity, so these travel as strings."""
    return str(value) if type(value) is float and not math.isfinite(value) else value


class _Writer:
    """``writer(hint)`` is a function from that type to JSON."""

    def __init__(self) -> None:
        self.tables: dict[Any, dict[Any, int]] = {hint: {} for hint in _TABLES.values()}
        self._fields = Reader().fields
        self._writers: dict[Any, Callable[[Any], Any]] = {
            SyncedHead: str,
            bytes: lambda content: base64.b64encode(content).decode("ascii"),
            _ARGUMENT: json_number,
            _TIMING: lambda timing: timing if isinstance(timing, float | DeviceTime) else timing.result(),
        }
        for hint, table in self.tables.items():
            self._writers[hint] = functools.partial(
                lambda table, value: table.setdefault(value, len(table)), table
            )

    def __call__(self, hint: Any) -> Callable[[Any], Any]:
        if hint not in self._writers:
            self._writers[hint] = self._build(hint)
        return self._writers[hint]

    def record(self, kind: type) -> Callable[[Any], Any]:
        parts = [(name, self(hint)) for name, hint in self._fields(kind).items()]
        return lambda record: [write(getattr(record, name)) for name, write in parts]

    def _build(self, hint: Any) -> Callable[[Any], Any]:
        origin, inner = typing.get_origin(hint), typing.get_args(hint)
        if type(None) in inner:
            something = self(inner[0])
            return lambda value: None if value is None else something(value)
        if origin is dict:
            write = self(inner[1])
            return lambda mapping: {str(key): write(value) for key, value in mapping.items()}
        if origin in (tuple, list):
            write = self(inner[0])
            return lambda values: list(map(write, values))
        if isinstance(hint, type) and issubclass(hint, tuple | Event):
            return self.record(hint)
        return lambda value: value


def _without_folders(files: list[str]) -> dict[str, str]:
    """A name for each file. Those that had one name in different folders are numbered."""
    names: dict[str, str] = {}
    for file in dict.fromkeys(files):
        name = base = re.split(r"[/\\]", file)[-1]
        while name in names.values():
            name = f"{base} ({len(names) + 1})" if name == base else f"{name}'"
        names[file] = name
    return names


def to_document(trace: Trace) -> dict[str, Any]:
    writer = _Writer()
    document = {"format": FORMAT, "version": VERSION}
    document["events"] = [[event.kind, *writer(type(event))(event)] for event in trace.events]
    document |= {name: writer(hint)(getattr(trace, name)) for name, hint in _PARTS.items()}
    document["dropped"] = vars(trace.dropped)
    document["operands"] = list(map(writer.record(Operand), writer.tables[Operand]))
    document["labels"] = list(map(writer.record(Label), writer.tables[Label]))
    names = _without_folders([site[0] for site in writer.tables[ev.Site]] + list(trace.sources))
    document["sites"] = [[names[file], *rest] for file, *rest in writer.tables[ev.Site]]
    document["sources"] = {names[file]: lines for file, lines in trace.sources.items()}
    return document


def _reader(tables: dict[Any, list[Any]]) -> Reader:
    def row_of(table: list[Any], number: Any) -> Any:
        if type(number) is not int or not 0 <= number < len(table):
            raise mismatch(number, "row number")
        return table[number]

    def head(name: Any) -> SyncedHead:
        if not isinstance(name, str) or name not in SyncedHead.__members__:
            raise mismatch(name, "head")
        return SyncedHead[name]

    def argument(value: Any) -> Any:
        if type(value) in (bool, int, float):
            return value
        return float(read(typing.Literal["nan", "inf", "-inf"])(value))

    special: dict[Any, Read] = {hint: functools.partial(row_of, table) for hint, table in tables.items()}
    special[SyncedHead], special[_ARGUMENT] = head, argument
    special[bytes] = lambda text: base64.b64decode(read(str)(text), validate=True)
    special[_TIMING] = lambda timing: read(DeviceTime if type(timing) is list else float)(timing)
    special[Event] = lambda row: read(EVENT_TYPES[row[0]])(row[1:])
    read = Reader(special)
    return read


def fill(trace: Trace, document: dict[str, Any]) -> Trace:
    """Put a document of the present version into an empty trace."""
    tables: dict[Any, list[Any]] = {hint: [] for hint in _TABLES.values()}
    read, name = _reader(tables), ""
    site_fields = dict(
        zip(("file", "line", "via", "layer", "pass_name"), typing.get_args(ev.Site), strict=True)
    )
    try:
        for name, hint in _TABLES.items():
            row = (
                read.record(lambda *site: site, site_fields)
                if name == "sites"
                else read.record(hint, read.fields(hint))
            )
            tables[hint] += map(row, document[name])
        for name, hint in {**_PARTS, "events": list[Event], "sources": dict[str, dict[int, str]]}.items():
            setattr(trace, name, read(hint)(document[name]))
        name = "dropped"
        counters = read(dict[str, dict[str, int]])(document[name])
    except Mismatch as error:
        raise ValueError(f"{name}{error}") from None
    trace.dropped = Totals(**{name: Counter(counts) for name, counts in counters.items()})
    _check_references(trace, tables[Operand])
    return trace


def _check_references(trace: Trace, operands: list[Operand]) -> None:
    """Well-typed fields can still contradict each other."""
    used = {
        (event.memory, event.label) for event in trace.events if event.memory or not _may_stand_alone(event)
    }
    used |= {(operand.memory, operand.label) for operand in operands if operand.memory}
    memories = {memory for memory, _ in used} | {snapshot.memory for snapshot in trace.snapshots}
    memories |= {remark.memory for remark in trace.remarks if remark.memory}
    memories |= {key for blob in trace.blobs.values() for key in (blob.data, blob.diff)}
    memories |= {event.diff_memory for event in trace.events if isinstance(event, ev.Reshape)}
    if missing := memories - trace.memories.keys():
        raise ValueError(f"memory {min(missing)} is used but not described")
    buffers = {operand.buffer for operand in operands if operand.buffer}
    buffers |= {event.buffer for event in trace.events if isinstance(event, ev.Alloc | ev.Free)}
    if missing := buffers - trace.buffers.keys():
        raise ValueError(f"buffer {min(missing)} is used but not described")
    labels = {label for _, label in used} | {memory.label for memory in trace.memories.values()}
    types = {label.dtype for label in labels} | {blob.dtype for blob in trace.blobs.values()}
    if unknown := types - _BLOB_TYPES:
        raise ValueError(f"no blob has the type {min(unknown)!r:.60}")
    if unknown := {label.part for label in labels} - {"", "data", "diff"}:
        raise ValueError(f"no blob has a part {min(unknown)!r:.60}")
    for memory, label in used:
        if label.nbytes > trace.memories[memory].size:
            raise ValueError(f"{label} of shape {label.shape} does not fit its memory")
    if any(len(copy.operands) != 2 for copy in trace.copies):
        raise ValueError("a copy lacks its source or its target")
    if any(not remark.about <= remark.at <= len(trace.events) for remark in trace.remarks):
        raise ValueError("a remark lies past the last event")
    for snapshot in trace.snapshots:
        if len(snapshot.content) != trace.memories[snapshot.memory].size:
            raise ValueError(f"a snapshot of memory {snapshot.memory} has the wrong length")


def _may_stand_alone(event: Event) -> bool:
    return (
        not event.sync
        if isinstance(event, ev.Copy)
        else isinstance(event, ev.Timed | ev.HostWork | ev.Mark | ev.Wait | ev.Alloc | ev.Free)
    )


def save(trace: Trace, path: str | os.PathLike[str]) -> None:
    content = json.dumps(to_document(trace), separators=(",", ":"), allow_nan=False).encode()
    if len(content) > MAX_BYTES:
        sizes = f"{format_bytes(len(content))}, and a trace can be at most {format_bytes(MAX_BYTES)}"
        raise ValueError(f"{path} would be {sizes}; record with a lower max_events")
    write_bytes(path, content)


def load(path: str | os.PathLike[str], empty: Trace) -> Trace:
    document = read_json(path, "a trace", MAX_BYTES)
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        chrome = isinstance(document, dict) and "traceEvents" in document
        hint = "it is in the Trace Event format, for Perfetto" if chrome else f'it lacks "format": "{FORMAT}"'
        raise ValueError(f"{path} is not a trace written by trace.save(): {hint}")
    version = document.get("version")
    if type(version) is not int or not 1 <= version <= VERSION:
        raise ValueError(
            f"{path} has trace format version {version!r}, and this caffeviz reads up to {VERSION}"
        )
    try:
        for upgrade in _UPGRADES[version - 1 :]:
            document = upgrade(document)
        return fill(empty, document)
    except KeyError as error:
        raise ValueError(f"{path} is a damaged trace: {error} is missing or unknown") from None
    except (ValueError, TypeError, IndexError, AttributeError) as error:
        raise ValueError(f"{path} is a damaged trace: {error}") from None
