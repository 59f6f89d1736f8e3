"""``caffeviz site``: the course and a playground as static files, to run in a browser with nothing installed."""

import argparse
import shutil
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from caffeviz.cli import say


def register(commands: Any) -> None:
    about = "build a static site on which the lessons and visitors' own code run in the browser"
    parser = commands.add_parser("site", help=about, description=about)
    parser.add_argument("folder", metavar="DIR", help="a new or empty folder, or a site built earlier")
    parser.add_argument(
        "--source", metavar="FOLDER", help="publish your own lessons in place of the course's"
    )
    parser.set_defaults(run=_site)


def _require_tools() -> None:
    for module in ("jupyterlite_core", "jupyterlite_pyodide_kernel", "latex2mathml", "pip"):
        if not find_spec(module):
            raise RuntimeError(f'the build needs {module}; in a clone of caffeviz: pip install ".[site]"')
    for program in ("node", "npm"):
        if not shutil.which(program):
            raise RuntimeError(f"the build needs {program}: install Node.js 20 or later, with npm")


def _site(args: argparse.Namespace) -> int:
    _require_tools()
    from caffeviz.site.build import build_site

    folder = Path(args.folder).expanduser()
    build_site(folder, args.source and Path(args.source).expanduser(), say)
    say(f'Built {folder}. To look at it: python -m http.server --bind 127.0.0.1 --directory "{folder}"')
    return 0
