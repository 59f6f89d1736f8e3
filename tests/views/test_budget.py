"""The bound on what all views hold."""

import gc
import tracemalloc

import numpy as np
import pytest

pytest.importorskip("anywidget")

from caffeviz import Blob, show
from caffeviz.views import budget


@pytest.fixture(autouse=True)
def _no_other_views(monkeypatch):
    monkeypatch.setattr(budget, "_held", {})


def test_many_views_hold_no_more_than_the_bound(monkeypatch):
    monkeypatch.setattr(budget, "MOST_BYTES", 22_000_000)
    values = np.random.default_rng(0).normal(size=(9, 100, 32, 32)).astype("f")
    blob, tiny = Blob.from_array(values), show(np.eye(2))
    tracemalloc.start()
    first = show(blob)
    for _ in range(16):
        show(blob)
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 24_000_000
    assert first.comm is None and tiny.comm is not None
    first.selection = (8, 99, 0, 0)  # Closed and without its copy, it still reads the blob.
    assert first.selected_value == values[8, 99, 0, 0]
    assert set(first._repr_mimebundle_()[0]) == {"text/plain", "image/png"}


def test_the_latest_large_views_stay_open_among_small_ones(monkeypatch, tmp_path):
    monkeypatch.setattr(budget, "LARGE", 150_000)
    path = tmp_path / "mean.binaryproto"
    path.write_bytes(Blob.from_array(np.ones((200, 200))).to_proto().SerializeToString())
    views = [view for _ in range(5) for view in (show(path), show(np.eye(2)))]
    assert [view.comm is not None for view in views[::2]] == [False, False, True, True, True]
    assert all(view.comm for view in views[1::2])
