"""The blob viewer in JupyterLab and as a saved page."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

COUNTING = "counting = lambda *shape: np.arange(np.prod(shape), dtype='f').reshape(shape)\n"
LARGE = COUNTING + "x = Blob.from_array(counting(80, 16, 64, 64), name='x')\nview = show(x)"


def choose(view, name):
    view.get_by_role("radio", name=name).click()


def press(view, *keys):
    view.locator(".cvb-figures").focus()
    for key in keys:
        view.page.keyboard.press(key)


def spot(canvas, across, down):
    box = canvas.bounding_box()
    return {"x": box["width"] * across, "y": box["height"] * down}


def pixel(view, across, down):
    return view.locator("canvas").first.evaluate(
        "(c, [x, y]) => [...c.getContext('2d').getImageData(c.width * x, c.height * y, 1, 1).data].slice(0, 3)",
        [across, down],
    )


def readout(view):
    return view.locator(".cvb-readout")


def test_pointing_pinning_and_walking(place):
    view = place.show(COUNTING + "x = Blob.from_array(counting(60)); x.reshape(2, 1, 4, 6)\nview = show(x)")
    canvas = view.locator("canvas")
    canvas.hover(position=spot(canvas, 0.95, 0.9))
    expect(readout(view)).to_contain_text("index [0, 0, 3, 5] offset ((0·1 + 0)·4 + 3)·6 + 5 = 23 value 23")
    canvas.click(position=spot(canvas, 0.95, 0.9))
    view.locator(".cv-title").hover()
    press(view, "ArrowUp", "ArrowLeft", "PageDown", "x", "d", "d")  # The letters would cut the cell.
    expect(readout(view)).to_contain_text("value 40")
    expect(view.get_by_role("slider", name="item")).to_have_value("1")
    expect(view.locator(".cvb-storage")).to_contain_text("count 48 of capacity 60")
    expect(view.locator(".cvb-viewer [role=status]")).to_contain_text("index [1, 0, 2, 4]")
    strip, lit = (view.locator(name).bounding_box() for name in (".cvb-strip", ".cvb-spot"))
    assert (lit["x"] - strip["x"]) / strip["width"] == pytest.approx(40 / 60, abs=0.005)
    if place.live:
        place.expect_value("(view.selection, view.selected_value)", ((1, 0, 2, 4), 40.0))
        place.execute("view.selection = 0, 0, 1, 1")
        expect(readout(view)).to_contain_text("value 7")
    press(view, "Escape")
    expect(view.locator(".cvb-selection")).to_be_hidden()


def test_both_sides_and_their_difference(place):
    view = place.show(
        "x = Blob.from_array(np.ones((3, 4))); x.mutable_gpu_data()[0, 0] = 5\n"
        "view = show(x, selection=(0, 0))"
    )
    expect(view.get_by_role("radio", name="device: current")).to_be_checked()
    choose(view, "host: stale")
    expect(view).to_contain_text("The host's copy is stale")
    choose(view, "Compare")
    expect(view.locator("canvas")).to_have_count(3)
    expect(view).to_contain_text("1 of 12 differ")
    expect(readout(view)).to_contain_text("host 1 device 5 difference -4")
    choose(view, "diff")
    expect(view).to_contain_text("Nothing is allocated yet")
    if place.live:
        place.expect_value("(x.data_memory.head.name, view.field)", ("HEAD_AT_GPU", "diff"))


def test_a_photograph_is_rgb_and_its_alpha_is_read_out(saved):
    view = saved.show(
        "a = np.full((16, 20, 4), (255, 0, 0, 200), np.uint8)\nview = show(a, selection=(1, 1, 0))"
    )
    assert pixel(view, 0.5, 0.5) == [255, 0, 0]
    expect(readout(view)).to_contain_text("R 255 G 0 B 0 A 200")


def test_a_long_readout_does_not_redraw_the_picture_under_the_pointer(saved):
    code = (
        "a = np.random.default_rng(0).normal(0, 1e-4, (32, 3, 11, 11)).astype('f')\na[-1] = 0\nview = show(a)"
    )
    saved.resize(700, 720)
    view = saved.show(code, "#projector")
    saved.misfits(view)
    canvas = view.locator("canvas").element_handle()
    canvas.hover(position={"x": 30, "y": 30})
    saved.settle()
    assert canvas.evaluate("canvas => canvas.isConnected")
    expect(readout(view)).to_contain_text("offset")


def test_an_image_is_bgr_and_splits_into_channels(place):
    view = place.show("a = np.zeros((3, 16, 16)); a[0] = 255\nview = show(a, selection=(0, 1, 1))")
    assert pixel(view, 0.5, 0.5) == [0, 0, 255]
    expect(readout(view)).to_contain_text("B 255 G 0 R 0")
    choose(view, "RGB")
    assert pixel(view, 0.5, 0.5) == [255, 0, 0]
    choose(view, "Channels")
    assert pixel(view, 0.5, 0.5) == [241, 240, 238]


def test_scales_themes_and_the_projector(place):
    view = place.show("view = show(np.array([1, 0.001]).reshape(2, 1, 1) * np.ones((2, 9, 9)))")
    assert pixel(view, 0.8, 0.5) == [241, 240, 238]
    expect(view.locator(".cvb-legend")).to_have_text("-101")
    choose(view, "Per channel")
    assert pixel(view, 0.8, 0.5) == pixel(view, 0.2, 0.5) == [124, 15, 34]
    place.theme("dark")
    assert pixel(view, 0.8, 0.5) == [255, 217, 196]
    expect(view).to_have_css("background-color", "rgb(22, 24, 28)")
    view.get_by_role("button", name="Projector").click()
    expect(view).to_have_css("font-size", "20px")


def test_on_a_phone_a_grid_has_fewer_columns_rather_than_specks(saved):
    saved.resize(360, 740)
    view = saved.show(COUNTING + "view = show(counting(64, 50, 5, 5))")
    expect(view).to_contain_text("16 of 50 channels (0–15)")
    expect(view).not_to_contain_text(re.compile("filter", re.IGNORECASE))


def test_a_filter_bank_says_how_much_it_shows(place):
    view = place.show(COUNTING + "view = show(counting(50, 20, 5, 5), arrange='filters')")
    expect(view.get_by_role("radio", name="Filter bank")).to_be_checked()
    expect(view.get_by_role("img", name="histogram")).to_be_visible()
    expect(view).to_contain_text("Showing 16 of 50 filters (0–15).")
    press(view, *["PageDown"] * 4)
    expect(view).to_contain_text("Showing 2 of 50 filters (48–49).")
    view.get_by_role("button", name="Zoom in").click()
    expect(view).to_contain_text("1 of 50 filters (48), 1 of 20 inputs (0)")
    expect(view.get_by_role("button", name="Zoom in")).to_be_focused()


def test_a_nan_in_a_sampled_matrix_is_marked_and_can_be_reached(place):
    view = place.show("a = np.zeros((1500, 1500), 'f'); a[751, 751] = np.nan\nview = show(a)")
    if place.live:  # A saved page holds all of it.
        expect(view).to_contain_text("Showing 1 row in 4, 1 column in 4")
    greens = (
        "c => c.getContext('2d').getImageData(0, 0, c.width, c.height).data.filter(v => v === 158).length"
    )
    assert view.locator("canvas").evaluate(greens) > 20
    view.get_by_role("button", name="Go to the first NaN").click()
    expect(readout(view)).to_contain_text("index [751, 751] offset 751·1500 + 751 = 1127251 value NaN")


def test_pages_come_from_the_kernel_and_say_when_the_blob_changed(lab):
    view = lab.show(LARGE)
    press(view, "ArrowDown")
    view.get_by_role("slider", name="item").fill("50")
    expect(readout(view)).to_contain_text(f"value {50 * 16 * 64 * 64}")
    lab.execute("x.data[70] = -1")
    view.get_by_role("slider", name="item").fill("70")
    expect(readout(view)).to_contain_text("value -1")
    expect(view).to_contain_text("x has changed since it was shown")
    view.get_by_role("button", name="Refresh").click()
    expect(view.get_by_role("button", name="Go to the minimum: -1")).to_be_visible()
    expect(view).not_to_contain_text("has changed")
    lab.execute("del x")
    view.get_by_role("slider", name="item").fill("20")
    expect(view).to_contain_text("x no longer exists")


def test_a_saved_page_says_that_further_pages_need_a_kernel(saved):
    view = saved.show(LARGE)
    view.get_by_role("slider", name="item").fill("50")
    expect(view).to_contain_text("needs a running kernel")
    view.get_by_role("slider", name="item").fill("0")
    expect(view.locator("canvas")).to_be_visible()


def test_names_stay_text(place):
    name = "</script><img src=x onerror=alert(1)><!-- 权重"
    view = place.show(f"view = show(Blob(2, name={name!r}))")
    expect(view.locator(".cv-title")).to_have_text(name)
    expect(view.locator("img")).to_have_count(0)


@pytest.mark.parametrize(
    ("thing", "words"),
    [
        ("Blob()", "Empty"),
        ("Blob()", "no shape"),
        ("Blob(3, 0, 2)", "Empty"),
        ("Blob(2, 3)", "Nothing is allocated yet"),
        ("np.float32(2.5)", "scalar"),
        ("np.zeros(7)", "7 (100%)"),
        ("np.full((4, 4), np.nan)", "NaN16"),
    ],
)
def test_odd_blobs(place, thing, words):
    expect(place.show(f"view = show({thing})")).to_contain_text(words)


@pytest.mark.parametrize(
    "shape",
    [(1,), (1000,), (3_000_000,), (7, 1), (60000, 70), (2, 900_000), (9, 40, 1, 1), (1, 1, 1, 300), (20, 30, 3),
     (300, 6, 6), (3, 700, 900), (70, 120, 120), (40, 3, 7, 7), (40, 70, 3, 3), (2, 3, 2, 3, 4, 5)],
)  # fmt: skip
def test_the_value_under_the_pointer_is_at_that_index(lab, shape):
    """Each value is its own offset; this holds in every arrangement, at every zoom and on later pages."""
    view = lab.show(COUNTING + f"a = counting(*{shape})\nview = show(a)")
    arrangements = view.get_by_role("radiogroup", name="Layout").get_by_role("radio").all()
    for arrangement in arrangements or [None]:
        if arrangement:
            arrangement.click()
        for keys in [(), ("PageDown", "+"), ("+", "+", "PageDown")]:
            press(view, *keys)
            expect(view.locator("[aria-busy=true]")).to_have_count(0)
            seen = view.evaluate(
                """(view) => {
                  const canvas = view.querySelector("canvas");
                  const { x, y, width, height } = canvas.getBoundingClientRect();
                  return Array.from({ length: 40 }, (_, i) => {
                    const at = { clientX: x + ((i * 0.618) % 1) * width, clientY: y + (i / 40) * height };
                    canvas.dispatchEvent(new PointerEvent("pointermove", { ...at, bubbles: true }));
                    return view.querySelector(".cvb-readout").textContent;
                  });
                }"""
            )
            found = [re.match(r"index \[(.*)\] offset (?:.* = )?(\d+) (.*)", text) for text in seen]
            assert any(found)
            for index, offset, values in (match.groups() for match in found if match):
                assert np.ravel_multi_index([int(i) for i in index.split(",")], shape) == int(offset)
                assert offset in values.split()


def test_a_difference_in_any_colour_is_read_out(saved):
    view = saved.show(
        "x = Blob.from_array(np.ones((3, 8, 8))); x.mutable_gpu_data()[2, 4, 4] = 5\n"
        "view = show(x, side='both', selection=(0, 4, 4))"
    )
    expect(readout(view)).to_contain_text("difference B 0 G 0 R -4")


def test_a_difference_that_sampling_steps_over_is_counted_and_reached(lab):
    view = lab.show(
        "x = Blob.from_array(np.full((1500, 1500), 0.5)); x.mutable_gpu_data()[751, 1:] = 5\n"
        "view = show(x, side='both')"
    )
    expect(view).to_contain_text("1,499 of 2,250,000 differ")
    view.get_by_role("button", name="Go to the first").click()
    expect(readout(view)).to_contain_text("[751, 1] offset 751·1500 + 1 = 1126501 host 0.5 device 5")


def test_pinned_host_memory_is_labelled(saved):
    view = saved.show("caffeviz.set_mode_gpu()\nview = show(Blob.from_array(np.eye(2)))")
    expect(view.get_by_role("radio", name="host: current, pinned")).to_be_checked()
