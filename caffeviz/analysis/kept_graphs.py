"""A running sum that keeps each step's autograd graph. That is the host's memory, so no buffer shows it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

from caffeviz.analysis.hits import Hit, label_of
from caffeviz.trace.events import Kernel
from caffeviz.trace.words import word

if TYPE_CHECKING:
    from caffeviz.trace.trace import Trace

KEEPS_GRAPH = (
    "add_with_graph"  # A client's name for an addition to a sum whose graph is from an earlier step.
)


def kept_graph_hits(trace: Trace) -> Iterator[Hit]:
    additions: dict[tuple[str, int], list[tuple[int, Kernel]]] = defaultdict(list)
    for index, event in enumerate(trace.events):
        if type(event) is Kernel and event.name == KEEPS_GRAPH:
            additions[event.site[:2]].append((index, event))
    for found in additions.values():
        if len(found) > 1:
            index, kernel = found[0]
            problem, fix = (
                word(trace, kernel.operands, f"{part}.kept_graph") for part in ("subject", "advice")
            )
            total = kernel.operands[-1]
            yield Hit("growing_memory", index, label_of(trace, total), total.nbytes, problem, fix)
