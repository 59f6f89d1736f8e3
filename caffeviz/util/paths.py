"""Paths as users give them."""

import os


def expanded(path: str | os.PathLike[str]) -> str:
    """A path with ``~`` expanded. A file's content in its place is refused here, as Python's error quotes it all."""
    name = os.fspath(path)
    is_content = isinstance(name, bytes) or "\n" in name or len(name) > 4096
    if is_content and not os.path.exists(name):
        unit = "bytes" if isinstance(name, bytes) else "characters"
        raise TypeError(f"give the file's path, not {len(name):,} {unit} of its content")
    return os.path.expanduser(name)
