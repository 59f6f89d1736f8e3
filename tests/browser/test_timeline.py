"""The timeline's view, in JupyterLab and as a saved page."""

import re

import pytest
from playwright.sync_api import expect

LOOPS = """\
from caffeviz import Stream, host_work, pinned, to_device
caffeviz.use_device("simulated")
batch, stream = pinned(np.ones(2_500_000, np.float32)), Stream()
with record() as slow:
    for _ in range(3):
        host_work(0.001, "<b>decode</b>")
        x = to_device(batch)
with record() as fast:
    for _ in range(3):
        host_work(0.001, "decode")
        x = to_device(batch, stream=stream)
"""
NETS = """
from importlib.resources import files
trace = caffeviz.load(files("caffeviz.course") / "data" / "h100_trace.json")
view = show(trace.timeline(), trace.timeline("K40"))
"""


def in_sight(view):
    canvas = view.locator("canvas")
    return float(canvas.get_attribute("data-from")), float(canvas.get_attribute("data-to"))


def on_host_row(view, seconds):
    """A place on the canvas of one timeline. The rows' titles take 10.2 em."""
    box, (start, end) = view.locator("canvas").bounding_box(), in_sight(view)
    return {"x": 133 + (box["width"] - 133) * (seconds - start) / (end - start), "y": box["height"] * 0.12}


def test_pointing_zooming_and_switching_the_card(place):
    view = place.show(LOOPS + "view = show(slow.timeline())")
    canvas, readout = view.locator("canvas"), view.locator(".tl-readout")
    canvas.hover(position=on_host_row(view, 0.0005))
    expect(readout).to_contain_text("The host spends 1 ms on <b>decode</b>.")
    canvas.hover(position=on_host_row(view, 0.0014))
    expect(readout).to_contain_text("line 7: x = to_device(batch)")
    expect(readout).to_contain_text("to_device() is a blocking upload, so the host waits 791 µs")

    if place.is_chromium:
        canvas.dblclick(position=on_host_row(view, 0.0014))
    else:  # Firefox's driver makes two single clicks of that. Enter zooms alike.
        canvas.click(position=on_host_row(view, 0.0014))
        view.press("Enter")
    start, end = in_sight(view)
    assert end - start == pytest.approx(2 * 791e-6, rel=0.01)
    canvas.drag_to(canvas, source_position={"x": 600, "y": 40}, target_position={"x": 400, "y": 40})
    assert in_sight(view)[0] > start and in_sight(view)[1] - in_sight(view)[0] == pytest.approx(end - start)
    view.get_by_role("button", name="Show all").click()
    assert in_sight(view)[0] == 0
    view.press("ArrowDown")
    expect(readout).to_contain_text("to_device copies 10 MB to the device in 791 µs")

    view.get_by_role("combobox", name="Card").select_option("H100")
    expect(view.locator(".tl-headline")).to_contain_text("modelled on an H100")
    expect(readout).to_contain_text("to_device copies 10 MB to the device in 205 µs")
    view.locator(".tl-name").first.click()
    expect(readout).to_contain_text("holds the host 3 times here, for 616 µs in all")
    if place.live:
        place.expect_value("view.card", "H100")


def test_the_kernel_models_a_long_timeline_on_demand(lab):
    view = lab.show(
        "with record() as trace:\n    for _ in range(2100): caffeviz.host_work(0)\n"
        "view = show(trace.timeline('T4'))"
    )
    view.get_by_role("combobox", name="Card").select_option("K40")
    expect(view.locator(".tl-headline")).to_contain_text("modelled on a K40")
    lab.execute("view.card = 'A100'")
    expect(view.locator(".tl-headline")).to_contain_text("modelled on an A100")


PROFILE = """
from caffeviz.analysis.spans import HostWait, Origin, Span
from caffeviz.analysis.timeline import Timeline
def layer(name): return Origin(code=name, layer="[param|pytorch.model.alex_net|0|0|0|" + name)
spans = [
    Span("compute", 0, 40, "k", origin=layer("warmup")),
    Span("compute", 40.9123, 40.9127, "k", origin=layer("measure")),
]
waits = [HostWait(1, 40, "sync", origin=layer("warmup"))]
waits += [HostWait(40.9126, 40.95, "sync", origin=Origin(code="measure"))]
view = show(Timeline(spans, waits, "measured", ""))
"""


def test_a_layers_row_zooms_to_it_and_the_tables_and_the_readout_follow(place):
    view = place.show(PROFILE)
    waits, layers = (table.locator("tbody tr").first for table in view.locator(".tl-table").all())
    expect(waits).to_have_text("sync at warmup139 s")
    view.get_by_role("button", name="|measure").click()
    assert in_sight(view) == pytest.approx((40.9121, 40.9129))
    expect(view.locator(".tl-readout")).to_contain_text("at 40.912300 s")
    expect(waits).to_have_text("sync at measure1300 µs")
    expect(layers).to_contain_text("measure–400 µs")
    if place.live:
        place.expect_value("[round(time, 4) for time in view.zoom]", [40.9121, 40.9129])
        place.execute("view.zoom = None")
    else:
        place.page.keyboard.press("0")  # The row that had the focus is gone, but the view still has it.
    expect(waits).to_have_text("sync at warmup139 s")


def test_a_page_opens_at_the_zoom_that_it_was_saved_with(saved):
    assert in_sight(saved.show(PROFILE + "view.zoom = 10, 30")) == (10, 30)


MEMORY = """\
from caffeviz import host_work, to_device
caffeviz.use_device("simulated")
def run(count):
    with record() as trace:
        weights = to_device(np.ones(250_000, np.float32))
        kept = [weights[:125_000] * 2 for _ in range(count)]
        host_work(0.01)
        del kept
        host_work(0.01)
    return trace.timeline()
"""
HEIGHT = """(canvas, x) => {
  const { data } = canvas.getContext("2d").getImageData(Math.round(x * canvas.width), 0, 1, canvas.height);
  const isBand = (y) => data[4 * y] > 150 && data[4 * y + 2] < 30 && data[4 * y + 3];
  return Array.from({ length: canvas.height }, (_, y) => (isBand(y) ? "#" : " ")).join("").trim().split(/ +/);
}"""


def test_pointing_at_the_memory_row_lists_what_is_held_then(saved):
    view = saved.show(MEMORY + "view = show(run(6))")
    canvas, readout, table = (view.locator(part) for part in ("canvas", ".tl-readout", ".tl-held"))
    expect(table).to_contain_text("Held at the peak4 MB")
    box, height = canvas.bounding_box(), view.bounding_box()["height"]
    canvas.hover(position={"x": 0.4 * box["width"], "y": box["height"] - 20})
    expect(readout).to_contain_text(
        re.compile(r"line 6: kept = .*The peak is 4 MB: 6 × 500 kB for .* \(line 6\)")
    )
    canvas.hover(position={"x": 0.8 * box["width"], "y": box["height"] - 20})
    expect(readout).to_contain_text("It holds 1 MB: 1 MB for weights (line 5).")
    expect(table.locator("tbody")).to_have_text("weights line 51 MB")
    assert view.bounding_box()["height"] == height


def test_two_memory_rows_are_painted_on_one_scale(saved):
    view = saved.show(MEMORY + "view = show(run(12), run(6))")
    before, after = map(len, view.locator("canvas").evaluate(HEIGHT, 0.4))
    assert after / before == pytest.approx(0.5, abs=0.06)


def test_a_comparison_gives_its_verdict_and_each_sides_waits(saved):
    view = saved.show(LOOPS + "view = show(slow.timeline(), fast.timeline())")
    expect(view.locator(".tl-headline")).to_have_text(
        "After is 1.4 times as fast, modelled on a T4; both peak at 20 MB"
    )
    expect(view.locator(".tl-table").first).to_contain_text("x = to_device(batch)")
    expect(view.locator(".tl-table").last).to_contain_text("The host never waits.")


def test_two_nets_fit_every_screen(place):
    place.resize(1280, 720)
    view = place.show(NETS)
    view.get_by_role("radio", name="Layers").click()
    view.get_by_role("button", name="conv2 backward").first.click()
    expect(view.locator(".tl-readout")).to_contain_text("In all, conv2 backward takes")
    assert place.misfits(view) == []
    view.get_by_role("button", name="Projector").click()
    for size in ((1280, 720), (1024, 768)):
        place.resize(*size)
        assert place.misfits(view) == []
    view.get_by_role("button", name="Projector").click()
    if not place.live:
        place.resize(360, 740)
        assert place.misfits(view, view.locator("canvas"), view.locator(".tl-readout")) == []
