"""The Python side of the record view, for its own widget and for the gallery."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from caffeviz.proto import Datum, wire
from caffeviz.util.text import printable
from caffeviz.views.blob import BlobSource
from caffeviz.views.blob.source import BUDGET
from caffeviz.views.blob.text import summary
from caffeviz.views.drawing import Drawing, Lettering, fitted
from caffeviz.views.record.content import Content, read
from caffeviz.views.record.thumbnail import encode, in_square, thumbnail

_MOST_FIELDS = 24
_DUMPED = 128  # Bytes shown of a value that is no Datum.

Classes = Sequence[str] | Mapping[int, str] | None


def class_names(classes: Classes) -> dict[int, str]:
    """Names by label, from a list or a mapping."""
    if isinstance(classes, str | bytes) or hasattr(classes, "__fspath__"):
        raise TypeError(
            "classes is a list of names or a dict from label to name; read the file's lines first"
        )
    pairs = classes.items() if isinstance(classes, Mapping) else enumerate(() if classes is None else classes)
    return {int(label): printable(str(name)) for label, name in pairs}


def label_text(label: int | None, names: dict[int, str]) -> str:
    return "no label" if label is None else f"{label} {names[label]}" if label in names else str(label)


def _fields(content: Content) -> Iterator[dict[str, Any]]:
    """The Datum's fields as they lie in the bytes. A run of floats, each with its own tag, is one row."""
    raw, at = content.stored, 0
    while at < len(raw):
        number, kind, start, end = next(wire.fields(memoryview(raw)[at:]))  # type: ignore[arg-type]
        field = Datum.DESCRIPTOR.fields_by_number.get(number)
        if field is None:
            value = "not in Caffe's Datum, so skipped"
        elif field.name == "float_data":
            count = (end - start) // 4
            if kind == wire.FIXED32 and start == 1:
                tags = raw[at::5]
                count = len(tags) - len(tags.lstrip(tags[:1]))
                end = 5 * count
            value = f"{count:,} floats"
        elif field.name == "data":
            value = f"a {content.kind} file" if content.kind.isupper() else f"{end - start:,} bytes"
        else:
            value = str(getattr(content.datum, field.name)).lower()
        head, rest = raw[at : at + start].hex(" "), raw[at + start : at + min(end, start + 4)].hex(" ")
        name = field.name if field else f"field {number}"
        yield {
            "name": name,
            "value": value,
            "size": end,
            "head": head,
            "hex": f"{rest} …" if end > start + 4 else rest,
        }
        at += end


class RecordSource:
    """A value, with its key if it comes from a database."""

    def __init__(self, value: bytes, key: bytes | None, names: dict[int, str]) -> None:
        self.size, self.key = len(value), None if key is None else printable(key)
        self.content = content = read(value)
        self.label = label_text(content.label, names)
        self.fields = [] if content.datum is None else list(islice(_fields(content), _MOST_FIELDS))
        self.planes = None if content.array is None else BlobSource(content.array, "planes", "channels")

    @property
    def _settings(self) -> dict[str, Any]:
        return {"grey": self.content.kind != "float"}

    def held_bytes(self) -> int:
        """Of the value, its Datum and its array."""
        return 2 * self.size + (0 if self.content.array is None else self.content.array.nbytes)

    def _remarks(self) -> list[str]:
        content = self.content
        shown = sum(field["size"] for field in self.fields)
        remarks = {
            "The Datum is field 1 of a fork's larger message, whose other fields are skipped.": (
                len(content.stored) != self.size
            ),
            f"Only the first {_MOST_FIELDS} fields are listed.": 0 < shown < len(content.stored),
        }
        return [remark for remark, applies in remarks.items() if applies]

    def _explanation(self) -> str:
        content = self.content
        assert content.array is not None
        order = " Caffe's colour order is blue, green, red." if len(content.array) == 3 else ""
        if content.datum.encoded:
            return f"The {content.kind} file is decoded on reading, and gives the shape.{order}"
        field = "data" if content.kind == "raw" else "float_data"
        return f"{field} holds one whole plane after another, each row by row.{order}"

    def payload(self, budget: int = BUDGET) -> dict[str, Any]:
        """What ``mountRecord`` takes."""
        content = self.content
        payload: dict[str, Any] = {
            **{name: getattr(self, name) for name in ("key", "size", "label", "fields")},
            "about": content.about,
            "problem": content.problem,
            "remarks": self._remarks(),
        }
        if content.datum is None:
            start = content.stored[:_DUMPED]
            payload["dump"] = {"count": len(start), "hex": start.hex(" "), "text": printable(start)}
        if self.planes:
            with suppress(ModuleNotFoundError):  # Python in a browser has no Pillow.
                image, notes = thumbnail(content, 256)
                payload |= {"image": encode(image), "notes": notes}
            payload |= {"planes": self.planes.payload(budget), "settings": self._settings}
            payload["explanation"] = self._explanation()
        return payload

    def answer(self, **args: Any) -> dict[str, Any]:
        if self.planes is None:
            raise LookupError(f"This record has no planes: {self.content.problem}")
        return self.planes.answer(**args)

    def text(self) -> str:
        content = self.content
        label = self.label if content.label is None else f"label {self.label}"
        name = "Datum" if self.key is None else self.key
        lines = [f"{name}: {content.about}, {label}, {self.size:,} bytes"]
        lines += [f"  {field['name']}: {field['value']}" for field in self.fields]
        lines.append(f"values: {summary(self.planes.stats[0])}" if self.planes else content.problem)
        return "\n".join(lines + self._remarks())

    def drawing(self, small: bool) -> Drawing:
        """The picture and the fields, above the planes."""
        lines = self.text().splitlines()
        drawing, left = Drawing(640, 16 * len(lines) + 12), 148 if self.planes else 8
        drawing.add(
            *(Lettering(left, 16 + 16 * i, fitted(line, 632 - left, 12), 12) for i, line in enumerate(lines))
        )
        if self.planes:
            drawing.add(in_square(thumbnail(self.content, 128)[0], 8, 8, 128))
            drawing.paste(self.planes.drawing(small, **self._settings), 0, max(144, drawing.height))
        return drawing
