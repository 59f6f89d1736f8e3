"""The widget."""

import operator
from pathlib import Path
from typing import Any

import traitlets

from caffeviz.analysis.cards import CARDS, find_card, short_name
from caffeviz.analysis.timeline import Timeline
from caffeviz.trace.trace import HOW_TO_RECORD, Trace
from caffeviz.util.garbage import no_collection
from caffeviz.views.base import View
from caffeviz.views.drawing import Drawing, gif
from caffeviz.views.player import figures, text
from caffeviz.views.player.build import build_steps
from caffeviz.views.player.payload import payload
from caffeviz.views.player.steps import Steps
from caffeviz.views.timeline.payload import own_card, timeline_payload
from caffeviz.views.timeline.picture import picture as timeline_picture
from caffeviz.views.timeline.zoom import Zoom

_BYTES_PER_EVENT = 500  # About, in the trace and its steps.
_SHORT = 300  # Up to so many events, the timeline is sent before it is asked for.


class PlayerView(View):
    """Replays a trace, or two side by side. It holds no blob.

    ``event=i`` opens at the step that ``trace.events[i]`` belongs to, and ``titles`` names two traces.
    The other options are the traits below, which can also be read and set later.
    """

    module = Path(__file__).with_name("view.js")
    formats = (*View.formats, ".gif")

    step = traitlets.CInt(0, help="0 is before the first step, and -1 means the last.").tag(sync=True)
    other_step = traitlets.CInt(0, help="The same for the second trace.").tag(sync=True)
    predict = traitlets.Bool(False, help="Ask what each accessor will do before showing it.").tag(sync=True)
    blobs = traitlets.List(traitlets.Unicode(), help="Show only these blobs and their steps.").tag(sync=True)
    fold = traitlets.Bool(True, help="Take a layer, or a loop's later repeats, as one step.").tag(sync=True)
    branch = traitlets.Bool(False, help="Show the lines of syncedmem.py that ran.").tag(sync=True)
    outline = traitlets.Bool(None, allow_none=True, help="List the steps; None: if any fold.").tag(sync=True)
    diagram = traitlets.Bool(None, allow_none=True, help="Draw the states; None: if it fits.").tag(sync=True)
    findings = traitlets.Bool(False, help="List all findings, not only those of the step.").tag(sync=True)
    timeline = traitlets.Bool(None, allow_none=True, help="Open that tab; None: if no blobs.").tag(sync=True)
    card = traitlets.Unicode(help="The Timeline tab's card; empty: the trace's own.").tag(sync=True)
    zoom = Zoom(help="The seconds in sight on the Timeline tab.").tag(sync=True)
    _quiz = traitlets.Dict({"score": [0, 0], "seen": {}}).tag(sync=True)  # Private, so in no saved page.

    def __init__(
        self,
        trace: Trace,
        other: Trace | None = None,
        *,
        event: int | None = None,
        titles: tuple[str, str] = ("Before", "After"),
        **options: Any,
    ) -> None:
        traces = [trace] if other is None else [trace, other]
        for each in traces:
            if not isinstance(each, Trace):
                raise TypeError(f"the player shows a Trace from record(), not {type(each).__name__}")
        if isinstance(titles, str) or len(titles) != 2:
            raise ValueError(f"titles must be two names, one for each trace, not {titles!r}")
        self._titles = ["Sync player"] if other is None else list(map(str, titles))
        self._traces = traces
        with no_collection():
            self._steps = [self._build(each) for each in traces]
            data = self._data()

        if event is not None:
            if "step" in options:
                raise TypeError("give step or event, not both")
            count = len(trace.events)
            if not -count <= operator.index(event) < count:
                raise IndexError(f"there is no event {event}: the trace has {count}")
            options["step"] = int(self._steps[0].of_events(event % count))
        super().__init__(data, **options)

    @property
    def score(self) -> list[int]:
        """Predictions: right, and made."""
        return list(self._quiz["score"])

    def _build(self, trace: Trace) -> Steps:
        return build_steps(trace)

    def _events(self) -> int:
        return sum(len(trace.events) for trace in self._traces)

    def _data(self) -> dict[str, Any]:
        return {
            "traces": [payload(steps) for steps in self._steps],
            "titles": self._titles,
            "summary": text.difference(*self._steps) if self._steps[1:] else text.headline(self._steps[0]),
            "totals": [text.totals_text(steps) for steps in self._steps],
            "timeline": self.answer_timeline() if self._events() <= _SHORT else None,
            "howToRecord": HOW_TO_RECORD,
        }

    def answer_timeline(self, card: str | None = None, saved: bool = False) -> dict[str, Any]:
        return timeline_payload(self._timelines(), self._titles, card, saved)

    def _timelines(self) -> list[Timeline]:
        return [trace.timeline() for trace in self._traces]

    def held_bytes(self) -> int:
        return super().held_bytes() + _BYTES_PER_EVENT * self._events()

    def saved_payload(self) -> dict[str, Any]:
        return self.payload | {"timeline": self.answer_timeline(self.card, saved=True)}

    @traitlets.validate("step", "other_step")
    def _check_step(self, proposal: Any) -> int:
        last, step = self._steps[0 if proposal.trait.name == "step" else -1].last, proposal.value
        if not -last - 1 <= step <= last:
            raise IndexError(f"there is no step {step}: the trace has steps 0 to {last}")
        return step % (last + 1)

    @traitlets.validate("blobs")
    def _check_blobs(self, proposal: Any) -> list[str]:
        names = dict.fromkeys(name for steps in self._steps for name in steps.names)
        if unknown := [name for name in proposal.value if name not in names]:
            some = ", ".join(list(names)[:20]) + (", ..." if len(names) > 20 else "")
            raise ValueError(f"the trace has no blob named {unknown[0]!r}; it has {some or 'none'}")
        return proposal.value

    @traitlets.validate("card")
    def _check_card(self, proposal: Any) -> str:
        card = proposal.value
        if not card or card in CARDS or card == own_card(self._timelines()):
            return card
        return short_name(find_card(card))

    def _shows_timeline(self) -> bool:
        """The same rule as in view.js. In Predict mode the timeline would give the copies away."""
        is_empty = not any(steps.names or steps.last for steps in self._steps)
        is_open = (
            not any(steps.has_blobs for steps in self._steps) if self.timeline is None else self.timeline
        )
        return is_open and not self.predict and not is_empty

    def _panes(self) -> list[tuple[Steps, str, int]]:
        return list(zip(self._steps, self._titles, (self.step, self.other_step), strict=False))

    def text(self) -> str:
        parts = [text.describe(steps, title, self.predict, step) for steps, title, step in self._panes()]
        if self._steps[1:]:
            parts.insert(0, "Sync player" + ("" if self.predict else f": {text.difference(*self._steps)}"))
        return "\n".join(parts)

    def drawing(self, small: bool) -> Drawing:
        if self._shows_timeline():
            shown = self.payload["timeline"]
            if not shown or (self.card or shown["card"]) not in shown["byCard"]:
                shown = self.answer_timeline(self.card)
            return timeline_picture(shown["byCard"][self.card or shown["card"]], self._titles, self.zoom)
        return figures.still(self._panes(), self.blobs, self.predict)

    def animation(self) -> bytes:
        return gif(figures.film(self._panes(), self.blobs, self.predict))
