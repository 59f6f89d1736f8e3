"""Finding records by position, key and label, reading no more of a database than that takes."""

import sys
import threading
import weakref
from array import array
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice, takewhile
from pathlib import Path

import numpy as np

from caffeviz.db import DB, open_db
from caffeviz.proto import Datum, wire
from caffeviz.views.record.content import find_datum

NO_LABEL, NO_DATUM = 2**31, 2**31 + 1  # Stand-ins for labels, past any that a Datum can hold.
_PIXELS = Datum.DESCRIPTOR.fields_by_name["data"].number
_STRIDE = 256  # Every so many keys, one is remembered.
_SLICE_RECORDS, _SLICE_BYTES = 50_000, 64_000_000  # A slice of counting takes about a tenth of a second.


class _Sorter:
    """Numbers each distinct (label, format) that it meets.

    Values that match a sample up to its pixels differ only in what follows those, so each such tail is parsed once.
    """

    def __init__(self, sample: bytes) -> None:
        self.kinds: dict[tuple[int, tuple], int] = {}
        self._by_tail: dict[bytes, int] = {}
        self._head, self._end = b"", sys.maxsize
        datum, stored = find_datum(sample)
        if datum is not None and stored is sample and datum.HasField("data") and not datum.float_data:
            start, self._end = next((a, b) for number, _, a, b in wire.fields(sample) if number == _PIXELS)
            self._head = sample[:start]

    def _parse(self, value: bytes, tail: bytes) -> int:
        kind: tuple[int, tuple] = NO_DATUM, ()
        if (d := find_datum(value)[0]) is not None:
            label = d.label if d.HasField("label") else NO_LABEL
            kind = label, (d.encoded, d.HasField("data") or not d.float_data, d.channels, d.height, d.width)
        number = self.kinds.setdefault(kind, len(self.kinds))
        if 0 < len(tail) < 32:
            self._by_tail[tail] = number
        return number

    def sort(self, values: list[bytes]) -> list[int]:
        head, end, known = self._head, self._end, self._by_tail
        tails = [value[end:] if value.startswith(head) else b"" for value in values]
        return [known[t] if t in known else self._parse(v, t) for v, t in zip(values, tails, strict=True)]


class Catalogue:
    """What has been learnt of a database. Use its methods inside ``reading``.

    It does not hold the database open. Once the reader's own DB is closed or replaced, each look opens the folder anew.
    """

    def __init__(self, db: DB) -> None:
        if db.mode is None and db.path == Path():
            raise ValueError("the database was never opened; use open_db(path)")
        self.path, self._theirs = db.path, weakref.ref(db)
        self._lock = threading.RLock()  # The browser's requests may come on another thread.
        self._revision: object = None
        self.version = 0  # Goes up whenever the database is found to have changed.
        self._forget(0)

    def _forget(self, total: int) -> None:
        self.total = total
        self._marks = [b""]
        self._labels = array("q")  # Of the records counted so far, in order.
        self._uncounted = b""  # The key of the next.
        self.counts: Counter[int] = Counter()
        self.formats: Counter[tuple] = Counter()  # By (encoded, holds bytes, channels, height, width).

    def _usable(self) -> DB | None:
        """The reader's DB, unless it is closed or replaced, or a running cell might close it under this thread."""
        db = self._theirs()
        if db is None or db.path != self.path or db.revision() is None:
            return None
        # Until it is closed, the folder of a new database may still hold the old one.
        return db if db.mode == "new" or threading.current_thread() is threading.main_thread() else None

    @contextmanager
    def reading(self) -> Iterator[None]:
        with self._lock:
            theirs = self._usable()
            db = open_db(self.path) if theirs is None else theirs
            self._db = weakref.proxy(db)
            try:
                if (revision := db.revision()) != self._revision:
                    self._forget(len(db))
                    self._revision, self.version = revision, self.version + 1
                yield
            finally:
                if db is not theirs:
                    db.close()

    @property
    def counted(self) -> int:
        return len(self._labels)

    def _more_marks(self) -> Iterator[bytes]:
        return islice(self._db.keys(self._marks[-1]), _STRIDE, None, _STRIDE)

    def key_at(self, index: int) -> bytes:
        if not 0 <= index < self.total:
            raise IndexError(f"there is no record {index:,}: the database has {self.total:,}, counted from 0")
        mark, rest = divmod(index, _STRIDE)
        if mark >= len(self._marks):
            self._marks += islice(self._more_marks(), mark + 1 - len(self._marks))
        return next(islice(self._db.keys(self._marks[mark]), rest, None))

    def index_of(self, key: bytes) -> int:
        """The position of the first record whose key is this one or later."""
        self._marks += takewhile(key.__ge__, self._more_marks())
        mark = bisect_right(self._marks, key) - 1
        return mark * _STRIDE + sum(1 for _ in takewhile(key.__gt__, self._db.keys(self._marks[mark])))

    def keys(self) -> Iterator[bytes]:
        return self._db.keys()

    def records(self, indices: Iterable[int]) -> Iterator[tuple[int, bytes, bytes]]:
        """The position, key and value of each."""
        keys, follows = iter(()), None
        for index in indices:
            keys = keys if index == follows else self._db.keys(self.key_at(index))
            key, follows = next(keys), index + 1
            yield index, key, self._db[key]

    def count_more(self) -> None:
        """Read the labels of the next slice of records. No image is decoded."""
        if not (most := min(_SLICE_RECORDS, self.total - self.counted)):
            return
        numbers: list[int] = []
        size, batch = 0, 1
        with self._db.new_cursor() as cursor:
            cursor.seek(self._uncounted)
            sorter = _Sorter(cursor.value())
            while size < _SLICE_BYTES and (values := [value for _, value in cursor.take(batch)]):
                numbers += sorter.sort(values)
                size += sum(map(len, values))
                batch = min(256, most - len(numbers), 2**20 * len(numbers) // (size + 1) + 1)
            following = cursor.key() if cursor.valid() else b""
        kinds, self._uncounted = list(sorter.kinds), following
        self._labels.frombytes(np.array([label for label, _ in kinds], np.int64)[numbers].tobytes())
        for (label, form), count in zip(kinds, np.bincount(numbers).tolist(), strict=True):
            self.counts[label] += count
            if form:
                self.formats[form] += count

    def count_some(self) -> None:
        """As much as a reader gladly waits for."""
        self.count_more()
        self.count_more()

    def positions(self, label: int | None, start: int, stop: int) -> list[int]:
        """A slice of all records, or of those counted so far that have a label."""
        if label is None:
            return list(range(start, min(stop, self.total)))
        return np.flatnonzero(np.frombuffer(self._labels, np.int64) == label)[start:stop].tolist()

    def ranks(self, indices: Iterable[int]) -> dict[int, int]:
        """For each record, how many before it have its label; -1 for one that is not counted yet."""
        ranks, seen, done = {}, Counter[int](), 0
        for index in sorted(indices):
            seen.update(self._labels[done:index])
            ranks[index], done = seen[self._labels[index]] if index < self.counted else -1, index
        return ranks
