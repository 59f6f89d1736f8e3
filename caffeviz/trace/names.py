"""Names for blobs and memories that were given none."""

import itertools
from collections import defaultdict
from collections.abc import Iterator

from caffeviz.trace.bytecode import Position
from caffeviz.trace.sites import users_frame

_CONSTRUCTORS = ("Blob.__init__", "Blob.from_array", "SyncedMemory.__init__")
_counters: defaultdict[str, Iterator[int]] = defaultdict(lambda: itertools.count(1))


def automatic_name(stem: str) -> str:
    """The variable that the user's line assigns the new object to, or else ``blob1``, ``blob2``, ..."""
    frame, via = users_frame()
    variable = Position.receiving(frame).assigned_name() if via in _CONSTRUCTORS else ""
    return variable if variable.strip("_") else f"{stem}{next(_counters[stem])}"


def reset_names() -> None:
    _counters.clear()
