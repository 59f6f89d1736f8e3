"""pycaffe's Python layers. A prototxt names their code, so nothing is imported until the caller allows it."""

import importlib
from collections.abc import Callable, Sequence
from typing import Any

from caffeviz.blob import Blob
from caffeviz.net.context import Context
from caffeviz.net.layer import MANY, Blobs, ShapedByData, UnsupportedError, register_layer
from caffeviz.proto import LayerParameter

_allowed = False


def allow_python_layers(allowed: bool = True) -> None:
    """Let every net built from now on run the modules that its Python layers name, as in pycaffe."""
    global _allowed
    _allowed = bool(allowed)


class ParameterList(list[Blob]):
    """A Python layer's ``blobs``."""

    def __init__(self, new_blob: Callable[[str, Sequence[int]], Blob]) -> None:
        self._new_blob = new_blob

    def add_blob(self, *shape: int) -> None:
        """Append a learnable blob of zeros."""
        self.append(self._new_blob(str(len(self)), shape or (0,)))


class PythonLayer:
    """What a Python layer's class derives from. It works on the host, through ``.data`` and ``.diff``."""

    param_str: str
    phase: int
    blobs: ParameterList

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        """Called once."""

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        """Shape the tops. Called after ``setup``, and before every forward pass."""

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        """Compute the tops' data."""
        raise NotImplementedError("it has no forward method")

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        """Compute the diffs of the parameters, and of the bottoms marked in ``propagate_down``."""
        raise NotImplementedError("it has no backward method")


@register_layer("Python")
class Python(ShapedByData):
    """Stands in the net for the user's object, which so may use any attribute name for itself.

    Attributes that a Layer does not have are read from that object, and written to it.
    """

    bottom_count = top_count = (0, MANY)
    in_place = True
    runs_users_code = True

    def __init__(self, param: LayerParameter, context: Context | None = None) -> None:
        if not _allowed:
            raise UnsupportedError(
                f"a Python layer would run the module {param.python_param.module!r}. If you trust it, give "
                "the command --python-layers, or in Python first call caffeviz.pycaffe.install(python_layers=True)"
            )
        super().__init__(param, context)

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        options, dtype, prefix = self.param.python_param, self.context.dtype, self.name
        if not options.module or not options.layer:
            raise ValueError("python_param needs both module and layer")
        instance = getattr(importlib.import_module(options.module), options.layer)()
        self.blobs = ParameterList(
            lambda name, shape: Blob(tuple(shape), dtype=dtype, name=f"{prefix}.{name}")
        )
        instance.param_str, instance.phase, instance.blobs = options.param_str, self.phase, self.blobs
        self.instance = instance
        instance.setup(bottom, top)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.instance.reshape(bottom, top)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        self.instance.reshape(bottom, top)
        self.instance.forward(bottom, top)

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        self.instance.backward(top, propagate_down, bottom)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "instance"), name)

    def __setattr__(self, name: str, value: object) -> None:
        if "instance" in vars(self) and name not in vars(self):
            setattr(self.instance, name, value)
        else:
            super().__setattr__(name, value)
