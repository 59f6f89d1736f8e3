"""A Chromium whose traffic nobody watches, with as much of Playwright's interface as the harness's Lab needs.

Playwright has the browser encode every WebSocket message and send it a copy. For a large view that takes as long
as opening it does, and no user pays it.
"""

import contextlib
import itertools
import json
import os
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import websocket  # Jupyter's server brings it.

_FLAGS = (
    *("--headless", "--remote-debugging-port=0", "--no-first-run", "--disable-gpu", "--disable-quic"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
)


class BareBrowser:
    """It has one tab, so it is its own page."""

    browser_type = SimpleNamespace(name="chromium")

    def __init__(self, address: str) -> None:
        self._socket = websocket.create_connection(address, suppress_origin=True)
        self._numbers = itertools.count(1)

    def _ask(self, method: str, **params: Any) -> Any:
        """No events were asked for, so the next message is the reply."""
        self._socket.send(json.dumps({"id": next(self._numbers), "method": method, "params": params}))
        reply = json.loads(self._socket.recv())
        if "error" in reply or "exceptionDetails" in reply["result"]:
            raise RuntimeError(f"{method} failed: {reply}")
        return reply["result"]

    def new_page(self, viewport: dict[str, int]) -> "BareBrowser":
        self._ask("Emulation.setDeviceMetricsOverride", **viewport, deviceScaleFactor=1, mobile=False)
        return self

    def goto(self, url: str) -> None:
        self._ask("Page.navigate", url=url)

    def evaluate(self, function: str, argument: Any = None) -> Any:
        call = f"({function})({json.dumps(argument)})"
        reply = self._ask("Runtime.evaluate", expression=call, awaitPromise=True, returnByValue=True)
        return reply["result"].get("value")

    def wait_for_function(self, expression: str) -> None:
        while not self.evaluate(f"() => Boolean({expression})"):
            time.sleep(0.1)

    def set_default_timeout(self, milliseconds: int) -> None:
        self._socket.settimeout(milliseconds / 1000)

    def on(self, *_: object) -> None:
        """It hears no events."""

    def close(self) -> None:
        self._socket.close()


@contextlib.contextmanager
def bare_browser(executable: str) -> Iterator[BareBrowser]:
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [executable, *_FLAGS, *as_root, f"--user-data-dir={profile}", "about:blank"]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            try:
                yield BareBrowser(_address_of_tab(Path(profile, "DevToolsActivePort")))
            finally:
                process.terminate()


def _address_of_tab(port_file: Path) -> str:
    for _ in range(600):
        time.sleep(0.1)
        if port_file.exists() and (port := port_file.read_text().partition("\n")[0]):
            with urllib.request.urlopen(f"http://127.0.0.1:{port}/json") as reply:
                if tabs := [tab for tab in json.load(reply) if tab["type"] == "page"]:
                    return str(tabs[0]["webSocketDebuggerUrl"])
    raise RuntimeError("Chromium did not start")
