"""Turning a trace document of format version 2 into one of version 3.

Version 2 had no buffers. It told when a blob's memory came and went, and of other arrays only how they were used.
"""

import itertools
from typing import Any

from caffeviz.trace.version1 import fill_gaps

Row = list[Any]
_ONLY_BLOBS = (
    "This trace is of format 2, which does not say when arrays come and go, so its memory is its blobs'."
)
_DROPPED_REMARKS = ("inspect", "unseen")
_WORDS = {"title.framework": "Caffe", "title.kernels": "array code"}  # It had no other framework.


class _Buffers:
    def __init__(self, document: dict[str, Any]) -> None:
        self.old = document
        self.rows: dict[int, Row] = {}
        self.owned: dict[tuple[int, str], int] = {}  # By memory and side.
        events, operands = document["events"], document["operands"]
        adopted = {(row[4], row[6]) for row in events if row[0] == "access" and row[7] == "adopt"}
        for key, (_, _, cpu, gpu, *_) in document["memories"].items():
            adopted |= {(int(key), side) for side, how in (("cpu", cpu), ("gpu", gpu)) if how == "adopted"}
        for _, side, _, _, _, array, _, end, _, memory, _ in operands:
            if array:
                size = max(end, self.rows[array][4] if array in self.rows else 0)
                self.rows[array] = ["", [size], "uint8", side, size, False, "other", "caffeviz", 0, "outside"]
                if memory and (memory, side) not in adopted:
                    self.owned[memory, side] = array
        self._unused = itertools.count(max([0, *self.rows, *map(int, document["memories"])]) + 1)

    def own(self, memory: int, side: str, origin: str, pinned: bool) -> int:
        """The buffer that a memory allocated on that side."""
        size, *_, label, _ = self.old["memories"][str(memory)]
        name, part, shape, dtype, _ = self.old["labels"][label]
        key = self.owned.setdefault((memory, side), next(self._unused))
        name, pinned = f"{name}.{part}" if part else name, pinned and side == "cpu"
        self.rows[key] = [name, shape, dtype, side, size, pinned, "other", "caffeviz", memory, origin]
        return key


def _remarks(document: dict[str, Any]) -> list[Row]:
    """Version 2 said where host code may have run unseen. Where it did not, a write followed its accessor at once."""
    items = [(remark[0], 0, remark) for remark in document["remarks"]]
    items += [(at, 1, row) for at, row in enumerate(document["events"])]
    remarks: list[Row] = []
    fetched: set[int] = set()
    for at, is_event, row in sorted(items, key=lambda item: item[:2]):
        written = []
        if not is_event:
            _, memory, side, kind, about = row
            written = [memory] * (kind == "overwrite")
            fetched -= {memory} if kind in ("unseen", "escape") else set()
        elif row[0] == "access" and row[6:8] == ["cpu", "write"] and row[10]:
            fetched.add(row[4])
        elif row[0] in ("call", "copy"):
            operands = [document["operands"][number] for number in row[8]]
            written = [each[9] for each in operands if each[1] == "cpu" and each[4]]
        remarks += [
            [at, key, "cpu", "same_statement", 0, None, None] for key in fetched.intersection(written)
        ]
        fetched.difference_update(written)
        if not is_event and not (kind in _DROPPED_REMARKS and memory):
            remarks.append(
                [at, memory, side, "unheard" if kind in ("unseen", "escape") else kind, about, None, None]
            )
    return remarks


def upgraded(document: dict[str, Any]) -> dict[str, Any]:
    notes = fill_gaps(document)
    buffers, remarks = _Buffers(document), _remarks(document)
    # Memory that a recording only saw go, as when a cell ran again, does not count as held.
    in_use = {row[4] for row in document["events"] if row[0] != "free"}
    in_use |= {operand[9] for operand in document["operands"]}
    in_use |= {key for blob in document["blobs"].values() for key in blob[3:]}
    for key, (_, _, cpu, gpu, _, _, pinned) in document["memories"].items():
        for side in [side for side, how in (("cpu", cpu), ("gpu", gpu)) if how == "owned"]:
            buffers.own(int(key), side, "older" if int(key) in in_use else "outside", pinned)
    for row in document["events"]:
        if row[0] == "alloc":
            row.append(buffers.own(row[4], row[5], "new", row[7]))
        elif row[0] == "free":
            row.append(buffers.owned.get((row[4], row[5])) or buffers.own(row[4], row[5], "older", False))
    if any(row[3] == "gpu" and not row[8] for row in buffers.rows.values()):  # A device array of no memory.
        notes.append(_ONLY_BLOBS)
    rows = {str(key): row for key, row in buffers.rows.items()}
    return document | {"buffers": rows, "remarks": remarks, "words": {"caffeviz": _WORDS}, "notes": notes}
