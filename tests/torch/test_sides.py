"""Tensors and gradients end up on the side where a card has them."""

import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset


@pytest.mark.parametrize(
    ("side", "shape", "code"),
    [
        ("cpu", (), "y = leaf * torch.ones(2, device='cuda')"),
        ("cpu", (2,), "y = torch.zeros(2, device='cuda').copy_(leaf)"),
        ("cuda", (2,), "y = torch.zeros(3); y[0] = leaf.sum()"),
        ("cuda", (2,), "y = torch.zeros(3, 2); y[1] = leaf"),
    ],
)
def test_a_gradient_returns_to_its_tensors_side(card, side, shape, code):
    scope = {"torch": torch, "leaf": torch.ones(shape, device=side, requires_grad=True)}
    exec(code, scope)
    scope["y"].sum().backward()
    assert scope["leaf"].grad.device.type == side and scope["leaf"].grad.sum() == 2


class Forgetful(torch.autograd.Function):
    @staticmethod
    def forward(ctx, factor, x):
        return factor * x

    @staticmethod
    def backward(ctx, gradient):
        return None, torch.ones(gradient.shape)


def test_a_custom_gradient_on_the_wrong_side_is_refused_unless_it_is_a_number(card):
    x, number = (torch.ones(shape, device="cuda", requires_grad=True) for shape in (2, ()))
    with pytest.raises(
        RuntimeError, match=r"ForgetfulBackward returned .* expected device cuda:0 but got cpu"
    ):
        Forgetful.apply(2, x).sum().backward()
    Forgetful.apply(2, number).backward()
    assert number.grad.is_cuda


def test_old_ways_to_make_a_tensor(card):
    x = torch.ones(2, device=torch.device(0))
    assert x.is_cuda and x.new([3, 4]).is_cuda and x.new([3, 4]).tolist() == [3.0, 4.0]
    assert torch.cuda.FloatTensor(2, 3, device=x.device).is_cuda
    assert torch.get_device_module() is torch.cuda


def test_a_storage_and_a_tensor_s_old_type_tell_the_side(card):
    host, x = torch.FloatTensor([1, 2]), torch.ones(2, device="cuda")
    assert isinstance(host, torch.FloatTensor) and not isinstance(x, torch.FloatTensor | torch.LongTensor)
    assert x.untyped_storage().device == x.device and x.untyped_storage().is_cuda
    assert host.untyped_storage().device == x.untyped_storage().cpu().device == host.device


def test_a_worker_can_still_use_the_old_types(card):
    def as_longs(batch):
        return batch[0].type(torch.LongTensor)

    loader = DataLoader(torch.ones(1, 2), num_workers=1, collate_fn=as_longs, multiprocessing_context="fork")
    assert [batch.dtype for batch in loader] == [torch.int64]


def test_hooks_see_the_device_under_autograd_grad_too(card):
    x, seen = torch.ones(2, device="cuda", requires_grad=True), []
    y = x * 2
    y.register_hook(lambda gradient: seen.append(gradient.is_cuda))
    assert torch.autograd.grad(y.sum(), x)[0].is_cuda and seen == [True]
    assert torch.autograd.functional.jacobian(torch.sin, x, vectorize=True).is_cuda


def test_a_forked_worker_cannot_use_the_device(card):
    data = TensorDataset(torch.ones(4, device="cuda"))
    with pytest.raises(RuntimeError, match="CUDA error: initialization error"):
        list(DataLoader(data, num_workers=1, multiprocessing_context="fork"))
