"""What a recording of PyTorch code says: lines, layers, names, memory and findings."""

import textwrap

import pytest
import torch
from torch import nn

import caffeviz
import caffeviz.torch

SET_UP = """\
import torch
from torch import nn
device = "cuda"
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 1)).to(device)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
host = torch.randn(512, 256)
pinned, x, total, results = host.pin_memory(), host.to(device), 0, []
"""
STEP = "loss = model(x).square().mean()\noptimizer.zero_grad()\nloss.backward()\noptimizer.step()\n"


def run(body, rounds=6):
    """Record a loop whose body begins on line 2. STEP stands for a training step, which takes one line."""
    scope = {}
    exec(SET_UP, scope)
    text = f"for step in range({rounds}):\n" + textwrap.indent(body, "    ")
    with caffeviz.record() as trace:
        exec(text.replace("STEP", STEP.strip().replace("\n", "; ")), scope)
    return trace


# The mistake, its line, its kind, words of the advice, and the code after following that.
MISTAKES = {
    "item": (
        "STEP\ntotal += loss.item()",
        3,
        "sync_in_loop",
        "total += loss.detach()",
        "STEP\ntotal += loss.detach()",
    ),
    "if": (
        "STEP\nif loss > 0: x = x * 0.5",
        3,
        "sync_in_loop",
        "torch.where(condition, a, b)",
        "STEP\nx = torch.where(loss > 0, x * 0.5, x)",
    ),
    "mask": (
        "mask = x > 0\ny = x[mask].mean()",
        3,
        "sync_in_loop",
        "torch.where(mask, x, 0).sum() / mask.sum()",
        "mask = x > 0\ny = torch.where(mask, x, 0).sum() / mask.sum()",
    ),
    "list": (
        "y = torch.tensor([step, 1.0], device=device)\nSTEP",
        2,
        "sync_in_loop",
        "torch.tensor(values, pin_memory=True).to(device, non_blocking=True)",
        "y = torch.tensor([step, 1.0], pin_memory=True).to(device, non_blocking=True)\nSTEP",
    ),
    "indices": ("STEP\ny = x[[0, 1]]", 3, "sync_in_loop", "Use a slice", "STEP\ny = x[:2]"),
    "setitem": ("STEP\nx[0, 0] = 1", 3, "sync_in_loop", "x[i].fill_(value)", "STEP\nx[0, 0].fill_(1)"),
    "checks": (
        "torch.distributions.Normal(x, x.exp())",
        2,
        "sync_in_loop",
        "validate_args=False",
        "torch.distributions.Normal(x, x.exp(), validate_args=False)",
    ),
    "pinned": (
        "x = pinned.to(device)\nSTEP",
        2,
        "sync_in_loop",
        "add non_blocking=True",
        "x = pinned.to(device, non_blocking=True)\nSTEP",
    ),
    "pageable": (
        "x = host.to(device, non_blocking=True)\nSTEP",
        2,
        "pageable_copy",
        "pin_memory()",
        "x = pinned.to(device, non_blocking=True)\nSTEP",
    ),
    "early": (
        "y = x.to('cpu', non_blocking=True)\nresults.append(y.sum())",
        3,
        "stream_race",
        "torch.cuda.synchronize()",
        "y = x.to('cpu', non_blocking=True)\ntorch.cuda.synchronize()\nresults.append(y.sum())",
    ),
    "refill": (
        "x = pinned.to(device, non_blocking=True)\npinned.normal_()",
        3,
        "stream_race",
        "torch.cuda.synchronize()",
        "x = pinned.to(device, non_blocking=True)\ntorch.cuda.synchronize()\npinned.normal_()",
    ),
    "streams": (
        "other = torch.cuda.Stream()\nwith torch.cuda.stream(other): y = x * 2\ny.sum()",
        4,
        "stream_race",
        "torch.cuda.current_stream().wait_stream(other)",
        "other = torch.cuda.Stream()\nwith torch.cuda.stream(other): y = x * 2\n"
        "torch.cuda.current_stream().wait_stream(other)\ny.sum()",
    ),
    "row": (
        "STEP\ni = x[:, 0].argmax()\ny = x[i]",
        4,
        "sync_in_loop",
        "x.index_select(0, i.view(1))[0]",
        "STEP\ni = x[:, 0].argmax()\ny = x.index_select(0, i.view(1))[0]",
    ),
    "noise": (
        "torch.normal(x, x.exp())",
        2,
        "sync_in_loop",
        "randn_like",
        "x + x.exp() * torch.randn_like(x)",
    ),
    "sum": (
        "STEP\ntotal += loss",
        3,
        "growing_memory",
        "total += loss.detach()",
        "STEP\ntotal += loss.detach()",
    ),
    "mean": (
        "STEP\ntotal = 0.9 * loss + total",
        3,
        "growing_memory",
        "total += loss.detach()",
        "STEP\ntotal = 0.9 * loss.detach() + total",
    ),
    "losses": (
        "STEP\nresults.append(loss)",
        2,
        "growing_memory",
        "losses.append(loss.detach())",
        "STEP\nresults.append(loss.detach())",
    ),
    "by hand": (
        "loss = model(x).mean()\n(loss / 4).backward()\ntotal += loss",
        4,
        "growing_memory",
        "total += loss.detach()",
        "loss = model(x).mean()\n(loss / 4).backward()\ntotal += loss.detach()",
    ),
    "masked loss": (
        "mask = x[:, :1] > 0\nmodel(x)[mask].mean().backward()",
        3,
        "sync_in_loop",
        "torch.where",
        "mask = x[:, :1] > 0\n(torch.where(mask, model(x), 0).sum() / mask.sum()).backward()",
    ),
    "masked write": (
        "mask = x > -9\nx[mask] = x.flatten() * 1",
        3,
        "sync_in_loop",
        "x.masked_scatter_(mask, values)",
        "mask = x > -9\nx.masked_scatter_(mask, x.flatten() * 1)",
    ),
    "counts": (
        "STEP\nfor i in (x[:, 0] > 0).long()[:20]: host[i] += 1",
        3,
        "sync_in_loop",
        ".tolist() once",
        "STEP\nfor i in (results := results or (x[:, 0] > 0).long()[:20].tolist()): host[i] += 1",
    ),
    "store": (
        "STEP\nhost[step, 0] = loss.detach()",
        3,
        "sync_in_loop",
        "results.append(x.detach())",
        "STEP\nresults.append(loss.detach())",
    ),
    "graph": (
        "loss = model(x).mean()\ntotal += loss",
        2,
        "growing_memory",
        "total += loss.detach()",
        "loss = model(x).mean()\ntotal += loss.detach()",
    ),
}


@pytest.mark.filterwarnings("ignore:this tensor is the target")
@pytest.mark.parametrize("name", MISTAKES)
def test_each_mistake_is_found_at_its_line_and_its_fix_works(card, name):
    wrong, line, kind, advice, right = MISTAKES[name]
    (finding,) = run(wrong).findings()
    assert (finding.kind, finding.line) == (kind, line) and advice in finding.fix
    assert run(right).findings() == []


def test_sums_that_end_with_their_step_and_an_optimisers_history_are_no_findings(card):
    summed = "loss = sum(model(x[i]).sum() for i in range(4))\nloss.backward()\noptimizer.step()\nshown = loss + loss"
    assert run(summed).findings() == []
    closure = "lambda: ((loss := model(x).sub(x[:, :1]).square().mean()).backward(), loss.detach())[1]"
    trace = run(
        f"results = results or torch.optim.LBFGS(model.parameters(), max_iter=3)\nresults.step({closure})"
    )
    assert {finding.kind for finding in trace.findings()} == {"sync_in_loop"}


def test_a_few_losses_that_are_held_on_purpose_are_no_findings(card):
    assert run("STEP\nif step == 1: best = loss").findings() == []
    assert run("STEP\nresults = [*results[-4:], loss]", 16).findings() == []
    three = "a = train()\nb = train()\nc = train()\nd = train()"
    assert run(f"def train():\n    STEP; return loss\n{three}").findings() == []


def test_step_counts_that_were_loaded_onto_the_device_are_found(card):
    loaded = "for state in optimizer.state.values(): state['step'] = state['step'].cuda()"
    (finding,) = run(
        f"if not step: optimizer = torch.optim.Adam(model.parameters())\nSTEP\n{loaded}"
    ).findings()
    assert finding.line == 3 and 'map_location="cpu"' in finding.fix


def test_several_reads_in_one_run_of_a_line_are_no_loop(card):
    assert run("print(x.min().item(), x.max().item(), x.mean().item())", 1).findings() == []


def test_a_wait_is_called_by_what_the_line_does(card):
    trace = run("STEP\nrange(loss.long())\nf'{loss:.2f}'")
    problems = sorted(finding.problem.partition(" makes")[0] for finding in trace.findings())
    assert problems == ["Formatting a tensor", "Using a tensor as an integer"]


def test_a_compiled_model_has_torchs_wrapper_and_its_own_layers(card):
    model = torch.compile(nn.Sequential(nn.Linear(2, 2, bias=False))).cuda()
    with caffeviz.record() as trace:
        model(torch.ones(1, 2, device="cuda"))
    assert list(model.state_dict()) == ["_orig_mod.0.weight"] and trace.kernels[-1].layer == "0"


def test_logging_now_and_then_and_moving_a_model_are_no_findings(card):
    assert run("STEP\nif step % 5 == 0: results.append(loss.item())", 20).findings() == []
    assert run("STEP\nif step % 2: results += [loss.item(), (loss * 2).item()]", 8).findings() == []
    with caffeviz.record() as trace:
        nn.Sequential(*[nn.Linear(4, 4) for _ in range(9)]).cuda()
    assert trace.findings() == []
    assert [trace.buffers[copy.operands[1].buffer].name for copy in trace.copies[:2]] == [
        "0.weight",
        "0.bias",
    ]


def test_a_library_s_wait_is_blamed_on_the_user_s_line_and_named(card):
    body = "scaler = torch.amp.GradScaler()\nscaler.scale(model(x).mean()).backward()\nscaler.step(optimizer)"
    (finding,) = run(body).findings()
    assert (
        finding.line == 4
        and "inside GradScaler._maybe_opt_step" in finding.problem
        and "fused=True" in finding.fix
    )
    assert run("optimizer = torch.optim.SGD(model.parameters(), fused=True)\n" + body).findings() == []


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.head = nn.Sequential(nn.Linear(64, 128), nn.ReLU()), nn.Linear(128, 8, bias=False)

    def forward(self, x):
        return self.head(self.body(x))


def test_modules_are_layers_in_three_passes_and_tensors_have_names_and_roles(card, tmp_path):
    model, x = Net().cuda(), torch.ones(32, 64, device="cuda")
    optimizer = torch.optim.Adam(model.parameters())

    def step():
        optimizer.zero_grad()
        model(x).sum().backward()
        optimizer.step()

    step()
    torch.cuda.reset_peak_memory_stats()
    with caffeviz.record() as trace:
        step()
    layers = [
        layer for layer in dict.fromkeys((each.layer, each.pass_name) for each in trace.kernels) if layer[0]
    ]
    forward = [(name, "forward") for name in ("body.0", "body.1", "head")]
    backward = [(name, "backward") for name in ("head", "body.1", "body.0")]
    assert layers == [*forward, *backward, ("Adam", "optimizer")]
    assert {event.file for event in trace.events} == set(trace.sources) == {__file__}
    roles = {buffer.name: buffer.role for buffer in trace.buffers.values()}
    expected = {
        "head.weight": "parameter",
        "head.weight.grad": "gradient",
        "head.weight.exp_avg": "optimizer",
    }
    assert roles.items() >= (expected | {"body.0.addmm": "activation"}).items()
    assert trace.peak().nbytes == torch.cuda.max_memory_allocated()
    assert trace.kernels[0].flops == 2 * 32 * 64 * 128

    trace.save(tmp_path / "step.json")
    assert caffeviz.load(tmp_path / "step.json") == trace
    caffeviz.show(trace).save(tmp_path / "step.svg")
    assert "Adam" in (tmp_path / "step.svg").read_text(encoding="utf-8")


def test_only_what_a_line_returns_gets_its_variable_s_name(card):
    batch, labels = torch.ones(4, 3), torch.zeros(4, dtype=torch.long, device="cuda")
    with caffeviz.record() as trace:
        scores = batch.to("cuda")
        loss = nn.functional.cross_entropy(scores, labels, label_smoothing=0.1)
        same = loss.view(1)
    names = [(buffer.side, buffer.name) for buffer in trace.buffers.values()]
    assert [names.count(each) for each in [("cpu", "batch"), ("gpu", "scores"), ("gpu", "loss")]] == [1, 1, 1]
    assert same.is_cuda and ("gpu", "same") not in names


def test_a_step_that_fails_does_not_claim_later_work(card):
    weight = torch.ones(2, device="cuda", requires_grad=True)
    with pytest.raises(ZeroDivisionError):
        torch.optim.SGD([weight]).step(lambda: 1 / 0)
    with caffeviz.record() as trace:
        weight * 2
    assert trace.kernels[0].pass_name == ""


def test_convolutions_use_tf32_by_default_and_products_when_told(card):
    x = torch.ones(1, 1, 4, 4, device="cuda")
    with caffeviz.record() as trace:
        torch.conv2d(x, x)
        x @ x
        torch.set_float32_matmul_precision("high")
        try:
            x @ x
        finally:
            torch.set_float32_matmul_precision("highest")
    assert [kernel.dtype for kernel in trace.kernels] == ["tf32", "float32", "tf32"]
