"""Small nets of the SSD layers, and their results in OpenCV 4.

With OpenCV 4 as ``cv2``, ``python -m tests.net.ssd_cases`` records those in tests/data/ssd_cases.npz.
"""

import tempfile
from pathlib import Path

import numpy as np

from caffeviz import TEST, io
from tests.net.cases import ONE, one
from tests.net.helpers import DATA, build, inputs, layer, parse

RECORDED = DATA / "ssd_cases.npz"
VARIANCES = "variance: [0.1, 0.15, 0.2, 0.25]"


def priors(options, top="y", cells=(3, 4)):
    feeds = inputs(x=(1, 1, *cells), image=(1, 1, 30, 50))
    return feeds + one("PriorBox", "prior_box", options, "x image", top)


def detector(options="", batch=1, classes=4, boxes=1, **changes):
    """60 prior boxes, whose offsets and scores are inputs."""
    fields = {
        "share_location": str(boxes == 1).lower(),
        "background_label_id": 0,
        "code_type": "CENTER_SIZE",
        "keep_top_k": 20,
        "confidence_threshold": 0.3,
        "nms_param": "{ nms_threshold: 0.45 top_k: 25 }",
    } | changes
    options += f" num_classes: {classes} " + " ".join(f"{name}: {value}" for name, value in fields.items())
    feeds = inputs(offsets=(batch, 240 * boxes), scores=(batch, 60 * classes))
    return (
        feeds.replace('name: "input"', 'name: "guesses"')
        + priors(f"min_size: 14 aspect_ratio: [2, 3] clip: false {VARIANCES}", "priors")
        + one("DetectionOutput", "detection_output", options, "offsets scores priors")
    )


NETS = {
    "permute": ONE + one("Permute", "permute", "order: [0, 2, 3, 1]"),
    "permute the batch": ONE + one("Permute", "permute", "order: [3, 0, 1, 2]"),
    "normalize": ONE + layer("Normalize"),
    "normalize pixels": ONE
    + one("Normalize", "norm", "across_spatial: false channel_shared: false eps: 0.5"),
    "normalize rows": inputs(x=(3, 5)) + one("Normalize", "norm", "channel_shared: false"),
    "priors": priors(f"min_size: 20.5 max_size: 33.3 aspect_ratio: [2, 0.5, 1, 3] clip: false {VARIANCES}"),
    "priors, two sizes": priors(
        "min_size: [8, 12] max_size: [10, 40] aspect_ratio: 2 flip: false variance: 0.3"
    ),
    "priors, step": priors(f"min_size: 8 step: 7 offset: 0.25 clip: false {VARIANCES}"),
    "priors, steps": priors(f"min_size: 30 step_h: 5 step_w: 9 clip: true {VARIANCES}"),
    "priors, img_size": priors(f"min_size: 8 img_size: 100 {VARIANCES}"),
    "detect": detector(),
    "detect in a batch": detector(batch=3, confidence_threshold=0.95),
    "detect nothing": detector(confidence_threshold=2),
    "detect one class": detector(classes=2, keep_top_k=100, nms_param="{ nms_threshold: 0.2 }"),
    "detect corners": detector(code_type="CORNER", keep_top_k=70),
    "detect and clip": detector("clip: 1", keep_top_k=70),
    "detect without variances": inputs(offsets=(1, 40), scores=(1, 40), priors=(1, 1, 40))
    + detector("variance_encoded_in_target: true", code_type="CORNER").splitlines()[-1],
    "detect without background": detector(background_label_id=4, batch=2),  # OpenCV fails on -1.
    "detect a box a class": detector(boxes=4, background_label_id=2),
    "detect with eta": detector(nms_param="{ nms_threshold: 0.7 eta: 0.5 }", keep_top_k=150),
    "detect ties": detector(classes=2, keep_top_k=30),
}


def seeded(name):
    """The net of that name, with random inputs and parameters."""
    net, rng = build(NETS[name], phase=TEST), np.random.default_rng(0)
    for blob in [net.blobs[top] for top in net.inputs] + [blob for blob, _ in net.learnable]:
        blob.data = rng.uniform(0 if blob.name == "scores" else -1.5, 1, blob.shape)
    if "ties" in name:
        net.blobs["scores"].data = net.blobs["scores"].data.round(1)
    return net


def in_opencv_4(name, folder):
    import cv2

    net = seeded(name)
    io.write_proto_to_text_file(parse(NETS[name]), folder / "net.prototxt")
    net.save(folder / "net.caffemodel")
    theirs = cv2.dnn.readNetFromCaffe(str(folder / "net.prototxt"), str(folder / "net.caffemodel"))
    for top in net.inputs:
        theirs.setInput(net.blobs[top].data.copy(), top)
    return theirs.forward()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        np.savez_compressed(RECORDED, **{name: in_opencv_4(name, Path(scratch)) for name in NETS})
