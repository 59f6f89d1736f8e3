"""The package as students get it: installed outside the checkout, from a wheel and from a git URL."""

import contextlib
import json
import os
import re
import shutil
import site
import subprocess
import sys
import time
import urllib.error
import urllib.request
import venv
from pathlib import Path

import pytest

from tests.course.helpers import LESSONS

pytest.importorskip("jupyterlab")
pytest.importorskip("hatchling")
websocket = pytest.importorskip("websocket")
pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
NO_UTF8 = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, env=os.environ | NO_UTF8, capture_output=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.decode("utf-8", "replace")


def install(requirement, folder):
    """A new environment with the package. It borrows the libraries of this one, and so needs no network."""
    venv.create(folder / "env")
    scripts = folder / "env" / ("Scripts" if os.name == "nt" else "bin")
    python = scripts / "python"
    packages = run(python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))", cwd=folder).strip()
    Path(packages, "borrowed.pth").write_text("\n".join(site.getsitepackages()), encoding="utf-8")
    options = ["--no-index", "--no-deps", "--no-build-isolation", "--ignore-installed", "--no-compile"]
    run(python, "-m", "pip", "install", *options, requirement, cwd=folder)
    return python, scripts / "caffeviz"


def assert_whole_course(python, command, folder):
    assert f"Copied {len(LESSONS)} notebooks" in run(command, "lab", "--no-launch", cwd=folder)
    assert sorted(path.stem for path in (folder / "caffeviz-course").iterdir()) == [*LESSONS, "data"]
    code = """if True:
        import caffeviz
        from caffeviz.course import check, samples
        print(caffeviz.__file__)
        with caffeviz.record() as trace:
            blob = caffeviz.Blob.from_array(samples.fashion_arrays()[0][:4])
        caffeviz.show(blob).save("blob.html")
        caffeviz.show(trace).save("trace.html")
        assert not check(lambda number: caffeviz.proto.Datum(), "varint")
    """
    assert Path(run(python, "-c", code, cwd=folder).splitlines()[0]).is_relative_to(folder)


def test_the_wheel(tmp_path):
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, cwd=ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    assert_whole_course(*install(wheel, tmp_path), tmp_path)
    installed = next((tmp_path / "env").rglob("caffeviz/views"))
    for script in [*(ROOT / "caffeviz/views").rglob("*.js"), *(ROOT / "caffeviz/views").rglob("*.css")]:
        assert (installed / script.relative_to(ROOT / "caffeviz/views")).is_file()
    assert not list(installed.parent.rglob("scratch"))


@pytest.mark.skipif(not (shutil.which("git") and (ROOT / ".git").exists()), reason="this is no git checkout")
def test_a_git_url(tmp_path):
    assert_whole_course(*install(f"git+{ROOT.as_uri()}", tmp_path), tmp_path)


def typed_in_terminal(server, command):
    address = f"ws://127.0.0.1:{server['port']}/terminals/websocket/1?token={server['token']}"
    with contextlib.closing(websocket.create_connection(address, 60, http_no_proxy=["*"])) as terminal:
        terminal.send(json.dumps(["stdin", f"{command}; echo status=$?\r"]))
        screen = ""
        while not re.search(r"status=\d", screen):
            screen += str(json.loads(terminal.recv())[1])
    return screen


def test_lab_opens_the_tour_behind_a_token_and_its_terminal_finds_caffeviz(tmp_path):
    homes = {name: str(tmp_path / name) for name in ("JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR")}
    unset = ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER", "JUPYTER_TOKEN")
    environment = {name: value for name, value in os.environ.items() if name not in unset} | homes
    environment["PATH"] = os.defpath  # As under make, which activates no environment.
    options = ["--port", "0", "--ip=127.0.0.1", *(["--no-browser"] if sys.platform != "linux" else [])]
    command = [sys.executable, "-m", "caffeviz", "lab", "my course", *options]
    log = tmp_path / "log"
    with log.open("wb") as file:
        server = subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=file, stderr=file)
    try:
        deadline = time.monotonic() + 120
        while b"/lab/tree/00_tour.ipynb?token=" not in log.read_bytes():
            assert server.poll() is None and time.monotonic() < deadline, log.read_bytes()
            time.sleep(0.1)
        (info,) = (json.loads(path.read_bytes()) for path in tmp_path.glob("*/jpserver-*.json"))
        fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
        address = f"http://127.0.0.1:{info['port']}/api/contents/00_tour.ipynb"
        with fetch(f"{address}?token={info['token']}", timeout=60) as reply:
            assert b"YOUR CODE HERE" in reply.read()
        with pytest.raises(urllib.error.HTTPError, match="403"):
            fetch(address, timeout=60)
        if os.name == "posix":
            fetch(f"http://127.0.0.1:{info['port']}/api/terminals?token={info['token']}", b"{}", 60).close()
            assert "usage: caffeviz" in typed_in_terminal(info, "NO_COLOR=1 caffeviz --help")
    finally:
        server.terminate()
        server.wait(60)
