"""Reporting math calls and kernels, and the steps that every report of work goes through."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from time import perf_counter
from types import FrameType
from typing import TYPE_CHECKING, Any

from caffeviz.reporting import hostcode
from caffeviz.reporting.effects import arrays_in, effects_of
from caffeviz.reporting.meeting import met_by
from caffeviz.reporting.names import result_name
from caffeviz.reporting.operands import Used, argument, identify
from caffeviz.reporting.registry import Allocation, MemoryIdentity, downloads, find, known, memory_of
from caffeviz.reporting.stretch import HostStretch
from caffeviz.trace import events as ev
from caffeviz.trace.events import Side, Site, Stopwatch
from caffeviz.trace.feed import begin
from caffeviz.trace.hooks import emit, heard, listeners, recordings, this_thread
from caffeviz.util.arrays import Array

if TYPE_CHECKING:
    from caffeviz.device.stream import Stream

# The size of their result depends on the values, so the host waits for it.
_BLOCKING_KERNELS = {
    *("argwhere", "bincount", "compress", "extract", "flatnonzero", "nonzero"),
    *("unique", "unique_all", "unique_counts", "unique_inverse", "unique_values"),
    *("intersect1d", "setdiff1d", "setxor1d", "union1d"),
}
_EFFECT_ARGUMENTS = (
    argument("in", "gpu", True, False),
    argument("out", "gpu", False, True),
    argument("out", "gpu", True, True),
)


def begin_work(skip: int, on_device: bool) -> tuple[FrameType, Site]:
    """As the feed's ``begin``. A layer that turns to the device has ended its array code on the host."""
    if on_device and this_thread.scope.unfinished:
        this_thread.scope.finish()
    return begin(skip + 1)


def prepare(identity: MemoryIdentity, side: Side | None) -> None:
    for recorder in this_thread.recorders:
        met_by(recorder).prepare(identity, side)


def tell_others(raws: Iterable[Array], waits: bool) -> None:
    """Recordings that do not hear of this work, in other threads or paused, must not take it to be missing."""
    memories = [identity.id for raw in raws if (identity := memory_of(raw))]
    for recorder in recordings():
        if recorder in this_thread.recorders:
            continue
        if waits:
            recorder.remark("unheard", side="gpu")
        if recorder.thread != threading.get_ident():  # Views pause it to look, which must change no finding.
            recorder.remark("unseen_buffers")
            for memory in memories:
                recorder.remark("unheard", memory)


def report_allocation(raw: Array, side: Side, operation: str) -> None:
    """Report a new device array, or a new pinned one on the host."""
    if side == "cpu" or heard():  # A later recording could not tell that a host array is pinned.
        _allocated(raw, side, operation, *begin_work(1, side == "gpu"))


def _allocated(raw: Array, side: Side, operation: str, frame: FrameType, site: Site) -> None:
    new = Allocation(raw, side, result_name(frame, site[2], operation), pinned=side == "cpu")
    if heard():
        emit(ev.Alloc(perf_counter(), site, new.label, 0, side, new.nbytes, new.pinned, new.id))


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
            met_by(recorder).meet_device(stream.device)
    emit(event)
    if type(stretch := this_thread.scope.unfinished) is HostStretch:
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
    frame, site = begin_work(2, True) if stream else begin(2)
    operands, label, memory = identify(used, recorders)
    for operand in operands if downloads else ():
        if operand.buffer in downloads:
            hostcode.note_math_call(frame, operands)
            break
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
    _, site = begin_work(1, True)
    operands, label, memory = identify(used, this_thread.recorders)
    _, start, timing = timed(work, args, stream)
    dtype, flops = used[0][1].dtype.type.__name__, max([raw.size for _, raw in used])
    common = start, site, label, memory, timing, stream.id, False, operands
    emit_work(ev.Kernel(*common, name, "gpu", dtype, flops), stream)


def report_array_code(
    work: Callable[[], Any],
    name: str,
    given: list[Array],
    kwargs: dict[str, Any],
    stream: Stream,
    cost: Callable[[Any], tuple[int, str, int | None]],
) -> Any:
    """Report an operation as a kernel, if its result shows that it was one.

    ``given`` holds the raw arrays among the work's arguments, and ``kwargs`` those that have names.
    ``cost`` gives the FLOPs of a result, the type to price them by, and how many values indices picked.
    """
    if len(listeners) > len(this_thread.recorders):
        tell_others(given, False)
    if not heard():
        return work()
    frame, site = begin_work(1, True)
    for raw in given:  # A memory must be met before the work changes it.
        if identity := find(raw, "gpu")[2]:
            prepare(identity, None)
    result, start, timing = timed(work, (), stream)
    for raw in arrays_in(result):
        if not known(raw):
            _allocated(raw, "gpu", name, frame, site)
    effects = effects_of(name, given, kwargs, result)
    if effects is None or not any(effects):
        return result
    used = [(use, raw) for use, raws in zip(_EFFECT_ARGUMENTS, effects, strict=True) for raw in raws]
    operands, label, memory = identify(used, this_thread.recorders)
    blocking = name in _BLOCKING_KERNELS or (name == "index" and any(raw.dtype == bool for raw in given[1:]))
    flops, dtype, picked = cost(result)
    if picked is not None:
        operands = tuple(
            operand._replace(nbytes=min(operand.nbytes, picked * raw.itemsize))
            if raw is given[0]
            else operand
            for operand, (_, raw) in zip(operands, used, strict=True)
        )
    common = start, site, label, memory, timing, stream.id, blocking, operands
    emit_work(ev.Kernel(*common, name, "gpu", dtype, flops), stream)
    return result
