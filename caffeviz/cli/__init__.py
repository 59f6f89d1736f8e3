"""The ``caffeviz`` command. Each module here adds its subcommands through ``register(commands)``."""

import argparse
import importlib
import os
import pkgutil
import sys
from collections.abc import Sequence

from caffeviz.util.text import printable

_ASCII = {"×": "x", "→": "->", "…": "...", "µ": "u", "±": "+-", "−": "-", "·": "-"}


def say(text: object) -> None:
    """Print to any terminal. Names that it lacks the letters for, or would take as commands, get escapes."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"  # A traced script may have replaced stdout.
    lacking = {ord(sign): plain for sign, plain in _ASCII.items() if not sign.encode(encoding, "ignore")}
    lines = "\n".join(map(printable, str(text).translate(lacking).split("\n")))
    try:
        print(lines.encode(encoding, "backslashreplace").decode(encoding), flush=True)
    except BrokenPipeError:  # As when piped into head.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main(argv: Sequence[str] | None = None) -> int:
    """Run one subcommand and return its exit status. Bad input becomes one line on stderr."""
    parser = argparse.ArgumentParser(
        prog="caffeviz", description="See how Caffe moves memory and calls BLAS."
    )
    commands = parser.add_subparsers(required=True, dest="command", metavar="COMMAND")
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}").register(commands)
    args, unknown = parser.parse_known_args(argv)
    chosen = commands.choices[vars(args).pop("command")]
    if unknown:  # With the subcommand's usage, which shows what it does take.
        chosen.error(f"unrecognized arguments: {' '.join(unknown)}")
    try:
        return args.run(args) or 0
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        print("caffeviz:", *str(error).splitlines(), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("caffeviz: interrupted", file=sys.stderr)
        return 130
