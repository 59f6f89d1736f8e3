"""Programs as students and engineers write them: each gets its finding, on the line where the fix is typed."""

import operator
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import caffeviz
from caffeviz import Blob, record
from tests.trace.programs import run

HEAD = """
import pickle
import numpy as np
from caffeviz import Blob, Stream, array_module, host_work, pinned, set_mode_gpu, synchronize, to_device, to_host
from caffeviz.math import *
w, t, base = Blob.from_array(np.ones((8, 8)), name="w"), np.zeros((8, 8)), 0
d, staging = to_device(np.ones(200, "f")), pinned(np.zeros(200, "f"))
def mse(a, b): return ((np.asarray(a) - b) ** 2).mean()
"""


def found(body, head=HEAD, **options):
    return [(finding.kind, finding.line) for finding in run(head, body, **options).findings()]


@pytest.mark.parametrize(
    "use",
    [
        "mse(w.data, t) + base",
        "pickle.dumps({'w': w.data})",
        "[row @ row for row in w.data]",
        "np.array(w.data)",
    ],
)
def test_any_read_through_dot_data_wastes_a_copy(use):
    body = f"for _ in range(3):\n    caffe_gpu_scal(64, 0.9, w.mutable_gpu_data())\n    {use}"
    (finding,) = run(HEAD, body).findings()
    assert (finding.kind, finding.line, finding.nbytes) == ("unneeded_mutable", 3, 2 * 256)
    assert finding.message.startswith(
        "Line 2 copied 256 B that the device already held, because w.data on line 3 marked its copy stale"
    )
    assert "If line 3 only reads, use w.cpu_data(). These copies take" in finding.message
    fixed = run(HEAD, body.replace("w.data", "w.cpu_data()"))
    assert finding.saving == pytest.approx(
        run(HEAD, body).timeline("T4").seconds - fixed.timeline("T4").seconds
    )


@pytest.mark.parametrize(
    "read",
    [
        "kept.sum()",
        "str(kept)",
        "kept[2, 3]",
        "np.linalg.norm(kept)",
        "t + kept",
        "list(kept[0])",
        "np.array(kept, subok=True)",
    ],
)
@pytest.mark.parametrize("light", [False, True])
def test_numpy_reads_a_kept_array_after_the_device_has_written(read, light):
    body = f"kept = w.cpu_data()\ncaffe_gpu_scal(64, 2, w.mutable_gpu_data())\n{read}"
    assert found(body, light=light) == [("stale_read", 3)]
    assert found(body.replace("\n" + read, f"\nkept = w.cpu_data()\n{read}"), light=light) == []


def test_one_kept_array_is_one_finding_however_many_lines_use_it():
    kept = "kept = w.mutable_cpu_data()\nkept += 1\nw.gpu_data()\n"
    assert found(kept + "w.scale_data(2)\nkept.sum()\nkept.max()") == [("stale_read", 5)]
    assert found(kept + "kept[0] = 5\nw.asum_data()\nkept[1] = 5\nw.asum_data()") == [("stale_write", 4)]


def test_advice_names_a_line_that_joins_in_only_in_later_rounds():
    body = (
        "for i in range(4):\n    w.mutable_gpu_data()[0] += 1\n    w.data.min()\n    if i % 2: w.data.max()"
    )
    (finding,) = run(HEAD, body).findings()
    assert finding.line == 3 and "on line 4 too" in finding.fix


def test_a_ping_pong_is_at_the_hosts_step_unless_a_mutable_read_causes_it():
    loop = "for _ in range(5):\n    caffe_gpu_{}w.mutable_gpu_data())\n    w.data[...] += 1"
    assert found(loop.format("scal(64, 2, ")) == [("ping_pong", 3)]
    (finding,) = run(HEAD, loop.format("asum(64, ")).findings()
    assert [each.kind for each in (finding, *finding.related)] == ["unneeded_mutable", "ping_pong"]


def test_a_download_that_a_second_access_may_read_is_not_overwritten_unread():
    assert found("w.mutable_gpu_data()[0] += 1\nnp.copyto(w.data, np.array(w.data) * 2)") == []


def test_a_masked_array_of_a_watched_one_prints_and_pickles_as_any_other():
    watched, bare = (np.ma.masked_equal(each, 1) for each in (caffeviz.pinned([1, 2]), np.array([1, 2])))
    assert repr(watched) == repr(bare) and b"caffeviz" not in pickle.dumps(watched)


def test_an_installed_librarys_read_is_blamed_on_the_line_that_called_it():
    head = HEAD + 'exec(compile("def total(a): return a.sum()", "lib/site-packages/sums.py", "exec"))'
    assert found("kept = w.cpu_data()\nw.gpu_data(), w.scale_data(2)\ntotal(kept)", head) == [
        ("stale_read", 3)
    ]


@pytest.mark.parametrize(
    "download",
    ["to_host(d, stream=s)", "to_host(d, stream=s, out=staging)", "d.get(out=staging, blocking=False)"],
)
def test_reading_a_download_before_the_wait(download):
    body = f"s = Stream()\nh = {download}\nh.mean()\nsynchronize()\nh.mean()"
    assert found(body) == [("stream_race", 3)]


@pytest.mark.parametrize(
    ("work", "kinds"),
    [
        ("d = to_device(np.tanh(to_host(d) * 2) + 1)", ["ping_pong"]),
        ("staging -= 0.1 * d.get(); d.set(staging)", ["ping_pong"]),
        ("caffe_axpy(200, -0.1, d.get(), mine); d.set(mine)", ["ping_pong"]),
        ("to_host(d).sum(); d = to_device(np.ones(200, 'f'))", []),
        ("d.get(out=staging); staging[...] = 1; d.set(staging)", []),
    ],
)
def test_explicit_copies_ping_pong_if_the_upload_was_computed_from_the_download(work, kinds):
    body = f"mine = np.ones(200, 'f')\nfor _ in range(4):\n    {work}"
    assert [kind for kind, _ in found(body)] == kinds


STALL = """
big = array_module(d).ones((1024, 1024), "f")
for _ in range(4):
    {work}
    loss = float(big[0, 0])
    {more}
"""


@pytest.mark.parametrize(
    ("body", "lines"),
    [
        ("total = sum(float(d[i]) for i in range(200))", [1]),
        ("for _ in range(200):\n    d *= 0.5\n    progress = float(d[0])", []),
        ("for _ in range(5):\n    progress = float(d[0])", []),
        ("count = sum(1 for i in range(200) if d[i] > 0.5)", [1]),
        ("for i in range(200):\n    low = float(d[i:].min())\n    high = float(d[i:].max())", [2, 3]),
        ("for _ in range(200):\n    progress = float(to_device(t).sum())", []),
        (STALL.format(work="big @ big", more="[d.__imul__(1) for _ in range(20)]"), [4]),
        (STALL.format(work="big @ big", more="caffe_axpy(big.size, 1, host, host)"), [4]),
        (STALL.format(work="big @ big", more="host_work(0.001); float(big[1, 1])"), [4, 5]),
    ],
    ids=["values", "progress", "few", "tests", "reductions", "batches", "launches", "host math", "two"],
)
def test_reads_in_a_loop_are_a_finding_when_their_waits_matter(body, lines, simulated):
    findings = run(HEAD + "host = np.ones(1 << 20, 'f')", body).findings()
    assert [(f.kind, f.line) for f in findings][:1] == [("sync_in_loop", line) for line in lines][:1]
    assert all(f.saving is None and f.cost > 0 and "waits add" in f.message for f in findings)


NET = """
import caffeviz.pycaffe as caffe
from pathlib import Path
Path("net.prototxt").write_text('''
layer { name: "data" type: "Input" top: "data" input_param { shape { dim: 10 dim: 1 dim: 8 dim: 8 } } }
layer { name: "c" type: "Convolution" bottom: "data" top: "c"
        convolution_param { num_output: 4 kernel_size: 1 weight_filler { type: "gaussian" } } }
%s''')
caffe.set_mode_gpu()
net = caffe.Net("net.prototxt", caffe.TEST)
net.blobs["data"].data[...] = 1
"""
RELU = 'layer { name: "r" type: "ReLU" bottom: "c" top: "r" }'


@pytest.mark.parametrize("light", [False, True])
def test_waste_that_a_line_causes_inside_pycaffes_forward(tmp_path, monkeypatch, light):
    monkeypatch.chdir(tmp_path)
    body = 'for _ in range(3):\n    net.forward()\n    net.blobs["c"].data.sum()'
    (finding,) = [each for each in run(NET % RELU, body, light=light).findings() if each.blob == "c"]
    assert (finding.line, finding.nbytes) == (3, 2 * 10_240) and "net.blobs['c'].cpu_data()" in finding.fix
    assert "overwr" in finding.problem and "capacity" not in finding.problem
    smaller = NET % RELU + "net.forward(); net.blobs['data'].reshape(1, 1, 8, 8); net.reshape()"
    problems = [each.problem for each in run(smaller, body, light=light).findings() if each.blob == "c"]
    assert ["the whole capacity, though the shape needs 1.02 kB" in each for each in problems] == [True]


def test_pycaffes_forward_itself_hands_out_its_outputs_as_mutable(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    body = "for _ in range(3):\n    net.forward()['c'].sum()"
    (finding,) = run(NET % "", body).findings()
    assert (finding.kind, finding.line) == ("unneeded_mutable", 2) and "caffeviz.Net" in finding.fix
    assert found(body, (NET % "").replace("net = caffe.Net", "import caffeviz; net = caffeviz.Net")) == []


def test_arrays_are_named_after_the_code_that_makes_them():
    trace = run(HEAD, "y = d * 2 + 1\ndef f(a): return a - 1\nz, _ = f(y), to_host(y)")
    names = [(buffer.name, buffer.origin) for buffer in trace.buffers.values() if buffer.side == "gpu"]
    assert sorted(names) == [("d", "older"), ("d * 2", "new"), ("y", "new"), ("z", "new")]
    assert [event.blob for event in trace.events if event.kind == "free"] == ["d * 2"]


OTHERS = st.sampled_from(
    [
        2,
        0.5,
        np.float64(3),
        [1, 0],
        np.eye(2),
        np.array([[0, 1], [1, 0]]).view(np.matrix),
        np.ma.masked_equal([[0, 1], [2, 0]], 1),
    ]
)
OPERATIONS = st.sampled_from(
    [
        *(
            operator.add,
            operator.mul,
            operator.truediv,
            operator.pow,
            operator.matmul,
            operator.lt,
            operator.eq,
        ),
        *(
            operator.imul,
            np.dot,
            np.maximum,
            lambda a, b: np.where(a > 1, a, b),
            lambda a, b: np.stack([a, a + b]),
        ),
        *(
            lambda a, _: a.T.cumsum(0),
            lambda a, _: a.std(),
            lambda a, _: repr(a[::-1]),
            lambda a, _: list(a[0]),
        ),
    ]
)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning", "ignore::RuntimeWarning")
@given(OPERATIONS, OTHERS, st.booleans(), st.booleans())
def test_recording_changes_no_value(operation, other, is_reflected, is_downloaded):
    def outcome():
        blob = Blob.from_array([[1, 2], [3, 4]])
        blob.mutable_gpu_data() if is_downloaded else blob.gpu_data()
        operands = blob.data, other.copy() if hasattr(other, "copy") else other
        try:
            return repr(operation(*operands[:: -1 if is_reflected else 1])), caffeviz.to_host(
                blob.gpu_data()
            ).tolist()
        except (TypeError, ValueError, AttributeError) as error:
            return type(error)

    with record():
        recorded = outcome()
    assert repr(recorded) == repr(outcome())
