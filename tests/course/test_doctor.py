import sys

import pytest

import caffeviz
from caffeviz.cli import main
from caffeviz.course import doctor

pytest.importorskip("jupyterlab")


def test_a_whole_install_is_ready(capsys):
    assert main(["doctor"]) == 0
    report = capsys.readouterr().out
    assert all(word in report for word in ("Device", "BLAS", "thread", "anywidget", " notebooks", "Ready"))


@pytest.mark.parametrize("module", ["anywidget", "lmdb", "jupyterlab"])
def test_a_missing_library_comes_with_its_fix(monkeypatch, capsys, module):
    monkeypatch.setitem(sys.modules, module, None)
    assert main(["doctor"]) == 1
    problem, fix = capsys.readouterr().out.split("FAIL")[1].splitlines()[:2]
    assert module in problem
    assert "pip install" in fix and module in fix


def test_a_driver_that_goes_unused_is_pointed_out(monkeypatch):
    device = caffeviz.current_device()
    if device.name == "cuda":
        pytest.skip("CUDA is in use")
    monkeypatch.setattr(device, "reason", "chosen because cupy is not installed")
    monkeypatch.setattr(doctor.shutil, "which", lambda name: name)
    report = next(report for report in doctor.examine() if report.topic == "Device")
    assert (report.status, report.fix) == ("note", "cupy is not installed")
