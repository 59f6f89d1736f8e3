"""``fuse``: element-wise array code as one kernel, with no temporaries in device memory.

Each call runs the function on placeholders, which gives the kernel's steps. CuPy compiles each list of steps once,
and the simulated device carries it out with numpy. So both devices accept and refuse the same functions.
"""

import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, ParamSpec, TypeVar

import numpy as np

from caffeviz.device.array import launch
from caffeviz.device.base import Device, device_of
from caffeviz.device.costs import FUSED
from caffeviz.device.placeholder import Placeholder, Term, term_of
from caffeviz.reporting.effects import arrays_in, map_arrays
from caffeviz.util.arrays import Array, raw_of

P = ParamSpec("P")
T = TypeVar("T")


class _Step(NamedTuple):
    operation: str
    operands: tuple[int, ...]  # Places in a list of the inputs and the earlier steps' results.
    dtype: str


def fuse(function: Callable[P, T]) -> Callable[P, T]:
    """Make a function of element-wise operations run as one kernel when it is given device arrays.

    It may return new arrays, and change its arguments in place. Given host arrays only, it runs as it is.
    """
    if not callable(function):
        raise TypeError(f"fuse takes a function, as in @caffeviz.fuse; got {type(function).__name__}")
    name = FUSED + getattr(function, "__name__", "function")

    @functools.wraps(function)
    def fused(*args: P.args, **kwargs: P.kwargs) -> T:
        arrays = arrays_in((args, kwargs))
        device = next(filter(None, map(device_of, arrays)), None)
        joins_its_callers_kernel = Placeholder in map(type, arrays)
        if device is None or joins_its_callers_kernel:
            return function(*args, **kwargs)
        return _call(device, name, function, args, kwargs)

    return fused


def _call(device: Device, name: str, function: Callable[..., T], args: Any, kwargs: Any) -> T:
    given = {id(array): array for array in arrays_in((args, kwargs))}
    placeholders = {key: Placeholder(term_of(array)) for key, array in given.items()}
    args, kwargs = map_arrays(lambda array: placeholders[id(array)], (args, kwargs))
    result = function(*args, **kwargs)

    # The array behind each placeholder that outlives the call: an argument, or a new one for a result.
    homes = {id(placeholders[key]): array for key, array in given.items()}
    stores = [(each.term, homes[id(each)]) for each in placeholders.values() if each.term.operation]
    changed = [array for _, array in stores]
    for each in arrays_in(result):
        if isinstance(each, Placeholder) and id(each) not in homes:
            homes[id(each)] = launch(device, "empty", device.kernels.empty, (each.shape, each.dtype), {})
            stores.append((each.term, homes[id(each)]))
    if stores:
        _launch(device, name, stores, changed)
    return map_arrays(lambda each: homes.get(id(each), each), result)


def _launch(device: Device, name: str, stores: list[tuple[Term, Array]], changed: list[Array]) -> None:
    """Launch one kernel that computes each term into its array."""
    if len(shapes := {array.shape for _, array in stores}) > 1:
        found = " and ".join(map(str, sorted(shapes)))
        raise ValueError(f"all that a fused function returns or changes must have one shape; got {found}")
    terms = _needed_for(term for term, _ in stores)
    # An array that the function finds outside itself has a term for each use, but is read once.
    keys = {term: id(term.source) if device_of(term.source) else id(term) for term in terms}
    inputs = {keys[term]: term.source for term in terms if not term.operation}
    for array in changed:
        others = [other for other in [*inputs.values(), *changed] if device_of(other) and other is not array]
        if any(device.kernels.may_share_memory(raw_of(array), raw_of(other)) for other in others):
            raise ValueError("a fused function cannot change an array that overlaps another of its arrays")

    operations = [term for term in terms if term.operation]
    places = {key: place for place, key in enumerate([*inputs, *map(id, operations)])}
    steps = tuple(
        _Step(term.operation, tuple(places[keys[each]] for each in term.operands), term.sample.dtype.name)
        for term in operations
    )
    kernel = _kernel(device, steps, tuple(places[keys[term]] for term, _ in stores))
    launch(device, name, kernel, (len(steps), *inputs.values()), {"out": tuple(array for _, array in stores)})


def _needed_for(results: Iterable[Term]) -> list[Term]:
    """They and all that they are computed from, in the order in which the function made them."""
    found, waiting = set(), list(results)
    while waiting:
        if (term := waiting.pop()) not in found:
            found.add(term)
            waiting += term.operands
    return sorted(found, key=lambda term: term.serial)


@functools.lru_cache(maxsize=256)
def _kernel(device: Device, steps: tuple[_Step, ...], results: tuple[int, ...]) -> Callable[..., Any]:
    """A function of raw arrays. Numbers are among its inputs, so a new learning rate needs no new kernel."""
    xp = device.kernels

    def compute(*arguments: Any) -> None:
        values, outputs = list(arguments[: -len(results)]), arguments[-len(results) :]
        for operation, places, dtype in steps:
            operands = [values[place] for place in places]
            if operation == "astype":  # Of an array or of a number.
                values.append(xp.where(True, *operands, *operands).astype(dtype))
            else:
                values.append(getattr(xp, operation)(*operands))
        for output, place in zip(outputs, results, strict=True):
            xp.copyto(output, values[place])

    compiled = compute if xp is np else xp.fuse(kernel_name="fused")(compute)

    def kernel(_operations: int, *inputs: Any, out: tuple[Array, ...]) -> tuple[Array, ...]:
        compiled(*inputs, *out)
        return out

    return kernel
