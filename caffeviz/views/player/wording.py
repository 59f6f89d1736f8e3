"""What each step is called, and the one sentence that says why it copied, or why not."""

from collections.abc import Sequence
from functools import lru_cache

from caffeviz.text import counted, format_bytes
from caffeviz.trace.events import OTHER_SIDE, PLACE, Access, Call, Copy, Reshape, Side, SyncedHead

WAYS = {"h2d": "host → device", "d2h": "device → host", "h2h": "host → host", "d2d": "device → device"}
START = "Each blob as the recording first met it."
ASSIGN = "The new values go into the host's copy; the device gets them only when it next asks."


def access_title(access: Access, name: str) -> str:
    if access.via in ("Blob.data", "Blob.diff"):
        return f"{name}.{access.part}, which is {access.name}()"
    return f"{name.removesuffix('.shape')}.{access.name}()"


def access_sentence(access: Access, nbytes: int, allocates: bool) -> str:
    here, there, size = PLACE[access.side], PLACE[OTHER_SIDE[access.side]], format_bytes(nbytes)
    target = f"new memory on the {here}" if allocates else f"the {here}"
    if access.action == "adopt":
        return (
            f"The caller's array becomes the {here}'s copy, so nothing is copied, "
            f"and whatever the {there} holds is now stale."
        )
    if access.action == "push":
        return (
            f"An upload of {size} to {target} starts and the call returns at once: "
            "the head says SYNCED, but the values are safe to use only after synchronize()."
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
        why += "; but nobody has waited for the async push, so the values may not be there yet"
    return why + "."


def stale_write_sentence(side: Side, when: str) -> str:
    return f" {when} this step, an array kept on the {PLACE[side]} was written without telling the head."


def _listed(names: Sequence[str]) -> str:
    *most, last = dict.fromkeys(names)
    return f"{', '.join(most)} and {last}" if most else last


def call_title(call: Call) -> str:
    args = (
        f"{name}={value:.6g}" if type(value) is float else f"{name}={value}"
        for name, value in call.args.items()
        if value is not False
    )
    return f"{call.name}({', '.join(args)})"


def call_sentence(call: Call, names: Sequence[str], copy: Copy | None) -> str:
    """``names`` are those of the call's operands."""
    reads = [name for name, operand in zip(names, call.operands, strict=True) if operand.reads]
    writes = [name for name, operand in zip(names, call.operands, strict=True) if operand.writes]
    if copy:
        ends = "".join(f" {word} {_listed(some)}" for word, some in (("from", reads), ("to", writes)) if some)
        moved = f"{format_bytes(copy.nbytes)} go{ends or ' over'}"
        return f"The program asks for this copy itself: {moved}, and no head moves."
    inputs, verb = (
        [name for name in reads if name not in writes],
        "updates" if set(writes) & set(reads) else "writes",
    )
    uses = [f"{word} {_listed(some)}" for word, some in (("reads", inputs), (verb, writes)) if some]
    work = f" ({counted(call.flops, 'FLOP')})" if call.flops else ""
    return (
        f"The {PLACE[call.side]} {', and '.join(uses) or 'works on plain arrays'}{work}; "
        "math uses the arrays it is given, so nothing is copied and no head moves."
    )


def transfer_sentence(copy: Copy, name: str) -> str:
    target = "device" if copy.direction.endswith("d") else "host"
    return (
        f"The program asks for this copy itself: {format_bytes(copy.nbytes)}{name and ' of ' + name} "
        f"go to a new array on the {target}, and no head moves."
    )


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


def synchronize_sentence(names: Sequence[str]) -> str:
    if not names:
        return "The stream has no push to wait for."
    which = _listed(names) if len(names) < 4 else counted(len(names), "memory", "memories")
    return f"The host waits until the push of {which} has landed, so the device's copy is now safe to use."


@lru_cache
def free_sentence(host: int, device: int) -> str:
    sizes = [f"{format_bytes(n)} on the {place}" for n, place in ((host, "host"), (device, "device")) if n]
    return f"Nothing refers to this memory any more, so {' and '.join(sizes) or '0 B'} are given back, with no copy."
