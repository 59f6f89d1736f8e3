"""A trace's buffers on the time axis of its timeline."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from caffeviz.analysis.memory import Held, Peak, changes, held_in, peak_among
from caffeviz.analysis.spans import HostWait, Span
from caffeviz.trace.events import Side

if TYPE_CHECKING:
    from caffeviz.trace.trace import Trace


@dataclass(frozen=True, repr=False)
class Usage:
    """What one side holds over time. ``starts`` and ``ends`` are the seconds of each buffer."""

    side: Side
    buffers: list[Held]
    starts: list[float]
    ends: list[float]
    capacity: int | None = None  # Of the modelled card, if it is known.
    cut: bool = False  # Whether the trace was.

    @cached_property
    def peak(self) -> Peak:
        return peak_among(self.buffers, self.side, self.cut)

    def changes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Every allocation and release, in order: its time, the index of its buffer, and the bytes gained."""
        changed, gains = changes(self.buffers)
        return np.where(gains > 0, np.take(self.starts, changed), np.take(self.ends, changed)), changed, gains


def usage_of(
    trace: Trace, spans: list[Span], waits: list[HostWait], capacity: int | None = None
) -> Usage | None:
    """The device's memory, or the host's if the device holds nothing; None if neither holds anything."""
    return usage_on("gpu", trace, spans, waits, capacity) or usage_on("cpu", trace, spans, waits)


def usage_on(
    side: Side, trace: Trace, spans: list[Span], waits: list[HostWait], capacity: int | None = None
) -> Usage | None:
    if not (buffers := list(held_in(trace, side).values())):
        return None
    clock = _clock(len(trace.events), spans, waits, side)
    starts, ends = clock[[max(0, each.first) for each in buffers]], clock[[each.last + 1 for each in buffers]]
    return Usage(side, buffers, starts.tolist(), ends.tolist(), capacity, trace.cut)


def _clock(count: int, spans: list[Span], waits: list[HostWait], side: Side) -> np.ndarray:
    """When a side gets to each event, and to two more that stand for the end. The times never go back.

    The host may be far ahead of the device. The device gets to an event when all earlier work is done, or when
    a later kernel starts on another stream. So a buffer lies under the kernels that use it. Copies are left out
    of that, since an upload may run many rounds ahead of the kernels.
    """
    on_host: list[Span | HostWait] = [*(span for span in spans if span.lane == "host"), *waits]
    on_device = [span for span in spans if span.lane != "host"]
    returned, done, begins = np.zeros(count + 2), np.zeros(count + 2), np.full(count + 2, np.inf)
    for ends, items in ((returned, on_host), (done, on_device)):
        items = [item for item in items if item.event is not None]
        np.maximum.at(ends, np.array([item.event for item in items], int) + 1, [item.end for item in items])
    kernels = [span for span in on_device if span.lane == "compute"]
    begins[np.array([span.event for span in kernels], int)] = [span.start for span in kernels]
    host, finished = np.maximum.accumulate(returned), np.maximum.accumulate(done)
    host[-1] = max(host[-1], finished[-1])
    if side == "cpu":
        return host
    return np.maximum(host, np.minimum(finished, np.minimum.accumulate(begins[::-1])[::-1]))
