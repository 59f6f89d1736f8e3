"""Telling what a database's folder holds."""

import os
from pathlib import Path

from caffeviz.io.hdf5 import is_hdf5
from caffeviz.io.protos import HDF5_ADVICE
from caffeviz.util.atomic import is_draft

DATA, LOCK = "data.mdb", "lock.mdb"
HEADER_BYTES = 8192
NO_LEVELDB = "caffeviz reads and writes only LMDB; make the database again with Caffe's --backend=lmdb"


def _refuse_other(folder: Path) -> None:
    """Raise unless the folder is an LMDB's, or empty."""
    if not folder.is_dir():
        if folder.is_file() and is_hdf5(folder):
            raise NotADirectoryError(f"{folder} is not an LMDB database: {HDF5_ADVICE}")
        raise NotADirectoryError(f"{folder} is a file, but an LMDB database is a folder that holds {DATA}")
    if (folder / DATA).is_file():
        return
    if (folder / "CURRENT").exists() and any(folder.glob("MANIFEST-*")):
        raise ValueError(f"{folder} is a LevelDB database: {NO_LEVELDB}")
    if any(entry.name != LOCK and not is_draft(entry.name) for entry in folder.iterdir()):
        raise ValueError(f"{folder} is not an LMDB database: it holds other files, but no {DATA}")


def check_existing(folder: Path, may_be_empty: bool) -> None:
    """Raise unless there is an LMDB here to open."""
    if not folder.exists():
        raise FileNotFoundError(f"there is no database at {folder} (looked for {folder.absolute()})")
    _refuse_other(folder)
    if not (folder / DATA).exists():
        if not may_be_empty:
            raise FileNotFoundError(f"{folder} is not an LMDB database: it holds no {DATA}")
    elif (size := (folder / DATA).stat().st_size) < HEADER_BYTES:
        raise ValueError(f"{folder} is truncated, or not an LMDB database: its {DATA} has {size} bytes")


def check_new(folder: Path, overwrite: bool) -> None:
    """Raise unless a new database may go here."""
    if not os.path.lexists(folder):
        if not folder.parent.is_dir():
            raise FileNotFoundError(
                f"cannot create {folder}: its parent folder {folder.parent} does not exist"
            )
    elif overwrite:
        _refuse_other(folder)
        if (folder / DATA).exists() and not os.access(folder / DATA, os.W_OK):
            raise PermissionError(f"cannot overwrite {folder}: it is read-only")
    else:
        raise FileExistsError(f"{folder} already exists; to replace it, ask for overwrite")
