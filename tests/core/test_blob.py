import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import caffeviz
from caffeviz import Blob, SyncedHead, record, to_device
from caffeviz.proto import BlobProto, BlobShape
from tests.core.helpers import directions, values

shapes = st.lists(st.integers(1, 4), max_size=5).map(tuple)


def test_ways_to_give_a_shape():
    for blob in (Blob(2, 3), Blob((2, 3)), Blob([2, np.int64(3)]), Blob(BlobShape(dim=[2, 3]))):
        assert (blob.shape, blob.count(), blob.capacity, blob.dtype) == ((2, 3), 6, 6, np.float32)
    assert [(b.shape, b.count()) for b in (Blob(), Blob(()), Blob(5))] == [((), 0), ((), 1), ((5,), 5)]
    assert Blob([1] * 32).gpu_data().ndim == 32
    assert Blob(()).cpu_data().shape == ()


def test_legacy_dimensions():
    blob = Blob(2, 3, 4, 5)
    assert (blob.num, blob.channels, blob.height, blob.width, blob.count()) == (2, 3, 4, 5, 120)
    assert (blob.count(1), blob.count(1, 3), blob.count(4), blob.shape_string()) == (
        60,
        12,
        1,
        "2 3 4 5 (120)",
    )
    blob.reshape(2, 3)
    assert (blob.height, blob.legacy_shape(-1), blob.legacy_shape(-4), blob.canonical_axis_index(-1)) == (
        1,
        3,
        1,
        1,
    )
    with pytest.raises(ValueError, match="at most 4"):
        Blob(1, 1, 1, 1, 1).num  # noqa: B018
    for bad in (lambda: blob.canonical_axis_index(2), lambda: blob.count(2, 1), lambda: blob.count(-1)):
        with pytest.raises(IndexError, match=r"\(2, 3\)"):
            bad()


@pytest.mark.parametrize(
    ("shape", "error"),
    [
        ((2, -1), ValueError),
        ([1] * 33, ValueError),
        ((65536, 32768), ValueError),
        ((2.0, 3), TypeError),
        ("ab", TypeError),
    ],
)
def test_a_refused_reshape_changes_nothing(shape, error):
    blob = Blob.from_array([1, 2, 3])
    with pytest.raises(error):
        blob.reshape(shape)
    assert values(blob.cpu_data()) == [1, 2, 3]


def test_an_array_is_no_shape():
    for array in (np.ones((2, 2)), np.array([2, 3]), to_device(np.ones(2))):
        with pytest.raises(TypeError, match="from_array"):
            Blob(array)


def test_from_array_copies_and_converts():
    source = np.arange(6).reshape(2, 3).T
    blob = Blob.from_array(source, np.float64, "x")
    source[...] = 0
    assert (values(blob.cpu_data()), blob.dtype, blob.name) == ([[0, 3], [1, 4], [2, 5]], np.float64, "x")
    assert values(Blob.from_array(to_device(np.array([True]))).cpu_data()) == [1]
    assert Blob.from_array(2.5).data_at() == 2.5
    for bad in ([1j], ["1"], None):
        with pytest.raises(TypeError, match="real numbers"):
            Blob.from_array(bad)
    for bad in ([-1], [np.nan], [2**32]):
        with pytest.raises(ValueError, match="uint32 cannot hold"):
            Blob.from_array(bad, np.uint32)


def test_assignment_is_a_shape_checked_copy():
    blob, source = Blob(2, name="x"), np.array([1.0, 2.0])
    blob.data, blob.diff = source, [3, 4]
    blob.data += 1
    source[0] = 0
    assert (values(blob.cpu_data()), values(blob.cpu_diff())) == ([2, 3], [3, 4])
    blob.gpu_data()
    with pytest.raises(ValueError, match=r"\(3,\) to x.data of shape \(2,\)"):
        blob.data = [1, 2, 3]
    with pytest.raises(TypeError, match="cpu_data"):
        blob.data = blob.gpu_data()
    assert blob.data_memory.head is SyncedHead.SYNCED


def test_tampering_with_one_view_leaves_the_next_alone():
    blob = Blob(2, 3)
    blob.data.flags.writeable = False
    blob.data[0] = 1
    assert blob.asum_data() == 3


@given(shapes, st.data())
def test_offset_is_row_major(shape, data):
    blob = Blob.from_array(np.arange(np.prod(shape)).reshape(shape))
    index = tuple(data.draw(st.integers(0, size - 1)) for size in shape)
    assert blob.offset(index) == blob.offset(*index) == blob.data_at(index) == blob.cpu_data()[index]


@pytest.mark.parametrize("index", [(2, 0, 0, 0), (0, 3, 0, 0), (0, -1, 0, 0), (0, 0, 1, 0), (0, 0, 0, -1)])
def test_the_four_integer_form_checks_its_bounds(index):
    blob = Blob(2, 3)
    assert blob.offset(1, 2, 0, 0) == 5
    for method in (blob.offset, blob.data_at, blob.diff_at):
        with pytest.raises(IndexError, match="outside"):
            method(*index)
    assert blob.data_memory.head is blob.diff_memory.head is SyncedHead.UNINITIALIZED


@given(st.lists(shapes, min_size=1, max_size=6))
def test_reshape_keeps_values_within_capacity_only(history):
    blob, most = Blob(), 0
    for shape in history:
        blob.reshape(shape)
        assert values(blob.cpu_data().ravel()) == [float(blob.count() <= most)] * blob.count()
        most = max(most, blob.count())
        blob.data[...] = 1
        assert blob.capacity == most


@pytest.mark.parametrize(
    "shrink",
    [
        lambda blob: blob.set_cpu_data(np.ones(2, np.float32)),
        lambda blob: blob.set_gpu_data(to_device(np.ones(2, np.float32))),
        lambda blob: blob.share_data(Blob(2)),
        lambda blob: blob.share_diff(Blob(2)),
    ],
)
@pytest.mark.parametrize(
    "grow",
    [
        lambda blob: blob.reshape(4),
        lambda blob: blob.reshape_like(Blob(4)),
        lambda blob: blob.copy_from(Blob(4), reshape=True),
        lambda blob: blob.from_proto(Blob(4).to_proto()),
    ],
)
def test_capacity_never_outlives_the_memory(shrink, grow):
    blob = Blob(4)
    blob.reshape(2)
    shrink(blob)
    assert blob.capacity == 2
    grow(blob)
    assert values(blob.gpu_data()) == values(blob.cpu_diff()) == [0] * 4


@pytest.mark.parametrize("shape", [(), ((0,),), (2, 0, 5)])
def test_a_blob_that_never_had_elements_is_safe(shape):
    blob = Blob(*shape)
    assert blob.asum_data() == blob.sumsq_diff() == blob.count() == 0
    with pytest.raises(RuntimeError, match="UNINITIALIZED"):
        blob.update()
    blob.set_cpu_data(np.zeros(0, np.float32))
    blob.update()
    assert blob.gpu_data().size == blob.asum_data() == 0
    with pytest.raises(IndexError):
        blob.data_at(0)


def test_an_array_kept_across_a_reallocation_stays_valid_but_detached():
    blob = Blob.from_array([1, 2])
    kept = blob.data
    blob.reshape(100)
    kept[0] = 5
    assert values(kept) == [5, 2] and blob.cpu_data().sum() == 0


def test_a_refused_adoption_keeps_the_diff():
    blob = Blob(4)
    blob.reshape(2)
    blob.diff = [1, 2]
    with pytest.raises(TypeError, match="float64"):
        blob.set_cpu_data(np.ones(2))
    assert values(blob.cpu_diff()) == [1, 2] and blob.capacity == 4


@pytest.mark.parametrize("part", ["data", "diff"])
def test_norms_and_scaling_run_where_the_head_is(side, dtype, part):
    numbers = np.random.default_rng(1).uniform(-3, 3, (2, 3, 4, 5)).astype(dtype)
    blob = Blob(numbers.shape, dtype=dtype)
    asum, sumsq, scale = (getattr(blob, f"{name}_{part}") for name in ("asum", "sumsq", "scale"))
    assert asum() == sumsq() == 0
    setattr(blob, part, numbers)
    getattr(blob, f"mutable_{side.name}_{part}")()
    with record() as trace:
        scale(7)
        assert asum() == pytest.approx(7 * abs(numbers).sum(), 1e-5)
        assert sumsq() == pytest.approx(49 * (numbers**2).sum(), 1e-5)
    assert [call.side for call in trace.calls] == [side.name] * 3 and not trace.copies


@pytest.mark.parametrize("storage", [np.int32, np.uint32])
def test_integer_blobs_store_but_do_not_compute(storage):
    blob, other = Blob.from_array([1, 2], storage), Blob(2, dtype=storage)
    caffeviz.set_mode_gpu()
    other.copy_from(blob)
    assert values(other.cpu_data()) == [1, 2]
    for method in (blob.update, blob.asum_data, blob.sumsq_diff, blob.to_proto, lambda: blob.scale_data(2)):
        with pytest.raises(TypeError, match="storage only"):
            method()


def test_types_do_not_mix():
    with pytest.raises(TypeError, match="float16"):
        Blob(2, dtype=np.float16)
    for method in ("share_data", "share_diff", "copy_from"):
        with pytest.raises(TypeError, match="float64"):
            getattr(Blob(2), method)(Blob(2, dtype=np.float64))
    with pytest.raises(TypeError, match="copy_from"):
        copy.deepcopy(Blob(2))


def test_legacy_shapes_line_up_from_the_end():
    proto = BlobProto(num=1, channels=1, height=3, width=2, data=range(6))
    assert Blob(3, 2).shape_equals(proto) and Blob(1, 3, 2).shape_equals(proto)
    assert not Blob(3, 2, 1).shape_equals(proto) and not Blob(1, 1, 1, 3, 2).shape_equals(proto)
    assert not Blob(3, 2).shape_equals(BlobProto(num=0, channels=1, height=3, width=2))
    blob = Blob(3, 2)
    blob.from_proto(proto, reshape=False)
    assert blob.shape == (3, 2) and blob.data_at(2, 1) == 5
    blob.from_proto(proto)
    assert blob.shape == (1, 1, 3, 2)


def test_a_message_that_contradicts_itself_changes_nothing():
    blob = Blob.from_array([1, 2])
    with pytest.raises(ValueError, match="diff"):
        blob.from_proto(BlobProto(shape={"dim": [3]}, data=[1, 2, 3], diff=[1]))
    assert values(blob.cpu_data()) == [1, 2]


def test_gpu_shape_uploads_once_for_each_shape():
    blob = Blob(2, 3)
    with record() as trace:
        assert values(blob.gpu_shape()) == values(blob.gpu_shape()) == [2, 3]
        blob.reshape(6)
        assert values(blob.gpu_shape()) == [6]
    assert directions(trace) == ["h2d", "h2d"] and not trace.findings()
    assert blob.data_memory.head is SyncedHead.UNINITIALIZED


def test_printing_summarises_without_touching():
    blob = Blob(100, name="w")
    blob.mutable_gpu_data()[...] = 2
    blob.mutable_gpu_data()[0] = np.nan
    with record() as trace:
        text = repr(blob)
        dir(blob), repr(blob.data_memory)
    assert "HEAD_AT_GPU (host absent, device current): min 2, mean 2, max 2, 1 NaN" in text
    assert not trace.events


def test_tab_completion_touches_nothing():
    interactiveshell = pytest.importorskip("IPython.core.interactiveshell")
    from IPython.core.completer import provisionalcompleter

    blob, shell = Blob(4), interactiveshell.InteractiveShell()
    blob.gpu_data()
    shell.user_ns["blob"] = blob
    with record() as trace, provisionalcompleter():
        for text in ("blob.da", "blob.data.sh", "blob.diff."):
            list(shell.Completer.completions(text, len(text)))
    assert not trace.events


def test_numpy_refuses_a_blob_and_names_the_accessor():
    for use in (np.asarray, np.sum, Blob.from_array):
        with pytest.raises(TypeError, match=r"x is a Blob.*cpu_data"):
            use(Blob(2, name="x"))


@pytest.mark.parametrize("part", ["data", "diff"])
def test_a_message_that_an_integer_blob_cannot_hold_changes_nothing(part):
    blob = Blob.from_array([7], np.uint32)
    proto = BlobProto(shape=BlobShape(dim=[2]), **{"data": [1, 2], "diff": [1, 2], part: [1, -1]})
    with pytest.raises(ValueError, match="cannot hold"):
        blob.from_proto(proto)
    assert values(blob.cpu_data()) == [7]


def test_printing_downloads_no_values(simulated, monkeypatch):
    blob = Blob(1000)
    blob.mutable_gpu_data()[...] = 2
    monkeypatch.setattr(simulated.array_type, "get", lambda self: pytest.fail("values went to the host"))
    assert "min 2, mean 2, max 2" in repr(blob)


def test_count_is_a_number_that_can_be_called():
    blob = Blob(4, 4)
    count = blob.count
    blob.reshape(2)
    assert (count, count + 1, count(), count(1), blob.count) == (16, 17, 16, 4, 2)
    assert np.zeros(count).shape == (16,) and type(count()) is int and copy.deepcopy(count) == 16


def test_masked_values_are_refused_and_an_empty_mask_is_not():
    masked, blob = np.ma.array([1, -9999], np.float32, mask=[0, 1]), Blob(2)
    for store in (
        Blob.from_array,
        to_device,
        caffeviz.pinned,
        blob.set_cpu_data,
        lambda values: setattr(blob, "diff", values),
        lambda values: Blob.from_array([values]),
        lambda values: caffeviz.math.caffe_cpu_asum(2, values),
    ):
        with pytest.raises(ValueError, match="masked"):
            store(masked)
    assert values(Blob.from_array(np.ma.array([1, 2])).cpu_data()) == [1, 2]


def test_a_channel_last_picture_is_told_to_transpose():
    with pytest.raises(ValueError, match="transpose"):
        Blob(1, 3, 6, 6).data = np.ones((1, 6, 6, 3))
