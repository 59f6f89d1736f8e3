"""Nets and layers beside Caffe, OpenCV's dnn and PyTorch, and the cost of recording a training step.

``python -m benchmarks.bench_net [GROUP ...]`` runs some of the groups. CAFFE_ENV names real Caffe, and
PEER_PYTHON an interpreter that has torch and OpenCV 4, the last to read Caffe's files.
"""

import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

import caffeviz
from benchmarks import nets
from benchmarks.harness import HEADER, Row, fresh, measure, pycaffe, run
from caffeviz import TEST, TRAIN, Net, SGDSolver, io, record
from caffeviz.course.lenet import write_deploy, write_lenet
from caffeviz.proto import NetParameter

PUBLIC = Path(__file__).parents[2] / "shared" / "caffe-reference" / "public"
MODELS = {
    "ResNet-50": "deploy/resnet50",
    "GoogLeNet": "bvlc/googlenet_deploy",
    "SqueezeNet": "deploy/squeezenet_v1.1",
    "MobileNet": "deploy/mobilenet",
    "AlexNet": "bvlc/alexnet_deploy",
}

# A peer's script defines work(), and this times it as `measure` does.
TIMING = """
import sys, timeit
work()
calls = max(1, int(0.02 / timeit.timeit(work, number=1)))
print([seconds / calls for seconds in timeit.repeat(work, number=calls, repeat=int(sys.argv[1]))])
"""
PYCAFFE = """
import os, sys, caffe, numpy as np
weights = {"weights": "net.caffemodel"} if os.path.exists("net.caffemodel") else {}
net = caffe.Net("net.prototxt", int(sys.argv[2]), **weights)
for name, values in np.load("inputs.npz").items():
    net.blobs[name].data[...] = values
def work():
    net.forward()
    if sys.argv[3] == "True":
        net.backward()
"""
OPENCV = """
import cv2, numpy as np
net, images = cv2.dnn.readNetFromCaffe("net.prototxt", "net.caffemodel"), np.load("inputs.npz")["data"]
def work():
    net.setInput(images)
    net.forward()
"""
PYTORCH = """
import torch
from torch import nn
net = nn.Sequential(
    nn.Conv2d(1, 20, 5), nn.MaxPool2d(2), nn.Conv2d(20, 50, 5), nn.MaxPool2d(2),
    nn.Flatten(), nn.Linear(800, 500), nn.ReLU(True), nn.Linear(500, 10),
)
images, labels = torch.rand(64, 1, 28, 28), torch.randint(10, (64,))
def work():
    nn.functional.cross_entropy(net(images), labels).backward()
"""


def _ours(title: str, param: NetParameter, phase: int, backward: bool, rounds: int, folder: Path) -> Row:
    """Time a net on random weights and inputs, and leave those in ``folder`` for the peers."""
    net, rng = Net(param, phase, folder=folder), np.random.default_rng(0)
    (folder / "net.caffemodel").unlink(missing_ok=True)
    if phase == TEST:  # Deployed nets have no fillers.
        for layer in net.layers:
            for blob in layer.blobs:
                plain = layer.type in ("BatchNorm", "Scale") or blob.num_axes < 2
                blob.data[...] = (
                    0.5 if plain else rng.standard_normal(blob.shape, np.float32) / blob.count(1) ** 0.5
                )
        net.save(folder / "net.caffemodel")
    inputs = {name: nets.values(name, net.blobs[name].shape, rng) for name in net.inputs}
    for name, values in inputs.items():
        net.blobs[name].data = values
    io.write_proto_to_text_file(param, folder / "net.prototxt")
    np.savez(folder / "inputs.npz", allow_pickle=False, **inputs)
    return Row(title, measure(net.forward_backward if backward else net.forward, rounds=rounds)[0])


def _beside_caffe(
    title: str,
    param: NetParameter,
    phase: int,
    backward: bool,
    target: float | None,
    folder: Path,
    rounds: int = 7,
) -> Row:
    row = fresh(_ours, title, param, phase, backward, rounds, folder)
    theirs = pycaffe(PYCAFFE + TIMING, rounds, phase, backward, folder=folder)
    return Row(title, row.ours, "pycaffe", theirs, target)


def _beside(peer: str, script: str, row: Row, target: float | None, folder: Path) -> Row:
    python = os.environ.get("PEER_PYTHON")
    theirs = json.loads(run(python, "-c", script + TIMING, len(row.ours), folder=folder)) if python else []
    return Row(row.work, row.ours, peer, theirs, target)


def _lenet(folder: Path) -> Iterator[Row]:
    param = io.read_net_params_from_text_file(write_lenet(folder).train_test)
    row = _beside_caffe("LeNet forward and backward, batch 64", param, TRAIN, True, 2, folder, rounds=41)
    yield row
    yield _beside("PyTorch", PYTORCH, row, 1.5, folder)


def _models(folder: Path, batch: int = 1) -> Iterator[Row]:
    for name, path in MODELS.items():
        title = f"{name} forward, batch {batch}"
        if not PUBLIC.is_dir():
            yield Row(title, note="../shared/caffe-reference is absent")
            continue
        param = io.read_net_params_from_text_file(PUBLIC / f"{path}.prototxt")
        param.layer[0].input_param.shape[0].dim[0] = batch
        row = _beside_caffe(title, param, TEST, False, None, folder)
        yield row
        yield _beside("OpenCV 4's dnn", OPENCV, row, None, folder)  # The target is in bench_onnx.


def _fcn(folder: Path) -> Iterator[Row]:
    yield _beside_caffe("FCN-8s forward, 500 x 375", nets.fcn8s(375, 500), TRAIN, False, 2, folder, rounds=3)


def _layers(layers: nets.Layers, folder: Path, times: int = 1) -> Iterator[Row]:
    for name, (shapes, options) in layers.items():
        param = nets.one_layer(name.split()[0], shapes, options, times)
        size = " x ".join(map(str, param.layer[0].input_param.shape[0].dim))
        backward = name.split()[0] not in nets.NO_GRADIENT
        title = f"{name} forward{' and backward' if backward else ''}, {size}"
        yield _beside_caffe(title, param, TRAIN, backward, 1, folder)


def _data(folder: Path) -> Iterator[Row]:
    for title, param in nets.data_layers(folder).items():
        yield _beside_caffe(title, param, TRAIN, False, 1, folder, rounds=15)


def _recording(folder: Path) -> Iterator[Row]:
    solver = SGDSolver(write_lenet(folder).solver)
    solver.param.test_interval = 0
    step = partial(solver.step, 5, progress=False)

    def recorded(light: bool) -> None:
        with record(light=light):
            step()

    samples = measure(step, partial(recorded, True), partial(recorded, False), rounds=41)
    plain, light, full = ([seconds / 5 for seconds in times] for times in samples)
    title = f"a LeNet step in {caffeviz.get_mode().upper()} mode"
    if caffeviz.get_mode() == "gpu":
        title += f" ({caffeviz.current_device().name})"
    yield Row(f"{title}, light recording", light, "not recording", plain, speedup=1 / 1.15)
    yield Row(f"{title}, default recording", full, "not recording", plain, speedup=1 / 1.4)


def _files(folder: Path) -> Iterator[Row]:
    prototxt, weights = PUBLIC / "deploy/resnet50.prototxt", folder / "resnet50.caffemodel"
    if prototxt.exists():
        yield Row("save ResNet-50", measure(partial(Net(prototxt, TEST).save, weights), rounds=3)[0])
        yield Row("build and load ResNet-50", measure(partial(Net, prototxt, TEST, weights), rounds=3)[0])


def _on_cuda(folder: Path) -> Row:
    title = "LeNet forward and backward, batch 64, on CUDA"
    if caffeviz.current_device().name != "cuda":
        return Row(title)
    param = io.read_net_params_from_text_file(write_deploy(folder))
    param.layer[0].input_param.shape[0].dim[0] = 64
    param.layer[-1].loss_weight.append(1)
    net = Net(param, TRAIN)

    def work() -> None:
        net.forward_backward()
        caffeviz.current_device().synchronize()

    return Row(title, measure(work)[0])


def _in_both_modes(folder: Path) -> Iterator[Row]:
    yield from _recording(folder)
    caffeviz.set_mode_gpu()
    try:
        yield from _recording(folder)
        yield _on_cuda(folder)
    finally:
        caffeviz.set_mode_cpu()


GROUPS: dict[str, Callable[[Path], Iterator[Row]]] = {
    "lenet": _lenet,
    "models": _models,
    "fcn": _fcn,
    "data": _data,
    "pointwise": partial(_layers, nets.POINTWISE),
    "common-layers": partial(_layers, nets.COMMON_LAYERS),
    "other-layers": partial(_layers, nets.OTHER_LAYERS),
    "batches": partial(_models, batch=10),
    "large-layers": partial(_layers, nets.POINTWISE | nets.COMMON_LAYERS | nets.OTHER_LAYERS, times=10),
    "files": _files,
    "recording": _in_both_modes,
}


def rows(groups: Sequence[str] = ()) -> Iterator[Row]:
    for group in groups or GROUPS:
        with tempfile.TemporaryDirectory() as name:
            yield from GROUPS[group](Path(name))


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(GROUPS):
        sys.exit(f"no group named {', '.join(unknown)}; choose from {', '.join(GROUPS)}")
    print(HEADER)
    for finished in rows(sys.argv[1:]):
        print(finished, flush=True)
