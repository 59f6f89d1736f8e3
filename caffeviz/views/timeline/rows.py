"""Arranging a timeline's spans, waits and layers in rows."""

from collections import Counter
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from caffeviz.analysis.spans import LANES, HostWait, Lane, Span
from caffeviz.analysis.timeline import Columns, Timeline

MAX_ROWS_A_LANE = 4


class Band(NamedTuple):
    """A stretch of one lane in which the same layer and pass are at work."""

    start: float
    end: float
    name: str
    pass_name: str


class Row(NamedTuple):
    lane: Lane
    title: str
    share: str  # Of the time: how long an engine is busy, or the host waits.
    items: np.ndarray  # Indices into the timeline's spans followed by its waits, in order of time.
    bands: list[Band]


def rows_of(timeline: Timeline) -> list[Row]:
    """A row for each lane. A real card may run two things at once; then each stream or thread gets a row."""
    items: list[Span | HostWait] = [*timeline.spans, *timeline.waits]
    columns, rows = timeline.columns, []
    has_layers = any(item.origin.layer for item in items)
    for lane, title in LANES.items():
        own = np.flatnonzero(columns.of(lane) | (columns.lane < 0) if lane == "host" else columns.of(lane))
        own = own[np.argsort(columns.start[own], kind="stable")]
        if lane == "host":
            share = f"waits {timeline.share(timeline.waited)}"
        else:
            share = f"busy {timeline.share(timeline.busy(lane))}" if len(own) else "idle"
        first, *others = _apart(own, items, columns)
        bands = (
            _bands([items[index] for index in first]) if has_layers and lane in ("host", "compute") else []
        )
        rows += [
            Row(lane, title, share, first, bands),
            *(Row(lane, title, "", group, []) for group in others),
        ]
    return rows


def _apart(own: np.ndarray, items: list[Span | HostWait], columns: Columns) -> list[np.ndarray]:
    """A lane's items as one row, or if two streams or threads overlap, as a row for each, the busiest first."""
    overlaps = columns.start[own[1:]] < columns.end[own[:-1]]
    if not overlaps.any():
        return [own]
    streams = [item.stream if isinstance(item, Span) else item.thread for item in map(items.__getitem__, own)]
    if not np.diff(streams)[overlaps].any():
        return [own]
    ranks = {stream: rank for rank, (stream, _) in enumerate(Counter(streams).most_common())}
    places = np.minimum([ranks[stream] for stream in streams], MAX_ROWS_A_LANE - 1)
    return [own[places == place] for place in np.unique(places)]


def _bands(items: list[Span | HostWait]) -> list[Band]:
    bands = []
    for (layer, pass_name), group in groupby(items, attrgetter("origin.layer", "origin.pass_name")):
        if layer:
            run = list(group)
            bands.append(Band(run[0].start, max(item.end for item in run), layer, pass_name))
    return bands
