"""Files and databases: each loader, writer and command at its usual size and ten times that."""

import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import Row, Work, caffe_program, compare, fresh, measure, pycaffe, run
from caffeviz import Blob, io, load, proto
from caffeviz.course import samples
from caffeviz.db import open_db
from caffeviz.io import codec

LARGE = 4_000_000

PYCAFFE_BLOB = """
import json, sys, timeit
import caffe, numpy as np
from caffe.proto.caffe_pb2 import BlobProto
if sys.argv[1] == "to":
    array = np.random.rand(int(sys.argv[2])).astype("f")
    work = lambda: caffe.io.array_to_blobproto(array).SerializeToString()
else:
    content = open(sys.argv[3], "rb").read()
    work = lambda: caffe.io.blobproto_to_array(BlobProto.FromString(content))
print(json.dumps(timeit.repeat(work, number=1, repeat=3)))
"""

PYCAFFE_FIRST_PASS = """
import json, sys, time
import caffe
start = time.perf_counter()
net = caffe.Net(sys.argv[1], caffe.TRAIN)
for _ in range(int(sys.argv[2])):
    net._forward(0, 0)
print(json.dumps([time.perf_counter() - start]))
"""


def _alone(work: str, ours: Work) -> Row:
    return Row(work, measure(ours, rounds=5)[0])


def _command(work: str, tool: str, *arguments: object, output: Path, speedup: float | None = None) -> Row:
    """Our command beside Caffe's, both as whole processes, start-up included."""

    def start(*program: object) -> None:
        shutil.rmtree(output, ignore_errors=True)
        run(*program, *arguments, output)

    ours = partial(start, sys.executable, "-m", "caffeviz", tool.replace("_", "-"))
    if peer := caffe_program(tool):
        return compare(work, ours, f"Caffe's {tool}", partial(start, peer), speedup=speedup, rounds=3)
    return Row(work, measure(ours, rounds=3)[0], f"Caffe's {tool}")


def _to_bytes(count: int, path: Path) -> Row:
    blob = Blob(count)
    np.random.default_rng(0).random(dtype=np.float32, out=blob.mutable_cpu_data())
    ours = measure(lambda: blob.to_proto().SerializeToString())[0]
    io.write_proto_to_binary_file(blob.to_proto(), path)
    peer = pycaffe(PYCAFFE_BLOB, "to", count)
    return Row(f"{count:,} floats to proto bytes", ours, "pycaffe", peer, 25 if count >= LARGE else None)


def _from_bytes(count: int, path: Path) -> Row:
    content = path.read_bytes()
    ours = measure(lambda: Blob().from_proto(proto.BlobProto.FromString(content)))[0]
    peer = pycaffe(PYCAFFE_BLOB, "from", count, path)
    return Row(f"{count:,} floats from proto bytes", ours, "pycaffe", peer, 100 if count >= LARGE else None)


def _write_net(path: Path, layers: int) -> Row:
    """200 layers make a prototxt about as long as that of ResNet-50, and a model of 29 MB."""
    net, is_model = proto.NetParameter(), path.suffix == ".caffemodel"
    for i in range(layers):
        layer = net.layer.add(name=f"conv{i}", type="Convolution", bottom=[f"x{i}"], top=[f"x{i + 1}"])
        layer.convolution_param.num_output = 64
        layer.convolution_param.kernel_size.append(3)
        if is_model:
            layer.blobs.append(io.array_to_blobproto(np.ones((64, 64, 3, 3), np.float32)))
    write = io.write_proto_to_binary_file if is_model else io.write_proto_to_text_file
    return _alone(f"write a {path.suffix[1:]} of {layers:,} layers", partial(write, net, path))


def _write_database(path: Path, count: int) -> Row:
    images, labels = samples.fashion_arrays()
    start = time.perf_counter()
    with open_db(path, "new") as db, db.new_transaction() as transaction:
        for i in range(count):
            transaction.put(b"%08d" % i, io.array_to_datum(images[i % 2000], labels[i % 2000]))
            if i % 10_000 == 0:
                transaction.commit()
    return Row(f"write {count:,} MNIST-size Datums", [time.perf_counter() - start])


def _iterate(path: Path) -> None:
    with open_db(path) as db:
        for _ in db:
            pass


def _first_pass(path: Path) -> float:
    import lmdb  # noqa: F401  # Importing is not timed on either side.

    start = time.perf_counter()
    with open_db(path) as db:
        for _ in db.batches(64):
            pass
    return time.perf_counter() - start


def _batches_row(path: Path, count: int) -> Row:
    """Opening and one pass, each time in a new process."""
    net = path.with_name("data.prototxt")
    net.write_text(
        f'layer {{ type: "Data" top: "x" top: "y" data_param {{ source: "{path.as_posix()}" '
        "backend: LMDB batch_size: 64 } }",
        encoding="utf-8",
    )
    ours, peer = [], []
    for _ in range(5):
        ours.append(fresh(_first_pass, path))
        peer += pycaffe(PYCAFFE_FIRST_PASS, net, count // 64)
    work = f"open, and read {count:,} MNIST-size records as float batches of 64"
    return Row(work, ours, "Caffe's Data layer", peer, 2)


def _convert_row(folder: Path, count: int) -> Row:
    photo = io.read_image_to_cvmat(samples.photo_path())
    for i in range(100):  # 500 x 375, as is usual in ImageNet.
        (folder / f"{i}.jpg").write_bytes(codec.encode(photo[2 * i : 2 * i + 375, :500], "jpg"))
    listing = folder / "list.txt"
    listing.write_text("".join(f"{i % 100}.jpg {i % 1000}\n" for i in range(count)), encoding="utf-8")
    arguments = ["--resize_height=256", "--resize_width=256", f"{folder}/", listing]
    work = f"convert-imageset, {count:,} JPEGs resized to 256 x 256"
    return _command(work, "convert_imageset", *arguments, output=folder / "photos", speedup=2)


def _rows(folder: Path, scale: int) -> Iterator[Row]:
    blob = folder / "blob.binaryproto"
    yield fresh(_to_bytes, 400_000 * scale, blob)
    yield fresh(_from_bytes, 400_000 * scale, blob)
    for net in folder / "net.prototxt", folder / "net.caffemodel":
        yield fresh(_write_net, net, 200 * scale)
        yield fresh(_alone, f"load a {net.suffix[1:]} of {200 * scale:,} layers", partial(load, net))
    digits, count = folder / "digits", 60_000 * scale
    yield fresh(_write_database, digits, count)
    yield fresh(_alone, f"open, and iterate over {count:,} records", partial(_iterate, digits))
    yield _batches_row(digits, count)
    work = f"compute-image-mean, {count:,} records"
    yield _command(work, "compute_image_mean", digits, output=folder / "mean.binaryproto", speedup=1)
    yield _convert_row(folder, 500 * scale)


def rows() -> Iterator[Row]:
    for scale in (1, 10):
        with tempfile.TemporaryDirectory() as name:
            yield from _rows(Path(name), scale)
