"""``caffeviz inspect``: say what a file or database holds, and save its view."""

import argparse
from typing import Any

from caffeviz.cli import say

_TYPES = ("BlobProto", "BlobProtoVector", "Datum", "NetParameter", "SolverParameter", "SolverState")


def register(commands: Any) -> None:
    about = "describe a blob, .npy mean, prototxt, snapshot, training log, Datum, LMDB, profile or trace"
    parser = commands.add_parser("inspect", help=about, description=about)
    parser.add_argument("path", metavar="PATH", help="the file, or the database's folder")
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="also save its view: .html, .png, .svg, or .gif of a trace"
    )
    parser.add_argument("--type", choices=_TYPES, help="the message in a file whose name does not tell")
    parser.add_argument("--phase", choices=["TRAIN", "TEST"], type=str.upper, help="of a net's prototxt")
    parser.add_argument(
        "--stage", action="append", metavar="NAME", help="of a net's prototxt; may be repeated"
    )
    parser.add_argument("--all", action="store_true", help="count the labels of a large database to its end")
    parser.set_defaults(run=_inspect)


def _inspect(args: argparse.Namespace) -> None:
    from caffeviz import proto
    from caffeviz.db import DB
    from caffeviz.loading import load_with_skipped
    from caffeviz.views import view_of

    try:
        thing, skipped = load_with_skipped(args.path, args.type and getattr(proto, args.type))
    except ValueError as error:
        raise ValueError(str(error).replace("load(path, message_type)", "--type TYPE")) from None
    options: dict[str, Any] = {"skipped": skipped, "phase": args.phase, "stages": args.stage}
    if (args.phase or args.stage) and not isinstance(thing, proto.NetParameter):
        raise ValueError(f"--phase and --stage choose among a net's layers, but {args.path} holds no net")
    if isinstance(thing, DB):
        options["count"] = True if args.all else "some"
    view = view_of(thing, **{name: value for name, value in options.items() if value})
    if args.output:
        view.save(args.output)
    say(view.text())
