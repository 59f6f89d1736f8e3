"""caffeviz trace."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("anywidget")

from caffeviz import Trace
from caffeviz.cli import main

USE = "from caffeviz import Blob\nx = Blob.from_array([1, 2], name='权重')\nx.gpu_data()\n"


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda text, **how: (
        Path("script.py").write_text(text, **{"encoding": "utf-8"} | how) and "script.py"
    )


def test_it_runs_a_script_as_python_would_and_writes_each_output(script, tmp_path, capsys):
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "beside_the_script.py").write_text("", encoding="utf-8")
    text = USE + "import os, sys, beside_the_script\nos.chdir('elsewhere')\nprint(__name__, sys.argv[1:])\n"
    before = sys.argv[:], sys.path[:]
    assert main(["trace", script(text), "-o", "a.html", "-o", "a.json", "--args", "-o", "7"]) == 0
    assert (sys.argv, sys.path) == before
    printed = capsys.readouterr().out
    assert "__main__ ['-o', '7']" in printed and "1 copy" in printed and "No findings." in printed
    assert "3 steps, 1 copy (8 B)" in (tmp_path / "a.html").read_text(encoding="utf-8")
    (lines,) = Trace.load(tmp_path / "a.json").sources.values()
    assert lines[3] == "x.gpu_data()"


@pytest.mark.parametrize(
    ("ending", "status", "words"),
    [
        ("1 / 0", 1, "ZeroDivisionError"),
        ("raise SystemExit(3)", 3, ""),
        ("raise SystemExit('no data')", 1, "no data"),
        ("import asyncio; raise asyncio.CancelledError", 1, "CancelledError"),
        ("raise KeyboardInterrupt", 130, "KeyboardInterrupt"),
    ],
)
def test_a_script_that_stops_still_leaves_its_trace(script, capsys, ending, status, words):
    assert main(["trace", script(USE + ending), "-o", "a.json"]) == status
    errors = capsys.readouterr().err
    assert words in errors and "runpy" not in errors
    assert Trace.load("a.json").events[-1].name == "gpu_data"


@pytest.mark.parametrize("text", ["if", "import no_such_module"])
def test_a_script_that_cannot_start_overwrites_nothing(script, capsys, text):
    Path("a.html").write_text("earlier", encoding="utf-8")
    assert main(["trace", script(text), "-o", "a.html"]) == 1
    assert "Error" in capsys.readouterr().err
    assert Path("a.html").read_text(encoding="utf-8") == "earlier"


@pytest.mark.parametrize(("output", "words"), [("a.txt", "must end in"), ("no/a.html", "does not exist")])
def test_a_bad_output_is_refused_before_the_script_runs(script, capsys, output, words):
    assert main(["trace", script("print('ran')"), "-o", output]) == 1
    printed = capsys.readouterr()
    assert words in printed.err and not printed.out


def test_a_script_from_windows_in_a_terminal_without_unicode(script):
    name = script(USE + "权 = x; 权.data\nx.gpu_data()\n", encoding="utf-8-sig", newline="\r\n")
    command = [sys.executable, "-m", "caffeviz", "trace", name]
    done = subprocess.run(
        command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "ascii"}, check=True
    )
    assert rb"use \u6743.cpu_data()" in done.stdout


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("import os; reader, writer = os.pipe(); os.dup2(writer, 1); os.close(reader)", 0),
        ("class Tee: write = flush = lambda *_: None\nsys.stdout = Tee()", 0),
        ("sys.stdout.close()", 1),
    ],
)
def test_the_trace_is_kept_whatever_becomes_of_stdout(script, ending, status):
    command = [
        sys.executable,
        "-m",
        "caffeviz",
        "trace",
        script(f"{USE}import sys\n{ending}"),
        "-o",
        "a.json",
    ]
    done = subprocess.run(command, capture_output=True, check=False)
    assert done.returncode == status and b"Traceback" not in done.stderr
    assert len(Trace.load("a.json").copies) == 1


def test_a_script_s_own_options_earn_the_usage_that_names_args(script, capsys):
    with pytest.raises(SystemExit):
        main(["trace", script(USE), "--epochs", "3"])
    assert "[--args ...]" in capsys.readouterr().err


def test_an_ascii_terminal_gets_plain_signs_and_no_control_codes(script):
    assert main(["trace", script(USE.replace("权重", r"\x1b[2J")), "-o", "a.json"]) == 0
    command = [sys.executable, "-m", "caffeviz", "inspect", "a.json"]
    done = subprocess.run(
        command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "ascii"}, check=True
    )
    assert b"host -> device" in done.stdout and rb"\x1b[2J.gpu_data()" in done.stdout


@pytest.mark.parametrize(
    ("option", "words"), [("--card=Z80", "no model of the card"), ("--steps=0", "at least 1")]
)
def test_a_bad_option_for_pytorch_is_refused_before_the_script_runs(script, capsys, option, words):
    assert main(["trace", script("print('ran')"), option]) == 1
    printed = capsys.readouterr()
    assert words in printed.err and not printed.out


def test_options_for_pytorch_are_not_silently_ignored(script, capsys):
    assert main(["trace", script(USE), "--steps", "2"]) == 0
    assert "had no effect" in capsys.readouterr().out
