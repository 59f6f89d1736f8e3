"""What a trace holds beside its events: the state that they start from, and what was seen between them."""

from __future__ import annotations

from typing import Literal, NamedTuple

from caffeviz.head import SyncedHead
from caffeviz.trace.events import Label, Operand, Side, Site

Presence = Literal["absent", "owned", "adopted"]
RemarkKind = Literal[
    # What host code was seen to do with an array:
    "read",
    "write",  # wrote some of it;
    "update",  # wrote it, from its own values;
    "overwrite",  # wrote all of it, from other values.
    # What the recorder found out:
    "same_statement",  # The next write is made by the statement that called the memory's accessor.
    "handed_out",  # A library gave the user the array of the memory's last access.
    "unheard",  # Another thread used the memory. Without a memory, see Remark.is_gap.
    "unseen_buffers",  # Buffers may have been made untold: by another thread, or between two blocks.
    "returned",  # The next upload or overwrite brings back what was computed from the last download.
    "unchanged",  # The copy before this moved the values that were there already.
    "stale_write",  # A checksum shows a write to a side that does not have the head.
    "refilled",  # A checksum shows a write to the source of an asynchronous upload.
    "peek",  # The side was asked for whether stale or not.
]
HOST_WRITES = ("write", "update", "overwrite")
SMALL_BYTES = 4096  # A memory of up to this size gets snapshots.


class MemoryState(NamedTuple):
    """A SyncedMemory when the recording first met it, before any event about it."""

    size: int
    head: SyncedHead
    cpu: Presence
    gpu: Presence
    in_flight: bool
    label: Label
    pinned: bool


class BlobState(NamedTuple):
    """A blob when the recording first met it. ``data`` and ``diff`` are keys of ``Trace.memories``."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    data: int
    diff: int


class Snapshot(NamedTuple):
    """All bytes of one side of a small memory, as found once ``after`` events had happened."""

    after: int
    memory: int
    side: Side
    content: bytes


class Remark(NamedTuple):
    """Something that is no event and yet bears on a finding. It came once ``at`` events had happened."""

    at: int
    memory: int
    side: Side
    kind: RemarkKind
    about: int = 0  # For "refilled", the index of the upload.
    site: Site | None = None  # For host code, its line
    operand: Operand | None = None  # and the bytes that it used.

    @property
    def is_gap(self) -> bool:
        """The program has done something unheard: on the "gpu" side a wait, and on the "cpu" side anything."""
        return self.kind == "unheard" and not self.memory
