"""Which lessons nbval runs, and how it compares the numbers of a cell that has a ``tolerance`` in its metadata.

Training amplifies rounding, so its results differ a little from one BLAS or device to the next.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from caffeviz.course.handout import needs_torch, read_notebook
from caffeviz.course.outputs import close_text


def pytest_ignore_collect(collection_path: Path) -> bool | None:
    """A lesson that needs PyTorch runs only when it is named, as ``make test-torch`` does."""
    return (collection_path.suffix == ".ipynb" and needs_torch(read_notebook(collection_path))) or None


def pytest_collection_modifyitems(items: Iterable[Any]) -> None:
    for item in items:
        if hasattr(item, "cell") and "tolerance" in item.cell.metadata:
            _tolerate(item, item.cell.metadata["tolerance"])


def _tolerate(item: Any, tolerance: float) -> None:
    """A text that is close to a stored one is sanitised into it. Any other is left for nbval to report."""
    exact = item.sanitize
    stored = [
        exact(out.get("text") or out.get("data", {}).get("text/plain", "")) for out in item.cell.outputs
    ]

    def sanitize(text: Any) -> Any:
        text = exact(text)
        return next(
            (old for old in stored if isinstance(text, str) and close_text(text, old, tolerance)), text
        )

    item.sanitize = sanitize
