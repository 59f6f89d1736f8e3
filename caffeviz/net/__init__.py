"""Caffe's Net and solvers, built on Blob and the math functions so that all they do shows in a trace."""

from caffeviz.net import layers
from caffeviz.net.gradients import check_gradients
from caffeviz.net.graph import filter_net, insert_splits
from caffeviz.net.history import History, TestResult
from caffeviz.net.layer import Layer, UnsupportedError, layer_types, register_layer
from caffeviz.net.net import Net
from caffeviz.net.outline import LayerOutline, outline
from caffeviz.net.read_log import read_training_log
from caffeviz.net.solver import SGDSolver, get_solver
from caffeviz.proto import TEST, TRAIN

__all__ = [
    "TEST",
    "TRAIN",
    "History",
    "Layer",
    "LayerOutline",
    "Net",
    "SGDSolver",
    "TestResult",
    "UnsupportedError",
    "check_gradients",
    "filter_net",
    "get_solver",
    "insert_splits",
    "layer_types",
    "layers",
    "outline",
    "read_training_log",
    "register_layer",
]
