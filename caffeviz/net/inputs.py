"""Arrays that a caller hands to a net, checked against the blobs they are meant for."""

import numpy as np
from numpy.typing import ArrayLike

from caffeviz.arrays import unmasked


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
    if len(shape) in (3, 4) and len(given) in (3, 4) and _is_channel_last(given, shape[-3]):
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


def _is_channel_last(given: tuple[int, ...], channels: int) -> bool:
    """Whether the last axis has the blob's channels, or those of a grey, RGB or RGBA picture."""
    first, last = given[-3], given[-1]
    if last == channels:
        return first != channels
    return last in (1, 3, 4) and first not in (1, 3, 4, channels)
