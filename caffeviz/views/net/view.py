"""A Net, a prototxt or a caffemodel as a widget."""

import ntpath
import os
import weakref
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import traitlets

from caffeviz.io.protos import unknown_binary_fields
from caffeviz.net import Net
from caffeviz.proto.arrays import require_message
from caffeviz.trace import paused
from caffeviz.util.text import printable
from caffeviz.views.drawing import Drawing
from caffeviz.views.net import table
from caffeviz.views.net.base import ListingView, check_name, skipped_lines
from caffeviz.views.net.blobs import ListedBlobs
from caffeviz.views.net.chart import PHASES, Chart, chart_of_net, charts_of_param
from caffeviz.views.net.drawing import graph_drawing
from caffeviz.views.paths import without_folders


def _layer(chart: Chart, name: str | None) -> dict[str, Any] | None:
    return next((layer for layer in chart["layers"] if layer["name"] == name), None)


def _own_keys(chart: Chart, layer: dict[str, Any] | None) -> list[str]:
    """The names of a layer's parameters and tops that have values."""
    blobs = (chart["blobs"][index] for index in (layer["params"] + layer["tops"] if layer else ()))
    return [blob["key"] for blob in blobs if "key" in blob]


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
                skipped = skipped or unknown_binary_fields(net)
                self._charts = charts_of_param(net, self._listed, stages, level, skipped)
        first = {
            "phase": self._charts[0]["phase"],
            "tab": "table" if self._listed.keys and not self._net else "graph",
        }
        if len(self._charts) > 1 and net.state.HasField("phase"):
            first["phase"] = PHASES[net.state.phase]
        name = printable(net.name)
        if os.path.isabs(name) or ntpath.splitdrive(name)[0]:  # Converters name a net by its file.
            name = ntpath.basename(name)
        payload = {"name": name or "Net", "isLive": bool(self._net), "charts": self._charts}
        chart, state = self._charts[0], first | options
        if state["tab"] == "graph" and not options.keys() & {"selection", "blob"} and chart["layers"]:
            learning = (layer for layer in chart["layers"] if layer["params"])
            state["selection"] = next(learning, chart["layers"][0])["name"]
        if "blob" not in state:
            state["blob"] = next(iter(_own_keys(chart, _layer(chart, state.get("selection")))), None)
        super().__init__(payload | {"skipped": list(map(str, skipped))}, **state)
        self.observe(self._keep_together, ["selection", "blob"])

    def _keep_together(self, change: Any) -> None:
        """Choosing a layer opens its first blob, and opening another layer's blob chooses that layer."""
        chart = self._chart
        layer = _layer(chart, self.selection)
        own = _own_keys(chart, layer)
        if change.name == "selection":
            if layer and self.blob not in own:
                self.blob = own[0] if own else None
        elif layer and self.blob not in [
            None,
            *own,
            *(chart["blobs"][i].get("key") for i in layer["bottoms"]),
        ]:
            self.selection = next(
                each["name"] for each in chart["layers"] if self.blob in _own_keys(chart, each)
            )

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
        title = ", ".join(filter(None, [self.payload["name"], chart["phase"]]))
        return [
            f"{title}: {chart['facts'][0]}",
            *filter(None, ["; ".join(chart["facts"][1:])]),
            *chart["notes"],
        ]

    def text(self) -> str:
        problems: dict[str, list[str]] = {}
        for layer in self._chart["layers"]:
            if layer["problem"]:
                problems.setdefault(layer["problem"], []).append(layer["name"])
        lines = self._heading() + table.as_text(list(table.layer_rows(self._chart)))
        for problem, (first, *rest) in problems.items():
            lines.append(f"(!) {first}{f' and {len(rest)} more' if rest else ''}: {problem}")
        return "\n".join(lines + skipped_lines(self.payload["skipped"]))

    def drawing(self, small: bool) -> Drawing:
        heading = self._heading()
        if skipped := self.payload["skipped"]:
            heading.append(f"{skipped_lines(skipped)[0]} {skipped[0]}{', …' if skipped[1:] else ''}")
        if self.tab == "table":
            drawing = table.table_drawing(heading, list(table.layer_rows(self._chart)), self.selection, small)
        else:
            drawing = graph_drawing(self._chart, heading, self.field, self.selection, small)
        return self._beside_blob(drawing, small, self.field)

    def saved_payload(self) -> Any:
        charts = [
            chart
            | {"layers": [layer | {"text": without_folders(layer["text"])} for layer in chart["layers"]]}
            for chart in self._charts
        ]
        return super().saved_payload() | {"charts": charts}

    def save(self, path: Any) -> None:
        """As for any view. A saved file holds blobs' values, so a Net's heads are read again to match them."""
        if self._net and self._net() is not None:
            self.refresh()
        super().save(path)
