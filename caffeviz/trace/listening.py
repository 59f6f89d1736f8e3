"""Adding hooks, and hiding a block from all listeners."""

import contextlib
from collections.abc import Callable, Iterator

from caffeviz.trace.events import Event
from caffeviz.trace.hooks import HookHandle, hooks, listeners, this_thread
from caffeviz.trace.releases import report_releases


def add_hook(function: Callable[[Event], object]) -> HookHandle:
    """Call ``function(event)`` for each event of every thread, except those that a hook itself causes."""
    if not callable(function):
        raise TypeError(f"add_hook needs a function of one event, not {type(function).__name__}")
    report_releases()
    handle = HookHandle(function, before_removal=report_releases)
    listeners.append(handle)
    hooks.append(handle)
    return handle


def remove_hooks() -> None:
    for handle in hooks[:]:
        handle.remove()


@contextlib.contextmanager
def paused() -> Iterator[None]:
    """Hide what this thread does from all hooks and recordings. A recording begun inside still works."""
    report_releases()
    before = this_thread.recorders, this_thread.hooks_muted
    try:
        this_thread.recorders, this_thread.hooks_muted = [], True
        yield
    finally:
        this_thread.recorders, this_thread.hooks_muted = before
        this_thread.released.clear()
