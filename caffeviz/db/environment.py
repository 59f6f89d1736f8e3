"""One LMDB environment for each file, shared by all that have it open: LMDB allows a process no more."""

import errno
import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakSet, WeakValueDictionary, finalize

from caffeviz.db.folder import DATA, HEADER_BYTES, LOCK
from caffeviz.db.pages import DamagedPage, NamedDatabases, Tree, is_version_1, is_whole

if TYPE_CHECKING:
    from caffeviz.db.cursor import Cursor

FIRST_MAP_SIZE = 2**20

_shared: "WeakValueDictionary[tuple[int, int], Environment]" = WeakValueDictionary()
_opening = threading.RLock()


def _identity(folder: Path) -> tuple[int, int] | None:
    try:
        status = (folder / DATA).stat()
    except FileNotFoundError:
        return None
    return status.st_dev, status.st_ino


class Environment:
    """The memory map of one data.mdb. Hold ``lock`` while using it or its cursors."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.lock = threading.RLock()
        self.cursors: WeakSet[Cursor] = WeakSet()
        self.users: WeakSet[object] = WeakSet()
        self._lmdb: Any = None
        self._reader: Any = None  # The same file, for checking its pages.
        self._tree: tuple[int, Tree] | None = None
        self._whole: tuple[int, int] | None = None  # The last transaction and file size found to agree.
        self._writable = self._locking = False
        self._file: tuple[int, int] | None = None

    @classmethod
    def acquire(cls, folder: Path, user: object, writable: bool) -> "Environment":
        """The folder's environment, opened or made writable as needed. It lasts while it has users."""
        with _opening:
            self = _shared.get(_identity(folder) or (0, 0)) or cls(folder)
            with self.lock:
                self.folder = folder.resolve()
                self.users.add(user)
                try:
                    if _identity(self.folder):
                        # Looked at read-only first: on Windows, opening to write pads a short file with zeros.
                        if self._lmdb is None:
                            self._open(writable=False)
                        self._check_content()
                    if writable and not self._writable:
                        self._open(writable)
                except BaseException:  # A notebook keeps the traceback, which would keep the file open.
                    self.release(user)
                    raise
                _shared[self._file or (0, 0)] = self
            return self

    def release(self, user: object) -> None:
        """Give up one user's share."""
        with _opening, self.lock:
            self.users.discard(user)
            if not self.users:
                self._close()

    @staticmethod
    def is_open(folder: Path) -> bool:
        """Whether this process has the folder's database open."""
        self = _shared.get(_identity(folder) or (0, 0))
        return self is not None and self._lmdb is not None

    @staticmethod
    def evict(folder: Path) -> None:
        """Close a folder's environments under their users, where an open database cannot be replaced."""
        with _opening:
            for file, self in list(_shared.items()):
                if self.folder == folder.resolve():
                    del _shared[file]
                    with self.lock:
                        self._close()

    def _open(self, writable: bool) -> None:
        import lmdb

        if writable and not all(os.access(p, os.W_OK) for p in (self.folder, *self.folder.glob("*.mdb"))):
            raise PermissionError(f"cannot write to {self.folder}: it is read-only")
        # On Windows the file takes the map's size, and cannot shrink while another process reads it.
        size = (self.folder / DATA).stat().st_size if _identity(self.folder) else 0
        options: dict[str, Any] = {"map_size": max(FIRST_MAP_SIZE, size), "mode": 0o777, "max_readers": 1024}
        old_lmdb = int(lmdb.__version__.split(".")[0]) < 3
        if _identity(self.folder) is None and not old_lmdb:
            options["lib_version"] = 0  # The file format that Caffe reads.
        elif _identity(self.folder) and old_lmdb and is_version_1(self.folder / DATA):
            raise ValueError(
                f"{self.folder} was written by LMDB 1.0, whose format neither Caffe nor lmdb {lmdb.__version__} "
                'reads; pip install "lmdb>=3" to read it here'
            )
        # A reader takes part in locking where a writer has set it up, but creates no file of its own.
        locking = writable or os.access(self.folder / LOCK, os.W_OK)
        self._close()
        if old_lmdb:  # It knows a database by its path, so a replaced one blocks its successor.
            self.evict(self.folder)
        with self.translating():
            self._lmdb = lmdb.open(
                os.fspath(self.folder), readonly=not writable, lock=locking, create=False, **options
            )
        self._reader = (self.folder / DATA).open("rb", buffering=0)
        finalize(self, self._reader.close)
        self._writable, self._locking, self._file = writable, locking, _identity(self.folder)

    def _close(self) -> None:
        self._suspend_cursors()
        if self._lmdb is not None:
            self._lmdb.close()
            self._reader.close()
            self._lmdb = self._tree = None
            self._writable = False

    def _suspend_cursors(self) -> None:
        for cursor in list(self.cursors):
            cursor._suspend()

    def _resize(self, size: int) -> None:
        """Map the file anew. That moves every page, so cursors let go first and find their place later."""
        self._suspend_cursors()
        self._lmdb.set_mapsize(size)

    def _check_content(self) -> None:
        """Refuse a file that is cut short, or holds named databases. Damage is reported only where it is met."""
        with self.translating(), self.begin() as transaction, suppress(DamagedPage):
            self.tree(transaction.id()).check(b"")

    def _check_length(self) -> None:
        """LMDB trusts its header, and touching a page past the end of the file kills the process."""
        needed = HEADER_BYTES
        if (size := os.fstat(self._reader.fileno()).st_size) >= needed:  # The header is read through the map.
            header, page_size = self._lmdb.info(), self._lmdb.stat()["psize"]
            needed = (header["last_pgno"] + 1) * page_size
            size = os.fstat(self._reader.fileno()).st_size  # Another process may just have added to both.
            state = header["last_txnid"], size
            # LMDB leaves free pages at the end unwritten, so a short file may yet be whole.
            if size >= needed or state == self._whole or is_whole(self._reader, page_size, state[0]):
                self._whole = state
                return
        raise ValueError(f"{self.folder} is truncated: its {DATA} has {size:,} of {needed:,} bytes")

    @contextmanager
    def translating(self) -> Iterator[None]:
        """Raise lmdb's errors as built-in ones."""
        import lmdb

        try:
            yield
        except (lmdb.ReadonlyError, lmdb.LockError) as error:
            raise PermissionError(f"cannot open the database {error}") from None
        except DamagedPage as error:
            raise ValueError(f"{self.folder} is corrupted: {error}") from None
        except NamedDatabases as error:
            raise ValueError(f"{self.folder} {error}") from None
        except lmdb.Error as error:
            reason = str(error).removeprefix(f"{self.folder}: ")
            if "MDB_" in reason and not isinstance(error, lmdb.ReadersFullError):
                raise ValueError(f"{self.folder} is corrupted, or not an LMDB database: {reason}") from None
            if reason == f"mdb_txn_commit: {os.strerror(errno.EIO)}":  # LMDB's word for a write cut short.
                reason += "; is the disk full?"
            raise OSError(f"{self.folder}: {reason}") from None

    def begin(self, write: bool = False) -> Any:
        """A new LMDB transaction. It gives views of the map: copy them before letting go of ``lock``."""
        import lmdb

        if self._lmdb is None:
            raise ValueError(f"{self.folder} was closed or replaced; open it again")
        self._check_length()
        while True:
            try:
                return self._lmdb.begin(write=write, buffers=True)
            except lmdb.MapResizedError:
                self._resize(0)  # Another process grew the map: adopt its size.

    def revision(self) -> tuple[int, ...] | None:
        """Something that changes when the records do. None if the folder no longer holds this file."""
        with self.lock:
            if self._lmdb is None or _identity(self.folder) != self._file:
                return None
            status = os.fstat(self._reader.fileno())
            return status.st_ino, status.st_mtime_ns, self._lmdb.info()["last_txnid"]

    def require_intact(self, transaction: Any) -> None:
        """A writer spares only the pages of readers that have signed the lock file."""
        if not self._locking and self._lmdb.info()["last_txnid"] != transaction.id():
            raise RuntimeError(
                f"another process wrote to {self.folder} while this one was reading it without a lock "
                f"(its {LOCK} was missing or read-only); start again with a new cursor"
            )

    def tree(self, transaction: int) -> Tree:
        """The checker of the pages that a transaction, just begun, will read."""
        if self._tree is None or self._tree[0] != transaction:
            self._tree = transaction, Tree(self._reader, self._lmdb.stat()["psize"], transaction)
        return self._tree[1]

    def write(self, records: Mapping[bytes, bytes]) -> None:
        """Store all of the records or none, growing the map until they fit."""
        import lmdb

        with self.lock, self.translating():
            if _identity(self.folder) != self._file:
                raise ValueError(f"{self.folder} was replaced or removed since it was opened; open it again")
            while True:
                try:
                    with self.begin(write=True) as transaction:
                        previous = transaction.id() - 1
                        Tree(self._reader, self._lmdb.stat()["psize"], previous, free=True).check_all()
                        self.tree(previous).check_each(records)
                        self.tree(previous).check(min(records, default=b""), 1)
                        for cursor in list(self.cursors):
                            cursor._remember(records, transaction)
                        place = transaction.cursor()
                        # Records that all come after the last one are appended, which fills each page.
                        append = bool(records) and not place.set_range(min(records))
                        place.putmulti(sorted(records.items()), append=append)
                    return
                except lmdb.MapFullError:
                    wanted = self._lmdb.info()["map_size"] + sum(map(len, records.values()))
                    self._resize(2 * wanted // FIRST_MAP_SIZE * FIRST_MAP_SIZE)
