"""Net: a prototxt's layers, run on Blobs, with pycaffe's interface."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from caffeviz import io
from caffeviz.blob import Blob
from caffeviz.io import hdf5
from caffeviz.io.protos import StrPath, possible_ceil_modes
from caffeviz.net.arguments import fitted, require_gradients
from caffeviz.net.build import connect, create_layers
from caffeviz.net.caffemodel import write_caffemodel
from caffeviz.net.context import Context
from caffeviz.net.graph import filter_net, insert_splits
from caffeviz.net.layer import Layer
from caffeviz.net.layers.feeds import MemoryData
from caffeviz.net.layers.pooling import Pooling
from caffeviz.net.log import debug_backward, debug_forward, debug_params, is_logging
from caffeviz.net.node import Node, blaming, plan_backward, run_backward, run_forward
from caffeviz.net.outline import LayerOutline, outline_layer
from caffeviz.net.paths import absolute, folder_of
from caffeviz.net.side import current_side
from caffeviz.net.weights import few, load_weights, match_blobs, match_layers, share_named_params
from caffeviz.proto import NetParameter
from caffeviz.reporting.instrument import assign_role
from caffeviz.trace import scope

if TYPE_CHECKING:
    from caffeviz.onnx import Export


class Net:
    """A network built from a prototxt or a NetParameter. It runs on the side that the mode selects.

    ``images_per_gemm`` is how many images a convolution puts into one gemm: 1 gives Caffe's own sequence
    of calls, and None lets each layer choose the fastest. ``folder`` is the second place in which relative
    paths are looked for; it defaults to the prototxt's.
    """

    def __init__(
        self,
        prototxt: StrPath | NetParameter,
        phase: int | str | None = None,
        weights: StrPath | NetParameter | None = None,
        *,
        stages: Iterable[str] = (),
        level: int | None = None,
        images_per_gemm: int | None = None,
        dtype: DTypeLike = np.float32,
        folder: StrPath | None = None,
    ) -> None:
        if isinstance(weights, int):  # pycaffe's other order: Net(prototxt, weights, phase).
            phase, weights = weights, phase
        if images_per_gemm is not None and (not isinstance(images_per_gemm, Integral) or images_per_gemm < 1):
            raise ValueError(f"images_per_gemm must be a positive integer or None, not {images_per_gemm!r}")
        if np.dtype(dtype) not in (np.float32, np.float64):
            raise TypeError(f"a net computes in float32 or float64, not {np.dtype(dtype)}")
        context = Context(
            dtype, images_per_gemm and int(images_per_gemm), absolute(folder) if folder else None
        )
        doubts = list(possible_ceil_modes(prototxt))  # Only a message can have come from a caffemodel.
        if not isinstance(prototxt, NetParameter):
            context.folder = context.folder or folder_of(prototxt)
            prototxt = io.read_net_params_from_text_file(prototxt)
        param = insert_splits(filter_net(prototxt, phase, stages, level))
        self.name: str = param.name
        self.phase: int = param.state.phase
        self.debug_info: bool = param.debug_info  # Log each blob's mean magnitude in each pass.
        if not param.layer:
            raise ValueError(f"the net has no layers in phase {('TRAIN', 'TEST')[self.phase]}")

        self.layers = create_layers(param, context)
        for layer in self.layers:
            if isinstance(layer, Pooling):
                layer.rounding_doubt = next((each.doubt for each in doubts if each.layer == layer.name), "")
        self._nodes, self.blobs, self.outputs = connect(self.layers, context)
        self.layer_dict: dict[str, Layer] = {}
        for layer in self.layers:
            self.layer_dict.setdefault(layer.name, layer)
        self.params = {layer.name: layer.blobs for layer in self.layers if layer.blobs}
        self.inputs: list[str] = [top for layer in param.layer if layer.type == "Input" for top in layer.top]
        self.bottom_names = {name: list(layer.param.bottom) for name, layer in self.layer_dict.items()}
        self.top_names = {name: list(layer.param.top) for name, layer in self.layer_dict.items()}
        self.blob_loss_weights = dict.fromkeys(self.blobs, 0.0)
        self.blob_loss_weights.update((b.name, weight) for node in self._nodes for b, weight in node.losses)
        self.loss = 0.0  # The weighted sum of the losses in the last forward pass.
        plan_backward(self._nodes, param.force_backward)

        for layer in self.layers:
            with blaming(layer.param), scope(layer.name, "setup"):
                _first_values(layer)
        self.learnable = share_named_params(self._nodes)
        assign_role(self.blobs.values(), "activation")
        assign_role([blob for layer in self.layers for blob in layer.blobs], "parameter")
        self.reshape()
        if weights is not None:
            self.copy_from(weights)

    def forward(
        self, blobs: Iterable[str] = (), start: str | None = None, end: str | None = None, **inputs: ArrayLike
    ) -> dict[str, np.ndarray]:
        """Set the inputs, run the layers from ``start`` to ``end``, and return the outputs and ``blobs``.

        The arrays are copies, so the next pass does not overwrite them.
        """
        nodes = self._span(start, end)
        names = self._known([*(self.outputs if end is None else self.top_names[end]), *_as_names(blobs)])
        if inputs and start is None and set(inputs) != set(self.inputs):
            raise ValueError(f"forward got {sorted(inputs)}, but the net's inputs are {self.inputs}")
        for blob, values in self._checked(inputs):
            blob.data = values
        self._run_forward(nodes)
        return {name: self._data_of(self.blobs[name]) for name in names}

    def backward(
        self, diffs: Iterable[str] = (), start: str | None = None, end: str | None = None, **tops: ArrayLike
    ) -> dict[str, np.ndarray]:
        """Set the given blobs' diffs, run from ``start`` down to ``end``, and return copies of the diffs of
        the inputs and of ``diffs``. Parameter gradients add up until ``clear_param_diffs``."""
        nodes = self._span(end, start)
        wanted = self._known(_as_names(diffs))
        names = [*(self.inputs if end is None else self.bottom_names[end]), *wanted]
        if start is None and not set(tops) <= set(self.outputs):
            raise ValueError(f"backward got {sorted(tops)}, but the net's outputs are {self.outputs}")
        given = self._checked(tops)
        waiting = [blob for blob, values in given if values.any()]
        require_gradients(self._nodes, nodes, waiting, [self.blobs[n] for n in wanted])
        for blob, values in given:
            blob.diff = values
        self._run_backward(nodes)
        return {name: self._diff_of(self.blobs[name]) for name in names}

    def forward_loss(self) -> float:
        """A forward pass that fetches nothing but the loss, which it returns."""
        self._run_forward(self._nodes)
        return self.loss

    def forward_backward(self) -> float:
        """One pass each way that fetches nothing but the loss, which it returns."""
        self._run_forward(self._nodes)
        self._run_backward(self._nodes)
        if self.debug_info and is_logging():
            debug_params(blob for blob, _ in self.learnable)
        return self.loss

    def set_input_arrays(self, data: ArrayLike, labels: ArrayLike) -> None:
        """Give the first MemoryData layer the examples that it is to go through."""
        layer = next((layer for layer in self.layers if isinstance(layer, MemoryData)), None)
        if layer is None:
            raise ValueError("set_input_arrays needs a net with a MemoryData layer")
        layer.reset(data, labels)

    def name_forward_pass(self, name: str) -> None:
        """Choose what a trace calls this net's forward pass. A solver's test nets have "test"."""
        for node in self._nodes:
            node.pass_name = name

    def reshape(self) -> None:
        """Carry a change of the inputs' shapes through the net now. ``forward`` does so by itself."""
        for node in self._nodes:
            node.reshape()

    def clear_param_diffs(self) -> None:
        side = current_side()
        for blob, _ in self.learnable:
            side.set(blob.count(), 0.0, side.mutable_diff(blob))

    def copy_from(self, weights: StrPath | NetParameter) -> None:
        """Load the parameters of each layer whose name a caffemodel has. A failure changes nothing."""
        load_weights([self.layers], weights)

    def share_with(self, other: "Net") -> None:
        """Use the memory of ``other``'s parameters in the layers of the same name."""
        for blob, source in match_layers(self.layers, other.layers, "the other net"):
            if blob.data_memory is not source.data_memory:
                blob.share_data(source)

    def to_proto(self, write_diff: bool = False) -> NetParameter:
        """The layers with their parameters, as a caffemodel holds them."""
        model = NetParameter(name=self.name)
        for layer in self.layers:
            model.layer.append(layer.param)
            model.layer[-1].blobs.extend(blob.to_proto(write_diff) for blob in layer.blobs)
        return model

    def save(self, path: StrPath, write_diff: bool = False) -> None:
        """Write a caffemodel. It names the files that the layers read, but not their folders."""
        write_caffemodel(self.name, self.layers, absolute(path), write_diff)

    def save_hdf5(self, path: StrPath, write_diff: bool = False) -> None:
        """Write the weights in Caffe's HDF5 format."""
        hdf5.write_weights(self.to_proto(write_diff), absolute(path))

    def export_onnx(self, path: StrPath) -> "Export":
        """Write a deploy net as ONNX, once onnxruntime is seen to compute the same. Gives what was checked."""
        from caffeviz.onnx import export

        return export(self, absolute(path))

    def outline(self) -> list[LayerOutline]:
        """The layers in order, with their present shapes."""
        return [
            outline_layer(node.layer.param, (b.shape for b in node.top), (b.shape for b in node.layer.blobs))
            for node in self._nodes
        ]

    def __repr__(self) -> str:
        count = sum(blob.count() for blob, _ in self.learnable)
        phase = ("TRAIN", "TEST")[self.phase]
        return f"<Net {self.name!r}, {phase}: {len(self.layers)} layers, {count:,} parameters>"

    def _run_forward(self, nodes: list[Node]) -> None:
        self.loss = run_forward(nodes, debug_forward if self.debug_info and is_logging() else None)

    def _run_backward(self, nodes: list[Node]) -> None:
        run_backward(nodes, debug_backward if self.debug_info and is_logging() else None)

    def _data_of(self, blob: Blob) -> np.ndarray:
        return blob.cpu_data().copy()

    def _diff_of(self, blob: Blob) -> np.ndarray:
        return blob.cpu_diff().copy()

    def _span(self, first: str | None, last: str | None) -> list[Node]:
        def index(name: str) -> int:
            if name not in self.layer_dict:
                raise KeyError(f"the net has no layer {name!r}; it has {few(list(self.layer_dict))}")
            return self.layers.index(self.layer_dict[name])

        nodes = self._nodes[0 if first is None else index(first) : None if last is None else index(last) + 1]
        if not nodes:
            raise ValueError(f"start and end are the wrong way round: {last!r} lies below {first!r}")
        return nodes

    def _known(self, names: Iterable[str]) -> list[str]:
        names = list(names)
        for name in names:
            if name not in self.blobs:
                raise KeyError(f"the net has no blob {name!r}; it has {few(list(self.blobs))}")
        return names

    def _checked(self, arrays: Mapping[str, ArrayLike]) -> list[tuple[Blob, np.ndarray]]:
        """Each array with its blob, in the blob's shape."""
        blobs = {name: self.blobs[name] for name in self._known(arrays)}
        return [(blob, fitted(arrays[name], name, blob.shape)) for name, blob in blobs.items()]


def _as_names(names: Iterable[str] | None) -> Iterable[str]:
    if isinstance(names, np.ndarray) and names.dtype.kind != "U":
        raise TypeError(
            "an array goes in by its blob's name, as in forward(data=images) or backward(prob=diff)"
        )
    return [names] if isinstance(names, str) else () if names is None else names


def _first_values(layer: Layer) -> None:
    """Take the blobs that the layer's own message carries, or else run its fillers."""
    if not layer.param.blobs:
        layer.fill_params()
        return
    for blob, proto in match_blobs(layer.blobs, layer.param.blobs, "the net's own definition"):
        blob.from_proto(proto, reshape=False)
    layer.param.ClearField("blobs")
