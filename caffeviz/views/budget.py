"""The bound on what all views hold together. Jupyter keeps every widget until it is closed."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from caffeviz.views.base import View

MOST_BYTES = 64_000_000  # Of all views but the large ones.
LARGE = 16_000_000  # A view that holds more, as of a whole model, is large;
MOST_LARGE = 3  # and so many of those stay open.
_SMALL = 250_000  # Closing a view that holds less gains little, so these go last.
_SPARED = 3  # The newest views stay as they are.

_held: dict["View", int] = {}  # The bytes of each open view, the oldest first.


def count(view: "View", least: int = 0) -> None:
    """Note what a view holds now, or ``least`` if that is more.

    Past the bound, old views give up their copies, and then are closed.
    """
    _held.pop(view, None)
    _held[view] = max(least, view.held_bytes())
    if _held[view] > LARGE:
        for old in [each for each, size in _held.items() if size > LARGE][:-MOST_LARGE]:
            old.close()
        return
    others = [each for each, size in _held.items() if size <= LARGE]
    excess = sum(_held[each] for each in others) - MOST_BYTES
    for old in others[:-_SPARED]:
        if excess <= 0:
            return
        before = old.held_bytes()
        old.release()
        freed = before - old.held_bytes()
        _held[old] -= freed
        excess -= freed
    for old in sorted(others[:-_SPARED], key=lambda each: _held[each] < _SMALL):
        if excess <= 0:
            return
        excess -= _held[old]
        old.close()


def forget(view: "View") -> None:
    _held.pop(view, None)
