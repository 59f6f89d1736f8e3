"""SGDSolver: stochastic gradient descent with momentum, as Caffe does it."""

import copy
import logging
import math
import operator
import os
from pathlib import Path

import numpy as np

from caffeviz import io, set_random_seed
from caffeviz.blob import Blob
from caffeviz.device import array_module
from caffeviz.io.protos import StrPath
from caffeviz.net.history import History, Outputs, TestResult
from caffeviz.net.net import Net
from caffeviz.net.paths import absolute, folder_of, locate, locate_model, name_for_caffe
from caffeviz.net.progress import Run
from caffeviz.net.side import current_side
from caffeviz.net.solver_options import check_options, learning_rate, net_definitions, steps_taken
from caffeviz.net.weights import load_weights, match_blobs
from caffeviz.proto import SolverParameter, SolverState
from caffeviz.trace import SyncedHead, scope

log = logging.getLogger("caffeviz.solver")


class SGDSolver:
    """Trains ``net`` as a solver prototxt or a SolverParameter says, on the side that the mode selects."""

    def __init__(self, prototxt: StrPath | SolverParameter, *, images_per_gemm: int | None = None) -> None:
        if isinstance(prototxt, SolverParameter):
            self._file = self._folder = None
            self.param = io.upgrade_solver(copy.deepcopy(prototxt))
        else:
            self._file, self._folder = absolute(prototxt), folder_of(prototxt)
            self.param = io.read_solver_params_from_text_file(prototxt)
        param = self.param
        check_options(param)
        if param.snapshot:
            self._snapshot_prefix()
        if param.random_seed >= 0:
            set_random_seed(param.random_seed)
        self.net, *self.test_nets = [
            Net(definition, images_per_gemm=images_per_gemm, folder=folder)
            for definition, folder in net_definitions(param, self._folder)
        ]
        for net in self.test_nets:
            net.share_with(self.net)
        for name in (name.strip() for names in param.weights for name in names.split(",")):
            load_weights(
                [net.layers for net in (self.net, *self.test_nets)], locate(name, self._folder, "weights")
            )
        self.iter = 0
        self.history = History()
        self.momentum = [Blob(blob.shape, name=f"{blob.name}.momentum") for blob, _ in self.net.learnable]

    @property
    def learning_rate(self) -> float:
        """The rate of the next iteration."""
        return learning_rate(self.param, self.iter)

    @property
    def smoothed_loss(self) -> float:
        """The mean of the last ``average_loss`` losses."""
        losses = self.history.losses[-self.param.average_loss :]
        return sum(losses) / len(losses) if losses else math.nan

    def step(self, iterations: int = 1, *, progress: bool | None = None) -> None:
        """Train for some iterations, testing and taking snapshots when they are due.

        An interrupt takes effect between two iterations. By default a progress bar appears after a second.
        """
        if operator.index(iterations) < 0:
            raise ValueError(f"the number of iterations cannot be negative, but is {iterations}")
        param = self.param
        try:
            with Run(iterations, progress) as run:
                for _ in range(iterations):
                    if self._due(param.test_interval) and (self.iter or param.test_initialization):
                        self._test_all(run)
                    self._iterate()
                    if self._due(param.snapshot):
                        self.snapshot()
                    self.history.notify(done=False)
                    run.advance(self.smoothed_loss)
        finally:
            self.history.notify(done=True)

    def solve(self, resume_file: StrPath | None = None, *, progress: bool | None = None) -> None:
        """Train until ``max_iter``, from a snapshot if one is given, then take the last snapshot and test."""
        param = self.param
        if param.snapshot_after_train:
            self._snapshot_prefix()  # Fail now, not after the training.
        if resume_file is not None:
            self.restore(resume_file)
        self.step(max(0, param.max_iter - self.iter), progress=progress)
        if param.snapshot_after_train and not self._due(param.snapshot):
            self.snapshot()
        if self._due(param.test_interval):
            for index in range(len(self.test_nets)):
                self.test(index)

    def test(self, index: int = 0) -> Outputs:
        """Run a test net on ``test_iter`` batches now, and return the mean of each output."""
        if not 0 <= index < len(self.test_nets):
            raise IndexError(
                f"there is no test net {index}: the solver has {len(self.test_nets)} (see test_iter)"
            )
        with Run(0, progress=False) as run:
            outputs = self._test(index, run)
        self.history.notify(done=True)
        return outputs

    def snapshot(self) -> Path:
        """Write PREFIX_iter_N.caffemodel and .solverstate, and return the path of the latter."""
        stem = f"{self._snapshot_prefix()}_iter_{self.iter}"
        state = SolverState(iter=self.iter, learned_net=name_for_caffe(f"{stem}.caffemodel"))
        state.current_step = steps_taken(self.param, self.iter - 1)
        state.history.extend(blob.to_proto() for blob in self.momentum)
        self.net.save(f"{stem}.caffemodel", self.param.snapshot_diff)
        io.write_proto_to_binary_file(state, f"{stem}.solverstate")
        return Path(f"{stem}.solverstate")

    def restore(self, path: StrPath) -> None:
        """Take iteration, weights and momentum from a .solverstate. A failure changes nothing."""
        state = io.read_proto_from_binary_file(path, SolverState)
        pairs = match_blobs(self.momentum, state.history, str(path))
        if state.HasField("learned_net"):
            self.net.copy_from(locate_model(state.learned_net, absolute(path)))
        for blob, proto in pairs:
            blob.from_proto(proto, reshape=False)
        self.iter = state.iter
        self.history.rewind(self.iter)
        self.history.notify(done=True)

    def __repr__(self) -> str:
        return f"<SGDSolver of {self.net.name!r}: iteration {self.iter} of {self.param.max_iter}>"

    def _iterate(self) -> None:
        param, rate = self.param, self.learning_rate
        with scope("solver", "clear"):
            self.net.clear_param_diffs()
        loss = sum(self.net.forward_backward() for _ in range(param.iter_size)) / param.iter_size
        with scope("solver", "update"):
            self._update(rate)
        self.history.add(self.iter, loss, rate)
        if self._due(param.display):
            log.info("Iteration %d, loss = %g, lr = %g", self.iter, self.smoothed_loss, rate)
        self.iter += 1

    def _update(self, rate: float) -> None:
        """Turn each gradient into a step, in the diff, and let Blob.update subtract it."""
        param, side, learnable = self.param, current_side(), self.net.learnable
        scale = 1 / param.iter_size
        if param.clip_gradients >= 0:
            norm = math.sqrt(sum(blob.sumsq_diff() for blob, _ in learnable))
            scale *= param.clip_gradients / norm if norm > param.clip_gradients else 1
        for (blob, spec), momentum in zip(learnable, self.momentum, strict=True):
            count, diff, velocity = blob.count(), side.mutable_diff(blob), side.mutable_data(momentum)
            if scale != 1:
                side.scal(count, scale, diff)
            if decay := param.weight_decay * spec.decay_mult:
                penalty = side.data(blob)
                if param.regularization_type == "L1":
                    penalty = array_module(penalty).sign(penalty.reshape(-1))
                side.axpy(count, decay, penalty, diff)
            side.axpby(count, rate * spec.lr_mult, diff, param.momentum, velocity)
            side.copy(count, velocity, diff)
            if side.name == "cpu" and blob.data_memory.head is SyncedHead.SYNCED:
                blob.mutable_cpu_data()  # update follows the head, and would stay on the device for good.
            blob.update()

    def _test_all(self, run: Run) -> None:
        for index in range(len(self.test_nets)):
            self._test(index, run)
            self.history.notify(done=False)

    def _test(self, index: int, run: Run) -> Outputs:
        net, batches = self.test_nets[index], self.param.test_iter[index]
        net.share_with(self.net)
        totals: dict[str, np.ndarray] = {}
        for _ in range(batches):
            run.checkpoint()
            results = net.forward() | (
                {"total loss": np.array(net.loss)} if self.param.test_compute_loss else {}
            )
            for name, values in results.items():
                totals[name] = totals.get(name, 0) + values.astype(np.float64)
        outputs: Outputs = {
            name: total / batches if total.ndim else float(total) / batches for name, total in totals.items()
        }
        self.history.tests.append(TestResult(self.iter, index, outputs))
        log.info("Iteration %d, test net %d: %s", self.iter, index, outputs)
        return outputs

    def _due(self, interval: int) -> bool:
        return interval != 0 and self.iter % interval == 0

    def _snapshot_prefix(self) -> str:
        """As in Caffe, the solver file's name stands in for a prefix that is missing or only a folder."""
        prefix = os.path.expanduser(self.param.snapshot_prefix)
        name = self._file.stem if self._file else "solver"
        if not prefix:
            return str((self._folder or Path()) / name)
        parent, stem = (prefix, name) if os.path.isdir(prefix) else os.path.split(prefix)
        if parent and not os.path.isdir(parent):
            parent = str(locate(parent, self._folder, "the folder of snapshot_prefix"))
        if not os.access(parent or ".", os.W_OK):
            raise PermissionError(f"snapshot_prefix {prefix!r} is in a folder that cannot be written to")
        return os.path.join(parent, stem or name)
