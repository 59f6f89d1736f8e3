"""From connected layers to one graph, in which the blobs keep their names."""

from collections.abc import Mapping, Sequence

from caffeviz.net.node import Node, blaming
from caffeviz.onnx.graph import Dims, Graph, Value
from caffeviz.onnx.layers import TRANSLATIONS


def _is_inserted(node: Node) -> bool:
    """Whether it is a Split that the net put in, which the prototxt knows nothing of."""
    return node.layer.type == "Split" and node.layer.name.endswith("_split")


class Translation:
    """``tops`` has each node's tops as Values, and ``latest`` the last Value of each blob.

    A blob that is changed in place has several Values, and the last has its name; but an input keeps its own.
    """

    def __init__(self, nodes: Sequence[Node], inputs: Mapping[str, Dims], outputs: Sequence[str]) -> None:
        self.nodes, self.inputs, self.outputs = nodes, inputs, outputs
        self._last_writers = {blob.name: node for node in nodes for blob in node.top}
        self.graph = Graph(self._last_writers)
        self.latest = {name: Value(self.graph, name) for name in inputs}
        self.tops: dict[Node, list[Value]] = {}
        self._owners: dict[str, Node] = {}
        for node in nodes:
            with blaming(node.layer.param):
                self.tops[node] = self._translate(node)
            for blob, value in zip(node.top, self.tops[node], strict=True):
                self.latest[blob.name], value.shape = value, blob.shape

    def _translate(self, node: Node) -> list[Value]:
        layer, g = node.layer, self.graph
        if layer.type == "Input":
            return [self.latest[blob.name] for blob in node.top]
        bottoms = [self.latest[blob.name] for blob in node.bottom]
        if _is_inserted(node) and set(layer.param.top).isdisjoint(self.outputs):
            return bottoms * len(node.top)
        g.prefix, first = layer.name, len(g.steps)
        tops = TRANSLATIONS[layer.type](g, layer, *bottoms)
        # A top that is its bottom unchanged needs a node of its own to bear its name.
        tops = [
            g.Identity(top) if top in bottoms else top
            for top in ([tops] if isinstance(tops, Value) else tops)
        ]
        self._owners.update((step.name, node) for step in g.steps[first:])
        return [self._named(top, blob.name, node) for top, blob in zip(tops, node.top, strict=True)]

    def _named(self, top: Value, name: str, node: Node) -> Value:
        if self._last_writers[name] is not node:
            return top
        if name in self.outputs and node.layer.name and self.graph.claim(node.layer.name):
            top.name = node.layer.name  # In OpenCV 4, forward takes the name of the layer and not of its top.
            top = self.graph.Identity(top)
        if name not in self.inputs:
            top.name = name
        return top

    def node_named_in(self, message: str) -> Node | None:
        """The layer whose ONNX node an error's message names."""
        named = [name for name in self._owners if name in message]
        return self._owners[max(named, key=len)] if named else None
