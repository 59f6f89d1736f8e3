"""Ten students at once on a real JupyterHub on loopback: ``python -m benchmarks.hub [LESSON ...]``, on Linux.

It needs jupyterhub from pip, and configurable-http-proxy from npm on PATH. The configuration is
docs/jupyterhub_config.py, but that servers run as the present user and start on a token, with no login.
"""

import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

import psutil
import websocket

from caffeviz.course.handout import find_lessons, read_notebook

_STUDENTS = 10
_WITHOUT_ACCOUNTS = """
c.JupyterHub.bind_url, c.JupyterHub.hub_bind_url, c.ConfigurableHTTPProxy.api_url = {urls!r}
c.JupyterHub.authenticator_class, c.JupyterHub.spawner_class = "null", "simple"
c.SimpleLocalProcessSpawner.home_dir_template = {folder!r} + "/{{username}}"
c.Spawner.args += ["--allow-root"]
c.JupyterHub.services = [{{"name": "class", "api_token": {token!r}}}]
scopes = ["admin:users", "admin:servers", "access:servers"]
c.JupyterHub.load_roles = [{{"name": "class", "services": ["class"], "scopes": scopes}}]
"""


def _free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"http://127.0.0.1:{listener.getsockname()[1]}"


class Hub:
    def __init__(self, folder: str) -> None:
        urls, self.token = [_free_address() for _ in range(3)], secrets.token_hex(16)
        self.url = urls[0]
        config = (Path(__file__).parents[1] / "docs" / "jupyterhub_config.py").read_text("utf-8")
        config += _WITHOUT_ACCOUNTS.format(urls=urls, folder=folder, token=self.token)
        Path(folder, "jupyterhub_config.py").write_text(config, encoding="utf-8")
        environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
        with Path(folder, "log").open("wb") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "jupyterhub"], cwd=folder, env=environment, stdout=log, stderr=log
            )
        while self.process.poll() is None:
            with suppress(OSError):
                self.ask("hub/api/users")
                return
            time.sleep(0.5)
        raise RuntimeError(Path(folder, "log").read_text("utf-8"))

    def ask(self, path: str, body: Any = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        request = Request(f"{self.url}/{path}", data, {"Authorization": f"token {self.token}"})
        with build_opener(ProxyHandler({})).open(request, timeout=300) as reply:
            return json.loads(reply.read() or "null")

    def megabytes(self) -> float:
        """Of the hub and all that it has started, with shared pages counted once (PSS)."""
        total, hub = 0, psutil.Process(self.process.pid)
        for process in [hub, *hub.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                total += process.memory_full_info().pss
        return total / 1e6

    def log_in(self, student: str) -> None:
        self.ask(f"hub/api/users/{student}", {})
        self.ask(f"hub/api/users/{student}/server", {})
        while not self.ask(f"hub/api/users/{student}")["servers"][""]["ready"]:
            time.sleep(0.5)

    def take(self, student: str, lesson: Path) -> None:
        """Run a lesson, with its solutions, in the student's own folder. Its kernel stays."""
        path = f"caffeviz-course/{lesson.name}"
        self.ask(f"user/{student}/api/contents/{path}")
        kernel = self.ask(f"user/{student}/api/sessions", {"path": path, "type": "notebook"})["kernel"]["id"]
        address = f"ws{self.url.removeprefix('http')}/user/{student}/api/kernels/{kernel}/channels"
        login = {"Authorization": f"token {self.token}"}
        with closing(websocket.create_connection(address, 900, header=login, http_no_proxy=["*"])) as channel:
            for cell in read_notebook(lesson)["cells"]:
                if cell["cell_type"] == "code":
                    _execute(channel, cell["source"])


def _execute(channel: Any, code: str) -> None:
    header = {
        "msg_id": secrets.token_hex(8),
        "msg_type": "execute_request",
        "session": "class",
        "version": "5.3",
    }
    content = {"code": code, "silent": False}
    channel.send(json.dumps({"header": header, "parent_header": {}, "metadata": {}, "content": content}))
    while True:
        received = channel.recv()  # A widget's buffers come as bytes.
        if isinstance(received, str) and (reply := json.loads(received))["msg_type"] == "execute_reply":
            if reply["content"]["status"] != "ok":
                raise RuntimeError(reply["content"])
            return


def main(numbers: list[str]) -> None:
    lessons = [path for path in find_lessons() if path.name.startswith(tuple(numbers))]
    students = [f"student{number}" for number in range(_STUDENTS)]
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(_STUDENTS) as pool:
        hub = Hub(folder)

        def everyone(what: str, step: Any, *arguments: Any) -> None:
            start, peak = time.perf_counter(), 0.0
            jobs = [pool.submit(step, student, *arguments) for student in students]
            while wait(jobs, 0.5).not_done:
                peak = max(peak, hub.megabytes())
            for job in jobs:
                job.result()
            seconds, now = time.perf_counter() - start, hub.megabytes()
            print(
                f"{what}: {seconds:.0f} s, {max(peak, now):,.0f} MB at most, {now:,.0f} MB after", flush=True
            )

        try:
            print(f"the hub alone: {hub.megabytes():,.0f} MB")
            everyone(f"{_STUDENTS} servers started", hub.log_in)
            for lesson in lessons:
                everyone(lesson.stem, hub.take, lesson)
        finally:
            hub.process.terminate()
            hub.process.wait(120)


if __name__ == "__main__":
    main(sys.argv[1:] or ["01", "10"])
