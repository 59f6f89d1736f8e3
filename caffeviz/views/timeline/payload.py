"""What the widget and the picture draw: one or two timelines as columns of numbers, with their sentences."""

from collections.abc import Container, Sequence
from typing import Any

import numpy as np

from caffeviz.analysis.cards import CARDS
from caffeviz.analysis.spans import LANES, HostWait, Span
from caffeviz.analysis.timeline import Timeline, compare
from caffeviz.util.garbage import no_collection
from caffeviz.util.text import duration
from caffeviz.views.timeline import sentences
from caffeviz.views.timeline.arrows import arrows_of
from caffeviz.views.timeline.looks import LOOKS, MOST_ARROWS, THIN
from caffeviz.views.timeline.memory_row import memory_rows
from caffeviz.views.timeline.names import shorter_forms
from caffeviz.views.timeline.rows import Band, rows_of

# Up to so many spans and buffers, every card's model travels along, so that switching needs no kernel.
SPANS_WITH_ALL_CARDS = 2_000
SPANS_WITH_ALL_CARDS_SAVED = 25_000
# The rows' heights in em, before they are stretched to fill the chart.
_BUSY_ROW, _IDLE_ROW, _LAYERS_ROW, _MEMORY_ROW = 1.5, 1.1, 1.0, 4.2


def own_card(timelines: Sequence[Timeline]) -> str:
    """What the card switch calls the timelines as they were given."""
    names = [line.card if line.source == "modelled" else "measured" for line in timelines]
    return " and ".join(dict.fromkeys(names))


def card_choices(timelines: Sequence[Timeline]) -> list[str]:
    """Only a trace's timeline can be modelled on another card."""
    choices = list(CARDS) if all(line.on_card for line in timelines) else []
    return choices if own_card(timelines) in choices else [own_card(timelines), *choices]


def on_card(timelines: Sequence[Timeline], card: str) -> list[Timeline]:
    if card == own_card(timelines):
        return list(timelines)
    return [line.on_card(card) if line.on_card else line for line in timelines]


def headline(timelines: Sequence[Timeline], titles: Sequence[str]) -> str:
    if len(timelines) == 1:
        (line,) = timelines
        parts = [f"{duration(line.seconds)}, {line.provenance}"]
        if line.has_device:
            parts.append(f"device busy {line.share(line.busy())}")
        if line.memory:
            peak = line.memory.peak
            parts.append(f"peak {peak.size}" if peak.side == "gpu" else peak.headline)
        return " · ".join(parts) + (f", which {line.overflow}" if line.overflow else "")
    before, after = (line.memory for line in timelines)
    verdict = f"{titles[1]} is {compare(*timelines)}"
    if before and after and before.side == after.side:
        was, now = before.peak.size, after.peak.size
        where = " on the host" if after.side == "cpu" else ""
        if was != now:
            was = was.removesuffix(" " + now.split()[-1])
            verdict = f"{titles[1]}: peak {now} against {was}{where}, and {compare(*timelines)}"
        else:
            verdict += f"; both peak at {now}{where}"
    overflows = [
        f"{title} {line.overflow}" for title, line in zip(titles, timelines, strict=True) if line.overflow
    ]
    return " · ".join([verdict, *overflows])


def size_of(timeline: Timeline) -> int:
    """How many spans and buffers it has."""
    return len(timeline.spans) + (len(timeline.memory.buffers) if timeline.memory else 0)


@no_collection()
def timeline_payload(
    timelines: Sequence[Timeline], titles: Sequence[str], card: str | None = None, saved: bool = False
) -> dict[str, Any]:
    """The timelines on ``card`` (by default as they are), and on the other cards too if they are short."""
    choices, card = card_choices(timelines), card or own_card(timelines)
    if len({line.card for line in timelines}) > 1:  # The cards are what is compared, so none is offered.
        choices = [card]
    most = SPANS_WITH_ALL_CARDS_SAVED if saved else SPANS_WITH_ALL_CARDS
    by_card = {}
    for name in choices if sum(map(size_of, timelines)) <= most else [card]:
        lines = on_card(timelines, name)
        bands, memories = memory_rows(lines)
        # Two memory rows need the room of the lanes that both timelines leave idle.
        lanes = (
            {"host", *(span.lane for line in lines for span in line.spans)} if bands and lines[1:] else LANES
        )
        packed = [_pack(line, lanes, memory) for line, memory in zip(lines, memories, strict=True)]
        styles = {kind["style"] for line in packed for kind in line["kinds"]}
        legend = [style for style, look in LOOKS.items() if look.key and style in styles]
        by_card[name] = {
            "headline": headline(lines, titles),
            "legend": legend,
            "bands": bands,
            "timelines": packed,
        }
    looks = {style: look._asdict() for style, look in LOOKS.items()}
    rules = {"looks": looks, "thin": THIN, "mostArrows": MOST_ARROWS}
    return {"titles": list(titles), "cards": choices, "card": card, "byCard": by_card, "rules": rules}


def _pack(timeline: Timeline, lanes: Container[str], memory: dict[str, Any] | None) -> dict[str, Any]:
    """Items are the spans, then the waits, then the layers' bands. A missing index is -1."""
    spans, waits = timeline.spans, timeline.waits
    items: list[Span | HostWait] = [*spans, *waits]
    kinds, kind_of = _kinds(spans, waits)
    bands: list[Band] = []
    rows: list[dict[str, Any]] = []
    for row in rows_of(timeline):
        if row.lane not in lanes:
            continue
        if row.bands:
            numbers: dict[tuple[str, str], int] = {}
            for band in row.bands:
                if band[2:] not in numbers:
                    numbers[band.name, band.pass_name] = len(kinds)
                    layer = f"{band.name} {band.pass_name}".strip()
                    sentence = sentences.about_layer(layer, row.lane == "host")
                    style = "backward" if band.pass_name == "backward" else "layer"
                    kinds.append(_kind(style, band.name, sentence, "", layer))
                kind_of.append(numbers[band.name, band.pass_name])
            indices = np.arange(len(items) + len(bands), len(kind_of), dtype=np.int32)
            rows.append({"lane": "layers", "height": _LAYERS_ROW, "items": indices})
            bands += row.bands
        rows.append(
            {
                "lane": row.lane,
                "height": _BUSY_ROW if len(row.items) else _IDLE_ROW,
                "items": row.items.astype(np.int32),
                "title": row.title,
                "share": row.share,
            }
        )

    if memory:
        words = {"title": memory["title"], "share": memory["peak"]["label"]}
        rows.append({"lane": "memory", "height": _MEMORY_ROW, "items": np.zeros(0, np.int32), **words})

    start = np.r_[timeline.columns.start, [band.start for band in bands]]
    end = np.r_[timeline.columns.end, [band.end for band in bands]]
    row_of = np.zeros(len(start), np.uint8)
    for number, packed in enumerate(rows):
        row_of[packed["items"]] = number
    launch = _indices([span.launch for span in spans])
    awaited = _indices([span.behind for span in spans] + [wait.on for wait in waits])
    return {
        "seconds": timeline.seconds,
        "summary": headline([timeline], []),
        "notes": list(timeline.notes),
        "rows": rows,
        "kinds": _with_labels(kinds),
        "kind": np.array(kind_of, np.int32),
        "start": start,
        "end": end,
        "row": row_of,
        "event": _indices([item.event for item in items]),
        "launch": launch,
        "awaited": awaited,
        "memory": memory,
        "arrows": arrows_of(start, end, row_of, launch, awaited),
    }


def _indices(values: Sequence[int | None]) -> np.ndarray:
    return np.fromiter([-1 if value is None else value for value in values], np.int32)


def _style(span: Span) -> str:
    if span.lane == "host":
        return "launch" if span.kind == "launch" else "host"
    if span.lane == "compute":
        return "device"
    return "pageable" if span.kind == "pageable copy" else "copy"


def _kind(style: str, name: str, sentence: str, where: str, layer: str) -> dict[str, str]:
    return {"style": style, "name": name, "sentence": sentence, "where": where, "layer": layer}


def _kinds(spans: list[Span], waits: list[HostWait]) -> tuple[list[dict[str, str]], list[int]]:
    """Items that differ only in their times share a kind, which holds their words. Also each item's kind."""
    launched = {span.launch: span for span in spans if span.launch is not None}
    kinds: list[dict[str, str]] = []
    numbers: dict[tuple[Any, ...], int] = {}
    kind_of = []

    def add(key: tuple[Any, ...], item: Span | HostWait, style: str, name: str, sentence: str) -> None:
        numbers[key] = len(kinds)
        layer = f"{item.origin.layer} {item.origin.pass_name}".strip()
        kinds.append(_kind(style, name, sentence, str(item.origin), layer))

    for index, span in enumerate(spans):
        work = launched.get(index)
        key: tuple[Any, ...] = (span.lane, span[3:9], work.name if work else None)
        if (number := numbers.get(key)) is None:
            number = len(kinds)
            sentence = sentences.about_launch(work) if work else sentences.about_work(span)
            add(key, span, _style(span), span.name, sentence)
        kind_of.append(number)
    for wait in waits:
        awaited = None if wait.on is None else spans[wait.on]
        key = (wait[2:5], awaited.name if awaited else None)
        if key not in numbers:
            add(key, wait, "wait", wait.cause, sentences.about_wait(wait, awaited))
        kind_of.append(numbers[key])
    return kinds, kind_of


def _with_labels(kinds: list[dict[str, str]]) -> list[dict[str, Any]]:
    """Give each kind the labels to try on its bars, the longest first."""
    forms = shorter_forms({kind["name"] for kind in kinds if kind["style"] != "launch"})
    return [
        kind | {"labels": [kind["name"], "launch"] if kind["style"] == "launch" else forms[kind["name"]]}
        for kind in kinds
    ]
