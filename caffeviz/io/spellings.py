"""What is meant when a prototxt mixes the spellings of Caffe's old and current formats."""

from typing import Any

from caffeviz import proto
from caffeviz.io.upgrade import SOLVER_TYPES, V0_RENAMED, V1_PARAM_LISTS, V1_TYPES, current_type
from caffeviz.proto import V0LayerParameter, V1LayerParameter

_OLDEST = V0LayerParameter.DESCRIPTOR.fields_by_name
_MULTIPLIERS = {"lr_mult": "blobs_lr", "decay_mult": "weight_decay"}
_ONLY_CURRENT = "'layers' is the old format; rename every 'layers' to 'layer' and use the current spellings"


def explain_mixture(owner: Any, name: str, value: str) -> str | None:
    """What is wrong with ``name: value`` in the message that ``owner`` describes, if it is another format's spelling.

    ``value`` is as written, with its quotes; that of a block is its opening bracket.
    """
    if owner.name == "LayerParameter":
        return _in_current_layer(name, value) or _outside_its_block(owner, name)
    if owner.name == "V1LayerParameter":
        return _in_old_layer(name, value) or _outside_its_block(owner, name)
    if owner.name == "V0LayerParameter":
        return _in_oldest_layer(name, value)
    if owner.name == "ParamSpec" and name in V1_PARAM_LISTS:
        return (
            f"{name} is the spelling of the old 'layers' blocks; in param {{ }}, write {V1_PARAM_LISTS[name]}"
        )
    if owner.name == "SolverParameter" and name in ("type", "solver_type"):
        meant = {kind.upper(): kind for kind in SOLVER_TYPES}.get(value.strip("\"'").upper())
        is_right = _is_quoted(value) if name == "type" else value.isupper() and not _is_quoted(value)
        if meant and not is_right:
            return f'{name}: {value} mixes the old and current spellings; write type: "{meant}"'
    if name not in owner.fields_by_name and name in V0_RENAMED and V0_RENAMED[name] in owner.fields_by_name:
        return f"{name} is the oldest format's spelling; write {V0_RENAMED[name]}"
    return None


def _in_current_layer(name: str, value: str) -> str | None:
    old = f"this {name} has the spelling of the old 'layers' blocks; in a 'layer' block, write"
    if name == "type" and value.isidentifier():
        meant = current_type(value) or value
        if value in V1_TYPES:
            return f'{old} type: "{meant}"'
        return f"the type of a 'layer' block is a string; write type: \"{meant}\""
    if name == "type" and value.isdecimal() and int(value[:9]) in V1LayerParameter.LayerType.values():
        return f'{old} type: "{V1_TYPES[V1LayerParameter.LayerType.Name(int(value[:9]))]}"'
    if name in V1_PARAM_LISTS and value not in ("{", "<") and (name, value) != ("param", "["):
        block = f"param {{ {V1_PARAM_LISTS[name]}: {'...' if value == '[' else value} }}"
        return f"{old} {block}, with one param block for each blob"
    if name == "layer":
        return "a 'layer' inside another is the oldest format, whose outer block is called 'layers'"
    if name in _MULTIPLIERS:
        return f"{name} goes inside param {{ }}, with one param block for each blob"
    return None


def _in_old_layer(name: str, value: str) -> str | None:
    is_current = current_type(value) or hasattr(proto, f"{value}Parameter")
    if name == "type" and (_is_quoted(value) or (is_current and not value.isupper())):
        meant = current_type(value.strip("\"'"))
        old = [f" Or write type: {kind}" for kind, current in V1_TYPES.items() if current == meant]
        return f"type: {value} is the spelling of a 'layer' block. {_ONLY_CURRENT}.{''.join(old)}"
    if name == "param" and value in ("{", "<"):
        return (
            f"param {{ }} is the spelling of a 'layer' block. {_ONLY_CURRENT}. "
            "Or write blobs_lr for lr_mult, and weight_decay for decay_mult"
        )
    if name in ("phase", "propagate_down"):
        return f"only a 'layer' block has {name}. {_ONLY_CURRENT}"
    if name in _MULTIPLIERS:
        return f"{name} is the spelling of a 'layer' block; in a 'layers' block, write {_MULTIPLIERS[name]}"
    return None


def _in_oldest_layer(name: str, value: str) -> str | None:
    oldest = "a 'layer' inside 'layers' is the oldest format"
    if name == "type" and not _is_quoted(value):
        return f'{oldest}, whose types are strings such as "conv", "pool" and "relu"'
    if meant := ({new: old for old, new in V0_RENAMED.items()} | _MULTIPLIERS).get(name):
        return f"{oldest}, which has {meant} for {name}"
    if name not in _OLDEST and name in V1LayerParameter.DESCRIPTOR.fields_by_name:
        return f"{oldest}, which has no {name}: its options stand in it directly, and its blobs in 'layers'"
    return None


def _outside_its_block(layer: Any, name: str) -> str | None:
    """For an option that stands in the layer itself, as in the oldest format."""
    if name in layer.fields_by_name or name not in _OLDEST:
        return None
    meant = V0_RENAMED.get(name, name)
    for block in layer.fields:
        if block.name.endswith("_param") and meant in block.message_type.fields_by_name:
            return (
                f"only the oldest format has {name} in the layer itself; "
                f"write {meant} inside the layer's options, such as {block.name} {{ }}"
            )
    return None


def _is_quoted(value: str) -> bool:
    return value.startswith(('"', "'"))
