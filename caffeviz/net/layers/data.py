"""Layers that read batches from files: Data from an LMDB, ImageData from images, HDF5Data from arrays."""

import logging
import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from caffeviz import io
from caffeviz.io.hdf5 import find_array, open_hdf5, read_array
from caffeviz.io.images import check_size
from caffeviz.io.protos import as_text, naming, read_file
from caffeviz.math import caffe_rng_rand
from caffeviz.net.layer import Blobs, ShapedByData, UnsupportedError, register_layer
from caffeviz.net.layers.feeds import Feed, fresh_host_data
from caffeviz.net.paths import locate
from caffeviz.net.prefetch import Prefetcher
from caffeviz.net.transformer import Transformer
from caffeviz.net.windows import Sizes
from caffeviz.proto import Datum

READ_VALUES = 1 << 19  # Reading about this many at a time keeps them in the cache until they are transformed.
_MOVED = ("scale", "mean_file", "crop_size", "mirror")
_log = logging.getLogger("caffeviz.net")


class FromFiles(Feed, ShapedByData):
    block: str  # The name of its options in the prototxt.

    @property
    def batch_size(self) -> int:
        if not (size := getattr(self.param, self.block).batch_size):
            raise ValueError("batch_size must be at least 1")
        return size

    def source(self) -> Path:
        return locate(getattr(self.param, self.block).source, self.context.folder, "source")


class FromImages(FromFiles):
    """Reads labelled images, starts again after the last, and transforms them on the host."""

    top_count = (1, 2)
    _prefetcher: Prefetcher | None = None

    def open(self) -> Sizes:
        """Get ready to read, and return the shape of the first image."""
        raise NotImplementedError

    def read(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The next images and their labels: ``count`` of them, or as many as fit in one array."""
        raise NotImplementedError

    def outline_tops(self, bottom: Sequence[Sizes | None], record: Sizes) -> Sequence[Sizes]:
        size, crop = self.batch_size, self.param.transform_param.crop_size
        return [(size, record[0], crop, crop) if crop else (size, *record), (size,)]

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        for field, _ in getattr(self.param, self.block).ListFields():
            if field.name in _MOVED:
                _log.warning(
                    f"layer {self.name!r}: as in Caffe, {field.name} has no effect in {self.block}; "
                    "it belongs in transform_param"
                )
        self.transformer = Transformer(self.param.transform_param, self.phase, self.context)
        record = self.open()
        self.transformer.check(record)
        self._at_once = max(1, READ_VALUES // math.prod(record))
        self._shape(top, record)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        on_device = self.side.name == "gpu"
        if on_device and not self._prefetcher:
            self._prefetcher = Prefetcher(top)
        if self._prefetcher and (on_device or self._prefetcher.is_ahead):
            self._prefetcher.forward(self.load_batch, top)
        else:
            self.load_batch(top)

    def load_batch(self, blobs: Blobs) -> None:
        """Fill the host's side of a blob for the images, and perhaps of one for the labels."""
        done, size = 0, self.batch_size
        while done < size:
            images, labels = self.read(min(size - done, self._at_once))
            if not done:
                self._shape(blobs, images.shape[1:])
                outputs = [fresh_host_data(blob) for blob in blobs]
            part = slice(done, done + len(images))
            self.transformer.apply(images, outputs[0][part])
            if len(blobs) > 1:
                outputs[1][part] = labels
            done = part.stop

    def _shape(self, blobs: Blobs, record: Sizes) -> None:
        for blob, shape in zip(blobs, self.outline_tops((), record), strict=False):
            if blob.shape != shape:
                blob.reshape(shape)


@register_layer("Data")
class Data(FromImages):
    block = "data_param"

    def outline_problem(self) -> str:
        if self.param.data_param.backend != self.param.data_param.LMDB:
            return "backend: LEVELDB (the default) is not supported; only backend: LMDB is"
        return ""

    def open(self) -> Sizes:
        from caffeviz.db import open_db  # A net without this layer needs no lmdb.

        if problem := self.outline_problem():
            raise UnsupportedError(problem)
        self._db = open_db(self.source())
        self._cursor, self._singly = self._db.new_cursor(), False
        record = self.read(1)[0].shape[1:]
        self._cursor.seek_to_first()
        options = self.param.transform_param
        if options.force_color and options.force_gray and Datum.FromString(self._cursor.value()).encoded:
            raise ValueError("force_color and force_gray cannot both be set")
        return record

    def read(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        cursor = self._cursor
        if not cursor.valid():
            cursor.seek_to_first()
        if not cursor.valid():
            raise ValueError(f"the database {self._db.path} is empty")
        first = cursor.key()
        try:
            group = cursor.take_arrays(1 if self._singly else count, self.transformer.is_color)
        except ValueError:
            if self._singly or not self.param.transform_param.crop_size:
                raise
            self._singly = True  # A crop allows images of several sizes. Any other fault will come up again.
            cursor.seek(first)
            return self.read(count)
        assert group
        return group


def _rounds(count: int, shuffler: "np.random.Generator | None") -> Iterator[int]:
    """The numbers below ``count``, again and again: in order, or shuffled anew each time."""
    while True:
        yield from shuffler.permutation(count) if shuffler else range(count)


def _shuffler(shuffle: bool) -> "np.random.Generator | None":
    return np.random.default_rng(caffe_rng_rand()) if shuffle else None


@register_layer("ImageData")
class ImageData(FromImages):
    """Reads the image files that a list names, each with its label."""

    block = "image_data_param"

    def outline_tops(self, bottom: Sequence[Sizes | None], record: Sizes) -> Sequence[Sizes]:
        options = self.param.image_data_param
        check_size(options.new_height, options.new_width)
        size = (options.new_height, options.new_width) if options.new_height else record[1:]
        return super().outline_tops(bottom, (3 if options.is_color else 1, *size))

    def open(self) -> Sizes:
        from caffeviz.db.imagelist import ImageList

        options = self.param.image_data_param
        check_size(options.new_height, options.new_width)
        with ImageList(self.source()) as listed:
            self._entries = list(listed.entries())
        if not self._entries:
            raise ValueError(f"{options.source} lists no images")
        self._order = _rounds(len(self._entries), _shuffler(options.shuffle))
        skip = caffe_rng_rand() % options.rand_skip % len(self._entries) if options.rand_skip else 0
        for _ in range(skip + 1):
            self._next = next(self._order)
        return self._image().shape

    def read(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        image, label = self._image(), self._entries[self._next].label
        self._next = next(self._order)
        return image[None], np.array([label])

    def _image(self) -> np.ndarray:
        options, entry = self.param.image_data_param, self._entries[self._next]
        name = options.root_folder + os.fsdecode(entry.name)
        path = locate(name, self.context.folder, f"{options.source}, line {entry.line}: the image")
        image = io.read_image_to_cvmat(path, options.new_height, options.new_width, options.is_color)
        return np.atleast_3d(image).transpose(2, 0, 1)


@register_layer("HDF5Data")
class HDF5Data(FromFiles):
    """Reads rows from the files that a list names. Each top is the dataset of its name."""

    block = "hdf5_data_param"
    _rows: np.ndarray  # Those of the present file that are still to come.

    def outline_tops(self, bottom: Sequence[Sizes | None], record: Sizes) -> Sequence[Sizes]:
        return [(self.batch_size, *record)]

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        if self.param.HasField("transform_param"):
            raise ValueError("it does not transform its data; remove transform_param")
        source, folder = self.source(), self.context.folder
        with naming(source):
            names = as_text(read_file(source)).split()
            if not names:
                raise ValueError("it lists no HDF5 files")
        self._paths = [
            locate(name, folder if folder and (folder / name).exists() else source.parent, "the HDF5 file")
            for name in names
        ]
        self._shuffler = _shuffler(self.param.hdf5_data_param.shuffle)
        self._files = _rounds(len(names), self._shuffler)
        self._path: Path | None = None
        self._arrays: list[np.ndarray] = []
        self._next_file()
        self._shape(top)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        done, size = 0, self.batch_size
        self._shape(top)
        outputs = [fresh_host_data(blob) for blob in top]
        while done < size:
            if not len(self._rows):
                self._next_file()
            rows, self._rows = self._rows[: size - done], self._rows[size - done :]
            for array, out in zip(self._arrays, outputs, strict=True):
                array.take(
                    rows, axis=0, out=out[done : done + len(rows)], mode="clip"
                )  # No check, no buffer.
            done += len(rows)

    def _shape(self, top: Blobs) -> None:
        for blob, array in zip(top, self._arrays, strict=True):
            blob.reshape(self.batch_size, *array.shape[1:])

    def _next_file(self) -> None:
        path = self._paths[next(self._files)]
        if path != self._path:
            self._arrays, self._path = self._load(path), path
        count = len(self._arrays[0])
        self._rows = self._shuffler.permutation(count) if self._shuffler else np.arange(count)

    def _load(self, path: Path) -> list[np.ndarray]:
        with open_hdf5(path) as file:
            datasets = [find_array(file, name) for name in self.param.top]
            shapes = [dataset.shape for dataset in datasets]
            if len({shape[0] for shape in shapes}) > 1 or not shapes[0][0]:
                raise ValueError(f"its datasets must have one number of rows, above 0: {shapes}")
            if any(array.shape[1:] != shape[1:] for array, shape in zip(self._arrays, shapes, strict=False)):
                before = [array.shape for array in self._arrays]
                raise ValueError(f"its datasets have shapes {shapes}, but the last file's had {before}")
            return [read_array(dataset, self.context.dtype) for dataset in datasets]
