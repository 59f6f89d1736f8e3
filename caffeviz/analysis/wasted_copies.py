"""The findings on a memory's own copies: those that moved what was there already, or were overwritten unread."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from caffeviz.analysis.hits import Hit, spelled
from caffeviz.trace.events import COPYING_CALLS, PLACE, Access, Call, Copy, Reshape, Site, Work
from caffeviz.util.text import format_bytes

if TYPE_CHECKING:
    from caffeviz.trace.trace import Trace


@dataclass
class Sync:
    """One copy between a memory's sides: what came before it, and what became of it. Numbers are events'."""

    by_user: list[int] = field(default_factory=list)  # The mutable accesses since both sides last agreed.
    by_library: list[int] = field(default_factory=list)
    read: bool = False  # What was seen in that time.
    written: bool = False
    copy: int = 0
    access: int | None = None  # That which made the copy.
    unchanged: bool = False  # A checksum shows that its target held those bytes already.
    overwritten: bool = False
    writer: Work | None = None  # What overwrote it, unless that was host array code.


def wasted_copy_hits(trace: Trace, syncs: list[Sync]) -> Iterator[Hit]:
    events = trace.events
    reshapes = [(at, event) for at, event in enumerate(events) if type(event) is Reshape]
    last_reshape = {key: at for at, event in reshapes for key in (event.memory, event.diff_memory)}
    wasted: list[tuple[Sync, Copy, Access, list[Access]]] = []
    # By the first mutable access: those that came with it in any round. All must change for the copies to go.
    together: dict[tuple[Site, str], dict[tuple[Site, str], Access]] = defaultdict(dict)
    for sync in syncs:
        if not (sync.unchanged or sync.overwritten) or sync.access is None:
            continue
        copy, access = events[sync.copy], events[sync.access]
        if type(copy) is not Copy or type(access) is not Access:
            continue
        if access.label.nbytes < copy.nbytes and last_reshape.get(copy.memory, -1) > sync.copy:
            sync.overwritten = False  # The values in the spare capacity come back into use.
        causes = (
            [] if sync.by_library else [each for at in sync.by_user if type(each := events[at]) is Access]
        )
        if causes and not sync.written:
            together[_place(causes[0])] |= {_place(each): each for each in causes}
        wasted.append((sync, copy, access, causes))
    for sync, copy, access, causes in wasted:
        if causes and not sync.written:
            causes = [causes[0], *together[_place(causes[0])].values()]
        if sync.unchanged and causes and not sync.written:
            yield _unneeded_mutable(sync, copy, causes)
        if sync.overwritten and access.label.nbytes and (access.is_direct or causes):
            yield _overwritten_copy(sync, copy, access, causes)


def _place(access: Access) -> tuple[Site, str]:
    return access.site, _as_typed(access)


def _what(copy: Copy) -> str:
    size = format_bytes(copy.nbytes)
    if copy.label.nbytes < copy.nbytes:
        size += f" (the whole capacity, though the shape needs {format_bytes(copy.label.nbytes)})"
    return size


def _as_typed(access: Access) -> str:
    if not access.is_direct:
        return f"{access.via}(), which returns {access.label} as mutable,"
    if access.via in ("Blob.data", "Blob.diff"):
        return f"{access.receiver or access.blob}.{access.part}"
    return spelled(access, f"mutable_{access.side}_data")


def _read_instead(accesses: list[Access]) -> str:
    first = accesses[0]
    if first.is_direct:
        fix = f"If line {first.line} only reads, use {spelled(first, f'{first.side}_data')}"
    else:
        fix = "If you only read what it returns, build the net with caffeviz.Net, which returns copies"
    if others := sorted({access.line for access in accesses if access.is_direct} - {first.line}):
        fix += f", and read through {first.side}_{first.part or 'data'}() on line {', '.join(map(str, others))} too"
    return fix


def _unneeded_mutable(sync: Sync, copy: Copy, causes: list[Access]) -> Hit:
    first, place = causes[0], PLACE[copy.operands[1].side]
    fate = ", only to overwrite it" if sync.overwritten else ""
    problem = (
        f"Line {copy.line} copied {_what(copy)} that the {place} already held{fate}, "
        f"because {_as_typed(first)} on line {first.line} marked its copy stale"
    )
    fix, cause = _read_instead(causes), (first.site[:2], _as_typed(first))
    return Hit(
        "unneeded_mutable", sync.by_user[0], first.label, copy.nbytes, problem, fix, (sync.copy,), cause, True
    )


def _overwritten_copy(sync: Sync, copy: Copy, access: Access, causes: list[Access]) -> Hit:
    if access.via in ("Blob.copy_from", "Blob.from_proto"):
        writer = access.via.removeprefix("Blob.")
    elif not access.is_direct:
        writer = f"layer {access.layer}" if access.layer else access.via
    else:
        writer = sync.writer.name if type(sync.writer) is Call else "array code"
    problem = (
        f"Line {copy.line} copied {_what(copy)} of {access.label} to the {PLACE[access.side]}, "
        f"and {writer} then overwrote all of it unread"
    )
    at, only_read = sync.access or 0, bool(causes) and not sync.written and access.mutable
    if only_read and (sync.read or not access.is_direct):
        at, fix = sync.by_user[0], _read_instead(causes)
    elif not access.is_direct:
        at, fix = (
            sync.by_user[0],
            f"If what line {causes[0].line} wrote is meant to count, write it afterwards",
        )
    else:
        fix = _without_copy(access, sync.writer)
    removes = at != sync.access and only_read
    return Hit("overwritten_copy", at, access.label, copy.nbytes, problem, fix, (sync.copy,), removes=removes)


def _without_copy(access: Access, writer: Work | None) -> str:
    """How to write what ``access`` was for, with nothing copied first."""
    if not access.mutable:
        return "Push only values that the device reads, and write the result to another blob"
    if access.side == "gpu":
        return "Mutable access always syncs first, so write the result to a blob that the host has not filled"
    way = spelled(access, "mutable_gpu_data")
    if type(writer) is Call and writer.name not in COPYING_CALLS:
        way += " and that call's GPU version"
    else:
        way += " (host values need to_device)"
    return f"Mutable access always syncs first, so use a fresh blob, or write it on the device through {way}"
