import cv2
import numpy as np

from caffeviz import TEST
from tests.net.helpers import build, randomise

HAS_OPENCV_5 = int(cv2.__version__.split(".")[0]) >= 5


def deployed(*parts, seed=0):
    """A net with random inputs and weights, whose variances are positive."""
    net = randomise(build(*parts, phase=TEST), seed)
    for layer in net.layers:
        for blob in layer.blobs[1:] if layer.type == "BatchNorm" else ():
            blob.data = abs(blob.data) + 0.1
    return net


def inputs_of(net):
    return {name: net.blobs[name].cpu_data().copy() for name in net.inputs}


def in_onnxruntime(path, inputs):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, inputs), strict=True))


def in_opencv(path, inputs, name):
    net = cv2.dnn.readNetFromONNX(str(path))
    for key, values in inputs.items():
        net.setInput(np.ascontiguousarray(values), key)
    return net.forward(name)
