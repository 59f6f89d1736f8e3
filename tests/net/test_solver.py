"""SGDSolver, and our LeNet."""

import json
import shutil
import signal

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import caffeviz
from caffeviz import TEST, Net, SGDSolver, io, record
from caffeviz.course.lenet import write_lenet
from caffeviz.net.solver_options import learning_rate
from caffeviz.proto import SolverParameter, SolverState
from caffeviz.util import progress
from tests.net.helpers import DATA, data_layer, dense, inputs, layer, randomise, solver_for, write_db

FIXED = 'base_lr: 0.01 lr_policy: "fixed" momentum: 0.9 random_seed: 1 '


def regression(options=FIXED, multipliers=""):
    parts = inputs(x=(4, 5), t=(4, 3)), dense("x", "y", 3, multipliers), layer("EuclideanLoss", "y t", "loss")
    solver = solver_for(*parts, options=options)
    for net in *solver.test_nets, solver.net:
        randomise(net)
    return solver


def weights(solver):
    return solver.net.params["y"][0].cpu_data().copy()


@pytest.mark.parametrize(("kind", "clip", "size"), [("L2", -1, 1), ("L1", -1, 2), ("L2", 0.5, 3)])
def test_update_follows_the_formula(kind, clip, size, mode):
    options = f'weight_decay: 0.1 regularization_type: "{kind}" clip_gradients: {clip} iter_size: {size}'
    solver = regression(FIXED + options, "param { decay_mult: 3 } param { lr_mult: 2 decay_mult: 0 }")
    x, t = (solver.net.blobs[name].cpu_data() for name in "xt")
    w, b = (blob.cpu_data().astype(float) for blob in solver.net.params["y"])
    vw = vb = 0
    for _ in range(4):
        error = (x @ w.T + b - t) / 4
        gw, gb = error.T @ x, error.sum(axis=0)
        scale = 1 if clip < 0 else min(1, clip / size / np.sqrt((gw**2).sum() + (gb**2).sum()))
        vw = 0.9 * vw + 0.01 * (scale * gw + 0.3 * (w if kind == "L2" else np.sign(w)))
        vb = 0.9 * vb + 0.02 * scale * gb
        w, b = w - vw, b - vb
    solver.step(4)
    assert_allclose(weights(solver), w, atol=1e-5)
    assert_allclose(solver.net.params["y"][1].cpu_data(), b, atol=1e-5)


@pytest.mark.parametrize(
    ("policy", "rates"),
    [
        ("fixed", [1, 1, 1, 1]),
        ("step", [1, 1, 0.5, 0.5]),
        ("exp", [1, 0.5, 0.25, 0.125]),
        ("inv", [1, 1 / 2.25, 1 / 4, 1 / 6.25]),
        ("multistep", [1, 0.5, 0.25, 0.25]),
        ("poly", [1, 9 / 16, 1 / 4, 1 / 16]),
        ("sigmoid", 1 / (1 + np.exp([1, 0.5, 0, -0.5]))),
    ],
)
def test_policies(policy, rates):
    param = SolverParameter(
        lr_policy=policy, base_lr=1, gamma=0.5, power=2, stepsize=2, stepvalue=[1, 1], max_iter=4
    )
    assert_allclose([learning_rate(param, i) for i in range(4)], rates)


def test_rates_match_caffes():
    param = io.read_solver_params_from_text_file(DATA / "train/solver.prototxt")
    expected = json.loads((DATA / "train/expected.json").read_text(encoding="utf-8"))["lr"]
    assert_allclose([learning_rate(param, i) for i in range(50)], expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (FIXED + 'type: "ADAM"', "one of SGD, .*Adam, not 'ADAM'"),
        (FIXED + "solver_type: ADAGRAD", "momentum cannot be used with AdaGrad"),
        (FIXED + 'type: "Adam" momentum2: 1', "momentum2"),
        ('lr_policy: "fixed" type: "RMSProp" rms_decay: 1', "rms_decay"),
        (FIXED + "test_iter: 1", "test_interval"),
        (FIXED + "net: 'other'", "exactly one of"),
        ('lr_policy: "cosine"', "cosine"),
        ('lr_policy: "step"', "stepsize"),
    ],
)
def test_bad_options_are_refused_by_name(options, words):
    with pytest.raises(ValueError, match=words):
        regression(options)


def test_tests_and_snapshots_come_when_due(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    solver = regression(
        FIXED + "test_iter: 2 test_interval: 2 max_iter: 4 snapshot: 3 solver_mode: GPU device_id: 7"
    )
    calls = []
    solver.history.subscribe(lambda history, done: calls.append(done))
    solver.solve()
    assert caffeviz.get_mode() == "cpu"
    assert [test.iteration for test in solver.history.tests] == [0, 2, 4]
    assert solver.history.tests[1].outputs == {"loss": pytest.approx(solver.history.losses[2])}
    assert sorted(path.name for path in tmp_path.glob("*.solverstate")) == [
        f"solver_iter_{i}.solverstate" for i in (3, 4)
    ]
    assert calls.count(False) == 6 and calls[-1]
    assert repr(solver) == "<SGDSolver of '': iteration 4 of 4>"


def test_a_missing_snapshot_folder_is_found_before_training():
    solver = regression(FIXED + "max_iter: 2 snapshot_prefix: 'no/such/run'")
    with pytest.raises(FileNotFoundError, match="snapshot_prefix"):
        solver.solve()
    assert solver.iter == 0


def test_a_moved_snapshot_resumes_exactly(tmp_path, monkeypatch, mode):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old").mkdir()
    options = 'base_lr: 0.01 momentum: 0.9 lr_policy: "multistep" stepvalue: [2, 5] gamma: 0.5'
    options += ' snapshot_prefix: "old/a"'
    first, second = regression(options), regression(options)
    first.step(3)
    name = first.snapshot().name
    first.step(4)
    (tmp_path / "old").rename(tmp_path / "new")
    second.step(5)
    second.restore(tmp_path / "new" / name)
    second.step(4)
    assert_array_equal(weights(first), weights(second))
    assert second.history == first.history


def test_caffes_snapshot_is_restored_and_written_back_alike(tmp_path, monkeypatch):
    pytest.importorskip("lmdb")
    shutil.copytree(DATA / "written", tmp_path / "caffe")
    monkeypatch.chdir(tmp_path)
    solver = SGDSolver("caffe/tiny_solver.prototxt")
    solver.restore("caffe/tiny_iter_5.solverstate")
    ours, theirs = solver.snapshot(), "caffe/tiny_iter_5.solverstate"
    assert io.read_proto_from_binary_file(ours, SolverState) == io.read_proto_from_binary_file(
        theirs, SolverState
    )
    other = regression()
    with pytest.raises(ValueError, match="4 blobs where 2"):
        other.restore(theirs)
    assert other.iter == 0


def test_an_interrupt_in_mid_update_waits_for_the_iteration_to_end():
    solver, undisturbed = regression(), regression()
    signals = [signal.SIGINT]

    def interrupt(event):
        if signals and solver.iter == 2 and event.pass_name == "update":
            signal.raise_signal(signals.pop())

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        caffeviz.add_hook(interrupt)
        with pytest.raises(KeyboardInterrupt):
            solver.step(10)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, previous)
    assert solver.iter == 3
    solver.step(2)
    undisturbed.step(5)
    assert_array_equal(weights(solver), weights(undisturbed))


def test_a_bar_appears_only_for_long_runs(capsys, monkeypatch):
    pytest.importorskip("tqdm")
    solver = regression()
    monkeypatch.setattr(progress, "QUIET_SECONDS", 1000)
    solver.step(5)
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    solver.step(5)
    assert "5/5" in capsys.readouterr().err


EVERY_KIND = (
    layer(
        "Convolution",
        "data",
        "c",
        'convolution_param { num_output: 4 kernel_size: 3 weight_filler { type: "msra" } }',
    ),
    *(layer(kind, "c", "c") for kind in ("BatchNorm", "Scale", "PReLU", "Dropout")),
    layer("LRN", "c", "n"),
    layer("Sigmoid", "c", "s"),
    layer("Eltwise", "n s", "e", "eltwise_param { operation: MAX }"),
    layer("Concat", "e c", "j"),
    layer("Pooling", "j", "p", "pooling_param { kernel_size: 3 stride: 2 }"),
    layer("Flatten", "p", "f"),
    dense("f", "ip", 4),
    layer("SoftmaxWithLoss", "ip label", "loss"),
    layer("Accuracy", "ip label", "accuracy"),
)


@pytest.mark.parametrize("source", ["Data", "Input"])
def test_a_steady_step_moves_only_the_batch_and_the_loss(source, mode, tmp_path):
    images = np.random.default_rng(0).random((4, 2, 6, 6))
    head = (
        data_layer(write_db(tmp_path / "db", images))
        if source == "Data"
        else inputs(data=(2, 2, 6, 6), label=(2,))
    )
    solver = solver_for(head, *EVERY_KIND, options=FIXED + "weight_decay: 0.01")
    if source == "Input":
        solver.net.blobs["data"].data = images[:2]
    solver.step(1)
    with record() as trace:
        solver.step(4)
    crossings = [(copy.direction, copy.nbytes) for copy in trace.copies if copy.direction in ("h2d", "d2h")]
    batch = [("h2d", 2 * 2 * 6 * 6 * 4), ("h2d", 2 * 4)] * (source == "Data")
    assert crossings == ([*batch, ("d2h", 4)] * 4 if mode == "gpu" else [])
    assert not trace.findings()
    assert all(call.side == mode and call.layer for call in trace.calls if call.name != "caffe_rng_rand")


@pytest.mark.slow
def test_lenet_learns_the_sample_data(tmp_path, monkeypatch):
    pytest.importorskip("lmdb")
    monkeypatch.setenv("CAFFEVIZ_CACHE", str(tmp_path / "données"))
    files = write_lenet(tmp_path / "lenet")
    solver = SGDSolver(files.solver)
    solver.solve(progress=False)
    assert solver.iter == 300
    assert solver.history.tests[-1].outputs["accuracy"] >= 0.8
    deploy = Net(files.deploy, TEST, solver.net.to_proto())
    scores = solver.test_nets[0].forward(["data", "ip2"])
    assert deploy.forward(data=scores["data"][0])["prob"].argmax() == scores["ip2"][0].argmax()


def test_training_leaves_the_device_with_the_mode():
    solver = regression()
    for set_mode in caffeviz.set_mode_gpu, caffeviz.set_mode_cpu:
        set_mode()
        solver.step(1)
    with record() as trace:
        solver.step(1)
    assert {call.side for call in trace.calls} == {"cpu"}
    assert {copy.direction for copy in trace.copies} == {"h2h"}


def test_a_negative_gamma_makes_the_sigmoid_policy_fall():
    solver = regression('base_lr: 0.01 lr_policy: "sigmoid" gamma: -1 stepsize: 2')
    solver.step(5)
    assert_allclose(solver.history.learning_rates, 0.01 / (1 + np.exp(np.arange(5) - 2)), rtol=1e-6)
    with pytest.raises(ValueError, match="gamma"):
        regression('base_lr: 0.01 lr_policy: "exp" gamma: -1')


def test_a_weights_file_may_serve_the_train_net_alone(tmp_path):
    x, path = inputs(x=(4, 5)), tmp_path / "teacher.caffemodel"
    teacher = solver_for(x, dense("x", "teacher")).net
    teacher.save(path)
    options = f'{FIXED} test_iter: 1 test_interval: 5 weights: "{path.as_posix()}"'
    solver = solver_for(
        x, dense("x", "y"), dense("x", "teacher", 3, "include { phase: TRAIN }"), options=options
    )
    assert_array_equal(solver.net.params["teacher"][0].cpu_data(), teacher.params["teacher"][0].cpu_data())
    with pytest.raises(ValueError, match=r"no layer name matches.*teacher\.caffemodel"):
        solver_for(x, dense("x", "y"), options=options)


def test_fifty_iterations(mode, tmp_path):
    pytest.importorskip("lmdb")
    shutil.copytree(DATA / "written/fashion_lmdb", tmp_path / "written/fashion_lmdb")
    shutil.copytree(DATA / "train", tmp_path / "train")
    expected = json.loads((DATA / "train/expected.json").read_text(encoding="utf-8"))
    solver = SGDSolver(tmp_path / "train/solver.prototxt")
    solver.net.copy_from(DATA / "train/init.caffemodel")

    def check_sums(key, rtol):
        for name, sums in expected[key].items():
            assert_allclose([blob.asum_data() for blob in solver.net.params[name]], sums, rtol=rtol)

    solver.step(1)
    check_sums("asum_after_1", 1e-4)
    solver.solve(progress=False)
    check_sums("asum_after_50", 2e-2)
    history = solver.history
    assert_allclose(history.losses[:10], expected["loss"][:10], rtol=1e-4)
    assert_allclose(history.losses, expected["loss"], rtol=2e-2)
    assert_allclose(history.learning_rates, expected["lr"], rtol=1e-5)
    assert history.tests == [(50, 0, pytest.approx(expected["test_after_50"], rel=2e-2))]


@pytest.mark.parametrize(
    "harmless",
    [
        "delta: 1e-6 momentum2: 0.9 rms_decay: 0.5 layer_wise_reduce: false",
        "regularization_type: 'none'",
        "display: -1 test_interval: -1",
        "test_iter: 0 test_interval: 1",
    ],
)
def test_values_that_caffe_passes_over_change_nothing(harmless):
    plain, solver = regression(), regression(FIXED + harmless)
    plain.step(2)
    solver.step(2)
    assert_array_equal(weights(solver), weights(plain))


@pytest.mark.parametrize(
    ("options", "iterations"),
    [("", 0), ('lr_policy: "poly" power: 1', 0), ('lr_policy: "inv" gamma: -0.5 power: 0.5', 2)],
)
def test_a_policy_is_refused_only_where_it_gives_no_rate(options, iterations):
    solver = regression(f"base_lr: 0.01 {options}")
    solver.step(iterations)
    before = weights(solver)
    with pytest.raises(ValueError, match=f"no learning rate at iteration {iterations}"):
        solver.step(1)
    assert_array_equal(weights(solver), before)
