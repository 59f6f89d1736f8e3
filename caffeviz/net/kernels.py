"""``@kernel``: a layer's array code as one step on the device, where Caffe has one CUDA kernel."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from caffeviz.device import current_stream, device_of
from caffeviz.math.declarations import Input, Output, declared_arguments
from caffeviz.reporting.operands import argument
from caffeviz.reporting.work import report_kernel
from caffeviz.trace.hooks import listeners
from caffeviz.util.arrays import raw_of

F = TypeVar("F", bound=Callable[..., None])


def kernel(body: F) -> F:
    """Record the function as one kernel of its name. On the host it is plain array code.

    Its arrays are annotated as Input or Output, inputs first, and any but the first may be None. It gets
    them raw, so it must not ask a blob for more.
    """
    name = body.__name__.lstrip("_")
    roles = [(at, argument(arg, "gpu", *use)) for at, arg, _, use in declared_arguments(body)]

    @functools.wraps(body)
    def launch(*args: Any) -> None:
        device = device_of(args[roles[0][0]])
        if device is None:
            return body(*args)
        raws, stream = list(map(raw_of, args)), current_stream(device)
        if not listeners:
            return stream.launch(body, *raws)
        used = [(use, raws[at]) for at, use in roles if raws[at] is not None]
        return report_kernel(functools.partial(stream.launch, body), raws, name, used, stream)

    return cast(F, launch)


@kernel
def rearrange(source: Input, target: Output) -> None:
    """Copy between two arrays of one shape whose axes lie in memory in different orders."""
    target[...] = source
