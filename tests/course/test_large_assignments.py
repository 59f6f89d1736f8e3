"""The two larger assignments: other right answers pass, and mistakes fail with their cause."""

import functools

import numpy as np
import pytest

from caffeviz import Blob, SyncedMemory, record, show
from caffeviz.course import judge
from caffeviz.course.exercises.scenarios import scenarios
from caffeviz.course.markers import without_solutions
from tests.core.helpers import recorded
from tests.course.helpers import LESSONS, code_cells, compiled

MEMORY, TRAINING = "A1_write_syncedmem", "A2_speed_up_training"
PARTS = ("LazyMemory", "AdoptingMemory", "MySyncedMemory")
STAGES = ("first_speedup", "second_speedup", "third_speedup")


@functools.cache
def program(notebook):
    """Its imports and definitions, without the checks."""
    first, *rest = [cell["source"] for cell in code_cells(LESSONS[notebook])]
    kept = [
        source.partition("\ncheck(")[0] for source in rest if "SOLUTION" in source or "def slow" in source
    ]
    return "\n".join([first, *kept])


def verdict_on(source, answer, exercise=None, **options):
    names = {}
    exec(compiled(source, "cell-assignment"), names)
    return judge(names[answer], exercise or answer, seed=1, **options)


def test_the_shipped_scenarios_are_as_they_were_recorded():
    by_name = {scenario["name"]: scenario for scenario in recorded("sync-scenarios.jsonl.gz")}
    assert len(scenarios()) == 36
    assert all(scenario == by_name[scenario["name"]] for scenario in scenarios())


@pytest.mark.parametrize(("notebook", "names"), [(MEMORY, PARTS), (TRAINING, STAGES)])
def test_starters_are_unanswered_and_nonsense_fails(notebook, names):
    for name in names:
        assert verdict_on(without_solutions(program(notebook)), name).status == "unanswered"
        for nonsense in (lambda *_: None, lambda *_: [1.0] * 8, SyncedMemory):
            assert judge(nonsense, name).status == "failed"


ONE_TABLE = """
from caffeviz.course.scaffold import BareMemory
from caffeviz import SyncedHead as H

class Mine(BareMemory):
    def visit(self, side, mutable):
        here = H.HEAD_AT_CPU if side == "cpu" else H.HEAD_AT_GPU
        if getattr(self, side) is None:
            getattr(self, "allocate_" + side)()
        if self.head not in (H.UNINITIALIZED, H.SYNCED, here):
            (self.download if side == "cpu" else self.upload)()
            self.head = H.SYNCED
        if mutable or self.head is H.UNINITIALIZED:
            self.head = here
        return getattr(self, side)[:]
    def cpu_data(self): return self.visit("cpu", False)
    def gpu_data(self): return self.visit("gpu", False)
    def mutable_cpu_data(self): return self.visit("cpu", True)
    def mutable_gpu_data(self): return self.visit("gpu", True)
    def set_cpu_data(self, data): self.head = H.HEAD_AT_CPU; self.adopt_cpu(data)
    def set_gpu_data(self, data): self.head = H.HEAD_AT_GPU; self.adopt_gpu(data)
    def async_gpu_push(self, stream):
        if self.head is not H.HEAD_AT_CPU:
            raise RuntimeError
        self.head = H.SYNCED
        self.gpu is None and self.allocate_gpu()
        self.upload(stream=stream)
"""

WITH_BLOBS = """
from caffeviz import Blob, Stream, current_stream, set_mode_gpu
from caffeviz.course.standins import backbone

def mine(loader, weights):
    set_mode_gpu()
    pairs = [(Blob(64, 112, 112), Blob(64, 10)) for _ in range(2)]
    copying, done, losses = Stream(), [], Blob(loader.steps)
    for step in range(loader.steps):
        pictures, targets = pairs[step % 2]
        loader.read(step, pictures.mutable_cpu_data(), targets.mutable_cpu_data())
        if step >= 2:
            copying.wait_event(done[step - 2])
        pictures.data_memory.async_gpu_push(copying)
        targets.data_memory.async_gpu_push(copying)
        copying.synchronize()
        features = backbone(pictures.gpu_data())
        errors = features @ weights.gpu_data().T - targets.gpu_data()
        losses.mutable_gpu_data()[step] = (errors * errors).sum() / 64
        weights.mutable_gpu_diff()[...] = errors.T @ features / 64
        weights.scale_diff(0.01)
        weights.update()
        done.append(current_stream().record())
    return losses.cpu_data().tolist()
"""


@pytest.mark.parametrize("name", PARTS)
def test_a_memory_in_another_style_passes(name):
    verdict = verdict_on(ONE_TABLE, "Mine", name)
    assert verdict, verdict.message
    assert type(Blob(1).data_memory) is SyncedMemory


def test_accessors_may_come_from_a_mixin():
    source = ONE_TABLE.replace("Mine(BareMemory)", "Mixin") + "class Mine(Mixin, BareMemory): pass"
    verdict = verdict_on(source, "Mine", "MySyncedMemory")
    assert verdict, verdict.message


@pytest.mark.parametrize("name", STAGES)
def test_a_script_in_another_style_passes_every_stage(name):
    verdict = verdict_on(WITH_BLOBS, "mine", name)
    assert verdict, verdict.message
    assert verdict.parts == {"cost"}  # So nbgrader gives nothing for the slow script's values.


SLOTS = "[[xp.empty(shape, np.float32) for shape in shapes] for _ in range(2)]"


@pytest.mark.parametrize(
    ("usual", "other"),
    [
        (SLOTS, "[[to_device(np.zeros(shape, np.float32)) for shape in shapes] for _ in range(2)]"),
        (SLOTS, "list(zip(*[xp.empty((2, *shape), np.float32) for shape in shapes]))"),
        # New arrays at each step, of which two are alive at once.
        (
            "for source, slot in",
            "slots[turn].clear(); slots[turn] += [xp.empty(each, np.float32) for each in shapes]\n"
            "        for source, slot in",
        ),
        # A pageable upload holds the host, which has time for that while the backbone runs.
        ("pinned(np.zeros(shape, np.float32))", "np.zeros(shape, np.float32)"),
    ],
)
def test_it_does_not_matter_how_the_two_buffers_are_made(usual, other):
    assert usual in program(TRAINING)
    verdict = verdict_on(program(TRAINING).replace(usual, other), "third_speedup")
    assert verdict, verdict.message


ON_THE_HOST = """
import numpy as np
from caffeviz import to_device
from caffeviz.device import host_values
from caffeviz.course.standins import backbone

def mine(loader, weights):
    pictures, targets = np.empty((64, 112, 112), np.float32), np.empty((64, 10), np.float32)
    values, losses = np.array(host_values(weights.gpu_data())), []
    for step in range(loader.steps):
        loader.read(step, pictures, targets)
        features = host_values(backbone(to_device(pictures)))
        errors = features @ values.T - targets
        losses.append(float((errors**2).sum()) / 64)
        values -= 0.01 / 64 * errors.T @ features
    weights.mutable_gpu_data().set(values)
    return losses
"""


def test_arithmetic_on_the_host_is_not_free():
    assert "The device must compute" in verdict_on(ON_THE_HOST, "mine", "second_speedup").message


@pytest.mark.parametrize(
    ("answer", "stage", "words"),
    [
        ("slow_train", "first_speedup", "Only the losses may come to the host"),
        ("first_speedup", "second_speedup", "24.00 ms would do"),
        ("second_speedup", "third_speedup", "would do"),
    ],
)
def test_each_stage_needs_more_than_the_last(answer, stage, words):
    verdict = verdict_on(program(TRAINING), answer, stage)
    assert verdict.status == "failed"
    assert words in verdict.message


MISTAKES = [  # The exercise, text of the solutions, what a student writes, and words of the verdict.
    ("LazyMemory", "self.cpu_data()\n", "self.cpu is None and self.allocate_cpu()\n", "yours copies nothing"),
    ("LazyMemory", "download()\n            self.head = SyncedHead.SYNCED", "download()", "as HEAD_AT_GPU"),
    ("LazyMemory", "self.download()", "self.upload()", "but yours uploads"),
    ("LazyMemory", "if self.cpu is None:", "if self.head == SyncedHead.UNINITIALIZED:", "still None"),
    ("LazyMemory", "if self.cpu is None:", "if True:", "exists already"),
    (
        "LazyMemory",
        "self.allocate_cpu()",
        "self.allocate_cpu(); self.gpu is None and self.allocate_gpu()",
        "nobody",
    ),
    ("LazyMemory", "return self.cpu", "return self.cpu.copy()", "must return self.cpu"),
    ("LazyMemory", "self.head = SyncedHead.SYNCED", "self.head = 'SYNCED'", "four states"),
    ("LazyMemory", "self.cpu_data()\n", "self._to_cpu()\n", "yours to write"),
    ("AdoptingMemory", "self.download()", "pass", "part 1's code"),
    ("MySyncedMemory", "self.adopt_gpu(data)", "self.adopt_gpu(data.copy())", "part 2's code"),
    ("MySyncedMemory", "self.upload(stream)", "self.upload(stream); self.cpu[:] = 0", "but yours gives"),
    ("AdoptingMemory", "self.adopt_cpu(data)", "self.adopt_cpu(data.copy())", "not a copy"),
    (
        "AdoptingMemory",
        "self.adopt_gpu(data)",
        "self.gpu_data(); self.adopt_gpu(data)",
        "Caffe copies nothing",
    ),
    ("MySyncedMemory", "self.upload(stream)", "self.upload()", "waits for the copy"),
    (
        "MySyncedMemory",
        "self.upload(stream)",
        "self.upload(stream); stream.synchronize()",
        "waits for the copy",
    ),
    ("MySyncedMemory", "!= SyncedHead.HEAD_AT_CPU", "== SyncedHead.SYNCED", "Caffe refuses"),
    (
        "second_speedup",
        "losses.append((errors**2).sum())",
        "losses.append((errors**2).sum().item())",
        "again and again",
    ),
    ("second_speedup", "-0.01 / 64", "-0.01 / 63", "is wrong"),
    ("third_speedup", "copying.wait_event(used[turn])", "pass", "may still be reading"),
    ("third_speedup", "arrived[turn].synchronize()", "pass", "written on the host"),
    ("third_speedup", "to_device(source,", "to_device(pinned(source),", "on the host with room for"),
    (
        "third_speedup",
        "xp.empty(shape, np.float32)",
        "xp.empty((8, *shape), np.float32)[0]",
        "on the device with room for 16",
    ),
    (
        "second_speedup",
        "backbone(to_device(pictures))",
        "(backbone(to_device(pictures)), to_device(pictures[:, ::4, ::4].reshape(64, -1)))[1]",
        "backbone returns",
    ),
    (
        "second_speedup",
        "to_device(pictures)",
        "to_device(pictures[:, ::4, ::4]).repeat(4, 1).repeat(4, 2)",
        "whole",
    ),
]


@pytest.mark.parametrize(("name", "right", "wrong", "words"), MISTAKES)
def test_a_mistake_fails_with_its_cause(name, right, wrong, words):
    source = program(MEMORY if name in PARTS else TRAINING)
    assert right in source
    verdict = verdict_on(source.replace(right, wrong), name)
    assert verdict.status == "failed"
    assert words in verdict.message.partition("Hint: ")[0]
    assert ("'s code: mend" in verdict.message) == words.endswith("'s code")
    if name in PARTS:  # The player copes with a state machine that is not Caffe's.
        assert "Sync player" in show(verdict.trace, event=verdict.event).text()


def test_the_player_neither_explains_the_students_heads_nor_shows_the_real_class():
    trace = verdict_on(program(MEMORY).replace("self.download()", "pass"), "LazyMemory").trace
    (shown,) = show(trace).payload["traces"]
    assert "This call copies nothing, and leaves the head at SYNCED." in shown["words"]
    assert not shown["branches"]
    with record() as later:
        Blob(1).cpu_data()
    assert show(later).payload["traces"][0]["branches"]


def test_the_player_shows_what_the_students_memory_held_at_each_line():
    trace = verdict_on(program(MEMORY).replace("self.download()", "pass"), "LazyMemory").trace
    assert trace.sources[trace.accesses[-1].file][2] == "write(a.mutable_gpu_data(), [1])"
    by_line_2 = [
        shot for shot in trace.snapshots if shot.side == "gpu" and trace.events[shot.after - 1].line == 2
    ]
    assert by_line_2[-1].content == np.float32(1).tobytes()
