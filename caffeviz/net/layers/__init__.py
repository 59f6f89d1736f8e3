"""The built-in layers. Importing this package registers them."""

from caffeviz.net.layers import (
    activations,
    arithmetic,
    classification,
    convolution,
    data,
    feeds,
    functions,
    indexing,
    inner_product,
    losses,
    normalization,
    pooling,
    python,
    reshaping,
    routing,
    ssd,
)

__all__ = [
    "activations",
    "arithmetic",
    "classification",
    "convolution",
    "data",
    "feeds",
    "functions",
    "indexing",
    "inner_product",
    "losses",
    "normalization",
    "pooling",
    "python",
    "reshaping",
    "routing",
    "ssd",
]
