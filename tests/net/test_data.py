"""The Data layer and its transformations."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import caffeviz
from caffeviz import TEST, TRAIN, Net, io
from tests.net.helpers import build, data_layer, write_db

IMAGES = np.random.default_rng(0).integers(256, size=(5, 3, 6, 8), dtype=np.uint8)


@pytest.fixture
def source(tmp_path):
    return write_db(tmp_path / "db", IMAGES)


def mean_file(folder, mean):
    io.write_proto_to_binary_file(io.array_to_blobproto(mean), folder / "mean.binaryproto")
    return f'mean_file: "{(folder / "mean.binaryproto").as_posix()}"'


def test_batches_wrap_round(source):
    net = build(data_layer(source, 7, "scale: 0.5 mean_value: [1, 2, 3]", "prefetch: 9"))
    for order in [0, 1, 2, 3, 4, 0, 1], [2, 3, 4, 0, 1, 2, 3]:
        batch = net.forward()
        assert_array_equal(batch["label"], order)
        assert_array_equal(batch["data"], (IMAGES[order] - np.reshape([1, 2, 3], (3, 1, 1))) / 2)


def test_training_crops_the_mean_where_it_crops_the_image(tmp_path):
    source = write_db(tmp_path / "db", [IMAGES[0]] * 6)
    net = build(
        data_layer(source, 9, f"crop_size: 3 mirror: true {mean_file(tmp_path, IMAGES[:1])}"), phase=TRAIN
    )
    assert not net.forward()["data"].any()


def test_testing_crops_the_centre_of_image_and_mean(source, tmp_path):
    mean = IMAGES.mean(axis=0, keepdims=True)
    net = build(data_layer(source, 5, f"crop_size: 3 {mean_file(tmp_path, mean)}"), phase=TEST)
    assert_allclose(net.forward()["data"], (IMAGES - mean)[..., 1:4, 2:5], atol=1e-4)


def test_training_meets_every_crop_and_mirror_and_follows_the_seed(tmp_path):
    text = data_layer(write_db(tmp_path / "db", IMAGES[:1]), 200, "crop_size: 5 mirror: true")
    batches = []
    for _ in range(2):
        caffeviz.set_random_seed(1)
        batches.append(build(text, phase=TRAIN).forward()["data"].astype(np.uint8))
    assert_array_equal(*batches)
    crops = [
        IMAGES[0, :, i : i + 5, j : j + 5][..., ::flip]
        for i in range(2)
        for j in range(4)
        for flip in (1, -1)
    ]
    assert {image.tobytes() for image in batches[0]} == {crop.tobytes() for crop in crops}


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        ((6, 8, 3), "channel-last"),
        ((3, 12, 12), "another size"),
        ((1, 6, 8), "number of channels"),
        ((3, 4, 4), "size of the crop"),
        ((3, 8, 6), "swapped"),
    ],
)
def test_a_mean_that_does_not_fit_gives_both_shapes_and_the_likely_cause(shape, cause, source, tmp_path):
    with pytest.raises(ValueError, match=cause) as error:
        build(data_layer(source, 2, f"crop_size: 4 {mean_file(tmp_path, np.ones((1, *shape)))}"))
    assert str(shape) in str(error.value) and "(3, 6, 8)" in str(error.value)


@pytest.mark.parametrize(
    ("transform", "words"),
    [
        ("mean_value: [1, 2]", "given 2 times"),
        ("crop_size: 7", "crop_size 7"),
        ("mean_file: 'm' mean_value: 1", "not both"),
    ],
)
def test_bad_transforms(transform, words, source):
    with pytest.raises(ValueError, match=words):
        build(data_layer(source, 2, transform))


def test_images_of_several_sizes_need_a_crop_or_batches_of_one(tmp_path):
    source = write_db(tmp_path / "db", [IMAGES[0], IMAGES[1, :, :4]])
    batch = build(data_layer(source, 2, "crop_size: 4")).forward()["data"]
    assert_array_equal(batch, [IMAGES[0, :, 1:5, 2:6], IMAGES[1, :, :4, 2:6]])
    net = build(data_layer(source, 1))
    assert [net.forward()["data"].shape[2] for _ in range(3)] == [6, 4, 6]
    with pytest.raises(ValueError, match=r"\(3, 4, 8\).*\(3, 6, 8\)"):
        build(data_layer(source, 2)).forward()


def test_sizes_may_not_change_where_a_batch_wraps_round(tmp_path):
    net = build(data_layer(write_db(tmp_path / "db", [IMAGES[0], IMAGES[1], IMAGES[2, :1]]), 2))
    net.forward()
    with pytest.raises(ValueError, match=r"\(1, 6, 8\) and \(3, 6, 8\)"):
        net.forward()


def test_encoded_images_can_be_forced_to_grey(tmp_path):
    cv2 = pytest.importorskip("cv2")
    png = cv2.imencode(".png", IMAGES[0].transpose(1, 2, 0))[1].tobytes()
    source = write_db(tmp_path / "db", [caffeviz.proto.Datum(data=png, encoded=True)])
    assert_array_equal(build(data_layer(source, 1)).forward()["data"], IMAGES[:1])
    assert build(data_layer(source, 1, "force_gray: true")).forward()["data"].shape == (1, 1, 6, 8)


def test_a_relative_path_is_sought_in_the_working_folder_then_beside_the_prototxt(tmp_path, monkeypatch):
    (tmp_path / "model").mkdir()
    prototxt = tmp_path / "model/net.prototxt"
    prototxt.write_text(data_layer("db", 1), encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(FileNotFoundError, match=r"looked for .*db and .*model.db"):
        Net(prototxt)
    for folder, image in ("model", IMAGES[0]), (".", IMAGES[1]):
        write_db(tmp_path / folder / "db", [image])
        assert_array_equal(Net(prototxt).forward()["data"][0], image)


def test_an_empty_database_is_refused(tmp_path):
    with pytest.raises(ValueError, match="empty"):
        build(data_layer(write_db(tmp_path / "db", [])))


def test_options_that_caffe_ignores_are_ignored(source, caplog):
    options = "rand_skip: 3 scale: 0.5 force_encoded_color: true"
    net = build(data_layer(source, 5, "force_color: true force_gray: true", options))
    assert_array_equal(net.forward()["data"], IMAGES)
    assert "scale has no effect in data_param" in caplog.text


@pytest.mark.parametrize("phase", [TRAIN, TEST])
@pytest.mark.parametrize("crop", [0, 4])
def test_large_images_are_transformed_one_by_one_to_the_same_batch(
    phase, crop, source, tmp_path, monkeypatch
):
    text = data_layer(
        source, 12, f"crop_size: {crop} mirror: true scale: 2 {mean_file(tmp_path, IMAGES[:1])}"
    )
    together = build(text, phase=phase).forward()
    caffeviz.reset()
    monkeypatch.setattr("caffeviz.net.transformer.ONE_BY_ONE", 1)
    monkeypatch.setattr("caffeviz.net.layers.data.READ_VALUES", 300)
    np.testing.assert_equal(build(text, phase=phase).forward(), together)
