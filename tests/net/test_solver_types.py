"""The six update rules, HDF5 snapshots, and the train and test commands, against runs of real Caffe."""

import os
import re
import shutil
import signal
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import caffeviz
from caffeviz import TEST, Net, io, record
from caffeviz.cli import main
from caffeviz.io import hdf5
from caffeviz.net import get_solver, read_training_log
from caffeviz.net.snapshots import read_state
from caffeviz.net.updates import RULES
from tests.net.helpers import build, dense, inputs, randomise, solver_for
from tests.net.solver_cases import CASES, RECORDED, TEST_FLAGS, caffe, prepare, state_name
from tests.net.test_solver import FIXED, regression

TRAINED = [case for case in CASES if case != "sgd_debug"]
START = ["-weights", "first.caffemodel"]


@pytest.fixture(autouse=True)
def _project(tmp_path, monkeypatch):
    pytest.importorskip("lmdb")
    prepare(tmp_path)
    monkeypatch.chdir(tmp_path)


def started(case):
    if "hdf5" in case:
        pytest.importorskip("h5py")
    solver = get_solver(f"{case}.prototxt")
    solver.net.copy_from("first.caffemodel")
    return solver


def assert_same_snapshot(case, ours, theirs):
    first, second = started(case), started(case)
    first.restore(ours)
    second.restore(theirs)
    for field in "iter", "current_step", "learned_net":
        assert getattr(read_state(ours), field) == getattr(read_state(theirs), field)
    blobs = ([*solver.momentum, *(blob for blob, _ in solver.net.learnable)] for solver in (first, second))
    for a, b in zip(*blobs, strict=True):
        assert_allclose(a.data, b.data, rtol=1e-3, atol=1e-4 * abs(b.data).max(), err_msg=a.name)


@pytest.mark.parametrize("case", TRAINED)
def test_training_matches_caffes(case, mode):
    solver, expected = started(case), read_training_log(RECORDED / f"{case}.log")
    solver.solve()
    assert_allclose(solver.history.losses, expected.losses[:8], rtol=2e-5)
    assert_allclose(solver.history.learning_rates, expected.learning_rates[:8], rtol=1e-5)
    assert solver.history.tests == [(i, n, pytest.approx(out, rel=1e-4)) for i, n, out in expected.tests]
    assert_same_snapshot(case, state_name(case, 8), RECORDED / state_name(case, 8))


@pytest.mark.parametrize("case", TRAINED)
def test_caffes_snapshot_is_resumed(case):
    started(case).solve(RECORDED / state_name(case, 4))
    assert_same_snapshot(case, state_name(case, 8), RECORDED / state_name(case, 8))


@pytest.mark.skipif("CAFFE_ENV" not in os.environ, reason="CAFFE_ENV names no real Caffe")
@pytest.mark.parametrize("case", TRAINED)
def test_caffe_resumes_our_snapshot(case):
    started(case).step(4)
    caffe(".", "train", "-solver", f"{case}.prototxt", "-snapshot", state_name(case, 4))
    assert_same_snapshot(case, state_name(case, 8), RECORDED / state_name(case, 8))


@pytest.mark.parametrize("kind", RULES)
def test_an_update_stays_on_the_device(kind):
    caffeviz.set_mode_gpu()
    solver = regression(
        f'type: "{kind}" base_lr: 0.1 lr_policy: "fixed" weight_decay: 1 regularization_type: "L1"'
    )
    solver.step(1)
    with record() as trace:
        solver.step(2)
    assert {copy.direction for copy in trace.copies if copy.layer == "solver"} <= {"d2d"}
    assert {call.side for call in trace.calls if call.layer == "solver"} == {"gpu"}
    assert not trace.findings()


def test_a_snapshot_of_another_type_is_refused():
    with pytest.raises(ValueError, match=r"5 blobs where 10 .* Adam"):
        started("adam").restore(RECORDED / state_name("nesterov", 4))


@pytest.mark.parametrize(("writer", "reader"), [("adagrad", "nesterov"), ("adadelta", "adam")])
def test_caffes_squares_are_not_restored_as_a_momentum(writer, reader):
    with pytest.raises(ValueError, match="sums of squares"):
        started(reader).restore(RECORDED / state_name(writer, 4))


def test_our_own_momentum_is_restored_whatever_its_signs():
    solver = started("nesterov")
    for blob in solver.momentum:
        blob.data = np.ones(blob.shape)
    second = started("nesterov")
    second.restore(solver.snapshot())
    assert all((blob.cpu_data() == 1).all() for blob in second.momentum)


def test_a_trace_tells_a_test_from_training():
    solver = started("adam")
    with record(light=True) as trace:
        solver.test()
    assert {call.pass_name for call in trace.calls} == {"test"}


@pytest.mark.parametrize("obstacle", ["slash", "h5py"])
def test_a_snapshot_that_hdf5_cannot_hold_is_still_written(obstacle, monkeypatch):
    if obstacle == "h5py":
        monkeypatch.setitem(sys.modules, "h5py", None)
    else:
        pytest.importorskip("h5py")
    solver = solver_for(inputs(x=(1, 2)), dense("x", "fc/1"), options=FIXED + "snapshot_format: HDF5")
    with pytest.warns(UserWarning, match=f"{obstacle}.*BINARYPROTO"):
        solver.restore(solver.snapshot())


def test_hdf5_weights_are_checked_like_any_others():
    h5py = pytest.importorskip("h5py")
    net = randomise(build(inputs(x=(1, 2)), dense("x", "y")))
    net.save_hdf5("w.h5", write_diff=True)
    assert_array_equal(
        build(inputs(x=(1, 2)), dense("x", "y"), weights="w.h5").params["y"][1].data, net.params["y"][1].data
    )
    assert [layer.name for layer in hdf5.read_snapshot("w.h5").layer] == ["y"]
    with pytest.raises(ValueError, match=r"\(3, 4\) but is \(3, 2\) in w.h5"):
        build(inputs(x=(1, 4)), dense("x", "y"), weights="w.h5")
    with pytest.raises(ValueError, match="no layer name matches"):
        build(inputs(x=(1, 2)), dense("x", "z"), weights="w.h5")
    with h5py.File("data.h5", "w") as file:
        file["data"] = np.ones(3)
    with pytest.raises(ValueError, match=r"data\.h5: this HDF5 file is no caffemodel"):
        net.copy_from("data.h5")
    os.truncate("w.h5", 1000)
    with pytest.raises(ValueError, match=r"w\.h5: not a whole HDF5 file"):
        net.copy_from("w.h5")


def messages(log, first):
    """A log's lines from ``first`` on, without prefixes and times: the words, and the numbers in them."""
    lines = [line.partition("] ")[2] for line in log[log.index(f"] {first}") :].splitlines()]
    lines = [re.sub(r"\(\S+ iter/s, [^/]+/", "(", line) for line in lines]
    lines = [line for line in lines if not re.search("Restarting|Waiting|Gradient clipping|empty", line)]
    number = r"-?\d+\.?\d*(?:e-\d+)?"
    return [re.sub(number, "N", line) for line in lines], [
        float(n) for n in re.findall(number, " ".join(lines))
    ]


def assert_logs_agree(ours, name, first):
    words, numbers = messages((RECORDED / name).read_text(encoding="utf-8").removesuffix("\n"), first)
    our_words, our_numbers = messages(ours, first)
    if words[-2:] == ["Optimization Done."] * 2:
        del words[-1]
    assert our_words[: len(words)] == words
    assert_allclose(our_numbers[: len(numbers)], numbers, rtol=1e-3)


@pytest.mark.parametrize("case", ["adam", "adam_hdf5", "sgd_debug"])
def test_train_logs_what_caffe_logs(case, capsys):
    started(case)
    assert main(["train", f"--solver={case}.prototxt", *START]) == 0
    log = capsys.readouterr().err
    assert re.match(r"I\d{4} \d\d:\d\d:\d\d\.\d{6} +\d+ \S+:\d+\] Use CPU", log)
    assert_logs_agree(log, f"{case}.log", "Solving")


def test_test_logs_what_caffe_logs(capsys):
    assert main(["test", *TEST_FLAGS, "-gpu", "0"]) == 0
    assert_logs_agree(capsys.readouterr().err, "test.log", "Running for")
    assert caffeviz.get_mode() == "gpu"


def test_the_flags_of_a_launch_script(capsys, tmp_path):
    train = ["train", "-solver", "adam.prototxt", "-alsologtostderr", *START, "--logtostderr=0"]
    assert main([*train, "-snapshot", "", "--log_dir=."]) == 0
    (log,) = tmp_path.glob("caffe.INFO.*")
    assert log.read_text(encoding="utf-8") == capsys.readouterr().err
    assert caffeviz.load(log).losses
    for flag, cause in ("-snapshot=a", "not both"), ("-log_dir=logs", "logs does not exist"):
        assert main([*train, flag]) == 1
        assert cause in capsys.readouterr().err


def test_ctrl_c_leaves_a_snapshot_that_resumes(capsys):
    def interrupt(event):
        if event.pass_name == "update" and not sent:
            sent.append(signal.raise_signal(signal.SIGINT))

    sent = []
    caffeviz.add_hook(interrupt)
    assert main(["train", "-solver", "adam.prototxt", *START]) == 0
    assert capsys.readouterr().err.endswith("Optimization stopped early.\n")
    assert main(["train", "-solver=adam.prototxt", "-snapshot=adam_iter_1.solverstate"]) == 0
    assert re.findall(r"Iteration (\d), lr", capsys.readouterr().err) == list("1234567")


@pytest.mark.parametrize(("name", "status"), [("SIGINT", 0), ("SIGTERM", 143)])
@pytest.mark.parametrize(
    ("moment", "times", "saved"),
    [("forward", 1, 1), ("forward", 2, 0), ("update", 2, 1), ("the last test", 1, 8)],
)
def test_a_stop_always_saves(name, status, moment, times, saved, tmp_path, monkeypatch):
    def send(now):
        while now == moment and len(sent) < times:
            sent.append(now)
            signal.raise_signal(getattr(signal, name))

    sent = []
    param = io.read_solver_params_from_text_file("adam.prototxt")
    param.snapshot, param.snapshot_after_train = 0, False
    io.write_proto_to_text_file(param, "adam.prototxt")
    caffeviz.add_hook(lambda event: send(event.pass_name))
    monkeypatch.setattr(caffeviz.SGDSolver, "test", lambda *_: send("the last test"))
    assert main(["train", "-solver", "adam.prototxt", *START]) == status
    (state,) = tmp_path.glob("adam_iter_*.solverstate")
    resumed, expected = started("adam"), started("adam")
    resumed.restore(state)
    expected.step(saved)
    assert resumed.iter == saved and resumed.net.to_proto() == expected.net.to_proto()


def test_a_stop_does_not_wait_for_a_test(capsys, tmp_path):
    def interrupt(event):
        if event.pass_name == "test" and not sent:
            sent.append(event)
            signal.raise_signal(signal.SIGTERM)

    sent = []
    caffeviz.add_hook(interrupt)
    assert main(["train", "-solver", "adam.prototxt", *START]) == 143
    assert "Test net output" not in capsys.readouterr().err
    assert (tmp_path / "adam_iter_0.solverstate").exists()


def test_flags_choose_the_layers_and_the_mode(capsys, tmp_path):
    text = (tmp_path / "net.prototxt").read_text(encoding="utf-8")
    text = text.replace('top: "accuracy"', 'top: "accuracy" include { stage: ["a", "b"] min_level: 2 }')
    (tmp_path / "net.prototxt").write_text(text, encoding="utf-8")
    param = io.read_solver_params_from_text_file("adam.prototxt")
    param.solver_mode, param.max_iter = param.GPU, 1
    io.write_proto_to_text_file(param, "adam.prototxt")
    for command in ["train", "-solver", "adam.prototxt"], ["test", *TEST_FLAGS]:
        for level in "1", "2":
            assert main([*command, "-stage", "a,b", "-level", level]) == 0
            assert ("accuracy =" in capsys.readouterr().err) == (level == "2")
            assert caffeviz.get_mode() == ("gpu" if command[0] == "train" else "cpu")
    assert main(["test", *TEST_FLAGS, "-gpu", "0,1"]) == 1
    assert "one device" in capsys.readouterr().err


def test_debug_info_changes_no_result(caplog):
    shutil.copy("net.prototxt", "debug.prototxt")
    with open("debug.prototxt", "a", encoding="utf-8") as file:
        file.write("debug_info: true")
    with caplog.at_level("INFO", "caffeviz.solver"):
        plain, debug = (
            Net(f"{name}.prototxt", TEST, "first.caffemodel").forward() for name in ("net", "debug")
        )
    assert plain == debug
    assert caplog.text.count("[Forward] Layer first, param blob shared data") == 1
