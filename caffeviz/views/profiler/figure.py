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
from caffeviz.views.profiler.model import Series, family_of, marked_crossover, notes_of, series_of

TONES = {"cpu": COLOURS["host"], "gpu": COLOURS["device"]}
MARKS = "os^DvP*X"
DASHES = {"measured": "-", "modelled": "--"}
WIDTHS = {"float32": 2, "float64": 0.9}
MAX_BARS = 12
MAX_LEGEND = 12


def draw(figure: Figure, profile: GemmProfile, resident: bool, selected: Gemm) -> None:
    series = series_of(profile)
    lines = [f"CPU: {text.cpu_line(profile)}"] if profile.select(side="cpu") else []
    lines += [f"GPU: {text.gpu_line(profile)}"] if profile.gpu_source else []
    lines += notes_of(profile)
    # Heights in inches, from the top down.
    header = 0.55 + 0.15 * len(lines)
    charts = max(2.3, 0.2 * min(MAX_BARS, len(profile.uses)))
    keys = 0.6 + 0.18 * max(math.ceil(min(len(series), MAX_LEGEND) / 2), len(profile.roofs))
    height = header + charts + keys
    figure.set_size_inches(9, height)

    def panel(left: float, down: float, width: float, tall: float) -> Axes:
        return figure.add_axes((left / 9, 1 - (down + tall) / height, width / 9, tall / height))

    def legend(left: float, handles: Sequence[Line2D], columns: int) -> None:
        anchor = (left / 9, 1 - (header + charts + 0.42) / height)
        figure.legend(handles=handles, loc="upper left", bbox_to_anchor=anchor, ncols=columns, fontsize=7.5)

    figure.text(0.015, 1 - 0.1 / height, "\n".join(lines), va="top", color=COLOURS["muted"])
    if profile.uses:
        _layers(panel(1.9, header, 2.5, charts), profile)
    else:
        _speeds(panel(0.9, header, 3.45, charts), profile, series, resident, family_of(profile, selected))
    roofs, points = _roofline(panel(5.3, header, 3.45, charts), profile, series)
    if len(points) > MAX_LEGEND:
        points[MAX_LEGEND - 1 :] = [Line2D([], [], ls="", label=f"and {len(points) - MAX_LEGEND + 1} more")]
    legend(0.1, points, 2)
    legend(5.2, roofs, 1)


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
    copies = ", operands on the device" if resident else ", copies included"
    _log_axes(axes, f"Speed by size{copies if profile.gpu_source else ''}", "n (the cube root of M·N·K)", 2)


def _roofline(
    axes: Axes, profile: GemmProfile, series: Sequence[Series]
) -> tuple[list[Line2D], list[Line2D]]:
    """Draw it, and give the lines of its roofs and of its series."""
    reach = [gemm.intensity for gemm in profile.shapes] + [roof.ridge for roof in profile.roofs]
    roofs, points = [], []
    for roof in profile.roofs:
        corners = [min(reach) / 1.5, roof.ridge, max(reach) * 1.5]
        x, y = np.log10([corners, [roof.limit(corner) / 1e9 for corner in corners]])
        ceilings = f"{rate(roof.flops)}, {format_bytes(roof.bandwidth)}/s"
        label, width = f"{roof.side.upper()} {roof.dtype} ({roof.source}): {ceilings}", WIDTHS[roof.dtype]
        roofs += axes.plot(
            x, y, color=TONES[roof.side], lw=width, alpha=0.7, ls=DASHES[roof.source], label=label
        )
    for each in series:
        places = [(profile.rows[index].gemm.intensity, profile.rows[index].gflops) for index in each.rows]
        points += axes.plot(*np.log10(places).T, **_style(profile, each, joined=False))
    _log_axes(axes, "Roofline, computation alone", "FLOP for each byte of the operands", 2)
    return roofs, points


def _layers(axes: Axes, profile: GemmProfile) -> None:
    costs = [(use, *text.cost(profile, use)) for use in profile.uses]
    shown = sorted(costs, key=lambda cost: -(cost[1] or 0))[:MAX_BARS]
    for y, (use, seconds, source) in enumerate(shown):
        axes.barh(y, seconds or 0, 0.7, color=TONES[use.side], alpha=0.5 if source == "modelled" else 1)
        words = f" {duration(seconds) if seconds else ''} {source}".replace(" on the", "\n on the")
        axes.text(seconds or 0, y, words, va="center", size=6.5, linespacing=0.85)
    axes.set_yticks(
        range(len(shown)), [f"{clip(use.place, 22)} ×{use.calls:,}" for use, _, _ in shown], size=8
    )
    axes.set(xticks=[], xlim=(0, (shown[0][1] or 1) * 2.2), ylim=(len(shown) - 0.5, -0.5))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    some = f" ({len(shown)} of {len(costs)})" if len(costs) > len(shown) else ""
    axes.set_title(f"The trace's gemm time{some}", y=1, x=-0.3)
