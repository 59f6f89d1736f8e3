"""What can be exported: a deploy net, whose every layer has a translation."""

from collections.abc import Sequence

from caffeviz.net.layer import UnsupportedError
from caffeviz.onnx.layers import TRANSLATIONS
from caffeviz.proto import LayerParameter

_WHAT_IS_NEEDED = (
    "Export needs the deploy net, often called deploy.prototxt: the same layers, but beginning with an Input "
    "layer in place of the data layers, and with no loss or accuracy at the end. An Input layer is written as "
    'layer { name: "data" type: "Input" top: "data" input_param { shape { dim: [1, 3, 224, 224] } } }'
)


def require_deploy_net(layers: Sequence[LayerParameter]) -> None:
    """Refuse a training net, and then the first layer that has no translation."""
    foreign = [layer for layer in layers if layer.type != "Input" and layer.type not in TRANSLATIONS]
    for layer in foreign:
        if layer.type.endswith(("Data", "Loss", "Accuracy")):
            raise ValueError(
                f"this is a training net: layer {layer.name!r} has the type {layer.type}. {_WHAT_IS_NEEDED}"
            )
    if not any(layer.type == "Input" for layer in layers):
        raise ValueError(
            f"this is a training net, or a part of a net: it has no Input layer with a shape. {_WHAT_IS_NEEDED}"
        )
    if foreign:
        first, *later = foreign
        others = ", ".join(sorted({layer.type for layer in later} - {first.type}))
        raise UnsupportedError(
            f"layer {first.name!r} ({first.type}): this type has no translation into ONNX"
            + (f", nor has {others}" if others else "")
        )
