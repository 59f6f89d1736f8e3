"""Files and arrays that are nearly what a reader expects."""

import numpy as np
import pytest

from caffeviz import io, load, proto, show
from caffeviz.cli import main
from caffeviz.db import compute_image_mean, open_db
from caffeviz.net import History, Net
from caffeviz.proto import wire
from caffeviz.proto.arrays import make_blob_proto
from tests.db.helpers import fill

PIXELS = np.arange(192, dtype=np.uint8).reshape(3, 8, 8)


def annotated(datum):
    """As SSD stores it: the Datum, the type of annotation, and a group of boxes."""
    inner = datum.SerializeToString()
    return b"\x0a" + wire.varint(len(inner)) + inner + b"\x10\x00\x1a\x02\x08\x07"


def test_every_reader_unwraps_an_ssd_record(tmp_path):
    pytest.importorskip("lmdb")
    value = annotated(io.array_to_datum(PIXELS, 4))
    path = fill(tmp_path / "db", {"0": value, "1": value})
    np.testing.assert_array_equal(compute_image_mean(path), PIXELS)
    with open_db(path) as db:
        np.testing.assert_equal(list(db.batches(2)), [([PIXELS] * 2, [4, 4])])
    np.testing.assert_array_equal(io.datum_to_array(proto.Datum.FromString(value)), PIXELS)
    (tmp_path / "one.datum").write_bytes(value)
    assert load(tmp_path / "one.datum") == io.array_to_datum(PIXELS, 4)


@pytest.mark.parametrize(
    "value",
    [annotated(io.array_to_datum(PIXELS, 4))[:100], b"\n", proto.NetParameter(name="x").SerializeToString()],
    ids=range(3),
)
def test_what_only_begins_like_an_ssd_record_is_refused(value):
    with pytest.raises(ValueError, match="record 'k': not a binary Datum"):
        io.records_to_arrays([(b"k", value)])


@pytest.mark.parametrize(
    "store",
    [
        io.array_to_datum,
        io.array_to_blobproto,
        io.cvmat_to_datum,
        lambda array: io.array_to_blobproto(PIXELS, diff=array),
        lambda array: io.array_to_datum(list(array)),
        lambda array: make_blob_proto(array.shape, array),
    ],
)
def test_masked_values_are_not_stored(store):
    with pytest.raises(ValueError, match="masked"):
        store(np.ma.masked_equal(PIXELS, 9))
    assert store(np.ma.array(PIXELS)) == store(PIXELS)


@pytest.mark.parametrize(
    ("dtype", "kept"), [("f8", "f8"), (">f4", "f4"), ("u1", "f4"), ("i8", "f8")], ids=range(4)
)
def test_an_npy_mean_is_a_blob(tmp_path, capsys, dtype, kept):
    np.save(tmp_path / "mean.npy", np.asfortranarray(PIXELS.astype(dtype)))
    blob = load(tmp_path / "mean.npy")
    assert (blob.name, blob.dtype) == ("mean", kept)
    np.testing.assert_array_equal(blob.data, PIXELS)
    pytest.importorskip("anywidget")
    assert main(["inspect", str(tmp_path / "mean.npy")]) == 0
    assert "191" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("array", "length", "cause"),
    [
        (PIXELS, -1, "cut short"),
        (PIXELS, 0, "cut short"),
        (np.array([{}]), None, "objects"),
        (np.array(["a"]), None, "real numbers"),
    ],
)
def test_an_npy_file_of_no_use(tmp_path, array, length, cause):
    path = tmp_path / "mean.npy"
    np.save(path, array)
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(ValueError, match=f"mean.npy: .*{cause}"):
        load(path)


@pytest.mark.parametrize("name", ["train.log", "log.txt", "nohup.out", "caffe.host.INFO.20170101-1200"])
def test_a_training_log_is_known_by_its_lines(tmp_path, name):
    (tmp_path / name).write_bytes(b"I0101 12:00:00.0 77 solver.cpp:218] Iteration 20, loss = 0.5\n")
    assert isinstance(load(tmp_path / name), History)
    (tmp_path / "net.txt").write_bytes(b'# Iteration 20, loss = 0.5\nname: "a"')
    assert load(tmp_path / "net.txt").name == "a"


def pooling_model(tmp_path, kernel, mode):
    pooling = {"kernel_size": kernel, "stride": 2, "round_mode": mode}
    layers = [
        {"name": "in", "type": "Input", "top": ["x"], "input_param": {"shape": [{"dim": [1, 2, 8, 8]}]}},
        {"name": "scale", "type": "Scale", "bottom": ["x"], "top": ["x"]},
        {"name": "pool", "type": "Pooling", "bottom": ["x"], "top": ["y"], "pooling_param": pooling},
    ]
    Net(proto.NetParameter(layer=layers)).save(path := tmp_path / "dense.caffemodel")
    return path


@pytest.mark.parametrize(
    ("mode", "kernel", "size", "doubt"),
    [(None, 3, "4 × 4", None), (0, 3, "? × ?", "false"), (1, 3, "? × ?", "true"), (1, 2, "4 × 4", "true")],
)
def test_a_caffemodel_cannot_tell_a_forks_ceil_mode_from_round_mode(tmp_path, mode, kernel, size, doubt):
    pytest.importorskip("anywidget")
    path = pooling_model(tmp_path, kernel, mode)
    for text in repr(show(path)), repr(show(load(path))):
        assert f"1 × 2 × {size}" in text
        assert f"ceil_mode: {doubt}" in text if doubt else "ceil_mode" not in text


def hdf5_data_layer(path):
    layer = {"type": "HDF5Data", "top": ["data"], "hdf5_data_param": {"source": str(path), "batch_size": 1}}
    return Net(proto.NetParameter(layer=[layer]))


@pytest.mark.parametrize("name", ["train.h5", "train.hdf", "train"])
@pytest.mark.parametrize("opener", [load, open_db, hdf5_data_layer])
def test_an_hdf5_data_file_is_known_whatever_its_name(tmp_path, opener, name):
    with pytest.importorskip("h5py").File(tmp_path / name, "w") as file:
        file["data"] = PIXELS
    with pytest.raises((ValueError, NotADirectoryError), match="through a text file that lists it"):
        opener(tmp_path / name)


def test_an_hdf5_snapshot_is_known_whatever_its_name(tmp_path):
    with pytest.importorskip("h5py").File(tmp_path / "weights.h5", "w") as file:
        file["data/conv/0"] = PIXELS
    assert load(tmp_path / "weights.h5").layer[0].name == "conv"


@pytest.mark.parametrize("mode", [0, 1])
def test_a_net_from_a_caffemodel_alone_is_refused_where_a_size_is_in_doubt(tmp_path, mode):
    with pytest.raises(ValueError, match=r"'pool'.*\(4, 4\) or \(3, 3\).*ceil_mode.*prototxt"):
        Net(load(pooling_model(tmp_path, 3, mode)))
    net = Net(load(pooling_model(tmp_path, 2, mode)))
    assert net.forward()["y"].shape == (1, 2, 4, 4)
    net.blobs["x"].reshape(1, 2, 9, 9)
    with pytest.raises(ValueError, match="prototxt"):
        net.forward()
