"""Whole programs with known verdicts: written out, and generated."""

import textwrap
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import caffeviz
from tests.trace.programs import run


def programs_in(path):
    head, *blocks = path.read_text("utf-8").split("\n## ")
    for block in blocks:
        title, _, body = block.partition("\n")
        name, verdict = (part.strip() for part in title.split("|"))
        yield pytest.param(head, body, verdict, id=name)


def findings_of(head, body):
    if "write_lenet" not in body:  # Only the programs that use them need lmdb and the views.
        head = head.replace("from caffeviz.course.lenet import write_lenet", "")
    used = [name for name in caffeviz.__all__ if name in head + body]
    head = head.replace("from caffeviz import *", f"from caffeviz import record, {', '.join(used)}")
    return run(head, body).findings()


def as_function(body):
    return f"def main():\n{textwrap.indent(body, '    ')}\nmain()"


OURS = list(programs_in(Path(__file__).with_name("programs.txt")))
HEAD = OURS[0].values[0]


@pytest.mark.parametrize("wrap", [str, as_function], ids=["module", "function"])
@pytest.mark.parametrize(("head", "body", "verdict"), OURS)
def test_verdict(head, body, verdict, wrap, tmp_path, monkeypatch, simulated):
    if "write_lenet" in body:
        pytest.importorskip("lmdb")
    if "show(" in body:
        pytest.importorskip("anywidget")
    monkeypatch.chdir(tmp_path)
    kinds = [finding.kind for finding in findings_of(head, wrap(body))]
    assert len(kinds) == 1 if verdict == "any" else kinds == [verdict] * bool(verdict)


# Steps that are right in any state of x. A write that replaces everything goes to a side that is current.
RIGHT = [
    "total = x.cpu_data().sum()",
    "total = float(x.gpu_data().max())",
    "total = x.asum_data()",
    "kept = x.cpu_data()",
    "x.data[...] += 1",
    "x.data = x.cpu_data() * 1",
    "a = x.data\nnp.maximum(a, -9, out=a)",
    "a = x.data\nsaved = np.array(a)\na[...] = 2",
    "x.data.sort()",
    "x.cpu_data()\nx.data[:] = 5",
    "x.gpu_data()\nx.mutable_gpu_data().fill(5)",
    "g = x.mutable_gpu_data()\ng *= 1",
    "g = x.mutable_gpu_data()\ntotal = g.sum()\ng[...] = 1",
    "caffe_gpu_scal(x.count(), 1, x.mutable_gpu_data())",
    "caffe_add_scalar(x.count(), 1, x.mutable_cpu_data())",
    "x.scale_data(2)",
    "x.data[0] += 1\ns = Stream()\nx.data_memory.async_gpu_push(s)\ns.synchronize()\nx.asum_data()",
    "y = Blob(x.shape)\ny.share_data(x)\ny.scale_data(1)",
]
# Each starts from a state that it sets up itself, and leaves no waste behind.
WRONG = {
    "x.cpu_data(), x.gpu_data()\ntotal = x.data.mean()\nx.gpu_data()": "unneeded_mutable",
    "x.gpu_data(), x.cpu_data()\ntotal = x.mutable_gpu_data().sum()\nx.cpu_data()": "unneeded_mutable",
    "x.mutable_gpu_data()[0] += 1\nx.data.fill(1)": "overwritten_copy",
    "x.data[0] += 1\ncaffe_gpu_set(x.count(), 1, x.mutable_gpu_data())": "overwritten_copy",
    "old = x.data\nold += 1\nx.gpu_data()\nold += 1\nx.gpu_data()": "stale_write",
    "old = x.cpu_data()\nx.mutable_gpu_data()[0] += 1\ncaffe_cpu_asum(x.count(), old)": "stale_read",
    "x.data[0] += 1\ns = Stream()\nx.data_memory.async_gpu_push(s)\nx.asum_data()\ns.synchronize()": (
        "unsynchronized_push"
    ),
    "for _ in range(3):\n    x.mutable_gpu_data()[0] += 1\n    x.data[...] += 1\nx.gpu_data()": "ping_pong",
}


@settings(max_examples=150)
@given(
    st.lists(st.sampled_from(RIGHT), max_size=6),
    st.sampled_from([None, *WRONG]),
    st.lists(st.sampled_from(RIGHT), max_size=6),
    st.sampled_from([4, 20_000]),
    st.sampled_from([str, as_function]),
)
def test_generated_programs(before, mistake, after, size, wrap):
    caffeviz.set_mode_gpu()  # So that the blob is pinned.
    body = "\n".join([f"x = cpu({size})", *before, mistake or "", *after])
    kinds = [finding.kind for finding in findings_of(HEAD, wrap(body))]
    assert kinds == ([WRONG[mistake]] if mistake else [])


@pytest.mark.parametrize("blob", ["x", "holder['a']", "box.blobs[0]"])
def test_advice_works_when_typed(blob):
    program = (
        "x = synced(name='not a variable'); holder = {'a': x}; box = type('Box', (), {'blobs': [x]})\n"
        f"print({blob}.data.sum())\nx.gpu_data()"
    )
    (finding,) = findings_of(HEAD, program)
    advised = finding.fix.partition(" only reads, use ")[2]
    assert advised == f"{blob}.cpu_data()"
    assert not findings_of(HEAD, program.replace(f"{blob}.data", advised))


def test_what_a_fix_removes_stands_under_it_and_the_dearest_comes_first():
    small, large, stale = reversed(
        findings_of(
            HEAD,
            "z = synced(name='z'); z.data.sum(); z.gpu_data()\n"
            "a, y = big(), Blob(1024, 1024)\n"
            "for i in range(4):\n    gemm(a, y)\n    y.data.sum()\n"
            "old = z.cpu_data(); z.scale_data(2); caffe_cpu_asum(4, old)",
        )
    )
    assert [(f.kind, f.blob) for f in (stale, large, small)] == [
        ("stale_read", "z"),
        ("unneeded_mutable", "y"),
        ("unneeded_mutable", "z"),
    ]
    assert [finding.kind for finding in large.related] == ["overwritten_copy"] and "removes" in repr(large)
    assert stale.saving is None and large.saving > 10 * small.saving > 0 and "modelled" in large.message


def test_a_long_loop_saves_in_proportion():
    def saving(rounds):
        (finding,) = findings_of(HEAD, f"x = synced()\nfor _ in range({rounds}): x.data.sum(); x.gpu_data()")
        return finding.saving

    assert saving(3000) == pytest.approx(30 * saving(100), rel=0.02)
