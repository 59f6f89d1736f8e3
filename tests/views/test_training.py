"""The training plot and the schedule of a solver file, from Python."""

import gc
import time
import weakref
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

pytest.importorskip("anywidget")

from caffeviz import record, show
from caffeviz.net import read_training_log
from caffeviz.proto import SolverParameter
from caffeviz.views.training import curves
from tests.views.solvers import tiny_solver


def series(payload):
    return {curve["name"]: curve for panel in payload["panels"] for curve in panel["series"]}


def test_the_curves_are_the_history():
    solver = tiny_solver()
    view = show(solver)
    assert "Nothing is trained yet" in repr(view)
    solver.step(25)
    payload = view.saved_payload()
    assert [[curve["name"] for curve in panel["series"]] for panel in payload["panels"]] == [
        ["training loss", "test loss"],
        ["test top1"],
        ["learning rate"],
    ]
    assert series(payload)["training loss"]["y"].tolist() == solver.history.losses
    assert series(payload)["test top1"]["x"].tolist() == [0, 10, 20]
    assert series(payload)["test top1"]["y"].tolist() == [t.outputs["top1"] for t in solver.history.tests]
    assert repr(view).startswith("Training tiny: iteration 25 of 100\n  training loss: 0.693 at 0, then")


def test_a_loop_of_single_steps_sends_few_updates_and_always_the_last():
    solver = tiny_solver()
    view, sent = show(solver), []
    view.observe(sent.append, "_payload")
    for _ in range(200):
        solver.step(1)
    deadline = time.monotonic() + 30
    while view.payload["detail"] != "iteration 200" and time.monotonic() < deadline:
        time.sleep(0.02)
    assert (view.payload["detail"], view.payload["isRunning"]) == ("iteration 200", False)
    assert len(sent) < 100


def test_it_changes_no_result_and_keeps_no_blob_alive(tmp_path):
    alone = tiny_solver()
    with record() as unwatched:
        alone.step(12)
    solver = tiny_solver()
    with record() as watched:
        view = show(solver, log_scale=True)
        solver.step(12)
        for suffix in view.formats:
            view.save(tmp_path / f"plot{suffix}")
    assert solver.history.losses == alone.history.losses
    assert len(watched.calls) == len(unwatched.calls) and len(watched.accesses) == len(unwatched.accesses)
    reference = weakref.ref(solver.net.params["ip"][0])
    del solver
    gc.collect()
    assert reference() is None
    assert "iteration 12" in repr(view)


def test_a_restored_snapshot_takes_the_plot_back(tmp_path):
    solver = tiny_solver(snapshot_prefix=str(tmp_path / "tiny"))
    view = show(solver)
    solver.step(5)
    state = solver.snapshot()
    solver.step(5)
    solver.restore(state)
    assert len(series(view.saved_payload())["training loss"]["x"]) == 5
    resumed = tiny_solver()
    view = show(resumed)
    resumed.restore(state)
    assert "iteration 5 of 100" in repr(view)


def test_a_loss_that_blows_up_is_named_and_still_draws():
    solver = tiny_solver()
    solver.step(3)
    for loss in (1e30, np.inf, np.nan):
        solver.history.add(len(solver.history.losses), loss, 0.1)
    view = show(solver)
    assert "The loss became inf at iteration 4" in repr(view)
    assert view.picture().startswith(b"\x89PNG")


@given(st.integers(1, 5000), st.integers(0, 10**6))
def test_a_long_curve_is_short_and_loses_no_spike(count, place):
    y = np.ones(count)
    y[place % count] = 99
    curve = curves.series("loss", np.arange(count), y)
    assert len(curve["x"]) <= curves.MOST_POINTS and curve["x"][-1] == count - 1
    assert curve.get("high", curve["y"]).max() == 99
    assert np.dot(curve["y"], np.diff(curve["x"], prepend=-1)) == pytest.approx(y.sum())


def test_a_solver_file_draws_its_schedule():
    view = show(SolverParameter(base_lr=1, lr_policy="step", gamma=0.5, stepsize=4, max_iter=10, type="Adam"))
    assert series(view.payload)["learning rate"]["y"].tolist() == [1] * 4 + [0.5] * 4 + [0.25] * 2
    assert repr(view).startswith("Adam solver: 10 iterations\nThe learning rate goes from 1 to 0.25")


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"lr_policy": "plateau"}, "no lr_policy 'plateau'"),
        ({"lr_policy": "step"}, "no finite learning rate"),
        ({"lr_policy": "exp", "gamma": 9, "max_iter": 9999}, "no finite learning rate"),
        ({"lr_policy": "inv", "gamma": -1, "power": 0.5}, "no finite learning rate"),
    ],
)
def test_a_schedule_that_cannot_be_drawn_says_why(settings, words):
    view = show(SolverParameter(base_lr=0.1, **settings))
    assert words in repr(view)
    assert view.picture().startswith(b"\x89PNG")


def test_a_caffe_log_is_plotted_up_to_its_last_iteration():
    history = read_training_log(Path(__file__).parents[1] / "data" / "solvers" / "adam.log")
    view = show(history)
    assert f"iteration {history.max_iter} of {history.max_iter}" in repr(view)
    assert series(view.payload)["training loss"]["y"].tolist() == history.losses
    history.iterations, history.losses, history.learning_rates = [], [], []
    assert "Nothing is trained" not in repr(view) and view.picture()
