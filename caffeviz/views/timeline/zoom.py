"""The setting that says which times of a timeline are in sight."""

import math
from numbers import Real
from typing import Any

import traitlets

Times = tuple[float, float]


class Zoom(traitlets.TraitType[Times | None, Any]):
    """``(start, end)`` in seconds, or None for the whole timeline."""

    default_value = None
    allow_none = True

    def validate(self, view: object, value: Any) -> Times:
        match value:
            case (Real(), Real()) if 0 <= value[0] < value[1] < math.inf:
                return float(value[0]), float(value[1])
        raise ValueError(f"zoom is None, or (start, end) in seconds with 0 <= start < end; got {value!r}")
