"""A Data layer's transform_param: subtract the mean, crop, mirror and scale."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from caffeviz.io import blobproto_to_array, read_proto_from_binary_file
from caffeviz.math import caffe_rng_uniform
from caffeviz.net.context import Context
from caffeviz.net.paths import locate
from caffeviz.proto import TRAIN, BlobProto, TransformationParameter


class Transformer:
    def __init__(self, options: TransformationParameter, phase: int, context: Context) -> None:
        if options.HasField("mean_file") and options.mean_value:
            raise ValueError("give either mean_file or mean_value, not both")
        self.options, self.phase = options, phase
        self.is_color: bool | None = options.force_color or (False if options.force_gray else None)
        self.mean: np.ndarray | None = None
        if options.HasField("mean_file"):
            path = locate(options.mean_file, context.folder, "mean_file")
            mean = blobproto_to_array(read_proto_from_binary_file(path, BlobProto)).astype(context.dtype)
            self.mean = np.array(mean[0] if mean.ndim == 4 and len(mean) == 1 else mean, ndmin=3)
        elif options.mean_value:
            self.mean = np.array(options.mean_value, context.dtype).reshape(-1, 1, 1)

    def check(self, image: tuple[int, ...]) -> None:
        """Refuse images of a C x H x W shape that the crop or the mean does not fit."""
        options = self.options
        if options.crop_size > min(image[1:]):
            raise ValueError(f"crop_size {options.crop_size} is larger than the images, which are {image}")
        if len(options.mean_value) not in (0, 1, image[0]):
            raise ValueError(
                f"mean_value is given {len(options.mean_value)} times, but the images are {image} (C, H, W); "
                "give it once, or once a channel"
            )
        if self.mean is not None and not options.mean_value and self.mean.shape != image:
            raise ValueError(
                f"the mean in {options.mean_file} has shape {self.mean.shape}, but the images are {image} "
                f"(C, H, W): {_likely_cause(self.mean.shape, image, options.crop_size)}"
            )

    def apply(self, images: np.ndarray, out: np.ndarray) -> None:
        """Transform images of one size into their part of a batch."""
        options, crop, mean = self.options, self.options.crop_size, self.mean
        self.check(images.shape[1:])
        if crop:  # At random in training, and at the centre in testing.
            room = np.array(images.shape[2:])[:, None] - crop
            y, x = (_uniform(2, len(images)) * (room + 1)).astype(int) if self.phase == TRAIN else room // 2
            images = sliding_window_view(images, (crop, crop), axis=(2, 3))[np.arange(len(images)), :, y, x]
            if mean is not None and not options.mean_value:
                mean = sliding_window_view(mean, (crop, crop), axis=(1, 2))[:, y, x].swapaxes(0, 1)
        if images.shape != out.shape:
            raise ValueError(f"a batch mixes images of shape {out.shape[1:]} and {images.shape[1:]}")
        out[...] = images
        if mean is not None:
            out -= mean
        if options.scale != 1:
            out *= options.scale
        if options.mirror:
            flipped = np.flatnonzero(_uniform(len(out)) < 0.5)
            out[flipped] = out[flipped, ..., ::-1]


def _uniform(*shape: int) -> np.ndarray:
    """Random numbers from 0 up to, but not including, 1."""
    values = np.empty(shape)
    caffe_rng_uniform(values.size, 0, 1, values)
    return values % 1


def _likely_cause(mean: tuple[int, ...], image: tuple[int, ...], crop: int) -> str:
    if len(mean) != 3:
        return "it holds more than one image"
    if mean[2] == image[0] and mean[0] != image[0]:
        return "it seems to be channel-last (H, W, C); transpose(2, 0, 1) it"
    if mean[0] != image[0]:
        return "it has another number of channels; is one of the two grey and the other colour?"
    if mean[1:] == (crop, crop):
        return "it has the size of the crop, but must have that of the uncropped images"
    if mean[1:] == image[:0:-1]:
        return "its height and width are swapped"
    return "it was made from images of another size; compute it from this database, or use mean_value"
