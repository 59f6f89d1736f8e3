"""Which axis goes where on the screen, and how much of each axis one page holds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

#: A part of an array: a range of indices on each axis.
Window = tuple[range, ...]

LAYOUTS = ("channels", "image", "filters", "images")
_MOST_TILES = 256
_GRID = (16, 32)  # A filter bank's rows and columns on a page.
_MOST_SAMPLES = 1024  # Along one axis of a plane; a screen shows no more.


@dataclass(frozen=True)
class Layout:
    """Axes by role. An axis with no role gets a slider."""

    x: int | None
    y: int | None
    tiles: tuple[int, ...]  # One axis flows in rows; two make a grid.
    colour: int | None
    span: tuple[int, ...]  # Indices on a page, for each axis.
    step: tuple[int, ...]  # Above 1 where a plane is too large, and is sampled.
    names: tuple[str, ...]

    @property
    def has_colours_last(self) -> bool:
        return self.colour is not None and self.x is not None and self.colour > self.x

    def window(self, shape: Sequence[int], at: Sequence[int] | None = None) -> Window:
        """The page that holds the element ``at``, or the first."""
        starts = [i - i % span for i, span in zip(at or [0] * len(shape), self.span, strict=True)]
        return tuple(
            range(start, min(start + span, size), step)
            for start, span, size, step in zip(starts, self.span, shape, self.step, strict=True)
        )


def _paged(
    shape: Sequence[int],
    names: list[str],
    cells: int,
    plane: Sequence[int],
    tiles: Sequence[int],
    colour: int | None = None,
) -> Layout:
    span, step = [1] * len(shape), [1] * len(shape)
    if colour is not None:
        span[colour], cells = shape[colour], max(1, cells // shape[colour])
    room = max(cells // math.prod(shape[axis] for axis in plane), min(16, cells))
    for axis, most in zip(tiles, _GRID if len(tiles) == 2 else [_MOST_TILES], strict=False):
        fit = min(most, math.isqrt(room) if axis != tiles[-1] else room)
        span[axis] = shape[axis] if shape[axis] <= fit else fit - fit % 8 or fit
        room, cells = room // span[axis], cells // span[axis]

    # Sample the longer axis first, so that a thin matrix keeps all its rows.
    sizes = [shape[axis] for axis in plane]
    thin = min(sizes) if len(sizes) == 2 else 1
    samples = cells if thin == 1 else min(_MOST_SAMPLES, max(math.isqrt(cells), cells // thin))
    for axis in plane:
        span[axis], step[axis] = shape[axis], math.ceil(shape[axis] / samples)
    y, x = [None, None, *plane][-2:]
    return Layout(x, y, tuple(tiles), colour, tuple(span), tuple(step), tuple(names))


def layouts_for(shape: Sequence[int], cells: int, weights: bool | None = None) -> dict[str, Layout]:
    """The layouts that suit a shape, with at most ``cells`` values on a page. The likeliest comes first.

    ``weights`` says whether it holds filters. Where that is unknown, small square planes are laid out as
    filters are, but not called so: a net's last activations have such shapes too.
    """
    shape = [max(1, size) for size in shape]
    axes = list(range(len(shape)))
    is_column = len(shape) == 2 and shape[0] <= 32
    while len(axes) > 1 and shape[axes[-1]] == 1 and not is_column:
        axes.pop()  # N x C x 1 x 1 is a matrix.
    names = [f"axis {axis}" for axis in range(len(shape))]
    if len(axes) <= 2:
        return {"channels": _paged(shape, names, cells, axes, [])}
    is_photo = shape[axes[-1]] in (3, 4) and min(shape[axes[-3]], shape[axes[-2]]) > 4
    if is_photo:
        axes[-3:] = axes[-1], axes[-3], axes[-2]  # H x W x RGB or RGBA, as image libraries have it.

    *batch, channel, y, x = axes
    side, is_colour = max(shape[y], shape[x]), is_photo or shape[channel] == 3
    has_many = bool(batch) and shape[batch[-1]] > 1
    kernel_sides = (3, 5, 7, 9, 11) if shape[channel] in (1, 3) else (3, 5)
    is_small = shape[y] == shape[x] and side in kernel_sides
    is_bank = has_many and (is_small if weights is None else weights)
    weights = has_many and weights
    names[channel] = "input" if weights else "channel"
    if len(batch) == 1:
        names[0] = "filter" if weights else "item"

    found = {"channels": _paged(shape, names, cells, [y, x], [channel])}
    if is_colour:
        found["image"] = _paged(shape, names, cells, [y, x], [], channel)
    if has_many:
        tiles = [batch[-1], channel] if shape[channel] > 1 else [batch[-1]]
        found["filters"] = _paged(shape, names, cells, [y, x], tiles)
    if has_many and is_colour:
        found["images"] = _paged(shape, names, cells, [y, x], batch[-1:], channel)

    if is_bank:
        first = "images" if is_colour and shape[batch[-1]] >= 8 else "filters"
    else:
        first = "image" if is_colour and side >= 8 else "channels"
    return {first: found[first], **found}


def grown(window: Window, shape: Sequence[int], cells: int) -> Window:
    """The window with as many of its neighbours as fit in ``cells``, to spare the browser further requests."""
    if math.prod(shape) <= cells:
        return tuple(map(range, shape))
    ranges = list(window)
    for axis in reversed(range(len(shape))):
        fit = cells // (math.prod(map(len, ranges)) // len(ranges[axis]))
        if shape[axis] <= fit:
            ranges[axis] = range(shape[axis])
        elif ranges[axis].step == 1:
            start = max(0, min(ranges[axis].start - (fit - len(ranges[axis])) // 2, shape[axis] - fit))
            ranges[axis] = range(start, start + fit)
    return tuple(ranges)


def within(window: Window, block: Window) -> tuple[slice, ...] | None:
    """Where in the values of ``block`` those of ``window`` lie; None if some are not there."""
    slices = []
    for want, have in zip(window, block, strict=True):
        if want[0] not in have or want[-1] not in have or (len(want) > 1 and want.step % have.step):
            return None
        slices.append(slice(have.index(want[0]), have.index(want[-1]) + 1, max(1, want.step // have.step)))
    return tuple(slices)
