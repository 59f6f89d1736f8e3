"""Assignment 1: a student's SyncedMemory, under Blob, against scenarios that were recorded from real Caffe."""

import functools
import gzip
import json
import linecache
from importlib import resources
from typing import Any

import numpy as np

from caffeviz.blob import Blob
from caffeviz.course.checking import exercise
from caffeviz.course.scaffold import BareMemory, blobs_using
from caffeviz.course.trial import Failure, Trial, Unanswered
from caffeviz.device import Stream, array_module, host_values, set_mode_cpu, set_mode_gpu, to_device
from caffeviz.trace import paused
from caffeviz.trace.events import PLACE, Access, Alloc, Copy, Event, Synchronize
from caffeviz.util.arrays import Array

Step = dict[str, Any]
_EACH = 12  # The file holds so many scenarios for each of the three parts, in their order.
_COPIES = {"h2d": "uploads", "d2h": "downloads"}


@functools.cache
def scenarios() -> list[dict[str, Any]]:
    """Each has a name, a dtype and steps; a step has an operation, and what Caffe did in it."""
    stored = resources.files("caffeviz.course").joinpath("data", "sync_scenarios.jsonl.gz").read_bytes()
    return [json.loads(line) for line in gzip.decompress(stored).splitlines()]


def _line(step: Step, dtype: str) -> str:
    """A step as one line of Python."""
    op, blob = step["op"], step.get("blob")
    if op == "new":
        return f"{blob} = Blob({step['shape']}, dtype={dtype!r})"
    if op == "set_mode":
        return f"set_mode_{step['mode']}()"
    if op == "async_gpu_push":
        return f"{blob}.data_memory.async_gpu_push(stream); stream.synchronize()"
    if op in ("set_cpu_data", "set_gpu_data"):
        return f"{blob}.{op}({op[4:7]}_array({step['values']}))"
    if "write" in step:
        return f"write({blob}.{op}(), {step['write']})"
    keys = ("other", "copy_diff", "reshape", "shape", "factor", "index")
    return f"{blob}.{op}({', '.join(str(step[key]) for key in keys if key in step)})"


def _write(array: Array, values: list[float]) -> np.ndarray:
    """Give the old values. The recorded program wrote with a kernel, so the player sees a write, but no transfer."""
    with paused():
        old = np.array(host_values(array))
        new = array_module(array).asarray(values, array.dtype).reshape(array.shape)
    array[...] = new
    return old


def _in_words(copies: list[list[Any]]) -> str:
    return " and ".join(f"{_COPIES[way]} {nbytes} B" for way, nbytes in copies) or "copies nothing"


def _difference(step: Step, events: list[Event], result: Any, names: dict[str, Any]) -> str:
    """How one step went otherwise than in Caffe; empty if it did not."""
    caffe, crossings = (
        step["expect"],
        [event for event in events if isinstance(event, Copy) and event.crosses],
    )
    copies = [[copy.direction, copy.nbytes] for copy in crossings]
    if copies != caffe["copies"]:
        return f"Caffe {_in_words(caffe['copies'])}, but yours {_in_words(copies)}."
    for name, heads in caffe["heads"].items():
        for part, head in zip(("data", "diff"), heads, strict=True):
            if (yours := getattr(names[name], f"{part}_memory").head.name) != head:
                return f"Caffe leaves {name}.{part} as {head}, but yours leaves it as {yours}."
    for key in caffe.keys() & {"values", "result"}:
        if (found := (host_values(result).ravel().tolist() if key == "values" else result)) != caffe[key]:
            return f"Caffe gives {caffe[key]}, but yours gives {found}."
    asked = {event.side for event in events if isinstance(event, Access)}
    for event in events:
        if isinstance(event, Alloc) and event.kind == "alloc" and event.memory and event.side not in asked:
            return f"Yours allocates the {PLACE[event.side]}'s side, which nobody has asked for."
    waits = sum(isinstance(event, Synchronize) for event in events)
    if step["op"] == "async_gpu_push" and (crossings[0].blocking or waits > 1):
        return "Yours waits for the copy, where Caffe only starts it on the stream."
    return ""


def _play(trial: Trial, scenario: dict[str, Any]) -> str:
    """Run a scenario as a program that the player can show, up to its first difference from Caffe."""
    dtype, file = scenario["dtype"], f"<{scenario['name']}>"
    lines = [_line(step, dtype) for step in scenario["steps"]]
    linecache.cache[file] = (0, None, [f"{line}\n" for line in lines], file)
    names: dict[str, Any] = {
        "Blob": Blob,
        "set_mode_cpu": set_mode_cpu,
        "set_mode_gpu": set_mode_gpu,
        "stream": Stream(),
        "write": _write,
        "cpu_array": lambda values: np.array(values, dtype),
        "gpu_array": paused()(lambda values: to_device(np.array(values, dtype))),
    }
    for number, (step, line) in enumerate(zip(scenario["steps"], lines, strict=True)):
        start = len(trial.trace.events)
        mode = "exec" if step["op"] in ("new", "async_gpu_push") else "eval"
        try:
            result = eval(compile("\n" * number + line, file, mode), names)
        except RuntimeError as error:
            if "error" in step["expect"] and not isinstance(error, NotImplementedError):
                break  # Caffe refuses this push too. The scaffold objects if it goes through.
            raise
        events = trial.trace.events[start:]
        if problem := _difference(step, events, result, names):
            before = [f"{event.label} was {event.old}." for event in events if isinstance(event, Access)]
            return f"Line {number + 1}: {line}\n" + " ".join([*before[:1], problem])
    return ""


def _require_as_caffe(trial: Trial, scenario: dict[str, Any]) -> None:
    def caffe_scenario(name: str) -> str:
        set_mode_cpu()
        with blobs_using(trial.answer):  # type: ignore[arg-type]
            return _play(trial, scenario)

    problem = trial.run(scenario["name"], call=caffe_scenario)
    trial.require(not problem, problem)


def _require_earlier_parts(trial: Trial, part: int) -> None:
    """A later part's programs use the earlier parts too. Those are to blame only if they fail their own."""
    for index, scenario in enumerate(scenarios()[: part * _EACH]):
        try:
            _require_as_caffe(trial, scenario)
        except Failure as failure:
            advice = (
                f"That is part {index // _EACH + 1}'s code: mend it there, and run the later cells again."
            )
            raise Failure(f"{failure.message}\n{advice}", failure.event) from None


def _examine(trial: Trial, part: int) -> None:
    if not (isinstance(trial.answer, type) and issubclass(trial.answer, BareMemory)):
        trial.fail("The answer should be a class that inherits from BareMemory.")
    trial.judges_findings = False  # The programs are Caffe's, not the student's.
    try:
        _require_as_caffe(trial, trial.choose(*scenarios()[part * _EACH :][:_EACH]))
    except Unanswered:
        raise
    except Failure:
        own = trial.trace, trial.call
        _require_earlier_parts(trial, part)
        trial.trace, trial.call = own
        raise


@exercise(name="LazyMemory", trials=_EACH)
def accessors(trial: Trial) -> None:
    """Every accessor first makes its own side current. A mutable one then takes the head."""
    _examine(trial, 0)


@exercise(name="AdoptingMemory", trials=_EACH)
def adoption(trial: Trial) -> None:
    """The caller's array holds the newest values, whatever the state was, so nothing needs copying."""
    _examine(trial, 1)


@exercise(name="MySyncedMemory", trials=_EACH)
def push(trial: Trial) -> None:
    """The head moves at once, though the bytes are still on their way. Waiting is the caller's job."""
    _examine(trial, 2)
