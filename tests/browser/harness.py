"""Driving views in Chromium, inside a real JupyterLab and as saved pages.

Tests use the fixtures of conftest.py. A script can take screenshots (run it from the repository's root)::

    from tests.browser.harness import chromium, jupyterlab

    with chromium() as browser, jupyterlab(browser) as lab:
        view = lab.show("view = show(np.eye(3))")
        view.get_by_role("button", name="Projector").click()
        lab.screenshots(view, "eye")  # eye-light.png and eye-dark.png
        print(lab.errors)
"""

import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

PRELUDE = "import numpy as np\nimport caffeviz\nfrom caffeviz import Blob, record, show\ncaffeviz.reset()\n"
VIEWPORT = {"width": 1280, "height": 1400}
TIMEOUT = 60_000  # Milliseconds; generous, for a loaded machine.
expect.set_options(timeout=15_000)

_SETTINGS = {
    "notebook-extension/tracker": {"windowingMode": "none", "kernelShutdown": True},
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "docmanager-extension/plugin": {"autosave": False},
}

_OPEN = """async (path) => {
  const app = window.jupyterapp;
  await app.restored;
  const old = window.panel;
  old?.context.dispose();
  old?.dispose();
  window.panel = path
    ? await app.commands.execute("docmanager:open", { path, factory: "Notebook" })
    : await app.commands.execute("notebook:create-new", { kernelName: "python3" });
  await window.panel.context.ready;
  await window.panel.sessionContext.ready;
  await window.panel.sessionContext.session.kernel.info;
  app.shell.collapseLeft();
}"""

_RUN = """async (sources) => {
  const { model } = window.panel.content;
  if (sources) {
    model.sharedModel.insertCells(0, sources.map((source) => ({ cell_type: "code", source })));
    model.sharedModel.deleteCellRange(sources.length, model.cells.length);
  }
  window.jupyterapp.shell.activateById(window.panel.id);
  await window.jupyterapp.commands.execute("notebook:run-all-cells");
  return model.toJSON().cells.map((cell) => cell.outputs ?? []);
}"""

_EXECUTE = """async (code) => {
  const future = window.panel.sessionContext.session.kernel.requestExecute({ code, store_history: false });
  const outputs = [];
  future.onIOPub = ({ header, content }) => outputs.push({ output_type: header.msg_type, ...content });
  await future.done;
  return outputs;
}"""


_FIT = Path(__file__).with_name("fit.js").read_text(encoding="utf-8").partition("export default ")[2]
_TYPE_SIZE = "root => getComputedStyle(root).fontSize"


def find_chromium():
    """The path of a Chromium on PATH, or None."""
    return next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium())
        yield browser
        browser.close()


def find_firefox():
    return shutil.which("firefox-esr") or shutil.which("firefox")


@contextmanager
def firefox():
    """The system's Firefox, driven by WebDriver BiDi. It cannot emulate media features."""
    with sync_playwright() as playwright:
        browser = playwright.firefox.launch(channel="moz-firefox", executable_path=find_firefox())
        yield browser
        browser.close()


def _raise_errors(outputs):
    for output in outputs:
        if output["output_type"] == "error":
            raise AssertionError("the cell failed:\n" + "\n".join(output["traceback"]))


class Place:
    """A page that shows views. ``errors`` collects what our code throws or logs as an error."""

    live: bool

    def __init__(self, browser, **options):
        self.page = browser.new_page(viewport=VIEWPORT, **options)
        self.page.set_default_timeout(TIMEOUT)
        self.errors = []
        self.is_chromium = browser.browser_type.name == "chromium"
        self.page.on("pageerror", lambda error: self._note(f"{error.message}\n{error.stack}"))
        self.page.on("console", lambda m: m.type == "error" and self._note(f"{m.text} {m.location['url']}"))

    def _note(self, text):
        # JupyterLab logs errors of its own. Our code runs there from a blob: URL, under anywidget.
        if not self.live or "blob:" in text or "anywidget" in text:
            self.errors.append(text)

    @property
    def views(self):
        return self.page.locator(".cv-root")

    def _last_view(self):
        try:
            self.views.last.wait_for()
        finally:
            assert not self.errors, self.errors
        self.settle()
        return self.views.last

    def settle(self):
        """Let a few frames pass, so that canvases are drawn."""
        self.page.evaluate(
            "async () => { for (let i = 0; i < 4; i++) await new Promise(requestAnimationFrame) }"
        )

    def resize(self, width, height):
        """Until the test ends."""
        self.page.set_viewport_size({"width": width, "height": height})
        self.settle()

    def misfits(self, view, *parts):
        """What spoils a view's fit in the window as it is, in words; see fit.js. ``parts`` are locators.

        Outside Projector, the view's top is first brought to the top of its room. With no parts, all of
        the view must then be in sight.
        """
        self.settle()
        is_projector = view.evaluate("root => root.matches('.cv-projector')")
        for _ in range(20 if is_projector else 0):  # It takes a moment to find its size.
            before = view.evaluate(_TYPE_SIZE)
            self.page.wait_for_timeout(200)
            if view.evaluate(_TYPE_SIZE) == before:
                break
        return view.evaluate(_FIT, [part.element_handle(timeout=5000) for part in parts])

    def screenshots(self, locator, stem):
        """Write STEM-light.png and STEM-dark.png."""
        for theme in ("dark", "light"):
            self.theme(theme)
            locator.screenshot(path=f"{stem}-{theme}.png")


class Saved(Place):
    """Saved pages, with the network blocked: any request for it counts as an error."""

    live = False

    def __init__(self, browser, folder):
        super().__init__(browser, offline=True)
        self.folder = Path(folder)
        self.page.on("request", lambda r: r.url.startswith(("file:", "data:", "blob:")) or self._note(r.url))

    def open(self, path, address=""):
        """Open an HTML file, with an ending such as "#step=5", and give its view."""
        self.page.goto("about:blank")
        self.page.goto(Path(path).resolve().as_uri() + address)
        return self._last_view()

    def show(self, code, address=""):
        """Run code in this process, save the view that it names ``view``, and open that."""
        self.names = {}
        exec(compile(PRELUDE, "<prelude>", "exec"), self.names)
        script = self.folder / f"cell-{secrets.token_hex(4)}.py"  # A file, so that traces find the source.
        script.write_text(code, encoding="utf-8")
        exec(compile(code, script, "exec"), self.names)
        self.names["view"].save(script.with_suffix(".html"))
        return self.open(script.with_suffix(".html"), address)

    def theme(self, name):
        if self.is_chromium:
            self.page.emulate_media(color_scheme=name)
        else:
            self.page.evaluate("name => { document.documentElement.dataset.cvTheme = name }", name)
        self.settle()


class Lab(Place):
    """One notebook with one kernel, whose cells each ``run`` replaces. ``folder`` is its working folder."""

    live = True

    def __init__(self, browser, url, folder):
        super().__init__(browser)
        self.folder = folder
        self.page.goto(url)
        self.page.wait_for_function("window.jupyterapp")
        self.open()

    def open(self, path=None):
        """Switch to a new notebook, or to one under ``folder``, with a kernel of its own."""
        self.page.evaluate(_OPEN, path)

    def run(self, *cells, check=True):
        """Run these cells (with none, the notebook's own), and give each one's nbformat outputs."""
        outputs = self.page.evaluate(_RUN, list(cells) or None)
        for cell in outputs if check else ():
            _raise_errors(cell)
        return outputs

    def execute(self, code):
        """Run code in the kernel, leaving the cells as they are, and give what it printed."""
        outputs = self.page.evaluate(_EXECUTE, code)
        _raise_errors(outputs)
        return "".join(output["text"] for output in outputs if output["output_type"] == "stream").strip()

    def expect_value(self, expression, expected):
        """Wait until an expression in the kernel has the repr of ``expected``; widget state arrives late."""
        deadline = time.monotonic() + 15
        while (found := self.execute(f"print(repr({expression}))")) != repr(expected):
            assert time.monotonic() < deadline, f"{expression} is {found}, not {expected!r}"
            time.sleep(0.05)

    def show(self, code):
        """Run code as the only cell, after PRELUDE, and give the last view that it displays."""
        self.execute(PRELUDE)
        self.run(code)
        return self._last_view()

    def theme(self, name):
        """Switch JupyterLab to "light" or "dark"."""
        theme = f"JupyterLab {name.title()}"
        if self.page.evaluate("document.body.dataset.jpThemeName") != theme:
            self.page.evaluate(
                "theme => jupyterapp.commands.execute('apputils:change-theme', { theme })", theme
            )
            self.page.wait_for_function("theme => document.body.dataset.jpThemeName === theme", arg=theme)
            self.page.locator("#jupyterlab-splash").wait_for(state="detached")
        self.settle()


@contextmanager
def jupyterlab(browser, python=sys.executable, folder=None):
    """Start an interpreter's JupyterLab on loopback, with a token, serving ``folder`` or an empty one."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
        home = Path(temporary)
        folder = Path(folder or home / "work")
        folder.mkdir(exist_ok=True)
        for name, values in _SETTINGS.items():
            file = home / "settings" / "@jupyterlab" / f"{name}.jupyterlab-settings"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(json.dumps(values), encoding="utf-8")
        places = ["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"]
        environment = os.environ | {name: str(home / name) for name in [*places, "JUPYTERLAB_WORKSPACES_DIR"]}
        environment["JUPYTERLAB_SETTINGS_DIR"] = str(home / "settings")
        environment["JUPYTER_TOKEN"] = token = secrets.token_hex(16)
        environment["PATH"] = f"{Path(python).parent}{os.pathsep}{os.environ['PATH']}"
        options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"]
        offline = ["--LabApp.news_url=None", "--LabApp.extension_manager=readonly"]
        with (home / "log").open("wb") as log:
            command = [python, "-m", "jupyterlab", *options, *offline]
            server = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
        try:
            lab = Lab(browser, f"http://127.0.0.1:{_port(server, home)}/lab?token={token}", folder)
            yield lab
            lab.page.close()
        finally:
            server.terminate()
            server.wait(60)


def _port(server, home):
    deadline = time.monotonic() + 120
    while server.poll() is None and time.monotonic() < deadline:
        time.sleep(0.2)
        for file in (home / "JUPYTER_RUNTIME_DIR").glob("jpserver-*.json"):
            if (text := file.read_text(encoding="utf-8")).endswith("}"):
                return json.loads(text)["port"]
    raise RuntimeError("JupyterLab did not start:\n" + (home / "log").read_text("utf-8", "replace"))
