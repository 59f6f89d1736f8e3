"""The view's table as a static picture."""

from caffeviz.profiling import GemmProfile, Row, text
from caffeviz.util.text import clip, duration, rate, table
from caffeviz.views.drawing import Box, Drawing, Lettering, heading
from caffeviz.views.fonts import width_of
from caffeviz.views.profiler.model import lines_of, places_of

MAX_ROWS = 40
_SIZE, _PITCH = 11, 16  # Of the type, and from line to line.


def table_drawing(profile: GemmProfile, resident: bool, selected: int) -> Drawing:
    """A long table shows the rows around the selected one."""
    first = max(0, min(selected - MAX_ROWS // 2, len(profile.rows) - MAX_ROWS))
    places, ways = places_of(profile), text.ways(profile)
    body = [
        [
            clip(places.get(row.gemm, ""), 30),
            str(row.gemm),
            way,
            row.source,
            *_figures(profile, row, resident),
        ]
        for row, way in list(zip(profile.rows, ways, strict=True))[first : first + MAX_ROWS]
    ]
    header = ["called from" if places else "", "M×N×K", "side", "", "time", "speed", "FLOP/B", "of roof"]
    lines = table([header, *body], left=range(4), indent="")

    title = f"gemm profile{text.copies(profile, resident)}"
    if len(body) < len(profile.rows):
        title += f": rows {first} to {first + len(body) - 1} of {len(profile.rows):,}"
    drawing = heading(title, lines_of(profile))
    part = Drawing(int(max(width_of(line, _SIZE, "mono") for line in lines)) + 24, _PITCH * len(lines) + 8)
    part.add(Box(4, _PITCH * (selected - first + 1), part.width - 8, _PITCH, "accent-soft"))
    for at, line in enumerate(lines):
        part.add(Lettering(8, _PITCH * (at + 0.5), line, _SIZE, "text", "mono" if at else "mono bold"))
    drawing.paste(part, 0, drawing.height)
    return drawing


def _figures(profile: GemmProfile, row: Row, resident: bool) -> list[str]:
    gemm, seconds = row.gemm, row.seconds(resident)
    share = gemm.flops / seconds / profile.roof(row.side, gemm.dtype).limit(gemm.intensity)
    return [duration(seconds), rate(gemm.flops / seconds), f"{gemm.intensity:,.1f}", f"{share:.0%}"]
