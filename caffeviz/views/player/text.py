"""The player as text: the same on every run and device."""

from collections.abc import Iterator

from caffeviz.text import counted, format_bytes
from caffeviz.trace.events import SyncedHead
from caffeviz.trace.trace import HOW_TO_RECORD
from caffeviz.views.player.story import Story
from caffeviz.views.player.wording import WAYS

MAX_STEPS = 20
MAX_FINDINGS = 8


def copies_text(count: int, nbytes: int) -> str:
    return counted(count, "copy", "copies") + f" ({format_bytes(nbytes)})" * bool(count)


def headline(story: Story) -> str:
    copies, copied = story.totals.copies.total(), story.totals.copied.total()
    return f"{counted(story.last, 'step')}, {copies_text(copies, copied)}"


def difference(before: Story, after: Story) -> str:
    """What changed in the traffic between host and device."""
    old, new = (copies_text(story.totals.transfers, story.totals.transferred) for story in (before, after))
    return f"{old} between host and device before, {new} after"


def listed_steps(story: Story, most: int, around: int = 0) -> range:
    """The steps that a list with room for so many shows."""
    first = max(1, min(around - most // 2, story.last - most + 1))
    return range(first, min(first + most, story.last + 1))


def left_out(story: Story, steps: range) -> str:
    return f"Steps {steps[0]:,} to {steps[-1]:,} of {story.last:,} are listed." * (
        0 < len(steps) < story.last
    )


def remarks(story: Story) -> list[str]:
    """The findings, and what the trace lacks."""
    more = len(story.findings) - MAX_FINDINGS
    lines = list(map(repr, story.findings[:MAX_FINDINGS]))
    return lines + [f"... and {counted(more, 'more finding')}."] * (more > 0) + story.notes


def _rows(story: Story, steps: range, predict: bool) -> Iterator[list[str]]:
    for step in steps:
        move, (_, line, _, layer, pass_name) = story.move(step), story.site(step)
        row = [f"{step}.", f"line {line}", f"{layer} {pass_name}".strip(), move.title]
        heads = [str(SyncedHead(head)) for head in dict.fromkeys((move.old, move.new)) if head >= 0]
        copy = f"copies {format_bytes(move.nbytes)} {WAYS[move.way]}" if move.way else "no copy" * bool(heads)
        yield row if predict else [*row, " → ".join(heads), copy]


def describe(story: Story, title: str, predict: bool, around: int = 0) -> str:
    """With ``predict``, nothing that would give an answer away."""
    if not story.last and not story.names:
        return "\n".join(
            [f"{title}: empty trace. {HOW_TO_RECORD}" if not story.notes else title, *story.notes]
        )
    if not story.last:
        return f"{title}: no steps yet on {', '.join(story.names)}"
    steps = listed_steps(story, MAX_STEPS, around)
    rows = list(_rows(story, steps, predict))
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
    head = f"{counted(story.last, 'step')} to predict" if predict else headline(story)
    lines = [f"{title}: {head}", *lines, left_out(story, steps), *([] if predict else remarks(story))]
    return "\n".join(line.rstrip() for line in lines if line)
