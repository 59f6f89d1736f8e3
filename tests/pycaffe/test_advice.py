"""What an error advises works when it is typed."""

import numpy as np
import pytest

import caffeviz
from tests.net.helpers import dense, inputs, layer
from tests.pycaffe.test_pycaffe import write


def test_a_test_net_without_arrays_is_named(caffe):
    source = layer(
        "MemoryData", "", "x t", "memory_data_param { batch_size: 2 channels: 1 height: 1 width: 3 }"
    )
    write("net.prototxt", source + dense("x", "y") + layer("SoftmaxWithLoss", "y t", "loss"))
    write("s.prototxt", 'net: "net.prototxt" base_lr: 0.1 lr_policy: "fixed" test_iter: 1 test_interval: 2')
    for solver in caffe.SGDSolver("s.prototxt"), caffeviz.SGDSolver("s.prototxt"):
        arrays = np.ones((2, 1, 1, 3), "f"), np.zeros(2, "f")
        solver.net.set_input_arrays(*arrays)
        with pytest.raises(ValueError, match=r"solver\.test_nets\[0\].*set_input_arrays"):
            solver.step(1)
        solver.test_nets[0].set_input_arrays(*arrays)
        solver.step(1)


def test_a_classifier_given_a_phase_runs_forward_as_in_pycaffe(caffe):
    caffe.Net(write("net.prototxt", inputs(x=(1, 3, 4, 4)) + dense("x", "y", 2)), caffe.TEST).save(
        "w.caffemodel"
    )
    net = caffe.Classifier("net.prototxt", "w.caffemodel", caffe.TEST)
    assert net.forward()["y"].shape == (1, 2)
    with pytest.raises(ValueError, match=r"image_dims.*no phase"):
        net.predict([np.ones((4, 4, 3), "f")])


def test_a_forks_files_run_by_way_of_load(caffe):
    write("net.prototxt", inputs(x=(1, 3)) + layer("ReLU", "x", "y", "odd_param {}"))
    write("s.prototxt", f'net_param {{ {inputs(x=(1, 3))} }} type: "Adam" odd: 1')
    for name, opener in ("net.prototxt", caffe.Net), ("s.prototxt", caffe.get_solver):
        with pytest.raises(ValueError, match="skip_unknown=True"):
            opener(name)
        with pytest.warns(UserWarning, match="odd"):
            opened = opener(caffeviz.load(name, skip_unknown=True))
    assert isinstance(opened, caffe.AdamSolver)


def test_a_models_bytes_in_place_of_its_path_are_not_quoted(caffe):
    with pytest.raises(TypeError, match=r"^give the file's path, not 9,000 bytes of its content$"):
        caffe.Net(write("net.prototxt", inputs(x=(1, 3))), caffe.TEST, b"x" * 9000)


def test_a_forks_blob_is_refused_without_its_bytes():
    blob = caffeviz.proto.BlobProto.FromString(bytes([15 << 3 | 2, 120]) + b"x" * 120)
    with pytest.raises(ValueError, match="fork") as refusal:
        caffeviz.Blob().from_proto(blob)
    assert "xxx" not in str(refusal.value)


def test_a_python_layer_names_the_commands_flag(caffe):
    write("net.prototxt", layer("Python", "", "y", 'python_param { module: "mine" layer: "Mine" }'))
    with pytest.raises(ValueError, match="--python-layers"):
        caffe.Net("net.prototxt", caffe.TEST)
