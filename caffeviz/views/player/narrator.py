"""Reading a trace's events once, and telling them as a Story."""

from collections.abc import Callable
from typing import Any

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
    Label,
    Reshape,
    Share,
    Site,
    Synchronize,
    Transition,
)
from caffeviz.trace.trace import Trace
from caffeviz.views.player import wording
from caffeviz.views.player.branch import branch_key
from caffeviz.views.player.cast import Cast, owner_of
from caffeviz.views.player.contents import held_bytes, place_values
from caffeviz.views.player.story import (
    IN_FLIGHT,
    READS,
    RELEASED,
    WRITES,
    Move,
    Numbered,
    Story,
    Touch,
)

Told = tuple[int, tuple[int, ...]]  # A move's number, and the keys of Story.content_of that it may change.


def narrate(trace: Trace, *, idle_blobs: bool = False) -> Story:
    """``idle_blobs`` gives rows also to blobs that the trace met and no step uses."""
    findings = trace.findings()
    story = Story(trace.totals, findings, trace.sources, _notes(trace) + findings.notes())
    narrator = _Narrator(trace, story)
    for key, blob in trace.blobs.items() if idle_blobs else ():
        narrator.cast.row(Label(blob.name, "data", blob.shape, blob.dtype, key), blob.data, 0, 0)
    narrator.run()
    return story


def _notes(trace: Trace) -> list[str]:
    notes = []
    if trace.cut:
        notes.append(f"The trace was cut after {len(trace.events):,} events; only its totals cover the rest.")
    if trace.snapshots_end is not None:
        notes.append(f"Values end at event {trace.snapshots_end:,}, where the snapshot budget ran out.")
    elif not trace.light and not trace.snapshots and trace.accesses:
        notes.append(f"Values are shown for memory of up to {format_bytes(SMALL_BYTES)}.")
    return notes


def _effect(access: Access, state: int, size: int) -> tuple[Move, int, bool]:
    """What an access does to any memory in this state: its move, the next state, and if values may change."""
    side = access.side == "gpu"
    shift = 2 + 2 * side
    allocates = not state >> shift & 3
    after = state & 0b111100 | access.new | IN_FLIGHT * (access.in_flight or access.action == "push")
    if access.action == "adopt":
        after = after & ~(3 << shift) | 2 << shift
    for each, name in enumerate(SIDES):  # This also covers accesses that were not recorded.
        if access.new.is_current(name) and not after >> 2 + 2 * each & 3:
            after |= 4 << 2 * each
    sentence = wording.access_sentence(access, size, allocates)
    touch = Touch(0, side, READS if access.action == "read" else WRITES)
    copy = (access.copied, size if access.copied else 0)
    move = Move("access", "", sentence, (touch,), *copy, access.old, access.new, branch_key(access))
    return move, after, bool(access.action != "read" or access.copied or allocates)


class _Narrator:
    def __init__(self, trace: Trace, story: Story) -> None:
        self.trace, self.story, self.cast = trace, story, Cast(trace, story)
        self.moves: Numbered[Move] = Numbered()
        self.sites: Numbered[Site] = Numbered()
        self.changed: list[tuple[int, ...]] = []  # For each step, as in Told.
        self.known: dict[tuple[Any, ...], Any] = {}  # Loops tell the same steps again and again.
        self.held: list[int] = []  # side, step, bytes gained, side, ...
        self.frees: list[tuple[int, Free]] = []  # Not yet told: they may be part of the next operation.
        self.copy: Copy | None = None  # Part of the next call.
        self.step = 0  # The one being told.

    def run(self) -> None:
        tellers: dict[type, Callable[[Any, int], Told]] = {
            Access: self.access,
            Call: self.call,
            Copy: self.transfer,
            Assign: self.assign,
            Reshape: self.reshape,
            Share: self.share,
            Synchronize: self.synchronize,
        }
        nowhere = (next(iter(self.story.sources), ""), 0, "", "", "")
        self.add(self.told(Move("start", "Before the first step", wording.START)), nowhere, -1)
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
                self.held += (event.side == "gpu", self.step, event.nbytes)
            elif kind is Copy and event.cause.startswith("caffe_"):
                self.copy = event
            elif kind in tellers:
                self.add(tellers[kind](event, index), event.site, index)
        if self.frees:
            self.release(None)
        self.note_stale_writes()
        self.cast.finish()
        self.story.moves, self.story.sites = list(self.moves), list(self.sites)
        self.story.held = held_bytes(self.trace, self.cast, self.held, self.step)
        place_values(self.trace, self.cast, self.story, self.changed)

    def add(self, told: Told, site: Site, index: int) -> None:
        self.story.move_of.append(told[0])
        self.story.site_of.append(self.sites[site])
        self.story.end_of.append(index)
        self.changed.append(told[1])
        self.step += 1

    def told(self, move: Move, *changed: int) -> Told:
        return self.moves[move], changed

    def row(self, event: Event, index: int) -> int:
        """The event's row, which from now on shows the event's memory in the event's shape."""
        cast, label = self.cast, event.label
        row = cast.row(label, event.memory, index, self.step)
        cast.bind(row, cast.binding(event.memory, label.shape, label.dtype), self.step)
        return row

    def access(self, access: Access, index: int) -> Told:
        cast = self.cast
        memory = cast.memory(access.memory)
        state, size = cast.states[memory], self.story.sizes[memory]
        situation: tuple[Any, ...] = (access.name, access.old, access.in_flight, state, size)
        key = (access.label, memory, access.site[2], situation)
        known = self.known.get(key)
        if known is None:
            situation += (access.label.nbytes < size,)
            if situation not in self.known:
                self.known[situation] = _effect(access, state, size)
            move, after, changes = self.known[situation]
            row, (_, side, role) = self.row(access, index), move.touches[0]
            title = wording.access_title(access, self.story.names[row // 2])
            move = Move("access", title, move.sentence, (Touch(row, side, role),), *move[4:])
            told = self.told(move, *[2 * memory + side] * changes)
            known = self.known[key] = told, row, cast.bound[row], after
        told, row, binding, after = known
        cast.bind(row, binding, self.step)
        cast.set_state(memory, after, self.step)
        return told

    def call(self, call: Call, index: int) -> Told:
        copy, self.copy = self.copy, None
        key = (
            call.name,
            call.side,
            call.operands,
            copy and (copy.direction, copy.nbytes),
            *call.args.values(),
        )
        told = self.known.get(key)
        if told is None:
            touches, changed = [], []
            for operand in call.operands:
                row, side = (
                    self.cast.row(operand.label, operand.memory, index, self.step),
                    operand.side == "gpu",
                )
                touches.append(Touch(row, side, READS * operand.reads | WRITES * operand.writes))
                changed += [2 * self.cast.memory(operand.memory) + side] * operand.writes
            sentence = wording.call_sentence(call, [self.story.row_name(t.row) for t in touches], copy)
            move = Move("call", wording.call_title(call), sentence, tuple(touches))
            if copy:
                move = move._replace(way=copy.direction, nbytes=copy.nbytes)
            told = self.known[key] = self.told(move, *changed)
        return told

    def transfer(self, copy: Copy, index: int) -> Told:
        touches, name = [], ""
        if copy.memory:
            row = self.cast.row(copy.label, copy.memory, index, self.step)
            touches, name = [Touch(row, copy.direction[0] == "d", READS)], self.story.row_name(row)
        sentence = wording.transfer_sentence(copy, name)
        return self.told(
            Move("copy", f"{copy.cause}({name})", sentence, tuple(touches), copy.direction, copy.nbytes)
        )

    def assign(self, assign: Assign, index: int) -> Told:
        row = self.row(assign, index)
        move = Move("assign", f"{self.story.row_name(row)} = …", wording.ASSIGN, (Touch(row, 0, WRITES),))
        return self.told(move, 2 * self.cast.memory(assign.memory))

    def reshape(self, reshape: Reshape, index: int) -> Told:
        row, label = self.row(reshape, index), reshape.label
        self.cast.bind(row + 1, self.cast.binding(reshape.diff_memory, label.shape, label.dtype), self.step)
        title = f"{self.story.names[row // 2]}.reshape({', '.join(map(str, label.shape))})"
        touches = (Touch(row, 0, 0), Touch(row + 1, 0, 0))
        return self.told(Move("reshape", title, wording.reshape_sentence(reshape), touches))

    def share(self, share: Share, index: int) -> Told:
        rows = self.row(share, index), self.cast.row(share.source, share.memory, index, self.step)
        name, source = (self.story.names[row // 2] for row in rows)
        sentence = wording.share_sentence(*map(self.story.row_name, rows))
        touches = tuple(Touch(row, 0, 0) for row in rows)
        return self.told(Move("share", f"{name}.share_{share.part}({source})", sentence, touches))

    def synchronize(self, synchronize: Synchronize, index: int) -> Told:
        cast = self.cast
        memories = {cast.memory(key): key for key in synchronize.landed if key in self.trace.memories}
        touches = []
        for memory, key in memories.items():
            cast.set_state(memory, cast.states[memory] & ~IN_FLIGHT, self.step)
            label = self.trace.memories[key].label
            cast.last_use.setdefault(owner_of(label, key), index)
            touches.append(Touch(cast.row(label, key, index, self.step), 1, WRITES))
        sentence = wording.synchronize_sentence([self.story.row_name(touch.row) for touch in touches])
        move = Move("synchronize", "stream.synchronize()", sentence, tuple(touches))
        return self.told(move, *(2 * memory + 1 for memory in memories))

    def free(self, free: Free, index: int) -> None:
        """Memory that is only released, as when a cell runs again and rebinds a name, is left out."""
        owner = owner_of(free.label, free.memory)
        if owner in self.cast.last_use or free.memory in self.cast.numbers:
            if self.frees and owner != owner_of(self.frees[0][1].label, self.frees[0][1].memory):
                self.release(None)
            self.frees.append((index, free))

    def release(self, following: Event | None) -> None:
        """Tell the waiting releases as a step, unless the following operation made them."""
        cast, frees, self.frees = self.cast, self.frees, []
        index, last = frees[-1]
        same = following and (following.site, following.label.blob_id) == (last.site, last.label.blob_id)
        adopts = same and type(following) is Access and following.action == "adopt"
        freed, rows = [0, 0], {}
        for _, free in frees:
            memory, side = cast.memory(free.memory), free.side == "gpu"
            freed[side] += free.nbytes
            self.held += (side, self.step, -free.nbytes)
            if not adopts:
                cast.set_state(memory, RELEASED, self.step)
                if (row := cast.row_showing(free.memory)) is not None:
                    rows[row] = Touch(row, 0, 0)
        if not adopts and not (same and type(following) in (Reshape, Share)):
            names = [self.story.row_name(row) for row in rows] or [f"the earlier {last.blob}"]
            name = self.story.names[min(rows) // 2] if names[1:] else names[0]
            move = Move("free", f"{name} is released", wording.free_sentence(*freed), tuple(rows.values()))
            via = "" if last.via.endswith("__del__") else last.via  # No line called that.
            self.add(self.told(move), (last.site[0], last.site[1], via, *last.site[3:]), index)

    def note_stale_writes(self) -> None:
        story, moves = self.story, list(self.moves)
        remarks = {remark.at: remark.side for remark in self.trace.remarks if remark.kind == "stale_write"}
        for step, (at, side) in dict(
            zip(story.steps_of(list(remarks)), remarks.items(), strict=True)
        ).items():
            move = moves[story.move_of[step]]
            note = wording.stale_write_sentence(side, "Before" if at <= story.end_of[step] else "After")
            story.move_of[step] = self.moves[move._replace(sentence=move.sentence + note)]
