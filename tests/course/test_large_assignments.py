"""The two larger assignments: other right answers pass, and mistakes fail with their cause."""

import functools

import pytest

from caffeviz import Blob, SyncedMemory, show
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


@pytest.mark.parametrize("name", STAGES)
def test_a_script_in_another_style_passes_every_stage(name):
    verdict = verdict_on(WITH_BLOBS, "mine", name)
    assert verdict, verdict.message
    assert verdict.parts == {"cost"}  # So nbgrader gives nothing for the slow script's values.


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
    ("AdoptingMemory", "self.download()", "pass", "part 1's code"),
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
        "This read",
    ),
    ("second_speedup", "-0.01 / 64", "-0.01 / 63", "is wrong"),
    ("third_speedup", "copying.wait_event(used[turn])", "pass", "may still be reading"),
    ("third_speedup", "arrived[turn].synchronize()", "pass", "written on the host"),
    ("third_speedup", "to_device(source,", "to_device(pinned(source),", "arrays on the host"),
]


@pytest.mark.parametrize(("name", "right", "wrong", "words"), MISTAKES)
def test_a_mistake_fails_with_its_cause(name, right, wrong, words):
    source = program(MEMORY if name in PARTS else TRAINING)
    assert right in source
    verdict = verdict_on(source.replace(right, wrong), name)
    assert verdict.status == "failed"
    assert words in verdict.message.partition("Hint: ")[0]
    if name in PARTS:  # The player copes with a state machine that is not Caffe's.
        assert "Sync player" in show(verdict.trace, event=verdict.event).text()
