"""Small nets for each layer, and their results here and in real Caffe.

``CAFFE_ENV=... python -m tests.net.cases`` records Caffe's results in tests/data/layer_cases.npz.
"""

import importlib.util
import inspect
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

from caffeviz import TRAIN, Net, io
from tests.net.helpers import DATA, dense, inputs, layer, randomise

RECORDED = DATA / "layer_cases.npz"
FORCE = "force_backward: true "
X = (2, 4, 5, 6)
ONE, TWO, LABELLED = inputs(x=X), inputs(x=X, z=X), inputs(x=X, label=(2, 5, 6))
SMALL, POSITIVE = inputs(x=(2, 3, 2, 4)), inputs(positive=(2, 3, 4))
SCORES, PAIRS = inputs(x=(5, 3), label=(5,)), inputs(x=(8, 6), z=(8, 6), label=(8,))


def one(kind, block, options, bottoms="x", tops="y", more=""):
    return layer(kind, bottoms, tops, f"{block}_param {{ {options} }} {more}")


def conv(options, bottoms="x", tops="y", kind="Convolution"):
    return one(kind, "convolution", f"num_output: 4 {options}", bottoms, tops)


def deconv(options, bottoms="x", tops="y"):
    return conv(options, bottoms, tops, "Deconvolution")


def pool(options, tops="y"):
    return one("Pooling", "pooling", options, "x", tops)


def contrastive(options):
    return one("ContrastiveLoss", "contrastive_loss", options, "x z label", more="loss_weight: 2")


def cross_entropy(options):
    return inputs(x=(3, 4), label=(3, 2, 2)) + one("SigmoidCrossEntropyLoss", "loss", options, "x label")


NETS = {
    "conv": ONE + conv("kernel_size: 3 pad: 1 stride: 2 group: 2"),
    "conv 1x1": ONE + conv("kernel_size: 1"),
    "conv interleaved": inputs(x=(9, 2, 5, 5)) + conv("kernel_size: 2 dilation: 2 pad: 1"),
    "conv 3-D": inputs(x=(2, 2, 3, 4, 3)) + conv("kernel_size: 2"),
    "conv 1-D": ONE + conv("kernel_size: 2 axis: 2"),
    "conv 0-D": ONE + conv("kernel_size: 1 axis: -1"),
    "conv twice": TWO + conv("kernel_size: 2", "x z", "y w"),
    "max": ONE + pool("kernel_size: 3 stride: 2 pad: 1"),
    "average": ONE + pool("pool: AVE kernel_size: 3 stride: 2 pad: 1"),
    "global": ONE + pool("pool: AVE global_pooling: true"),
    "ip": ONE + dense("x", "y"),
    "ip of one": inputs(x=(1, 5))
    + layer("InnerProduct", options="inner_product_param { num_output: 2 transpose: true }"),
    "relu": ONE + layer("ReLU"),
    "leaky": ONE + layer("ReLU", "x", "x", "relu_param { negative_slope: 0.2 }"),
    "prelu": ONE + layer("PReLU", "x", "x"),
    "prelu shared": ONE + layer("PReLU", options="prelu_param { channel_shared: true }"),
    "sigmoid": ONE + layer("Sigmoid"),
    "tanh": ONE + layer("TanH", "x", "x"),
    "lrn": ONE + layer("LRN", options="lrn_param { local_size: 9 k: 2 }"),
    "lrn within": ONE + layer("LRN", options="lrn_param { local_size: 3 norm_region: WITHIN_CHANNEL }"),
    "batchnorm": ONE
    + layer("BatchNorm", "x", "x")
    + layer("Scale", "x", "x", "scale_param { bias_term: true }"),
    "scalar scale": ONE + layer("Scale", options="scale_param { num_axes: 0 bias_term: true }"),
    "scale by bottom": inputs(x=X, z=(2, 4))
    + layer("Scale", "x z", options="scale_param { axis: 0 bias_term: true }"),
    "sum": TWO + layer("Eltwise", "x z x", options="eltwise_param { coeff: [1, -2, 0.5] }"),
    "product": TWO + layer("Eltwise", "x z x", options="eltwise_param { operation: PROD }"),
    "quick product": TWO
    + layer("Eltwise", "x z", options="eltwise_param { operation: PROD stable_prod_grad: false }"),
    "maximum": inputs(x=X, z=X, w=X) + layer("Eltwise", "x z w", options="eltwise_param { operation: MAX }"),
    "concat": TWO + layer("Concat", "x z", options="concat_param { axis: -1 }"),
    "split": ONE + layer("Split", "x", "a b c"),
    "flatten": ONE + layer("Flatten"),
    "softmax": ONE + layer("Softmax", "x", "x"),
    "softmax loss": LABELLED
    + layer("SoftmaxWithLoss", "x label", "y", "loss_weight: 3 loss_param { ignore_label: 0 }"),
    "euclidean": TWO + layer("EuclideanLoss", "x z"),
    "loss read twice": TWO + layer("EuclideanLoss", "x z", "y", "loss_weight: 2") + layer("TanH", "y", "t"),
    "shared": ONE + dense("x", "a", 3, 'param { name: "w" }') + dense("x", "b", 3, 'param { name: "w" }'),
    "maximum with coeff": TWO + one("Eltwise", "eltwise", "operation: MAX coeff: [2, 3]", "x z"),
    "deconv": SMALL + deconv("kernel_size: 4 stride: 2 pad: 1"),
    "deconv groups": inputs(x=(2, 2, 3, 2)) + deconv("kernel_h: 3 kernel_w: 5 stride: [2, 3] group: 2"),
    "deconv gaps": SMALL + deconv("kernel_size: 2 stride: 3 dilation: 2 bias_term: false"),
    "deconv 1x1": SMALL + deconv("kernel_size: 1"),
    "deconv interleaved": inputs(x=(9, 2, 2, 2)) + deconv("kernel_size: 2"),
    "deconv 3-D": inputs(x=(1, 2, 2, 3, 2)) + deconv("kernel_size: 2 stride: 2"),
    "deconv twice": inputs(x=(1, 2, 3), z=(1, 2, 3)) + deconv("kernel_size: 3 pad: 1", "x z", "y w"),
    "im2col": SMALL + one("Im2col", "convolution", "kernel_size: 2 pad: 1 stride: 2"),
    "im2col 1-D": SMALL + one("Im2col", "convolution", "kernel_size: 2 dilation: 2 axis: 2"),
    "spp": inputs(x=(1, 2, 7, 8)) + one("SPP", "spp", "pyramid_height: 3"),
    "spp average": ONE + one("SPP", "spp", "pyramid_height: 2 pool: AVE"),
    "spp of one level": SMALL + one("SPP", "spp", "pyramid_height: 1"),
    "crop": inputs(x=X, z=(2, 1, 2, 3)) + one("Crop", "crop", "offset: 2", "x z"),
    "crop channels": inputs(x=X, z=(1, 2, 4, 3)) + one("Crop", "crop", "axis: 1 offset: [2, 0, 1]", "x z"),
    "slice": SMALL + one("Slice", "slice", "axis: -1 slice_point: [1, 2]", "x", "a b c"),
    "slice the batch": SMALL + one("Slice", "slice", "slice_dim: 0", "x", "a b"),
    "slice whole": SMALL + layer("Slice"),
    "reshape": SMALL + one("Reshape", "reshape", "shape { dim: [0, -1, 2] }") + layer("TanH", "y", "t"),
    "reshape part": SMALL + one("Reshape", "reshape", "shape { dim: [6] } axis: 1 num_axes: 2"),
    "reshape append": SMALL + one("Reshape", "reshape", "shape { dim: [1] } axis: -1 num_axes: 0"),
    "tile": SMALL + one("Tile", "tile", "axis: 2 tiles: 3"),
    "silence": SMALL + layer("Silence", "x", "") + layer("TanH"),
    "parameter": SMALL
    + one("Parameter", "parameter", "shape { dim: [2, 3, 2, 4] }", "", "w")
    + one("Eltwise", "eltwise", "operation: PROD", "x w"),
    "bias": SMALL + one("Bias", "bias", "num_axes: -1"),
    "bias in place": SMALL + layer("Bias", "x", "x"),
    "bias by bottom": inputs(x=(2, 3, 4), z=(2, 3)) + one("Bias", "bias", "axis: 0", "x z"),
    "mvn": SMALL + layer("MVN"),
    "mvn across": inputs(x=(2, 5)) + one("MVN", "mvn", "across_channels: true"),
    "mvn mean": SMALL + one("MVN", "mvn", "normalize_variance: false", "x", "x"),
    **{
        f"reduction {op}": SMALL + one("Reduction", "reduction", f"operation: {op} axis: {axis} coeff: 2")
        for axis, op in enumerate(["SUM", "MEAN", "SUMSQ", "ASUM"])
    },
    "absval": SMALL + layer("AbsVal"),
    "bnll": SMALL + layer("BNLL"),
    "elu": SMALL + one("ELU", "elu", "alpha: 0.5", "x", "x"),
    "exp": SMALL + layer("Exp", "x", "x"),
    "exp base": SMALL + one("Exp", "exp", "base: 2 scale: -0.5 shift: 1"),
    "log": POSITIVE + layer("Log", "positive"),
    "log base": POSITIVE + one("Log", "log", "base: 10 scale: 2 shift: 1", "positive"),
    "power": POSITIVE + one("Power", "power", "power: -1.5 scale: 2 shift: 1", "positive"),
    "power 2": SMALL + one("Power", "power", "power: 2 shift: -1"),
    "power 1": SMALL + one("Power", "power", "scale: -3"),
    "power 0": SMALL + one("Power", "power", "power: 0"),
    "contrastive": PAIRS + contrastive("margin: 4"),
    "contrastive legacy": PAIRS + contrastive("margin: 12 legacy_version: true"),
    "cross-entropy": cross_entropy(""),
    "cross-entropy valid": cross_entropy("ignore_label: 1 normalize: true"),
    "cross-entropy full": cross_entropy("ignore_label: 0 normalization: FULL"),
    "hinge": SCORES + layer("HingeLoss", "x label", "y", "loss_weight: 2"),
    "hinge L2": SCORES + one("HingeLoss", "hinge_loss", "norm: L2", "x label"),
    "multinomial": inputs(positive=(4, 3), label=(4,)) + layer("MultinomialLogisticLoss", "positive label"),
    # Caffe 1.0's CPU build lacks these, gets them wrong in place, or draws other numbers.
    "only here: clip": SMALL + one("Clip", "clip", "min: -0.5 max: 1", "x", "x"),
    "only here: swish": SMALL + one("Swish", "swish", "beta: 1.5", "x", "x"),
    "only here: bnll": SMALL + layer("BNLL", "x", "x"),
    "only here: lrn": ONE + layer("LRN", "x", "x"),
    "only here: power": SMALL + one("Power", "power", "power: 3", "x", "x"),
    "only here: dropout": ONE + layer("Dropout", "x", "x"),
    "only here: stochastic": inputs(positive=X)
    + one("Pooling", "pooling", "pool: STOCHASTIC kernel_size: 3 stride: 2", "positive"),
}

# Caffe aborts if force_backward reaches these layers' indices, so a parameter and a loss ask for the gradient.
UNFORCED = {
    "embed": inputs(label=(2, 3))
    + one("Embed", "embed", "input_dim: 3 num_output: 4", "label", "y", "loss_weight: 1"),
    "batch reindex": inputs(x=(3, 2, 2), label=(5,))
    + layer("Bias", "x", "b")
    + layer("BatchReindex", "b label", "y", "loss_weight: 1"),
    "filter": inputs(x=(6, 2), label=(6, 1))
    + layer("Bias", "x", "b")
    + layer("Filter", "b label", "f")
    + layer("TanH", "f", "y", "loss_weight: 1"),
    "infogain": inputs(x=(2, 3, 2), label=(2, 2), matrix=(3, 3))
    + layer("Bias", "x", "b")
    + one("InfogainLoss", "loss", "ignore_label: 0", "b label matrix"),
}

IMAGES = 'source: "images.txt" root_folder: "images/" batch_size: 2'
FORWARD_ONLY = {
    "threshold": SMALL + one("Threshold", "threshold", "threshold: 0.3"),
    "argmax": SMALL + layer("ArgMax"),
    "argmax with values": inputs(x=(2, 6)) + one("ArgMax", "argmax", "top_k: 3 out_max_val: true"),
    "argmax of ties": inputs(label=(2, 6, 3)) + one("ArgMax", "argmax", "top_k: 4 axis: 1", "label"),
    "argmax values": SMALL + one("ArgMax", "argmax", "top_k: 2 axis: -1 out_max_val: true"),
    "infogain file": SCORES + one("InfogainLoss", "infogain_loss", 'source: "matrix.binaryproto"', "x label"),
    "dummy": one("DummyData", "dummy_data", "shape { dim: [2, 3] } data_filler { value: 2 }", "", "a b")
    + one("Power", "power", "shift: 1", "a", "a"),
    "dummy legacy": one(
        "DummyData", "dummy_data", "num: [2, 1] channels: 3 height: 1 width: [1, 2]", "", "a b"
    ),
    "memory": one(
        "MemoryData", "memory_data", "batch_size: 2 channels: 1 height: 2 width: 3", "", "data label"
    ),
    "hdf5": one("HDF5Data", "hdf5_data", 'source: "arrays.txt" batch_size: 4', "", "data label"),
    "images": one(
        "ImageData",
        "image_data",
        f"{IMAGES} new_height: 5 new_width: 7",
        "",
        "data label",
        "transform_param { scale: 0.5 mean_value: [1, 2, 3] }",
    ),
    "images in grey": one(
        "ImageData", "image_data", 'source: "grey.txt" batch_size: 1 is_color: false', "", "data label"
    ),
}
PASSES = 3  # Of each net that runs only forward, so that a data layer comes round to its start.
MEMORY = np.arange(24, dtype=np.float32).reshape(4, 1, 2, 3), np.float32([3, 1, 4, 1]).reshape(4, 1, 1, 1)
IN_CAFFE = {name: FORCE + text for name, text in NETS.items() if not name.startswith("only here")}
IN_CAFFE |= UNFORCED | FORWARD_ONLY


def write_files(folder):
    """What the nets above read."""
    shutil.copytree(DATA / "written/images", folder / "images")
    (folder / "images.txt").write_text("rgb.png 3\npalette.png 1\nrgb16.png 4\n", encoding="utf-8")
    (folder / "grey.txt").write_text("images/grey.png 5\nimages/grey16.png -2\n", encoding="utf-8")
    (folder / "arrays.txt").write_text("3.h5\n2.h5\n", encoding="utf-8")
    matrix = io.array_to_blobproto(np.arange(9, dtype=np.float32).reshape(1, 1, 3, 3))
    io.write_proto_to_binary_file(matrix, folder / "matrix.binaryproto")
    if not importlib.util.find_spec("h5py"):  # Then the tests of HDF5 skip.
        return
    import h5py

    for rows in 3, 2:
        with h5py.File(folder / f"{rows}.h5", "w") as file:
            file["data"], file["label"] = (
                np.arange(rows * 6).reshape(rows, 2, 3) / rows,
                np.arange(rows) + rows,
            )


def run(net, arrays, backward):
    """Give a net, ours or Caffe's, the inputs, parameters and top diffs in ``arrays``, and return its results."""
    results = {}
    params = {f"{name}.{i}": blob for name, blobs in net.params.items() for i, blob in enumerate(blobs)}
    for name, blob in [*params.items(), *((name, net.blobs[name]) for name in net.inputs)]:
        blob.data[...] = arrays["given." + name]
    if net.layers[0].type == "MemoryData":
        (getattr(net, "set_input_arrays", None) or net.layers[0].reset)(*MEMORY)
    for i in range(1 if backward else PASSES):
        results.update({f"out.{i}.{name}": np.array(values) for name, values in net.forward().items()})
    if backward:
        for name in net.outputs:
            net.blobs[name].diff[...] = arrays["top." + name]
        net.backward()
        results.update({"diff." + name: np.array(net.blobs[name].diff) for name in net.inputs})
        results.update({"diff." + name: np.array(blob.diff) for name, blob in params.items()})
    return results


def run_in_caffe(nets, folder):
    """For each net, random values for it to start from and what real Caffe makes of them."""
    rng = np.random.default_rng(0)
    for i, (name, text) in enumerate(nets.items()):
        (folder / f"{i}.prototxt").write_text(text, encoding="utf-8")
        net = randomise(Net(folder / f"{i}.prototxt", TRAIN))
        given = {f"given.{key}": net.blobs[key].data.copy() for key in net.inputs}
        given |= {
            f"given.{key}.{j}": b.data.copy() for key, bs in net.params.items() for j, b in enumerate(bs)
        }
        if name not in FORWARD_ONLY:
            given |= {f"top.{key}": np.float32(rng.normal(size=y.shape)) for key, y in net.forward().items()}
        np.savez(folder / f"{i}.npz", **given)
    script = f"""
import caffe, numpy as np
from numpy import array, float32
PASSES, MEMORY = {PASSES}, {MEMORY!r}
{inspect.getsource(run)}
for i, backward in enumerate({[name not in FORWARD_ONLY for name in nets]}):
    given = dict(np.load("%d.npz" % i))
    np.savez("%d.npz" % i, **given, **run(caffe.Net("%d.prototxt" % i, caffe.TRAIN), given, backward))
"""
    python, quiet = Path(os.environ["CAFFE_ENV"], "bin/python"), {**os.environ, "GLOG_minloglevel": "2"}
    subprocess.run([python, "-c", script], cwd=folder, env=quiet, check=True)
    return {name: dict(np.load(folder / f"{i}.npz")) for i, name in enumerate(nets)}


def assert_same_as_caffe(net, arrays, backward=True):
    results = run(net, arrays, backward)
    assert set(results) == {key for key in arrays if key.startswith(("out.", "diff."))}
    for key, values in results.items():
        assert_allclose(values, arrays[key], rtol=1e-4, atol=1e-4, err_msg=key, strict=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write_files(Path(scratch))
        cases = run_in_caffe(IN_CAFFE, Path(scratch))
    np.savez_compressed(RECORDED, **{f"{name}/{key}": a[key] for name, a in cases.items() for key in a})
