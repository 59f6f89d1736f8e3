"""Building, running, loading and saving a net."""

import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import caffeviz
from caffeviz import TEST, TRAIN, Net, record
from caffeviz.net import Layer, check_gradients, filter_net, register_layer
from caffeviz.net import layer as registry
from tests.net.helpers import build, dense, inputs, layer, parse, randomise

X = inputs(x=(2, 3, 4, 4))
TWO_LAYERS = X + dense("x", "a") + dense("a", "b")


@pytest.mark.parametrize(
    ("rules", "kept"),
    [
        ("", True),
        ("include { phase: TRAIN }", True),
        ("include { phase: TEST }", False),
        ("include { phase: TEST } include { stage: 'a' }", True),
        ("include { stage: 'a' stage: 'c' }", False),
        ("include { not_stage: 'b' }", False),
        ("include { min_level: 2 max_level: 2 }", True),
        ("include { min_level: 3 }", False),
        ("exclude { max_level: 1 }", True),
        ("exclude { phase: TRAIN stage: 'b' }", False),
    ],
)
def test_rules(rules, kept):
    param = parse("state { stage: 'b' }" + layer("ReLU", options=rules))
    assert len(filter_net(param, TRAIN, ["a"], 2).layer) == kept
    assert list(param.state.stage) == ["b"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (layer("LSTM") + layer("Interp", "y", "z"), "'LSTM' is not supported.*'Interp' is not supported"),
        (layer("Relu"), "did you mean 'ReLU'"),
        (layer("INNER_PRODUCT"), "did you mean 'InnerProduct'"),
        (layer("Data", "", "d", "data_param { source: 'a' batch_size: 1 }"), "LEVELDB"),
    ],
)
def test_unsupported_is_refused_by_name_before_any_allocation(text, words):
    with record() as trace, pytest.raises(NotImplementedError, match=words):
        build(X, dense("x", "first"), text)
    assert not trace.transitions


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (layer("ReLU", "nope"), "layer 'relu' .ReLU.: unknown bottom blob 'nope'"),
        (layer("ReLU") + layer("TanH"), "'y' is produced by multiple sources"),
        (layer("ReLU", "x x"), "takes 1 bottom blob, not 2"),
        (dense("x", "x"), "cannot work in place"),
        (layer("ReLU", options="include {} exclude {}"), "both include and exclude"),
        (layer("ReLU", options="param {}"), "1 param blocks but 0"),
        (layer("ReLU", options="loss_weight: [1, 2]"), "loss_weight"),
        (layer("Convolution", options="convolution_param { num_output: 2 }"), "kernel_size is not set"),
        (layer("Convolution", options="convolution_param { num_output: 2 kernel_size: 5 }"), "does not fit"),
        (
            layer("Convolution", options="convolution_param { num_output: 2 kernel_size: 1 group: 2 }"),
            "group",
        ),
        (layer("Pooling", options="pooling_param { kernel_size: 2 stride: 0 }"), "stride must be at least 1"),
        (layer("Pooling", options="pooling_param { kernel_size: 2 pad: 2 }"), "smaller than the kernel"),
        (layer("PReLU", options="prelu_param { filler { type: 'he' } }"), "unknown filler type 'he'"),
        (layer("BatchNorm", options="param { lr_mult: 1 }"), "lr_mult must be 0"),
        (
            dense("x", "a", 2, "param { name: 'w' }") + dense("x", "b", 3, "param { name: 'w' }"),
            r"\(3, 48\).*\(2, 48\)",
        ),
        (dense("x", "a") + layer("Concat", "x a"), "may differ only in axis 1"),
    ],
)
def test_a_faulty_net_names_its_fault(text, words):
    with pytest.raises(ValueError, match=words):
        build(X, text)


def test_a_students_layer_runs_on_both_sides_and_is_checked(mode, monkeypatch):
    monkeypatch.setattr(registry, "_REGISTRY", dict(registry._REGISTRY))

    @register_layer("Square")
    class Square(Layer):
        factor = 2

        def forward(self, bottom, top):
            self.side.mutable_data(top[0])[...] = self.side.data(bottom[0]) ** 2

        def backward(self, top, propagate_down, bottom):
            side = self.side
            side.mutable_diff(bottom[0])[...] = self.factor * side.data(bottom[0]) * side.diff(top[0])

    net = randomise(build("force_backward: true", X, layer("Square"), dtype=np.float64))
    assert check_gradients(net) < 1e-4
    Square.factor = 1
    with pytest.raises(AssertionError, match="gradient of x at"):
        check_gradients(net)


def test_outputs_are_copies_and_a_pass_can_be_partial(mode):
    net = randomise(build(TWO_LAYERS))
    first = net.forward(["a"])
    second = net.forward(x=np.zeros((2, 3, 4, 4)), end="a")
    assert list(second) == ["a"] and not np.allclose(first["a"], second["a"])
    assert_allclose(net.forward(start="b", a=first["a"])["b"], first["b"], rtol=1e-5)


def test_bad_arguments_change_nothing():
    net = build(TWO_LAYERS)
    with pytest.raises(ValueError, match=r"\(2, 4, 4, 3\).*\(2, 3, 4, 4\).*transpose"):
        net.forward(x=np.ones((2, 4, 4, 3)))
    with pytest.raises(ValueError, match=r"reshape\(5, 3, 4, 4\)"):
        net.forward(x=np.ones((5, 3, 4, 4)))
    with pytest.raises(ValueError, match=r"inputs are \['x'\]"):
        net.forward(data=1)
    with pytest.raises(KeyError, match="no layer 'c'"):
        net.forward(x=np.ones((2, 3, 4, 4)), end="c")
    with pytest.raises(ValueError, match="force_backward"):
        net.backward(b=np.ones((2, 3)))
    assert not net.blobs["x"].data.any()


def test_reshape_keeps_the_loss_weight(mode):
    net = build(inputs(x=(1, 2)), layer("ReLU", options="loss_weight: 0.5"))
    net.blobs["x"].reshape(10, 2)
    net.forward(x=np.ones((10, 2)))
    assert net.loss == 10


def test_frozen_and_cut_off_layers_get_no_gradient(mode):
    frozen, cut = "param { lr_mult: 0 } param { lr_mult: 0 }", "propagate_down: false"
    parts = (
        dense("x", "a"),
        dense("a", "b", options=cut),
        dense("b", "c", options=frozen),
        dense("c", "unused"),
    )
    net = randomise(build(X, *parts, dense("c", "loss", options="loss_weight: 1")))
    net.forward_backward()
    assert [name for name, blobs in net.params.items() if blobs[0].asum_diff()] == ["b", "loss"]


def test_save_and_load(tmp_path, mode):
    net = randomise(build(TWO_LAYERS))
    net.save(tmp_path / "w.caffemodel")
    (tmp_path / "net.prototxt").write_text(TWO_LAYERS, encoding="utf-8")
    for other in (
        Net(tmp_path / "net.prototxt", TEST, tmp_path / "w.caffemodel"),
        Net(str(tmp_path / "net.prototxt"), str(tmp_path / "w.caffemodel"), TEST),
        Net(caffeviz.load(tmp_path / "w.caffemodel")),
    ):
        assert_array_equal(other.forward(x=net.blobs["x"].data)["b"], net.forward()["b"])


def test_a_weight_mismatch_names_both_shapes_and_changes_nothing():
    net = build(TWO_LAYERS)
    before = net.params["a"][0].data.copy()
    with pytest.raises(ValueError, match=r"layer 'b'.*\(3, 3\).*\(7, 3\)"):
        net.copy_from(build(X, dense("x", "a"), dense("a", "b", 7)).to_proto())
    with pytest.raises(ValueError, match=r"no layer name matches.*a, b.*other"):
        net.copy_from(build(X, dense("x", "other")).to_proto())
    assert_array_equal(net.params["a"][0].data, before)


def test_a_dropped_net_is_freed_without_the_garbage_collector(mode):
    gc.disable()
    try:
        net = build(
            "force_backward: true", X, layer("BatchNorm"), dense("y", "a"), dense("y", "b"), phase=TRAIN
        )
        net.forward_backward()
        blobs = [*net.blobs.values(), *net.params["a"], *net.layers[0].context.buffers.values()]
        watched = [weakref.ref(blob) for blob in blobs]
        del net, blobs
        assert not any(ref() is not None for ref in watched)
    finally:
        gc.enable()


def test_repr():
    assert repr(build("name: 'two'", TWO_LAYERS)) == "<Net 'two', TEST: 3 layers, 159 parameters>"


def test_feeding_the_same_input_again_is_no_finding():
    caffeviz.set_mode_gpu()
    net = build(TWO_LAYERS)
    with record() as trace:
        for _ in range(4):
            net.forward(x=np.ones((2, 3, 4, 4)))
    assert not trace.findings()


def test_layers_of_one_name_keep_their_own_weights(tmp_path):
    parts = (
        X,
        layer("ReLU", "x", "x", name="fc"),
        dense("x", "a", 48, name="fc"),
        dense("a", "b", 48, name="fc"),
    )
    net = randomise(build(*parts))
    net.save(tmp_path / "net.caffemodel")
    loaded, sharing = build(*parts, weights=tmp_path / "net.caffemodel"), build(*parts)
    sharing.share_with(net)
    for other in loaded, sharing:
        for (ours, _), (theirs, _) in zip(net.learnable, other.learnable, strict=True):
            assert_array_equal(theirs.cpu_data(), ours.cpu_data())


def test_the_first_argument_of_a_pass_names_blobs():
    net = build(X, dense("x", "hidden"), dense("hidden", "b"), images_per_gemm=np.int64(2))
    assert list(net.forward("hidden")) == ["b", "hidden"]
    assert list(net.backward(diffs="hidden")) == ["x", "hidden"]
    with pytest.raises(TypeError, match=r"forward\(data=images\)"):
        net.forward(np.ones((2, 3, 4, 4)))


def test_weights_reshaped_too_small_are_refused_for_one_row_too():
    net = build(inputs(x=(1, 8)), dense("x", "y"))
    net.params["y"][0].reshape(2, 2)
    with pytest.raises(ValueError, match="layer 'y'"):
        net.forward()


def test_a_layer_appended_to_a_model_overrides_its_namesake():
    first, second = (randomise(build(TWO_LAYERS), seed) for seed in (1, 2))
    model = first.to_proto()
    model.layer.append(second.to_proto().layer[-1])
    net = build(TWO_LAYERS, weights=model)
    assert_array_equal(net.params["a"][0].cpu_data(), first.params["a"][0].cpu_data())
    assert_array_equal(net.params["b"][0].cpu_data(), second.params["b"][0].cpu_data())
