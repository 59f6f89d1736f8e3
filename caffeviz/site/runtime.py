"""Python for the browser: Pyodide from npm, wheels from pip, and a lock file that names only those."""

import hashlib
import json
import re
import sys
import tarfile
import zipfile
from pathlib import Path

from caffeviz.site.shipping import WHEEL, package_files, write_zip
from caffeviz.util.programs import run_tool

_PYODIDE = "314.0.8"  # The one that the pinned JupyterLite kernel is made for.
_TARGET = ["--python-version=3.14", "--platform=pyemscripten_2026_0_wasm32"]
_RUNTIME = ("pyodide.mjs", "pyodide.asm.mjs", "pyodide.asm.wasm", "python_stdlib.zip", "pyodide-lock.json")
# Tests, type stubs, C sources and front-end files: nothing that Python in the browser reads.
_UNUSED = re.compile(r"/tests/|\.data/|^numpy/.*\.(pyi|h|c|a)$|^anywidget/\w+extension/")
ENVIRONMENT = {
    "PYTHONWARNINGS": "ignore:tqdm",  # It warns that a browser has no threads.
    "PYTHONHASHSEED": "0",  # So that a link's program prints its sets in the same order for everyone.
}
_HERE = Path(__file__).parent
PACKAGES = re.findall(r"(?m)^([\w-]+)==", (_HERE / "packages.txt").read_text("utf-8"))


def download(folder: Path) -> dict[str, Path]:
    """Put Pyodide's archive and the pinned wheels into a folder, and give the wheels by package."""
    folder.mkdir()
    run_tool("download Pyodide", "npm", "pack", "--prefer-offline", f"pyodide@{_PYODIDE}", cwd=folder)
    pip = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:", *_TARGET]
    run_tool("download the wheels", *pip, "--requirement", _HERE / "packages.txt", cwd=folder)
    return {package_of(wheel): wheel for wheel in sorted(folder.glob("*.whl"))}


def package_of(wheel: Path) -> str:
    return wheel.name.partition("-")[0].lower().replace("_", "-")


def assemble(folder: Path, downloads: Path, wheels: list[Path]) -> dict[str, Path]:
    """Fill a folder with all that ``loadPyodide`` needs, and give its wheels by package."""
    folder.mkdir(parents=True)
    with tarfile.open(downloads / f"pyodide-{_PYODIDE}.tgz") as archive:
        for name in _RUNTIME:
            member = archive.extractfile(f"package/{name}")
            assert member is not None
            (folder / name).write_bytes(member.read())
    stored = zipfile.ZIP_STORED  # precompile.py writes each archive again, and compresses it.
    for wheel in wheels:
        with zipfile.ZipFile(wheel) as whole:
            used = [name for name in whole.namelist() if not _UNUSED.search(name)]
            write_zip(folder / wheel.name, {name: whole.read(name) for name in used}, stored)
    write_zip(folder / WHEEL, package_files(), stored)
    run_tool("compile the wheels", "node", _HERE / "node.mjs", _HERE / "precompile.py", folder, cwd=folder)

    packages = {package_of(wheel): wheel for wheel in sorted(folder.glob("*.whl"))}
    lock = json.loads((folder / "pyodide-lock.json").read_bytes())
    lock["packages"] = {
        name: {
            "name": name,
            "version": wheel.name.split("-")[1],
            "file_name": wheel.name,
            "sha256": hashlib.sha256(wheel.read_bytes()).hexdigest(),
            "install_dir": "site",
            "package_type": "package",
            "depends": [],  # The pages name every package, and load them side by side.
            "imports": [],
        }
        for name, wheel in packages.items()
    }
    (folder / "pyodide-lock.json").write_text(json.dumps(lock), encoding="utf-8")
    return packages
