"""What host code was seen to do with our arrays. It makes no events, so recordings keep it as remarks."""

from __future__ import annotations

from collections.abc import Sequence
from types import FrameType

import numpy as np

from caffeviz.reporting.effects import Effects
from caffeviz.reporting.operands import argument, identify
from caffeviz.reporting.registry import downloads, fetched, find, known
from caffeviz.trace import feed
from caffeviz.trace.events import Operand, Site
from caffeviz.trace.hooks import this_thread
from caffeviz.trace.sites import is_installed, locate
from caffeviz.trace.states import RemarkKind
from caffeviz.trace.syntax import encloses

_last_item: list[Operand] = []  # In ``a[i] += 1``, numpy reads the one value and then stores it.


def remark(
    kind: RemarkKind, memory: int = 0, site: Site | None = None, operand: Operand | None = None
) -> None:
    for recorder in this_thread.recorders:
        recorder.remark(kind, memory, "cpu", site, operand)


def matters(array: object) -> bool:
    """Whether any finding could hang on what host code does with this array."""
    allocation = known(array) if isinstance(array, np.ndarray) else None
    return bool(allocation and (allocation.meets_device or allocation.id in downloads))


def _users_line() -> tuple[FrameType, Site]:
    """If matplotlib reads an array, that is the doing of the line which called it."""
    found = frame, site = feed.begin(1)
    while is_installed(site[0]) and frame.f_back:
        frame, site = locate(frame.f_back, "", site[3:])
    return found if is_installed(site[0]) else (frame, site)


def note_array_code(name: str, effects: Effects) -> list[np.ndarray]:
    """Note what one operation of numpy did to host arrays. Gives those that now stem from a download."""
    frame, site = _users_line()
    read: list[Operand] = []
    sources: dict[int, int] = {}  # The bytes of a download, by the size of an input that stems from it.
    for array in effects.read:
        if operand := _operand(name, array, False):
            read.append(operand)
            if operand.buffer in downloads:
                sources[array.size] = downloads[operand.buffer]
    derived, written = [], []
    for array in effects.written + effects.changed:
        if isinstance(array, np.ndarray) and array.size in sources and array.ndim:
            find(array, "cpu")
            derived.append(array)
        if operand := _operand(name, array, True):
            written.append((operand, array))

    before, _last_item[:] = _last_item[:], read if name == "item" else ()
    for operand in read:
        if not any(_is_same(operand, other) for other, _ in written):
            _note("read", site, operand)
    for operand, array in written:
        kind: RemarkKind = "write"
        is_stored_back = before and _bytes_of(before[0]) == _bytes_of(operand)
        if is_stored_back or any(_is_same(operand, other) for other in read):
            kind = "update"
        elif operand.whole and any(array is each for each in effects.written):
            kind = "overwrite"
        _note_write(frame, operand, kind, sources.get(array.size))
        _note(kind, site, operand)
    return derived


def _operand(name: str, array: object, writes: bool) -> Operand | None:
    """None for a number, and for an array that no event or download concerns."""
    if not (isinstance(array, np.ndarray) and known(array)):
        return None
    return identify([(argument(name, "cpu", not writes, writes), array)], ())[0][0]


def _bytes_of(operand: Operand) -> tuple[int, int, int]:
    return operand.buffer, operand.start, operand.end


def note_math_call(frame: FrameType, operands: Sequence[Operand]) -> None:
    """The same for a math call on downloaded values, just before it runs. Its event tells the rest."""
    *inputs, target = operands
    if not target.writes or target.side != "cpu":
        return
    source = next((downloads[each.buffer] for each in inputs if each.buffer in downloads), None)
    if not target.reads and not any(_is_same(target, each) for each in inputs):
        _note_write(frame, target, "overwrite" if target.whole else "write", source)
    elif source:
        downloads[target.buffer] = source


def _is_same(first: Operand, second: Operand) -> bool:
    return (first.buffer, first.memory) == (second.buffer, second.memory)


def _note(kind: RemarkKind, site: Site, operand: Operand) -> None:
    """Only a memory can be stale, and only pinned bytes can be in use by the device."""
    if operand.memory or feed.living[operand.buffer].pinned:
        remark(kind, operand.memory, site, operand)


def _note_write(frame: FrameType, target: Operand, kind: str, source: int | None) -> None:
    if source:
        downloads[target.buffer] = source
        if target.memory and kind != "update":
            remark("returned", target.memory)
    elif kind == "overwrite":
        downloads.pop(target.buffer, None)
    if (access := fetched.pop(target.memory, None)) and kind == "overwrite":
        its_frame, its_code, instruction = access
        if (its_frame, its_code) == (id(frame), id(frame.f_code)) and encloses(frame, instruction):
            remark("same_statement", target.memory)
