"""Reading Caffe's training logs."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from caffeviz.net import read_training_log
from caffeviz.net.read_log import is_training_log
from tests.net.solver_cases import RECORDED

REAL = (RECORDED / "adam.log").read_text(encoding="utf-8")


def read(folder, text):
    (folder / "a.log").write_bytes(text.encode() if isinstance(text, str) else text)
    return read_training_log(folder / "a.log")


def glog(*messages):
    return "".join(f"I0704 12:00:00.000001  42 solver.cpp:228] {message}\n" for message in messages)


def test_a_real_log(tmp_path):
    history = read(tmp_path, REAL)
    assert (history.name, history.max_iter, history.iterations) == ("Tiny", 8, list(range(9)))
    assert history.learning_rates == [0.02] * 3 + [0.01] * 3 + [0.005] * 3
    assert f"iters), loss = {history.losses[3]:g}\n" in REAL
    assert [(test.iteration, *test.outputs) for test in history.tests] == [
        (i, "accuracy", "loss") for i in (0, 4, 8)
    ]
    assert history.kinds == {(0, "accuracy"): "accuracy", (0, "loss"): "loss"}
    assert is_training_log(RECORDED / "adam.log") and not is_training_log(RECORDED / "net.prototxt")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + REAL.replace("\n", "\r\n"),
        "".join(f"2017-07-04T12:00:00Z {line}" for line in REAL.splitlines(keepends=True)),
        "".join(line.split("] ", 1)[-1] for line in REAL.splitlines(keepends=True)),
        "/home/größe\n".encode("latin-1") + REAL.encode(),
        REAL[: REAL.index("Iteration 6 (")] + "\n" + REAL[REAL.index("] Iteration 4, Testing") + 2 :],
    ],
    ids=["windows", "container", "no prefix", "latin-1", "resumed"],
)
def test_a_log_as_people_keep_it(tmp_path, text):
    assert read(tmp_path, text) == read(tmp_path, REAL)


def test_older_lines_several_nets_and_a_diverged_loss(tmp_path):
    lines = [
        "Iteration 20, lr = 1e-05",
        "Iteration 20, loss = 2",
        "Iteration 20, Testing net",
        "Test score #0: 0.5",
    ]
    lines += [
        "Iteration 20, Testing net (#1)",
        "    Test net output #0: a = 1",
        "    Test net output #1: a = 0",
    ]
    history = read(tmp_path, glog(*lines, "Iteration 40, loss = -nan", "Iteration 40, Testing net (#0)"))
    assert (
        history.iterations == [20, 40] and history.learning_rates[0] == 1e-5 and math.isnan(history.losses[1])
    )
    assert history.tests[0] == (20, 0, {"score #0": 0.5}) and len(history.tests) == 2
    assert history.tests[1].outputs["a"].tolist() == [1, 0]


@pytest.mark.parametrize(
    "text", ["", glog("Use CPU."), REAL.encode("utf-16")], ids=["empty", "early", "utf-16"]
)
def test_a_file_with_no_training_in_it_is_refused(tmp_path, text):
    with pytest.raises(ValueError, match=r"a\.log has no line like"):
        read(tmp_path, text)


@given(st.lists(st.tuples(st.integers(0, 9), st.floats(allow_nan=False)), min_size=1))
def test_iterations_only_rise_and_the_last_line_counts(tmp_path_factory, lines):
    text = glog(*(f"Iteration {i}, loss = {loss!r}" for i, loss in lines))
    history = read(tmp_path_factory.getbasetemp(), text)
    assert history.iterations == sorted(set(history.iterations))
    assert (history.iterations[-1], history.losses[-1]) == lines[-1]
