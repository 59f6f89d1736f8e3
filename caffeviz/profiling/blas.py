"""Which BLAS library does the host's work, and on how many threads."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from caffeviz.device.host_blas import HAS_SCIPY

_NAMES = {"openblas": "OpenBLAS", "mkl": "MKL", "blis": "BLIS", "flexiblas": "FlexiBLAS"}


class HostBlas:
    """scipy's BLAS. numpy and OpenCV each bring a copy of their own, which caffeviz never calls."""

    def __init__(self) -> None:
        self._library: Any = None
        if not HAS_SCIPY:
            self.name = "numpy (no BLAS library)"
            return
        import scipy.linalg.blas
        from threadpoolctl import ThreadpoolController

        loaded = ThreadpoolController().select(user_api="blas").lib_controllers
        self._library = next((library for library in loaded if _bundled_by(library) == "scipy"), None)
        self._library = self._library or next(
            (library for library in loaded if not _bundled_by(library)), None
        )
        if self._library is None:  # Apple's Accelerate, say, which offers no control.
            config = scipy.show_config(mode="dicts")
            self.name = str(
                config.get("Build Dependencies", {}).get("blas", {}).get("name", "an unknown BLAS")
            )
        else:
            info = self._library.info()
            kernels = f"({info['architecture']})" if info.get("architecture") else None
            parts = _NAMES.get(info["internal_api"], info["internal_api"]), info["version"], kernels
            self.name = " ".join(part for part in parts if part)

    @property
    def threads(self) -> int | None:
        """None where the library does not tell."""
        return self._library.get_num_threads() if self._library else None

    def allows(self, threads: int) -> bool:
        with self.limited(threads):
            return self.threads == threads

    @contextlib.contextmanager
    def limited(self, threads: int | None) -> Iterator[None]:
        """Run on that many threads for a while; None changes nothing."""
        before = self.threads
        if threads is None or before is None:
            yield
            return
        try:
            self._library.set_num_threads(threads)
            yield
        finally:
            self._library.set_num_threads(before)


def _bundled_by(library: Any) -> str | None:
    """The package whose wheel holds the library (in scipy.libs/ or scipy/.dylibs/); None for a shared one."""
    folder = Path(library.filepath).parent
    if folder.name == ".dylibs":
        return folder.parent.name
    return folder.stem if folder.suffix == ".libs" else None
