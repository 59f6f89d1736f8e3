"""Timing a net layer by layer, as ``caffe time`` does."""

from collections.abc import Iterator
from itertools import accumulate, pairwise
from time import perf_counter
from typing import NamedTuple

import numpy as np

from caffeviz.analysis.timeline import HostWait, Origin, Span, Timeline
from caffeviz.device import get_mode, synchronize
from caffeviz.net.net import Net
from caffeviz.net.node import run_backward, run_forward
from caffeviz.trace import record, scope


class LayerTimes(NamedTuple):
    """The mean seconds of each layer, in the net's order."""

    forward: list[float]
    backward: list[float]
    timeline: Timeline


def warm_up(net: Net) -> None:
    """Allocate and compile now. As in Caffe's tool, parameters get gradients even in a net with no loss."""
    for layer in net.layers:
        layer.needs_backward |= any(layer.param_propagate_down)
    for _ in _layer_by_layer(net, 1):
        pass


def clocked(net: Net, iterations: int) -> LayerTimes:
    """By the host's clock, with nothing recorded. The timeline has one span for each layer's pass."""
    zero, spans = perf_counter(), list[Span]()
    for origin in _layer_by_layer(net, iterations):
        start = spans[-1].end if spans else 0.0
        spans.append(Span("host", start, perf_counter() - zero, origin.layer, origin=origin))
    return _means([span.seconds for span in spans], iterations, Timeline(spans, [], "measured", ""))


def recorded(net: Net, iterations: int, card: str | None) -> LayerTimes:
    """From the timeline of a recording: modelled on ``card``, or with none as ``trace.timeline`` chooses."""
    with record(light=True) as trace:
        counts = [len(trace.events) for _ in _layer_by_layer(net, iterations)]
    if trace.cut:
        raise ValueError(
            f"{iterations:,} iterations of this net are too many events to record; ask for fewer"
        )
    timeline = trace.timeline(card)
    items: list[Span | HostWait] = [*timeline.spans, *timeline.waits]
    ends = [0.0] * (len(trace.events) + 1)  # By the number of events so far.
    for item in items:
        if item.event is not None:
            ends[item.event + 1] = max(ends[item.event + 1], item.end)
    done = list(accumulate(ends, max))
    return _means(
        [done[after] - done[before] for before, after in pairwise([0, *counts])], iterations, timeline
    )


def _layer_by_layer(net: Net, iterations: int) -> Iterator[Origin]:
    """Run the net forward and backward, pausing each time that a layer's work is done, on the device too."""
    passes = (("forward", run_forward, net._nodes), ("backward", run_backward, net._nodes[::-1]))
    for _ in range(iterations):
        for pass_name, run, nodes in passes:
            for node in nodes:
                run([node])
                if get_mode() == "gpu":
                    with scope(node.layer.name, pass_name):
                        synchronize()
                yield Origin(layer=node.layer.name, pass_name=pass_name)


def _means(seconds: list[float], iterations: int, timeline: Timeline) -> LayerTimes:
    forward, backward = np.reshape(seconds, (iterations, 2, -1)).mean(0)
    return LayerTimes(forward.tolist(), backward[::-1].tolist(), timeline)
