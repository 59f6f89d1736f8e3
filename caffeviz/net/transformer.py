"""A Data layer's transform_param: subtract the mean, crop, mirror and scale."""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from caffeviz.io import blobproto_to_array, read_proto_from_binary_file
from caffeviz.math import caffe_rng_rand
from caffeviz.net.context import Context
from caffeviz.net.paths import locate
from caffeviz.proto import TRAIN, BlobProto, TransformationParameter

ONE_BY_ONE = 1 << 13  # Images of this many values are worth a step each, which spares a copy of their crops.


class Transformer:
    def __init__(self, options: TransformationParameter, phase: int, context: Context) -> None:
        if options.HasField("mean_file") and options.mean_value:
            raise ValueError("give either mean_file or mean_value, not both")
        self.options, self.phase = options, phase
        self.is_color: bool | None = options.force_color or (False if options.force_gray else None)
        # As in Caffe it has a generator of its own, so reading ahead takes no draws from other layers.
        is_random = options.mirror or (options.crop_size and phase == TRAIN)
        self._rng = np.random.default_rng(caffe_rng_rand()) if is_random else None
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
        options, count, size = self.options, len(images), images.shape[2:]
        self.check(images.shape[1:])
        window = (options.crop_size,) * 2 if options.crop_size else size
        if (shape := (images.shape[1], *window)) != out.shape[1:]:
            raise ValueError(f"a batch mixes images of shape {out.shape[1:]} and {shape}")
        if not (options.crop_size or options.mirror):
            self._convert(images, self.mean, out)
            return

        y, x, mirrored = self._draw(count, np.subtract(size, window))
        crops = _crops(images, window)
        # A mean image is cropped and mirrored with each image.
        means = None if self.mean is None or options.mean_value else _crops(self.mean[None], window)[0]
        if out[0].size < ONE_BY_ONE:
            mean = self.mean if means is None else _mirror(means[y, x], mirrored)
            self._convert(_mirror(crops[np.arange(count), y, x], mirrored), mean, out)
        else:
            spare = np.empty_like(out[0])
            for i in range(count):
                mean = self.mean if means is None else means[y[i], x[i]]
                self._convert(crops[i, y[i], x[i]], mean, spare if mirrored[i] else out[i])
                if mirrored[i]:
                    out[i] = spare[..., ::-1]

    def _draw(self, count: int, room: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each crop's first row and column, random in training and central in testing; and which to mirror."""
        draws = self._rng.random((count, 3)) if self._rng else np.zeros((count, 3))
        corners = draws[:, :2] * (room + 1) if self.phase == TRAIN else np.tile(room // 2, (count, 1))
        y, x = corners.astype(int).T
        return y, x, (draws[:, 2] < 0.5) & self.options.mirror

    def _convert(self, images: np.ndarray, mean: np.ndarray | None, out: np.ndarray) -> None:
        out[...] = images
        if mean is not None:
            out -= mean
        if self.options.scale != 1:
            out *= self.options.scale


def _mirror(images: np.ndarray, which: np.ndarray) -> np.ndarray:
    images[which] = images[which][..., ::-1]
    return images


def _crops(images: np.ndarray, window: tuple[int, ...]) -> np.ndarray:
    """A view in which ``[i, y, x]`` is the crop of image i that begins at row y and column x."""
    count, channels, height, width = images.shape
    shape = (count, height - window[0] + 1, width - window[1] + 1, channels, *window)
    return as_strided(images, shape, [images.strides[axis] for axis in (0, 2, 3, 1, 2, 3)])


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
