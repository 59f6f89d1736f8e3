"""profile_gemm on sizes: what it runs, what it refuses, and what it leaves alone."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import caffeviz
from caffeviz import Blob, profile_gemm, record
from caffeviz.math import caffe_rng_uniform
from caffeviz.profiling import Gemm, bench, sweep
from caffeviz.profiling.blas import HostBlas
from caffeviz.profiling.methods import host_work
from caffeviz.profiling.plan import Case
from caffeviz.profiling.records import METHODS, TRANSPOSES
from caffeviz.profiling.timer import Workload, time_workloads
from tests.profiling.helpers import masked


def test_default_sweep_covers_both_sides():
    profile = profile_gemm(repeats=3)
    assert [(row.gemm.n, row.side) for row in profile.rows] == [
        (2**power, side) for power in range(4, 11) for side in ("cpu", "gpu")
    ]
    for row in profile.rows:
        assert 0 < row.compute.low <= row.compute.median <= row.compute.high
        assert row.gflops == pytest.approx(2 * row.gemm.n**3 / row.compute.median / 1e9)
        assert row.gflops * 1e9 <= profile.roof(row.side).flops
        assert (row.seconds(resident=False) > row.seconds()) == (row.side == "gpu")
    assert profile.gpu_source == ("measured" if caffeviz.current_device().name == "cuda" else "modelled")
    assert profile.blas in repr(profile)


def test_the_simulated_device_is_never_timed(simulated, monkeypatch):
    monkeypatch.setattr(sweep, "DeviceBench", None)
    profile = profile_gemm([8, 32])
    assert profile.gpu == "Tesla T4"
    assert profile == profile.with_card("T4")
    assert all(line.endswith("modelled") for line in repr(profile).splitlines()[5:] if "GPU" in line)


def test_every_combination_is_timed():
    profile = profile_gemm([4, (2, 3, 5)], dtype="all", transposes="all", methods="all", repeats=1)
    assert len(profile.shapes) == 2 * 2 * 4
    rows = profile.select(m=2, n=3, k=5, dtype="float64", transposes="TN")
    assert [(row.side, row.method) for row in rows] == [*(("cpu", way) for way in METHODS), ("gpu", "gemm")]
    assert len(profile.roofs) == 4


@pytest.mark.parametrize("sizes", [8, [8, 8], (8,), range(8, 9), np.array([8]), np.array(8), [[8, 8, 8]]])
def test_ways_to_give_a_size(sizes):
    profile = profile_gemm(sizes, dtype=np.float64, transposes="nt", sides="gpu", card="h100")
    assert profile.shapes == (Gemm(8, 8, 8, "NT", "float64"),)


@given(st.tuples(*[st.integers(1, 6)] * 3), st.sampled_from(TRANSPOSES), st.booleans())
def test_all_methods_compute_the_same_product(size, transposes, accumulate):
    gemm = Gemm(*size, transposes, "float64", accumulate)
    m, n, k = size
    a, b, start = (np.random.default_rng(count).standard_normal(count) for count in gemm.counts)
    left = a.reshape(k, m).T if transposes[0] == "T" else a.reshape(m, k)
    right = b.reshape(n, k).T if transposes[1] == "T" else b.reshape(k, n)
    expected = np.einsum("ip,pj->ij", left, right).ravel() + accumulate * start
    for method in METHODS:
        c = start.copy()
        host_work(method, gemm, a, b, c)()
        np.testing.assert_allclose(c, expected, atol=1e-12)


def test_slow_methods_stop_early_and_say_so():
    profile = profile_gemm([8, 129], methods=["loop", "gemv"], sides="cpu", repeats=1)
    assert [(row.gemm.n, row.method) for row in profile.rows] == [(8, "loop"), (8, "gemv"), (129, "gemv")]
    assert "Note: loop skips 1 shape" in repr(profile)


def test_the_warm_up_is_not_timed_and_the_median_is_reported():
    seconds = iter([9.0, 4.0, 1.0, 100.0, 2.0, 3.0])

    class Scripted:
        def stop(self):
            self.seconds = lambda: next(seconds)

    (timing,) = time_workloads([Workload(lambda: None, Scripted)], repeats=5)
    assert (timing.low, timing.median, timing.high) == (2.0, 3.0, 4.0)
    assert timing.spread == pytest.approx(1 / 3)


def test_the_device_bench_runs_on_either_device(monkeypatch):
    monkeypatch.setattr(bench.DeviceBench, "stream_bytes", 1 << 14)
    monkeypatch.setattr(bench.DeviceBench, "probe_sizes", (16,))
    device, gemm = caffeviz.current_device(), Gemm(3, 4, 5, "TN", accumulate=True)
    uploaded, upload = set(), device.upload
    monkeypatch.setattr(
        device, "upload", lambda to, source: (uploaded.add(source.nbytes), upload(to, source))
    )
    subject = bench.DeviceBench(device)
    rows = subject.rows([Case(gemm, "gpu")], 2)
    assert uploaded == {60, 80, 48}
    assert rows[0].upload and rows[0].download
    assert subject.roofs(rows)[0].flops >= rows[0].gflops * 1e9


def test_float16_runs_on_the_gpu_alone_under_the_tensor_cores_roof(tmp_path):
    profile = profile_gemm(16, dtype=[np.float16, "float32"], card="T4", repeats=1)
    ways = [(row.gemm.dtype, row.side) for row in profile.rows]
    assert ways == [("float16", "gpu"), ("float32", "cpu"), ("float32", "gpu")]
    assert profile.rows[0].gemm.nbytes == 3 * 256 * 2
    assert profile.roof("gpu", "float16").flops == 0.75 * 65e12
    assert "float16 runs only on the GPU" in repr(profile)
    assert profile.crossover() == profile.crossover(dtype="float32")
    profile.save(tmp_path / "half.json")
    assert caffeviz.load(tmp_path / "half.json") == profile
    with pytest.raises(ValueError, match="only on the GPU"):
        profile_gemm(16, dtype="float16", sides="cpu")


@pytest.mark.parametrize("transposes", TRANSPOSES)
def test_the_device_bench_multiplies_halves(simulated, transposes):
    subject, gemm = bench.DeviceBench(caffeviz.current_device()), Gemm(3, 4, 5, transposes, "float16")
    subject.allocate([gemm])
    subject.compute(Case(gemm, "gpu")).run()
    a, b, found = (caffeviz.to_host(each).astype(np.float32) for each in subject.operands(gemm))
    wanted = np.zeros_like(found)
    host_work("loop", gemm, a, b, wanted)()
    np.testing.assert_allclose(found, wanted, atol=0.01)


def test_threads_are_set_for_each_row_and_restored(monkeypatch):
    blas = HostBlas()
    before, seen = blas.threads, set()
    if not blas.allows(2):
        pytest.skip(f"{blas.name} offers no thread control")
    monkeypatch.setattr(bench, "host_work", lambda _, gemm, *__: lambda: seen.add((gemm.n, blas.threads)))
    profile = profile_gemm(8, threads=[1, 2], sides="cpu")
    assert [row.threads for row in profile.rows] == [1, 2]
    assert {threads for n, threads in seen if n == 8} == {1, 2}
    assert (blas.threads, profile.threads) == (before, 2)

    def interrupt():
        raise KeyboardInterrupt

    monkeypatch.setattr(bench, "host_work", lambda *_: interrupt)
    with record() as trace:
        with pytest.raises(KeyboardInterrupt):
            profile_gemm(8, threads=1 if before > 1 else 2)
        Blob(1).cpu_data()
    assert blas.threads == before
    assert len(trace.accesses) == 1


def test_a_blas_without_thread_control_is_noted(monkeypatch):
    monkeypatch.setattr("threadpoolctl.ThreadpoolController._load_libraries", lambda self: None)
    profile = profile_gemm(8, threads=[1, 2], sides="cpu")
    assert [row.threads for row in profile.rows] == [None]
    assert "cannot be set to 1 or 2 threads" in profile.notes[0]
    assert "thread count unknown" in repr(profile)


def test_profiling_changes_nothing():
    def observe():
        values = np.zeros(4, np.float32)
        caffe_rng_uniform(4, 0.0, 1.0, values)
        return values.tolist(), Blob().name, np.random.get_state()[1].tolist()

    expected = observe()
    caffeviz.reset()
    caffeviz.set_mode_gpu()
    heard = []
    with caffeviz.add_hook(heard.append), record() as trace:
        profile_gemm(8, methods="all")
    assert (heard, trace.events, trace.device, caffeviz.get_mode()) == ([], [], "", "gpu")
    assert observe() == expected


def test_text_differs_only_in_what_a_sanitiser_masks():
    options = {"methods": "all", "dtype": "all", "repeats": 2}
    texts = [repr(profile_gemm([4, 24], card=card, **options)) for card in (None, "K40")]
    assert texts[0] != texts[1]
    assert masked(texts[0]) == masked(texts[1])


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"sizes": []}, ValueError, "got none"),
        ({"sizes": [0]}, ValueError, "a size must lie between"),
        ({"sizes": [2.5]}, TypeError, "whole number; got 2.5"),
        ({"sizes": "big"}, TypeError, "'big'"),
        ({"sizes": [True]}, TypeError, "whole number"),
        ({"sizes": [(2, 3)]}, ValueError, "three for"),
        ({"sizes": [100_000]}, ValueError, "GiB"),
        ({"sizes": [12_000]}, ValueError, "TFLOP"),
        ({"sizes": [10**30]}, ValueError, "a size must lie between"),
        ({"sizes": range(1, 10**12)}, ValueError, "got more"),
        ({"sizes": range(1, 500), "transposes": "all"}, ValueError, "3,992 rows"),
        ({"sizes": 999, "methods": "loop", "sides": "cpu"}, ValueError, "nothing is left"),
        ({"dtype": np.int32}, TypeError, "got int32"),
        ({"transposes": "TX"}, ValueError, "'NT'"),
        ({"transposes": True}, TypeError, "'all'"),
        ({"threads": 0}, ValueError, "threads"),
        ({"methods": "strassen"}, ValueError, "'gemv'"),
        ({"sides": "tpu"}, ValueError, "'cpu', 'gpu'"),
        ({"card": "Voodoo"}, ValueError, "K40, T4"),
        ({"repeats": 0}, ValueError, "repeats"),
    ],
)
def test_bad_arguments_are_refused_before_anything_runs(arguments, error, words, monkeypatch):
    monkeypatch.setattr(sweep, "HostBench", None)
    with pytest.raises(error, match=words):
        profile_gemm(**arguments)


def test_a_model_takes_any_size():
    (row,) = profile_gemm(100_000, sides="gpu", card="H100").rows
    assert row.gflops == pytest.approx(0.75 * 67_000, rel=1e-4)


def test_it_needs_no_jupyter():
    absent = ["IPython", "ipywidgets", "anywidget", "traitlets", "matplotlib", "lmdb"]
    code = (
        f"import sys; sys.modules.update(dict.fromkeys({absent}));"
        "import caffeviz; print(len(caffeviz.profile_gemm(8).rows))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "2"
