"""The exercises of lessons 15 and 16: right answers pass, mistakes fail with their cause, and the card is kept."""

import numpy as np
import pytest
import torch

import caffeviz
from caffeviz.course import judge
from caffeviz.course.handout import without_solutions
from tests.course.helpers import ANSWERS, WITH_TORCH, define

EXERCISES = [name for name, (lesson, _) in ANSWERS.items() if lesson in WITH_TORCH]

OTHER_ANSWERS = {
    "masked_mean": """
def masked_mean(losses, labels):
    return losses.masked_fill(labels < 0, torch.nan).nanmean()
""",
    "clip": """
def clip(gradients, limit):
    norm = torch.cat([gradient.flatten() for gradient in gradients]).norm()
    for gradient in gradients:
        gradient.copy_(torch.where(norm > limit, gradient * limit / (norm + 1e-6), gradient))
""",
    "evaluate": """
def evaluate(model, batches):
    losses = []
    for images, labels in batches:
        logits = model(images.cuda(non_blocking=True))
        losses.append(F.cross_entropy(logits, labels.cuda(non_blocking=True), reduction="none").detach())
    return float(torch.cat(losses).mean())
""",
    "predict": """
@torch.inference_mode()
def predict(model, batches):
    outputs = []
    for batch in batches:
        output = model(batch.cuda(non_blocking=True))
        outputs.append(torch.empty(output.shape, pin_memory=True))
        outputs[-1].copy_(output, non_blocking=batch is not batches[-1])
    return outputs
""",
    "training_bytes": """
def training_bytes(model):
    parameters = list(model.parameters())
    trained = [each for each in parameters if each.requires_grad]
    return float(sum(each.numel() * each.element_size() for each in parameters + 3 * trained))
""",
    "next_token": """
@torch.inference_mode()
def next_token(body, head, tokens):
    return torch.stack([head(body(text[None])[0, -1]).softmax(0).argmax() for text in tokens])
""",
    "run_blocks": """
def run_blocks(blocks, x):
    for start in range(0, len(blocks), 2):
        x = checkpoint(nn.Sequential(*blocks[start : start + 2]), x.requires_grad_(), use_reentrant=True)
    return x
""",
    "lean_loss": """
def lean_loss(head, hidden, targets):
    loss = 0
    for rows, wanted in zip(hidden.chunk(8), targets.chunk(8)):
        mean = checkpoint(lambda x, y: F.cross_entropy(head(x), y), rows, wanted, use_reentrant=False)
        loss = loss + mean * len(rows) / len(hidden)
    return loss
""",
}

WHERE, NO_GRAD = "torch.where(counts, losses, 0)", "torch.no_grad()"
MISTAKES = [  # The exercise, text of its solution, what a student writes, and words of the verdict.
    ("masked_mean", WHERE, "losses[counts]", "1 wait where none is needed"),
    ("masked_mean", WHERE, "(losses * counts)", "still a nan"),
    ("masked_mean", WHERE, "losses.masked_fill_(~counts, 0)", "changed losses"),
    ("masked_mean", ".sum() / counts.sum()", ".mean()", "padding included"),
    ("masked_mean", "counts.sum()", "counts.sum().item()", "in item"),
    ("masked_mean", "!= -100", "> 0", "like any other"),
    ("masked_mean", "losses, 0)", "losses, torch.tensor(0.0, device='cuda'))", "in tensor"),
    ("clip", "(limit / norm).clamp(max=1)", "min(limit / norm, 1)", "in bool"),
    ("clip", ".clamp(max=1)", "", "nothing should change"),
    ("clip", "gradient *= factor", "gradient = gradient * factor", "in place"),
    ("clip", "*= factor", "*= (limit / gradient.norm()).clamp(max=1)", "its own norm"),
    ("evaluate", ", non_blocking=True", "", "add non_blocking=True"),
    ("evaluate", "* len(labels)", ".item() * torch.tensor(len(labels))", "in item"),
    ("evaluate", NO_GRAD, "torch.enable_grad()", "keeps the graph"),
    ("evaluate", "len(labels)", "1", "smaller last batch"),
    ("evaluate", ".item()", "", "Python float"),
    ("evaluate", '.to("cuda", non_blocking=True)', "", "same device"),
    ("predict", "torch.cuda.synchronize()", "pass", "before the downloads have arrived"),
    ("predict", '.to("cpu", non_blocking=True)', ".cpu()", "where 1 would do"),
    ("predict", '.to("cpu", non_blocking=True)', "", 'should be a tensor on "cpu"'),
    ("predict", '"cpu", non_blocking=True)', '"cpu", non_blocking=True).clone()', "may still be writing"),
    ("predict", NO_GRAD, "torch.enable_grad()", "The device holds"),
    ("training_bytes", "(4 if each.requires_grad else 1)", "4", "no gradient and no state"),
    ("training_bytes", "else 1", "else 0", "still takes"),
    ("training_bytes", "4 if", "3 if", "two tensors"),
    ("training_bytes", "each.nbytes", "each.numel() * 4", "bfloat16"),
    ("training_bytes", "model.parameters()", "model.state_dict(keep_vars=True).values()", "counts twice"),
    ("next_token", NO_GRAD, "torch.enable_grad()", "The device holds"),
    ("next_token", "[:, -1])", ")[:, -1]", "The device holds"),
    ("next_token", "[:, -1]", "", "only the last is wanted"),
    ("next_token", "[:, -1]", "[-1]", "the last sequence"),
    ("run_blocks", "checkpoint(each, x, use_reentrant=False)", "each(x)", "The device holds"),
    ("run_blocks", "in blocks", "in [nn.Sequential(*blocks)]", "The device holds"),
    ("run_blocks", "use_reentrant=False", "use_reentrant=True", "no gradient"),
    ("run_blocks", "(each, x,", "(each, x.detach(),", "no gradient"),
    ("run_blocks", "(each, x,", "(lambda x: each(x), x,", "The gradient of"),
    ("lean_loss", "checkpoint(summed, *part, use_reentrant=False)", "summed(*part)", "The device holds"),
    ("lean_loss", "200", "2000", "The device holds"),
    ("lean_loss", " / len(targets)", "", "not their mean"),
    ("lean_loss", "hidden.split", "hidden.detach().split", "gives hidden no gradient"),
]


def solution(name):
    return define(name, ANSWERS[name][1])


def test_every_exercise_has_another_answer_and_mistakes():
    assert set(EXERCISES) == set(OTHER_ANSWERS) == {name for name, *_ in MISTAKES}


@pytest.mark.parametrize("name", EXERCISES)
def test_the_solution_passes_and_the_starter_is_unanswered(name):
    verdicts = [judge(solution(name), seed=seed) for seed in (1, 2, 3)]
    assert all(verdicts), verdicts
    assert len({verdict.message for verdict in verdicts}) == 1  # Or the stored output would not hold.
    assert judge(define(name, without_solutions(ANSWERS[name][1]))).status == "unanswered"


@pytest.mark.parametrize("name", OTHER_ANSWERS)
def test_a_right_answer_in_another_style_passes(name):
    verdict = judge(define(name, OTHER_ANSWERS[name]), seed=1)
    assert verdict, verdict.message


@pytest.mark.filterwarnings("ignore:this tensor is the target", "ignore:None of the inputs")
@pytest.mark.parametrize(("name", "right", "wrong", "words"), MISTAKES)
def test_a_mistake_fails_with_its_cause(name, right, wrong, words):
    source = ANSWERS[name][1]
    assert right in source
    verdict = judge(define(name, source.replace(right, wrong)), seed=1)
    assert verdict.status == "failed"
    assert words in verdict.message.partition("Hint: ")[0]


@pytest.mark.parametrize("name", EXERCISES)
def test_nonsense_fails_without_a_traceback(name):
    junk = [None, "text", [[1], [1, 2]], [None] * 8, np.full(2, np.nan), caffeviz.Blob(2), torch.ones(2)]
    for result in [*junk, torch.ones(2, requires_grad=True), [torch.ones(2, requires_grad=True)] * 8]:
        assert judge(lambda *_, result=result: result, name, seed=1).status == "failed", result
    for dtype in (torch.bool, torch.bfloat16, torch.complex64):
        assert not judge(lambda *_, dtype=dtype: torch.ones(2, device="cuda", dtype=dtype), name, seed=1)


def test_a_wasteful_answer_earns_the_marks_for_values():
    waiting = define("masked_mean", "def masked_mean(losses, labels): return losses[labels >= 0].mean()")
    assert judge(waiting, values_only=True) and not judge(waiting)


def test_a_check_neither_counts_nor_disturbs_what_the_student_has_on_the_card(shapes_only):
    kept, seed = torch.empty(10**9, device="cuda"), torch.get_rng_state()
    dropped = [torch.empty(10**9, device="cuda")]
    assert not judge(lambda *_: dropped.clear(), "next_token")
    assert judge(solution("next_token"))
    with caffeviz.record() as trace:
        kept += 1
    assert repr(shapes_only) == "<simulated A100, installed, shapes only>"
    assert kept.is_cuda and torch.equal(torch.get_rng_state(), seed)
    assert (trace.card, trace.peak().nbytes) == ("A100", kept.nbytes)
    assert torch.cuda.memory_allocated() == pytest.approx(kept.nbytes, rel=1e-3)


def test_a_check_leaves_no_card_where_there_was_none():
    is_available = torch.cuda.is_available
    assert judge(solution("clip"))
    assert torch.cuda.is_available is is_available


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_bytes_on_paper_are_those_that_training_holds(card, dtype):
    model = torch.nn.Sequential(*(torch.nn.Linear(256, 256) for _ in range(2))).to("cuda", dtype)
    model[0].requires_grad_(False)
    optimizer = torch.optim.AdamW(model.parameters())
    model(torch.ones(256, device="cuda", dtype=dtype)).sum().backward()
    optimizer.step()
    assert torch.cuda.memory_allocated() == solution("training_bytes")(model)
