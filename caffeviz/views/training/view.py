"""A solver's history as a widget that follows the training."""

import threading
import time
import weakref
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import traitlets

from caffeviz.net import History, SGDSolver
from caffeviz.util.text import printable
from caffeviz.views.base import View
from caffeviz.views.training import curves

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PAUSE = 0.25  # Seconds between updates, at least.
_SHARE = 0.02  # Of the time, at most, goes into updates.


def _axis_end(start: int, now: int, last: int) -> int:
    """Room to grow: up to max_iter once a third of the way there, and else in round steps."""
    if start < last and now <= last and (now == start or 3 * (now - start) >= last - start):
        return last
    power = 10 ** (len(str(max(10, now - start))) - 2)
    return start + next(step * power for step in (10, 15, 20, 30, 50, 75, 100) if step * power >= now - start)


class TrainingView(View):
    """Loss, test accuracy and learning rate. It updates while the solver runs, in this cell or a later one.

    It also takes a History, as ``load`` reads from a Caffe log.

    The picture stored in the notebook is drawn again after each cell that trained.

    Args:
        log_scale: A logarithmic axis for the loss.
        selection: The iteration whose values are read out, or None for the latest.
    """

    module = Path(__file__).with_name("view.js")

    log_scale = traitlets.Bool(False).tag(sync=True)
    selection = traitlets.CInt(None, allow_none=True).tag(sync=True)

    def __init__(self, source: SGDSolver | History, **options: Any) -> None:
        self._solver = None if isinstance(source, History) else weakref.ref(source)
        self._history = source if isinstance(source, History) else source.history  # It leads to no blob.
        self._name, self._start, self._last = (
            printable(self._history.name) or "Net",
            0,
            self._history.max_iter,
        )
        self._lock = threading.RLock()
        self._due = 0.0
        self._timer: threading.Timer | None = None
        self._is_running = self._is_stale = False
        super().__init__(self._gather(), **options)
        self._subscription = self._history.subscribe(self._on_progress)

    def _gather(self) -> dict[str, Any]:
        history = self._history
        if solver := self._solver and self._solver():
            self._start, self._last = solver.iter, solver.param.max_iter
        count = len(history.learning_rates)  # The list that grows last.
        x, losses = np.array(history.iterations[:count]), np.array(history.losses[:count])
        tested: dict[tuple[int, str], list[tuple[int, float]]] = {}
        for test in history.tests[:]:
            for name, value in test.outputs.items():
                if np.size(value) == 1:
                    tested.setdefault((test.net, name), []).append((test.iteration, np.asarray(value).item()))
        groups: dict[str, list[curves.Series]] = {
            "loss": [curves.series("training loss", x, losses)],
            "accuracy": [],
        }
        has_several = any(net for net, _ in [*tested, *history.kinds])
        for (net, name), points in tested.items():
            group = groups.setdefault(kind := history.kinds.get((net, name), "other"), [])
            title = f"test {net} {printable(name)}" if has_several else f"test {printable(name)}"
            colour = len(group) + (0 if kind == "loss" else 2)
            group.append(
                curves.series(title, [p[0] for p in points], [p[1] for p in points], colour, marked=True)
            )
        panels = [curves.panel("Loss", groups["loss"], 12)]
        if "accuracy" in history.kinds.values():
            panels.append(curves.panel("Test accuracy", groups["accuracy"], 8, "%"))
        if "other" in groups:
            panels.append(curves.panel("Other test outputs", groups["other"], 8))
        rates = np.array(history.learning_rates[:count], float)
        known = ~np.isnan(rates)  # A log may not give them.
        if known.any() or not count:
            curve = curves.series("learning rate", x[known], rates[known], 5)
            panels.append(curves.panel("Learning rate", [curve], 3))

        start, now = (int(x[0]), int(x[-1]) + 1) if count else (self._start, self._start)
        if self._solver is None:  # A log may begin or end with a test, and has a last loss at max_iter.
            seen = [*x[:1], *x[-1:], *(test.iteration for test in history.tests)] or [0]
            start, now = int(min(seen)), int(max(seen))
        odd = np.flatnonzero(~np.isfinite(losses))
        notes = [history.unread_note()] if history.unread_lines else []
        if not (count or tested):
            notes.append("Nothing is trained yet. The curves appear here as solver.step(n) runs.")
        return {
            "name": f"Training {self._name}",
            "detail": f"iteration {now:,}" + (f" of {self._last:,}" if self._last >= max(now, 1) else ""),
            "isRunning": self._is_running,
            "span": [start, _axis_end(start, now, self._last)],
            "panels": panels,
            "notes": notes,
            "warnings": [
                f"The loss became {losses[i]} at iteration {x[i]:,}. Try a lower base_lr." for i in odd[:1]
            ],
        }

    # Following the solver.

    def _on_progress(self, _history: History, done: bool) -> None:
        self._is_running, self._is_stale = not done, True
        if (wait := self._due - time.monotonic()) <= 0:
            self._push()
        elif done and self._timer is None:  # More may follow at once, as in a loop over step(1).
            self._timer = threading.Timer(wait, self._push)
            self._timer.daemon = True
            self._timer.start()

    def _push(self) -> None:
        with self._lock:
            if timer := self._timer:
                timer.cancel()
            self._timer, start = None, time.monotonic()
            self.update(self._gather())
            self._due = time.monotonic() + max(PAUSE, (time.monotonic() - start) / _SHARE)

    def catch_up(self) -> None:
        if self._is_stale:
            self._is_stale = False
            self._push()

    def _output(self) -> tuple[dict, dict]:
        """The stored text has no figures, as it stays the same while the training goes on."""
        data, metadata = super()._output()
        data["text/plain"] = f"Training {self._name}: a live plot of loss, test accuracy and learning rate"
        return data, metadata

    def close(self) -> None:
        """Stop following the solver, and remove the widget."""
        if hasattr(self, "_subscription"):
            self._subscription.remove()
        super().close()

    # Text, picture and saved page, always of the history as it is now.

    def text(self) -> str:
        payload = self._gather()
        lines = [f"{payload['name']}: {payload['detail']}"]
        for panel in payload["panels"]:
            for curve in filter(lambda curve: len(curve["x"]), panel["series"]):
                ends = dict.fromkeys(curves.point_text(curve, i, panel["unit"]) for i in (0, -1))
                lines.append(f"  {curve['name']}: {', then '.join(ends)}")
        return "\n".join(lines + payload["notes"] + payload["warnings"])

    def draw(self, figure: "Figure") -> None:
        payload = self._gather()
        title = ". ".join([f"{payload['name']}: {payload['detail']}", *payload["warnings"]])
        if self._history.unread_lines:
            title = f"{title.rstrip('.')}. {self._history.unread_note()}"
        curves.draw(title, payload["panels"], payload["span"], self.log_scale, figure)

    def saved_payload(self) -> Any:
        return self._gather() | {"isRunning": False}
