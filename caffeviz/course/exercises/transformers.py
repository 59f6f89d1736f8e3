"""Lesson 16, where a transformer's memory goes. The models are small, so that their values can be computed."""

from __future__ import annotations

from collections import OrderedDict
from typing import TYPE_CHECKING

import numpy as np

from caffeviz.course.checking import exercise
from caffeviz.course.tensors import fetch_tensor, on_spare_card, values_of
from caffeviz.course.trial import Trial

if TYPE_CHECKING:
    from torch import Tensor, nn

_WIDTH = 32


def _block() -> nn.Module:
    """For its backward pass, it keeps 17 times as much as its input."""
    from torch import nn

    up, down = nn.Linear(_WIDTH, 8 * _WIDTH), nn.Linear(8 * _WIDTH, _WIDTH)
    return nn.Sequential(OrderedDict(up=up, act=nn.GELU(), down=down, norm=nn.LayerNorm(_WIDTH)))


def _take_gradients(tensors: dict[str, Tensor]) -> dict[str, np.ndarray]:
    """Their gradients by name. They are left with none."""
    gradients = {}
    for name, tensor in tensors.items():
        if tensor.grad is not None:
            gradients[name], tensor.grad = values_of(tensor.grad), None
    return gradients


def _expect_gradients(trial: Trial, tensors: dict[str, Tensor], wanted: dict[str, np.ndarray]) -> None:
    found = _take_gradients(tensors)
    for name, gradient in wanted.items():
        trial.require(name in found, f"The backward pass gives {name} no gradient.")
        trial.expect(found[name], gradient, f"The gradient of {name}")


@exercise(trials=4)
@on_spare_card
def training_bytes(trial: Trial) -> None:
    """Every parameter takes its own bytes. One that is trained takes them four times."""
    from torch import bfloat16, float32, nn

    vocabulary, width = (128 * size for size in trial.sizes(2))
    embedding, middle = nn.Embedding(vocabulary, width), nn.Linear(width, width)
    head = nn.Linear(width, vocabulary, bias=False)
    head.weight = embedding.weight
    model = nn.Sequential(embedding, middle, head)
    embedding.requires_grad_(is_trained := trial.choose(True, False))
    model.to(trial.choose(float32, bfloat16))
    shared, own = embedding.weight.nbytes, middle.weight.nbytes + middle.bias.nbytes
    wanted = 4 * own + (4 if is_trained else 1) * shared
    mistakes = {
        "That is the weights alone.": own + shared,
        "A frozen parameter has no gradient and no state.": 4 * (own + shared),
        "A frozen parameter still takes its own bytes.": 4 * own,
        "AdamW keeps two tensors for each parameter.": 3 * (own + shared),
        "That counts twice a tensor that two layers share.": 4 * (own + 2 * shared),
        "This model is in bfloat16, which has two bytes a value.": 2 * wanted,
    }
    trial.expect(trial.run(model), wanted, mistakes=mistakes)


@exercise(trials=2)
@on_spare_card
def next_token(trial: Trial) -> None:
    """No backward pass follows, so keep no graph. And the head needs to see only the last place."""
    import torch
    from torch import nn

    vocabulary, (batch_size, length) = 2000, trial.choose((4, 64), (8, 32))
    body = nn.Sequential(nn.Embedding(vocabulary, _WIDTH), *(_block() for _ in range(4)))
    head, tokens = nn.Linear(_WIDTH, vocabulary), torch.randint(vocabulary, (batch_size, length))
    logits = values_of(head(body(tokens)))
    found = fetch_tensor(trial, trial.run(body.cuda(), head.cuda(), tokens.cuda()))
    mistakes = {
        "That is a token for every place, and only the last is wanted.": logits.argmax(2),
        "That takes the last sequence, and not the last place of each.": logits[-1].argmax(1),
    }
    trial.expect(found, logits[:, -1].argmax(1), mistakes=mistakes)
    trial.expect_transfers(at_most=0)
    trial.expect_memory(at_most=1_600_000)


@exercise(trials=2)
@on_spare_card
def run_blocks(trial: Trial) -> None:
    """Give each block a checkpoint of its own, with use_reentrant=False."""
    import torch
    from torch import nn

    blocks = nn.ModuleList(_block() for _ in range(trial.choose(6, 8)))
    x, slope = torch.randn(2, 4, 128, _WIDTH)
    output = nn.Sequential(*blocks)(x)
    output.backward(slope)
    wanted = _take_gradients(dict(blocks.named_parameters("blocks")))
    slope = slope.cuda()

    def run_blocks(blocks: nn.ModuleList, x: Tensor) -> Tensor:
        """The peak comes in the backward pass, so that is recorded too."""
        result = trial.answer(blocks, x)
        if torch.is_tensor(result) and result.requires_grad:
            result.backward(slope)
        return result

    trial.expect(fetch_tensor(trial, trial.run(blocks.cuda(), x.cuda(), call=run_blocks)), values_of(output))
    _expect_gradients(trial, dict(blocks.named_parameters("blocks")), wanted)
    trial.expect_transfers(at_most=0)
    trial.expect_memory(at_most=4_500_000)


@exercise(trials=2)
@on_spare_card
def lean_loss(trial: Trial) -> None:
    """Split the rows into parts, and give each part's head and loss one checkpoint. Add sums, and divide once."""
    import torch
    from torch import nn
    from torch.nn.functional import cross_entropy

    vocabulary, rows = 2000, trial.choose(1050, 1230)
    head, targets = nn.Linear(_WIDTH, vocabulary), torch.randint(vocabulary, (rows,))
    hidden = torch.randn(rows, _WIDTH, requires_grad=True)
    loss = cross_entropy(head(hidden), targets)
    loss.backward()
    wanted = _take_gradients({"hidden": hidden, **dict(head.named_parameters("head"))})
    hidden = hidden.detach().cuda().requires_grad_()

    def lean_loss(head: nn.Module, hidden: Tensor, targets: Tensor) -> Tensor:
        result = trial.answer(head, hidden, targets)
        if torch.is_tensor(result) and result.requires_grad:
            result.sum().backward()
        return result

    found = fetch_tensor(trial, trial.run(head.cuda(), hidden, targets.cuda(), call=lean_loss))
    mean = values_of(loss)
    trial.expect(found, mean, mistakes={"That is the sum of the losses, and not their mean.": mean * rows})
    _expect_gradients(trial, {"hidden": hidden, **dict(head.named_parameters("head"))}, wanted)
    trial.expect_transfers(at_most=0)
    trial.expect_memory(at_most=8_000_000)
