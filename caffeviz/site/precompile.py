"""Run under Pyodide by the build: compile, in each archive, the modules that a visit imports.

A browser would otherwise compile some 900 modules at each start, which takes most of the wait.
"""

import importlib
import py_compile
import site
import sys
import zipfile
from importlib.util import cache_from_source
from pathlib import Path

_AT_START = (
    "pyodide_kernel",
    "piplite",
    "anywidget",
    "numpy.random",
    "caffeviz.net",
    "caffeviz.site.session",
)


def _bytecode(source: bytes, path: str) -> bytes:
    Path("module.py").write_bytes(source)
    unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH
    py_compile.compile("module.py", "module.pyc", path, doraise=True, invalidation_mode=unchecked)
    return Path("module.pyc").read_bytes()


def _compile_archive(path: Path, home: str, imported: set[Path]) -> None:
    """Bytecode takes the place of the source, but in the packages whose source a student may read."""
    with zipfile.ZipFile(path) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    for name in list(files):
        if name.endswith(".py") and (Path(home, name).resolve() in imported or name.startswith("caffeviz/")):
            code = _bytecode(files[name], f"{home}/{name}")
            if name.startswith(("caffeviz/", "numpy/")):
                files[cache_from_source(name)] = code
            else:
                files[f"{name}c"] = code
                del files[name]
        elif name.startswith("pygments/lexers/"):  # A megabyte of other languages.
            del files[name]
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


def main() -> None:
    packages, wheels = site.getsitepackages()[0], list(Path("/drive").glob("*.whl"))
    for wheel in wheels:
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(packages)
    importlib.invalidate_caches()
    for name in _AT_START:
        importlib.import_module(name)
    files = [getattr(module, "__file__", None) for module in list(sys.modules.values())]
    imported = {Path(file).resolve() for file in files if file}

    standard = next(entry for entry in sys.path if entry.endswith(".zip"))
    _compile_archive(Path("/drive/python_stdlib.zip"), standard, imported)
    for wheel in wheels:
        _compile_archive(wheel, packages, imported)
