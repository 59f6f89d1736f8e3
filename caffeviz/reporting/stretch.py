"""A layer's array code on the host, which is timed and reported as a whole."""

from __future__ import annotations

from time import perf_counter

from caffeviz.reporting.operands import Facts, argument, operands_from
from caffeviz.reporting.registry import MemoryIdentity
from caffeviz.trace.events import Kernel, Site, Work
from caffeviz.trace.hooks import emit, heard

_READ, _WRITTEN = argument("", "cpu", True, False), argument("", "cpu", False, True)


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
                extent = start, start + (nbytes := label.nbytes), nbytes
                facts, use = (written, _WRITTEN) if writes else (read, _READ)
                facts.append((use, allocation.id, extent, label, key, memory._head))
        if (read or written) and heard():
            operands, label, last = operands_from(*read, *written)
            work = (self.start, self.site, label, last, seconds, 0, True, operands)
            emit(Kernel(*work, "array code", "cpu", label.dtype, 0))
