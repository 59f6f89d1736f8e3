"""Reporting math calls and kernels, and the steps that every report of work goes through."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from time import perf_counter
from types import FrameType
from typing import TYPE_CHECKING, Any

from caffeviz.trace import events as ev
from caffeviz.trace import hostcode
from caffeviz.trace.effects import effects_of
from caffeviz.trace.events import Side, Site, Stopwatch
from caffeviz.trace.hooks import HookHandle, emit, heard, hooks, listeners, this_thread
from caffeviz.trace.hostcode import following
from caffeviz.trace.operands import Used, identify, role
from caffeviz.trace.registry import MemoryIdentity, memory_of
from caffeviz.trace.releases import report_releases
from caffeviz.trace.scopes import end_host_stretch
from caffeviz.trace.sites import locate
from caffeviz.util.arrays import Array

if TYPE_CHECKING:
    from caffeviz.device.stream import Stream

# The size of their result depends on the values, so the host waits for it.
_BLOCKING_KERNELS = {"argwhere", "compress", "extract", "flatnonzero", "nonzero", "unique"}
_EFFECT_ROLES = (
    role("in", "gpu", True, False),
    role("out", "gpu", False, True),
    role("out", "gpu", True, True),
)


def begin(skip: int = 0, on_device: bool = False, via: str = "") -> tuple[FrameType, Site]:
    """Start on an operation: catch up on what has happened since the last, and find the user's line.

    The caller's frame is plumbing, and so are ``skip`` more above it. Looking at a frame is slow.
    """
    if this_thread.released:
        report_releases()
    scope = this_thread.scope
    if on_device and scope.stretch:
        end_host_stretch(scope)
    if scope.sealed and not hooks:  # Its many events lie far below the user's line, which stays the same.
        found = scope.found = scope.found or locate(sys._getframe(skip + 2), via, scope.names)
    else:
        found = locate(sys._getframe(skip + 2), via, scope.names)
    if following.in_sight:
        hostcode.step(found[0], found[1][2])
    return found


def prepare(identity: MemoryIdentity, side: Side | None) -> None:
    for recorder in this_thread.recorders:
        recorder.prepare(identity, side)


def tell_others(raws: Iterable[Array], waits: bool) -> None:
    """Recordings that do not hear of this work, in other threads or paused, must not take it to be missing."""
    memories = [identity.id for raw in raws if (identity := memory_of(raw))]
    for listener in listeners[:]:
        if not (isinstance(listener, HookHandle) or listener in this_thread.recorders):
            listener.miss(memories, waits)


def timed(work: Callable[..., Any], args: Any, stream: Stream | None) -> tuple[Any, float, float | Stopwatch]:
    """The work's result, when it started and how long it took. With no stream it runs on the host."""
    start = perf_counter()
    if stream and stream.device.works_apart:
        watch = stream.device.stopwatch()
        result = work(*args)
        watch.stop()
        return result, start, watch
    return work(*args), start, perf_counter() - start


def emit_work(event: ev.Work, stream: Stream | None) -> None:
    if stream and not event.memory:  # A memory would have told the recordings of its device.
        for recorder in this_thread.recorders:
            recorder.meet_device(stream.device)
    emit(event)
    if stretch := this_thread.scope.stretch:
        stretch.account_for(event)


def report_call(
    work: Callable[..., Any],
    args: list[Any],
    used: list[Used],
    stream: Stream | None,
    blocking: bool,
    name: str,
    dtype: str,
    numbers: dict[str, Any],
    flops: int,
) -> Any:
    recorders = this_thread.recorders
    if len(listeners) > len(recorders):
        tell_others([raw for _, raw in used], blocking and stream is not None)
    if not (recorders or heard()):
        return work(*args)
    _, site = begin(2, stream is not None)
    operands, label, memory = identify(used, recorders)
    result, start, timing = timed(work, args, stream)
    side: Side = "gpu" if stream else "cpu"
    queue = stream.id if stream else 0
    call = ev.Call(
        start, site, label, memory, timing, queue, blocking, operands, name, side, dtype, numbers, flops
    )
    emit_work(call, stream)
    return result


def report_kernel(
    work: Callable[..., None], args: list[Any], name: str, used: list[Used], stream: Stream
) -> None:
    if len(listeners) > len(this_thread.recorders):
        tell_others([raw for _, raw in used], False)
    if not heard():
        return work(*args)
    _, site = begin(1, True)
    operands, label, memory = identify(used, this_thread.recorders)
    _, start, timing = timed(work, args, stream)
    dtype, flops = used[0][1].dtype.type.__name__, max([raw.size for _, raw in used])
    common = start, site, label, memory, timing, stream.id, False, operands
    emit_work(ev.Kernel(*common, name, "gpu", dtype, flops), stream)


def report_array_code(
    work: Callable[[], Any], name: str, given: list[Array], kwargs: dict[str, Any], stream: Stream
) -> Any:
    """Report an operation as a kernel, if its result shows that it was one.

    ``given`` holds the raw arrays among the work's arguments, and ``kwargs`` those that have names.
    """
    if len(listeners) > len(this_thread.recorders):
        tell_others(given, False)
    if not heard():
        return work()
    _, site = begin(1, True)
    for raw in given:  # A memory must be met before the work changes it.
        if identity := memory_of(raw):
            prepare(identity, None)
    result, start, timing = timed(work, (), stream)
    effects = effects_of(name, given, kwargs, result)
    if effects is None or not any(effects):
        return result
    used = [(its_role, raw) for its_role, raws in zip(_EFFECT_ROLES, effects, strict=True) for raw in raws]
    operands, label, memory = identify(used, this_thread.recorders)
    blocking = name in _BLOCKING_KERNELS or (name == "index" and any(raw.dtype == bool for raw in given[1:]))
    dtype, flops = used[0][1].dtype.type.__name__, max([raw.size for _, raw in used])
    if name in ("dot", "matmul") and len(effects.read) == 2 and effects.read[0].ndim:
        flops = 2 * effects.read[0].shape[-1] * used[-1][1].size
    common = start, site, label, memory, timing, stream.id, blocking, operands
    emit_work(ev.Kernel(*common, name, "gpu", dtype, flops), stream)
    return result
