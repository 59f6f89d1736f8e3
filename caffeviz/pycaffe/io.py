"""pycaffe's ``caffe.io``. Its images are H x W x C, RGB and float32 from 0 to 1, unlike those of Caffe's tools."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import IO

import numpy as np
from numpy.typing import ArrayLike

from caffeviz import proto as caffe_pb2
from caffeviz.io import array_to_blobproto, array_to_datum, blobproto_to_array, datum_to_array
from caffeviz.io.protos import StrPath
from caffeviz.shape import is_channel_last
from caffeviz.util.arrays import unmasked
from caffeviz.util.paths import expanded

__all__ = [
    "Transformer",
    "array_to_blobproto",
    "array_to_datum",
    "arraylist_to_blobprotovector_str",
    "blobproto_to_array",
    "blobprotovector_str_to_arraylist",
    "caffe_pb2",
    "datum_to_array",
    "load_image",
    "oversample",
    "resize_image",
]

_LUMINANCE = np.array([0.2125, 0.7154, 0.0721], np.float32)  # scikit-image's weights, which pycaffe uses.


def arraylist_to_blobprotovector_str(arraylist: Iterable[ArrayLike]) -> bytes:
    return caffe_pb2.BlobProtoVector(blobs=map(array_to_blobproto, arraylist)).SerializeToString()


def blobprotovector_str_to_arraylist(content: bytes) -> list[np.ndarray]:
    return [blobproto_to_array(blob) for blob in caffe_pb2.BlobProtoVector.FromString(content).blobs]


def load_image(filename: StrPath | IO[bytes], color: bool = True) -> np.ndarray:
    """A picture as H x W x 3, or H x W x 1 without ``color``. Alpha is dropped."""
    from PIL import Image, ImageOps

    with Image.open(
        expanded(filename) if isinstance(filename, str | bytes | os.PathLike) else filename
    ) as file:
        picture = ImageOps.exif_transpose(file)
    if picture.mode.startswith("I") or picture.mode == "F":  # Grey, in 16 bits or as floats.
        image = np.asarray(picture, np.float32)[..., None] / (1 if picture.mode == "F" else 65535)
    else:
        image = np.atleast_3d(
            np.asarray(picture.convert("L" if picture.mode == "L" else "RGB"), np.float32) / 255
        )
    if image.shape[2] == 1:
        return image.repeat(3, axis=2) if color else image
    return image if color else (image * _LUMINANCE).sum(axis=2, keepdims=True)


def resize_image(im: ArrayLike, new_dims: Sequence[int], interp_order: int = 1) -> np.ndarray:
    """An H x W x C image at another height and width, by splines of ``interp_order``.

    Grey and RGB images are smoothed before they shrink, as scikit-image does it for pycaffe.
    """
    from scipy import ndimage

    image = _as_image(im)
    shrink = np.divide(image.shape[:2], new_dims)
    is_picture = image.shape[2] in (1, 3)
    resized = np.empty((*map(int, new_dims), image.shape[2]), np.float32)
    for channel in range(image.shape[2]):
        plane = image[..., channel]
        if is_picture:
            plane = ndimage.gaussian_filter(plane, np.maximum(0, (shrink - 1) / 2), mode="mirror")
        ndimage.zoom(plane, 1 / shrink, resized[..., channel], interp_order, "mirror", grid_mode=is_picture)
    return resized.clip(image.min(), image.max(), out=resized) if is_picture else resized


def oversample(images: Iterable[ArrayLike], crop_dims: Sequence[int]) -> np.ndarray:
    """Ten crops of each image: its four corners and its centre, and then those five mirrored."""
    crops = []
    for image in map(_as_image, images):
        (height, width), (y, x) = crop_dims, _room(image, crop_dims)
        corners = (0, 0), (0, x), (y, 0), (y, x), (y // 2, x // 2)
        five = [image[top : top + height, left : left + width] for top, left in corners]
        crops += five + [crop[:, ::-1] for crop in five]
    return np.array(crops, np.float32)


def centre_crop(image: np.ndarray, crop_dims: Sequence[int]) -> np.ndarray:
    (height, width), (top, left) = crop_dims, _room(image, crop_dims) // 2
    return image[top : top + height, left : left + width]


def _room(image: np.ndarray, crop_dims: Sequence[int]) -> np.ndarray:
    room = np.subtract(image.shape[:2], crop_dims)
    if room.min() < 0:
        raise ValueError(f"a crop of {tuple(map(int, crop_dims))} does not fit an image of {image.shape}")
    return room


def _as_image(values: ArrayLike) -> np.ndarray:
    image = unmasked(values, "an image").astype(np.float32, copy=False)
    if image.ndim not in (2, 3):
        raise ValueError(f"an image is H x W x C, but this one has shape {image.shape}")
    return np.atleast_3d(image)


class Transformer:
    """Turns an image into a net's input and back. ``inputs`` has each input's N x C x H x W shape."""

    def __init__(self, inputs: Mapping[str, Sequence[int]]) -> None:
        self.inputs = inputs
        self.transpose: dict[str, Sequence[int]] = {}
        self.channel_swap: dict[str, Sequence[int]] = {}
        self.raw_scale: dict[str, float] = {}
        self.mean: dict[str, np.ndarray] = {}
        self.input_scale: dict[str, float] = {}

    def preprocess(self, in_: str, data: ArrayLike) -> np.ndarray:
        """Resize, transpose, swap channels, apply ``raw_scale``, subtract the mean, apply ``input_scale``."""
        size, values = self._shape(in_)[2:], _as_image(data)
        values = values.copy() if values.shape[:2] == size else resize_image(values, size)
        if in_ in self.transpose:
            values = values.transpose(self.transpose[in_])
        if in_ in self.channel_swap:
            values = values[list(self.channel_swap[in_])]
        values *= self.raw_scale.get(in_, 1)
        if in_ in self.mean and is_channel_last(values.shape, self._shape(in_)):
            raise ValueError(
                f"the image is still channel-last, {values.shape}; call set_transpose({in_!r}, (2, 0, 1)) first"
            )
        values -= self.mean.get(in_, 0)
        values *= self.input_scale.get(in_, 1)
        return values

    def deprocess(self, in_: str, data: ArrayLike) -> np.ndarray:
        """The inverse of ``preprocess``, but for the resizing."""
        self._shape(in_)
        values = np.array(unmasked(data, "an input"), np.float32, ndmin=3)
        values = values[0] if values.ndim == 4 and len(values) == 1 else values
        values /= self.input_scale.get(in_, 1)
        values += self.mean.get(in_, 0)
        values /= self.raw_scale.get(in_, 1)
        if in_ in self.channel_swap:
            values = values[np.argsort(self.channel_swap[in_])]
        if in_ in self.transpose:
            values = values.transpose(np.argsort(self.transpose[in_]))
        return values.squeeze()

    def set_transpose(self, in_: str, order: Sequence[int]) -> None:
        """``(2, 0, 1)`` turns H x W x C into C x H x W."""
        if len(order) != (axes := len(self._shape(in_)) - 1):
            raise ValueError(
                f"an example for {in_!r} has {axes} axes, but the order {order} has {len(order)}"
            )
        self.transpose[in_] = order

    def set_channel_swap(self, in_: str, order: Sequence[int]) -> None:
        """``(2, 1, 0)`` turns RGB into BGR."""
        if len(order) != (channels := self._shape(in_)[1]):
            raise ValueError(f"{in_!r} has {channels} channels, but the order {order} has {len(order)}")
        self.channel_swap[in_] = order

    def set_raw_scale(self, in_: str, scale: float) -> None:
        """A factor for before the mean is subtracted: 255 for a net that learned from bytes."""
        self._shape(in_)
        self.raw_scale[in_] = scale

    def set_mean(self, in_: str, mean: ArrayLike) -> None:
        """One value a channel, or a C x H x W image, which is resized to the input."""
        shape, given = self._shape(in_)[1:], unmasked(mean, "a mean")
        values = given[:, None, None] if given.ndim == 1 else np.array(given, ndmin=3)
        if values.ndim != 3 or len(values) != shape[0]:
            cause = "; it seems to be channel-last, so transpose(2, 0, 1) it"
            raise ValueError(
                f"the mean has shape {given.shape}, but {in_!r} needs {shape[:1]} or C x H x W, such as {shape}"
                + (cause if is_channel_last(given.shape, shape) else "")
            )
        if given.ndim > 1 and values.shape != shape:
            values = resize_image(values.transpose(1, 2, 0), shape[1:]).transpose(2, 0, 1)
        self.mean[in_] = values

    def set_input_scale(self, in_: str, scale: float) -> None:
        """A factor for after the mean is subtracted."""
        self._shape(in_)
        self.input_scale[in_] = scale

    def _shape(self, in_: str) -> tuple[int, ...]:
        if in_ not in self.inputs:
            raise ValueError(f"{in_!r} is not one of the inputs, which are {list(self.inputs)}")
        return tuple(self.inputs[in_])
