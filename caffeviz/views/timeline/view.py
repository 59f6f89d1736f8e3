"""The widget."""

from pathlib import Path
from typing import Any

import traitlets

from caffeviz.analysis.cards import CARDS, find_card, short_name
from caffeviz.analysis.timeline import Timeline
from caffeviz.views.base import View
from caffeviz.views.drawing import Drawing
from caffeviz.views.timeline.payload import (
    card_choices,
    headline,
    on_card,
    own_card,
    size_of,
    timeline_payload,
)
from caffeviz.views.timeline.picture import picture
from caffeviz.views.timeline.zoom import Zoom


class TimelineView(View):
    """Who works and who waits, on one time axis. Two timelines share one scale, and ``titles`` names them."""

    module = Path(__file__).with_name("view.js")

    card = traitlets.Unicode(help="The card to model; at first, the timeline's own.").tag(sync=True)
    zoom = Zoom(help="The seconds in sight, as (start, end); None for all.").tag(sync=True)

    def __init__(
        self,
        timeline: Timeline,
        other: Timeline | None = None,
        *,
        titles: tuple[str, str] = ("Before", "After"),
        card: str | None = None,
        **options: Any,
    ) -> None:
        self._timelines = [timeline] if other is None else [timeline, other]
        for each in self._timelines:
            if not isinstance(each, Timeline):
                raise TypeError(f"this view shows a Timeline, not {type(each).__name__}")
        if isinstance(titles, str) or len(titles) != 2:
            raise ValueError(f"titles must be two names, one for each timeline, not {titles!r}")
        self._titles = list(map(str, titles))
        card = own_card(self._timelines) if card is None else self._choice(card)
        super().__init__(self.answer_card(card), card=card, **options)

    def _choice(self, card: str) -> str:
        choices = card_choices(self._timelines)
        if card in choices:
            return card
        if not CARDS.keys() <= set(choices):
            raise ValueError(f"only the timeline of a recorded trace can be modelled on {card!r}")
        if not isinstance(card, str):
            raise TypeError("card takes a name; give a Card of your own to trace.timeline(card=...)")
        return short_name(find_card(card))

    @traitlets.validate("card")
    def _check_card(self, proposal: Any) -> str:
        return self._choice(proposal.value)

    def answer_card(self, card: str) -> dict[str, Any]:
        return timeline_payload(self._timelines, self._titles, card)

    def saved_payload(self) -> dict[str, Any]:
        return timeline_payload(self._timelines, self._titles, self.card, saved=True)

    def held_bytes(self) -> int:
        """A span or buffer takes about 300 bytes, and its part of the trace, kept for other cards, twice that."""
        spans = sum(size_of(line) * (3 if line.on_card else 1) for line in self._timelines)
        return super().held_bytes() + 300 * spans

    def text(self) -> str:
        timelines = on_card(self._timelines, self.card)
        if len(timelines) == 1:
            return repr(timelines[0])
        parts = [
            title + repr(line).removeprefix("Timeline")
            for title, line in zip(self._titles, timelines, strict=True)
        ]
        return "\n".join([f"Timelines: {headline(timelines, self._titles)}", *parts])

    def drawing(self, small: bool) -> Drawing:
        payload = self.payload if self.card in self.payload["byCard"] else self.answer_card(self.card)
        return picture(payload["byCard"][self.card], self._titles, self.zoom)
