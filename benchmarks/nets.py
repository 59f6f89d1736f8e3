"""The nets that bench_net times: one for each layer, and FCN-8s."""

from pathlib import Path

import numpy as np

from caffeviz import io
from caffeviz.course.samples import fashion_arrays, fashion_lmdb
from caffeviz.proto import NetParameter

Shapes = dict[str, tuple[int, ...]]
Layers = dict[str, tuple[Shapes, str]]  # By a title that starts with the type: the bottoms, and the options.

_MAP, _SCORE = (8, 64, 28, 28), (64, 1000)
MAPS: Shapes = {"x": _MAP}
TWO_MAPS: Shapes = {"x": _MAP, "z": _MAP}
SCORES: Shapes = {"x": _SCORE}
LABELLED: Shapes = {"x": _SCORE, "label": _SCORE[:1]}
RANDOM = 'weight_filler { type: "msra" }'


def _conv(options: str) -> str:
    return f"convolution_param {{ num_output: 64 {options} {RANDOM} }}"


POINTWISE: Layers = {
    "Convolution 1x1": (MAPS, _conv("kernel_size: 1")),
    "Convolution 1x1 on small maps": ({"x": (8, 512, 14, 14)}, _conv("kernel_size: 1")),
}
COMMON_LAYERS: Layers = {
    "Convolution 3x3": (MAPS, _conv("kernel_size: 3 pad: 1")),
    "Convolution depthwise": (MAPS, _conv("group: 64 kernel_size: 3 pad: 1")),
    "Pooling MAX": (MAPS, "pooling_param { kernel_size: 3 stride: 2 }"),
    "Pooling AVE": (MAPS, "pooling_param { pool: AVE kernel_size: 3 stride: 2 }"),
    "InnerProduct": (SCORES, f"inner_product_param {{ num_output: 1000 {RANDOM} }}"),
    **dict.fromkeys(["ReLU", "PReLU", "Sigmoid", "TanH", "LRN", "Dropout", "BatchNorm"], (MAPS, "")),
    "Scale": (MAPS, "scale_param { bias_term: true }"),
    **dict.fromkeys(["Eltwise", "Concat"], (TWO_MAPS, "")),
    "Split": (MAPS, 'top: "other"'),
    "Softmax": (SCORES, ""),
    **dict.fromkeys(["SoftmaxWithLoss", "Accuracy"], (LABELLED, "")),
    "EuclideanLoss": ({"x": _SCORE, "z": _SCORE}, ""),
}
OTHER_LAYERS: Layers = {
    "Deconvolution": (MAPS, _conv("kernel_size: 4 stride: 2 pad: 1")),
    "Deconvolution depthwise": (MAPS, _conv("group: 64 kernel_size: 4 stride: 2 pad: 1")),
    "Im2col": (MAPS, "convolution_param { kernel_size: 3 pad: 1 }"),
    "SPP": (MAPS, "spp_param { pyramid_height: 3 }"),
    "Crop": ({"x": _MAP, "z": (8, 64, 24, 24)}, "crop_param { offset: 2 }"),
    "Slice": (MAPS, 'top: "other"'),
    "Tile": (MAPS, "tile_param { tiles: 2 }"),
    "Reshape": (MAPS, "reshape_param { shape { dim: [0, -1] } }"),
    **dict.fromkeys(["AbsVal", "BNLL", "ELU", "Exp", "Threshold", "Bias", "MVN"], (MAPS, "")),
    "Log": ({"positive": _MAP}, ""),
    "Power": (MAPS, "power_param { power: 2 scale: 0.5 shift: 1 }"),
    "Reduction": (MAPS, "reduction_param { axis: 2 }"),
    "ArgMax": (SCORES, "argmax_param { top_k: 5 }"),
    "Embed": ({"label": (64, 20)}, "embed_param { input_dim: 1000 num_output: 256 } loss_weight: 1"),
    "BatchReindex": ({"x": _MAP, "label": (8,)}, ""),
    "Filter": ({"x": _MAP, "label": (8,)}, ""),
    "HingeLoss": (LABELLED, ""),
    "MultinomialLogisticLoss": ({"positive": _SCORE, "label": _SCORE[:1]}, ""),
    "InfogainLoss": (LABELLED | {"matrix": (1000, 1000)}, ""),
    "SigmoidCrossEntropyLoss": ({"x": _SCORE, "label": _SCORE}, ""),
    "ContrastiveLoss": ({"x": _SCORE, "z": _SCORE, "label": _SCORE[:1]}, ""),
}
# Timed forward only: they have no gradient, or Caffe aborts if force_backward asks for that of their indices.
NO_GRADIENT = ("Accuracy", "ArgMax", "Threshold", "BatchReindex", "Filter", "InfogainLoss")


def values(name: str, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Random values for the input of this name."""
    if name == "label":
        return rng.integers(2, size=shape).astype(np.float32)
    normal = rng.standard_normal(shape, np.float32)
    return abs(normal) + 0.1 if name == "positive" else normal


def _parse(text: str) -> NetParameter:
    return io.parse_text(text, NetParameter)[0]


def _layer(kind: str, name: str, bottoms: list[str], options: str = "", top: str = "") -> str:
    wiring = " ".join(f'bottom: "{bottom}"' for bottom in bottoms)
    return f'layer {{ name: "{name}" type: "{kind}" {wiring} top: "{top or name}" {options} }}'


def _input(name: str, shape: tuple[int, ...]) -> str:
    return _layer("Input", name, [], f"input_param {{ shape {{ dim: {list(shape)} }} }}")


def _silence(*bottoms: str) -> str:
    """In a real net another layer reads these, so that forward() has no copy of them to return."""
    return f'layer {{ name: "end" type: "Silence" bottom: {list(bottoms)} }}'


def one_layer(kind: str, shapes: Shapes, options: str, times: int) -> NetParameter:
    """The layer on its inputs, with ``times`` the batch."""
    inputs = [_input(name, s if name == "matrix" else (s[0] * times, *s[1:])) for name, s in shapes.items()]
    end = _silence("out") if kind in NO_GRADIENT else ""
    param = _parse("".join([*inputs, _layer(kind, "out", list(shapes), options), end]))
    param.force_backward = kind not in (*NO_GRADIENT, "Embed")
    return param


def data_layers(folder: Path) -> dict[str, NetParameter]:
    """Each layer that reads files, by its title. The files go into ``folder``."""
    import cv2
    import h5py

    from caffeviz.db import open_db

    images, labels = fashion_arrays("test")
    with h5py.File(folder / "fashion.h5", "w") as file:
        file.update(data=np.float32(images), label=np.float32(labels))
    (folder / "files.txt").write_text("fashion.h5\n", encoding="utf-8")
    for i in range(32):
        cv2.imwrite(str(folder / f"{i}.jpg"), cv2.resize(images[3 * i : 3 * i + 3, 0].T, (500, 375)))
    (folder / "images.txt").write_text("".join(f"{i}.jpg {i}\n" for i in range(32)), encoding="utf-8")
    large = np.random.default_rng(0).integers(256, size=(96, 3, 256, 256), dtype=np.uint8)
    with open_db(folder / "large", "new", overwrite=True) as db, db.new_transaction() as transaction:
        for i, image in enumerate(large):
            transaction.put(f"{i:08d}", io.array_to_datum(image, i))
    io.write_proto_to_binary_file(io.array_to_blobproto(large[:1] / 2), folder / "mean.binaryproto")

    lmdb = f'backend: LMDB source: "{fashion_lmdb().as_posix()}"'
    crop = "transform_param { scale: 0.5 mean_value: 70 crop_size: %d mirror: true }"
    resized = 'image_data_param { source: "images.txt" batch_size: 32 new_height: 256 new_width: 256 }'
    options = {
        "Data, 64 x 1 x 28 x 28, cropped and mirrored": f"data_param {{ {lmdb} batch_size: 64 }} {crop % 24}",
        "Data, 640 x 1 x 28 x 28, cropped and mirrored": f"data_param {{ {lmdb} batch_size: 640 }} {crop % 24}",
        "Data, 32 x 3 x 256 x 256, cropped and mirrored, with a mean file": """
            data_param { backend: LMDB source: "large" batch_size: 32 }
            transform_param { mean_file: "mean.binaryproto" crop_size: 227 mirror: true }""",
        "ImageData, 32 JPEGs of 500 x 375 to 227 x 227": f"{resized} {crop % 227}",
        "HDF5Data, 640 x 1 x 28 x 28": 'hdf5_data_param { source: "files.txt" batch_size: 640 shuffle: true }',
        "DummyData, 8 x 64 x 28 x 28": """
            dummy_data_param { shape { dim: [8, 64, 28, 28] } data_filler { type: "gaussian" } }""",
    }
    return {
        title: _parse(
            _layer(title.split(",")[0], "data", [], f'top: "label" {text}') + _silence("data", "label")
        )
        for title, text in options.items()
    }


def fcn8s(height: int, width: int) -> NetParameter:
    """VGG-16 made fully convolutional, with scores from three depths upsampled and added, for 21 classes."""
    layers = [_input("data", (1, 3, height, width))]

    def add(kind: str, bottoms: list[str], options: str = "", in_place: bool = False) -> str:
        name = f"{kind.lower()}{len(layers)}"
        layers.append(_layer(kind, name, bottoms, options, bottoms[0] if in_place else name))
        return bottoms[0] if in_place else name

    def conv(bottom: str, outputs: int, kernel: int, options: str = RANDOM, kind: str = "Convolution") -> str:
        return add(
            kind, [bottom], f"convolution_param {{ num_output: {outputs} kernel_size: {kernel} {options} }}"
        )

    def upsample(bottom: str, factor: int) -> str:
        return conv(bottom, 21, 2 * factor, f"stride: {factor} bias_term: false {RANDOM}", "Deconvolution")

    top, pools = "data", []
    for outputs, count in (64, 2), (128, 2), (256, 3), (512, 3), (512, 3):
        for _ in range(count):
            top = add(
                "ReLU", [conv(top, outputs, 3, f"pad: {100 if top == 'data' else 1} {RANDOM}")], in_place=True
            )
        pools.append(top := add("Pooling", [top], "pooling_param { kernel_size: 2 stride: 2 }"))
    for kernel in 7, 1:  # Drawing these 120 million weights would take longer than the timing.
        top = add("ReLU", [conv(top, 4096, kernel, "weight_filler { value: 0.001 }")], in_place=True)
    top = conv(top, 21, 1)
    for pool, offset in (pools[3], 5), (pools[2], 9):
        top = upsample(top, 2)
        top = add(
            "Eltwise", [top, add("Crop", [conv(pool, 21, 1), top], f"crop_param {{ offset: {offset} }}")]
        )
    add("Crop", [upsample(top, 8), "data"], "crop_param { offset: 31 }")
    return _parse("".join(layers))
