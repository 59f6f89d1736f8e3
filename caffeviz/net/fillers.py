"""Caffe's fillers: the first values of a layer's parameters, written on the host. Also the bits of random masks."""

import math

import numpy as np

from caffeviz.blob import Blob
from caffeviz.device import array_module
from caffeviz.math import (
    caffe_rng_bernoulli,
    caffe_rng_gaussian,
    caffe_rng_rand,
    caffe_rng_uniform,
    caffe_set,
)
from caffeviz.net.side import Array
from caffeviz.proto import FillerParameter

TYPES = ("constant", "uniform", "gaussian", "positive_unitball", "xavier", "msra", "bilinear")


def check_filler(filler: FillerParameter, shape: tuple[int, ...]) -> None:
    """Refuse a filler that cannot fill this shape."""
    if filler.type not in TYPES:
        raise ValueError(f"unknown filler type {filler.type!r}; the types are {', '.join(TYPES)}")
    if filler.sparse != -1 and filler.type != "gaussian":
        raise ValueError(f"sparse is an option of the gaussian filler, not of {filler.type!r}")
    if not -1 <= filler.sparse <= _rows(shape):
        raise ValueError(f"sparse is {filler.sparse}, but must lie between -1 and {_rows(shape)}")
    if filler.type == "bilinear" and (len(shape) != 4 or shape[2] != shape[3]):
        raise ValueError(f"the bilinear filler needs square filters with 4 axes, not {shape}")


def fill(blob: Blob, filler: FillerParameter) -> None:
    """Overwrite a blob's data as ``filler`` says."""
    check_filler(filler, blob.shape)
    count, data = blob.count(), blob.mutable_cpu_data()
    match filler.type:
        case "constant":
            caffe_set(count, filler.value, data)
        case "uniform":
            caffe_rng_uniform(count, filler.min, filler.max, data)
        case "gaussian":
            caffe_rng_gaussian(count, filler.mean, filler.std, data)
            if filler.sparse >= 0:
                kept = np.empty(blob.shape, np.int32)
                caffe_rng_bernoulli(count, filler.sparse / _rows(blob.shape), kept)
                data *= kept
        case "positive_unitball":
            caffe_rng_uniform(count, 0, 1, data)
            rows = data.reshape(_rows(blob.shape), -1)
            rows /= rows.sum(axis=1, keepdims=True)
        case "xavier":
            limit = math.sqrt(3 / _fan(blob, filler))
            caffe_rng_uniform(count, -limit, limit, data)
        case "msra":
            caffe_rng_gaussian(count, 0, math.sqrt(2 / _fan(blob, filler)), data)
        case "bilinear":
            width = blob.shape[3]
            ramp = 1 - abs(np.arange(width) - (width - 1) / 2) / math.ceil(width / 2)
            data[...] = ramp[:, None] * ramp


class RandomBits:
    """A random uint32 for each value of a blob, made where it lives by hashing a counter with two draws.

    So no mask has to cross to the device, and one seed gives one mask in both modes.
    """

    def __init__(self) -> None:
        self._keys = caffe_rng_rand(), caffe_rng_rand()

    def like(self, part: Array, first: int) -> Array:
        """The bits for a part of the blob that begins with its value number ``first``."""
        bits = array_module(part).arange(first, first + part.size, dtype=np.uint32)
        for key, multiplier in zip(self._keys, (0x85EBCA6B, 0xC2B2AE35), strict=True):
            bits += np.uint32(key)
            bits *= np.uint32(multiplier)
            bits ^= bits >> np.uint32(15)
        bits *= np.uint32(0x9E3779B1)
        return bits.reshape(part.shape)


def _rows(shape: tuple[int, ...]) -> int:
    return shape[0] if shape else 1


def _fan(blob: Blob, filler: FillerParameter) -> float:
    fan_in, fan_out = blob.count() / _rows(blob.shape), blob.count() / _rows(blob.shape[1:])
    fans = {filler.FAN_IN: fan_in, filler.FAN_OUT: fan_out, filler.AVERAGE: (fan_in + fan_out) / 2}
    return fans[filler.variance_norm]
