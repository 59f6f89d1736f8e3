"""A recording of PyTorch code on one screen."""

from __future__ import annotations

import sys
import textwrap
from collections import Counter
from typing import TYPE_CHECKING

from caffeviz.torch.words import RAN_OUT
from caffeviz.util.text import Text, clip, counted, duration, format_bytes, table

if TYPE_CHECKING:
    from caffeviz.torch.device import Device
    from caffeviz.trace import Trace

_MOST_WAITS, _WIDTH = 5, 110
_ROLES = {
    "parameter": "parameters",
    "gradient": "gradients",
    "optimizer": "optimiser state",
    "activation": "activations",
    "other": "inputs and temporaries",
}
_CLOCKS = (
    "The host's own work, such as loading data, is not modelled. "
    "A time from time.time() is this computer's, not the card's."
)


def _share(part: int, whole: int) -> str:
    return "<1%" if 200 * part <= whole else f"{part / whole:.0%}"


def _memory(trace: Trace, device: Device) -> list[str]:
    peak, allocator = trace.peak(), device.collect()
    if not peak.nbytes:
        return ["Memory: nothing is held on the device."]
    of = (
        f" of {format_bytes(device.capacity)} ({_share(peak.nbytes, device.capacity)})"
        if device.card.capacity
        else ""
    )
    reserved = format_bytes(allocator.total("reserved_bytes").peak)
    lines = [f"Memory: peak {format_bytes(peak.nbytes)}{of}; the allocator reserved up to {reserved}"]
    if RAN_OUT in trace.notes:
        lines[0] = f"Memory: it ran out. Until then, the peak was {format_bytes(peak.nbytes)}{of}"
    if peak.event is not None:
        lines.append(clip(f"  reached at {peak.origin}", _WIDTH))
    by_role: Counter[str] = Counter()
    for each in peak.held:
        by_role[each.role] += each.nbytes
    rows = [(_ROLES[role], format_bytes(n), _share(n, peak.nbytes)) for role, n in by_role.most_common()]
    return lines + table(rows)


def _time(trace: Trace, device: Device) -> list[str]:
    timeline = trace.timeline(device.card)
    lines = [
        f"Time: {duration(timeline.seconds)}, {timeline.provenance}. The device is busy for "
        f"{timeline.share(timeline.busy())} of it, and the host waits for {timeline.share(timeline.waited)}"
    ]
    waits = timeline.waits_by_line()
    rows = [
        (
            duration(row.seconds),
            counted(len(row.waits), "wait"),
            clip(row.cause, 40),
            str(row.origin),
        )
        for row in waits[:_MOST_WAITS]
    ]
    lines += [clip(line, _WIDTH) for line in table(rows, left=(2, 3))]
    if len(waits) > _MOST_WAITS:
        lines.append(f"  and {counted(len(waits) - _MOST_WAITS, 'more place')}")
    return lines


def summary(trace: Trace, device: Device) -> Text:
    totals = trace.totals
    counts = counted(totals.events["kernel"], "kernel"), counted(totals.transfers, "copy", "copies")
    lines = [f"PyTorch on a simulated {device.feed.card}: {counts[0]}, {counts[1]} between host and device"]
    notes = [note for note in dict.fromkeys([*trace.notes, *device.notes, _CLOCKS]) if note != RAN_OUT]
    if "transformers.modeling_utils" in sys.modules:
        notes.insert(-1, "Transformers ran without the custom kernels that it may download for a real card.")
    if trace.cut:
        notes.insert(0, f"Memory and time are those of the first {len(trace.events):,} events.")
    lines += _memory(trace, device) + _time(trace, device)
    return Text("\n".join(lines + [textwrap.fill(note, _WIDTH) for note in notes]))
