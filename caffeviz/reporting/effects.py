"""Which of its arrays a call of numpy or CuPy reads, and which it writes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from numpy import ndarray

from caffeviz.util.arrays import Array, allocation_key, root_of

# These change their first argument. The first kind also needs its old values.
_UPDATE_FIRST = {"at", "partition", "shuffle", "sort", "byteswap", "nan_to_num"}
_WRITE_SOME_OF_FIRST = {"fill_diagonal", "place", "put", "put_along_axis", "putmask", "scatter"}
_WRITE_FIRST = {"assign", "copyto", "fill"}
_IGNORE_VALUES = {"empty_like", "full_like", "ones_like", "zeros_like"}
_NO_WORK = {
    *("as_strided", "can_cast", "empty", "empty_like", "iscomplexobj", "isfortran", "isrealobj"),
    *("may_share_memory", "ndim", "result_type", "shape", "shares_memory", "size", "sliding_window_view"),
}


class Effects(NamedTuple):
    read: list[Array]
    written: list[Array]  # Every element of these is replaced,
    changed: list[Array]  # and only some of these.


_PLAIN = {int, float, bool, str, slice, type(None), type(...)}  # Most arguments; they hold no array.


def map_arrays(function: Callable[[Array], Any], value: Any) -> Any:
    """The value with the function applied to each array in it, through tuples, lists and dicts."""
    kind = type(value)
    if kind is tuple or kind is list:
        items = []
        for item in value:
            if type(item) in _PLAIN:
                items.append(item)
            else:
                items.append(function(item) if type(item) is ndarray else map_arrays(function, item))
        return kind(items)
    if kind is dict:
        return {key: map_arrays(function, item) for key, item in value.items()} if value else value
    if hasattr(kind, "__array_function__"):
        return function(value)
    if isinstance(value, tuple) and hasattr(value, "_fields"):  # As from linalg.svd.
        return kind(*[map_arrays(function, item) for item in value])
    return value


def arrays_in(value: Any) -> list[Array]:
    """Those that ``map_arrays`` would meet, in its order."""
    if type(value) is ndarray:
        return [value]
    found: list[Array] = []
    map_arrays(found.append, value)
    return found


def shares_allocation(first: Array, second: Array) -> bool:
    return allocation_key(root_of(first)) == allocation_key(root_of(second))


def _last_place(array: Array, arrays: list[Array]) -> int:
    at = len(arrays) - 1
    while at >= 0 and arrays[at] is not array:
        at -= 1
    return at


def effects_of(name: str, given: list[Array], kwargs: dict[str, Any], result: Any) -> Effects | None:
    """What a finished call did to raw arrays. None if it only made a view, or asked about shape or type.

    ``given`` holds the arrays among its arguments, in order, those of ``out=`` included.
    """
    name = name.rpartition(".")[2]
    if name in _NO_WORK:
        return None
    inputs, results = list(given), arrays_in(result)
    outputs = arrays_in(kwargs["out"]) if "out" in kwargs else []
    for output in outputs:
        del inputs[_last_place(output, inputs)]
    if inputs and (result is None or result is inputs[0]):
        first, *others = inputs
        if name in _WRITE_FIRST and "where" not in kwargs:
            return Effects(others, [first], [])
        if name in _WRITE_FIRST or name in _WRITE_SOME_OF_FIRST:
            return Effects(others, [], [first])
        if name in _UPDATE_FIRST:
            return Effects(inputs, [], [first])
    for each in () if outputs else results:
        if (at := _last_place(each, inputs)) > 0 and not name.startswith(("atleast_", "broadcast_")):
            outputs.append(inputs.pop(at))  # An output that was passed by position.
        elif at < 0 and (each.base is None or not any(shares_allocation(each, array) for array in inputs)):
            outputs.append(each)
    if results and not outputs:
        return None
    read = [] if name in _IGNORE_VALUES else inputs
    if kwargs.get("overwrite_input"):
        return Effects(read, outputs, inputs[:1])
    return Effects(read, [], outputs) if "where" in kwargs else Effects(read, outputs, [])
