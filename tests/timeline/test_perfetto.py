"""The export for Perfetto, and reading it back."""

import json
from importlib import resources
from itertools import pairwise
from pathlib import Path

import pytest

import caffeviz
from caffeviz import Blob, record
from tests.timeline.programs import blocking, overlapped

pytestmark = pytest.mark.usefixtures("simulated")


def exported(trace, folder, *card):
    trace.save_chrome(folder / "chrome.json", *card)
    return json.loads((folder / "chrome.json").read_bytes(), parse_constant=pytest.fail)["traceEvents"]


def test_the_simulated_devices_export_holds_the_model_and_no_host_time(tmp_path):
    trace = overlapped()
    records, line = exported(trace, tmp_path, "A100"), trace.timeline("A100")
    assert records == exported(overlapped(), tmp_path, "A100")
    slices = [record for record in records if record["ph"] == "X"]
    for piece, item in zip(slices, line.spans + line.waits, strict=True):
        assert (piece["ts"], piece["dur"]) == pytest.approx((item.start * 1e6, item.seconds * 1e6), abs=2e-3)
    names = [record["args"]["name"] for record in records if record["ph"] == "M"]
    assert names[0] == "caffeviz: modelled on an A100." and "compute (modelled)" in names
    assert "measured" not in str(records)
    assert sum(record["ph"] == "s" for record in records) == sum(span.kind == "launch" for span in line.spans)


def test_no_two_slices_of_a_measured_track_overlap(tmp_path):
    records = exported(
        caffeviz.load(resources.files("caffeviz.course") / "data" / "h100_trace.json"), tmp_path
    )
    assert records[0]["args"]["name"].startswith("caffeviz: measured on a")
    slices = sorted((r["tid"], r["ts"], r["ts"] + r["dur"]) for r in records if r["ph"] == "X")
    assert all(a[0] != b[0] or a[2] <= b[1] + 1e-6 for a, b in pairwise(slices))


def test_accessors_are_instants_and_memory_a_counter(tmp_path):
    with record() as trace:
        blob = Blob(2, name="</script>数据")
        blob.mutable_cpu_data()
        blob.gpu_data()
        del blob
    records = exported(trace, tmp_path)
    accesses = [record for record in records if record.get("cat") == "access"]
    assert [record["name"] for record in accesses] == list(map(str, trace.accesses))
    assert accesses[0]["ts"] == 0 and accesses[1]["ts"] == pytest.approx(
        trace.timeline().waits[0].end * 1e6, abs=1e-3
    )
    held = [record["args"] for record in records if record["ph"] == "C"]
    assert {"host": 8, "device": 8} in held and held[-1] == {"host": 0, "device": 0}


def test_a_saved_timeline_loads_as_it_was(tmp_path):
    line = blocking().timeline("K40")
    line.save(tmp_path / "line.json")
    back = caffeviz.load(tmp_path / "line.json")
    assert back.provenance == "modelled on a K40"
    for got, item in zip(back.spans + back.waits, line.spans + line.waits, strict=True):
        assert (got.start, got.end) == pytest.approx((item.start, item.end), abs=1e-9)
        assert got._replace(start=0, end=0) == item._replace(start=0, end=0)
    assert back.memory == line.memory and back.memory.capacity == 12 * 10**9
    with pytest.raises(ValueError, match=r"saves as \.json"):
        line.save(tmp_path / "line.html")


def test_a_timeline_of_version_1_opens_with_no_memory_row():
    line = caffeviz.load(Path(__file__).parents[1] / "data" / "timeline_v1.json")
    assert [span.name for span in line.spans if span.lane != "host"] == ["to_device", "sum", "item"]
    assert line.memory is None and line.waits[-1].line == 2
    assert "peak" not in caffeviz.show(line).text()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version":2', '"version":3', "upgrade"),
        (',4000000,"other"', ',-4,"other"', "damaged"),
        ('"launch":1,', '"launch":999,', "damaged"),
        ('"h2d"', "7", "damaged"),
    ],
)
def test_a_damaged_or_newer_export_is_refused(tmp_path, old, new, message):
    path = tmp_path / "line.json"
    blocking().timeline().save(path)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(ValueError, match=message):
        caffeviz.load(path)
