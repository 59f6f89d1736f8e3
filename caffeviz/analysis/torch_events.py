"""The records of a torch.profiler trace, sorted by what they are to us, with a count of those left out."""

import math
import re
import sys
from collections import Counter, defaultdict
from functools import lru_cache
from typing import Any, NamedTuple

from caffeviz.util.text import counted

Record = dict[str, Any]

# What an event is to us, by its category. The capitalised ones are torch 1's.
_ROLES = {
    **dict.fromkeys(["kernel", "gpu_memcpy", "gpu_memset", "Kernel", "Memcpy", "Memset"], "device"),
    **dict.fromkeys(["cuda_runtime", "cuda_driver", "Runtime"], "call"),
    **dict.fromkeys(["cpu_op", "Operator"], "operator"),
    **dict.fromkeys(["Trace", "gpu_user_annotation", "overhead"], ""),  # These are nobody's work.
    "user_annotation": "annotation",
    "python_function": "frame",
    "cuda_sync": "sync",
    # Without Kineto, torch writes no category, and these in place of the process.
    "CPU functions": "operator",
    "CUDA functions": "device",
}
_ANNOTATIONS = ("ProfilerStep#", "Optimizer.")  # torch 1 files them under operators.
_MINUTE = 60e6
_FOLDERS = re.compile(r"""(?<![\w.)\]])(?:[A-Za-z]:|~)?[\\/]+(?:[^\\/:"'<>|,()]+[\\/]+)+""")
_FRAME = re.compile(r"(?P<path>[^<].*|<ipython-input-.*>)\((?P<line>\d+)\): ")
# torch cuts the folders of sys.path off a frame's file, so only its name can tell a library from the user's code.
_LIBRARIES = sys.stdlib_module_names | {
    *("torch", "torchvision", "torchaudio", "torchmetrics", "functorch", "triton", "apex", "numpy", "tqdm"),
    *("transformers", "accelerate", "diffusers", "datasets", "peft", "timm", "einops", "deepspeed", "fastai"),
    *("lightning", "pytorch_lightning", "lightning_fabric", "IPython", "ipykernel"),
}


class Event(NamedTuple):
    start: float
    end: float
    name: str
    thread: int
    args: dict[str, Any]


def events_by_role(records: list[Record]) -> tuple[dict[str, list[Event]], list[str]]:
    """The events that matter, in order of time, an outer one before those inside it; and notes on the rest."""
    groups, unknown = _grouped(records)
    frames = groups.pop("frame", [])
    if not groups.keys() & {"device", "call", "operator", "annotation"}:
        raise ValueError("it holds no operator, CUDA call or kernel, as a trace of torch.profiler does")
    times = [float(record["ts"]) for group in groups.values() for record in group]
    # Microseconds since 1970 leave a float little room, so the origin goes before anything is added.
    origin = min((time for time in times if time > 0), default=0.0)
    if (
        origin < _MINUTE
    ):  # This clock starts with the trace. On any other, a time of 0 is one that torch lost.
        origin = min(times)
    threads: dict[Any, int] = {}
    events: dict[str, list[Event]] = defaultdict(list)
    lost = 0
    for role, group in [*groups.items(), ("frame", frames)]:
        for record in group:
            time, length = float(record["ts"]), float(record["dur"])
            if not math.isfinite(time + length):
                raise ValueError(f"the event {record['name']!r:.60} has no finite time")
            if time <= 0 and (time < origin or length == 0):
                lost += role != "frame"
                continue
            thread = threads.setdefault((record.get("pid"), record.get("tid")), len(threads))
            start = time - origin
            end = start + max(length, 0)  # torch gives -1 to what had not ended when profiling stopped.
            name = record["name"] if role == "frame" else plain(record["name"])
            events[role].append(Event(start / 1e6, end / 1e6, name, thread, record.get("args") or {}))
    for sorted_group in events.values():
        sorted_group.sort(key=lambda event: (event.start, -event.end))
    notes = [f"Left out {counted(lost, 'event')} whose time torch wrote as 0."] if lost else []
    for (category, place), count in unknown.most_common(5):
        notes.append(f"Left out {counted(count, 'event')} {place}of the unknown category {category!r:.60}.")
    return events, notes


def _grouped(records: list[Record]) -> tuple[dict[str, list[Record]], Counter[tuple[str, str]]]:
    """The records with a length by role, and how many there are of each unknown category and place."""
    cards = {
        record.get("pid")
        for record in records
        if record.get("name") == "process_labels" and str(record["args"].get("labels")).startswith("GPU")
    }
    groups: dict[str, list[Record]] = defaultdict(list)
    unknown: Counter[tuple[str, str]] = Counter()
    for record in records:
        if record.get("ph") != "X":
            continue
        category = str(record.get("cat") or record.get("pid"))
        role = _ROLES.get(category)
        if role is None:
            args = record.get("args") or {}
            on_device = record.get("pid") in cards or "stream" in args or "device" in args
            unknown[plain(category), "on the device, " if on_device else ""] += 1
            if on_device:
                groups["unknown device"].append(record | {"args": {"device": record.get("pid")} | args})
        elif role == "operator" and record["name"].startswith(_ANNOTATIONS):
            groups["annotation"].append(record)
        elif role and (role != "frame" or place_of(record["name"])[1]):
            groups[role].append(record)
    return groups, unknown


@lru_cache(4096)
def plain(name: str) -> str:
    """A name without the folders in it."""
    return _FOLDERS.sub("", name[:2000])


@lru_cache(4096)
def place_of(frame: str) -> tuple[str, int]:
    """The file and line of a frame such as "train.py(12): step". The line is 0 unless the code is the user's."""
    if not (match := _FRAME.match(frame[:2000])):
        return "", 0
    parts = re.split(r"[\\/]", match["path"])
    if parts[0].removesuffix(".py") in _LIBRARIES or {"site-packages", "dist-packages"} & set(parts):
        return "", 0
    is_cell = any(part.startswith(("ipykernel_", "<ipython-input-")) for part in parts)
    return "" if is_cell else parts[-1], int(match["line"])
