"""Who is listening, and how an event reaches them."""

from __future__ import annotations

import atexit
import collections
import threading
from collections.abc import Callable
from types import FrameType
from typing import TYPE_CHECKING, Any

from caffeviz.trace.events import Event, Side, Site

if TYPE_CHECKING:
    from caffeviz.trace.recorder import Recorder
    from caffeviz.trace.scopes import HostStretch
    from caffeviz.trace.states import RemarkKind

# Every hook and recorder of every thread. While this is empty nobody builds an event.
listeners: list[Recorder | HookHandle] = []
hooks: list[HookHandle] = []
atexit.register(listeners.clear)


class Scope:
    """The layer and pass that events are marked with."""

    __slots__ = ("found", "names", "sealed", "stretch")

    def __init__(self, names: tuple[str, str], sealed: bool) -> None:
        self.names = names
        self.sealed = sealed  # No code of the user's runs in it, unless a hook does.
        self.found: tuple[FrameType, Site] | None = None  # Then this is the user's line, once found.
        self.stretch: HostStretch | None = None


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.recorders: list[Recorder] = []
        self.hooks_muted = False
        self.scope = Scope(("", ""), False)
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
