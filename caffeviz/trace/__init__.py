"""Recording: the events that the core causes, the hooks that hear them, and the Trace that keeps them."""

from caffeviz.trace.events import Event
from caffeviz.trace.hooks import HookHandle
from caffeviz.trace.listening import add_hook, paused
from caffeviz.trace.recorder import record
from caffeviz.trace.scopes import scope
from caffeviz.trace.trace import Trace

__all__ = ["Event", "HookHandle", "Trace", "add_hook", "paused", "record", "scope"]
