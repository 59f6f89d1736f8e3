"""Users' values as plain numpy arrays."""

import sys
from typing import Any

import numpy as np


def unmasked(values: Any, what: str) -> np.ndarray:
    """``np.asarray(values)``, but masked values are refused: numpy would pass on what lies under the mask."""
    if "numpy.ma" in sys.modules and _hides_values(values):
        raise ValueError(
            f"{what} has no place for masked values; say what stands in for them, as in array.filled(np.nan)"
        )
    return np.asarray(values)


def _hides_values(values: Any) -> bool:
    if isinstance(values, list | tuple):
        nested = (list, tuple, np.ndarray)
        if any(issubclass(kind, nested) for kind in set(map(type, values))):
            return any(map(_hides_values, values))
    return bool(np.ma.is_masked(values))
