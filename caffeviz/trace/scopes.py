"""``scope``: the layer that events belong to. It also times a layer's array code on the host, as a whole."""

from __future__ import annotations

import threading
from time import perf_counter

from caffeviz.trace.events import Kernel, Operand, Site, Work
from caffeviz.trace.hooks import emit, heard, this_thread
from caffeviz.trace.registry import MemoryIdentity


class HostStretch(threading.local):
    """A layer's work from its first host access until it turns to the device or ends.

    Memories that it asked for and gave to no math call were for array code, which makes it a Kernel.
    """

    def __init__(self) -> None:
        self.site: Site | None = None
        self.start = 0.0  # Moved on by the time that other events account for.
        self.asked: dict[MemoryIdentity, bool] = {}  # Whether to write.

    def access(self, identity: MemoryIdentity, writes: bool, site: Site) -> None:
        if self.site is None:
            self.site, self.start, self.asked = site, perf_counter(), {}
        self.asked[identity] = writes or self.asked.get(identity, False)

    def account_for(self, work: Work, identities: list[MemoryIdentity]) -> None:
        self.start += perf_counter() - work.time
        for identity in identities:
            self.asked.pop(identity, None)

    def end(self) -> None:
        site, asked, self.site, self.asked = self.site, self.asked, None, {}
        operands = []
        for identity, writes in sorted(asked.items(), key=lambda item: item[1]):
            (allocation, start), label = identity.places["cpu"], identity.label
            if (memory := identity.memory()) is not None:
                where = (allocation.id, start, start + label.nbytes, label, identity.id, memory.head)
                operands.append(Operand("", "cpu", label.nbytes, not writes, writes, *where))
        if site and operands and heard():
            last, seconds = operands[-1], max(0.0, perf_counter() - self.start)
            work = (self.start, site, last.label, last.memory, seconds, 0, True, tuple(operands))
            emit(Kernel(*work, "array code", "cpu", last.label.dtype, 0))


host_stretch = HostStretch()


class scope:
    """Mark this thread's events with a layer and a pass: ``with scope("conv1", "forward"): ...``."""

    __slots__ = ("_inner", "_outer")

    def __init__(self, layer: str, pass_name: str = "") -> None:
        self._inner = (str(layer), str(pass_name))

    def __enter__(self) -> None:
        self._outer = this_thread.scope
        this_thread.scope = self._inner

    def __exit__(self, *_: object) -> None:
        this_thread.scope = self._outer
        if host_stretch.site:
            host_stretch.end()
