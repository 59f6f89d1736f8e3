"""Many serialised Datums to one array."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from caffeviz.io.datum import datum_to_array, unwrapped
from caffeviz.io.protos import parse_binary
from caffeviz.proto import Datum, wire

Record = tuple[bytes, bytes]
Arrays = tuple[np.ndarray, np.ndarray]  # Images and their labels.

# How a raw Datum begins: the tag and value of channels, height and width, then the tag and length of data.
_VARINT = rb"[\x80-\xff]{0,4}[\x00-\x7f]"
_RAW_HEAD = re.compile(rb"\x08%b\x10%b\x18%b\x22%b" % ((_VARINT,) * 4))
_LONGEST_TAIL = 13  # A negative label and the encoded flag.


def key_text(key: bytes) -> str:
    """A record's key as it appears in messages."""
    return repr(str(key, "utf-8", "replace"))


def read_record(record: Record, is_color: bool | None = None) -> tuple[Any, np.ndarray]:
    """The Datum of one (key, value) record, and its C x H x W array."""
    try:
        datum = parse_binary(unwrapped(record[1]), Datum)
        return datum, datum_to_array(datum, is_color)
    except ValueError as error:
        raise ValueError(f"record {key_text(record[0])}: {error}") from None


class _Labels(dict[bytes, int]):
    """The label in the bytes after a raw Datum's pixels, parsed once. ValueError if they say anything more."""

    def __missing__(self, tail: bytes) -> int:
        datum = parse_binary(tail, Datum)
        if datum.encoded or {field.name for field, _ in datum.ListFields()} - {"label", "encoded"}:
            raise ValueError("more than a label")
        if len(self) > 2**15:
            self.clear()
        return self.setdefault(tail, datum.label)


_label_in = _Labels().__getitem__


@lru_cache(maxsize=256)
def _shape_in(head: bytes) -> tuple[int, ...] | None:
    """The shape in the bytes before a raw Datum's pixels, or None if it is not that of the pixels."""
    *shape, count = (wire.read_varint(number, 0)[0] for number in re.findall(b"(?s).(%b)" % _VARINT, head))
    return tuple(shape) if count == math.prod(shape) > 0 else None


def _layout(first: bytes, sizes: set[int]) -> tuple[bytes, tuple[int, ...], int] | None:
    """What precedes the pixels, their shape and where they end, if raw Datums of these sizes can be like the first."""
    head = _RAW_HEAD.match(first)
    if not (head and (shape := _shape_in(head[0]))):
        return None
    end = head.end() + math.prod(shape)
    return (head[0], shape, end) if end <= min(sizes) <= max(sizes) <= end + _LONGEST_TAIL else None


def _cut(table: np.ndarray, tails: list[bytes], head: bytes, shape: tuple[int, ...]) -> Arrays | None:
    if table[:, : len(head)].tobytes() != head * len(table):
        return None
    try:
        labels = np.fromiter(map(_label_in, tails), np.int32, len(tails))
    except ValueError:
        return None
    return table[:, len(head) :].reshape(-1, *shape), labels


def cut_raw(values: list[bytes]) -> Arrays | None:
    """``records_to_arrays`` for serialised raw Datums of one shape, and None for any others.

    They differ only in pixels and label, so they can be read as the rows of a table.
    """
    sizes = set(map(len, values))
    if not (layout := _layout(values[0], sizes)):
        return None
    head, shape, end = layout
    if len(sizes) == 1 and end not in sizes:
        table = np.frombuffer(b"".join(values), np.uint8).reshape(len(values), -1)
        tails = table[:, end:].view(f"V{max(sizes) - end}")[:, 0].tolist()
    else:  # Larger labels take more bytes, and a missing one takes none.
        table = np.frombuffer(b"".join([value[:end] for value in values]), np.uint8).reshape(-1, end)
        tails = [bytes(value[end:]) for value in values]
    return _cut(table[:, :end], tails, head, shape)


def cut_raw_at(content: np.ndarray, starts: np.ndarray, sizes: np.ndarray) -> Arrays | None:
    """``cut_raw`` for values that lie at these places in an array of bytes. The result is a copy."""

    def pieces(offsets: np.ndarray, size: int) -> np.ndarray:
        return np.ndarray(len(content) - size + 1, f"V{size}", content, strides=(1,))[offsets]

    distinct = set(np.flatnonzero(np.bincount(sizes)).tolist())
    if not (layout := _layout(content[starts[0] : starts[0] + sizes[0]].tobytes(), distinct)):
        return None
    head, shape, end = layout
    table, tails = pieces(starts, end).view(np.uint8).reshape(-1, end), np.full(len(starts), b"", object)
    for size in distinct - {end}:
        tails[sizes == size] = pieces(starts[sizes == size] + end, size - end)
    return _cut(table, tails.tolist(), head, shape)


def in_batches(blocks: Iterable[Arrays], size: int) -> Iterator[Arrays]:
    """Blocks of any length as batches of one. The last may be short."""
    held: list[Arrays] = []
    count = 0
    for images, labels in blocks:
        at = 0
        while at < len(labels):
            held.append((images[at : at + size - count], labels[at : at + size - count]))
            at, count = at + len(held[-1][1]), count + len(held[-1][1])
            if count == size:
                yield _joined(held)
                held, count = [], 0
    if held:
        yield _joined(held)


def _joined(parts: list[Arrays]) -> Arrays:
    images, labels = zip(*parts, strict=True)
    return parts[0] if len(parts) == 1 else (np.concatenate(images), np.concatenate(labels))


def records_to_arrays(records: Sequence[Record], is_color: bool | None = None) -> Arrays:
    """(key, value) records as N x C x H x W images, uint8 or float32 as stored, and their int32 labels.

    Encoded Datums are decoded as by ``datum_to_array``. The images may be read-only.
    """
    if raw := cut_raw([value for _, value in records]):
        return raw
    images, labels = [], []
    for record in records:
        datum, image = read_record(record, is_color)
        images.append(image)
        labels.append(datum.label)
        require_shape(record[0], image.shape, images[0].shape)
    return np.stack(images), np.array(labels, np.int32)


def require_shape(key: bytes, shape: tuple[int, ...], expected: tuple[int, ...]) -> None:
    """Refuse a record that cannot share an array with those before it."""
    if shape != expected:
        cure = (
            "resize the images when converting them"
            if shape[1:] != expected[1:]
            else "decode all to colour or all to grey"
        )
        raise ValueError(
            f"record {key_text(key)} has shape {shape}, but those before it have {expected}; {cure}"
        )
