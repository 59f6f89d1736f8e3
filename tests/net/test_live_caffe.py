"""Beside the real Caffe that CAFFE_ENV names: it loads our weights, and must compute what we do."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from caffeviz import TRAIN, SGDSolver
from caffeviz.course.lenet import write_lenet
from tests.net.cases import FORCE, assert_same_as_caffe, conv, deconv, pool, run_in_caffe
from tests.net.helpers import build, inputs

pytestmark = pytest.mark.skipif("CAFFE_ENV" not in os.environ, reason="CAFFE_ENV names no real Caffe")


def test_random_geometry(tmp_path, mode):
    rng, nets = np.random.default_rng(0), []
    for _ in range(60):
        kernel = rng.integers(1, 5, 2)
        stride, pad = rng.integers(1, kernel + 1), rng.integers(0, kernel)
        source = inputs(x=(rng.integers(1, 12), 4, *(kernel + rng.integers(0, 9, 2))))
        sizes = zip(("kernel", "stride", "pad"), (kernel, stride, pad), strict=True)
        options = " ".join(f"{name}_h: {h} {name}_w: {w}" for name, (h, w) in sizes)
        nets += [source + conv(f"{options} group: {rng.choice([1, 2, 4])}")]
        nets += [source + deconv(f"{options} group: {rng.choice([1, 2, 4])}")]
        nets += [source + pool(f"{options} pool: {kind}") for kind in ("MAX", "AVE")]
    for text, arrays in run_in_caffe({text: FORCE + text for text in nets}, tmp_path).items():
        assert_same_as_caffe(build(FORCE, text, phase=TRAIN), arrays)


def test_caffe_resumes_our_lenet_from_our_snapshot(tmp_path, monkeypatch):
    monkeypatch.setenv("CAFFEVIZ_CACHE", str(tmp_path))
    files = write_lenet(tmp_path)
    text = files.solver.read_text(encoding="utf-8").replace("max_iter: 300", "max_iter: 8")
    files.solver.write_text(text.replace("display: 50", "display: 1"), encoding="utf-8")
    first = SGDSolver(files.solver)
    first.step(4)
    state = first.snapshot()
    resumed = SGDSolver(files.solver)
    resumed.solve(state)
    command = [
        Path(os.environ["CAFFE_ENV"], "bin/caffe"),
        "train",
        "-solver",
        files.solver,
        "-snapshot",
        state,
    ]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8", check=True).stderr
    losses = [float(loss) for loss in re.findall(r"iters\), loss = (\S+)", log)]
    assert_allclose(resumed.history.losses, losses, rtol=1e-4)
