"""Defining an exercise, and checking an answer to it."""

import html
import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from caffeviz.analysis.timeline import Timeline
from caffeviz.course.trial import Failure, Trial, Unanswered, Waste
from caffeviz.device import get_mode, set_mode_cpu, set_mode_gpu
from caffeviz.device.choice import using_device
from caffeviz.trace import Trace, paused
from caffeviz.util.text import counted


class Exercise(NamedTuple):
    examine: Callable[[Trial], object]
    trials: int


EXERCISES: dict[str, Exercise] = {}


def exercise(examine: Callable[[Trial], object] | None = None, *, name: str = "", trials: int = 12) -> Any:
    """Decorate a function of a ``Trial`` to make it the check for answers of the same name.

    Its docstring is the hint that follows a failure. Defining a name again replaces the exercise.
    """
    if trials < 1:
        raise ValueError(f"an exercise needs at least one trial, not {trials}")

    def register(examine: Callable[[Trial], object]) -> Callable[[Trial], object]:
        EXERCISES[name or examine.__name__] = Exercise(examine, trials)
        return examine

    return register(examine) if examine else register


_LOOKS = {
    "passed": ("✓ Passed", "#009e73"),
    "failed": ("✗ Not yet", "#d55e00"),
    "unanswered": ("… Your turn", "#8a8a8a"),
}


@dataclass(frozen=True, repr=False)
class Verdict:
    """What ``check`` found. It is true if the answer passed, so ``assert check(answer)`` grades it."""

    name: str
    status: str  # "passed", "failed" or "unanswered"
    message: str
    trace: Trace | None = None  # Of the trial that failed.
    event: int | None = None  # The index of the event to blame.
    timeline: Timeline | None = None  # Of the trial that took too much time or memory.
    parts: frozenset[str] = frozenset()  # What a passed answer was judged on: "values", "cost" or both.

    def __bool__(self) -> bool:
        return self.status == "passed"

    def __repr__(self) -> str:
        return f"{_LOOKS[self.status][0]}: {self.name}\n{self.message}"

    def _ipython_display_(self) -> None:
        """``check`` has displayed it already."""

    def display(self) -> None:
        """Show the verdict and, in a notebook, the player at the event to blame, or the timeline of a costly run."""
        ipython = sys.modules.get("IPython")
        if not (ipython and ipython.get_ipython()):
            encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
            print(repr(self).encode(encoding, "replace").decode(encoding))
            return
        from IPython.display import display

        from caffeviz.views.show import show

        heading, colour = _LOOKS[self.status]
        box = (
            f'<div style="border-left: 4px solid {colour}; padding: 4px 12px; white-space: pre-wrap">'
            f"<b>{heading}: {html.escape(self.name)}</b><br>{html.escape(self.message)}</div>"
        )
        display({"text/plain": repr(self), "text/html": box}, raw=True)
        if self.timeline is not None:
            show(self.timeline)
        elif self.event is not None:
            show(self.trace, event=self.event)


def check(answer: Callable[..., Any], name: str | None = None) -> Verdict:
    """Try an answer on random inputs, and display the verdict. ``name`` is the exercise, if not the answer's own."""
    verdict = judge(answer, name)
    verdict.display()
    return verdict


def judge(
    answer: Callable[..., Any],
    name: str | None = None,
    seed: int | None = None,
    *,
    values_only: bool = False,
    rounds: int = 1,
) -> Verdict:
    """``check`` without the display. The first trial is always the same; a ``seed`` fixes the others too.

    ``values_only`` lets a right but wasteful answer pass. ``rounds`` multiplies the number of trials.
    """
    if not callable(answer):
        raise TypeError(
            f"check takes the function itself, as in check(my_answer), not {type(answer).__name__}"
        )
    name = name or getattr(answer, "__name__", "")
    if name not in EXERCISES:
        raise ValueError(
            f"there is no exercise named {name!r}; keep the starter's name, or give it: check(answer, 'its_name')"
        )
    examine, trials = EXERCISES[name].examine, EXERCISES[name].trials * rounds
    parts: set[str] = set()
    rng, transfers, recorded = np.random.default_rng(seed), 0, False
    restore_mode = set_mode_gpu if get_mode() == "gpu" else set_mode_cpu
    for number in range(trials):
        trial = Trial(answer, number, rng if number else np.random.default_rng(0), values_only)
        try:
            set_mode_cpu()
            with paused(), using_device("simulated"):
                examine(trial)
                parts |= trial.parts
                trial.finish()
        except Unanswered as failure:
            return Verdict(name, "unanswered", failure.message)
        except Failure as failure:
            return _failed(name, trial, failure, inspect.getdoc(examine))
        finally:
            restore_mode()
        transfers = max(transfers, trial.trace.totals.transfers)
        recorded = recorded or (trial.judges_findings and bool(trial.trace.accesses or trial.trace.copies))
    traffic = f"at most {counted(transfers, 'transfer')}" if transfers else "no transfers"
    cost = f", with {traffic}" if recorded and not values_only else ""
    return Verdict(name, "passed", f"Right in {counted(trials, 'trial')}{cost}.", parts=frozenset(parts))


def _failed(name: str, trial: Trial, failure: Failure, hint: str | None) -> Verdict:
    """A finding is the likely cause of a failure, so it takes the blame. One of waste only explains waste."""
    findings = trial.findings(waste=isinstance(failure, Waste))[:3]
    lines = [f"Tried {trial.call}", failure.message] if trial.call else [failure.message]
    lines += [f"Finding on line {finding.line}: {finding.message}" for finding in findings]
    lines += [f"Hint: {' '.join(hint.split())}"] if hint else []
    event = findings[0].events[0] if findings else failure.event
    return Verdict(name, "failed", "\n".join(lines), trial.trace, event, failure.timeline)
