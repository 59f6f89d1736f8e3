"""``caffeviz convert-imageset`` and ``caffeviz compute-image-mean``, with the flags of Caffe's tools."""

import argparse
import sys
import warnings
from typing import Any


def _option(parser: argparse.ArgumentParser, name: str, text: str, **details: Any) -> None:
    """An option, also under the spellings that Caffe's flag parser takes, such as -name and --name=true."""
    switch = not details
    details = details or {"action": "store_true"}
    parser.add_argument(f"--{name}", help=text, **details)
    spellings = {f"-{name}", f"--{name.replace('_', '-')}"} - {f"--{name}"}
    hidden: dict[str, Any] = {"dest": name, "help": argparse.SUPPRESS, "default": argparse.SUPPRESS}
    parser.add_argument(*sorted(spellings), **(details | hidden))
    if switch:
        for value, words in ((True, ("true", "True", "1")), (False, ("false", "False", "0"))):
            flags = [f"{dashes}{name}={word}" for dashes in ("--", "-") for word in words]
            flags += [] if value else [f"--no{name}"]
            parser.add_argument(*flags, action="store_const", const=value, **hidden)


def _common(parser: argparse.ArgumentParser) -> None:
    _option(parser, "backend", "only lmdb", default="lmdb")
    parser.add_argument(
        "--quiet", dest="progress", action="store_const", const=False, help="show no progress bar"
    )


def register(commands: Any) -> None:
    about = "store a list of labelled images as an LMDB of Datums"
    parser = commands.add_parser("convert-imageset", help=about, description=about, allow_abbrev=False)
    parser.add_argument("root_folder", metavar="ROOTFOLDER", help="the folder in front of each listed name")
    parser.add_argument("list_file", metavar="LISTFILE", help="lines such as: cats/001.jpg 7")
    parser.add_argument("db_name", metavar="DB_NAME", help="the database folder to create")
    _option(parser, "gray", "store one grey channel instead of three in BGR order")
    _option(parser, "shuffle", "store the images in random order")
    _option(parser, "seed", "make --shuffle repeatable", type=int, metavar="N")
    _option(parser, "resize_height", "resize to this height", type=int, default=0, metavar="H")
    _option(parser, "resize_width", "resize to this width", type=int, default=0, metavar="W")
    _option(parser, "check_size", "fail unless all images have one size")
    _option(parser, "encoded", "store image files rather than raw pixels")
    _option(parser, "encode_type", "store files of this type, such as png or jpg", default="", metavar="TYPE")
    _option(parser, "overwrite", "replace the database if it exists")
    _common(parser)
    parser.set_defaults(run=_convert)

    about = "average the images of an LMDB"
    parser = commands.add_parser("compute-image-mean", help=about, description=about, allow_abbrev=False)
    parser.add_argument("input_db", metavar="INPUT_DB", help="the database folder")
    parser.add_argument("output_file", metavar="OUTPUT_FILE", nargs="?", help="the .binaryproto to write")
    for flag, is_color, words in (("--color", True, "BGR"), ("--gray", False, "grey")):
        text = f"decode encoded images to {words}, whatever their files hold"
        parser.add_argument(flag, dest="is_color", action="store_const", const=is_color, help=text)
    _common(parser)
    parser.set_defaults(run=_mean)


def _options(args: argparse.Namespace) -> dict[str, Any]:
    return {name: value for name, value in vars(args).items() if name != "run"}


def _convert(args: argparse.Namespace) -> None:
    from caffeviz.db import convert_imageset

    with warnings.catch_warnings(record=True) as notes:
        warnings.simplefilter("always", UserWarning)
        report = convert_imageset(**_options(args))
    for note in notes:
        print(f"caffeviz: {note.message}", file=sys.stderr)
    print(f"Wrote {report.written:,} images to {args.db_name}; skipped {report.skipped:,}.")


def _mean(args: argparse.Namespace) -> None:
    from caffeviz.db import compute_image_mean

    mean = compute_image_mean(**_options(args))
    if args.output_file:
        print(f"Wrote the {' x '.join(map(str, mean.shape))} mean image to {args.output_file}.")
    for channel, plane in enumerate(mean):
        print(f"mean_value channel [{channel}]: {plane.mean(dtype=float):.6g}")
