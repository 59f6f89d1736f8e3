"""Writing an ONNX graph as array code: ``g.Relu(x * 2.0)`` adds a Mul node and a Relu node."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from functools import partial, partialmethod
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

OPSET, IR_VERSION = 13, 7  # Those of 2020, which every runtime reads.
END = 2**31 - 1  # The end of a slice that runs to the end of its axis.
LOWEST = float(np.finfo(np.float32).min)

Dims = Sequence[int | str | None]  # A string names a free size, and None is one that follows from those.


class Value:
    """A tensor of the graph. One that stands for a blob has the ``shape`` that the net gives it now."""

    __array_ufunc__ = None  # So that ``array * value`` comes here too.

    def __init__(self, graph: "Graph", name: str) -> None:
        self.graph, self.name = graph, name
        self.shape: tuple[int, ...] = ()

    def _apply(self, operator: str, other: Any) -> "Value":
        return self.graph.add(operator, self, other)

    __add__ = partialmethod(_apply, "Add")
    __sub__ = partialmethod(_apply, "Sub")
    __mul__ = partialmethod(_apply, "Mul")
    __truediv__ = partialmethod(_apply, "Div")
    __floordiv__ = partialmethod(_apply, "Div")  # Of whole numbers that are not negative.


class Step(NamedTuple):
    operator: str
    inputs: list[Value]
    outputs: list[Value]
    attributes: dict[str, Any]
    name: str


class Graph:
    """Each capitalised attribute is the ONNX operator of that name.

    An operand that is no Value becomes a constant: int64 if it holds whole numbers, and otherwise float32.
    """

    def __init__(self, taken: Iterable[str]) -> None:
        self.steps: list[Step] = []
        self.constants: dict[Value, np.ndarray] = {}
        self.prefix = ""  # The name of the layer at hand, which begins the names of its nodes.
        self._taken = set(taken)

    def __getattr__(self, operator: str) -> Callable[..., Any]:
        if not operator[0].isupper():
            raise AttributeError(operator)
        return partial(self.add, operator)

    def add(self, operator: str, *operands: Any, outputs: int = 1, **attributes: Any) -> Any:
        """Append a node, and give its output, or a list if it has several."""
        inputs = [value if isinstance(value, Value) else self._constant(value) for value in operands]
        results = [self._new(operator) for _ in range(outputs)]
        self.steps.append(Step(operator, inputs, results, attributes, results[0].name))
        return results if outputs > 1 else results[0]

    def sizes(self, x: Value, start: int, end: int = END) -> Value:
        """``x.shape[start:end]`` as it is when the model runs."""
        return self.Slice(self.Shape(x), [start], [end], [0])

    def size(self, x: Value, axis: int) -> Value:
        return self.sizes(x, axis, axis + 1)

    def joined(self, *parts: int | Value) -> Any:
        """One list of whole numbers, from numbers and from such lists."""
        if not any(isinstance(part, Value) for part in parts):
            return np.array(parts, np.int64)
        return self.Concat(*(part if isinstance(part, Value) else [part] for part in parts), axis=0)

    def reshape(self, x: Any, *parts: int | Value) -> Value:
        """A size of 0 keeps the old one, and one of -1 takes the rest."""
        return self.Reshape(x, self.joined(*parts))

    def cut(self, x: Value, axis: int, start: int, end: int = END) -> Value:
        return self.Slice(x, [start], [end], [axis])

    def count_up(self, size: Value) -> Value:
        """0, 1, 2 ... up to a size."""
        return self.Range(0, self.Squeeze(size, [0]), 1)

    def floats(self, x: Value) -> Value:
        return self.Cast(x, to=TensorProto.FLOAT)

    def integers(self, x: Value) -> Value:
        return self.Cast(x, to=TensorProto.INT64)

    def claim(self, name: str) -> bool:
        """Reserve a name for a value, unless it is taken."""
        is_free = name not in self._taken
        self._taken.add(name)
        return is_free

    def model(
        self,
        name: str,
        inputs: Mapping[str, Dims],
        outputs: Mapping[str, Dims | None],
        lent: Container[str] = (),
    ) -> onnx.ModelProto:
        """A model with the nodes and constants that those outputs need, less the values of ``lent`` ones."""
        needed, nodes = set(outputs), []
        for step in reversed(self.steps):
            sources, results = ([value.name for value in values] for values in (step.inputs, step.outputs))
            if needed.intersection(results):
                needed.update(sources)
                nodes.append(helper.make_node(step.operator, sources, results, step.name, **step.attributes))
        graph = helper.make_graph(nodes[::-1], name or "net", _declared(inputs), _declared(outputs))
        opsets = [helper.make_opsetid("", OPSET)]
        model = helper.make_model(
            graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="caffeviz"
        )
        for value, array in self.constants.items():
            if value.name in needed:
                tensor = _elsewhere if value.name in lent else numpy_helper.from_array
                model.graph.initializer.append(tensor(array, value.name))
        return model

    def _constant(self, values: Any) -> Value:
        array, value = np.asarray(values, order="C"), self._new("constant")
        self.constants[value] = array.astype(np.int64 if array.dtype.kind in "iu" else np.float32, copy=False)
        return value

    def _new(self, kind: str) -> Value:
        name = f"{self.prefix}/{kind}_{len(self._taken)}"
        while not self.claim(name):
            name += "_"
        return Value(self, name)


def _elsewhere(array: np.ndarray, name: str) -> TensorProto:
    kind = helper.np_dtype_to_tensor_dtype(array.dtype)
    tensor = TensorProto(name=name, dims=array.shape, data_type=kind, data_location=TensorProto.EXTERNAL)
    tensor.external_data.add(key="location", value="memory")
    return tensor


def _declared(shapes: Mapping[str, Dims | None]) -> list[onnx.ValueInfoProto]:
    return [helper.make_tensor_value_info(name, TensorProto.FLOAT, dims) for name, dims in shapes.items()]
