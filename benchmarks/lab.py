"""Timing a view in a real JupyterLab."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from benchmarks.harness import Row

_PAINTED = """async (selector) => {
  while (!document.querySelector(selector)) await new Promise(requestAnimationFrame);
  await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
}"""


def in_jupyterlab(rows: Callable[[Any], Iterator[Row]], what: str) -> Iterator[Row]:
    """The rows timed in a JupyterLab whose kernel has the names of their module, or one that says why not."""
    try:
        from benchmarks.bare_browser import bare_browser
        from tests.browser import harness
    except ImportError:
        harness = None  # type: ignore[assignment]
    if not harness or not harness.find_chromium():
        yield Row(f"{what} in JupyterLab", note="needs Playwright and Chromium")
        return
    with bare_browser(harness.find_chromium()) as browser, harness.jupyterlab(browser) as lab:
        root = str(Path(__file__).parents[1])
        lab.execute(f"import sys; sys.path.insert(0, {root!r})\nfrom {rows.__module__} import *")
        yield from rows(lab)


def opening(lab: Any, name: str, cell: str, selector: str, setup: str = "pass") -> Row:
    """From running a cell until its view, which has ``selector``, is painted. ``setup`` is not timed."""
    times = []
    for _ in range(5):
        lab.run(setup)
        start = time.perf_counter()
        lab.run(cell)
        lab.page.evaluate(_PAINTED, selector)
        times.append(time.perf_counter() - start)
    return Row(f"open in JupyterLab, {name}", times, extra=1, note="from the cell to the painted view")
