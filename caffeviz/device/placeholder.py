"""What a fused function gets in place of its arrays. Operations on them compute nothing, and are noted."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from caffeviz.device.base import device_of

_NO_VALUES = (
    "a fused function cannot read its arrays' values, as they are computed only once it has returned. "
    "To choose between two values, use where(condition, a, b)"
)


@dataclass(frozen=True, eq=False)
class Term:
    """An input of the kernel, which has a ``source``, or an operation on earlier terms."""

    shape: tuple[int, ...]
    sample: Any  # An empty array of its type, or the number itself. numpy works out the types from these.
    source: Any = None
    operation: str = ""
    operands: tuple[Term, ...] = ()
    serial: int = field(default_factory=itertools.count().__next__)


def term_of(value: Any) -> Term:
    if isinstance(value, Placeholder):
        return value.term
    if device_of(value):
        return Term(value.shape, np.empty(0, value.dtype), value)
    if isinstance(value, int | float | complex | np.number | np.bool_):
        return Term((), value, value)
    raise TypeError(
        f"a fused kernel takes device arrays and numbers, not a host {type(value).__name__}; "
        "caffeviz.to_device(array) uploads"
    )


def refuse(name: str) -> NoReturn:
    raise TypeError(
        f"{name} cannot be fused. A fused function may use arithmetic, comparisons, ufuncs such as exp, "
        "where, clip, round, astype, copy and zeros_like. Do the rest before or after the call"
    )


def note(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Placeholder:
    """The result of a function of the array module, one of whose arguments is a placeholder."""
    function = getattr(np, name, None)
    if name in _SPELT_OTHERWISE:
        return _SPELT_OTHERWISE[name](Placeholder(term_of(args[0])), *args[1:], **kwargs)
    is_ufunc = isinstance(function, np.ufunc) and function.nout == 1 and not function.signature
    if not (is_ufunc or (name == "where" and len(args) == 3)):
        refuse(name)
    assert function is not None
    if others := kwargs.keys() - {"out"}:
        refuse(f"{name} with {others.pop()}=")
    count = getattr(function, "nin", 3)
    out = args[count] if len(args) > count else kwargs.get("out")
    operands = tuple(map(term_of, args[:count]))
    shape = np.broadcast_shapes(*[term.shape for term in operands])
    sample = function(*[term.sample for term in operands])
    result = Placeholder(Term(shape, sample, None, function.__name__, operands))
    if out is None:
        return result
    if not isinstance(out, Placeholder):
        raise TypeError("a fused function can change an array only if that is one of its arguments")
    if not np.can_cast(result.dtype, out.dtype, "same_kind"):
        raise TypeError(f"{name} gives {result.dtype}, which cannot be written to an array of {out.dtype}")
    out[...] = result
    return out


class Placeholder(NDArrayOperatorsMixin):
    """It has an array's shape and type. Its ``term`` says how its values are computed, and changes if they do."""

    def __init__(self, term: Term) -> None:
        self.term = term
        self.shape, self.dtype = term.shape, np.result_type(term.sample)
        self.ndim, self.size = len(term.shape), int(np.prod(term.shape))

    def astype(self, dtype: Any, *, copy: bool = True) -> Placeholder:
        if not copy and dtype == self.dtype:
            return self
        return Placeholder(Term(self.shape, np.empty(0, dtype), None, "astype", (self.term,)))

    def copy(self) -> Placeholder:
        return self.astype(self.dtype)

    def clip(self, min: Any = None, max: Any = None, out: Any = None) -> Placeholder:
        raised = self.copy() if min is None else note("maximum", (self, min), {})
        return note("minimum", (raised, raised if max is None else max), {"out": out})

    def round(self, decimals: int = 0) -> Placeholder:
        if decimals:
            refuse("round with decimals")
        return note("rint", (self,), {}) if self.dtype.kind in "fc" else self.copy()

    def __getitem__(self, index: Any) -> Placeholder:
        if index is not ... and not (isinstance(index, slice) and index == slice(None)):
            refuse("indexing")
        return self

    def __setitem__(self, index: Any, value: Any) -> None:
        target, term = self[index], term_of(value)
        if np.broadcast_shapes(term.shape, target.shape) != target.shape:
            raise ValueError(f"values of shape {term.shape} do not fit an array of shape {target.shape}")
        self.term = Term(self.shape, self.term.sample, None, "astype", (term,))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Placeholder:
        if "out" in kwargs:
            kwargs["out"] = kwargs["out"][0]
        return note(ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}", args, kwargs)

    def __array_function__(self, function: Callable[..., Any], types: object, args: Any, kwargs: Any) -> Any:
        return note(function.__name__, args, kwargs)

    def __getattr__(self, name: str) -> NoReturn:
        if not name.startswith("_") and hasattr(np.ndarray, name):
            refuse(name)
        raise AttributeError(name)

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError(_NO_VALUES)

    __bool__ = __float__ = __int__ = __array__

    def __repr__(self) -> str:
        return f"<{self.dtype} values of shape {self.shape}, to be computed by a fused kernel>"


def _full_like(like: Placeholder, fill_value: Any, dtype: Any = None) -> Placeholder:
    result = like.astype(dtype or like.dtype)
    result[...] = fill_value
    return result


# Element-wise functions that are no ufuncs.
_SPELT_OTHERWISE: dict[str, Callable[..., Placeholder]] = {
    "around": Placeholder.round,
    "round": Placeholder.round,
    "copy": Placeholder.copy,
    "clip": lambda x, *bounds, **named: x.clip(
        *bounds, **{key.removeprefix("a_"): named[key] for key in named}
    ),
    "full_like": _full_like,
    "ones_like": lambda like, dtype=None: _full_like(like, 1, dtype),
    "zeros_like": lambda like, dtype=None: _full_like(like, 0, dtype),
}
