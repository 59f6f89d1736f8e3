"""Reading a database in key order."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice, takewhile
from typing import Any, Self

import numpy as np

from caffeviz.db.environment import Environment
from caffeviz.io.batch import Arrays, Record, cut_raw, cut_raw_at, in_batches, records_to_arrays

MAX_KEY_BYTES = 511


def as_key(key: bytes | str) -> bytes:
    """A key as bytes; text is taken as UTF-8."""
    if not isinstance(key, str | bytes | bytearray | memoryview):
        raise TypeError(f"a key is bytes or str, got {type(key).__name__}")
    raw = key.encode("utf-8", "surrogateescape") if isinstance(key, str) else bytes(key)
    if not 0 < len(raw) <= MAX_KEY_BYTES:
        raise ValueError(f"a key has 1 to {MAX_KEY_BYTES} bytes, but {raw[:40]!r} has {len(raw)}")
    return raw


def _copies(records: list[Any]) -> list[Record]:
    return [(key.tobytes(), value.tobytes()) for key, value in records]


class Cursor:
    """A place in the database, first at its first record. It does not see what is committed as it goes."""

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._key: bytes | None = None
        self._transaction: Any = None
        self._place: Any = None  # lmdb's own cursor, while it stands at the key.
        self._before: dict[bytes, bytes | None] = {}
        self._closed = False
        with environment.lock, environment.translating():
            transaction = self._begin()
            self._tree.check(b"\xff" * MAX_KEY_BYTES)
            self._first_id = transaction.id()
            end = transaction.cursor()
            self._last = bytes(end.key()) if end.last() else b""
            environment.cursors.add(self)
        self.seek_to_first()

    def valid(self) -> bool:
        """Whether the cursor is at a record, rather than past the last."""
        return self._key is not None

    def key(self) -> bytes:
        """This record's key."""
        if self._key is None:
            self._require_open()
            raise IndexError("the cursor is past the last record; check valid(), or call seek_to_first()")
        return self._key

    def value(self) -> bytes:
        """This record's value: in Caffe's databases, a serialised Datum."""
        return self._read(self.key(), lambda values: values[0].tobytes(), 1, stay=True)

    def next(self) -> None:
        """Move on one record. Past the last, the cursor is no longer valid."""
        self._read(self._key, len, 1)

    def seek_to_first(self) -> None:
        """Go back to the first record."""
        self._read(b"", len, 0)

    def seek(self, key: bytes | str) -> None:
        """Go to the first record whose key is this one or later."""
        self._read(as_key(key) if key else b"", len, 0)

    def seek_to_index(self, index: int) -> None:
        """Go to the record at this position, passing over those before it without copying them."""
        if index < 0:
            raise IndexError(f"a record's position counts from 0, got {index}")
        self.seek_to_first()
        self._skip(index)

    def _skip(self, count: int) -> None:
        while count and self.valid():
            count -= self._read(self._key, len, min(count, 256))

    def take(self, count: int) -> list[Record]:
        """Up to ``count`` (key, value) records, starting with this one. The cursor moves past them."""
        return self._read(self._key, _copies, count, keys=True) or []

    def take_keys(self, count: int) -> list[bytes]:
        """``take``, without copying the values."""
        return self._read(self._key, lambda records: [key.tobytes() for key, _ in records], count, True) or []

    def take_arrays(self, count: int, is_color: bool | None = None) -> Arrays | None:
        """``take``, as the images and labels of ``records_to_arrays``; None when no record remains."""
        first = self._key if count else None
        raw = self._read(first, cut_raw, count)
        if raw or first is None:
            return raw
        return records_to_arrays(self._read(first, _copies, count, keys=True), is_color)

    def raw_batches(self, size: int) -> Iterator[Arrays]:
        """The quick start of a pass: ``take_arrays(size)`` from the first record, while they are small, raw and alike.

        Once it ends, the cursor stands at the first record that it did not give.
        """
        with self._environment.lock:
            self.seek_to_first()
            total, done = self._transaction.stat()["entries"], 0
        for batch in in_batches(self._raw_blocks(), size):
            self._require_open()
            if len(batch[1]) == size or done + len(batch[1]) == total:
                done += len(batch[1])
                yield batch
        if done and done == total:
            self._key = None
        else:
            self._skip(done)

    def _raw_blocks(self) -> Iterator[Arrays]:
        # Once glibc has freed a block this large, it keeps the smaller ones below, whose page faults it would
        # otherwise take anew for each group: a third of the time of a pass.
        np.empty(2**22, np.uint8)
        group, shape = 0, None
        while True:
            with self._environment.lock, self._environment.translating():
                if self._transaction is None or self._transaction.id() != self._first_id:
                    return
                block = self._tree.values_in(group, cut_raw_at)
                self._environment.require_intact(self._transaction)
            if block is None or shape not in (None, block[0].shape[1:]):
                return
            yield block
            group, shape = group + 1, block[0].shape[1:]

    def close(self) -> None:
        """Let go of the database. Dropping the cursor, or closing its DB, does the same."""
        if not self._closed:
            with self._environment.lock:
                self._suspend()
                self._environment.cursors.discard(self)
        self._closed, self._key = True, None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    def _begin(self) -> Any:
        transaction = self._environment.begin()
        self._tree, self._transaction = self._environment.tree(transaction.id()), transaction
        return transaction

    def _require_open(self) -> None:
        if self._closed:
            raise ValueError("the cursor, or its database, is closed")

    def _read(
        self,
        start: bytes | None,
        copy: Callable[[list[Any]], Any],
        count: int,
        keys: bool = False,
        stay: bool = False,
    ) -> Any:
        """Hand ``copy`` the values, or records, from ``start`` on, as views of the map that it must not keep."""
        self._require_open()
        if start is None:
            return None
        with self._environment.lock:
            try:
                rows = self._rows_from(start, count, keys)
                result = copy(list(islice(rows, count)))
                if not stay:
                    self._key = None if next(rows, None) is None else self._place.key().tobytes()
                return result
            except BaseException:
                self._place = None  # A failure leaves the cursor where it was.
                with self._environment.translating():
                    raise

    # Growing the map ends every LMDB transaction. The three methods below let a cursor outlive that: it
    # starts another, and undoes for itself the commits that its first one would not have seen.

    def _suspend(self) -> None:
        if self._transaction is not None:
            self._transaction.abort()
        self._transaction = self._place = None

    def _remember(self, keys: Iterable[bytes], writing: Any) -> None:
        """Note what stands ahead of the cursor under keys that are about to be written."""
        if self._key is not None:
            for key in keys:
                if self._key <= key <= self._last and key not in self._before:
                    self._before[key] = None if (old := writing.get(key)) is None else bytes(old)

    def _rows_from(self, start: bytes, count: int, keys: bool) -> Iterator[Any]:
        if self._transaction is None:
            self._begin()
        self._environment.require_intact(self._transaction)
        self._tree.check(start, count + 1 + len(self._before))
        if self._place is None or start != self._key:
            self._place = self._transaction.cursor()
            self._moved_on = self._transaction.id() != self._first_id
            if not (self._place.set_range(start) if start else self._place.first()):
                return iter(())
        if not self._moved_on:
            return self._place.iternext(keys=keys)
        earlier = takewhile(lambda record: bytes(record[0]) <= self._last, self._place.iternext())
        records = (
            (k, memoryview(old)) for k, v in earlier if (old := self._before.get(bytes(k), v)) is not None
        )
        return records if keys else (value for _, value in records)
