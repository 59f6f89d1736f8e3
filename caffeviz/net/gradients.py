"""Checking a net's backward pass against finite differences of its forward pass."""

from collections.abc import Iterable

import numpy as np

from caffeviz import set_random_seed
from caffeviz.net.layers.data import FromFiles
from caffeviz.net.layers.feeds import MemoryData
from caffeviz.net.net import Net


def check_gradients(net: Net, skip: Iterable[str] = ("label",), samples: int = 24) -> float:
    """Compare the gradients of the inputs and parameters with numerical ones, at their present values.

    The net needs ``force_backward: true``, Input layers for its data, and ``dtype=np.float64``. Inputs named
    in ``skip`` are left out. Returns the largest relative error, or raises AssertionError naming the blob.
    It sets the random seed, so that Dropout draws one mask throughout, and it overwrites the diffs.
    """
    if any(blob.dtype != np.float64 for blob in net.blobs.values()):
        raise ValueError("finite differences need double precision: build the net with dtype=np.float64")
    if not all(
        layer.needs_backward and not isinstance(layer, FromFiles | MemoryData) for layer in net.layers
    ):
        raise ValueError("the net must have force_backward: true, and Input layers rather than data layers")
    rng, skip = np.random.default_rng(0), set(skip)
    blobs = [net.blobs[name] for name in net.inputs] + [blob for blob, _ in net.learnable]
    values = [blob.cpu_data().copy() for blob in blobs]
    statistics = {blob.name for layer in net.layers if layer.type == "BatchNorm" for blob in layer.blobs}
    tops = {
        name: rng.normal(size=net.blobs[name].shape)
        for name in net.outputs
        if not net.blob_loss_weights[name]
    }

    def restore() -> None:  # Layers may overwrite their inputs, and BatchNorm its parameters.
        for blob, value in zip(blobs, values, strict=True):
            blob.mutable_cpu_data()[...] = value

    def objective() -> float:
        restore()
        set_random_seed(0)
        outputs = net.forward()
        return net.loss + sum(float((outputs[name] * weights).sum()) for name, weights in tops.items())

    objective()
    net.clear_param_diffs()
    net.backward((), None, None, **tops)
    worst, step = 0.0, 1e-6
    try:
        for blob, value in zip(blobs, values, strict=True):
            if blob.name in skip | statistics:
                continue
            claimed, flat = blob.cpu_diff().flatten(), value.reshape(-1)
            for i in rng.permutation(flat.size)[:samples]:
                centre, ends = flat[i], []
                for flat[i] in centre + step, centre - step:
                    ends.append(objective())
                flat[i] = centre
                numerical = (ends[0] - ends[1]) / (2 * step)
                error = abs(numerical - claimed[i]) / max(1e-2, abs(numerical), abs(claimed[i]))
                if not error < 1e-4:
                    index = tuple(map(int, np.unravel_index(i, blob.shape)))
                    raise AssertionError(
                        f"the gradient of {blob.name} at {index} is {claimed[i]:.6g} by backward, "
                        f"but {numerical:.6g} by finite differences"
                    )
                worst = max(worst, float(error))
    finally:
        restore()
    return worst
