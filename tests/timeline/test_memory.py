"""The peak of a trace: worked out by hand, and against counts that know nothing of the recorder."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import caffeviz
from caffeviz import Blob, pinned, record, to_device
from caffeviz.device import current_device
from caffeviz.trace.feed import Feed

MB = 1_000_000


def megabytes(count):
    return to_device(np.ones(count * MB // 4, np.float32))


@pytest.mark.parametrize("as_blob", [False, True])
def test_what_comes_and_goes_between_two_blocks_of_a_recording_does_not_pile_up(as_blob, tmp_path):
    recording = record()
    for _ in range(6):
        batch = Blob(MB // 4) if as_blob else megabytes(1)
        values = batch.gpu_data() if as_blob else batch
        with recording as trace:
            doubled = values * 2
        del batch, values, doubled
    assert trace.peak().nbytes == 2 * MB and not trace.findings()
    trace.save(tmp_path / "trace.json")
    assert type(trace).load(tmp_path / "trace.json").peak() == trace.peak()


def test_the_batches_of_a_loader_thread_do_not_all_count_from_the_start():
    with record() as trace, ThreadPoolExecutor(1) as loader:
        for _ in range(6):
            loader.submit(megabytes, 1).result().sum()
    assert trace.peak().nbytes < 3 * MB and "outside the recording" in repr(trace.peak())


def test_temporaries_count_and_the_peak_names_its_line():
    with record() as trace:
        x = megabytes(1)
        y = (x + 1) * (x - 1)  # x, two temporaries and y.
        y += x
    peak = trace.peak()
    assert (peak.nbytes, peak.origin.code.split("  #")[0]) == (4 * MB, "y = (x + 1) * (x - 1)")
    assert [each.line for each in peak.held[1:]] == [peak.line] * 3
    assert trace.events[peak.event].kind == "alloc"
    assert trace.summary().startswith("Trace: peak 4 MB on the device")


def test_rebinding_holds_two_at_once_and_keeping_holds_all():
    def run(keep):
        with record() as trace:
            kept = [megabytes(1)]
            for _ in range(7):
                kept.append(kept[-1] * 2)
                del kept[: 0 if keep else -1]
        return trace.peak().nbytes

    assert (run(keep=False), run(keep=True)) == (2 * MB, 8 * MB)


def test_views_and_shared_blobs_count_once():
    with record() as trace:
        x = megabytes(2)
        views = x[::2], x.reshape(2, -1).T
        del x
        views[0].fill(0)
        a, b = Blob(MB // 4, name="a"), Blob(MB // 4, name="b")
        b.share_data(a)
        a.gpu_data(), b.gpu_data()
    assert [each.nbytes for each in trace.peak().held] == [2 * MB, MB]


def test_an_older_buffer_counts_from_the_start_if_the_recording_meets_it():
    met, _unmet = megabytes(2), megabytes(4)
    with record() as trace:
        megabytes(3)
        met += 1
    peak = trace.peak()
    assert [(each.nbytes, each.line) for each in peak.held] == [(3 * MB, peak.line), (2 * MB, 0)]
    with record() as trace:
        met += 1
    assert (trace.peak().nbytes, trace.peak().line, trace.peak().event) == (2 * MB, 0, None)
    assert "held from the start" in repr(trace.peak())


def test_an_array_that_outlives_its_blob_is_held_until_its_last_use():
    with record() as trace:
        kept = Blob(MB // 4).mutable_gpu_data()
        megabytes(2)
        kept += 1
    assert trace.peak().nbytes == 3 * MB


def test_the_host_has_a_peak_of_its_own_without_plain_arrays():
    with record() as trace:
        blob = Blob(MB // 4, name="x")
        blob.mutable_cpu_data()
        batch = pinned(np.ones(MB // 2, np.float32))
        to_device(batch), megabytes(5)
    assert [each.nbytes for each in trace.peak("cpu").held] == [2 * MB, MB]
    assert trace.peak(side="cpu").held[1].name == "x.data"
    with pytest.raises(ValueError, match='side must be "gpu" or "cpu"'):
        trace.peak("device")


def test_an_empty_trace_and_a_saved_one_have_peaks(tmp_path):
    with record() as empty:
        pass
    assert (empty.peak().nbytes, empty.peak().held, empty.timeline().memory) == (0, [], None)
    with record() as trace:
        megabytes(1) + 1
    trace.save(tmp_path / "trace.json")
    assert caffeviz.load(tmp_path / "trace.json").peak() == trace.peak()


def test_a_cut_trace_says_that_its_peak_may_be_too_low():
    with record(max_events=2) as trace:
        _kept = [megabytes(1) for _ in range(3)]
    assert "at least 1 MB" in trace.summary() and "at least 1 MB" in repr(trace.peak())
    assert "peak at least 1 MB" in repr(trace.timeline())


def test_a_buffer_lies_under_its_kernels_however_far_ahead_the_host_is():
    feed = Feed("sizes")
    with record() as trace:
        for _ in range(3):
            key = feed.buffer("", (10**8,), "float32", "gpu")
            feed.kernel("fill", [], [(key, 0, 4 * 10**8)])
            feed.free(key)
    line = trace.timeline("T4")
    kernels = [span for span in line.spans if span.lane == "compute"]
    assert line.memory.starts == [0, kernels[0].end, kernels[1].end]
    assert line.memory.ends == [span.end for span in kernels]


def test_an_upload_that_runs_ahead_leaves_earlier_rounds_their_memory():
    x, batch, copying = megabytes(64), pinned(np.ones(4)), caffeviz.Stream()
    with record() as trace:
        for _ in range(3):
            (x * 2).sum()
            to_device(batch, stream=copying)
    usage = trace.timeline("T4").memory
    stays = [
        end - start
        for each, start, end in zip(usage.buffers, usage.starts, usage.ends, strict=True)
        if each.name == "x * 2"
    ]
    assert stays == pytest.approx([stays[-1]] * 3, rel=0.2)


_STEPS = st.tuples(
    st.sampled_from(["new", "double", "view", "add", "sum", "drop", "drop"]), st.integers(0, 9)
)


class Count:
    """The bytes that are alive by Python's own reckoning, or on CUDA by CuPy's pool."""

    def __init__(self):
        self.owners, self.most = {}, 0
        self.pool = None
        if current_device().name == "cuda":
            gc.collect()
            self.pool = pytest.importorskip("cupy").get_default_memory_pool()
            self.before = self.pool.used_bytes()

    def see(self, array):
        if self.pool:
            held = self.pool.used_bytes() - self.before
        else:
            owner = array._raw
            while owner.base is not None:
                owner = owner.base
            self.owners[id(owner)] = weakref.ref(owner), owner.nbytes
            held = sum(nbytes for alive, nbytes in self.owners.values() if alive() is not None)
        self.most = max(self.most, held)
        return array


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.lists(_STEPS, max_size=25))
def test_the_peak_is_the_most_bytes_alive(steps):
    """Sizes are multiples of 512 B, to which CuPy's pool rounds."""
    count, arrays = Count(), []
    with record(light=True) as trace:
        for step, number in steps:
            place = number % max(1, len(arrays))
            if step == "new" or not arrays:
                arrays.append(count.see(to_device(np.ones((number + 1, 128), np.float32))))
            elif step == "double":
                arrays[place] = count.see(arrays[place] * 2)
            elif step == "view":
                arrays.append(arrays[place][::2])
            elif step == "add":
                temporary = count.see(arrays[place] + 1)
                arrays.append(count.see(temporary + arrays[place]))
                del temporary
            elif step == "sum":
                arrays.append(count.see(arrays[place].sum(0, keepdims=True)))
            else:
                del arrays[place]
    assert trace.peak().nbytes == count.most
    if usage := trace.timeline("T4").memory:
        times, _, gains = usage.changes()
        assert (np.diff(times) >= 0).all() and gains.cumsum().max() == count.most
