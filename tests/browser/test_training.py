"""The training plot, in JupyterLab and as saved pages."""

import base64
from pathlib import Path

from playwright.sync_api import expect

from tests.views.databases import NASTY

SOLVERS = (Path(__file__).parents[1] / "views" / "solvers.py").read_text(encoding="utf-8")


def test_reading_the_curves(place):
    view = place.show(f"{SOLVERS}\nsolver = tiny_solver({NASTY!r})\nview = show(solver)\nsolver.step(100)")
    expect(view.locator(".cv-heading")).to_have_text(f"Training {NASTY}iteration 100 of 100")
    readings = view.locator(".cvt-reading")
    expect(readings.nth(2)).to_have_text("test top1 100% at 90")
    view.press("Home")
    expect(readings.first).to_have_text("training loss 0.693 at 0")
    view.press("PageDown")
    view.press("ArrowRight")
    expect(readings.first).to_contain_text("at 11")
    expect(readings.nth(1)).to_contain_text("at 10")
    if place.live:
        place.expect_value("view.selection", 11)
    line = view.locator("[data-series='training loss'] .cvt-line")
    straight = line.get_attribute("d")
    assert straight.count("L") == 99
    view.get_by_role("button", name="Log scale").click()
    expect(line).not_to_have_attribute("d", straight)
    view.locator(".cvt-plot").first.click()
    view.get_by_role("button", name="Projector").hover()
    expect(readings.first).to_contain_text("at 4")


def test_a_last_point_of_one_value_is_no_mean(saved):
    view = saved.show(
        f"{SOLVERS}\nsolver = tiny_solver()\nfor i in range(501): solver.history.add(i, i, 1)\nview = show(solver)"
    )
    expect(view.locator(".cvt-reading").first).to_have_text("training loss 500 at 500")
    assert "0.5 as the mean of 2 up to 1, then 500 at 500" in repr(saved.names["view"])


def test_it_updates_while_the_solver_runs(lab):
    view = lab.show(f"{SOLVERS}\nsolver = tiny_solver()\nview = show(solver)")
    expect(view).to_contain_text("Nothing is trained yet")
    code = (
        "import os, time\n"
        "solver.history.subscribe(lambda *_: os.path.exists('seen') or time.sleep(0.05))\n"
        "solver.step(2000, progress=False)"
    )
    lab.page.evaluate("code => { panel.sessionContext.session.kernel.requestExecute({ code }) }", code)
    try:
        expect(view.locator(".cv-heading")).to_contain_text("running")
        expect(view.locator(".cv-heading")).not_to_have_text(view.locator(".cv-heading").text_content())
    finally:
        (lab.folder / "seen").touch()
    expect(lab.views.locator(".cv-heading")).to_have_text("Training tinyiteration 2,000")
    expect(lab.views).to_contain_text("mean of 4 up to 1,999")


def test_the_stored_picture_is_that_of_the_last_cell_that_trained(lab):
    start = f"from caffeviz import show\n{SOLVERS}\nsolver = tiny_solver()\nview = show(solver)"
    [[before]] = lab.run(start)
    [after], _, _ = lab.run(start + "\nsolver.step(3)", "for _ in range(40):\n    solver.step(1)", "pass")
    lab.execute("open('now.png', 'wb').write(view.picture())")
    assert base64.b64decode(after["data"]["image/png"]) == (lab.folder / "now.png").read_bytes()
    assert after["data"]["image/png"] != before["data"]["image/png"]
    assert after["data"]["text/plain"] == before["data"]["text/plain"]
    expect(lab.views).to_have_count(1)
    expect(lab.views).to_contain_text("iteration 43 of 100")


def test_a_loss_that_is_not_finite(saved):
    view = saved.show(
        f"{SOLVERS}\nsolver = tiny_solver()\n"
        "for i in range(1200):\n    solver.history.add(i, np.nan if i > 600 else 10.0 ** (i / 20), 0)\n"
        "view = show(solver, log_scale=True)"
    )
    expect(view).to_contain_text("The loss became nan at iteration 601")
    expect(view.locator(".cvt-reading").first).to_contain_text("NaN")


def test_a_solver_file(place, tmp_path):
    text = 'base_lr: 0.1\nlr_policy: "step"\ngamma: 0.1\nstepsize: 50\nmax_iter: 100\neval_type: "detection"'
    (path := tmp_path / "solver.prototxt").write_text(text, encoding="utf-8")
    view = place.show(f"view = show({str(path)!r})")
    expect(view.locator(".cvt-reading")).to_have_text("learning rate 0.01 at 99")
    expect(view).to_contain_text('line 6: SolverParameter has no "eval_type"')
    expect(view.locator("pre")).to_contain_text("stepsize: 50")
