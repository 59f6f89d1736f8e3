"""Each layer type's translation into standard ONNX operators. Importing this package registers them."""

from caffeviz.onnx.layers import shapes, ssd, values, windows
from caffeviz.onnx.layers.registry import TRANSLATIONS

__all__ = ["TRANSLATIONS", "shapes", "ssd", "values", "windows"]
