"""Every crossing and every kernel is an event. These hold on both devices."""

import copy
import pickle
import sys
from collections import deque

import numpy as np
import pytest

import caffeviz
from caffeviz import TRAIN, Blob, Net, SyncedMemory, array_module, record, to_device
from caffeviz.proto import NetParameter


def this_line():
    return sys._getframe(1).f_lineno


@pytest.mark.parametrize(
    ("use", "direction", "nbytes", "cause"),
    [
        (lambda d: d.get(), "d2h", 16, "get"),
        (lambda d: d.set(np.ones(4, "f")), "h2d", 16, "set"),
        (lambda d: d[1].item(), "d2h", 4, "item"),
        (lambda d: d.tolist(), "d2h", 16, "tolist"),
        (lambda d: float(d[0]), "d2h", 4, "float"),
        (lambda d: int(d[0]), "d2h", 4, "int"),
        (lambda d: bool(d[0] > 0), "d2h", 1, "bool"),
        (lambda d: print(d), "d2h", 16, "print"),
        (lambda d: f"{d[0]:.2f}", "d2h", 4, "print"),
        (lambda d: array_module(d).asnumpy(d[:2]), "d2h", 8, "get"),
        (lambda d: array_module(d).asarray(np.ones(3)), "h2d", 24, "asarray"),
        (lambda d: d[np.array([0, 1], np.int32)], "h2d", 8, "index"),
        (lambda d: d.__setitem__(d > -1, np.ones(4, "f")), "h2d", 16, "asarray"),
        (lambda d: caffeviz.math.caffe_gpu_scal(4, d[0], d), "d2h", 4, "float"),
        (lambda d: pickle.dumps(d), "d2h", 16, "pickle"),
    ],
)
def test_a_crossing_is_a_copy_with_its_line_and_bytes(use, direction, nbytes, cause):
    device = Blob(4).mutable_gpu_data()
    with record() as trace:
        use(device)
    (crossing,) = trace.copies
    assert (crossing.direction, crossing.nbytes, crossing.cause) == (direction, nbytes, cause)
    assert (crossing.file, crossing.line) == (__file__, use.__code__.co_firstlineno)
    assert (trace.totals.transfers, trace.totals.transferred) == (1, nbytes)


def uses(kernel):
    return [
        (each.label.name * bool(each.memory), "r" * each.reads + "w" * each.writes, each.nbytes)
        for each in kernel.operands
    ]


@pytest.mark.parametrize(
    ("code", "name", "expected"),
    [
        (lambda xp, x, y: x + y, "add", [("x", "r", 16), ("y", "r", 16), ("", "w", 16)]),
        (lambda xp, x, y: y.__imul__(2), "multiply", [("y", "r", 16), ("y", "w", 16)]),
        (lambda xp, x, y: np.exp(x, out=y), "exp", [("x", "r", 16), ("y", "w", 16)]),
        (lambda xp, x, y: xp.clip(x, 0, 1, y), "clip", [("x", "r", 16), ("y", "w", 16)]),
        (lambda xp, x, y: x[1:].sum(), "sum", [("x", "r", 12), ("", "w", 4)]),
        (lambda xp, x, y: y.fill(1), "fill", [("y", "w", 16)]),
        (lambda xp, x, y: y.__setitem__(slice(2), x[::2]), "assign", [("x", "r", 8), ("y", "w", 8)]),
        (lambda xp, x, y: xp.copyto(y, x), "copyto", [("x", "r", 16), ("y", "w", 16)]),
        (lambda xp, x, y: y.sort(), "sort", [("y", "r", 16), ("y", "rw", 16)]),
        (lambda xp, x, y: xp.zeros_like(x), "zeros_like", [("", "w", 16)]),
        (lambda xp, x, y: copy.copy(x), "copy", [("x", "r", 16), ("", "w", 16)]),
    ],
)
def test_array_code_is_a_kernel_with_what_it_read_and_wrote(code, name, expected):
    x, y = Blob(4), Blob(4)
    arrays = x.gpu_data(), y.mutable_gpu_data()
    with record() as trace:
        code(array_module(arrays[0]), *arrays)
    (kernel,) = [event for event in trace.events if event.kind not in ("alloc", "free")]
    assert (kernel.kind, kernel.name, uses(kernel)) == ("kernel", name, expected)
    assert (kernel.line, kernel.blocking) == (code.__code__.co_firstlineno, False) and kernel.seconds > 0


def test_views_questions_and_looks_are_no_events():
    blob = Blob(2, 3)
    array = blob.mutable_gpu_data()
    xp = array_module(array)
    with record() as trace:
        array[0], array.T, array.reshape(-1), array.transpose(), xp.squeeze(array), xp.asarray(array)
        len(array), array.shape, np.shape(array), repr(blob), blob.peek("gpu")
    assert not trace.events


def test_a_mask_makes_the_host_wait():
    array = to_device(np.arange(4.0))
    with record() as trace:
        array[array > 1]
    assert [(kernel.name, kernel.blocking) for kernel in trace.kernels] == [
        ("greater", False),
        ("index", True),
    ]


def test_a_kernels_result_is_dated_after_it():
    x = Blob(1)
    with record() as trace:
        values = x.mutable_gpu_data()
        values += 1
    assert (trace.snapshots[-1].after, trace.snapshots[-1].content) == (
        len(trace.events),
        np.float32(1).tobytes(),
    )


@pytest.mark.parametrize("mode", ["cpu", "gpu"])
def test_every_layer_has_a_time(mode):
    getattr(caffeviz, f"set_mode_{mode}")()
    param = NetParameter(force_backward=True)
    param.layer.add(name="in", type="Input", top=["x0"], input_param={"shape": [{"dim": [2, 3, 4, 4]}]})
    kinds = {"ReLU": {}, "Pooling": {"pooling_param": {"kernel_size": 2}}, "Softmax": {}, "Sigmoid": {}}
    for at, (kind, options) in enumerate(kinds.items()):
        param.layer.add(name=kind, type=kind, bottom=[f"x{at}"], top=[f"x{at + 1}"], **options)
    net = Net(param, TRAIN)
    with record(light=True) as trace:
        line = (net.forward_backward(), this_line())[1]
    timed = {(work.layer, work.pass_name) for work in trace.calls + trace.kernels if work.seconds > 0}
    assert timed == {(kind, way) for kind in kinds for way in ("forward", "backward")}
    assert {(work.side, work.line) for work in trace.kernels} == {(mode, line)}


def test_a_watched_host_array_behaves_like_any_other():
    x = Blob.from_array([[3, 1], [2, 4]])
    x.gpu_data()
    with record():
        array = x.data
        plain = np.array(array)
        for use in (repr, str, len, list, np.sum, np.sort, pickle.dumps, lambda a: a @ a, lambda a: a[a > 1]):
            ours, theirs = use(array), use(plain)
            assert type(ours) is type(theirs) and np.array_equal(ours, theirs)
        assert type(np.ones(2, like=array)) is np.ndarray and np.concatenate(deque([array])).shape == (2, 2)
        first, _ = np.split(array, 2)
        first += 1
    assert x.cpu_data().tolist() == [[4, 2], [2, 4]] and type(x.data) is np.ndarray


def test_an_unnamed_blob_is_called_by_its_variable():
    class Holder:
        def __init__(self):
            self.weights = Blob(2)

    x = Blob(2)
    first, second = Blob.from_array([1, 2, 3]), Blob(len([x]) + 1)
    a, b, c, d = Blob(1), Blob(1), Blob(1), Blob(1)
    listed, size = [Blob(1)], Blob(3).count
    named = Blob(1, name="given")
    names = [blob.name for blob in (x, first, second, a, b, c, d, Holder().weights, listed[0], named)]
    assert names == ["x", "first", "second", "a", "b", "c", "d", "weights", "blob1", "given"] and size == 3
    memory = SyncedMemory(1)
    with record() as trace:
        memory.cpu_data()
    assert trace.accesses[0].blob == "memory"
