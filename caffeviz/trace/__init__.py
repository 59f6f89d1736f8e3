"""Recording: the feed that frameworks report to, the hooks that hear its events, and the Trace that keeps them.

Nothing here imports a framework. ``caffeviz/reporting`` feeds it from Blobs and device arrays.
"""

from caffeviz.trace.events import Event
from caffeviz.trace.hooks import HookHandle
from caffeviz.trace.listening import add_hook, paused
from caffeviz.trace.recorder import record
from caffeviz.trace.scopes import scope
from caffeviz.trace.trace import Trace

__all__ = ["Event", "HookHandle", "Trace", "add_hook", "paused", "record", "scope"]
