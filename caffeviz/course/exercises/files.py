"""Lesson 07, protobuf, and lesson 08, from image to batch."""

import contextlib
import copy
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import caffeviz
from caffeviz.course.checking import exercise
from caffeviz.course.trial import Trial
from caffeviz.syncedmem import HEAD_AT_GPU, SYNCED, UNINITIALIZED


@contextlib.contextmanager
def _new_path(name: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        yield Path(folder, name)


def _pixels(trial: Trial, *shape: int) -> np.ndarray:
    pixels = trial.rng.integers(0, 256, shape, dtype=np.uint8)
    pixels.flags.writeable = False
    return pixels


@exercise
def varint(trial: Trial) -> None:
    """Take seven bits at a time from the low end. Zero still needs one byte."""
    number = trial.choose(300, 0, 127, 128, *(int(trial.rng.integers(2**bits)) for bits in (7, 14, 21, 31)))
    trial.expect(trial.run(number), caffeviz.proto.Datum(channels=number).SerializeToString()[1:])


@exercise
def read_floats(trial: Trial) -> None:
    """After the tag comes a length in bytes, as a varint: two bytes long from 32 values on."""
    values = trial.array(*trial.sizes(1, *trial.choose((2, 9), (32, 200))))
    result = trial.run(caffeviz.io.array_to_blobproto(values).SerializeToString())
    what = f"The length, {values.nbytes}, is a varint of {'one byte' if len(values) < 32 else 'two bytes'}. The result"
    trial.expect(result, values, what)


@exercise
def count_parameters(trial: Trial) -> None:
    """A layer has any number of blobs: none, weights alone, or weights and a bias."""
    model, total, biases = caffeviz.proto.NetParameter(), 0, 0
    for number, blobs in enumerate(trial.rng.permutation([0, 1, 2, 2])):
        layer = model.layer.add(name=f"layer{number}")
        for axes in (4, 1)[:blobs]:
            values = trial.array(*trial.sizes(axes))
            layer.blobs.append(caffeviz.io.array_to_blobproto(values))
            total += values.size
            biases += values.size if axes == 1 else 0
    trial.expect(trial.run(model), total, mistakes={"The biases are missing.": total - biases})


@exercise
def save_weights(trial: Trial) -> None:
    """to_proto() reads through a const accessor. The way through weights.data does not."""
    values = trial.array(*trial.sizes(2))
    weights = trial.blob("weights", values, trial.choose(HEAD_AT_GPU, SYNCED))
    with _new_path("weights.binaryproto") as path:
        trial.run(weights, path)
        try:
            trial.expect(caffeviz.load(path).cpu_data(), values, "The file's blob")
        except (OSError, ValueError) as error:
            trial.fail(f"The file cannot be read: {error}")
    trial.expect_head(weights, SYNCED, HEAD_AT_GPU)
    trial.expect_transfers(at_most=1)


@exercise
def with_outputs(trial: Trial) -> None:
    """Messages are mutable, so copy first. The last InnerProduct layer need not be the last layer."""
    net, (classes, *widths) = caffeviz.proto.NetParameter(), trial.sizes(4, 2, 500)
    for number, width in enumerate(widths[: trial.choose(2, 3)]):
        last = net.layer.add(name=f"ip{number}", type="InnerProduct")
        last.inner_product_param.num_output = width
    net.layer.add(name="prob", type="Softmax")
    given, before = copy.deepcopy(net), copy.deepcopy(net)
    last.inner_product_param.num_output = classes
    result = trial.run(given, classes)
    trial.require(isinstance(result, type(net)), "The result should be a NetParameter.")
    trial.require(given == before, "The original message was changed.")
    found, wanted = ([layer.inner_product_param.num_output for layer in each.layer] for each in (result, net))
    trial.expect(found, tuple(wanted), "The list of each layer's num_output")
    trial.require(result == net, "Something other than that num_output has changed.")


@exercise
def to_planes(trial: Trial) -> None:
    """Two things change: the order of the axes, and the order of the colours. reshape does neither."""
    rgb = _pixels(trial, *trial.sizes(2, 4, 8), 3)
    planes = np.stack([rgb[:, :, colour] for colour in (2, 1, 0)])
    mistakes = {
        "The colours are still in RGB order.": planes[::-1],
        "That is a reshape.": rgb.reshape(planes.shape),
    }
    trial.expect(trial.run(rgb), planes, mistakes=mistakes)


@exercise
def transform(trial: Trial) -> None:
    """Leave uint8 before you subtract, subtract before you scale, and give each plane its own mean."""
    planes, mean = _pixels(trial, 3, *trial.sizes(2, 3, 6)), _pixels(trial, 3)
    scale = 1 / trial.choose(256, 64, 2)
    datum = caffeviz.io.array_to_datum(planes)
    wanted = np.stack([(plane - float(level)) * scale for plane, level in zip(planes, mean, strict=True)])
    mistakes = {
        "The scale came before the mean.": planes * scale - mean[:, None, None],
        "uint8 wrapped round below zero.": (planes - mean[:, None, None]) * scale,
    }
    trial.expect(trial.run(datum, mean, scale), wanted, mistakes=mistakes)


@exercise(trials=4)
def write_database(trial: Trial) -> None:
    """Keys are sorted as text, so 10 comes before 2 unless they are padded. And is the transaction committed?"""
    (count,) = trial.sizes(1, *trial.choose((11, 30), (101, 130)))
    images, labels = _pixels(trial, count, 1, 3, 4), trial.rng.integers(0, 10, count)
    with _new_path("answer_lmdb") as path:
        trial.run(path, images, labels)
        try:
            with caffeviz.open_db(path) as db:
                trial.expect(len(db), count, "The number of records")
                found = next(db.batches(count))
        except (OSError, ValueError) as error:
            trial.fail(f"The database cannot be read: {error}")
    complete = sorted(found[0].tolist()) == sorted(images.tolist())
    shuffled = {"The records are all there, in another order.": found[0]} if complete else {}
    trial.expect(found[0], images, "The batch of all images", shuffled)
    trial.expect(found[1], labels, "The batch of all labels")


@exercise(trials=4)
def next_batch(trial: Trial) -> None:
    """Fill the whole batch on the host, and upload it once. Go back to the first record after the last."""
    size, count = trial.sizes(1, 3, 5)[0], 7
    images, labels = _pixels(trial, count, 1, 2, 3), trial.rng.permutation(count)
    data = trial.blob("data", images[:size], UNINITIALIZED)
    with _new_path("sample_lmdb") as path, caffeviz.open_db(path, "new") as db:
        with db.new_transaction() as transaction:
            for i in range(count):
                transaction.put(str(i), caffeviz.io.array_to_datum(images[i], labels[i]))
        cursor = db.new_cursor()
        for start in range(0, 3 * size, size):
            chosen = np.arange(start, start + size) % count
            result = trial.run(cursor, data)
            again = {"These are the first images again: the cursor should go on.": images[:size]}
            trial.expect_blob(data, images[chosen], mistakes=again)
            trial.expect(result, labels[chosen], "The list of labels")
            trial.expect_head(data, SYNCED)
            trial.expect_transfers(at_most=1)
