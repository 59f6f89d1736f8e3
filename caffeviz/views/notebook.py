"""How a view enters a notebook's output.

JupyterLab and nbconvert prefer a widget to the picture beside it even where its kernel is gone, and then show
an error or nothing. So their output holds only the picture and the text. For JupyterLab the picture carries
a mark, by which shared/widget.js finds it and puts the live view in its place.

The kernel can replace an output's picture only until the browser is reloaded. So in JupyterLab the widget is
sent each new picture too, and puts it into the notebook itself.
"""

import os
import sys
import zlib
from collections.abc import Callable
from typing import Any, Literal

WIDGET = "application/vnd.jupyter.widget-view+json"
REMINDER = "This is a still picture. Run its cell in Jupyter for the live view."
_PNG_HEADER = 33  # Bytes of the signature and the first chunk.


def shell() -> Any:
    """IPython's shell, or None in a plain script."""
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


def client() -> Literal["jupyterlab", "batch", "other"]:
    """What asked for the running cell. Notebook 7 counts as JupyterLab; nbconvert and nbval are "batch"."""
    request = shell().get_parent() if hasattr(shell(), "get_parent") else {}
    if "deletedCells" in request.get("metadata", {}):
        return "jupyterlab"
    is_unattended = request.get("content", {}).get("allow_stdin") is False
    return "batch" if is_unattended and "VOILA_KERNEL_ID" not in os.environ else "other"


def call_on(event: str, callback: Callable[..., None]) -> None:
    """Register with IPython, once."""
    if callback not in shell().events.callbacks[event]:
        shell().events.register(event, callback)


class Output:
    """Displays a view's data. The text stays as it was first, for a later run's is compared with it."""

    def __init__(self, data: dict[str, Any], metadata: dict[str, Any]) -> None:
        from IPython.display import display

        self.has_picture = "image/png" in data and hasattr(shell(), "get_parent")  # A terminal shows none.
        self._data = {kind: value for kind, value in data.items() if kind != "image/png"}
        self._metadata = metadata
        self._handle = display(data, metadata=metadata, raw=True, display_id=self.has_picture or None)

    def replace_picture(self, png: str) -> None:
        """``png`` is in base64."""
        self._handle.update(self._data | {"image/png": png}, metadata=self._metadata, raw=True)


def marked(png: bytes, mark: str) -> bytes:
    """The picture with a text chunk near its start."""
    chunk = b"tEXtcaffeviz\0" + mark.encode("ascii")
    framed = (len(chunk) - 4).to_bytes(4, "big") + chunk + zlib.crc32(chunk).to_bytes(4, "big")
    return png[:_PNG_HEADER] + framed + png[_PNG_HEADER:]
