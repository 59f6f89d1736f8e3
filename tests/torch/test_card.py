"""Ordinary CUDA code gives the CPU's values, on the device."""

import copy
import io
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, TensorDataset

import caffeviz
import caffeviz.torch
from caffeviz.torch import private
from caffeviz.torch.card import spare_card


def train(device, make_model, make_optimizer, shape=(4, 5, 8)):
    torch.manual_seed(0)
    model, x = make_model().to(device), torch.randn(shape).to(device)
    optimizer = make_optimizer(model.parameters())
    for _ in range(3):
        optimizer.zero_grad()
        out = model(x)
        (out[0] if isinstance(out, tuple) else out).sin().mean().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        optimizer.step()
    assert all(p.device.type == p.grad.device.type == device for p in model.parameters())
    return [p.detach().cpu() for p in model.parameters()]


def mlp():
    return nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(5), nn.ReLU(), nn.Linear(8, 2))


def sgd(parameters):
    return torch.optim.SGD(parameters, 0.5, momentum=0.9, foreach=True)


@pytest.mark.parametrize(
    "optimizer",
    [sgd, lambda p: torch.optim.Adam(p, foreach=True), lambda p: torch.optim.AdamW(p, fused=True)],
)
def test_optimisers_give_the_bits_of_a_cpu_run(optimizer):
    expected = train("cpu", mlp, optimizer)
    with caffeviz.torch.install():
        assert all(map(torch.equal, train("cuda", mlp, optimizer), expected))


class Checkpointed(nn.TransformerEncoderLayer):
    def __init__(self, reentrant):
        super().__init__(8, 2, 16, dropout=0.2, batch_first=True)
        self.first, self.reentrant = nn.Linear(8, 8), reentrant

    def forward(self, x):
        return checkpoint(super().forward, self.first(x), use_reentrant=self.reentrant)


@pytest.mark.parametrize(
    "model",
    [
        lambda: nn.TransformerEncoderLayer(8, 2, 16, dropout=0.2),
        lambda: nn.LSTM(8, 6, 2, dropout=0.3, bidirectional=True),
        lambda: nn.GRU(8, 6, batch_first=True),
        lambda: nn.Sequential(nn.Conv1d(5, 3, 3), nn.RMSNorm(6), nn.Dropout(0.5)),
        lambda: Checkpointed(True),
        lambda: Checkpointed(False),
    ],
)
def test_calls_that_a_card_fuses_keep_their_values_and_gradients(model):
    expected = train("cpu", model, sgd)
    with caffeviz.torch.install():
        torch.testing.assert_close(train("cuda", model, sgd), expected)


def test_an_optimiser_takes_its_cuda_path_with_parameters_on_both_sides(card):
    weights = [torch.ones(3, device=side, requires_grad=True) for side in ("cuda", "cpu", "cuda")]
    sum(each.sum().cuda() for each in weights).backward()
    with caffeviz.record() as trace:
        torch.optim.Adam(weights, foreach=True).step()
    assert [each.grad.device.type for each in weights] == ["cuda", "cpu", "cuda"]
    assert "_foreach_lerp_" in {kernel.name for kernel in trace.kernels} and not trace.copies
    assert weights[0].tolist() == weights[1].tolist() != [1, 1, 1]


@pytest.mark.parametrize(
    "code",
    [
        "torch.zeros(2, device='cuda')",
        "torch.arange(2, device=0)",
        "torch.tensor([1, 2], device=torch.device('cuda:0'))",
        "torch.as_tensor(host, device='cuda')",
        "torch.ones_like(host, device='cuda')",
        "torch.randn(2, device='cuda', generator=torch.Generator('cuda'))",
        "torch.cuda.FloatTensor([1, 2])",
        "torch.cuda.LongTensor(2, 3)",
        "host.to(x)",
        "host.to(0, torch.half, True, True)",
        "host.type_as(x)",
        "host.type(x.type())",
        "host.type(torch.cuda.DoubleTensor)",
        "nn.Parameter(x).data",
        "x.as_subclass(type('Image', (torch.Tensor,), {})) + 1",
        "nn.LazyLinear(2).cuda()(x)",
        "torch.nested.nested_tensor([x, x[:1]], layout=torch.jagged).sin()",
        "x.share_memory_()",
        "x.new_zeros(2)",
        "x.new_tensor([1])",
        "x.new(2)",
        "nn.AvgPool3d(1)(x.half()[None, None])",
        "x[0] * torch.tensor(2.0)",
        "torch.tensor(x.tolist()).cuda().half().T.data",
        "x.to_sparse().indices()",
        "x.to_sparse_csr().to_dense()",
        "torch.func.vmap(torch.func.grad(lambda row: (row * row.new_ones(2)).sum()))(x)",
        "copy.deepcopy(x)",
        "pickle.loads(pickle.dumps(x))",
        "nn.DataParallel(nn.Linear(2, 2).cuda())(host)",
    ],
)
@pytest.mark.filterwarnings("ignore:Sparse")
def test_these_are_on_the_device(card, code):
    host, x = torch.ones(2, 2), torch.ones(2, 2, device="cuda")
    result = eval(code, {"copy": copy, "pickle": pickle, "torch": torch, "nn": nn, "host": host, "x": x})
    assert result.is_cuda and not result.is_cpu and result.get_device() == 0
    assert result.device == torch.device("cuda:0") and not host.is_cuda


@pytest.mark.parametrize(
    "code",
    [
        "x.cpu()",
        "x.to(host)",
        "x.type(torch.FloatTensor)",
        "torch.zeros_like(x, device='cpu')",
        "torch.tensor([x[0]])",
        "torch.arange(x[0])",
    ],
)
def test_these_are_on_the_host(card, code):
    assert eval(code, {"torch": torch, "host": torch.ones(1), "x": torch.ones(2, device="cuda")}).is_cpu


def test_a_default_device_and_a_meta_model(card):
    with torch.device("cuda"):
        assert nn.Linear(2, 2).weight.is_cuda and torch.tensor([1]).is_cuda
    torch.set_default_device("cuda")
    try:
        assert nn.Linear(2, 2)(torch.tensor([1.0, 2.0])).is_cuda and torch.ones(1, device="cpu").is_cpu
    finally:
        torch.set_default_device(None)
    with torch.device("meta"):
        model = nn.Linear(2, 2)
    assert model.weight.is_meta and model.to_empty(device="cuda").weight.is_cuda
    assert model.to("meta").weight.is_meta and torch.ones(1).is_cpu


def test_a_tensor_prints_its_device(card):
    x = torch.ones(2, device="cuda", requires_grad=True)
    assert (
        repr(x.half()) == "tensor([1., 1.], device='cuda:0', dtype=torch.float16, grad_fn=<ToCopyBackward0>)"
    )
    assert f"{x.sum():.1f} {x.data}" == "2.0 tensor([1., 1.], device='cuda:0')"


def test_gradients_cross_back_and_hooks_see_the_device(card):
    host, seen = torch.ones(2, requires_grad=True), []
    there = host.cuda()
    there.register_hook(lambda gradient: seen.append(gradient + torch.zeros(2, device=gradient.device)))
    (there[:1] * 3).cpu().sum().backward()
    assert seen[0].is_cuda and host.grad.is_cpu and host.grad.tolist() == [3, 0]


def test_offloaded_activations_leave_the_device(card):
    x = torch.ones(1024, device="cuda", requires_grad=True)
    with torch.autograd.graph.save_on_cpu():
        loss = x.exp().sum()
    assert torch.cuda.memory_allocated() == x.nbytes + 512
    loss.backward()
    assert x.grad.is_cuda and torch.equal(x.grad, x.exp())


def test_inference_mode_books_the_same_kernels(card):
    model, x, names = nn.Linear(4, 4).cuda(), torch.ones(2, 4), []
    for mode in (torch.no_grad, torch.inference_mode):
        with mode(), caffeviz.record() as trace:
            assert model(x.cuda()).softmax(1).cpu().is_cpu
        names.append([event.name for event in trace.kernels] + [event.direction for event in trace.copies])
    assert names[0] == names[1] == ["addmm", "_softmax", "h2d", "d2h"]


def test_autocast_follows_cuda_s_lists_and_casts_a_weight_once(card):
    layer, x = nn.Linear(4, 4, bias=False).cuda(), torch.ones(2, 4, device="cuda")
    with caffeviz.record() as trace, torch.autocast("cuda"):
        y = layer(layer(x))
    assert [(kernel.name, kernel.dtype) for kernel in trace.kernels].count(("mm", "float16")) == 2
    assert [kernel.name for kernel in trace.kernels].count("_to_copy") == 2
    with torch.autocast("cpu"):
        assert layer(x).dtype == torch.float
    with torch.autocast("cuda"):
        types = [each.dtype for each in (y @ y.T, y.relu(), y.softmax(1), y.sum(), y**2, x.cpu() @ x.cpu().T)]
        assert types == [torch.half] * 2 + [torch.float] * 4
        assert nn.MultiheadAttention(4, 2).cuda()(x, x, x)[0].dtype == torch.half
        with pytest.raises(RuntimeError, match="unsafe to autocast"):
            F.binary_cross_entropy(y.sigmoid(), y)


def test_a_grad_scaler_skips_the_step_that_overflows(card):
    layer, scaler = nn.Linear(4, 1).cuda(), torch.amp.GradScaler(init_scale=2.0**16)
    optimizer, changed = torch.optim.SGD(layer.parameters(), 0.1), []
    for _ in range(2):
        before = layer.weight.clone()
        optimizer.zero_grad()
        with torch.autocast("cuda"):
            loss = layer(torch.ones(1, 4, device="cuda")).sum()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        changed.append(not torch.equal(before, layer.weight))
    assert changed == [False, True] and scaler.get_scale() == 2**15


def test_packed_sequences_keep_their_lengths_on_the_host(card):
    packed = nn.utils.rnn.pack_padded_sequence(torch.ones(3, 2, 4).cuda(), [2, 3], enforce_sorted=False)
    padded, lengths = nn.utils.rnn.pad_packed_sequence(nn.LSTM(4, 5).cuda()(packed)[0])
    padded.sum().backward()
    assert padded.is_cuda and padded.shape == (3, 2, 5) and lengths.is_cpu and lengths.tolist() == [2, 3]


@pytest.mark.parametrize("workers", [0, 1])
def test_a_data_loader_pins_its_batches(card, workers):
    loader = DataLoader(TensorDataset(torch.arange(4.0)), 2, num_workers=workers, pin_memory=True)
    batches = [batch for (batch,) in loader]
    assert all(batch.is_pinned() for batch in batches)
    assert [batch.cuda(non_blocking=True).sum().item() for batch in batches] == [1, 5]


def test_a_new_thread_has_the_card_too(card):
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(lambda: torch.ones(2).cuda() + 1).result().is_cuda


def test_a_checkpoint_remembers_its_device(card):
    model, file = nn.Linear(2, 2).cuda(), io.BytesIO()
    torch.save(model.state_dict(), file)
    for where, expected in [
        (None, "cuda"),
        ("cpu", "cpu"),
        ({"cuda:0": "cpu"}, "cpu"),
        (lambda s, _: s.cuda(), "cuda"),
    ]:
        weight = torch.load(io.BytesIO(file.getvalue()), map_location=where)["weight"]
        assert weight.device.type == expected and weight.tolist() == model.weight.tolist()


def test_seeding_the_card_repeats_its_numbers(card):
    draws = []
    for _ in range(2):
        torch.cuda.manual_seed(3)
        draws.append(torch.rand(3, device="cuda").tolist())
    assert draws[0] == draws[1]


def test_installing_again_changes_the_card_and_keeps_its_tensors(card):
    x = torch.ones(2, device="cuda")
    assert caffeviz.torch.install("A100") is card
    assert (
        x.is_cuda and torch.cuda.get_device_capability() == (8, 0) and "A100" in torch.cuda.get_device_name()
    )
    assert torch.cuda.mem_get_info() == (40e9 - (2 << 20), 40e9)


def test_a_spare_card_is_empty_and_the_other_comes_back(shapes_only):
    x = torch.ones(1000, device="cuda")
    with spare_card(), caffeviz.record() as spare:
        assert torch.ones(2, device="cuda").tolist() == [1, 1]
    with caffeviz.record() as trace:
        assert (x + 1).is_cuda
    assert (spare.peak().nbytes, trace.peak().nbytes, trace.timeline().card) == (8, 8000, "A100")


def test_removal_restores_torch():
    caffeviz.torch.install(values=False).remove()  # It imports some modules.
    owners = [module for name, module in sys.modules.items() if name.partition(".")[0] == "torch"]
    owners += [torch.Tensor, torch.UntypedStorage, nn.Module, nn.DataParallel, threading.Thread]
    before = [dict(vars(owner)) for owner in owners]
    card = caffeviz.torch.install(values=False)
    x = torch.ones(2, device="cuda")
    with torch.device("cpu"):
        card.remove()
    card.remove()
    for owner, names in zip(owners, before, strict=True):
        changed = [name for name, value in vars(owner).items() if names.get(name) is not value]
        assert set(changed) <= {"CURRENT_DEVICE"}, owner
    assert x.is_cpu and not torch.overrides.has_torch_function((x,))
    with caffeviz.torch.install():
        assert x.is_cpu and torch.cuda.memory_allocated() == 0
        with caffeviz.record() as trace:
            torch.ones(1, device="cuda")
    assert trace.peak().nbytes == 4


def test_a_missing_private_name_gives_one_clear_error():
    with pytest.raises(
        ImportError, match=r"needs torch._C.gone, which torch .* does not have. It works with torch 2"
    ):
        private._find("torch._C:gone")
