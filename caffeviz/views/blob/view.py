"""The blob viewer as a widget."""

import operator
from pathlib import Path
from typing import Any

import numpy as np
import traitlets

from caffeviz.trace import paused
from caffeviz.views.base import View
from caffeviz.views.blob.source import BUDGET, BlobSource
from caffeviz.views.drawing import Drawing

MOST_SAVED = 16_000_000  # A saved page holds the whole blob up to this many bytes, and else the present page.
_CAFFE_SIDES = {"cpu": "host", "gpu": "device"}


class BlobView(View):
    """A Blob, SyncedMemory, array or BlobProto as it is now. Each setting is an option and an attribute.

    Args:
        name: The title, in place of the blob's own name.
        dtype: How to read a SyncedMemory's bytes.
        field: "data" or "diff".
        side: "host", "device", or "both" with their difference. By default, a side that is current.
        arrange: "channels", "image", "filters" (out x in x h x w) or "images". By default, by the shape.
        scale: "shared" by all channels, one for each "channel", or shared and "clipped" at 99%.
        grey: Grey levels in place of zero-centred colours.
        bgr: Whether a colour image's channels are in Caffe's order. By default they are, unless they are the
            last axis, as in an image from Pillow.
        selection: The index of the selected element, or None.
    """

    module = Path(__file__).with_name("view.js")

    field = traitlets.Unicode().tag(sync=True)
    side = traitlets.Unicode().tag(sync=True)
    arrange = traitlets.Unicode().tag(sync=True)
    scale = traitlets.Unicode().tag(sync=True)
    grey = traitlets.Bool().tag(sync=True)
    bgr = traitlets.Bool().tag(sync=True)
    selection = traitlets.Any(None, allow_none=True).tag(sync=True)

    def __init__(
        self, thing: Any, *, name: str | None = None, arrange: str = "auto", dtype: Any = None, **options: Any
    ) -> None:
        with paused():
            self._source = source = BlobSource(thing, name, arrange, dtype=dtype)
        settings = source.settings
        if options.get("field") in source.fields:
            settings["side"] = source.current_side(options["field"])
        super().__init__(source.payload(), **settings | options)

    @traitlets.validate("field", "side", "arrange", "scale")
    def _check_choice(self, proposal: Any) -> str:
        name, value = proposal.trait.name, _CAFFE_SIDES.get(proposal.value, proposal.value)
        sides = list(self._source.fields["data"]["sides"])
        choices = {
            "field": list(self._source.fields),
            "side": [*sides, "both"] if len(sides) > 1 else sides,
            "arrange": list(self._source.layouts),
            "scale": ["shared", "channel", "clipped"],
        }[name]
        if value not in choices:
            raise ValueError(f"{name} must be {' or '.join(map(repr, choices))} here, not {proposal.value!r}")
        return value

    @traitlets.validate("selection")
    def _check_selection(self, proposal: Any) -> tuple[int, ...] | None:
        if proposal.value is None:
            return None
        given = proposal.value if np.iterable(proposal.value) else [proposal.value]
        index, shape = tuple(map(operator.index, given)), self._source.shape
        inside = len(index) == len(shape) and all(-n <= i < n for i, n in zip(index, shape, strict=False))
        if not inside or not self._source.count:
            raise IndexError(f"the selection {index} is not an element of the shape {shape}")
        return tuple(i % n for i, n in zip(index, shape, strict=True))

    @property
    def selected_offset(self) -> int | None:
        """The selected element's flat offset."""
        if self.selection is None:
            return None
        offset = 0
        for i, size in zip(self.selection, self._source.shape, strict=True):
            offset = offset * size + i
        return offset

    @property
    def selected_value(self) -> Any:
        """The selected element's value, as shown. With both sides on screen, it is the current one's."""
        side = self._source.current_side(self.field) if self.side == "both" else self.side
        buffer = self._source.fields[self.field]["sides"][side]["buffer"]
        if self.selection is None or buffer is None:
            return None
        with paused():
            values = self._source.values(tuple(range(i, i + 1) for i in self.selection))[buffer]
        return values.astype(self._source.dtype).item()

    def refresh(self) -> None:
        """Look at the blob again. Until then the view shows it as it was."""
        source, shape = self._source, self._source.shape
        was_current = self.side == source.current_side(self.field)
        with paused():
            source.refresh()
        with self.hold_sync():
            if source.shape != shape:
                self.selection, self.arrange = None, source.settings["arrange"]
            if was_current:
                self.side = source.current_side(self.field)
            self.update(source.payload())

    def _settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._source.settings}

    def held_bytes(self) -> int:
        return super().held_bytes() + self._source.held_bytes()

    def release(self) -> None:
        self._source.release()

    def text(self) -> str:
        return self._source.text()

    def drawing(self, small: bool) -> Drawing:
        try:
            return self._source.drawing(small, **self._settings())
        except LookupError:
            if not small:
                raise
            return self._source.drawing(small)  # Displaying again must work whatever became of the blob.

    def saved_payload(self) -> Any:
        budget = MOST_SAVED if self._source.nbytes <= MOST_SAVED else BUDGET
        return self._source.payload(budget, **self._settings())

    def answer_page(self, window: list[list[int]]) -> dict[str, Any]:
        return self._source.answer(window)

    def answer_refresh(self) -> None:
        self.refresh()
