"""First visits to a built site, on loopback: ``python -m benchmarks.site DIR``. It needs Chromium."""

import statistics
import sys
import threading
import time
import zlib
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

_PROGRAM = "from caffeviz import Blob, record, show\nwith record() as t:\n    Blob(3).gpu_data()\nshow(t)"
_VISITS = {
    "front page": "index.html",
    "Try it": f"try.html#{urlencode({'code': _PROGRAM})}",
    "console": f"repl/index.html?{urlencode({'kernel': 'python', 'code': _PROGRAM})}",
}


def main(folder: str) -> None:
    """Print the median of three times until a player is drawn, and the size of all files fetched, deflated."""
    from tests.browser import harness

    served: set[Path] = set()

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_: Any) -> None:
            served.add(Path(self.translate_path(self.path)))

    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with harness.chromium() as browser:
        for name, address in _VISITS.items():
            served.clear()
            seconds = []
            for _ in range(3):
                page, start = browser.new_page(), time.perf_counter()  # With an empty cache of its own.
                page.goto(f"http://127.0.0.1:{server.server_port}/{address}")
                place = page if name == "console" else page.frame_locator("iframe")
                place.locator(".cv-root").wait_for(timeout=120_000)
                seconds.append(time.perf_counter() - start)
                page.close()
            size = sum(len(zlib.compress(path.read_bytes())) for path in served if path.is_file())
            print(f"{name}: {statistics.median(seconds):.1f} s, {size / 1e6:.2f} MB")


if __name__ == "__main__":
    main(sys.argv[1])
