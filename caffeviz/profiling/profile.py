"""The result of ``profile_gemm``."""

import dataclasses
import math
import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from caffeviz.analysis.cards import Card, find_card
from caffeviz.profiling import storage, text
from caffeviz.profiling.modelled import modelled_roof, modelled_row
from caffeviz.profiling.records import METHODS, Gemm, Roof, Row, Use
from caffeviz.trace.events import SIDES


class Race(NamedTuple):
    """One shape on both sides. The CPU's row is its fastest gemm, where threads were swept."""

    cpu: Row
    gpu: Row

    def speedup(self, resident: bool) -> float:
        """The CPU's time over the GPU's."""
        return self.cpu.seconds() / self.gpu.seconds(resident)


@dataclass(frozen=True, repr=False)
class GemmProfile:
    """Timings of gemm on each side. ``show(profile)`` draws them."""

    rows: tuple[Row, ...]
    roofs: tuple[Roof, ...]
    uses: tuple[Use, ...]  # Empty unless the profile is of a trace.
    blas: str
    threads: int | None  # The most that any row ran on; None if the BLAS does not tell.
    gpu: str  # The CUDA device's name, or the modelled card's.
    repeats: int
    notes: tuple[str, ...] = ()  # What was asked for but left out, and why.

    def __post_init__(self) -> None:
        if not self.rows:
            raise ValueError("a profile needs at least one row")
        roofed = {(roof.side, roof.dtype) for roof in self.roofs}
        for row in self.rows:
            if (
                row.side not in SIDES
                or row.method not in METHODS
                or row.source not in ("measured", "modelled")
            ):
                raise ValueError(f"unknown side, method or source: {row.side}, {row.method}, {row.source}")
            if (row.side, row.gemm.dtype) not in roofed:
                raise ValueError(f"no roof for the {row.side}'s {row.gemm.dtype} rows")
            if row.side == "gpu" and not (row.upload and row.download):
                raise ValueError(f"the GPU's row for {row.gemm} lacks its transfers")
        shapes = set(self.shapes)
        for use in self.uses:
            if use.gemm not in shapes or use.side not in SIDES or use.calls < 1:
                raise ValueError(f"the calls of {use.gemm} from {use.place} match no row")

    def __repr__(self) -> str:
        return str(self.summary())

    def summary(self) -> str:
        """The profile as a table. Its rows and columns do not depend on the timings."""
        return text.summary(self)

    @cached_property
    def shapes(self) -> tuple[Gemm, ...]:
        """Each shape once, in the rows' order."""
        return tuple(dict.fromkeys(row.gemm for row in self.rows))

    @property
    def gpu_source(self) -> str | None:
        """Whether the GPU's rows are "measured" or "modelled"; None if there are none."""
        return next((row.source for row in self.rows if row.side == "gpu"), None)

    @property
    def unsteady(self) -> bool:
        """Whether some CPU row's spread passes 30%, as when other programs compete for the cores."""
        return any(row.compute.spread > 0.3 for row in self.rows if row.side == "cpu")

    def select(self, **wanted: object) -> list[Row]:
        """The rows whose own or whose shape's attributes have these values: ``select(side="cpu", m=256)``."""
        sample = self.rows[0]
        for name in wanted:
            if not hasattr(sample, name) and not hasattr(sample.gemm, name):
                raise TypeError(
                    f"rows have no {name!r}; select by side, method, threads, m, n, k, transposes or dtype"
                )
        return [
            row
            for row in self.rows
            if all(getattr(row if hasattr(row, key) else row.gemm, key) == wanted[key] for key in wanted)
        ]

    def roof(self, side: str = "cpu", dtype: str | None = None) -> Roof:
        """A side's ceilings, by default for the first precision profiled there."""
        for roof in self.roofs:
            if roof.side == side and dtype in (None, roof.dtype):
                return roof
        raise ValueError(f"this profile has no {dtype or self.rows[0].gemm.dtype} rows on the side {side!r}")

    def races(self, dtype: str | None = None, transposes: str | None = None) -> list[Race]:
        """The shapes that ran on both sides, from the least arithmetic to the most."""
        return [
            race
            for race in self._races
            if dtype in (None, race.cpu.gemm.dtype) and transposes in (None, race.cpu.gemm.transposes)
        ]

    @cached_property
    def _races(self) -> list[Race]:
        slowest_first = sorted(self.select(side="cpu", method="gemm"), key=Row.seconds, reverse=True)
        best = {row.gemm: row for row in slowest_first}
        races = [Race(best[gemm], row) for gemm, row in self._gpu_rows.items() if gemm in best]
        return sorted(races, key=lambda race: race.cpu.gemm.flops)

    def crossover(
        self, resident: bool = False, *, dtype: str | None = None, transposes: str | None = None
    ) -> int | None:
        """The size n from which the GPU stays ahead, or None if it loses at the largest size profiled.

        ``resident=True`` leaves the copies out. The size is interpolated between the two profiled ones around
        it, and is the smallest profiled if the GPU wins everywhere. A shape that is not square counts as the
        square of equal arithmetic. In a sweep, ``dtype`` and ``transposes`` default to the first profiled.
        """
        if not self.uses:
            first = next((row for row in self.rows if row.side == "cpu"), self.rows[0]).gemm
            dtype, transposes = dtype or first.dtype, transposes or first.transposes
        races = self.races(dtype, transposes)
        points = [(race.cpu.gemm.edge, math.log(race.speedup(resident))) for race in races]
        if not points:
            raise ValueError("a crossover needs gemm rows of that precision and transposes on both sides")
        losses = [index for index, (_, lead) in enumerate(points) if lead <= 0]
        if not losses:
            return round(points[0][0])
        if losses[-1] == len(points) - 1:
            return None
        (small, behind), (large, ahead) = points[losses[-1] : losses[-1] + 2]
        return round(small * (large / small) ** (behind / (behind - ahead)))

    def cost(self, use: Use) -> tuple[float | None, str]:
        """The seconds that some of the trace's calls took, and whether that is "measured" or "modelled".

        Calls that ran on the simulated device are priced by this profile's GPU rows; None if it has none.
        """
        if use.seconds is not None:
            return use.seconds, "measured"
        row = self._gpu_rows.get(use.gemm)
        return (use.calls * row.seconds(), row.source) if row else (None, "not timed")

    @cached_property
    def _gpu_rows(self) -> dict[Gemm, Row]:
        return {row.gemm: row for row in self.rows if row.side == "gpu"}

    def with_card(self, card: str | Card) -> "GemmProfile":
        """The same CPU timings, beside the model of a card, which also prices a trace's GPU calls."""
        model = find_card(card)
        rows = [row for row in self.rows if row.side == "cpu"] + [
            modelled_row(model, gemm) for gemm in self.shapes
        ]
        place = {gemm: index for index, gemm in enumerate(self.shapes)}
        rows.sort(key=lambda row: place[row.gemm])
        roofs = [roof for roof in self.roofs if roof.side == "cpu"]
        roofs += [modelled_roof(model, dtype) for dtype in dict.fromkeys(gemm.dtype for gemm in self.shapes)]
        uses = [dataclasses.replace(use, seconds=None) if use.side == "gpu" else use for use in self.uses]
        return dataclasses.replace(
            self, rows=tuple(rows), roofs=tuple(roofs), uses=tuple(uses), gpu=model.name
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write versioned JSON, which ``load`` reads back equal."""
        storage.write(self, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "GemmProfile":
        """Read a file that ``save`` wrote."""
        return storage.read(cls, path)

    @classmethod
    def from_dict(cls, document: Any) -> "GemmProfile":
        """Build a profile from the parsed JSON of such a file."""
        return storage.parse(cls, document)
