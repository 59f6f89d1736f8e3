"""Noticing that a SyncedMemory has gone.

Python swallows a Ctrl-C that lands in ``__del__`` or in a weak reference's callback. So the callback here is
made of built-in functions only, in which none can land. It queues a note, and the next event reports it.
"""

from __future__ import annotations

import collections
import functools
import operator
import sys
from collections.abc import Callable
from time import perf_counter
from typing import TYPE_CHECKING

from caffeviz.trace.events import SIDES, Free, Site
from caffeviz.trace.hooks import emit, listeners, this_thread
from caffeviz.trace.sites import author_of, users_frame

if TYPE_CHECKING:
    from caffeviz.trace.registry import MemoryIdentity

_QUEUE = operator.attrgetter("released")
_PLACE = operator.attrgetter("f_code.co_filename", "f_lineno")


def release_callback(identity: MemoryIdentity) -> Callable[[object], object]:
    """A function that does, when called: ``if listeners: queue.append((listeners, identity, running line))``."""
    notes = zip(filter(None, [listeners]), [identity], map(_PLACE, iter(sys._getframe, None)), strict=False)
    return functools.partial(next, map(collections.deque.append, map(_QUEUE, [this_thread]), notes))


def report_releases(site: Site | None = None) -> None:
    """Emit a Free for each side that a memory owned, at ``site`` or else at the line that dropped it."""
    released = this_thread.released
    while released:
        _, identity, (file, line) = released.popleft()
        if author_of[file] != "user":
            frame, _ = users_frame()
            file, line = frame.f_code.co_filename, frame.f_lineno
        owned = [side for side in SIDES if identity.presence[side] == "owned"]
        for recorder in this_thread.recorders:
            recorder.release(identity, bool(owned))
        for side in owned:
            place = site or (file, line or 0, "", *this_thread.scope.names)
            emit(Free(perf_counter(), place, identity.label, identity.id, side, identity.size))
