"""The base class of all layers, and the registry that maps a prototxt's ``type`` to one."""

import difflib
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import ClassVar, TypeVar

from numpy.typing import DTypeLike

from caffeviz.blob import Blob
from caffeviz.io.upgrade import current_type
from caffeviz.net.context import Context
from caffeviz.net.fillers import check_filler, fill
from caffeviz.net.side import Array, Side, current_side
from caffeviz.net.windows import Sizes
from caffeviz.proto import FillerParameter, LayerParameter

Blobs = Sequence[Blob]
MANY = sys.maxsize
BLOCK_VALUES = {"cpu": 1 << 16, "gpu": 1 << 24}


class UnsupportedError(NotImplementedError, ValueError):
    """A prototxt asks for a layer or an option that caffeviz does not have."""


class Layer:
    """One step of a net. A subclass writes ``forward``, and whichever of the other three methods it needs.

    The methods have the arguments of pycaffe's Python layers. ``self.side`` holds the accessors and math
    functions of the current mode, so one body serves both.
    """

    bottom_count: ClassVar[tuple[int, int]] = (1, 1)  # Fewest and most.
    top_count: ClassVar[tuple[int, int]] = (1, 1)
    in_place: ClassVar[bool] = False  # May a top be the same blob as its bottom?
    is_loss: ClassVar[bool] = False  # Does the first top have a loss weight of 1 by default?
    no_gradient: tuple[int, ...] = ()  # Bottoms that force_backward leaves alone.

    def __init__(self, param: LayerParameter, context: Context | None = None) -> None:
        self.param = param
        self.name: str = param.name
        self.type: str = param.type
        self.phase: int = param.phase
        self.context = context or Context()
        self.blobs: list[Blob] = []
        self.param_propagate_down: list[bool] = []
        self.needs_backward = True  # When false, forward need keep nothing for backward.
        self._fillers: list[tuple[Blob, FillerParameter]] = []

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        """Read ``self.param`` and declare parameters. Called once."""

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        """Shape the tops. Called after ``setup`` and whenever a bottom's shape has changed."""
        for blob in top:
            blob.reshape_like(bottom[0])

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        """Compute the tops' data."""
        raise NotImplementedError("it has no forward method")

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        """Add to the parameters' diffs; overwrite the diff of each bottom marked in ``propagate_down``."""
        if any(propagate_down) or any(self.param_propagate_down):
            raise NotImplementedError("it has no backward method")

    @property
    def side(self) -> Side:
        return current_side()

    @property
    def runs_users_code(self) -> bool:
        return not type(self).__module__.startswith("caffeviz.")

    def add_param(self, name: str, shape: Sequence[int], filler: FillerParameter | None = None) -> Blob:
        """Append a learnable blob to ``self.blobs``. It is filled once the whole net is known to be sound."""
        blob = self.new_blob(name, shape)
        self.blobs.append(blob)
        if filler is not None:
            check_filler(filler, blob.shape)
            self._fillers.append((blob, filler))
        return blob

    def new_blob(self, name: str, shape: Sequence[int] = (0,), dtype: DTypeLike | None = None) -> Blob:
        """A blob of the net's precision, named after this layer, for what backward needs from forward."""
        return Blob(tuple(shape), dtype=dtype or self.context.dtype, name=f"{self.name}.{name}")

    def buffer(self, name: str, *shape: int) -> Array:
        """Part of one of the net's scratch blobs, holding whatever its last user left there."""
        count = math.prod(shape)
        return self.side.mutable_data(self.context.reserve(name, count))[:count].reshape(shape)

    def blocks(self, count: int, values_each: int = 1) -> Iterator[slice]:
        """Cut ``count`` items into blocks: on the host to stay in the cache, on the device to bound memory."""
        step = max(1, BLOCK_VALUES[self.side.name] // max(1, values_each))
        return (slice(first, first + step) for first in range(0, count, step))

    def refuse_gradient(self, propagate_down: Sequence[bool], what: str) -> None:
        """Raise if the net wants a gradient for one of the bottoms in ``no_gradient``."""
        if any(down for i, down in enumerate(propagate_down) if i in self.no_gradient):
            raise ValueError(f"a gradient cannot flow into {what}; set propagate_down to false for it")

    def fill_params(self) -> None:
        """Write the first values. Called once, and never for a drawing."""
        for blob, filler in self._fillers:
            fill(blob, filler)

    def __repr__(self) -> str:
        return f"<{self.type} layer {self.name!r}>"


class KeepsInput(Layer):
    """A layer whose backward pass needs its input. Working in place, it has to keep a copy."""

    in_place = True

    @cached_property
    def _input(self) -> Blob:
        return self.new_blob("input")

    def keep_input(self, bottom: Blobs, top: Blobs) -> None:
        if top[0] is bottom[0] and self.needs_backward:
            self._input.copy_from(bottom[0], reshape=True)

    def kept_input(self, bottom: Blobs, top: Blobs) -> Array:
        return self.side.data(self._input if top[0] is bottom[0] else bottom[0])


class ShapedByData(Layer):
    """A layer whose tops' shapes hang on files, values or code that a drawing does not look at."""

    def outline_tops(self, bottom: Sequence[Sizes | None], record: Sizes) -> Sequence[Sizes | None]:
        """The first tops' shapes, supposing that one item of the data has the shape ``record``."""
        return ()

    def outline_problem(self) -> str:
        """Why it cannot run, if its options alone show that."""
        return ""


LayerClass = TypeVar("LayerClass", bound=type[Layer])
_REGISTRY: dict[str, type[Layer]] = {}


def register_layer(type_name: str) -> Callable[[LayerClass], LayerClass]:
    """A class decorator that lets prototxts use ``type: "type_name"``. Doing so again replaces it."""
    if not isinstance(type_name, str):
        raise TypeError('register_layer takes the name of the type: @register_layer("Square")')

    def register(cls: LayerClass) -> LayerClass:
        if not (isinstance(cls, type) and issubclass(cls, Layer)):
            raise TypeError(f"{cls!r} is not a subclass of caffeviz.net.Layer")
        _REGISTRY[type_name] = cls
        return cls

    return register


def layer_types() -> list[str]:
    """The registered types."""
    return sorted(_REGISTRY)


def layer_class(type_name: str) -> type[Layer] | None:
    return _REGISTRY.get(type_name)


def create_layer(param: LayerParameter, context: Context) -> Layer:
    """An instance of the registered class, once ``param`` is seen to have the blobs that it takes."""
    cls = layer_class(param.type)
    if cls is None:
        raise UnsupportedError(f"the layer type {param.type!r} is not supported{_hint(param.type)}")
    unnamed_loss = cls.is_loss and not param.top
    _check_count("bottom", len(param.bottom), *cls.bottom_count)
    _check_count("top", len(param.top) + unnamed_loss, *cls.top_count)
    for bottom, top in zip(param.bottom, param.top, strict=False):
        if bottom == top and not cls.in_place:
            raise ValueError(f"it cannot work in place; give its top another name than {top!r}")
    return cls(param, context)


def _hint(type_name: str) -> str:
    close = difflib.get_close_matches(type_name.capitalize(), _REGISTRY, n=1, cutoff=0.9)
    close += [known for known in _REGISTRY if known.lower() == type_name.lower()]
    if (current := current_type(type_name)) not in (None, type_name):  # Its spelling in an older format.
        close.append(current)
    return f" (did you mean {close[-1]!r}?)" if close else ""


def _check_count(kind: str, count: int, fewest: int, most: int) -> None:
    if not fewest <= count <= most:
        wanted = fewest if fewest == most else f"at least {fewest}" if most == MANY else f"{fewest} or {most}"
        raise ValueError(f"it takes {wanted} {kind} blob{'s' * (most != 1)}, not {count}")
