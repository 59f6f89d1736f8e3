"""The simulated card for PyTorch: a recorded step beside a plain one, and large models with shapes only.

Times are CPU time, with torch on one thread.
"""

import importlib.util
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import caffeviz
from benchmarks.harness import Row, fresh

# Width, layers and batch. The first is the size that nanoGPT suggests for a laptop.
_TRANSFORMERS = {"transformer, 0.8M parameters": (128, 4, 12), "transformer, 0.1M parameters": (64, 2, 8)}


def _seconds(step: Callable[[], None]) -> float:
    start = time.process_time()
    for _ in range(3):
        step()
    return (time.process_time() - start) / 3


def recording(name: str, most: float) -> Row:
    import torch

    from benchmarks import torch_models as models
    from caffeviz.torch import install

    def stepper(device: str) -> Callable[[], None]:
        if name == "CNN":
            step = models.stepper(models.cnn(), torch.randn(64, 1, 28, 28), torch.randint(10, (64,)), device)
        else:
            width, layers, batch = _TRANSFORMERS[name]
            tokens = torch.randint(65, (batch, 64))
            step = models.stepper(models.transformer(width, layers, 65), tokens, tokens, device)
        step()
        return step

    torch.set_num_threads(1)
    plain, ours, theirs = stepper("cpu"), [], []
    for _ in range(7):
        theirs.append(_seconds(plain))
        with install():
            step = stepper("cuda")
            with caffeviz.record():
                ours.append(_seconds(step))
    return Row(f"a recorded training step: {name}", ours, "plain CPU", theirs, speedup=1 / most)


def shapes_only(name: str, steps: int, model: str, most: float) -> Row:
    """The whole command, from Python's start to the summary."""
    script = str(Path(__file__).with_name("torch_models.py"))
    options = ["--shapes-only", "--card", "H100", "--steps", str(steps), "--args", *model.split()]
    command = [sys.executable, "-m", "caffeviz", "trace", script, *options]
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, env=os.environ | {"OMP_NUM_THREADS": "1"}
    ) as run:
        _, status, used = os.wait4(run.pid, 0)
    if status:
        raise RuntimeError(f"{' '.join(command)} failed")
    resident = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    seconds = [used.ru_utime + used.ru_stime]
    return Row(f"shapes only: {name}", seconds, extra=most, note=f"{resident / 1e6:.0f} MB resident")


def rows() -> Iterator[Row]:
    if not importlib.util.find_spec("torch"):
        yield Row("PyTorch's simulated card", note="torch is not installed")
        return
    yield fresh(recording, "CNN", 1.2)
    for name in _TRANSFORMERS:
        yield fresh(recording, name, 2)
    yield shapes_only("GPT-2 124M, two steps", 2, "768 12 1024 12 float32", 5)
    yield shapes_only("7 billion parameters, one step", 1, "4096 34 2048 1 bfloat16", 60)
