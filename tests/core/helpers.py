"""Running one test on either side."""

import gzip
import json
from pathlib import Path

import numpy as np

import caffeviz
from caffeviz import math


def recorded(name):
    with gzip.open(Path(__file__).parents[1] / "data" / name, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


class Side:
    """``side.axpy`` is caffe_axpy or caffe_gpu_axpy, and ``side.array`` puts values where it wants them."""

    def __init__(self, name):
        self.name = name

    def array(self, values, dtype=np.float32):
        host = np.array(values, dtype)
        return caffeviz.to_device(host) if self.name == "gpu" else host

    def __getattr__(self, stem):
        prefixes = ["caffe_gpu_"] if self.name == "gpu" else ["caffe_cpu_", "caffe_"]
        for prefix in prefixes:
            if hasattr(math, prefix + stem):
                return getattr(math, prefix + stem)
        raise AttributeError(stem)


def values(array):
    return caffeviz.device.host_values(array).tolist()


def directions(trace):
    return [copy.direction for copy in trace.copies]
