"""Noticing that something has gone.

Python swallows a Ctrl-C that lands in a finalizer, and the collector may run one in the middle of any other
event. So a release only joins a queue, and is reported just before the next event.
"""

from __future__ import annotations

import collections
import sys
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

from caffeviz.trace.events import Site
from caffeviz.trace.hooks import listeners, this_thread
from caffeviz.trace.sites import NOWHERE, locate


class Notice(NamedTuple):
    report: Callable[[Site], None]


class Watch(weakref.ref[Any]):
    """A weak reference that joins the queue when its object goes. ``watch`` makes one."""

    __slots__ = ("report",)
    report: Callable[[Site], None]


waiting: collections.deque[Notice | Watch] = collections.deque()


def watch(thing: object, report_release: Callable[[Site], None]) -> Watch:
    """Have the function called once the thing has gone. Keep the result, or nothing is noticed."""
    report()  # Or the queue would grow while nobody listens.
    reference = Watch(thing, waiting.append)
    reference.report = report_release
    return reference


def report(site: Site | None = None) -> None:
    """Report what has gone, at that site or else at the user's present line."""
    if waiting and site is None and listeners:
        _, site = locate(sys._getframe(1), "", this_thread.scope.names)
    while waiting:
        try:
            release = waiting.popleft()
        except IndexError:  # Another thread was quicker.
            return
        release.report(site or NOWHERE)
