"""Math calls, recording and import, each beside the bare thing that it wraps."""

import compileall
import importlib.util
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from scipy.linalg import blas

import caffeviz
from benchmarks.harness import Row, Work, compare, fresh, measure
from caffeviz import Blob, Trace, math, record

CALLS = 50_000


def _random(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).random(shape, np.float32)


def _gemm(n: int, trans_a: bool, trans_b: bool, beta: float) -> Row:
    a, b, c = _random(n, n), _random(n, n), _random(n, n)
    return compare(
        f"caffe_cpu_gemm, n = {n}, {'NT'[trans_a]}{'NT'[trans_b]}, beta = {beta}",
        partial(math.caffe_cpu_gemm, trans_a, trans_b, n, n, n, 2.0, a, b, beta, c),
        "bare sgemm",
        partial(blas.sgemm, 2.0, b.T, a.T, beta, c.T, trans_b, trans_a, True),
        speedup=0.97,
        rounds=31,
    )


def _blob_math() -> list[Row]:
    blob = Blob.from_array(_random(4_000_000))
    data, diff = blob.data, blob.diff
    diff[...] = 1e-9
    return [
        compare(f"Blob.{name}, 4M floats", getattr(blob, name), peer_name, peer)
        for name, peer_name, peer in (
            ("update", "bare saxpy", partial(blas.saxpy, diff, data, data.size, -1.0)),
            ("update", "numpy `data -= diff`", lambda: np.subtract(data, diff, data)),
            ("asum_data", "numpy `abs(x).sum()`", lambda: abs(data).sum()),
            ("sumsq_data", "numpy `(x * x).sum()`", lambda: (data * data).sum()),
        )
    ]


def _traces(rounds: int) -> list[Row]:
    blob = Blob(16)
    with record() as trace:
        for _ in range(rounds):
            blob.data[0] += 1
            blob.gpu_data()
    with tempfile.TemporaryDirectory() as folder:
        path, size = Path(folder, "trace.json"), f"{len(trace.events):,} events"
        works: dict[str, Work] = {
            "findings": trace.findings,
            "save_chrome": partial(trace.save_chrome, path),
            "save": partial(trace.save, path),
            "load": partial(Trace.load, path),
        }
        return [Row(f"Trace.{name}, {size}", measure(work, rounds=3)[0]) for name, work in works.items()]


def _recording(light: bool) -> list[float]:
    blob = Blob(16)
    x, y = blob.cpu_diff(), blob.data

    def recorded() -> None:
        with record(light=light) as trace:
            for _ in range(CALLS):
                math.caffe_axpy(16, 1.0, x, y)
        trace.summary()

    return measure(recorded, rounds=5)[0]


def _torch_profiler() -> list[float]:
    import torch

    a, b = torch.zeros(16), torch.zeros(16)

    def profiled() -> None:
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            for _ in range(CALLS):
                b.add_(a)
        profile.key_averages()

    return measure(profiled, rounds=3)[0]


def rows() -> Iterator[Row]:
    for case in (256, False, False, 0.0), (700, False, True, 0.5), (2048, True, False, 0.5):
        yield fresh(_gemm, *case)
    yield from fresh(_blob_math)
    compileall.compile_dir(caffeviz.__path__[0], quiet=1)  # As pip does when it installs, and did for numpy.
    ours, peer = (
        partial(subprocess.run, [sys.executable, "-c", f"import {name}"]) for name in ("caffeviz", "numpy")
    )
    yield compare("`import caffeviz`, whole process", ours, "`import numpy`", peer, speedup=1 / 1.5)
    for rounds in (1_500, 15_000):
        yield from fresh(_traces, rounds)
    profiler = fresh(_torch_profiler) if importlib.util.find_spec("torch") else []
    work = f"recording of {CALLS:,} calls, with summary()"
    yield Row(f"light {work}", fresh(_recording, True), "torch.profiler", profiler)
    yield Row(f"default {work}", fresh(_recording, False), "torch.profiler", profiler)
