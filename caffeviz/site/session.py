"""Running code where no widget can be live, so that each view that it displays becomes a saved page."""

import contextlib
import io
import linecache
import runpy
import tempfile
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import caffeviz
from caffeviz.views import notebook
from caffeviz.views.base import View
from caffeviz.views.show import view_of

PAGE = "application/vnd.caffeviz.page+html"
_MOST_TEXT = 20_000
_CUT = f"\n... Only the first {_MOST_TEXT:,} characters are shown."
_NOTHING = "Nothing was recorded: no blob or device array was used.\n"
_HINTS = {
    ModuleNotFoundError: "Python in a browser has numpy, but few other libraries. For more, see Install above.\n",
    EOFError: "A program here has no keyboard to read from. Write the value into the program.\n",
}


def page_of(view: View) -> str:
    with tempfile.TemporaryDirectory() as folder:
        view.save(Path(folder, "view.html"))
        return Path(folder, "view.html").read_text("utf-8")


def display_pages() -> None:
    """From now on, in this kernel, a view's output is its page. As in a notebook, that follows new contents."""
    from IPython.display import display

    outputs: dict[Any, tuple[View, Any]] = {}  # By handle: a view, and the payload that its page has.
    in_this_cell: set[View] = set()

    def publish(view: View) -> None:
        handle = display({PAGE: page_of(view)}, raw=True, display_id=True)
        outputs[handle] = view, view.payload
        in_this_cell.add(view)

    def renew(_result: object) -> None:
        in_this_cell.clear()
        for handle, (view, payload) in outputs.items():
            view.catch_up()
            if view.payload is not payload:
                handle.update({PAGE: page_of(view)}, raw=True)
                outputs[handle] = view, view.payload

    View.display = publish  # type: ignore[method-assign,assignment]
    View._ipython_display_ = lambda view: None if view in in_this_cell else publish(view)  # type: ignore[method-assign,assignment]
    notebook.call_on("post_run_cell", renew)


@contextlib.contextmanager
def _shown() -> Iterator[list[View]]:
    """The views that are given to ``show`` meanwhile."""
    views: list[View] = []
    display, View.display = View.display, lambda view: views.append(view)  # type: ignore[method-assign,assignment]
    try:
        yield views
    finally:
        View.display = display  # type: ignore[method-assign]


class _Printed(io.StringIO):
    """Passes text on as it is written, so that a program that is stopped has still shown it."""

    def __init__(self, show: Callable[[str], object]) -> None:
        super().__init__()
        self._show, self._room = show, _MOST_TEXT

    def write(self, text: str) -> int:
        if text and self._room >= 0:
            self._show(text if len(text) <= self._room else text[: self._room] + _CUT)
            self._room -= len(text)
        return len(text)


def _error_text(raised: BaseException, file: str) -> str:
    """What Python would print as the program ended, with only the program's own lines."""
    if isinstance(raised, SystemExit):
        if isinstance(raised.code, int | None):
            return f"The program ended with status {raised.code:d}." if raised.code else ""
        return f"The program ended: {raised.code}"
    frames = [frame for frame in traceback.extract_tb(raised.__traceback__) if frame.filename == file]
    lines = traceback.format_list(frames) + traceback.format_exception_only(raised)
    return "".join(lines).replace(file, "program.py") + _HINTS.get(type(raised), "")


def run_program(code: str, show_text: Callable[[str], object]) -> dict[str, str | list[str]]:
    """A program's error, and the pages of what it showed, or else of its trace and timeline.

    ``show_text`` gets what it prints.
    """
    caffeviz.reset()
    printed, error, recorder = _Printed(show_text), "", caffeviz.record()
    with tempfile.TemporaryDirectory() as folder, _shown() as views:
        file = str(Path(folder, "program.py"))
        Path(file).write_text(code, encoding="utf-8")
        try:
            with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed), recorder:
                variables = runpy.run_path(file, run_name="__main__")
            del variables  # Only now, so that the program's end releases no blob.
        except BaseException as raised:
            error = _error_text(raised, file)
        if not views and recorder.trace.events:
            views += [view_of(recorder.trace, timeline=False), view_of(recorder.trace.timeline())]
        pages = list(map(page_of, views))
    linecache.checkcache(file)
    for view in views:
        view.close()
    if not (pages or error):
        printed.write(_NOTHING)
    return {"error": error if len(error) <= _MOST_TEXT else error[:_MOST_TEXT] + _CUT, "pages": pages}
