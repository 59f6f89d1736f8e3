"""Writing a file or a database so that a failure leaves the old one whole, and no litter.

New content is made in a hidden folder beside its target, a draft, and then moved into place.
"""

import os
import re
import shutil
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO
from weakref import finalize

IN_USE = "another program, such as another notebook's kernel, has it open; close it there"

is_draft = re.compile(r"\.caffeviz-[0-9a-f-]+\.tmp").fullmatch
_CLAIM = "claim"  # A file that a draft's maker holds. The system lets go of it when that process dies.
_TAKEN = BlockingIOError, FileExistsError, FileNotFoundError
_next_sweep = Path(), 0.0


def _claim(draft: Path) -> BinaryIO:
    """Take hold of a draft. One of ``_TAKEN`` is raised if another has hold of it, or has removed it."""
    path = draft / _CLAIM
    if sys.platform == "win32":
        with suppress(OSError):
            path.unlink()  # Windows refuses this while the file is open.
        return path.open("xb")
    import fcntl

    claim = path.open("ab")
    try:
        fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if not os.path.samestat(os.fstat(claim.fileno()), path.stat()):
            raise FileNotFoundError(path)
    except OSError:
        claim.close()
        raise
    return claim


def _remove(draft: Path, claim: BinaryIO | None) -> None:
    shutil.rmtree(draft, ignore_errors=True)
    if claim:
        claim.close()
        # Windows and NFS keep a file until it is closed. The draft may be another's by now, so nothing is forced.
        with suppress(OSError):
            if sys.platform == "win32":
                (draft / _CLAIM).unlink()
            draft.rmdir()


def sweep(folder: Path) -> None:
    """Remove the drafts that killed processes left in a folder."""
    global _next_sweep
    start = time.perf_counter()
    if _next_sweep[0] == folder and start < _next_sweep[1]:
        return
    drafts: list[Path] = []
    with suppress(OSError):
        names = os.listdir(folder)
        drafts = [folder / name for name in names if is_draft(name)]
        if len(names) > 1000:  # Listing it for each of many saves would take longer than they do.
            _next_sweep = folder, start + 20 * (time.perf_counter() - start)
    for draft in drafts:
        with suppress(OSError):
            if not draft.is_symlink():
                _remove(draft, _claim(draft))


class Draft:
    """``path`` is a free name, hidden in ``folder``. What is left there goes on ``discard``, or with this object."""

    def __init__(self, folder: Path) -> None:
        sweep(folder)
        claim = None
        while claim is None:
            draft = folder / f".caffeviz-{os.urandom(6).hex()}.tmp"
            draft.mkdir()
            try:
                claim = _claim(draft)
            except _TAKEN:
                continue  # Another process swept it before it was claimed.
            except OSError:
                break  # This disk has no locks, so nobody sweeps it either.
        self.path = draft / "new"
        self.discard = finalize(self, _remove, draft, claim)


def check_writable(path: str | os.PathLike[str]) -> Path:
    """The file that ``write_bytes`` would replace. Raises what can be foreseen, so a long job need not end in it."""
    target = Path(os.path.realpath(os.path.expanduser(path)))
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: the folder {target.parent} does not exist")
    if target.is_dir():
        raise IsADirectoryError(f"cannot write {path}: it is a folder")
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(f"cannot write {path}: the file is read-only")
    return target


def write_bytes(path: str | os.PathLike[str], content: bytes) -> None:
    """Replace the file at ``path`` (or behind it, if it is a link) in one step, keeping its permissions."""
    path = os.path.expanduser(path)
    # A browser's drive stores a file whole, on closing. A pipe or terminal is written to, never replaced.
    if sys.platform == "emscripten" or (os.path.exists(path) and not os.path.isfile(path)):
        Path(path).write_bytes(content)
        return
    target, draft = check_writable(path), None
    try:
        draft = Draft(target.parent)
        with draft.path.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft.path)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.path.replace(target)
    except OSError as error:
        if sys.platform == "win32" and isinstance(error, PermissionError) and draft:
            raise PermissionError(f"cannot replace {path}: {IN_USE}") from None
        raise OSError(error.errno, error.strerror, path) from None
    finally:
        if draft:
            draft.discard()
