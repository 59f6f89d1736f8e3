"""A net's parameters: sharing them between layers and nets, and loading them from a caffemodel."""

import copy
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from caffeviz import io
from caffeviz.blob import Blob
from caffeviz.io import hdf5
from caffeviz.io.protos import StrPath
from caffeviz.net.layer import Layer
from caffeviz.net.node import Node, blaming
from caffeviz.proto import BlobProto, LayerParameter, NetParameter, ParamSpec
from caffeviz.proto.arrays import check_blob_proto, is_legacy


class Learnable(NamedTuple):
    """A blob that the solver updates, and the ParamSpec that holds its multipliers."""

    blob: Blob
    spec: ParamSpec


def share_named_params(nodes: Iterable[Node]) -> list[Learnable]:
    """Give parameters of one name one data and one diff, and list each distinct parameter once."""
    learnable = []
    owners: dict[str, tuple[str, Learnable]] = {}
    for node in nodes:
        for blob, spec in zip(node.layer.blobs, node.specs, strict=True):
            if spec.name in owners:
                with blaming(node.layer.param):
                    _share(blob, spec, *owners[spec.name])
                continue
            learnable.append(Learnable(blob, ParamSpec()))
            learnable[-1].spec.CopyFrom(spec)
            if spec.name:
                owners[spec.name] = node.layer.name, learnable[-1]
    return learnable


def _share(blob: Blob, spec: ParamSpec, layer_name: str, owner: Learnable) -> None:
    problem = f"cannot share param {spec.name!r} with layer {layer_name!r}"
    permissive = spec.share_mode == spec.PERMISSIVE
    if blob.count() != owner.blob.count() or (blob.shape != owner.blob.shape and not permissive):
        raise ValueError(f"{problem}: its shape is {blob.shape} here and {owner.blob.shape} there")
    for field in "lr_mult", "decay_mult":
        if spec.HasField(field):
            here, there = getattr(spec, field), getattr(owner.spec, field)
            if owner.spec.HasField(field) and here != there:
                raise ValueError(f"{problem}: its {field} is {here:g} here and {there:g} there")
            setattr(owner.spec, field, here)
    blob.share_data(owner.blob)
    blob.share_diff(owner.blob)


def load_weights(nets: Sequence[Sequence[Layer]], weights: StrPath | NetParameter) -> list[Blob]:
    """Fill the layers of one or more nets from a caffemodel, which must fit some, and list the blobs filled.

    A failure changes nothing.
    """
    origin = "the weights" if isinstance(weights, NetParameter) else str(weights)
    if not isinstance(weights, NetParameter) and hdf5.is_hdf5(weights):
        stored = hdf5.read_weights(weights)
        pairs = [pair for layers in nets for layer in layers for pair in _match_hdf5(layer, stored, origin)]
        theirs = [name for name, blobs in stored.items() if blobs]
    else:
        if isinstance(weights, NetParameter):
            model = io.upgrade_net(copy.deepcopy(weights)) if weights.layers else weights
        else:
            model = io.read_net_params_from_binary_file(weights)
        pairs = [pair for layers in nets for pair in match_layers(layers, model.layer, origin)]
        theirs = [layer.name for layer in model.layer if layer.blobs]
    if not pairs and (ours := [layer.name for layer in nets[0] if layer.blobs]):
        raise ValueError(f"no layer name matches: the net has {few(ours)}, and {origin} has {few(theirs)}")
    for blob, proto in pairs:
        blob.from_proto(proto, reshape=False)
    return [blob for blob, _ in pairs]


def _match_hdf5(layer: Layer, stored: dict[str, dict[int, BlobProto]], origin: str) -> list[tuple[Blob, Any]]:
    """A named parameter may be missing from a layer, as the file has it with the first layer that shares it."""
    if layer.name not in stored:
        return []
    sources, named = stored[layer.name], {i for i, spec in enumerate(layer.param.param) if spec.name}
    blobs = [blob for i, blob in enumerate(layer.blobs) if i in sources or i not in named]
    with blaming(layer.param):
        return match_blobs(blobs, list(sources.values()), origin)


def few(names: list[str]) -> str:
    return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "") or "none"


def match_layers(
    layers: Iterable[Layer], sources: Iterable[LayerParameter | Layer], origin: str
) -> list[tuple[Blob, Any]]:
    """Pair each parameter with its BlobProto or Blob in the source layer of that name, changing nothing.

    Layers with parameters that have the same name are paired in order. Of surplus sources the last wins.
    """
    named: dict[str, list[Layer]] = {}
    for layer in layers:
        named.setdefault(layer.name, []).append(layer)
    pairs = []
    seen: Counter[str] = Counter()
    for source in sorted(sources, key=lambda layer: not layer.blobs):
        if source.name in named and (source.blobs or not seen[source.name]):
            namesakes = [layer for layer in named[source.name] if layer.blobs] or named[source.name]
            layer = namesakes[min(seen[source.name], len(namesakes) - 1)]
            seen[source.name] += 1
            with blaming(layer.param):
                pairs += match_blobs(layer.blobs, source.blobs, origin)
    return pairs


def match_blobs(
    blobs: Sequence[Blob], sources: Sequence[BlobProto | Blob], origin: str
) -> list[tuple[Blob, Any]]:
    """Pair blobs with their sources, having checked that every one will load."""
    if len(blobs) != len(sources):
        raise ValueError(f"{origin} holds {len(sources)} blobs where {len(blobs)} are needed")
    for blob, source in zip(blobs, sources, strict=True):
        shape = source.shape if isinstance(source, Blob) else check_blob_proto(source)[0]
        legacy = not isinstance(source, Blob) and is_legacy(source)
        if not (blob.shape_equals(source) if legacy else blob.shape == shape):
            raise ValueError(
                f"{blob.name} has shape {blob.shape} but is {shape} in {origin}; "
                "to learn a layer from scratch, rename it"
            )
    return list(zip(blobs, sources, strict=True))
