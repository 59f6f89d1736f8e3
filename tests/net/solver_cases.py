"""The runs behind tests/data/solvers. To record them again: CAFFE_ENV=DIR python -m tests.net.solver_cases

Each run has 8 iterations and a snapshot after 4, by when it has read the database a whole number of times.
"""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from caffeviz import TRAIN, Net
from tests.net.helpers import DATA

RECORDED = DATA / "solvers"
_COMMON = """net: "net.prototxt" max_iter: 8 display: 1 snapshot: 4 test_iter: 4 test_interval: 4
weight_decay: 0.01 solver_mode: CPU lr_policy: "step" stepsize: 3 gamma: 0.5"""
_HARDER = 'regularization_type: "L1" clip_gradients: 0.5 iter_size: 2'
CASES = {
    "nesterov": 'type: "Nesterov" base_lr: 0.1 momentum: 0.9',
    "adagrad": 'type: "AdaGrad" base_lr: 0.05 delta: 1e-3',
    "rmsprop": 'type: "RMSProp" base_lr: 0.02 rms_decay: 0.9 delta: 1e-3',
    "adadelta": 'type: "AdaDelta" base_lr: 1 momentum: 0.9 delta: 1e-4',
    "adam": 'type: "Adam" base_lr: 0.02 momentum: 0.8 momentum2: 0.9',
    "adam_hdf5": f"solver_type: ADAM base_lr: 0.02 momentum: 0.9 {_HARDER} snapshot_format: HDF5",
    "sgd_debug": f"base_lr: 0.1 momentum: 0.9 {_HARDER} debug_info: true test_compute_loss: true",
}
TEST_FLAGS = ["-model", "net.prototxt", "-weights", "first.caffemodel", "-iterations", "3"]


def prepare(folder):
    """Fill a folder with the net, its data and first weights, and each case's solver."""
    shutil.copytree(DATA / "written/fashion_lmdb", folder / "fashion_lmdb")
    for name in "net.prototxt", "first.caffemodel":
        shutil.copy(RECORDED / name, folder)
    for name, options in CASES.items():
        text = f'{_COMMON} {options} snapshot_prefix: "{name}"'
        (folder / f"{name}.prototxt").write_text(text, encoding="utf-8")


def state_name(case, iteration):
    return f"{case}_iter_{iteration}.solverstate" + (".h5" if "hdf5" in case else "")


def caffe(folder, *arguments):
    """The log of the real tool."""
    command = [Path(os.environ["CAFFE_ENV"], "bin/caffe"), *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8", check=True).stderr


def _record(folder):
    shutil.copytree(DATA / "written/fashion_lmdb", folder / "start/fashion_lmdb")
    Net(RECORDED / "net.prototxt", TRAIN, folder=folder / "start").save(RECORDED / "first.caffemodel")
    prepare(folder)
    for case in CASES:
        log = caffe(folder, "train", "-solver", f"{case}.prototxt", "-weights", "first.caffemodel")
        if case == "sgd_debug":  # Its first iteration has every kind of line.
            log = log[: re.search(r".*Iteration 0, lr.*\n", log).end()]
        else:
            for iteration in 4, 8:
                for path in folder.glob(f"{case}_iter_{iteration}.*"):
                    shutil.copy(path, RECORDED)
        start = 0 if case == "adam" else re.search(r".*Solving Tiny", log).start()
        (RECORDED / f"{case}.log").write_text(log[start:], encoding="utf-8")
    log = caffe(folder, "test", *TEST_FLAGS)
    (RECORDED / "test.log").write_text(log[re.search(r".*Running for", log).start() :], encoding="utf-8")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        _record(Path(scratch))
