"""pycaffe's Net: it returns the blobs' own arrays, and runs any number of inputs batch by batch."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from numpy.typing import ArrayLike

import caffeviz
from caffeviz.blob import Blob
from caffeviz.reporting.instrument import hand_out
from caffeviz.shape import is_channel_last
from caffeviz.util.arrays import unmasked

Arrays = dict[str, np.ndarray]


class Net(caffeviz.Net):
    """``forward`` and ``backward`` give views, as pycaffe's do: the next pass overwrites them."""

    load_hdf5 = caffeviz.Net.copy_from

    def forward_all(self, blobs: Iterable[str] | None = None, **inputs: ArrayLike) -> Arrays:
        """``forward`` on inputs of any length. An output with no batch axis, such as a loss, has a row a batch."""
        results = [
            self._unpadded(self.forward(blobs or (), None, None, **batch), size)
            for batch, size in self._batches(inputs)
        ]
        return _joined(results)

    def forward_backward_all(
        self, blobs: Iterable[str] | None = None, diffs: Iterable[str] | None = None, **arrays: ArrayLike
    ) -> tuple[Arrays, Arrays]:
        """Both passes, batch by batch. ``arrays`` has the inputs' data and the outputs' diffs."""
        outputs, gradients = [], []
        for batch, size in self._batches(arrays):
            inputs = {name: batch.pop(name) for name in self.inputs if name in batch}
            outputs.append(self._unpadded(self.forward(blobs or (), None, None, **inputs), size))
            gradients.append(self._unpadded(self.backward(diffs or (), None, None, **batch), size))
        return _joined(outputs), _joined(gradients)

    @property
    def _layer_names(self) -> list[str]:
        return [layer.name for layer in self.layers]

    @property
    def _blob_names(self) -> list[str]:
        return list(self.blobs)

    def _data_of(self, blob: Blob) -> np.ndarray:
        return hand_out(blob.data_memory, blob.data)

    def _diff_of(self, blob: Blob) -> np.ndarray:
        return hand_out(blob.diff_memory, blob.diff)

    def _batch_size(self) -> int:
        return next(iter(self.blobs.values())).shape[0]

    def _batches(self, given: Mapping[str, ArrayLike]) -> Iterator[tuple[Arrays, int]]:
        """Each batch, the last filled up with zeros, and how many of its examples are real."""
        arrays = {
            name: np.atleast_1d(unmasked(values, f"the blob {name!r}")) for name, values in given.items()
        }
        for name in self._known(arrays):
            given_shape, shape = arrays[name].shape, self.blobs[name].shape
            if (
                len(shape) == 4 == len(given_shape) + 1
                and given_shape[1:] != shape[2:]
                and is_channel_last(given_shape, shape)
            ):
                raise ValueError(  # Cut into batches, its rows would pass for examples.
                    f"{name} has shape {given_shape}, but its blob has {shape}; it seems to be one channel-last "
                    "image, so pass image.transpose(2, 0, 1)[None]"
                )
        lengths = {name: len(array) for name, array in arrays.items()}
        if len(set(lengths.values())) != 1 or 0 in lengths.values():
            raise ValueError(f"each input needs the same number of examples, at least 1; got {lengths}")
        total, size = max(lengths.values()), self._batch_size()
        for start in range(0, total, size):
            batch = {name: array[start : start + size] for name, array in arrays.items()}
            if missing := max(0, start + size - total):
                batch = {n: np.pad(a, [(0, missing)] + [(0, 0)] * (a.ndim - 1)) for n, a in batch.items()}
            yield batch, size - missing

    def _unpadded(self, results: Arrays, size: int) -> Arrays:
        batch = (self._batch_size(),)
        return {
            name: (values[:size] if values.shape[:1] == batch else np.atleast_1d(values)).copy()
            for name, values in results.items()
        }


def _joined(batches: list[Arrays]) -> Arrays:
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
