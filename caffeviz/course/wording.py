"""How a verdict puts a value, a difference or an error into words."""

import linecache
import os
import sysconfig
import traceback
from collections.abc import Mapping
from typing import Any

import numpy as np

from caffeviz.blob import Blob
from caffeviz.device import device_of
from caffeviz.trace.sites import PACKAGE
from caffeviz.util.text import counted


def _holds_arrays(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and all(map(_holds_arrays, value))
    return isinstance(value, Blob) or bool(getattr(value, "ndim", 0))


def describe(value: Any) -> str:
    if isinstance(value, Blob):
        return f"<{value.name}: {value.shape}, {value.data_memory.head}>"
    if isinstance(value, np.ndarray) and value.ndim == 1 and len(value) <= 8:
        return str(value)
    if hasattr(value, "is_cuda"):
        return f"<{value.device.type} tensor {tuple(value.shape)}>"
    if getattr(value, "ndim", 0):
        return f"<{'device ' * bool(device_of(value))}array {value.shape}>"
    if isinstance(value, list | tuple) and _holds_arrays(value):
        items = f"{', '.join(map(describe, value[:4]))}{', ...' if value[4:] else ''}"
        return f"[{items}]" if isinstance(value, list) else f"({items})"
    if isinstance(value, os.PathLike):
        return f"<path {os.path.basename(value)}>"
    if callable(value) or hasattr(value, "DESCRIPTOR"):
        return f"<{getattr(value, '__name__', type(value).__name__)}>"
    text = repr(value.item() if isinstance(value, np.generic) else value)
    return text if len(text) <= 120 else f"{text[:117]}..."


def _users_line(error: BaseException) -> tuple[int, str]:
    """The innermost line that can be shown and is neither caffeviz's nor a library's: its number and text."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        file = frame.f_code.co_filename
        is_library = file.startswith((PACKAGE, sysconfig.get_path("stdlib"))) or "site-packages" in file
        if not is_library and (source := linecache.getline(file, line).strip()):
            return line, source
    return 0, ""


def raised(error: BaseException) -> str:
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    line, source = _users_line(error)
    return f"Line {line} raised {text}\n    {source}" if line else f"It raised {text}"


def stopped(error: BaseException, when: str) -> str:
    line, source = _users_line(error)
    where = f" It was at line {line}:\n    {source}" if line else ""
    return f"It was stopped {when}. Does a loop never end?{where}"


def explained(message: str, found: Any, mistakes: Mapping[str, Any] | None) -> str:
    remarks = [remark for remark, result in (mistakes or {}).items() if not difference(found, result)]
    return " ".join([message, *remarks[:1]])


def difference(found: Any, wanted: Any) -> str:
    """How a result differs from the one wanted, as the end of a sentence; empty if it does not."""
    if found is None and wanted is not None:
        return "is None. Is a return missing? It should be " + describe(wanted)
    plain = f"is {describe(found)}, and should be {describe(wanted)}"
    expected = np.asarray(wanted)
    if expected.dtype.kind not in "biuf":
        same = isinstance(found, type(wanted) | list | bytearray) and list(found or ()) == list(wanted or ())
        return "" if same else plain
    if device_of(found):
        return "is still in device memory, and should be on the host"
    if isinstance(found, list | tuple) and any(map(device_of, found)):
        return "holds values that are still in device memory. float(value) or value.item() fetches one"
    try:
        actual = np.asarray(found)
    except (TypeError, ValueError, RuntimeError):  # The last is from a tensor with a graph.
        return plain
    if actual.dtype.kind not in "biuf":
        return plain
    if actual.shape != expected.shape:
        shaped = isinstance(wanted, np.ndarray)
        return f"has shape {actual.shape}, and should have shape {expected.shape}" if shaped else plain
    slack = 1e-4 * float(np.abs(expected).max(initial=0)) if expected.dtype.kind == "f" else 0
    wrong = np.argwhere(~np.isclose(actual, expected, rtol=0, atol=slack))
    if not len(wrong):
        return ""
    if not expected.ndim or isinstance(wanted, tuple):
        return plain
    at = tuple(wrong[0].tolist())
    return (
        f"is wrong in {len(wrong):,} of {counted(expected.size, 'place')}: "
        f"{list(at)} is {actual[at]:.6g}, and should be {expected[at]:.6g}"
    )
