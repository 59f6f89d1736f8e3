"""The player as text: the same on every run and device."""

from collections.abc import Iterator

from caffeviz.head import SyncedHead
from caffeviz.trace.trace import HOW_TO_RECORD
from caffeviz.util.text import counted, format_bytes
from caffeviz.views.player.steps import Operation, Steps
from caffeviz.views.player.wording import WAYS

MAX_STEPS = 20
MAX_FINDINGS = 8
_WITHIN = (("d2d", "device"), ("h2h", "host"))


def copies_text(count: int, nbytes: int) -> str:
    return f"{counted(count, 'copy', 'copies')} ({format_bytes(nbytes)})" if count else "0 copies"


def headline(steps: Steps) -> str:
    """Copies within a side are counted apart from those that cross."""
    totals = steps.totals
    count = f"{counted(steps.last, 'step')} of a cut trace" if steps.cut else counted(steps.last, "step")
    line = f"{count}, {copies_text(totals.transfers, totals.transferred)}"
    within = [f"{totals.copies[way]:,} within the {place}" for way, place in _WITHIN if totals.copies[way]]
    return f"{line} between host and device, {', '.join(within)}" if within else line


def totals_text(steps: Steps) -> str:
    """What a comparison says of each trace."""
    copies, calls = steps.totals.copies, counted(steps.totals.events["call"], "math call")
    return f"{copies['h2d']:,} to device, {copies['d2h']:,} to host, {calls}, {counted(len(steps.findings), 'finding')}"


def verdict(operation: Operation) -> str:
    return f"copies {format_bytes(operation.nbytes)} {WAYS[operation.way]}" if operation.way else "no copy"


def difference(before: Steps, after: Steps) -> str:
    """What changed in the traffic between host and device."""
    old, new = (copies_text(steps.totals.transfers, steps.totals.transferred) for steps in (before, after))
    return f"{old} between host and device before, {new} after"


def listed_steps(steps: Steps, most: int, around: int = 0) -> range:
    """The steps that a list with room for so many shows."""
    first = max(1, min(around - most // 2, steps.last - most + 1))
    return range(first, min(first + most, steps.last + 1))


def remarks(steps: Steps) -> list[str]:
    """The findings, and what the trace lacks."""
    more = len(steps.findings) - MAX_FINDINGS
    lines = list(map(repr, steps.findings[:MAX_FINDINGS]))
    if more > 0:
        lines.append(f"... and {counted(more, 'more finding')}.")
    return lines + steps.notes


def _rows(steps: Steps, listed: range, predict: bool) -> Iterator[list[str]]:
    for step in listed:
        operation, (_, line, _, layer, pass_name) = steps.operation(step), steps.site(step)
        row = [f"{step}.", f"line {line}", f"{layer} {pass_name}".strip(), operation.title]
        heads = [str(SyncedHead(head)) for head in dict.fromkeys((operation.old, operation.new)) if head >= 0]
        copy = verdict(operation) if operation.way or heads else ""
        yield row if predict else [*row, " → ".join(heads), copy]


def describe(steps: Steps, title: str, predict: bool, around: int = 0) -> str:
    """With ``predict``, nothing that would give an answer away."""
    if not steps.last and not steps.names:
        return "\n".join(
            [f"{title}: empty trace. {HOW_TO_RECORD}" if not steps.notes else title, *steps.notes]
        )
    if not steps.last:
        return f"{title}: no steps yet on {', '.join(steps.names)}"
    listed = listed_steps(steps, MAX_STEPS, around)
    rows = list(_rows(steps, listed, predict))
    # A long call may run into the next column, which it leaves empty.
    widths = [
        max((len(row[column]) for row in rows if any(row[column + 1 : column + 2 + (column < 3)])), default=0)
        for column in range(len(rows[0]))
    ]
    widths[0] = len(rows[-1][0])
    lines = [
        "  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True) if cell or width)
        for row in rows
    ]
    head = f"{counted(steps.last, 'step')} to predict" if predict else headline(steps)
    if len(listed) < steps.last:
        lines.append(f"Steps {listed[0]:,} to {listed[-1]:,} of {steps.last:,} are listed.")
    lines = [f"{title}: {head}", *lines, *([] if predict else remarks(steps))]
    return "\n".join(line.rstrip() for line in lines)
