"""``caffeviz trace`` on PyTorch scripts, and the examples in the manual."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import caffeviz.torch
from caffeviz import Trace
from caffeviz.cli import main

SCRIPT = """\
import importlib.util
assert importlib.util.find_spec("torch")
from torch import nn
import torch

def main():
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = nn.Linear(WIDTH, WIDTH).to(device)
    optimizer = torch.optim.Adam(model.parameters())
    data = torch.utils.data.DataLoader(torch.ones(64, WIDTH), 8, pin_memory=True, **WORKERS)
    for batch in data:
        try:
            loss = model(batch.to(device, non_blocking=True)).sum()
            loss.backward()
            optimizer.step()
        except Exception:
            raise
        print(device, loss.item())
    with open("model.pt", "wb") as file:
        torch.save(model.state_dict(), file)

if __name__ == "__main__":
    main()
"""


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(width=512, workers="{}", start=""):
        text = start + SCRIPT.replace("WIDTH", str(width)).replace("WORKERS", workers)
        Path("train.py").write_text(text, encoding="utf-8")
        return "train.py"

    return write


def test_the_card_comes_with_the_import_of_torch_and_the_run_ends_on_one_screen(script):
    name = script(workers="dict(num_workers=1, multiprocessing_context='spawn')")
    command = [
        sys.executable,
        "-m",
        "caffeviz",
        "trace",
        name,
        "--card",
        "a100",
        "--steps",
        "4",
        "-o",
        "a.json",
    ]
    done = subprocess.run(command, capture_output=True, text=True, encoding="utf-8", check=True)
    assert done.stdout.count("cuda ") == 3 and not Path("model.pt").exists()
    screen = done.stdout[done.stdout.index("PyTorch on a simulated A100") :]
    for words in (
        "of 40 GB",
        "optimiser state",
        "device is busy",
        "print(device, loss.item())",
        "after 4 optimiser",
        "A spawned process",
    ):
        assert words in screen
    assert screen.count("\n") < 24
    trace = Trace.load("a.json")
    assert trace.timeline().card == "A100" and [finding.line for finding in trace.findings()] == [18]


def test_a_script_that_does_not_fit_still_gets_its_summary(script, capsys):
    assert main(["trace", script(33_000), "--shapes-only"]) == 1
    printed = capsys.readouterr()
    assert "CUDA out of memory" in printed.err and "kernels.py" not in printed.err
    assert re.search(r"optimiser state +4.36 GB", printed.out)
    assert "Memory: it ran out" in printed.out and "values are not real" in printed.out
    assert not torch.overrides.has_torch_function((torch.ones(1),))


def test_shapes_only_stops_at_a_save_even_if_the_script_installs_a_card_itself(script, capsys):
    Path("model.pt").write_bytes(b"a week of training")
    assert (
        main(
            [
                "trace",
                script(start="import caffeviz.torch; caffeviz.torch.install('V100')\n"),
                "--shapes-only",
            ]
        )
        == 0
    )
    printed = capsys.readouterr().out
    assert "simulated V100" in printed and "refused to overwrite model.pt" in printed
    assert Path("model.pt").read_bytes() == b"a week of training"


def test_shapes_only_also_keeps_an_exit_handler_from_saving(script):
    Path("model.pt").write_bytes(b"a week of training")
    start = "import atexit, torch; atexit.register(lambda: torch.save(torch.ones(9), 'model.pt'))\n"
    command = [
        sys.executable,
        "-m",
        "caffeviz",
        "trace",
        script(start=start),
        "--shapes-only",
        "--steps",
        "1",
    ]
    done = subprocess.run(command, capture_output=True, text=True, encoding="utf-8", check=True)
    assert (
        "refused to save model.pt" in done.stderr and Path("model.pt").read_bytes() == b"a week of training"
    )


def test_a_script_that_stays_on_the_cpu_is_told_so(script, capsys):
    assert main(["trace", script(start="import torch; raise SystemExit\n")]) == 0
    assert "put nothing on the card" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["docs/pytorch.md", "README.md"])
def test_the_manual_s_examples_run(name):
    """They are fenced as "py", which keeps them from the tests that run without torch."""
    page = Path(__file__).parents[2] / name
    examples = re.findall(r"^```py\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
    assert examples or name == "README.md"
    try:
        exec("\n".join(examples), {})
    finally:
        caffeviz.torch.install().remove()
