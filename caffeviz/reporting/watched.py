"""``WatchedArray``: a numpy array that tells recordings what is done with it.

While recording, host accessors and downloads give one, and ``pinned`` always does. It hands every operation to
plain arrays, so it changes no value. numpy lets some uses pass untold, such as ``np.array(a)`` and
``b[...] = a``, so its silence proves nothing.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from caffeviz.reporting.effects import Effects, arrays_in, effects_of, map_arrays, shares_allocation
from caffeviz.reporting.hostcode import matters, note_array_code
from caffeviz.trace.hooks import this_thread
from caffeviz.util.arrays import basic_view

_METHODS = (
    *("argmax", "argmin", "argsort", "astype", "copy", "dot", "flatten", "item", "nonzero", "round", "take"),
    *("compress", "cumprod", "cumsum", "mean", "ravel", "repeat", "std", "var"),
    *("tobytes", "tofile", "tolist"),
    *("__bool__", "__contains__", "__copy__", "__deepcopy__", "__float__", "__format__", "__int__"),
    *("__reduce_ex__", "__repr__", "__str__", "byteswap", "fill", "partition", "put", "sort"),
)
# Through Python's own operators, since another subclass such as np.matrix may give them another meaning.
_OPERATORS = ("add", "sub", "mul", "matmul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor")
_COMPARISONS = ("lt", "le", "eq", "ne", "gt", "ge")

_ON_HOST = (np.ndarray, np.generic)


def watched(array: np.ndarray) -> np.ndarray:
    return array.view(WatchedArray)


def plain(array: Any) -> Any:
    return np.ndarray.view(array, np.ndarray) if type(array) is WatchedArray else array


def _observe(name: str, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    """Call a function on plain arrays, and note what it did. Views, and what stems from a download, stay watched."""
    originals, given = {}, []

    def unwatch(array: Any) -> Any:
        given.append(bare := plain(array))
        originals[id(bare)] = array
        return bare

    def rewatch(array: Any) -> Any:
        if id(array) in originals or type(array) is not np.ndarray:
            return originals.get(id(array), array)
        is_view = any(
            type(each) is WatchedArray and shares_allocation(array, each) for each in originals.values()
        )
        return watched(array) if is_view or any(array is each for each in derived) else array

    args, kwargs = map_arrays(unwatch, args), map_arrays(unwatch, kwargs)
    result, derived = function(*args, **kwargs), []
    is_noted = this_thread.recorders and any(map(matters, given))
    if is_noted and all(isinstance(each, _ON_HOST) for each in given):
        effects = effects_of(name, given, kwargs, None if name == "tolist" else result)
        derived = note_array_code(name, effects) if effects else []
    return result if name == "tolist" else map_arrays(rewatch, result)


class WatchedArray(np.ndarray):
    _baseclass = np.ndarray  # What a masked array of it prints and pickles as.

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return _observe(f"{ufunc.__name__}.{method}", getattr(ufunc, method), args, kwargs)

    def __array_function__(self, function: Callable[..., Any], types: Any, args: Any, kwargs: Any) -> Any:
        def undispatched(*args: Any, **kwargs: Any) -> Any:
            """Dispatch would come back here for an array in a container that ``map_arrays`` does not open."""
            return np.ndarray.__array_function__(self, function, types, args, kwargs)

        return _observe(function.__name__, undispatched, args, kwargs)

    def __array_finalize__(self, source: Any) -> None:
        """``np.array(a, subok=True)``, which is how matplotlib takes an image, shows only here."""
        if type(source) is WatchedArray and self.flags.owndata and this_thread.recorders and matters(source):
            note_array_code("copy", Effects([source], [], []))

    def __getitem__(self, index: Any) -> Any:
        bare = plain(self)
        found = bare[map_arrays(plain, index) if type(index) is tuple else plain(index)]
        if isinstance(found, np.ndarray) and shares_allocation(found, bare):
            return watched(found)
        if this_thread.recorders and matters(bare):
            element = basic_view(bare, index)
            name, read = ("index", bare) if element is None else ("item", element)
            note_array_code(name, Effects([read], [], []))
        return found

    def __setitem__(self, index: Any, value: Any) -> None:
        bare = plain(self)
        bare[index] = value
        if this_thread.recorders and (matters(bare) or matters(value)):
            view, read = basic_view(bare, index), arrays_in((index, value))
            effects = Effects(read, [], [bare]) if view is None else Effects(read, [view], [])
            note_array_code("assign", effects)

    def __iter__(self) -> Any:
        return map(self.__getitem__, range(len(self))) if self.ndim else iter(plain(self))


def _observed(name: str, function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    return lambda *args, **kwargs: _observe(name, function, args[::-1] if reflected else args, kwargs)


for _name in _METHODS:
    setattr(WatchedArray, _name, _observed(_name, getattr(np.ndarray, _name)))
for _name in _OPERATORS + _COMPARISONS:
    setattr(WatchedArray, f"__{_name}__", _observed(_name, getattr(operator, f"__{_name}__")))
for _name in _OPERATORS:
    setattr(
        WatchedArray, f"__r{_name}__", _observed(_name, getattr(operator, f"__{_name}__"), reflected=True)
    )
