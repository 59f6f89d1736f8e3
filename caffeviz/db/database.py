"""Caffe's DB and Transaction on LMDB, and the Pythonic ``open_db``."""

import io
import operator
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from itertools import chain
from pathlib import Path
from typing import Any, Self
from weakref import WeakSet, finalize

import numpy as np

from caffeviz.db import folder
from caffeviz.db.cursor import Cursor, as_key
from caffeviz.db.environment import Environment
from caffeviz.db.job import Job
from caffeviz.db.pending import Pending
from caffeviz.io.batch import Record
from caffeviz.io.protos import StrPath, naming
from caffeviz.proto import DataParameter
from caffeviz.util.paths import expanded


class Mode(StrEnum):
    """How a database is opened. The plain strings do as well."""

    READ = "read"
    WRITE = "write"
    NEW = "new"


class Transaction:
    """Records that wait in memory until ``commit`` stores them all at once. Commits on leaving ``with``."""

    def __init__(self, db: "DB") -> None:
        self._db = db
        self._records: dict[bytes, bytes] = {}

    def put(self, key: bytes | str, value: Any) -> None:
        """Add or replace a record. The value is bytes, UTF-8 text or a message such as a Datum."""
        if hasattr(value, "SerializeToString"):
            value = value.SerializeToString()
        elif isinstance(value, str):
            value = value.encode("utf-8")
        elif not isinstance(value, bytes | bytearray | memoryview):
            raise TypeError(f"a value is bytes or a message, got {type(value).__name__}; see array_to_datum")
        self._db._require_writable()
        key = as_key(key)
        self._records[key] = bytes(value)
        self._db._job.uncommitted.add(key)

    def commit(self) -> None:
        """Store the records on disk. The transaction is then empty, and can be used again."""
        self._db._require_writable()
        job = self._db._job
        job.settle(self._records, stored=False)  # If the write fails, its own error says so.
        self._db._opened().write(self._records)
        job.settle((), stored=True)
        self._records = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *failure: object) -> None:
        if kind is None:
            self.commit()
        else:
            self._db._job.settle(self._records, stored=False)
            self._records = {}


class DB:
    """An LMDB database: records in the order of their keys. See ``open_db``."""

    def __init__(self) -> None:
        self.path = Path()
        self.mode: Mode | None = None  # None while closed.
        self._environment: Environment | None = None
        self._cursors: WeakSet[Cursor] = WeakSet()
        self._job = Job(self.path)

    def open(self, source: StrPath, mode: str = Mode.READ, overwrite: bool = False) -> None:
        """Open a database's folder. With "new" and ``overwrite``, the old records stay until ``close``."""
        self._open(source, mode, overwrite, hidden=overwrite)

    def _open(self, source: StrPath, mode: str, overwrite: bool, hidden: bool) -> None:
        if str(mode).lower() not in list(Mode):
            raise ValueError(f"mode is 'read', 'write' or 'new', got {mode!r}")
        mode, path = Mode(mode.lower()), Path(expanded(source))
        if overwrite and mode != Mode.NEW:
            raise ValueError(f"overwrite goes with mode 'new', not '{mode}'")
        if path.name == folder.DATA and path.is_file():
            path = path.parent
        self.close()
        if mode == Mode.NEW:
            folder.check_new(path, overwrite)
        else:
            folder.check_existing(path, may_be_empty=mode == Mode.WRITE)
        self.path = path.absolute()
        pending = Pending(self.path, overwrite) if hidden else None
        if mode == Mode.NEW and not hidden:
            path.mkdir()
        self._environment = Environment.acquire(
            pending.folder if pending else self.path, self, writable=mode != Mode.READ
        )
        self.mode, self._job = mode, Job(self.path, pending, writes=mode != Mode.READ)
        self._unclosed = finalize(self, self._job.warn_unclosed)

    def close(self) -> None:
        """Close the database and its cursors. Records that were put but not committed are an error.

        A database that overwrites another takes its place now, unless nothing was committed or the job has failed.
        """
        if self.mode is not None:
            self._close(self._job.has_succeeded())

    def _close(self, succeeded: bool) -> None:
        if self.mode is None:
            return
        for cursor in list(self._cursors):
            cursor.close()
        self._opened().release(self)
        self.mode = self._environment = None
        self._unclosed.detach()
        self._job.finish(succeeded)

    def new_cursor(self) -> Cursor:
        """A cursor at the first record."""
        cursor = Cursor(self._opened())
        self._cursors.add(cursor)
        return cursor

    def new_transaction(self) -> Transaction:
        """An empty transaction."""
        self._require_writable()
        return Transaction(self)

    def __len__(self) -> int:
        with self._reading() as transaction:
            return transaction.stat()["entries"]

    def __getitem__(self, key: bytes | str) -> bytes:
        with self._reading(as_key(key)) as transaction:
            value = transaction.get(as_key(key))
            if value is None:
                raise KeyError(key)
            return bytes(value)

    def __contains__(self, key: bytes | str) -> bool:
        with self._reading(as_key(key)) as transaction:
            return transaction.cursor().set_key(as_key(key))

    def __iter__(self) -> Iterator[Record]:
        with self.new_cursor() as cursor:
            count = 1
            while records := cursor.take(count):
                yield from records
                count = min(256, 2**16 // (1 + len(records[-1][1])) + 1)

    def keys(self, start: bytes | str = b"") -> Iterator[bytes]:
        """The keys in order, from the first that is ``start`` or later."""
        with self.new_cursor() as cursor:
            cursor.seek(start)
            while keys := cursor.take_keys(64):
                yield from keys

    def batches(self, size: int, is_color: bool | None = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """One pass over the Datums as new float32 arrays: N x C x H x W images, and N labels.

        The last batch may be short. Encoded images are decoded as by ``datum_to_array``.
        """
        if operator.index(size) < 1:
            raise ValueError(f"a batch holds at least one record, got size {size}")
        return self._batches(size, is_color)

    def _batches(self, size: int, is_color: bool | None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        with self.new_cursor() as cursor, naming(self.path):
            rest = iter(lambda: cursor.take_arrays(size, is_color), None)
            for images, labels in chain(cursor.raw_batches(size), rest):
                yield images.astype(np.float32), labels.astype(np.float32)

    def revision(self) -> object:
        """A value that changes with each commit. None once this database is closed, replaced or removed."""
        return self._environment and self._environment.revision()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *failure: object) -> None:
        self._close(succeeded=kind is None)

    def __repr__(self) -> str:
        if self.mode is None:
            return "<DB, closed>"
        return f"<DB {self.path.name!r}: LMDB, {len(self):,} records, mode '{self.mode}'>"

    def _opened(self) -> Environment:
        if self._environment is None:
            raise ValueError("the database is closed")
        return self._environment

    def _require_writable(self) -> None:
        self._opened()
        if self.mode == Mode.READ:
            raise io.UnsupportedOperation(f"{self.path} is open for reading only; open it with mode 'write'")

    @contextmanager
    def _reading(self, *keys: bytes) -> Iterator[Any]:
        environment = self._opened()
        with environment.lock, environment.translating(), environment.begin() as transaction:
            if keys:
                environment.tree(transaction.id()).check_each(keys)
            yield transaction


def require_lmdb(backend: str | int) -> None:
    """Raise unless this names LMDB, as text or as a value of ``DataParameter.DB``."""
    names = {number: name for name, number in DataParameter.DB.items()}
    name = str(names.get(backend, backend)).lower()
    if name == "leveldb":
        raise ValueError(f"the LevelDB backend is not supported: {folder.NO_LEVELDB}")
    if name != "lmdb":
        raise ValueError(f"unknown database backend {backend!r}; use 'lmdb'")


def get_db(backend: str | int = "lmdb") -> DB:
    """A database that is not yet open, as in Caffe. ``backend`` is "lmdb" or ``DataParameter.LMDB``."""
    require_lmdb(backend)
    return DB()


def open_db(path: StrPath, mode: str = "read", overwrite: bool = False) -> DB:
    """Open an LMDB folder to "read" it, to "write" more into it, or as a "new" one.

    With ``overwrite``, the new one is built aside and replaces any old one once the job has succeeded.
    The result is a context manager with ``len``, lookup by key, iteration over (key, value) and ``batches``.
    """
    db = DB()
    db.open(path, mode, overwrite)
    return db


def building(path: StrPath, overwrite: bool = False) -> DB:
    """A new database that appears at ``path`` whole or not at all, as one opened with ``overwrite`` does."""
    db = DB()
    db._open(path, Mode.NEW, overwrite, hidden=True)
    return db
