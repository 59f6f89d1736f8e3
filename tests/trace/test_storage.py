import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import caffeviz
from caffeviz import Blob, Stream, Trace, record
from caffeviz.math import caffe_gpu_scal
from caffeviz.trace import scope
from caffeviz.trace.events import EVENT_TYPES

VERSION_1 = Path(__file__).parents[1] / "data" / "trace_v1.json"


def as_in_old_formats(trace):
    """They had no events for the coming and going of arrays, and no names for them."""
    events = [event for event in trace.events if event.memory or event.kind not in ("alloc", "free")]
    return [
        str(event).replace("reads array and writes array", "reads an array and writes an array")
        for event in events
    ]


def every_kind_of_event(**options):
    with record(**options) as trace:
        x, y, stream = Blob.from_array([1, 2], name="</script>数据"), Blob(2, name="y"), Stream()
        kept = x.data
        x.data_memory.async_gpu_push(stream)
        stream.synchronize()
        kept[0] = 5
        y.share_data(x)
        with scope("conv1", "forward"):
            caffe_gpu_scal(2, np.nan, y.mutable_gpu_data())
        y.reshape(3), x.reshape(3)
        caffeviz.to_device(np.ones(1))
    return trace


@pytest.mark.parametrize("options", [{}, {"light": True}, {"max_events": 5}, {"snapshot_budget": 0}])
def test_a_trace_loads_back_equal(tmp_path, options):
    trace = every_kind_of_event(**options)
    trace.save(tmp_path / "trace.json")
    json.loads((tmp_path / "trace.json").read_bytes(), parse_constant=pytest.fail)
    loaded = caffeviz.load(tmp_path / "trace.json")
    assert loaded == trace != every_kind_of_event(**options)
    assert list(map(repr, loaded.events)) == list(map(repr, trace.events))
    assert (loaded.summary(times=True), loaded.findings()) == (trace.summary(times=True), trace.findings())


def test_a_stored_version_1_file_opens_whole():
    stored, fresh = Trace.load(VERSION_1), every_kind_of_event()
    assert {event.kind for event in stored.events} == set(EVENT_TYPES) - {
        "host_work",
        "kernel",
        "mark",
        "wait",
    }
    assert list(map(str, stored.events)) == as_in_old_formats(fresh)
    assert [finding.kind for finding in stored.findings()] == ["stale_write"]
    assert stored.snapshots[0].content == np.float32([1, 2]).tobytes()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        ("[1]", "not a trace"),
        ('{"traceEvents": []}', "Perfetto"),
        ('{"format": "caffeviz-trace", "version": 4}', "version 4"),
        ('{"format": "caffeviz-trace", "version": 1}', "damaged"),
    ],
    ids=range(6),
)
def test_other_files_are_named(tmp_path, text, words):
    (tmp_path / "other.json").write_text(text, encoding="utf-8")
    with pytest.raises(ValueError, match=f"other.json.*{words}"):
        Trace.load(tmp_path / "other.json")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_trace_that_an_editor_saved_again(tmp_path, encoding):
    text = json.dumps(json.loads(VERSION_1.read_bytes()), indent=1, ensure_ascii=False)
    (tmp_path / "again.json").write_text(text, encoding=encoding, newline="\r\n")
    assert Trace.load(tmp_path / "again.json") == Trace.load(VERSION_1)


def places(node):
    for key in range(len(node)) if isinstance(node, list) else node if isinstance(node, dict) else ():
        yield node, key
        yield from places(node[key])


@settings(max_examples=400)
@given(
    st.randoms(use_true_random=False), st.sampled_from([None, -1, 0, 1, 10**30, 0.5, "", "gpu", [], {}, True])
)
def test_a_damaged_trace_raises_or_works(tmp_path_factory, random, junk):
    document = json.loads(
        VERSION_1.with_name(random.choice(["trace_v1.json", "trace_v2.json", "trace_v3.json"])).read_bytes()
    )
    path = tmp_path_factory.getbasetemp() / "damaged.json"
    node, key = random.choice(list(places(document)))
    node[key] = junk
    text = json.dumps(document)
    path.write_text(text if random.random() < 0.9 else text[: random.randrange(len(text))], encoding="utf-8")
    try:
        trace = Trace.load(path)
    except ValueError as error:
        assert "damaged.json" in str(error)
    else:
        assert repr(trace) and repr(trace.findings()) and all(map(repr, trace.events))


def with_streams():
    stream, batch = Stream(), caffeviz.pinned(np.ones(2))
    with record() as trace:
        caffeviz.host_work(0.001, "decode")
        array = caffeviz.to_device(batch, stream=stream)
        batch[0] = 2
        caffeviz.current_stream().wait_event(stream.record())
        array *= 2
        array.tolist()
        caffeviz.synchronize()
    return trace


def test_a_stored_version_2_file_opens_whole():
    stored, fresh = Trace.load(VERSION_1.with_name("trace_v2.json")), with_streams()
    assert list(map(str, stored.events)) == as_in_old_formats(fresh)
    assert [finding.kind for finding in stored.findings()] == ["stream_race"]
    assert stored.timeline().seconds == fresh.timeline("T4").seconds


def test_memory_that_a_version_2_file_only_saw_go_is_not_held(tmp_path):
    stored = VERSION_1.with_name("trace_v2.json")
    document = json.loads(stored.read_text("utf-8"))
    document["memories"]["999999"] = [4000, "HEAD_AT_GPU", "absent", "owned", False, 0, False]
    document["events"].append(["free", *document["events"][-1][1:4], 999999, "gpu", 4000])
    (tmp_path / "rerun.json").write_text(json.dumps(document), "utf-8")
    assert Trace.load(tmp_path / "rerun.json").peak().nbytes == Trace.load(stored).peak().nbytes


def test_a_stored_version_3_file_opens_whole():
    stored = Trace.load(VERSION_1.with_name("trace_v3.json"))
    assert list(map(str, stored.events)) == list(map(str, with_streams().events))
    assert [(buffer.name, buffer.origin) for buffer in stored.buffers.values()] == [
        ("array", "new"),
        ("batch", "older"),
        ("", "outside"),
    ]
    assert [(finding.kind, "synchronize()" in finding.fix) for finding in stored.findings()] == [
        ("stream_race", True)
    ]


def test_a_version_1_file_keeps_its_findings_when_saved_again(tmp_path):
    stored = Trace.load(VERSION_1)
    stored.save(tmp_path / "again.json")
    again = Trace.load(tmp_path / "again.json")
    assert again == stored and again.findings() == stored.findings()
    assert (again.snapshots, list(again.sources.values())) == (
        stored.snapshots,
        list(stored.sources.values()),
    )


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "big.json").open("wb") as file:
        file.truncate(1_000_000_001)
    with pytest.raises(ValueError, match="at most 1 GB"):
        Trace.load(tmp_path / "big.json")


def test_a_version_1_file_has_the_findings_that_its_release_gave():
    findings = Trace.load(VERSION_1.with_name("trace_v1_findings.json")).findings()
    assert sorted((finding.line, finding.kind) for finding in findings) == [
        (5, "overwritten_copy"),
        (6, "unneeded_mutable"),
        (9, "ping_pong"),
        (11, "unsynchronized_push"),
    ]
