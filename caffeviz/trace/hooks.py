"""Who is listening, how an event reaches them, and which line of the user's it belongs to."""

from __future__ import annotations

import atexit
import collections
import contextlib
import os
import sys
import threading
from collections.abc import Callable
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any

import numpy as np

from caffeviz.trace.events import Event, Side, Site

if TYPE_CHECKING:
    from caffeviz.trace.recorder import Recorder
    from caffeviz.trace.scopes import HostStretch
    from caffeviz.trace.states import RemarkKind

PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_PLUMBING = (
    *(PACKAGE + folder + os.sep for folder in ("device", "math", "trace")),
    os.path.dirname(np.__file__) + os.sep,
)
_STANDARD_LIBRARY = (os.path.dirname(contextlib.__file__) + os.sep, "<frozen ")

# Every hook and recorder of every thread. While this is empty nobody builds an event.
listeners: list[object] = []
hooks: list[HookHandle] = []
atexit.register(listeners.clear)


class Scope:
    """The layer and pass that events are marked with."""

    __slots__ = ("found", "names", "opener", "stretch")

    def __init__(self, names: tuple[str, str], opener: FrameType | None) -> None:
        self.names, self.opener = names, opener
        self.found: tuple[FrameType, Site] | None = None  # What locate() found above the opener's frame.
        self.stretch: HostStretch | None = None


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.recorders: list[Recorder] = []
        self.hooks_muted = False
        self.scope = Scope(("", ""), None)
        self.released: collections.deque[Any] = collections.deque()  # See releases.py.


this_thread = _ThreadState()


class HookHandle:
    """What ``add_hook`` returns. As a context manager it removes the hook on exit."""

    def __init__(self, function: Callable[[Event], object], before_removal: Callable[[], None]) -> None:
        self.function, self._before_removal = function, before_removal

    def remove(self) -> None:
        """Stop calling the hook. A second call does nothing."""
        if self in hooks:
            try:
                self._before_removal()
            finally:
                hooks.remove(self)
                listeners.remove(self)

    def __enter__(self) -> HookHandle:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()

    def __repr__(self) -> str:
        return f"<hook, {'active' if self in hooks else 'removed'}>"


def heard() -> bool:
    """Whether an event of this thread would reach anyone. Test ``listeners`` first; it is quicker."""
    return bool(this_thread.recorders or (hooks and not this_thread.hooks_muted))


def emit(event: Event) -> None:
    """Give the event to this thread's recordings, then to the hooks."""
    for recorder in this_thread.recorders:
        recorder.add(event)
    if hooks and not this_thread.hooks_muted:
        try:
            this_thread.hooks_muted = True
            for handle in hooks[:]:
                handle.function(event)
        finally:
            this_thread.hooks_muted = False


def remark(memory: int, side: Side, kind: RemarkKind) -> None:
    for recorder in this_thread.recorders:
        recorder.remark(memory, side, kind)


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


def users_frame(via: str = "") -> tuple[FrameType, str]:
    """The innermost frame of the user's code, and the function of ours that it called, if that has a name."""
    frame = sys._getframe(1)
    while (author := author_of[(code := frame.f_code).co_filename]) != "user" and (caller := frame.f_back):
        if author == "library":
            via = code.co_qualname
        frame = caller
    return frame, via


# By the running instruction, since Python finds a frame's line by reading its code's table from the start.
# Each entry keeps its code alive, as that is known by its id. Sharing sites also keeps a long trace small.
_sites: dict[tuple[int, int, str, tuple[str, str]], tuple[Site, CodeType]] = {}


def locate(frame: FrameType, via: str) -> tuple[FrameType, Site]:
    """The user's frame at or above this one, and the site of an event that happens now."""
    scope = this_thread.scope
    if opener := scope.opener:  # A layer causes many events far below the user's line, which stays the same.
        below: FrameType | None = frame
        while below is not opener and below and author_of[below.f_code.co_filename] != "user":
            below = below.f_back
        if below is opener and scope.found:
            return scope.found
    while (author := author_of[(code := frame.f_code).co_filename]) != "user" and (caller := frame.f_back):
        if author == "library":
            via = code.co_qualname
        frame = caller
    key = id(code), frame.f_lasti, via, scope.names
    if (known := _sites.get(key)) is None:
        if len(_sites) >= 4096:
            _sites.clear()
        known = _sites[key] = (code.co_filename, frame.f_lineno or 0, via, *scope.names), code
    if opener and below is opener and frame is not opener:
        scope.found = frame, known[0]
    return frame, known[0]
