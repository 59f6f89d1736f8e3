"""The steps of math calls, array code, explicit copies and streams."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from caffeviz.trace.events import Call, Copy, HostWork, Kernel, Mark, Operand, Synchronize, Wait, Work
from caffeviz.trace.trace import Trace
from caffeviz.trace.words import word
from caffeviz.views.player import caffe_calls, wording
from caffeviz.views.player.array_code import layer_kernel, line_goes_on
from caffeviz.views.player.rows import Rows
from caffeviz.views.player.steps import Effect, Numbered, Operation, Operations, Steps, Touch


class WorkReader:
    def __init__(self, trace: Trace, steps: Steps, rows: Rows, effects: Operations) -> None:
        self._trace, self._steps, self._rows, self._effects = trace, steps, rows, effects
        self._known: dict[tuple[Any, ...], Effect] = {}  # Loops make the same steps again and again.
        self.pushes: list[tuple[int, int]] = []  # Each one's memory and step.
        self._copy: Copy | None = None  # Part of the next call.
        self._kernels: list[Kernel] = []  # Of a line of array code that has not ended.
        self._streams: Numbered[int] = Numbered()
        # The pushes that each stream's next work follows, and that each CUDA event stands for.
        self._behind: dict[int, set[int]] = defaultdict(set)
        self._marks: dict[int, tuple[str, set[int]]] = {}  # With the name of its stream.

    def call(self, call: Call) -> Effect:
        copy, self._copy = self._copy, None
        way, nbytes = (copy.direction, copy.nbytes) if copy else ("", 0)
        if call.side == "gpu":
            self._land(call)
        key = (
            call.name,
            call.side,
            call.dtype,
            call.stream,
            call.operands,
            way,
            nbytes,
            *call.numbers.values(),
        )
        if key not in self._known:
            names, touches = self._touch(call.operands)
            stream, calls = self._name(call.stream), caffe_calls.math_calls(call, way)
            sentence = wording.call_sentence(call, names, stream, copy)
            operation = Operation("call", wording.call_title(call), sentence, touches, calls, way, nbytes)
            self._known[key] = self._effect(operation, call.operands)
        return self._known[key]

    def kernel(self, kernel: Kernel) -> Effect | None:
        self._kernels.append(kernel)
        if line_goes_on(self._kernels, self._trace.events, self._rows.event):
            return None
        kernels, self._kernels = self._kernels, []
        if kernel.side == "gpu":
            self._land(kernel)
        operands = [operand for each in kernels for operand in each.operands]
        names, touches = self._touch(operands)
        memories = tuple([operand.memory for operand in operands if operand.memory])
        key = (
            kernel.side,
            kernel.stream,
            touches,
            memories,
            *[(each.name, each.blocking) for each in kernels],
        )
        if key not in self._known:
            main = max(kernels, key=lambda each: (each.blocking, each.flops))
            purpose = word(self._trace, operands, f"caption.kernel.{main.name}")
            sentence = wording.kernels_sentence(kernels, operands, names, self._name(kernel.stream), purpose)
            calls = word(self._trace, operands, f"native.kernel.{main.name}") if kernel.side == "gpu" else ""
            if named := layer_kernel(kernel):
                calls = named.caffe
            title = wording.kernels_title(kernels, word(self._trace, operands, "title.kernels", "kernels"))
            operation = Operation("kernel", title, sentence, touches, calls)
            self._known[key] = self._effect(operation, operands)
        return self._known[key]

    def copy(self, copy: Copy) -> Effect | None:
        """An accessor's or a math call's copy is part of that one's step."""
        if copy.direction != "h2h" and (copy.blocking or copy.direction == "d2d"):
            self._land(copy)
        if copy.sync:
            if not copy.blocking:
                self._behind[copy.stream].add(copy.memory)
                self.pushes.append((self._rows.memory(copy.memory), self._rows.step))
            return None
        if copy.cause.startswith("caffe_"):
            self._copy = copy
            return None
        names, touches = self._touch(copy.operands, is_copied=True)
        manner = (copy.cause, copy.direction, copy.stream, copy.blocking, copy.pinned)
        key = (manner, copy.nbytes, copy.memory, touches)
        if key not in self._known:
            tracked = [self._steps.row_name(t.row) for t in touches if t.row // 2 not in self._steps.plain]
            is_async, title = copy.crosses and not copy.blocking, wording.copy_title(copy, tracked)
            native = f"native.copy.{copy.direction}.{'async' if is_async else 'blocking'}"
            calls = word(self._trace, copy.operands, native, "cudaMemcpyAsync" if is_async else "cudaMemcpy")
            caption = word(self._trace, copy.operands, f"caption.copy.{copy.cause}")
            sentence = wording.copy_sentence(copy, names, self._name(copy.stream), caption)
            operation = Operation("copy", title, sentence, touches, calls, copy.direction, copy.nbytes)
            self._known[key] = self._effect(operation, copy.operands)
        return self._known[key]

    def host_work(self, work: HostWork) -> Effect:
        return self._effects.of(Operation("host_work", str(work), wording.host_work_sentence(work.seconds)))

    def mark(self, mark: Mark) -> Effect:
        stream = self._name(mark.stream)
        self._marks[mark.mark] = stream, set(self._behind[mark.stream])
        sentence = wording.mark_sentence(stream)
        return self._effects.of(
            Operation(
                "mark", word(self._trace, (), "title.mark", str(mark)), sentence, calls="cudaEventRecord"
            )
        )

    def wait(self, wait: Wait) -> Effect:
        other, pushes = self._marks.get(wait.mark, ("another stream", set()))
        self._behind[wait.stream] |= pushes
        sentence = wording.wait_sentence(self._name(wait.stream), other)
        return self._effects.of(
            Operation(
                "wait", word(self._trace, (), "title.wait", str(wait)), sentence, calls="cudaStreamWaitEvent"
            )
        )

    def synchronize(self, event: Synchronize) -> Effect:
        landed = [key for key in event.landed if key in self._trace.memories]
        self._settle(set(landed))
        touches = tuple(Touch(self._rows.row_of_memory(key), 1, writes=True) for key in landed)
        names = [self._steps.row_name(touch.row) for touch in touches]
        title = "synchronize()" if event.target == "device" else f"{event.target}.synchronize()"
        title = word(self._trace, (), f"title.synchronize.{event.target}", title)
        sentence = wording.synchronize_sentence(event.target, self._name(event.stream), names)
        calls = f"cuda{event.target.title()}Synchronize"
        operation = Operation("synchronize", title, sentence, touches, calls)
        return self._effects.of(operation, *(2 * self._rows.memory(key) + 1 for key in landed))

    def _name(self, stream: int) -> str:
        """Streams are numbered by their first work, as on the timeline."""
        if not stream:
            return "the default stream"
        if not self._streams:
            working = dict.fromkeys(e.stream for e in self._trace.events if isinstance(e, Work) and e.stream)
            self._streams.update({each: number for number, each in enumerate(working)})
        return f"stream {self._streams[stream] + 1}"

    def _land(self, work: Work) -> None:
        """Work on the device comes after the pushes that its stream made or waited for."""
        if pushes := self._behind.pop(work.stream, None):
            self._settle(pushes)

    def _settle(self, pushes: set[int]) -> None:
        for memory in map(self._rows.memory, pushes):
            self._rows.set_state(memory, self._rows.states[memory]._replace(in_flight=False))
        for stream in list(self._behind):
            self._behind[stream] -= pushes
            if not self._behind[stream]:
                del self._behind[stream]

    def _touch(
        self, operands: Sequence[Operand], is_copied: bool = False
    ) -> tuple[list[str], tuple[Touch, ...]]:
        """Each operand's name, which is empty if it has no lane, and the touches."""
        names, touches = [], []
        for operand in operands:
            if (row := self._rows.row_of_operand(operand, is_copied)) is not None:
                touches.append(Touch(row, operand.side == "gpu", operand.reads, operand.writes))
            names.append("" if row is None else self._steps.row_name(row))
        return names, tuple(dict.fromkeys(touches))

    def _effect(self, operation: Operation, operands: Sequence[Operand]) -> Effect:
        """Even a read may change the device's side, by making a push land."""
        written = [each for each in operands if each.memory and (each.writes or each.side == "gpu")]
        changes = [2 * self._rows.memory(each.memory) + (each.side == "gpu") for each in written]
        return self._effects.of(operation, *changes)
