"""Checks on the arguments of a math call that are not buffers. Each gives the value as a plain Python one."""

import numbers
import operator
from typing import Any

import numpy as np

INT_MAX = 2**31 - 1
_REAL = (float, int, numbers.Real)
_WHOLE = (int, np.bool_, np.integer)


def byte_count(function: str, arg: str, value: Any) -> int:
    if not hasattr(value, "__index__"):
        raise TypeError(f"{function}: {arg} must be an integer, not {type(value).__name__}")
    if value < 0:
        raise ValueError(f"{function}: {arg} must be between 0 and {INT_MAX}, not {value}")
    return operator.index(value)


def size(function: str, arg: str, value: Any) -> int:
    if (value := byte_count(function, arg, value)) > INT_MAX:
        raise ValueError(f"{function}: {arg} must be between 0 and {INT_MAX}, not {value}")
    return value


def stride(function: str, arg: str, value: Any) -> int:
    if not (step := size(function, arg, value)):
        raise ValueError(f"{function}: {arg} must be at least 1, not 0")
    return step


def real(function: str, arg: str, value: Any) -> float:
    """A device array of one value counts, and is downloaded."""
    if isinstance(value, _REAL):
        return float(value)
    if getattr(value, "shape", None) == () and value.dtype.kind in "biuf":
        return float(value)
    raise TypeError(f"{function}: {arg} must be a real number, not {type(value).__name__}")


def flag(function: str, arg: str, value: Any) -> bool:
    if isinstance(value, _WHOLE) and value in (0, 1):
        return bool(value)
    raise TypeError(f"{function}: {arg} must be True or False, not {value!r:.40}")
