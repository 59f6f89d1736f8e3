"""A card's queues: each stream keeps its order, and each engine does one command at a time."""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterable
from dataclasses import dataclass, field

Position = dict[int, "Command"]  # What a CUDA event marks: the last command before it on each stream.


@dataclass(slots=True, eq=False)
class Command:
    """Work for one engine. Its ``start`` and ``end`` are infinite until the engine has taken it."""

    number: int
    engine: str
    seconds: float
    ready: float  # The earliest start, as far as is known.
    start: float = math.inf
    end: float = math.inf
    behind: Command | None = None  # The command whose end let it start, unless its launch did.
    unplaced: int = 0  # How many of the commands that it follows have no time yet.
    followers: list[Command] = field(default_factory=list)


class Engines:
    """An engine takes commands in the order in which they become ready.

    A command launched later can overtake one that waits for another stream. So commands get their times only when
    the host waits for them: by then, all that could overtake them has been launched.
    """

    def __init__(self) -> None:
        self.commands: list[Command] = []
        self._positions: dict[int, Position] = {}  # What each stream's next command must follow.
        self._ready: list[tuple[float, int]] = []  # A heap of (time, command number).
        self._last: dict[str, Command] = {}  # On each engine.

    def launch(self, engine: str, seconds: float, stream: int, now: float) -> Command:
        command = Command(len(self.commands), engine, seconds, now)
        self.commands.append(command)
        for earlier in self.position(stream).values():
            if earlier.end == math.inf:
                command.unplaced += 1
                earlier.followers.append(command)
            elif earlier.end > command.ready:
                command.ready, command.behind = earlier.end, earlier
        if not command.unplaced:
            heapq.heappush(self._ready, (command.ready, command.number))
        self._positions[stream] = {stream: command}
        return command

    def position(self, stream: int) -> Position:
        """All that the stream has been given so far."""
        return self._positions.get(stream, {})

    def hold(self, stream: int, position: Position) -> None:
        """Let the stream's later commands wait for that position. The host does not."""
        merged = dict(self.position(stream))
        for other, command in position.items():
            if other not in merged or merged[other].number < command.number:
                merged[other] = command
        self._positions[stream] = merged

    def finish(self, commands: Iterable[Command]) -> Command | None:
        """Run until these commands have their times, and give the one that ends last."""
        last = None
        for command in commands:
            while command.end == math.inf:
                self._start_next()
            if last is None or command.end > last.end:
                last = command
        return last

    def finish_all(self) -> Command | None:
        while self._ready:
            self._start_next()
        return self.finish(self._last.values())

    def _start_next(self) -> None:
        command = self.commands[heapq.heappop(self._ready)[1]]
        command.start, before = command.ready, self._last.get(command.engine)
        if before and before.end > command.start:
            command.start, command.behind = before.end, before
        command.end = command.start + command.seconds
        self._last[command.engine] = command
        for follower in command.followers:
            if command.end > follower.ready:
                follower.ready, follower.behind = command.end, command
            follower.unplaced -= 1
            if not follower.unplaced:
                heapq.heappush(self._ready, (follower.ready, follower.number))
        command.followers.clear()
