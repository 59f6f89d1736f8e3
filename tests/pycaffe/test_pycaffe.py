"""caffeviz.pycaffe, against what real pycaffe gave for the same script, and on its own."""

import importlib
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from caffeviz import pycaffe
from caffeviz.proto import Datum
from tests.net.helpers import DATA, dense, inputs, layer, parse
from tests.pycaffe import habits

RECORDED = dict(np.load(DATA / "pycaffe.npz"))


def write(name, text):
    Path(name).write_text(text, encoding="utf-8")
    return name


def test_a_net_spec_writes_pycaffes_nets(caffe):
    for name, net in habits.describe_nets(caffe).items():
        assert net == parse(str(RECORDED[name])), name


@pytest.mark.parametrize("part", [habits.pictures, habits.nets])
def test_results_are_pycaffes(caffe, part):
    for name, values in part(caffe).items():
        expected = RECORDED[name]
        assert (values.shape, values.dtype) == (expected.shape, expected.dtype), name
        assert_allclose(values, expected, rtol=1e-4, atol=1e-5 * abs(expected).max(), err_msg=name)


def test_every_way_to_import_finds_it(caffe):
    names = {}
    exec("import caffe.io, caffe.proto.caffe_pb2 as a\nfrom caffe.proto import caffe_pb2 as b", names)
    exec(
        "from caffe.proto.caffe_pb2 import Datum\nfrom caffe.io import Transformer\nfrom caffe import *",
        names,
    )
    assert names["caffe"] is pycaffe and names["Transformer"] is pycaffe.io.Transformer
    assert names["a"].Datum is names["b"].Datum is names["Datum"] is Datum
    assert names["NetSpec"] is importlib.import_module("caffe.net_spec").NetSpec


def test_importing_it_installs_nothing():
    code = "import sys, caffeviz.pycaffe; assert not {'caffe', 'scipy.ndimage', 'h5py', 'lmdb'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=DATA.parents[1], check=True)


def test_forward_gives_views_and_forward_all_does_not(caffe):
    text = inputs(x=(2, 3), t=(2, 3)) + dense("x", "y") + layer("EuclideanLoss", "y t", "loss")
    net, x = caffe.Net(write("net.prototxt", text), caffe.TEST), np.arange(15.0).reshape(5, 3)
    whole = net.forward_all(["y"], x=x, t=x)
    kept = net.forward(["y"], x=x[:2], t=x[:2])["y"]
    assert_allclose(kept, whole["y"][:2])
    net.forward(x=x[2:4], t=x[2:4])
    assert_allclose(kept, whole["y"][2:4])
    assert (whole["y"].shape, whole["loss"].shape) == ((5, 3), (3,))
    with pytest.raises(ValueError, match="'x': 5, 't': 4"):
        net.forward_all(x=x, t=x[:4])
    with pytest.raises(ValueError, match="MemoryData"):
        net.set_input_arrays(x, x)


def test_forward_all_tells_one_channel_last_image_from_a_batch(caffe):
    net = caffe.Net(write("net.prototxt", inputs(x=(2, 1, 5, 3)) + dense("x", "y")), caffe.TEST)
    assert len(net.forward_all(x=np.ones((7, 5, 3)))["y"]) == 7
    with pytest.raises(ValueError, match="one channel-last image"):
        net.forward_all(x=np.ones((5, 3, 1)))


def test_the_class_decides_the_rule_and_get_solver_asks_the_file(caffe):
    path = write("s.prototxt", f'type: "Adam" lr_policy: "fixed" net_param {{ {inputs(x=(1, 1))} }}')
    solver = caffe.get_solver(path)
    assert isinstance(solver, caffe.AdamSolver) and isinstance(solver.net, caffe.Net)
    with pytest.warns(UserWarning, match="asks for Adam, but SGDSolver runs SGD"):
        assert caffe.SGDSolver(path).param.type == "SGD"


def test_python_layers_need_the_callers_word(caffe, tmp_path, monkeypatch):
    source = """
import caffe
class Times(caffe.Layer):
    def setup(self, bottom, top): self.factor = float(self.param_str)
    def reshape(self, bottom, top): top[0].reshape(*bottom[0].data.shape)
    def forward(self, bottom, top): top[0].data[...] = self.factor * bottom[0].data
"""
    write("times_layer.py", source)
    monkeypatch.syspath_prepend(tmp_path)
    options = 'python_param { module: "times_layer" layer: "Times" param_str: "3" }'
    path = write("net.prototxt", inputs(x=(1, 2)) + layer("Python", options=options))
    with pytest.raises(ValueError, match="python_layers"):
        caffe.Net(path, caffe.TEST)
    assert "times_layer" not in sys.modules
    pycaffe.install(python_layers=True)
    assert caffe.Net(path, caffe.TEST).forward(x=np.ones((1, 2)))["y"].tolist() == [[3, 3]]
    del sys.modules["times_layer"]


def test_a_deep_net_and_mistakes_in_a_spec(caffe):
    top = caffe.layers.Input()
    for _ in range(2000):
        top = caffe.layers.ReLU(top)
    assert top.to_proto().layer[-1].name == "ReLU2000"
    with pytest.raises(AttributeError, match="no option 'kernal_size'"):
        caffe.layers.Convolution(kernal_size=3).to_proto()
    n = caffe.NetSpec()
    n.data = caffe.layers.Data(ntop=2)
    with pytest.raises(TypeError, match="'data' must be one top"):
        n.to_proto()
    with pytest.raises(TypeError, match="input 0 of ReLU"):
        caffe.layers.ReLU(n.data)


@given(st.permutations(range(3)), st.integers(2, 5), st.integers(2, 5), st.floats(0.5, 255))
def test_deprocess_undoes_preprocess_and_neither_alters_its_input(swap, height, width, scale):
    transformer = pycaffe.io.Transformer({"x": (1, 3, height, width)})
    transformer.set_transpose("x", (2, 0, 1))
    transformer.set_raw_scale("x", scale)
    transformer.set_mean("x", np.arange(3 * 7 * 7).reshape(3, 7, 7) / 99)
    if swap != [0, 1, 2]:
        transformer.set_channel_swap("x", swap)
    image = np.random.default_rng(0).random((height, width, 3), np.float32)
    original, prepared = image.copy(), transformer.preprocess("x", image)
    for _ in range(2):
        assert_allclose(transformer.deprocess("x", prepared), original, atol=1e-5)
    assert_array_equal(image, original)


def test_image_mistakes_name_the_shapes():
    transformer = pycaffe.io.Transformer({"x": (1, 3, 8, 8)})
    with pytest.raises(ValueError, match=r"\(8, 8, 3\).*C x H x W.*channel-last"):
        transformer.set_mean("x", np.zeros((8, 8, 3)))
    transformer.set_mean("x", np.zeros(3))
    with pytest.raises(ValueError, match="set_transpose"):
        transformer.preprocess("x", np.zeros((8, 8, 3)))
    with pytest.raises(ValueError, match=r"'data' is not one of .*\['x'\]"):
        transformer.set_raw_scale("data", 255)
    with pytest.raises(ValueError, match=r"crop of \(9, 2\)"):
        pycaffe.io.oversample([np.zeros((8, 8, 3))], (9, 2))
