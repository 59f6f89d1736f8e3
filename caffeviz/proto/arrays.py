"""Arrays to and from messages, a block at a time rather than a value at a time."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from google.protobuf.unknown_fields import UnknownFieldSet

from caffeviz.proto import BlobProto, wire
from caffeviz.shape import MAX_AXES
from caffeviz.util.arrays import unmasked

LEGACY_AXES = ("num", "channels", "height", "width")
_RAW_TYPES = {BlobProto.DOUBLE: "<f8", BlobProto.FLOAT: "<f4", BlobProto.FLOAT16: "<f2"}


def require_message(message: Any, name: str) -> None:
    """Raise TypeError unless this is a message of the named type, from our schema or another package's."""
    descriptor = None if isinstance(message, type) else getattr(message, "DESCRIPTOR", None)
    if getattr(descriptor, "name", None) != name:
        raise TypeError(f"expected a {name} message, got {type(message).__name__}")


def unknown_fields(message: Any) -> dict[int, Any]:
    """By number, the fields that the parser set aside unread, in this message but not inside it."""
    fields: Any = UnknownFieldSet(message)
    return {field.field_number: field.data for field in fields} if len(fields) else {}


def _dtype(field: Any) -> np.dtype:
    return np.dtype("<f8" if field.type == field.TYPE_DOUBLE else "<f4")


def _raw_values(proto: Any) -> np.ndarray:
    """A view of the values that NVCaffe and OpenCV store as bytes."""
    kind, raw = BlobProto.RawType.Name(proto.raw_data_type), proto.raw_data
    if proto.raw_data_type not in _RAW_TYPES:
        raise ValueError(f"the BlobProto's raw_data is of the type {kind}; only floats can be read")
    dtype = np.dtype(_RAW_TYPES[proto.raw_data_type])
    if len(raw) % dtype.itemsize:
        raise ValueError(
            f"the BlobProto's raw_data has {len(raw):,} bytes, which is no whole number of {kind}s"
        )
    return np.frombuffer(raw, dtype)


def field_to_array(message: Any, name: str) -> np.ndarray:
    """A repeated float or double field, or a blob's raw_data, as a new flat array. float16 becomes float32."""
    if name == "raw_data":
        raw = _raw_values(message)
        return raw.astype(np.promote_types(raw.dtype, np.float32))
    values, field = getattr(message, name), message.DESCRIPTOR.fields_by_name[name]
    dtype, count = _dtype(field), len(values)
    if hasattr(values, "__array__") or count < 64:
        return np.asarray(values, dtype)
    # Before protobuf 7.34, the only bulk way out of a message is its serialised form.
    raw = message.SerializeToString()
    kind, start = next((kind, start) for number, kind, start, _ in wire.fields(raw) if number == field.number)
    tag_size = 0 if kind == wire.BYTES else len(wire.varint(field.number << 3))  # Unpacked: a tag per value.
    return np.ndarray(count, dtype, raw, start, (dtype.itemsize + tag_size,)).copy()


def extend_field(message: Any, name: str, values: np.ndarray) -> None:
    """Append an array, in row-major order, to a repeated float or double field."""
    field = message.DESCRIPTOR.fields_by_name[name]
    dtype = _dtype(field)
    _check_size(values.size * dtype.itemsize)
    if values.size:  # A parser accepts the packed form for any repeated number.
        nbytes = values.size * dtype.itemsize
        header = wire.varint(field.number << 3 | wire.BYTES) + wire.varint(nbytes)
        # numpy, unlike bytes, gives a large array huge pages, which spares most of its page faults.
        packed = np.empty(len(header) + nbytes, np.uint8)
        packed[: len(header)] = list(header)
        packed[len(header) :].view(dtype).reshape(values.shape)[...] = unmasked(values, "a Caffe message")
        message.MergeFromString(packed.data)


def _check_size(nbytes: int) -> None:
    if nbytes >= wire.MAX_MESSAGE_BYTES:
        raise ValueError(f"{nbytes:,} bytes of values do not fit in a message: Caffe's limit is 2 GiB")


def is_legacy(proto: Any) -> bool:
    """Whether a BlobProto gives its shape in the old num, channels, height and width fields."""
    require_message(proto, "BlobProto")
    return any(map(proto.HasField, LEGACY_AXES))


def proto_shape(proto: Any) -> tuple[int, ...]:
    """The shape of a BlobProto. The old four-axis fields win over ``shape``, as in Caffe."""
    return tuple(getattr(proto, axis) for axis in LEGACY_AXES) if is_legacy(proto) else tuple(proto.shape.dim)


def check_blob_proto(proto: Any) -> tuple[tuple[int, ...], str, str | None]:
    """Check a BlobProto against its own shape. Gives the shape and the fields that hold data and diff."""
    shape = proto_shape(proto)
    if len(shape) > MAX_AXES:
        raise ValueError(f"the BlobProto has {len(shape)} axes; a blob has at most {MAX_AXES}")
    if any(size < 0 for size in shape):
        raise ValueError(f"the BlobProto's shape {shape} has a negative size")
    data = "double_data" if proto.double_data else "data"
    if not getattr(proto, data) and getattr(proto, "raw_data", None):  # Another package's schema may lack it.
        data = "raw_data"
    diff = "double_diff" if proto.double_diff else "diff" if proto.diff else None
    if not getattr(proto, data):
        foreign = unknown_fields(proto)
        partial_shape = is_legacy(proto) and not proto.HasField("width")
        if {4, 5, 7}.intersection(foreign) or (partial_shape and diff):
            raise ValueError("the BlobProto holds no data; its fields look like a Datum's, not a blob's")
        if foreign:
            raise ValueError(
                f"the BlobProto holds no data, only unknown fields {sorted(foreign)[:10]}: "
                "it is another kind of message, or comes from a fork of Caffe"
            )
        if not shape:
            raise ValueError("the BlobProto is empty: it has neither a shape nor data")
    count = math.prod(shape)
    for name in filter(None, (data, diff)):
        held = len(_raw_values(proto) if name == "raw_data" else getattr(proto, name))
        if held != count:
            raise ValueError(f"the BlobProto's shape {shape} needs {count} values, but its {name} has {held}")
    return shape, data, diff


def read_blob_proto(proto: Any) -> tuple[tuple[int, ...], np.ndarray, np.ndarray | None]:
    """A BlobProto's shape, data and diff (or None): new flat arrays, float32 or float64 as stored."""
    shape, data, diff = check_blob_proto(proto)
    return shape, field_to_array(proto, data), field_to_array(proto, diff) if diff else None


def make_blob_proto(shape: Sequence[int], data: np.ndarray, diff: np.ndarray | None = None) -> Any:
    """A BlobProto of host arrays. float64 is stored as doubles, and every other type as floats."""
    arrays = {"data": data} if diff is None else {"data": data, "diff": diff}
    prefix, itemsize = ("double_", 8) if data.dtype.kind == "f" and data.itemsize >= 8 else ("", 4)
    _check_size(len(arrays) * data.size * itemsize)
    proto = BlobProto()
    if len(shape):
        proto.shape.dim.extend(shape)
    for name, values in arrays.items():
        if values.size != math.prod(shape):
            raise ValueError(f"the shape {tuple(shape)} does not fit {name} of shape {values.shape}")
        extend_field(proto, prefix + name, values)
    return proto
