"""The two things that a long run needs: a progress bar, and a safe moment to be interrupted."""

import signal
import threading
from typing import Any

from caffeviz.util.progress import Bar


class Run:
    """While it is open, an interrupt waits for the next ``checkpoint``; a second one does not wait."""

    def __init__(self, total: int, progress: bool | None) -> None:
        self._bar = Bar(total, total > 1 and progress, desc="training")
        self._handler: Any = None
        self._interrupted = False

    def __enter__(self) -> "Run":
        main = threading.current_thread() is threading.main_thread()
        if main and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            self._handler = signal.signal(signal.SIGINT, self._on_interrupt)
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if self._handler:
            signal.signal(signal.SIGINT, self._handler)
        self._bar.close()
        if error_type is None:
            self.checkpoint()

    def _on_interrupt(self, *_: object) -> None:
        self.checkpoint()
        self._interrupted = True

    def checkpoint(self) -> None:
        if self._interrupted:
            raise KeyboardInterrupt

    def advance(self, loss: float) -> None:
        """Count one finished iteration."""
        self._bar.update(note=f"loss {loss:.4g}")
        self.checkpoint()
