"""ImageData, HDF5Data, MemoryData, DummyData and Python layers, beyond what is recorded from Caffe."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import caffeviz
from caffeviz import TRAIN
from caffeviz.net import check_gradients, outline
from caffeviz.net.layers import python
from tests.net.cases import FORCE, FORWARD_ONLY, IMAGES, MEMORY, one, write_files
from tests.net.helpers import build, inputs, layer, parse, randomise

SIZED = f"{IMAGES} new_height: 4 new_width: 4"


@pytest.fixture
def folder(tmp_path):
    write_files(tmp_path)
    return tmp_path


def images(options):
    return one("ImageData", "image_data", options, "", "data label")


def labels_of(net, passes):
    return np.concatenate([net.forward()["label"] for _ in range(passes)])


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        (images(f"{SIZED} shuffle: true"), [1, 3, 4]),
        (FORWARD_ONLY["hdf5"].replace("batch_size", "shuffle: true batch_size"), [2, 3, 3, 4, 5]),
    ],
    ids=["images", "hdf5"],
)
def test_shuffling_meets_each_item_once_a_round_and_follows_the_seed(text, labels, folder):
    runs = []
    for _ in range(2):
        caffeviz.set_random_seed(1)
        runs.append(labels_of(build(text, folder=folder), 15).reshape(-1, len(labels)))
    assert_array_equal(*runs)
    assert (np.sort(runs[0]) == labels).all() and len(np.unique(runs[0], axis=0)) > 2


def test_rand_skip_starts_the_list_anywhere(folder):
    text = images(f"{SIZED} rand_skip: 3")
    assert {tuple(labels_of(build(text, folder=folder), 1)) for _ in range(20)} == {(3, 1), (1, 4), (4, 3)}


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("images.txt", "\n", "lists no images"),
        ("images.txt", "rgb.png 1\ngone.png 2\n", r"images.txt, line 2.*gone.png"),
        ("images.txt", "list.txt 1\n", "list.txt: cannot decode"),
        ("arrays.txt", " \n", "lists no HDF5 files"),
        ("arrays.txt", "gone.h5\n", "gone.h5.*not found"),
    ],
)
def test_a_bad_list_names_its_fault(name, content, words, folder):
    (folder / name).write_text(content, encoding="utf-8")
    with pytest.raises((ValueError, FileNotFoundError), match=words):
        build(FORWARD_ONLY["hdf5" if name == "arrays.txt" else "images"], folder=folder).forward()


@pytest.mark.parametrize(
    ("datasets", "words"),
    [
        ({"data": np.ones((2, 2, 3)), "labels": [1, 2]}, r"named 'label'.*\['data', 'labels'\]"),
        ({"data": np.ones((2, 2, 3)), "label": [b"a", b"b"]}, "numbers named 'label'"),
        ({"data": np.ones((2, 2, 3)), "label": [1]}, "one number of rows"),
        ({"data": np.ones((2, 3, 2)), "label": [1, 2]}, r"\(2, 3, 2\).*\(3, 2, 3\)"),
    ],
)
def test_a_bad_hdf5_file_names_its_fault(datasets, words, folder):
    with pytest.importorskip("h5py").File(folder / "2.h5", "w") as file:
        file.update(datasets)
    with pytest.raises(ValueError, match=f"2.h5.*{words}"):
        build(FORWARD_ONLY["hdf5"], folder=folder).forward()


def test_memory_data_checks_the_arrays_and_never_writes_to_them(mode):
    net = build(FORWARD_ONLY["memory"], one("Power", "power", "shift: 1", "data", "data"))
    source, (data, labels) = net.layers[0], MEMORY
    with pytest.raises(ValueError, match="set_input_arrays"):
        net.forward()
    for arrays, words in [
        ((data[..., :2], labels), r"\(1, 2, 3\)"),
        ((data.transpose(0, 2, 3, 1), labels), "channel-last"),
        ((np.ma.masked_less(data, 3), labels), "masked"),
        ((data, labels[:2]), "one label each"),
        ((data[:3], labels[:3]), "multiple of batch_size"),
    ]:
        with pytest.raises((TypeError, ValueError), match=words):
            source.reset(*arrays)
    source.reset(data, labels)
    for first in 0, 2, 0:
        assert_array_equal(net.forward()["data"], data[first : first + 2] + 1)
    assert data.max() == 23


def test_dummy_data_draws_anew_in_each_pass(mode):
    fillers = 'data_filler { type: "uniform" } data_filler { value: 7 }'
    net = build(one("DummyData", "dummy_data", f"shape {{ dim: 50 }} {fillers}", "", "a b"))
    first, second = net.forward(), net.forward()
    assert (first["a"] != second["a"]).all() and (second["b"] == 7).all()


MODULE = """
from caffeviz.net.layers.python import PythonLayer

class Times(PythonLayer):
    def setup(self, bottom, top):
        self.param, self.side, self.reshapes = float(self.param_str), "names that a Layer has", 0
        self.blobs.add_blob(1)
    def reshape(self, bottom, top):
        self.reshapes += 1
        top[0].reshape(*bottom[0].shape)
    def forward(self, bottom, top):
        top[0].data[...] = self.param * self.blobs[0].data * bottom[0].data
    def backward(self, top, propagate_down, bottom):
        self.blobs[0].diff[...] += self.param * (top[0].diff * bottom[0].data).sum()
        bottom[0].diff[...] = self.param * self.blobs[0].data * top[0].diff
"""


def test_a_python_layer_imports_its_module_only_when_allowed_and_never_for_a_drawing(
    tmp_path, monkeypatch, mode
):
    (tmp_path / "my_layers.py").write_text(MODULE, encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "my_layers", raising=False)
    monkeypatch.setattr(python, "_allowed", False)
    text = (
        FORCE
        + inputs(x=(2, 3))
        + one("Python", "python", "module: 'my_layers' layer: 'Times' param_str: '3'")
    )
    with pytest.raises(NotImplementedError, match=r"my_layers.*python_layers=True"):
        build(text)
    python.allow_python_layers()
    assert outline(parse(text))[1].top_shapes == (None,)
    assert "my_layers" not in sys.modules

    net = randomise(build(text, layer("TanH", "y", "t"), phase=TRAIN, dtype=np.float64))
    assert check_gradients(net) < 1e-4
    mine = net.layers[1]
    mine.reshapes = 0
    net.forward()
    assert (mine.reshapes, mine.instance.reshapes, mine.instance.phase) == (1, 1, TRAIN)
