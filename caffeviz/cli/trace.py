"""``caffeviz trace``: record any script."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from caffeviz.cli import say

if TYPE_CHECKING:
    from caffeviz.trace.recorder import Recorder

_SUFFIXES = (".html", ".png", ".svg", ".gif", ".json")
_NOTHING = "The script used no blob and made no math call."


def _path(text: str) -> Path:
    return Path(text).expanduser()


def register(commands: Any) -> None:
    about = "run a Python script, and report the copies and math calls that it makes"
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
        "--args", nargs=argparse.REMAINDER, default=[], help="pass all that follows to the script"
    )
    parser.set_defaults(run=_trace)


def _check(script: Path, outputs: list[Path]) -> None:
    """Before the script runs, as that may take long."""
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


def _run(script: Path, arguments: list[str], recorder: "Recorder") -> int | None:
    """Run the script as ``python`` would, and give its exit status; None if it is not valid Python."""
    import runpy
    import traceback

    file, before = str(script.absolute()), (sys.argv, sys.path[:])
    sys.argv = [file, *arguments]
    sys.path.insert(0, str(script.resolve().parent))
    try:
        with recorder:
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
        traceback.print_exception(type(error), error, frames)
        return 130 if isinstance(error, KeyboardInterrupt) else 1 if frames else None
    finally:
        sys.argv, sys.path[:] = before
    return 0


def _trace(args: argparse.Namespace) -> int:
    from caffeviz import pycaffe
    from caffeviz.trace import record
    from caffeviz.views import view_of

    _check(args.script, args.output)
    targets = [output.absolute() for output in args.output]  # The script may change the folder.
    pycaffe.install(python_layers=args.python_layers)
    recorder = record(light=args.light)
    status, trace, view = _run(args.script, args.args, recorder), recorder.trace, None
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
        say(f"{trace.summary()}\n{trace.findings()}" if trace.events else _NOTHING)
    for output in args.output:
        say(f"Wrote {output}")
    return status
