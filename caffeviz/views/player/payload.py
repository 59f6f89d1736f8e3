"""Steps as ``steps.js`` reads them: in columns, so that a long trace is a few arrays."""

from itertools import chain
from typing import Any

import numpy as np

from caffeviz.trace.events import SIDES
from caffeviz.trace.sources import file_name
from caffeviz.views.player.branch import branch
from caffeviz.views.player.steps import MAX_LANES, MAX_VALUES, Numbered, Operation, Steps, Touch, column

_WORDED = ("kind", "title", "sentence", "calls", "way", "branch")


def _operations(steps: Steps) -> dict[str, Any]:
    """Many operations differ in few of their words, so each word is sent once."""
    columns = dict(zip(Operation._fields, zip(*steps.operations, strict=True), strict=True))
    words: Numbered[str] = Numbered()
    worded = {name: column(list(map(words.__getitem__, columns[name]))) for name in _WORDED}
    touches = np.fromiter(chain.from_iterable(chain.from_iterable(columns["touches"])), np.int32)
    return {
        "worded": worded,
        "words": list(words),
        "numbers": {"nbytes": column(columns["nbytes"])}
        | {name: np.array(columns[name], np.int8) for name in ("old", "new")},
        "touches": dict(
            zip(Touch._fields, map(column, touches.reshape(-1, len(Touch._fields)).T), strict=True)
        ),
        "touchEnds": np.cumsum([0, *map(len, columns["touches"])], dtype=np.int32),
        "branches": {key: branch(key) for key in set(columns["branch"]) if key},
    }


def payload(steps: Steps) -> dict[str, Any]:
    files = {file: index for index, file in enumerate(steps.sources)}
    return _operations(steps) | {
        "operationOf": column(steps.operation_of),
        "siteOf": column(steps.site_of),
        "endOf": np.array(steps.end_of, np.int32),
        "sites": [(files.get(file, -1), *rest) for file, *rest in steps.sites],
        "files": [(file_name(file), sorted(lines.items())) for file, lines in steps.sources.items()],
        "names": steps.names,
        "bare": sorted(steps.bare),
        "framework": steps.framework,
        "isCounted": steps.is_counted,
        "hasBlobs": steps.has_blobs,
        "usedRows": column(steps.used_rows),
        "scratchRows": steps.scratch_rows,
        "forms": steps.forms,
        "states": [
            {"head": state.head, "cells": [state.cell(side)._asdict() for side in SIDES]}
            for state in steps.states
        ],
        "sizes": column(steps.sizes),
        "contents": b"".join(steps.contents),
        "contentEnds": np.cumsum([0, *map(len, steps.contents)], dtype=np.int32),
        "memoryOf": steps.memory_of.table,
        "formOf": steps.form_of.table,
        "stateOf": steps.state_of.table,
        "contentOf": steps.content_of.table,
        "held": list(map(column, steps.held)),
        "valuesEnd": steps.values_end,
        "maxValues": MAX_VALUES,
        "maxLanes": MAX_LANES,
        "findings": [
            {
                "kind": finding.kind,
                "line": finding.line,
                "message": finding.message,
                "steps": steps.of_finding(finding),
                "related": [f"{each.kind}, line {each.line}" for each in finding.related],
            }
            for finding in steps.findings
        ],
        "notes": steps.notes,
    }
