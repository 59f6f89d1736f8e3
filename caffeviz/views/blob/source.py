"""The Python side of the blob viewer: one look at a blob, and its pages on demand."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np

from caffeviz.device import checksum, host_values
from caffeviz.util.stats import Stats, fits_bytes, pieces, stats_of
from caffeviz.views.blob.colours import FOR_BROWSER, shared_ends
from caffeviz.views.blob.drawing import page_drawing
from caffeviz.views.blob.layout import LAYOUTS, Layout, Window, grown, layouts_for, within
from caffeviz.views.blob.reading import Reading, watch
from caffeviz.views.blob.text import describe
from caffeviz.views.drawing import Drawing

BUDGET = 750_000  # Bytes of values in a message; with the scripts and the picture, under 1 MB.
MOST_KEPT = 4_000_000  # Up to this many bytes are copied, so that all pages outlive the blob.


def _compact(array: np.ndarray, stats: Stats) -> np.ndarray:
    """A private copy, in bytes if that loses nothing."""
    return array.astype(np.uint8) if stats.is_bytes and fits_bytes(array) else np.array(array)


def _checksum(array: Any) -> int:
    """A strided array is taken in pieces, as a checksum would copy it whole."""
    return checksum(array) if array.flags.c_contiguous else hash(tuple(map(checksum, pieces(array))))


def _checksums(reading: Reading) -> tuple[dict[tuple[str, str], int], set[tuple[str, int]]]:
    """Each allocated slot's checksum, and the (field, checksum) of those that are current."""
    sums = {slot: _checksum(array) for slot, array in reading.arrays.items() if array is not None}
    return sums, {(slot[0], sums[slot]) for slot in sums if reading.state(*slot) == "current"}


def _difference(host: Any, device: Any) -> dict[str, int] | None:
    """How many elements of the two sides differ, and the first one's offset. NaN counts as equal to NaN."""
    offset, count, first, flat = 0, 0, 0, host.reshape(-1)
    for piece in map(host_values, pieces(device)):
        own = flat[offset : offset + piece.size]
        differs = (own != piece) & ((own == own) | (piece == piece))
        if not count:
            first = offset + int(differs.argmax())
        count += int(np.count_nonzero(differs))
        offset += piece.size
    return {"count": count, "first": first} if count else None


def _wire_size(dtype: np.dtype) -> int:
    return 8 if dtype == np.float16 else min(8, dtype.itemsize)


class BlobSource:
    """What a Blob, SyncedMemory, array or BlobProto held when this was made. It holds the thing weakly.

    A *buffer* is the values of one side of the data or the diff; the equal sides of a small blob share one.
    A *block* is a window of every buffer.
    """

    def __init__(
        self,
        thing: Any,
        name: str | None = None,
        layout: str = "auto",
        dtype: Any = None,
        weights: bool | None = None,
    ) -> None:
        """``weights`` says whether the thing holds filters, where the caller knows."""
        if layout not in ("auto", *LAYOUTS):
            raise ValueError(
                f"the arrangement must be one of {', '.join(('auto', *LAYOUTS))}, not {layout!r}"
            )
        self._name, self._layout = name, layout
        self._weights = True if weights is None and layout == "filters" else weights
        reading, self._read = watch(thing, dtype)
        self._take(reading)

    def _take(self, reading: Reading) -> None:
        self.name = reading.name if self._name is None else str(self._name)
        self.kind, self.shape, self.dtype = reading.kind, tuple(reading.shape), reading.dtype
        self.count = math.prod(self.shape) if reading.capacity else 0
        self.capacity, self._owned = reading.capacity, reading.owned
        present = {slot: a for slot, a in reading.arrays.items() if a is not None and self.count}
        is_small = sum(array.nbytes for array in present.values()) <= MOST_KEPT
        self._checksums, self._current = _checksums(reading)

        self._slots: list[tuple[str, str]] = []  # Where each buffer is read from.
        self.fields: dict[str, Any] = {name: {"head": h, "sides": {}} for name, h in reading.heads.items()}
        arrays: list[Any] = []
        for slot in reading.arrays:
            buffer = None
            if slot in present:
                array = host_values(present[slot]) if is_small else present[slot]
                is_twin = is_small and self._slots[-1:] == [(slot[0], "host")]
                if not (is_twin and arrays[-1].tobytes() == array.tobytes()):
                    self._slots.append(slot)
                    arrays.append(array)
                buffer = len(arrays) - 1
            about = {"state": reading.state(*slot), "adopted": slot in reading.adopted, "buffer": buffer}
            self.fields[slot[0]]["sides"][slot[1]] = about | {"pinned": slot in reading.pinned}
        self.stats = [stats_of(array) for array in arrays]
        for field in self.fields.values():
            buffers = {side: about["buffer"] for side, about in field["sides"].items()}
            host, device = buffers.get("host"), buffers.get("device")
            field["difference"] = None
            if host is not None and device is not None and host != device:
                field["difference"] = _difference(arrays[host], arrays[device])
            stats = {side: self.stats[buffer] for side, buffer in buffers.items() if buffer is not None}
            field["ends"] = {side: shared_ends([own]) for side, own in stats.items()}
            field["ends"]["both"] = shared_ends(stats.values())

        self._kept = list(map(_compact, arrays, self.stats)) if is_small else None
        arrays = self._kept or arrays
        self._cell_bytes = sum(1 if stats.is_bytes else _wire_size(self.dtype) for stats in self.stats) or 1
        self.nbytes = self.count * self._cell_bytes
        self.layouts = self._layouts(BUDGET)
        self._first = (
            self._cut(arrays, next(iter(self.layouts.values())).window(self.shape), BUDGET)
            if arrays
            else None
        )

    def _cells(self, budget: int) -> int:
        return max(48, budget // self._cell_bytes)

    def _layouts(self, budget: int) -> dict[str, Layout]:
        """The layouts on offer, led by the one that was asked for."""
        found = layouts_for(self.shape, self._cells(budget), self._weights)
        # A batch that has no colours is tiled as a filter bank is.
        first = "filters" if self._layout == "images" and "images" not in found else self._layout
        if first in found and self._layout != "filters":
            return {first: found[first], **found}
        return found

    def _cut(self, arrays: list[Any], window: Window, budget: int) -> tuple[Window, list[np.ndarray]]:
        """The block around a window. Only it leaves the device."""
        block = grown(window, self.shape, self._cells(budget))
        if arrays is self._kept and math.prod(map(len, block)) == self.count:
            return block, arrays
        parts = (host_values(array[_slices(block)]) for array in arrays)
        return block, list(map(_compact, parts, self.stats))

    def _now(self) -> tuple[list[Any] | None, str]:
        """The buffers, if they can still be read, and what has become of the thing: "", or some words."""
        reading = self._read()
        if reading is None:
            return self._kept, "no longer exists"
        if tuple(reading.shape) != self.shape:
            return self._kept, "has been reshaped since it was shown"
        now, current = _checksums(reading)
        intact = {field for field, _ in current & self._current}  # Not so after a write to the other side.
        changed = any(now.get(slot) != old or slot[0] not in intact for slot, old in self._checksums.items())
        live = [reading.arrays[slot] for slot in self._slots] if now.keys() >= set(self._slots) else None
        return self._kept or live, "has changed since it was shown" if changed else ""

    def _as_shown(self) -> list[Any] | None:
        """The buffers, if they still hold what was shown."""
        arrays, news = (self._kept, "") if self._kept else self._now()
        return None if news else arrays

    @property
    def settings(self) -> dict[str, Any]:
        """How the viewer opens: on the data (or the diff, if there is only that), where that is current."""
        filled = [name for name, about in self.fields.items() if about["head"] != "UNINITIALIZED"]
        field = (filled or ["data"])[0]
        return {
            "field": field,
            "side": self.current_side(field),
            "arrange": next(iter(self.layouts)),
            "scale": "shared",
            "grey": self._layout == "image" and "image" not in self.layouts,
            "bgr": not any(layout.has_colours_last for layout in self.layouts.values()),
            "selection": None,
        }

    def current_side(self, field: str) -> str:
        sides = self.fields[field]["sides"]
        return next((side for side, about in sides.items() if about["state"] == "current"), "host")

    def payload(self, budget: int = BUDGET, **settings: Any) -> dict[str, Any]:
        """What ``mountBlob`` takes, with at most ``budget`` bytes of values, around the settings' page."""
        layouts, block, wanted = self.layouts, self._first, self.settings | settings
        if block and (budget != BUDGET or wanted != self.settings) and (arrays := self._as_shown()):
            layouts = self._layouts(min(budget, BUDGET))
            window = layouts[wanted["arrange"]].window(self.shape, wanted["selection"])
            block = self._cut(arrays, window, budget)
        return {
            **{key: getattr(self, key) for key in ("name", "kind", "shape", "count", "capacity", "fields")},
            "dtype": self.dtype.name,
            "colours": FOR_BROWSER,
            "itemsize": self.dtype.itemsize,
            "stats": [vars(stats) for stats in self.stats],
            "layouts": {name: asdict(layout) for name, layout in layouts.items()},
            "settings": wanted,
            "block": block and _message(*block),
        }

    def answer(self, window: list[list[int]]) -> dict[str, Any]:
        """The block around a window of [start, stop, step] for each axis, with a notice if the blob changed."""
        ranges = tuple(range(*numbers) for numbers in window)
        fits = len(ranges) == len(self.shape) and all(
            0 <= r.start < r.stop <= size and r.step > 0 for r, size in zip(ranges, self.shape, strict=False)
        )
        if not fits or math.prod(map(len, ranges)) > self._cells(BUDGET):
            raise ValueError(f"{window} is not a page of a blob of shape {self.shape}")
        arrays, news = self._now()
        block = self._cut(arrays, ranges, BUDGET) if arrays else None
        if (
            not block or sum(part.nbytes for part in block[1]) > BUDGET
        ):  # It held only bytes when it was shown.
            advice = "Show it again" if "since" in news else "Keep it in a variable while you look at it"
            raise LookupError(f"{self.name} {news}, so this page cannot be read. {advice}.")
        values = "These are the values it had then" if self._kept else "Newly read pages have its new values"
        return {
            "block": _message(*block),
            "notice": f"{self.name} {news}. {values}." if "since" in news else "",
        }

    def values(self, window: Window) -> list[np.ndarray]:
        """Each buffer's values in a window, as they were when shown. LookupError if those are lost."""
        block, arrays = self._first or ((), [])
        if (slices := within(window, block) if arrays else ()) is None:
            if not (now := self._as_shown()):
                raise LookupError(
                    f"{self.name} has changed or gone since it was shown; only its first page is left"
                )
            return [host_values(a[_slices(window)]) for a in now]
        return [np.asarray(array[slices]) for array in arrays]

    def refresh(self) -> None:
        """Look again."""
        if (reading := self._read()) is None:
            raise LookupError(f"{self.name} no longer exists. The view still shows it as it was.")
        self._take(reading)

    def held_bytes(self) -> int:
        """Of the copy of a small blob, and of values that nothing else keeps alive."""
        return self._owned + sum(array.nbytes for array in self._kept or ())

    def release(self) -> None:
        """Give up the copy but for its first page. Others are then read from the blob, as a large one's are."""
        if self.nbytes > BUDGET:
            self._kept = None

    def text(self) -> str:
        return describe(self)

    def drawing(self, small: bool, **settings: Any) -> Drawing:
        """The page as a static picture, with the viewer's settings."""
        return page_drawing(self, self.settings | settings, small)


def _slices(window: Window) -> tuple[Any, ...]:
    return (*(slice(r.start, r.stop, r.step) for r in window), ...)


def _message(window: Window, buffers: list[np.ndarray]) -> dict[str, Any]:
    return {"window": [[r.start, r.stop, r.step] for r in window], "buffers": buffers}
