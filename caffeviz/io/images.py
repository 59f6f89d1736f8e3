"""Image files to Datums and back, with Caffe's names and OpenCV's results."""

import os
from typing import Any

import numpy as np

from caffeviz.io import codec
from caffeviz.io.datum import array_to_datum, as_label, cvmat_to_planes
from caffeviz.io.protos import StrPath, naming, read_file
from caffeviz.proto import Datum
from caffeviz.proto.arrays import require_message
from caffeviz.util.arrays import unmasked

MAX_PIXELS = 2**29  # Three planes of these fit in a message.


def check_size(height: int, width: int) -> None:
    """Refuse a size to resize to that is half given, negative or too large."""
    if (height or width) and not (height > 0 and width > 0):
        raise ValueError(f"to resize, give both a positive height and width; got {height} and {width}")
    if height * width > MAX_PIXELS:
        raise ValueError(f"cannot resize to {height} x {width}: the limit is {MAX_PIXELS:,} pixels")


def _read(path: StrPath, height: int, width: int, is_color: bool) -> tuple[bytes, np.ndarray]:
    check_size(height, width)
    with naming(path):
        content = read_file(path)
        image = codec.decode(content, bool(is_color))
    return content, codec.resize(image, height, width) if height else image


def read_image_to_cvmat(path: StrPath, height: int = 0, width: int = 0, is_color: bool = True) -> np.ndarray:
    """An image file as uint8 H x W x 3 (BGR) or H x W (grey), resized if a height and width are given."""
    return _read(path, height, width, is_color)[1]


def file_type(name: StrPath) -> str:
    """What follows the last dot, in lower case, with "jpeg" as "jpg"."""
    return os.fspath(name).rpartition(".")[2].lower().replace("jpeg", "jpg")


def read_image_to_datum(
    path: StrPath, label: int = 0, height: int = 0, width: int = 0, is_color: bool = True, encoding: str = ""
) -> Any:
    """An image file as a Datum: raw BGR planes or, given an ``encoding`` such as "png", a file of that type.

    A file that already has that type is stored unchanged, unless it has to be resized or made grey.
    """
    content, image = _read(path, height, width, is_color)
    if not encoding:
        return cvmat_to_datum(image, label)
    fits = file_type(path) == file_type(encoding) and not height
    if not (fits and (is_color or codec.decode(content, None).ndim == 2)):
        content = codec.encode(image, file_type(encoding))
    return Datum(data=content, label=as_label(label), encoded=True)


def read_file_to_datum(path: StrPath, label: int = -1) -> Any:
    """A file's bytes, unread, as an encoded Datum."""
    with naming(path):
        return Datum(data=read_file(path), label=as_label(label), encoded=True)


def cvmat_to_datum(image: np.ndarray, label: int | None = None) -> Any:
    """A raw Datum of a uint8 H x W or H x W x C image."""
    datum = array_to_datum(cvmat_to_planes(unmasked(image, "a Datum")), label)
    datum.encoded = False
    return datum


def _decode(datum: Any, is_color: bool | None) -> np.ndarray:
    require_message(datum, "Datum")
    if not datum.encoded:
        raise ValueError("the Datum is not encoded; datum_to_array reads raw ones too")
    return codec.decode(datum.data, is_color)


def decode_datum_to_cvmat(datum: Any, is_color: bool) -> np.ndarray:
    """An encoded Datum as uint8 H x W x 3 (BGR) or H x W (grey)."""
    return _decode(datum, bool(is_color))


def decode_datum_to_cvmat_native(datum: Any) -> np.ndarray:
    """An encoded Datum with the channels, bit depth and orientation that its file stores."""
    return _decode(datum, None)


def decode_datum(datum: Any, is_color: bool | None) -> bool:
    """Turn an encoded Datum into a raw one, in place. Says whether it was encoded."""
    if not datum.encoded:
        return False
    datum.MergeFromString(cvmat_to_datum(_decode(datum, is_color)).SerializeToString())
    return True


def decode_datum_native(datum: Any) -> bool:
    """``decode_datum``, keeping the channels that the file has."""
    return decode_datum(datum, None)
