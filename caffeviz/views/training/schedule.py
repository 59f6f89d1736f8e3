"""A solver's prototxt as a widget: its settings, and the learning rate that they give."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import traitlets

from caffeviz.io import format_proto, upgrade_solver
from caffeviz.net.solver_options import POLICIES, learning_rate
from caffeviz.proto import SolverParameter
from caffeviz.util.text import printable
from caffeviz.views.base import View
from caffeviz.views.net.base import skipped_lines
from caffeviz.views.paths import without_folders
from caffeviz.views.training import curves

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _rate(param: SolverParameter, iteration: int) -> float:
    try:
        return learning_rate(param, iteration)
    except (ArithmeticError, TypeError):  # Settings that make no sense, such as a step of size 0.
        return math.nan


class ScheduleView(View):
    """A SolverParameter of any type of solver.

    Args:
        skipped: The unknown fields that the file held, to be listed.
        log_scale: A logarithmic axis for the learning rate.
        selection: The iteration whose rate is read out, or None for the last.
    """

    module = Path(__file__).with_name("view.js")

    log_scale = traitlets.Bool(False).tag(sync=True)
    selection = traitlets.CInt(None, allow_none=True).tag(sync=True)

    def __init__(self, param: Any, *, skipped: Sequence[object] = (), **options: Any) -> None:
        param = upgrade_solver(SolverParameter.FromString(param.SerializeToString()))
        end, policy = param.max_iter if param.max_iter > 0 else 1000, printable(param.lr_policy)
        x = (
            np.unique(np.linspace(0, end - 1, curves.MOST_POINTS).astype(int)).tolist()
            if policy in POLICIES
            else []
        )
        rates = [_rate(param, iteration) for iteration in x]
        if not x:
            summary = f"Stock Caffe has no lr_policy {policy!r}, so the learning rate cannot be drawn."
        elif not math.isfinite(rates[-1]):
            summary = f"These settings give no finite learning rate under the {policy!r} policy."
        else:
            summary = f"The learning rate goes from {rates[0]:.3g} to {rates[-1]:.3g} ({policy!r})."
        payload = {
            "name": f"{printable(param.type)} solver",
            "detail": f"{param.max_iter:,} iterations",
            "span": [0, end],
            "panels": [curves.panel("Learning rate", [curves.series("learning rate", x, rates)], 10)],
            "notes": [summary],
            "warnings": [],
            "settings": format_proto(param, max_values=32).rstrip(),
            "skipped": list(map(str, skipped)),
        }
        super().__init__(payload, **options)

    def text(self) -> str:
        payload = self.payload
        lines = [f"{payload['name']}: {payload['detail']}", *payload["notes"], payload["settings"]]
        return "\n".join(lines + skipped_lines(payload["skipped"]))

    def saved_payload(self) -> Any:
        return self.payload | {"settings": without_folders(self.payload["settings"])}

    def draw(self, figure: "Figure") -> None:
        title = ". ".join(self.text().splitlines()[:2])
        curves.draw(title, self.payload["panels"], self.payload["span"], self.log_scale, figure)
