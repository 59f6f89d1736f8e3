"""The sliding windows that convolution and pooling share: im2col is a copy of this view."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

from caffeviz.device import array_module
from caffeviz.net.side import Array

Sizes = tuple[int, ...]


class Windows:
    """``output`` windows of ``kernel`` values each, over the last axes of an array, which have ``size``."""

    def __init__(
        self, size: Sizes, kernel: Sizes, stride: Sizes, pad: Sizes, dilation: Sizes, output: Sizes
    ) -> None:
        if min(output, default=1) < 1:
            raise ValueError(f"the kernel {kernel} does not fit into an input of {size} with pad {pad}")
        self.size, self.kernel, self.stride, self.pad = size, kernel, stride, pad
        self.dilation, self.output = dilation, output
        reach = (
            (o - 1) * s + (k - 1) * d + 1 for o, s, k, d in zip(output, stride, kernel, dilation, strict=True)
        )
        self.padded = tuple(max(p + n, r) for p, n, r in zip(pad, size, reach, strict=True))
        self.interior = (..., *(slice(p, p + n) for p, n in zip(pad, size, strict=True)))

    def view(self, padded: Array) -> Array:
        """An array of shape ``(..., *self.padded)`` as ``(..., *kernel, *output)``, with nothing copied."""
        lead = padded.ndim - len(self.size)
        steps = padded.strides[lead:]
        strides = [step * n for by in (self.dilation, self.stride) for step, n in zip(steps, by, strict=True)]
        return array_module(padded).lib.stride_tricks.as_strided(
            padded, padded.shape[:lead] + self.kernel + self.output, (*padded.strides[:lead], *strides)
        )

    def add_up(self, values: Array, padded: Array) -> None:
        """The reverse of copying ``view(padded)``: give each place the sum of the ``values`` that came from it.

        Windows may overlap, but their values at offsets less than a stride apart never do.
        """
        padded[...] = 0
        targets, add = self.view(padded), array_module(padded).add
        blocks = []
        for k, s, d, count in zip(self.kernel, self.stride, self.dilation, self.output, strict=True):
            step = math.ceil(s / d) if count > 1 else k
            if step < 8:  # numpy might loop innermost over so short an axis.
                step = 1
            blocks.append([slice(first, first + step) for first in range(0, k, step)])
        for block in itertools.product(*blocks):
            place = (..., *block, *(slice(None) for _ in self.output))
            target = targets[place]
            add(target, values[place], out=target)


def per_axis(options: Any, field: str, axes: int, default: int | None = None, least: int = 1) -> Sizes:
    """Read ``kernel_size``, ``stride``, ``pad`` or ``dilation``: once, once an axis, or as _h and _w."""
    value = getattr(options, field)
    values: Sequence[int] = [value] * options.HasField(field) if isinstance(value, int) else value
    pair = [field.removesuffix("_size") + end for end in ("_h", "_w")]
    if any(hasattr(options, name) and options.HasField(name) for name in pair):
        if values or axes != 2:
            raise ValueError(f"{pair[0]} and {pair[1]} need a 2-D input, and exclude {field}")
        values, field = [getattr(options, name) for name in pair], " and ".join(pair)
    if not values and default is None:
        raise ValueError(f"{field} is not set")
    if len(values) not in (0, 1, axes):
        raise ValueError(f"{field} is given {len(values)} times for {axes} spatial axes")
    if min(values, default=least) < least:
        raise ValueError(f"{field} must be at least {least}, not {list(values)}")
    return tuple(values) if len(values) == axes else (values[0] if values else default or 0,) * axes
