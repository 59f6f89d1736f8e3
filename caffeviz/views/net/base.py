"""What the views that list blobs share."""

import difflib
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

import traitlets

from caffeviz.util.text import counted
from caffeviz.views.base import View
from caffeviz.views.drawing import Drawing
from caffeviz.views.net.blobs import ListedBlobs


def check_name(name: Any, names: Collection[str], noun: str) -> str | None:
    if name is not None and name not in names:
        near = difflib.get_close_matches(str(name), names, 1, 0)
        raise ValueError(f"there is no {noun} {name!r}" + (f"; the nearest is {near[0]!r}" if near else ""))
    return name


def skipped_lines(skipped: Sequence[object]) -> list[str]:
    """The unknown fields that a file held, for a text form."""
    heading = f"Skipped {counted(len(skipped), 'field')} that stock Caffe lacks:"
    return [heading, *(f"  {field}" for field in skipped)] if skipped else []


class ListingView(View):
    """A view that lists blobs, of which the one named by ``blob`` is open in the viewer."""

    _listed: ListedBlobs
    blob = traitlets.Unicode(None, allow_none=True).tag(sync=True)

    def __init__(self, payload: dict[str, Any], **options: Any) -> None:
        if (key := check_name(options.get("blob"), self._listed.keys, "blob with values named")) is not None:
            payload = payload | {"opened": [(key, self._listed.open(key))]}
        super().__init__(payload, **options)

    @traitlets.validate("blob")
    def _check_blob(self, proposal: Any) -> str | None:
        return check_name(proposal.value, self._listed.keys, "blob with values named")

    def held_bytes(self) -> int:
        return super().held_bytes() + self._listed.held_bytes()

    def release(self) -> None:
        self._listed.release()

    def _beside_blob(self, drawing: Drawing, small: bool, field: str = "data") -> Drawing:
        """The listing with the open blob to its right. A notebook's picture has no room for that."""
        if self.blob is not None and not small:
            with suppress(LookupError):  # The net is gone, and its values with it.
                drawing.paste(self._listed.drawing(self.blob, field), drawing.width + 8, 0)
        return drawing

    def saved_payload(self) -> Any:
        return self.payload | {"opened": self._listed.saved()}

    def answer_blob(self, key: str) -> dict[str, Any]:
        return self._listed.open(key)

    def answer_page(self, key: str, args: dict[str, Any]) -> dict[str, Any]:
        return self._listed.page(key, args)
