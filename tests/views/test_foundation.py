"""Joining modules, packing data, saving and displaying: what every view shares."""

import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra import numpy as arrays
from PIL import Image

pytest.importorskip("anywidget")

import matplotlib
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from matplotlib import pyplot

from caffeviz import Blob, record, show
from caffeviz.views import view_of
from caffeviz.views.bundle import bundle
from caffeviz.views.wire import pack


def modules(folder, **sources):
    for name, source in sources.items():
        (folder / f"{name}.js").write_text(source, encoding="utf-8")
    return folder / "view.js"


@pytest.mark.parametrize(
    ("sources", "message"),
    [
        ({"view": 'import { b } from "./a.js";', "a": "export const a = 1;"}, "does not export b"),
        ({"view": 'import { a } from "./a.js";', "a": 'import { b } from "./view.js";'}, "circular"),
        ({"view": 'import * as a from "./a.js";'}, "cannot join"),
        ({"view": "export default {};"}, "cannot join"),
        ({"view": "export let render;"}, "cannot join"),
        ({"view": "export function draw() {}"}, "does not export render"),
    ],
)
def test_modules_that_cannot_be_joined_are_refused(tmp_path, sources, message):
    with pytest.raises(ImportError, match=message):
        bundle(modules(tmp_path, **sources))


def test_a_module_brings_its_style_sheet_once(tmp_path):
    (tmp_path / "a.css").write_text(".only-a {}", encoding="utf-8")
    entry = modules(
        tmp_path,
        a="export const a = 1;",
        b='import { a } from "./a.js";\nexport const b = a;',
        view='import { a } from "./a.js";\nimport { b } from "./b.js";\nexport const render = () => a + b;',
    )
    assert bundle(entry).style.count(".only-a") == 1
    assert bundle(entry).script.count("const a = 1") == 1


@given(
    arrays.arrays(arrays.integer_dtypes(sizes=(8, 16, 32)) | arrays.floating_dtypes(), arrays.array_shapes())
)
def test_arrays_are_packed_flat_aligned_and_little_endian(array):
    packed = pack({"before": b"odd", "array": array.T, "nan": float("nan")})
    length = int.from_bytes(packed[:4], "little")
    head = json.loads(packed[4 : 4 + length], parse_constant=pytest.fail)
    code, start, size = head["array"]["\0"]
    assert (4 + length + start) % 8 == 0
    np.testing.assert_array_equal(
        np.frombuffer(packed, "<" + code, size, 4 + length + start), array.T.ravel()
    )


@pytest.fixture
def run_cell():
    shell = InteractiveShell.instance()
    shell.run_cell("from IPython.display import display\nfrom caffeviz import Blob, show\nx = Blob(2, 3)")

    def run(code):
        with capture_output() as captured:
            shell.run_cell(code).raise_error()
        return [output.data for output in captured.outputs if output.data]

    yield run
    InteractiveShell.clear_instance()


@pytest.mark.parametrize(
    ("code", "count"),
    [
        ("show(x)", 1),
        ("v = show(x)", 1),
        ("v = show(x)\nv", 1),
        ("show(x)\npass", 1),
        ("display(show(x))", 1),
        ("for _ in range(3): show(x)", 3),
        ("v = show(x)\nshow(v)", 2),
    ],
)
def test_show_displays_once_a_call(run_cell, code, count):
    outputs = run_cell(code)
    assert len(outputs) == count
    assert set(outputs[0]) == {"text/plain", "image/png", "application/vnd.jupyter.widget-view+json"}


def test_a_view_displays_again_in_a_later_cell(run_cell):
    run_cell("v = show(x)")
    assert len(run_cell("v")) == 1


def test_show_is_quiet_and_lazy_in_a_script():
    code = (
        "import sys, caffeviz; view = caffeviz.show(caffeviz.Blob.from_array([1, 2])); view._repr_mimebundle_()\n"
        "assert not {'lmdb', 'google.protobuf', 'caffeviz.net', 'matplotlib', 'cv2'} & set(sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, check=False)
    assert (result.returncode, result.stdout, result.stderr) == (0, b"", b"")


@pytest.mark.parametrize(
    ("things", "message"),
    [
        ((), "nothing to show"),
        ((3,), "cannot show .*int.*Blob, SyncedMemory"),
        (([1, 2],), "make an array"),
        ((Image.new("RGB", (2, 2)),), r"show\(np.asarray\(image\)\)"),
        ((np.ones(2), np.ones(2)), "two traces"),
    ],
)
def test_show_says_what_it_takes(things, message):
    with pytest.raises(TypeError, match=message):
        show(*things)


def test_a_path_is_loaded_and_stays_pageable(tmp_path):
    blob = Blob.from_array(np.random.default_rng(0).normal(size=(300, 1, 64, 64)))
    (tmp_path / "mean.binaryproto").write_bytes(blob.to_proto().SerializeToString())
    view = show(tmp_path / "mean.binaryproto", selection=(299, 0, 1, 2))
    assert view.selected_value == blob.data_at(299, 0, 1, 2)
    with pytest.raises(FileNotFoundError):
        show(str(tmp_path / "missing.binaryproto"))


def test_an_unknown_option_is_named():
    with pytest.raises(TypeError, match="no option 'colour'"):
        show(np.ones(2), colour="red")


@pytest.mark.parametrize(
    ("name", "start"), [("a.html", b"<!doctype"), ("a.PNG", b"\x89PNG"), ("a.svg", b"<?xml")]
)
def test_saving_is_repeatable_and_leaves_matplotlib_and_the_trace_alone(tmp_path, name, start):
    view = view_of(Blob.from_array(np.eye(3), name="$\\oops$ </script> 权重"))
    with matplotlib.rc_context({"text.usetex": True}), record() as trace:
        before = dict(matplotlib.rcParams.copy().items())
        view.save(tmp_path / name)
        assert dict(matplotlib.rcParams.copy().items()) == before
    first = (tmp_path / name).read_bytes()
    view.save(tmp_path / name)
    assert first.startswith(start)
    assert (tmp_path / name).read_bytes() == first
    assert not trace.events
    assert not pyplot.get_fignums()


def test_a_format_that_the_view_lacks_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"saves as \.html, \.png, \.svg"):
        view_of(np.eye(2)).save(tmp_path / "a.gif")
    assert not list(tmp_path.iterdir())
