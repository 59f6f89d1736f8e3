"""Shapes worked out from a prototxt alone."""

import pytest

from caffeviz import TRAIN, Net, io, record
from caffeviz.net import outline
from caffeviz.proto import NetParameter
from tests.net.cases import FORWARD_ONLY, NETS, UNFORCED, conv, one, pool
from tests.net.helpers import build, data_layer, dense, inputs, layer, parse

X = inputs(x=(1, 2, 8, 8))


def shapes(text):
    param, skipped = io.parse_text(text, NetParameter, skip_unknown=True)
    layers = outline(param, skipped=skipped)
    assert not any(entry.problem for entry in layers)
    return [entry.top_shapes[0] for entry in layers]


def test_outline_needs_no_data_and_passes_over_what_cannot_run():
    convolution = layer("Convolution", "data", "c", "convolution_param { num_output: 6 kernel_size: 3 }")
    text = (
        data_layer("nowhere", 8)
        + convolution
        + layer("Mish", "c", "c")
        + dense("c", "ip")
        + layer("Interp", "c", "t")
    )
    with record() as trace:
        layers = outline(parse(text + layer("ReLU", "t", "r")))
    assert not trace.events
    assert [(entry.type, entry.top_shapes[0], bool(entry.problem)) for entry in layers] == [
        ("Data", (8, None, None, None), False),
        ("Convolution", (8, 6, None, None), False),
        ("Mish", (8, 6, None, None), True),
        ("Split", (8, 6, None, None), False),
        ("InnerProduct", (8, 3), False),
        ("Interp", None, True),
        ("ReLU", None, False),
    ]


def test_each_layers_outline_is_what_it_builds():
    for name, text in (NETS | UNFORCED | FORWARD_ONLY).items():
        if not name.startswith(("hdf5", "images", "infogain file", "filter")):
            drawn, built = outline(parse(text), TRAIN), build(text, phase=TRAIN).outline()
            assert [(a.top_shapes, a.param_shapes, a.problem) for a in drawn] == [
                (b.top_shapes, b.param_shapes, "") for b in built
            ]


def test_what_hangs_on_data_is_unknown_and_the_rest_is_known():
    assert shapes(FORWARD_ONLY["images"]) == [(2, 3, 5, 7)]
    assert shapes(FORWARD_ONLY["images in grey"]) == [(1, 1, None, None)]
    assert shapes(UNFORCED["filter"])[2:] == [(None, 2)] * 2
    assert shapes(FORWARD_ONLY["hdf5"] + dense("data", "y")) == [None, (4, 3)]
    assert (
        shapes(FORWARD_ONLY["hdf5"] + pool("kernel_size: 2").replace('"x"', '"data"'))
        == [(4, None, None, None)] * 2
    )
    assert shapes(layer("Input", "", "x") + dense("x", "y")) == [None, None]


@pytest.mark.parametrize(("value", "size"), [("false", 4), ("true", 5)])
def test_a_forks_ceil_mode_is_honoured(value, size, tmp_path):
    text = X + pool(f"kernel_size: 3 stride: 2 pad: 1 ceil_mode: {value}")
    (tmp_path / "net.prototxt").write_text(text, encoding="utf-8")
    assert shapes(text)[1] == Net(tmp_path / "net.prototxt").blobs["y"].shape == (1, 2, size, size)


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        (pool("kernel_size: 2 torch_pooling: true"), None),
        (pool("kernel_size: 2 pool: L2"), None),
        (conv("kernel_size: 3 hole: 2"), None),
        (one("Flatten", "flatten", "", more="transpose_param {}"), None),
        (conv("kernel_size: 3 engine: MKL2017 weight_filler { diag_val: 1 }"), (1, 4, 6, 6)),
        (one("ReLU", "relu", "relu6: true"), (1, 2, 8, 8)),
    ],
)
def test_a_shape_that_may_hang_on_a_skipped_field_is_unknown(text, shape):
    assert shapes(X + text + layer("TanH", "y", "z")) == [(1, 2, 8, 8), shape, shape]


def test_skipped_fields_of_inputs_and_of_binary_files_count_too():
    assert shapes('input: "x" input_shape { dim: 3 dimm: 4 }' + layer("TanH")) == [None, None]
    assert shapes(data_layer("db", 2, "crop_size: 5 resize_param { height: 9 }")) == [None]
    param = parse(X + pool("kernel_size: 2"))
    param.layer[1].pooling_param.MergeFromString(b"\xf8\x01\x01")  # Field 31 is 1.
    assert outline(param)[1].top_shapes == (None,)
