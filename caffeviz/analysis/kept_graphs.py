"""A loss that is kept with each round's autograd graph. That is the host's memory, so no buffer shows it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

from caffeviz.analysis.hits import Hit, label_of
from caffeviz.trace.events import Kernel
from caffeviz.trace.words import word

if TYPE_CHECKING:
    from caffeviz.trace.trace import Trace

# A client ends a kernel's name with this if its line's results from earlier rounds still have their graphs.
KEEPS_GRAPH = "_with_graph"


def _levels_off(trace: Trace, last: int, kernel: Kernel) -> bool:
    """Whether most of the kernel's runs came after the last one that added a graph, as when a queue is full."""
    name = kernel.name.removesuffix(KEEPS_GRAPH)
    runs = [
        index
        for index, event in enumerate(trace.events)
        if type(event) is Kernel and event.site == kernel.site and event.name.startswith(name)
    ]
    return last < runs[len(runs) // 2]


def kept_graph_hits(trace: Trace) -> Iterator[Hit]:
    """A sum keeps the graphs of its terms. So of the lines that feed one another, only the last is blamed."""
    lines: dict[tuple[str, int], list[tuple[int, Kernel]]] = defaultdict(list)
    makers: dict[int, tuple[str, int]] = {}  # By buffer.
    feeding = set()
    for index, event in enumerate(trace.events):
        if type(event) is Kernel and event.name.endswith(KEEPS_GRAPH):
            line = event.site[:2]
            lines[line].append((index, event))
            # What a line reads from one that comes later in the loop, as a sum may, is from an earlier round.
            sources = {makers.get(each.buffer, line) for each in event.operands if each.reads}
            feeding |= {source for source in sources if lines[source][0][0] < lines[line][0][0]}
            makers |= {each.buffer: line for each in event.operands if each.writes}
    for line, found in lines.items():
        index, kernel = found[0]
        if line not in feeding and not _levels_off(trace, *found[-1]):
            problem, fix = (
                word(trace, kernel.operands, f"{part}.kept_graph") for part in ("subject", "advice")
            )
            number = kernel.operands[-1]
            yield Hit("growing_memory", index, label_of(trace, number), number.nbytes, problem, fix)
