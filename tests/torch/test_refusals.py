"""What a card refuses, and what this one does not model."""

import pytest
import torch
from torch import nn

import caffeviz
import caffeviz.torch

MIXED = "Expected all tensors to be on the same device"


@pytest.mark.parametrize(
    ("code", "error", "words"),
    [
        ("x + host", RuntimeError, MIXED),
        ("host[0, 0].add_(x[0, 0])", RuntimeError, MIXED),
        ("torch.stack([x.sum(), host.sum()])", RuntimeError, MIXED),
        ("nn.Linear(2, 2)(x)", RuntimeError, MIXED),
        ("nn.Embedding(2, 2).cuda()(host.long())", RuntimeError, MIXED),
        ("nn.functional.cross_entropy(x, host[0].long())", RuntimeError, MIXED),
        ("nn.functional.scaled_dot_product_attention(*[x[None, None]] * 3, host)", RuntimeError, MIXED),
        (
            "nn.Conv1d(2, 2, 1).cuda()(host)",
            RuntimeError,
            r"Input type \(torch.FloatTensor\) and weight type \(torch.cuda",
        ),
        ("nn.LSTM(2, 2)(x)", RuntimeError, "not at the same device"),
        ("host[x[0].long()]", RuntimeError, "indices should be either on cpu"),
        ("setattr(x, 'grad', host)", RuntimeError, "gradient with device type 'cpu'"),
        ("torch.set_default_tensor_type(torch.cuda.FloatTensor)", NotImplementedError, "set_default_device"),
        ("nn.Linear(2, 2).cuda()(x).backward(host)", RuntimeError, "expected device cuda:0 but got cpu"),
        ("torch.autograd.grad(x.requires_grad_() * 2, x, host)", RuntimeError, "expected device cuda:0"),
        (
            "x.requires_grad_().register_hook(torch.Tensor.cpu) and x.sum().backward()",
            RuntimeError,
            r"has changed the type of value \(was torch.cuda.FloatTensor got torch.FloatTensor",
        ),
        (
            "(f := nn.ReLU()).register_full_backward_hook(lambda *_: (torch.ones(2, 2),)) "
            "and f(x.requires_grad_()).sum().backward()",
            RuntimeError,
            "has changed the type of value",
        ),
        ("nn.LayerNorm(2).cuda()(x.half())", RuntimeError, "expected scalar type Half but found Float"),
        ("torch.FloatTensor(x)", TypeError, "got TensorOptions.device=cuda:0"),
        ("nn.MaxPool2d(1)(x.long()[None])", RuntimeError, "not implemented for 'Long'"),
        ("torch.set_rng_state(torch.get_rng_state().cuda())", TypeError, "must be a torch.ByteTensor"),
        ("x.numpy()", TypeError, "can't convert cuda:0 device type tensor to numpy"),
        ("__import__('numpy').asarray(x)", TypeError, "can't convert cuda:0"),
        ("x.pin_memory()", RuntimeError, "cannot pin 'torch.cuda.FloatTensor'"),
        ("x.long() @ x.long()", RuntimeError, "\"addmm_cuda\" not implemented for 'Long'"),
        (
            "torch.rand(2, device='cuda', generator=torch.Generator())",
            RuntimeError,
            "Expected a 'cuda' device type",
        ),
        ("host.to('cuda:1')", RuntimeError, "invalid device ordinal"),
        ("host.cuda(1)", RuntimeError, "invalid device ordinal"),
        ("torch.ones(1, device='cuda:1')", RuntimeError, "invalid device ordinal"),
        ("torch.cuda.set_device(1)", RuntimeError, "several cards"),
        (
            "torch.zeros(10**6, 10**6, device='cuda')",
            torch.OutOfMemoryError,
            "CUDA out of memory. Tried to allocate 3725",
        ),
        (
            "x.new_ones(10**6, 1) @ x.new_ones(1, 10**6 + 1)",
            torch.OutOfMemoryError,
            "total capacity of 14.90 GiB",
        ),
        ("x.new_ones(10**6, 1) * x.new_ones(1, 10**6)", torch.OutOfMemoryError, "out of memory"),
        (
            "torch.cuda.CUDAGraph | None and torch.cuda.CUDAGraph()",
            NotImplementedError,
            "does not model CUDA graphs",
        ),
        ("torch.cuda.current_stream().cuda_stream", NotImplementedError, "custom kernels"),
        ("torch.distributed.init_process_group('nccl')", NotImplementedError, "several cards"),
        ("torch.profiler.profile().__enter__()", NotImplementedError, "torch.profiler"),
        ("torch.cuda.utilization()", NotImplementedError, "torch.cuda.utilization"),
        ("torch.UntypedStorage(4, device='cuda')", NotImplementedError, "driver"),
    ],
)
def test_it_refuses(card, code, error, words):
    scope = {"torch": torch, "nn": nn, "host": torch.ones(2, 2), "x": torch.ones(2, 2, device="cuda")}
    with pytest.raises(error, match=words):
        eval(code, scope)
    assert (scope["x"] + 1).tolist() == [[2, 2], [2, 2]]


def test_a_custom_kernel_for_cuda_alone_is_refused_by_name(card):
    @torch.library.custom_op("lesson::twice", mutates_args=(), device_types="cuda")
    def twice(x: torch.Tensor) -> torch.Tensor:
        return 2 * x

    with pytest.raises(NotImplementedError, match=r"custom kernels: lesson\.twice"):
        twice(torch.ones(2, device="cuda"))


def test_compiling_is_said_once_even_if_it_came_before_the_recording(card):
    double = torch.compile(mode="max-autotune")(torch.compile(lambda x: 2 * x))
    with caffeviz.record() as trace:
        assert double(torch.ones(1).cuda()).item() == 2
    assert trace.summary().count("torch.compile ran eagerly") == 1
    assert card.summary(trace).count("torch.compile ran eagerly") == 1


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("torch.cuda.Event().query()", "query() waited"),
        ("torch.cuda.current_stream().query()", "query() waited"),
        ("with torch.cuda.stream(torch.cuda.Stream()): x + 1", "a missing record_stream is not found"),
        ("assert torch.jit.script(nn.Linear(2, 2).cuda())(x).is_cuda", "TorchScript"),
        (
            r"assert torch.jit.CompilationUnit('def f(x): return torch.ones(1, device=x.device)\n').f(x).is_cuda",
            "TorchScript",
        ),
    ],
)
def test_what_is_not_modelled_is_said_once_in_the_recording_that_it_concerns(card, code, words):
    x = torch.ones(2, device="cuda")
    for text, times in ((f"{code}\n{code}", 1), ("", 0)):
        with caffeviz.record() as trace:
            exec(f"x + 1\n{text}", {"torch": torch, "nn": nn, "x": x})
        assert " ".join(card.summary(trace).split()).count(words) == times


def test_an_unknown_card_changes_nothing():
    with pytest.raises(ValueError, match="no model of the card"):
        caffeviz.torch.install("Z80")
    assert not torch.overrides.has_torch_function((torch.ones(1),))
