"""A small picture of C x H x W values, for any C."""

import io
import math
from typing import TYPE_CHECKING

import numpy as np

from caffeviz.views import palette
from caffeviz.views.blob.colours import ODD
from caffeviz.views.drawing import Pixels
from caffeviz.views.record.content import Content

if TYPE_CHECKING:
    from PIL import Image

_MOST_TILES = 9
_DARK = 32  # Bytes that all lie below this, such as a map of classes, would look black.


def _plane(array: np.ndarray) -> tuple[np.ndarray, str]:
    """One H x W plane for values that are no colour image, and how it was made."""
    channels, height, width = array.shape
    if sorted(array.shape)[1] == 1:
        if array.size <= 4:
            return array.reshape(1, -1), ""
        flat, columns = array.reshape(-1), math.ceil(math.sqrt(array.size))
        padded = np.pad(flat, (0, -flat.size % columns), mode="minimum")
        return padded.reshape(-1, columns), "a vector, folded into rows"
    if channels == 1:
        return array[0], ""
    shown = min(channels, _MOST_TILES)
    columns = math.ceil(math.sqrt(shown))
    tiles = np.pad(array[:shown], ((0, -shown % columns), (0, 0), (0, 0)), mode="minimum")
    mosaic = tiles.reshape(-1, columns, height, width).transpose(0, 2, 1, 3).reshape(-1, columns * width)
    some = f"{shown} of {channels:,}" if shown < channels else shown
    return mosaic, f"{some} channels side by side"


def thumbnail(content: Content, size: int) -> tuple["Image.Image", list[str]]:
    """A picture at most ``size`` pixels wide and high, and what was done to the values to make it."""
    from PIL import Image

    array = content.array
    assert array is not None
    notes = []
    is_colour = (len(array) == 3 or (len(array) == 4 and content.datum.encoded)) and array[0].size > 1
    if array.dtype != np.uint8 or array.min() < array.max() < _DARK:
        array, odd = _stretched(array)
        notes.append("each record's values stretched from black to white")
    else:
        odd = None
    if is_colour:
        image = Image.merge("RGB", [Image.fromarray(plane) for plane in array[2::-1]])
        if len(array) == 4:
            notes.append("alpha left out")
    else:
        plane, how = _plane(array)
        image = Image.fromarray(plane)
        if how:
            notes.append(how)
    if odd is not None:
        image = image.convert("RGB")
        image.paste(
            palette.rgb(ODD["NaN"][1]), mask=Image.fromarray(odd.any(0) if is_colour else _plane(odd)[0])
        )
        notes.append("NaN and infinity in green")
    image.thumbnail((size, size), Image.Resampling.BOX, reducing_gap=1.0)
    return image, notes


def _stretched(array: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Bytes that span the finite values, and where the others are, if anywhere."""
    finite = np.isfinite(array)
    known = array if finite.all() else array[finite]
    low, high = (float(known.min()), float(known.max())) if known.size else (0.0, 0.0)
    levels = (np.where(finite, array, low).astype(np.float64) - low) * (255 / (high - low or 1))
    return levels.round().astype(np.uint8), None if known is array else ~finite


def in_square(image: "Image.Image", x: int, y: int, size: int) -> Pixels:
    """The image in the middle of a square of a drawing."""
    scale = size / max(image.size)
    width, height = (max(1, round(side * scale)) for side in image.size)
    left, top = x + (size - width) // 2, y + (size - height) // 2
    return Pixels(left, top, width, height, np.asarray(image.convert("RGB")))


def encode(image: "Image.Image") -> bytes:
    """The file that a browser shows: exact where it is small enough to be enlarged."""
    file = io.BytesIO()
    if image.width * image.height <= 64 * 64:
        image.save(file, "png", compress_level=1)
    else:
        image.save(file, "jpeg", quality=88)
    return file.getvalue()
