"""LeNet for the Fashion-MNIST sample, as prototxts that both caffeviz and Caffe run."""

import json
import os
from pathlib import Path
from typing import NamedTuple

from caffeviz.course.samples import fashion_lmdb
from caffeviz.util import atomic


class LeNetFiles(NamedTuple):
    solver: Path
    train_test: Path
    deploy: Path


def _quoted(path: Path) -> str:
    return json.dumps(path.as_posix(), ensure_ascii=False)  # A prototxt escapes quotes as JSON does.


def _layer(name: str, kind: str, bottoms: str, tops: str, *options: str) -> str:
    wiring = [f'bottom: "{blob}"' for blob in bottoms.split()] + [f'top: "{blob}"' for blob in tops.split()]
    lines = [f'name: "{name}"  type: "{kind}"', "  ".join(wiring), *options]
    return "layer {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def _learning(name: str, bottom: str, outputs: int, kernel: int | None = None) -> str:
    kind, block = ("Convolution", "convolution_param") if kernel else ("InnerProduct", "inner_product_param")
    sizes = f"num_output: {outputs}" + (f"  kernel_size: {kernel}" if kernel else "")
    rates = "param { lr_mult: 1 }  param { lr_mult: 2 }  # weights, bias"
    return _layer(
        name, kind, bottom, name, rates, f'{block} {{ {sizes}  weight_filler {{ type: "xavier" }} }}'
    )


def _data(phase: str, batch_size: int) -> str:
    source = _quoted(fashion_lmdb(phase.lower()))
    return _layer(
        "fashion",
        "Data",
        "",
        "data label",
        f"include {{ phase: {phase} }}",
        "transform_param { scale: 0.00390625 }  # 1 / 256",
        f"data_param {{ backend: LMDB  batch_size: {batch_size}  source: {source} }}",
    )


_HALVE = "pooling_param { pool: MAX  kernel_size: 2  stride: 2 }"
_BODY = (
    _learning("conv1", "data", 20, kernel=5),
    _layer("pool1", "Pooling", "conv1", "pool1", _HALVE),
    _learning("conv2", "pool1", 50, kernel=5),
    _layer("pool2", "Pooling", "conv2", "pool2", _HALVE),
    _learning("ip1", "pool2", 500),
    _layer("relu1", "ReLU", "ip1", "ip1"),
    _learning("ip2", "ip1", 10),
)

_SOLVER = """\
net: {net}
random_seed: 1
max_iter: 300

# The rate is base_lr * (1 + gamma * iteration) ^ -power.
base_lr: 0.02
lr_policy: "inv"
gamma: 0.01
power: 0.75
momentum: 0.9
weight_decay: 0.0005

# Every 50 iterations, all 500 test images in 5 batches.
test_interval: 50
test_iter: 5
display: 50

snapshot_prefix: {prefix}
snapshot_after_train: false
solver_mode: CPU  # For Caffe. caffeviz follows set_mode_cpu() and set_mode_gpu().
"""


def _write(folder: str | os.PathLike[str], name: str, *parts: str) -> Path:
    path = Path(folder, name).expanduser().absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    atomic.write_bytes(path, "".join(parts).encode("utf-8"))
    return path


def write_deploy(folder: str | os.PathLike[str]) -> Path:
    """Write lenet_deploy.prototxt, which needs no database: one image scaled to 0..1 in, "prob" out."""
    source = _layer("input", "Input", "", "data", "input_param { shape { dim: [1, 1, 28, 28] } }")
    softmax = _layer("prob", "Softmax", "ip2", "prob")
    return _write(folder, "lenet_deploy.prototxt", 'name: "LeNet"\n', source, *_BODY, softmax)


def write_lenet(folder: str | os.PathLike[str]) -> LeNetFiles:
    """Write lenet_solver, lenet_train_test and lenet_deploy.prototxt into a folder, replacing old ones."""
    net = _write(
        folder,
        "lenet_train_test.prototxt",
        'name: "LeNet"\n',
        _data("TRAIN", 64),
        _data("TEST", 100),
        *_BODY,
        _layer("accuracy", "Accuracy", "ip2 label", "accuracy", "include { phase: TEST }"),
        _layer("loss", "SoftmaxWithLoss", "ip2 label", "loss"),
    )
    solver = _SOLVER.format(net=_quoted(net), prefix=_quoted(net.with_name("lenet")))
    return LeNetFiles(_write(folder, "lenet_solver.prototxt", solver), net, write_deploy(folder))
