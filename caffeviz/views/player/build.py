"""Reading a trace's events once, and making Steps of them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from caffeviz.syncedmem import SyncedHead
from caffeviz.text import format_bytes
from caffeviz.trace.contents import SMALL_BYTES
from caffeviz.trace.events import (
    SIDES,
    Access,
    Alloc,
    Assign,
    Call,
    Copy,
    Event,
    Free,
    HostWork,
    Kernel,
    Label,
    Mark,
    Operand,
    Reshape,
    Share,
    Site,
    Synchronize,
    Transition,
    Wait,
)
from caffeviz.trace.trace import Trace
from caffeviz.views.player import caffe_calls, wording
from caffeviz.views.player.array_code import line_goes_on
from caffeviz.views.player.branch import branch_key
from caffeviz.views.player.contents import held_bytes, place_values
from caffeviz.views.player.rows import Rows, owner_of
from caffeviz.views.player.steps import Numbered, Operation, State, Steps, Touch


class _Effect(NamedTuple):
    operation: int  # Its number.
    changes: tuple[int, ...]  # The keys of Steps.content_of that it may change.


def build_steps(trace: Trace, *, idle_blobs: bool = False) -> Steps:
    """``idle_blobs`` gives rows also to blobs that the trace met and no step uses."""
    findings = trace.findings()
    steps = Steps(trace.totals, findings, trace.sources, _notes(trace) + findings.notes(), trace.cut)
    builder = _Builder(trace, steps)
    for key, blob in trace.blobs.items() if idle_blobs else ():
        builder.rows.row(Label(blob.name, "data", blob.shape, blob.dtype, key), blob.data, 0, 0)
    builder.run()
    return steps


def _notes(trace: Trace) -> list[str]:
    notes = []
    if trace.cut:
        notes.append(f"The trace was cut after {len(trace.events):,} events; only its totals cover the rest.")
    if trace.snapshots_end is not None:
        notes.append(f"Values end at event {trace.snapshots_end:,}, where the snapshot budget ran out.")
    elif not trace.light and not trace.snapshots and trace.accesses:
        notes.append(f"Values are shown for memory of up to {format_bytes(SMALL_BYTES)}.")
    return notes


def _accessed(access: Access, state: State, size: int) -> tuple[Operation, State, bool]:
    """What an access does to any memory in this state: the operation, the next state, and if values may change."""
    presence = {"cpu": state.cpu, "gpu": state.gpu}
    allocates = presence[access.side] == "absent"
    if access.action == "adopt":
        presence[access.side] = "adopted"
    for side in SIDES:  # This also covers accesses that were not recorded.
        if access.new.is_current(side) and presence[side] == "absent":
            presence[side] = "owned"
    in_flight = access.in_flight or access.action == "push"
    after = State(
        access.new,
        presence["cpu"],
        presence["gpu"],
        in_flight,
        None if presence["cpu"] == "adopted" else state.pinned,
    )
    operation = Operation(
        "access",
        "",
        wording.access_sentence(access, size, allocates, state.pinned),
        calls=caffe_calls.access_calls(access, state),
        way=access.copied,
        nbytes=size if access.copied else 0,
        old=access.old,
        new=access.new,
        branch=branch_key(access, bool(allocates)),
    )
    return operation, after, bool(access.action != "read" or access.copied or allocates)


class _Builder:
    def __init__(self, trace: Trace, steps: Steps) -> None:
        self.trace, self.steps, self.rows = trace, steps, Rows(trace, steps)
        self.operations: Numbered[Operation] = Numbered()
        self.sites: Numbered[Site] = Numbered()
        self.changed: list[tuple[int, ...]] = []  # For each step, as in _Effect.
        self.known: dict[tuple[Any, ...], Any] = {}  # Loops make the same steps again and again.
        self.held: list[int] = []  # side, step, bytes gained, side, ...
        self.frees: list[tuple[int, Free]] = []  # Not yet a step: they may be part of the next operation.
        self.copy: Copy | None = None  # Part of the next call.
        self.kernels: list[Kernel] = []  # Of a line of array code that has not ended.
        self.streams: Numbered[int] = Numbered()
        self.marked: dict[int, str] = {}  # The stream that each CUDA event was recorded on.
        self.step = 0  # The one being made.

    def run(self) -> None:
        readers: dict[type, Callable[[Any, int], _Effect | None]] = {
            Access: self.access,
            Call: self.call,
            Copy: self.transfer,
            Kernel: self.kernel,
            HostWork: self.host_work,
            Mark: self.mark,
            Wait: self.wait,
            Assign: self.assign,
            Reshape: self.reshape,
            Share: self.share,
            Synchronize: self.synchronize,
        }
        nowhere = (next(iter(self.steps.sources), ""), 0, "", "", "")
        self.add(self.effect(Operation("start", "Before the first step", wording.START)), nowhere, -1)
        event: Any
        for index, event in enumerate(self.trace.events):
            kind = type(event)
            if kind is Transition or (kind is Copy and event.sync):
                continue
            if kind is Free:
                self.free(event, index)
                continue
            if self.frees:
                self.release(event)
            if kind is Alloc:
                self.allocate(event)
            elif kind is Copy and event.cause.startswith("caffe_"):
                self.copy = event
            elif kind in readers and (effect := readers[kind](event, index)):
                self.add(effect, event.site, index)
        if self.frees:
            self.release(None)
        self.note_stale_writes()
        self.rows.finish()
        self.steps.operations, self.steps.sites = list(self.operations), list(self.sites)
        self.steps.held = held_bytes(self.trace, self.rows, self.held, self.step)
        place_values(self.trace, self.rows, self.steps, self.changed)

    def add(self, effect: _Effect, site: Site, index: int) -> None:
        self.steps.operation_of.append(effect.operation)
        self.steps.site_of.append(self.sites[site])
        self.steps.end_of.append(index)
        self.changed.append(effect.changes)
        self.step += 1

    def effect(self, operation: Operation, *changes: int) -> _Effect:
        return _Effect(self.operations[operation], changes)

    def row(self, event: Event, index: int) -> int:
        """The event's row, which from now on shows the event's memory in the event's shape."""
        rows, label = self.rows, event.label
        row = rows.row(label, event.memory, index, self.step)
        rows.bind(row, rows.binding(event.memory, label.shape, label.dtype), self.step)
        return row

    def allocate(self, alloc: Alloc) -> None:
        self.held += (alloc.side == "gpu", self.step, alloc.nbytes)
        if alloc.side == "cpu" and alloc.memory:
            memory = self.rows.memory(alloc.memory)
            self.rows.set_state(memory, self.rows.states[memory]._replace(pinned=alloc.pinned), self.step)

    def access(self, access: Access, index: int) -> _Effect:
        rows = self.rows
        memory = rows.memory(access.memory)
        state, size = rows.states[memory], self.steps.sizes[memory]
        situation: tuple[Any, ...] = (access.name, access.old, access.in_flight, state, size)
        key = (access.label, memory, access.site[2], situation)
        known = self.known.get(key)
        if known is None:
            situation += (access.label.nbytes < size,)
            if situation not in self.known:
                self.known[situation] = _accessed(access, state, size)
            operation, after, may_change = self.known[situation]
            row, side, reads = self.row(access, index), access.side == "gpu", access.action == "read"
            title = wording.access_title(access, self.steps.names[row // 2])
            operation = operation._replace(title=title, touches=(Touch(row, side, reads, not reads),))
            effect = self.effect(operation, 2 * memory + side) if may_change else self.effect(operation)
            known = self.known[key] = effect, row, rows.bound[row], after
        effect, row, binding, after = known
        rows.bind(row, binding, self.step)
        rows.set_state(memory, after, self.step)
        return effect

    def stream(self, number: int) -> str:
        return f"stream {self.streams[number] + 1}" if number else "the default stream"

    def touch(
        self, operands: Sequence[Operand], index: int
    ) -> tuple[list[str], tuple[Touch, ...], list[int]]:
        """Each operand's name, which is empty for a plain array; the touches; and the changes, as in _Effect."""
        names, touches, changes = [], [], []
        for operand in operands:
            if not operand.memory:
                names.append("")
                continue
            row, side = self.rows.row(operand.label, operand.memory, index, self.step), operand.side == "gpu"
            names.append(self.steps.row_name(row))
            touches.append(Touch(row, side, operand.reads, operand.writes))
            if operand.writes:
                changes.append(2 * self.rows.memory(operand.memory) + side)
        return names, tuple(dict.fromkeys(touches)), changes

    def call(self, call: Call, index: int) -> _Effect:
        copy, self.copy = self.copy, None
        way, nbytes = (copy.direction, copy.nbytes) if copy else ("", 0)
        key = (call.name, call.side, call.dtype, call.stream, call.operands, way, nbytes, *call.args.values())
        if key not in self.known:
            names, touches, changes = self.touch(call.operands, index)
            stream = self.stream(call.stream)
            sentence = (
                wording.copy_sentence(copy, names, stream)
                if copy
                else wording.call_sentence(call, names, stream)
            )
            title, calls = wording.call_title(call), caffe_calls.math_calls(call, way)
            self.known[key] = self.effect(
                Operation("call", title, sentence, touches, calls, way, nbytes), *changes
            )
        return self.known[key]

    def kernel(self, kernel: Kernel, index: int) -> _Effect | None:
        self.kernels.append(kernel)
        if line_goes_on(self.kernels, self.trace.events, index):
            return None
        kernels, self.kernels = self.kernels, []
        operands = [operand for each in kernels for operand in each.operands if operand.memory]
        key = (kernel.side, kernel.stream, *operands, *[(each.name, each.blocking) for each in kernels])
        if key not in self.known:
            names, touches, changes = self.touch(operands, index)
            sentence = wording.kernels_sentence(kernels, operands, names, self.stream(kernel.stream))
            calls = "a kernel of its own" if kernel.side == "gpu" else ""
            self.known[key] = self.effect(
                Operation("kernel", wording.kernels_title(kernels), sentence, touches, calls), *changes
            )
        return self.known[key]

    def transfer(self, copy: Copy, index: int) -> _Effect:
        names, touches, changes = self.touch(copy.operands, index)
        key = (
            copy.cause,
            copy.direction,
            copy.nbytes,
            copy.stream,
            copy.blocking,
            copy.pinned,
            touches,
            *changes,
        )
        if key not in self.known:
            title, sentence = (
                wording.copy_title(copy, names),
                wording.copy_sentence(copy, names, self.stream(copy.stream)),
            )
            calls = "cudaMemcpyAsync" if copy.crosses and not copy.blocking else "cudaMemcpy"
            operation = Operation("copy", title, sentence, touches, calls, copy.direction, copy.nbytes)
            self.known[key] = self.effect(operation, *changes)
        return self.known[key]

    def host_work(self, work: HostWork, index: int) -> _Effect:
        return self.effect(Operation("host_work", str(work), wording.host_work_sentence(work.seconds)))

    def mark(self, mark: Mark, index: int) -> _Effect:
        stream = self.marked[mark.mark] = self.stream(mark.stream)
        return self.effect(
            Operation("mark", str(mark), wording.mark_sentence(stream), calls="cudaEventRecord")
        )

    def wait(self, wait: Wait, index: int) -> _Effect:
        sentence = wording.wait_sentence(
            self.stream(wait.stream), self.marked.get(wait.mark, "another stream")
        )
        return self.effect(Operation("wait", str(wait), sentence, calls="cudaStreamWaitEvent"))

    def assign(self, assign: Assign, index: int) -> _Effect:
        row = self.row(assign, index)
        operation = Operation(
            "assign", f"{self.steps.row_name(row)} = …", wording.ASSIGN, (Touch(row, writes=True),)
        )
        return self.effect(operation, 2 * self.rows.memory(assign.memory))

    def reshape(self, reshape: Reshape, index: int) -> _Effect:
        row, label, rows = self.row(reshape, index), reshape.label, self.rows
        diff_was_used = (
            row + 1 in rows.bound and rows.states[rows.bound[row + 1][0]].head is not SyncedHead.UNINITIALIZED
        )
        rows.bind(row + 1, rows.binding(reshape.diff_memory, label.shape, label.dtype), self.step)
        title = f"{self.steps.names[row // 2]}.reshape({', '.join(map(str, label.shape))})"
        touches = (Touch(row), Touch(row + 1)) if diff_was_used else (Touch(row),)
        return self.effect(Operation("reshape", title, wording.reshape_sentence(reshape), touches))

    def share(self, share: Share, index: int) -> _Effect:
        rows = self.row(share, index), self.rows.row(share.source, share.memory, index, self.step)
        name, source = (self.steps.names[row // 2] for row in rows)
        title, sentence = (
            f"{name}.share_{share.part}({source})",
            wording.share_sentence(*map(self.steps.row_name, rows)),
        )
        return self.effect(Operation("share", title, sentence, tuple(map(Touch, rows))))

    def synchronize(self, synchronize: Synchronize, index: int) -> _Effect:
        rows = self.rows
        memories = {rows.memory(key): key for key in synchronize.landed if key in self.trace.memories}
        touches = []
        for memory, key in memories.items():
            rows.set_state(memory, rows.states[memory]._replace(in_flight=False), self.step)
            label = self.trace.memories[key].label
            rows.last_use.setdefault(owner_of(label, key), index)
            touches.append(Touch(rows.row(label, key, index, self.step), 1, writes=True))
        if synchronize.target == "event":
            title, awaited = (
                "event.synchronize()",
                f"{self.marked.get(synchronize.mark, 'its stream')} has reached the event",
            )
        elif synchronize.target == "stream":
            title, awaited = "stream.synchronize()", f"all work on {self.stream(synchronize.stream)} is done"
        else:
            title, awaited = "synchronize()", "all work on the device is done"
        sentence = wording.synchronize_sentence(
            awaited, [self.steps.row_name(touch.row) for touch in touches]
        )
        operation = Operation(
            "synchronize", title, sentence, tuple(touches), caffe_calls.SYNCHRONIZE[synchronize.target]
        )
        return self.effect(operation, *(2 * memory + 1 for memory in memories))

    def free(self, free: Free, index: int) -> None:
        """Memory that is only released, as when a cell runs again and rebinds a name, is left out."""
        owner = owner_of(free.label, free.memory)
        if owner in self.rows.last_use or free.memory in self.rows.numbers:
            if self.frees and owner != owner_of(self.frees[0][1].label, self.frees[0][1].memory):
                self.release(None)
            self.frees.append((index, free))

    def release(self, following: Event | None) -> None:
        """Make a step of the waiting releases, unless the following operation made them."""
        frees, self.frees = self.frees, []
        index, last = frees[-1]
        same = following and (following.site, following.label.blob_id) == (last.site, last.label.blob_id)
        adopts = same and type(following) is Access and following.action == "adopt"
        freed, rows, calls = [0, 0], {}, {}
        for _, free in frees:
            memory, side = self.rows.memory(free.memory), free.side == "gpu"
            freed[side] += free.nbytes
            calls[free.side] = caffe_calls.free_call(free.side, self.rows.states[memory])
            self.held += (side, self.step, -free.nbytes)
            if not adopts:
                self.rows.set_state(memory, self.rows.states[memory]._replace(head=None), self.step)
                if (row := self.rows.showing(free.memory)) is not None:
                    rows[row] = Touch(row)
        if not adopts and not (same and type(following) in (Reshape, Share)):
            names = [self.steps.row_name(row) for row in rows] or [f"the earlier {last.blob}"]
            name = self.steps.names[min(rows) // 2] if names[1:] else names[0]
            sentence = wording.free_sentence(*freed)
            operation = Operation(
                "free",
                f"{name} is released",
                sentence,
                tuple(rows.values()),
                ", ".join(sorted(calls.values())),
            )
            via = "" if last.via.endswith("__del__") else last.via  # No line called that.
            self.add(self.effect(operation), (last.site[0], last.site[1], via, *last.site[3:]), index)

    def note_stale_writes(self) -> None:
        steps, operations = self.steps, list(self.operations)
        remarks = [remark for remark in self.trace.remarks if remark.kind == "stale_write"]
        at_steps = steps.of_events([remark.at for remark in remarks])
        for step, remark in dict(zip(at_steps, remarks, strict=True)).items():
            operation = operations[steps.operation_of[step]]
            when = "Before" if remark.at <= steps.end_of[step] else "After"
            sentence = operation.sentence + wording.stale_write_sentence(remark.side, when)
            steps.operation_of[step] = self.operations[operation._replace(sentence=sentence)]
