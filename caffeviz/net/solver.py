"""The solver: Caffe's training loop, with the update rule that a solver's ``type`` names."""

import copy
import math
import operator
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import ClassVar

import numpy as np

from caffeviz import io, set_random_seed
from caffeviz.blob import Blob
from caffeviz.io.protos import StrPath
from caffeviz.net.history import TOTAL_LOSS, History, Outputs, TestResult
from caffeviz.net.log import is_logging, log, log_outputs
from caffeviz.net.net import Net
from caffeviz.net.paths import absolute, locate, locate_model
from caffeviz.net.run import Run
from caffeviz.net.side import current_side
from caffeviz.net.snapshots import read_state, snapshot_prefix, write_snapshot
from caffeviz.net.solver_options import check_options, learning_rate, net_definitions, steps_taken
from caffeviz.net.updates import RULES, Step
from caffeviz.net.weights import load_weights, match_blobs
from caffeviz.proto import SolverParameter, SolverState
from caffeviz.reporting.instrument import assign_role
from caffeviz.syncedmem import SyncedHead
from caffeviz.trace.scopes import scope, sealed_scope


class SGDSolver:
    """Trains ``net`` as a solver prototxt or a SolverParameter says, on the side that the mode selects.

    ``file`` is the prototxt that a SolverParameter came from: paths are looked for beside it too.
    """

    net_class: ClassVar[type[Net]] = Net

    def __init__(
        self,
        prototxt: StrPath | SolverParameter,
        *,
        images_per_gemm: int | None = None,
        file: StrPath | None = None,
    ) -> None:
        if isinstance(prototxt, SolverParameter):
            param = io.upgrade_solver(copy.deepcopy(prototxt))
        else:
            param, file = io.read_solver_params_from_text_file(prototxt), prototxt
        self.param, self._file = param, absolute(file) if file else None
        check_options(param)
        if param.snapshot:
            snapshot_prefix(param, self._file)
        if param.random_seed >= 0:
            set_random_seed(param.random_seed)
        home = self._file.parent if self._file else None
        self.net, *self.test_nets = nets = [
            self.net_class(definition, images_per_gemm=images_per_gemm, folder=folder)
            for definition, folder in net_definitions(param, home)
        ]
        for net in self.test_nets:
            net.share_with(self.net)
            net.name_forward_pass("test")
            net.debug_info = param.debug_info
        for name in (name.strip() for names in param.weights for name in names.split(",")):
            log.info("Finetuning from %s", name)
            load_weights([net.layers for net in nets], locate(name, home, "weights"))

        self.iter = 0
        self.history = History(name=self.net.name, max_iter=param.max_iter, kinds=_kinds(self.test_nets))
        self._rule, params = RULES[param.type], [blob for blob, _ in self.net.learnable]
        self.momentum = [Blob(b.shape, name=f"{b.name}.{part}") for part in self._rule.state for b in params]
        assign_role(self.momentum, "optimizer")
        self._scratch = Blob(max((blob.count() for blob in params), default=0), name="solver.scratch")
        self._last_display = 0, time.perf_counter()

    @property
    def learning_rate(self) -> float:
        """The rate of the next iteration."""
        return learning_rate(self.param, self.iter)

    @property
    def smoothed_loss(self) -> float:
        """The mean of the last ``average_loss`` losses."""
        return self._smoothed()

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
            snapshot_prefix(param, self._file)  # Fail now, not after the training.
        if resume_file is not None:
            self.restore(resume_file)
        log.info("Solving %s", self.net.name)
        log.info("Learning Rate Policy: %s", param.lr_policy)
        self.step(max(0, param.max_iter - self.iter), progress=progress)
        if param.snapshot_after_train and not self._due(param.snapshot):
            self.snapshot()
        if self._due(param.display):  # One more forward pass, for the loss after the last update.
            self.net.debug_info = False
            log.info("Iteration %d, loss = %g", self.iter, self._smoothed(self.net.forward_loss()))
        if self._due(param.test_interval):
            for index in range(len(self.test_nets)):
                self.test(index)
        log.info("Optimization Done.")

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
        stem = f"{snapshot_prefix(self.param, self._file)}_iter_{self.iter}"
        state = SolverState(iter=self.iter, current_step=steps_taken(self.param, self.iter - 1))
        state.history.extend(blob.to_proto() for blob in self.momentum)
        if self._rule.is_never_negative(0) or self._begins_with_squares(state):  # Then signs may mislead.
            state.solver_type = self.param.type
        return write_snapshot(stem, self.net, state, self.param)

    def restore(self, path: StrPath) -> None:
        """Take iteration, weights and momentum from a .solverstate. A failure changes nothing."""
        state = read_state(path)
        log.info("Restoring previous solver status from %s", path)
        if problem := self._misfit(state):
            raise ValueError(
                f"{path} {problem}: it is not from this net under the solver type {self.param.type}. "
                "To start from its weights alone, load the caffemodel"
            )
        pairs = match_blobs(self.momentum, state.history, str(path))
        if state.HasField("learned_net"):
            self.net.copy_from(locate_model(state.learned_net, absolute(path)))
        for blob, proto in pairs:
            blob.from_proto(proto, reshape=False)
        self.iter = state.iter
        self._last_display = self.iter, time.perf_counter()
        self.history.rewind(self.iter)
        self.history.notify(done=True)

    def apply_update(self) -> None:
        """End an iteration: update the parameters from the gradients that their diffs hold."""
        if not math.isfinite(rate := self.learning_rate):
            raise ValueError(
                f"lr_policy {self.param.lr_policy!r} gives no learning rate at iteration {self.iter}; "
                "check it, and gamma, power and max_iter"
            )
        with sealed_scope("solver", "update"):
            self._update(rate)
        self.iter += 1

    def __repr__(self) -> str:
        return (
            f"<{self.param.type}Solver of {self.net.name!r}: iteration {self.iter} of {self.param.max_iter}>"
        )

    def _misfit(self, state: SolverState) -> str:
        """What shows that this solver cannot have written a state. Caffe's own states name no solver type."""
        if RULES.get(state.solver_type, self._rule).state != self._rule.state:
            return f"was written by {state.solver_type}"
        if len(state.history) != len(self.momentum):
            return f"holds {len(state.history)} blobs where {len(self.momentum)} are needed"
        if state.iter < 0:
            return f"is of iteration {state.iter}"
        for i, (blob, stored) in enumerate(zip(self.momentum, state.history, strict=True)):
            part = i // len(self.net.learnable)
            if self._rule.is_never_negative(part) and (io.blobproto_to_array(stored) < 0).any():
                return f"holds negative values for {blob.name}"
        if not (state.solver_type or self._rule.is_never_negative(0)) and self._begins_with_squares(state):
            return "holds sums of squares, with no negative value, where a momentum is needed"
        return ""

    def _begins_with_squares(self, state: SolverState) -> bool:
        """Whether its first blob for each parameter has no negative value, where a momentum would have some.

        The gradients of a few units may all have one sign, but not under a softmax, where they sum to 0.
        """
        units = 0
        for (blob, _), stored in zip(self.net.learnable, state.history, strict=False):
            values = io.blobproto_to_array(stored)
            if (values < 0).any():
                return False
            units += math.prod(blob.shape[:1]) if values.any() else 0
        return units > (1 if any(layer.type == "SoftmaxWithLoss" for layer in self.net.layers) else 32)

    def _iterate(self) -> None:
        param, net, iteration, rate = self.param, self.net, self.iter, self.learning_rate
        display = self._due(param.display) and is_logging()
        net.debug_info = display and param.debug_info
        with sealed_scope("solver", "clear"):
            net.clear_param_diffs()
        loss = sum(net.forward_backward() for _ in range(param.iter_size)) / param.iter_size
        if display:
            self._display(loss, rate)
        self.apply_update()
        self.history.add(iteration, loss, rate)

    def _update(self, rate: float) -> None:
        """Turn each gradient into a step, in the diff, and let Blob.update subtract it."""
        param, side, learnable = self.param, current_side(), self.net.learnable
        scratch = partial(side.mutable_data, self._scratch)
        scale = 1 / param.iter_size
        if param.clip_gradients >= 0:
            norm = math.sqrt(sum(blob.sumsq_diff() for blob, _ in learnable))
            scale *= param.clip_gradients / norm if norm > param.clip_gradients else 1
        for i, (blob, spec) in enumerate(learnable):
            count, diff = blob.count(), side.mutable_diff(blob)
            state = [side.mutable_data(kept) for kept in self.momentum[i :: len(learnable)]]
            if scale != 1:
                side.scal(count, scale, diff)
            if decay := param.weight_decay * spec.decay_mult:
                penalty = side.data(blob)
                if param.regularization_type == "L1":
                    weights, penalty = penalty, scratch()
                    side.sign(count, weights, penalty)
                side.axpy(count, decay, penalty, diff)
            self._rule.apply(Step(side, count, rate * spec.lr_mult, self.iter, param, scratch), diff, *state)
            if side.name == "cpu" and blob.data_memory.head is SyncedHead.SYNCED:
                blob.mutable_cpu_data()  # update follows the head, and would stay on the device for good.
            blob.update()

    def _display(self, loss: float, rate: float) -> None:
        (since, then), now = self._last_display, time.perf_counter()
        self._last_display = self.iter, now
        pace = f"{(self.iter - since) / (now - then):g} iter/s, {now - then:g}s/{self.param.display} iters"
        log.info("Iteration %d (%s), loss = %g", self.iter, pace, self._smoothed(loss))
        with scope("solver", "display"):
            outputs = {name: self.net.blobs[name].cpu_data() for name in self.net.outputs}
        log_outputs("Train", outputs, self.net.blob_loss_weights)
        log.info("Iteration %d, lr = %g", self.iter, rate)

    def _smoothed(self, *newest: float) -> float:
        losses = [*self.history.losses[-self.param.average_loss :], *newest][-self.param.average_loss :]
        return sum(losses) / len(losses) if losses else math.nan

    def _test_all(self, run: Run) -> None:
        for index in range(len(self.test_nets)):
            self._test(index, run)
            self.history.notify(done=False)

    def _test(self, index: int, run: Run) -> Outputs:
        net = self.test_nets[index]
        log.info("Iteration %d, Testing net (#%d)", self.iter, index)
        with scope("solver", "test"):
            net.share_with(self.net)
            try:
                outputs, loss = evaluate(net, self.param.test_iter[index], lambda *_: run.checkpoint())
            except ValueError as error:  # The train net has layers of the same names.
                error.args = (f"in the test net solver.test_nets[{index}], {error}",)
                raise
        if self.param.test_compute_loss:
            log.info("Test loss: %g", loss)
        log_outputs("Test", outputs, net.blob_loss_weights)
        if self.param.test_compute_loss:
            outputs[TOTAL_LOSS] = loss
        self.history.tests.append(TestResult(self.iter, index, outputs))
        return outputs

    def _due(self, interval: int) -> bool:
        return interval != 0 and self.iter % interval == 0


def get_solver(prototxt: StrPath | SolverParameter, *, images_per_gemm: int | None = None) -> SGDSolver:
    """The solver that a prototxt describes, of any of Caffe's six types."""
    return SGDSolver(prototxt, images_per_gemm=images_per_gemm)


def evaluate(
    net: Net, batches: int, after_each: Callable[[int, dict[str, np.ndarray]], object]
) -> tuple[Outputs, float]:
    """The mean over some batches of each output, and of the loss. ``after_each`` gets each batch's outputs."""
    totals: dict[str, np.ndarray] = {}
    loss = 0.0
    for batch in range(batches):
        loss += net.forward_loss() / batches
        results = {name: net.blobs[name].cpu_data() for name in net.outputs}
        for name, values in results.items():
            totals[name] = totals.get(name, 0) + values.astype(np.float64)
        after_each(batch, results)
    return {
        name: total / batches if total.ndim else float(total) / batches for name, total in totals.items()
    }, loss


def _kinds(test_nets: list[Net]) -> dict[tuple[int, str], str]:
    kinds: dict[tuple[int, str], str] = {}
    for i, net in enumerate(test_nets):
        kinds |= {(i, name): "loss" for name in net.outputs if net.blob_loss_weights[name]}
        kinds |= {(i, layer.param.top[0]): "accuracy" for layer in net.layers if layer.type == "Accuracy"}
        kinds[i, TOTAL_LOSS] = "loss"
    return kinds
