"""Lesson 09, convolution, and lesson 10, a whole net."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import caffeviz
from caffeviz.course.checking import exercise
from caffeviz.course.exercises.gemm import blaming_sizes, product
from caffeviz.course.trial import Trial
from caffeviz.syncedmem import HEAD_AT_CPU, HEAD_AT_GPU, SYNCED, UNINITIALIZED


def _windows(images: np.ndarray, kernel: int, stride: int = 1) -> np.ndarray:
    """The axes are those of the images, then the window's rows and columns."""
    return sliding_window_view(images, (kernel, kernel), axis=(-2, -1))[..., ::stride, ::stride, :, :]


@exercise
def output_size(trial: Trial) -> None:
    """Padding goes on both ends. Count the steps that fit after the first window, then add that window."""
    stride, pad, (kernel,), (size,) = (
        trial.choose(1, 2, 3),
        trial.choose(0, 1, 2),
        trial.sizes(1),
        trial.sizes(1, 9, 60),
    )
    wanted = len(range(-pad, size + pad - kernel + 1, stride))
    mistakes = {
        "That pads only one end.": len(range(0, size + pad - kernel + 1, stride)),
        "The first window is not counted.": wanted - 1,
        "A window that hangs over the end is counted.": wanted + 1,
    }
    trial.expect(trial.run(size, kernel, stride, pad), wanted, mistakes=mistakes)


@exercise
def im2col(trial: Trial) -> None:
    """A column is one window, flattened as a filter is: channel first, then row, then column."""
    kernel, stride = trial.choose(2, 3), trial.choose(1, 2)
    image = trial.array(trial.choose(2, 1, 3), *trial.sizes(2, 4, 8))

    def laid_out(*axes: int) -> np.ndarray:
        return _windows(image, kernel, stride).transpose(axes).reshape(len(image) * kernel**2, -1)

    col = laid_out(0, 3, 4, 1, 2)
    mistakes = {
        "Your windows are rows.": col.T,
        "In your columns the channel changes fastest.": laid_out(3, 4, 0, 1, 2),
        "Your windows go down the image first, and should go across.": laid_out(0, 3, 4, 2, 1),
    }
    trial.expect(trial.run(image, kernel, stride), col, mistakes=mistakes)


@exercise
def apply_filters(trial: Trial) -> None:
    """m counts the filters, k the values of one filter, and n the pixels of one feature map."""
    count, channels = trial.sizes(2, 2, 4)
    weights, windows = (
        trial.array(count, channels, 3, 3),
        _windows(trial.array(channels, *trial.sizes(2, 4, 6)), 3),
    )
    wanted = np.einsum("fcij,cyxij->fyx", weights, windows)
    col = trial.blob("col", windows.transpose(0, 3, 4, 1, 2).reshape(9 * channels, -1))
    old = trial.array(*wanted.shape)
    top = trial.blob("top", old, HEAD_AT_GPU)
    trial.run(trial.blob("filters", weights, SYNCED), col, top)
    with blaming_sizes(trial, (count, wanted[0].size, 9 * channels), planes=top):
        trial.expect_blob(top, wanted, mistakes={"beta = 1 added in the old values of top.": wanted + old})
    trial.expect_calls("caffe_gpu_gemm", 1)
    trial.expect_transfers(at_most=1)


@exercise
def pointwise(trial: Trial) -> None:
    """One image, read as channels x pixels, is its own col buffer. A whole batch is not."""
    num, count, channels, height, width = trial.sizes(5, 2, 6)
    weights, images = trial.array(count, channels, 1, 1), trial.array(num, channels, height, width)
    wanted = np.stack([product(weights[:, :, 0, 0], image) for image in images])
    top = trial.blob("top", wanted, UNINITIALIZED)
    trial.run(trial.blob("filters", weights, HEAD_AT_GPU), trial.blob("bottom", images, HEAD_AT_GPU), top)
    with blaming_sizes(trial, (count, height * width, channels)):
        trial.expect_blob(top, wanted)
    trial.expect_calls("caffe_gpu_gemm", num)
    trial.expect_transfers(at_most=0)


def _net(shape: tuple[int, ...], *layers: str, **options: Any) -> Any:
    source = f'name: "input" type: "Input" top: "data" input_param {{ shape {{ dim: {list(shape)} }} }}'
    text = "force_backward: true " + " ".join(f"layer {{ {layer} }}" for layer in (source, *layers))
    return caffeviz.Net(
        caffeviz.io.parse_text(text, caffeviz.proto.NetParameter)[0], caffeviz.TEST, **options
    )


def _dense(name: str, bottom: str, outputs: int) -> str:
    wiring = f'name: "{name}" type: "InnerProduct" bottom: "{bottom}" top: "{name}"'
    return f"{wiring} inner_product_param {{ num_output: {outputs} }}"


@exercise(trials=4)
def classify(trial: Trial) -> None:
    """Scale the pixels as in training, and reshape the input blob to the batch before forward()."""
    caffeviz.set_mode_gpu()
    images = trial.rng.integers(0, 256, (trial.sizes(1, 20, 30)[0], 1, 28, 28), dtype=np.uint8)
    softmax = 'name: "prob" type: "Softmax" bottom: "ip2" top: "prob"'
    net = _net((1, 1, 28, 28), _dense("ip2", "data", 10), softmax)
    weights = trial.rng.normal(size=(10, 784)) / 8
    bias = -weights.sum(axis=1) / 2  # Centres the scores of scaled images, and only of those.
    for blob, values in zip(net.params["ip2"], (weights, bias), strict=True):
        blob.data = values
    net.forward()
    scores = product(images.reshape(-1, 784).astype(float), weights.T)
    top_two = np.sort(scores / 256 + bias)[:, -2:]
    clear = top_two[:, 1] - top_two[:, 0] > 0.1  # So that 1 / 255 and rounding make no difference.
    unscaled = {"The pixels were not scaled.": (scores + bias).argmax(axis=1)[clear]}
    trial.expect(
        trial.run(net, images[clear]), (scores / 256 + bias).argmax(axis=1)[clear], mistakes=unscaled
    )
    trial.expect_transfers(at_most=3)


@exercise(trials=4)
def weight_norms(trial: Trial) -> None:
    """A blob can sum its own squares on the side where its head is."""
    inputs, hidden, outputs = trial.sizes(3)
    net = _net((1, inputs), _dense("ip1", "data", hidden), _dense("ip2", "ip1", outputs))
    wanted = {}
    for name, (weights, bias) in net.params.items():
        weights.data, bias.data = trial.array(*weights.shape), trial.array(*bias.shape)
        wanted[name] = float(np.sqrt(np.square(weights.cpu_data()).sum()))
        weights.mutable_gpu_data()
    norms = trial.run(net)
    trial.require(isinstance(norms, dict) and norms.keys() == wanted.keys(), "Return a dict by layer name.")
    for name, norm in wanted.items():
        trial.expect(norms[name], norm, f"The length of {name}'s weights", {"That is its square.": norm**2})
    trial.expect_transfers(at_most=0, scalars=len(wanted))


@exercise(trials=4)
def conv_gemm(trial: Trial) -> None:
    """Caffe convolves one image at a time, so the batch size is not among the three."""
    (num, filters, channels, kernel), size = trial.sizes(4), trial.sizes(2, 9, 14)
    options = f"convolution_param {{ num_output: {filters} kernel_size: {kernel} }}"
    conv = f'name: "conv" type: "Convolution" bottom: "data" top: "conv" {options}'
    net = _net((num, channels, *size), conv, images_per_gemm=1)
    with caffeviz.record(light=True) as truth:
        net.forward()
    sizes = next(call.args for call in truth.calls if call.name == "caffe_cpu_gemm")
    result = trial.run(net.params["conv"][0].shape, net.blobs["conv"].shape)
    trial.expect(result, (sizes["m"], sizes["n"], sizes["k"]))


@exercise(name="Square", trials=4)
def square_layer(trial: Trial) -> None:
    """self.side has the accessors of the current mode. By the chain rule, the bottom's diff is 2 x times the top's."""
    head, shape = trial.choose(HEAD_AT_GPU, HEAD_AT_CPU), trial.sizes(2)
    if head is HEAD_AT_GPU:
        caffeviz.set_mode_gpu()
    x, dy, old = (trial.array(*shape) for _ in range(3))
    bottom = trial.blob("bottom", x, head, old)
    top = trial.blob("top", trial.array(*shape), head, dy)

    def forward_and_backward(bottom: Any, top: Any) -> None:
        layer = trial.answer(caffeviz.proto.LayerParameter(name="square", type="Square"))
        layer.setup([bottom], [top])
        layer.reshape([bottom], [top])
        layer.forward([bottom], [top])
        layer.backward([top], [True], [bottom])

    trial.run(bottom, top, call=forward_and_backward)
    trial.expect_blob(top, x * x)
    mistakes = {"The top's diff is missing.": 2 * x, "The old diff should be replaced.": old + 2 * x * dy}
    trial.expect_blob(bottom, 2 * x * dy, diff=True, mistakes=mistakes)
    trial.expect_transfers(at_most=0)
