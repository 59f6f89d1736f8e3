"""What a timeline is made of."""

from typing import Literal, NamedTuple

Lane = Literal["host", "h2d", "d2h", "compute"]
SpanKind = Literal["work", "launch", "copy", "pageable copy"]
WaitKind = Literal["synchronize", "download", "upload", "pageable copy", "result"]
LANES: dict[Lane, str] = {"host": "host", "h2d": "upload", "compute": "compute", "d2h": "download"}


class Origin(NamedTuple):
    """Where in the program something was asked for. What is unknown is empty, or 0."""

    file: str = ""  # Without its folder; empty for a notebook's cell.
    line: int = 0
    code: str = ""  # That line's text. A torch.profiler trace has no lines, so there it is the operator.
    layer: str = ""
    pass_name: str = ""

    def __str__(self) -> str:
        line = f"{self.file} line {self.line}".strip() if self.line else ""
        return ": ".join(filter(None, [line, self.code]))


class Span(NamedTuple):
    """One piece of work. Times are seconds from the timeline's start."""

    lane: Lane
    start: float
    end: float
    name: str
    kind: SpanKind = "work"
    origin: Origin = Origin()
    stream: int = 0  # On the host: the thread.
    nbytes: int = 0
    flops: int = 0
    event: int | None = None  # Its index in ``trace.events``.
    launch: int | None = None  # The index in ``spans`` of the host's call that started it.
    behind: int | None = None  # The index in ``spans`` of the work that held it back.

    @property
    def seconds(self) -> float:
        return self.end - self.start

    @property
    def line(self) -> int:
        return self.origin.line


class HostWait(NamedTuple):
    """A time in which the host stood still."""

    start: float
    end: float
    cause: str  # The call that waited, such as "item", "cpu_data" or "synchronize".
    kind: WaitKind = "synchronize"
    origin: Origin = Origin()
    thread: int = 0
    event: int | None = None  # Its index in ``trace.events``.
    on: int | None = None  # The index in ``spans`` of the last work that it waited for.

    @property
    def seconds(self) -> float:
        return self.end - self.start

    @property
    def line(self) -> int:
        return self.origin.line
