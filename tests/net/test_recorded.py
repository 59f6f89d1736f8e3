"""Against results recorded from real Caffe."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

from caffeviz import TEST, TRAIN, Net
from caffeviz.io import read_net_params_from_text_file
from caffeviz.net import layer_types, outline
from tests.net.cases import FORWARD_ONLY, IN_CAFFE, RECORDED, assert_same_as_caffe, write_files
from tests.net.helpers import DATA, build, write_db

CASES = json.loads((DATA / "layers/index.json").read_text(encoding="utf-8"))


def part(arrays, kind):
    return {key.split(".", 1)[1]: arrays[key] for key in arrays if key.startswith(kind + ".")}


def parameter(net, key):
    name, index = key.rsplit(".", 1)
    return net.params[name][int(index)]


@pytest.mark.parametrize(
    ("name", "images"),
    [(name, None) for name in CASES] + [(n, 1) for n in CASES if n.startswith(("conv", "ip"))],
)
def test_layer_case(name, images, mode):
    case, arrays = CASES[name], dict(np.load(DATA / f"layers/{name}.npz"))
    net = Net(DATA / f"layers/{name}.prototxt", case["phase"], images_per_gemm=images)
    assert [layer.name for layer in net.layers] == case["layers"]
    assert [layer.type for layer in net.layers] == case["types"]
    assert net.outputs == case["outputs"]
    assert {key: list(blob.shape) for key, blob in net.blobs.items()} == case["blobs"]

    def check(kind, read):
        for key, expected in part(arrays, kind).items():
            assert_allclose(read(key), expected, rtol=1e-4, atol=1e-5, err_msg=f"{kind}.{key}")

    for key, values in part(arrays, "param").items():
        parameter(net, key).data = values
    net.forward(**part(arrays, "in"))
    check("out", lambda key: net.blobs[key].cpu_data())
    check("paramafter", lambda key: parameter(net, key).cpu_data())
    assert_allclose(net.loss, arrays.get("loss", 0), rtol=1e-4, atol=1e-5)
    if case["backward"]:
        net.backward(**part(arrays, "topdiff"))
        check("indiff", lambda key: net.blobs[key].cpu_diff())
        check("paramdiff", lambda key: parameter(net, key).cpu_diff())


@pytest.fixture(scope="module")
def recorded():
    with np.load(RECORDED) as file:
        return dict(file)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    write_files(path := tmp_path_factory.mktemp("cases"))
    return path


@pytest.mark.parametrize("name", IN_CAFFE)
def test_small_net(name, recorded, folder, mode):
    arrays = {key.split("/")[1]: values for key, values in recorded.items() if key.startswith(name + "/")}
    for images in (None, 1) if "conv" in name else (None,):
        net = build(IN_CAFFE[name], phase=TRAIN, folder=folder, images_per_gemm=images)
        assert_same_as_caffe(net, arrays, backward=name not in FORWARD_ONLY)


@pytest.fixture(scope="module")
def public(reference):
    return json.loads((reference / "public/expected.json").read_text(encoding="utf-8"))["nets"]


@pytest.mark.parametrize("name", ["mnist/lenet", "v1/cifar10_full", "mtcnn/det1", "mtcnn/det2", "wechat/sr"])
def test_public_model_gives_caffes_outputs(name, reference, public, mode):
    entry, folder = public[f"{name}.prototxt"], reference / "public"
    net = Net(folder / f"{name}.prototxt", TEST, folder / entry["weights"])
    arrays = dict(np.load(folder / entry["TEST"]["run"]))
    for key, values in part(arrays, "in").items():
        net.blobs[key].reshape(values.shape)
    outputs = net.forward(part(arrays, "out"), **part(arrays, "in"))
    for key, expected in part(arrays, "out").items():
        assert_allclose(outputs[key], expected, rtol=1e-4, atol=1e-5 * max(1, abs(expected).max()))


def test_public_nets_build_as_in_caffe_or_are_refused_by_name(reference, public, tmp_path):
    built = 0
    for index, (name, entry) in enumerate(public.items()):
        for state in [key for key in entry if key.startswith(("TRAIN", "TEST"))]:
            param, expected = read_net_params_from_text_file(reference / "public" / name), entry[state]
            phase, *stages = state.split(":")
            drawn = outline(param, phase, stages)
            if "error" in expected:
                assert any("bottom 'data'" in layer.problem for layer in drawn)
                continue
            assert [layer.name for layer in drawn] == expected["layers"]
            if missing := set(expected["types"]) - set(layer_types()):
                with pytest.raises(NotImplementedError) as error:
                    Net(param, phase, stages=stages)
                assert all(kind in str(error.value) for kind in missing)
                continue
            for i, layer in enumerate(layer for layer in param.layer if layer.type == "Data"):
                images = [np.zeros(entry["datum_shape"], np.uint8)]
                layer.data_param.source = str(write_db(tmp_path / f"{index}{phase}{i}", images))
                layer.data_param.backend = layer.data_param.LMDB
                layer.transform_param.ClearField("mean_file")
            for (
                layer
            ) in param.layer:  # Filling AlexNet's weights at random would take most of the test's time.
                if layer.type == "InnerProduct":
                    layer.inner_product_param.ClearField("weight_filler")
            net = Net(param, phase, stages=stages)
            assert [layer.type for layer in net.layers] == expected["types"]
            assert (net.inputs, net.outputs) == (expected["inputs"], expected["outputs"])
            assert {key: list(blob.shape) for key, blob in net.blobs.items()} == expected["blobs"]
            assert {key: [list(b.shape) for b in bs] for key, bs in net.params.items()} == expected["params"]
            for guess, real in zip(drawn, net.outline(), strict=True):
                for a, b in zip(guess.top_shapes, real.top_shapes, strict=True):
                    assert all(x in (None, y) for x, y in zip(a, b, strict=True)), (name, guess.name)
            built += 1
    assert built > 20


@pytest.mark.parametrize(
    "name",
    [
        "bvlc/alexnet_deploy",
        "bvlc/googlenet_deploy",
        "deploy/resnet50",
        "deploy/squeezenet_v1.1",
        "deploy/mobilenet",
    ],
)
def test_large_public_net_runs_forward(name, reference, mode):
    net = Net(reference / f"public/{name}.prototxt", TEST)
    for layer in net.layers:
        if layer.type == "BatchNorm":  # Without statistics each would multiply by 316, here as in Caffe.
            layer.blobs[1].data[...] = layer.blobs[2].data[...] = 1
    shape = (1, *net.blobs["data"].shape[1:])
    net.blobs["data"].reshape(shape)
    prob = net.forward(data=np.random.default_rng(0).random(shape))["prob"]
    assert prob.size == 1000
    assert prob.sum() == pytest.approx(1, rel=1e-4)
