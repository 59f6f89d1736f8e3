"""A pass that reads whole pages at once gives what reading each record gives."""

import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from caffeviz import io
from caffeviz.db import compute_image_mean, open_db
from caffeviz.io.batch import read_record
from tests.db.helpers import fill

pytest.importorskip("lmdb")


def records(count, seed=0):
    """Long keys spread a few hundred records over many groups of pages. Labels take 0 to 11 bytes."""
    dice = random.Random(seed)
    return {
        b"%04d" % i + b"k" * dice.randrange(400, 500): io.array_to_datum(
            np.frombuffer(dice.randbytes(12), np.uint8).reshape(3, 2, 2), dice.choice([None, 0, 7, 300, -1])
        )
        for i in range(count)
    }


@settings(max_examples=30)
@given(st.integers(1, 300), st.integers(1, 150), st.none() | st.integers(0, 299), st.integers(0, 9))
def test_batches_and_mean_agree_with_each_record(tmp_path_factory, count, size, odd, seed):
    stored = records(count, seed)
    if odd is not None:
        stored[sorted(stored)[odd % count]] = io.array_to_datum(np.full((3, 2, 2), 0.5), 1)
    path = fill(tmp_path_factory.mktemp("pass") / "db", stored)
    with open_db(path) as db:
        datums, images = zip(*map(read_record, db), strict=True)
        labels = [datum.label for datum in datums]
        expected = [(np.array(images[i : i + size]), labels[i : i + size]) for i in range(0, count, size)]
        np.testing.assert_equal(list(db.batches(size)), expected)
    np.testing.assert_allclose(compute_image_mean(path), np.mean(images, axis=0, dtype=float), rtol=1e-6)


def test_another_shape_far_into_a_pass_is_named(tmp_path):
    stored = records(300)
    for key in sorted(stored)[200:]:
        stored[key] = io.array_to_datum(np.zeros((1, 3, 4), np.uint8))
    path = fill(tmp_path / "db", stored)
    with pytest.raises(ValueError, match=r"'0200k+' has shape \(1, 3, 4\)"):
        compute_image_mean(path)
    with open_db(path) as db:
        assert [images.shape[1] for images, _ in db.batches(100)] == [3, 3, 1]


def test_a_pass_keeps_its_view_while_the_map_grows_and_ends_with_its_db(tmp_path):
    path = fill(tmp_path / "db", records(300))
    with open_db(path) as db:
        expected, batches, left = list(db.batches(7)), db.batches(7), db.batches(7)
        seen = [next(batches)]
        fill(path, records(300, seed=1) | {b"z": bytes(2**22)}, "write")
        np.testing.assert_equal([*seen, *batches], expected)
        next(left)
    with pytest.raises(ValueError, match="closed"):
        next(left)
