"""Snapshots: which weights a solverstate takes, and what the files give away."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from caffeviz import TRAIN, Net, SGDSolver, io
from caffeviz.net.paths import drop_folders
from caffeviz.proto import NetParameter, SolverState
from tests.net.helpers import build, data_layer, dense, inputs, layer, randomise, solver_for, write_db
from tests.net.test_solver import FIXED, regression, weights


@pytest.fixture(autouse=True)
def _in_a_project_folder(tmp_path, monkeypatch):
    (tmp_path / "project/run1").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")
    for name in "HOME", "USERPROFILE":
        monkeypatch.setenv(name, str(tmp_path))


def run(rate, prefix="snap"):
    solver = regression(f'base_lr: {rate} lr_policy: "fixed" max_iter: 2 snapshot_prefix: "{prefix}"')
    solver.solve()
    return weights(solver)


def restored(path):
    solver = regression()
    solver.restore(path)
    return weights(solver)


@pytest.mark.parametrize("stem", ["run1/snap_iter_2", "run1/best", "best"])
def test_a_moved_or_renamed_pair_stays_together(stem):
    first = run(0.01)
    for suffix in ".caffemodel", ".solverstate":
        os.rename(f"snap_iter_2{suffix}", stem + suffix)
    run(0.05)
    assert_array_equal(restored(f"{stem}.solverstate"), first)


@pytest.mark.parametrize("place", ["run1/snap_iter_2.solverstate", "best.solverstate"])
def test_a_lone_solverstate_takes_no_later_runs_weights(place):
    first = run(0.01)
    shutil.copy2("snap_iter_2.solverstate", place)
    assert_array_equal(restored(place), first)
    run(0.05)
    with pytest.raises(ValueError, match="another run"):
        restored(place)


@pytest.mark.parametrize("place", ["run1/a.solverstate", "best.solverstate"])
def test_weights_newer_than_a_lone_solverstate_are_another_runs(place):
    first = run(0.01)
    os.rename("snap_iter_2.solverstate", place)
    assert_array_equal(restored(place), first)
    os.utime(place, (0, 0))
    with pytest.raises(ValueError, match="another run"):
        restored(place)


@pytest.mark.parametrize(
    ("prefix", "stored"),
    [("run1/a", "run1/a"), ("../a", "../a"), ("{home}/project/run1/a", "run1/a"), ("~/a", "a")],
)
def test_saved_files_hold_no_absolute_path(prefix, stored, tmp_path):
    source = write_db(tmp_path / "faces", np.zeros((2, 1, 2, 2), np.uint8))
    options = f'{FIXED} snapshot_prefix: "{prefix.format(home=tmp_path.as_posix())}"'
    parts = data_layer(source), dense("data", "y"), layer("SoftmaxWithLoss", "y label", "loss")
    solver = solver_for(*parts, options=options)
    state = solver.snapshot()
    assert io.read_proto_from_binary_file(state, SolverState).learned_net == f"{stored}_iter_0.caffemodel"
    model = state.with_suffix(".caffemodel")
    assert tmp_path.name.encode() not in model.read_bytes() + state.read_bytes()
    assert io.read_net_params_from_binary_file(model).layer[0].data_param.source == "faces"
    solver.restore(state)


def test_every_kind_of_path_loses_its_folders():
    def net(source, mean, root, text):
        images = {"image_data_param": {"source": source, "root_folder": root, "batch_size": 2}}
        return NetParameter(layer=[images, {"transform_param": {"mean_file": mean}, "python_param": text}])

    model = net("/home/a/list.txt", r"C:\Users\a\mean.binaryproto", "/home/a/pets/", {"param_str": "/home/a"})
    drop_folders(model)
    assert model == net("list.txt", "mean.binaryproto", None, {})


def test_a_tilde_is_the_home_folder(tmp_path):
    write_db(tmp_path / "db", np.zeros((2, 1, 2, 2), np.uint8))
    Path(tmp_path, "net.prototxt").write_text(data_layer("~/db") + dense("data", "y"), encoding="utf-8")
    Net("~/net.prototxt", TRAIN).save("~/w.caffemodel")
    text = f'{FIXED} net: "~/net.prototxt" weights: "~/w.caffemodel"'
    Path(tmp_path, "s.prototxt").write_text(text, encoding="utf-8")
    solver = SGDSolver("~/s.prototxt")
    assert solver.snapshot() == tmp_path / "s_iter_0.solverstate"
    solver.restore("~/s_iter_0.solverstate")
    assert_array_equal(Net("~/net.prototxt", TRAIN, "~/w.caffemodel").params["y"][0].data, weights(solver))


@given(st.sampled_from([np.float32, np.float64]), st.booleans(), st.integers(1, 70), st.integers(1, 70))
def test_a_saved_model_is_the_nets_message(dtype, write_diff, width, outputs):
    scalar = layer("Scale", "y", "z", "scale_param { num_axes: 0 }")
    net = randomise(
        build("force_backward: true", inputs(x=(1, width)), dense("x", "y", outputs), scalar, dtype=dtype)
    )
    net.backward(z=net.forward()["z"])
    net.save("w.caffemodel", write_diff)
    assert NetParameter.FromString(Path("w.caffemodel").read_bytes()) == net.to_proto(write_diff)


@pytest.mark.parametrize("failing", ["write", 1, 2, 3, 4])
def test_a_failed_snapshot_leaves_the_earlier_pair(failing, monkeypatch):
    def fail(*_):
        raise OSError(28, "No space left on device")

    def replace(source, target):
        if Path(source).parent != Path(target).parent and Path.cwd() in (source.parent, target.parent):
            moves.append(target)
            if len(moves) == failing:
                fail()
        return os.replace(source, target)

    first, moves = run(0.01), []
    before = sorted(os.listdir())
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(
            *((io, "write_proto_to_binary_file", fail) if failing == "write" else (Path, "replace", replace))
        )
        run(0.05)
    assert sorted(os.listdir()) == before
    assert_array_equal(restored("snap_iter_2.solverstate"), first)


@pytest.mark.parametrize(
    ("writer", "reader"), [("SGD", "AdaGrad"), ("Nesterov", "RMSProp"), ("Adam", "AdaDelta")]
)
def test_a_state_that_this_type_cannot_have_written_is_refused(writer, reader):
    first, second = (
        regression(f'base_lr: 0.1 lr_policy: "fixed" type: "{kind}"') for kind in (writer, reader)
    )
    first.step(2)
    before = weights(second)
    with pytest.raises(ValueError, match=f"negative values .* solver type {reader}"):
        second.restore(first.snapshot())
    assert second.iter == 0
    assert_array_equal(weights(second), before)


@pytest.mark.parametrize("kind", ["BINARYPROTO", "HDF5"])
@pytest.mark.parametrize(
    ("writer", "reader"), [("AdaGrad", "SGD"), ("RMSProp", "Nesterov"), ("AdaDelta", "Adam")]
)
def test_squares_are_not_restored_as_a_momentum(writer, reader, kind):
    if kind == "HDF5":
        pytest.importorskip("h5py")
    first, same, other = (
        regression(f'base_lr: 0.1 lr_policy: "fixed" type: "{name}" snapshot_format: {kind}')
        for name in (writer, writer, reader)
    )
    first.step(2)
    state = first.snapshot()
    with pytest.raises(ValueError, match=f"written by {writer}: .* solver type {reader}"):
        other.restore(state)
    same.restore(state)
    assert (same.iter, other.iter) == (2, 0)
