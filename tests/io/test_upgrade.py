import json
import warnings

import numpy as np
import pytest

from caffeviz import io, load
from caffeviz.loading import load_with_skipped
from caffeviz.proto import NetParameter, SolverParameter

V0 = """
name: "old" input: "x" input_dim: 1 input_dim: 3 input_dim: 8 input_dim: 9
layers { layer { name: "d" type: "images" source: "s" batchsize: 2 cropsize: 4 meanfile: "m" scale: 0.5
                 shuffle_images: true } top: "d" }
layers { layer { name: "w" type: "window_data" det_fg_fraction: 0.5 det_crop_mode: "square" } top: "w" }
layers { layer { name: "pad" type: "padding" pad: 2 } bottom: "x" top: "padded" }
layers { layer { name: "c" type: "conv" num_output: 4 kernelsize: 3 biasterm: false weight_filler { std: 2 }
                 blobs_lr: 1 blobs_lr: 2 weight_decay: 3 blobs { data: 7 } } bottom: "padded" top: "c" }
layers { layer { name: "p" type: "pool" pool: AVE kernelsize: 2 stride: 2 } bottom: "c" top: "p" }
layers { layer { name: "l" type: "softmax_loss" } bottom: "p" }
"""
V0_UPGRADED = """
name: "old"
layer { name: "input" type: "Input" top: "x" input_param { shape { dim: [1, 3, 8, 9] } } }
layer { name: "d" type: "ImageData" top: "d" transform_param { crop_size: 4 mean_file: "m" scale: 0.5 }
        image_data_param { source: "s" batch_size: 2 shuffle: true } }
layer { name: "w" type: "WindowData" top: "w" window_data_param { fg_fraction: 0.5 crop_mode: "square" } }
layer { name: "c" type: "Convolution" bottom: "x" top: "c" param { lr_mult: 1 decay_mult: 3 }
        param { lr_mult: 2 } blobs { data: 7 }
        convolution_param { num_output: 4 kernel_size: 3 pad: 2 bias_term: false weight_filler { std: 2 } } }
layer { name: "p" type: "Pooling" bottom: "c" top: "p" pooling_param { pool: AVE kernel_size: 2 stride: 2 } }
layer { name: "l" type: "SoftmaxWithLoss" bottom: "p" }
"""


def net(text):
    return io.parse_text(text, NetParameter)[0]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (V0, V0_UPGRADED),
        (
            'layers { type: DATA data_param { source: "s" mirror: true } include { phase: TEST } }',
            'layer { type: "Data" data_param { source: "s" } transform_param { mirror: true } '
            "include { phase: TEST } }",
        ),
        (
            'layers { type: RELU param: "a" param: "b" blob_share_mode: PERMISSIVE relu_param { } }',
            'layer { type: "ReLU" param { name: "a" share_mode: PERMISSIVE } param { name: "b" } '
            "relu_param { } }",
        ),
        (
            'input: ["a", "b"] input_shape { dim: 2 } input_shape { } layer { name: "z" }',
            'layer { name: "input" type: "Input" top: ["a", "b"] input_param { shape { dim: 2 } shape { } } }'
            'layer { name: "z" }',
        ),
        ('input: "a" layer { name: "z" }', 'layer { name: "z" }'),
        (
            'layer { type: "BatchNorm" param { name: "m" } param { lr_mult: 1 } param { } }',
            'layer { type: "BatchNorm" param { name: "m" lr_mult: 0 decay_mult: 0 } '
            "param { lr_mult: 0 decay_mult: 0 } param { lr_mult: 0 decay_mult: 0 } }",
        ),
    ],
    ids=["v0", "transform", "v1", "input_shape", "bare input", "batchnorm"],
)
def test_old_nets(old, new):
    assert io.upgrade_net(net(old)) == net(new)
    assert io.upgrade_net(net(new)) == net(new)


@pytest.mark.parametrize(
    ("old", "cause"),
    [
        ("layers { } layer { }", "mixes"),
        ('input: "a" input_dim: 1', "four input_dim"),
        ('input: ["a", "b"] input_shape { }', "2 inputs"),
        (V0.replace('"conv"', '"relu"'), "padding layer 'pad'"),
        (V0.replace('bottom: "c"', 'bottom: "q"'), "unknown blob 'q'"),
    ],
    ids=range(5),
)
def test_where_caffe_aborts_nothing_changes(old, cause):
    message = net(old)
    with pytest.raises(ValueError, match=cause):
        io.upgrade_net(message)
    assert message == net(old)


def test_a_misplaced_v0_option_is_dropped_with_a_warning():
    with pytest.warns(UserWarning, match="group"):
        assert io.upgrade_net(net('layers { layer { type: "relu" group: 2 } }')) == net(
            'layer { type: "ReLU" }'
        )


def test_old_solvers():
    types = [io.upgrade_solver(SolverParameter(solver_type=number)) for number in range(6)]
    names = ["SGD", "Nesterov", "AdaGrad", "RMSProp", "AdaDelta", "Adam"]
    assert types == [SolverParameter(type=name) for name in names]
    with pytest.raises(ValueError, match="both"):
        io.upgrade_solver(SolverParameter(solver_type=0, type="SGD"))


@pytest.fixture(scope="module")
def public(reference):
    return reference / "public", json.loads((reference / "public" / "expected.json").read_text("utf-8"))


def test_published_nets_upgrade_as_in_caffe(public):
    folder, expected = public
    for path in folder.glob("*/*.upgraded.prototxt"):
        old = path.with_name(path.name.replace(".upgraded", ""))
        assert load(old) == io.read_proto_from_text_file(path, NetParameter)
    for name, entry in expected["nets"].items():
        with warnings.catch_warnings(action="ignore"):
            raw = io.read_proto_from_text_file(folder / name, NetParameter, skip_unknown=True)
        assert (io.net_format(raw), len(raw.layer or raw.layers)) == (
            entry["format"],
            entry["layers_in_file"],
        )


def test_published_forks_stop_where_caffe_does(public):
    folder, expected = public
    for name, entry in (expected["nets"] | expected["solvers"]).items():
        thing, skipped = load_with_skipped(folder / name)
        assert isinstance(thing, NetParameter if name in expected["nets"] else SolverParameter)
        assert bool(skipped) == ("parse_error" in entry and name != "forks/mobilenet_ssd_deploy.prototxt")
        if skipped:
            assert f" {skipped[0].line}:" in entry["parse_error"]
            with pytest.raises(ValueError, match=f"line {skipped[0].line}: .*{skipped[0].name}"):
                load(folder / name)


def test_published_weights(public):
    folder, expected = public
    for name, entry in expected["caffemodels"].items():
        model, skipped = load_with_skipped(folder / name)
        assert bool(skipped) == entry["has_unknown_fields"]
        layers = {layer.name: layer.blobs for layer in model.layer if layer.blobs}
        assert list(layers) == list(entry["blobs"])
        for layer, blobs in entry["blobs"].items():
            for array, blob in zip(map(io.blobproto_to_array, layers[layer]), blobs, strict=True):
                assert list(array.shape) == blob["shape"]
                assert np.abs(array).sum(dtype=float) == pytest.approx(blob["asum"])
    for name, entry in expected["blobs"].items():
        assert load(folder / name).data.mean(axis=(0, 2, 3), dtype=float) == pytest.approx(
            entry["channel_means"]
        )
    for name, entry in expected["solverstates"].items():
        assert len(load(folder / name).history) == len(entry["history"])


def test_only_a_v0_hdf5_output_layer_keeps_its_block():
    layers = [
        {"layer": {"type": kind, "hdf5_output_param": {"file_name": "a"}}} for kind in ("hdf5_output", "relu")
    ]
    with pytest.warns(UserWarning, match="has no hdf5_output_param"):
        net = io.upgrade_net(NetParameter(layers=layers))
    assert [layer.HasField("hdf5_output_param") for layer in net.layer] == [True, False]
