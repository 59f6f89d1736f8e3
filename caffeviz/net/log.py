"""The lines that Caffe logs as it trains and tests. They go to the logger "caffeviz.solver" at level INFO."""

import logging
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from caffeviz.blob import Blob
from caffeviz.net.node import Node
from caffeviz.util.atomic import check_writable

log = logging.getLogger("caffeviz.solver")


class _Glog(logging.Formatter):
    """Caffe's prefix, which its own log parsers and other people's rely on."""

    def format(self, record: logging.LogRecord) -> str:
        time, place = datetime.fromtimestamp(record.created), f"{record.filename}:{record.lineno}"
        return (
            f"{record.levelname[0]}{time:%m%d %H:%M:%S.%f} {record.process:5} {place}] {record.getMessage()}"
        )


def start_logging(folder: str | None = None) -> None:
    """Send the lines to stderr, as Caffe does, and to a new file in ``folder``."""
    handlers: list[logging.Handler] = [logging.StreamHandler()]
    if folder:
        name = f"caffe.INFO.{datetime.now():%Y%m%d-%H%M%S}.{os.getpid()}"
        handlers.append(logging.FileHandler(check_writable(Path(folder, name)), encoding="utf-8"))
    for handler in handlers:
        handler.setFormatter(_Glog())
    log.handlers, log.propagate = handlers, False
    log.setLevel(logging.INFO)


@contextmanager
def logging_to_stderr(folder: str | None = None) -> Iterator[None]:
    """``start_logging`` for one block."""
    before = log.handlers, log.propagate, log.level
    start_logging(folder)
    try:
        yield
    finally:
        for handler in log.handlers:
            handler.close()
        log.handlers, log.propagate, level = before
        log.setLevel(level)


def is_logging() -> bool:
    """Whether anyone will see a line. If not, nothing is fetched or computed for it."""
    return log.isEnabledFor(logging.INFO)


def scores(outputs: Mapping[str, ArrayLike], loss_weights: Mapping[str, float]) -> Iterator[str]:
    """``name = value`` for every value of every output, with what a loss adds to the total."""
    for name, values in outputs.items():
        weight = loss_weights.get(name)
        for value in np.ravel(values):
            yield f"{name} = {value:g}" + (f" (* {weight:g} = {weight * value:g} loss)" if weight else "")


def log_outputs(net: str, outputs: Mapping[str, ArrayLike], loss_weights: Mapping[str, float]) -> None:
    """``net`` is "Train" or "Test"."""
    for number, score in enumerate(scores(outputs, loss_weights) if is_logging() else ()):
        log.info("    %s net output #%d: %s", net, number, score)


# debug_info: the mean magnitude of every blob, layer by layer.


def debug_forward(node: Node) -> None:
    blobs = [(f"top blob {blob.name}", blob) for blob in node.top]
    for i, (blob, spec) in enumerate(zip(node.layer.blobs, node.specs, strict=True)):
        blobs.append((f"param blob {spec.name or i}", blob))
    for what, blob in blobs:
        log.info("    [Forward] Layer %s, %s data: %g", node.layer.name, what, _mean(blob.asum_data(), blob))


def debug_backward(node: Node) -> None:
    layer = node.layer
    blobs = [(f"bottom blob {blob.name}", blob) for blob in node.bottom]
    blobs += [(f"param blob {i}", blob) for i, blob in enumerate(layer.blobs)]
    for (what, blob), has_diff in zip(
        blobs, [*node.propagate_down, *layer.param_propagate_down], strict=True
    ):
        if has_diff and layer.needs_backward:
            log.info("    [Backward] Layer %s, %s diff: %g", layer.name, what, _mean(blob.asum_diff(), blob))


def debug_params(params: Iterable[Blob]) -> None:
    sums = np.zeros(4)
    for blob in params:
        sums += blob.asum_data(), blob.asum_diff(), blob.sumsq_data(), blob.sumsq_diff()
    line = "    [Backward] All net params (data, diff): L1 norm = (%g, %g); L2 norm = (%g, %g)"
    log.info(line, *sums[:2], *np.sqrt(sums[2:]))


def _mean(total: float, blob: Blob) -> float:
    return total / blob.count() if blob.count() else math.nan
