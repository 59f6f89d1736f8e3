"""What a record holds, whatever that is: reading one never raises."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from caffeviz.io.datum import datum_to_array, unwrapped
from caffeviz.io.protos import parse_binary
from caffeviz.proto import Datum
from caffeviz.proto.arrays import unknown_fields
from caffeviz.util.text import shape_text

_SIGNATURES = {b"\xff\xd8": "JPEG", b"\x89PNG": "PNG", b"BM": "BMP"}


def find_datum(value: bytes) -> tuple[Any, bytes]:
    """The Datum in a record's value and its bytes, or None and the value."""
    inner = unwrapped(value)
    try:
        datum = Datum.FromString(inner)
    except DecodeError:
        return None, value
    # Many byte strings parse. One with no values must at least have nothing but a Datum's fields.
    is_datum = datum.HasField("data") or datum.float_data or (inner and not unknown_fields(datum))
    return (datum, inner) if is_datum else (None, value)


@dataclass
class Content:
    datum: Any  # None if the value is no Datum.
    stored: bytes  # The Datum's bytes, or else the whole value.
    array: np.ndarray | None  # C x H x W; None where there is a problem.
    problem: str = ""

    @property
    def label(self) -> int | None:
        return self.datum.label if self.datum is not None and self.datum.HasField("label") else None

    @property
    def kind(self) -> str:
        """How the values are stored."""
        if self.array is None:
            return "no Datum" if self.datum is None else "damaged"
        if not self.datum.encoded:
            return "raw" if self.array.dtype == np.uint8 else "float"
        start = self.datum.data[:4]
        return next((name for magic, name in _SIGNATURES.items() if start.startswith(magic)), "encoded")

    @property
    def about(self) -> str:
        """Such as "raw, 1 × 28 × 28"."""
        return self.kind if self.array is None else f"{self.kind}, {shape_text(self.array.shape)}"


def read(value: bytes) -> Content:
    datum, stored = find_datum(value)
    try:
        if datum is not None:
            return Content(datum, stored, _planes(datum))
        parse_binary(value, Datum)  # Its error says what the bytes look like.
        problem = "it holds neither data nor float_data" if value else "the value is empty"
    except ValueError as error:
        problem = str(error)
    return Content(datum, stored, None, problem)


def _planes(datum: Any) -> np.ndarray:
    try:
        return datum_to_array(datum)
    except ValueError:
        if not datum.encoded:
            raise
    return datum_to_array(datum, is_color=True)  # A 16-bit file, which Caffe reads only as colour or grey.
