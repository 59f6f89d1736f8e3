"""How a view enters a notebook's output.

JupyterLab and nbconvert prefer a widget to the picture beside it even where its kernel is gone, and then show
an error or nothing. So their output holds only the picture and the text. For JupyterLab the picture carries
a mark, by which shared/widget.js finds it and puts the live view in its place.
"""

import os
import sys
import zlib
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


def marked(png: bytes, mark: str) -> bytes:
    """The picture with a text chunk near its start."""
    chunk = b"tEXtcaffeviz\0" + mark.encode("ascii")
    framed = (len(chunk) - 4).to_bytes(4, "big") + chunk + zlib.crc32(chunk).to_bytes(4, "big")
    return png[:_PNG_HEADER] + framed + png[_PNG_HEADER:]
