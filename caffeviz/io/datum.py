"""Datums and BlobProtos as arrays, with pycaffe's names."""

import math
import operator
from contextlib import suppress
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import ArrayLike

from caffeviz.io import codec
from caffeviz.proto import Datum, wire
from caffeviz.proto.arrays import (
    check_blob_proto,
    extend_field,
    field_to_array,
    make_blob_proto,
    require_message,
    unknown_fields,
)
from caffeviz.util.arrays import unmasked


def _real_array(values: ArrayLike) -> np.ndarray:
    array = unmasked(values, "a Caffe message")
    if array.dtype.kind not in "buif":
        raise TypeError(f"expected an array of real numbers, got {type(values).__name__} of {array.dtype}")
    return array


def blobproto_to_array(blob: Any, return_diff: bool = False) -> np.ndarray:
    """A BlobProto's data, or its diff, as a new array of its shape: float32 or float64, as stored."""
    shape, data, diff = check_blob_proto(blob)
    field = diff if return_diff else data
    if field is None:
        raise ValueError("the BlobProto holds no diff")
    return field_to_array(blob, field).reshape(shape)


def array_to_blobproto(arr: ArrayLike, diff: ArrayLike | None = None) -> Any:
    """A BlobProto of float32 values, as pycaffe makes it. ``Blob.to_proto`` keeps float64."""
    data = _real_array(arr).astype(np.float32, copy=False)
    gradient = None if diff is None else _real_array(diff)
    if gradient is not None and gradient.shape != data.shape:
        raise ValueError(f"diff has shape {gradient.shape}, but the data has shape {data.shape}")
    return make_blob_proto(data.shape, data, gradient)


def unwrapped(value: bytes) -> bytes:
    """The serialised Datum that a fork such as SSD stores as field 1 of its own message, or else the value."""
    if value[:1] != b"\n":  # Field 1 with a length. A Datum's own field 1 is a number.
        return value
    try:
        _, _, start, end = next(wire.fields(value))
        inner = Datum.FromString(value[start:end])
    except (IndexError, DecodeError):
        return value
    return value[start:end] if end <= len(value) and (inner.HasField("data") or inner.float_data) else value


def check_datum(datum: Any) -> None:
    """Refuse a Datum that holds nothing, or whose sizes disagree with what it holds."""
    require_message(datum, "Datum")
    shape = (datum.channels, datum.height, datum.width)
    held = len(datum.data) or (0 if datum.encoded else len(datum.float_data))
    if not held:
        raise ValueError(f"the Datum of shape {shape} is empty: it holds no data")
    if not datum.encoded and (held != math.prod(shape) or min(shape) < 0):
        raise ValueError(f"the Datum's shape {shape} needs {math.prod(shape)} values, but it holds {held}")


def cvmat_to_planes(image: np.ndarray) -> np.ndarray:
    """A C x H x W view of an OpenCV image."""
    if image.dtype != np.uint8:
        raise ValueError(f"a Datum holds 8-bit images (uint8), but this one is {image.dtype}")
    if image.ndim not in (2, 3):
        raise ValueError(f"an image is H x W or H x W x C, but this one has shape {image.shape}")
    return np.atleast_3d(image).transpose(2, 0, 1)


def datum_to_array(datum: Any, is_color: bool | None = None) -> np.ndarray:
    """A Datum's values as a new C x H x W array: uint8, or float32 for ``float_data``.

    An encoded Datum is decoded to BGR or grey as ``is_color`` says; by default, to the channels its file has.
    """
    require_message(datum, "Datum")
    if not datum.channels and isinstance(inner := unknown_fields(datum).get(1), bytes):
        with suppress(DecodeError):  # An SSD record that was parsed as a Datum has the real one there.
            datum = Datum.FromString(inner)
    check_datum(datum)
    if datum.encoded:
        return np.ascontiguousarray(cvmat_to_planes(codec.decode(datum.data, is_color)))
    pixels = datum.data
    values = np.frombuffer(pixels, np.uint8).copy() if pixels else field_to_array(datum, "float_data")
    return values.reshape(datum.channels, datum.height, datum.width)


def as_label(label: Any) -> int:
    """A whole number that fits a Datum's label. Floats such as those in a batch's labels will do."""
    if isinstance(label, np.ndarray):
        label = unmasked(label, "a Datum's label")
    if isinstance(label, float | np.floating) and not float(label).is_integer():
        raise ValueError(f"a Datum's label is a whole number, got {label}")
    number = int(label) if isinstance(label, float | np.floating | np.bool_) else operator.index(label)
    if not -(2**31) <= number < 2**31:
        raise ValueError(f"the label {number} does not fit in 32 bits")
    return number


def array_to_datum(arr: ArrayLike, label: int | None = None) -> Any:
    """A Datum of a C x H x W array. uint8 goes to ``data``, and other real types to ``float_data``."""
    array = _real_array(arr)
    if array.ndim != 3:
        raise ValueError(f"a Datum holds a C x H x W array, but this one has shape {array.shape}")
    datum = Datum(label=None if label is None else as_label(label))
    datum.channels, datum.height, datum.width = array.shape
    if array.dtype == np.uint8:
        datum.data = array.tobytes()
    else:
        extend_field(datum, "float_data", array)
    return datum
