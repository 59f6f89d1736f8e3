"""Who is listening, and how an event reaches them."""

from __future__ import annotations

import atexit
import threading
import weakref
from collections.abc import Callable, Iterable
from types import FrameType
from typing import TYPE_CHECKING, ClassVar, Protocol

from caffeviz.trace.events import Event, Free, Site

if TYPE_CHECKING:
    from caffeviz.trace.feed import Feed
    from caffeviz.trace.recorder import Recorder

# Every hook and recorder of every thread. While this is empty nobody builds an event.
listeners: list[Recorder | HookHandle] = []
hooks: list[HookHandle] = []
clients: dict[str, Feed] = {}
atexit.register(listeners.clear)


class Unfinished(Protocol):
    def end(self) -> None: ...


class Scope:
    """The layer and pass that events are marked with."""

    __slots__ = ("found", "names", "sealed", "unfinished")

    def __init__(self, names: tuple[str, str], sealed: bool) -> None:
        self.names = names
        self.sealed = sealed  # No code of the user's runs in it, unless a hook does.
        self.found: tuple[FrameType, Site] | None = None  # Then this is the user's line, once found.
        self.unfinished: Unfinished | None = None  # Work that is reported when the scope ends, at the latest.

    def finish(self) -> None:
        unfinished, self.unfinished = self.unfinished, None
        if unfinished:
            unfinished.end()


class Audience(list["Recorder"]):
    """The recordings that hear one thread. A recording of everything joins all audiences that are ``open``."""

    open: ClassVar[weakref.WeakValueDictionary[int, Audience]] = weakref.WeakValueDictionary()

    def __init__(self, is_open: bool) -> None:
        if is_open:
            self.open[id(self)] = self
            self.extend(recorder for recorder in recordings() if recorder.hears_everything)


def recordings() -> list[Recorder]:
    """Those of all threads."""
    return [listener for listener in listeners[:] if not isinstance(listener, HookHandle)]


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.recorders = Audience(is_open=True)
        self.hooks_muted = False
        self.scope = Scope(("", ""), False)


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


this_thread = _ThreadState()


def heard() -> bool:
    """Whether an event of this thread would reach anyone. Test ``listeners`` first; it is quicker."""
    return bool(this_thread.recorders or (hooks and not this_thread.hooks_muted))


def emit(event: Event, recorders: Iterable[Recorder] | None = None) -> None:
    """Give the event to the recordings, by default this thread's, and then to the hooks."""
    for recorder in this_thread.recorders if recorders is None else recorders:
        recorder.add(event)
    if hooks and not this_thread.hooks_muted:
        try:
            this_thread.hooks_muted = True
            for handle in hooks[:]:
                handle.function(event)
        finally:
            this_thread.hooks_muted = False


def emit_free(free: Free) -> None:
    """A release goes to the recordings that have met the buffer, whichever thread let go of it."""
    emit(free, [recorder for recorder in recordings() if free.buffer in recorder.trace.buffers])
