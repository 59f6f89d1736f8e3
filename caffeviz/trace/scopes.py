"""``scope``: the layer that events belong to. It also times a layer's array code on the host, as a whole."""

from __future__ import annotations

import sys
from time import perf_counter

from caffeviz.trace.events import Kernel, Site
from caffeviz.trace.hooks import Scope, emit, heard, this_thread
from caffeviz.trace.registry import MemoryIdentity, shared_operand


class HostStretch:
    """A layer's work from its first host access until it turns to the device or ends.

    Memories that it asked for and gave to no math call were for array code, which makes it a Kernel.
    """

    def __init__(self, site: Site) -> None:
        self.site = site
        self.start = perf_counter()  # Moved on by the time that other events account for.
        self.asked: dict[MemoryIdentity, bool] = {}  # Whether to write.

    def account_for(self, start: float, identities: list[MemoryIdentity]) -> None:
        self.start += perf_counter() - start
        for identity in identities:
            self.asked.pop(identity, None)

    def end(self) -> None:
        operands = []
        for identity, writes in self.asked.items():
            (allocation, start), label, memory = identity.places["cpu"], identity.label, identity.memory()
            if memory is not None:
                nbytes = label.nbytes
                where = (allocation.id, start, start + nbytes, label, identity.id, memory.head)
                operands.append(shared_operand("", "cpu", nbytes, not writes, writes, *where))
        if operands and heard():
            operands.sort(key=lambda operand: operand.writes)
            last, seconds = operands[-1], max(0.0, perf_counter() - self.start)
            work = (self.start, self.site, last.label, last.memory, seconds, 0, True, tuple(operands))
            emit(Kernel(*work, "array code", "cpu", last.label.dtype, 0))


def end_host_stretch(scope: Scope) -> None:
    stretch, scope.stretch = scope.stretch, None
    if stretch:
        stretch.end()


class scope:
    """Mark this thread's events with a layer and a pass: ``with scope("conv1", "forward"): ...``."""

    __slots__ = ("_names", "_outer")

    def __init__(self, layer: str, pass_name: str = "") -> None:
        self._names = (str(layer), str(pass_name))

    def __enter__(self) -> None:
        self._outer = this_thread.scope
        this_thread.scope = Scope(self._names, sys._getframe(1))

    def __exit__(self, *_: object) -> None:
        inner, this_thread.scope = this_thread.scope, self._outer
        end_host_stretch(inner)
