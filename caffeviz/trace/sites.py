"""Which line of the user's an event belongs to."""

import contextlib
import os
import sys
from types import CodeType, FrameType

import numpy as np

from caffeviz.trace.events import Site

PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_PLUMBING = (
    *(PACKAGE + folder + os.sep for folder in ("device", "math", "trace")),
    os.path.dirname(np.__file__) + os.sep,
)
_STANDARD_LIBRARY = (os.path.dirname(contextlib.__file__) + os.sep, "<frozen ")


class _Authors(dict[str, str]):
    """Whose code a file is: the "user"'s, the "library"'s, or "plumbing" that an event's site never names."""

    def __missing__(self, file: str) -> str:
        is_standard = file.startswith(_STANDARD_LIBRARY) and "site-packages" not in file
        cupy = tuple(folder + os.sep for folder in getattr(sys.modules.get("cupy"), "__path__", ()))
        if is_standard or file.startswith(_PLUMBING + cupy):
            self[file] = "plumbing"
        else:
            self[file] = "library" if file.startswith(PACKAGE) else "user"
        return self[file]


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
