"""Panels of curves over iterations: as data for the browser, and drawn with matplotlib."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from caffeviz.views.palette import COLOURS, SERIES

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_POINTS = 500
_MARKERS = "osD^v"

Series = dict[str, Any]
Panel = dict[str, Any]


def series(name: str, x: ArrayLike, y: ArrayLike, colour: int = 0, marked: bool = False) -> Series:
    """A curve. A long one has the mean, lowest and highest of a few values at a time, so no spike is lost."""
    x, y = np.asarray(x, np.float64), np.asarray(y, np.float64)
    every = max(1, -(-len(x) // MOST_POINTS))
    curve = {"name": name, "colour": colour % len(SERIES), "marked": marked, "x": x, "y": y}
    if every > 1:
        starts = np.arange(0, len(x), every)
        sizes = np.diff(starts, append=len(x))
        with np.errstate(all="ignore"):
            curve |= {"x": x[starts + sizes - 1], "y": np.add.reduceat(y, starts) / sizes}
        curve |= {"counts": sizes, "low": np.fmin.reduceat(y, starts), "high": np.fmax.reduceat(y, starts)}
    return curve


def point_text(curve: Series, index: int, unit: str) -> str:
    """Such as "0.693 at 0"."""
    count = curve["counts"][index] if "counts" in curve else 1
    where = f"as the mean of {count:,} up to" if count > 1 else "at"
    return f"{curve['y'][index]:{'.1%' if unit else '.3g'}} {where} {curve['x'][index]:,.0f}"


def panel(title: str, curves: Sequence[Series], height: int, unit: str = "") -> Panel:
    """``height`` is in em. The unit "%" shows fractions as percentages."""
    return {"title": title, "series": list(curves), "height": height, "unit": unit}


def draw(title: str, panels: Sequence[Panel], span: Sequence[float], log: bool, figure: "Figure") -> None:
    """The panels one above another. With ``log``, the first has a logarithmic axis."""
    heights = [0.17 * each["height"] for each in panels]
    total = sum(heights) + 0.32 * len(panels) + 0.8
    figure.set_size_inches(7.2, total)
    figure.text(0.015, 1 - 0.2 / total, title, size=min(10, 900 / len(title)), va="center")
    top = total - 0.35
    for i, (each, height) in enumerate(zip(panels, heights, strict=True)):
        top -= height + 0.32
        axes = figure.add_axes((0.1, top / total, 0.85, height / total), xlim=(span[0], span[1]))
        axes.set_title(each["title"], size=9, color=COLOURS["muted"], y=1, pad=6)
        is_log = log and not i and any((curve["y"] > 0).any() for curve in each["series"])
        for j, curve in enumerate(each["series"]):
            colour, is_dotted = SERIES[curve["colour"]], curve["marked"] and len(curve["x"]) <= 60
            x, y = curve["x"], np.where(np.abs(curve["y"]) < 1e300, curve["y"], np.nan)
            if "low" in curve:
                axes.fill_between(x, curve["low"], curve["high"], color=colour, alpha=0.2, linewidth=0)
            marker = _MARKERS[j % len(_MARKERS)] if is_dotted or len(x) == 1 else ""
            style: dict[str, Any] = {
                "linestyle": "--" if curve["marked"] else "-",
                "linewidth": 1.1,
                "markersize": 4,
            }
            axes.plot(x, y, color=colour, marker=marker, label=f" {curve['name']}", clip_on=False, **style)
        if is_log:
            axes.set_yscale("log", nonpositive="mask")
            axes.yaxis.set_minor_formatter("")
        else:
            axes.set_ylim(min(0, axes.dataLim.y0), 1 if each["unit"] == "%" else None)
            axes.locator_params(axis="y", nbins=max(2, each["height"] // 2), steps=[1, 2, 2.5, 5, 10])
        axes.yaxis.set_major_formatter("{x:.0%}" if each["unit"] == "%" else "{x:g}")
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.locator_params(axis="x", integer=True, nbins=6, steps=[1, 2, 5, 10])
        axes.grid(axis="y", linewidth=0.5)
        axes.tick_params(labelbottom=each is panels[-1])
        if len(each["series"]) > 1:
            axes.legend(loc="lower right", bbox_to_anchor=(1, 0.98), ncols=4, borderaxespad=0, fontsize=8)
    axes.set_xlabel("iteration")
