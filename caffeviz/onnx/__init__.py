"""Exporting a deploy net to ONNX. Only ``caffeviz export`` and ``Net.export_onnx`` reach this package."""

from importlib.util import find_spec

if not (find_spec("onnx") and find_spec("onnxruntime")):
    raise RuntimeError("exporting needs onnx and onnxruntime: pip install onnx onnxruntime")

from caffeviz.onnx.deploy import require_deploy_net
from caffeviz.onnx.exporting import Export, export

__all__ = ["Export", "export", "require_deploy_net"]
