"""``caffeviz time``: each layer's forward and backward time, with the flags of Caffe's own tool."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from caffeviz.cli import say
from caffeviz.cli.train import command, flag, prepare
from caffeviz.util.atomic import check_writable
from caffeviz.util.text import counted, table

if TYPE_CHECKING:
    from caffeviz.net import Net
    from caffeviz.net.timing import LayerTimes

_SUFFIXES = (".html", ".png", ".svg", ".json")


def register(commands: Any) -> None:
    parser = command(commands, "time", "time each layer of a net, as `caffe time` does")
    flag(parser, "model", required=True, metavar="FILE", help="the net's prototxt")
    flag(parser, "weights", metavar="FILE", help="its caffemodel; without it the fillers run")
    flag(parser, "iterations", type=int, metavar="N", help="to average over (default: 50, or 1 if modelled)")
    flag(parser, "phase", choices=["TRAIN", "TEST"], type=str.upper, default="TRAIN", help="(default: TRAIN)")
    flag(parser, "card", metavar="NAME", help="model GPU mode on this card; -gpu with no CUDA models a T4")
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="write the timeline's view (.html, .png, .svg), or .json for Perfetto; may be repeated",
    )
    parser.set_defaults(run=_time)


def _time(args: argparse.Namespace) -> None:
    from caffeviz import current_device
    from caffeviz.analysis.cards import find_card
    from caffeviz.net import Net, timing
    from caffeviz.views import view_of

    if args.iterations is not None and args.iterations < 1:
        raise ValueError(f"-iterations must be at least 1, not {args.iterations}")
    if args.card is not None:
        find_card(args.card)
    for output in args.output:
        if output.suffix.lower() not in _SUFFIXES:
            raise ValueError(f"cannot write {output}: its name must end in {', '.join(_SUFFIXES)}")
        check_writable(output)
    gpu = args.gpu or ("0" if args.card else None)
    stages = prepare(args, gpu)
    net = Net(args.model, args.phase, args.weights, stages=stages, level=args.level)
    timing.warm_up(net)

    if gpu and (args.card or current_device().name != "cuda"):
        iterations = args.iterations or 1
        times = timing.recorded(net, iterations, args.card)
        timeline, how = times.timeline, times.timeline.provenance
    else:
        iterations = args.iterations or 50
        times = timing.clocked(net, iterations)
        timeline, how = times.timeline, f"measured on {current_device().description if gpu else 'the host'}"
        if gpu and args.output:  # Recording slows the host, so it gets an iteration of its own.
            timeline = timing.recorded(net, 1, None).timeline
    say(_report(net, times, iterations, how))
    for output in args.output:
        (timeline if output.suffix.lower() == ".json" else view_of(timeline)).save(output)
        say(f"Wrote {output}")


def _report(net: "Net", times: "LayerTimes", iterations: int, how: str) -> str:
    """The last four lines are spelled as Caffe's."""
    forward, backward = sum(times.forward), sum(times.backward)
    total = forward + backward
    rows = [
        (layer.name, layer.type, f"{1e3 * f:.3f}", f"{1e3 * b:.3f}", f"{(f + b) / (total or 1):.1%}")
        for layer, f, b in zip(net.layers, times.forward, times.backward, strict=True)
    ]
    return "\n".join(
        [
            f"Average time per layer over {counted(iterations, 'iteration')}, {how}:",
            *table([("layer", "type", "forward, ms", "backward, ms", "share"), *rows], left=(0, 1)),
            f"Average Forward pass: {1e3 * forward:.3f} ms.",
            f"Average Backward pass: {1e3 * backward:.3f} ms.",
            f"Average Forward-Backward: {1e3 * total:.3f} ms.",
            f"Total Time: {1e3 * total * iterations:.3f} ms.",
        ]
    )
