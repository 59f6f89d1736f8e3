"""What the memories hold at each step: how many bytes, and which values."""

from itertools import takewhile

import numpy as np

from caffeviz.trace.trace import Trace
from caffeviz.views.player.rows import Rows
from caffeviz.views.player.steps import MAX_VALUES, Changes, Numbered, Steps


def held_bytes(trace: Trace, rows: Rows, gains: list[int], count: int) -> np.ndarray:
    """The bytes that are held, by side and step. ``gains`` is side, step, bytes, side, ..."""
    changes = np.zeros((2, count + 1), np.int64)  # A cut trace may end in the middle of a step.
    for buffer in trace.buffers.values():
        if buffer.origin == "older" and (not buffer.memory or buffer.memory in rows.numbers):
            changes[int(buffer.side == "gpu"), 0] += buffer.nbytes
    side, step, gain = np.array(gains, np.int64).reshape(-1, 3).T
    np.add.at(changes, (side, step), gain)
    return changes[:, :-1].cumsum(1)


def _same_line_may_write(steps: Steps, changed: list[tuple[int, ...]], key: int, step: int) -> bool:
    """In ``y.mutable_cpu_data()[...] += x.cpu_data()`` the write to y follows the step of x."""
    line = steps.site(step)[:2]
    earlier = takewhile(lambda each: steps.site(each)[:2] == line, range(step, max(0, step - 6), -1))
    return any(key in changed[each] for each in earlier)


def place_values(trace: Trace, rows: Rows, steps: Steps, changed: list[tuple[int, ...]]) -> None:
    """Give each snapshot its step. ``changed`` has the keys of ``content_of`` that each step may change.

    A change that the step before it cannot have made was written in between, and shows at the next.
    """
    contents: Numbered[bytes] = Numbered()
    found_at = steps.of_events([snapshot.after - 1 for snapshot in trace.snapshots]).tolist()
    # The recording looks only when a memory is next used, which steps on plain arrays do not do.
    uses = np.array([bool(each.touches) for each in steps.operations])[steps.operation_of]
    latest = np.maximum.accumulate(uses * np.arange(len(uses))).tolist()
    seen, last = set(), steps.last
    for (_, memory_id, side, content), step in zip(trace.snapshots, found_at, strict=True):
        memory = rows.numbers.get(memory_id)
        if memory is None:
            continue
        key = 2 * memory + (side == "gpu")
        first = trace.memories[memory_id]
        if key not in seen and getattr(first, side) != "absent" and not (side == "gpu" and first.in_flight):
            step = 0
        elif key in changed[latest[step]] or _same_line_may_write(steps, changed, key, latest[step]):
            step = latest[step]
        else:
            step = min(step + 1, last)
        seen.add(key)
        shown = content[: MAX_VALUES * rows.item_sizes.get(memory, 8)]
        steps.content_of.changes += (key, step, contents[shown])
    steps.contents = list(contents)
    if trace.snapshots_end is not None:
        steps.values_end = int(steps.of_events(trace.snapshots_end - 1))


def place_pushed_values(steps: Steps, pushes: list[tuple[int, int]]) -> None:
    """A push may land unseen, with work on other memory. Until it is next seen, it holds what was pushed."""
    seen = Changes()
    seen.changes = steps.content_of.changes.copy()
    for memory, step in pushes:
        if (pushed := seen.get(2 * memory, step)) is not None:
            steps.content_of.changes += (2 * memory + 1, step, pushed)
