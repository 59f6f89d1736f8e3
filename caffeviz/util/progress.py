"""The progress bar of jobs that may or may not take long."""

import math
import time
from typing import Any

QUIET_SECONDS = 1.0


class Bar:
    """``shown`` is True for a bar, False for none, and None for one that appears after ``QUIET_SECONDS``.

    tqdm, which takes the ``options``, is loaded only then.
    """

    def __init__(self, total: int, shown: bool | None, **options: Any) -> None:
        self._total, self._done, self._options = total, 0, options
        self._due = time.monotonic() + (QUIET_SECONDS if shown is None else 0 if shown else math.inf)
        self._tqdm: Any = None

    def update(self, count: int = 1, note: str = "") -> None:
        if self._tqdm is None and time.monotonic() >= self._due:
            from tqdm import tqdm  # As text: a widget would be an error message in a reopened notebook.

            self._tqdm = tqdm(total=self._total, initial=self._done, **self._options)
        self._done += count
        if self._tqdm is not None:
            self._tqdm.set_postfix_str(note, refresh=False)
            self._tqdm.update(count)

    def close(self) -> None:
        if self._tqdm is not None:
            self._tqdm.close()
