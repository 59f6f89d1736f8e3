"""A profile as a static picture. Its log axes are linear ones over log10, which draw much faster."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from caffeviz.profiling import Gemm, GemmProfile, text
from caffeviz.util.text import clip, duration, format_bytes, rate
from caffeviz.views.palette import COLOURS
from caffeviz.views.profiler.model import Series, family_of, lines_of, marked_crossover, series_of

TONES = {"cpu": COLOURS["host"], "gpu": COLOURS["device"]}
MARKS = "os^DvP*X"
DASHES = {"measured": "-", "modelled": "--"}
WIDTHS = {"float16": 3.5, "float32": 2, "float64": 0.9}
MAX_BARS = 12
MAX_LEGEND = 12


def draw(figure: Figure, profile: GemmProfile, tab: str, resident: bool, selected: Gemm) -> None:
    """The chart of the tab "speed" or "roofline", with its legend to the right."""
    series, lines = series_of(profile), lines_of(profile)
    by_layer = tab == "speed" and bool(profile.uses)
    header, chart, footer = 0.5 + 0.15 * len(lines), 2.7, 0.5  # In inches, from the top down.
    height = header + chart + footer
    figure.set_size_inches(9, height)
    figure.text(0.015, 1 - 0.1 / height, "\n".join(lines), va="top", color=COLOURS["muted"])
    axes = figure.add_axes(
        (0.22 if by_layer else 0.11, footer / height, 0.7 if by_layer else 0.56, chart / height)
    )
    if by_layer:
        _layers(axes, profile)
        return
    if tab == "speed":
        _speeds(axes, profile, series, resident, family_of(profile, selected))
    else:
        _roofline(axes, profile, series)
    keys = axes.get_legend_handles_labels()[0]
    if len(keys) > MAX_LEGEND:
        keys[MAX_LEGEND - 1 :] = [Line2D([], [], ls="", label=f"and {len(keys) - MAX_LEGEND + 1} more")]
    axes.legend(handles=keys, loc="upper left", bbox_to_anchor=(1.01, 1.05), fontsize=7.5)


def _style(profile: GemmProfile, series: Series, joined: bool = True) -> dict[str, Any]:
    """Modelled rows are hollow and dashed."""
    source, colour = profile.rows[series.rows[0]].source, TONES[series.side]
    return {
        "label": f"{series.label} ({source})",
        "color": colour,
        "marker": MARKS[series.mark % len(MARKS)],
        "mfc": "white" if source == "modelled" else colour,
        "ls": DASHES[source] if joined else "",
        "ms": 5,
        "lw": 1.2,
    }


def _log_ticks(axis: Any, low: float, high: float, base: int = 10) -> None:
    """Ticks at powers of the base, between two values that are given as log10."""
    unit = math.log10(base)
    powers = range(math.ceil(low / unit), math.floor(high / unit) + 1)
    powers = powers[:: 1 + len(powers) // 9]
    axis.set_ticks([power * unit for power in powers], [f"{float(base) ** power:,.10g}" for power in powers])


def _log_axes(axes: Axes, title: str, x_label: str, base: int) -> None:
    (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
    axes.set(xlim=(left - 0.15, right + 0.15), ylim=(math.floor(bottom), math.ceil(top)))
    _log_ticks(axes.xaxis, *axes.get_xlim(), base)
    _log_ticks(axes.yaxis, *axes.get_ylim())
    axes.set(xlabel=x_label, ylabel="GFLOP/s")
    axes.set_title(title, y=1)
    axes.grid(lw=0.5)


def _speeds(
    axes: Axes, profile: GemmProfile, series: Sequence[Series], resident: bool, family: dict[str, str]
) -> None:
    for each in series:
        rows = [profile.rows[index] for index in each.rows]
        edges, work = np.log10([(row.gemm.edge, row.gemm.flops / 1e9) for row in rows]).T
        middle = np.array([row.seconds(resident) for row in rows])
        axes.plot(edges, work - np.log10(middle), **_style(profile, each))
        spread = np.array([(row.compute.low, row.compute.high) for row in rows]).T - [
            row.seconds() for row in rows
        ]
        axes.vlines(edges, *(work - np.log10(middle + spread)), color=TONES[each.side], lw=1)
    if size := marked_crossover(profile, resident, family):
        axes.axvline(math.log10(size), color=COLOURS["text"], lw=0.8, ls=":")
        words = f" crossover, n ≈ {size}\n in {' '.join(family.values())}"
        axes.text(math.log10(size), 0.03, words, transform=axes.get_xaxis_transform(), size=8)
    _log_axes(axes, f"Speed by size{text.copies(profile, resident)}", "n (the cube root of M·N·K)", 2)


def _roofline(axes: Axes, profile: GemmProfile, series: Sequence[Series]) -> None:
    reach = [gemm.intensity for gemm in profile.shapes] + [roof.ridge for roof in profile.roofs]
    for roof in profile.roofs:
        corners = [min(reach) / 1.5, roof.ridge, max(reach) * 1.5]
        x, y = np.log10([corners, [roof.limit(corner) / 1e9 for corner in corners]])
        ceilings = f"{rate(roof.flops)}, {format_bytes(roof.bandwidth)}/s"
        label, width = f"{roof.side.upper()} {roof.dtype} ({roof.source}):\n{ceilings}", WIDTHS[roof.dtype]
        axes.plot(x, y, color=TONES[roof.side], lw=width, alpha=0.7, ls=DASHES[roof.source], label=label)
    for each in series:
        places = [(profile.rows[index].gemm.intensity, profile.rows[index].gflops) for index in each.rows]
        axes.plot(*np.log10(places).T, **_style(profile, each, joined=False))
    _log_axes(axes, "Roofline, computation alone", "FLOP for each byte of the operands", 2)


def _layers(axes: Axes, profile: GemmProfile) -> None:
    costs = [(use, *text.cost(profile, use)) for use in profile.uses]
    shown = sorted(costs, key=lambda cost: -(cost[1] or 0))[:MAX_BARS]
    for y, (use, seconds, source) in enumerate(shown):
        axes.barh(y, seconds or 0, 0.7, color=TONES[use.side], alpha=0.5 if source == "modelled" else 1)
        words = f" {duration(seconds) if seconds else ''} {source}"
        axes.text(seconds or 0, y, words, va="center", size=8)
    axes.set_yticks(
        range(len(shown)), [f"{clip(use.place, 22)} ×{use.calls:,}" for use, _, _ in shown], size=8
    )
    axes.set(xticks=[], xlim=(0, (shown[0][1] or 1) * 1.6), ylim=(len(shown) - 0.5, -0.5))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    some = f" ({len(shown)} of {len(costs)})" if len(costs) > len(shown) else ""
    axes.set_title(f"The trace's gemm time{some}", y=1)
