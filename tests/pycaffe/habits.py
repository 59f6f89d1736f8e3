"""A script that runs under real pycaffe (Python 3.6) and under ours, and gives what each computes.

To record tests/data/pycaffe.npz again:  CAFFE_ENV/bin/python tests/pycaffe/habits.py
"""

import os
import tempfile

import numpy as np

DATA = os.path.join(os.path.dirname(os.path.abspath(__file__)), "..", "data")
PICTURES = ["rgb.png", "rgba.png", "grey.png", "grey16.png", "palette.png"]


def describe_nets(caffe):
    from caffe import layers as L
    from caffe import params as P

    n = caffe.NetSpec()
    n.data, n["label"] = L.Data(
        batch_size=2, backend=P.Data.LMDB, transform_param={"mean_value": [1, 2]}, ntop=2
    )
    rates = [{"lr_mult": 1}, {"lr_mult": 2, "decay_mult": 0}]
    n.conv = L.Convolution(n.data, kernel_size=3, pad=[1, 0], param=rates, weight_filler={"type": "msra"})
    n.relu = L.ReLU(n.conv, in_place=True, negative_slope=0.5)
    left, right = L.Slice(L.LRN(n.relu, local_size=3), ntop=2, name="halves")
    n.sum = L.Eltwise(L.Pooling(right, pool=P.Pooling.AVE), L.Pooling(left), coeff=[1, -1])
    n.up = L.Deconvolution(n.sum, convolution_param={"num_output": 2}, include={"phase": caffe.TEST})
    n.quiet = L.Silence(n.up, ntop=0)
    n.loss = L.SoftmaxWithLoss(n.sum, n.label, loss_weight=0.5, propagate_down=[True, False])
    return {"spec": n.to_proto(), "one top": n.sum.to_proto(), "two tops": caffe.to_proto(n.label, n.up)}


def pictures(caffe):
    results = {}
    for name in PICTURES:
        for color in True, False:
            path = os.path.join(DATA, "written", "images", name)
            results["load " + name + str(color)] = caffe.io.load_image(path, color)[::4, ::4]
    rng = np.random.RandomState(0)
    for channels in 1, 3, 5:
        image = rng.uniform(-3, 200, (11, 14, channels)).astype(np.float32)
        for size in (4, 5), (16, 9), (11, 14):
            results["resize " + str((channels, size))] = caffe.io.resize_image(image, size)
    results["oversample"] = caffe.io.oversample([image[:7, :8, :2], image[2:9, 3:11, :2]], (4, 3))
    transformer = caffe.io.Transformer({"data": (1, 3, 5, 6)})
    transformer.set_transpose("data", (2, 0, 1))
    transformer.set_channel_swap("data", (1, 2, 0))
    transformer.set_raw_scale("data", 255)
    transformer.set_mean("data", rng.rand(3, 5, 6))
    transformer.set_input_scale("data", 0.01)
    results["preprocess"] = transformer.preprocess("data", rng.rand(9, 8, 3))
    results["deprocess"] = transformer.deprocess("data", results["preprocess"])
    return results


def nets(caffe):
    from caffe import layers as L

    n, rng = caffe.NetSpec(), np.random.RandomState(1)
    n.data = L.Input(shape={"dim": [4, 3, 5, 6]})
    n.score = L.InnerProduct(n.data, num_output=3)
    n.prob = L.Softmax(n.score)
    with open("deploy.prototxt", "w") as file:
        file.write("force_backward: true\n" + str(n.to_proto()))
    net = caffe.Net("deploy.prototxt", caffe.TEST)
    net.params["score"][0].data.flat = rng.normal(size=270) / 9
    net.save("w.caffemodel")
    data = rng.rand(6, 3, 5, 6)
    results = {"all " + name: values for name, values in net.forward_all(["score"], data=data).items()}
    results["both"] = net.forward_backward_all(data=data, prob=rng.rand(6, 3))[1]["data"]
    options = {"mean": np.array([1.0, 2, 0]), "raw_scale": 4, "input_scale": 0.5, "channel_swap": (2, 1, 0)}
    classifier = caffe.Classifier("deploy.prototxt", "w.caffemodel", image_dims=(8, 9), **options)
    images = [rng.rand(12, 10, 3), rng.rand(7, 7, 3)]
    results["centre"] = classifier.predict(images, oversample=False)
    if hasattr(caffe, "install"):
        results["ten crops"] = classifier.predict(images)
    else:  # Under Python 3, Caffe 1.0's predict fails on the last step, the mean.
        crops = caffe.io.oversample([caffe.io.resize_image(image, (8, 9)) for image in images], (5, 6))
        batch = np.array([classifier.transformer.preprocess("data", crop) for crop in crops])
        results["ten crops"] = classifier.forward_all(data=batch)["prob"].reshape(2, 10, 3).mean(axis=1)

    n = caffe.NetSpec()
    n.data, n.label = L.MemoryData(batch_size=2, channels=3, height=5, width=6, ntop=2)
    n.score = L.InnerProduct(n.data, num_output=3)
    n.loss = L.SoftmaxWithLoss(n.score, n.label)
    with open("solver.prototxt", "w") as file:
        file.write('base_lr: 0.01 lr_policy: "fixed" delta: 0.01 net_param {' + str(n.to_proto()) + "}")
    data, labels = data.astype(np.float32), np.float32([0, 1, 2, 2, 1, 0])  # Caffe keeps only pointers.
    for kind in "SGD", "Nesterov", "AdaGrad", "RMSProp", "AdaDelta", "Adam":
        solver = getattr(caffe, kind + "Solver")("solver.prototxt")
        solver.net.set_input_arrays(data, labels)
        solver.step(4)
        results[kind] = solver.net.params["score"][1].data.copy()
    return results


if __name__ == "__main__":
    import caffe

    os.chdir(tempfile.mkdtemp())
    recorded = {name: np.array(str(net)) for name, net in describe_nets(caffe).items()}
    np.savez_compressed(os.path.join(DATA, "pycaffe.npz"), **recorded, **pictures(caffe), **nets(caffe))
