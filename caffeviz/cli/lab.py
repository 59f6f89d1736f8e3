"""``caffeviz lab``: hand out the lessons, then open JupyterLab on the first."""

import argparse
import difflib
import json
import os
import subprocess
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import quote

from caffeviz.cli import say
from caffeviz.util.programs import path_with_our_commands

_OURS = ("--solutions", "--no-launch", "--source", "--help", "-h")
_JUPYTER_FLAGS = (
    "--no-browser",
    "--allow-root",
    "--debug",
    "--expose-app-in-browser",
    "-y",
)  # No value follows.


def split_options(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """Our arguments and JupyterLab's. The 8890 of ``--port 8890`` goes with its option, and is not the folder."""
    ours: list[str] = []
    theirs: list[str] = []
    value_next = False
    for word in words:
        if word.startswith("-"):
            passed_on = word.partition("=")[0] not in _OURS
            value_next = passed_on and "=" not in word and word not in _JUPYTER_FLAGS
        else:
            passed_on, value_next = value_next, False
        (theirs if passed_on else ours).append(word)
    return ours, theirs


def register(commands: Any) -> None:
    about = "copy the lessons into a folder and open them in JupyterLab"
    parser = commands.add_parser(
        "lab",
        help=about,
        description=f"{about}; files that are there already are never overwritten",
        epilog="Other options, such as --port 8890 or --no-browser, go to JupyterLab.",
    )
    parser.add_argument(
        "folder", metavar="DIR", nargs="?", help="by default caffeviz-course, or caffeviz-solutions"
    )
    parser.add_argument("--solutions", action="store_true", help="the instructor's copy, with solutions")
    parser.add_argument("--no-launch", action="store_true", help="only copy")
    parser.add_argument(
        "--source", metavar="FOLDER", help="hand out your own lessons in place of the course's"
    )
    parser.set_defaults(run=_lab)
    parse_ours = parser.parse_known_args

    def parse(words: Sequence[str], namespace: Any = None) -> tuple[argparse.Namespace, list[str]]:
        ours, theirs = split_options(words)
        args, left = parse_ours(ours, namespace)
        for word in theirs:
            if close := difflib.get_close_matches(word, _OURS, 1, 0.8):
                parser.error(f"unknown option {word}; did you mean {close[0]}?")
        args.jupyter = theirs
        return args, left

    parser.parse_known_args = parse


def jupyter_command(lesson: Path, options: Sequence[str]) -> list[str]:
    """Serve the lesson's folder with this Python. The token stays on; ``options`` win over what is set here."""
    defaults = [f"--LabApp.default_url=/lab/tree/{quote(lesson.name)}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        defaults.append("--allow-root")
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))):
        defaults.append("--no-browser")  # Or a text browser would take over the terminal.
    if os.name == "posix" and not sys.stdout.isatty():  # Jupyter's choice, a login shell, would reset PATH.
        shell = {"shell_command": [os.environ.get("SHELL") or "sh"]}
        defaults.append(f"--ServerApp.terminado_settings={json.dumps(shell)}")
    given = {option.partition("=")[0] for option in options}
    defaults = [option for option in defaults if option.partition("=")[0] not in given]
    root = [] if given & {"--notebook-dir", "--ServerApp.root_dir"} else [str(lesson.parent.absolute())]
    return [sys.executable, "-m", "jupyterlab", *root, *defaults, *options]


def _folder(args: argparse.Namespace) -> Path:
    """The folder that was named, or the usual one, or the one that the command is run in if it holds the lessons."""
    from caffeviz.course.handout import kind_of

    usual = Path("caffeviz-solutions" if args.solutions else "caffeviz-course")
    if args.folder or usual.exists():
        return Path(args.folder or usual).expanduser()
    for folder in (Path.cwd(), *Path.cwd().parents):
        if folder.name == usual.name and kind_of(folder):
            return folder
    wanted = ("solutions",) if args.solutions else ("course", "handout")
    return Path.cwd() if not args.source and kind_of(Path.cwd()) in wanted else usual


def _copy(folder: Path, solutions: bool, source: str | None) -> Path:
    """Hand the lessons out, say what was done, and give the first."""
    from caffeviz.course.handout import find_lessons, hand_out, kind_of
    from caffeviz.util.text import counted

    # Only a student's copy of the course gets missing lessons back. An instructor has left them out on purpose.
    is_chosen = any(folder.glob("[!.]*.ipynb")) if solutions else kind_of(folder) in ("solutions", "handout")
    if is_chosen and not source:
        lessons = find_lessons(folder)
        wanted = "the course's solutions" if solutions else "the whole course"
        say(f"Kept {counted(len(lessons), 'notebook')} already in {folder}, and added none.")
        say(f"For {wanted}, name a new folder.")
        return lessons[0]

    lessons, kept, others, outdated = hand_out(folder, solutions=solutions, source=source)
    if len(kept) < len(lessons):
        new = [path.name for path in lessons if path not in kept]
        names = f": {', '.join(new)}" if source else ""
        say(f"Copied {counted(len(new), 'notebook')}{' with solutions' * solutions} to {folder}{names}")
    if kept:
        again = "To start one afresh, rename it."
        say(f"Kept {counted(len(kept), 'notebook')} already in {folder}, unchanged. {again}")
    for line in others.report():
        say(line)
    for path in outdated:
        say(f"{path} differs from the one in {source}. To get that one, rename it.")
    return lessons[0]


def _lab(args: argparse.Namespace) -> int:
    first = _copy(_folder(args), args.solutions, args.source)
    if args.no_launch:
        return 0
    if not find_spec("jupyterlab"):
        raise RuntimeError("JupyterLab is not installed: pip install jupyterlab")
    command = jupyter_command(first, args.jupyter)
    say("Starting JupyterLab. If no browser opens, open the address that it prints below. Ctrl-C stops it.")
    os.environ.setdefault("JUPYTER_PREFER_ENV_PATH", "1")  # This Python's kernel, not one installed earlier.
    os.environ["PATH"] = path_with_our_commands()
    if os.name == "posix":
        os.execv(command[0], command)  # Signals then reach the server itself.
    return subprocess.call(command)
