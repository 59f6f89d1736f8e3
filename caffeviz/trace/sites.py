"""Which line of the user's an event belongs to."""

import contextlib
import os
import sys
from types import CodeType, FrameType

from caffeviz.trace.events import Site

PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
NOWHERE: Site = ("", 0, "", "", "")
_STANDARD_LIBRARY = (os.path.dirname(contextlib.__file__) + os.sep, "<frozen ")


class _Authors(dict[str, str]):
    """Whose code a file is: the "user"'s, a "library"'s, or "plumbing" that an event's site never names."""

    def __init__(self) -> None:
        self._folders = {PACKAGE: "library", PACKAGE + "trace" + os.sep: "plumbing"}

    def add(self, author: str, folder: str) -> None:
        self._folders[os.path.join(folder, "")] = author
        self.clear()

    def __missing__(self, file: str) -> str:
        if around := [folder for folder in self._folders if file.startswith(folder)]:
            self[file] = self._folders[max(around, key=len)]
        else:
            is_standard = file.startswith(_STANDARD_LIBRARY) and not is_installed(file)
            self[file] = "plumbing" if is_standard else "user"
        return self[file]


def is_installed(file: str) -> bool:
    return "site-packages" in file or "dist-packages" in file


author_of = _Authors()


# By the running instruction, since Python finds a frame's line by reading its code's table from the start.
# Each entry keeps its code alive, as that is known by its id. Sharing sites also keeps a long trace small.
_sites: dict[tuple[int, int, str, tuple[str, str]], tuple[Site, CodeType]] = {}


def locate(frame: FrameType, via: str, scope: tuple[str, str]) -> tuple[FrameType, Site]:
    """The innermost frame of the user's code at or above this one, and the site of an event there."""
    while (author := author_of[(code := frame.f_code).co_filename]) != "user" and (caller := frame.f_back):
        if author == "library":
            via = code.co_qualname
        frame = caller
    key = id(code), frame.f_lasti, via, scope
    if (known := _sites.get(key)) is None:
        if len(_sites) >= 4096:
            _sites.clear()
        known = _sites[key] = (code.co_filename, frame.f_lineno or 0, via, *scope), code
    return frame, known[0]


def users_frame() -> tuple[FrameType, str]:
    """The innermost frame of the user's code, and the function of ours that it called, if that has a name."""
    frame, site = locate(sys._getframe(1), "", ("", ""))
    return frame, site[2]
