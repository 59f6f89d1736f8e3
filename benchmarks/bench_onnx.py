"""Exported models on onnxruntime, beside OpenCV 4's dnn on the Caffe files: their time, and their results.

``python -m benchmarks.bench_onnx [WORD ...]`` runs the models whose names hold one of the words. PEER_PYTHON names
an interpreter that has OpenCV 4 and onnxruntime, and RES10 the folder of res10's deploy.prototxt and caffemodel.
"""

import json
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
from matplotlib import cbook

from benchmarks import nets
from benchmarks.bench_net import PUBLIC
from benchmarks.harness import HEADER, Row, fresh, run
from caffeviz import TEST, Net, io
from caffeviz.proto import BlobProto, NetParameter

RES10 = Path(os.environ.get("RES10", "RES10"))
RES10_FILES = RES10 / "deploy.prototxt", RES10 / "res10_300x300_ssd_iter_140000.caffemodel"


def _public(stem: str, trained: bool = True) -> tuple[Path, Path | None]:
    return PUBLIC / f"{stem}.prototxt", PUBLIC / f"{stem}.caffemodel" if trained else None


MODELS: dict[str, tuple[Path | None, Path | None]] = {
    "res10": RES10_FILES,
    "res10, float16": RES10_FILES,
    "WeChat's detector": _public("wechat/detect"),
    "WeChat's upscaler": _public("wechat/sr"),
    "RFB-320": _public("ssd/RFB-320"),
    "MTCNN's first net": _public("mtcnn/det1"),
    "MTCNN's first net, 320 x 240": _public("mtcnn/det1"),
    "MTCNN's second net": _public("mtcnn/det2"),
    "MobileNet-SSD": _public("forks/mobilenet_ssd_deploy", trained=False),
    "GoogLeNet": _public("bvlc/googlenet_deploy", trained=False),
    "ResNet-50": _public("deploy/resnet50", trained=False),
    "FCN-8s": (None, None),
}

# Both run on one thread of one process, in turns, and the clock is the processor's.
PEER = """
import json, os, sys, time, timeit
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import cv2, numpy as np, onnxruntime
cv2.setNumThreads(1)
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession("net.onnx", options)
net, images = cv2.dnn.readNetFromCaffe("net.prototxt", "net.caffemodel"), np.load("images.npy")
source, results = session.get_inputs()[0].name, [output.name for output in session.get_outputs()]
*others, last = net.getUnconnectedOutLayersNames()
last_layers = [last, *others]  # In the export's order.
def theirs():
    net.setInput(images)
    return net.forward(last_layers)
def ours():
    return session.run(results, {source: images})
np.savez("opencv4.npz", *theirs())
np.savez("onnxruntime.npz", *ours())
timers = [timeit.Timer(work, timer=time.process_time) for work in (ours, theirs)]
calls = max(1, int(0.05 / timeit.timeit(theirs, number=1)))
print(json.dumps([[timer.timeit(calls) / calls for timer in timers] for _ in range(int(sys.argv[1]))]))
"""


def _random_weights(param: NetParameter) -> NetParameter:
    """Weights that keep the values of a deep net near 1, with no two channels alike."""
    net, rng = Net(param, TEST), np.random.default_rng(0)
    for layer in net.layers:
        for blob in layer.blobs:
            if blob.num_axes > 1:
                blob.data = rng.standard_normal(blob.shape, np.float32) * (2 / blob.count(1)) ** 0.5
            elif blob.name.endswith(("bias", "mean")):
                blob.data = rng.normal(0, 0.1, blob.shape)
            else:
                blob.data = rng.uniform(0.5, 1, blob.shape)
            if "mbox_conf" in layer.name:  # Or else no class would stand out enough to be detected.
                blob.data *= 4
    return net.to_proto()


def _halved(model: NetParameter) -> NetParameter:
    """With the convolutions' weights in float16, as OpenCV's shrinkCaffeModel stores them."""
    for blob in (blob for layer in model.layer if layer.type == "Convolution" for blob in layer.blobs):
        values = io.blobproto_to_array(blob).astype("<f2")
        blob.CopyFrom(BlobProto(shape=blob.shape, raw_data_type="FLOAT16", raw_data=values.tobytes()))
    return model


def _images(name: str, shape: Sequence[int]) -> np.ndarray:
    """A portrait, or for WeChat's models a QR code in one, scaled as the model expects."""
    image = cv2.imread(str(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)))
    assert image is not None
    if name.startswith("WeChat"):
        image = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        image[100:350, 100:350] = cv2.resize(
            cv2.QRCodeEncoder.create().encode("Caffe"), (250, 250), None, 0, 0, 0
        )
    scale, mean = (1, 117) if name.startswith("res10") else (255, 0) if image.ndim == 2 else (128, 127)
    return cv2.dnn.blobFromImages([image] * shape[0], 1 / scale, (shape[3], shape[2]), (mean,) * 3)


def _prepare(name: str, folder: Path) -> None:
    """Write the Caffe files, an input and the export, and run that in this OpenCV."""
    prototxt, caffemodel = MODELS[name]
    param = io.read_net_params_from_text_file(prototxt) if prototxt else nets.fcn8s(375, 500)
    param.layer[0].input_param.shape[0].dim[0] = 1
    model = io.read_net_params_from_binary_file(caffemodel) if caffemodel else _random_weights(param)
    io.write_proto_to_text_file(param, folder / "net.prototxt")
    io.write_proto_to_binary_file(_halved(model) if "float16" in name else model, folder / "net.caffemodel")
    del model
    outputs = Net(param, TEST, folder / "net.caffemodel").export_onnx(folder / "net.onnx").outputs
    shape = param.layer[0].input_param.shape[0].dim
    images = _images(name, [*shape[:2], 240, 320] if "320 x 240" in name else shape)
    np.save(folder / "images.npy", images)
    exported = cv2.dnn.readNetFromONNX(str(folder / "net.onnx"))
    exported.setInput(images)
    np.savez(folder / "opencv.npz", *exported.forward(list(outputs)))


def _difference(found: np.ndarray, expected: np.ndarray) -> float:
    if found.shape != expected.shape:
        return np.inf
    if expected.shape[:2] == (1, 1) and expected.shape[-1] == 7:  # Boxes with equal scores come in any order.
        gaps = abs(found[0, 0, :, None] - expected[0, 0]).max(axis=2)
        return float(max(gaps.min(axis=0).max(), gaps.min(axis=1).max()))
    return float(abs(found - expected).max() / abs(expected).max())


def _row(name: str, folder: Path) -> Row:
    python, prototxt = os.environ.get("PEER_PYTHON"), MODELS[name][0]
    if not python or (prototxt and not prototxt.exists()):
        return Row(name, note=f"{prototxt} is absent" if python else "PEER_PYTHON is not set")
    fresh(_prepare, name, folder)
    ours, theirs = zip(
        *json.loads(run(python, "-c", PEER, 11 if prototxt else 3, folder=folder)), strict=True
    )
    notes = []
    for runtime, stem in ("onnxruntime", "onnxruntime"), (f"OpenCV {cv2.__version__}", "opencv"):
        with np.load(folder / f"{stem}.npz") as found, np.load(folder / "opencv4.npz") as expected:
            gap = max(_difference(found[key], expected[key]) for key in expected)
        notes.append(f"{runtime} is off by {gap:.0e}" + (" (over 1e-4: missed)" if gap > 1e-4 else ""))
    return Row(
        name, ours, "OpenCV 4's dnn", theirs, 2 if name.startswith("res10") else 1, note=", ".join(notes)
    )


def rows(words: Sequence[str] = ()) -> Iterator[Row]:
    for name in MODELS:
        if not words or any(word in name for word in words):
            with tempfile.TemporaryDirectory() as folder:
                yield _row(name, Path(folder))


if __name__ == "__main__":
    print(HEADER)
    for finished in rows(sys.argv[1:]):
        print(finished, flush=True)
