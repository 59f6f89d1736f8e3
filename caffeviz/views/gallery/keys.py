"""The file names in keys. Caffe's converter makes each key of a number and a listed name: 00000007_cats/001.jpg."""

import re
from collections.abc import Iterable

_NUMBER = re.compile(rb"^\d+(_|$)")
_FOLDERS = re.compile(r"^(\d+_)?(?:[/\\]|[A-Za-z]:[/\\])(?:.*[/\\])?", re.S)


def without_absolute_path(key: bytes) -> bytes:
    """The key as it may be passed on. Where a list gave absolute paths, they tell of the machine that it was on."""
    text = key.decode("utf-8", "surrogateescape")
    return _FOLDERS.sub(r"\1…/", text).encode("utf-8", "surrogateescape")


def _plain(name: bytes) -> bytes:
    return b"/" + name.lower().replace(b"\\", b"/").lstrip(b"/")


def find_name(keys: Iterable[bytes], text: bytes, after: int) -> int | None:
    """The position of a file of this name, else of one whose name holds the text: the next past ``after``, if any."""
    whole = _plain(text)
    part = whole[1:]
    best: tuple[bool, bool, int] | None = None
    for index, key in enumerate(keys if part else ()):
        if part in key.lower().replace(b"\\", b"/") and part in (name := _plain(_NUMBER.sub(b"", key))):
            rank = not name.endswith(whole), index <= after, index
            if rank[:2] == (False, False):
                return index
            best = min(best or rank, rank)
    return None if best is None else best[2]
