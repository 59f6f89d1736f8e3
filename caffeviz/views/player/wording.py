"""What each step is called, and the one sentence that says why it copied, or why not."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from string import Template

from caffeviz.analysis.cards import SMALL_UPLOAD
from caffeviz.head import SyncedHead
from caffeviz.trace.events import OTHER_SIDE, PLACE, Access, Call, Copy, Kernel, Operand, Reshape, Side, Work
from caffeviz.util.text import counted, duration, format_bytes
from caffeviz.views.player.array_code import layer_kernel

WAYS = {"h2d": "host → device", "d2h": "device → host", "h2h": "host → host", "d2d": "device → device"}
START = "Each blob as the recording first met it."
START_OF_ARRAYS = "Each array as the recording first met it."
_PAGEABLE = "The host's memory is pageable, so the host is held as by a plain copy."
ASSIGN = "The new values go into the host's copy; the device gets them only when it next asks."
_MOST_NAMED = 4


def access_title(access: Access, name: str) -> str:
    if access.via in ("Blob.data", "Blob.diff"):
        return f"{name}.{access.part}, which is {access.name}()"
    return f"{name}.{access.name}()"


def access_sentence(access: Access, nbytes: int, allocates: bool, pinned: bool | None) -> str:
    here, there, size = PLACE[access.side], PLACE[OTHER_SIDE[access.side]], format_bytes(nbytes)
    target = f"new memory on the {here}" if allocates else f"the {here}"
    if access.action == "adopt":
        return (
            f"The caller's array becomes the {here}'s copy, so nothing is copied, "
            f"and whatever the {there} holds is now stale."
        )
    if access.action == "push" and pinned is False and nbytes > SMALL_UPLOAD:
        return f"An upload of {size} to {target} is queued, and the head says SYNCED. {_PAGEABLE}"
    if access.action == "push":
        return (
            f"An upload of {size} to {target} starts and the call returns at once: "
            "the head says SYNCED, but the values are safe to use only after a wait for its stream."
        )
    outdates = f"mutable access marks the {there}'s copy stale, whether or not you write"
    if access.old is SyncedHead.UNINITIALIZED:
        why = f"Neither side holds anything yet, so nothing is copied: the {here} gets {size} of zeros"
        if access.mutable:
            why += ", which the program may then write"
    elif access.copied:
        if access.label.nbytes < nbytes:
            size += " (the whole capacity, not just this shape)"
        why = f"Only the {there} has the newest values, so {size} are copied to {target}"
        why += f"; then {outdates}" if access.mutable else ", and now both sides agree"
    elif access.old is not SyncedHead.SYNCED:
        why = f"The {here} has the newest values already, so nothing is copied"
    elif access.mutable:
        why = f"The head was SYNCED, so nothing is copied, but {outdates}"
    else:
        why = "The head is SYNCED, so nothing is copied: reading is free until the next mutable access"
    if access.in_flight and access.side == "gpu":
        why += "; but the async push may still be under way"
    return why + "."


def stale_write_sentence(side: Side, when: str) -> str:
    return f" {when} this step, an array kept on the {PLACE[side]} was written without telling the head."


def _listed(names: Sequence[str]) -> str:
    *most, last = dict.fromkeys(names)
    if len(most) > _MOST_NAMED:
        most, last = most[:_MOST_NAMED], f"{len(most) + 1 - _MOST_NAMED:,} more"
    return f"{', '.join(most)} and {last}" if most else last


def call_title(call: Call) -> str:
    args = (
        f"{name}={value:.6g}" if type(value) is float else f"{name}={value}"
        for name, value in call.args.items()
        if value is not False
    )
    return f"{call.name}({', '.join(args)})"


def _uses(operands: Sequence[Operand], names: Sequence[str]) -> str:
    """Such as "reads x.data, and updates y.data". ``names`` are empty for arrays that have no lane."""
    reads = [name for name, operand in zip(names, operands, strict=True) if name and operand.reads]
    writes = [name for name, operand in zip(names, operands, strict=True) if name and operand.writes]
    inputs = [name for name in reads if name not in writes]
    verb = "updates" if set(writes) & set(reads) else "writes"
    uses = [f"{word} {_listed(some)}" for word, some in (("reads", inputs), (verb, writes)) if some]
    return ", and ".join(uses) or "works on plain arrays"


def _heads(operands: Sequence[Operand], joined_by: str) -> str:
    return f"{joined_by} no head moves." if any(operand.memory for operand in operands) else "."


def _timing(work: Work, stream: str) -> str:
    """What becomes of the host while the device works."""
    if work.blocking:
        return " The host waits for the result."
    return f" The host only queues the work{f' on {stream}' if work.stream else ''}, and goes on."


def call_sentence(call: Call, names: Sequence[str], stream: str, copy: Copy | None) -> str:
    if copy:
        return copy_sentence(copy, names, stream)
    work = f" ({counted(call.flops, 'FLOP')})" if call.flops else ""
    sentence = f"The {PLACE[call.side]} {_uses(call.operands, names)}{work}{_heads(call.operands, ';')}"
    return sentence + _timing(call, stream) if call.side == "gpu" else sentence


def kernels_title(kernels: Sequence[Kernel], called: str) -> str:
    """``called`` is the framework's word for a line's kernels."""
    if kernels[0].side == "cpu":
        return "array code"
    if layer_kernel(kernels[0]):
        return f"{kernels[0].name} kernel"
    names = [name if n == 1 else f"{name} × {n:,}" for name, n in Counter(k.name for k in kernels).items()]
    return f"{called}: {', '.join(names[:4])}" + (", …" if names[4:] else "")


def _temporaries(operands: Sequence[Operand]) -> set[int]:
    """The arrays that one of a step's kernels makes for a later one to read."""
    first = {operand.buffer: operand for operand in reversed(operands)}
    made = {key for key, operand in first.items() if operand.writes and not operand.memory}
    return {operand.buffer for operand in operands if operand.reads} & made


def kernels_sentence(
    kernels: Sequence[Kernel], operands: Sequence[Operand], names: Sequence[str], stream: str, purpose: str
) -> str:
    if kernels[0].side == "cpu":
        return f"The layer's array code runs on the host, which {_uses(operands, names)}."
    slowest = max(kernels, key=lambda kernel: kernel.blocking)
    passing = _temporaries(operands)
    names = ["" if operand.buffer in passing else name for operand, name in zip(operands, names, strict=True)]
    work = f"The device {_uses(operands, names)}"
    if about := layer_kernel(slowest):
        return f"{about.purpose} {work}.{_timing(slowest, stream)}"
    count = counted(len(kernels), "kernel")
    if passing:
        count += f", {counted(len(passing), 'temporary array')}"
    return f"{purpose} {work} ({count}){_heads(operands, ';')}{_timing(slowest, stream)}".lstrip()


def copy_title(copy: Copy, names: Sequence[str]) -> str:
    name = next((name for name in names if name and "(" not in name), "")  # Not an expression.
    return f"{copy.cause}() of {name}" if name else f"{copy.cause}()"


def copy_sentence(copy: Copy, names: Sequence[str], stream: str, caption: str = "") -> str:
    """``names`` are those of the source and the target, if they are known. ``caption`` is the framework's own."""
    source, target = (
        f"{name} on the {place}" if name else f"the {place}"
        for name, place in zip(names or ("", ""), WAYS[copy.direction].split(" → "), strict=True)
    )
    caption = caption or "An explicit copy: $size go from $source to $target" + _heads(copy.operands, ", and")
    sentence = Template(caption).safe_substitute(size=format_bytes(copy.nbytes), source=source, target=target)
    if not copy.crosses:
        return sentence
    if copy.blocking:
        return f"{sentence} The host waits for it, and for the work queued before it."
    returns_at_once = copy.pinned or (copy.direction == "h2d" and copy.nbytes <= SMALL_UPLOAD)
    return sentence + (_timing(copy, stream) if returns_at_once else f" {_PAGEABLE}")


def reshape_sentence(reshape: Reshape) -> str:
    if not reshape.reallocated:
        room = counted(reshape.capacity, "value")
        return f"The new shape fits the capacity of {room}, so the memory, its values and its head all stay."
    if reshape.old_shape == reshape.label.shape:
        return "An adopted array must fill its memory exactly, so data and diff first start afresh."
    return "The new shape outgrows the capacity, so data and diff start afresh, and any old values are lost."


def share_sentence(name: str, source: str) -> str:
    return (
        f"Nothing is copied: {name} drops its own memory and uses that of {source}, so the two have one head."
    )


def synchronize_sentence(target: str, stream: str, names: Sequence[str]) -> str:
    if target == "event":
        sentence = f"The host waits until {stream} has reached the event."
    else:
        sentence = (
            f"The host waits until all work on {stream if target == 'stream' else 'the device'} is done."
        )
    if not names:
        return sentence
    which = _listed(names) if len(names) < 4 else counted(len(names), "memory", "memories")
    return f"{sentence} The push of {which} has then landed, so the device's copy is safe to use."


def mark_sentence(stream: str) -> str:
    return (
        f"An event is queued on {stream}. It stands for the work queued there so far, and nobody waits yet."
    )


def wait_sentence(stream: str, other: str) -> str:
    return f"Later work on {stream} will wait for the event on {other}. The host does not wait."


def host_work_sentence(seconds: float) -> str:
    return f"The host is busy for {duration(seconds)}. Meanwhile the device can do what is already queued."


@lru_cache
def free_sentence(host: int, device: int) -> str:
    sizes = [f"{format_bytes(n)} on the {place}" for n, place in ((host, "host"), (device, "device")) if n]
    return f"Nothing refers to this memory any more, so {' and '.join(sizes) or '0 B'} are given back, with no copy."
