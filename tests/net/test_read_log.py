"""Reading Caffe's training logs."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from caffeviz import load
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
    assert history.learning_rates[:8] == [0.02] * 3 + [0.01] * 3 + [0.005] * 2
    assert (
        math.isnan(history.learning_rates[8]) and not history.unread_lines
    )  # No update follows the last loss.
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


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *[(text, "nan") for text in ("1.#QNAN", "-1.#IND", "1.#SNAN0", "-nan(ind)", "NaN")],
        *[("1.#INF", "inf"), ("-1.#INF00", "-inf"), ("1e-005", "1e-05"), ("2.5E+3", "2500.0"), (".5", "0.5")],
        *[(text, None) for text in ("1e-", "0,25", "1.#J", "0.3.1", "12abc", "")],
    ],
)
def test_a_number_is_read_whole_or_not_at_all(tmp_path, text, value):
    history = read(tmp_path, glog("Iteration 0, loss = 2", f"Iteration 1, loss = {text}"))
    assert list(map(str, history.losses[1:])) == ([value] if value else [])
    assert history.unread_lines == ([] if value else [2])


@given(st.integers(REAL.index("Iteration 1 ("), len(REAL)), st.sampled_from(["", glog("Use CPU.")]))
def test_a_log_cut_anywhere_gives_only_its_own_numbers(tmp_path_factory, length, appended):
    folder = tmp_path_factory.getbasetemp()
    whole, cut = read(folder, REAL), read(folder, REAL[:length] + appended)
    assert cut.losses == whole.losses[: len(cut.losses)]
    assert all(
        a == b or math.isnan(a) for a, b in zip(cut.learning_rates, whole.learning_rates, strict=False)
    )
    assert all(a.outputs.items() <= b.outputs.items() for a, b in zip(cut.tests, whole.tests, strict=False))


@pytest.mark.parametrize(
    ("loss", "rate"),
    [
        ("Iteration 5 (0.2 s), loss = 2", "Iteration 5 (241.0/s), lr = 0.1"),
        ("Iteration 5 (4 iter/s, 2s/5 iter), 0.5/90ep, loss = 2", "Iteration 5, lr = 0.1, m = 0.9, wd = 0"),
        ("[0] Iteration 5, loss = 2, 3 iter/s avg", "    (0.0)    Iteration 5, lr = 0.1"),
    ],
)
def test_the_lines_of_forks(tmp_path, loss, rate):
    history = read(tmp_path, glog(loss, rate))
    assert (history.iterations, history.losses, history.learning_rates) == ([5], [2], [0.1])


def test_no_value_goes_to_another_iteration_or_run(tmp_path):
    first = ["Iteration 0, Testing net (#0)", "Test net output #0: a = 1", "Iteration 9, Tes"]
    first += ["Test net output #0: a = 2", "Iteration 10, loss = 3", "Iteration 10, lr = 0.1"]
    history = read(tmp_path, glog(*first, "Iteration 5, loss = 4", "Iteration 10, loss = 5"))
    assert history.tests == [(0, 0, {"a": 1})] and history.unread_lines == [3, 4]
    assert history.losses == [4, 5] and all(map(math.isnan, history.learning_rates))


def test_what_is_left_out_is_said_and_no_missing_value_is_printed(tmp_path):
    pytest.importorskip("anywidget")
    from caffeviz import show

    read(
        tmp_path,
        glog("Iteration 0, loss = 2", "Iteration 0, lr = 0.5", "Iteration 1, loss = 1", "Iteration 1, l"),
    )
    with pytest.warns(UserWarning, match=r"a\.log: Left out 1 line .*line 4"):
        history = load(tmp_path / "a.log")
    text = show(history).text()
    assert "learning rate: 0.5 at 0\n" in text and "Left out 1 line" in text and "1 line" in repr(history)
    assert "rate" not in show(read(tmp_path, glog("Iteration 0, loss = 2"))).text()


@pytest.mark.parametrize(
    "name", ["slurm-1.out", "a.txt", "a.prototxt", "a.json", "a.caffemodel", "a.h5", "a"]
)
def test_a_log_is_known_under_any_name_after_any_preamble(tmp_path, name):
    (tmp_path / name).write_text("Collecting numpy\n" * 5000 + REAL, encoding="utf-8")
    assert load(tmp_path / name).losses == read(tmp_path, REAL).losses


def scores(*values, name="acc"):
    return [f"Test net output #{i}: {name} = {value}" for i, value in enumerate(values) if value]


@pytest.mark.parametrize(
    ("first", "lost"),
    [([], ["Iteration 0, Testing net (#1"]), ([0.1], ["Iteration 9, Testing n"]), ([0.1], [])],
)
def test_the_outputs_of_a_test_whose_first_line_is_lost_join_no_other(tmp_path, first, lost):
    lines = ["Iteration 0, loss = 2", "Iteration 0, Testing net (#0)", *scores(*first), *lost]
    history = read(tmp_path, glog(*lines, *scores(0.9), *scores(None, 0.2, name="loss")))
    assert [test.outputs for test in history.tests] == [{"acc": value} for value in first]
    assert history.unread_lines[-2:] == [len(lines) + 1, len(lines) + 2]


@pytest.mark.parametrize("values", [(4,), (4, "1e-", 6), (None, 5, 6)])
def test_an_output_that_lacks_a_value_is_left_out(tmp_path, values):
    whole = ["Iteration 0, Testing net (#0)", *scores(1, 2, 3)]
    history = read(tmp_path, glog(*whole, "Iteration 9, Testing net (#0)", *scores(*values)))
    assert [test.outputs["acc"].tolist() for test in history.tests] == [[1, 2, 3]]
    assert history.unread_lines == list(range(6, 6 + len(scores(*values))))


def test_a_log_with_the_zeros_that_a_crash_leaves_is_known(tmp_path):
    (tmp_path / "nohup.out").write_text("\0" * 99 + REAL, encoding="utf-8")
    assert load(tmp_path / "nohup.out").losses == read(tmp_path, REAL).losses


@pytest.mark.parametrize("end", ["", "\n"])
def test_a_missing_line_end_is_named_as_the_cause(end, tmp_path):
    (tmp_path / "a.log").write_text(
        f"Iteration 0, loss = 2\nIteration 1, loss = ?\nIteration 2, loss = 1{end}"
    )
    history = read_training_log(tmp_path / "a.log")
    assert history.losses == ([2, 1] if end else [2])
    assert ("no line end" in history.unread_note()) == (not end)
