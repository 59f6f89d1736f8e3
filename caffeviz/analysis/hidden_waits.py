"""Waits that the code does not show, in a framework whose tensors cross by themselves: ``if x``, ``x[mask]``.

What such a wait costs a real program is the host's work that it keeps from overlapping, and a trace of such a
framework holds none of that. So one that comes in every step is a finding whatever its modelled price.
"""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

from caffeviz.analysis.hits import LOOP_ROUNDS, Hit, label_of
from caffeviz.trace.events import Copy, Event, Kernel, Work
from caffeviz.trace.words import word

if TYPE_CHECKING:
    from caffeviz.trace.trace import Trace

# With these calls, the code says that values cross.
_OPEN_COPIES = ("to", "cuda", "cpu", "copy", "type", "type_as", "save", "load")
# The backward pass repeats these waits of the forward one, and the fix for that removes both.
_INDEXING = ("host_indices", "index", "index_put", "index_put_", "_index_put_impl_")
_MOST_IN_A_LINE = 4
_MOST_GAPS = 15  # So many rounds are looked at, which keeps the search linear.


def has_hidden_waits(trace: Trace, work: Work) -> bool:
    """Whether the framework that did this work gives advice on them."""
    return bool(work.operands) and bool(word(trace, work.operands, "advice.hidden_wait"))


def _cause(work: Work) -> str:
    """The call, and perhaps the library function that made it: "item in Tuner.log"."""
    return work.cause if type(work) is Copy else getattr(work, "name", "")


def _is_one_step(events: list[Event], wait: Work) -> bool:
    """Whether at most one round of a loop lies between two waits. One that logs now and then has several."""
    kernels = [event for event in events if type(event) is Kernel and event.site[:2] != wait.site[:2]]
    steps = [event for event in events if type(event) is Kernel and event.pass_name]
    if wait.pass_name == "optimizer":  # The rest of the step that it is part of does not count.
        steps = list(itertools.dropwhile(lambda each: each.pass_name == "optimizer", steps)) or steps
    updates = Counter(
        layer
        for layer, _ in itertools.groupby(each.layer * (each.pass_name == "optimizer") for each in steps)
    )
    del updates[""]
    repeats = updates.values() or Counter((kernel.site, kernel.name) for kernel in kernels).values()
    return min(repeats, default=1) == 1


def _is_one_go(events: list[Event], waits: int) -> bool:
    """Whether these few waits may all come from one run of their line, as in print(a.item(), b.item(), c.item())."""
    return waits <= _MOST_IN_A_LINE and len({event.site[:2] + event.site[3:] for event in events}) == 1


def hidden_wait_hits(trace: Trace) -> Iterator[Hit]:
    waits: dict[tuple[tuple[str, int], str], list[tuple[int, Work]]] = defaultdict(list)
    for index, event in enumerate(trace.events):
        if isinstance(event, Work) and event.blocking and has_hidden_waits(trace, event):
            cause = _cause(event)
            if not (event.pass_name == "backward" and cause.partition(" in ")[0] in _INDEXING):
                waits[event.site[:2], cause].append((index, event))
    if not waits:
        return
    in_passes = [0, *itertools.accumulate(type(e) is Kernel and bool(e.pass_name) for e in trace.events)]
    for (line, cause), found in waits.items():
        call, _, library = cause.partition(" in ")
        spans = [(first + 1, second) for (first, _), (second, _) in itertools.pairwise(found)]
        if call in _OPEN_COPIES:  # With no work between them they are one move, such as a model's.
            spans = [
                span for span in spans if any(type(each) is Kernel for each in trace.events[slice(*span)])
            ]
        if len(spans) < LOOP_ROUNDS - 1 or _is_one_go(trace.events[found[0][0] : found[-1][0]], len(found)):
            continue
        # Two reads that log one step have no round between them, and say nothing of how often that is.
        spans = [(start, end) for start, end in spans if in_passes[end] > in_passes[start]] or spans
        gaps = [trace.events[start:end] for start, end in spans[:: -(-len(spans) // _MOST_GAPS)]]
        work = found[-1][1]
        in_every_step = 2 * sum(_is_one_step(gap, work) for gap in gaps) > len(gaps)
        key, problem = _wording(trace, work, call, library)
        problem += " in every round" if in_every_step else " again and again"
        fix = word(trace, work.operands, f"advice.hidden_wait.{key}")
        is_download = type(work) is Copy and work.direction == "d2h"
        is_hidden = call not in _OPEN_COPIES or (bool(library) and is_download and call != "save")
        is_sure = in_every_step and (is_hidden or key == "pinned_upload")
        for index, each in found:
            label, nbytes = label_of(trace, each.operands[0]), each.nbytes if type(each) is Copy else 4
            yield Hit(
                "sync_in_loop", index, label, nbytes, problem, fix, (index,), (line, cause), is_sure=is_sure
            )


def _wording(trace: Trace, work: Work, call: str, library: str) -> tuple[str, str]:
    """The key of the advice, and the problem."""
    key = call
    if call in _OPEN_COPIES and type(work) is Copy:
        key = "download" if work.direction == "d2h" else "pinned_upload" if work.pinned else "upload"
    what = word(trace, work.operands, f"subject.hidden_wait.{key}", f"{call}()")
    if library:
        return f"library.{library}.{call}", f"{what} makes the host wait for the device inside {library}"
    return key, f"{what} makes the host wait for the device"
