"""These tests hold for CuPy too, which is what keeps the simulation honest."""

import os
import subprocess
import sys

import numpy as np
import pytest

import caffeviz
from caffeviz import Blob, Stream, array_module, record, to_device, to_host
from caffeviz.device import checksum
from caffeviz.math import caffe_gpu_axpy
from tests.core.helpers import directions, values

WITH_DRIVER = "import caffeviz, ctypes; ctypes.CDLL = str; print(caffeviz.Blob(1).device)"


@pytest.fixture
def cuda():
    if caffeviz.current_device().name != "cuda":
        pytest.skip("needs CUDA")
    return caffeviz.current_device()


def python(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True
    )
    return done.stdout + done.stderr


@pytest.mark.parametrize(
    "expression",
    [
        lambda xp, a: (a + 1) * a / 2 - a**2,
        lambda xp, a: a[1:, ::2].T,
        lambda xp, a: a[a > 2],
        lambda xp, a: a[np.array([1, 0]), [0, 2]],
        lambda xp, a: np.exp(-a) + np.float32(1),
        lambda xp, a: np.sum(a, axis=1),
        lambda xp, a: a.max(),
        lambda xp, a: a[0, 1],
        lambda xp, a: a @ a.T,
        lambda xp, a: a.real + a.imag,
        lambda xp, a: xp.array([a[1], a[0]]),
        lambda xp, a: a[0].searchsorted(a[0]),
        lambda xp, a: xp.concatenate([a, xp.zeros_like(a), xp.asarray([[1, 2, 3]], a.dtype)]),
        lambda xp, a: xp.where(a > 1, a, 0).astype(xp.int32).reshape(-1),
        lambda xp, a: xp.maximum(a, 2, out=xp.empty(a.shape, a.dtype)),
        lambda xp, a: xp.lib.stride_tricks.sliding_window_view(a, 2, axis=1),
    ],
)
def test_device_arrays_compute_like_numpy_and_stay_on_the_device(expression):
    host = np.arange(6, dtype=np.float32).reshape(2, 3)
    device = to_device(host)
    result = expression(array_module(device), device)
    assert type(result) is type(device) and array_module(host) is np
    np.testing.assert_allclose(to_host(result), expression(np, host), rtol=1e-6)


def test_one_element_is_a_view():
    array = to_device(np.zeros((2, 2)))
    element, out = array[1, 0], np.empty((2, 2))
    element += 3
    assert array.get(out=out) is out and out.tolist() == [[0, 0], [3, 0]]


def test_generators_and_named_results_stay_on_the_simulated_device(simulated):
    array = to_device(np.eye(2))
    xp = array_module(array)
    for result in (xp.random.default_rng(0).random(2), xp.linalg.eigh(array)[0]):
        assert type(result) is type(array)


def test_in_place_arithmetic_reaches_the_blob():
    blob = Blob.from_array([1, 2])
    array = blob.mutable_gpu_data()
    array *= 3
    array[1:] += 1
    assert values(blob.cpu_data()) == [3, 7] and float(array.sum()) == 10


@pytest.mark.parametrize(
    "misuse",
    [
        np.asarray,
        lambda d: d + np.ones(2),
        lambda d: np.ones(2) + d,
        lambda d: d * [1, 2],
        lambda d: np.concatenate([d, np.ones(2)]),
        lambda d: np.ones(2).__setitem__(..., d),
        lambda d: d.__setitem__(..., np.ones(2)),
    ],
)
def test_host_code_cannot_use_a_device_array(misuse):
    hint = "cpu_diff" if caffeviz.current_device().name == "simulated" else None
    with pytest.raises((TypeError, ValueError), match=hint):
        misuse(Blob(2).mutable_gpu_diff())


def test_transfers_copy_and_are_recorded():
    host = np.arange(6.0).reshape(2, 3).T
    with record() as trace:
        device = to_device(host)
        host[...] = 0
        assert values(to_host(device.T)) == [[0, 1, 2], [3, 4, 5]]
        assert to_device(device) is device and to_host(host) is host
    assert directions(trace) == ["h2d", "d2h"] and trace.device == caffeviz.current_device().name
    assert to_host(to_device(np.float32(2))).shape == ()


@pytest.mark.parametrize("size", [3, 4, 1 << 20])
def test_checksums_notice_changes_and_swaps(side, size):
    array = side.array(np.zeros(size), np.uint8)
    seen = [checksum(array)]
    for first, last in ((1, 0), (0, 1), (0, 0)):
        array[0], array[-1] = first, last
        seen.append(checksum(array))
    assert len(set(seen)) == 3 and seen[0] == seen[-1]


def test_choosing_a_device_leaves_the_mode_alone(simulated):
    caffeviz.set_mode_gpu()
    assert caffeviz.use_device("auto").reason.startswith("chosen because")
    assert caffeviz.get_mode() == "gpu"
    with pytest.raises(ValueError, match="auto, simulated, cuda"):
        caffeviz.use_device("gpu")


def test_without_cupy_auto_says_why_and_cuda_says_what_to_install():
    hide = f"import sys; sys.modules['cupy'] = None; {WITH_DRIVER}"
    assert "simulated device: chosen because cupy is not installed" in python(hide, CAFFEVIZ_DEVICE="")
    assert "RuntimeError: cupy is not installed" in (refusal := python(hide, CAFFEVIZ_DEVICE="cuda"))
    assert "pip install" in refusal
    assert "CAFFEVIZ_DEVICE is 'tpu'" in python(hide, CAFFEVIZ_DEVICE="tpu")


def test_importing_loads_only_numpy():
    heavy = {"scipy", "google.protobuf", "cupy", "matplotlib", "lmdb", "cv2", "IPython", "ipywidgets"}
    assert python(f"import caffeviz, sys; print({heavy} & set(sys.modules))") == "set()\n"


def test_blobs_keep_their_device_and_devices_do_not_mix(cuda, simulated):
    here = Blob.from_array([1, 2])
    caffeviz.use_device("cuda")
    there = Blob(2)
    here.reshape(4), here.reshape(2), here.data
    assert type(here.gpu_data()) is simulated.array_type and type(there.gpu_data()) is cuda.array_type
    for mix in (
        lambda: here.share_data(there),
        lambda: here.copy_from(there),
        lambda: here.set_gpu_data(there.gpu_data()),
        lambda: here.data_memory.async_gpu_push(Stream()),
        lambda: caffe_gpu_axpy(2, 1, there.gpu_data(), here.mutable_gpu_data()),
    ):
        with pytest.raises(ValueError, match="mixes the"):
            mix()


def test_host_memory_is_pinned_in_gpu_mode_only(cuda):
    def pinned():
        blob = Blob(1000)
        return cuda.xp.cuda.runtime.pointerGetAttributes(blob.cpu_data().ctypes.data).type == 1

    assert not pinned()
    caffeviz.set_mode_gpu()
    assert pinned()


def test_recording_does_not_wait_for_each_call(cuda):
    a, c = Blob(8192, 8192), Blob(8192, 8192)
    with record() as trace:
        for _ in range(10):
            caffeviz.math.caffe_gpu_gemm(
                False, False, *[8192] * 3, 1, a.gpu_data(), a.gpu_data(), 0, c.mutable_gpu_data()
            )
        assert not cuda.xp.cuda.get_current_stream().done
    assert all(call.seconds > 0 for call in trace.calls)


def test_dropping_a_blob_returns_its_device_memory(cuda):
    pool, blob = cuda.xp.get_default_memory_pool(), Blob(1 << 20)
    blob.gpu_data()
    used = pool.used_bytes()
    del blob
    assert used - pool.used_bytes() == 4 << 20


def test_auto_survives_a_broken_cupy(tmp_path):
    (tmp_path / "cupy.py").write_text("raise TypeError('no CONDA_PREFIX')", encoding="utf-8")
    code = f"import sys; sys.path.insert(0, {str(tmp_path)!r}); {WITH_DRIVER}"
    assert "simulated device: chosen because CuPy cannot load CUDA (no CONDA_PREFIX)" in python(
        code, CAFFEVIZ_DEVICE=""
    )


def test_without_a_driver_auto_does_not_import_cupy():
    code = "import caffeviz, ctypes, sys; ctypes.CDLL = open; print(caffeviz.current_device(), 'cupy' in sys.modules)"
    assert (
        python(code, CAFFEVIZ_DEVICE="auto")
        == "simulated device: chosen because there is no NVIDIA driver False\n"
    )


@pytest.mark.parametrize(
    "call",
    [
        lambda xp, a: xp.add(a, a, out=a, where=a > 0),
        lambda xp, a: a.sum(where=a > 0),
        lambda xp, a: a.max(initial=0),
        lambda xp, a: a.take(xp.arange(2), mode="clip"),
        lambda xp, a: xp.maximum.reduce(a),
        lambda xp, a: np.maximum.accumulate(a),
        lambda xp, a: xp.sum([1, 2]),
        lambda xp, a: a == None,  # noqa: E711
        lambda xp, a: xp.dot(a, [1, 2, 3, 4]),
        lambda xp, a: a[::2].set(np.ones(2)),
        lambda xp, a: a.__setitem__(slice(2), [1, 2]),
    ],
)
def test_what_cupy_refuses(call):
    array = to_device(np.arange(4.0))
    with pytest.raises((TypeError, ValueError, RuntimeError, AttributeError)):
        call(array_module(array), array)
    assert values(array) == [0, 1, 2, 3]


def test_what_cupy_accepts():
    array = to_device(np.zeros((2, 2)))
    flat = array.reshape(-1)
    flat[[0, 2]] = [1, 2]
    flat[flat == 0] = np.array([3.0, 4.0])
    assert values(flat) == [1, 3, 2, 4] and values(flat[[5, -6]]) == [3, 2]
    assert values(array[..., np.array([3])]) == [[3], [4]] and values(flat.take([4])) == [1]
    array.flat[1] = 9
    assert [float(array.flat[1]), array.device.id] == [9, 0]
    assert array.get(order="F").flags.f_contiguous
    assert type(array_module(array).allclose(array, array)) is type(array)


def test_parts_and_shape_can_be_set():
    array = to_device(np.zeros(4, np.complex64))
    array.real, array.imag = 1, to_device(np.arange(4, dtype=np.float32))
    array.shape = 2, 2
    assert values(array) == [[1, 1 + 1j], [1 + 2j, 1 + 3j]]
    with pytest.raises(AttributeError, match="shape"):
        array.T.shape = 4


def test_flat_and_imag_are_one_kernel_each():
    array = to_device(np.zeros((2, 2), np.float32))
    with record() as trace, array_module(array).errstate(all="ignore"):
        array.flat[:] = 9
        array.flat[1] = 2
        imaginary = array.imag
    assert [kernel.name for kernel in trace.kernels] == ["scatter", "scatter", "zeros_like"]
    assert values(array.flat.copy()) == [9, 2, 9, 9] and values(imaginary) == [[0, 0], [0, 0]]


def test_diag_copies_and_flat_sets_no_list():
    array = to_device(np.eye(2))
    np.diag(array)[0] = 5
    with pytest.raises(IndexError, match="use put"):
        array.flat[[0, 1]] = 5
    assert values(array) == [[1, 0], [0, 1]]


def test_slice_bounds_and_files_are_downloaded(tmp_path):
    array, two = to_device(np.arange(4.0)), to_device(2)
    with record() as trace:
        array[two:] = 7
        array[..., :two].tofile(tmp_path / "head")
    assert [copy.cause for copy in trace.copies] == ["int", "int", "tofile"]
    assert np.fromfile(tmp_path / "head").tolist() == [0, 1] and values(array) == [0, 1, 7, 7]


@pytest.mark.skipif(np.dtype(np.longdouble).itemsize == 8, reason="this machine has no wider float")
def test_no_device_has_long_doubles():
    with pytest.raises(TypeError, match="a GPU has no"):
        to_device(np.ones(2, np.longdouble))
    with pytest.raises((TypeError, ValueError)):
        to_device(np.ones(2)).astype(np.longdouble)
