"""Running code where no widget can be live, so that each view that it displays becomes a saved page."""

import contextlib
import io
import linecache
import runpy
import tempfile
import traceback
from collections.abc import Iterator
from pathlib import Path

import caffeviz
from caffeviz.views.base import View
from caffeviz.views.show import view_of

PAGE = "application/vnd.caffeviz.page+html"
_MOST_TEXT = 20_000
_NOTHING = "Nothing was recorded: no blob or device array was used.\n"


def page_of(view: View) -> str:
    with tempfile.TemporaryDirectory() as folder:
        view.save(Path(folder, "view.html"))
        return Path(folder, "view.html").read_text("utf-8")


def display_pages() -> None:
    """From now on, in this kernel, a view's output is its page."""
    View._repr_mimebundle_ = lambda view, **_: ({PAGE: page_of(view)}, {})  # type: ignore[method-assign]


@contextlib.contextmanager
def _shown() -> Iterator[list[View]]:
    """The views that are given to ``show`` meanwhile."""
    views: list[View] = []
    display, View.display = View.display, lambda view: views.append(view)  # type: ignore[method-assign,assignment]
    try:
        yield views
    finally:
        View.display = display  # type: ignore[method-assign]


def run_program(code: str) -> dict[str, str | list[str]]:
    """What a program printed, its error, and the pages of what it showed, or else of its trace and timeline."""
    caffeviz.reset()
    printed, error, recorder = io.StringIO(), "", caffeviz.record()
    with tempfile.TemporaryDirectory() as folder, _shown() as views:
        file = str(Path(folder, "program.py"))
        Path(file).write_text(code, encoding="utf-8")
        try:
            with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed), recorder:
                variables = runpy.run_path(file, run_name="__main__")
            del variables  # Only now, so that the program's end releases no blob.
        except SystemExit:
            pass
        except Exception as raised:
            frames = [frame for frame in traceback.extract_tb(raised.__traceback__) if frame.filename == file]
            lines = traceback.format_list(frames) + traceback.format_exception_only(raised)
            error = "".join(lines).replace(file, "program.py")
        if not views and recorder.trace.events:
            views += [view_of(recorder.trace), view_of(recorder.trace.timeline())]
        pages = list(map(page_of, views))
    linecache.checkcache(file)
    for view in views:
        view.close()
    text = printed.getvalue() + ("" if pages or error else _NOTHING)
    if len(text) > _MOST_TEXT:
        text = f"{text[:_MOST_TEXT]}\n... and {len(text) - _MOST_TEXT:,} more characters"
    return {"printed": text, "error": error, "pages": pages}
