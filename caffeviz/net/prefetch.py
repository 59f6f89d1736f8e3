"""Double buffering for the data layers: the next batch crosses to the device while the net works on this one.

Caffe loads ahead in a thread. Here the forward pass does, so a program gives the same events in every run.
"""

from collections.abc import Callable

from caffeviz.blob import Blob
from caffeviz.device import Stream, current_stream, get_mode
from caffeviz.net.layer import Blobs


class Prefetcher:
    """Takes turns with two batches, each a blob for every top. First touched in GPU mode, they are pinned."""

    def __init__(self, top: Blobs) -> None:
        self._stream = Stream()
        self._next, self._other = (
            [Blob((0,), dtype=blob.dtype, name=f"{blob.name}_prefetch{i}") for blob in top] for i in range(2)
        )
        self._error: Exception | None = None
        self.is_ahead = False  # Has the next batch been loaded?

    def forward(self, load_batch: Callable[[Blobs], None], top: Blobs) -> None:
        """Give the tops the next batch's memory and, in GPU mode, send the one after it on its way."""
        if not self.is_ahead:
            self._push(load_batch)
        self.is_ahead = False
        if self._error:
            error, self._error = self._error, None
            raise error
        self._stream.synchronize()  # The push began a whole pass ago, so this seldom has to wait.
        for blob, loaded in zip(top, self._next, strict=True):
            blob.reshape_like(loaded)
            blob.share_data(loaded)
        self._next, self._other = self._other, self._next
        if get_mode() == "gpu":
            self._push(load_batch)

    def _push(self, load_batch: Callable[[Blobs], None]) -> None:
        try:
            load_batch(self._next)
        except Exception as error:  # A bad record must fail the pass that needs it, and not the one before.
            self._error = error
        else:
            # Kernels of the last pass may still be reading the device's side of this batch.
            self._stream.wait_event(current_stream().record())
            for blob in self._next:
                blob.data_memory.async_gpu_push(self._stream)
        self.is_ahead = True
