"""Adding hooks, and hiding a block from all listeners."""

import contextlib
import sys
from collections.abc import Callable, Iterator

from caffeviz.trace import releases
from caffeviz.trace.events import Event
from caffeviz.trace.hooks import Audience, HookHandle, hooks, listeners, this_thread
from caffeviz.trace.sites import author_of


def add_hook(function: Callable[[Event], object]) -> HookHandle:
    """Call ``function(event)`` for each event of every thread, except those that a hook itself causes."""
    if not callable(function):
        raise TypeError(f"add_hook needs a function of one event, not {type(function).__name__}")
    releases.report()
    handle = HookHandle(function, before_removal=releases.report)
    listeners.append(handle)
    hooks.append(handle)
    return handle


def remove_hooks() -> None:
    for handle in hooks[:]:
        handle.remove()


def paused() -> contextlib._GeneratorContextManager[None]:
    """Hide what this thread does from all hooks and recordings. A recording begun inside still works."""
    return _pause(by_user=author_of[sys._getframe(1).f_code.co_filename] == "user")


@contextlib.contextmanager
def _pause(by_user: bool) -> Iterator[None]:
    """A recording of everything goes on hearing the user's code. It does not hear our views look."""
    releases.report()
    before = this_thread.recorders, this_thread.hooks_muted
    try:
        this_thread.recorders, this_thread.hooks_muted = Audience(is_open=by_user), True
        yield
    finally:
        try:
            releases.report()
        finally:
            this_thread.recorders, this_thread.hooks_muted = before
