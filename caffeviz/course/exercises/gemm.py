"""Lesson 00, the tour; lesson 05, the math functions; and lesson 06, profiling."""

import contextlib
from collections.abc import Iterator

import numpy as np

from caffeviz.blob import Blob
from caffeviz.course.checking import exercise
from caffeviz.course.trial import Failure, Trial
from caffeviz.syncedmem import HEAD_AT_GPU, SYNCED, UNINITIALIZED


def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """A times B without numpy's BLAS, whose threads would compete with those of the package."""
    return np.einsum("ik,k...->i...", a, b)


@contextlib.contextmanager
def blaming_sizes(trial: Trial, *wanted: tuple[int, int, int], planes: Blob | None = None) -> Iterator[None]:
    """Adds to a failure the first gemm whose (m, n, k) is not among those wanted.

    ``planes`` is a C x H x W blob of which n counts the pixels, as its ``height`` and ``width`` do not.
    """
    try:
        yield
    except Failure as failure:
        gemms = [call.args for call in trial.trace.calls if call.name.endswith("gemm")]
        odd = [sizes for args in gemms if (sizes := (args["m"], args["n"], args["k"])) not in wanted]
        if not odd:
            raise
        cause = f"A gemm has (m, n, k) = {odd[0]}, where these blobs need {' or '.join(map(str, wanted))}."
        if planes is not None and odd[0][1] == planes.height * planes.width:
            cause += (
                f" .height and .width are axes 2 and 3, but {planes.name} has only three axes, {planes.shape}."
                " Use .shape, or count(1)."
            )
        raise Failure(f"{failure.message} {cause}", failure.event) from None


@exercise(trials=1)
def grey_matrix(trial: Trial) -> None:
    """Each row makes one output channel. The columns are in Caffe's order: blue, green, red."""
    row = [0.114, 0.587, 0.299]
    mistakes = {
        "That is RGB order.": [row[::-1]] * 3,
        "Rows and columns are swapped.": np.transpose([row] * 3),
    }
    trial.expect(trial.run(), np.array([row] * 3), "The matrix", mistakes)


@exercise
def recolour(trial: Trial) -> None:
    """Take n from the image's own shape. The inputs are only read, and the output is written."""
    colours, pixels = trial.array(3, 3), trial.array(3, *trial.sizes(2, 2, 5))
    blobs = (
        trial.blob("matrix", colours),
        trial.blob("image", pixels),
        trial.blob("out", pixels, UNINITIALIZED),
    )
    trial.run(*blobs)
    with blaming_sizes(trial, (3, pixels[0].size, 3), planes=blobs[1]):
        trial.expect_blob(blobs[2], product(colours, pixels))
    trial.expect_calls("caffe_gpu_gemm", 1)
    trial.expect_head(blobs[0], SYNCED)
    trial.expect_head(blobs[1], SYNCED)
    trial.expect_transfers(at_most=2)


@exercise
def leading_dimensions(trial: Trial) -> None:
    """Write down each matrix's shape as it is stored. The leading dimension is the length of a row."""
    trans_a, trans_b, (m, n, k) = trial.choose(False, True), trial.choose(False, True), trial.sizes(3, 2, 99)
    stored = (
        np.empty((k, m) if trans_a else (m, k)),
        np.empty((n, k) if trans_b else (k, n)),
        np.empty((m, n)),
    )
    lda, ldb, ldc = wanted = tuple(matrix.strides[0] // matrix.itemsize for matrix in stored)
    mistakes = {
        "Those are the numbers of rows.": tuple(len(matrix) for matrix in stored),
        "A is stored as k x m if it is transposed, and else as m x k.": (len(stored[0]), ldb, ldc),
        "B is stored as n x k if it is transposed, and else as k x n.": (lda, len(stored[1]), ldc),
    }
    trial.expect(trial.run(trans_a, trans_b, m, n, k), wanted, mistakes=mistakes)


@exercise
def inner_product(trial: Trial) -> None:
    """w is stored as outputs x inputs, so it needs a transpose. The bias is a gemm with k = 1."""
    batch, outputs, inputs = trial.sizes(3)
    x, w, bias, old = (
        trial.array(*s) for s in [(batch, inputs), (outputs, inputs), [outputs], (batch, outputs)]
    )
    named = {"x": x, "w": w, "bias": bias, "ones": np.ones(batch, np.float32), "y": old}
    blobs = [trial.blob(name, values, HEAD_AT_GPU) for name, values in named.items()]
    trial.run(*blobs)
    mistakes = {
        "The bias is missing.": product(x, w.T),
        "Only the bias is left: beta = 0 throws away what C held.": np.broadcast_to(bias, old.shape),
        "The old values of y were added in.": product(x, w.T) + bias + old,
        "w was read without a transpose.": product(x, w.reshape(inputs, outputs)) + bias,
    }
    with blaming_sizes(trial, (batch, outputs, inputs), (batch, outputs, 1)):
        trial.expect_blob(blobs[-1], product(x, w.T) + bias, mistakes=mistakes)
    trial.expect_calls("caffe_gpu_gemm", 2)
    trial.expect_transfers(at_most=0)


@exercise
def weight_gradient(trial: Trial) -> None:
    """The result is outputs x inputs, and the sum runs over the batch, so the batch is k."""
    batch, outputs, inputs = trial.sizes(3)
    values, top_diff, old = (
        trial.array(batch, inputs),
        trial.array(batch, outputs),
        trial.array(outputs, inputs),
    )
    x = trial.blob("x", values, HEAD_AT_GPU)
    w = trial.blob("w", trial.array(outputs, inputs), HEAD_AT_GPU, old)
    top = trial.array(batch, outputs)
    y = trial.blob("y", top, HEAD_AT_GPU, top_diff)
    trial.run(x, w, y)
    gradient = product(top_diff.T, values)
    mistakes = {
        "The old gradient was overwritten.": gradient,
        "Nothing was added to it.": old,
        "The data of y was used in place of its diff.": old + product(top.T, values),
        "The diff of y was read without a transpose.": old
        + product(top_diff.reshape(outputs, batch), values),
    }
    with blaming_sizes(trial, (outputs, inputs, batch)):
        trial.expect_blob(w, old + gradient, diff=True, mistakes=mistakes)
    trial.expect_calls("caffe_gpu_gemm", 1)
    trial.expect_transfers(at_most=0)


@exercise
def row_major_product(trial: Trial) -> None:
    """Read column by column, each buffer is the transpose of your matrix. Ask for the transpose of C."""
    m, n, k = trial.sizes(3)
    a, b, c = trial.array(m, k), trial.array(k, n), np.zeros(m * n, np.float32)
    used = []

    def column_major(m: int, n: int, k: int, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return product(a.reshape((m, k), order="F"), b.reshape((k, n), order="F")).ravel(order="F")

    def column_major_gemm(m: int, n: int, k: int, a: np.ndarray, b: np.ndarray, c: np.ndarray) -> None:
        used.append(True)
        for name, buffer, rows, columns in (("A", a, m, k), ("B", b, k, n), ("C", c, m, n)):
            if buffer.size != rows * columns:
                raise ValueError(
                    f"column_major_gemm was told that its {name} is {rows} x {columns}, but that buffer has "
                    f"{buffer.size} values. If a and b change places, so do m and n; k stays"
                )
        c.flat[:] = column_major(m, n, k, a.ravel(), b.ravel())

    trial.run(column_major_gemm, m, n, k, a.ravel(), b.ravel(), c)
    trial.require(len(used) == 1, "Call column_major_gemm once.")
    unswapped = column_major(m, n, k, a.ravel(), b.ravel()).reshape(m, n)
    mistakes = {"Nothing was swapped, so a and b were read column by column.": unswapped}
    trial.expect(c.reshape(m, n), product(a, b), "C", mistakes)


@exercise
def intensity(trial: Trial) -> None:
    """A multiplication and an addition are two FLOPs, a float32 is four bytes, and there are three matrices."""
    from caffeviz.profiling import Gemm

    gemm = Gemm(*trial.sizes(3, 1, 999))  # type: ignore[arg-type]
    mistakes = {"That is per value, not per byte.": 4 * gemm.intensity, "Half the FLOPs.": gemm.intensity / 2}
    trial.expect(trial.run(gemm.m, gemm.n, gemm.k), gemm.intensity, mistakes=mistakes)


@exercise
def roofline_seconds(trial: Trial) -> None:
    """Arithmetic and memory traffic go on at the same time, so the slower of the two sets the pace."""
    from caffeviz.profiling import Gemm, Roof

    gemm = Gemm(trial.choose(1, 512, 4), *trial.sizes(2, 500, 999))  # type: ignore[arg-type]
    peak, bandwidth = trial.sizes(1, 100, 300)[0] * 1e9, trial.sizes(1, 10, 30)[0] * 1e9
    seconds = gemm.flops / Roof("cpu", "modelled", "float32", peak, bandwidth).limit(gemm.intensity)
    times = (gemm.flops / peak, gemm.nbytes / bandwidth)
    mistakes = {"That is the shorter of the two times.": min(times), "The two times overlap.": sum(times)}
    trial.expect(trial.run(gemm.flops, gemm.nbytes, peak, bandwidth), seconds, mistakes=mistakes)


@exercise
def break_even(trial: Trial) -> None:
    """Count up from n = 1. The GPU's time has three copies of 4 n^2 bytes in it, each with its own latency."""
    cpu, gpu, bus = (trial.sizes(1, low, 3 * low)[0] * 1e9 for low in (100, 4000, 8))
    latency = trial.sizes(1, 5, 20)[0] / 1e6
    roots = np.roots([2 / cpu - 2 / gpu, -12 / bus, 0, -3 * latency])
    first = int(roots.real.max()) + 1
    trial.expect(trial.run(cpu, gpu, bus, latency), first, mistakes={"There the CPU still wins.": first - 1})


@exercise
def apply_repeatedly(trial: Trial) -> None:
    """A gemm cannot write over its own input. Let x and spare take turns, and fetch only the last result."""
    (n, width), times = trial.sizes(2, 2, 5), trial.choose(3, 4, 1, 6)
    matrix, values = trial.array(n, n) / 4, trial.array(n, width)
    x = trial.blob("x", values)
    result = trial.run(trial.blob("a", matrix), x, trial.blob("spare", values, UNINITIALIZED), times)
    powers = [values.astype(float)]
    for _ in range(times):
        powers.append(product(matrix, powers[-1]))
    early = {f"That is x after {done} of the {times} products.": powers[done] for done in range(times)}
    trial.expect(result, powers[-1], mistakes=early)
    trial.release(x)
    trial.expect_calls("caffe_gpu_gemm", times)
    trial.expect_transfers(at_most=3)
