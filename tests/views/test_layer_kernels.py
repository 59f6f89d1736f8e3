"""The layers' named kernels, as the player and the timeline tell of them."""

import re
from pathlib import Path

import caffeviz
from caffeviz.course.lenet import write_lenet
from caffeviz.net import SGDSolver
from caffeviz.views.layer_kernels import LAYER_KERNELS
from caffeviz.views.player.build import build_steps
from caffeviz.views.timeline.sentences import about_work


def test_every_named_kernel_is_described():
    code = "".join(file.read_text("utf-8") for file in Path(caffeviz.net.__file__).parent.rglob("*.py"))
    assert set(re.findall(r"@kernel\s+def _?(\w+)", code)) == set(LAYER_KERNELS)


def test_each_kernel_of_lenet_is_a_step_that_says_what_it_is_for(tmp_path):
    caffeviz.set_mode_gpu()
    solver = SGDSolver(write_lenet(tmp_path).solver)
    solver.step(1)
    with caffeviz.record() as trace:
        solver.step(1)
    steps = build_steps(trace)
    conv2 = [steps.operation(at) for at in range(steps.last) if steps.site(at)[3:] == ("conv2", "forward")]
    first, im2col, last = (operation for operation in conv2 if operation.kind == "kernel")
    assert (first.title, im2col.title, last.title) == (
        "rearrange kernel",
        "im2col kernel",
        "rearrange kernel",
    )
    assert (first.calls, im2col.calls) == ("no such step", "im2col_gpu_kernel")
    assert "gemm. The device reads padded_buffer.data, and writes col_buffer.data." in im2col.sentence

    told = next(about_work(span) for span in trace.timeline().spans if span.name == "im2col")
    assert "becomes a column" in told and "FLOP" not in told
