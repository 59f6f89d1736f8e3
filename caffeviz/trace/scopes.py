"""``scope``: the layer that events belong to. It also times a layer's array code on the host, as a whole."""

from __future__ import annotations

from time import perf_counter

from caffeviz.trace.events import Kernel, Site, Work
from caffeviz.trace.hooks import Scope, emit, heard, this_thread
from caffeviz.trace.operands import Facts, operands_from, role
from caffeviz.trace.registry import MemoryIdentity

_READ, _WRITTEN = role("", "cpu", True, False), role("", "cpu", False, True)


class HostStretch:
    """A layer's work from its first host access until it turns to the device or ends.

    What it asked for and no math call explains was for array code, which makes it a Kernel.
    """

    def __init__(self, site: Site) -> None:
        self.site = site
        self.start = perf_counter()  # Moved on by the time that other events account for.
        self.asked: dict[tuple[int, bool], MemoryIdentity] = {}  # By its number, and whether to write.

    def account_for(self, work: Work) -> None:
        """A math call explains the reading of what it uses, and the writing of what it writes."""
        self.start += perf_counter() - work.time
        for operand in work.operands:
            self.asked.pop((operand.memory, False), None)
            if operand.writes:
                self.asked.pop((operand.memory, True), None)

    def end(self) -> None:
        seconds = max(0.0, perf_counter() - self.start)
        read: list[Facts] = []
        written: list[Facts] = []
        for (key, writes), identity in self.asked.items():
            if memory := identity.memory():
                (allocation, start), label = identity.places["cpu"], identity.label
                span = allocation.id, start, start + (nbytes := label.nbytes), nbytes
                facts, use = (written, _WRITTEN) if writes else (read, _READ)
                facts.append((use, span, label, key, memory._head))
        if (read or written) and heard():
            operands, label, last = operands_from(*read, *written)
            work = (self.start, self.site, label, last, seconds, 0, True, operands)
            emit(Kernel(*work, "array code", "cpu", label.dtype, 0))


def end_host_stretch(scope: Scope) -> None:
    stretch, scope.stretch = scope.stretch, None
    if stretch:
        stretch.end()


class scope:
    """Mark this thread's events with a layer and a pass: ``with scope("conv1", "forward"): ...``."""

    __slots__ = ("_names", "_outer")
    _sealed = False

    def __init__(self, layer: str, pass_name: str = "") -> None:
        self._names = (str(layer), str(pass_name))

    def __enter__(self) -> None:
        self._outer = this_thread.scope
        this_thread.scope = Scope(self._names, self._sealed)

    def __exit__(self, *_: object) -> None:
        inner, this_thread.scope = this_thread.scope, self._outer
        end_host_stretch(inner)


class sealed_scope(scope):
    """A scope in which only caffeviz's own code runs, which spares each event the search for the user's line."""

    __slots__ = ()
    _sealed = True
