"""A solverstate or a BlobProtoVector as a widget."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from caffeviz.io.protos import naming
from caffeviz.text import format_bytes, printable
from caffeviz.views.blob import picture
from caffeviz.views.net import table
from caffeviz.views.net.base import ListingView, skipped_lines
from caffeviz.views.net.blobs import ListedBlobs

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class BlobListView(ListingView):
    """The blobs of a SolverState or BlobProtoVector, with their statistics.

    Args:
        skipped: The unknown fields that the file held, to be listed.
        blob: The name of the blob that is open, such as "history[0]", or None.
    """

    module = Path(__file__).with_name("bloblist.js")

    def __init__(self, message: Any, *, skipped: Sequence[object] = (), **options: Any) -> None:
        kind = message.DESCRIPTOR.name
        field = "history" if kind == "SolverState" else "blobs"
        self._listed, blobs, notes = ListedBlobs(), [], []
        for i, proto in enumerate(getattr(message, field)):
            with naming(name := f"{field}[{i}]"):
                blobs.append(self._listed.add_proto(name, proto))
        size = format_bytes(sum(blob["bytes"] for blob in blobs))
        facts = [f"{len(blobs):,} blob{'s' * (len(blobs) != 1)} ({size})"]
        if kind == "SolverState":
            facts[:0] = [f"iteration {message.iter:,}", f"current_step {message.current_step}"]
            notes += [f"The weights are in {printable(message.learned_net)}"] * bool(message.learned_net)
            notes.append(
                "The history is what the solver keeps for each parameter in turn: for SGD, its momentum."
            )
        payload = {"name": kind, "facts": facts, "notes": notes, "blobs": blobs}
        super().__init__(payload | {"skipped": list(map(str, skipped))}, **options)

    def _parts(self) -> tuple[list[str], list[table.Row]]:
        payload = self.payload
        heading = [f"{payload['name']}: {', '.join(payload['facts'])}", *payload["notes"]]
        return heading, [([blob["name"], *table.blob_cells(blob)], blob) for blob in payload["blobs"]]

    def text(self) -> str:
        heading, rows = self._parts()
        return "\n".join(heading + table.as_text(rows) + skipped_lines(self.payload["skipped"]))

    def draw(self, figure: "Figure") -> None:
        picture.draw(table.scene_of(*self._parts(), 900), figure)

    def picture(self) -> bytes:
        return picture.picture(table.scene_of(*self._parts(), 40))
