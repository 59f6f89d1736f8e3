"""Each layer's gradient, and convolution and pooling against plain loops."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import caffeviz
from caffeviz import TRAIN, Blob, record
from caffeviz.net import check_gradients, layer_types
from caffeviz.net.fillers import fill
from caffeviz.net.layer import _REGISTRY
from caffeviz.net.layers import convolution, pooling
from caffeviz.proto import FillerParameter
from tests.net.cases import FORCE, NETS, SMALL, UNFORCED, conv, deconv, one, pool
from tests.net.helpers import build, inputs, layer, randomise

FIXED_BATCH = ("parameter", "slice the batch")
DIFFERENTIABLE = NETS | UNFORCED


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_gradient(name, mode):
    net = randomise(build(FORCE, DIFFERENTIABLE[name], phase=TRAIN, dtype=np.float64))
    assert check_gradients(net, skip=["label", "matrix"], samples=6) < 1e-4


def test_every_layer_with_a_gradient_is_checked():
    built_in = [kind for kind in layer_types() if _REGISTRY[kind].__module__.startswith("caffeviz.net")]
    unchecked = {
        kind for kind in built_in if not any(f'"{kind}"' in text for text in DIFFERENTIABLE.values())
    }
    ssd = {"Permute", "Normalize", "PriorBox", "DetectionOutput"}
    assert unchecked - ssd == {"Accuracy", "ArgMax", "Threshold", "Python"} | {
        f"{source}Data" for source in ("", "Dummy", "HDF5", "Image", "Memory")
    }


@pytest.mark.parametrize(
    "name", [name for name in NETS if "by bottom" not in name and name not in FIXED_BATCH]
)
def test_an_empty_batch_runs(name):
    net = build(FORCE, NETS[name], phase=TRAIN)
    for blob in map(net.blobs.get, net.inputs):
        blob.reshape((0, *blob.shape[1:]))
    assert all(values.size == 0 or np.isfinite(values) for values in net.forward().values())
    net.backward()


sizes = st.tuples(st.integers(1, 7), st.integers(1, 7))
small = st.tuples(st.integers(1, 3), st.integers(1, 3))


@given(sizes, small, small, small, small, st.integers(1, 10), st.sampled_from([None, 1, 3, 8]), st.booleans())
def test_convolution_equals_loops(size, kernel, stride, pad, dilation, num, images, gpu):
    (caffeviz.set_mode_gpu if gpu else caffeviz.set_mode_cpu)()
    pad = [p - 1 for p in pad]
    assume(all(n + 2 * p > d * (k - 1) for n, p, d, k in zip(size, pad, dilation, kernel, strict=True)))
    options = f"kernel_size: {list(kernel)} stride: {list(stride)} pad: {pad} dilation: {list(dilation)}"
    net = randomise(build(FORCE, inputs(x=(num, 2, *size)), conv(options), images_per_gemm=images))
    y = net.forward()["y"]
    dy = np.random.default_rng(1).normal(size=y.shape)
    dx = net.backward(y=dy)["x"]

    weights, bias = net.params["convolution"]
    x = np.pad(net.blobs["x"].cpu_data(), [(0, 0), (0, 0), (pad[0],) * 2, (pad[1],) * 2])
    expected_dx, expected_dw = np.zeros(x.shape), 0
    for i, j in np.ndindex(y.shape[2:]):
        spans = zip((i, j), stride, kernel, dilation, strict=True)
        window = (..., *(slice(o * s, o * s + k * d - d + 1, d) for o, s, k, d in spans))
        expected = np.einsum("nchw,fchw->nf", x[window], weights.cpu_data()) + bias.cpu_data()
        assert_allclose(y[..., i, j], expected, atol=1e-4)
        expected_dx[window] += np.einsum("nf,fchw->nchw", dy[..., i, j], weights.cpu_data())
        expected_dw += np.einsum("nf,nchw->fchw", dy[..., i, j], x[window])
    assert_allclose(dx, expected_dx[..., pad[0] : pad[0] + size[0], pad[1] : pad[1] + size[1]], atol=1e-4)
    assert_allclose(weights.cpu_diff(), expected_dw, atol=1e-3)
    assert_allclose(bias.cpu_diff(), dy.sum(axis=(0, 2, 3)), atol=1e-3)


@given(sizes, small, small, st.integers(0, 2), st.booleans(), st.booleans())
def test_max_pooling_finds_the_first_maximum(size, kernel, stride, pad, floor, gpu):
    (caffeviz.set_mode_gpu if gpu else caffeviz.set_mode_cpu)()
    assume(all(pad < k <= n + 2 * pad and s <= k for n, k, s in zip(size, kernel, stride, strict=True)))
    options = "kernel_h: {} kernel_w: {} stride_h: {} stride_w: {}".format(*kernel, *stride)
    net = build(
        FORCE, inputs(x=(1, 3, *size)), pool(f"{options} pad: {pad} {'round_mode: FLOOR' * floor}", "y mask")
    )
    x = np.random.default_rng(0).integers(-3, 0, (1, 3, *size))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pooling, "BUFFER_VALUES", {"cpu": 100, "gpu": 100})
        out = net.forward(x=x)
        dx = net.backward(y=np.ones(out["y"].shape))["x"]
    for _, c, *place in np.ndindex(out["y"].shape):
        spans = zip(place, stride, kernel, size, strict=True)
        window = itertools.product(
            *(range(max(0, o * s - pad), min(n, o * s - pad + k)) for o, s, k, n in spans)
        )
        i, j = max(window, key=x[0, c].__getitem__)
        assert (out["y"][0, c, *place], out["mask"][0, c, *place]) == (x[0, c, i, j], i * size[1] + j)
        dx[0, c, i, j] -= 1
    assert not dx.any()


def test_pooling_is_safe_on_nan_and_on_windows_outside_the_image(mode):
    net = build(FORCE, inputs(x=(1, 1, 4, 4)), pool("kernel_size: 1 stride: 2"))
    x = np.ones((1, 1, 4, 4))
    x[..., 0, 0] = np.nan
    y = net.forward(x=x)["y"][0, 0]
    assert np.isnan(y[0, 0]) and y[2, 2] == -np.finfo(np.float32).max
    assert net.backward(y=np.ones((3, 3)))["x"].sum() == 4


def test_one_image_a_gemm_makes_caffes_calls(mode):
    net = build(FORCE, inputs(x=(2, 2, 5, 5)), conv("kernel_size: 3 group: 2"), images_per_gemm=1)
    net.forward()
    with record(light=True) as trace:
        net.forward_backward()
    calls = [(c.name.removeprefix(f"caffe_{mode}_"), *map(c.args.get, "mnk")) for c in trace.calls]
    forward = [("gemm", 2, 9, 9)] * 2 + [("gemm", 4, 9, 1)]
    backward = [("gemm", 2, 9, 9)] * 2 + [("gemm", 9, 9, 2)] * 2
    assert calls == forward * 2 + [("gemv", 4, 9, None)] * 2 + backward * 2
    assert [(c.layer, c.pass_name) for c in trace.calls[5:7]] == [
        ("convolution", p) for p in ("forward", "backward")
    ]


def test_dropout_draws_the_same_fair_mask_in_both_modes():
    net = build(
        inputs(x=(200, 500)), layer("Dropout", options="dropout_param { dropout_ratio: 0.25 }"), phase=TRAIN
    )
    masks = []
    for set_mode in caffeviz.set_mode_cpu, caffeviz.set_mode_gpu:
        set_mode()
        caffeviz.set_random_seed(3)
        masks.append([net.forward(x=np.full((200, 500), 0.75))["y"].ravel() for _ in range(2)])
    assert_array_equal(*masks)
    first, second = masks[0]
    assert set(first) == {0, 1}
    assert first.mean() == pytest.approx(0.75, abs=0.006)
    for other in second, *(np.roll(first, shift) for shift in (1, 2, 3, 64, 500, 4096)):
        assert abs(np.corrcoef(first, other)[0, 1]) < 0.015


@pytest.mark.parametrize("kind", ["SoftmaxWithLoss", "Accuracy"])
@pytest.mark.parametrize("label", [3, -1, np.nan, np.inf])
def test_a_label_that_is_no_class_is_refused(kind, label, mode):
    net = build(inputs(x=(2, 3), label=(2,)), layer(kind, "x label"))
    with pytest.raises(ValueError, match=f"{kind}.*label {label} is not a class.*3 classes"):
        net.forward(x=np.ones((2, 3)), label=[0, label])


def test_ties_and_nan_count_against_accuracy(mode):
    net = build(inputs(x=(3, 2), label=(3,)), layer("Accuracy", "x label"))
    assert net.forward(x=[[1, 1], [np.nan, 0], [1, 0]], label=[0, 0, 0])["y"] == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    ("options", "mean", "std"),
    [
        ({"type": "constant", "value": 2}, 2, 0),
        ({"type": "uniform", "min": 1, "max": 4}, 2.5, math.sqrt(0.75)),
        ({"type": "gaussian", "mean": 1, "std": 2}, 1, 2),
        ({"type": "gaussian", "sparse": 25}, 0, 0.5),
        ({"type": "positive_unitball"}, 1 / 400, 1 / 400 / math.sqrt(3)),
        ({"type": "xavier"}, 0, math.sqrt(1 / 400)),
        ({"type": "xavier", "variance_norm": "FAN_OUT"}, 0, math.sqrt(1 / 1600)),
        ({"type": "msra", "variance_norm": "AVERAGE"}, 0, math.sqrt(2 / 1000)),
        ({"type": "bilinear"}, 0.25, np.outer(*[[0.25, 0.75, 0.75, 0.25]] * 2).std()),
    ],
)
def test_filler(options, mean, std):
    caffeviz.set_random_seed(0)
    blob = Blob(100, 25, 4, 4)
    fill(blob, FillerParameter(**options))
    assert blob.data.mean() == pytest.approx(mean, abs=std / 40)
    assert blob.data.std() == pytest.approx(std, rel=0.03)


@pytest.mark.parametrize("images_per_gemm", [1, None])
def test_a_strided_kernel_may_overhang_a_small_input_as_in_caffe(images_per_gemm, mode):
    parts = FORCE, inputs(x=(8, 3, 2, 2)), conv("kernel_size: 3 stride: 2 bias_term: false")
    net = randomise(build(*parts, dtype=np.float64, images_per_gemm=images_per_gemm))
    x, w = net.blobs["x"].cpu_data(), net.params["convolution"][0].cpu_data()
    assert_allclose(net.forward()["y"], np.einsum("nchw,fchw->nf", x, w[..., :2, :2]).reshape(8, 4, 1, 1))
    check_gradients(net)


@pytest.mark.parametrize(
    "harmless",
    [
        layer("ReLU", options="dropout_param { dropout_ratio: 0.2 } convolution_param {}"),
        one("Dropout", "dropout", "dropout_ratio: 1"),
    ],
)
def test_an_option_with_no_effect_is_accepted(harmless):
    assert list(build(inputs(x=(2,)), harmless).forward(x=[1, 2])["y"]) == [1, 2]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (deconv("kernel_size: 1 pad: 2"), "leaves nothing"),
        (one("Crop", "crop", "offset: 1", "x x"), r"at the offset \[1\] does not fit"),
        (one("Crop", "crop", "offset: [0, 0, 0]", "x x"), "one for each of the 2 cropped axes"),
        (layer("Slice", "x", "a b"), "2 equal parts"),
        (one("Slice", "slice", "slice_point: [2, 1]", "x", "a b c"), "must rise"),
        (one("Slice", "slice", "slice_point: [1, 2]", "x", "a b"), "need 1 slice points"),
        (one("Reshape", "reshape", "shape { dim: [5, -1] }"), "48 values"),
        (one("Reshape", "reshape", "shape { dim: [-1, -1] }"), "one -1"),
        (one("Reshape", "reshape", "shape { dim: [0, 0, 0, 0, 0] }"), "lacks"),
        (one("Reshape", "reshape", "axis: 3 num_axes: 2"), "do not fit"),
        (layer("Tile"), "tiles must be"),
        (one("ArgMax", "argmax", "top_k: 4 axis: 1"), "between 1 and 3"),
        (one("Log", "log", "base: 1"), "base 1"),
        (one("Exp", "exp", "base: 0"), "must be positive"),
        (layer("Clip"), "both min and max"),
        (layer("SPP"), "pyramid_height"),
        (layer("Filter", "x x"), "one value for each item"),
        (layer("ContrastiveLoss", "x x x"), "2 pairs need as many labels"),
        (layer("DummyData", "", "a"), "give one shape"),
        (layer("MemoryData", "", "a b"), "must be positive"),
    ],
)
def test_a_faulty_layer_names_its_fault(text, words):
    with pytest.raises(ValueError, match=words):
        build(SMALL, text)


@pytest.mark.parametrize("name", ["embed", "batch reindex", "hinge", "multinomial", "infogain"])
@pytest.mark.parametrize("index", [3, -1, np.nan])
def test_an_index_out_of_range_is_refused_on_either_side(name, index, mode):
    net = build(DIFFERENTIABLE[name])
    net.layers[0].side.mutable_data(net.blobs["label"])[...] = index
    with pytest.raises(ValueError, match=f" {index} is "):
        net.forward()


def test_filter_follows_its_selector_from_pass_to_pass(mode):
    net, x = build(FORCE, inputs(x=(3, 2), keep=(3,)), layer("Filter", "x keep")), np.arange(6).reshape(3, 2)
    for keep in np.array([[0, 1, 0], [0, 0, 0], [2, -1, 0.5]]):
        y = net.forward(x=x, keep=keep)["y"]
        assert_array_equal(y, x[keep != 0])
        assert_array_equal(net.backward(y=y)["x"], x * (keep != 0)[:, None])


def test_stochastic_pooling_picks_in_proportion_and_tests_with_the_mean_pick(mode):
    text, x = (
        inputs(x=(4000, 1, 1, 3)) + pool("pool: STOCHASTIC global_pooling: true"),
        np.tile([1, 0, 3], (4000, 1)),
    )
    picks = build(text, phase=TRAIN).forward(x=x)["y"]
    assert set(picks.flat) == {1, 3} and picks.mean() == pytest.approx(2.5, abs=0.05)
    assert (build(text).forward(x=x)["y"] == 2.5).all()


def test_clip_and_swish(mode):
    x = np.array([-100.0, -0.25, 0, 2, 100])
    net = build(
        inputs(x=(5,)), one("Clip", "clip", "min: -1 max: 1"), one("Swish", "swish", "beta: 2", "x", "s")
    )
    out = net.forward(x=x)
    assert_array_equal(out["y"], x.clip(-1, 1))
    assert_allclose(out["s"], x / (1 + np.exp(-2 * x)), atol=1e-6)


def results(text, **options):
    net = randomise(build(FORCE, text, phase=TRAIN, dtype=np.float64, **options))
    y = net.forward()["y"]
    return [y, net.backward(y=y)["x"], *(blob.cpu_diff() for blob, _ in net.learnable)]


@given(
    st.lists(st.tuples(st.integers(1, 5), st.integers(1, 3), st.integers(1, 2)), min_size=1, max_size=3),
    st.sampled_from([1, 2, 16]),
    st.sampled_from([1, 2, 8]),
    st.sampled_from(["Convolution", "Deconvolution"]),
    st.sampled_from([4, 1 << 22]),
    st.booleans(),
)
def test_the_fastest_convolution_equals_caffes_sequence(axes, group, num, kind, buffer, gpu):
    """Depthwise products, bands of rows and interleaved images change no result."""
    (caffeviz.set_mode_gpu if gpu else caffeviz.set_mode_cpu)()
    size, kernel, dilation = map(list, zip(*axes, strict=True))
    pad = [d * (k - 1) // 2 for k, d in zip(kernel, dilation, strict=True)]
    size = [n + 1 for n in size[:-1]] + [size[-1] + (300 if buffer == 4 else 1)]
    assume(num * group * math.prod(size) < 100_000)
    options = f"num_output: {group} group: {group} kernel_size: {kernel} dilation: {dilation} pad: {pad}"
    text = inputs(x=(num, group, *size)) + one(kind, "convolution", options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(convolution, "BUFFER_VALUES", buffer)
        fastest = results(text)
        patch.setattr(convolution.Sliding, "_wraps", lambda self: False)
        for ours, plain in zip(fastest, results(text, images_per_gemm=1), strict=True):
            assert_allclose(ours, plain, atol=1e-7)


@given(sizes, small, small, st.integers(0, 2), st.sampled_from(["MAX", "AVE"]), st.booleans())
def test_sliding_pooling_equals_that_by_columns(size, kernel, stride, pad, kind, gpu):
    (caffeviz.set_mode_gpu if gpu else caffeviz.set_mode_cpu)()
    assume(all(pad < k <= n + 2 * pad for n, k in zip(size, kernel, strict=True)))
    options = "kernel_h: {} kernel_w: {} stride_h: {} stride_w: {}".format(*kernel, *stride)
    force = FORCE if kind == "AVE" else ""
    net = randomise(build(force, inputs(x=(2, 3, *size)), pool(f"{options} pad: {pad} pool: {kind}")))
    found = []
    for net.layers[1].slides in True, False:
        y = net.forward()["y"]
        found.append([y, net.backward(y=y)["x"] if force else 0])
    for slid, copied in zip(*found, strict=True):
        assert_allclose(slid, copied, atol=1e-5)
