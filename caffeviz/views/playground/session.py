"""Running a program one line at a time, as one recording."""

import keyword

from caffeviz.blob import Blob
from caffeviz.reporting.meeting import meet_blob
from caffeviz.trace import record

_FILE = "Your clicks, as code"


class Session:
    """What is written out is what ran. Without a blob, the program starts by making one."""

    def __init__(self, blob: Blob | None) -> None:
        self._recorder = record()
        self.trace = self._recorder.trace
        if blob is None:
            self.variable, self.blob = "x", Blob(4, name="x")
            self.lines = ["from caffeviz import Blob", 'x = Blob(4, name="x")']
        else:
            usable = blob.name.isascii() and blob.name.isidentifier() and not keyword.iskeyword(blob.name)
            self.variable, self.blob = blob.name if usable else "blob", blob
            self.lines = [f"# {self.variable} is your blob of shape {blob.shape}"]
        with self._recorder:
            meet_blob(self._recorder, self.blob)
        self._finish()

    def run(self, call: str) -> None:
        """Add a line such as ``x.gpu_data()``, given its ``gpu_data()``. A line that fails is not kept."""
        line = f"{self.variable}.{call}"
        with self._recorder:
            exec(compile("\n" * len(self.lines) + line, _FILE, "exec"), {self.variable: self.blob})
        self.lines.append(line)
        self._finish()

    def _finish(self) -> None:
        self.trace.sources[_FILE] = dict(enumerate(self.lines, 1))
