"""Reading a trace's events once, and making Steps of them."""

from collections.abc import Callable
from typing import Any

from caffeviz.head import SyncedHead
from caffeviz.trace import events as ev
from caffeviz.trace.states import HOST_WRITES, SMALL_BYTES, Remark
from caffeviz.trace.trace import Trace
from caffeviz.trace.words import word
from caffeviz.util.text import format_bytes
from caffeviz.views.player import caffe_calls, text, wording
from caffeviz.views.player.branch import branch_key
from caffeviz.views.player.contents import held_bytes, place_pushed_values, place_values
from caffeviz.views.player.rows import Rows, buffer_state, owner_of
from caffeviz.views.player.steps import RELEASED, Effect, Numbered, Operation, Operations, State, Steps, Touch
from caffeviz.views.player.work import WorkReader


def build_steps(trace: Trace, *, idle_blobs: bool = False) -> Steps:
    """``idle_blobs`` gives rows also to blobs that the trace met and no step uses."""
    findings = trace.findings()
    framework = word(trace, (), "title.framework", "CUDA" if trace.buffers else "Caffe")
    steps = Steps(
        trace.totals, findings, trace.sources, _notes(trace) + findings.notes(), trace.cut, framework
    )
    builder = _Builder(trace, steps)
    for key, blob in trace.blobs.items() if idle_blobs else ():
        builder.rows.row(ev.Label(blob.name, "data", blob.shape, blob.dtype, key), blob.data)
    builder.run()
    return steps


def _notes(trace: Trace) -> list[str]:
    notes = list(trace.notes)
    if trace.cut:
        notes.append(f"The trace was cut after {len(trace.events):,} events; only its totals cover the rest.")
    if trace.snapshots_end is not None:
        notes.append(f"Values end at event {trace.snapshots_end:,}, where the snapshot budget ran out.")
    elif not trace.light and not trace.snapshots and trace.accesses:
        notes.append(f"Values are shown for memory of up to {format_bytes(SMALL_BYTES)}.")
    return notes


def _accessed(access: ev.Access, state: State, size: int) -> tuple[Operation, State, bool]:
    """What an access does to any memory in this state: the operation, the next state, and if values may change."""
    presence: dict[str, str] = {"cpu": state.cpu, "gpu": state.gpu}
    allocates = presence[access.side] == "absent"
    if access.action == "adopt":
        presence[access.side] = "adopted"
    for side in ev.SIDES:  # This also covers accesses that were not recorded.
        if access.new.is_current(side) and presence[side] == "absent":
            presence[side] = "owned"
    in_flight = access.in_flight or access.action == "push"
    pinned = None if presence["cpu"] == "adopted" else state.pinned
    after = State(access.new, presence["cpu"], presence["gpu"], in_flight, pinned)
    operation = Operation(
        "access",
        "",
        wording.access_sentence(access, size, allocates, state.pinned),
        calls=caffe_calls.access_calls(access, state),
        way=access.copied,
        nbytes=size if access.copied else 0,
        old=access.old,
        new=access.new,
        branch=branch_key(access, allocates),
    )
    return operation, after, bool(access.action != "read" or access.copied or allocates)


def _is_stale_write(remark: Remark) -> bool:
    if remark.kind in HOST_WRITES and remark.operand and remark.memory:
        return remark.operand.head is not SyncedHead.HEAD_AT_CPU
    return remark.kind == "stale_write"


class _Builder:
    def __init__(self, trace: Trace, steps: Steps) -> None:
        self.trace, self.steps, self.rows = trace, steps, Rows(trace, steps)
        self.effects = Operations()
        self.sites: Numbered[ev.Site] = Numbered()
        self.changed: list[tuple[int, ...]] = []  # For each step, as in Effect.
        self.known: dict[tuple[Any, ...], Any] = {}  # Loops make the same steps again and again.
        self.held: list[int] = []  # side, step, bytes gained, side, ...
        self.frees: list[tuple[int, ev.Free]] = []  # Not yet a step: they may be part of the next operation.

    def run(self) -> None:
        steps, rows, work = self.steps, self.rows, WorkReader(self.trace, self.steps, self.rows, self.effects)
        # A reader gives nothing for an event that is part of a later step. Other kinds are skipped.
        readers: dict[type, Callable[[Any], Effect | None]] = {
            ev.Alloc: self.allocate,
            ev.Free: self.free,
            ev.Access: self.access,
            ev.Assign: self.assign,
            ev.Reshape: self.reshape,
            ev.Share: self.share,
            ev.Call: work.call,
            ev.Copy: work.copy,
            ev.Kernel: work.kernel,
            ev.HostWork: work.host_work,
            ev.Mark: work.mark,
            ev.Wait: work.wait,
            ev.Synchronize: work.synchronize,
        }
        nowhere = (next(iter(steps.sources), ""), 0, "", "", "")
        self.add(
            self.effects.of(
                Operation(
                    "start",
                    "Before the first step",
                    wording.START if self.trace.memories else wording.START_OF_ARRAYS,
                )
            ),
            nowhere,
            -1,
        )
        for index, event in enumerate(self.trace.events):
            if reader := readers.get(type(event)):
                rows.event = index
                if self.frees and not (type(event) is ev.Free and event.memory):
                    self.release(event)
                if effect := reader(event):
                    self.add(effect, event.site, index)
        if self.frees:
            self.release(None)
        self.note_stale_writes()
        rows.finish()
        steps.operations, steps.sites = list(self.effects), list(self.sites)
        steps.held = held_bytes(self.trace, rows, self.held, rows.step)
        place_values(self.trace, rows, steps, self.changed)
        place_pushed_values(steps, work.pushes)

    def add(self, effect: Effect, site: ev.Site, index: int) -> None:
        self.steps.operation_of.append(effect.operation)
        self.steps.site_of.append(self.sites[site])
        self.steps.end_of.append(index)
        self.changed.append(effect.changes)
        self.rows.step += 1

    def row(self, event: ev.Event) -> int:
        """The event's row, which from now on shows the event's memory in the event's shape."""
        rows, label = self.rows, event.label
        row = rows.row(label, event.memory)
        rows.bind(row, rows.binding(event.memory, label.shape, label.dtype))
        return row

    def allocate(self, alloc: ev.Alloc) -> None:
        self.held += (alloc.side == "gpu", self.rows.step, alloc.nbytes)
        if not alloc.memory:
            self.rows.set_state(self.rows.memory(alloc.buffer), buffer_state(alloc.side, alloc.pinned))
        elif alloc.side == "cpu":
            memory = self.rows.memory(alloc.memory)
            self.rows.set_state(memory, self.rows.states[memory]._replace(pinned=alloc.pinned))

    def access(self, access: ev.Access) -> Effect:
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
            copies = text.verdict(operation) if access.copied else "copies nothing"
            if own := word(self.trace, (), "caption.access", copies=copies, head=access.new):
                operation = operation._replace(sentence=own, branch="")  # syncedmem.py did not run.
            row, side, reads = self.row(access), access.side == "gpu", access.action == "read"
            title = wording.access_title(access, self.steps.names[row // 2])
            operation = operation._replace(title=title, touches=(Touch(row, side, reads, not reads),))
            effect = self.effects.of(operation, *([2 * memory + side] if may_change else []))
            known = self.known[key] = effect, row, rows.bound[row], after
        effect, row, binding, after = known
        rows.bind(row, binding)
        rows.set_state(memory, after)
        return effect

    def assign(self, assign: ev.Assign) -> Effect:
        row = self.row(assign)
        title = f"{self.steps.row_name(row)} = …"
        operation = Operation("assign", title, wording.ASSIGN, (Touch(row, writes=True),))
        return self.effects.of(operation, 2 * self.rows.memory(assign.memory))

    def reshape(self, reshape: ev.Reshape) -> Effect:
        row, label, rows = self.row(reshape), reshape.label, self.rows
        old_diff = rows.bound.get(row + 1)
        diff_was_used = old_diff and rows.states[old_diff[0]].head is not SyncedHead.UNINITIALIZED
        rows.bind(row + 1, rows.binding(reshape.diff_memory, label.shape, label.dtype))
        title = f"{self.steps.names[row // 2]}.reshape({', '.join(map(str, label.shape))})"
        touches = (Touch(row), Touch(row + 1)) if diff_was_used else (Touch(row),)
        return self.effects.of(Operation("reshape", title, wording.reshape_sentence(reshape), touches))

    def share(self, share: ev.Share) -> Effect:
        rows = self.row(share), self.rows.row(share.source, share.memory)
        name, source = (self.steps.names[row // 2] for row in rows)
        title = f"{name}.share_{share.part}({source})"
        sentence = wording.share_sentence(*map(self.steps.row_name, rows))
        return self.effects.of(Operation("share", title, sentence, tuple(map(Touch, rows))))

    def free(self, free: ev.Free) -> None:
        """An array's release is no step: it shows at the next. A memory that no step uses is left out."""
        if not free.memory:
            self.held += (free.side == "gpu", self.rows.step, -free.nbytes)
            state = buffer_state(free.side, False, released=True)
            self.rows.set_state(self.rows.memory(free.buffer), state)
            return
        owner = owner_of(free.label, free.memory)
        if owner in self.rows.last_use or free.memory in self.rows.numbers:
            if self.frees and owner != owner_of(self.frees[0][1].label, self.frees[0][1].memory):
                self.release(None)
            self.frees.append((self.rows.event, free))

    def release(self, following: ev.Event | None) -> None:
        """Make a step of the waiting releases, unless the following operation made them."""
        frees, self.frees = self.frees, []
        index, last = frees[-1]
        same = following and (following.site, following.label.blob_id) == (last.site, last.label.blob_id)
        adopts = same and type(following) is ev.Access and following.action == "adopt"
        freed, rows, calls, gone = [0, 0], {}, {}, []
        for _, free in frees:
            memory, side = self.rows.memory(free.memory), free.side == "gpu"
            freed[side] += free.nbytes
            calls[free.side] = caffe_calls.free_call(free.side, self.rows.states[memory])
            self.held += (side, self.rows.step, -free.nbytes)
            if not adopts:
                gone.append(memory)
                if (row := self.rows.showing(free.memory)) is not None:
                    rows[row] = Touch(row)
        for memory in gone:
            self.rows.set_state(memory, RELEASED)
        if not adopts and not (same and type(following) in (ev.Reshape, ev.Share)):
            names = [self.steps.row_name(row) for row in rows] or [f"the earlier {last.blob}"]
            name = self.steps.names[min(rows) // 2] if names[1:] else names[0]
            sentence, called = wording.free_sentence(*freed), ", ".join(sorted(calls.values()))
            operation = Operation("free", f"{name} is released", sentence, tuple(rows.values()), called)
            via = "" if last.via.endswith("__del__") else last.via  # No line called that.
            self.add(self.effects.of(operation), (last.site[0], last.site[1], via, *last.site[3:]), index)

    def note_stale_writes(self) -> None:
        steps, operations = self.steps, list(self.effects)
        remarks = [remark for remark in self.trace.remarks if _is_stale_write(remark)]
        at_steps = steps.of_events([remark.at for remark in remarks])
        for step, remark in dict(zip(at_steps, remarks, strict=True)).items():
            operation = operations[steps.operation_of[step]]
            when = "Before" if remark.at <= steps.end_of[step] else "After"
            sentence = operation.sentence + wording.stale_write_sentence(remark.side, when)
            steps.operation_of[step] = self.effects[operation._replace(sentence=sentence)]
