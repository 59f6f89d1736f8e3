"""What can be known of the array code that runs on the host, which is no event. It is kept as remarks.

While recording, a mutable host accessor of a memory that has a device side gives a ``WatchedArray``, which
tells of reads and writes. numpy lets some pass untold, such as ``np.array(a)`` or ``b[...] = a``. So a
memory counts as unread only as long as the user's code runs straight from one observed step to the next.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from functools import partial
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from caffeviz.trace.bytecode import Position
from caffeviz.trace.effects import Effects, arrays_in, effects_of, map_arrays, shares_allocation
from caffeviz.trace.events import Operand, is_direct
from caffeviz.trace.hooks import remark, this_thread
from caffeviz.trace.registry import MemoryIdentity, memory_of
from caffeviz.trace.sites import users_frame
from caffeviz.trace.states import RemarkKind
from caffeviz.util.arrays import basic_view

# Code that names one of these may write untold: through a plain view of a WatchedArray, or in another thread.
_ESCAPES = {
    *("asarray", "ascontiguousarray", "asfortranarray", "as_strided", "base", "ctypes", "frombuffer"),
    *("from_dlpack", "from_numpy", "memoryview", "ndarray", "nditer", "readinto", "require", "setfield"),
    *("Thread", "ThreadPoolExecutor"),
}
_READERS = (
    *("argmax", "argmin", "argsort", "astype", "copy", "dot", "flatten", "item", "nonzero", "round", "take"),
    *("tobytes", "tolist", "__bool__", "__contains__", "__copy__", "__deepcopy__", "__float__", "__format__"),
    *("__int__", "__reduce_ex__", "__repr__", "__str__"),
)
_WRITERS = ("byteswap", "fill", "partition", "put", "sort")


class _Download(NamedTuple):
    position: Position
    target: Operand
    accesses: int  # Of the target's memory until then.


class _Following(threading.local):
    def __init__(self) -> None:
        self.in_sight: set[int] = set()  # Memories that nothing can have read untold since their access.
        self.position: Position | None = None  # Of the last observed step.
        self.downloads: list[_Download] = []  # The last of each place in the code, for a few places.
        # By memory: its last mutable access, and the calls given that array in which no use was seen.
        self.opaque_calls: dict[int, tuple[Position, set[int]]] = {}

    def forget(self) -> None:
        self.in_sight.clear()
        self.downloads.clear()
        self.opaque_calls.clear()


following = _Following()


def step(frame: FrameType, via: str) -> None:
    """The user's code has reached another observed step. Call this only if something is in sight."""
    position, last = Position.of(frame), following.position
    if not (is_direct(via) and last and last.directly_precedes(position, partial(_is_numpy, frame))):
        lose_sight()
    elif position != last and any(last.at in calls for _, calls in following.opaque_calls.values()):
        lose_sight()  # That step was seen from inside a call, whose rest was not.
    following.position = position


def lose_sight() -> None:
    while following.in_sight:
        remark(following.in_sight.pop(), "cpu", "unseen")


def watch(buffer: np.ndarray, identity: MemoryIdentity, frame: FrameType) -> np.ndarray:
    """The array to hand out for a mutable host access by the user."""
    position = following.position = Position.of(frame)
    doubt_opaque_calls(identity, position)
    following.in_sight.add(identity.id)
    calls = position.calls_given_result()
    opaque = {at for at, function in calls.items() if not _is_np_array(function, frame)}
    if position.inspects_result() or len(opaque) < len(calls):
        remark(identity.id, "cpu", "inspect")
    if not _ESCAPES.isdisjoint(frame.f_code.co_names):
        remark(identity.id, "cpu", "escape")
    if opaque:
        following.opaque_calls[identity.id] = position, opaque
    return buffer.view(WatchedArray)


def _is_numpy(frame: FrameType, variable: str) -> bool:
    return frame.f_globals.get(variable) is np


def _is_np_array(function: str, frame: FrameType) -> bool:
    """That function reads an array untold, and is known to do no more."""
    module, _, name = function.partition(".")
    return name == "array" and _is_numpy(frame, module)


def confirm_calls(identity: MemoryIdentity) -> None:
    """A use of the memory has been seen, so the calls that are running do not hide what they do with it."""
    if identity.id in following.opaque_calls:
        access, calls = following.opaque_calls[identity.id]
        frame: FrameType | None = sys._getframe(1)
        while frame and id(frame) != access.frame:
            frame = frame.f_back
        if frame:
            calls.discard(Position.of(frame).at)


def doubt_opaque_calls(identity: MemoryIdentity, now: Position) -> None:
    """A call that had the array and showed nothing, as ``rng.random(out=a)`` does, may have written it."""
    access, calls = following.opaque_calls.pop(identity.id, (now, set()))
    if access[:2] == now[:2] and access.at < now.at:
        calls = {at for at in calls if access.at < at < now.at}
    if calls:
        remark(identity.id, "cpu", "escape")


def note_download(frame: FrameType, target: Operand, own: MemoryIdentity | None) -> None:
    position = Position.receiving(frame)
    others = [download for download in following.downloads[-8:] if download.position != position]
    following.downloads = [*others, _Download(position, target, own.accesses if own else -1)]


def note_upload(frame: FrameType, source: Operand) -> None:
    """Is an explicit upload made from a download of the same size?"""
    position = Position.of(frame)
    for earlier, target, _ in following.downloads:
        if target.nbytes == source.nbytes and earlier.feeds(
            position, by_argument=target.array == source.array
        ):
            remark(0, "cpu", "returned")


def _note_refill(frame: FrameType, identity: MemoryIdentity) -> None:
    """The same question of the values that are written into a memory."""
    position = Position.of(frame)
    for earlier, target, accesses in following.downloads:
        # If they are written through the array that the download gave, that is one use in itself.
        as_target = (target.memory, accesses) == (identity.id, identity.accesses)
        if target.nbytes == identity.size and earlier.feeds(position, by_argument=False) > as_target:
            remark(identity.id, "cpu", "returned")


def note_use(array: Any, kind: RemarkKind) -> None:
    if identity := _memory_of(array):
        remark(identity.id, "cpu", kind)
        confirm_calls(identity)


def _memory_of(array: Any) -> MemoryIdentity | None:
    return memory_of(_plain(array)) if isinstance(array, np.ndarray) else None


def _note(effects: Effects) -> None:
    frame, via = users_frame()
    read = {identity for array in effects.read if (identity := _memory_of(array))}
    targets = [
        (array, identity) for array in effects.written + effects.changed if (identity := _memory_of(array))
    ]
    if following.in_sight and (read or targets):
        step(frame, via)
    for identity in read:
        remark(identity.id, "cpu", "read")
        confirm_calls(identity)
        if not _ESCAPES.isdisjoint(frame.f_code.co_names):
            remark(identity.id, "cpu", "escape")
    for array, identity in targets:
        whole = array.nbytes >= identity.label.nbytes and any(array is each for each in effects.written)
        if identity in read:
            remark(identity.id, "cpu", "update")
        else:
            _note_refill(frame, identity)
            remark(identity.id, "cpu", "overwrite" if whole else "write")
            confirm_calls(identity)


def _plain(array: Any) -> Any:
    return np.ndarray.view(array, np.ndarray) if type(array) is WatchedArray else array


def _observe(name: str, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    """Call a function on plain arrays, and note what it did. Of its results, only views stay watched."""
    watched = {}

    def unwatch(array: Any) -> Any:
        plain = _plain(array)
        if plain is not array:
            watched[id(plain)] = array
        return plain

    def rewatch(array: Any) -> Any:
        if id(array) in watched:
            return watched[id(array)]
        is_view = type(array) is np.ndarray and any(shares_allocation(array, w) for w in watched.values())
        return array.view(WatchedArray) if is_view else array

    args, kwargs = map_arrays(unwatch, args), map_arrays(unwatch, kwargs)
    result = function(*args, **kwargs)
    given = arrays_in([args, kwargs]) if this_thread.recorders else []
    if given and all(isinstance(each, np.ndarray) for each in given):
        if effects := effects_of(name, given, kwargs, None if name == "tolist" else result):
            _note(effects)
        else:
            note_use(next(iter(watched.values()), None), "inspect")
    return result if name == "tolist" else map_arrays(rewatch, result)


def _part(whole: WatchedArray, found: Any) -> Any:
    """What indexing or reshaping gave: a view, which stays watched, or else values that it read."""
    if isinstance(found, np.ndarray) and shares_allocation(found, whole):
        if following.in_sight and this_thread.recorders:
            step(*users_frame())
        return found.view(WatchedArray)
    if this_thread.recorders:
        _note(Effects([whole], [], []))
    return found


class WatchedArray(np.ndarray):
    """A numpy array in all but that it tells recordings what is done with it. So do views of it."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return _observe(f"{ufunc.__name__}.{method}", getattr(ufunc, method), args, kwargs)

    def __array_function__(self, function: Callable[..., Any], types: Any, args: Any, kwargs: Any) -> Any:
        def undispatched(*args: Any, **kwargs: Any) -> Any:
            """Dispatch would come back here for an array in a container that ``map_arrays`` does not open."""
            return np.ndarray.__array_function__(self, function, types, args, kwargs)

        return _observe(function.__name__, undispatched, args, kwargs)

    def __getitem__(self, index: Any) -> Any:
        return _part(self, _plain(self)[map_arrays(_plain, index) if type(index) is tuple else _plain(index)])

    def reshape(self, *args: Any, **kwargs: Any) -> Any:
        return _part(self, _plain(self).reshape(*args, **kwargs))

    def ravel(self, *args: Any, **kwargs: Any) -> Any:
        return _part(self, _plain(self).ravel(*args, **kwargs))

    def __setitem__(self, index: Any, value: Any) -> None:
        plain = _plain(self)
        plain[index] = value
        if this_thread.recorders:
            view, read = basic_view(plain, index), arrays_in((index, value))
            _note(Effects(read, [], [plain]) if view is None else Effects(read, [view], []))

    @property
    def flat(self) -> Any:
        note_use(self, "escape")
        return _plain(self).flat

    @flat.setter
    def flat(self, values: Any) -> None:
        self.flat[:] = values

    def __len__(self) -> int:
        note_use(self, "inspect")
        return len(_plain(self))


def _observed_method(name: str) -> Callable[..., Any]:
    return lambda *args, **kwargs: _observe(name, getattr(np.ndarray, name), args, kwargs)


for _name in _READERS + _WRITERS:
    setattr(WatchedArray, _name, _observed_method(_name))
