"""Reading and writing messages as text and binary files."""

import os
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, TextIO

from google.protobuf.message import DecodeError, EncodeError, Message

from caffeviz import proto
from caffeviz.io.datum import check_datum
from caffeviz.io.text import SkippedField, format_proto, parse_text
from caffeviz.io.upgrade import upgrade_net, upgrade_solver
from caffeviz.proto.arrays import check_blob_proto, unknown_fields
from caffeviz.proto.wire import MAX_MESSAGE_BYTES
from caffeviz.util import atomic
from caffeviz.util.paths import expanded

StrPath = str | os.PathLike[str]
HDF5_SIGNATURE = b"\x89HDF"
HDF5_ADVICE = (
    "it is an HDF5 file. An HDF5Data layer reads one of data, through a text file that lists it, and h5py shows "
    "its arrays; only a snapshot goes to load, Net or a solver's restore"
)


class naming:
    """A block that puts the name of a file or record in front of any ValueError."""

    def __init__(self, place: object) -> None:
        self.place = place

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, ValueError):
            raise ValueError(f"{self.place}: {error}") from None


def read_file(path: StrPath) -> bytes:
    """The content of a file that is neither empty nor too large for a message."""
    with open(expanded(path), "rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        if size > MAX_MESSAGE_BYTES:
            raise ValueError(f"the file has {size:,} bytes; Caffe's limit is 2 GiB a message")
        content = file.read()
    if not content:
        raise ValueError("the file is empty")
    return content


def as_text(content: bytes) -> str:
    """A prototxt's text. Bytes that are not UTF-8 are carried along, as they do no harm in comments."""
    if content.startswith(HDF5_SIGNATURE):
        raise ValueError(HDF5_ADVICE)
    text = content.decode("utf-8-sig", "surrogateescape")
    if "\0" in text:
        raise ValueError("this is not UTF-8 text: it is a binary file, or was saved as UTF-16")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _walk(message: Any) -> Iterator[Any]:
    """A message and all those inside it."""
    yield message
    for field, value in message.ListFields():
        if field.message_type:
            for part in [value] if isinstance(value, Message) else value:
                yield from _walk(part)


def _blob_owners(message: Any) -> list[tuple[str, Any]]:
    """Each list of blobs in a message, with words that say whose it is."""
    match message.DESCRIPTOR.name:
        case "BlobProtoVector":
            return [("", message.blobs)]
        case "SolverState":
            return [("history ", message.history)]
        case "NetParameter":
            layers = [*message.layer, *message.layers, *(old.layer for old in message.layers)]
            return [(f"layer {layer.name!r}, ", layer.blobs) for layer in layers if layer.blobs]
    return []


def check_message(message: Any) -> None:
    """Refuse what parses but cannot be right: nothing at all, or arrays at odds with their shapes."""
    kind = message.DESCRIPTOR.name
    if kind == "BlobProto":
        check_blob_proto(message)
    elif kind == "Datum" and (message.data or message.float_data):
        check_datum(message)
    elif not message.ListFields():
        raise ValueError(f"it holds no field of a {kind}: it is empty, or another kind of message")
    for owner, blobs in _blob_owners(message):
        for i, blob in enumerate(blobs):
            with naming(f"{owner}blob {i}"):
                check_blob_proto(blob)


def parse_binary(content: bytes, message_type: Any) -> Any:
    """Parse a serialised message, refusing one of another type where the bytes show it."""
    descriptor = message_type.DESCRIPTOR
    try:
        message = message_type.FromString(content)
    except (DecodeError, UnicodeDecodeError):
        raise ValueError(f"not a binary {descriptor.name}: {_diagnosis(content, descriptor.name)}") from None
    # The parser sets aside, unread, a field whose number it knows but whose encoding does not fit.
    misfits = map(descriptor.fields_by_number.get, unknown_fields(message))
    if any(field and not field.enum_type for field in misfits) or _garbled_names(message):
        raise ValueError(f"not a binary {descriptor.name}: {_diagnosis(content, descriptor.name)}")
    return message


def _garbled_names(message: Any) -> bool:
    """Whether a net's names are not UTF-8, in which case protobuf hands them over as bytes."""
    if message.DESCRIPTOR.name != "NetParameter":
        return False
    names = [message.name, *message.input]
    for layer in [*message.layer, *message.layers]:
        names += [layer.name, layer.type, *layer.bottom, *layer.top]
    names += [name for old in message.layers for name in (old.layer.name, old.layer.type)]
    return bytes in map(type, names)


def _diagnosis(content: bytes, expected: str) -> str:
    if content.startswith(HDF5_SIGNATURE):
        return HDF5_ADVICE
    for name in ("Datum", "BlobProto", "SolverState", "BlobProtoVector", "NetParameter"):
        try:
            message = getattr(proto, name).FromString(content)
            check_message(message)
        except (DecodeError, ValueError):
            continue
        if not unknown_fields(message):
            return f"it looks like a {name}" if name != expected else "its names are not UTF-8 text"
    return (
        f"it is cut short, corrupted or of another kind ({len(content):,} bytes, starting {content[:32]!r})"
    )


def unknown_binary_fields(message: Any) -> list[SkippedField]:
    """The fields that a binary file held and the schema lacks, each once. Caffe passes over them too."""
    found = (
        SkippedField(f"field {number}", part.DESCRIPTOR.name)
        for part in _walk(message)
        for number in unknown_fields(part)
    )
    return [*dict.fromkeys(found), *possible_ceil_modes(message)]


def possible_ceil_modes(net: Any) -> Iterator[SkippedField]:
    """A caffemodel has numbers for names, and forks gave ceil_mode the number that Caffe gave round_mode.

    Its false is stored as CEIL is, and its true as FLOOR.
    """
    if isinstance(net, proto.NetParameter) and any(layer.blobs for layer in net.layer):
        for layer in net.layer:
            pooling = layer.pooling_param
            if pooling.HasField("round_mode"):
                mode, ceil = ("CEIL", "false") if pooling.round_mode == pooling.CEIL else ("FLOOR", "true")
                doubt = (
                    f"its round_mode: {mode} may be a fork's ceil_mode: {ceil}, which is stored alike; "
                    "see its prototxt"
                )
                yield SkippedField("ceil_mode", "PoolingParameter", layer=layer.name, doubt=doubt)


def warn_skipped(path: StrPath, skipped: Sequence[SkippedField]) -> None:
    """List, as one warning, what was left out of a file."""
    if skipped:
        warnings.warn("\n  ".join([f"{path}: skipped unknown fields", *map(str, skipped)]), stacklevel=3)


def require_type(message_type: Any) -> None:
    """Raise TypeError unless this is a message class."""
    if not (isinstance(message_type, type) and issubclass(message_type, Message)):
        got = message_type.__name__ if isinstance(message_type, type) else f"a {type(message_type).__name__}"
        raise TypeError(f"message_type must be a message class, such as caffeviz.proto.Datum; got {got}")


def read_proto_from_text_file(path: StrPath, message_type: Any, *, skip_unknown: bool = False) -> Any:
    """Read a prototxt as it stands. ``skip_unknown`` leaves out a fork's fields, and warns of each."""
    require_type(message_type)
    with naming(path):
        message, skipped = parse_text(as_text(read_file(path)), message_type, skip_unknown)
        check_message(message)
    warn_skipped(path, skipped)
    return message


def read_proto_from_binary_file(path: StrPath, message_type: Any) -> Any:
    """Read a serialised message as it stands, and check its arrays against their shapes."""
    require_type(message_type)
    with naming(path):
        message = parse_binary(read_file(path), message_type)
        check_message(message)
    return message


def read_net_params_from_text_file(path: StrPath, *, skip_unknown: bool = False) -> Any:
    """Read a net's prototxt, upgraded to the current format."""
    net = read_proto_from_text_file(path, proto.NetParameter, skip_unknown=skip_unknown)
    with naming(path):
        return upgrade_net(net)


def read_net_params_from_binary_file(path: StrPath) -> Any:
    """Read a .caffemodel, upgraded to the current format."""
    net = read_proto_from_binary_file(path, proto.NetParameter)
    with naming(path):
        return upgrade_net(net)


def read_solver_params_from_text_file(path: StrPath, *, skip_unknown: bool = False) -> Any:
    """Read a solver's prototxt, upgraded to the current format."""
    solver = read_proto_from_text_file(path, proto.SolverParameter, skip_unknown=skip_unknown)
    with naming(path):
        return upgrade_solver(solver)


def _require_writable(message: Any) -> None:
    if not isinstance(message, Message):
        hint = "; use its to_proto()" if hasattr(message, "to_proto") else ""
        raise TypeError(f"the first argument must be a message, got {type(message).__name__}{hint}")


def write_proto_to_text_file(message: Any, path: StrPath) -> None:
    """Write a message as prototxt. A failure leaves any old file as it was."""
    _require_writable(message)
    atomic.write_bytes(path, format_proto(message).encode("utf-8"))


def write_proto_to_binary_file(message: Any, path: StrPath) -> None:
    """Write a serialised message. A failure leaves any old file as it was."""
    _require_writable(message)
    try:
        content = message.SerializeToString()
    except EncodeError as error:
        raise ValueError(f"cannot write {path}: {error} (Caffe's limit is 2 GiB a message)") from None
    if len(content) > MAX_MESSAGE_BYTES:
        raise ValueError(f"cannot write {path}: {len(content):,} bytes is past Caffe's limit of 2 GiB")
    atomic.write_bytes(path, content)


def print_proto(message: Any, *, max_values: int | None = 100, file: TextIO | None = None) -> None:
    """Print a message as prototxt, cutting each array after ``max_values`` (None prints them whole)."""
    _require_writable(message)
    print(format_proto(message, max_values), end="", file=file)
