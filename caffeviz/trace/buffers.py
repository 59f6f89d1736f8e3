"""Buffers: the runs of bytes that events speak of, whichever framework allocated them."""

import itertools
from typing import Literal, NamedTuple

from caffeviz.trace.events import Label, Side

Role = Literal["parameter", "gradient", "optimizer", "activation", "other"]
Origin = Literal[
    "new",  # It has an Alloc event in the trace.
    "older",  # It was there when the recording first met it.
    "outside",  # Its life is unknown, as is a plain numpy array's, so it does not count as held.
]

new_id = itertools.count(1).__next__  # Numbers buffers, memories, blobs, streams and marks alike.


class Buffer(NamedTuple):
    """One allocation on one side. Views of it are no buffers of their own."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    side: Side
    nbytes: int
    pinned: bool
    role: Role
    client: str  # The name of the feed that reported it.
    memory: int  # The SyncedMemory that allocated it, or 0.
    origin: Origin

    @property
    def label(self) -> Label:
        return Label(self.name, "", self.shape, self.dtype, 0)


# All that have been reported and not yet freed, so that a recording can meet one that is older than itself.
living: dict[int, Buffer] = {}
