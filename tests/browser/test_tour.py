"""A student's copy of the tour in JupyterLab: its three widgets, and an exercise."""

import re

import pytest
from playwright.sync_api import expect

from caffeviz.course.handout import hand_out

WRONG = """def recolour(matrix, image, out):
    a, b, c = matrix.gpu_data(), image.gpu_data(), out.mutable_gpu_data()
    caffe_gpu_gemm(False, False, 3, image.count(1), 3, 1.0, a, b, 0.0, c)
    out.cpu_data()
    image.cpu_data()
check(recolour)"""


@pytest.fixture(scope="module")
def _tour(_lab):
    _lab.open(hand_out(_lab.folder / "course").lessons[0].relative_to(_lab.folder).as_posix())
    _lab.run()
    expect(_lab.views).to_have_count(4)
    assert not _lab.errors
    yield
    _lab.open()


@pytest.fixture
def tour(_tour, lab):
    return lab


def press(view, name):
    view.get_by_role("button", name=name, exact=True).click()


def test_the_viewer_reads_out_the_photograph(tour):
    view = tour.views.nth(0)
    view.get_by_role("radio", name="Channels").click()
    view.locator("canvas").first.click(position={"x": 40, "y": 40})
    readout = view.locator(".cvb-readout")
    expect(readout).to_contain_text("offset")
    index, value = re.search(r"index \[(.*?)\].*value (\d+)", readout.text_content()).groups()
    tour.expect_value(f"int(photo_array()[{index}])", int(value))


def test_the_player_replays_the_copies(tour):
    view = tour.views.nth(2)
    for count, call in enumerate(["sepia.gpu_data()", "photo.gpu_data()", "tinted.cpu_data()"], 1):
        press(view, "Next copy")
        traffic = [f"{min(count, 2)} cop", f"← {count // 3} cop"]
        expect(view.locator(".pl-traffic > span")).to_contain_text(traffic)
        expect(view.get_by_role("status").first).to_contain_text(call)
    press(view, "Back")
    expect(view.get_by_role("status").first).to_contain_text("caffe_gpu_gemm")
    press(view, "Play")
    expect(view).to_contain_text("Step 6 of 6")


def test_the_profiler_leaves_out_the_copies(tour):
    view = tour.views.nth(3)
    expect(view).to_contain_text("measured with")
    uploads = view.locator("[data-row] .cv-pf-upload")
    expect(uploads).to_have_count(4)
    press(view, "Operands already on the device")
    expect(uploads).to_have_count(0)


def test_a_wrong_answer_opens_the_player_at_the_copy_too_many(tour):
    expect(tour.page.get_by_text("… Your turn")).to_have_count(2)
    tour.run(WRONG)
    expect(tour.page.get_by_text("3 transfers where 2 would do")).to_be_visible()
    expect(tour.views).to_have_count(1)
    expect(tour.views).to_contain_text("Step 5 of 6")
    expect(tour.views).to_contain_text("Your code, line 4")
