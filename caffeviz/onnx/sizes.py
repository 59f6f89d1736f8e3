"""Which sizes of a net's inputs are free. The layers know: they refuse a shape that does not fit them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress

from caffeviz.net.node import Node
from caffeviz.net.windows import Sizes
from caffeviz.onnx.graph import Dims

Shapes = dict[str, Sizes]
Change = Callable[[int, int], int]  # From an axis's size and number to its new size.

# An axis is free if one of the far changes fits: a near one can slip through a pooling that rounds.
# Nets that halve and double their maps take only some sizes, hence the choice.
_FAR: list[Change] = [lambda n, _: 2 * n, lambda n, _: 2 * n - 1, lambda n, _: n + 256]
# The check's second size is the first of these to fit. A large image shrinks, to spare memory. One of 1 x 1
# only holds the place of a real one.
_NEAR_BATCHES: list[Change] = [lambda n, _: 2, lambda n, _: n + 1]
_NEAR_IMAGES: list[Change] = [
    lambda n, axis: (32 if n == 1 else n if n < 400 else n // 2) + 2 * axis - 1,
    lambda n, axis: n + 32 * (axis - 1),
]
_SHORT_BATCH: list[Change] = [lambda n, axis: 1 if axis == 0 and n > 2 else n]


def reshape(nodes: Sequence[Node], inputs: Mapping[str, Sizes]) -> Shapes:
    """Give the inputs those shapes, and return the shapes of all blobs."""
    for node in nodes:
        for blob in node.top if node.layer.type == "Input" else ():
            blob.reshape(inputs[blob.name])
        node.reshape()
    return {blob.name: blob.shape for node in nodes for blob in node.top}


class FreeSizes:
    """``dims`` has each blob's shape, with its free sizes open.

    ``first`` and ``second`` are the inputs' shapes to check: their own, with a long batch cut down, and others.
    """

    def __init__(self, nodes: Sequence[Node], inputs: Shapes) -> None:
        self._nodes = nodes
        self.declared = self.first = self.second = inputs
        self._shapes = reshape(nodes, inputs)
        self.dims: dict[str, list[int | str | None]] = {name: list(s) for name, s in self._shapes.items()}
        for axes, near in (range(1), _NEAR_BATCHES), (range(2, 32), _NEAR_IMAGES):
            names = [name for name, shape in inputs.items() if len(shape) > axes.start]
            bound = [name for name in names if not self._free([name], axes, near)]
            if len(bound) > 1:  # Inputs that meet in one layer may yet change together.
                self._free(bound, axes, near)
        reshape(nodes, inputs)
        if any(node.layer.type == "Filter" for node in nodes):  # Its data decide its tops' shapes.
            self.dims |= {name: [None] * len(dims) for name, dims in self.dims.items() if name not in inputs}

    @property
    def inputs(self) -> dict[str, Dims]:
        return {name: self.dims[name] for name in self.declared}

    def _free(self, names: list[str], axes: range, near: list[Change]) -> bool:
        """Open those axes of those inputs, and the sizes that follow from them, if the net allows."""
        trials = [self._shapes, *self._fitting(self.declared, names, axes, _FAR)]
        if len(trials) == 1:
            return False
        batches = [shapes[names[0]][0] for shapes in trials]
        for name, dims in self.dims.items():
            for axis in range(len(dims)):
                sizes = [shapes[name][axis] for shapes in trials]
                if len(set(sizes)) == 1:
                    continue
                if sizes == batches and isinstance(dims[axis], int):
                    dims[axis] = self._axis_name(names[0], 0)
                else:
                    dims[axis] = self._axis_name(name, axis) if name in names else None
        self.first = self._changed(self.first, names, axes, _SHORT_BATCH)
        self.second = self._changed(self.second, names, axes, near + _FAR)
        return True

    def _changed(self, start: Shapes, names: list[str], axes: range, changes: list[Change]) -> Shapes:
        """The inputs' shapes after the first change that fits, if any does."""
        shapes = next(self._fitting(start, names, axes, changes), start)
        return {name: shapes[name] for name in start}

    def _axis_name(self, name: str, axis: int) -> str:
        is_image = len(self.declared[name]) == 4 and axis in (2, 3)
        word = ("height", "width")[axis - 2] if is_image else f"axis_{axis}" if axis else "batch"
        return word if name == next(iter(self.declared)) else f"{name}_{word}"

    def _fitting(
        self, start: Shapes, names: list[str], axes: range, changes: list[Change]
    ) -> Iterator[Shapes]:
        """The blobs' shapes after each change that changes something, and that the layers accept."""
        for change in changes:
            changed = start | {
                name: tuple(change(n, axis) if axis in axes else n for axis, n in enumerate(start[name]))
                for name in names
            }
            if changed != start:
                with suppress(ValueError, OverflowError):
                    yield reshape(self._nodes, changed)
