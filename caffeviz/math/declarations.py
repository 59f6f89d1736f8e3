"""What a math function says about its arguments. ``checked.py`` holds every call to it.

The annotations give each argument's role. A body gets plain numbers, and buffers that are cut to size and
raw: numpy's on the host and on the simulated device, CuPy's on a card.
"""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, TypeAlias, TypeVar, get_args, get_origin, get_type_hints

import numpy as np

from caffeviz.math import scalars

F = TypeVar("F", bound=Callable[..., Any])
Types: TypeAlias = dict[np.dtype[Any], str]

FLOATS: Types = {np.dtype(name): name for name in ("float32", "float64")}
STORAGE: Types = FLOATS | {np.dtype(name): name for name in ("int32", "uint32")}
BYTES: Types = {np.dtype("uint8"): "uint8"}  # Any array, taken as its bytes.


class Use(NamedTuple):
    reads: bool  # An output is also read if the call has a beta that is not 0.
    writes: bool


Size: TypeAlias = Annotated[int, scalars.size]
ByteCount: TypeAlias = Annotated[int, scalars.byte_count]
Stride: TypeAlias = Annotated[int, scalars.stride]
Real: TypeAlias = Annotated[float, scalars.real]
Flag: TypeAlias = Annotated[bool, scalars.flag]
Input: TypeAlias = Annotated[Any, Use(reads=True, writes=False)]
Output: TypeAlias = Annotated[Any, Use(reads=False, writes=True)]
InOut: TypeAlias = Annotated[Any, Use(reads=True, writes=True)]


def declared_arguments(body: Callable[..., Any]) -> list[tuple[Any, ...]]:
    """Of each argument annotated with one of those: its position, name, type, and its check or its Use."""
    hints = get_type_hints(body, include_extras=True)
    return [
        (at, arg, *get_args(hints[arg]))
        for at, arg in enumerate(inspect.signature(body).parameters)
        if get_origin(hints.get(arg)) is Annotated
    ]


class Declaration(NamedTuple):
    """The rest. ``flops`` and ``shapes`` are functions of the arguments that are not buffers, in order."""

    flops: Callable[..., int]
    shapes: Callable[..., dict[str, tuple[int, ...]]] | None  # By default each buffer has n elements.
    types: Types
    in_place: bool  # May the output be the very same buffer as an input?


declarations: dict[Callable[..., Any], Declaration] = {}


def declare(
    flops: Callable[..., int] = lambda *_: 0,
    shapes: Callable[..., dict[str, tuple[int, ...]]] | None = None,
    types: Types = FLOATS,
    in_place: bool = True,
) -> Callable[[F], F]:
    def note(body: F) -> F:
        declarations[body] = Declaration(flops, shapes, types, in_place)
        return body

    return note


def per_element(flops: int) -> Callable[..., int]:
    return lambda n, *_: flops * n
