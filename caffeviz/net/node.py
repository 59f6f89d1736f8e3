"""A layer together with its place in a net: its blobs, its loss weights and where its gradient goes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from caffeviz.blob import Blob
from caffeviz.net.layer import Layer
from caffeviz.proto import LayerParameter, ParamSpec
from caffeviz.trace.scopes import scope, sealed_scope


def blame(error: Exception, param: LayerParameter) -> None:
    """Put the layer's name in front of an error's message."""
    if len(error.args) == 1 and not isinstance(error, KeyError):
        error.args = (f"layer {param.name!r} ({param.type}): {error.args[0]}",)
    else:
        error.add_note(f"in layer {param.name!r} ({param.type})")


@contextmanager
def blaming(param: LayerParameter) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        blame(error, param)
        raise


class Node:
    """Making one sets the layer up and shapes its tops, and allocates nothing."""

    def __init__(self, layer: Layer, bottom: list[Blob], top: list[Blob]) -> None:
        self.layer, self.bottom, self.top = layer, bottom, top
        self.propagate_down = [False] * len(bottom)
        self.pass_name = "forward"  # What a trace calls the forward pass: "test" in a solver's test nets.
        self._blobs = bottom + top
        param = layer.param
        for field, blobs in ("loss_weight", top), ("propagate_down", bottom):
            if len(getattr(param, field)) not in (0, len(blobs)):
                raise ValueError(f"{field} must be given {len(blobs)} times (once a blob) or not at all")
        weights = param.loss_weight or [1.0] * layer.is_loss
        self.losses = [(blob, weight) for blob, weight in zip(top, weights, strict=False) if weight]

        layer.setup(bottom, top)
        layer.reshape(bottom, top)
        self._shapes: list[tuple[int, ...]] | None = None
        if len(param.param) > len(layer.blobs):
            raise ValueError(f"it has {len(param.param)} param blocks but {len(layer.blobs)} parameter blobs")
        self.specs = [*param.param, *(ParamSpec() for _ in layer.blobs[len(param.param) :])]
        layer.param_propagate_down = [spec.lr_mult != 0 for spec in self.specs]

    def reshape(self) -> None:
        """Shape the tops. The gradient of a loss is its weight, so that goes into the top's diff."""
        with blaming(self.layer.param), scope(self.layer.name, "reshape"):
            self._shapes = None
            self.layer.reshape(self.bottom, self.top)
            self._accept_shapes()

    def _accept_shapes(self) -> None:
        for blob, weight in self.losses:
            blob.mutable_cpu_diff()[...] = weight
        self._shapes = [blob.shape for blob in self._blobs]

    def _scope(self, method: Callable[..., None], pass_name: str) -> scope:
        """The scope in which to run one of the layer's methods, which the user may have replaced."""
        module = getattr(method, "__module__", None) or ""
        is_ours = module.startswith("caffeviz.") and not self.layer.runs_users_code
        return (sealed_scope if is_ours else scope)(self.layer.name, pass_name)

    def forward(self) -> float:
        """Run the layer, and return what it adds to the net's loss."""
        layer, loss = self.layer, 0.0
        if self._shapes != [blob.shape for blob in self._blobs]:
            self.reshape()
        try:
            with self._scope(layer.forward, self.pass_name):
                layer.forward(self.bottom, self.top)
                if self._shapes != [blob.shape for blob in self._blobs]:  # The data decided a top's shape.
                    self._accept_shapes()
                for blob, weight in self.losses:
                    if blob.shape:
                        side = layer.side
                        loss += side.dot(blob.count(), side.data(blob), side.diff(blob))
                    else:
                        loss += weight * float(blob.cpu_data())
        except Exception as error:
            blame(error, layer.param)
            raise
        return float(loss)

    def backward(self) -> None:
        layer = self.layer
        if not layer.needs_backward:
            return
        try:
            if self.bottom and self._shapes != [blob.shape for blob in self._blobs]:
                raise ValueError("a blob was reshaped since the last forward pass; run forward first")
            with self._scope(layer.backward, "backward"):
                layer.backward(self.top, self.propagate_down, self.bottom)
        except Exception as error:
            blame(error, layer.param)
            raise


@contextmanager
def _arithmetic() -> Iterator[None]:
    """Let numpy overflow silently, as Caffe and CUDA do, and work on long rows without buffering them."""
    with np.errstate(all="ignore"):  # Leaving it restores the buffer's size too.
        np.setbufsize(512)
        yield


def run_forward(nodes: Sequence[Node], after_each: Callable[[Node], None] | None = None) -> float:
    loss = 0.0
    with _arithmetic():
        for node in nodes:
            loss += node.forward()
            if after_each:
                after_each(node)
    return loss


def run_backward(nodes: Sequence[Node], after_each: Callable[[Node], None] | None = None) -> None:
    with _arithmetic():
        for node in reversed(nodes):
            node.backward()
            if after_each:
                after_each(node)


def plan_backward(nodes: Sequence[Node], force: bool) -> None:
    """Decide, as Caffe does, which layers run backward and which of their bottoms get a gradient."""
    # Upwards: a blob can use a gradient if something learnable lies below it.
    above_params: set[int] = set()
    for node in nodes:
        layer = node.layer
        wanted = [id(blob) in above_params for blob in node.bottom]
        node.propagate_down = list(layer.param.propagate_down) or wanted
        layer.needs_backward = any(wanted) or any(layer.param_propagate_down)
        if layer.needs_backward:
            above_params.update(map(id, node.top))

    # Downwards: it gets one only if a loss lies above it, and no propagate_down cuts the way there.
    under_loss: set[int] = set()
    cut_off: set[int] = set()
    for node in reversed(nodes):
        layer, tops = node.layer, set(map(id, node.top))
        reaches_loss = bool(node.losses or tops & under_loss)
        if reaches_loss:
            under_loss.update(map(id, node.bottom))
        if not reaches_loss or (layer.needs_backward and tops <= cut_off):
            layer.needs_backward = False
            node.propagate_down = [False] * len(node.bottom)
        cut_off.update(
            id(blob) for blob, down in zip(node.bottom, node.propagate_down, strict=True) if not down
        )

    if force:
        for node in nodes:
            layer = node.layer
            layer.needs_backward = True
            layer.param_propagate_down = [True] * len(layer.blobs)
            node.propagate_down = [
                down or i not in layer.no_gradient for i, down in enumerate(node.propagate_down)
            ]
