"""Which kernels make up one run of a line of array code."""

from collections.abc import Sequence

from caffeviz.trace.events import Access, Alloc, Copy, Event, Free, Kernel, Transition
from caffeviz.views.layer_kernels import LAYER_KERNELS, About


def layer_kernel(kernel: Kernel) -> About | None:
    """What it is for, if it is one of a Caffe layer's. Another framework's kernel may have the same name."""
    return LAYER_KERNELS.get(kernel.name) if kernel.memory and kernel.layer else None


def _stores(kernel: Kernel) -> bool:
    """Whether it writes into an array that was there before, as the last kernel of a statement does."""
    read = {operand.buffer for operand in kernel.operands if operand.reads}
    written = [operand for operand in kernel.operands if operand.writes]
    return kernel.name == "assign" or any(operand.memory or operand.buffer in read for operand in written)


def _start(kernel: Kernel) -> tuple[str, list[int]]:
    return kernel.name, [operand.buffer for operand in kernel.operands if operand.reads]


def line_goes_on(kernels: Sequence[Kernel], events: Sequence[Event], index: int) -> bool:
    """Whether another kernel belongs to these, of which ``events[index]`` is the last.

    Accessors may come between, as in ``x.gpu_data() * 2 + y.gpu_data()``, until something has been stored.
    A line that starts over is the next round of a loop. A layer's named kernel stands alone.
    """
    last, accessed = kernels[-1], False
    for at in range(index + 1, len(events)):
        event = events[at]
        if type(event) in (Alloc, Free) and not event.memory:
            continue
        if (event.file, event.line, event.site[3:]) != (last.file, last.line, last.site[3:]):
            return False
        if type(event) is Kernel:
            is_named = layer_kernel(last) or layer_kernel(event)
            if is_named or (event.side, event.stream) != (last.side, last.stream):
                return False
            starts_over = not last.layer and _start(event) == _start(kernels[0])
            return not (starts_over and (accessed or _stores(last)))
        if type(event) is Access and not _stores(last):
            accessed = True
        elif type(event) not in (Alloc, Transition) and not (type(event) is Copy and event.sync):
            return False
    return False
