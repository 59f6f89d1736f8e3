"""The sync player fits its screen: in JupyterLab, on a projector, on a phone and in a slide."""

import pytest
from playwright.sync_api import expect

from tests.browser.test_player import LESSON, LOOP, answer, at_step, click

THREE = """\
from caffeviz.math import caffe_gpu_gemm
a, weights, c = (Blob.from_array(np.full((2, 2), -0.0186), name=name) for name in ("a", "weights", "c"))
with record() as trace:
    caffe_gpu_gemm(False, False, 2, 2, 2, 1.0, a.gpu_data(), weights.gpu_data(), 0.0, c.mutable_gpu_data())
    c.data.sum()
    c.gpu_data()
    for blob in (a, weights, c):
        blob.mutable_gpu_diff()
"""
THREE_BLOBS = THREE + "view = show(trace, event=trace.findings()[0].events[0])"
QUIZ = THREE + "view = show(trace, predict=True)"
COMPARISON = LESSON + "before = trace\n" + LOOP + "view = show(before, trace, step=4)"
TIMELINES = LESSON + "view = show(trace, trace, timeline=True)"
PLAYGROUND = "view = caffeviz.playground()\nview.press('cpu_data()')\nview.press('mutable_gpu_data()')"
OUTSIDE_THEIR_CELL = """root => [...root.querySelectorAll('.pl-cell .pl-content > *')].filter(values => {
  const [inner, outer] = [values, values.closest('.pl-cell')].map(each => each.getBoundingClientRect());
  return inner.left < outer.left || inner.right > outer.right;
}).length"""

IN_LINES = """code => [code.clientHeight, code.scrollTop].map(
  (length) => length / parseFloat(getComputedStyle(code).lineHeight))"""

LINES_AS_DRAWN = """code => {
  const [lines, range, walker] = [{}, new Range(), document.createTreeWalker(code, NodeFilter.SHOW_TEXT)];
  for (let node; (node = walker.nextNode()); )
    for (let i = 0; i < node.length; i++) {
      range.setStart(node, i), range.setEnd(node, i + 1);
      const top = Math.round([...range.getClientRects()].at(-1).top);
      lines[top] = (lines[top] ?? '') + node.data[i];
    }
  return Object.values(lines);
}"""


def misfits(place, view):
    """Of the whole view, and of the line that is lit in its scrolling code."""
    expect(view.locator(".pl-chip")).to_have_count(0)  # A travelling copy passes over other words.
    return place.misfits(view, view, *view.locator(".pl-line[aria-current]").all())


@pytest.mark.parametrize("code", [THREE_BLOBS, QUIZ, COMPARISON, PLAYGROUND, TIMELINES], ids=range(5))
def test_it_fits_jupyterlab_and_its_projector(lab, code):
    lab.resize(1280, 720)
    view = lab.show(code)
    assert misfits(lab, view) == []
    click(view, "Projector")
    assert misfits(lab, view) == []
    lab.resize(1024, 768)
    assert misfits(lab, view) == []


def test_the_lit_step_and_line_stay_in_sight_as_their_room_changes(saved):
    code = THREE + "view = show(trace, outline=True, branch=True, findings=True, step=-1)"
    view = saved.show(code, "#projector")
    for height in (720, 560):
        saved.resize(1280, height)
        lit = view.locator(".pl-item[aria-current], .pl-line[aria-current]").all()
        assert len(lit) == 2
        assert not [each for each in saved.misfits(view, *lit) if "cut off" in each]
        for lines in view.locator(".pl-code").first.evaluate(IN_LINES):
            assert lines == pytest.approx(round(lines), abs=0.1)


def test_a_quiz_fits_a_projector_with_its_answer_too(saved):
    saved.resize(1280, 720)
    view = saved.show(QUIZ, "#projector")
    answer(view, "no copy", "SYNCED")
    assert misfits(saved, view) == []


@pytest.mark.parametrize("code", [THREE_BLOBS, QUIZ, COMPARISON], ids=range(3))
def test_a_phone_shows_next_with_its_caption_and_whole_values(saved, code):
    saved.resize(360, 640)
    view = saved.show(code)
    parts = view.get_by_role("button", name="Next", exact=True).first, view.locator(".pl-caption").first
    assert saved.misfits(view, *parts) == []
    assert view.locator(".pl-values").count() and view.evaluate(OUTSIDE_THEIR_CELL) == 0


@pytest.mark.parametrize("width", [320, 360, 400, 440, 520])
def test_a_narrow_player_cuts_no_state_short_and_wraps_no_number(saved, width):
    numbers = "np.array([1.23456e-05,-0.000123456,123456789.125,-1e+30,1_000_000,0.333333333,.5e-10])"
    saved.resize(width, 640)
    view = saved.show(
        THREE.replace("c.data.sum()", f"c.data.sum()*{numbers}") + "view = show(trace, step=-1)"
    )
    expect(view).to_contain_text(numbers)
    expect(view).to_contain_text("current pageable")
    cut = "states => states.filter(state => state.scrollWidth > state.clientWidth).length"
    assert view.locator(".pl-state").evaluate_all(cut) == 0
    lines = view.locator(".pl-text", has_text=numbers).evaluate(LINES_AS_DRAWN)
    assert len(lines) > 1
    for number in numbers[10:-2].split(","):
        assert any(number in line for line in lines), lines


def test_the_address_names_a_step_and_the_page_keys_travel_on_at_the_ends(saved):
    view = saved.show(LESSON + "view = show(trace)", "#step=99")
    at_step(view, 7)
    is_passed_on = "(e, key) => e.dispatchEvent(new KeyboardEvent('keydown', { key, cancelable: true }))"
    assert [view.evaluate(is_passed_on, key) for key in ("PageDown", "PageUp")] == [True, False]
    at_step(view, 6)
    saved.page.evaluate("location.hash = 'step=0'")
    expect(view.locator(".pl-title")).to_have_text("Before the first step")
    assert view.evaluate(is_passed_on, "PageUp")
