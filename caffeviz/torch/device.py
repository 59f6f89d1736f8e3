"""The card's books. Each allocation, kernel, copy and wait goes to the allocator, the clock and the feed."""

from __future__ import annotations

import collections
import contextlib
import math
import re
import threading
import warnings
from collections.abc import Sequence
from types import FrameType
from typing import Any

import torch

from caffeviz.analysis.cards import SMALL_UPLOAD, Card, short_name
from caffeviz.torch import context
from caffeviz.torch.allocator import Allocator, Block
from caffeviz.torch.clock import Clock, Point
from caffeviz.torch.context import this_thread
from caffeviz.torch.graphs import Graphs
from caffeviz.torch.memory import Memory, Region, dtype_name, memory_in, memory_of, region, storage_of
from caffeviz.torch.refusals import out_of_memory
from caffeviz.torch.words import EARLY_READ, RAN_OUT, WORDS
from caffeviz.trace import scope
from caffeviz.trace.buffers import Origin, Role
from caffeviz.trace.feed import Feed
from caffeviz.trace.sites import author_of
from caffeviz.trace.syntax import assigned_name, expression_at

_UPLOAD = re.compile(r"(\w+)\.(?:to|cuda)\([^()]*\)?$")
_SMALL_VALUES = 64  # The bytes of the page-locked place that numbers and a mask's indices pass through.


def stream_number() -> int:
    return this_thread.stream.stream_id if this_thread.stream else 0


def _scope() -> contextlib.AbstractContextManager[None]:
    layer, pass_name = context.layer_and_pass()
    return scope(layer, pass_name) if layer else contextlib.nullcontext()


def _shape(tensor: torch.Tensor, nbytes: int) -> tuple[int, ...]:
    """Of the tensor's whole storage, which has that many bytes."""
    count = nbytes // tensor.element_size()
    return tuple(tensor.size()) if not tensor.is_nested and tensor.numel() == count else (count,)


class Device:
    def __init__(self, card: Card, values: bool, client: str) -> None:
        self.installed, self.is_forked = True, False
        self.values = values
        self.graphs = Graphs()
        self.has_downloaded = False
        self.feed = Feed(client, WORDS, counts_all=True)
        self.clock, self.allocator = Clock(), Allocator(math.inf)
        self.become(card)
        self.notes: dict[str, None] = {}  # What was not modelled, in sentences.
        if not values:
            self.note(
                "Shapes only: the values are not real, and nor is any branch or size that depends on them."
            )
        self.sync_debug_mode = 0
        self.libraries = context.library_folders()
        for folder in self.libraries:
            self.feed.library(folder)
        for folder in (context.HERE, context.TORCH):
            self.feed.plumbing(folder)
        self._thread = threading.get_ident()
        self._lock = threading.RLock()
        self._number = 0  # The buffer that numbers pass through.
        self._buffers: set[int] = set()
        self.newest = 0  # The id of a tensor's buffer. A later one is greater.
        # A finalizer may run in the middle of an allocation, so it leaves its block here.
        self._released: collections.deque[tuple[Block, list[Point]]] = collections.deque()
        self._in_use_elsewhere: list[tuple[Block, list[Point]]] = []

    def become(self, card: Card) -> None:
        self.card, self.feed.card = card, short_name(card)
        self.allocator.capacity = self.capacity = int(card.capacity or 1 << 60)

    def note(self, sentence: str) -> None:
        self.notes[sentence] = None

    # Memory

    def place(self, tensor: torch.Tensor, name: str, role: Role = "other") -> Memory | None:
        """Have this tensor's storage on the device, at the size that it has now."""
        storage = storage_of(tensor)
        if storage is None:
            return None
        memory = memory_in(storage)
        if memory and memory.on_device and memory.nbytes == storage.nbytes():
            return memory
        return self.place_storage(
            storage, name, _shape(tensor, storage.nbytes()), dtype_name(tensor.dtype), role
        )

    def place_storage(
        self, storage: Any, name: str, shape: tuple[int, ...], dtype: str, role: Role
    ) -> Memory:
        nbytes = storage.nbytes()
        block = self.allocate(nbytes) if nbytes else None
        memory = Memory(self, storage, on_device=True)
        memory.block, memory.nbytes, memory.name, memory.role = block, nbytes, name, role
        with _scope():
            memory.id = self.newest = self.feed.buffer(name, shape, dtype, "gpu", role=role, nbytes=nbytes)
        self._buffers.add(memory.id)
        return memory

    def allocate(self, nbytes: int) -> Block:
        with self._lock:
            self.collect()
            if (
                self._in_use_elsewhere
                and self.allocator.total("reserved_bytes").current + nbytes > self.capacity
            ):
                self.collect(wait=True)
            if block := self.allocator.allocate(nbytes, stream_number()):
                return block
        self.feed.note(RAN_OUT)
        raise out_of_memory(nbytes, self.capacity, self.allocator)

    def release(self, memory: Memory) -> None:
        if memory.block:
            self._released.append((memory.block, [self.clock.point(each) for each in memory.other_streams]))
        if memory.id in self._buffers:
            self._buffers.discard(memory.id)
            self.feed.free(memory.id)

    def close(self) -> None:
        """Tensors may outlive the card. Their buffers must not count in the recordings of a later one."""
        while self._buffers:
            self.feed.free(self._buffers.pop())

    def collect(self, wait: bool = False) -> Allocator:
        """Bring the allocator up to date. A block that another stream uses is held until that is done."""
        with self._lock:
            while self._released:
                self._in_use_elsewhere.append(released := self._released.popleft())
                self.allocator.free(released[0])
            held, self._in_use_elsewhere = self._in_use_elsewhere, []
            for block, points in held:
                if wait or all(map(self.clock.is_past, points)):
                    self.allocator.recycle(block)
                else:
                    self._in_use_elsewhere.append((block, points))
        return self.allocator

    def name_after_variable(self, result: torch.Tensor, newest_before: int) -> None:
        """If a call has made this tensor, and the user's line gives it a variable."""
        frame, memory = self._users_frame(), memory_of(result)
        if frame and memory and memory.id > newest_before and (name := assigned_name(frame)):
            self.describe(result, context.in_layer(name), memory.role)

    def _users_frame(self) -> FrameType | None:
        """The one that made the present call, unless a library did, or nobody would hear of its names."""
        if not self.feed.listening():
            return None
        frame = context.own_frame()[0]
        return frame if author_of[frame.f_code.co_filename] == "user" else None

    def host_memory(self, storage: Any) -> Memory:
        return memory_in(storage) or Memory(self, storage, on_device=False)

    def describe(self, tensor: torch.Tensor, name: str, role: Role) -> None:
        if storage := storage_of(tensor):
            memory = self.host_memory(storage)
            if (memory.name, memory.role) != (name, role):
                memory.name, memory.role = name, role
                if memory.id:
                    self.feed.describe(memory.id, name=name, role=role)

    def region_of(self, tensor: torch.Tensor) -> Region:
        """Host memory becomes a buffer only now, when a copy first uses it."""
        storage = storage_of(tensor)
        assert storage is not None
        memory = self.host_memory(storage)
        if not memory.id:
            self._report_host_buffer(tensor, memory, storage.nbytes(), "outside")
        return region(tensor, memory)

    def pin(self, tensor: torch.Tensor) -> None:
        """This new host tensor is page-locked. That takes the host's time, unless another thread does it."""
        if storage := storage_of(tensor):
            memory = self.host_memory(storage)
            memory.pinned = True
            if self.feed.listening():
                with _scope():
                    self._report_host_buffer(tensor, memory, storage.nbytes(), "new")

    def _report_host_buffer(self, tensor: torch.Tensor, memory: Memory, nbytes: int, origin: Origin) -> None:
        frame = self._users_frame()
        uploaded = _UPLOAD.match(expression_at(frame).text) if frame else None
        name = memory.name or (
            uploaded[1] if uploaded else "pinned tensor" if memory.pinned else "host tensor"
        )
        about = name, _shape(tensor, nbytes), dtype_name(tensor.dtype)
        memory.id = self.newest = self.feed.buffer(*about, "cpu", memory.pinned, memory.role, nbytes, origin)
        memory.nbytes = nbytes
        self._buffers.add(memory.id)

    # Work

    def kernel(
        self,
        name: str,
        reads: Sequence[Region],
        writes: Sequence[Region],
        flops: int = 0,
        dtype: str = "float32",
        blocking: bool = False,
    ) -> None:
        stream, traffic = stream_number(), sum([each[3] for each in (*reads, *writes)])
        self.clock.launch("compute", self.card.kernel_seconds(flops, traffic, dtype), stream)
        if self._is_heard():
            with _scope():
                name = self._blamed(name) if blocking else name
                self.feed.kernel(name, reads, writes, stream, flops, blocking, dtype=dtype)
        if blocking:
            self._wait_for_stream()

    def cross(self, source: torch.Tensor, target: torch.Tensor, cause: str, blocking: bool) -> None:
        """A copy between host and device. What crosses has the type and size of the device's end or the target."""
        is_upload = not ((memory := memory_of(source)) and memory.on_device)
        ends = self.region_of(source), self.region_of(target)
        host = memory_of(source if is_upload else target)
        assert host is not None
        self.copy((*ends[0][:3], ends[1][3]), ends[1], is_upload, host.pinned, cause, blocking)
        if not (is_upload or blocking) and host.pinned:
            host.download = self.clock.point(stream_number())

    def fetch(self, tensor: torch.Tensor, cause: str) -> None:
        """Bring a device tensor's values into Python."""
        source = self.region_of(tensor)
        if source[3] > _SMALL_VALUES:
            self.pass_through(source, False, cause)
            return
        if not self._number:
            self._number = self.feed.buffer("", (_SMALL_VALUES,), "uint8", "cpu", True, origin="outside")
            self._buffers.add(self._number)
        self.copy(source, (self._number, 0, source[3], source[3]), False, True, cause, True)

    def pass_through(self, there: Region, is_upload: bool, cause: str, blocking: bool = True) -> None:
        """A copy whose host end is no tensor, and lasts no longer than the copy."""
        nbytes = there[3]
        here = (
            self.feed.buffer("", (nbytes,), "uint8", "cpu", not blocking, origin="outside"),
            0,
            nbytes,
            nbytes,
        )
        try:
            self.copy(
                *((here, there) if is_upload else (there, here)), is_upload, not blocking, cause, blocking
            )
        finally:
            self.feed.free(here[0])

    def copy(
        self, source: Region, target: Region, is_upload: bool, pinned: bool, cause: str, blocking: bool
    ) -> None:
        nbytes, stream = target[3], stream_number()
        if not nbytes:
            return
        self.has_downloaded |= not is_upload
        self.clock.launch("h2d" if is_upload else "d2h", self.card.copy_seconds(nbytes, pinned), stream)
        if self._is_heard():
            with _scope():
                self.feed.copy(source, target, stream, blocking, self._blamed(cause))
        if blocking:
            self._wait_for_stream()
        elif not pinned and (nbytes > SMALL_UPLOAD or not is_upload):
            self.clock.wait_for(self.clock.point(stream))

    def copy_within(self, source: Region, target: Region, cause: str) -> None:
        self.clock.launch("compute", self.card.kernel_seconds(0, 2 * target[3], "float32"), stream_number())
        if self._is_heard():
            with _scope():
                self.feed.copy(source, target, stream_number(), False, cause)

    def host_code(self, reads: Sequence[torch.Tensor], writes: Sequence[torch.Tensor] = ()) -> None:
        """The host uses these tensors. Only a copy with page-locked memory can still be under way."""
        regions: tuple[list[Region], list[Region]] = [], []
        for tensors, found in zip((reads, writes), regions, strict=True):
            for tensor in tensors:
                if (memory := memory_of(tensor)) and memory.pinned and memory.id:
                    found.append(region(tensor, memory))
                    download, memory.download = memory.download, None
                    if download and not self.clock.is_awaited(download):
                        warnings.warn(EARLY_READ, RuntimeWarning, stacklevel=context.own_frame()[1])
        if any(regions):
            self.feed.host_code(*regions)

    def synchronize(
        self, point: Point | None = None, stream: int | None = None, mark: int | None = None
    ) -> None:
        """The host waits for a stream or an event, which is at that point, or else for the whole device."""
        if point:
            self.clock.wait_for(point)
        else:
            self.clock.wait_for_all()
        if self._is_heard():
            with _scope():
                self.feed.synchronize(stream, mark)

    def _wait_for_stream(self) -> None:
        self.clock.wait_for(self.clock.point(stream_number()))
        self.report_wait()

    def report_wait(self) -> None:
        """What ``torch.cuda.set_sync_debug_mode`` asks for."""
        if self.sync_debug_mode == 2:
            raise RuntimeError("called a synchronizing CUDA operation")
        if self.sync_debug_mode:
            warnings.warn("called a synchronizing CUDA operation", stacklevel=context.own_frame()[1])

    def _is_heard(self) -> bool:
        if self.feed.listening():
            for sentence in self.notes:  # They hold for a recording that began later, too.
                self.feed.note(sentence)
            return True
        if threading.get_ident() != self._thread:
            self.note("Other threads used the card too. A recording holds only the work of its own thread.")
        return False

    def _blamed(self, cause: str) -> str:
        """An event names the user's line. If a library made the call, its cause says where: "item in Tuner.log"."""
        code = context.own_frame()[0].f_code
        if not code.co_filename.startswith(self.libraries):
            return cause
        return f"{cause} in {code.co_qualname.partition('.<')[0]}"
