"""Lesson 15, the same machine in PyTorch. What is wanted is worked out on the host."""

from __future__ import annotations

import warnings
from collections import OrderedDict
from typing import TYPE_CHECKING

import numpy as np

from caffeviz.course.checking import exercise
from caffeviz.course.tensors import fetch_tensor, on_spare_card, values_of
from caffeviz.course.trial import Trial

if TYPE_CHECKING:
    from torch import Tensor, nn

_BATCH, _FEATURES, _HIDDEN = 64, 8, 1000
_HIDDEN_BYTES = 4 * _BATCH * _HIDDEN


def _model_and_batches(trial: Trial, outputs: int) -> tuple[nn.Module, list[Tensor]]:
    """A model on the host, with one large hidden layer, and pinned batches of which the last is smaller."""
    import torch
    from torch import nn

    layers = OrderedDict(ip1=nn.Linear(_FEATURES, _HIDDEN), relu1=nn.ReLU(), ip2=nn.Linear(_HIDDEN, outputs))
    sizes = [_BATCH] * trial.choose(7, 9) + [int(trial.rng.integers(2, 9))]
    batches = [torch.randn(size, _FEATURES) for size in sizes]
    batches[-1] *= 8  # So that a wrong share for it shows.
    return nn.Sequential(layers), [batch.pin_memory() for batch in batches]


def _bytes_of(model: nn.Module) -> int:
    return sum(parameter.nbytes for parameter in model.parameters())


@exercise(trials=6)
@on_spare_card
def masked_mean(trial: Trial) -> None:
    """A result whose shape depends on values makes the host wait. torch.where keeps the shape, and drops a nan."""
    import torch

    rows, columns = trial.sizes(2, low=3)
    losses, labels = np.abs(trial.array(rows, columns)), trial.rng.integers(0, 3, (rows, columns))
    is_padding = np.arange(columns) >= trial.rng.integers(1, columns, (rows, 1))
    labels[is_padding], labels[0, 0] = -100, 0
    losses[is_padding] = trial.choose(9, np.nan)
    on_device = torch.tensor(losses, device="cuda")
    found = fetch_tensor(trial, trial.run(on_device, torch.tensor(labels, device="cuda")))
    trial.require(not np.isnan(found).any(), "The result is nan. A nan times 0 is still a nan.")
    mistakes = {
        "That counts the padding's losses too.": losses.mean(),
        "That divides by the number of all places, padding included.": losses[~is_padding].sum()
        / losses.size,
        "0 is a label like any other.": losses[labels > 0].sum() / max(1, (labels > 0).sum()),
    }
    trial.expect(found, losses[~is_padding].mean(), mistakes=mistakes)
    trial.require(np.array_equal(values_of(on_device), losses, equal_nan=True), "It changed losses.")
    trial.expect_waits(at_most=0)


@exercise(trials=6)
@on_spare_card
def clip(trial: Trial) -> None:
    """Always multiply, by a factor that the device computes. It is 1 if the norm is small enough."""
    import torch

    values = [trial.array(*trial.sizes(axes)) for axes in (2, 1, 2)]
    norm = float(np.sqrt(sum(np.square(each).sum() for each in values)))
    limit = round(norm * trial.choose(0.1, 2), 1)
    gradients = [torch.tensor(each, device="cuda") for each in values]
    trial.run(list(gradients), limit)
    for index, (gradient, old) in enumerate(zip(gradients, values, strict=True)):
        mistakes = {
            "These are the old values: change the tensors in place.": old,
            "The norm was below the limit, so nothing should change.": old * limit / norm,
            "That clips each tensor by its own norm.": old * min(1, limit / float(np.linalg.norm(old))),
        }
        trial.expect(values_of(gradient), old * min(1, limit / norm), f"gradients[{index}]", mistakes)
    trial.expect_waits(at_most=0)


@exercise(trials=4)
@on_spare_card
def evaluate(trial: Trial) -> None:
    """Upload with non_blocking=True, add up on the device without a graph, and read the sum after the loop."""
    import torch
    from torch.nn.functional import cross_entropy

    model, inputs = _model_and_batches(trial, outputs=5)
    batches = [(each, torch.randint(5, (len(each),)).pin_memory()) for each in inputs]
    losses = [values_of(cross_entropy(model(x), labels, reduction="none")) for x, labels in batches]
    found = trial.run(model.cuda(), batches)
    trial.require(not torch.is_tensor(found), "The result is a tensor, and should be a Python float.")
    mistakes = {
        "That gives the smaller last batch as much weight as the others.": np.mean(
            [x.mean() for x in losses]
        ),
        "That is the sum of the batches' means.": sum(each.mean() for each in losses),
    }
    trial.expect(found, float(np.concatenate(losses).mean()), mistakes=mistakes)
    trial.expect_waits(at_most=1)
    trial.expect_memory(at_most=_bytes_of(model) + 4 * _HIDDEN_BYTES)


@exercise(trials=2)
@on_spare_card
def predict(trial: Trial) -> None:
    """Keep no graph, queue each output's download at once, and synchronize just before you return."""
    model, batches = _model_and_batches(trial, outputs=_HIDDEN)
    wanted = [values_of(model(batch)) for batch in batches]
    found = trial.run(model.cuda(), batches)
    is_list = isinstance(found, list | tuple) and len(found) == len(batches)
    trial.require(is_list, f"The result should be a list of {len(batches)} tensors, one for each batch.")
    with warnings.catch_warnings(record=True) as early_reads:
        warnings.simplefilter("always")  # The card warns of a read of a download that nothing has waited for.
        for index, (output, values) in enumerate(zip(found, wanted, strict=True)):
            what = f"Output {index}"
            trial.expect(fetch_tensor(trial, output, "cpu", what), values, what)
    trial.require(
        not any(each.category is RuntimeWarning for each in early_reads),
        "It returns before the downloads have arrived, so on a real card the caller may read rubbish.",
    )
    trial.expect_waits(at_most=1)
    trial.expect_memory(at_most=_bytes_of(model) + 5 * _HIDDEN_BYTES)
