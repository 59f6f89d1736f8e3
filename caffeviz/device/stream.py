"""Streams: queues of work for the device. Each keeps its own order, and waits for another only if told to.

An asynchronous copy is *pending* until something that must come after it happens. The simulated device
moves the bytes only then, which is the latest that a real card may, so a missing wait shows.
"""

from __future__ import annotations

import functools
import math
import numbers
import threading
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from caffeviz.device.base import Device
from caffeviz.device.choice import current_device, require_same
from caffeviz.reporting import copies
from caffeviz.trace.buffers import new_id

T = TypeVar("T")

# A real card finishes copies that nobody waits for. Past these limits so do we, oldest first.
_MOST_PENDING = 256
_MOST_PENDING_BYTES = 256 << 20


class PendingCopy:
    """It keeps the host's array until it lands, so that it ends at the same point on both devices."""

    def __init__(self, finish: Callable[[], None], host: Any, is_upload: bool) -> None:
        self._finish: Callable[[], None] | None = finish
        self.number, self.nbytes = new_id(), host.nbytes
        self._host, self.is_upload = host, is_upload

    @property
    def landed(self) -> bool:
        return self._finish is None

    def land(self) -> None:
        if self._finish:
            self._finish()
        self._finish = self._host = None
        _pending.pop(self.number, None)


_pending: dict[int, PendingCopy] = {}  # Of all streams, oldest first.


def _land(pending: Iterable[PendingCopy]) -> None:
    for copy in sorted(pending, key=lambda copy: copy.number):
        copy.land()


class Stream:
    """A stream that does not wait for the default one. Inside ``with stream:`` all device work goes to it."""

    def __init__(self) -> None:
        self.id = new_id()
        self.device = current_device()
        self._native = self.device.new_stream()
        self._behind: set[PendingCopy] = set()  # The copies that this stream's next work comes after.

    def __enter__(self) -> Stream:
        self._native.__enter__()
        _current.streams.append(self)
        return self

    def __exit__(self, *error: object) -> None:
        _current.streams.pop()
        self._native.__exit__(*error)

    def record(self) -> StreamEvent:
        """A CUDA event, which is reached when the work queued so far is done."""
        event = StreamEvent(self, self._native.record(), self._unlanded())
        copies.report_mark(self.id, event.id)
        return event

    def wait_event(self, event: StreamEvent) -> None:
        """Make this stream's later work wait for an event. The host goes on at once."""
        if not isinstance(event, StreamEvent):
            raise TypeError(f"wait_event needs what stream.record() returns, not {type(event).__name__}")
        require_same(self.device, event.stream.device, "wait_event")
        self._native.wait_event(event.native)
        self._behind = self._unlanded() | event.behind
        copies.report_wait(self.id, event.id)

    def synchronize(self) -> None:
        """Make the host wait until this stream has done its work."""
        with copies.waiting("stream", self.id):
            self._native.synchronize()
            _land(self._behind)

    def __repr__(self) -> str:
        return f"<Stream, copies not waited for: {len(self._unlanded())}>"

    # For the rest of the package

    def launch(self, work: Callable[..., T], *args: Any) -> T:
        """Run a kernel, a BLAS call or a blocking copy, in its place in the order."""
        if self._behind:
            _land(self._behind)
            self._behind.clear()
        result = work(*args)
        self.device.hold(args)
        return result

    def start_copy(self, target: Any, source: Any, is_upload: bool) -> PendingCopy:
        if not is_upload and any(each.is_upload for each in self._unlanded()):
            _land(self._behind)  # They may fill its source, which can be dropped before this one lands.
        copy = PendingCopy(self.device.start_copy(target, source), source if is_upload else target, is_upload)
        _pending[copy.number] = copy
        self._behind = {copy, *self._unlanded()}
        *older, _ = _pending.values()
        while len(older) >= _MOST_PENDING or sum([each.nbytes for each in older]) > _MOST_PENDING_BYTES:
            older.pop(0).land()
        return copy

    def _unlanded(self) -> set[PendingCopy]:
        return {copy for copy in self._behind if not copy.landed}


class _DefaultStream(Stream):
    def __init__(self, device: Device) -> None:
        self.id, self.device, self._native, self._behind = 0, device, device.default_stream(), set()


class _Current(threading.local):
    def __init__(self) -> None:
        self.streams: list[Stream] = []


_current = _Current()
_default_stream = functools.cache(_DefaultStream)


def current_stream(device: Device | None = None) -> Stream:
    """The stream of this thread's innermost ``with stream:``, or else the device's default stream."""
    if _current.streams:
        return _current.streams[-1]
    return _default_stream(device or current_device())


class StreamEvent:
    """A point in a stream's work, from ``stream.record()``."""

    def __init__(self, stream: Stream, native: Any, behind: set[PendingCopy]) -> None:
        self.id = new_id()
        self.stream, self.native, self.behind = stream, native, behind

    def synchronize(self) -> None:
        """Make the host wait until the stream has reached this point."""
        with copies.waiting("event", self.stream.id, self.id):
            self.native.synchronize()
            _land(self.behind)

    def __repr__(self) -> str:
        return "<CUDA event>"


def require_stream(stream: Stream, device: Device, what: str) -> None:
    if not isinstance(stream, Stream):
        raise TypeError(f"{what} needs a caffeviz.Stream, not {type(stream).__name__}")
    require_same(device, stream.device, what)


def synchronize() -> None:
    """Make the host wait until the device has done the work of all streams."""
    with copies.waiting("device"):
        current_device().synchronize()
        _land(_pending.values())


def host_work(seconds: float, name: str = "host work") -> None:
    """Say that the host is busy for so long. The timeline's model counts it; on CUDA it is really spent."""
    if not isinstance(seconds, numbers.Real):
        raise TypeError(f"host_work needs a number of seconds, not {type(seconds).__name__}")
    if not (seconds >= 0 and math.isfinite(seconds)):
        raise ValueError(f"host_work needs a finite time that is not negative, not {seconds}")
    copies.report_host_work(float(seconds), str(name))
    current_device().keep_host_busy(float(seconds))
