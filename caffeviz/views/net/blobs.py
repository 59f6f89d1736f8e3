"""The blobs that a view lists: what it says of each, and opening one in the viewer."""

import math
import weakref
from collections.abc import Collection, Container
from typing import Any

from caffeviz.blob import Blob
from caffeviz.proto.arrays import proto_shape, read_blob_proto
from caffeviz.util.stats import stats_of
from caffeviz.views.blob import BlobSource
from caffeviz.views.blob.text import summary
from caffeviz.views.drawing import Drawing

KEPT_BYTES = 4_000_000  # Of a live net's parameters are copied, to be opened even when the net is gone.
SAVED_BYTES = 24_000_000  # Of values in a saved page, shared among its blobs.

Entry = dict[str, Any]


def unique(name: str, taken: Container[str]) -> str:
    """The name, numbered if it is taken."""
    key, number = name, 1
    while key in taken or not key:
        number += 1
        key = f"{name} ({number})" if name else f"unnamed {number - 1}"
    return key


def entry(name: str, shape: Any, itemsize: int = 4) -> Entry:
    """A blob of which only the shape is known, if that."""
    count = None if shape is None or None in shape else math.prod(shape)
    return {"name": name, "shape": shape, "count": count, "bytes": count and count * itemsize}


class ListedBlobs:
    """Blobs, held weakly, and BlobProtos, by the ``key`` of their entries."""

    def __init__(self) -> None:
        self._things: dict[str, tuple[Any, bool]] = {}  # Each with whether it is a parameter.
        self._sizes: dict[str, int] = {}
        self._kept: dict[str, BlobSource] = {}
        self._room = KEPT_BYTES
        self._open: tuple[str, BlobSource] | None = None

    @property
    def keys(self) -> Collection[str]:
        return self._things.keys()

    def _add(self, about: Entry, thing: Any, is_param: bool, copies: int) -> Entry:
        key = unique(about["name"], self._things)
        self._things[key] = thing, is_param
        self._sizes[key] = about["bytes"] * copies
        return about | {"key": key}

    def add_blob(self, name: str, blob: Blob, is_param: bool) -> Entry:
        """With its heads, and the bytes that each side has allocated for its data and diff."""
        memories = {"data": blob.data_memory, "diff": blob.diff_memory}
        about = entry(name, blob.shape, blob.dtype.itemsize)
        about["heads"] = {field: memory.head.name for field, memory in memories.items()}
        sides = {
            side: [m.size for m in memories.values() if m.peek(side) is not None] for side in ("cpu", "gpu")
        }
        about["host"], about["device"] = map(sum, sides.values())
        about = self._add(about, weakref.ref(blob), is_param, sum(map(len, sides.values())))
        if is_param and self._sizes[about["key"]] <= self._room:
            self._room -= self._sizes[about["key"]]
            self._kept[about["key"]] = self._look(about["key"])
        return about

    def add_proto(self, name: str, proto: Any) -> Entry:
        """With the statistics of its data."""
        _, data, diff = read_blob_proto(proto)
        stats = stats_of(data)
        about = entry(name, proto_shape(proto), data.itemsize)
        about["summary"] = summary(stats) if data.size else "empty"
        about["stats"] = {
            key: getattr(stats, key) for key in ("min", "max", "mean", "std", "odd", "histogram")
        }
        return self._add(about, proto, True, 1 if diff is None else 2)

    def held_bytes(self) -> int:
        """Of the protos and of the copies."""
        protos = (key for key, (thing, _) in self._things.items() if not isinstance(thing, weakref.ref))
        sources = [*self._kept.values(), *([self._open[1]] if self._open else [])]
        return sum(map(self._sizes.__getitem__, protos)) + sum(source.held_bytes() for source in sources)

    def release(self) -> None:
        self._kept, self._open = {}, None

    def _look(self, key: str) -> BlobSource:
        thing, is_param = self._things[key]
        if isinstance(thing, weakref.ref) and (thing := thing()) is None:
            if key in self._kept:
                return self._kept[key]
            raise LookupError(f"The net no longer exists, so {key} is gone. Keep the net in a variable.")
        return BlobSource(thing, key, weights=is_param)

    def open(self, key: str) -> dict[str, Any]:
        """What ``mountBlob`` takes, for the blob as it is now."""
        self._open = key, self._look(key)
        return self._open[1].payload()

    def page(self, key: str, args: dict[str, Any]) -> dict[str, Any]:
        if self._open is None or self._open[0] != key:
            self._open = key, self._look(key)
        return self._open[1].answer(**args)

    def drawing(self, key: str, field: str) -> Drawing:
        """The blob's first page, of its diff if that is asked for and it has one."""
        source = self._look(key)
        if field != "diff" or field not in source.fields:
            return source.drawing(small=True)
        return source.drawing(small=True, field=field, side=source.current_side(field))

    def saved(self) -> list[tuple[str, Any]]:
        """Each blob's payload, or why there is none. Small blobs are whole, and large ones share what is left."""
        payloads: list[tuple[str, Any]] = []
        room = SAVED_BYTES
        for done, key in enumerate(sorted(self._sizes, key=self._sizes.__getitem__)):
            share = room // (len(self._sizes) - done)
            try:
                source = self._look(key)
            except LookupError as error:
                payloads.append((key, str(error)))
                continue
            payloads.append((key, source.payload(share)))
            room -= min(share, source.nbytes)
        return payloads
