"""Running a lesson, in this Python or in the browser's."""

import json
import subprocess
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nbformat
from nbclient.exceptions import CellTimeoutError, DeadKernelError

from caffeviz.course.refresh import kernel
from caffeviz.site.runtime import ENVIRONMENT, package_of

_SECONDS = 120  # A lesson that takes longer in the browser's Python is too slow for it.
_HERE = Path(__file__).parent
_PRELUDE = "__import__('caffeviz.site.session').site.session.display_pages()"


def run_here(path: Path) -> Any:
    """The notebook with its outputs, errors among them. Each view's output is its page."""
    notebook = nbformat.read(path, as_version=4)
    try:
        with kernel(path.parent, allow_errors=True) as run:
            run(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(_PRELUDE)]))
            return run(notebook)
    except (CellTimeoutError, DeadKernelError) as error:
        raise ValueError(f"{path.name} did not finish: {error}") from None


def run_in_pyodide(paths: list[Path], runtime: Path) -> Iterator[Any]:
    """Each notebook of one folder with its outputs, or None if it took too long or brought Python down.

    Node runs the site's own Python and kernel. One process serves all, since starting takes longer than a lesson.
    """
    options = json.dumps({"packages": list(map(package_of, runtime.glob("*.whl"))), "env": ENVIRONMENT})
    waiting = list(paths)
    while waiting:
        command: list[Any] = ["node", _HERE / "node.mjs", _HERE / "rehearse.py", waiting[0].parent, options]
        command += [path.name for path in waiting]
        streams: dict[str, Any] = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
        }
        with subprocess.Popen(command, cwd=runtime, **streams) as node:
            try:
                if problem := _wait_for_next(node):
                    raise RuntimeError(f"could not start the browser's Python under Node.js: {problem}")
                while waiting and not problem:
                    problem, result = _wait_for_next(node), waiting.pop(0).with_suffix(".rehearsed")
                    yield None if problem else nbformat.from_dict(json.loads(result.read_bytes()))
            finally:
                node.kill()


def _wait_for_next(node: "subprocess.Popen[bytes]") -> str:
    """Nothing once the process is ready for the next lesson. If it ends or is late, its last words."""
    assert node.stdout
    watchdog, last = threading.Timer(_SECONDS, node.kill), ""
    watchdog.start()
    try:
        for line in node.stdout:
            if line.strip() == b"rehearsal: next":
                return ""
            last = line.decode(errors="replace").strip() or last
    finally:
        watchdog.cancel()
    return last or "it gave no answer"
