"""A profile as versioned JSON: the fields of its dataclasses, under their own names."""

import dataclasses
import json
import os
from pathlib import Path
from typing import Any, TypeVar

from caffeviz.util import atomic
from caffeviz.util.typedjson import Mismatch, Reader, read_json

FORMAT = "caffeviz-profile"
VERSION = 1
MAX_BYTES = 64 << 20

T = TypeVar("T")


def write(profile: Any, path: str | os.PathLike[str]) -> None:
    if Path(path).suffix.lower() in (".html", ".png", ".svg"):
        raise ValueError(
            f"a profile saves as JSON; for a picture, use show(profile).save({os.fspath(path)!r})"
        )
    document = {"format": FORMAT, "version": VERSION, **dataclasses.asdict(profile)}
    atomic.write_bytes(path, (json.dumps(document, allow_nan=False) + "\n").encode("ascii"))


def read(kind: type[T], path: str | os.PathLike[str]) -> T:
    document = read_json(path, "a gemm profile", MAX_BYTES)
    try:
        return parse(kind, document)
    except ValueError as error:
        raise ValueError(f"cannot read {path} as a gemm profile: {error}") from None


def parse(kind: type[T], document: Any) -> T:
    found = document.get("format") if isinstance(document, dict) else None
    if found != FORMAT:
        raise ValueError(f'its "format" is {found!r:.60}, not {FORMAT!r}')
    if document.get("version") != VERSION:
        raise ValueError(f"it has version {document.get('version')!r:.60}, and this caffeviz reads {VERSION}")
    try:
        return Reader()(kind)(document)
    except Mismatch as error:
        raise ValueError(f"profile{error}") from None
