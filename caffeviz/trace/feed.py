"""The feed: how a framework tells recordings and hooks what it does, in ids, sizes and streams.

    feed = Feed("mine", words={"native.copy": "mineMemcpy"})
    there = feed.buffer("x", (4,), "float32", "gpu")
    feed.kernel("double", reads=[(there, 0, 16)], writes=[(there, 0, 16)], flops=4)
    feed.free(there)

Call ``buffer`` and ``free`` always. The rest does nothing unless somebody listens. Stream 0 is the default one.
"""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Iterable, Mapping
from time import perf_counter
from types import FrameType
from typing import Any, Literal, TypeAlias

from caffeviz.trace import events as ev
from caffeviz.trace import releases, sites
from caffeviz.trace.buffers import Buffer, Origin, Role, living, new_id
from caffeviz.trace.events import NO_LABEL, Operand, Side, Site
from caffeviz.trace.hooks import clients, emit, emit_free, heard, hooks, listeners, recordings, this_thread

# A buffer's id, the first byte used and the one after the last. A strided view adds how many bytes it uses.
Region: TypeAlias = tuple[int, int, int] | tuple[int, int, int, int]


def begin(skip: int = 0, via: str = "") -> tuple[FrameType, Site]:
    """Start on an operation: find the user's line, and report the releases since the last event.

    The caller's frame is plumbing, and so are ``skip`` more above it. Looking at a frame is slow.
    """
    scope = this_thread.scope
    if scope.sealed and not hooks:  # Its many events lie far below the user's line, which stays the same.
        found = scope.found = scope.found or sites.locate(sys._getframe(skip + 2), via, scope.names)
    else:
        found = sites.locate(sys._getframe(skip + 2), via, scope.names)
    if releases.waiting:
        releases.report(found[1])
    return found


def _operand(arg: str, region: Region, reads: bool, writes: bool) -> Operand:
    key, start, end, *used = region
    buffer = living[key]
    nbytes = used[0] if used else end - start
    return Operand(arg, buffer.side, nbytes, reads, writes, key, start, end, buffer.label)


class Feed:
    """One framework's line to the recorder.

    ``words`` are its own captions, advice and names of native calls; ``words.py`` lists the keys. ``card`` names
    the card on which its traces are modelled unless another is asked for. With ``counts_all``, a recording that
    meets one of its buffers meets all that are alive.
    """

    def __init__(
        self, name: str, words: Mapping[str, str] | None = None, card: str = "", counts_all: bool = False
    ) -> None:
        self.name, self.words, self.card = name, dict(words or {}), card
        self.counts_all = counts_all
        clients[name] = self

    @staticmethod
    def listening() -> bool:
        """Whether anybody would hear an event of this thread."""
        return bool(listeners) and heard()

    @staticmethod
    def library(folder: str) -> None:
        """Frames in this folder are never the user's line. An event's ``via`` names the function called there."""
        sites.author_of.add("library", folder)

    @staticmethod
    def plumbing(folder: str) -> None:
        """What happens in this folder counts as done by the line that called it."""
        sites.author_of.add("plumbing", folder)

    # Buffers

    def buffer(
        self,
        name: str,
        shape: Iterable[int],
        dtype: str,
        side: Side,
        pinned: bool = False,
        role: Role = "other",
        nbytes: int | None = None,
        origin: Origin = "new",
    ) -> int:
        """Report an allocation, and give its id. With another ``origin`` it is only made known, with no event."""
        key, shape = new_id(), tuple(shape)
        if nbytes is None:
            nbytes = math.prod(shape) * ev.item_size(dtype)
        known: Origin = "outside" if origin == "outside" else "older"
        buffer = living[key] = Buffer(name, shape, dtype, side, nbytes, pinned, role, self.name, 0, known)
        if origin == "new" and self.listening():
            emit(ev.Alloc(perf_counter(), begin()[1], buffer.label, 0, side, nbytes, pinned, key))
        return key

    @staticmethod
    def describe(key: int, **facts: Any) -> None:
        """Give a buffer another ``name`` or ``role``. Running recordings keep the last."""
        living[key] = living[key]._replace(**facts)
        for recorder in recordings():
            if known := recorder.trace.buffers.get(key):
                recorder.trace.buffers[key] = known._replace(**facts)

    @staticmethod
    def meet(key: int) -> None:
        """Have this thread's recordings count an older buffer, though no event may use it."""
        for recorder in this_thread.recorders:
            recorder.meet(key)

    def free(self, key: int) -> None:
        """Report a release. It may be called from a finalizer: the event comes just before the next one."""
        if listeners:
            releases.waiting.append(releases.Notice(functools.partial(self.report_free, key)))
        else:
            living.pop(key, None)

    @staticmethod
    def report_free(key: int, site: Site) -> None:
        buffer = living.pop(key, None)
        if listeners and buffer and buffer.origin != "outside" and not buffer.memory:
            emit_free(ev.Free(perf_counter(), site, buffer.label, 0, buffer.side, buffer.nbytes, key))

    # Work

    def copy(
        self, source: Region, target: Region, stream: int = 0, blocking: bool = True, cause: str = ""
    ) -> None:
        """``blocking``: the call returns only once the copy is done. ``cause`` is the function that asked."""
        if not self.listening():
            return
        ends = _operand("source", source, True, False), _operand("target", target, False, True)
        direction = ev.DIRECTIONS[ends[0].side, ends[1].side]
        pinned = any(living[end.buffer].pinned for end in ends) and ends[0].side != ends[1].side
        work = perf_counter(), begin()[1], NO_LABEL, 0, 0.0, stream, blocking, ends
        emit(ev.Copy(*work, direction, ends[1].nbytes, cause or "copy", False, pinned))

    def kernel(
        self,
        name: str,
        reads: Iterable[Region],
        writes: Iterable[Region],
        stream: int = 0,
        flops: int = 0,
        blocking: bool = False,
        dtype: str = "float32",
    ) -> None:
        """Work on the device. ``dtype`` is what its arithmetic is priced by."""
        if not self.listening():
            return
        operands = [_operand("in", region, True, False) for region in reads]
        operands += [_operand("out", region, False, True) for region in writes]
        work = perf_counter(), begin()[1], NO_LABEL, 0, 0.0, stream, blocking, tuple(operands)
        emit(ev.Kernel(*work, name, "gpu", dtype, flops))

    def host_code(self, reads: Iterable[Region] = (), writes: Iterable[Region] = ()) -> None:
        """Host code used these bytes. That is no event, but it may race with a copy."""
        if not this_thread.recorders:
            return
        _, site = begin()
        for recorder in this_thread.recorders:
            for region in reads:
                recorder.remark("read", site=site, operand=_operand("", region, True, False))
            for region in writes:
                recorder.remark("write", site=site, operand=_operand("", region, False, True))

    # Order

    def mark(self, stream: int, key: int = 0) -> int:
        """A CUDA event, which stands for the stream's work so far. Gives its id, a new one unless ``key`` is given."""
        key = key or new_id()
        if self.listening():
            emit(ev.Mark(perf_counter(), begin()[1], NO_LABEL, 0, stream, key))
        return key

    def wait(self, stream: int, mark: int) -> None:
        """The stream's later work waits for a mark. The host does not."""
        if self.listening():
            emit(ev.Wait(perf_counter(), begin()[1], NO_LABEL, 0, stream, mark))

    def synchronize(self, stream: int | None = None, mark: int | None = None) -> None:
        """The host waits for a mark, or else for a stream, or else for the whole device."""
        if not self.listening():
            return
        target: Literal["event", "device", "stream"]
        target = "event" if mark else "device" if stream is None else "stream"
        emit(ev.Synchronize(perf_counter(), begin()[1], NO_LABEL, 0, 0.0, target, stream or 0, mark or 0, ()))

    @staticmethod
    def note(sentence: str) -> None:
        """Say something in the summary of this thread's recordings, once."""
        for recorder in this_thread.recorders:
            if sentence not in recorder.trace.notes:
                recorder.trace.notes.append(sentence)
