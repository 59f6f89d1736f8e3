"""A net's layers and shapes, worked out from its prototxt alone."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from caffeviz.blob import Blob
from caffeviz.io.protos import unknown_binary_fields
from caffeviz.io.text import SkippedField
from caffeviz.net.context import Context
from caffeviz.net.graph import filter_net, insert_splits
from caffeviz.net.layer import Layer, ShapedByData, create_layer, layer_class
from caffeviz.net.layers.losses import Loss
from caffeviz.net.node import Node
from caffeviz.net.windows import Sizes
from caffeviz.proto import LayerParameter, NetParameter
from caffeviz.trace import paused

Shape = tuple[int | None, ...] | None  # None is unknown: one axis, or the whole shape.

# Two unlike stand-ins for a database's records. An axis on which they disagree depends on the data.
# Deep nets need the large pair, and large batches the small one.
_RECORDS = [((4, 224, 224), (8, 320, 320)), ((4, 48, 48), (8, 64, 64))]
_FLAT_RECORD = (12,)


@dataclass(frozen=True)
class LayerOutline:
    """One layer, as a drawing needs it. ``problem`` says why it cannot run, and is empty if it can."""

    name: str
    type: str
    bottoms: tuple[str, ...]
    tops: tuple[str, ...]
    top_shapes: tuple[Shape, ...]
    param_shapes: tuple[Shape, ...]
    problem: str
    param: LayerParameter


def outline_layer(
    param: LayerParameter, top_shapes: Iterable[Shape], param_shapes: Iterable[Shape], problem: str = ""
) -> LayerOutline:
    tops = tuple(param.top)
    shapes = tuple(top_shapes)[: len(tops)]
    return LayerOutline(
        param.name, param.type, tuple(param.bottom), tops, shapes, tuple(param_shapes), problem, param
    )


def outline(
    param: NetParameter,
    phase: int | str | None = None,
    stages: Iterable[str] = (),
    level: int | None = None,
    skipped: Iterable[SkippedField] = (),
) -> list[LayerOutline]:
    """The layers of one phase, Splits included. Opens no data, allocates nothing and emits no event.

    ``skipped`` is what the reader left out of the file. A shape that may hang on any of it is unknown.
    """
    layers = insert_splits(filter_net(param, phase, stages, level)).layer
    skipped = list(skipped)
    doubted = _doubted(layers, [field for field in skipped if not field.doubt])
    found = _outline(layers, doubted)
    if either_way := {field.layer for field in skipped if field.doubt}:
        flipped = [_rounding_otherwise(layer) if layer.name in either_way else layer for layer in layers]
        return _agreed(found, _outline(flipped, doubted))
    return found


def _rounding_otherwise(layer: LayerParameter) -> LayerParameter:
    other = copy.deepcopy(layer)
    pooling = other.pooling_param
    pooling.round_mode = pooling.FLOOR if pooling.round_mode == pooling.CEIL else pooling.CEIL
    return other


def _outline(layers: Sequence[LayerParameter], doubted: set[str]) -> list[LayerOutline]:
    with paused():
        if not any(issubclass(layer_class(layer.type) or Layer, ShapedByData) for layer in layers):
            return _infer(layers, doubted, ())
        attempts = [_agreed(_infer(layers, doubted, a), _infer(layers, doubted, b)) for a, b in _RECORDS]
        best = min(attempts, key=_unknown_tops)
        if any(layer.type == "HDF5Data" for layer in layers):  # Its rows need not be images.
            flat = _infer(layers, doubted, _FLAT_RECORD)
            if _unknown_tops(flat) <= _unknown_tops(best):
                return _agreed(best, flat)
    return best


def _doubted(layers: Sequence[LayerParameter], skipped: Iterable[SkippedField]) -> set[str]:
    """The names of the layers that lost a field which may bear on a shape."""
    names = {layer.name for layer in layers if unknown_binary_fields(layer)}
    for field in skipped:
        if field.layer is None:
            if any(step.startswith("input") for step in field.path):  # The old way to write an Input layer.
                names.update(layer.name for layer in layers if layer.type == "Input")
        elif not any(step in ("engine", "param") or step.endswith("filler") for step in field.path):
            names.add(field.layer)
    return names


def _unknown_tops(layers: list[LayerOutline]) -> int:
    return sum(None in layer.top_shapes for layer in layers)


def _agreed(first: list[LayerOutline], second: list[LayerOutline]) -> list[LayerOutline]:
    return [
        outline_layer(
            a.param,
            map(_common, a.top_shapes, b.top_shapes),
            map(_common, a.param_shapes, b.param_shapes),
            a.problem if a.problem == b.problem else "",
        )
        for a, b in zip(first, second, strict=True)
    ]


def _common(a: Shape, b: Shape) -> Shape:
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple(x if x == y else None for x, y in zip(a, b, strict=True))


def _infer(layers: Sequence[LayerParameter], doubted: set[str], record: Sizes) -> list[LayerOutline]:
    """Work the shapes out layer by layer, supposing that the data's items have the shape ``record``."""
    known: dict[str, Sizes | None] = {}
    result = []
    for param in layers:
        # Failing all else, a layer that works in place keeps its blob's shape.
        tops = [known.get(name) if name in param.bottom else None for name in param.top]
        params: Sequence[Shape] = []
        problem = ""
        try:
            layer = create_layer(param, Context())
            for name in param.bottom:
                if name not in known:
                    raise ValueError(f"no earlier layer produces its bottom {name!r}")
            if isinstance(layer, Loss) and tops and param.name not in doubted:
                tops[0] = ()
            bottoms = [known[name] for name in param.bottom]
            if isinstance(layer, ShapedByData):
                shapes, problem = layer.outline_tops(bottoms, record), layer.outline_problem()
            else:
                shapes, params = _set_up(layer, bottoms)
            if param.name in doubted:
                params = [None] * len(params)
            # No option changes the shape of the top of a layer that can work in place.
            if param.name not in doubted or layer.in_place:
                tops = [*shapes, *tops[len(shapes) :]][: len(tops)]
        except (ValueError, IndexError, OverflowError) as error:
            problem = str(error)
        known.update(zip(param.top, tops, strict=True))
        result.append(outline_layer(param, tops, params, problem))
    return result


def _set_up(layer: Layer, bottoms: Sequence[Sizes | None]) -> tuple[list[Sizes], list[Sizes]]:
    """The shapes of the tops and of the parameters, from blobs that are never allocated; none if unknown."""
    if None in bottoms or (layer.type == "Input" and not layer.param.input_param.shape):
        return [], []
    top = [Blob((0,), name="top") for _ in range(max(len(layer.param.top), layer.is_loss))]
    Node(
        layer, [Blob(shape, name=name) for shape, name in zip(bottoms, layer.param.bottom, strict=True)], top
    )
    return [blob.shape for blob in top], [blob.shape for blob in layer.blobs]
