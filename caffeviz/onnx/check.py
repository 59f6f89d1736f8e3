"""Comparing onnxruntime's results with ours.

After each comparison our blob takes onnxruntime's values. So a difference shows at the layer that makes it, and
both sides choose among the very same numbers, where rounding could otherwise tip a tie between boxes or classes.
"""

import os
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np

from caffeviz.blob import Blob
from caffeviz.net.layers.feeds import Input
from caffeviz.net.node import Node, blaming, run_forward
from caffeviz.onnx.sizes import FreeSizes, Shapes, reshape
from caffeviz.onnx.translation import Translation
from caffeviz.proto import LayerParameter

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It reports to its maker unless this is set before it loads.
import onnxruntime

onnxruntime.disable_telemetry_events()

TOLERANCE = 1e-4
_MANY_WEIGHTS = 2**16

Arrays = dict[str, np.ndarray]
Draw = Callable[[np.random.Generator, tuple[int, ...]], np.ndarray]

# The first kind of input that keeps every blob finite is used. Log needs positive values, and Embed small ones.
_DRAWS: list[Draw] = [
    lambda rng, shape: rng.normal(0, 50, shape).round(),  # As pixels less their mean, with ties and zeros.
    lambda rng, shape: rng.normal(0, 1, shape),
    lambda rng, shape: rng.uniform(0.1, 2, shape),
    lambda rng, shape: rng.uniform(0.1, 1, shape),
]
# A runtime merges runs of these layers, and rounding passes through them without growing much.
_MERGED = {"Convolution", "Deconvolution", "InnerProduct", "BatchNorm", "Scale", "Bias", "Eltwise", "ReLU"}
_MERGED |= {"PReLU", "Dropout", "Split", "Concat", "Permute", "Flatten", "Reshape"}


class Difference(NamedTuple):
    """The largest difference in a blob, as a share of the blob's largest magnitude."""

    size: float
    blob: str


def check(translation: Translation, sizes: FreeSizes) -> Difference:
    """The largest difference in any blob. One past the tolerance raises ValueError, which names its layer."""
    nodes, rng = translation.nodes, np.random.default_rng(0)
    every = {value.name for tops in translation.tops.values() for value in tops}
    found = [
        _compare_on_noise(translation, sizes.first, _DRAWS[1:], rng, every),
        _compare_on_noise(translation, sizes.second, _DRAWS, rng, every),
        # Fetching every blob keeps the runtime from merging layers, as it will for the user.
        _compare_on_noise(translation, sizes.first, _DRAWS[1:], rng, _unmerged(translation)),
    ]
    found += [_check_detector(node, rng) for node in nodes if node.layer.type == "DetectionOutput"]
    return max(found)


def _unmerged(translation: Translation) -> set[str]:
    """The names of the outputs, and of the values that the layers outside ``_MERGED`` read."""
    names = {translation.latest[name].name for name in translation.outputs}
    latest: dict[Blob, str] = {}
    for node, tops in translation.tops.items():
        if node.layer.type not in _MERGED:
            names.update(latest[blob] for blob in node.bottom)
        latest.update(zip(node.top, (value.name for value in tops), strict=True))
    return names


def _check_detector(node: Node, rng: np.random.Generator) -> Difference:
    """A detector may find nothing in noise, so its last layer is also given boxes and scores of its own."""
    bottom = [Blob(blob.shape, name=f"{node.top[0].name}/{i}") for i, blob in enumerate(node.bottom[:3])]
    offsets, scores, priors = bottom
    inputs = {
        offsets.name: rng.normal(0, 0.5, offsets.shape),
        scores.name: rng.uniform(0, 1, scores.shape),
        priors.name: node.bottom[2].cpu_data(),
    }
    feed = Input(LayerParameter(type="Input"))
    detector = type(node.layer)(node.layer.param, node.layer.context)
    nodes = [Node(feed, [], bottom), Node(detector, bottom, node.top)]
    shapes = {name: values.shape for name, values in inputs.items()}
    reshape(nodes, shapes)
    return _compare(Translation(nodes, shapes, []), inputs, {node.top[0].name})


def _run(nodes: Sequence[Node], inputs: Arrays, after_each: Callable[[Node], None]) -> None:
    reshape(nodes, {name: values.shape for name, values in inputs.items()})
    for node in nodes:
        for blob in node.top if node.layer.type == "Input" else ():
            blob.data = inputs[blob.name]
        if node.layer.type == "DummyData":  # A later layer may have worked in place on its tops.
            node.layer.fill_params()
    run_forward(nodes, after_each)


def _require_finite(node: Node) -> None:
    with blaming(node.layer.param):
        if not all(np.isfinite(blob.cpu_data()).all() for blob in node.top):
            raise ValueError("it gives NaN or infinity")


def _compare_on_noise(
    translation: Translation, shapes: Shapes, draws: list[Draw], rng: np.random.Generator, names: set[str]
) -> Difference:
    """Compare on the first kind of input that the net itself can take."""
    for draw in draws:
        inputs = {name: np.asarray(draw(rng, shape), np.float32) for name, shape in shapes.items()}
        try:
            return _compare(translation, inputs, names)
        except ValueError:
            if not (problem := _why_unfit(translation.nodes, inputs)):
                raise
    raise ValueError(f"{problem}, on each of the inputs that were tried, so the export cannot be checked")


def _why_unfit(nodes: Sequence[Node], inputs: Arrays) -> str:
    try:
        _run(nodes, inputs, _require_finite)
    except ValueError as error:
        return str(error)
    return ""


def _in_onnxruntime(translation: Translation, inputs: Arrays, names: Sequence[str]) -> Arrays:
    # Large weights are lent to the runtime. By way of the model's bytes, they would be copied three times.
    graph = translation.graph
    large = {value.name: array for value, array in graph.constants.items() if array.size > _MANY_WEIGHTS}
    model = graph.model("", translation.inputs, dict.fromkeys(names), lent=large)
    lent = {
        tensor.name: onnxruntime.OrtValue.ortvalue_from_numpy(large[tensor.name])
        for tensor in model.graph.initializer
        if tensor.name in large
    }
    options = onnxruntime.SessionOptions()
    if lent:
        options.add_external_initializers(list(lent), list(lent.values()))
    options.log_severity_level = 4  # Errors are raised, so they need not be logged too.
    options.enable_cpu_mem_arena = False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    feeds = {name: np.asarray(values, np.float32) for name, values in inputs.items()}
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        return dict(zip(names, session.run(names, feeds), strict=True))
    except Exception as error:  # Its errors have no base class of their own.
        node = translation.node_named_in(str(error))
        with blaming(node.layer.param) if node else nullcontext():
            raise ValueError(f"onnxruntime cannot run the translation: {error}") from None


def _compare(translation: Translation, inputs: Arrays, names: set[str]) -> Difference:
    """Run both sides, and compare the values of those names."""
    for blob in (blob for node in translation.nodes for blob in node.top):
        blob.share_data(Blob(blob.shape))  # The last run's values make room.
    theirs = _in_onnxruntime(translation, inputs, sorted(names - set(inputs)))
    found = []

    def compare_tops(node: Node) -> None:
        _require_finite(node)
        for blob, value in zip(node.top, translation.tops[node], strict=True):
            if (values := theirs.pop(value.name, None)) is not None:
                with blaming(node.layer.param):
                    found.append(_difference(node, blob, values))
                blob.data = values

    _run(translation.nodes, inputs, compare_tops)
    return max(found)


def _largest(values: np.ndarray) -> float:
    return float(abs(values).max(initial=0))


def _difference(node: Node, blob: Blob, theirs: np.ndarray) -> Difference:
    if theirs.shape != blob.shape:
        raise ValueError(f"{blob.name!r} has shape {blob.shape} here, but {theirs.shape} in onnxruntime")
    ours = np.asarray(blob.cpu_data())
    # A result near 0 carries the rounding of the larger numbers that it came from.
    floor = np.clip(max((_largest(source.cpu_data()) for source in node.bottom), default=0), 0.01, 1)
    gap, scale = _largest(ours - theirs), max(_largest(ours), float(floor))
    if not gap <= TOLERANCE * scale:
        raise ValueError(
            f"onnxruntime's {blob.name!r} differs from ours by up to {gap:.3g}, where the largest value is "
            f"{_largest(ours):.3g} and the shape is {blob.shape}"
        )
    return Difference(gap / scale, blob.name)
