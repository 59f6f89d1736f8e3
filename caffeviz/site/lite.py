"""JupyterLite, set up to take Python from the site itself and to keep a student's work."""

import json
import sys
from pathlib import Path

from jupyter_core.paths import jupyter_path

from caffeviz.site.runtime import ENVIRONMENT, package_of
from caffeviz.util.programs import run_tool

_KERNEL = "@jupyterlite/pyodide-kernel-extension"
_OURS = Path(__file__).with_name("extension")


def _kernel_extension() -> Path:
    for folder in jupyter_path("labextensions"):
        if Path(folder, _KERNEL).is_dir():
            return Path(folder, _KERNEL)
    raise RuntimeError(f'{_KERNEL} is missing; in a clone of caffeviz: pip install ".[site]"')


def kernel_wheels() -> list[Path]:
    """The kernel's own Python, which comes inside its extension."""
    wheels = (_kernel_extension() / "static" / "pypi").glob("*.whl")
    return [wheel for wheel in wheels if package_of(wheel) != "widgetsnbextension"]


def build_lite(work: Path, site: Path, files: Path, extensions: list[Path], packages: list[str]) -> None:
    """Build the apps into ``site``. They offer ``files``, and each kernel starts with ``packages`` loaded."""
    building = {
        "apps": ["edit", "lab", "notebooks", "repl", "tree"],
        "contents": [str(files)],
        "federated_extensions": list(map(str, [_kernel_extension(), _OURS, *extensions])),
        "ignore_sys_prefix": True,  # Whatever other extensions are installed here stay out.
        "no_sourcemaps": True,
        "output_dir": str(site),
    }
    kernel = {
        "pyodideUrl": "./static/pyodide/pyodide.mjs",
        "disablePyPIFallback": True,
        "loadPyodideOptions": {"packages": packages, "env": ENVIRONMENT},
    }
    running = {
        "appName": "caffeviz",
        "exposeAppInBrowser": True,
        "litePluginSettings": {f"{_KERNEL}:kernel": kernel},
        "settingsOverrides": {"@jupyterlab/docmanager-extension:plugin": {"autosaveInterval": 2}},
    }
    work.mkdir()
    for name, content in {
        "jupyter_lite_config.json": {"LiteBuildConfig": building},
        "jupyter-lite.json": {"jupyter-lite-schema-version": 0, "jupyter-config-data": running},
    }.items():
        (work / name).write_text(json.dumps(content), encoding="utf-8")
    run_tool("build JupyterLite", sys.executable, "-m", "jupyterlite_core", "build", cwd=work)
