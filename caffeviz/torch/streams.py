"""``torch.cuda.Stream`` and ``torch.cuda.Event``. All work is really done at once; only the books queue it."""

from __future__ import annotations

import itertools
from typing import Any, ClassVar

import torch

from caffeviz.torch import private
from caffeviz.torch.clock import Point
from caffeviz.torch.context import this_thread
from caffeviz.torch.device import Device
from caffeviz.torch.memory import CUDA, memory_of
from caffeviz.torch.refusals import is_cuda, not_modelled

_numbers = itertools.count(1)
_SEVERAL = (
    "With several streams, a missing record_stream is not found, "
    "and a backward pass runs on the stream that is current when it is called."
)
_QUERY = "query() waited and gave True, as a loop that asks until the work is done would."


class _OnCard:
    card: ClassVar[Device]  # The one that was installed last.
    device, device_index = CUDA, 0


class StreamContext:
    def __init__(self, stream: Stream | None) -> None:
        self.stream = stream
        self._outer: list[Stream | None] = []

    def __enter__(self) -> None:
        self._outer.append(this_thread.stream)
        set_stream(self.stream)

    def __exit__(self, *_: object) -> None:
        this_thread.stream = self._outer.pop()


class Stream(_OnCard):
    def __init__(self, device: Any = None, priority: int = 0, *, stream_id: int | None = None) -> None:
        if device is not None and not is_cuda(device):
            raise ValueError(f"Expected a cuda device, but got: {device}")
        self.priority = priority
        self.stream_id = next(_numbers) if stream_id is None else stream_id
        self._context = StreamContext(self)

    @property
    def cuda_stream(self) -> int:
        raise not_modelled("custom kernels, so its streams have no handle for them")

    def synchronize(self) -> None:
        self._finish()
        self.card.report_wait()

    def query(self) -> bool:
        self.card.feed.note(_QUERY)
        self._finish()
        return True

    def _finish(self) -> None:
        self.card.synchronize(self.card.clock.point(self.stream_id), stream=self.stream_id)

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event: Event) -> None:
        event.wait(self)

    def wait_stream(self, stream: Stream) -> None:
        self.wait_event(stream.record_event())

    def is_capturing(self) -> bool:
        return False

    def __enter__(self) -> Stream:
        self._context.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._context.__exit__()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and other.stream_id == self.stream_id

    def __hash__(self) -> int:
        return self.stream_id

    def __repr__(self) -> str:
        return f"<torch.cuda.Stream device=cuda:0 stream_id={self.stream_id}, simulated>"


DEFAULT_STREAM = Stream(stream_id=0)


def current_stream() -> Stream:
    return this_thread.stream or DEFAULT_STREAM


def set_stream(stream: Stream | None) -> None:
    if stream and stream.stream_id:
        stream.card.feed.note(_SEVERAL)
    this_thread.stream = stream or this_thread.stream


class Event(_OnCard):
    def __init__(
        self,
        enable_timing: bool = False,
        blocking: bool = False,
        interprocess: bool = False,
        external: bool = False,
    ) -> None:
        if interprocess or external:
            raise not_modelled("events that other processes or CUDA graphs share")
        self.enable_timing = enable_timing
        self._point: Point | None = None
        self._mark = 0

    def record(self, stream: Stream | None = None) -> None:
        number = (stream or current_stream()).stream_id
        self._point, self._mark = self.card.clock.point(number), self.card.feed.mark(number)

    def wait(self, stream: Stream | None = None) -> None:
        if self._point:
            number = (stream or current_stream()).stream_id
            self.card.clock.hold(number, self._point)
            self.card.feed.wait(number, self._mark)

    def synchronize(self) -> None:
        if self._point:
            self.card.synchronize(self._point, mark=self._mark)

    def query(self) -> bool:
        self.card.feed.note(_QUERY)
        self.synchronize()
        return True

    def elapsed_time(self, end_event: Event) -> float:
        """Modelled milliseconds."""
        if not (self.enable_timing and end_event.enable_timing):
            raise ValueError("Both events must be created with argument 'enable_timing=True'.")
        if not (self._point and end_event._point):
            raise ValueError("Both events must be recorded before calculating elapsed time.")
        if not (self.card.clock.is_past(self._point) and self.card.clock.is_past(end_event._point)):
            raise RuntimeError("Both events must be completed before calculating elapsed time.")
        return 1e3 * (end_event._point.time - self._point.time)


class AcceleratorEvent(Event):
    """``torch.Event``, whose first argument is a device."""

    def __init__(self, device: Any = None, **options: bool) -> None:
        if device is not None and not is_cuda(device):
            raise ValueError(f"Expected a cuda device, but got: {device}")
        super().__init__(**options)


def record_stream(tensor: torch.Tensor, stream: Stream) -> None:
    with private.no_function_modes():
        memory = memory_of(tensor)
    if not (memory and memory.on_device):
        raise NotImplementedError(
            "Could not run 'aten::record_stream' with arguments from the 'CPU' backend."
        )
    if memory.block and stream.stream_id not in (memory.block.stream, *memory.other_streams):
        memory.other_streams += (stream.stream_id,)


def use(device: Device) -> None:
    _OnCard.card, this_thread.stream = device, None
