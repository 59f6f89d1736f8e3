"""What is left of a view when its kernel, its server or its widget is gone."""

import os
import sys

import pytest
from playwright.sync_api import expect

from tests.browser import harness
from tests.browser.test_blob import LARGE
from tests.browser.test_training import SOLVERS

STOP = "() => panel.sessionContext.shutdown()"
RESTART = "() => panel.sessionContext.restartKernel()"


def pictures(place):
    return place.page.locator(".jp-OutputArea img:visible")


def stores_its_present_picture(lab):
    present = lab.execute("import base64; print(base64.b64encode(view.picture()).decode())")
    stored = "png => panel.context.model.toJSON().cells.at(-1).outputs[0].data['image/png'].trim() === png"
    return lab.page.wait_for_function(stored, arg=present, timeout=15_000)


def test_refreshing_renews_the_notebook_s_picture_and_keeps_the_reader_s_place(lab):
    view = lab.show("x = Blob.from_array(np.eye(3))\nview = show(x)")
    lab.execute("x.data[0] = -5")
    view.get_by_role("button", name="Projector").click()
    root = view.element_handle()
    view.get_by_role("button", name="Refresh").click()
    expect(view).to_contain_text("-5")
    assert stores_its_present_picture(lab)
    assert root.evaluate("root => root.matches(':popover-open')")
    lab.page.keyboard.press("Escape")
    expect(lab.page.locator(".cv-projector")).to_have_count(0)


def test_a_saved_notebook_is_live_after_a_reload_and_has_pictures_once_its_kernel_has_stopped(lab):
    def reopen():
        lab.page.reload()
        lab.page.wait_for_function("window.jupyterapp")
        lab.open(path)

    lab.run(harness.PRELUDE, "show(caffeviz.profiling.Gemm(2, 3, 4))", "x = np.eye(3)\nview = show(x)")
    path = lab.page.evaluate("async () => { await panel.context.save(); return panel.context.path }")
    try:
        reopen()
        expect(lab.views).to_have_count(2)
        expect(pictures(lab)).to_have_count(0)
        lab.execute("x[0] = 7; view.refresh()")
        assert stores_its_present_picture(lab)
        lab.page.evaluate(STOP)
        reopen()
        expect(pictures(lab)).to_have_count(2)
        expect(lab.page.locator(".jp-Notebook:visible")).not_to_contain_text("widget")
    finally:
        lab.open()


def test_an_export_by_nbconvert_shows_the_picture_offline(saved, tmp_path, monkeypatch):
    nbformat, nbclient, nbconvert = map(pytest.importorskip, ["nbformat", "nbclient", "nbconvert"])
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    sources = f"{harness.PRELUDE}x = np.eye(3)\nview = show(x)", "x[0] = 7\nview.refresh()\nview"
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in sources])
    nbclient.NotebookClient(notebook, kernel_name="python3").execute()
    assert notebook.cells[0].outputs[0].data["image/png"] == notebook.cells[1].outputs[0].data["image/png"]
    (tmp_path / "export.html").write_text(nbconvert.HTMLExporter().from_notebook_node(notebook)[0], "utf-8")
    saved.page.goto((tmp_path / "export.html").as_uri())
    assert pictures(saved).first.evaluate("image => image.naturalWidth") > 100
    saved.errors.clear()  # nbconvert's own scripts are on the network.


@pytest.mark.parametrize("end", [RESTART, STOP])
def test_a_view_says_that_its_kernel_is_gone(lab, end):
    running = f"{SOLVERS}\nplot = show(tiny_solver())\nplot.update(plot.payload | {{'isRunning': True}})"
    lab.run(harness.PRELUDE, running, LARGE)
    plot, blob = lab.views.first, lab.views.nth(1)
    expect(plot).to_contain_text("running")
    try:
        lab.page.evaluate(end)
        expect(plot).to_contain_text("The kernel has stopped or restarted")
        plot.get_by_role("button", name="Log scale").click()
        expect(plot).not_to_contain_text("running")
        blob.get_by_role("slider", name="item").fill("50")
        expect(blob.get_by_role("img").first).to_contain_text("could not be loaded")
        blob.get_by_role("button", name="Refresh").click()
        expect(blob.get_by_role("alert")).to_have_count(2)
        assert blob.text_content().count("The kernel has stopped") == 1
    finally:
        lab.open()


def test_a_closed_view_leaves_its_picture(lab):
    lab.show("view = show(np.eye(3))")
    lab.execute("view.close()")
    expect(lab.views).to_have_count(0)
    expect(pictures(lab)).to_have_count(1)


def test_a_view_works_inside_other_widgets(lab):
    code = "import ipywidgets\nfrom caffeviz.views import view_of\nview = view_of(np.eye(3))\nipywidgets.VBox([view])"
    lab.show(code).locator("canvas").click()
    lab.expect_value("view.selection", (1, 1))
