"""A Net, a prototxt or a caffemodel as a widget."""

import weakref
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import traitlets

from caffeviz.io.protos import unknown_binary_fields
from caffeviz.net import Net
from caffeviz.proto.arrays import require_message
from caffeviz.text import printable
from caffeviz.trace import paused
from caffeviz.views.blob import picture
from caffeviz.views.net import table
from caffeviz.views.net.base import ListingView, check_name, skipped_lines
from caffeviz.views.net.blobs import ListedBlobs
from caffeviz.views.net.chart import PHASES, Chart, chart_of_net, charts_of_param

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SMALL_ROWS, _MOST_ROWS = 40, 900  # Of the table, in a notebook's picture and in a file.


def _first_choice(chart: Chart) -> dict[str, Any]:
    """What stands beside the graph at first: the first layer that learns, with its weights if it has values."""
    for layer in chart["layers"]:
        if layer["params"]:
            return {"selection": layer["name"], "blob": chart["blobs"][layer["params"][0]].get("key")}
    return {"selection": chart["layers"][0]["name"]} if chart["layers"] else {}


class NetView(ListingView):
    """A Net with its heads as they are now, or a NetParameter with or without weights.

    Args:
        phase: TRAIN or TEST, for a prototxt that has both.
        stages: With ``level``, further state by which a prototxt's layers are chosen.
        skipped: The unknown fields that the file held, to be listed.
        tab: "graph" or "table". A caffemodel opens on the table.
        field: Whether the heads on the graph are those of "data" or "diff".
        selection: The name of the layer that is chosen, or None. A graph opens on the first that learns.
        blob: The name of the blob that is open, such as "pool1" or "conv1.weights", or None.
    """

    module = Path(__file__).with_name("view.js")

    phase = traitlets.Any("").tag(sync=True)
    tab = traitlets.Unicode("graph").tag(sync=True)
    field = traitlets.Unicode("data").tag(sync=True)
    selection = traitlets.Unicode(None, allow_none=True).tag(sync=True)

    def __init__(
        self,
        net: Any,
        *,
        stages: Iterable[str] = (),
        level: int | None = None,
        skipped: Sequence[object] = (),
        **options: Any,
    ) -> None:
        self._listed, self._net = ListedBlobs(), weakref.ref(net) if isinstance(net, Net) else None
        if self._net and (stages or level is not None):
            raise TypeError(
                "a Net's stages and level were chosen when it was built; show its prototxt for others"
            )
        with paused():
            if self._net:
                self._charts = [chart_of_net(net, self._listed)]
            else:
                require_message(net, "NetParameter")
                self._charts = charts_of_param(net, self._listed, stages, level)
                skipped = skipped or unknown_binary_fields(net)
        first = {
            "phase": self._charts[0]["phase"],
            "tab": "table" if self._listed.keys and not self._net else "graph",
        }
        if len(self._charts) > 1 and net.state.HasField("phase"):
            first["phase"] = PHASES[net.state.phase]
        if options.get("tab", first["tab"]) == "graph" and not options.keys() & {"selection", "blob"}:
            first |= _first_choice(self._charts[0])
        payload = {"name": printable(net.name) or "Net", "isLive": bool(self._net), "charts": self._charts}
        super().__init__(payload | {"skipped": list(map(str, skipped))}, **first | options)

    @traitlets.validate("phase")
    def _check_phase(self, proposal: Any) -> str:
        name = dict(enumerate(PHASES)).get(proposal.value, proposal.value)
        phases = [chart["phase"] for chart in self._charts]
        if name in phases or (phases == [""] and name in PHASES):
            return name if name in phases else ""
        raise ValueError(
            f"phase must be {' or '.join(filter(None, phases)) or 'TRAIN or TEST'} here, not {name!r}"
        )

    @traitlets.validate("tab", "field")
    def _check_choice(self, proposal: Any) -> str:
        choices = {"tab": ("graph", "table"), "field": ("data", "diff")}[name := proposal.trait.name]
        if proposal.value not in choices:
            raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, not {proposal.value!r}")
        return proposal.value

    @traitlets.validate("selection")
    def _check_selection(self, proposal: Any) -> str | None:
        names = [layer["name"] for chart in self._charts for layer in chart["layers"]]
        return check_name(proposal.value, names, "layer")

    def refresh(self) -> None:
        """Look at a Net's shapes, memory and heads again."""
        if self._net is None:
            return
        if (net := self._net()) is None:
            raise LookupError("The net no longer exists. The view still shows it as it was.")
        with paused():
            listed = ListedBlobs()
            self._charts, self._listed = [chart_of_net(net, listed)], listed
        # The count makes the payload new even if no head moved, so that the open blob is read again.
        self.update(
            self.payload | {"charts": self._charts, "opened": [], "look": self.payload.get("look", 0) + 1}
        )

    def answer_refresh(self) -> None:
        self.refresh()

    @property
    def _chart(self) -> Chart:
        return next(chart for chart in self._charts if chart["phase"] == self.phase)

    def _heading(self) -> list[str]:
        chart = self._chart
        title = self.payload["name"] + f", {chart['phase']}" * bool(chart["phase"])
        return [
            f"{title}: {chart['facts'][0]}",
            *filter(None, ["; ".join(chart["facts"][1:])]),
            *chart["notes"],
        ]

    def text(self) -> str:
        layers = self._chart["layers"]
        problems: dict[str, list[str]] = {}
        for layer in layers:
            problems.setdefault(layer["problem"], []).append(layer["name"])
        lines = self._heading() + table.as_text(list(table.layer_rows(self._chart)))
        for problem, names in problems.items():
            lines += [f"(!) {names[0]}{f' and {len(names) - 1} more' * (len(names) > 1)}: {problem}"] * bool(
                problem
            )
        return "\n".join(lines + skipped_lines(self.payload["skipped"]))

    def _pictured_heading(self) -> list[str]:
        skipped = self.payload["skipped"]
        return self._heading() + [
            f"{line} {skipped[0]}{', …' * (len(skipped) > 1)}" for line in skipped_lines(skipped)[:1]
        ]

    def _scene(self, most: int) -> Any:
        return table.scene_of(self._pictured_heading(), list(table.layer_rows(self._chart)), most)

    def draw(self, figure: "Figure", is_small: bool = False) -> None:
        from caffeviz.views.net.drawing import draw

        if self.tab == "table":
            picture.draw(self._scene(_MOST_ROWS), figure)
        else:
            draw(self._chart, self._pictured_heading(), self.field, figure, is_small)

    def picture(self) -> bytes:
        if self.tab == "table":
            return picture.picture(self._scene(_SMALL_ROWS))
        from caffeviz.views.figures import render

        return render(partial(self.draw, is_small=True), "small")

    def save(self, path: Any) -> None:
        """As for any view. A saved page holds blobs' values, so a Net's heads are read again to match them."""
        if self._net and self._net() is not None and Path(path).suffix.lower() == ".html":
            self.refresh()
        super().save(path)
