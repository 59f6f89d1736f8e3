"""Filling and copying."""

from __future__ import annotations

import numpy as np

from caffeviz.device import transfer
from caffeviz.device.base import device_of
from caffeviz.device.choice import get_mode
from caffeviz.math.declarations import BYTES, STORAGE, ByteCount, Input, Output, Real, Size, declare
from caffeviz.util.arrays import overlap, raw_of


@declare(types=STORAGE)
def set_(n: Size, alpha: Real, y: Output) -> None:
    """``y[i] = alpha``."""
    if y.dtype.kind != "f" and not np.iinfo(y.dtype).min <= alpha <= np.iinfo(y.dtype).max:
        raise ValueError(f"caffe_set: alpha is {alpha:g}, which {y.dtype} cannot hold")
    if alpha == 0:  # As in Caffe: memset is the quickest way to write zeros.
        y.view(np.uint8).fill(0)
    else:
        y.fill(alpha if y.dtype.kind == "f" else int(alpha))


@declare(types=BYTES)
def memset(n: ByteCount, alpha: Real, x: Output) -> None:
    """Set the first ``n`` *bytes* of ``x`` to the low byte of ``alpha``."""
    x.fill(int(alpha) & 0xFF)


@declare(types=BYTES)
def memcpy(n: ByteCount, x: Input, y: Output) -> None:
    """Copy ``n`` *bytes* from ``x`` to ``y``. Each may be on either side."""
    if not overlap(raw_of(x), raw_of(y)):
        transfer.copy(x, y, cause="caffe_gpu_memcpy")


@declare(types=STORAGE)
def copy(n: Size, x: Input, y: Output) -> None:
    """Copy ``n`` elements from ``x`` to ``y``. In GPU mode each may be on either side; in CPU mode, on the host."""
    if get_mode() == "cpu" and (device_of(x) or device_of(y)):
        raise TypeError(
            f"caffe_copy: {'x' if device_of(x) else 'y'} is in device memory, but in CPU mode this call runs "
            "on the host; use cpu_data() or cpu_diff(), or call set_mode_gpu()"
        )
    if not overlap(raw_of(x), raw_of(y)):
        transfer.copy(x, y, cause="caffe_copy")
