"""The static site, served under a sub-path. Requests for any other host reach only our server, which notes them."""

import json
import os
import shutil
import threading
import zipfile
import zlib
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import pytest
from playwright.sync_api import expect

from caffeviz.cli import main
from tests.browser.harness import TIMEOUT
from tests.course.helpers import LESSONS, code_cells

pytest.importorskip("jupyterlite_core")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not (shutil.which("node") or os.environ.get("CI")), reason="Node is not on PATH"),
]

LOCAL = [name for name in LESSONS if LESSONS[name]["metadata"].get("caffeviz", {}).get("needs")]

TEXT_COLOUR = "(element) => getComputedStyle(element).color"
OPENED = """async () => {
  while (!window.jupyterapp?.shell.currentWidget?.context) await new Promise((go) => setTimeout(go, 100));
  window.panel = window.jupyterapp.shell.currentWidget;
  await window.panel.context.ready;
}"""
RUN_ALL = """async (cells) => {
  const { model, sessionContext } = window.panel;
  await sessionContext.ready;
  await sessionContext.session.kernel.info;
  model.sharedModel.deleteCellRange(0, model.cells.length);
  model.sharedModel.insertCells(0, cells.map((source) => ({ cell_type: "code", source })));
  await window.jupyterapp.commands.execute("notebook:run-all-cells");
  return model.toJSON().cells.flatMap((cell) => cell.outputs ?? []);
}"""


class Handler(SimpleHTTPRequestHandler):
    def do_CONNECT(self):
        self.server.elsewhere.append(self.path)
        self.send_error(403)

    def do_GET(self):
        if self.headers["Host"] != f"127.0.0.1:{self.server.server_port}":
            return self.do_CONNECT()
        self.path = urlsplit(self.path).path  # A proxy is given the whole address.
        self.server.served.add(Path(self.translate_path(self.path)))
        super().do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("www") / "some" / "course"
    assert main(["site", str(folder)]) == 0
    return folder


@pytest.fixture
def server(site):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=site.parents[1])) as running:
        running.elsewhere, running.served = [], set()
        threading.Thread(target=running.serve_forever, args=[0.05]).start()
        yield running
        running.shutdown()
    assert not [host for host in running.elsewhere if "autofill" not in host]  # Chromium's own request.


@pytest.fixture
def page(browser, server):
    """A first visit: nothing is cached or stored."""
    host = f"http://127.0.0.1:{server.server_port}"
    with browser.new_context(base_url=f"{host}/some/course/", proxy={"server": host}) as context:
        context.set_default_timeout(TIMEOUT)
        yield context.new_page()


def in_time(page, function, argument=None):
    """``page.evaluate``, which by itself would wait for ever."""
    late = f"new Promise((_, fail) => setTimeout(fail, {3 * TIMEOUT}, new Error('timed out')))"
    return page.evaluate(f"(argument) => Promise.race([({function})(argument), {late}])", argument)


def compressed_megabytes(server):
    return sum(len(zlib.compress(path.read_bytes())) for path in server.served if path.is_file()) / 1e6


def test_the_front_page_has_a_working_player_and_fits_a_phone(page, server):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto("")
    player = page.frame_locator("iframe")
    player.get_by_role("button", name="Next copy").click()
    expect(player.get_by_text("Step 0")).to_have_count(0)
    assert compressed_megabytes(server) < 1
    page.emulate_media(color_scheme="dark")  # The page has the views' colours.
    expect(page.locator("body")).to_have_css("color", player.locator(".cv-root").evaluate(TEXT_COLOUR))
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    expect(page.locator(".lessons li")).to_have_count(len(LESSONS))


def test_a_lesson_is_read_with_live_views_and_no_python(page, server):
    page.goto("lessons/01_synced_memory.html")
    page.locator("iframe").first.scroll_into_view_if_needed()
    expect(page.frame_locator("iframe").first.locator(".cv-root")).to_be_visible()
    page.get_by_role("link", name="02 · ").press("Enter")
    expect(page.get_by_role("heading", level=1)).to_contain_text("02 · ")
    assert not [path for path in server.served if "pyodide" in str(path)]


def test_no_solution_is_published(site):
    (wheel,) = site.rglob("caffeviz-*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert not [name for name in archive.namelist() if name.endswith(".ipynb")]
    for name in LESSONS:
        for path in (site / "files" / f"{name}.ipynb", site / "lessons" / f"{name}.html"):
            text = path.read_text("utf-8")
            assert "SOLUTION" not in text and "<details open>" not in text and "✓ Passed" not in text


@pytest.mark.parametrize("lesson", LOCAL)
def test_a_lesson_that_cannot_run_here_says_so_first(site, lesson):
    first = json.loads((site / "files" / f"{lesson}.ipynb").read_bytes())["cells"][0]["source"]
    assert "This lesson needs" in first and "`caffeviz lab`" in first


def test_try_it_runs_the_program_in_the_address_and_each_example(page, server):
    def run(code):
        page.get_by_label("Python program").fill(code)
        page.get_by_role("button", name="Run").click()

    program = "from caffeviz import Blob\nBlob(3, name='mine').gpu_data()\nprint('<b>' + 'é' * 2)"
    page.goto(f"try.html#{urlencode({'code': program})}")
    expect(page.get_by_role("progressbar")).to_be_visible()
    expect(page.locator(".printed")).to_have_text("<b>éé", timeout=TIMEOUT)
    expect(page.frame_locator("iframe").first.locator(".cv-root")).to_contain_text("mine")
    expect(page.frame_locator("iframe").last.locator(".cv-root")).to_contain_text("modelled")
    assert compressed_megabytes(server) < 20

    for index in range(1, page.locator("#examples option").count()):
        page.get_by_label("Examples").select_option(index=index)
        page.get_by_role("button", name="Run").wait_for()
        expect(page.locator(".error")).to_have_count(0)
        expect(page.frame_locator("iframe").last.locator(".cv-root")).to_be_visible()

    run("while True: pass")
    page.get_by_role("button", name="Stop").click()
    run("\n1 / 0")
    expect(page.locator(".error")).to_contain_text('"program.py", line 2', timeout=TIMEOUT)
    page.reload()
    expect(page.get_by_label("Python program")).to_have_value("\n1 / 0")


def test_the_console_runs_the_same_program(page):
    page.goto("try.html")
    page.get_by_role("link", name="Open in a console").click()
    expect(page.locator(".cv-root").first).to_contain_text("x.data", timeout=TIMEOUT)


def count(outputs, kind, start=""):
    return sum("".join(out["data"][kind]).startswith(start) for out in outputs if kind in out.get("data", {}))


def test_the_lessons_run_with_their_solutions_and_work_outlasts_a_reload(page):
    """One kernel runs them all, since most of the time would go to starting others."""
    page.goto("notebooks/index.html?path=01_synced_memory.ipynb")
    in_time(page, OPENED)
    expect(page.get_by_role("heading", level=1).last).to_contain_text("01 · ")
    runnable = [name for name in LESSONS if name not in LOCAL]
    assert {"00", "01", "02", "03", "04", "05", "07", "09"} <= {name[:2] for name in runnable}
    for lesson in sorted(runnable, key=lambda name: name.startswith("01")):
        cells = code_cells(LESSONS[lesson])
        sources = ["%reset -f", *(cell["source"] for cell in cells)]
        outputs = in_time(page, RUN_ALL, sources)
        assert not [out for out in outputs if out["output_type"] == "error" or out.get("name") == "stderr"]
        stored = [out for cell in cells for out in cell["outputs"]]
        assert count(outputs, "text/plain", "✓") == count(stored, "text/plain", "✓"), lesson
        assert count(outputs, "application/vnd.jupyter.widget-view+json") >= count(stored, "image/png"), (
            lesson
        )

    page.locator(".cv-root").first.wait_for(state="attached")
    page.wait_for_function("!window.panel.model.dirty")
    page.reload()
    in_time(page, OPENED)
    assert set(sources) <= set(
        page.evaluate("window.panel.model.sharedModel.cells.map((cell) => cell.source)")
    )
