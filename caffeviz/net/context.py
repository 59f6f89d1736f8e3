"""What the layers of one net have in common: settings and working memory."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from caffeviz.blob import Blob
from caffeviz.net.side import Array, Side


@dataclass
class Context:
    """Layers run one at a time, so they share their scratch blobs: a net has one ``col_buffer``."""

    dtype: DTypeLike = np.float32
    images_per_gemm: int | None = None
    folder: Path | None = None  # Where the prototxt lies.
    buffers: dict[str, Blob] = field(default_factory=dict)
    _ones_filled: int = 0

    def reserve(self, name: str, count: int) -> Blob:
        """Make a scratch blob hold at least ``count`` values. Nothing is allocated until it is used."""
        if name not in self.buffers:
            self.buffers[name] = Blob((count,), dtype=self.dtype, name=name)
        blob = self.buffers[name]
        if blob.shape[0] < count:
            blob.reshape(count)
        return blob

    def ones(self, side: Side) -> Array:
        """The reserved ``bias_multiplier``: with these ones a gemm adds a bias, and a gemv sums a diff."""
        blob = self.buffers["bias_multiplier"]
        if self._ones_filled < blob.shape[0]:
            side.set(blob.shape[0], 1.0, side.mutable_data(blob))
            self._ones_filled = blob.shape[0]
        return side.data(blob)
