"""Caffe's memory, math and file layer on numpy and CuPy, recorded and drawn for Jupyter.

Importing this loads numpy and the core. Files, nets and views load on first use.
"""

import importlib
from typing import TYPE_CHECKING, Any

from caffeviz.blob import Blob
from caffeviz.device import (
    Stream,
    array_module,
    current_device,
    current_stream,
    get_mode,
    host_work,
    pinned,
    set_mode_cpu,
    set_mode_gpu,
    synchronize,
    to_device,
    to_host,
    use_device,
)
from caffeviz.device.fuse import fuse
from caffeviz.math.random import DEFAULT_SEED, set_random_seed
from caffeviz.reporting.names import reset_names
from caffeviz.syncedmem import SyncedHead, SyncedMemory
from caffeviz.trace import Trace, add_hook, record
from caffeviz.trace.listening import remove_hooks

if TYPE_CHECKING:
    from caffeviz.analysis.timeline import Timeline
    from caffeviz.db import open_db
    from caffeviz.loading import load
    from caffeviz.net import TEST, TRAIN, Net, SGDSolver, get_solver
    from caffeviz.profiling import Gemm, profile_gemm
    from caffeviz.views.playground import playground
    from caffeviz.views.show import show

__version__ = "0.3.0"

_LAZY_NAMES = {
    "Gemm": "profiling",
    "Net": "net",
    "SGDSolver": "net",
    "TEST": "net",
    "TRAIN": "net",
    "Timeline": "analysis.timeline",
    "get_solver": "net",
    "load": "loading",
    "open_db": "db",
    "playground": "views.playground",
    "profile_gemm": "profiling",
    "show": "views.show",
}
_LAZY_MODULES = ("course", "db", "io", "net", "profiling", "proto", "pycaffe", "views")

__all__ = [
    "TEST",
    "TRAIN",
    "Blob",
    "Gemm",
    "Net",
    "SGDSolver",
    "Stream",
    "SyncedHead",
    "SyncedMemory",
    "Timeline",
    "Trace",
    "add_hook",
    "array_module",
    "current_device",
    "current_stream",
    "fuse",
    "get_mode",
    "get_solver",
    "host_work",
    "load",
    "open_db",
    "pinned",
    "playground",
    "profile_gemm",
    "record",
    "reset",
    "set_mode_cpu",
    "set_mode_gpu",
    "set_random_seed",
    "show",
    "synchronize",
    "to_device",
    "to_host",
    "use_device",
]


def reset() -> None:
    """Go back to how a fresh import behaves: CPU mode, the default seed, no hooks, names from ``blob1``."""
    set_mode_cpu()
    set_random_seed(DEFAULT_SEED)
    remove_hooks()
    reset_names()


def load_ipython_extension(shell: Any) -> None:
    """``%load_ext caffeviz`` adds the ``%%caffeviz`` cell magic."""
    from caffeviz.views.magic import register

    register(shell)


def __getattr__(name: str) -> Any:
    if name in _LAZY_MODULES:
        return importlib.import_module(f"caffeviz.{name}")
    if name in _LAZY_NAMES:
        value = globals()[name] = getattr(importlib.import_module(f"caffeviz.{_LAZY_NAMES[name]}"), name)
        return value
    raise AttributeError(f"module 'caffeviz' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_LAZY_MODULES, "math"]
