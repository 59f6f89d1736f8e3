"""Lessons 15 and 16 as a student runs them, and the PyTorch code that earlier lessons only show."""

import re
import time

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import caffeviz
import caffeviz.torch
from tests.course.helpers import LESSONS, WITH_TORCH, code_cells, compiled
from tests.course.test_revisiting import assert_fair, cells_of, like_a_kernel  # noqa: F401
from tests.course.test_running import assert_students_copy_runs


@pytest.mark.parametrize("lesson", WITH_TORCH)
def test_a_students_copy_runs_in_little_memory(lesson, tmp_path):
    assert_students_copy_runs(lesson, tmp_path, megabytes=1200)  # A CUDA build of torch takes half of that.


@pytest.mark.parametrize("lesson", WITH_TORCH)
def test_every_cell_shows_the_same_when_run_twice_or_revisited(lesson):
    """Only the cells' own state is in question, so GPT has one block, and a larger batch to run out of memory."""
    sources = (cell["source"].replace("range(12)", "range(1)") for cell in code_cells(LESSONS[lesson]))
    try:
        assert_fair(cells_of(*(source.replace("second_step(8,", "second_step(32,") for source in sources)))
    finally:
        caffeviz.torch.install().remove()


def snippets(lesson):
    return re.findall(r"```python\n(.*?)```", LESSONS[lesson]["cells"][-1]["source"], re.DOTALL)


def run(snippet, **names):
    """Its trace, and each finding's kind with the line that it blames."""
    with caffeviz.record() as trace:
        exec(compiled(snippet, "snippet"), {"torch": torch, **names})
    return trace, [(found.kind, snippet.splitlines()[found.line - 1]) for found in trace.findings()]


def test_lesson_11_s_fix_gives_the_same_total_without_a_wait_in_the_loop(card, capsys):
    model = nn.Linear(4, 3).cuda()
    loader = [(torch.randn(8, 4).cuda(), torch.randint(3, (8,)).cuda()) for _ in range(6)]

    def train_step(images, labels):
        loss = nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        return loss

    (_, wrong), (trace, right) = (
        run(snippet, time=time, loader=loader, train_step=train_step)
        for snippet in snippets("11_host_does_not_wait")
    )
    ((kind, line),) = wrong
    assert kind == "sync_in_loop" and "The host waits" in line
    assert right == [] and len(trace.copies) == 1
    before, after = (float(line.split()[0]) for line in capsys.readouterr().out.splitlines())
    assert after == pytest.approx(before)


def test_lesson_12_s_fix_hides_the_copies(card):
    dataset = TensorDataset(torch.randn(5 * 256, 2048), torch.zeros(5 * 256))
    names = {"DataLoader": DataLoader, "dataset": dataset, "model": nn.Linear(2048, 1500).cuda()}
    (slow, wrong), (fast, right) = (run(snippet, **names) for snippet in snippets("12_hiding_the_copies"))
    ((kind, line),) = wrong
    assert kind == "pageable_copy" and "Pageable" in line
    assert right == []
    slow, fast = slow.timeline(), fast.timeline()
    assert slow.seconds >= slow.busy("compute") + slow.busy("h2d")
    assert not fast.waits and fast.seconds < fast.busy("compute") + fast.busy("h2d") / 2


def test_lesson_13_s_loop_holds_less_with_its_checkpoints(card):
    (snippet,) = snippets("13_will_it_fit")
    blocks = [nn.Sequential(nn.Linear(8, 256), nn.ReLU(), nn.Linear(256, 8)).cuda() for _ in range(8)]
    names = {
        "model": nn.ModuleDict({"blocks": nn.ModuleList(blocks)}),
        "four_small_batches": [(torch.ones(512, 8).cuda(), torch.ones(512, 8).cuda())] * 4,
        "criterion": nn.MSELoss(),
        "losses": [],
    }
    names["optimizer"] = torch.optim.SGD(names["model"].parameters())
    lean, findings = run(snippet, **names)
    plain, _ = run(re.sub(r"torch.utils.checkpoint.*", "block(x)", snippet), **names)
    assert findings == [] and lean.peak().nbytes < plain.peak().nbytes / 2
