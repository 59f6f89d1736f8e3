"""A Datum as a widget."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from caffeviz.proto.arrays import require_message
from caffeviz.views.base import View
from caffeviz.views.blob.view import MOST_SAVED
from caffeviz.views.drawing import Drawing
from caffeviz.views.record.source import Classes, RecordSource, class_names


class RecordView(View):
    """A Datum's bytes, fields and planes.

    Args:
        classes: Names for the labels, as a list or a dict.
        skipped: Unknown fields that a loader met. The view lists them by itself, from the bytes.
    """

    module = Path(__file__).with_name("view.js")

    def __init__(
        self, datum: Any, *, classes: Classes = None, skipped: Sequence[object] = (), **options: Any
    ) -> None:
        require_message(datum, "Datum")
        self._source = RecordSource(datum.SerializeToString(), None, class_names(classes))
        super().__init__(self._source.payload(), **options)

    def held_bytes(self) -> int:
        return super().held_bytes() + self._source.held_bytes()

    def text(self) -> str:
        return self._source.text()

    def drawing(self, small: bool) -> Drawing:
        return self._source.drawing(small)

    def saved_payload(self) -> Any:
        return self._source.payload(MOST_SAVED)

    def answer_planes(self, **args: Any) -> dict[str, Any]:
        return self._source.answer(**args)
