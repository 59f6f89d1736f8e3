"""Caffe's older net and solver formats, brought up to date as Caffe does it."""

import copy
import warnings
from typing import Any

from caffeviz.proto import LayerParameter, SolverParameter, V1LayerParameter
from caffeviz.proto.arrays import require_message

# V0 type names that are not just the V1 enum's in lower case.
_V0_TYPES = {
    "conv": "CONVOLUTION",
    "images": "IMAGE_DATA",
    "innerproduct": "INNER_PRODUCT",
    "pool": "POOLING",
}
# V1 types whose current name is not just the enum's in CamelCase.
_IRREGULAR = {
    "NONE": "",
    "ABSVAL": "AbsVal",
    "ARGMAX": "ArgMax",
    "BNLL": "BNLL",
    "HDF5_DATA": "HDF5Data",
    "HDF5_OUTPUT": "HDF5Output",
    "IM2COL": "Im2col",
    "LRN": "LRN",
    "MVN": "MVN",
    "RELU": "ReLU",
    "SOFTMAX_LOSS": "SoftmaxWithLoss",
    "TANH": "TanH",
}
V1_TYPES = {
    kind: _IRREGULAR.get(kind, kind.title().replace("_", ""))
    for kind in V1LayerParameter.DESCRIPTOR.enum_values_by_name
}
# V0 kept every option in one message. These are the options of each V1 type, and those that were renamed.
_V0_OPTIONS = {
    "CONVOLUTION": "num_output biasterm weight_filler bias_filler pad kernelsize group stride",
    "INNER_PRODUCT": "num_output biasterm weight_filler bias_filler",
    "POOLING": "pad kernelsize stride pool",
    "DROPOUT": "dropout_ratio",
    "LRN": "local_size alpha beta k",
    "DATA": "source batchsize rand_skip",
    "HDF5_DATA": "source batchsize",
    "IMAGE_DATA": "source batchsize rand_skip shuffle_images new_height new_width",
    "WINDOW_DATA": "source batchsize det_fg_threshold det_bg_threshold det_fg_fraction det_context_pad "
    "det_crop_mode",
    "INFOGAIN_LOSS": "source",
    "CONCAT": "concat_dim",
}
V0_RENAMED = {
    "biasterm": "bias_term",
    "kernelsize": "kernel_size",
    "batchsize": "batch_size",
    "shuffle_images": "shuffle",
    "meanfile": "mean_file",
    "cropsize": "crop_size",
}
_TRANSFORMS = ("scale", "mean_file", "crop_size", "mirror")
# V1 listed these side by side; each is now a field of the parameter's own ParamSpec.
V1_PARAM_LISTS = {
    "param": "name",
    "blob_share_mode": "share_mode",
    "blobs_lr": "lr_mult",
    "weight_decay": "decay_mult",
}
SOLVER_TYPES = ("SGD", "Nesterov", "AdaGrad", "RMSProp", "AdaDelta", "Adam")


def current_type(name: str) -> str | None:
    """Today's name of a layer type that V0 or V1 had, from any spelling: "conv", "RELU" or "ReLU"."""
    if name in V1_TYPES.values():
        return name
    return V1_TYPES.get(_V0_TYPES.get(name, name.upper()))


def _put(message: Any, name: str, value: Any) -> None:
    """Set a field of any kind: a list is extended, and a block is copied."""
    field = getattr(message, name)
    if hasattr(field, "extend"):
        field.extend(value if hasattr(value, "extend") else [value])
    elif hasattr(field, "CopyFrom"):
        field.SetInParent()
        field.CopyFrom(value)
    else:
        setattr(message, name, value)


def _fold_padding_layers(net: Any) -> None:
    """V0 padded in a layer of its own. Move each pad into the convolution or pooling that follows."""
    makers: dict[str, Any] = dict.fromkeys(net.input)
    for layer in net.layers:
        for bottom in list(layer.bottom):
            if bottom not in makers:
                raise ValueError(f"layer {layer.layer.name!r} reads the unknown blob {bottom!r}")
            padding = makers[bottom]
            if padding is None or padding.layer.type != "padding":
                continue
            counts = {len(layer.bottom), len(padding.bottom), len(padding.top)}
            if layer.layer.type not in ("conv", "pool") or counts != {1}:
                raise ValueError(
                    f"the padding layer {padding.layer.name!r} must pass a single blob to a conv or pool "
                    f"layer, but feeds {layer.layer.name!r} of type {layer.layer.type!r}"
                )
            layer.layer.pad, layer.bottom[0] = padding.layer.pad, padding.bottom[0]
        makers.update(dict.fromkeys(layer.top, layer))
    for i in reversed(range(len(net.layers))):
        if net.layers[i].layer.type == "padding":
            del net.layers[i]


def _upgrade_v0_layer(layer: Any) -> None:
    old = layer.layer
    kind = _V0_TYPES.get(old.type, old.type.upper())
    for field, value in old.ListFields():
        name = V0_RENAMED.get(field.name, field.name.removeprefix("det_"))
        if name == "type":
            layer.type = V1LayerParameter.LayerType.Value(kind if kind in V1_TYPES else "NONE")
        elif name in ("name", "blobs", "blobs_lr", "weight_decay") or name == f"{kind.lower()}_param":
            _put(layer, name, value)
        elif name in _TRANSFORMS:
            _put(layer.transform_param, name, value)
        elif field.name in _V0_OPTIONS.get(kind, "").split():
            _put(getattr(layer, f"{kind.lower()}_param"), name, value)
        elif kind in V1_TYPES:
            warnings.warn(
                f"layer {old.name!r}: a {old.type} layer has no {field.name}; ignored", stacklevel=2
            )


def _move_transformations(net: Any) -> None:
    """Data layers once held their own scale, mean_file, crop_size and mirror."""
    kinds = {getattr(V1LayerParameter, kind): kind.lower() for kind in ("DATA", "IMAGE_DATA", "WINDOW_DATA")}
    layers = [(old, getattr(old, f"{kinds[old.type]}_param")) for old in net.layers if old.type in kinds]
    if any(options.HasField(name) for _, options in layers for name in _TRANSFORMS):
        for layer, options in layers:
            options.SetInParent()
            layer.transform_param.SetInParent()
            for name in filter(options.HasField, _TRANSFORMS):
                _put(layer.transform_param, name, getattr(options, name))
                options.ClearField(name)


def _upgrade_v1_layer(old: Any, new: Any) -> None:
    if old.type == old.NONE and old.layer.type:  # A fork's type, for which only V0's string has room.
        new.type = old.layer.type
    elif old.HasField("type"):
        new.type = V1_TYPES[V1LayerParameter.LayerType.Name(old.type)]
    for field, value in old.ListFields():
        if field.name in V1_PARAM_LISTS:
            for i, item in enumerate(value):
                setattr(
                    new.param[i] if i < len(new.param) else new.param.add(), V1_PARAM_LISTS[field.name], item
                )
        elif field.name != "type" and field.name in LayerParameter.DESCRIPTOR.fields_by_name:
            _put(new, field.name, value)


def _input_layer(net: Any) -> Any:
    """The layer that replaces the net's own input fields. Old models' sizeless inputs get none."""
    inputs, dims = len(net.input), list(net.input_dim)
    shapes = [shape.dim for shape in net.input_shape] or [dims[i : i + 4] for i in range(0, len(dims), 4)]
    if not (inputs and shapes):
        return None
    if net.input_shape and len(shapes) < inputs:
        raise ValueError(f"the net has {inputs} inputs but only {len(shapes)} input_shape")
    if not net.input_shape and len(dims) < 4 * inputs:
        raise ValueError(f"each input needs four input_dim: {4 * inputs} in all, but there are {len(dims)}")
    sizes = [{"dim": shape} for shape in shapes[:inputs]]
    return LayerParameter(name="input", type="Input", top=net.input, input_param={"shape": sizes})


def net_format(net: Any) -> str:
    """The layer format of a NetParameter that is not yet upgraded: "V0", "V1" or the current "V2"."""
    require_message(net, "NetParameter")
    if any(layer.HasField("layer") and not layer.HasField("name") for layer in net.layers):
        return "V0"
    return "V1" if net.layers else "V2"


def upgrade_net(net: Any) -> Any:
    """Bring a NetParameter up to date, in place, and return it."""
    version = net_format(net)
    if net.layers and net.layer:
        raise ValueError("the net mixes the old 'layers' with the current 'layer'; use only 'layer'")
    first = _input_layer(net)
    if version == "V0":
        draft = copy.deepcopy(net)  # So that a refusal halfway changes nothing.
        _fold_padding_layers(draft)
        for layer in draft.layers:
            _upgrade_v0_layer(layer)
        net.CopyFrom(draft)
    _move_transformations(net)
    for layer in net.layers:
        _upgrade_v1_layer(layer, net.layer.add())
    net.ClearField("layers")
    if first:
        net.layer.insert(0, first)
    for name in ("input", "input_shape", "input_dim") if net.input else ():
        net.ClearField(name)
    for layer in net.layer:
        if layer.type == "BatchNorm" and len(layer.param) == 3:
            for spec in layer.param:  # Its statistics are not the solver's to train.
                spec.lr_mult = spec.decay_mult = 0
    return net


def upgrade_solver(solver: Any) -> Any:
    """Turn a SolverParameter's old ``solver_type`` into ``type``, in place, and return it."""
    require_message(solver, "SolverParameter")
    if solver.HasField("solver_type"):
        if solver.HasField("type"):
            raise ValueError("the solver sets both the old 'solver_type' and 'type'; keep only 'type'")
        old = SolverParameter.SolverType.Name(solver.solver_type)
        solver.type = next(name for name in SOLVER_TYPES if name.upper() == old)
        solver.ClearField("solver_type")
    return solver
