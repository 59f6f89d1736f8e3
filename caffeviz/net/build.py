"""From a NetParameter to connected layers, refusing what cannot run before anything is allocated."""

from caffeviz.blob import Blob
from caffeviz.net.context import Context
from caffeviz.net.layer import Layer, UnsupportedError, create_layer
from caffeviz.net.node import Node, blaming
from caffeviz.proto import LayerParameter, NetParameter

UNNAMED_LOSS = "(automatic)"


def create_layers(param: NetParameter, context: Context) -> list[Layer]:
    """An instance for each layer. One error lists every type that is missing, not only the first."""
    layers = []
    missing: dict[str, str] = {}
    for layer in param.layer:
        if not layer.HasField("phase"):
            layer.phase = param.state.phase
        try:
            with blaming(layer):
                layers.append(create_layer(layer, context))
        except UnsupportedError as error:
            missing.setdefault(layer.type, str(error))
    if missing:
        raise UnsupportedError("; ".join(missing.values()))
    return layers


def connect(layers: list[Layer], context: Context) -> tuple[list[Node], dict[str, Blob], list[str]]:
    """The layers wired to their blobs, those blobs by name, and the names that no layer reads."""
    nodes = []
    blobs: dict[str, Blob] = {}
    unread: set[str] = set()
    for layer in layers:
        param = layer.param
        with blaming(param):
            _check_names(param, blobs, unread)
            unread.difference_update(param.bottom)
            unread.update(param.top)
            tops = list(param.top) or [UNNAMED_LOSS] * layer.is_loss
            for name in tops:
                if name not in param.bottom:
                    blobs[name] = Blob((0,), dtype=context.dtype, name=name)
            nodes.append(Node(layer, [blobs[name] for name in param.bottom], [blobs[name] for name in tops]))
    return nodes, blobs, sorted(unread)


def _check_names(param: LayerParameter, blobs: dict[str, Blob], unread: set[str]) -> None:
    for name in param.bottom:
        if name not in unread:
            phase = ("TRAIN", "TEST")[param.phase]
            raise ValueError(f"unknown bottom blob {name!r}: no earlier layer produces it in phase {phase}")
    for i, name in enumerate(param.top):
        in_place = name in param.bottom[i : i + 1]
        if (name in blobs and not in_place) or name in param.top[:i]:
            raise ValueError(f"top blob {name!r} is produced by multiple sources")
