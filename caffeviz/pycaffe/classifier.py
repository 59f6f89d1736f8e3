"""pycaffe's Classifier: a Net with the scaling, cropping and mirroring that classifying pictures takes."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from caffeviz.io.protos import StrPath
from caffeviz.proto import TEST
from caffeviz.pycaffe import io
from caffeviz.pycaffe.net import Net


class Classifier(Net):
    """Images are resized to ``image_dims``, then cropped to the net's input. The rest is for ``io.Transformer``."""

    def __init__(
        self,
        model_file: StrPath,
        pretrained_file: StrPath,
        image_dims: Sequence[int] | None = None,
        mean: ArrayLike | None = None,
        input_scale: float | None = None,
        raw_scale: float | None = None,
        channel_swap: Sequence[int] | None = None,
    ) -> None:
        super().__init__(model_file, TEST, pretrained_file)
        if not self.inputs:
            raise ValueError(f"{model_file} has no input; a Classifier needs the net's deploy prototxt")
        name = self.inputs[0]
        self.transformer = io.Transformer({name: self.blobs[name].shape})
        self.transformer.set_transpose(name, (2, 0, 1))
        options = {
            "mean": mean,
            "input_scale": input_scale,
            "raw_scale": raw_scale,
            "channel_swap": channel_swap,
        }
        for option, value in options.items():
            if value is not None:
                getattr(self.transformer, f"set_{option}")(name, value)
        self.crop_dims = self.blobs[name].shape[2:]
        self.image_dims = self.crop_dims if image_dims is None or not np.size(image_dims) else image_dims

    def predict(self, inputs: Iterable[ArrayLike], oversample: bool = True) -> np.ndarray:
        """The first output for each H x W x C image: the mean over ten crops, or that of the centre crop."""
        if np.shape(self.image_dims) != (2,):  # As in pycaffe, only predict minds.
            raise ValueError(
                f"image_dims, a Classifier's third argument, must be (height, width), not {self.image_dims!r:.60}; "
                "a Classifier takes no phase"
            )
        name, images = self.inputs[0], [io.resize_image(image, self.image_dims) for image in inputs]
        if oversample:
            crops = list(io.oversample(images, self.crop_dims))
        else:
            crops = [io.centre_crop(image, self.crop_dims) for image in images]
        batch = np.array([self.transformer.preprocess(name, crop) for crop in crops])
        scores = self.forward_all(None, **{name: batch})[self.outputs[0]]
        return scores.reshape(len(images), 10, -1).mean(axis=1) if oversample else scores
