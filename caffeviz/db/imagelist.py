"""Caffe's list of images: on each line, a file name and then a whole-number label."""

import os
import re
import tempfile
from array import array
from collections.abc import Iterator
from functools import partial
from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np

from caffeviz.db.cursor import MAX_KEY_BYTES
from caffeviz.io.protos import StrPath

MAX_LIST_BYTES, MAX_LINE = 2**31, 4096
NOT_UTF8 = "this name is not UTF-8 text; save the list as UTF-8"
_LABEL = re.compile(r"([+-]?[0-9]{1,10})(\.0*)?")
_MAX_NAME_BYTES = MAX_KEY_BYTES - len("00000000_")


class Entry(NamedTuple):
    line: int
    label: int
    name: bytes


def _parse(text: str) -> tuple[int, bytes]:
    if "\0" in text:
        raise ValueError("this is not UTF-8 text: it is a binary file, or was saved as UTF-16")
    *before, label = text.rsplit(maxsplit=1)
    if not (before and (number := _LABEL.fullmatch(label)) and -(2**31) <= int(number[1]) < 2**31):
        raise ValueError(f"expected a file name, a space and a whole-number label, got {text[:200]!r}")
    name = before[0].encode("utf-8", "surrogateescape")
    if len(name) > _MAX_NAME_BYTES:
        raise ValueError(f"a name of {len(name)} bytes does not fit in a key; the limit is {_MAX_NAME_BYTES}")
    try:
        os.fsdecode(name)  # Elsewhere a file's name is any bytes, but on Windows it is text.
    except UnicodeDecodeError:
        raise ValueError(f"{name.decode(errors='replace')!r}: {NOT_UTF8}") from None
    return int(number[1]), name


class ImageList:
    """A list file, checked in full before any image is read, and then kept on disk rather than in memory."""

    def __init__(self, path: StrPath) -> None:
        self._path = os.path.expanduser(path)
        self._count = 0

    def __enter__(self) -> Self:
        if (size := os.stat(self._path).st_size) > MAX_LIST_BYTES:
            raise ValueError(f"{self._path} has {size:,} bytes; the limit for a list of images is 2 GiB")
        self._spool = tempfile.TemporaryFile()
        try:
            with open(self._path, encoding="utf-8-sig", errors="surrogateescape") as file:
                for number, line in enumerate(iter(partial(file.readline, MAX_LINE + 1), ""), 1):
                    try:
                        if len(line) > MAX_LINE:
                            raise ValueError(
                                f"the limit for a line is {MAX_LINE:,} characters; is this a list?"
                            )
                        if text := line.strip():
                            self._spool.write(b"%d %d %b\n" % (number, *_parse(text)))
                            self._count += 1
                    except ValueError as error:
                        raise ValueError(f"{self._path}: line {number}: {error}") from None
        except BaseException:
            self._spool.close()
            raise
        return self

    def __exit__(self, *failure: object) -> None:
        self._spool.close()

    def __len__(self) -> int:
        return self._count

    def entries(self, shuffler: "np.random.Generator | None" = None) -> Iterator[Entry]:
        """The entries in the list's order, or shuffled, which takes eight bytes of memory for each."""
        self._spool.seek(0)
        for row in self._shuffled(shuffler) if shuffler else self._spool:
            line, label, name = row[:-1].split(b" ", 2)
            yield Entry(int(line), int(label), name)

    def _shuffled(self, shuffler: "np.random.Generator") -> Iterator[bytes]:
        starts = array("q", [0])
        starts.extend(accumulate(map(len, self._spool)))
        starts.pop()
        shuffler.shuffle(np.frombuffer(starts, np.int64))
        for start in starts:
            self._spool.seek(start)
            yield self._spool.readline()
