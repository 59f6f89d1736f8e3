"""What the checks of the PyTorch lessons share. Every lesson imports this, so torch is imported only on use."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from caffeviz.course.trial import Trial
from caffeviz.course.wording import describe

if TYPE_CHECKING:
    from torch import Tensor


def on_spare_card(examine: Callable[[Trial], None]) -> Callable[[Trial], None]:
    """Give each trial an empty simulated T4, and seed torch. The student's own card and seed are left alone."""

    @functools.wraps(examine)
    def examine_on_card(trial: Trial) -> None:
        import torch

        from caffeviz.torch.card import spare_card

        with spare_card(), torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(trial.rng.integers(2**31)))
            examine(trial)

    return examine_on_card


def values_of(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().numpy().copy()


def fetch_tensor(trial: Trial, result: Any, device: str = "cuda", what: str = "The result") -> np.ndarray:
    """The values of a result, which must be a tensor on that device."""
    import torch

    found = "None. Is a return missing? It" if result is None else f"{describe(result)}, and"
    is_there = isinstance(result, torch.Tensor) and result.device.type == device
    trial.require(is_there, f'{what} is {found} should be a tensor on "{device}".')
    return values_of(result.float() if result.dtype == torch.bfloat16 else result)
