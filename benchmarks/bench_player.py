"""The sync player: opening a long trace, stepping through it, and saving a short one."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import caffeviz
from benchmarks.harness import Row, measure
from benchmarks.lab import in_jupyterlab, opening
from caffeviz import Blob, Trace, record
from caffeviz.math import caffe_gpu_axpy

EVENTS = 100_000
FRAME = 0.016

# The script, style and layout that each move needs: all of a frame but the painting.
_MOVES = """async (key) => {
  const [pane, slider, times] = [document.querySelector(".pl-pane"), document.querySelector("[type=range]"), []];
  for (let i = 0; i < 200; i++) {
    await new Promise(requestAnimationFrame);
    const start = performance.now();
    if (key) pane.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
    else {
      slider.value = (i * 7919) % slider.max;
      slider.dispatchEvent(new Event("input"));
    }
    pane.getBoundingClientRect();
    times.push((performance.now() - start) / 1000);
  }
  return times;
}"""


def loop(events: int) -> Trace:
    """Few blobs, values that change, and two findings in every round."""
    x, y = Blob(8, name="x"), Blob(8, name="y")
    with record() as trace:
        while len(trace.events) < events:
            x.mutable_cpu_data()[...] += 1
            caffe_gpu_axpy(8, 0.5, x.gpu_data(), y.mutable_gpu_data())
            y.data.sum()
    return trace


def many_blobs(events: int) -> Trace:
    """A new blob in every round, so that no two steps are alike."""
    with record() as trace:
        while len(trace.events) < events:
            blob = Blob(8)
            blob.mutable_cpu_data()[...] = len(trace.events)
            blob.gpu_data()
    return trace


def array_code(events: int) -> Trace:
    """Kernels on temporary arrays, and a read that stalls the host in every round."""
    x = Blob(8, name="x")
    with record() as trace:
        while len(trace.events) < events:
            values = x.mutable_gpu_data()
            values[...] = values * 0.5 + 1
            values.sum().item()
    return trace


TRACES = {
    f"{EVENTS:,} events in a loop": loop,
    f"{EVENTS:,} events on 11,000 blobs": many_blobs,
    f"{EVENTS:,} events of array code": array_code,
}


def _shown(trace: Trace) -> None:
    view = caffeviz.views.view_of(trace)
    view._repr_mimebundle_()
    view.close()


def _in_lab(lab: Any) -> Iterator[Row]:
    for name, make in TRACES.items():
        lab.execute(f"trace = {make.__name__}({EVENTS})")
        yield opening(lab, name, "view = caffeviz.show(trace, fold=False)", ".pl-lanes")
        for what, key in (("step", "ArrowRight"), ("scrub", "")):
            times = lab.page.evaluate(_MOVES, key)
            note = f"script, style and layout; 99th percentile {sorted(times)[-3] * 1e3:.1f} ms"
            yield Row(f"{what}, {name}", times, extra=FRAME, note=note)


def rows() -> Iterator[Row]:
    small = loop(25)
    yield Row("show() of a lesson's trace, picture included", measure(partial(_shown, small))[0])
    for name, make in TRACES.items():
        yield Row(f"show() in Python, {name}", measure(partial(_shown, make(EVENTS)), rounds=5)[0])
    view = caffeviz.views.view_of(small)
    with tempfile.TemporaryDirectory() as folder:
        for suffix in view.formats:
            (times,) = measure(partial(view.save, Path(folder, "player" + suffix)), rounds=3)
            yield Row(f"save a lesson's player as {suffix}", times)
    yield from in_jupyterlab(_in_lab, "open and step a long trace")
