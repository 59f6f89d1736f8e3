"""The numbers by which events know memories and blobs, and the way from an array back to its buffer and memory.

Everything here refers to those only weakly, so a recording keeps nothing alive.
"""

from __future__ import annotations

import bisect
import functools
import threading
import weakref
from time import perf_counter
from typing import TYPE_CHECKING, Any, TypeAlias

from caffeviz.head import UNINITIALIZED
from caffeviz.reporting.client import FEED
from caffeviz.reporting.names import variable_holding
from caffeviz.trace import releases
from caffeviz.trace.buffers import Buffer, Origin, Role, living, new_id
from caffeviz.trace.events import SIDES, Free, Label, Side, Site
from caffeviz.trace.hooks import emit_free, listeners, this_thread
from caffeviz.trace.sites import users_frame
from caffeviz.trace.states import BlobState, MemoryState, Presence
from caffeviz.util.arrays import Array, allocation_key, byte_range, raw_of, root_of

if TYPE_CHECKING:
    from caffeviz.blob import Blob
    from caffeviz.device.stream import PendingCopy
    from caffeviz.syncedmem import SyncedMemory
    from caffeviz.trace.trace import Trace

# The first byte of a buffer that an array spans, the one after the last, and how many of them it uses.
Extent: TypeAlias = tuple[int, int, int]

type_name = functools.cache(lambda dtype: dtype.name)  # numpy works that out anew each time.

# By host buffer, if its values were seen to be computed from a download: the bytes of that download.
downloads: dict[int, int] = {}
# By memory: the frame, code and instruction of a mutable access that has just downloaded it.
fetched: dict[int, tuple[int, int, int]] = {}


class BlobIdentity:
    def __init__(self, blob: Blob, made_at: tuple[str, int] | None) -> None:
        self.id = new_id()
        self.blob = weakref.ref(blob)
        self.made_at = made_at  # The user's file and line, unless the library made it.
        self.role: Role = "other"  # Of its data.
        self.labels = {
            part: Label(blob.name, part, blob.array_shape, type_name(blob.dtype), self.id)
            for part in ("data", "diff")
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
        self.size, self.device = memory.size, memory.device
        self.label = Label(name, "", (self.size,), "uint8", 0)  # Later that of the blob that used it last,
        self.user: BlobIdentity | None = None  # which is this one.
        self.contested = False  # Whether another memory has ever started at the same byte.
        self.places: dict[Side, tuple[Allocation, int]] = {}  # Where each side starts.
        self.allocated: dict[Side, int] = {}  # The buffers that go when it does.
        self.push: PendingCopy | None = None
        self.accessor = ""  # The last that was called,
        self.copied: Any = ""  # and which way it copied.
        self.accesses = 0  # Lets a recording notice accesses that it was not told of.
        self.is_wanted = False  # Whether the user gets the array of the running host access.
        self.dropped_at: tuple[str, int] | None = None
        self._thread = threading.get_ident()
        self.memory = releases.watch(memory, self._report_release)

    @property
    def in_flight(self) -> bool:
        return self.push is not None and not self.push.landed

    def bytes_of(self, side: Side) -> Array:
        """The raw array of a side; None if it has none, or if the memory has gone."""
        memory = self.memory()
        return None if memory is None else raw_of(memory._cpu if side == "cpu" else memory._gpu)

    def settle(self, side: Side, is_own: bool) -> None:
        """Note that a side has new bytes."""
        raw = self.bytes_of(side)
        if side in self.places:
            self.places[side][0].let_go(self.places[side][1], self)
        if is_own:
            pinned = side == "cpu" and self.device.is_pinned(raw)
            allocation, start = Allocation(raw, side, "", pinned=pinned, memory=self.id), 0
            self.allocated[side] = allocation.id
        else:
            allocation, (start, _, _), _ = find(raw, side)
        self.places[side] = allocation, start
        allocation.hold(start, self)

    def describe(self) -> None:
        """Tell the feed what its own buffers are called and what they are for."""
        label, role = self.label, self.user.role if self.user else "other"
        if label.part == "diff" and role in ("parameter", "activation"):
            role = "gradient"
        for key in self.allocated.values():
            FEED.describe(key, name=str(label), shape=label.shape, dtype=label.dtype, role=role)

    def claim(self, side: Side) -> None:
        """Have work on a side's bytes reported as this memory's, though another has adopted them too."""
        allocation, start = self.places[side]
        allocation.hold(start, self)

    def state(self) -> MemoryState:
        def presence(side: Side) -> Presence:
            return "owned" if side in self.allocated else "adopted" if side in self.places else "absent"

        memory = self.memory()
        head, pinned = (memory.head, memory.pinned) if memory else (UNINITIALIZED, False)
        return MemoryState(
            self.size, head, presence("cpu"), presence("gpu"), self.in_flight, self.label, pinned
        )

    def report_free(self, side: Side, site: Site) -> None:
        if (key := self.allocated.pop(side, None)) and listeners:
            emit_free(Free(perf_counter(), site, self.label, self.id, side, self.size, key))

    def note_line(self, _: object) -> None:
        """For a weak reference's callback: the user's present line is the one that dropped the memory."""
        frame, _ = users_frame()
        self.dropped_at = frame.f_code.co_filename, frame.f_lineno or 0

    def _report_release(self, site: Site) -> None:
        fetched.pop(self.id, None)
        if self.dropped_at and self.dropped_at != site[:2]:
            site = (*self.dropped_at, "", "", "")
        if listeners and self._thread == threading.get_ident():
            for recorder in this_thread.recorders:
                self._meet_at_release(recorder.trace)
        for side in SIDES:
            self.report_free(side, site)

    def _meet_at_release(self, trace: Trace) -> None:
        """Memory that a recording only sees go, as when a cell runs again, does not count as held."""
        if self.allocated and self.id not in trace.memories and not trace.cut:
            trace.memories[self.id] = self.state()
            _, _, shape, dtype, _ = label = self.label
            for side, key in self.allocated.items():
                trace.buffers[key] = Buffer(
                    str(label), shape, dtype, side, self.size, False, "other", FEED.name, self.id, "outside"
                )


class Allocation:
    """A root array, which is a buffer of the feed. Several memories may have adopted parts of it."""

    def __init__(
        self,
        raw: Array,
        side: Side,
        name: str,
        origin: Origin = "older",
        pinned: bool = False,
        memory: int = 0,
    ) -> None:
        root = root_of(raw)
        like = raw if raw.nbytes == root.nbytes else root
        self.nbytes, self.pinned = root.nbytes, pinned
        self.label = Label(name, "", like.shape, type_name(like.dtype), 0)
        self.whole: Extent = (0, self.nbytes, self.nbytes)
        self._starts: list[int] = []
        self.holders: dict[int, weakref.ref[MemoryIdentity]] = {}  # By the byte that they start at.
        self.id = FEED.buffer(name, like.shape, self.label.dtype, side, pinned, "other", self.nbytes, origin)
        if memory:
            living[self.id] = living[self.id]._replace(memory=memory)
        self._key = allocation_key(root)
        self.root = releases.watch(root, self._report_release)
        _allocations[self._key] = self

    def _report_release(self, site: Site) -> None:
        if _allocations.get(self._key) is self:
            del _allocations[self._key]
        downloads.pop(self.id, None)
        FEED.report_free(self.id, site)

    @functools.cached_property
    def address(self) -> int:
        return byte_range(self.root())[0]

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

    @property
    def meets_device(self) -> bool:
        """Whether the device may use these host bytes, or hold another copy of them."""
        if self.pinned or len(self.holders) != 1:
            return self.pinned or bool(self.holders)
        (holder,) = self.holders.values()
        return bool((identity := holder()) and "gpu" in identity.places)

    def holder_around(self, offset: int) -> MemoryIdentity | None:
        """The memory that has this byte: the nearest that starts before it, or else the first."""
        at = bisect.bisect(self._starts, offset)
        for start in (self._starts[at - 1], self._starts[0]) if at else ():
            if (identity := self.holders[start]()) and offset < start + identity.size:
                return identity
        return None


_allocations: dict[int, Allocation] = {}


def known(raw: Array) -> Allocation | None:
    """The allocation that an array lies in, if that has been met. A dead one's key may be in use again."""
    base = raw.base
    allocation = _allocations.get(id(raw if base is None else base))  # One of those is usually the root.
    if allocation and allocation.root() is not None:
        return allocation
    allocation = _allocations.get(allocation_key(root_of(raw)))
    return allocation if allocation and allocation.root() is not None else None


def find(raw: Array, side: Side) -> tuple[Allocation, Extent, MemoryIdentity | None]:
    """Where an array lies, and whose bytes those are, if they are a memory's."""
    allocation = known(raw)
    if allocation is None:
        allocation = Allocation(
            raw, side, variable_holding(root_of(raw)), "older" if side == "gpu" else "outside"
        )
    extent, start = allocation.whole, 0
    if raw.nbytes != allocation.nbytes or not raw.flags.c_contiguous:
        low, high = byte_range(raw)
        start = max(0, low - allocation.address)
        extent = start, max(0, high - allocation.address), raw.nbytes
    if not allocation.holders:
        return allocation, extent, None
    holder = allocation.holders.get(start)
    return allocation, extent, holder() if holder else allocation.holder_around(start)


def memory_of(raw: Array) -> MemoryIdentity | None:
    """The living memory that an array lies in, if any."""
    allocation = known(raw)
    identity = find(raw, "cpu")[2] if allocation and allocation.holders else None
    return identity if identity and identity.memory() else None
