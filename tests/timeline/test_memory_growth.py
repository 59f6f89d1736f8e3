"""growing_memory: loops that leak, and loops that only look as if they did."""

from collections import deque

import numpy as np
import pytest

from caffeviz import TEST, Blob, Net, Stream, pinned, record, set_mode_gpu, to_device, to_host
from caffeviz.trace import scope
from caffeviz.trace.feed import Feed

pytestmark = pytest.mark.usefixtures("simulated")


def growth(program, values=100_000):
    x = to_device(np.ones(values, np.float32))
    with record(light=True) as trace:
        _kept = program(x)
    return [finding for finding in trace.findings() if finding.kind == "growing_memory"], trace


def keeps_every_result(x):
    results = []
    for step in range(6):
        results.append((x + step) * 2)
    return results


def lets_go_after_each_epoch(x):
    for _ in range(2):
        keeps_every_result(x)


def keeps_a_view_of_one_value(x):
    firsts = [(x + step)[0] for step in range(6)]
    return list(map(float, firsts))


def makes_a_blob_each_round(x):
    return [(blob := Blob(x.size), blob.gpu_data()) for _ in range(6)]


@pytest.mark.parametrize(
    ("program", "buffers"),
    [
        (keeps_every_result, 6),
        (lets_go_after_each_epoch, 12),
        (keeps_a_view_of_one_value, 6),
        (makes_a_blob_each_round, 6),
    ],
)
def test_a_loop_that_leaves_more_each_round_is_found(program, buffers):
    (finding,), _ = growth(program)
    assert (len(finding.events), finding.nbytes) == (buffers, buffers * 400_000)
    assert f"after every round of a loop ({buffers} buffers, " in finding.message


def test_the_lines_of_one_loop_are_one_finding_at_the_line_that_leaves_most():
    def program(x):
        kept = []
        for _ in range(5):
            kept.append(x[:1000] * 2)
            kept.append(x * 3)
        return kept

    (finding,), trace = growth(program)
    assert trace.sources[finding.file][finding.line].strip() == "kept.append(x * 3)"
    assert finding.problem.startswith("This line, with 1 other line, leaves")


def test_a_copy_that_nobody_waits_for_holds_no_dropped_array():
    def program(x):
        batch, stream, results = pinned(np.ones(x.size, np.float32)), Stream(), []
        for step in range(6):
            with stream:
                results.append(to_host(to_device(batch, stream=stream) * step, stream=stream))
            to_device(batch, stream=stream)
        stream.synchronize()
        assert [float(result[-1]) for result in results] == list(range(6))

    findings, trace = growth(program)
    assert not findings and trace.peak().nbytes == 2 * trace.copies[0].nbytes


def test_a_framework_gives_its_own_advice():
    feed = Feed("leaky", {"advice.growing_memory": "Add loss.item() on line $line"})
    (finding,), _ = growth(lambda _: [feed.buffer("", (10**6,), "float32", "gpu") for _ in range(4)])
    assert finding.fix == f"Add loss.item() on line {finding.line}"


def rebinds(x):
    for _ in range(20):
        x = x * 2


def fills_a_queue(x):
    return deque((x * step for step in range(12)), maxlen=5)


def fills_a_cache(x):
    cache = {}
    for step in range(20):
        cache.setdefault(step % 5, x * step)
    return cache


def goes_forward_and_backward(x):
    for _ in range(3):
        saved = [x]
        for _ in range(8):
            saved.append(saved[-1] * 2)
        while saved:
            x += saved.pop()


def uploads_blobs_that_were_there(x):
    blobs = [Blob.from_array(np.ones(x.size, np.float32)) for _ in range(8)]
    for blob in blobs:
        blob.gpu_data()


def has_no_loop(x):
    return x + 1, x + 2, x + 3, x + 4, x + 5


def passes_through_a_model(_, rounds=2):
    """The model has a loop over its blocks, and every pass is kept."""
    feed = Feed("model")
    for _ in range(rounds):
        for layer in "stem", *["block", "act"] * 4:
            with scope(layer, "forward"):
                feed.buffer("", (10**6,), "float32", "gpu", role="activation")


def test_rounds_are_the_passes_through_a_model():
    (finding,), _ = growth(lambda x: passes_through_a_model(x, rounds=3))
    assert len(finding.events) == 27


def makes_a_model(_):
    feed = Feed("model")
    return [feed.buffer("w", (10**6,), "float32", "gpu", role="parameter") for _ in range(8)]


def keeps_what_is_little_beside_the_peak(x):
    _large = Feed("large").buffer("", (10**8,), "float32", "gpu")
    return keeps_every_result(x)


@pytest.mark.parametrize(
    "program",
    [
        rebinds,
        fills_a_queue,
        fills_a_cache,
        goes_forward_and_backward,
        uploads_blobs_that_were_there,
        has_no_loop,
        passes_through_a_model,
        makes_a_model,
        keeps_what_is_little_beside_the_peak,
    ],
)
def test_warming_up_and_keeping_what_is_needed_are_no_findings(program):
    assert growth(program)[0] == []


def test_a_net_that_warms_up_is_no_finding(tmp_path):
    """Its Slice layer allocates eight tops in a row, which nothing reads."""
    tops = " ".join(f'top: "part{i}"' for i in range(8))
    path = tmp_path / "net.prototxt"
    path.write_text(
        'layer { name: "in" type: "Input" top: "x" input_param { shape { dim: 1 dim: 800000 } } }'
        f'layer {{ name: "cut" type: "Slice" bottom: "x" {tops} }}'
    )
    set_mode_gpu()
    findings, trace = growth(lambda _: [(net := Net(path, TEST)), net.forward()])
    assert findings == [] and trace.peak().nbytes == 6_400_000


def test_a_few_kilobytes_do_not_matter():
    assert growth(keeps_every_result, values=1000)[0] == []
