"""The timeline: scheduling a long trace, reading a long profile, and opening and panning the view."""

import json
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import caffeviz
from benchmarks.harness import Row, measure
from benchmarks.lab import in_jupyterlab, opening
from caffeviz import Stream, Trace, host_work, pinned, record, to_device

SPANS = ALLOCATIONS = 100_000

# The chart draws in an animation frame, so it is timed between two callbacks of that frame.
_PANS = """async () => {
  const [canvas, times] = [document.querySelector(".tl-chart canvas"), []];
  for (let i = 0; i < 100; i++) {
    let start;
    requestAnimationFrame(() => { start = performance.now(); });
    canvas.dispatchEvent(new WheelEvent("wheel", { deltaX: i % 20 < 10 ? 20 : -20 }));
    times.push(await new Promise((resolve) => requestAnimationFrame(() => resolve(performance.now() - start))));
  }
  return times.map((milliseconds) => milliseconds / 1000);
}"""
_ZOOM = """(clicks) => {
  for (let i = 0; i < clicks; i++) document.querySelector('.cv-root [aria-label="Zoom in"]').click();
}"""


def loop() -> Trace:
    """Nine spans a round, on two streams."""
    batch, copying, working = pinned(np.ones(64, np.float32)), Stream(), Stream()
    with record(light=True) as trace, working:
        for _ in range(SPANS // 9 + 1):
            host_work(1e-5)
            x = to_device(batch, stream=copying)
            working.wait_event(copying.record())
            (x * 2).sum().item()
    return trace


def allocating() -> Trace:
    """A kernel and an allocation for each of 100,000 arrays, a hundred of which are held at the peak."""
    x = to_device(np.ones(64, np.float32))
    with record(light=True) as trace:
        for _ in range(ALLOCATIONS // 100):
            kept = [x * 2 for _ in range(100)]
            del kept
    return trace


def _profile(path: Path) -> None:
    """What torch.profiler writes for operators that launch one kernel each: four spans for each."""
    records = []
    for i in range(SPANS // 4):
        common = {"ph": "X", "pid": 1, "tid": 1, "args": {"correlation": i, "External id": i, "stream": 7}}
        records += [
            common | {"cat": "cpu_op", "name": f"aten::op{i % 50}", "ts": 50 * i, "dur": 40},
            common | {"cat": "cuda_runtime", "name": "cudaLaunchKernel", "ts": 50 * i + 10, "dur": 9},
            common | {"cat": "kernel", "name": f"void k{i % 50}<float>(int)", "ts": 50 * i + 30, "dur": 45},
        ]
    path.write_text(json.dumps({"traceEvents": records}))


def _in_lab(lab: Any) -> Iterator[Row]:
    lab.execute("trace = loop()")
    cell, setup = "view = caffeviz.show(line)", "line = trace.timeline('T4')"
    yield opening(lab, f"{SPANS:,} spans", cell, ".tl-chart canvas[width]", setup)
    for part, clicks in (("a half", 1), ("1/128", 6), ("1/4,096", 5)):
        lab.page.evaluate(_ZOOM, clicks)
        times = lab.page.evaluate(_PANS)
        note = f"script; 99th percentile {sorted(times)[-2] * 1e3:.1f} ms"
        yield Row(f"pan, with {part} of them in sight", times, extra=0.016, note=note)
    lab.execute("trace = allocating()")
    yield opening(lab, f"{ALLOCATIONS:,} allocations", cell, ".tl-chart canvas[width]", setup)


def rows() -> Iterator[Row]:
    trace = loop()
    yield Row(f"trace.timeline(), {SPANS:,} spans", measure(partial(trace.timeline, "T4"), rounds=5)[0])
    trace = allocating()
    yield Row(f"trace.peak(), {ALLOCATIONS:,} allocations", measure(trace.peak, rounds=5)[0])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "profile.json")
        _profile(path)
        ours, parsing = measure(partial(caffeviz.load, path), lambda: json.loads(path.read_bytes()), rounds=3)
        note = f"json.loads alone takes {np.median(parsing):.2f} s"
        yield Row(f"load a torch.profiler trace, {SPANS:,} spans", ours, note=note)
    yield from in_jupyterlab(_in_lab, "open and pan a long timeline")
