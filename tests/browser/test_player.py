"""The sync player, in JupyterLab and as a saved page."""

import re

import pytest
from hypothesis import HealthCheck, given, settings
from playwright.sync_api import expect

from caffeviz import show
from tests.views.player_helpers import programs, run

LESSON = """\
from caffeviz.math import caffe_gpu_scal
x, y = Blob(4, name="x"), Blob(2, 2, name="y")
with record() as trace:
    x.mutable_cpu_data()[...] = [1, 2, 3, 4]
    caffe_gpu_scal(4, 10, x.mutable_gpu_data())
    x.data.sum()
    x.gpu_data()
    y.share_data(x)
    y.mutable_cpu_data()[0, 0] = 7
"""
LOOP = """\
x, y = Blob(1, name="x"), Blob(1, name="y")
with record() as trace:
    for i in range(100):
        for j in range(5):
            y.cpu_data()
        x.mutable_cpu_data()[...] += 1
        x.gpu_data()
    y.gpu_data()
"""
BOXES = """root => [...root.querySelectorAll('.pl-cell, .pl-caption, .pl-texts, .pl-track, .pl-play, .pl-keys')]
  .map(part => [part.getBoundingClientRect(), root.getBoundingClientRect()])
  .map(([box, frame]) => [box.x - frame.x, box.y - frame.y, box.width, box.height].map(Math.round))"""
LANES = """root => [...root.querySelectorAll('[data-row]')].map(row => {
  const cells = [...row.querySelectorAll('.pl-cell')];
  const values = cells.map(cell => [...cell.querySelectorAll('.pl-values > *')].map(value => value.textContent));
  const states = cells.map(cell => cell.querySelector('.pl-state').firstChild.textContent);
  return [row.dataset.row, row.querySelector('.pl-head').textContent, states, values];
})"""


def click(view, name):
    view.get_by_role("button", name=name, exact=True).click()


def at_step(view, step):
    expect(view.locator(".pl-count")).to_contain_text(f"Step {step:,} of")


def lane(view, name):
    """The words of the host's cell, the head and the device's cell."""
    cells = view.locator(f'[data-row="{name}"] :is(.pl-cell, .pl-head)').all_inner_texts()
    return [" ".join(re.sub("pageable|pinned", "", text).split()) for text in cells]


def test_stepping_lights_the_line_and_shows_both_sides(place):
    view = place.show(LESSON + "view = show(trace)")
    assert lane(view, "x.data") == ["absent", "UNINITIALIZED", "absent"]
    expect(view.locator("[data-row]")).to_have_count(2)  # No step uses a diff.
    click(view, "Next")
    assert lane(view, "x.data") == ["current 1 2 3 4", "HEAD_AT_CPU", "absent"]
    click(view, "Next copy")
    expect(view.locator(".pl-line[aria-current]")).to_contain_text("caffe_gpu_scal(4, 10")
    expect(view.get_by_role("status")).to_contain_text(
        "Only the host has the newest values, so 16 B are copied"
    )
    expect(view.locator(".pl-node.pl-was")).to_have_text("HEAD_AT_CPU")
    expect(view.locator(".pl-node.pl-now")).to_have_text("HEAD_AT_GPU")
    expect(view.locator(".pl-traffic")).to_contain_text("1 copy, 16 B →")
    expect(view.locator(".pl-calls")).to_contain_text("cudaMalloc, cudaMemcpy")
    expect(view.locator(".pl-place.cv-device")).to_contain_text("holds 16 B")
    click(view, "Next")
    assert lane(view, "x.data") == ["stale 1 2 3 4", "HEAD_AT_GPU", "current 10 20 30 40 read, written"]
    click(view, "Back")
    assert lane(view, "x.data") == ["stale 1 2 3 4", "HEAD_AT_GPU", "current 1 2 3 4"]
    if place.live:
        place.expect_value("view.step", 2)
        place.execute("view.step = -1")
        at_step(view, 7)


def test_keys_scrubbing_and_playing(place):
    view = place.show(LESSON + "view = show(trace, event=0)")
    view.focus()
    keys = {"PageDown": 2, "ArrowRight": 3, "PageUp": 2, "c": 4, "End": 7, "Shift+C": 5, "Home": 0, "f": 4}
    for key, step in keys.items():
        place.page.keyboard.press(key)
        at_step(view, step)
    view.locator(".pl-track").click(
        position={"x": view.locator(".pl-track").bounding_box()["width"] * 2.5 / 8, "y": 20}
    )
    at_step(view, 2)
    click(view, "Play")
    click(view, "Pause")
    click(view, "First")
    place.page.keyboard.press(" ")  # Plays, though First was the last button.
    expect(view.get_by_role("button", name="Pause", exact=True)).to_be_visible()
    place.page.keyboard.press(" ")
    view.get_by_label("Speed").dispatch_event("pointerdown")  # A real click would open the system's menu.
    view.get_by_label("Speed").focus()
    view.get_by_label("Speed").select_option("16×")
    place.page.keyboard.press(" ")
    at_step(view, 7)
    expect(view.get_by_role("button", name="Play", exact=True)).to_be_visible()


@pytest.mark.parametrize("options", ["branch=True, outline=True", "projector=True", "predict=True"])
def test_the_layout_never_jumps(saved, options):
    view = saved.show(LESSON + f"view = show(trace, {options})")
    view.focus()
    assert saved.misfits(view) == []
    first = view.evaluate(BOXES)
    for _ in range(12):
        saved.page.keyboard.press("PageDown")
        assert view.evaluate(BOXES) == first
    at_step(view, 7)


def test_a_copy_travels_unless_motion_is_reduced(saved):
    view = saved.show(LESSON + "view = show(trace, step=1)")
    flight = """root => {
      root.querySelector('[aria-label=Next]').click();
      const flight = root.querySelector('.pl-chip')?.getAnimations()[0];
      return flight?.effect.getKeyframes().map(k => parseFloat(k.translate));
    }"""
    start, *_, end = view.evaluate(flight)
    assert end > start + 200
    click(view, "Back")
    if saved.is_chromium:
        saved.page.emulate_media(reduced_motion="reduce")
        assert view.evaluate(flight) is None
        expect(view.locator(".pl-arrow.pl-h2d")).to_be_visible()


def test_findings_branch_and_shared_memory(saved):
    view = saved.show(LESSON + "view = show(trace)")
    click(view, "unneeded_mutable at step 4")
    at_step(view, 4)
    expect(view.locator(".pl-finding[aria-current]")).to_contain_text(
        "If line 6 only reads, use x.cpu_data()"
    )
    click(view, "syncedmem.py")
    expect(view.locator(".pl-ran", has_text="copy(")).to_contain_text("device to host")
    expect(view.locator(".pl-skipped", has_text="pass")).to_be_visible()
    expect(view.locator(".pl-link")).to_have_count(0)
    click(view, "Last")
    expect(view.locator(".pl-link")).to_have_count(1)
    expect(view.locator('[data-row="x.data"]')).to_contain_text("shares y.data")
    assert (
        lane(view, "x.data")
        == lane(view, "y.data")
        == ["current 7 20 30 40", "HEAD_AT_CPU", "stale 10 20 30 40"]
    )


def test_predict_mode_asks_before_it_tells(place):
    view = place.show(LESSON + "view = show(trace, predict=True, outline=True)")
    assert not re.search(r"16 B|unneeded|3 copies", view.inner_text())
    view.focus()
    place.page.keyboard.press("End")
    assert lane(view, "x.data")[1] == "UNINITIALIZED"
    expect(view.locator(".pl-quiz")).to_be_visible()
    for way, head, verdict in [
        ("no copy", "HEAD_AT_CPU", "✓ Right"),
        ("host → device", "SYNCED", "✗ You said"),
    ]:
        if not view.locator(".pl-quiz").count():
            click(view, "Next")
        expect(view.get_by_role("button", name="Check")).to_be_disabled()
        answer(view, way, head)
        expect(view.locator(".pl-feedback")).to_contain_text(verdict)
    expect(view.locator(".pl-feedback")).to_contain_text("It is host → device, HEAD_AT_GPU")
    expect(view.locator(".pl-detail")).to_have_text("1 of 2 right")
    if place.live:
        place.expect_value("view.score", [1, 2])


def answer(view, way, head):
    view.get_by_role("radio", name=way).click()
    view.get_by_role("radio", name=head).click()
    click(view, "Check")


def test_an_answer_that_was_shown_is_not_scored(saved):
    view = saved.show(LESSON + "view = show(trace, predict=True)")
    for name in ("Next", "Back", "Next"):
        click(view, name)
    answer(view, "no copy", "HEAD_AT_CPU")
    expect(view.locator(".pl-feedback")).to_contain_text("not scored")
    expect(view.locator(".pl-detail")).to_have_text("predict each step")


def test_a_step_first_seen_with_predict_off_is_not_scored(saved):
    view = saved.show(LESSON + "view = show(trace)")
    for name in ("Next", "First", "Predict"):
        click(view, name)
    answer(view, "no copy", "HEAD_AT_CPU")
    expect(view.locator(".pl-feedback")).to_contain_text("not scored")
    click(view, "Next")
    answer(view, "host → device", "HEAD_AT_GPU")
    expect(view.locator(".pl-detail")).to_have_text("1 of 1 right")


def test_going_back_in_predict_mode_hides_the_later_copies_again(saved):
    view = saved.show(LOOP + "view = show(trace, predict=True, step=6)")
    painted = "canvas => canvas.toDataURL()"
    before = view.locator(".pl-track canvas").evaluate(painted)
    click(view, "Next")
    expect(view.locator(".pl-outline .cv-device")).to_have_text("4 B host → device")
    click(view, "Back")
    click(view, "Next")
    expect(view.locator(".pl-quiz")).to_be_visible()
    assert view.locator(".pl-track canvas").evaluate(painted) == before
    expect(view.locator(".pl-outline .cv-badge")).to_have_count(0)


def test_the_score_outlasts_the_page_and_is_not_saved(lab, saved):
    view = lab.show(LESSON + "view = show(trace, predict=True)")
    answer(view, "no copy", "HEAD_AT_CPU")
    lab.expect_value("(view.score, view.step)", ([1, 1], 1))
    lab.execute("view.step = 0; view.save('quiz.html')")
    lab.run("view")  # Draws it afresh, as a reload does.
    answer(view, "no copy", "HEAD_AT_CPU")
    expect(view.locator(".pl-feedback")).to_contain_text("not scored")
    expect(view.locator(".pl-detail")).to_have_text("1 of 1 right")
    saved.page.bring_to_front()
    expect(saved.open(lab.folder / "quiz.html").locator(".pl-detail")).to_have_text("predict each step")


def test_a_loop_whose_rounds_differ_is_not_given_a_number_of_rounds(saved):
    code = "x = Blob(1)\nwith record() as trace:\n    for i in range(10):\n        if i:\n            x.gpu_data()\n"
    view = saved.show(code + "        x.cpu_data()\nview = show(trace)")
    expect(view.locator(".pl-outline")).to_contain_text("9 repeats")
    assert not re.search("loop|round", view.locator(".pl-outline").inner_text())


def test_loops_fold_and_open(saved):
    view = saved.show(LOOP + "view = show(trace)")
    expect(view.locator(".pl-outline")).to_contain_text("100 repeats")
    view.focus()
    for step in [1, 2, 5, 6, 7, 8, 9, 12, 13, 14, 700]:
        saved.page.keyboard.press("ArrowRight")
        at_step(view, step)
    expect(view.locator(".pl-title")).to_have_text("repeats 3 to 100")
    expect(view.locator(".pl-sentence")).to_contain_text("98 copies host → device (392 B)")
    assert lane(view, "x.data") == ["current 100", "SYNCED", "current 100"]
    click(view, "Back")
    at_step(view, 14)
    click(view, "Next")
    click(view, "Step inside")
    expect(view.locator(".pl-title")).to_have_text("repeat 3 of 100")
    click(view, "Fold")
    click(view, "Next")
    at_step(view, 22)


def test_layers_fold(saved):
    code = """\
from caffeviz.course.lenet import write_deploy
import tempfile
with tempfile.TemporaryDirectory() as folder:
    net = caffeviz.Net(write_deploy(folder), caffeviz.TEST)
caffeviz.set_mode_gpu()
with record() as trace:
    net.forward()
caffeviz.set_mode_cpu()
view = show(trace)
"""
    view = saved.show(code)
    view.get_by_role("button", name=re.compile("^conv2 forward")).click()
    expect(view.locator(".pl-sentence")).to_contain_text("host → device")
    click(view, "Next")
    expect(view.locator(".pl-title")).to_have_text("pool2 forward")
    expect(view.locator(".pl-lanes")).not_to_contain_text("_buffer")
    click(view, "Unfold pool2 forward")
    expect(view.locator(".pl-context")).to_have_text("pool2 forward")
    expect(view.locator(".pl-active .pl-name")).to_contain_text("conv2.data")


def test_a_solver_s_tests_fold_as_one_and_hold_their_layers(saved):
    code = """\
from caffeviz.trace import scope
nets = {"test": Blob(1, name="data"), "forward": Blob(1, name="data")}
with record() as trace:
    for pass_name, blob in nets.items():
        for layer in ("conv", "pool", "loss"):
            with scope(layer, pass_name):
                blob.cpu_data(), blob.gpu_data()
view = show(trace)
"""
    view = saved.show(code)
    expect(view.locator(".pl-name")).to_have_text(["test:data.data", "data.data"])
    for name, title in [("Next", "test net"), ("Step inside", "conv test"), ("Next", "pool test")]:
        click(view, name)
        expect(view.locator(".pl-title")).to_have_text(title)


def test_the_filter_keeps_one_blob_and_its_steps(place):
    view = place.show(LOOP + "view = show(trace)")
    click(view, "Blobs")
    click(view, "x")
    expect(view.locator(".pl-name")).to_have_text(["x.data", "x.diff"])
    click(view, "Next")
    at_step(view, 6)
    if place.live:
        place.expect_value("view.blobs", ["x"])
    click(view, "All")
    expect(view.locator("[data-row]")).to_have_count(2)
    expect(view.locator('[data-row="y.data"]')).to_be_visible()
    at_step(view, 6)


def test_thousands_of_blobs_take_a_few_rows(saved):
    code = (
        "with record() as trace:\n    kept = [Blob.from_array([i]) for i in range(3000)]\nview = show(trace)"
    )
    view = saved.show(code)
    first = view.evaluate(BOXES)
    view.get_by_role("slider", name="Step").fill("4000")
    assert lane(view, "blob2000.data")[0] == "current 1999 written"
    assert view.evaluate(BOXES) == first and view.locator("*").count() < 900
    expect(view).to_contain_text("of 3,000 lanes")


def test_two_traces_side_by_side(saved):
    view = saved.show(LESSON + "before = trace\n" + LOOP + "view = show(before, trace)")
    expect(view.locator(".pl-totals")).to_contain_text(["2 to device, 1 to host", "101 to device, 0 to host"])
    before, after = (view.get_by_role("group", name=name, exact=True) for name in ("Before", "After"))
    assert before.bounding_box()["y"] == after.bounding_box()["y"]
    click(after, "Next")
    saved.page.keyboard.press("ArrowRight")
    at_step(after, 2)
    at_step(before, 0)


def test_the_timeline_shares_the_step(place):
    view = place.show(LESSON + "view = show(trace, step=3)")
    view.get_by_role("radio", name="Timeline").click()
    expect(view.locator(".tl-readout")).to_contain_text("caffe_gpu_scal(4, 10")
    click(view, "Next")
    expect(view.locator(".tl-readout")).to_contain_text("x.data.sum()")
    chart = view.locator(".tl-panel canvas").first
    chart.click(position={"x": chart.bounding_box()["width"] * 0.2, "y": 30})
    at_step(view, 2)
    view.get_by_label("Card").select_option("A100")
    if place.live:
        place.expect_value("view.card", "A100")
    click(view, "Predict")
    expect(chart).to_be_hidden()


def test_a_page_opens_on_the_tab_and_the_card_that_were_chosen(saved):
    view = saved.show(LESSON + "view = show(trace, timeline=True, card='a100')")
    expect(view.locator(".tl-headline")).to_contain_text("A100")


def test_two_long_traces_without_blobs_open_on_one_timeline(place):
    code = """\
def run(rounds):
    with record() as trace:
        for _ in range(rounds):
            caffeviz.to_device(np.ones(9)).sum().item()
    return trace
view = show(run(200), run(100))
"""
    expect(place.show(code).locator(".tl-headline")).to_contain_text("After is 2.0 times as fast")


def test_a_finding_has_its_price_and_those_that_its_fix_removes(saved):
    code = """\
x = Blob(1000, name="x")
with record() as trace:
    for _ in range(5):
        caffeviz.math.caffe_gpu_set(1000, 1, x.mutable_gpu_data())
        x.data.sum()
view = show(trace, findings=True)
"""
    view = saved.show(code)
    (finding,) = saved.names["trace"].findings()
    expect(view.locator(".pl-finding")).to_contain_text("modelled on a T4")
    assert finding.related
    expect(view.locator(".pl-related")).to_contain_text([each.kind for each in finding.related])


def test_names_and_source_stay_text(place):
    name = "</script><img src=x onerror=alert(1)>权重"
    view = place.show(
        f"with record() as trace:\n    Blob(1, name={name!r}).cpu_data()\nview = show(trace, step=1)"
    )
    for part in (".pl-title", ".pl-line[aria-current]", ".pl-active .pl-name"):
        expect(view.locator(part)).to_contain_text(name)
    expect(view.locator("img")).to_have_count(0)


def test_an_empty_trace_says_how_to_record(saved):
    view = saved.show("with record() as trace:\n    pass\nview = show(trace)")
    expect(view).to_contain_text("with record() as trace")
    saved.page.keyboard.press("ArrowRight")


@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(before=programs, during=programs)
def test_any_step_of_any_program_draws_the_truth(saved, before, during):
    trace, truths = run(before, [("x.cpu_data()", "a", "a", 1), *during * 4])
    show(trace).save(saved.folder / "random.html")
    view = saved.open(saved.folder / "random.html")
    for events, (rows, _) in truths[:0:-9]:
        view.get_by_role("slider", name="Step").fill(str(show(trace, event=events - 1).step))
        for name, head, states, values in view.evaluate(LANES):
            if not name.endswith((".data", ".diff")):  # Arrays have lanes too.
                continue
            true_head, _, cells = rows[name]
            assert (head, states) == (true_head.name, [state for state, _ in cells])
            for shown, (_, true) in zip(values, cells, strict=True):
                assert bool(shown) == bool(true)
                assert list(map(float, shown)) == pytest.approx((true or [])[: len(shown)], rel=0.01)


def test_the_magic(lab):
    lab.execute("%load_ext caffeviz")
    view = lab.show("%%caffeviz\nx = Blob.from_array([1], name='x')\nx.gpu_data().size")
    expect(lab.views).to_have_count(1)
    click(view, "Next copy")
    expect(view.locator(".pl-line[aria-current]")).to_have_text("3x.gpu_data().size")


def test_the_playground_drives_a_live_blob(lab):
    view = lab.show("view = caffeviz.playground()")
    assert lane(view, "x.data") == ["absent", "UNINITIALIZED", "absent"]
    click(view, "update()")
    expect(view.locator(".pg-note")).to_contain_text("UNINITIALIZED")
    for step, call in enumerate(["mutable_cpu_data()[...] += 1", "gpu_data()"], 1):
        click(view, call)
        at_step(view, step)
    lab.settle()  # New lanes show values once they have been measured.
    assert lane(view, "x.data") == ["current 1 1 1 1", "SYNCED", "current 1 1 1 1"]
    expect(view.locator(".pl-line[aria-current]")).to_contain_text("x.gpu_data()")
    lab.expect_value("view.blob.data_memory.head.name", "SYNCED")
    click(view, "Predict")
    view.get_by_role("radio", name="diff").click()
    click(view, "gpu_diff()")
    expect(view.locator(".pl-quiz")).to_be_visible()
    expect(view.locator(".pl-title")).to_have_text("x.gpu_diff()")
    click(view, "Start over")
    at_step(view, 0)


def test_a_saved_playground_replays_its_clicks(saved):
    view = saved.show("view = caffeviz.playground()\nview.press('cpu_data()')\nview.press('gpu_data()')")
    expect(view.get_by_role("button", name="gpu_data()", exact=True)).to_be_disabled()
    click(view, "Back")
    assert lane(view, "x.data") == ["current 0 0 0 0", "HEAD_AT_CPU", "absent"]
