"""What a saved trace may hold of the user's source and folders."""

import json
import runpy
import sys

import caffeviz

SCRIPT = """\
import caffeviz as cv
import helper
TOKEN = "secret 1"

def upload(blob):
    blob.gpu_data()  # in a function

def unused():
    return "secret 2"

def main():
    password = "secret 3"
    x = cv.Blob(4)
    key = "secret 4"
    with cv.record() as trace:
        pass  # in the block
        upload(x), helper.read(x)
    return trace, "secret 5"

trace, _ = main()
"""
HELPER = 'TOKEN = "secret 6"\ndef read(blob):\n    return blob.cpu_data()\n'


def test_only_the_block_its_functions_and_the_blobs_lines_are_kept(tmp_path, monkeypatch):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "helper.py").write_text(HELPER, encoding="utf-8")
    (tmp_path / "helper.py").write_text(SCRIPT, encoding="utf-8")  # Two files of one name.
    monkeypatch.syspath_prepend(tmp_path / "lib")
    trace = runpy.run_path(str(tmp_path / "helper.py"))["trace"]
    monkeypatch.delitem(sys.modules, "helper")
    trace.save(tmp_path / "trace.json")
    text = (tmp_path / "trace.json").read_text("utf-8")
    assert "secret" not in text and tmp_path.name not in text
    assert sorted(map(list, json.loads(text)["sources"].values())) == [
        ["2", "3"],
        ["5", "6", "13", "15", "16", "17"],
    ]
    loaded = caffeviz.load(tmp_path / "trace.json")
    assert [loaded.sources[access.file][access.line].split()[0] for access in loaded.accesses] == [
        "blob.gpu_data()",
        "return",
    ]


def test_a_script_that_is_recorded_whole_keeps_the_statements_with_events(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        'from caffeviz import Blob\nx = Blob(1)\nTOKEN = "secret"\nfor _ in "ab":\n    pass\n    x.data\n',
        "utf-8",
    )
    with caffeviz.record() as trace:
        kept = runpy.run_path(str(script))
    assert list(trace.sources[str(script)]) == [2, 4, 5, 6] and kept["TOKEN"]


def test_a_recording_that_a_helper_begins_keeps_no_more(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import contextlib, caffeviz\n"
        "def main():\n"
        "    password = 'secret'\n"
        "    with contextlib.ExitStack() as stack:\n"
        "        trace = stack.enter_context(caffeviz.record())\n"
        "        caffeviz.Blob(1).gpu_data()\n"
        "    return trace\n"
        "trace = main()\n",
        "utf-8",
    )
    assert list(runpy.run_path(str(script))["trace"].sources[str(script)]) == [6]
