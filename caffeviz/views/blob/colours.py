"""Which colour a value gets. The browser is sent the ramps and the ends, and decides neither."""

from collections.abc import Iterable
from typing import Any

from caffeviz.util.stats import Stats
from caffeviz.views import palette

#: The glyph and colour of the values that no scale holds.
ODD = {"NaN": ("×", "series-2"), "+inf": ("+", "accent"), "-inf": ("−", "accent")}
KEPT = 0.99  # The share of a page's non-zero values that the "clipped" scale spans.
_FULL = [(0.25, 1), (64, 255)]  # A colour image whose largest value lies in one of these spans 0 to its top.

FOR_BROWSER: dict[str, Any] = {
    "odd": ODD,
    "kept": KEPT,
    "signed": {"light": palette.diverging(), "dark": palette.diverging(is_dark=True)},
}

#: The values at the two ends of the colours.
Ends = tuple[float, float]


def shared_ends(sides: Iterable[Stats]) -> dict[str, Ends]:
    """The ends for these sides together, drawn in "signed" colours, in "grey", or as an image's "pixels"."""
    extremes = [0.0, *(value for stats in sides if stats.finite for value in (stats.min, stats.max))]
    low, high = min(extremes), max(extremes)
    limit = max(-low, high) or 1.0
    signed = (-limit, limit)
    if low < 0:
        return {"signed": signed, "grey": signed, "pixels": signed}
    full = next((top for least, top in _FULL if least < high <= top), limit)
    return {"signed": signed, "grey": (0, limit), "pixels": (0, full)}
