"""``caffeviz trace``: record any script."""

import argparse
import importlib.util
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from caffeviz.cli import say
from caffeviz.util.text import counted

if TYPE_CHECKING:
    from caffeviz.analysis.findings import Findings
    from caffeviz.torch.card import Command
    from caffeviz.trace import Trace
    from caffeviz.trace.recorder import Recorder

_SUFFIXES = (".html", ".png", ".svg", ".gif", ".json")
_NOTHING = "The script used no blob and made no math call."
_CARD_FILES = os.path.join(
    Path(__file__).parents[1], "torch", ""
)  # A real card has no frames in a traceback.
_NO_TORCH = "It did not import torch, so --card, --steps and --shapes-only had no effect."


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _with_files(findings: "Findings") -> list[str]:
    """A PyTorch program often has several, so a line's number is not enough."""
    listed = [f"{Path(finding.file).name} {finding!r}" for finding in findings]
    return (listed or ["No findings."]) + findings.notes()


class _Torch:
    """Gives PyTorch a simulated card once the script imports it, directly or not. It is a finder of modules."""

    def __init__(self, args: argparse.Namespace) -> None:
        self._args = args
        self.command: Command | None = None
        self.ending = ""  # Why the script was stopped early, if it was.

    def __enter__(self) -> "_Torch":
        if "torch" not in sys.modules:
            sys.meta_path.insert(0, self)
        elif b"torch" in self._args.script.read_bytes():
            self._install()
        return self

    def __exit__(self, kind: object, error: BaseException | None, frames: object) -> bool:
        if self in sys.meta_path:
            sys.meta_path.remove(self)
        if self.command:
            from caffeviz.torch.card import Stop
            from caffeviz.torch.refusals import SaveRefused

            self.command.close()
            if isinstance(error, Stop):
                self.ending = f"Stopped after {counted(self._args.steps, 'optimiser step')}."
            elif isinstance(error, SaveRefused):
                self.ending = f"Stopped the script, and {error}."
        return bool(self.ending)

    def find_spec(self, name: str, *_: Any) -> Any:
        if name != "torch":
            return None
        place = sys.meta_path.index(self)
        del sys.meta_path[place]
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            sys.meta_path.insert(place, self)  # The script may only be asking whether there is a torch.
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_and_install(module: Any) -> None:
                del spec.loader.exec_module
                load(module)
                self._install()

            spec.loader.exec_module = load_and_install
        return spec

    def _install(self) -> None:
        from caffeviz.torch.card import Command

        self.command = Command(self._args.card, self._args.shapes_only, self._args.steps)

    def report(self, trace: "Trace") -> str:
        args = self._args
        if not self.command:
            text = f"{trace.summary()}\n{trace.findings()}" if trace.events else _NOTHING
            has_options = args.card or args.steps or args.shapes_only
            return f"{text}\n{_NO_TORCH}" if has_options else text
        if not trace.events:
            parts = ["The script imported torch, but put nothing on the card."]
        elif "torch" not in trace.words:
            parts = [str(trace.summary()), str(trace.findings())]
        else:
            parts = ["", *_with_files(trace.findings()), "", self.command.installed.summary(trace)]
        return "\n".join([*parts, self.ending]).rstrip()


def register(commands: Any) -> None:
    about = "run a Python script that uses blobs or PyTorch, and report its copies, waits and memory"
    parser = commands.add_parser("trace", help=about, description=about, allow_abbrev=False)
    parser.add_argument("script", type=_path, metavar="SCRIPT", help="the .py file to run")
    parser.add_argument(
        "-o",
        "--output",
        type=_path,
        action="append",
        default=[],
        metavar="FILE",
        help="write the player (.html, .png, .svg, .gif) or the trace (.json); may be repeated",
    )
    parser.add_argument("--light", action="store_true", help="record events and times only")
    parser.add_argument(
        "--python-layers", action="store_true", help="let a prototxt's Python layers import their modules"
    )
    parser.add_argument("--predict", action="store_true", help="open the player in predict mode")
    parser.add_argument(
        "--card", metavar="NAME", help="PyTorch: the card to simulate, such as A100 (default: T4)"
    )
    parser.add_argument("--steps", type=int, metavar="N", help="PyTorch: stop after N optimiser steps")
    parser.add_argument(
        "--shapes-only",
        action="store_true",
        help="PyTorch: compute no values, to see whether a large model fits",
    )
    parser.add_argument(
        "--args", nargs=argparse.REMAINDER, default=[], help="pass all that follows to the script"
    )
    parser.set_defaults(run=_trace)


def _check(script: Path, outputs: list[Path], card: str | None, steps: int | None) -> None:
    """Before the script runs, as that may take long."""
    from caffeviz.analysis.cards import find_card

    if card is not None:
        find_card(card)
    if steps is not None and steps < 1:
        raise ValueError(f"--steps must be at least 1; got {steps}")
    if not script.is_file():
        raise FileNotFoundError(f"there is no script {script}")
    if script.suffix == ".ipynb":
        raise ValueError(f"{script} is a notebook; in its cells, use %load_ext caffeviz and %%caffeviz")
    for output in outputs:
        if output.suffix.lower() not in _SUFFIXES:
            raise ValueError(f"cannot write {output}: its name must end in {', '.join(_SUFFIXES)}")
        if not output.parent.is_dir():
            raise FileNotFoundError(f"cannot write {output}: the folder {output.parent} does not exist")
        if output.is_dir():
            raise IsADirectoryError(f"cannot write {output}: it is a folder")


def _run(script: Path, arguments: list[str], recorder: "Recorder", torch: _Torch) -> int | None:
    """Run the script as ``python`` would, and give its exit status; None if it is not valid Python."""
    import runpy
    import traceback

    file, before = str(script.absolute()), (sys.argv, sys.path[:])
    sys.argv = [file, *arguments]
    sys.path.insert(0, str(script.resolve().parent))
    variables = None
    try:
        with torch, recorder:
            variables = runpy.run_path(file, run_name="__main__")
        del variables  # Only now, so that the script's end releases no blob.
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            return stop.code or 0
        print(stop.code, file=sys.stderr)
        return 1
    except BaseException as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename != file:
            frames = frames.tb_next
        report = traceback.TracebackException(type(error), error, frames)
        report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(_CARD_FILES)]
        print(*report.format(), sep="", end="", file=sys.stderr)
        return 130 if isinstance(error, KeyboardInterrupt) else 1 if frames else None
    finally:
        sys.argv, sys.path[:] = before
    return 0


def _trace(args: argparse.Namespace) -> int:
    from caffeviz import pycaffe
    from caffeviz.trace import record
    from caffeviz.views import view_of

    _check(args.script, args.output, args.card, args.steps)
    targets = [output.absolute() for output in args.output]  # The script may change the folder.
    pycaffe.install(python_layers=args.python_layers)
    recorder, torch = record(light=args.light), _Torch(args)
    status, trace, view = _run(args.script, args.args, recorder, torch), recorder.trace, None
    if status is None or (status and not trace.events):
        return status or 1  # With nothing to show, an earlier output is worth more.
    try:  # The files come first, as the script may have closed stdout.
        for target in targets:
            if target.suffix.lower() == ".json":
                trace.save(target)
            else:
                view = view or view_of(trace, predict=args.predict)
                view.save(target)
    finally:
        say(torch.report(trace))
    for output in args.output:
        say(f"Wrote {output}")
    return status
