"""pycaffe's names and habits on top of caffeviz. After ``install()``, ``import caffe`` finds them."""

import sys

from caffeviz import current_device, set_mode_cpu, set_mode_gpu, set_random_seed
from caffeviz.net import layer_types as layer_type_list
from caffeviz.net.layers.python import PythonLayer as Layer
from caffeviz.net.layers.python import allow_python_layers
from caffeviz.net.log import log as _log
from caffeviz.net.log import start_logging
from caffeviz.proto import TEST, TRAIN
from caffeviz.pycaffe import classifier, coord_map, io, net_spec, proto
from caffeviz.pycaffe.classifier import Classifier
from caffeviz.pycaffe.net import Net
from caffeviz.pycaffe.net_spec import NetSpec, layers, params, to_proto
from caffeviz.pycaffe.solvers import (
    AdaDeltaSolver,
    AdaGradSolver,
    AdamSolver,
    NesterovSolver,
    RMSPropSolver,
    SGDSolver,
    get_solver,
)

__version__ = "1.0.0"  # Of the pycaffe that this stands in for.

__all__ = [
    "TEST",
    "TRAIN",
    "AdaDeltaSolver",
    "AdaGradSolver",
    "AdamSolver",
    "Classifier",
    "Layer",
    "NesterovSolver",
    "Net",
    "NetSpec",
    "RMSPropSolver",
    "SGDSolver",
    "coord_map",
    "get_solver",
    "init_log",
    "install",
    "io",
    "layer_type_list",
    "layers",
    "params",
    "proto",
    "set_device",
    "set_mode_cpu",
    "set_mode_gpu",
    "set_random_seed",
    "to_proto",
]


def install(python_layers: bool = False) -> None:
    """Make ``import caffe`` give this module for the rest of the process, whatever is on the path.

    With ``python_layers``, a prototxt's Python layers may import, and so run, the modules that they name.
    """
    allow_python_layers(python_layers)
    sys.modules.update(
        {
            "caffe": sys.modules[__name__],
            "caffe.classifier": classifier,
            "caffe.coord_map": coord_map,
            "caffe.io": io,
            "caffe.net_spec": net_spec,
            "caffe.proto": proto,
            "caffe.proto.caffe_pb2": proto.caffe_pb2,
        }
    )


def set_device(device_id: int) -> None:
    """Choose among several CUDA cards. The simulated device stands in for any number."""
    if device_id < 0:
        raise ValueError(f"a device's number is at least 0, not {device_id}")
    if current_device().name == "cuda":
        import cupy

        cupy.cuda.Device(device_id).use()


def init_log(level: int = 0, stderr: bool = True) -> None:
    """Print the solver's log lines to stderr. They are information, which a ``level`` above 0 leaves out."""
    start_logging()
    _log.setLevel("INFO" if stderr and level == 0 else "WARNING")
