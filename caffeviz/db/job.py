"""What is written between opening a database and closing it, and whether that has succeeded."""

import sys
import warnings
from collections.abc import Iterable
from pathlib import Path

from caffeviz.db.folder import DATA
from caffeviz.db.pending import Pending
from caffeviz.io.batch import key_text


def _last_uncaught() -> object:
    """The error that last ended a notebook's cell, or a line at the prompt."""
    return getattr(sys, "last_value", None)


class Job:
    """``pending`` is the database being built, if it is to take its place only at the end."""

    def __init__(self, path: Path, pending: Pending | None = None, writes: bool = False) -> None:
        self.uncommitted: set[bytes] = set()
        self._path, self._pending = path, pending
        self._committed = self._transaction_failed = False
        # Errors from before are not this job's. A reader does not note them, which would keep their frames alive.
        self._handling, self._uncaught = (sys.exception(), _last_uncaught()) if writes else (None, None)

    def settle(self, keys: Iterable[bytes], stored: bool) -> None:
        """Note how a transaction ended."""
        self.uncommitted.difference_update(keys)
        self._committed |= stored
        self._transaction_failed, self._uncaught = not stored, _last_uncaught()

    def has_succeeded(self) -> bool:
        """The verdict for a plain ``close``, which also serves to tidy up after a failure."""
        if sys.exception() not in (None, self._handling):  # In a "finally" or an "except".
            return False
        if self._pending is None or self.uncommitted:
            return True  # As far as the caller knows. ``finish`` tells what is missing.
        failed = self._transaction_failed or self._uncaught is not _last_uncaught()
        if failed and self._committed:
            raise ValueError(
                f"an error came after the last commit, so the new {self._path} may be incomplete and has not "
                "taken its place. If it is complete, call new_transaction().commit() and close it again"
            )
        return not failed

    def finish(self, succeeded: bool) -> None:
        """End the job, whose database is closed by now."""
        pending, self._pending = self._pending, None
        self._handling = self._uncaught = None
        try:
            if succeeded and self.uncommitted:
                outcome = "it is left as it was" if pending else "it holds only what was"
                raise ValueError(f"{self._missing()}, so {outcome}. Call commit() before closing it")
            if succeeded and pending:
                if self._committed or not (self._path / DATA).exists():
                    pending.install()
                else:
                    warnings.warn(f"nothing was committed, so {self._path} is left as it was", stacklevel=4)
        finally:
            if pending:
                pending.discard()

    def warn_unclosed(self) -> None:
        """Say what is lost with a database that was dropped while open."""
        if self._pending and self._committed:
            warnings.warn(f"the new {self._path} was never closed, so it is dropped", stacklevel=1)
        elif self.uncommitted:
            warnings.warn(self._missing(), stacklevel=1)

    def _missing(self) -> str:
        first, more = key_text(min(self.uncommitted)), len(self.uncommitted) - 1
        records = f"record {first} and {more:,} more were" if more else f"record {first} was"
        return f"{records} put into {self._path} but never committed"
