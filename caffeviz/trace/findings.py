"""Reading a trace for wasted copies and sync bugs."""

from __future__ import annotations

import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from caffeviz.text import format_bytes
from caffeviz.trace.events import (
    OTHER_SIDE,
    PLACE,
    Access,
    Assign,
    Call,
    Copy,
    Event,
    Label,
    Side,
    SyncedHead,
)
from caffeviz.trace.trace import Trace

KINDS = ("unneeded_mutable", "overwritten_copy", "ping_pong", "stale_write", "unsynchronized_push")
PING_PONG_ROUNDS = 3

_ASSIGNED = re.compile(r"([\w\s.,]+)(?::[^=]*)?=(?!=)")  # The targets of an assignment.
_USED = re.compile(r"\b\w+\b(?!\.(?:size|shape|ndim|dtype|nbytes|(?:mutable_)?[cg]pu_d\w+)\b)")


@dataclass(frozen=True)
class Finding:
    """One mistake at one line, however often the line ran."""

    kind: str
    file: str
    line: int
    blob: str
    part: str
    nbytes: int  # Copied in vain, or at risk; summed over all occurrences.
    events: tuple[int, ...]  # Indices into trace.events, one for each occurrence.
    problem: str
    fix: str

    @property
    def message(self) -> str:
        size = format_bytes(self.nbytes)
        cost = f"{len(self.events):,} times, {size} in all" if len(self.events) > 1 else size
        return f"{self.problem} ({cost}). {self.fix}."

    def __repr__(self) -> str:
        return textwrap.fill(f"line {self.line}: {self.kind}: {self.message}", 96, subsequent_indent="    ")


class Findings(list[Finding]):
    """A list of findings. ``unchecked`` maps each kind that could not be fully checked to the reason."""

    unchecked: dict[str, str]

    def notes(self) -> list[str]:
        """``unchecked`` as sentences."""
        lines = []
        for reason in dict.fromkeys(self.unchecked.values()):
            kinds = ", ".join(kind for kind, why in self.unchecked.items() if why == reason)
            lines.append(f"Not checked: {kinds}, {reason}.")
        return lines

    def __repr__(self) -> str:
        return "\n".join(([repr(finding) for finding in self] or ["No findings."]) + self.notes())


class _Hit(NamedTuple):
    kind: str
    at: int  # The event to blame.
    label: Label
    nbytes: int
    problem: str
    fix: str


@dataclass
class _History:
    """What one memory has been through so far."""

    head: SyncedHead
    size: int
    label: Label
    handed_out: dict[Side, int] = field(default_factory=dict)  # The last access that gave a writable array.
    invalidated: list[int] = field(default_factory=list)  # Mutable accesses since the sides last agreed.
    written: bool = False  # ... and whether a math call or an assignment followed them.
    unread_copy: int | None = None  # A mutable access or push that copied, with no use of the memory since.
    stray_call: dict[Side, int] = field(default_factory=dict)  # A call that wrote a side without the head.
    crossings: list[int] = field(default_factory=list)


def _spelling(access: Access) -> str:
    """The access as the user wrote it."""
    if access.via in ("Blob.data", "Blob.diff"):
        return f"{access.blob}.{access.part}"
    return f"{access.blob}.{access.name}()"


class _Reader:
    """Goes through the events once, keeping a history for each memory."""

    def __init__(self, trace: Trace) -> None:
        self.events, self.sources = trace.events, trace.sources
        self.histories = {key: _History(m.head, m.size, m.label) for key, m in trace.memories.items()}
        self.unchanged = {remark.at for remark in trace.remarks if remark.kind == "unchanged"}
        self.stale_writes = defaultdict(list)
        for remark in trace.remarks:
            if remark.kind == "stale_write":
                self.stale_writes[remark.at].append(remark)

    def hits(self) -> Iterator[_Hit]:
        for index, event in enumerate(self.events):
            yield from self._stale_writes(index)
            if isinstance(event, Call):
                yield from self._call(index, event)
            elif history := self.histories.get(event.memory):
                history.label = event.label
                if isinstance(event, Access):
                    yield from self._access(index, event, history)
                elif isinstance(event, Copy):
                    yield from self._copy(index, event, history)
                elif isinstance(event, Assign):
                    writer = "from_proto" if event.via == "Blob.from_proto" else "an assignment"
                    yield from self._overwrite(history, event, "cpu", history.size, writer)
        yield from self._stale_writes(len(self.events))
        for history in self.histories.values():
            yield from self._ping_pong(history)

    def _access(self, index: int, access: Access, history: _History) -> Iterator[_Hit]:
        if access.in_flight and access.side == "gpu" and access.action in ("read", "write"):
            yield self._race(index, access.label, history)
        history.head = access.new
        if access.copied:
            history.unread_copy = index if access.action in ("write", "push") else None
        elif not (access.mutable and access.old is SyncedHead.SYNCED and access.side == "gpu"):
            history.unread_copy = None  # A push stays unread through the access that opens it for writing.
        if access.action in ("write", "adopt"):
            history.handed_out[access.side] = index
            history.stray_call.pop(access.side, None)
        if access.action == "adopt":
            history.written = True
        elif access.mutable:
            history.invalidated.append(index)

    def _copy(self, index: int, copy: Copy, history: _History) -> Iterator[_Hit]:
        if copy.direction in ("h2d", "d2h"):
            history.crossings.append(index)
        if not copy.sync:
            if copy.cause in ("to_host", "to_device"):
                history.unread_copy = None
            return
        if index in self.unchanged and history.invalidated and not history.written:
            # A built-in layer asks for mutable access in order to write, even if the values come out the same.
            accesses = [a for a in map(self.events.__getitem__, history.invalidated) if isinstance(a, Access)]
            if not any(access.layer and not access.via.startswith("Blob.") for access in accesses):
                first = accesses[0]
                others = sorted({access.line for access in accesses} - {first.line})
                also = f", and likewise on line {', '.join(map(str, others))}" if others else ""
                problem = (
                    f"{_spelling(first)} changed no value, yet it made the {PLACE[OTHER_SIDE[first.side]]}'s "
                    f"copy stale, so line {copy.line} copied it again"
                )
                fix = f"To read, use {first.blob}.{first.name.removeprefix('mutable_')}(){also}"
                yield _Hit("unneeded_mutable", history.invalidated[0], first.label, copy.nbytes, problem, fix)
        history.invalidated, history.written = [], False

    def _call(self, index: int, call: Call) -> Iterator[_Hit]:
        for operand in call.operands:  # The inputs come first.
            if not (history := self.histories.get(operand.memory)):
                continue
            if operand.in_flight and operand.side == "gpu":
                yield self._race(index, operand.label, history)
            if operand.reads:
                history.unread_copy = None
            if operand.writes:
                if history.head is SyncedHead.SYNCED or not history.head.is_current(operand.side):
                    history.stray_call[operand.side] = index
                writer = "copy_from" if call.via == "Blob.copy_from" else call.name
                yield from self._overwrite(history, call, operand.side, operand.nbytes, writer)

    def _overwrite(
        self, history: _History, event: Event, side: Side, nbytes: int, writer: str
    ) -> Iterator[_Hit]:
        index, history.unread_copy, history.written = history.unread_copy, None, True
        if index is None or not isinstance(access := self.events[index], Access):
            return
        if access.side != side or not nbytes >= access.label.nbytes > 0:
            return
        if self._may_have_read(self.events[history.handed_out.get(side, index)], event):
            return
        here, there = PLACE[side], PLACE[OTHER_SIDE[side]]
        problem = f"{access.label} was copied to the {here}, then {writer} overwrote all of it unread"
        fix = (
            f"Mutable access always syncs first: write it on the {there}, where its head was, "
            f"or do not write it on the {there} beforehand, or use a fresh blob"
            if access.mutable
            else "Push only values that the device reads, and write the result to another blob"
        )
        yield _Hit("overwritten_copy", index, access.label, history.size, problem, fix)

    def _may_have_read(self, access: Event, write: Event) -> bool:
        """Array code emits no event. So look in the source for a use of the variable that took the array."""
        lines = self.sources.get(access.file, {})
        taken = _ASSIGNED.match(lines.get(access.line, ""))
        if not taken or write.file != access.file:
            return False
        between = (lines.get(number, "") for number in range(access.line + 1, write.line))
        used = {name for line in between for name in _USED.findall(line.partition("#")[0])}
        return not used.isdisjoint(_USED.findall(taken[1]))

    def _race(self, index: int, label: Label, history: _History) -> _Hit:
        problem = f"{label} was used on the device while its async push may not have landed"
        fix = "Call stream.synchronize() first"
        return _Hit("unsynchronized_push", index, label, history.size, problem, fix)

    def _stale_writes(self, index: int) -> Iterator[_Hit]:
        for remark in self.stale_writes.get(index, ()) if self.events else ():
            history, side = self.histories[remark.memory], remark.side
            label, taken = history.label, history.handed_out.get(side)
            origin = "from earlier" if taken is None else f"from line {self.events[taken].line}"
            when = (
                f"before line {self.events[index].line}"
                if index < len(self.events)
                else "after the last sync"
            )
            call = history.stray_call.pop(side, None)
            if call is not None:
                when = f"by the call on line {self.events[call].line}"
            problem = (
                f"The {PLACE[side]} array of {label} {origin} was kept across a sync and written {when}, "
                f"which the {PLACE[OTHER_SIDE[side]]} never sees"
            )
            fix = f"Call {label.name}.mutable_{side}_{label.part or 'data'}() again before each write"
            at = next(i for i in (call, taken, min(index, len(self.events) - 1)) if i is not None)
            yield _Hit("stale_write", at, label, history.size, problem, fix)

    def _ping_pong(self, history: _History) -> Iterator[_Hit]:
        """A loop shows as the same lines copying again and again, the two directions taking turns."""
        copies = {i: copy for i in history.crossings if isinstance(copy := self.events[i], Copy)}
        repeats = Counter((copy.site, copy.direction) for copy in copies.values())
        turns: list[int] = []
        for index, copy in copies.items():
            looped = repeats[copy.site, copy.direction] >= PING_PONG_ROUNDS - 1
            if looped and (not turns or copies[turns[-1]].direction != copy.direction):
                turns.append(index)
        if len(turns) >= 2 * PING_PONG_ROUNDS - 1:
            down, up = (
                next(copies[i] for i in turns if copies[i].direction == way) for way in ("d2h", "h2d")
            )
            problem = f"{down.label} keeps crossing: to the host on line {down.line}, to the device on line {up.line}"
            fix = "Keep the loop's work on one side, and fetch the result once after it"
            yield from (_Hit("ping_pong", i, down.label, copies[i].nbytes, problem, fix) for i in turns)


def find(trace: Trace) -> Findings:
    groups: dict[object, list[_Hit]] = defaultdict(list)
    for hit in _Reader(trace).hits():
        event: Event = trace.events[hit.at]
        where = hit.problem if hit.kind == "ping_pong" else (event.file, event.line)
        if hit.nbytes:  # An empty blob has nothing to waste or lose.
            groups[hit.kind, str(hit.label), where].append(hit)
    findings = Findings()
    for hits in sorted(groups.values(), key=lambda hits: hits[0].at):
        kind, at, label, _, problem, fix = hits[0]
        if kind == "unsynchronized_push":  # The accessor and the call that it feeds are one use.
            hits = [hit for hit in hits if trace.events[hit.at].kind == trace.events[at].kind]
        file, line = trace.events[at].site[:2]
        nbytes, events = sum(hit.nbytes for hit in hits), tuple(hit.at for hit in hits)
        findings.append(Finding(kind, file, line, label.name, label.part, nbytes, events, problem, fix))
    findings.unchecked = {}
    if trace.cut:
        findings.unchecked |= dict.fromkeys(
            KINDS, f"past event {len(trace.events):,}, where the trace was cut"
        )
    if trace.light:
        reason = "as a light recording does not look at values"
        findings.unchecked |= dict.fromkeys(("unneeded_mutable", "stale_write"), reason)
    return findings
