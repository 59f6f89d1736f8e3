"""A profile as text. Every timing has the same width, so that two runs differ in their digits alone."""

from typing import TYPE_CHECKING

from caffeviz.profiling.records import Gemm, Row, Use
from caffeviz.util.text import Text, counted, duration, rate, table

if TYPE_CHECKING:
    from caffeviz.profiling.profile import GemmProfile

MAX_LINES = 200


def heading(profile: "GemmProfile") -> str:
    what = counted(len(profile.shapes), "shape")
    if profile.uses:
        what = f"{counted(sum(use.calls for use in profile.uses), 'call')} of {what}"
    if all(row.source == "modelled" for row in profile.rows):
        return f"{what}, modelled without a run"
    return f"{what}, median of {counted(profile.repeats, 'run')} after a warm-up"


def cost(profile: "GemmProfile", use: Use) -> tuple[float | None, str]:
    """As ``profile.cost``, but a time that a GPU recorded is not taken for one of the profile's own card."""
    seconds, source = profile.cost(use)
    return seconds, "measured on the trace's GPU" if use.side == "gpu" and use.seconds is not None else source


def cpu_line(profile: "GemmProfile") -> str:
    threads = counted(profile.threads, "thread") if profile.threads else "thread count unknown"
    return f"measured with {profile.blas}, {'up to ' if _sweeps_threads(profile) else ''}{threads}"


def _sweeps_threads(profile: "GemmProfile") -> bool:
    return len({row.threads for row in profile.rows} - {None}) > 1


def warning(profile: "GemmProfile") -> str:
    """What to say of an unsteady profile."""
    advice = "" if profile.threads == 1 else ", or pass threads=1, which suffers least"
    return f"The times are unsteady, as on a busy machine: run it again{advice}."


def gpu_line(profile: "GemmProfile") -> str:
    if profile.gpu_source == "measured":
        return f"measured by CUDA events on {profile.gpu}"
    return f"modelled from the published figures of {profile.gpu}"


def copies(profile: "GemmProfile", resident: bool) -> str:
    """What a title adds, to say whether the GPU's times include its copies."""
    if not profile.gpu_source:
        return ""
    return ", operands on the device" if resident else ", copies included"


def verdict(profile: "GemmProfile", resident: bool, **wanted: str) -> str:
    """Where the GPU wins, as a phrase."""
    races = profile.races(**wanted)
    wins = sum(race.speedup(resident) > 1 for race in races)
    if profile.uses:
        return f"for {wins} of {counted(len(races), 'shape')}"
    if wins == len(races):
        return "at every size here"
    size = profile.crossover(resident, **wanted)
    if size is None:
        return f"at {wins} of these sizes, but not the largest" if wins else "at no size here"
    return f"from n ≈ {size}"


def summary(profile: "GemmProfile") -> Text:
    lines = [f"gemm profile: {heading(profile)}"]
    if profile.select(side="cpu"):
        lines.append(f"CPU: {cpu_line(profile)}" + (f". {warning(profile)}" if profile.unsteady else ""))
    if profile.gpu_source:
        lines.append(f"GPU: {gpu_line(profile)}")
    if races := profile.races():
        first = races[0].cpu.gemm
        wanted = {} if profile.uses else {"dtype": first.dtype, "transposes": first.transposes}
        copied, resident = (verdict(profile, resident, **wanted) for resident in (False, True))
        kind = f" ({' '.join(wanted.values())})" if len(profile.races(**wanted)) < len(races) else ""
        lines.append(
            f"Crossover{kind}: the {profile.gpu_source} GPU wins {copied} with copies, {resident} without"
        )
    if profile.uses:
        header = ["called from", *_SHAPE, "side", "calls", "in total", "source"]
        lines += ["", *_table(header, [_use_cells(profile, use) for use in profile.uses], "uses")]
    header = [*_SHAPE, "side", "compute", "speed", "upload", "download", "source"]
    lines += ["", *_table(header, list(map(_row_cells, profile.rows, ways(profile))), "rows")]
    return Text("\n".join([*lines, *(f"Note: {note}" for note in profile.notes)]))


_SHAPE = ["M", "N", "K", "op", "type"]
_RIGHT = {"M", "N", "K", "calls"}


def _shape_cells(gemm: Gemm) -> list[str]:
    return [str(gemm.m), str(gemm.n), str(gemm.k), gemm.transposes, gemm.dtype]


def ways(profile: "GemmProfile") -> list[str]:
    """Each row's side, with its method and threads where the profile has others."""
    methods, threads = any(row.method != "gemm" for row in profile.rows), _sweeps_threads(profile)
    return [
        row.side.upper()
        + (f" {row.method}" if methods else "")
        + (f", threads={row.threads}" if threads and row.threads else "")
        for row in profile.rows
    ]


def _row_cells(row: Row, way: str) -> list[str]:
    times = [duration(part.median) if part else "" for part in (row.upload, row.download)]
    source = f"measured ±{row.compute.spread:.0%}" if row.source == "measured" else row.source
    return [
        *_shape_cells(row.gemm),
        way,
        duration(row.seconds()),
        rate(row.gflops * 1e9),
        *times,
        source,
    ]


def _use_cells(profile: "GemmProfile", use: Use) -> list[str]:
    seconds, source = profile.cost(use) if profile.gpu_source == "measured" else cost(profile, use)
    total = "" if seconds is None else duration(seconds)
    return [use.place, *_shape_cells(use.gemm), use.side.upper(), str(use.calls), total, source]


def _table(header: list[str], body: list[list[str]], attribute: str) -> list[str]:
    left = [column for column, name in enumerate(header) if name not in _RIGHT]
    # A time is never wider than "1.234 ms", but whole seconds are narrower.
    header = [name.ljust(8) if name == "compute" else name for name in header]
    lines = table([header, *body[:MAX_LINES]], left, indent="")
    if len(body) > MAX_LINES:
        lines.append(f"({MAX_LINES} of {len(body)} lines; profile.{attribute} has them all)")
    return lines
