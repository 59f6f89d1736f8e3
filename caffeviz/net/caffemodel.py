"""Writing a caffemodel straight from the blobs. By way of a message, every weight would be copied four times."""

from collections.abc import Sequence

import numpy as np

from caffeviz.blob import Blob
from caffeviz.io.protos import StrPath
from caffeviz.net.layer import Layer
from caffeviz.net.paths import drop_folders
from caffeviz.proto import BlobProto, LayerParameter, NetParameter, wire
from caffeviz.util import atomic

Pieces = list[bytes | memoryview]


def write_caffemodel(name: str, layers: Sequence[Layer], path: StrPath, write_diff: bool) -> None:
    model = NetParameter(layer=[layer.param for layer in layers])
    drop_folders(model)
    pieces: Pieces = [NetParameter(name=name).SerializeToString()]
    for layer, param in zip(layers, model.layer, strict=True):
        content: Pieces = [param.SerializeToString()]  # A parser takes the fields in any order.
        for blob in layer.blobs:
            content += _field(LayerParameter.BLOBS_FIELD_NUMBER, _blob(blob, write_diff))
        pieces += _field(NetParameter.LAYER_FIELD_NUMBER, content)
    if (size := sum(map(len, pieces))) > wire.MAX_MESSAGE_BYTES:
        raise ValueError(f"cannot write {path}: {size:,} bytes is past Caffe's limit of 2 GiB")
    atomic.write_bytes(path, b"".join(pieces))


def _blob(blob: Blob, write_diff: bool) -> Pieces:
    pieces: Pieces = [BlobProto(shape={"dim": blob.shape} if blob.shape else None).SerializeToString()]
    prefix = "double_" if blob.dtype == np.float64 else ""
    arrays = {"data": blob.cpu_data()} | ({"diff": blob.cpu_diff()} if write_diff else {})
    for part, values in arrays.items():
        packed = values.astype(values.dtype.newbyteorder("<"), copy=False).reshape(-1).view(np.uint8)
        pieces += _field(BlobProto.DESCRIPTOR.fields_by_name[prefix + part].number, [packed.data])
    return pieces


def _field(number: int, content: Pieces) -> Pieces:
    """A block or a packed array: its tag, its length in bytes, and its content."""
    return [wire.varint(number << 3 | wire.BYTES) + wire.varint(sum(map(len, content))), *content]
