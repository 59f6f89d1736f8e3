"""Random nets of every layer that has a translation, run at other sizes than the export has seen."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from caffeviz.net import layer_types
from tests.net.cases import one
from tests.net.helpers import inputs, layer
from tests.net.ssd_cases import VARIANCES
from tests.onnx.helpers import HAS_OPENCV_5, deployed, in_onnxruntime, in_opencv, inputs_of

pick = lambda *values: st.sampled_from(values)  # noqa: E731
flag, axis, factor = pick("true", "false"), st.integers(-3, 3), pick(1, -0.5, 2)


def block(kind, name, bottoms="x", tops="y", **fields):
    """A layer whose options are drawn. One that is None is left out."""

    def write(options):
        text = " ".join(f"{field}: {value}" for field, value in options.items() if value is not None)
        return one(kind, name, text, bottoms, tops)

    return st.fixed_dictionaries(fields).map(write)


def pairs(low, high):
    return st.lists(st.integers(low, high), min_size=2, max_size=2)


def sliding(kind):
    geometry = {
        "kernel_size": pairs(1, 4),
        "stride": pairs(1, 3),
        "pad": pairs(0, 2),
        "dilation": pairs(1, 2),
    }
    return block(kind, "convolution", num_output=pick(4, 8), group=pick(1, 2, 4), bias_term=flag, **geometry)


@st.composite
def pooling(draw):
    method, fields = draw(pick("MAX", "AVE", "STOCHASTIC")), {}
    for side in "hw":
        kernel = draw(st.integers(1, 5))
        pad = 0 if method == "STOCHASTIC" else draw(st.integers(0, kernel - 1))
        fields |= {f"kernel_{side}": kernel, f"stride_{side}": draw(st.integers(1, 4)), f"pad_{side}": pad}
    if not draw(st.integers(0, 7)):
        fields = {"global_pooling": "true"}
    options = {name: st.just(value) for name, value in fields.items()}
    tops = draw(pick("y", "y mask")) if method == "MAX" else "y"
    text = draw(
        block("Pooling", "pooling", "s", tops, pool=pick(method), round_mode=pick("CEIL", "FLOOR"), **options)
    )
    return layer("Sigmoid" if method == "STOCHASTIC" else "Dropout", "x", "s") + text


def after(first, strategy):
    return strategy.map(lambda text: first + text)


POSITIVE = layer("Sigmoid", "x", "s")
HALVES = layer("Slice", "x", "s t")
BITS = one("Reduction", "reduction", "axis: 1", "x", "r") + one(
    "Threshold", "threshold", "threshold: 0.1", "r", "s"
)
HEADS = "".join(
    one("Convolution", "convolution", f"num_output: {count} kernel_size: 1", "x", top).replace(
        'convolution"', f'{top}"'
    )
    + layer(squash, top, top, name=f"{top} squashed")
    for top, count, squash in (("s", 12, "TanH"), ("t", 9, "Sigmoid"))
) + one("PriorBox", "prior_box", f"min_size: 3 aspect_ratio: 2 {VARIANCES}", "x x", "p")

LAYERS = {
    **{kind: st.just(layer(kind)) for kind in ("AbsVal", "BNLL", "Sigmoid", "TanH", "Dropout")},
    **{kind: sliding(kind) for kind in ("Convolution", "Deconvolution", "Im2col")},
    "Pooling": pooling(),
    "SPP": after(POSITIVE, block("SPP", "spp", "s", pyramid_height=pick(1, 2, 3), pool=pick("MAX", "AVE"))),
    "ReLU": block("ReLU", "relu", negative_slope=pick(0, 0.1, -2)),
    "PReLU": block("PReLU", "prelu", channel_shared=flag),
    "ELU": block("ELU", "elu", alpha=factor),
    "Swish": block("Swish", "swish", beta=factor),
    "Clip": block("Clip", "clip", min=pick(-1, 0), max=pick(0.5, 6)),
    "Threshold": block("Threshold", "threshold", threshold=factor),
    "Power": after(
        POSITIVE, block("Power", "power", "s", power=factor, scale=pick(1, 3), shift=pick(0.5, 1))
    ),
    "Exp": after(POSITIVE, block("Exp", "exp", "s", base=pick(-1, 2), scale=factor, shift=pick(0, 1))),
    "Log": after(POSITIVE, block("Log", "log", "s", base=pick(-1, 10), scale=pick(1, 3), shift=pick(0.5, 1))),
    "Softmax": block("Softmax", "softmax", axis=axis),
    "Eltwise": after(
        HALVES,
        block("Eltwise", "eltwise", "s t s", operation=pick("PROD", "MAX"))
        | block("Eltwise", "eltwise", "s t", coeff=st.lists(factor, min_size=2, max_size=2)),
    ),
    "Scale": block("Scale", "scale", axis=axis, num_axes=pick(0, 1, -1), bias_term=flag)
    | after(BITS, block("Scale", "scale", "x r", axis=pick(0), bias_term=flag)),
    "Bias": block("Bias", "bias", axis=axis, num_axes=pick(0, 1, -1))
    | after(POSITIVE, block("Bias", "bias", "x s", axis=pick(0))),
    "BatchNorm": block("BatchNorm", "batch_norm", use_global_stats=flag, eps=pick(1e-3, 0.5)),
    "MVN": block("MVN", "mvn", across_channels=flag, normalize_variance=flag, eps=pick(0.1)),
    "LRN": block(
        "LRN",
        "lrn",
        local_size=pick(1, 3, 5),
        alpha=pick(0, 0.3),
        beta=pick(0.75, 0.4),
        k=pick(1, 2),
        norm_region=pick("ACROSS_CHANNELS", "WITHIN_CHANNEL"),
    ),
    "Reduction": block(
        "Reduction", "reduction", axis=axis, coeff=factor, operation=pick("SUM", "ASUM", "SUMSQ", "MEAN")
    ),
    "InnerProduct": block(
        "InnerProduct", "inner_product", num_output=pick(1, 5), axis=axis, transpose=flag, bias_term=flag
    ),
    "Embed": after(BITS, block("Embed", "embed", "s", input_dim=pick(2), num_output=pick(3), bias_term=flag)),
    "Parameter": st.just(one("Parameter", "parameter", "shape { dim: 4 }", "", "s") + layer("Bias", "x s")),
    "DummyData": st.just(
        one("DummyData", "dummy_data", "shape { dim: 4 } data_filler { value: 3 }", "", "s")
        + layer("Scale", "x s")
    ),
    "Split": st.just(layer("Split", "x", "y z", name="x_split")),
    "Silence": st.just(layer("Slice", "x", "y t") + layer("Silence", "t", "")),
    "Flatten": block("Flatten", "flatten", axis=pick(0, 1, 2), end_axis=pick(2, -1)),
    "Reshape": block(
        "Reshape",
        "reshape",
        shape=pick("{ dim: -1 }", "{ dim: [0, -1] }", "{ dim: [2, -1] }", "{ dim: [1, 0, -1] }"),
        axis=axis,
        num_axes=pick(1, 2, -1),
    ),
    "Concat": after(POSITIVE, block("Concat", "concat", "x s x", axis=axis)),
    "Slice": block("Slice", "slice", "x", "y z", axis=axis, slice_point=pick(None, 1, 2)),
    "Crop": after(
        one("Pooling", "pooling", "kernel_size: 3", "x", "s"),
        block("Crop", "crop", "x s", axis=pick(2, -1), offset=pick(None, 1, [2, 1])),
    ),
    "Tile": block("Tile", "tile", axis=axis, tiles=pick(1, 3)),
    "BatchReindex": st.just(
        BITS + one("Tile", "tile", "axis: 0 tiles: 2", "x", "t") + layer("BatchReindex", "t s")
    ),
    "Filter": st.just(BITS + layer("Filter", "x s")),
    "ArgMax": block("ArgMax", "argmax", axis=st.none() | axis, top_k=pick(1, 2), out_max_val=flag),
    "Permute": block("Permute", "permute", order=st.permutations(range(4)) | pick([1], [0, 2])),
    "Normalize": block("Normalize", "norm", across_spatial=flag, channel_shared=flag, eps=pick(1e-3)),
    "PriorBox": after(
        one("Pooling", "pooling", "kernel_size: 2 stride: 2", "x", "s"),
        block(
            "PriorBox",
            "prior_box",
            "s x",
            min_size=pick([2, 3]),
            max_size=pick(None, [4, 5]),
            aspect_ratio=pick(None, [2, 3]),
            variance=pick(None, [1, 2, 3, 4]),
            step=pick(None, 3),
            offset=pick(0, 0.5),
            flip=flag,
            clip=flag,
        ),
    ),
    "DetectionOutput": after(
        HEADS,
        block(
            "DetectionOutput",
            "detection_output",
            "s t p",
            num_classes=pick(3),
            background_label_id=pick(-1, 0, 1),
            code_type=pick("CORNER", "CENTER_SIZE", "CORNER_SIZE"),
            keep_top_k=pick(-1, 5, 500),
            confidence_threshold=pick(None, 0.6),
            nms_param=pick("{ top_k: 9 }", "{ nms_threshold: 0.62 }"),
            variance_encoded_in_target=flag,
            clip=flag,
        ),
    ),
}
# What comes first keeps 4 axes, and gives runtimes something to merge. The input has 4 channels.
STEMS = st.lists(pick("Convolution", "ReLU", "PReLU", "BatchNorm", "Scale", "Dropout", "Tile"), max_size=2)
SHAPES = st.tuples(st.integers(1, 3), st.just(4), st.integers(3, 12), st.integers(3, 12))


def chained(texts):
    """Each text reads x and writes y. Its names get its number, and its x is the y before."""
    for i, text in enumerate(texts):
        yield text.replace('"x"', f'"y{i - 1}"').replace('"y"', f'"y{i}"').replace('name: "', f'name: "{i}')


def check_a_random_net(kind, data, path):
    stems = [
        data.draw(LAYERS[stem].filter(lambda text: text.count("layer") == 1)) for stem in data.draw(STEMS)
    ]
    text = "".join(chained([*stems, data.draw(LAYERS[kind])])).replace('"y-1"', '"x"')
    try:
        net = deployed(inputs(x=data.draw(SHAPES)), text)
    except ValueError:  # The options do not fit the shape.
        assume(False)
    assume(all(blob.count() for blob in net.blobs.values()))
    dims = net.export_onnx(path).inputs["x"]

    shape = [
        n if isinstance(n, int) else n_ for n, n_ in zip(dims, data.draw(SHAPES.map(grown)), strict=True)
    ]
    net.blobs["x"].reshape(shape)
    net.blobs["x"].data = np.random.default_rng(1).normal(size=shape)
    try:
        ours = net.forward()
    except ValueError:
        return
    theirs = in_onnxruntime(path, inputs_of(net))
    assert set(theirs) == set(ours)
    pairs = [(theirs[name], values) for name, values in ours.items()]
    if HAS_OPENCV_5:  # It gives None for an empty blob, and one axis for none.
        shaped = {name: values for name, values in ours.items() if values.size and values.ndim}
        pairs += [(in_opencv(path, inputs_of(net), name), values) for name, values in shaped.items()]
    for found, expected in pairs:
        if kind == "DetectionOutput":  # Rounding may tip a tie between boxes, but not change the best score.
            found, expected = (rows[..., 0, :3:2] for rows in (found, expected))
        assert_allclose(found, expected, atol=1e-4 * max(1, abs(expected).max(initial=0)), strict=True)


def grown(shape):
    return (*shape[:2], shape[2] + 9, shape[3] + 9)


@pytest.mark.parametrize("kind", LAYERS)
def test_a_random_net_gives_our_results_at_another_size(kind, path):
    examples = {"Pooling": 40, "Convolution": 10, "Deconvolution": 10}.get(kind, 3)

    @settings(max_examples=examples)
    @given(st.data())
    def check(data):
        check_a_random_net(kind, data, path)

    check()


def test_every_type_is_drawn_or_belongs_to_training():
    from caffeviz.net.layer import layer_class
    from caffeviz.onnx.layers import TRANSLATIONS

    assert set(LAYERS) == set(TRANSLATIONS)
    ours = {kind for kind in layer_types() if layer_class(kind).__module__.startswith("caffeviz.net")}
    others = {kind for kind in ours - set(LAYERS) if not kind.endswith(("Data", "Loss"))}
    assert others == {"Input", "Accuracy", "Python"}
