"""The blob viewer's model: statistics, pages and limits, on either device and without Jupyter."""

import gc
import math
import tracemalloc
import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from caffeviz import Blob, SyncedHead, SyncedMemory, record, to_device
from caffeviz.util.stats import stats_of
from caffeviz.views.blob import BlobSource
from caffeviz.views.blob.layout import grown, layouts_for, within
from caffeviz.views.wire import pack

LARGE = (40, 8, 64, 64)  # Too large to be copied.


def counting(shape):
    return np.arange(math.prod(shape), dtype=np.float32).reshape(shape)


def item(n):
    return [[n, n + 1, 1], *([0, size, 1] for size in LARGE[1:])]


def assert_block_is_of(block, array):
    np.testing.assert_array_equal(block["buffers"][0], array[tuple(slice(*r) for r in block["window"])])


@given(arrays.arrays(st.sampled_from(["f2", "f4", "f8", "i4", "u1", "?"]), st.integers(1, 40)), st.booleans())
def test_statistics_are_those_of_the_finite_values(array, on_device):
    stats = stats_of(to_device(array) if on_device else array)
    values = array.astype(float)
    finite = values[np.isfinite(values)]
    assert stats.finite == finite.size == sum(stats.histogram)
    assert stats.marks.get("NaN", []) == np.flatnonzero(np.isnan(values)).tolist()
    assert stats.finite + sum(stats.odd.values()) == array.size
    if finite.size:
        assert (values[stats.argmin], values[stats.argmax]) == (stats.min, stats.max)
        assert (stats.min, stats.max, stats.zeros) == (finite.min(), finite.max(), (finite == 0).sum())
        scale = stats.limit or 1
        if scale > 1e-300:
            assert stats.mean / scale == pytest.approx((finite / scale).mean(), abs=1e-6)
            assert stats.std / scale == pytest.approx((finite / scale).std(), abs=1e-6)


def test_statistics_join_the_pieces_of_a_strided_array():
    array = (np.random.default_rng(0).normal(1000, 1, (3, 500, 900)).astype("f") * [[[1]], [[2]], [[3]]]).T
    stats = stats_of(array)
    assert (stats.mean, stats.std) == pytest.approx((array.mean(), array.std()))
    assert stats.argmax == array.argmax()


@given(
    st.lists(st.sampled_from([1, 2, 3, 5, 17, 300, 100_000]), max_size=6), st.integers(48, 10**6), st.data()
)
def test_every_page_holds_its_element_and_fits_the_budget(shape, cells, data):
    at = [data.draw(st.integers(0, size - 1)) for size in shape]
    for layout in layouts_for(shape, cells).values():
        window = layout.window(shape, at)
        block = grown(window, shape, cells)
        assert all(shown.start <= i < shown.stop for i, shown in zip(at, window, strict=True))
        assert math.prod(map(len, block)) <= cells
        assert within(window, block) is not None


@pytest.mark.parametrize(
    ("shape", "first"),
    [
        ((3, 32, 32), "image"),
        ((64, 3, 32, 32), "image"),
        ((32, 48, 3), "image"),
        ((96, 3, 11, 11), "images"),
        ((50, 20, 5, 5), "filters"),
        ((20, 1, 5, 5), "filters"),
        ((64, 20, 24, 24), "channels"),
        ((2, 3, 4, 5), "channels"),
    ],
)
def test_the_shape_chooses_the_arrangement(shape, first):
    assert BlobSource(np.zeros(shape, "f")).settings["arrange"] == first


@pytest.mark.parametrize(("layout", "words"), [("auto", "16 of 64 items"), ("filters", "16 of 64 filters")])
def test_a_shape_alone_does_not_make_filters(layout, words):
    source = BlobSource(np.zeros((64, 50, 5, 5), "f"), layout=layout)
    assert words in source.drawing(small=False).render("svg").decode()


@pytest.mark.parametrize(
    ("values", "grey", "pixels"),
    [([0.1, 0.5], 0.5, 1), ([3, 200], 200, 255), ([3, 9], 9, 9), ([0, np.nan], 1, 1)],
)
def test_the_browser_is_sent_the_ends_of_the_colours(values, grey, pixels):
    blob = Blob.from_array(values)
    blob.mutable_gpu_data()[0] = -300
    ends = BlobSource(blob).payload()["fields"]["data"]["ends"]
    assert ends["host"] == {"signed": (-grey, grey), "grey": (0, grey), "pixels": (0, pixels)}
    assert {*ends["device"].values(), *ends["both"].values()} == {(-300, 300)}


def test_images_shows_all_of_a_grey_batch_and_calls_them_items():
    source = BlobSource(np.zeros((16, 1, 28, 28), "f"), layout="images")
    layout = source.layouts[source.settings["arrange"]]
    assert (layout.span[0], layout.names[0]) == (16, "item")


@pytest.mark.parametrize("shape", [(2, 3), LARGE])
def test_looking_changes_nothing_and_shows_the_stale_side(shape):
    blob = Blob.from_array(counting(shape))
    blob.mutable_gpu_data()[...] = -1
    with record() as trace:
        source = BlobSource(blob)
        payload = source.payload()
        source.text()
    assert not trace.events
    assert (blob.data_memory.head, blob.diff_memory.head) == (
        SyncedHead.HEAD_AT_GPU,
        SyncedHead.UNINITIALIZED,
    )
    sides = payload["fields"]["data"]["sides"]
    assert (sides["host"]["state"], sides["device"]["state"]) == ("stale", "current")
    assert payload["settings"]["side"] == "device"
    assert_block_is_of(payload["block"], counting(shape))
    assert (payload["block"]["buffers"][1] == -1).all()


def test_the_text_form():
    blob = Blob.from_array([[1, -2], [np.nan, 0.5]], name="w")
    blob.gpu_data()
    blob.mutable_gpu_diff()
    assert BlobSource(blob).text().splitlines() == [
        "w: 2 × 2, float32",
        "data (SYNCED) on host and device: min -2, max 1, mean -0.167, std 1.31, 1 NaN",
        "[[1 -2]",
        " [nan 0.5]]",
        "diff (HEAD_AT_GPU) on device: all 0",
    ]


@pytest.mark.parametrize("shape", [(2**24,), (4096, 4096), (2, 2**23), (64, 64, 64, 64), (8, 3, 800, 800)])
def test_a_large_device_blob_is_reduced_where_it_lives(shape):
    blob = Blob(shape)
    blob.mutable_gpu_data().reshape(-1)[12345] = np.nan
    tracemalloc.start()
    payload = BlobSource(blob).payload()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(pack(payload)) < 800_000
    assert peak < blob.count() * 4 / 2
    assert payload["stats"][0]["marks"] == {"NaN": [12345]}


def test_a_smaller_budget_is_kept():
    assert len(pack(BlobSource(counting((300, 700))).payload(budget=20_000))) < 22_000


def test_further_pages_say_when_the_blob_has_changed_or_gone():
    blob = Blob.from_array(counting(LARGE), name="x")
    source = BlobSource(blob)
    blob.gpu_data()
    reply = source.answer(item(30))
    assert_block_is_of(reply["block"], counting(LARGE))
    assert not reply["notice"]

    blob.mutable_gpu_data()[0, 0, 0, 0] = 7  # On the other side, and outside the page.
    assert "x has changed" in source.answer(item(30))["notice"]
    blob.reshape(40, -(-blob.count() // 40))
    with pytest.raises(LookupError, match="reshaped"):
        source.answer(item(30))
    alive = weakref.ref(blob)
    del blob
    assert alive() is None
    with pytest.raises(LookupError, match="no longer exists"):
        source.answer(item(30))


def test_an_image_travels_as_bytes_until_it_holds_other_values():
    blob = Blob.from_array(counting(LARGE) % 256)
    source = BlobSource(blob)
    block = source.answer(item(30))["block"]
    assert block["buffers"][0].dtype == np.uint8
    assert_block_is_of(block, blob.cpu_data())
    blob.data[...] = 0.5
    with pytest.raises(LookupError, match="has changed"):
        source.answer(item(30))


def test_close_values_stay_apart_in_the_text():
    assert (
        "min 1000.01, max 1000.03, mean 1000.02, std 0.01" in BlobSource(np.array([1000.01, 1000.03])).text()
    )


def test_a_small_blob_is_kept_as_it_was():
    array = counting((20, 8, 64, 64))
    blob = Blob.from_array(array)
    source = BlobSource(blob)
    blob.data[...] = 0
    reply = source.answer(item(19))
    assert_block_is_of(reply["block"], array)
    assert "values it had then" in reply["notice"]


@pytest.mark.parametrize("accessor", ["cpu_data", "gpu_data"])
def test_a_temporary_slice_can_be_paged_for_as_long_as_its_memory_lives(accessor):
    array = counting((2, *LARGE))
    blob = Blob.from_array(array)
    source = BlobSource(getattr(blob, accessor)()[1, ::-1])
    assert_block_is_of(source.answer(item(39))["block"], array[1, ::-1])
    del blob
    gc.collect()
    with pytest.raises(LookupError, match="no longer exists"):
        source.answer(item(39))


@pytest.mark.parametrize("window", [[], item(40), item(-1), [[0, size, 1] for size in LARGE]])
def test_a_window_that_is_no_page_is_refused(window):
    array = counting(LARGE)
    with pytest.raises(ValueError, match="not a page"):
        BlobSource(array).answer(window)


def test_a_memory_is_read_as_bytes_or_as_asked_and_shows_what_it_adopted():
    memory = SyncedMemory(8)
    memory.set_cpu_data(np.float32([1.5, -2]))
    assert BlobSource(memory).shape == (8,)
    payload = BlobSource(memory, dtype=np.float32).payload()
    assert payload["block"]["buffers"][0].tolist() == [1.5, -2]
    assert payload["fields"]["data"]["sides"]["host"]["adopted"]
    with pytest.raises(ValueError, match="not a whole number"):
        BlobSource(SyncedMemory(6), dtype=np.float32)


def test_a_blob_proto_shows_its_data_and_diff():
    pytest.importorskip("google.protobuf")
    blob = Blob.from_array([1, 2])
    blob.diff[...] = -3
    buffers = BlobSource(blob.to_proto(write_diff=True)).payload()["block"]["buffers"]
    assert [buffer.tolist() for buffer in buffers] == [[1, 2], [-3, -3]]


@pytest.mark.parametrize("array", [np.array(["a"]), np.array([1j]), np.array([None])])
def test_only_real_numbers_are_shown(array):
    with pytest.raises(TypeError, match="real numbers"):
        BlobSource(array)
