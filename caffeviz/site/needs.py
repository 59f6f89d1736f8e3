"""Why a lesson failed: for its author's error, or for something that it needs and a browser lacks."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from importlib.metadata import packages_distributions, requires
from pathlib import Path
from typing import Any, NamedTuple

from caffeviz.course.handout import notebook_bytes, read_notebook
from caffeviz.course.refresh import require_passing_solutions
from caffeviz.course.uses import uses_in_code
from caffeviz.site.running import run_here, run_in_pyodide
from caffeviz.site.runtime import PACKAGES

Report = Callable[[str], object]
STARTER = "YOUR CODE HERE"
_LACKED = re.compile(r"""No module named '(\w+)'|pip install "?(?:caffeviz\[)?(\w+)""")
_HIDDEN_TESTS = re.compile(r"[^\n]*BEGIN HIDDEN TESTS.*?END HIDDEN TESTS[^\n]*", re.DOTALL)
_UNFINISHED = "it was too slow, or ran out of memory"
_TITLES = {"cv2": "OpenCV", "lmdb": "LMDB", "PIL": "Pillow", "torch": "PyTorch"}


class Need(NamedTuple):
    what: str  # As in "This lesson needs ...".
    packages: list[str]  # What pip must install besides caffeviz.


@cache
def _requirements() -> dict[str, bool]:
    """caffeviz's own, and whether each is installed only on request."""
    return {re.split(r"[^\w-]", line)[0]: "extra ==" in line for line in requires("caffeviz") or ()}


@cache
def _libraries() -> dict[str, str]:
    """The package of each module that is installed here or is one of caffeviz's extras, but is not in the browser."""
    known = {name: name for name, optional in _requirements().items() if optional}
    known |= {
        module: names[0].lower().replace("_", "-") for module, names in packages_distributions().items()
    }
    return {module: package for module, package in known.items() if package not in {*PACKAGES, "caffeviz"}}


def _library_in(error: str) -> str:
    """The library for want of which an error came, if any. A misspelt import names none."""
    names = ("".join(groups) for groups in _LACKED.findall(error))
    return next((name for name in names if name in _libraries()), "")


def _errors_in(notebook: Any) -> Iterator[tuple[str, bool]]:
    """Each error that its cell's tags do not expect, in words, and whether an open exercise could explain it."""
    unanswered = False
    for number, cell in enumerate(notebook.cells, 1):
        unanswered = unanswered or (cell.cell_type == "code" and STARTER in cell.source)
        for output in cell.get("outputs", ()):
            if output.output_type == "error" and "raises-exception" not in cell.metadata.get("tags", ()):
                error = f"cell {number} raised {output.ename}: {output.evalue}"
                yield error, unanswered and not _library_in(error)


def _fault_of(notebook: Any) -> str:
    """The first thing that went wrong when a notebook ran, or nothing."""
    for error, is_explained in _errors_in(notebook):
        if not is_explained:
            return error
    try:
        if not any(STARTER in cell.source for cell in notebook.cells):
            require_passing_solutions(notebook)
    except ValueError as error:
        return str(error)
    return ""


def require_sound(path: Path, ran_here: Any) -> str:
    """Stop at the author's error. A library that this Python lacks is none, and its name is given instead."""
    fault = _fault_of(ran_here)
    if fault and not _library_in(fault):
        raise ValueError(f"{path.name}: {fault}")
    return _library_in(fault)


def _declared_need(notebook: Any) -> str:
    return notebook["metadata"].get("caffeviz", {}).get("needs", "")


def _need_of(notebook: Any, fault: str) -> Need:
    """What a student's copy needs, given what went wrong in the browser's Python."""
    uses = uses_in_code([cell.source for cell in notebook.cells if cell.cell_type == "code"])
    modules = {use.name.partition(".")[0] for use in uses if use.kind == "import"} | {_library_in(fault)}
    lacked = sorted(modules & _libraries().keys(), key=str.lower)
    packages = {_libraries()[module] for module in lacked}
    what = " and ".join(_TITLES.get(module, module) for module in lacked) if _library_in(fault) else ""
    return Need(
        _declared_need(notebook) or what or "an installed Python",
        sorted(package for package in packages if _requirements().get(package, True)),
    )


def find_needs(solved: list[Path], copies: dict[str, Any], runtime: Path, report: Report) -> dict[str, Need]:
    """Try the solved lessons in the browser's Python, and give the needs of those that fail, by name.

    ``copies`` are the students' copies, which have been run here.
    """
    for path in solved:
        notebook = read_notebook(path)
        for cell in notebook["cells"]:
            cell["source"] = _HIDDEN_TESTS.sub("", cell["source"])  # Students never run them.
        path.write_bytes(notebook_bytes(notebook))
    tried = [path for path in solved if not _declared_need(copies[path.stem])]
    results = dict(zip(tried, run_in_pyodide(tried, runtime), strict=True))
    faults = {path: _fault_of(result) if result else _UNFINISHED for path, result in results.items()}

    needs = {}
    for path in solved:
        if path in faults and not faults[path]:
            continue
        copy, fault = copies[path.stem], faults.get(path, "")
        # Only a run of the solved lesson here can tell whether the browser or an open exercise was to blame.
        if (fault and not _library_in(fault)) or any(_errors_in(copy)):
            require_sound(path, run_here(path))
        needs[path.stem] = need = _need_of(copy, fault)
        report(f"{path.name} needs {need.what}, and can only be read" + (f": {fault}" if fault else ""))
    return needs
