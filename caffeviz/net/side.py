"""One set of names for the accessors and math of both sides, so that a layer is written once."""

from collections.abc import Callable
from typing import Any

from caffeviz import math
from caffeviz.blob import Blob
from caffeviz.device import get_mode

Array = Any  # A numpy array on the host, and a CuPy or simulated one on the device.


class Side:
    """``side.data(blob)`` is ``blob.cpu_data()`` or ``blob.gpu_data()``, ``side.gemm`` is ``caffe_cpu_gemm``
    or ``caffe_gpu_gemm``, and so on."""

    def __init__(self, name: str) -> None:
        def function(stem: str) -> Callable[..., Any]:
            # Caffe leaves the "cpu" out of some host names: caffe_axpy, but caffe_cpu_axpby.
            return getattr(math, f"caffe_{name}_{stem}", None) or getattr(math, f"caffe_{stem}")

        self.name = name
        self.data: Callable[[Blob], Array] = getattr(Blob, f"{name}_data")
        self.diff: Callable[[Blob], Array] = getattr(Blob, f"{name}_diff")
        self.mutable_data: Callable[[Blob], Array] = getattr(Blob, f"mutable_{name}_data")
        self.mutable_diff: Callable[[Blob], Array] = getattr(Blob, f"mutable_{name}_diff")
        self.gemm, self.gemv, self.dot = map(function, ("gemm", "gemv", "dot"))
        self.axpy, self.axpby, self.scal, self.scale = map(function, ("axpy", "axpby", "scal", "scale"))
        self.add, self.sub, self.mul, self.div = map(function, ("add", "sub", "mul", "div"))
        self.set, self.copy, self.sign = map(function, ("set", "copy", "sign"))
        self.sqr, self.sqrt, self.add_scalar = map(function, ("sqr", "sqrt", "add_scalar"))

    def __repr__(self) -> str:
        return f"Side({self.name!r})"


_SIDES = {name: Side(name) for name in ("cpu", "gpu")}


def current_side() -> Side:
    """The side that the mode selects."""
    return _SIDES[get_mode()]
