"""``caffeviz time``."""

import re

import pytest

import caffeviz
from caffeviz.cli import main

pytestmark = pytest.mark.usefixtures("simulated")

NET = """
layer { name: "data" type: "Input" top: "data" input_param { shape { dim: 8 dim: 1 dim: 12 dim: 12 } } }
layer { name: "conv" type: "Convolution" bottom: "data" top: "conv"
        convolution_param { num_output: 4 kernel_size: 3 } }
layer { name: "relu" type: "ReLU" bottom: "conv" top: "conv" include { phase: TRAIN } }
layer { name: "extra" type: "TanH" bottom: "conv" top: "extra" include { stage: "wide" } }
"""


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.prototxt").write_text(NET)

    def run(*flags, status=0):
        assert main(["time", "-model", "net.prototxt", *flags]) == status
        return capsys.readouterr()[status]

    return run


def layers(text):
    rows = re.findall(r"^  (\w+) +\w+ +([\d.]+) +([\d.]+) +[\d.]+%$", text, re.M)
    return {name: (float(forward), float(backward)) for name, forward, backward in rows}


def test_cpu_mode_is_measured_and_the_timeline_adds_up(run):
    text = run("-iterations=3", "-o", "line.json", "-o", "line.html")
    assert "3 iterations, measured on the host" in text
    assert list(layers(text)) == ["data", "conv", "relu"]
    line = caffeviz.load("line.json")
    assert [span.name for span in line.spans] == ["data", "conv", "relu", "relu", "conv", "data"] * 3
    backward = sum(span.seconds for span in line.layers()["conv", "backward"]) / 3
    assert layers(text)["conv"][1] == pytest.approx(backward * 1e3, abs=1e-3)
    assert float(re.search(r"Total Time: (\S+) ms\.", text)[1]) == pytest.approx(line.seconds * 1e3, abs=1e-3)


def test_gpu_mode_with_no_card_is_modelled_and_the_same_on_every_run(run):
    text = run("-gpu", "0", "-o", "line.json")
    assert "modelled on a T4" in text and text == run("--gpu=0", "-o", "line.json")
    times = layers(text)
    assert times["data"] == (0, 0) and times["relu"][0] > 0
    assert times["conv"][1] > 0  # With no loss, Caffe's tool still works out the parameters' gradients.
    assert sum(map(sum, times.values())) == pytest.approx(caffeviz.load("line.json").seconds * 1e3, abs=5e-3)
    assert layers(run("-gpu", "0", "-iterations", "3")) == times
    assert "modelled on an H100" in run("-card", "h100")


def test_phase_and_stage_choose_the_layers(run):
    assert list(layers(run("-phase", "TEST", "-stage", "wide", "-iterations", "1"))) == [
        "data",
        "conv",
        "extra",
    ]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-iterations", "0"], "at least 1"),
        (["-card", "T5"], "no model of the card"),
        (["-o", "line.gif"], "must end in"),
        (["-o", "missing/line.html"], "does not exist"),
    ],
)
def test_bad_flags_are_refused(run, flags, message):
    assert message in run(*flags, status=1)
