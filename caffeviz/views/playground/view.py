"""The widget."""

from pathlib import Path
from typing import Any

from caffeviz.blob import Blob
from caffeviz.trace import Trace, paused
from caffeviz.util.text import Text
from caffeviz.views.player import PlayerView
from caffeviz.views.player.build import build_steps
from caffeviz.views.player.steps import Steps
from caffeviz.views.playground.session import Session

# For each part and side: read it, ask to write it, and ask and write.
_FORMS = ("{}()", "mutable_{}()", "mutable_{}()[...] += 1")
_BUTTONS = {
    part: [[form.format(f"{side}_{part}") for form in _FORMS] for side in ("cpu", "gpu")]
    for part in ("data", "diff")
}
CALLS = (*(call for sides in _BUTTONS.values() for calls in sides for call in calls), "update()")


class PlaygroundView(PlayerView):
    """Unlike other views it acts on its blob, and so holds it, until ``close()``."""

    module = Path(__file__).with_name("view.js")

    def __init__(self, blob: Blob | None = None, **options: Any) -> None:
        if not isinstance(blob, Blob | None):
            raise TypeError(f"the playground needs a Blob or nothing, not {type(blob).__name__}")
        self._own = blob is None
        self._session = Session(blob)
        super().__init__(self.trace, **options)
        self._titles = ["Playground"]

    @property
    def blob(self) -> Blob:
        return self._session.blob

    @property
    def trace(self) -> Trace:
        """All that the clicks have done."""
        return self._session.trace

    @property
    def code(self) -> Text:
        """A program that does the same."""
        return Text("\n".join(self._session.lines))

    def press(self, call: str) -> None:
        """Do what a button does: ``press("gpu_data()")``."""
        if call not in CALLS:
            raise ValueError(f"the playground has no button {call!r}; it has {', '.join(CALLS)}")
        before = self._steps[0].last
        with paused():
            self._session.run(call)
        self._refresh(before if self.predict else -1)

    def restart(self) -> None:
        """Forget the clicks. The playground's own blob is made afresh; yours stays as it is."""
        with paused():
            self._session = Session(None if self._own else self.blob)
        self._quiz = self._quiz | {"seen": {}}
        self._refresh(0)

    def answer_press(self, call: str) -> None:
        self.press(call)

    def answer_restart(self) -> None:
        self.restart()

    def _refresh(self, step: int) -> None:
        self._traces, self._steps = [self.trace], [self._build(self.trace)]
        with self.hold_sync():
            self.step = step
            self.update(self._data())

    def _build(self, trace: Trace) -> Steps:
        return build_steps(trace, idle_blobs=True)

    def _data(self) -> dict[str, Any]:
        data = super()._data()
        data["traces"][0] |= {
            "roomy": True,
            "usedRows": [0, 1],
        }  # Room for any click, so that none moves a lane.
        return data | {"buttons": _BUTTONS, "code": str(self.code)}

    def close(self) -> None:
        self.__dict__.pop("_session", None)
        super().close()


def playground(blob: Blob | None = None, **options: Any) -> PlaygroundView:
    """Display buttons that call the accessors of a blob (by default a new one), and write out the code.

    The clicks really act on the blob. ``options`` are the player's.
    """
    with paused():
        view = PlaygroundView(blob, **options)
    view.display()
    return view
