"""Trying each thing that the course needs from a machine."""

import importlib
import platform
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

import caffeviz
from caffeviz.util.text import counted


class Report(NamedTuple):
    topic: str
    status: str  # "ok", "note" or "FAIL"
    text: str
    fix: str = ""

    def __str__(self) -> str:
        fix = f"\n{'':16}Fix: {self.fix}" if self.fix else ""
        return f"{self.status:<6}{self.topic:<10}{self.text}{fix}"


class Advice(Exception):
    """The course will run, but something could be better. The arguments are what, and how."""


def _versions(*modules: str) -> str:
    return ", ".join(f"{name} {importlib.import_module(name).__version__}" for name in modules)


def _python() -> str:
    system = f"{platform.system()} {platform.machine()}"
    return f"caffeviz {caffeviz.__version__}, numpy {np.__version__}, Python {platform.python_version()}, {system}"


def _try_gemm(side: str) -> None:
    a, c = caffeviz.Blob.from_array([[1, 2], [3, 4]], name="a"), caffeviz.Blob(2, 2, name="c")
    values, result = getattr(a, f"{side}_data")(), getattr(c, f"mutable_{side}_data")()
    getattr(caffeviz.math, f"caffe_{side}_gemm")(False, False, 2, 2, 2, 1.0, values, values, 0.0, result)
    if c.cpu_data().tolist() != [[7, 10], [15, 22]]:
        raise RuntimeError("a small gemm gave the wrong result")


def _device() -> str:
    device = caffeviz.current_device()
    _try_gemm("gpu")
    if device.name == "cuda" or device.reason == "chosen by name":
        return repr(device)
    if shutil.which("nvidia-smi"):
        why = device.reason.removeprefix("chosen because ")
        raise Advice("simulated, although this machine has an NVIDIA driver; every lesson works with it", why)
    return "simulated, as there is no NVIDIA driver; every lesson works with it"


def _blas() -> str:
    from caffeviz.profiling.blas import HostBlas

    blas = HostBlas()
    _try_gemm("cpu")
    return f"{blas.name}, {counted(blas.threads, 'thread') if blas.threads else 'thread count unknown'}"


def _widgets() -> str:
    versions = _versions("ipywidgets", "anywidget", "matplotlib")
    from jupyter_core.paths import jupyter_path

    for extension in ("@jupyter-widgets/jupyterlab-manager", "anywidget"):
        if not any(Path(folder, extension).is_dir() for folder in jupyter_path("labextensions")):
            raise RuntimeError(f"JupyterLab's extension {extension} is missing")
    return f"{versions}; both JupyterLab extensions found"


def _jupyter() -> str:
    versions = _versions("jupyterlab", "ipykernel")
    from jupyter_client.kernelspec import KernelSpecManager

    program = Path(KernelSpecManager().get_kernel_spec("python3").argv[0])
    if program.is_absolute() and program.parent != Path(sys.executable).parent:
        raise Advice(
            f"{versions}; but the kernel python3 runs {program}, which may lack caffeviz",
            f"{sys.executable} -m ipykernel install --sys-prefix",
        )
    return versions


def _files() -> str:
    versions = _versions("google.protobuf", "lmdb", "cv2")
    import cv2

    if (cv2.getVersionMajor(), cv2.getVersionMinor()) < (4, 11):
        raise RuntimeError(f"{versions}; this OpenCV decodes a JPEG that is cut short to garbage")
    return versions


def _course() -> str:
    from caffeviz.course.handout import find_lessons
    from caffeviz.course.samples import fashion_arrays

    return f"{counted(len(find_lessons()), 'notebook')}, {len(fashion_arrays()[1]):,} training images"


def _cache() -> str:
    from caffeviz.course.samples import cache_folder

    folder = cache_folder()
    with tempfile.TemporaryFile(dir=next(path for path in (folder, *folder.parents) if path.exists())):
        return f"sample databases go to {folder}"


_PROBES: list[tuple[str, Callable[[], str], str]] = [
    ("Python", _python, ""),
    ("Device", _device, "set CAFFEVIZ_DEVICE to simulated or auto, or install what the message names"),
    ("BLAS", _blas, "pip install --force-reinstall scipy threadpoolctl"),
    ("Widgets", _widgets, "pip install --force-reinstall ipywidgets jupyterlab_widgets anywidget matplotlib"),
    ("Jupyter", _jupyter, "pip install jupyterlab ipykernel"),
    ("Files", _files, 'pip install --prefer-binary protobuf lmdb "opencv-python-headless>=4.11"'),
    ("Course", _course, "install caffeviz again"),
    ("Cache", _cache, "set CAFFEVIZ_CACHE to a folder that you can write to"),
]


def examine() -> Iterator[Report]:
    """One report a topic. A broken library may raise anything, and that is a finding too."""
    for topic, probe, fix in _PROBES:
        try:
            yield Report(topic, "ok", probe())
        except Advice as advice:
            yield Report(topic, "note", *advice.args)
        except Exception as error:
            yield Report(topic, "FAIL", " ".join(str(error).split()), fix)
