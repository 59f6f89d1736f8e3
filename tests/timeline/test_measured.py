"""The timeline of a trace recorded on a card. No card is here, so the times are put in by hand."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from caffeviz import Stream, Trace, host_work, pinned, record, to_device, to_host
from caffeviz.course import samples
from caffeviz.trace.events import DeviceTime, HostWork, Timed

pytestmark = pytest.mark.usefixtures("simulated")


def as_if_on_a_card(trace, *timings):
    """Give each event that takes time its (time, timing). Others happen with the one before."""
    timings, time = list(timings), timings[0][0]
    for event in trace.events:
        if isinstance(event, Timed):
            time, event.timing = timings.pop(0)
        elif isinstance(event, HostWork):
            time, event.seconds = timings.pop(0)
        event.time = time
    trace.device, trace.card = "cuda", "NVIDIA H100"
    assert not timings
    return trace.timeline()


def times(items):
    return sorted((item.start, item.end) for item in items)


def test_cuda_events_place_the_work_and_the_hosts_clock_the_waits():
    x, batch, stream = to_device(np.ones(4, np.float32)), pinned(np.ones(4, np.float32)), Stream()
    with record() as trace:
        x *= 2
        to_device(batch, stream=stream)
        host_work(1, "decode")
        stream.synchronize()
        to_host(x)
    line = as_if_on_a_card(
        trace,
        (100.0, DeviceTime(seconds=20.0, began=101.0, held=1.0)),
        (102.0, DeviceTime(seconds=8.0, began=103.0, held=1.0)),
        (103.0, 3.0),
        (106.0, 6.0),
        (113.0, DeviceTime(seconds=2.0, began=121.0, held=11.0)),
    )
    assert (line.provenance, line.seconds, line.notes) == ("measured on an NVIDIA H100", 24, ())
    device = {span.lane: (span.start, span.end) for span in line.spans if span.lane != "host"}
    assert device == {"compute": (1, 21), "h2d": (3, 11), "d2h": (21, 23)}
    assert [(wait.start, wait.end, line.spans[wait.on].lane) for wait in line.waits] == [
        (6, 12, "h2d"),
        (13, 24, "d2h"),
    ]
    assert times(span for span in line.spans if span.name == "other Python") == [(1, 2), (12, 13)]
    assert trace.timeline("T4").source == "modelled"


def test_with_the_lengths_of_format_1_work_queues_up_and_the_timeline_says_so():
    line = Trace.load(Path(samples.__file__).with_name("data") / "h100_trace.json").timeline()
    work = [span for span in line.spans if span.lane != "host" and not span.stream]
    assert all(before.end <= after.start + 1e-9 for before, after in pairwise(work)) and len(work) > 50
    assert "Only lengths were measured" in repr(line)
