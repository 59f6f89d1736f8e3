"""The static site, served under a sub-path. Requests for any other host reach only our server, which notes them."""

import json
import os
import re
import shlex
import shutil
import threading
import time
import zipfile
import zlib
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock
from urllib.parse import urlencode, urlsplit

import nbformat
import pytest
from playwright.sync_api import expect

from caffeviz.cli import main
from caffeviz.course.markers import student_copy
from caffeviz.site.running import run_here
from tests.browser.harness import TIMEOUT
from tests.course.helpers import LESSONS, code_cells
from tests.course.test_install import install, run

pytest.importorskip("jupyterlite_core")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not (shutil.which("node") or os.environ.get("CI")), reason="Node is not on PATH"),
]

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
        if self.path.endswith(f"/{self.server.stalled}"):
            return self.rfile.read()  # Until the browser hangs up.
        self.server.served.add(Path(self.translate_path(self.path)))
        super().do_GET()

    def translate_path(self, path):
        return str(self.server.replaced.get(path.rpartition("/")[2]) or super().translate_path(path))

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Only two reading pages get their outputs: tests/course runs every students' copy in this Python already."""

    def run_some(path):
        return run_here(path) if path.name.startswith(("00", "01")) else nbformat.read(path, as_version=4)

    folder = tmp_path_factory.mktemp("www") / "some" / "course"
    with mock.patch("caffeviz.site.build.run_here", run_some):
        assert main(["site", str(folder)]) == 0
    return folder


@pytest.fixture
def server(site):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=site.parents[1])) as serving:
        serving.elsewhere, serving.served, serving.replaced, serving.stalled = [], set(), {}, None
        threading.Thread(target=serving.serve_forever, args=[0.05]).start()
        yield serving
        serving.shutdown()
    assert not [host for host in serving.elsewhere if "autofill" not in host]  # Chromium's own request.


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
    paths = [*site.glob("files/*.ipynb"), *site.glob("lessons/*.html")]
    texts = [path.read_text("utf-8") for path in paths]
    for path in [*site.rglob("caffeviz-*.whl"), *site.glob("install/*.zip")]:
        with zipfile.ZipFile(path) as archive:
            texts += [archive.read(name).decode() for name in archive.namelist() if name.endswith(".ipynb")]
    assert len(texts) == 4 * len(LESSONS)
    for text in texts:
        assert "SOLUTION" not in text and "<details open>" not in text and "✓ Passed" not in text


def test_the_build_finds_which_lessons_run_here(site):
    """It has run the others with their solutions in the site's own Python, and their checks have passed."""
    first = {
        path.stem: json.loads(path.read_bytes())["cells"][0]["source"] for path in site.glob("files/*.ipynb")
    }
    local = {name.partition("_")[0] for name in LESSONS if "This lesson needs" in first[name]}
    assert local == {"06", "08", "10", "15", "16", "R"} & {name.partition("_")[0] for name in LESSONS}


def test_a_lesson_that_cannot_run_here_leads_to_commands_that_work(page, site, tmp_path, monkeypatch):
    page.goto("lessons/08_image_to_batch.html")
    page.get_by_role("link", name="Run on your own computer").click()
    expect(page.locator("#posix pre")).to_contain_text("http://127.0.0.1")
    *_, pip, lab = map(shlex.split, page.locator("#posix pre").inner_text().splitlines())
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    python, command = install(pip[-1], tmp_path)
    assert f"Copied {len(LESSONS)} notebooks" in run(command, *lab[1:], "--no-launch", cwd=tmp_path)
    code = "import caffeviz, importlib.metadata as m; print(caffeviz.__file__, m.requires('caffeviz'))"
    assert re.match(f"{re.escape(str(tmp_path))}.*jupyterlab", run(python, "-c", code, cwd=tmp_path))

    for name, lesson in LESSONS.items():
        given = json.loads((tmp_path / "caffeviz-course" / f"{name}.ipynb").read_bytes())["cells"]
        assert [cell["source"] for cell in given] == [
            cell["source"] for cell in student_copy(lesson)["cells"]
        ]


def test_try_it_gives_each_program_a_fresh_python(page, server):
    def run(code):
        page.get_by_label("Python program").fill(code)
        page.get_by_role("button", name="Run").click()

    page.set_viewport_size({"width": 1280, "height": 720})
    program = (
        "from caffeviz import Blob\nBlob(3, name='mine').gpu_data()\nprint('<b>' + 'é' * 2)\nBlob.left = 1"
    )
    page.goto(f"try.html#{urlencode({'code': program})}")
    expect(page.get_by_role("progressbar")).to_be_visible()
    expect(page.locator(".printed")).to_have_text("<b>éé", timeout=TIMEOUT)
    expect(page.frame_locator("iframe").first.locator(".cv-root")).to_contain_text("mine")
    expect(page.frame_locator("iframe").last.locator(".cv-root")).to_contain_text("modelled")
    assert compressed_megabytes(server) < 20

    server.served.clear()
    run("from caffeviz import Blob\nprint(hasattr(Blob, 'left'))\nwhile True: pass")
    expect(page.locator(".printed")).to_have_text("False", timeout=TIMEOUT)
    page.get_by_role("button", name="Stop").click()
    expect(page.locator("#result")).to_have_text("False")
    expect(page.locator("iframe")).to_have_count(0)

    program = "for i in range(99): print(i)" + "\n" * 60 + "input()"
    run(program)
    expect(page.locator(".error")).to_contain_text('"program.py", line 61', timeout=TIMEOUT)
    expect(page.locator(".error")).to_contain_text("no keyboard")
    expect(page.locator(".error")).to_be_in_viewport(ratio=1)
    expect(page.get_by_role("button", name="Run")).to_be_in_viewport()
    assert not [path for path in server.served if path.suffix in (".whl", ".wasm")]

    page.get_by_label("Examples").select_option(label="An array kept for too long")
    player = page.frame_locator("iframe").first.locator(".cv-root")
    player.press("f")  # The next finding.
    expect(player).to_contain_text("stale_read, line 8")
    page.go_back()
    expect(page.get_by_label("Python program")).to_have_value(program)


def test_try_it_reports_a_failed_download_and_tries_again(page, server, site):
    server.replaced["pyodide.asm.wasm"] = site / "missing"
    page.goto("try.html")
    expect(page.locator(".error")).to_contain_text("answered 404 for pyodide.asm.wasm")
    server.replaced["pyodide.asm.wasm"] = site / "index.html"
    page.get_by_role("button", name="Run").click()
    expect(page.locator(".error")).to_contain_text("pyodide.asm.wasm has the wrong size")


def test_try_it_gives_up_on_a_download_that_stalls(page, server):
    page.clock.install()
    server.stalled = "pyodide.asm.wasm"
    page.goto("try.html")
    page.clock.fast_forward(31_000)
    expect(page.locator(".error")).to_contain_text("the server has stopped sending")


def test_tab_indents_in_the_editor_and_escape_lets_it_leave(page, server, site):
    server.replaced["pyodide-lock.json"] = site / "missing"  # No Python is needed.
    page.goto(f"try.html#{urlencode({'code': 'a'})}")
    editor = page.get_by_label("Python program")
    for keys, text in [
        ("End Enter Tab b", "a\n    b"),
        ("ControlOrMeta+a Tab", "    a\n        b"),
        ("Shift+Tab Shift+Tab", "a\nb"),
        ("ControlOrMeta+z", "a\n    b"),
    ]:
        for key in keys.split():
            editor.press(key)
        expect(editor).to_have_value(text)
        expect(editor).to_be_focused()
    editor.press("Escape")
    editor.press("Shift+Tab")
    expect(page.get_by_role("link", name="Open in a console")).to_be_focused()


def test_the_console_runs_the_same_program(page):
    page.goto("try.html")
    page.get_by_role("link", name="Open in a console").click()
    expect(page.locator(".cv-root").first).to_contain_text("x.data", timeout=TIMEOUT)


def count(outputs, kind, start=""):
    return sum("".join(out["data"][kind]).startswith(start) for out in outputs if kind in out.get("data", {}))


def sources_in(page):
    in_time(page, OPENED)
    return page.evaluate("window.panel.model.sharedModel.cells.map((cell) => cell.source)")


def downloaded(page, label):
    with page.expect_download() as download:
        page.get_by_role("link", name=label).click()
    return download.value.suggested_filename, download.value.path().read_text("utf-8")


def test_a_lesson_runs_and_its_work_outlasts_a_reload_and_can_be_downloaded(page):
    lesson = "01_synced_memory"
    page.goto(f"lessons/{lesson}.html")
    name, text = downloaded(page, "Download a blank copy")
    assert name == f"{lesson}_blank.ipynb" and "YOUR CODE HERE" in text
    page.get_by_role("link", name="Run as a notebook").click()
    in_time(page, OPENED)
    expect(page.get_by_role("heading", level=1).last).to_contain_text("01 · ")

    cells = code_cells(LESSONS[lesson])
    sources = ["from caffeviz import Blob, show\nshow(Blob(1))", *(cell["source"] for cell in cells)]
    outputs = in_time(page, RUN_ALL, sources)
    assert not [out for out in outputs if out["output_type"] == "error" or out.get("name") == "stderr"]
    stored = [out for cell in cells for out in cell["outputs"]]
    assert count(outputs, "text/plain", "✓") == count(stored, "text/plain", "✓")
    assert count(outputs, "application/vnd.jupyter.widget-view+json") > count(stored, "image/png")
    page.locator(".cv-root").first.wait_for(state="attached")

    page.evaluate("window.panel.model.sharedModel.addCell({ cell_type: 'code', source: 'while True: pass' })")
    page.evaluate("window.panel.content.activeCellIndex = window.panel.model.cells.length - 1")
    page.get_by_role("button", name="Run this cell").click()
    page.wait_for_function("window.panel.sessionContext.session.kernel.status === 'busy'")
    page.get_by_role("button", name="Interrupt the kernel").click()
    page.get_by_role("button", name="Restart Python").click()
    page.wait_for_function("window.panel.sessionContext.session.kernel.status !== 'busy'")

    page.wait_for_function("!window.panel.model.dirty")
    with page.expect_download() as download:
        page.evaluate("void window.jupyterapp.commands.execute('docmanager:download')")
    assert "widget-view" not in download.value.path().read_text("utf-8")
    page.reload()
    assert set(sources) <= set(sources_in(page))
    expect(page.locator(".jp-OutputArea-output").first).to_contain_text("to see the view again")
    page.goto(f"lessons/{lesson}.html")
    name, text = downloaded(page, "Download my copy")
    assert name == f"{lesson}.ipynb" and json.loads(text)["cells"][0]["source"] == sources[0]


def test_corrections_reach_a_notebook_and_never_cost_a_student_their_work(page, server, site, tmp_path):
    def correct(text):
        notebook = json.loads((site / "files" / name).read_bytes())
        notebook["cells"][-1]["source"] = text
        server.replaced[name] = tmp_path / name
        server.replaced[name].write_text(json.dumps(notebook))
        os.utime(server.replaced[name], (0, time.time() + len(text)))  # Caches compare whole seconds.
        in_time(page, "() => window.panel.context.save()")
        page.reload()

    name = "08_image_to_batch.ipynb"
    server.replaced["pyodide.mjs"] = site / "missing"  # No Python is needed.
    page.goto(f"notebooks/index.html?path={name}")
    in_time(page, OPENED)
    with page.expect_popup() as popup:
        page.get_by_role("link", name="Install page").click()
    expect(popup.value).to_have_url(re.compile("/some/course/install.html$"))
    popup.value.close()

    correct("Corrected")
    assert sources_in(page)[-1] == "Corrected"
    page.evaluate("window.panel.model.sharedModel.cells[0].source = 'My work'")
    correct("Corrected again")
    assert sources_in(page)[0] == "My work"
    with page.expect_event("load"):
        page.get_by_role("button", name="Open the newer one").click()
    assert sources_in(page)[-1] == "Corrected again"
    kept = "(name) => window.jupyterapp.serviceManager.contents.get(name, { content: true })"
    assert in_time(page, kept, name.replace(".", " (copy)."))["content"]["cells"][0]["source"] == "My work"
