"""A solverstate or a BlobProtoVector as a widget."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from caffeviz.io import format_proto
from caffeviz.io.protos import naming
from caffeviz.proto import SolverState
from caffeviz.util.text import counted, format_bytes
from caffeviz.views.drawing import Drawing
from caffeviz.views.net import table
from caffeviz.views.net.base import ListingView, skipped_lines
from caffeviz.views.net.blobs import ListedBlobs
from caffeviz.views.paths import without_folders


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
        facts = [f"{counted(len(blobs), 'blob')} ({size})"]
        if kind == "SolverState":
            facts[:0] = [f"iteration {message.iter:,}", f"current_step {message.current_step}"]
            if message.learned_net:
                field_text = format_proto(SolverState(learned_net=message.learned_net)).strip()
                notes.append(f"{field_text} names the weights.")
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

    def drawing(self, small: bool) -> Drawing:
        return self._beside_blob(table.table_drawing(*self._parts(), self.blob, small), small)

    def saved_payload(self) -> Any:
        return super().saved_payload() | {"notes": list(map(without_folders, self.payload["notes"]))}
