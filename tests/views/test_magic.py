"""%%caffeviz, in a shell of its own."""

import pytest

pytest.importorskip("anywidget")

from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from traitlets.config import Config


@pytest.fixture
def run(tmp_path):
    config = Config({"HistoryManager": {"enabled": False}})
    shell = InteractiveShell.instance(config=config, ipython_dir=str(tmp_path), user_ns={})
    shell.run_cell("%load_ext caffeviz\nfrom caffeviz import Blob")

    def run(cell):
        with capture_output(display=False), capture_output(False, False) as captured:
            result = shell.run_cell(cell)
        texts = [output.data["text/plain"] for output in captured.outputs]
        return result, texts, shell.user_ns

    yield run
    shell.restore_sys_module_state()
    shell.cleanup()
    InteractiveShell.clear_instance()


def test_it_records_shows_once_and_numbers_lines_as_the_editor_does(run):
    result, texts, names = run("%%caffeviz t --light\n\nx = Blob(2, name='x')\n%pwd\nx.gpu_data().size")
    result.raise_error()
    assert "line 5  x.gpu_data()" in texts[0] and len(texts) == 1 and result.result == 2
    assert names["t"].light and names["x"].name == "x"
    (lines,) = names["t"].sources.values()
    assert lines[5] == "x.gpu_data().size"
    assert list(lines) == [1, 2, 3, 4, 5], "the whole cell is the recorded block"


def test_a_failing_cell_shows_how_far_it_got_and_still_fails(run):
    result, texts, _ = run("%%caffeviz --predict\nx = Blob(2)\nx.cpu_data()\n1 / 0")
    assert isinstance(result.error_in_exec, ZeroDivisionError)
    assert texts[0].startswith("Sync player: 1 step to predict")


@pytest.mark.parametrize(
    "cell", ["%%caffeviz --fast\nran = 1", "%%caffeviz 1x\nran = 1", "%%caffeviz\nran = 1\nif"]
)
def test_bad_input_runs_nothing(run, cell):
    result, texts, names = run(cell)
    assert not result.success and not texts and "ran" not in names


@pytest.mark.parametrize(
    ("ending", "value"), [("len('权重');", None), ("(2) ;  # quiet", None), ("2  # so;", 2)]
)
def test_a_semicolon_silences_the_result_as_in_any_cell(run, ending, value):
    result, texts, _ = run(f"%%caffeviz\nBlob(2).gpu_data()\n{ending}")
    assert result.success and result.result == value and len(texts) == 1
