"""The numbers by which events know memories, blobs and arrays, and the way from an array back to its memory.

Everything here refers to those only weakly. Another array library could feed the recorder by giving it
objects like ``MemoryIdentity``.
"""

from __future__ import annotations

import bisect
import functools
import itertools
import weakref
from typing import TYPE_CHECKING, Any, TypeAlias

from caffeviz.trace.events import Label, Side
from caffeviz.trace.releases import release_callback
from caffeviz.trace.states import BlobState, MemoryState, Presence
from caffeviz.util.arrays import Array, allocation_key, byte_range, raw_of, root_of

if TYPE_CHECKING:
    from caffeviz.blob import Blob
    from caffeviz.device.stream import PendingCopy
    from caffeviz.syncedmem import SyncedMemory

# An allocation's number, the first byte of it that an array spans and the one after the last, and its nbytes.
Span: TypeAlias = tuple[int, int, int, int]

new_id = itertools.count(1).__next__
_KINDS = {"f": "float", "i": "int", "u": "uint"}


class BlobIdentity:
    def __init__(self, blob: Blob, made_at: tuple[str, int] | None) -> None:
        self.id = new_id()
        self.blob = weakref.ref(blob)
        self.made_at = made_at  # The user's file and line, unless the library made it.
        dtype = f"{_KINDS[blob.dtype.kind]}{8 * blob.dtype.itemsize}"  # dtype.name is slow.
        self.labels = {
            part: Label(blob.name, part, blob.array_shape, dtype, self.id) for part in ("data", "diff")
        }
        self.relabel(blob)

    def relabel(self, blob: Blob) -> None:
        """Note the blob's name and shape, and let both of its memories be reported under them."""
        name, shape = blob.name, blob.array_shape
        for part, memory in (("data", blob._data), ("diff", blob._diff)):
            label = self.labels[part]
            if label.name != name or label.shape != shape:
                label = self.labels[part] = Label(name, part, shape, label.dtype, self.id)
            memory._identity.label, memory._identity.user = label, self

    def state(self) -> tuple[BlobState, MemoryIdentity, MemoryIdentity] | None:
        if (blob := self.blob()) is None:
            return None
        data, diff = blob._data._identity, blob._diff._identity
        return BlobState(blob.name, blob.shape, self.labels["data"].dtype, data.id, diff.id), data, diff


class MemoryIdentity:
    def __init__(self, memory: SyncedMemory, name: str) -> None:
        self.id = new_id()
        self.size, self.device, self.first_head = memory.size, memory.device, memory.head
        self.label = Label(name, "", (self.size,), "uint8", 0)  # Later that of the blob that used it last,
        self.user: BlobIdentity | None = None  # which is this one.
        self.presence: dict[Side, Presence] = {"cpu": "absent", "gpu": "absent"}
        self.pinned = False
        self.contested = False  # Whether another memory has ever started at the same byte.
        self.places: dict[Side, tuple[Allocation, int]] = {}  # Where each side starts.
        self.push: PendingCopy | None = None
        self.accessor = ""  # The last that was called,
        self.copied: Any = ""  # and which way it copied.
        self.accesses = 0  # Lets a recording notice accesses that it was not told of.
        self.memory = weakref.ref(memory, release_callback(self))

    @property
    def in_flight(self) -> bool:
        return self.push is not None and not self.push.landed

    def buffer(self, side: Side) -> Array:
        """The raw bytes of a side; None if it has none, or if the memory has gone."""
        memory = self.memory()
        return None if memory is None else raw_of(memory._cpu if side == "cpu" else memory._gpu)

    def settle(self, side: Side, presence: Presence) -> None:
        """Note that a side has new bytes."""
        raw = self.buffer(side)
        if side in self.places:
            self.places[side][0].let_go(self.places[side][1], self)
        allocation, start = _allocation_of(raw), find(raw)[0][1]
        self.presence[side], self.places[side] = presence, (allocation, start)
        allocation.hold(start, self)
        if side == "cpu":
            self.pinned = self.device.is_pinned(raw)

    def claim(self, side: Side) -> None:
        """Have work on a side's bytes reported as this memory's, though another has adopted them too."""
        allocation, start = self.places[side]
        allocation.hold(start, self)

    def state(self) -> MemoryState:
        memory = self.memory()
        head = self.first_head if memory is None else memory.head
        cpu, gpu = self.presence["cpu"], self.presence["gpu"]
        return MemoryState(self.size, head, cpu, gpu, self.in_flight, self.label, self.pinned)


class Allocation:
    """A root array. Several memories may have adopted parts of it, or even the same bytes."""

    def __init__(self, root: Array, key: int) -> None:
        self.id, self.nbytes = new_id(), root.nbytes
        # The callback is built in for the reason that releases.py gives.
        self._root = weakref.ref(root, functools.partial(_allocations.pop, key))
        self.whole: Span = (self.id, 0, self.nbytes, self.nbytes)
        self._starts: list[int] = []
        self.holders: dict[int, weakref.ref[MemoryIdentity]] = {}  # By the byte that they start at.

    @functools.cached_property
    def address(self) -> int:
        return byte_range(self._root())[0]

    def hold(self, start: int, identity: MemoryIdentity) -> None:
        """Of memories that start at one byte, the one that says so last gets the events."""
        if start not in self.holders:
            bisect.insort(self._starts, start)
        elif other := self.holders[start]():
            other.contested = identity.contested = True
        self.holders[start] = weakref.ref(identity)

    def let_go(self, start: int, identity: MemoryIdentity) -> None:
        if start in self.holders and self.holders[start]() is identity:
            del self.holders[start], self._starts[bisect.bisect_left(self._starts, start)]

    def sole_holder(self) -> MemoryIdentity | None:
        """The memory that has all of it and shares none, as is usual."""
        identity = self.holders[0]() if self._starts == [0] else None
        return identity if identity and identity.size == self.nbytes else None

    def holder_around(self, offset: int) -> MemoryIdentity | None:
        """The memory that has this byte: the nearest that starts before it, or else the first."""
        at = bisect.bisect(self._starts, offset)
        for start in (self._starts[at - 1], self._starts[0]) if at else ():
            if (identity := self.holders[start]()) and offset < start + identity.size:
                return identity
        return None


_allocations: dict[int, Allocation] = {}


def _allocation_of(raw: Array) -> Allocation:
    root = root_of(raw)
    key = allocation_key(root)
    return _allocations.get(key) or _allocations.setdefault(key, Allocation(root, key))


def find(raw: Array) -> tuple[Span, MemoryIdentity | None]:
    """Where an array lies, and whose bytes those are, if they are a memory's."""
    allocation = _allocations.get(id(raw.base)) or _allocation_of(raw)  # A view's base is usually its root.
    span, start = allocation.whole, 0
    if raw.nbytes != allocation.nbytes or not raw.flags.c_contiguous:
        low, high = byte_range(raw)
        start = max(0, low - allocation.address)
        span = allocation.id, start, max(0, high - allocation.address), raw.nbytes
    holder = allocation.holders.get(start)
    return span, holder() if holder else allocation.holder_around(start)


def memory_of(raw: Array) -> MemoryIdentity | None:
    """The living memory that an array lies in, if any."""
    allocation = _allocations.get(allocation_key(root_of(raw)))
    identity = allocation and (allocation.sole_holder() or find(raw)[1])
    return identity if identity and identity.memory() else None
