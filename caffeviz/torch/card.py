"""``install()``: puts the modes and the replaced functions in place, and takes them away again."""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import threading
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import torch
from torch.autograd.graph import saved_tensors_hooks

from caffeviz.analysis.cards import DEFAULT_CARD, Card, find_card, short_name
from caffeviz.torch import (
    autocast,
    context,
    cuda_api,
    gradients,
    leftovers,
    private,
    saving,
    tensor_types,
    unmodelled,
)
from caffeviz.torch.calls import Calls, seeing_the_card
from caffeviz.torch.cuda_api import Patch
from caffeviz.torch.device import Device
from caffeviz.torch.kernels import Kernels
from caffeviz.torch.memory import map_tensors
from caffeviz.torch.naming import Names
from caffeviz.torch.summary import summary
from caffeviz.util.garbage import no_collection
from caffeviz.util.text import Text

if TYPE_CHECKING:
    from caffeviz.trace import Trace

_ABSENT = object()
# Otherwise transformers downloads custom kernels for "cuda", which cannot run here.
_HUB_KERNELS = "USE_HUB_KERNELS"
_installed: list[SimulatedCard] = []  # At most one,
_commands: list[Command] = []  # and at most one of these.


def install(card: str | Card = DEFAULT_CARD, values: bool = True) -> SimulatedCard:
    """From here on, "cuda" is a simulated card of that name. It lasts until ``remove()``, or a ``with`` block's end.

    With ``values=False`` nothing is computed, so a model far too large for this computer can be tried. Calling it
    again keeps the tensors that are on the card, unless ``values`` changes.
    """
    if _commands:
        card, values = _commands[0].card or card, values and not _commands[0].shapes_only
    model = find_card(card)
    if _installed and _installed[0].values != bool(values):
        _installed[0].remove()
    if _installed:
        _installed[0]._device.become(model)
    else:
        SimulatedCard(model, bool(values))
    if _commands:
        _commands[0].adopt(_installed[0])
    return _installed[0]


@contextlib.contextmanager
def spare_card() -> Iterator[SimulatedCard]:
    """An empty card with values, for one block. One that was installed comes back afterwards, with its tensors."""
    with contextlib.ExitStack() as undo:
        for card in _installed[:]:
            card._take_out()
            undo.callback(card._put_in)
        # Under a name of its own, its recordings do not count the other card's buffers.
        yield undo.enter_context(SimulatedCard(find_card(DEFAULT_CARD), True, client="torch, spare"))


class Stop(BaseException):
    """Ends a script after its last step. It is no Exception, so that the script does not catch it."""


class Command:
    """The card of ``caffeviz trace``. Its options also hold if the script calls ``install`` itself."""

    def __init__(self, card: str | None, shapes_only: bool, steps: int | None) -> None:
        self.card, self.shapes_only, self._steps_left = card, shapes_only, steps
        _commands.append(self)
        try:
            install()
        except BaseException:
            _commands.clear()
            raise
        # The last exit handler runs first. So the script's own, which may save, run while the card is back.
        atexit.register(lambda: self.installed.remove())

    def adopt(self, card: SimulatedCard) -> None:
        self.installed, card._names.after_step = card, self._count_step

    def close(self) -> None:
        _commands.clear()
        self.installed.remove()
        if not self.installed.values:
            atexit.register(self.installed._put_in)

    def _count_step(self) -> None:
        if self._steps_left is not None:
            self._steps_left -= 1
            if self._steps_left <= 0:
                raise Stop


class SimulatedCard:
    """What ``install`` returns."""

    def __init__(self, card: Card, values: bool, client: str = "torch") -> None:
        if torch.cuda.is_initialized():
            raise RuntimeError(
                "this process already uses a real card; call caffeviz.torch.install() before that"
            )
        with no_collection():
            private.load_compiler()
        self._device = device = Device(card, values, client)
        self._names = Names(device)
        if os.environ.get("PYTORCH_CUDA_ALLOC_CONF") or os.environ.get("PYTORCH_ALLOC_CONF"):
            device.note("The allocator has its default settings, whatever PYTORCH_CUDA_ALLOC_CONF says.")
        self._put_in()

    def _put_in(self) -> None:
        device = self._device
        with contextlib.ExitStack() as undo:
            device.installed = True
            undo.callback(setattr, device, "installed", False)
            undo.callback(autocast.clear_cache)
            groups = (
                cuda_api.patches(device),
                tensor_types.patches(),
                gradients.patches(),
                saving.patches(device),
                self._names.patches(),
                unmodelled.patches(device),
                _other_patches(device),
            )
            for owner, name, value in [patch for group in groups for patch in group]:
                before = vars(owner).get(name, _ABSENT)
                setattr(owner, name, value)
                undo.callback(
                    *((delattr, owner, name) if before is _ABSENT else (setattr, owner, name, before))
                )
            if _HUB_KERNELS not in os.environ:
                os.environ[_HUB_KERNELS] = "NO"
                undo.callback(os.environ.pop, _HUB_KERNELS, None)
            for hook in self._names.hook_optimizers():
                undo.callback(hook.remove)
            for mode in (Calls(device), Kernels(device)):
                mode.__enter__()
                undo.callback(private.drop_mode, mode)
            self._undo = undo.pop_all()
        _installed.append(self)

    def _take_out(self) -> None:
        _installed.clear()
        self._undo.close()

    @property
    def values(self) -> bool:
        return self._device.values

    def summary(self, trace: Trace) -> Text:
        """A recording on one screen: its peak of memory, how busy the device is, and the dearest waits."""
        return summary(trace, self._device)

    def remove(self) -> None:
        """Restore torch. The tensors that were on the card become ordinary CPU tensors."""
        if self in _installed:
            unreal = [] if self.values else leftovers.find()
            self._take_out()
            leftovers.guard(unreal)
            self._device.close()

    def __enter__(self) -> SimulatedCard:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()

    def __repr__(self) -> str:
        state = (
            "removed" if self not in _installed else "installed" if self.values else "installed, shapes only"
        )
        return f"<simulated {short_name(self._device.card)}, {state}>"


def _other_patches(device: Device) -> Iterator[Patch]:
    start = threading.Thread.start

    @functools.wraps(start)
    def start_with_card(thread: threading.Thread) -> None:
        """Modes belong to a thread. A DataLoader pins its batches in one of its own."""
        run = thread.run

        def run_with_card() -> None:
            del thread.run
            with Calls(device), Kernels(device):
                run()

        thread.run = run_with_card  # type: ignore[method-assign]
        start(thread)

    def forward_on_one_card(parallel: torch.nn.DataParallel[Any], *args: Any, **kwargs: Any) -> Any:
        args, kwargs = map_tensors(torch.Tensor.cuda, (args, kwargs))
        return parallel.module(*args, **kwargs)

    set_hooks = saved_tensors_hooks.__init__

    def set_hooks_on_card(hooks: saved_tensors_hooks, pack_hook: Any, unpack_hook: Any) -> None:
        """Checkpointing and offloading are built on these."""
        set_hooks(hooks, seeing_the_card(device, pack_hook), seeing_the_card(device, unpack_hook))

    format_warning = warnings.formatwarning

    def format_at_callers_line(
        message: Any, category: Any, filename: str, lineno: int, line: Any = None
    ) -> str:
        """Torch's C++ gives a warning to the nearest line of Python, which is now one of ours."""
        if filename.startswith(context.HERE):
            frame = context.own_frame()[0]
            filename, lineno, line = frame.f_code.co_filename, frame.f_lineno, None
        return format_warning(message, category, filename, lineno, line)

    yield saved_tensors_hooks, "__init__", set_hooks_on_card
    yield threading.Thread, "start", start_with_card
    yield torch, "clear_autocast_cache", autocast.clear_cache
    yield torch.nn.DataParallel, "forward", forward_on_one_card
    yield warnings, "formatwarning", format_at_callers_line


def _leave_to_parent() -> None:
    """A forked process, such as a DataLoader's worker, has no card."""
    for card in _installed:
        card._device.installed, card._device.is_forked = False, True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_to_parent)
