"""torch.profiler traces: a small one written out here, and real ones where they are at hand."""

import gzip
import json

import pytest

from caffeviz import load
from caffeviz.analysis import trace_events
from caffeviz.analysis.trace_events import is_trace_events, read_timeline

EPOCH = 1_712_195_495_000_000


def event(category, name, start, length, tid=1, **args):
    return {"ph": "X", "cat": category, "name": name, "pid": 1, "tid": tid, "ts": EPOCH + start} | {
        "dur": length,
        "args": args,
    }


def profile():
    """loss = (a @ b).item(), inside record_function, with a pinned upload on a second stream."""
    gemm = "void at::native::(anonymous namespace)::sgemm<float, 4>(float const*, int)"
    return {
        "schemaVersion": 1,
        "host_name": "secret-host",
        "deviceProperties": [{"id": 0, "name": "Other card"}, {"id": 1, "name": "NVIDIA A100"}],
        "traceEvents": [
            event("user_annotation", "step of /home/someone/secret plans/train.py", 0, 500),
            event("python_function", "/home/someone/train.py(3): main", 0, 500),
            event("cpu_op", "aten::matmul", 0, 50),
            event("cpu_op", "aten::mm", 5, 40),
            event("cuda_runtime", "cudaLaunchKernel", 20, 10, correlation=1),
            event("kernel", gemm, 35, 300, tid=7, correlation=1, stream=7, device=1),
            event("cuda_runtime", "cudaMemcpyAsync", 50, 5, correlation=2),
            event("gpu_memcpy", "Memcpy HtoD (Pinned -> Device)", 60, 80, correlation=2, stream=9, device=1),
            event("cpu_op", "aten::item", 100, 260),
            event("cuda_runtime", "cudaMemcpyAsync", 110, 5, correlation=3),
            event("gpu_memcpy", "Memcpy DtoH (Device -> Pinned)", 336, 2, correlation=3, bytes=4, device=1),
            event("cuda_runtime", "cudaStreamSynchronize", 120, 220, correlation=4),
        ],
    }


@pytest.fixture
def path(tmp_path):
    (tmp_path / "profile.json").write_text(json.dumps(profile()))
    return tmp_path / "profile.json"


def microseconds(item):
    return round(item.start * 1e6), round(item.end * 1e6)


def test_each_event_gets_its_lane_and_the_wait_its_cause(path):
    line = read_timeline(path)
    assert line.provenance == "measured on an NVIDIA A100"
    assert line.seconds == pytest.approx(360e-6)
    kernel, upload, download = line.spans[:3]
    assert (kernel.lane, kernel.name, microseconds(kernel)) == ("compute", "sgemm", (35, 335))
    assert (upload.lane, download.lane, download.nbytes) == ("h2d", "d2h", 4)
    assert microseconds(line.spans[kernel.launch]) == (20, 30)
    assert line.busy() == pytest.approx(302e-6)  # The upload ran beside the kernel.
    (wait,) = line.waits
    assert (wait.cause, wait.origin.code) == ("cudaStreamSynchronize", "aten::item")
    assert microseconds(wait) == (120, 340) and line.spans[wait.on] is download
    # An operator is cut where it launches or waits, so the host does one thing at a time.
    host = sorted(microseconds(span) for span in line.spans if span.lane == "host")
    assert host == [(0, 20), (20, 30), (30, 50), (50, 55), (100, 110), (110, 115), (115, 120), (340, 360)]


def test_a_pageable_copy_holds_the_host(tmp_path):
    records = [
        event("Runtime", "cudaMemcpyAsync", 0, 90, correlation=1),
        event("Memcpy", "Memcpy HtoD (Pageable -> Device)", 10, 85, tid="stream 7", correlation=1),
    ]
    (tmp_path / "old.json").write_text(json.dumps({"traceEvents": records}))
    line = read_timeline(tmp_path / "old.json")
    assert [(wait.kind, wait.on) for wait in line.waits] == [("pageable copy", 0)]
    assert line.provenance == "measured on a GPU"


@pytest.mark.parametrize("folder", ["/home/someone/secret plans/", "C:\\Users\\someone\\secret\\"])
def test_no_folder_or_machine_name_is_kept(tmp_path, folder):
    document = profile()
    document["traceEvents"][0]["name"] = f"encoder/layer1 of {folder}train.py"
    (tmp_path / "profile.json").write_text(json.dumps(document))
    line = read_timeline(tmp_path / "profile.json")
    assert line.spans[0].origin.layer == "encoder/layer1 of train.py"
    assert "secret" not in str(vars(line)) and "someone" not in str(vars(line))


def test_files_as_people_save_them(path):
    text = path.read_bytes()
    forms = {"a.json.gz": gzip.compress(text), "unpacked.json.gz": text, "bom.json": b"\xef\xbb\xbf" + text}
    for name, content in forms.items():
        path.with_name(name).write_bytes(content)
        assert is_trace_events(path.with_name(name))
        assert read_timeline(path.with_name(name)) == read_timeline(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not complete JSON"),
        (json.dumps(profile()).encode()[:-9], "not complete JSON"),
        (gzip.compress(json.dumps(profile()).encode())[:-30], "cut short"),
        (b'{"other": 1}', "no torch.profiler trace"),
        (b'{"traceEvents": [{"ph": "X", "cat": "v8"}]}', "no operator, CUDA call or kernel"),
        (b'{"traceEvents": [{"ph": "X", "cat": "kernel"}]}', "damaged"),
        (b'{"traceEvents": [{"ph": "X", "cat": "kernel", "name": "k", "ts": 1, "dur": NaN}]}', "finite"),
        (b'{"traceEvents": [3]}', "damaged"),
        (rb'{"traceEvents": [{"name": "torch\cuda\utils.py(2): f"}]}', "on Windows, torch.profiler"),
        (b'{"traceEvents": [{"name": "f("a")"}]}', "invalid JSON.*torch.profiler itself"),
    ],
    ids=range(10),
)
def test_a_bad_file_is_named_with_its_fault(path, content, message):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=rf"profile\.json: .*{message}"):
        read_timeline(path)


def test_the_limit_is_on_the_unpacked_size(path, monkeypatch):
    monkeypatch.setattr(trace_events, "MAX_BYTES", 1000)
    packed = path.with_name("packed.json.gz")
    packed.write_bytes(gzip.compress(path.read_bytes()))
    assert packed.stat().st_size < 1000
    for each in (path, packed):
        with pytest.raises(ValueError, match="limit of 1 kB"):
            read_timeline(each)


@pytest.mark.parametrize("name", ["alexnet", "streams", "training"])
def test_real_busy_times_equal_the_sums_of_their_events(name, reference):
    path = reference / "public" / "torch" / f"{name}.json.gz"
    records = json.loads(gzip.decompress(path.read_bytes()))["traceEvents"]
    device = [record for record in records if record.get("cat") in ("kernel", "gpu_memcpy", "gpu_memset")]
    sums = dict.fromkeys(["h2d", "d2h", "compute"], 0)
    for record in device:
        lane = {"Memcpy HtoD": "h2d", "Memcpy DtoH": "d2h"}.get(record["name"][:11], "compute")
        sums[lane] += record["dur"] / 1e6
    line = read_timeline(path)
    for lane, total in sums.items():
        assert sum(span.seconds for span in line.spans if span.lane == lane) == pytest.approx(total)
        together = 62e-6 if (name, lane) == ("alexnet", "compute") else 0  # Two pairs of kernels overlap.
        assert line.busy(lane) == pytest.approx(total - together)
    held = {wait.on for wait in line.waits}
    work = [(index, span) for index, span in enumerate(line.spans) if span.lane != "host"]
    assert len(work) == len(device)
    assert all(span.launch is not None or index in held for index, span in work)


def test_autograd_works_under_the_annotation_of_the_thread_that_called_it(tmp_path):
    records = [
        event("user_annotation", "backward", 0, 100),
        event("cpu_op", "autograd::engine::evaluate_function: MmBackward0", 10, 20, tid=2),
        event("cpu_op", "aten::pin_memory", 40, 20, tid=3),
    ]
    (tmp_path / "threads.json").write_text(json.dumps({"traceEvents": records}))
    spans = read_timeline(tmp_path / "threads.json").spans
    assert [(s.name, s.origin.layer) for s in spans] == [
        ("MmBackward0", "backward"),
        ("aten::pin_memory", ""),
    ]


def timeline_of(tmp_path, document):
    (tmp_path / "trace.json").write_text(json.dumps(document))
    return load(tmp_path / "trace.json")


@pytest.mark.parametrize("length", [0, 40])
def test_events_whose_time_was_lost_are_counted_and_left_out(tmp_path, length):
    document = profile()
    document["traceEvents"].append(event("kernel", "lost", -EPOCH, length, device=1))
    line = timeline_of(tmp_path, document)
    assert line.seconds == pytest.approx(360e-6) and "Left out 1 event whose time" in repr(line)


def test_a_bare_list_opens_and_its_clock_may_start_at_zero(tmp_path):
    records = [
        {"name": "mul", "ph": "X", "ts": start, "dur": 5, "tid": 1, "pid": process, "args": {}}
        for start, process in [(0, "CPU functions"), (10, "CUDA functions")]
    ]
    line = timeline_of(tmp_path, records)
    assert {span.lane: microseconds(span) for span in line.spans} == {"host": (0, 5), "compute": (10, 15)}
    assert timeline_of(tmp_path, profile()["traceEvents"]).seconds == pytest.approx(360e-6)


def test_device_work_of_an_unknown_category_is_named(tmp_path):
    records = [event("cpu_op", "aten::mm", 0, 9), event("npu_op", "gemm", 5, 50, stream=1)]
    line = timeline_of(tmp_path, records)
    assert line.provenance == "measured on a GPU"
    assert line.notes == ("Left out 1 event on the device, of the unknown category 'npu_op'.",)


def test_real_traces_own_up_to_unknown_work_and_to_stalls(reference):
    line = read_timeline(reference / "public/torch/range_profiler.json.gz")
    assert "A100" in line.provenance and "77 events on the device" in line.notes[0]
    line = read_timeline(reference / "public/torch/alexnet.json.gz")
    assert sum(wait.seconds for wait in line.waits if wait.cause == "cudaMalloc") == pytest.approx(
        1.956, abs=0.001
    )
    line = read_timeline(reference / "public/torch/resnet50_v100.json.gz")
    assert line.waits_by_line()[0].origin.code == "aten::to"


def test_any_call_in_which_the_host_stood_still_is_a_wait(tmp_path):
    records = [
        event("cuda_runtime", "hipMalloc", 0, 900),
        event("cuda_runtime", "hipGetDevice", 900, 2),
        event("cuda_runtime", "hipLaunchKernel", 1000, 500, correlation=1),
        event("kernel", "gemm", 1500, 100, correlation=1),
        event("cuda_runtime", "hipMemcpyWithStream", 1550, 70, correlation=2),
        event("kernel", "CopyDeviceToHost", 1600, 10, correlation=2),
    ]
    line = timeline_of(tmp_path, records)
    assert [(wait.cause, wait.kind, microseconds(wait), wait.on) for wait in line.waits] == [
        ("hipMalloc", "synchronize", (0, 900), None),
        ("hipLaunchKernel", "synchronize", (1100, 1500), None),
        ("hipMemcpyWithStream", "download", (1550, 1620), 1),
    ]
    assert microseconds(line.spans[line.spans[0].launch]) == (1000, 1100)


@pytest.mark.parametrize(
    ("frame", "place"),
    [
        ("models/net.py(7): forward", ("net.py", 7)),
        (r"C:\Users\someone\net.py(7): forward", ("net.py", 7)),
        ("/tmp/ipykernel_12/3456.py(7): forward", ("", 7)),
        ("torch/_tensor.py(7): __format__", ("train.py", 3)),
        ("/env/site-packages/other/x.py(7): f", ("train.py", 3)),
        ("logging/__init__.py(7): info", ("train.py", 3)),
        ("<built-in method item of Tensor object at 0x7f>", ("train.py", 3)),
        ("<frozen runpy>(7): f", ("train.py", 3)),
    ],
)
def test_waits_are_listed_by_the_users_line(tmp_path, frame, place):
    document = profile()
    document["traceEvents"].append(event("python_function", frame, 95, 300))
    line = timeline_of(tmp_path, document)
    (row,) = line.waits_by_line()
    assert row.origin[:3] == (*place, "aten::item") and "someone" not in str(vars(line))


@pytest.mark.parametrize("name", ["cudaGraphLaunch", "cudaLaunchCooperativeKernel", "hipModuleLaunchKernel"])
def test_any_launch_whose_work_is_missing_is_said(name, path):
    path.write_text(
        json.dumps([event("cpu_op", "aten::mm", 0, 9), event("cuda_runtime", name, 1, 5, correlation=1)])
    )
    timeline = load(path)
    assert "measured on a GPU" in repr(timeline) and "busier than shown" in timeline.notes[0]
