"""Names for blobs, memories and arrays that were given none. They come from the user's code."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from types import FrameType

from caffeviz.trace.events import is_direct
from caffeviz.trace.sites import author_of, users_frame
from caffeviz.trace.syntax import assigned_name, expression_at
from caffeviz.util.arrays import Array, raw_of, root_of

_CONSTRUCTORS = ("Blob.__init__", "Blob.from_array", "SyncedMemory.__init__")
_counters: defaultdict[str, Iterator[int]] = defaultdict(lambda: itertools.count(1))


def automatic_name(stem: str) -> str:
    """The variable that the user's line assigns the new object to, or else ``blob1``, ``blob2``, ..."""
    frame, via = users_frame()
    return (via in _CONSTRUCTORS and assigned_name(frame)) or f"{stem}{next(_counters[stem])}"


def reset_names() -> None:
    _counters.clear()


def result_name(frame: FrameType, via: str, operation: str) -> str:
    """For a new array: the variable that takes it, or else the expression or function that makes it."""
    if is_direct(via):
        return assigned_name(frame) or expression_at(frame).text or f"{operation}()"
    return f"{via.rpartition('<locals>.')[2] if operation == 'empty' else operation}()"


def variable_holding(root: Array) -> str:
    """For an older array: a global variable that the user's running code names and that holds it, if any.

    Reading a function's own variables would keep their values alive.
    """
    frame: FrameType | None = users_frame()[0]
    while frame and author_of[frame.f_code.co_filename] == "user":
        for name in frame.f_code.co_names[:256]:
            value = frame.f_globals.get(name)
            raw = raw_of(value) if hasattr(type(value), "__array_function__") else None
            if hasattr(raw, "base") and root_of(raw) is root:
                return name
        frame = frame.f_back
    return ""
