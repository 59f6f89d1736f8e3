"""Random numbers. They are drawn on the host for both sides, so one seed gives the same numbers everywhere."""

from __future__ import annotations

import contextlib
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from caffeviz.device.base import device_of
from caffeviz.math.checked import both_sides
from caffeviz.math.declarations import STORAGE, Output, Real, Size, declare
from caffeviz.util.arrays import Array

DEFAULT_SEED = 1701

_generator: Any = None
_seed = DEFAULT_SEED


def set_random_seed(seed: int) -> None:
    """Restart the generator behind every ``caffe_rng_*`` function, filler, dropout mask and crop."""
    global _generator, _seed
    if operator.index(seed) < 0:
        raise ValueError(f"a seed cannot be negative: {seed}")
    _generator, _seed = None, operator.index(seed)


def _rng() -> np.random.Generator:
    global _generator
    if _generator is None:
        _generator = np.random.default_rng(_seed)
    return _generator


@contextlib.contextmanager
def _on_host(r: Array) -> Iterator[np.ndarray]:
    """The buffer itself if numpy can write it, or else a stand-in that is uploaded afterwards."""
    device = device_of(r)
    values = np.empty(r.shape, r.dtype) if device else r
    yield values
    if device:
        device.upload(r, values)


@declare()
def rng_rand() -> int:
    """One random unsigned 32-bit integer."""
    return int(_rng().integers(2**32))


@declare(types={np.dtype("uint32"): "uint32"})
def rng_uniform_bits(n: Size, r: Output) -> None:
    with _on_host(r) as values:
        values[...] = _rng().integers(2**32, size=n, dtype=r.dtype)


@declare()
def rng_uniform(n: Size, a: Real, b: Real, r: Output) -> None:
    most = float(np.finfo(r.dtype).max)
    if not -most <= a <= b <= most:
        raise ValueError(f"rng_uniform: a and b must be finite with a <= b, not {a} and {b}")
    with _on_host(r) as values:
        _rng().random(dtype=r.dtype, out=values)
        values -= 0.5  # Measured from the middle, even the widest range stays finite.
        values *= b / 2 - a / 2
        values *= 2
        values += b / 2 + a / 2
        values.clip(a, b, out=values)


def overloaded_uniform(between: Callable[..., None], bits: Callable[..., None]) -> Callable[..., None]:
    """One name for both of Caffe's signatures."""

    def function(n: int, a: Any = None, b: float | None = None, r: Array = None) -> None:
        """Fill ``r`` uniformly from ``a`` to ``b``, both included. ``(n, r)`` fills uint32 over its whole range."""
        if b is None and (a is None or r is None):
            bits(n, r if a is None else a)
        else:
            between(n, a, b, r)

    function.__name__ = function.__qualname__ = between.__name__
    function.__module__ = between.__module__
    return function


caffe_rng_uniform, caffe_gpu_rng_uniform = map(
    overloaded_uniform,
    both_sides(rng_uniform, "caffe_rng_uniform"),
    both_sides(rng_uniform_bits, "caffe_rng_uniform"),
)


@declare()
def rng_gaussian(n: Size, mu: Real, sigma: Real, r: Output) -> None:
    """Fill ``r`` from a normal distribution."""
    if not 0 < sigma < math.inf:
        raise ValueError(f"rng_gaussian: sigma must be positive and finite, not {sigma}")
    with _on_host(r) as values:
        _rng().standard_normal(dtype=r.dtype, out=values)
        values *= sigma
        values += mu


@declare(types=STORAGE)
def rng_bernoulli(n: Size, p: Real, r: Output) -> None:
    """Fill ``r`` with 1 at probability ``p``, else 0."""
    if not 0 <= p <= 1:
        raise ValueError(f"rng_bernoulli: p must be between 0 and 1, not {p}")
    with _on_host(r) as values:
        values[...] = _rng().random(n) < p
