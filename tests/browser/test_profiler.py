"""The profiler's view, in JupyterLab and as a saved page."""

import re

import pytest
from playwright.sync_api import expect

from caffeviz.profiling import Gemm
from tests.profiling.helpers import cpu_profile

PROFILE = cpu_profile().with_card("T4")
SELECTED = re.compile("cv-pf-selected")


@pytest.fixture
def view(place):
    """Of a profile with chosen timings, so that no test depends on the machine."""
    path = place.folder / "profile.json"
    PROFILE.save(path)
    return place.show(f"view = show(caffeviz.load({str(path)!r}))")


def region(view, name):
    return view.get_by_role("region", name=name)


def choose(view, name):
    view.get_by_role("radio", name=name).click()


def test_the_switch_moves_the_crossover(place, view):
    mark, bars = view.locator(".cv-pf-crossover path"), region(view, "One call")
    expect(view.locator(".cv-pf-crossover")).to_have_text(f"crossover, n ≈ {PROFILE.crossover()}")
    widths = [
        bars.locator(f"[data-row='1'] .cv-pf-{part}").bounding_box()["width"]
        for part in ("upload", "compute")
    ]
    row = PROFILE.rows[1]
    assert widths[0] / widths[1] == pytest.approx(row.upload.median / row.compute.median, rel=0.02)
    before = mark.bounding_box()["x"]

    view.get_by_role("button", name="Operands already on the device").click()
    expect(view.locator(".cv-pf-crossover")).to_have_text(
        f"crossover, n ≈ {PROFILE.crossover(resident=True)}"
    )
    assert mark.bounding_box()["x"] < before
    expect(bars.locator("[data-row] .cv-pf-upload")).to_have_count(0)
    expect(view.get_by_role("status")).to_contain_text("without copies")

    view.get_by_label("GPU", exact=True).select_option(label="Tesla K40 (modelled)")
    expect(view).to_contain_text("modelled from the published figures of Tesla K40")
    choose(view, "Roofline")
    expect(region(view, "Roofline")).to_contain_text("GPU (modelled): 3,220 GFLOP/s")
    for line in view.locator("tr, .cv-pf-bar").filter(has_text="GPU").all():
        expect(line).to_contain_text("modelled")
    if place.live:
        place.expect_value("(view.resident, view.card)", (True, "K40"))


def test_roofline_and_sorted_table_are_linked(place, view):
    roofline, lines = region(view, "Roofline"), view.locator("tbody tr")
    choose(view, "Roofline")
    roofline.locator("[data-row='5']").click()
    choose(view, "Table")
    expect(view.locator("tr[data-row='5']")).to_have_class(SELECTED)
    expect(view.locator(".cv-pf-detail")).to_contain_text("256 × 256 × 256, NN, float32, GPU (modelled)")

    fastest_first = sorted(
        range(8), key=lambda index: -PROFILE.rows[index].gemm.flops / PROFILE.rows[index].seconds(False)
    )
    for order in (fastest_first, fastest_first[::-1]):
        view.get_by_role("button", name="GFLOP/s").click()
        assert [int(line.get_attribute("data-row")) for line in lines.all()] == order
    lines.first.click()
    choose(view, "Roofline")
    expect(roofline.locator(f"[data-row='{order[0]}']")).to_have_class(SELECTED)
    for key in ("PageDown", "ArrowDown", "PageDown", "PageUp"):
        place.page.keyboard.press(key)
    expect(roofline.locator(f"[data-row='{order[2]}']")).to_have_class(SELECTED)
    if place.live:
        place.expect_value("view.selected", PROFILE.rows[order[2]])
        place.execute("view.row = 7")
        expect(view.locator("tr[data-row='7']")).to_have_class(SELECTED)


def test_a_page_keeps_the_tab_and_its_table_follows_the_switch(saved):
    PROFILE.save(path := saved.folder / "profile.json")
    view, row = saved.show(f"view = show({str(path)!r}, tab='table', row=7)"), PROFILE.rows[7]
    expect(region(view, "Table")).to_be_visible()
    for resident in (False, True):
        time, _, speed, *_ = view.locator("tr[data-row='7'] .cv-number").all_text_contents()
        assert float(speed.replace(",", "")) == pytest.approx(
            row.gemm.flops / row.seconds(resident) / 1e9, rel=0.006
        )
        expect(view.locator(".cv-pf-bar[data-row='7'] .cv-pf-time")).to_have_text(time)
        expect(view.locator(".cv-pf-detail")).to_contain_text(f"in {time}, at {speed} GFLOP/s")
        view.get_by_role("button", name="Operands already on the device").click()


def test_the_explainer_follows_the_selection(place, view):
    region(view, "One call").locator("[data-row='0']").click()
    choose(view, "Inside this gemm")
    expect(view.locator(".cv-gm-sum")).to_contain_text("C[136] = sum of A[128 + p] × B[8 + 16p]")
    view.get_by_role("img", name="Caffe, row-major").press("ArrowDown")
    expect(view.locator(".cv-gm-sum")).to_contain_text("C[152]")
    expect(view.locator("tr[data-row='0']")).to_have_class(SELECTED)
    view.get_by_role("button", name="Projector").click()
    place.theme("dark")
    expect(view.locator(".cv-gm-sum")).to_contain_text("C[152]")
    assert view.evaluate("root => root.scrollWidth <= root.clientWidth")


TRACE = """
from caffeviz.math import caffe_cpu_gemm
with record() as trace:
    for layer, n in [("</script><b>卷积</b>", 8), ("ip1", 4), ("ip1", 4)]:
        a, c = Blob(n, n), Blob(n, n)
        with caffeviz.trace.scope(layer, "forward"):
            caffe_cpu_gemm(False, True, n, n, n, 1.0, a.cpu_data(), a.cpu_data(), 0.0, c.mutable_cpu_data())
view = show(caffeviz.profile_gemm(trace, repeats=1))
"""


def test_a_trace_names_its_layers(place):
    view = place.show(TRACE)
    expect(view.locator("tbody tr").first).to_contain_text("</script><b>卷积</b> forward")
    region(view, "The trace's gemm time").get_by_text("2 CPU calls, 4 × 4 × 4").click()
    expect(view.locator(".cv-pf-detail")).to_contain_text(
        "ip1 forward: 4 × 4 × 4, NT, float32, CPU (measured)"
    )
    if place.live:
        place.expect_value("view.selected.gemm", Gemm(4, 4, 4, "NT"))


def test_a_wide_sweep_opens_on_one_family(place):
    options = "dtype='all', transposes='all', methods='all', threads=1, repeats=1"
    view = place.show(f"view = show(caffeviz.profile_gemm([4, 8], {options}))")
    lines = view.locator("tbody tr")
    expect(lines).to_have_count(8)
    view.get_by_label("Show").select_option(label="float64 TN")
    expect(lines.filter(has_text="float64, TN")).to_have_count(8)
    expect(view.locator(".cv-pf-verdict")).to_contain_text("float64 TN")
    view.get_by_label("Show").select_option(label="all")
    expect(lines).to_have_count(64)


@pytest.mark.parametrize("side", ["cpu", "gpu"])
def test_one_side_and_one_size(saved, side):
    view = saved.show(f"view = show(caffeviz.profile_gemm(1, sides={side!r}, card='T4'))")
    expect(view.locator("tbody tr")).to_have_count(1)
    expect(view.get_by_role("button", name="Operands")).to_have_count(int(side == "gpu"))
    assert not re.search("NaN|undefined|Infinity", view.inner_html())


def test_the_sentence_gives_the_speed_that_the_chart_shows(saved):
    PROFILE.save(path := saved.folder / "profile.json")
    view, row = saved.show(f"view = show({str(path)!r}, row=5)"), PROFILE.rows[5]
    for tab, seconds in [("Speed", row.seconds(resident=False)), ("Roofline", row.seconds())]:
        choose(view, tab)
        (speed,) = re.findall(r"([\d,.]+) GFLOP/s", view.locator(".cv-pf-detail").text_content())
        assert float(speed.replace(",", "")) == pytest.approx(row.gemm.flops / seconds / 1e9, rel=0.006)
