import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import caffeviz
from caffeviz import TEST, Net, io, record
from caffeviz.net import outline
from caffeviz.proto import BlobProto
from tests.net.cases import ONE, one
from tests.net.helpers import build, dense, inputs, parse, randomise
from tests.net.ssd_cases import NETS, RECORDED, detector, priors, seeded


@pytest.mark.parametrize("name", NETS)
def test_results_and_drawn_shapes_are_opencv_4s(name, mode):
    with np.load(RECORDED) as recorded:
        expected = recorded[name]
    assert outline(parse(NETS[name]))[-1].top_shapes == (expected.shape,)
    net = seeded(name)
    for _ in range(2):
        found = net.forward()["y"]
        if "ties" in name:  # OpenCV gives equal scores in any order.
            found, expected = (y[0, 0, np.lexsort(y[0, 0].T[3:1:-1])][None, None] for y in (found, expected))
        assert_allclose(found, expected, atol=2e-6, strict=True)


def test_prior_boxes_follow_the_images_size(mode):
    net = build(priors("min_size: 10 clip: false", cells=(1, 1)))
    assert_allclose(net.forward()["y"][0, 0], [0.4, 1 / 3, 0.6, 2 / 3], rtol=1e-6)
    net.blobs["image"].reshape(1, 1, 20, 100)
    assert_allclose(net.forward()["y"][0], [[0.45, 0.25, 0.55, 0.75], [0.1] * 4], rtol=1e-6)


def test_options_that_opencv_lacks():
    options = "num_classes: 2 code_type: CORNER_SIZE nms_param { nms_threshold: 0.5 }"
    net = build(
        inputs(o=(1, 8), s=(1, 4), p=(1, 2, 8)), one("DetectionOutput", "detection_output", options, "o s p")
    )
    boxes = [[0, 0, 0.5, 0.25, 0.5, 0.5, 1, 1], [0.5] * 8]
    found = net.forward(o=[[1, 1, 2, 2, 0, 0, 0, 0]], s=[[0, 0.25, 0, 0.75]], p=[boxes])["y"]
    assert found.tolist() == [[[[0, 1, 0.75, 0.5, 0.5, 1, 1], [0, 1, 0.25, 0.25, 0.125, 1, 0.5]]]]


def test_a_steady_pass_on_the_device_fetches_only_the_decoded_boxes():
    caffeviz.set_mode_gpu()
    net = seeded("detect")
    net.forward()
    with record() as trace:
        net.forward()
    assert [(c.direction, c.nbytes) for c in trace.copies if c.direction != "d2d"] == [("d2h", 60 * 4 * 4)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (ONE + one("Permute", "permute", "order: [0, 0]"), "each axis"),
        (ONE + one("Permute", "permute", "order: 4"), "each axis"),
        (priors(""), "needs a min_size"),
        (priors("min_size: 9 aspect_ratio: 0"), "positive"),
        (priors("min_size: 9 max_size: 9"), "a greater one"),
        (priors("min_size: 9 variance: [1, 2]"), "one positive variance or four"),
        (priors("min_size: 9 step_h: 2"), "both be positive"),
        (priors("min_size: 9 step_h: 2 step: 2"), "either step"),
        (detector(classes=1), "no class to detect"),
        (detector(keep_top_k=0), "keep_top_k"),
        (detector().replace("num_classes: 4", "num_classes: 5"), r"scores of shape \(1, 300\), not"),
    ],
    ids=range(11),
)
def test_bad_options_are_refused(text, cause):
    with pytest.raises(ValueError, match=cause):
        build(text)


@pytest.mark.parametrize(("kind", "dtype"), [("FLOAT16", "<f2"), ("FLOAT", "<f4"), ("DOUBLE", "<f8")])
def test_weights_that_are_stored_as_bytes_load(kind, dtype, tmp_path):
    text = inputs(x=(1, 100)) + dense("x", "y")
    model = randomise(build(text)).to_proto()
    stored = [io.blobproto_to_array(blob).astype(dtype) for blob in model.layer[1].blobs]
    for blob, values in zip(model.layer[1].blobs, stored, strict=True):
        blob.CopyFrom(BlobProto(shape=blob.shape, raw_data_type=kind, raw_data=values.tobytes()))
    io.write_proto_to_binary_file(model, tmp_path / "raw.caffemodel")
    net = Net(parse(text), TEST, tmp_path / "raw.caffemodel")
    for blob, values in zip(net.params["y"], stored, strict=True):
        assert_array_equal(blob.data, values)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\x50\x02\x62\x03abc", "3 bytes, which is no whole number of FLOAT16s"),
        (b"\x50\x02\x62\x02ab", "needs 2 values, but its raw_data has 1"),
        (b"\x50\x03\x62\x08abcdefgh", "of the type INT"),
        (b"\x7a\x7f" + b"x" * 127, r"only unknown fields \[15\]: "),
    ],
    ids=range(4),
)
def test_bytes_that_are_no_weights_get_a_short_refusal(content, cause):
    blob = BlobProto(shape={"dim": [2]})
    blob.MergeFromString(content)
    with pytest.raises(ValueError, match=cause):
        io.blobproto_to_array(blob)
