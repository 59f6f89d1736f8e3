"""For each exercise, a right answer in another style than its solution. It may use only what the text states."""

import math
import struct
from itertools import product

import numpy as np

import caffeviz
from caffeviz import Blob, Stream, SyncedHead, array_module, current_stream, fuse, to_device, to_host
from caffeviz.course.deep import backward, forward
from caffeviz.course.standins import network
from caffeviz.math import caffe_gpu_asum, caffe_gpu_gemm, caffe_gpu_scal
from caffeviz.net import Layer


def current(blob, part="data", mutable=False):
    """The array of a side that needs no copy."""
    side = "gpu" if getattr(blob, f"{part}_memory").head is SyncedHead.HEAD_AT_GPU else "cpu"
    return getattr(blob, f"mutable_{side}_{part}" if mutable else f"{side}_{part}")()


def grey_matrix():
    return np.tile([0.299, 0.587, 0.114], (3, 1))[:, ::-1]


def recolour(matrix, image, out):
    c = out.mutable_gpu_data()
    caffe_gpu_gemm(False, False, 3, image.count // 3, 3, 1, matrix.gpu_data(), image.gpu_data(), 0, c)


def spread(blob):
    return float(current(blob).max()) - float(current(blob).min())


def make_synced(blob):
    while blob.data_memory.head is not SyncedHead.SYNCED:
        blob.gpu_data() if blob.data_memory.head is SyncedHead.HEAD_AT_CPU else blob.cpu_data()


def add_one(blob):
    values = current(blob, mutable=True)
    values[...] = values + 1


def next_state(head, side, mutable):
    mine, theirs = (SyncedHead[f"HEAD_AT_{name}"] for name in sorted(["CPU", "GPU"], reverse=side == "gpu"))
    after = {SyncedHead.UNINITIALIZED: mine, theirs: SyncedHead.SYNCED}.get(head, head)
    return [mine if mutable else after, head is theirs]


def flat_offset(shape, index):
    return sum(i * np.prod(shape[axis + 1 :]) for axis, i in enumerate(index))


def index_of(shape, offset):
    return np.unravel_index(offset, shape)


def reserve(shapes):
    blob = Blob()
    for shape in reversed(shapes):
        blob.reshape(*shape)
    return blob


def collect(blob, compute, steps):
    return [compute() or np.array(blob.data) for _ in range(steps)]


def sgd_step(weights, rate, decay):
    values = current(weights, mutable=True)
    values -= rate * (decay * values + current(weights, "diff"))


def clip_gradients(blobs, limit):
    length = math.sqrt(sum((current(blob, "diff") ** 2).sum().item() for blob in blobs))
    for blob in blobs:
        current(blob, "diff", mutable=True)[...] *= limit / max(length, limit)


def flatten(bottom):
    top = Blob()
    top.reshape(bottom.num, bottom.channels * bottom.height * bottom.width)
    top.share_diff(bottom)
    top.share_data(bottom)
    return top


def backup(weights):
    saved = Blob(*weights.shape)
    saved.mutable_gpu_data()[...] = weights.gpu_data()
    return saved


def batch_sums(blob, batches):
    totals = np.zeros(len(batches))
    for i, batch in enumerate(batches):
        to_device(batch, out=blob.mutable_gpu_data())
        totals[i] = caffe_gpu_asum(blob.count, blob.gpu_data())
    return totals


def watch_doubling(blob, steps):
    def step():
        caffe_gpu_scal(blob.count, 2, blob.mutable_gpu_data())
        return blob.gpu_data()[0].item()

    return [step() for _ in range(steps)]


def halve_and_squash(blob, steps):
    values = blob.mutable_gpu_data()
    for _ in range(steps):
        caffe_gpu_scal(values.size, 0.5, values)
        values[...] = array_module(values).tanh(values)
    return to_host(values)


def train_and_log(weights, steps):
    return [weights.update() or abs(weights.gpu_data()).sum() for _ in range(steps)]


def clear_diff(blob):
    current(blob, "diff", mutable=True).fill(0)


def prefetch(blob, batch, stream, other_work):
    np.copyto(blob.mutable_cpu_data(), batch)
    blob.data_memory.async_gpu_push(stream)
    arrived = stream.record()
    other_work()
    arrived.synchronize()
    return blob.mutable_gpu_data()


def leading_dimensions(trans_a, trans_b, m, n, k):
    return [[k, m][trans_a], [n, k][trans_b], n]


def inner_product(x, w, bias, ones, y):
    out = y.mutable_gpu_data()
    caffe_gpu_gemm(True, True, *y.shape, 1, 1, ones.gpu_data(), bias.gpu_data(), 0, out)
    caffe_gpu_gemm(False, True, *y.shape, x.channels, 1, x.gpu_data(), w.gpu_data(), 1, out)


def weight_gradient(x, w, y):
    gradient = Blob(w.shape)
    caffe_gpu_gemm(
        True, False, *w.shape, x.num, 1, y.gpu_diff(), x.gpu_data(), 0, gradient.mutable_gpu_data()
    )
    w.mutable_gpu_diff()[...] += gradient.gpu_data()


def row_major_product(column_major_gemm, m, n, k, a, b, c):
    column_major_gemm(m=n, n=m, k=k, a=b.reshape(k, n), b=a.reshape(m, k), c=c.reshape(m, n))


def intensity(m, n, k):
    return 0.5 / (1 / m + 1 / n + 1 / k)


def roofline_seconds(flops, nbytes, peak, bandwidth):
    return flops / np.minimum(peak, flops / nbytes * bandwidth)


def break_even(cpu, gpu, bus, latency):
    n = np.arange(1.0, 5000)
    return n[2 * n**3 * (1 / cpu - 1 / gpu) > 3 * latency + 12 * n**2 / bus][0]


def apply_repeatedly(a, x, spare, times):
    values = to_device(x.cpu_data())
    for _ in range(times):
        caffe_gpu_gemm(False, False, *x.shape, a.num, 1, a.gpu_data(), values, 0, spare.mutable_gpu_data())
        values = spare.gpu_data().copy()
    return values.get()


def varint(number):
    pieces = bytearray(number >> shift & 127 | 128 for shift in range(0, number.bit_length() or 1, 7))
    pieces[-1] &= 127
    return pieces


def read_floats(raw):
    length, start = (raw[1], 2) if raw[1] < 128 else (raw[1] - 128 + (raw[2] << 7), 3)
    return struct.unpack_from(f"<{length // 4}f", raw, start)


def count_parameters(model):
    return np.sum([len(proto.data) for layer in model.layer for proto in layer.blobs])


def save_weights(weights, path):
    message = caffeviz.io.array_to_blobproto(weights.gpu_data().get())
    with open(path, "wb") as file:
        file.write(message.SerializeToString())


def with_outputs(definition, classes):
    changed = type(definition).FromString(definition.SerializeToString())
    last = next(layer for layer in reversed(changed.layer) if layer.type == "InnerProduct")
    last.inner_product_param.num_output = classes
    return changed


def to_planes(rgb):
    return np.array([rgb[..., 2], rgb[..., 1], rgb[..., 0]], np.float32)


def transform(datum, mean, scale):
    planes = np.frombuffer(datum.data, np.uint8).reshape(3, datum.height, datum.width)
    return ((planes.T.astype(int) - mean) * scale).T


def write_database(path, images, labels):
    transaction = caffeviz.open_db(path, "new").new_transaction()
    for i, (image, label) in enumerate(zip(images, labels, strict=True)):
        transaction.put(f"{1_000_000 + i}_picture".encode(), caffeviz.io.array_to_datum(image, int(label)))
    transaction.commit()


def next_batch(cursor, data):
    datums = []
    while len(datums) < data.num:
        datums.append(caffeviz.proto.Datum.FromString(cursor.value()))
        cursor.next()
        if not cursor.valid():
            cursor.seek_to_first()
    data.data = [caffeviz.io.datum_to_array(datum) for datum in datums]
    data.gpu_data()
    return [datum.label for datum in datums]


def output_size(size, kernel, stride, pad):
    return math.ceil((size + 2 * pad - kernel + 1) / stride)


def im2col(image, kernel, stride):
    rows, columns = (size - kernel + 1 for size in image.shape[1:])
    shifts = product(image, range(kernel), range(kernel))
    return [plane[y : y + rows : stride, x : x + columns : stride].ravel() for plane, y, x in shifts]


def apply_filters(filters, col, top):
    sizes = top.shape[0], top.shape[1] * top.shape[2], filters.channels * filters.height * filters.width
    caffe_gpu_gemm(False, False, *sizes, 1, filters.gpu_data(), col.gpu_data(), 0, top.mutable_gpu_data())


def pointwise(filters, bottom, top):
    sizes = top.channels, top.height * top.width, filters.channels
    for image, maps in zip(bottom.gpu_data(), top.mutable_gpu_data(), strict=True):
        caffe_gpu_gemm(False, False, *sizes, 1, filters.gpu_data(), image, 0, maps)


def conv_gemm(weights_shape, top_shape):
    (filters, channels, kernel, _), (_, _, height, width) = weights_shape, top_shape
    return [filters, height * width, channels * kernel**2]


def classify(net, images):
    net.blobs["data"].reshape(len(images), 1, 28, 28)
    net.blobs["data"].data[...] = images / 255
    net.forward()
    return net.blobs["prob"].gpu_data().argmax(axis=1).tolist()


def weight_norms(net):
    return {name: float((weights.gpu_data() ** 2).sum()) ** 0.5 for name, (weights, _) in net.params.items()}


class Square(Layer):
    def setup(self, bottom, top):
        self.power = 2

    def forward(self, bottom, top):
        self.side.sqr(bottom[0].count, self.side.data(bottom[0]), self.side.mutable_data(top[0]))

    def backward(self, top, propagate_down, bottom):
        if propagate_down[0]:
            slope = self.side.mutable_diff(bottom[0])
            np.multiply(self.side.data(bottom[0]), self.side.diff(top[0]), out=slope)
            slope *= self.power


def time_it(work, clock):
    stream = caffeviz.current_stream()
    stream.record().synchronize()
    start = clock()
    work()
    to_device(np.zeros(1)).item()
    return clock() - start


def log_losses(prepare, steps):
    log = to_device(np.zeros(steps, np.float32))
    for step in range(steps):
        log[step] = network(prepare(step))
    return log.tolist()


def first_below(prepare, limit):
    loss = None
    for step in range(1000):
        batch = prepare(step)
        if loss is not None and float(loss) < limit:
            return step - 1
        loss = network(batch)


def centre_rows(x):
    x[...] = (x.T - x.sum(1) / x.shape[1]).T


def send_ahead(batch, other_work):
    caffeviz.set_mode_gpu()
    blob = caffeviz.Blob.from_array(batch)
    blob.data_memory.async_gpu_push(current_stream())
    other_work()
    caffeviz.synchronize()
    return blob.gpu_data()


def bring_back(generate, outputs):
    streams = [Stream() for _ in outputs]
    for step, stream in enumerate(streams):
        with stream:
            to_host(generate(step), stream=stream, out=outputs[step])
    caffeviz.synchronize()


def pipeline(read, steps, staging, slots):
    copying, done, losses = Stream(), [], []
    for step in range(steps):
        read(step, staging[0])
        if step >= 2:
            done[step - 2].synchronize()
        x = to_device(staging[0], stream=copying, out=slots[step % 2])
        copying.synchronize()
        losses.append(network(x))
        done.append(current_stream().record())
    return [float(loss) for loss in losses]


def largest_batch(peak_at, capacity):
    return 8 + int((capacity - peak_at(8)) / ((peak_at(8) - peak_at(4)) / 4))


def scale_shift_relu(x, scale, shift):
    for start in range(0, len(x), 5):
        x[start : start + 5] = (x[start : start + 5] * scale + shift).clip(0, None)


def accumulate(gradient, batch):
    total = None
    for part in np.array_split(batch, -(-len(batch) // 8)):
        mean = gradient(part)
        total = mean * len(part) if total is None else total + mean * len(part)
    return total / len(batch)


def keep_all(x, dy, depth):
    inputs = [x]
    for _ in range(depth - 1):
        inputs.append(forward(inputs[-1]))
    for layer in reversed(range(depth)):
        dy = backward(inputs[layer], dy)
    return dy


def backprop(x, dy, depth):
    step, kept = int(np.sqrt(depth)), []
    for layer in range(depth):
        if layer % step == 0:
            kept.append(x)
        x = forward(x)
    for checkpoint in reversed(kept):
        dy = keep_all(checkpoint, dy, step)
    return dy


@fuse
def update(w, v, g, rate):
    v[...] = 0.9 * v + g
    np.subtract(w, rate * v, out=w)


def momentum_step(weights, velocities, gradients, rate):
    for arrays in zip(weights, velocities, gradients, strict=True):
        update(*arrays, rate)


def layer_norm(x, gain, bias):
    scale = 1 / np.sqrt(x.var(1) + 1e-5)
    return fuse(lambda x, mean, scale: (x - mean) * scale * gain + bias)(
        x, x.mean(1)[:, None], scale[:, None]
    )


def fast_attention(q, k, v):
    scores = np.einsum("id,jd->ij", q.astype("f2"), k.astype("f2"), optimize=True)
    scores = fuse(lambda s, top: np.exp(s / 8 - top / 8))(scores, scores.max(1)[:, None])
    scores /= scores.sum(1)[:, None]
    return scores.dot(v.astype("f2")).astype(np.float32)
