"""A profile sorted into families and series, as both the widget and the static picture draw it."""

import dataclasses
from collections import defaultdict
from typing import Any, NamedTuple

from caffeviz.profiling import Gemm, GemmProfile, Row, text


class Series(NamedTuple):
    """The rows that one line joins. Those of one side differ by ``mark``."""

    label: str
    side: str
    mark: int
    rows: list[int]


def family_of(profile: GemmProfile, gemm: Gemm) -> dict[str, str]:
    """What the shapes of one crossover have in common. A trace's shapes are all one family."""
    return {} if profile.uses else {"dtype": gemm.dtype, "transposes": gemm.transposes}


def series_of(profile: GemmProfile) -> list[Series]:
    """Labels name only what varies."""
    kinds = [family_of(profile, row.gemm) for row in profile.rows]
    varying = [key for key in kinds[0] if len({kind[key] for kind in kinds}) > 1]
    found: dict[str, Series] = {}
    for index, (row, way, kind) in enumerate(zip(profile.rows, text.ways(profile), kinds, strict=True)):
        label = ", ".join([way, *(kind[key] for key in varying)])
        if label not in found:
            first = 0 if row.side == "cpu" else 3  # So that the sides differ in shape as well as in colour.
            mark = first + sum(each.side == row.side for each in found.values())
            found[label] = Series(label, row.side, mark, [])
        found[label].rows.append(index)
    for series in found.values():
        series.rows.sort(key=lambda index: profile.rows[index].gemm.flops)
    return list(found.values())


def places_of(profile: GemmProfile) -> dict[Gemm, str]:
    """The layers, or else the lines, behind each shape of a trace."""
    places: dict[Gemm, dict[str, None]] = defaultdict(dict)
    for use in profile.uses:
        places[use.gemm][use.place] = None
    return {gemm: ", ".join(names) for gemm, names in places.items()}


def notes_of(profile: GemmProfile) -> list[str]:
    notes = [f"Note: {note}." for note in profile.notes]
    return [text.warning(profile), *notes] if profile.unsteady else notes


def lines_of(profile: GemmProfile) -> list[str]:
    """What a picture says above its chart or table."""
    lines = [f"CPU: {text.cpu_line(profile)}"] if profile.select(side="cpu") else []
    lines += [f"GPU: {text.gpu_line(profile)}"] if profile.gpu_source else []
    return lines + notes_of(profile)


def payload(variants: dict[str, GemmProfile]) -> dict[str, Any]:
    """What view.js draws. The variants have the same rows in the same order, but for the GPU's times."""
    profile = variants[""]
    number = {gemm: index for index, gemm in enumerate(profile.shapes)}
    families = list({str(kind): kind for kind in (family_of(profile, gemm) for gemm in number)}.values())
    places = places_of(profile)
    return {
        "heading": text.heading(profile),
        "cpu": text.cpu_line(profile) if profile.select(side="cpu") else None,
        "notes": notes_of(profile),
        "families": [" ".join(family.values()) for family in families],
        "shapes": [
            _shape(gemm) | {"family": families.index(family_of(profile, gemm)), "place": places.get(gemm)}
            for gemm in number
        ],
        "series": [series._asdict() for series in series_of(profile)],
        "rows": [[number[row.gemm], row.method] for row in profile.rows],
        "uses": [
            {"shape": number[use.gemm], "side": use.side, "place": use.place, "calls": use.calls}
            for use in profile.uses
        ],
        "variants": [_variant(key, variant, families) for key, variant in variants.items()],
    }


def _shape(gemm: Gemm) -> dict[str, Any]:
    derived = {name: getattr(gemm, name) for name in ("flops", "nbytes", "intensity", "edge", "output")}
    return vars(gemm) | derived | {"input": sum(gemm.inputs)}


def _times(row: Row) -> list[float]:
    copies = [part.median if part else 0.0 for part in (row.upload, row.download)]
    return [
        float(f"{seconds:.5g}")
        for seconds in (row.compute.median, row.compute.low, row.compute.high, *copies)
    ]


def _variant(key: str, profile: GemmProfile, families: list[dict[str, str]]) -> dict[str, Any]:
    return {
        "key": key,
        "name": profile.gpu,
        "source": profile.gpu_source,
        "line": text.gpu_line(profile),
        "times": [_times(row) for row in profile.rows],
        "roofs": [dataclasses.asdict(roof) for roof in profile.roofs],
        "costs": [text.cost(profile, use) for use in profile.uses],
        "verdicts": [_verdicts(profile, family) for family in families],
    }


def _verdicts(profile: GemmProfile, family: dict[str, str]) -> list[dict[str, Any]] | None:
    """With copies, and without."""
    if not profile.races(**family):
        return None
    return [
        {
            "size": marked_crossover(profile, resident, family),
            "words": text.verdict(profile, resident, **family),
        }
        for resident in (False, True)
    ]


def marked_crossover(profile: GemmProfile, resident: bool, family: dict[str, str]) -> int | None:
    """The crossover, if the lead really changes among the sizes profiled."""
    if all(race.speedup(resident) > 1 for race in profile.races(**family)):
        return None
    return profile.crossover(resident, **family)
