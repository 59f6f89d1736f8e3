"""A database as a widget."""

import operator
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import traitlets

from caffeviz.db import DB
from caffeviz.util.text import clip, printable, shape_text
from caffeviz.views.base import View
from caffeviz.views.drawing import Drawing, heading
from caffeviz.views.gallery.catalogue import NO_DATUM, NO_LABEL, Catalogue
from caffeviz.views.gallery.drawing import page_drawing
from caffeviz.views.gallery.keys import find_name, without_absolute_path
from caffeviz.views.record.content import find_datum, read
from caffeviz.views.record.source import Classes, RecordSource, class_names, label_text
from caffeviz.views.record.thumbnail import encode, thumbnail
from caffeviz.views.wire import pack

MOST_PER_PAGE = 200
MOST_BARS = 1000  # With more labels than this, the histogram has the commonest.
# Beside the page on screen, a saved file holds the pictures of so many records, and the insides of fewer.
SAVED_PICTURES, SAVED_RECORDS, SAVED_BYTES = 5000, 500, 12_000_000
_LISTED = 5


class GalleryView(View):
    """A page of a database's records. At first it reads only those; the browser then has the labels counted.

    Args:
        classes: Names for the labels, as a list or a dict.
        per_page: How many records a page has.
        count: Count all labels now, which puts the histogram in the text and the static picture too.
            "some" stops after 100,000 records or 128 MB.
        label: Show only the records with this label.
        page: The page, counted from 0.
        selection: The position in the database of the record that is open, or None.
    """

    module = Path(__file__).with_name("view.js")

    label = traitlets.Any(None, allow_none=True).tag(sync=True)
    page = traitlets.CInt(0, min=0).tag(sync=True)
    selection = traitlets.Any(None, allow_none=True).tag(sync=True)

    def __init__(
        self,
        db: DB,
        *,
        classes: Classes = None,
        per_page: int = 40,
        count: bool | Literal["some"] = False,
        **options: Any,
    ) -> None:
        if not 1 <= operator.index(per_page) <= MOST_PER_PAGE:
            raise ValueError(f"per_page must be from 1 to {MOST_PER_PAGE}, not {per_page}")
        self._catalogue, self._names = Catalogue(db), class_names(classes)
        self._per_page, self._count = int(per_page), count
        self._cached: tuple[object, Any] = None, None
        self._open: tuple[object, Any] = None, None
        self._count_as_asked()
        first = self._page(self._label_number(options.get("label")), options.get("page", 0), wait=True)
        payload = {
            "name": printable(db.path.name),
            "perPage": self._per_page,
            "census": self._census(),
            "first": first[0],
        }
        if (selection := options.get("selection")) is not None:
            payload["opened"] = {operator.index(selection): self.answer_record(selection)}
        super().__init__(payload, **options)

    def _count_as_asked(self) -> None:
        if self._count == "some":
            with self._catalogue.reading():
                self._catalogue.count_some()
        elif self._count:
            self.label_counts()

    def catch_up(self) -> None:
        """Follow a database that was written or replaced."""
        catalogue = self._catalogue
        with suppress(OSError, ValueError), catalogue.reading():  # The next click says what is wrong.
            if catalogue.version == self.payload["census"]["version"]:
                return
            self._count_as_asked()
            first = self._page(self.label, self.page, wait=True)[0]
            with self.hold_sync():
                if self.selection is not None and self.selection >= catalogue.total:
                    self.selection = None
                self.page = first["page"]
                self.update(self.payload | {"census": self._census(), "first": first, "opened": {}})

    # The reader's choices.

    def _label_number(self, label: Any) -> int | None:
        if isinstance(label, str):
            if label not in self._names.values():
                raise ValueError(f"no class is named {label!r}; give a label's number, or names as classes=")
            return next(number for number, name in self._names.items() if name == label)
        return None if label is None else operator.index(label)

    @traitlets.validate("label")
    def _check_label(self, proposal: Any) -> int | None:
        return self._label_number(proposal.value)

    @traitlets.validate("selection")
    def _check_selection(self, proposal: Any) -> int | None:
        if proposal.value is None:
            return None
        with self._catalogue.reading():
            self._catalogue.key_at(index := operator.index(proposal.value))
        return index

    def _selected(self) -> tuple[int, bytes, bytes]:
        with self._catalogue.reading():
            return next(self._catalogue.records([self.selection]))

    @property
    def selected_key(self) -> bytes | None:
        """The key of the record that is open."""
        return None if self.selection is None else self._selected()[1]

    @property
    def selected_datum(self) -> Any:
        """The Datum of the record that is open; None if none is open, or it is no Datum."""
        return None if self.selection is None else find_datum(self._selected()[2])[0]

    def label_counts(self) -> dict[int, int]:
        """How many records have each label. This reads the whole database, once."""
        catalogue = self._catalogue
        with catalogue.reading():
            while catalogue.counted < catalogue.total:
                catalogue.count_more()
            return {label: n for label, n in sorted(catalogue.counts.items()) if label < NO_LABEL}

    # Pages.

    def _name(self, label: int | None) -> str:
        return (
            "no Datum" if label == NO_DATUM else label_text(None if label == NO_LABEL else label, self._names)
        )

    def _card(self, index: int, key: bytes, value: bytes) -> tuple[dict[str, Any], Any]:
        content = read(value)
        image, notes = (None, []) if content.array is None else thumbnail(content, 128)
        label = NO_DATUM if content.datum is None else NO_LABEL if content.label is None else content.label
        card = {"index": index, "key": printable(without_absolute_path(key)), "label": label}
        card |= {"caption": self._name(label), "about": content.about, "notes": notes}
        return card | {"image": image and encode(image)}, image

    def _page(self, label: int | None, page: int, wait: bool) -> tuple[dict[str, Any], list[Any]]:
        """A page, or the last if there are fewer, and its images. Without ``wait`` it may be ``pending``."""
        catalogue, size = self._catalogue, self._per_page
        with catalogue.reading():

            def is_pending() -> bool:
                lacks_records = label is not None and catalogue.counts[label] < (page + 1) * size
                return lacks_records and catalogue.counted < catalogue.total

            while is_pending():
                catalogue.count_more()
                if not wait:
                    break
            if is_pending():
                return {"pending": True}, []
            total = catalogue.total if label is None else catalogue.counts[label]
            page = max(0, min(page, (total - 1) // size))
            if self._cached[0] != (asked := (label, page, catalogue.version)):
                records = catalogue.records(catalogue.positions(label, page * size, (page + 1) * size))
                pairs = [self._card(*record) for record in records]
                cards = {"label": label, "page": page, "cards": [card for card, _ in pairs]}
                self._cached = asked, (cards, [image for _, image in pairs])
            return self._cached[1]

    def _census(self) -> dict[str, Any]:
        catalogue = self._catalogue
        bars = sorted(catalogue.counts.most_common(MOST_BARS))
        return {
            **{name: getattr(catalogue, name) for name in ("total", "counted", "version")},
            "distinct": len(catalogue.counts),
            "bars": [[label, self._name(label), count] for label, count in bars],
        }

    def _record(self, index: int) -> RecordSource:
        with self._catalogue.reading():
            if self._open[0] != (asked := (index, self._catalogue.version)):
                _, key, value = next(self._catalogue.records([index]))
                self._open = asked, RecordSource(value, key, self._names)
            return self._open[1]

    def answer_page(self, label: int | None, page: int) -> dict[str, Any]:
        return self._page(label, page, wait=False)[0] | {"census": self._census()}

    def answer_count(self) -> dict[str, Any]:
        with self._catalogue.reading():
            self._catalogue.count_more()
            return self._census()

    def answer_census(self) -> dict[str, Any]:
        with self._catalogue.reading():
            return self._census()

    def answer_record(self, index: int) -> dict[str, Any]:
        return self._record(index).payload() | {"census": self._census()}

    def answer_planes(self, index: int, args: dict[str, Any]) -> dict[str, Any]:
        return self._record(index).answer(**args)

    def answer_find(self, text: str, after: int = -1) -> int:
        """The position of the record with this key, position, start of a key or file name, tried in that order.

        Of several files, it is the next past position ``after``.
        """
        catalogue, key = self._catalogue, text.encode("utf-8", "replace")[:511]
        # Padded digits are a key, as Caffe's are.
        number = re.fullmatch(r"#?(0|[1-9][0-9,]{0,20})", text.strip())
        position = int(number[1].replace(",", "")) if number else None
        with catalogue.reading():
            index = catalogue.index_of(key)
            found = catalogue.key_at(index) if index < catalogue.total else b""
            if found != key and position is not None and position < catalogue.total:
                return position
            if found and found.startswith(key):
                return index
            if (named := find_name(catalogue.keys(), key.strip(), after)) is not None:
                return named
        beyond = "" if position is None else f", and there is no record {position:,}"
        raise LookupError(f"No key starts with {text!r} or has it in its file name{beyond}.")

    def held_bytes(self) -> int:
        images, record = self._cached[1][1] if self._cached[1] else [], self._open[1]
        pixels = sum(4 * image.width * image.height for image in images if image)
        return (
            super().held_bytes()
            + 8 * self._catalogue.counted
            + pixels
            + (record.held_bytes() if record else 0)
        )

    def release(self) -> None:
        self._cached = self._open = None, None

    # Text, picture and saved page.

    def _showing(self, page: dict[str, Any]) -> str:
        total, first = self._catalogue.total, page["page"] * self._per_page
        title = f"{self.payload['name']}: {total:,} {'record' if total == 1 else 'records'}"
        span = f"{first:,} to {first + len(page['cards']) - 1:,}" if page["cards"] else "none"
        among = "" if self.label is None else f" of those with label {self._name(self.label)}"
        return f"{title}, showing {span}{among}" if total else title

    def _bars(self) -> list[tuple[str, int]]:
        return [(name, count) for _, name, count in self._census()["bars"]] if self._count else []

    def text(self) -> str:
        try:
            page = self._page(self.label, self.page, wait=True)[0]
        except (OSError, ValueError) as error:
            return f"{self.payload['name']}: {error}"
        lines = [self._showing(page)]
        for card in page["cards"][:_LISTED]:
            label = f", label {card['caption']}" if card["label"] < NO_LABEL else ""
            lines.append(f"  {clip(card['key'], 60)}: {card['about']}{label}")
        if (rest := len(page["cards"]) - _LISTED) > 0:
            lines.append(f"  and {rest} more on this page")
        if self._count:
            lines += self._census_lines()
        return "\n".join(lines)

    def _census_lines(self) -> list[str]:
        """The formats and labels of the records counted so far, in words."""
        catalogue = self._catalogue
        formats: Counter[str] = Counter()
        for (encoded, holds_bytes, *shape), count in catalogue.formats.items():
            kind = "raw" if holds_bytes else "float"
            formats["encoded" if encoded else f"{kind} {shape_text(shape)}"] += count
        formats += Counter({"no Datum": catalogue.counts[NO_DATUM]})
        labels = {self._name(label): n for label, n in sorted(catalogue.counts.items()) if label != NO_DATUM}
        part = f" in the first {catalogue.counted:,} records" if catalogue.counted < catalogue.total else ""
        lines = []
        for noun, counts in {"formats": dict(formats.most_common()), "labels": labels}.items():
            listed = [f"{name} ({count:,})" for name, count in list(counts.items())[:20]]
            if len(counts) > 20:
                listed.append(f"and {len(counts) - 20:,} more")
            if listed:
                lines.append(f"{noun}{part}: {', '.join(listed)}")
        return lines

    def drawing(self, small: bool) -> Drawing:
        try:
            page, images = self._page(self.label, self.page, wait=True)
        except (OSError, ValueError):
            if not small:
                raise
            # Displaying again must work whatever became of the database.
            return heading(self.payload["name"], ["This database can no longer be read."])
        captions = [card["caption"] if card["image"] else card["about"] for card in page["cards"]]
        notes = dict.fromkeys(note for card in page["cards"] for note in card["notes"])
        tiles = list(zip(images, captions, strict=True))
        chosen = next((i for i, card in enumerate(page["cards"]) if card["index"] == self.selection), None)
        drawing = page_drawing(self._showing(page), tiles, chosen, "; ".join(notes), self._bars())
        if self.selection is not None and self.selection < self._catalogue.total:
            index, key, value = self._selected()
            record = RecordSource(value, without_absolute_path(key), self._names)
            drawing.paste(heading(f"Record #{index:,}", []), 0, drawing.height)
            drawing.paste(record.drawing(small=True), 0, drawing.height - 8)
        return drawing

    def saved_payload(self) -> Any:
        """The page on screen and as many of the first records as fit."""
        catalogue = self._catalogue
        first = self._page(self.label, self.page, wait=True)[0]
        shown = [card["index"] for card in first["cards"]]
        if self.selection is not None:
            shown.insert(0, self.selection)
        cards: dict[int, Any] = {}
        opened: dict[int, Any] = {}
        room, unread = SAVED_BYTES, 4 * SAVED_BYTES
        with catalogue.reading():
            catalogue.count_some()
            wanted = [*shown, *catalogue.positions(self.label, 0, SAVED_PICTURES)]
            for index, key, value in catalogue.records(dict.fromkeys(wanted)):
                is_extra = len(cards) >= len(set(shown))
                if is_extra and unread <= 0:
                    break
                cards[index], unread = self._card(index, key, value)[0], unread - len(value)
                if not is_extra or (room > 0 and len(opened) < SAVED_RECORDS):
                    record = RecordSource(value, without_absolute_path(key), self._names)
                    opened[index] = record.payload(SAVED_BYTES // len(shown))
                    room -= len(pack(opened[index]))
            # Where each record stands among those of its label, or -1 if it is past those counted.
            ranks = catalogue.ranks(cards)
            held = [card | {"rank": ranks[index]} for index, card in sorted(cards.items())]
            return self.payload | {"census": self._census(), "first": first, "held": held, "opened": opened}
