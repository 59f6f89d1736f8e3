"""Handing out the lessons, and running each in a fresh kernel."""

import tempfile
import time
from collections.abc import Iterator
from importlib.util import find_spec

from benchmarks.harness import Row, measure
from caffeviz.course.handout import find_lessons, hand_out, needs_torch, read_notebook


def _hand_out() -> None:
    with tempfile.TemporaryDirectory() as folder:
        hand_out(folder)


def rows() -> Iterator[Row]:
    yield Row("handing out the course", measure(_hand_out, rounds=5)[0])
    for path in find_lessons():
        work = f"lesson {path.stem[:2]}, kernel start included"
        if not find_spec("nbclient") or (needs_torch(read_notebook(path)) and not find_spec("torch")):
            yield Row(work)
            continue
        import nbformat

        from caffeviz.course.refresh import kernel

        start = time.perf_counter()
        with tempfile.TemporaryDirectory() as folder, kernel(folder) as run:
            run(nbformat.read(path, as_version=4))
            seconds = time.perf_counter() - start
        yield Row(work, [seconds], extra=60)
