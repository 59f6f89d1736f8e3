"""``caffeviz export``: write a Caffe model as ONNX, having checked the result."""

import argparse
from typing import Any

from caffeviz.cli import say


def register(commands: Any) -> None:
    about = "convert a deploy net and its weights to ONNX, for OpenCV 5 or onnxruntime, and check the result"
    parser = commands.add_parser("export", help=about, description=about)
    parser.add_argument("prototxt", metavar="PROTOTXT", help="the deploy net")
    parser.add_argument("caffemodel", metavar="CAFFEMODEL", help="its weights")
    parser.add_argument("-o", "--output", metavar="FILE.onnx", required=True, help="the file to write")
    parser.set_defaults(run=_export)


def _export(args: argparse.Namespace) -> None:
    from caffeviz.onnx.files import export_files

    result = export_files(args.prototxt, args.caffemodel, args.output)
    say(f"wrote {args.output}\n{result}")
