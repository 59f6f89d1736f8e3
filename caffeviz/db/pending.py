"""A new database that is built out of sight, and takes its place only once it is finished."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from caffeviz.db.environment import Environment
from caffeviz.db.folder import DATA, LOCK, check_new
from caffeviz.util import atomic


class Pending:
    """``folder`` is where the database is built, and ``target`` where it goes."""

    def __init__(self, target: Path, overwrite: bool) -> None:
        self.target, self._overwrite = target, overwrite
        if sys.platform == "win32" and (target / DATA).exists() and not Environment.is_open(target):
            with self._explaining():  # Better now than at the end of a long job.
                os.replace(target / DATA, target / DATA)
        if target.is_dir():  # It may be on another disk than its parent.
            atomic.sweep(target.parent)
        try:
            self._draft = atomic.Draft(target if target.is_dir() else target.parent)
        except OSError as error:
            raise OSError(error.errno, error.strerror, os.fspath(target)) from None
        self.folder, self.discard = self._draft.path, self._draft.discard
        self.folder.mkdir()

    def install(self) -> None:
        """Put the database, which is closed by now, in place in one step. Other files in the target stay."""
        if not self.target.exists():
            self.folder.rename(self.target)
            return
        check_new(self.target, self._overwrite)
        data, lock = self.target / DATA, self.target / LOCK
        if data.exists():
            shutil.copymode(data, self.folder / DATA)
        if sys.platform == "win32":
            Environment.evict(self.target)
        with self._explaining():
            lock.unlink(missing_ok=True)  # It describes the old file, whose readers keep both.
            try:
                (self.folder / DATA).replace(data)
            finally:
                lock.touch()  # Readers sign in here, so that a later writer spares their pages.
        shutil.copymode(data, lock)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except PermissionError:
            if sys.platform != "win32":
                raise
            raise PermissionError(f"cannot replace {self.target}: {atomic.IN_USE}") from None
