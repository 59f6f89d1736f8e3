"""Running lessons to renew their stored outputs: ``python -m caffeviz.course.refresh [NOTEBOOK or FOLDER ...]``."""

import argparse
import contextlib
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import nbformat
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

from caffeviz.course.handout import find_lessons, lessons_folder, needs_torch, read_notebook
from caffeviz.course.markers import is_solution
from caffeviz.course.slides import add_slide_types
from caffeviz.util import atomic

_VERDICT = re.compile(r"(?P<sign>[✓✗…]) [\w ]+: (?P<name>.*)")


@contextlib.contextmanager
def kernel(folder: str | os.PathLike[str], allow_errors: bool = False) -> Iterator[Callable[[Any], Any]]:
    """A kernel of this Python, as a function that runs a notebook in it and fills in its outputs."""
    manager = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    client = NotebookClient(
        nbformat.v4.new_notebook(), manager, record_timing=False, coalesce_streams=True, timeout=600
    )
    client.allow_errors = allow_errors

    def run(notebook: Any) -> Any:
        client.nb = notebook
        client.reset_execution_trackers()
        for index, cell in enumerate(notebook.cells):
            client.execute_cell(cell, index, execution_count=client.code_cells_executed + 1)
        notebook.metadata.pop("widgets", None)
        return notebook

    with (
        tempfile.TemporaryFile() as log,
        client.setup_kernel(cwd=os.fspath(folder), cleanup_kc=True, stderr=log),
    ):
        yield run


def require_passing_solutions(notebook: Any) -> None:
    """A lesson may show a mistake failing: before any solution, or for an exercise that it also passes."""
    verdicts = [
        (index, verdict)
        for index, cell in enumerate(notebook.cells)
        for output in cell.get("outputs", ())
        if (verdict := _VERDICT.match(output.get("data", {}).get("text/plain", "")))
    ]
    passed = {verdict["name"] for _, verdict in verdicts if verdict["sign"] == "✓"}
    solutions = [index for index, cell in enumerate(notebook.cells) if is_solution(cell)]
    for index, verdict in verdicts:
        never_passes = verdict["name"] not in passed and any(solution < index for solution in solutions)
        if verdict["sign"] != "✓" and (index in solutions or never_passes):
            raise ValueError(f"a solution does not pass its check in cell {index + 1}: {verdict.string}")


def refresh(path: Path) -> None:
    """Run a notebook in its folder and store its outputs. If a cell or a check fails, the file stays as it was."""
    with kernel(path.parent) as run:
        notebook = run(nbformat.read(path, as_version=4))
    require_passing_solutions(notebook)
    add_slide_types(notebook)
    atomic.write_bytes(path, nbformat.writes(notebook).encode("utf-8") + b"\n")


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m caffeviz.course.refresh", description=refresh.__doc__)
    parser.add_argument(
        "paths", nargs="*", type=Path, default=[lessons_folder()], help="notebooks or folders"
    )
    status = 0
    for given in parser.parse_args(argv).paths:
        for path in find_lessons(given) if given.is_dir() else [given]:
            try:
                if given.is_dir() and needs_torch(read_notebook(path)) and not find_spec("torch"):
                    print(f"skipped {path}, which needs PyTorch: pip install torch", flush=True)
                    continue
                refresh(path)
                print(f"refreshed {path}", flush=True)
            except (CellExecutionError, OSError, ValueError) as error:
                print(f"{path} is unchanged: {error}", file=sys.stderr)
                status = 1
    return status


if __name__ == "__main__":
    raise SystemExit(main())
