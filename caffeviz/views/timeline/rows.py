"""Arranging a timeline's spans, waits and layers in rows."""

from collections import Counter, defaultdict
from itertools import groupby, pairwise
from operator import attrgetter
from typing import NamedTuple

from caffeviz.analysis.spans import LANES, HostWait, Lane, Span
from caffeviz.analysis.timeline import Timeline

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
    items: list[int]  # Indices into the timeline's spans followed by its waits, in order of time.
    bands: list[Band]


def rows_of(timeline: Timeline) -> list[Row]:
    """A row for each lane. A real card may run two things at once; then each stream or thread gets a row."""
    items: list[Span | HostWait] = [*timeline.spans, *timeline.waits]
    starts = [item.start for item in items]
    streams = [span.stream for span in timeline.spans] + [wait.thread for wait in timeline.waits]
    lanes = [span.lane for span in timeline.spans] + ["host"] * len(timeline.waits)
    members: dict[str, list[int]] = defaultdict(list)
    for index in sorted(range(len(items)), key=starts.__getitem__):
        members[lanes[index]].append(index)

    rows = []
    for lane, title in LANES.items():
        own = members[lane]
        if lane == "host":
            share = f"waits {timeline.share(timeline.waited)}"
        else:
            share = f"busy {timeline.share(timeline.busy(lane))}" if own else "idle"
        groups = [own]
        is_measured = timeline.source == "measured"  # In the model, an engine does one job at a time.
        if is_measured and any(
            streams[a] != streams[b] and starts[b] < items[a].end for a, b in pairwise(own)
        ):
            busiest = Counter(streams[index] for index in own).most_common()
            place = {stream: min(rank, MAX_ROWS_A_LANE - 1) for rank, (stream, _) in enumerate(busiest)}
            groups = [[] for _ in set(place.values())]
            for index in own:
                groups[place[streams[index]]].append(index)
        first, *others = groups
        bands = _bands([items[index] for index in first]) if lane in ("host", "compute") else []
        rows += [
            Row(lane, title, share, first, bands),
            *(Row(lane, title, "", group, []) for group in others),
        ]
    return rows


def _bands(items: list[Span | HostWait]) -> list[Band]:
    bands = []
    for (layer, pass_name), group in groupby(items, attrgetter("origin.layer", "origin.pass_name")):
        if layer:
            run = list(group)
            bands.append(Band(run[0].start, max(item.end for item in run), layer, pass_name))
    return bands
