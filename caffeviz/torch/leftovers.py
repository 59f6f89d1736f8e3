"""Parameters that outlive a card with ``values=False``. They cannot be saved until real weights are loaded."""

from __future__ import annotations

import functools
import gc
import weakref
from typing import Any, NoReturn

import torch

from caffeviz.torch.memory import is_real
from caffeviz.torch.refusals import not_real
from caffeviz.torch.saving import saves_any

_WAYS_OUT = ("detach", "__deepcopy__", "__reduce_ex__")  # state_dict(), a copy, and pickle.
_leftovers: weakref.WeakValueDictionary[int, torch.nn.Parameter] = weakref.WeakValueDictionary()  # By id.


def find() -> list[torch.nn.Parameter]:
    """The parameters whose values are not real. Only an installed card can tell."""
    return [each for each in gc.get_objects() if type(each) is torch.nn.Parameter and not is_real(each)]


def guard(parameters: list[torch.nn.Parameter]) -> None:
    """Call this once torch is restored."""
    for each in parameters:
        _leftovers[id(each)] = each
        vars(each).update(dict.fromkeys(_WAYS_OUT, _refuse), copy_=functools.partial(_load, id(each)))
    if parameters:
        _guard_save()


def _refuse(*_: Any) -> NoReturn:
    raise not_real("give the weights of a model from an earlier card")


def _load(key: int, *args: Any, **kwargs: Any) -> torch.Tensor:
    """``load_state_dict`` copies into each parameter."""
    parameter = _leftovers.pop(key)
    for name in (*_WAYS_OUT, "copy_"):
        delattr(parameter, name)
    return parameter.copy_(*args, **kwargs)


@functools.cache
def _guard_save() -> None:
    """``torch.save`` empties its file before it meets a parameter, so their own refusal would come too late."""
    save = torch.save

    @functools.wraps(save)
    def save_no_leftover(obj: Any, *args: Any, **kwargs: Any) -> None:
        if _leftovers and saves_any(obj, lambda value: id(value) in _leftovers):
            _refuse()
        save(obj, *args, **kwargs)

    torch.save = torch.serialization.save = save_no_leftover
