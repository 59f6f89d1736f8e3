"""The profiler's widget."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import traitlets

from caffeviz.analysis.cards import find_card
from caffeviz.profiling import CARDS, GemmProfile, Row
from caffeviz.views.base import View
from caffeviz.views.drawing import Drawing
from caffeviz.views.gemm.drawing import gemm_drawing
from caffeviz.views.profiler.model import payload
from caffeviz.views.profiler.table import table_drawing

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _first_choice(profile: GemmProfile) -> int:
    """The largest gemm; for a trace, on a side where it ran."""
    used = {(use.gemm, use.side) for use in profile.uses}
    ranks = [((row.gemm, row.side) in used, row.gemm.flops, row.method == "gemm") for row in profile.rows]
    return ranks.index(max(ranks))


class ProfileView(View):
    """A gemm profile. The options below follow the reader's clicks, and can be set from Python."""

    module = Path(__file__).with_name("view.js")

    resident = traitlets.Bool(False, help="The operands are already on the device.").tag(sync=True)
    card = traitlets.Unicode("", help="A key of CARDS; empty for the profile's own GPU.").tag(sync=True)
    row = traitlets.Int(0, help="The selected row, as an index into profile.rows.").tag(sync=True)
    tab = traitlets.Enum(("speed", "roofline", "table"), "speed", help="Which charts are shown.").tag(
        sync=True
    )
    explain = traitlets.Bool(False, help="Open the explainer of the selected row.").tag(sync=True)

    def __init__(self, profile: GemmProfile, **options: Any) -> None:
        self._variants = {"": profile}
        for key, card in CARDS.items() if profile.gpu_source else ():
            if (card.name, "modelled") != (profile.gpu, profile.gpu_source):
                self._variants[key] = profile.with_card(card)
        # Checked now, so that a bad option leaves no half-made widget behind.
        options["card"] = self._card_key(options.get("card", ""))
        options["row"] = self._row_index(options.get("row", _first_choice(profile)))
        super().__init__(payload(self._variants), **options)

    def _card_key(self, name: str) -> str:
        if not name:
            return ""
        own, card = self._variants[""], find_card(name)
        if not own.gpu_source or card not in CARDS.values():
            raise ValueError("this view has no such GPU to switch to; use show(profile.with_card(card))")
        return next((key for key in self._variants if CARDS.get(key) == card), "")

    def _row_index(self, index: int) -> int:
        count = len(self._variants[""].rows)
        if not -count <= index < count:
            raise IndexError(f"row {index} is not among the profile's {count} rows")
        return index % count

    @traitlets.validate("card", "row")
    def _valid(self, proposal: Any) -> str | int:
        return (self._card_key if proposal.trait.name == "card" else self._row_index)(proposal.value)

    @property
    def profile(self) -> GemmProfile:
        """The profile on display, with the card that is chosen."""
        return self._variants[self.card]

    @property
    def selected(self) -> Row:
        return self.profile.rows[self.row]

    def text(self) -> str:
        return repr(self.profile)

    def drawing(self, small: bool) -> Drawing | None:
        gemm = self.selected.gemm
        if self.explain:
            return gemm_drawing(gemm, gemm.m // 2, gemm.n // 2)
        return table_drawing(self.profile, self.resident, self.row) if self.tab == "table" else None

    def draw(self, figure: "Figure") -> None:
        from caffeviz.views.profiler.figure import draw

        draw(figure, self.profile, self.tab, self.resident, self.selected.gemm)
