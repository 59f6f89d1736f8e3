"""Checking the pages of LMDB's B-tree just before LMDB reads them.

LMDB believes its file: one zeroed or garbled page makes it abort, or read past its map, and either kills the process.
Pages are checked a group at a time (the leaves under one branch page), so the cost follows what is read.
"""

import mmap
import os
import struct
from bisect import bisect_right
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

_BRANCH, _LEAF = 1, 2  # A page's flags.
_BIG, _NAMED = 1, 2  # A leaf node's flags: its value lies on pages of its own, or is another tree.
# Before a page's list of nodes: its number, padding, its flags, and where its free space begins and ends.
_PAGE_HEAD = np.dtype("u8, u2, u2, u2, u2")
_NODE_HEAD = np.dtype("u4, u2, u2")  # Before a key: the child or the value's size, flags, and the key's size.
_OFFSET, _PAGE_NUMBER = np.dtype([("offset", "u2")]), np.dtype([("number", "u8")])
_HEADER, _NODE = _PAGE_HEAD.itemsize, _NODE_HEAD.itemsize
_TREE_HEADER = 48  # The size of the value that stands for another tree.
# A header page: the format's version; flags, depth and root of the tree of free pages, then of the tree of
# records; the last page; the transaction that wrote it.
_META = struct.Struct("=20xI16x" + "4xHH32xQ" * 2 + "QQ")


class Tree:
    """The records, or the free pages, as one transaction left them."""

    def __init__(self, file: BinaryIO, page_size: int, transaction: int, free: bool = False) -> None:
        self._file, self._page_size, self._fewest_children = file, page_size, 1 if free else 2
        self._groups: list[int] = []
        self._firsts: list[bytes] = []  # The lowest key of each group but the first.
        self._counts: dict[int, int] = {}  # The number of records in each checked group.
        for page in (0, 1):
            file.seek(page * page_size)
            version, *trees, last_page, written_by = _META.unpack(file.read(_META.size))
            flags, self._depth, root = trees[:3] if free else trees[3:]
            # Other formats and kinds of tree, which Caffe never writes, go unchecked.
            self.known = written_by == transaction and version == 1 and (free or not flags)
            if self.known:
                self._page_count = min(last_page + 1, file.seek(0, os.SEEK_END) // page_size)
                if root != 2**64 - 1:  # Not empty.
                    _require(0 < self._depth <= 32 and root < self._page_count)
                    self._with_map(self._find_groups, root)
                break

    def check(self, key: bytes, count: int = 0) -> None:
        """Raise ValueError unless it is safe to seek to this key and step over ``count`` records."""
        group = bisect_right(self._firsts, key)
        if group < len(self._groups):
            self._records_in(group)
        while count > 0 and (group := group + 1) < len(self._groups):
            count -= self._records_in(group)

    def check_each(self, keys: Iterable[bytes]) -> None:
        """Raise ValueError unless it is safe to look up, or write, each of these keys."""
        for group in set(map(partial(bisect_right, self._firsts), keys)) if self._groups else ():
            self._records_in(group)

    def check_all(self) -> None:
        """Raise ValueError unless every page is sound."""
        self.check(b"", 2**63)

    def values_in(self, group: int, copy: Callable[[np.ndarray, np.ndarray, np.ndarray], Any]) -> Any:
        """Check a group, and hand ``copy`` the file's bytes with the start and size of each value in them.

        That spares a pass over small records a call into LMDB for each. None past the last group, and where values
        are large enough to lie on pages of their own.
        """

        def read(raw: np.ndarray, top: int) -> Any:
            nodes, key_sizes, sizes, flags = self._leaves(raw, top)
            self._counts[group] = len(nodes)
            return None if flags.any() else copy(raw, nodes + _NODE + key_sizes, sizes)

        return self._with_map(read, self._groups[group]) if group < len(self._groups) else None

    def _with_map(self, work: Callable[[np.ndarray, int], Any], page: int) -> Any:
        """Call ``work`` with the file's bytes. Windows cannot replace a mapped file, so no error may keep the map."""
        try:
            return work(
                np.frombuffer(mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8), page
            )
        except (DamagedPage, NamedDatabases) as error:
            failure = error.with_traceback(None)
        raise failure

    def _find_groups(self, raw: np.ndarray, root: int) -> None:
        pages, firsts = np.array([root]), [b""]
        for _ in range(self._depth - 2):
            inherited = iter(firsts)
            nodes, key_sizes, pages, places = self._nodes(raw, pages, _BRANCH)
            firsts = [
                raw[node + _NODE : node + _NODE + size].tobytes() if place else next(inherited)
                for node, size, place in zip(nodes.tolist(), key_sizes.tolist(), places.tolist(), strict=True)
            ]
            _require(firsts == sorted(firsts) and len(pages) < self._page_count)
        self._groups, self._firsts = pages.tolist(), firsts[1:]

    def _records_in(self, group: int) -> int:
        if group not in self._counts:
            self._counts[group] = len(self._with_map(self._leaves, self._groups[group])[0])
        return self._counts[group]

    def _leaves(self, raw: np.ndarray, top: int) -> tuple[np.ndarray, ...]:
        pages = np.array([top])
        if self._depth > 1:
            pages = self._nodes(raw, pages, _BRANCH)[2]
        return self._nodes(raw, pages, _LEAF)

    def _nodes(self, raw: np.ndarray, pages: np.ndarray, kind: int) -> tuple[np.ndarray, ...]:
        """Check pages. For each node: its offset and its key's size.

        Then, in a branch, its child and its place in the page; in a leaf, its value's size and its flags.
        """
        size = self._page_size

        def read(layout: np.dtype, offsets: np.ndarray) -> list[np.ndarray]:
            """Each field of the structures at these offsets, which are visited once: that is most of the cost."""
            everywhere = np.ndarray(len(raw) - layout.itemsize + 1, f"V{layout.itemsize}", raw, strides=(1,))
            found = everywhere[offsets].view(layout)
            return [found[name].astype(np.int64) for name in layout.names or ()]

        _require((pages >= 2) & (pages < self._page_count))
        starts = pages * size
        number, _, flags, lower, upper = read(_PAGE_HEAD, starts)
        counts = (lower - _HEADER) // 2
        fewest = self._fewest_children if kind == _BRANCH else 1
        _require(
            (number == pages)
            & (flags & 0x7F == kind)
            & (counts >= fewest)
            & (lower <= upper)
            & (upper < size)
        )

        places = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
        starts = np.repeat(starts, counts)
        (offsets,) = read(_OFFSET, starts + _HEADER + 2 * places)
        _require((offsets >= np.repeat(upper, counts)) & (offsets <= size - _NODE))
        nodes = starts + offsets
        numbers, flags, key_sizes = read(_NODE_HEAD, nodes)
        if kind == _BRANCH:
            _require(offsets + _NODE + key_sizes <= size)
            return nodes, key_sizes, numbers | flags << 32, places
        big = flags == _BIG
        _require((flags <= _NAMED) & (offsets + _NODE + key_sizes + np.where(big, 8, numbers) <= size))
        if not flags.any():
            return nodes, key_sizes, numbers, flags
        (first,) = read(_PAGE_NUMBER, (nodes + _NODE + key_sizes)[big])
        _require((first >= 2) & (first < self._page_count - (numbers[big] + _HEADER - 1) // size))
        if (named := flags == _NAMED).any():
            _require(numbers[named] == _TREE_HEADER)
            keys = zip(nodes[named] + _NODE, key_sizes[named], strict=True)
            raise NamedDatabases([raw[start : start + length].tobytes() for start, length in keys])
        return nodes, key_sizes, numbers, flags


def is_version_1(data: Path) -> bool:
    """Whether the file has LMDB 1.0's format, whose longer page header puts the magic number later."""
    with data.open("rb") as file:
        return file.read(28)[24:] == struct.pack("=I", 0xBEEFC0DE)


def is_whole(file: BinaryIO, page_size: int, transaction: int) -> bool:
    """Whether the file holds every page that is in use."""
    try:
        trees = [Tree(file, page_size, transaction, free) for free in (True, False)]
        for tree in trees:
            tree.check_all()
    except (DamagedPage, NamedDatabases):
        return False
    return all(tree.known for tree in trees)


class DamagedPage(ValueError):
    """A page that LMDB must not be allowed to read."""


class NamedDatabases(ValueError):
    """Keys that name other trees, where Caffe expects records."""

    def __init__(self, names: list[bytes]) -> None:
        listed = ", ".join(repr(str(name, "utf-8", "replace")) for name in names[:5])
        super().__init__(
            f"holds named sub-databases ({listed}{', ...' if names[5:] else ''}), which Caffe does not read; "
            "copy the records of one into a database of their own, with the lmdb package"
        )


def _require(sound: bool | np.ndarray) -> None:
    if not np.asarray(sound).all():
        raise DamagedPage("a page of its index is damaged")
