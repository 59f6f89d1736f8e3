import contextlib
import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from caffeviz import io, load, proto, record
from caffeviz.loading import load_with_skipped
from tests.io.helpers import ARRAYS, EXPECTED, WRITTEN, damage


def assert_blobs(blobs, entries):
    for blob, entry in zip(blobs, entries, strict=True):
        expected = ARRAYS[entry["data"]].reshape(entry["shape"])
        np.testing.assert_array_equal(io.blobproto_to_array(blob), expected, strict=True)


@pytest.mark.parametrize("name", EXPECTED["blobs"])
def test_blobs_that_caffe_wrote(name, tmp_path):
    entry, blob = EXPECTED["blobs"][name], load(WRITTEN / name)
    assert (blob.shape_string(), blob.dtype) == (entry["shape_string"], entry["dtype"])
    np.testing.assert_array_equal(blob.cpu_data(), ARRAYS[entry["data"]])
    message = io.read_proto_from_binary_file(WRITTEN / name, proto.BlobProto)
    assert_blobs([message], [entry])
    if "diff" in entry:
        np.testing.assert_array_equal(io.blobproto_to_array(message, return_diff=True), ARRAYS[entry["diff"]])
        np.testing.assert_array_equal(blob.cpu_diff(), ARRAYS[entry["diff"]])
    io.write_proto_to_binary_file(message, tmp_path / name)
    assert (tmp_path / name).read_bytes() == (WRITTEN / name).read_bytes()


def test_the_other_messages_that_caffe_wrote():
    name = "blob_vector.binaryproto"
    assert_blobs(load(WRITTEN / name).blobs, EXPECTED["blob_vectors"][name]["blobs"])
    np.testing.assert_array_equal(io.datum_to_array(load(WRITTEN / "single.datum")), ARRAYS["single.datum"])
    entry, state = EXPECTED["snapshots"]["tiny_iter_5.solverstate"], load(WRITTEN / "tiny_iter_5.solverstate")
    assert (state.iter, state.current_step) == (entry["iter"], entry["current_step"])
    assert_blobs(state.history, entry["history"])
    layers = {layer.name: layer for layer in load(WRITTEN / state.learned_net).layer}
    for name, entries in entry["params"].items():
        assert_blobs(layers[name].blobs, entries)


def test_a_mean_file_is_one_line_each_way(tmp_path):
    mean = np.arange(24.0).reshape(2, 3, 4)
    io.write_proto_to_binary_file(io.array_to_blobproto(mean), tmp_path / "mean.binaryproto")
    np.testing.assert_array_equal(load(tmp_path / "mean.binaryproto").data, mean.astype("f"), strict=True)


@pytest.mark.parametrize("write", [io.write_proto_to_text_file, io.write_proto_to_binary_file])
def test_load_reads_any_named_type_from_a_file_of_any_name(tmp_path, write):
    for message in (
        proto.NetState(stage=["a"]),
        proto.NetParameter(name="layer and ten times more, 35 of them"),
    ):
        write(message, tmp_path / "thing")
        assert load(tmp_path / "thing", type(message)) == message


def test_load_reads_a_trace(tmp_path):
    with record() as trace:
        load(WRITTEN / "mean.binaryproto")
    trace.save(tmp_path / "trace.json")
    assert load(tmp_path / "trace.json") == trace


def test_a_forks_binary_fields_are_kept_and_listed(tmp_path):
    layer = proto.LayerParameter.FromString(b"\x0a\x01a\xca\x0c\x00")
    io.write_proto_to_binary_file(proto.NetParameter(layer=[layer, layer]), tmp_path / "fork.caffemodel")
    net, skipped = load_with_skipped(tmp_path / "fork.caffemodel")
    assert (net.layer[0], list(map(str, skipped))) == (layer, ['LayerParameter has no "field 201"'])


BAD_NET = proto.NetParameter(layer=[{"name": "fc", "blobs": [{"shape": {"dim": [2**31, 9]}, "data": [1]}]}])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.binaryproto", b"", "empty"),
        ("a.caffemodel", b"", "empty"),
        ("a.binaryproto", "single.datum", "looks like a Datum"),
        ("a.datum", "mean.binaryproto", "looks like a BlobProto"),
        ("a.caffemodel", "tiny_iter_5.solverstate", "looks like a SolverState"),
        ("a.solverstate", "tiny_iter_5.caffemodel", "looks like a NetParameter"),
        ("a.caffemodel", "blob_shape.binaryproto", "looks like a BlobProto"),
        ("a.caffemodel", "blob_vector.binaryproto", "NetParameter"),
        ("a.binaryproto", "tiny_iter_5.caffemodel", "BlobProto"),
        ("a.prototxt", "tiny_iter_5.caffemodel", "binary file"),
        ("a.caffemodel", b"version https://git-lfs", "starting b'version https://git-lfs"),
        ("a.caffemodel", BAD_NET.SerializeToString(), "layer 'fc', blob 0: .*needs"),
        ("a.caffemodel", b"\xf3\x01" * 5000, "corrupted"),
        ("a.caffemodel.h5", b"x", "HDF5"),
        ("a.xyz", b"x", "message_type"),
    ],
    ids=range(15),
)
def test_the_wrong_content_is_named(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes((WRITTEN / content).read_bytes() if isinstance(content, str) else content)
    with pytest.raises(ValueError, match=f"{name}: .*{cause}"):
        load(tmp_path / name)


def test_bad_arguments(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        load(tmp_path / "absent")
    with pytest.raises(TypeError, match="message class"):
        io.read_proto_from_binary_file(WRITTEN / "single.datum", proto.Datum())
    with pytest.raises(TypeError, match="to_proto"):
        io.write_proto_to_binary_file(load(WRITTEN / "mean.binaryproto"), tmp_path / "x")
    with pytest.raises(ValueError, match="no diff"):
        io.blobproto_to_array(io.array_to_blobproto([1]), return_diff=True)


@pytest.mark.skipif(os.name == "nt", reason="needs a sparse file")
def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "big.caffemodel").open("wb") as file:
        file.truncate(2**31)
    with pytest.raises(ValueError, match="2 GiB"):
        load(tmp_path / "big.caffemodel")


@pytest.mark.parametrize("write", [io.write_proto_to_text_file, io.write_proto_to_binary_file])
def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch, write):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    (tmp_path / "old").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        write(proto.Datum(label=1), tmp_path / "old")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


@settings(max_examples=300)
@given(
    st.sampled_from(
        ["blob_diff.binaryproto", "single.datum", "tiny_iter_5.caffemodel", "tiny_iter_5.solverstate"]
    ),
    st.just(1) | st.floats(0, 1),
    st.lists(st.tuples(st.integers(0, 400), st.integers(0, 255)), max_size=4),
)
def test_a_damaged_file_loads_consistently_or_raises_value_error(tmp_path_factory, name, cut, edits):
    path = tmp_path_factory.getbasetemp() / name
    path.write_bytes(damage((WRITTEN / name).read_bytes(), cut, edits))
    thing = None
    with contextlib.suppress(ValueError):
        thing = load_with_skipped(path)[0]
    for layer in getattr(thing, "layer", []):
        assert isinstance(layer.name, str)
        assert all(
            io.blobproto_to_array(blob).size == len(blob.double_data or blob.data) for blob in layer.blobs
        )


def test_hdf5_weights_are_refused_by_name(tmp_path):
    (tmp_path / "a.caffemodel.h5").write_bytes(b"\x89HDF\r\n\x1a\n" + bytes(99))
    with pytest.raises(ValueError, match="it is an HDF5 file"):
        io.read_net_params_from_binary_file(tmp_path / "a.caffemodel.h5")
