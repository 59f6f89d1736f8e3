"""The views of databases, nets and training, and the inspect command. Each show() includes its static picture."""

import io
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

import caffeviz
from benchmarks.harness import Row, caffe_program, compare, fresh, measure, run
from caffeviz.course import samples
from caffeviz.course.lenet import write_lenet
from caffeviz.io import array_to_blobproto, array_to_datum, datum_to_array, read_image_to_datum
from caffeviz.proto import Datum, NetParameter
from caffeviz.views import view_of

_PYCAFFE = """
import sys, caffe
model = caffe.proto.caffe_pb2.NetParameter.FromString(open(sys.argv[1], "rb").read())
for layer in model.layer:
    for a in map(caffe.io.blobproto_to_array, layer.blobs):
        print(layer.name, a.shape, a.min(), a.max(), a.mean(), a.std())
"""


def _show(thing: Any, **options: Any) -> None:
    view = view_of(thing, **options)
    view._repr_mimebundle_()
    view.close()


def _show_row(work: str, thing: Any, **options: Any) -> Row:
    """Opening a file is not timed."""
    loaded = caffeviz.load(thing) if isinstance(thing, Path) else thing
    return Row(work, measure(partial(_show, loaded, **options), rounds=3)[0])


def _database(path: Path, datums: list[Any], count: int) -> None:
    values = [datum.SerializeToString() for datum in datums]
    with caffeviz.open_db(path, "new") as db:
        for start in range(0, count, 100_000):
            with db.new_transaction() as transaction:
                for i in range(start, min(count, start + 100_000)):
                    transaction.put(b"%08d" % i, values[i % len(values)])


def _matplotlib_grid(db: Any) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 3.4))
    for axes, (_, value) in zip(figure.subplots(4, 10).flat, islice(db, 40), strict=True):
        datum = Datum.FromString(value)
        axes.imshow(datum_to_array(datum)[::-1].transpose(1, 2, 0))
        axes.set_title(str(datum.label))
        axes.set_axis_off()
    figure.savefig(io.BytesIO(), format="png")


def _gallery_row(path: Path, name: str, count: bool) -> Row:
    db = caffeviz.open_db(path)
    ours = partial(_show, db, count=count)
    if count:
        work, loop = f"show(db) with all labels counted, {name}", partial(_count_labels, db)
        return compare(work, ours, "a loop that only counts labels", loop, rounds=3)
    grid = partial(_matplotlib_grid, db)
    return compare(f"show(db), {name}", ours, "a matplotlib grid", grid, speedup=2, rounds=5)


def _galleries(folder: Path) -> Iterator[Row]:
    images, labels = samples.fashion_arrays()
    small = [array_to_datum(image, label) for image, label in zip(images, labels, strict=True)]
    tiny = [array_to_datum(image[:, ::4, ::4], label) for image, label in zip(images, labels, strict=True)]
    photo = [read_image_to_datum(samples.photo_path(), 1, encoding="jpg")]
    cases = {"60,000 MNIST-size records": (small, 60_000), "2 million records": (tiny, 2_000_000)}
    for i, (name, (datums, count)) in enumerate((cases | {"600 x 512 JPEGs": (photo, 200)}).items()):
        _database(path := folder / f"db{i}", datums, count)
        yield fresh(_gallery_row, path, name, count=False)
        if name in cases:
            yield fresh(_show_row, f"show(db) on its last page, {name}", path, page=count // 40 - 1)
            yield fresh(_gallery_row, path, name, count=True)


def _count_labels(db: Any) -> Counter[int]:
    return Counter(Datum.FromString(value).label for _, value in db)


def _residual(blocks: int, channels: int = 0) -> NetParameter:
    """A residual net's prototxt; with ``channels``, its caffemodel."""
    net, rng = NetParameter(name="residual"), np.random.default_rng(0)
    net.layer.add(
        name="in", type="Input", top=["x0"], input_param={"shape": [{"dim": [1, channels or 64, 14, 14]}]}
    )
    options = {"num_output": channels or 64, "kernel_size": [3], "pad": [1], "bias_term": False}
    for i in range(blocks):
        x, y = f"x{i}", f"conv{i}"
        layer = net.layer.add(name=y, type="Convolution", bottom=[x], top=[y], convolution_param=options)
        if channels:
            layer.blobs.append(
                array_to_blobproto(rng.standard_normal((channels, channels, 3, 3), np.float32))
            )
        for kind in ("BatchNorm", "Scale", "ReLU"):
            net.layer.add(name=f"{kind}{i}", type=kind, bottom=[y], top=[y])
        net.layer.add(name=f"sum{i}", type="Eltwise", bottom=[x, y], top=[f"x{i + 1}"])
    return net


def _nets(folder: Path) -> Iterator[Row]:
    for blocks in (50, 500):
        yield fresh(_show_row, f"show() of a prototxt of {5 * blocks:,} layers", _residual(blocks))
    python = caffe_program("python")
    for channels in (32, 240):
        model = _residual(50, channels)
        (path := folder / "model.caffemodel").write_bytes(model.SerializeToString())
        size = f"{path.stat().st_size / 1e6:.0f} MB"
        yield fresh(_show_row, f"show() of a caffemodel of {size}", path)
        works = [partial(run, sys.executable, "-m", "caffeviz", "inspect", path)]
        if python:
            works.append(partial(run, python, "-c", _PYCAFFE, path))
        ours, peer = [*measure(*works, rounds=3), []][:2]
        yield Row(f"caffeviz inspect, a caffemodel of {size}", ours, "a pycaffe script", peer, speedup=2)


def _live_plot_row(path: Path) -> Row:
    watched, alone = caffeviz.SGDSolver(path), caffeviz.SGDSolver(path)
    view = view_of(watched)
    ours, peer = (partial(solver.step, 50, progress=False) for solver in (watched, alone))
    row = compare(
        "50 LeNet iterations with the live plot", ours, "with no view", peer, speedup=0.97, rounds=5
    )
    view.close()
    return row


def _trained_row(path: Path, of_net: bool) -> Row:
    solver = caffeviz.SGDSolver(path)
    solver.step(300, progress=False)
    if of_net:
        return _show_row("show(net), LeNet in training", solver.net)
    return _show_row("show(solver) after 300 iterations", solver)


def _training(folder: Path) -> Iterator[Row]:
    path = write_lenet(folder).solver
    yield fresh(_live_plot_row, path)
    yield fresh(_trained_row, path, of_net=False)
    yield fresh(_trained_row, path, of_net=True)


def rows() -> Iterator[Row]:
    if not (find_spec("anywidget") and find_spec("lmdb")):
        yield Row("views of databases, nets and training", note="needs anywidget and lmdb")
        return
    with tempfile.TemporaryDirectory() as folder:
        for part in (_galleries, _nets, _training):
            yield from part(Path(folder))
