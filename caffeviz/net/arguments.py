"""What a caller hands to a pass: arrays that must fit their blobs, and diffs that must not be ignored."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from caffeviz.blob import Blob
from caffeviz.net.node import Node
from caffeviz.shape import is_channel_last
from caffeviz.trace import paused
from caffeviz.util.arrays import unmasked

_FORCE = "Caffe computes gradients only between a parameter and a loss; set force_backward: true in the net"


def fitted(values: ArrayLike, name: str, shape: tuple[int, ...]) -> np.ndarray:
    """The values in the shape of the blob ``name``, from which theirs may differ by axes of length 1."""
    array = unmasked(values, f"the blob {name!r}")
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    if array.squeeze().shape != tuple(size for size in shape if size != 1):
        advice = _advice(array.shape, name, shape)
        raise ValueError(f"{name} has shape {array.shape}, but its blob has {shape}; {advice}")
    return array.reshape(shape)


def _advice(given: tuple[int, ...], name: str, shape: tuple[int, ...]) -> str:
    steps = []
    if is_channel_last(given, shape):
        axes = (2, 0, 1) if len(given) == 3 else (0, 3, 1, 2)
        steps.append(f"it seems to be channel-last (H x W x C), so transpose{axes} it")
        given = tuple(given[axis] for axis in axes)
    given = (1,) * (len(shape) - len(given)) + given
    if len(given) == len(shape) == 4 and given[1] != shape[1]:
        steps.append(f"give it {shape[1]} channel(s), not {given[1]}")
        given = (given[0], shape[1], *given[2:])
    if given[-len(shape) :] != shape or len(given) != len(shape):
        resize = "resize it or " if len(shape) == 4 and given[-2:] != shape[-2:] else ""
        steps.append(f"{resize}call net.blobs[{name!r}].reshape{given} first")
    return ", and ".join(steps)


def require_gradients(
    nodes: Sequence[Node], span: Sequence[Node], given: Sequence[Blob], wanted: Sequence[Blob]
) -> None:
    """Refuse a backward pass over ``span`` that would ignore a diff, or leave a ``wanted`` one at zero.

    A diff counts if it is ``given``, or if no layer can have written it, so that it was set by hand.
    """
    running = [node for node in span if node.layer.needs_backward]
    read = {blob for node in running for blob in node.top}
    computed = {
        blob.diff_memory
        for node in nodes
        for blob, down in zip(node.bottom, node.propagate_down, strict=True)
        if down and node.layer.needs_backward
    }
    if running:  # One loss may be out of every parameter's reach while the others do their work.
        computed |= {blob.diff_memory for node in nodes for blob, _ in node.losses}
    # A Python layer may write a bottom's diff without being asked to.
    written = computed | {blob.diff_memory for node in running for blob in node.bottom}

    for blob in (blob for node in span if node.bottom for blob in node.top if blob not in read):
        if blob in given or (blob.diff_memory not in written and _holds_a_diff(blob)):
            raise ValueError(f"the diff of {blob.name!r} would be ignored. {_FORCE}")
    for blob in wanted:
        if running and blob.diff_memory not in computed and blob not in read:
            raise ValueError(f"no gradient reaches {blob.name!r}. {_FORCE}")


def _holds_a_diff(blob: Blob) -> bool:
    with paused():
        diff = blob.peek(diff=True)
        return diff is not None and bool(diff.any())
