import sys

import pytest

from caffeviz import pycaffe
from caffeviz.net.layers.python import allow_python_layers


@pytest.fixture
def caffe(tmp_path, monkeypatch):
    """What a script gets from ``import caffe``, in a folder of its own."""
    monkeypatch.chdir(tmp_path)
    pycaffe.install()
    yield __import__("caffe")
    allow_python_layers(False)
    for name in [name for name in sys.modules if name.partition(".")[0] == "caffe"]:
        del sys.modules[name]
