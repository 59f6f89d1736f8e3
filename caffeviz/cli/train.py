"""``caffeviz train`` and ``caffeviz test``: the commands of Caffe's own tool, with its flags and log lines."""

import argparse
import signal
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from caffeviz.net import SGDSolver

_EFFECTS = ("stop", "snapshot", "none")


class _StopRequested(BaseException):
    """Like KeyboardInterrupt, it passes through a Python layer's ``except Exception``."""


def register(commands: Any) -> None:
    train = command(commands, "train", "train or fine-tune a net, as `caffe train` does")
    flag(train, "solver", required=True, metavar="FILE", help="the solver's prototxt")
    flag(train, "snapshot", metavar="FILE", help="a solverstate to resume from")
    flag(train, "weights", metavar="FILES", help="caffemodels to start from, separated by commas")
    flag(train, "sigint_effect", choices=_EFFECTS, default="stop", help="of Ctrl-C (default: stop)")
    flag(train, "sighup_effect", choices=_EFFECTS, default="snapshot", help="of SIGHUP (default: snapshot)")
    train.set_defaults(run=_train)

    test = command(commands, "test", "score a trained net, as `caffe test` does")
    flag(test, "model", required=True, metavar="FILE", help="the net's prototxt")
    flag(test, "weights", required=True, metavar="FILE", help="its caffemodel")
    flag(test, "iterations", type=int, default=50, metavar="N", help="batches to run (default: 50)")
    test.set_defaults(run=_test)

    for parser in train, test:
        flag(parser, "log_dir", metavar="FOLDER", help="also write the log to a new file there")
        for name in "logtostderr", "alsologtostderr":  # The log goes there anyway.
            flag(parser, name, nargs="?", help=argparse.SUPPRESS)


def command(commands: Any, name: str, about: str) -> Any:
    """A subcommand with the flags that all of Caffe's share."""
    parser = commands.add_parser(name, help=about, description=about, allow_abbrev=False)
    flag(parser, "gpu", metavar="ID", help="run in GPU mode, on CUDA or else the simulated device")
    flag(parser, "level", type=int, metavar="N", help="the net's level")
    flag(parser, "stage", default="", metavar="NAMES", help="the net's stages, separated by commas")
    parser.add_argument("--python-layers", action="store_true", help="let Python layers import their code")
    return parser


def flag(parser: Any, name: str, **options: Any) -> None:
    """Caffe's flags take one dash or two."""
    parser.add_argument(f"--{name}", f"-{name}", **options)


def prepare(args: argparse.Namespace, gpu: str | None) -> list[str]:
    """Choose the mode, and return the stages."""
    from caffeviz import current_device, pycaffe
    from caffeviz.net.log import log

    if args.python_layers:
        pycaffe.install(python_layers=True)
    if not gpu:
        pycaffe.set_mode_cpu()
        log.info("Use CPU.")
    elif gpu == "all" or gpu.isdecimal():
        pycaffe.set_device(0 if gpu == "all" else int(gpu))
        pycaffe.set_mode_gpu()
        log.info("Using GPUs %s (the %s device)", gpu, current_device().name)
    else:
        raise ValueError(f"-gpu takes the number of one device, not {gpu!r}; iter_size gives a larger batch")
    return [stage for stage in args.stage.split(",") if stage]


def _train(args: argparse.Namespace) -> int:
    from caffeviz import io
    from caffeviz.net import SGDSolver
    from caffeviz.net.log import log, logging_to_stderr

    if args.snapshot and args.weights:  # Scripts often pass one of them empty.
        raise ValueError("give -snapshot to resume training or -weights to fine-tune, but not both")
    param = io.read_solver_params_from_text_file(args.solver)
    wants_gpu = param.HasField("solver_mode") and param.solver_mode == param.GPU
    with logging_to_stderr(args.log_dir):
        stages = prepare(args, args.gpu or (str(param.device_id) if wants_gpu else None))
        param.train_state.stage.extend(stages)
        if args.level is not None:
            param.train_state.level = args.level
        if args.snapshot or args.weights:
            param.weights[:] = [args.weights] if args.weights else []
        log.info("Initializing solver from parameters:\n%s", io.format_proto(param, max_values=100).rstrip())
        solver = SGDSolver(param, file=args.solver)
        if args.snapshot:
            solver.restore(args.snapshot)
        log.info("Starting Optimization")
        stops = _solve(solver, SIGINT=args.sigint_effect, SIGHUP=args.sighup_effect, SIGTERM="stop")
    return 128 + signal.SIGTERM if signal.SIGTERM in stops else 0


def _solve(solver: "SGDSolver", **effects: str) -> list[int]:
    """Train, and carry out each signal's effect after the iteration or test in which it came.

    A stop always takes a snapshot, and does not wait for a test, which changes no weight.
    Returns the signals that asked to stop.
    """
    from caffeviz.net.log import log

    stops: list[int] = []
    wants_snapshot = False
    passes = {solver.net.forward_backward.__code__, solver.net.forward_loss.__code__}

    def note(number: int, frame: FrameType | None) -> None:
        nonlocal wants_snapshot
        effect = effects[signal.Signals(number).name]
        wants_snapshot |= effect == "snapshot"
        if effect == "stop":
            stops.append(number)
            running = {caller.f_code for caller, _ in traceback.walk_stack(frame)}
            # A second one gives up the pass that is running, but never an update or a snapshot.
            if solver._test.__code__ in running or (len(stops) > 1 and running & passes):
                raise _StopRequested

    def obey(_history: object = None, done: bool = False) -> None:
        nonlocal wants_snapshot
        if stops and not done:
            raise _StopRequested
        if wants_snapshot and not done:
            wants_snapshot = False
            solver.snapshot()

    solver.history.subscribe(obey)
    with _handling(effects, note):
        try:
            solver.solve(progress=False)
            obey()  # What came after the last iteration.
        except _StopRequested:
            solver.snapshot()
            log.info("Optimization stopped early.")
    return stops


@contextmanager
def _handling(names: Iterable[str], handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]  # Windows has no SIGHUP.
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


def _test(args: argparse.Namespace) -> None:
    from caffeviz.net import TEST, Net
    from caffeviz.net.log import log, logging_to_stderr, scores
    from caffeviz.net.solver import evaluate

    if args.iterations < 1:
        raise ValueError(f"-iterations must be at least 1, not {args.iterations}")

    def log_batch(batch: int, outputs: Any) -> None:
        for score in scores(outputs, {}):
            log.info("Batch %d, %s", batch, score)

    with logging_to_stderr(args.log_dir):
        stages = prepare(args, args.gpu)
        net = Net(args.model, TEST, args.weights, stages=stages, level=args.level)
        log.info("Running for %d iterations.", args.iterations)
        outputs, loss = evaluate(net, args.iterations, log_batch)
        log.info("Loss: %g", loss)
        for score in scores(outputs, net.blob_loss_weights):
            log.info("%s", score)
