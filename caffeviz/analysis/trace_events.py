"""Opening files in the Trace Event format, which torch.profiler and ``Timeline.save`` write."""

import gzip
import json
import os
import re
import zlib
from pathlib import Path
from typing import Any

from caffeviz.analysis import perfetto
from caffeviz.analysis.timeline import Timeline
from caffeviz.analysis.torch_profile import timeline_of_profile
from caffeviz.util.garbage import no_collection
from caffeviz.util.text import format_bytes

MAX_BYTES = 256_000_000  # Of JSON, once it is unpacked.
_GZIP = b"\x1f\x8b"
_OPENING = re.compile(rb'\A(?:\xef\xbb\xbf)?\s*\[|"(?:traceEvents|schemaVersion|deviceProperties)"\s*:')


def is_trace_events(path: str | os.PathLike[str]) -> bool:
    """Whether the file is packed, which no other JSON that ``load`` reads is, or begins in this format."""
    with open(path, "rb") as file:
        head = file.read(65536)
    return Path(path).suffix.lower() == ".gz" or head.startswith(_GZIP) or bool(_OPENING.search(head))


@no_collection()
def read_timeline(path: str | os.PathLike[str]) -> Timeline:
    """The timeline in a ``.json`` or ``.json.gz`` file."""
    try:
        document = _read(Path(path))
        is_ours = document.get("otherData", {}).get("format") == perfetto.FORMAT
        return Timeline(*perfetto.read_export(document)) if is_ours else timeline_of_profile(document)
    except ValueError as error:
        raise ValueError(f"{os.fspath(path)}: {error}") from None
    except (TypeError, KeyError, AttributeError, OverflowError, RecursionError) as error:
        raise ValueError(f"{os.fspath(path)}: the trace is damaged ({error!r:.100})") from None


def _read(path: Path) -> dict[str, Any]:
    too_large = (
        f"the trace is larger than the limit of {format_bytes(MAX_BYTES)} of JSON; "
        "profile fewer steps, with torch.profiler.schedule"
    )
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(too_large)
    with path.open("rb") as file:
        try:
            # By content, not by name: a browser may unpack a download and keep its ".gz".
            stream = gzip.GzipFile(fileobj=file) if file.peek().startswith(_GZIP) else file
            content = stream.read(MAX_BYTES + 1)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"the packed file is cut short or damaged ({error})") from None
    if len(content) > MAX_BYTES:
        raise ValueError(too_large)
    try:
        # torch copies names into the file unchecked, control characters and all.
        document = json.loads(content.decode("utf-8-sig", "replace"), strict=False)
    except json.JSONDecodeError as error:
        raise ValueError(_why_invalid(error)) from None
    if isinstance(document, list) and all(isinstance(record, dict) for record in document):
        document = {"traceEvents": document}  # As torch writes it without Kineto.
    if not isinstance(document, dict) or not isinstance(document.get("traceEvents"), list):
        raise ValueError('this is no torch.profiler trace: it has no list of "traceEvents"')
    return document


def _why_invalid(error: json.JSONDecodeError) -> str:
    text = error.doc.rstrip()
    if error.pos >= len(text) or not text.endswith(("}", "]")):
        return f"this is not complete JSON: the file was cut short, or is still being written ({error})"
    if "escape" in error.msg:
        return (
            f"this is invalid JSON ({error}): on Windows, torch.profiler has written paths with bare backslashes. "
            "Replace each \\ in the file with /"
        )
    return (
        f"this is invalid JSON ({error}). torch.profiler itself writes such files when a name holds a quote, or a "
        "value is N/A. Mend that line, or profile again with a newer torch or without with_stack"
    )
