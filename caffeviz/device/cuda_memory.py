"""Keeping CuPy's memory from being reused while a stream still has work queued on it.

CuPy's pool hands a freed block out again at once, to the stream that first asked for it: its *home*. That is
safe for work on the home stream, which runs in order. So a block that another stream uses is held until that
work is done. What is held is the memory and never the array, whose end is an event that must not depend on
how fast the card is.
"""

from __future__ import annotations

import collections
import contextlib
import threading
from typing import Any

import cupy
import numpy as np

from caffeviz.reporting.effects import arrays_in
from caffeviz.util.arrays import root_of


class HeldMemory:
    """From its making on, CuPy's allocations note their home. Older ones count as the default stream's."""

    def __init__(self) -> None:
        # For each stream, oldest first: an event, and the blocks that are in use until it is reached.
        self._held: dict[int, collections.deque[tuple[Any, list[Any]]]] = {}
        self._lock = threading.RLock()
        self._allocator = cupy.cuda.get_allocator()
        cupy.cuda.set_allocator(self._allocate)
        # It is given no work. So its blocks are held at every use, and are idle when they are handed out.
        self.idle_stream = cupy.cuda.Stream(non_blocking=True)

    def _allocate(self, nbytes: int) -> Any:
        self.release_finished()
        try:
            pointer = self._allocator(nbytes)
        except MemoryError:  # The host may be far ahead of the card.
            cupy.cuda.runtime.deviceSynchronize()
            self.release_finished()
            pointer = self._allocator(nbytes)
        with contextlib.suppress(AttributeError):  # Only a pool's blocks take a note.
            pointer.mem.home = cupy.cuda.get_current_stream().ptr
        return pointer

    def hold(self, arrays: object) -> None:
        """Keep the memory of raw and host arrays until the current stream has done the work queued so far."""
        stream, blocks = cupy.cuda.get_current_stream(), []
        for array in arrays_in(arrays):
            if isinstance(array, np.ndarray):
                if isinstance(owner := root_of(array).base, cupy.cuda.PinnedMemoryPointer):
                    blocks.append(owner)
            elif getattr(array.data.mem, "home", 0) != stream.ptr:
                blocks.append(array.data.mem)
        if blocks:
            self.release_finished()
            with self._lock:
                self._held.setdefault(stream.ptr, collections.deque()).append((stream.record(), blocks))

    def release_finished(self) -> None:
        with self._lock:
            for stream, queue in list(self._held.items()):
                while queue and queue[0][0].done:
                    queue.popleft()
                if not queue:
                    self._held.pop(stream, None)
