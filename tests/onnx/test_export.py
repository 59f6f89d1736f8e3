import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import caffeviz
from caffeviz import TRAIN, Net, record
from caffeviz.cli import main
from tests.net import cases, ssd_cases
from tests.net.cases import conv, one
from tests.net.helpers import build, data_layer, dense, inputs, layer
from tests.onnx.helpers import HAS_OPENCV_5, deployed, in_onnxruntime, in_opencv, inputs_of

IMAGE = inputs(x=(1, 4, 8, 8))
TRUNK = (
    IMAGE
    + conv("kernel_size: 3", "x", "c")
    + layer("BatchNorm", "c", "c")
    + layer("ReLU", "c", "c")
    + one("Pooling", "pooling", "kernel_size: 3 stride: 2", "c", "p")
)
CLASSIFIER = TRUNK + dense("p", "fc") + layer("Softmax", "fc", "prob")
needs_opencv_5 = pytest.mark.skipif(not HAS_OPENCV_5, reason="needs OpenCV 5")


@pytest.fixture
def translations():
    from caffeviz.onnx.layers import TRANSLATIONS

    before = dict(TRANSLATIONS)
    yield TRANSLATIONS
    TRANSLATIONS.update(before)


@pytest.fixture
def command(tmp_path, path, capsys):
    """Run ``caffeviz export`` on a prototxt's text, and give its status and what it printed."""

    def run(text, weights_of=CLASSIFIER, output=path):
        (tmp_path / "net.prototxt").write_text(text, encoding="utf-8")
        deployed(weights_of).save(tmp_path / "net.caffemodel")
        files = [str(tmp_path / name) for name in ("net.prototxt", "net.caffemodel")]
        return main(["export", *files, "-o", str(output)]), "".join(capsys.readouterr())

    return run


def test_the_command_writes_standard_operators_under_the_blobs_names(command, path):
    import onnx

    status, said = command(CLASSIFIER)
    assert status == 0
    assert "input x: batch × 4 × 8 × 8\noutput prob: batch × 3\n" in said
    assert "at 1 × 4 × 8 × 8 and at 2 × 4 × 8 × 8\nlargest difference: " in said
    model = onnx.load(path)
    onnx.checker.check_model(model, full_check=True)
    assert {node.domain for node in model.graph.node} == {""}
    makers = {name: node.op_type for node in model.graph.node for name in node.output}
    assert [makers[name] for name in ("c", "p", "fc")] == ["Relu", "MaxPool", "Gemm"]


@pytest.mark.parametrize(
    ("text", "dims"),
    [
        (TRUNK, {"x": ["batch", 4, "height", "width"]}),
        (
            TRUNK + one("SPP", "spp", "pyramid_height: 1", "p", "s") + dense("s", "y"),
            {"x": ["batch", 4, "height", "width"]},
        ),
        (IMAGE + one("Reshape", "reshape", "shape { dim: [1, 256] }"), {"x": [1, 4, 8, 8]}),
        (inputs(x=(2, 3), z=(2, 3)) + layer("Eltwise", "x z"), {"x": ["batch", 3], "z": ["batch", 3]}),
        (
            inputs(x=(2, 3), z=(5, 3)) + one("Concat", "concat", "axis: 0", "x z"),
            {"x": ["batch", 3], "z": ["z_batch", 3]},
        ),
        (
            IMAGE
            + conv("kernel_size: 4 stride: 4", "x", "c")
            + cases.deconv("kernel_size: 4 stride: 4", "c", "d")
            + layer("Eltwise", "x d"),
            {"x": ["batch", 4, "height", "width"]},
        ),
    ],
    ids=["convolutions", "pyramid", "fixed", "together", "apart", "down and up"],
)
def test_sizes_are_free_where_the_net_allows(text, dims, path):
    assert deployed(text).export_onnx(path).inputs == dims


@pytest.mark.parametrize("name", ["conv 3-D", "conv 1-D", "conv 0-D", "conv twice"])
def test_convolutions_of_other_ranks(name, path):
    net = deployed(cases.NETS[name])
    net.export_onnx(path)
    assert_allclose(in_onnxruntime(path, inputs_of(net))["y"], net.forward()["y"], atol=1e-5)


@needs_opencv_5
@pytest.mark.parametrize("name", [name for name in ssd_cases.NETS if "ties" not in name])
def test_opencv_5_gives_opencv_4s_results(name, path):
    net = ssd_cases.seeded(name)
    net.export_onnx(path)
    with np.load(ssd_cases.RECORDED) as recorded:
        assert_allclose(in_opencv(path, inputs_of(net), "y"), recorded[name], atol=2e-6, strict=True)


@needs_opencv_5
def test_opencv_still_takes_the_last_layers_name_and_an_input_changed_in_place(path):
    net = deployed(IMAGE, layer("Scale", "x", "x"), layer("Softmax", "x", "prob", name="last"))
    net.export_onnx(path)
    found = [in_opencv(path, inputs_of(net), name) for name in ("last", "prob", "")]
    assert_allclose(found, [net.forward()["prob"]] * 3, atol=1e-6)


@needs_opencv_5
def test_forward_with_no_name_gives_the_last_layers_output_as_in_opencv_4(path):
    net = deployed(
        IMAGE,
        layer("TanH", "x", "a"),
        layer("Sigmoid", "x", "b"),
        layer("AbsVal", "x", "c"),
        layer("ReLU", "b", "b"),
    )
    assert list(net.export_onnx(path).outputs) == ["b", "a", "c"]
    assert_allclose(in_opencv(path, inputs_of(net), ""), net.forward()["b"], atol=1e-6)


def test_a_net_that_silences_its_only_result_gives_that(path):
    net = deployed(inputs(x=(1, 2, 1, 1)), layer("TanH"), layer("Silence", "y", ""))
    export = net.export_onnx(path)
    assert (list(export.outputs), export.checked_shapes[1]) == (["y"], {"x": (2, 2, 35, 37)})
    assert_allclose(in_onnxruntime(path, inputs_of(net))["y"], np.tanh(inputs_of(net)["x"]), atol=1e-6)


@needs_opencv_5
def test_a_window_past_the_image_gives_caffes_value_and_mask(path):
    net = deployed(
        inputs(x=(1, 1, 1, 4)), one("Pooling", "pooling", "kernel_size: 1 stride: 2", "x", "y mask")
    )
    net.export_onnx(path)
    x = {"x": np.array([[[[5, 6, 7, 8]]]], np.float32)}
    for name, expected in {"y": [5, 7, np.finfo(np.float32).min], "mask": [0, 2, -1]}.items():
        found = net.forward(**x)[name], in_onnxruntime(path, x)[name], in_opencv(path, x, name)
        assert_array_equal(np.reshape(found, (3, 3)), np.float32([expected] * 3))


def test_the_check_needs_neither_a_long_batch_nor_a_copy_of_the_weights(path):
    net = deployed(inputs(x=(50, 1000)), one("InnerProduct", "inner_product", "num_output: 1000"))
    import caffeviz.onnx  # noqa: F401

    tracemalloc.start()
    try:
        checked = net.export_onnx(path).checked_shapes
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert checked == [{"x": (1, 1000)}, {"x": (2, 1000)}]
    assert peak < 1.5 * path.stat().st_size  # The file's bytes are the only copy.
    assert_allclose(in_onnxruntime(path, inputs_of(net))["y"], net.forward()["y"], atol=1e-3)


@pytest.mark.parametrize("stem", ["mtcnn/det1", "mtcnn/det2", "wechat/sr"])
def test_public_models_give_real_caffes_results(stem, reference, path):
    folder = reference / "public"
    net = Net(folder / f"{stem}.prototxt", weights=folder / f"{stem}.caffemodel")
    with np.load(folder / f"{stem}.npz") as recorded:
        images = recorded["in.data"]
        net.blobs["data"].reshape(images.shape)
        net.export_onnx(path)
        for name, values in in_onnxruntime(path, {"data": images}).items():
            assert_allclose(values, recorded[f"out.{name}"], atol=1e-4)


def test_exporting_changes_nothing(path):
    caffeviz.set_mode_gpu()
    net = deployed(CLASSIFIER.replace('top: "c"', 'top: "c" batch_norm_param { use_global_stats: false }'))
    before = net.forward()["prob"]  # The statistics are now newest on the device.
    blobs = [*net.blobs.values(), *(blob for layer in net.layers for blob in layer.blobs)]
    states = [repr(blob) for blob in blobs]
    with record() as trace:
        net.export_onnx(path)
    assert (list(trace.events), caffeviz.get_mode(), [repr(blob) for blob in blobs]) == ([], "gpu", states)
    assert_allclose(in_onnxruntime(path, inputs_of(net))["prob"], before, atol=1e-5)


def test_a_float64_net_exports_at_its_present_size(path):
    net = build(inputs(x=(1, 2)), layer("TanH"), dtype=np.float64)
    net.blobs["x"].reshape(3, 5)
    assert net.export_onnx(path).inputs == {"x": ["batch", 5]}
    assert_array_equal(in_onnxruntime(path, {"x": np.zeros((1, 5), np.float32)})["y"], np.zeros((1, 5)))


@pytest.mark.parametrize(
    ("kind", "wrong", "cause"),
    [
        ("ReLU", lambda g, layer, x: g.LeakyRelu(x, alpha=0.001), "'relu' .*'c' differs from ours by up to"),
        ("BatchNorm", lambda g, layer, x: x, "'batchnorm' .*differs"),
        (
            "Softmax",
            lambda g, layer, x: g.Softmax(g.reshape(x, 1, -1)),
            r"'softmax' .*\(2, 3\) here, but \(1, 6\)",
        ),
        ("Softmax", lambda g, layer, x: g.reshape(x, 7, -1), "'softmax' .*onnxruntime cannot run"),
    ],
    ids=["slightly", "in place", "at the second size", "unrunnable"],
)
def test_a_wrong_translation_is_named_and_nothing_is_written(kind, wrong, cause, translations, path):
    translations[kind] = wrong
    path.write_bytes(b"old")
    with pytest.raises(ValueError, match=f"^layer {cause}"):
        deployed(CLASSIFIER).export_onnx(path)
    assert path.read_bytes() == b"old"


def test_a_detector_that_finds_nothing_in_noise_is_still_checked(translations, path):
    right = translations["DetectionOutput"]
    translations["DetectionOutput"] = lambda *arguments: right(*arguments) * 2.0
    first, last = ssd_cases.detector().rsplit("layer", 1)
    with pytest.raises(ValueError, match=r"'detectionoutput' .*differs"):
        deployed(first, one("Power", "power", "scale: 0", "scores", "scores"), "layer" + last).export_onnx(
            path
        )


def test_a_caffemodels_doubtful_rounding_is_not_exported_for_other_sizes(path):
    net = deployed(TRUNK.replace("kernel_size: 3 stride: 2", "kernel_size: 2 stride: 2 round_mode: CEIL"))
    alone = Net(net.to_proto(), caffeviz.TEST)  # At its own size, both ways of rounding agree.
    with pytest.raises(ValueError, match=r"'pooling' .*ceil_mode.*weights=caffemodel"):
        alone.export_onnx(path)
    assert net.export_onnx(path).inputs == {"x": ["batch", 4, "height", "width"]}


def test_what_cannot_be_checked_or_repeated_is_refused(path):
    diverged = deployed(CLASSIFIER)
    diverged.params["fc"][1].data[0] = np.nan
    for net, cause in [
        (diverged, "'fc' .*NaN or infinity"),
        (build(IMAGE, layer("Dropout"), phase=TRAIN), "'dropout' .*TEST phase"),
        (build(layer("Input", "", "x"), layer("ReLU")), "give it the size of a real input"),
        (build(IMAGE), "no output"),
        (build(inputs(x=(2, 3), label=(2,)), layer("Accuracy", "x label")), "training net"),
    ]:
        with pytest.raises(ValueError, match=cause):
            net.export_onnx(path)
    assert not path.exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            data_layer("nowhere") + dense("data", "fc"),
            "a training net: layer 'data' has the type Data. Export needs",
        ),
        (layer("AnnotatedData", "", "x", "annotated_data_param { }"), "training net"),
        (
            data_layer("nowhere")[:-2] + "include { phase: TRAIN } }" + dense("data", "fc"),
            "no Input layer with a shape. Export needs",
        ),
        (
            IMAGE + layer("Interp", options="interp_param { }") + layer("Python", "y", "z"),
            "'interp' (Interp): this type has no translation into ONNX, nor has Python",
        ),
        (CLASSIFIER.replace("kernel_size: 3", "kernel_size: 3 halve: 1"), 'has no "halve"'),
        (CLASSIFIER.replace('name: "fc"', 'name: "new"'), "has no weights for new"),
        (CLASSIFIER + dense("prob", "fc").replace('top: "fc"', 'top: "more"'), "has no weights for fc"),
    ],
    ids=range(7),
)
def test_the_command_refuses_in_one_line(text, cause, command, path):
    status, said = command(text)
    assert (status, said.count("\n"), path.exists()) == (1, 1, False)
    assert cause in said


def test_the_command_spares_its_own_inputs(command, tmp_path):
    assert "would replace" in command(CLASSIFIER, output=tmp_path / "net.caffemodel")[1]


def test_telemetry_is_off_before_onnxruntime_loads():
    script = """
import os, sys
def watch(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
        os._exit(0)
sys.addaudithook(watch)
import caffeviz.onnx
"""
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment).strip() == b"1"
