"""Where a place in one top of a NetSpec lies in another, so that ``crop`` can line the two up.

A map is ``(axis, scale, shift)``: place ``i`` becomes ``scale * i + shift``, in each axis after the channels'
``axis``. The map of a layer that moves nothing has the axis None.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from caffeviz.pycaffe.net_spec import Function, Top, layers

Map = tuple[int | None, Any, Any]
_UNMOVED: Map = (None, 1, 0)

PASS_THROUGH_LAYERS = [  # A script may add its own types.
    *("AbsVal", "BatchNorm", "Bias", "BNLL", "Clip", "Dropout", "Eltwise", "ELU", "Exp", "Log", "LRN"),
    *(
        "MVN",
        "Normalize",
        "Power",
        "PReLU",
        "ReLU",
        "Scale",
        "Sigmoid",
        "Split",
        "Swish",
        "TanH",
        "Threshold",
    ),
]


class UndefinedMapException(Exception):
    """The layer's top has no places that correspond to its bottom's."""


class AxisMismatchException(Exception):
    """Two maps have their channels on different axes."""


def _options(fn: Function, block: str) -> dict[str, Any]:
    return {**fn.params, **fn.params.get(block, {})}


def conv_params(fn: Function) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
    """A sliding layer's axis, stride, kernel size with its dilation, and pad."""
    options = _options(fn, "pooling_param" if fn.type_name == "Pooling" else "convolution_param")

    def per_axis(field: str, default: Any) -> np.ndarray:
        pair = [field.removesuffix("_size") + end for end in ("_h", "_w")]
        if any(name in options for name in pair):
            return np.array([options.get(name, default) for name in pair])
        return np.atleast_1d(options.get(field, default))

    if None in (kernel := per_axis("kernel_size", None)):
        raise UndefinedMapException(f"the {fn.type_name} layer has no kernel_size")
    reach = (kernel - 1) * per_axis("dilation", 1) + 1
    return options.get("axis", 1), per_axis("stride", 1), reach, per_axis("pad", 0)


def crop_params(fn: Function) -> tuple[int, np.ndarray]:
    """A Crop layer's first cropped axis, and its offsets."""
    options = _options(fn, "crop_param")
    return options.get("axis", 2), np.atleast_1d(options.get("offset", 0))


def coord_map(fn: Function) -> Map:
    """From a layer's bottom to its top."""
    if fn.type_name in PASS_THROUGH_LAYERS:
        return _UNMOVED
    if fn.type_name == "Crop":
        axis, offset = crop_params(fn)
        return axis - 1, 1, -offset
    if fn.type_name not in ("Convolution", "Deconvolution", "Im2col", "Pooling"):
        raise UndefinedMapException(f"a {fn.type_name} layer does not keep places")
    axis, stride, reach, pad = conv_params(fn)
    to_centre = axis, stride, (reach - 1) / 2 - pad  # From a window's number to the place of its centre.
    return to_centre if fn.type_name == "Deconvolution" else inverse(to_centre)


def compose(base_map: Map, next_map: Map) -> Map:
    """The map that applies ``next_map`` and then ``base_map``."""
    (axis, scale, shift), (next_axis, next_scale, next_shift) = base_map, next_map
    if None not in (axis, next_axis) and axis != next_axis:
        raise AxisMismatchException(
            f"the channels lie on axis {axis} in one layer and {next_axis} in another"
        )
    return next_axis if axis is None else axis, scale * next_scale, scale * next_shift + shift


def inverse(coord_map: Map) -> Map:
    axis, scale, shift = coord_map
    return axis, 1 / scale, -shift / scale


def _sources(top: Top) -> Iterator[tuple[Top, Map]]:
    """The top and those that it comes from, nearest first, each with the map from there to the top."""
    found, seen = [(top, _UNMOVED)], {top}
    for source, to_top in found:
        yield source, to_top
        fn = source.fn
        with suppress(UndefinedMapException):
            step = compose(to_top, coord_map(fn))
            bottoms = fn.inputs[:1] if fn.type_name == "Crop" else fn.inputs  # Its second lends only a shape.
            found += [(bottom, step) for bottom in bottoms if bottom not in seen]
            seen.update(bottoms)


def coord_map_from_to(top_from: Top, top_to: Top) -> Map:
    """From one top to another, by way of a blob that both come from."""
    to_first = dict(_sources(top_from))
    for source, to_second in _sources(top_to):
        if source in to_first:
            return compose(to_second, inverse(to_first[source]))
    raise RuntimeError("the two tops do not come from one blob through layers that keep places")


def crop(top_from: Top, top_to: Top) -> Top:
    """A Crop layer that cuts out of ``top_from`` the part that lies over ``top_to``."""
    axis, scale, shift = coord_map_from_to(top_from, top_to)
    offsets = -np.atleast_1d(shift)
    whole = offsets.round()
    # pycaffe asserts these, and scripts may expect that.
    if not np.allclose(scale, 1):
        raise AssertionError(f"a crop cannot line up tops whose scales differ by the factor {scale}")
    if not np.allclose(offsets, whole) or (whole < 0).any():
        raise AssertionError(f"a crop's offsets must be whole numbers and not negative, but are {offsets}")
    options = {"axis": 2 if axis is None else axis + 1, "offset": whole.astype(int).tolist()}
    return layers.Crop(top_from, top_to, crop_param=options)
