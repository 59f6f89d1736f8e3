"""Turning a trace document of format version 1 into one of version 2.

Version 1 knew no streams but that of a push, no plain arrays, and nothing of array code.
"""

import itertools
from typing import Any

from caffeviz.trace.events import COPYING_CALLS

Row = list[Any]
_REDUCTIONS = ("_asum", "_dot", "_hamming_distance")


class _Upgrade:
    def __init__(self, document: dict[str, Any]) -> None:
        self.old = document
        self.heads = {int(key): state[1] for key, state in document["memories"].items()}
        self.no_label = len(document["labels"])
        self.operands: dict[tuple[Any, ...], int] = {}
        self.pushes: dict[int, Row] = {}  # By memory, those not yet waited for.
        self.unchanged = {at for at, _, _, kind in document["remarks"] if kind == "unchanged"}
        self.remarks = [[at + (kind == "unchanged"), *rest, kind] for at, *rest, kind in document["remarks"]]

    def operand(
        self, arg: str, side: str, nbytes: int, reads: bool, writes: bool, label: int, memory: int
    ) -> int:
        array = 2 * memory + (side == "gpu") if memory else 0
        row = (arg, side, nbytes, reads, writes, array, 0, nbytes, label, memory, self.heads.get(memory))
        return self.operands.setdefault(row, len(self.operands))

    def event(self, index: int, row: Row) -> Row:
        common, rest = row[:5], row[5:]
        kind, _, _, _, memory = common
        if kind == "alloc":
            return [*row, None]
        if kind == "access":
            self._access(index, row)
            return [*row, ""]
        if kind == "assign":
            self.remarks.append([index, memory, "cpu", "overwrite"])
        elif kind == "copy":
            return self._copy(index, common, *rest)
        elif kind == "call":
            seconds, name, side, dtype, args, flops, operands = rest
            blocking = side == "cpu" or name.endswith(_REDUCTIONS)
            numbers = [self.operand(*operand[:7]) for operand in operands]
            return [*common, seconds, 0, blocking, numbers, name, side, dtype, args, flops]
        elif kind == "synchronize":
            (landed,), stream = rest, index + 1
            for push in filter(None, (self.pushes.pop(key, None) for key in landed)):
                push[6] = stream
            return [*common, 0.0, "stream", stream, 0, landed]
        return row

    def _access(self, index: int, row: Row) -> None:
        _, _, site, _, memory, _, side, _, _, new, copied, _ = row
        self.heads[memory] = new
        sites, following = self.old["sites"], self.old["events"][index + 1 : index + 2]
        if copied and following and sites[following[0][2]][:2] != sites[site][:2]:
            # Array code between the two lines may have read the copy.
            self.remarks.append([index + 1, memory, side, "unseen"])

    def _copy(
        self, index: int, common: Row, seconds: float, direction: str, nbytes: int, cause: str, sync: bool
    ) -> Row:
        *_, label, memory = common
        ends = []
        for arg, letter in zip(("source", "target"), direction.split("2"), strict=True):
            known = sync or (cause == "to_host" and arg == "source")
            holder = (label, memory) if known else (self.no_label, 0)
            side = "cpu" if letter == "h" else "gpu"
            ends.append(self.operand(arg, side, nbytes, arg == "source", arg == "target", *holder))
        is_push = cause == "async_gpu_push"
        blocking = not is_push and direction != "d2d"
        row = [
            *common,
            seconds,
            index + 1 if is_push else 0,
            blocking,
            ends,
            direction,
            nbytes,
            cause,
            sync,
            True,
        ]
        if is_push:
            self.pushes[memory] = row
        if sync and direction == "h2d" and index not in self.unchanged:
            self.remarks.append([index, memory, "cpu", "returned"])
        return row


def _via(via: str) -> str:
    return "" if via.startswith(("to_", "Stream.")) else via


def upgraded(document: dict[str, Any]) -> dict[str, Any]:
    upgrade = _Upgrade(document)
    events = [upgrade.event(index, row) for index, row in enumerate(document["events"])]
    return document | {
        "card": "",
        "events": events,
        "memories": {key: [*state, None] for key, state in document["memories"].items()},
        "labels": [*document["labels"], ["", "", [], "uint8", 0]],
        "sites": [[file, line, _via(via), *scope] for file, line, via, *scope in document["sites"]],
        "operands": list(map(list, upgrade.operands)),
        "remarks": [[*remark, 0] for remark in sorted(upgrade.remarks, key=lambda remark: remark[0])],
    }


def fill_gaps(document: dict[str, Any]) -> list[str]:
    """Put something in the place of what version 1 did not record, and give notes that say so.

    Version 2 left these gaps open, so they are also in its files of traces that were first saved as version 1.
    """
    unknown = [state for state in document["memories"].values() if state[6] is None]
    if not unknown:
        return []
    for state in unknown:
        state[6] = True
    for row in document["events"]:
        if row[0] == "alloc":
            row[7] = row[5] == "cpu"
    for label in document["labels"]:
        if label[1] == "shape":
            label[:] = f"{label[0]}.shape", "", *label[2:4], 0
    notes = [
        "This trace is of format 1, which lacks array code, such as pooling, and counts all memory as pinned."
    ]
    if document["device"] == "cuda":
        _place_in_time(
            [row for row in document["events"] if row[0] in ("call", "copy")], document["operands"]
        )
        notes.append("Only lengths were measured, so work is drawn as early as it could start.")
    return notes


def _place_in_time(works: list[Row], operands: list[Row]) -> None:
    """Give the device's work a start, and the host a time in each call that ends before its next one."""
    done: dict[int, float] = {}  # By stream.
    works = [row for row in works if row[0] == "copy" or row[9] not in COPYING_CALLS]
    for row, following in itertools.zip_longest(works, works[1:]):
        _, called, _, _, _, seconds, stream, blocking, used, *_ = row
        if any(operands[number][1] == "gpu" for number in used):
            began = max(called, done.get(stream, 0.0))
            done[stream] = began + seconds
            returned = done[stream] if blocking else called + seconds
            row[5] = [
                seconds,
                began,
                max(0.0, min(returned, following[1] if following else returned) - called),
            ]
