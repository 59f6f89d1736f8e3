"""Writing a net as an ONNX model, once onnxruntime is seen to compute the same."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain

from onnx import checker

from caffeviz.device import get_mode, host_values, set_mode_cpu, set_mode_gpu
from caffeviz.io.protos import StrPath
from caffeviz.net.build import connect
from caffeviz.net.context import Context
from caffeviz.net.layer import create_layer
from caffeviz.net.layers.pooling import Pooling
from caffeviz.net.net import Net
from caffeviz.net.node import Node
from caffeviz.onnx.check import check
from caffeviz.onnx.deploy import require_deploy_net
from caffeviz.onnx.graph import Dims
from caffeviz.onnx.sizes import FreeSizes, Shapes
from caffeviz.onnx.translation import Translation
from caffeviz.proto.wire import MAX_MESSAGE_BYTES
from caffeviz.syncedmem import SyncedHead
from caffeviz.trace import paused
from caffeviz.util import atomic
from caffeviz.util.text import format_bytes, shape_text

# These layers hold nearly all of a net's weights, and only read them. So the check needs no copy of those.
_LARGE = "Convolution", "Deconvolution", "InnerProduct", "Embed"
_ON_HOST = SyncedHead.HEAD_AT_CPU, SyncedHead.SYNCED


@dataclass(frozen=True)
class Export:
    """What was written, and how it was checked. In a shape, a string or None is a free size."""

    inputs: dict[str, Dims]
    outputs: dict[str, Dims]
    checked_shapes: list[Shapes]
    difference: float  # The largest in any blob, as a share of that blob's largest magnitude.
    blob: str  # Where that was.

    def __str__(self) -> str:
        lines = [
            f"{kind} {name}: {' × '.join('?' if n is None else str(n) for n in dims) or 'one value'}"
            for kind, shapes in (("input", self.inputs), ("output", self.outputs))
            for name, dims in shapes.items()
        ]
        trials = " and at ".join(", ".join(map(shape_text, each.values())) for each in self.checked_shapes)
        lines.append(f"onnxruntime agrees on every blob, at {trials}")
        lines.append(f"largest difference: {self.difference:.1e} of the largest value, in {self.blob}")
        if len(self.outputs) > 1:
            lines.append(f"OpenCV's forward() gives {next(iter(self.outputs))}; ask for the others by name")
        return "\n".join(lines)


def export(net: Net, path: StrPath) -> Export:
    """Check and write the net. It is left as it was, and so is the file after any error."""
    atomic.check_writable(path)
    require_deploy_net([layer.param for layer in net.layers])
    shapes = {name: net.blobs[name].shape for name in net.inputs}
    for name, shape in shapes.items():
        if 0 in shape:
            raise ValueError(f"the input {name!r} has the shape {shape}; give it the size of a real input")
    nbytes = 4 * sum(blob.count() for layer in net.layers for blob in layer.blobs)
    if nbytes > 0.99 * MAX_MESSAGE_BYTES:
        raise ValueError(f"the weights take {format_bytes(nbytes)}, and one ONNX file holds at most 2 GiB")
    results = _results(net)

    with _unseen_on_the_host():
        content, summary = _checked_model(net, shapes, results)
    atomic.write_bytes(path, content)
    return summary


def _checked_model(net: Net, shapes: Shapes, results: list[str]) -> tuple[bytes, Export]:
    # The search gets a copy of its own, as blobs keep the room that they once needed.
    sizes = FreeSizes(_copy_of(net), shapes)
    nodes = _copy_of(net)
    for node, layer in zip(nodes, net.layers, strict=True):
        if isinstance(layer, Pooling) and isinstance(node.layer, Pooling):
            node.layer.rounding_doubt = layer.rounding_doubt
        for blob, source in zip(node.layer.blobs, layer.blobs, strict=True):
            if layer.type in _LARGE and source.dtype == blob.dtype and source.data_memory.head in _ON_HOST:
                blob.share_data(source)
            elif (values := source.peek()) is not None:
                blob.data = host_values(values)
    translation = Translation(nodes, sizes.inputs, results)
    difference = check(translation, sizes)
    outputs: dict[str, Dims] = {translation.latest[name].name: sizes.dims[name] for name in results}
    content = translation.graph.model(net.name, sizes.inputs, outputs).SerializeToString()
    checker.check_model(content)
    trials = [sizes.first] if sizes.second == sizes.first else [sizes.first, sizes.second]
    return content, Export(sizes.inputs, outputs, trials, *difference)


def _results(net: Net) -> list[str]:
    """The outputs, with the last layer's first: forward() gave the last in OpenCV 4, and gives the first in 5."""
    computing = [layer for layer in net.layers if layer.type != "Input"]
    silenced = [name for layer in computing if layer.type == "Silence" for name in layer.param.bottom]
    for wanted in net.outputs, silenced:  # Some nets end by silencing their result, and OpenCV 4 gave it.
        tops = [[top for top in layer.param.top if top in wanted] for layer in computing]
        if tops := [names for names in tops if names]:
            return list(dict.fromkeys(chain(tops[-1], *tops)))
    raise ValueError("the net has no output")


@contextmanager
def _unseen_on_the_host() -> Iterator[None]:
    restore_mode = set_mode_gpu if get_mode() == "gpu" else set_mode_cpu
    set_mode_cpu()
    try:
        with paused():
            yield
    finally:
        restore_mode()


def _copy_of(net: Net) -> list[Node]:
    """The net's layers once more, in float32 and without weights, to reshape and run."""
    context = Context()
    layers = [create_layer(copy.deepcopy(layer.param), context) for layer in net.layers]
    for layer in layers:
        layer.needs_backward = False
        if layer.type == "Input":  # The user may have reshaped it.
            shapes = [{"dim": net.blobs[name].shape} for name in layer.param.top]
            layer.param.input_param.CopyFrom(type(layer.param.input_param)(shape=shapes))
    return connect(layers, context)[0]
