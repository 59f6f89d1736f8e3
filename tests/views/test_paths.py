"""Saved pages and pictures name files without their folders."""

import base64
import re
import zlib

import pytest

pytest.importorskip("anywidget")

from caffeviz import show
from caffeviz.proto import NetParameter, SolverParameter, SolverState
from caffeviz.views.paths import without_folders


def things(folder):
    layers = [
        {
            "type": "Data",
            "top": ["x"],
            "data_param": {"source": f"{folder}db"},
            "transform_param": {"mean_file": f"{folder}mean"},
        },
        {"type": "ImageData", "image_data_param": {"source": f"{folder}list", "root_folder": folder}},
        {"type": "Python", "python_param": {"param_str": f"{{'root': '{folder}voc', 'scale': 1/255}}"}},
    ]
    net = NetParameter(layer=layers, name="/home/secret/model.onnx")
    solver = SolverParameter(net=f"{folder}net", snapshot_prefix=f"{folder}run", net_param={"layer": layers})
    return net, solver, SolverState(learned_net=f"{folder}weights")


@pytest.mark.parametrize("folder", ["/home/a secret/秘/", "C:\\Users\\secret\\", "secret/data/"])
def test_no_saved_file_holds_a_folder(tmp_path, monkeypatch, folder):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    for thing in things(folder):
        view = show(thing)
        view.save("~/view.html")
        view.save("~/view.svg")
        page = (tmp_path / "view.html").read_bytes()
        inside = zlib.decompress(base64.b64decode(re.search(rb'startPage\("([\w+/=]+)"\)', page)[1]))
        assert b"secret" not in page + inside + (tmp_path / "view.svg").read_bytes()
    assert "secret" in repr(view)  # The text form is for the user, and is as the file has it.


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('source: "/data/train_lmdb/"', 'source: "train_lmdb"'),
        ('param_str: "scale: 1/255, list: ../a/b.txt"', 'param_str: "scale: 1/255, list: b.txt"'),
        ('name: "/block/conv" top: "a/1x1"', 'name: "/block/conv" top: "a/1x1"'),
    ],
)
def test_names_of_files_and_all_else_stay(text, expected):
    assert without_folders(text) == expected
