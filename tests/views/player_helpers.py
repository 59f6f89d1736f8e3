"""Random programs on a few blobs, with the true state after each of their operations."""

import numpy as np
from hypothesis import strategies as st

import caffeviz
from caffeviz import Blob, Stream, record
from caffeviz.device import host_values
from caffeviz.math import caffe_axpy, caffe_gpu_axpy, caffe_gpu_memcpy

NAMES = "abc"
STATEMENTS = [
    *(
        f"x.{mutable}{side}_{part}()"
        for mutable in ("", "mutable_")
        for side in ("cpu", "gpu")
        for part in ("data", "diff")
    ),
    "x.mutable_cpu_data()[...] += n",
    "x.mutable_gpu_data()[...] += n",
    "x.mutable_cpu_data()[...] += 1 + y.cpu_diff().size",
    "x.diff = np.full(x.shape, n)",
    "x.reshape(n)",
    "x.reshape(2, n)",
    "x.share_data(y)",
    "x.share_diff(y)",
    "x.set_cpu_data(np.full(x.shape, n, np.float32))",
    "x.set_gpu_data(caffeviz.to_device(np.full(x.shape, n, np.float32)))",
    "x.mutable_gpu_data()[...] = n * y.gpu_diff().sum() + x.gpu_data()",
    "x.mutable_gpu_diff().set(y.gpu_data().get() + n)",
    "x.data_memory.async_gpu_push(stream); other.wait_event(stream.record())\nwith other: x.gpu_data().sum()",
    "x.update()",
    "x.copy_from(y, reshape=True)",
    "caffeviz.to_host(x.gpu_data())",
    "caffe_axpy(1, n, y.cpu_diff(), x.mutable_cpu_data())",
    "caffe_gpu_axpy(1, n, y.gpu_diff(), x.mutable_gpu_data())",
    "caffe_gpu_memcpy(4, y.cpu_diff(), x.mutable_gpu_data())",
    "x.data_memory.async_gpu_push(stream); stream.synchronize()",
]
operations = st.tuples(*map(st.sampled_from, (STATEMENTS, NAMES, NAMES)), st.integers(1, 4))
programs = st.lists(operations, max_size=25)
_NAMESPACE = {f.__name__: f for f in (caffe_axpy, caffe_gpu_axpy, caffe_gpu_memcpy, caffeviz)} | {"np": np}


def truth(blobs):
    """By row name: head, shape, and each side's state and values. Also the bytes owned on each side."""
    rows, owned = {}, {}
    for name, blob in blobs.items():
        for part, memory in (("data", blob.data_memory), ("diff", blob.diff_memory)):
            cells = []
            for side in ("cpu", "gpu"):
                values = blob.peek(side, part == "diff")
                state = "absent" if values is None else "current" if memory.head.is_current(side) else "stale"
                cells.append((state, None if values is None else host_values(values).ravel().tolist()))
                owned[side, id(memory)] = memory.size * memory.owns(side)
            rows[f"{name}.{part}"] = (memory.head, blob.shape, cells)
    return rows, [sum(size for (side, _), size in owned.items() if side == each) for each in ("cpu", "gpu")]


def run(before, during):
    """The trace of ``during``, and after each of its operations the number of events and the truth."""
    blobs, stream = {name: Blob(4, name=name) for name in NAMES}, Stream()

    def perform(statement, x, y, n):
        try:
            exec(
                statement,
                _NAMESPACE | {"x": blobs[x], "y": blobs[y], "n": n, "stream": stream, "other": Stream()},
            )
        except (ValueError, RuntimeError):
            return  # Refusals, such as sharing between unequal counts, are part of real programs.

    for operation in before:
        perform(*operation)
    truths = [(0, truth(blobs))]
    with record() as trace:
        for operation in during:
            perform(*operation)
            truths.append((len(trace.events), truth(blobs)))
    return trace, truths
