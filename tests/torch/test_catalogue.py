"""PyTorch's own catalogue of operations, forward and backward: the CPU's values, on the device."""

import itertools
import warnings

import pytest
import torch
from torch.utils._pytree import tree_flatten, tree_map

import caffeviz.torch

pytest.importorskip("expecttest")  # The catalogue imports it.
from torch.testing._internal.common_methods_invocations import op_db

SAMPLES = 3
# The first are custom kernels, which do not run on the CPU. The second reads beyond the view that is uploaded.
LEFT_OUT = ("jiterator", "as_strided.partial_views")


def results(op, sample, device):
    """Every tensor that the operation gives, and then the gradients of their sum."""

    def there(value):
        if isinstance(value, torch.Tensor):
            return value.detach().to(device).requires_grad_(value.requires_grad)
        return device if isinstance(value, str | torch.device) and str(value) == "cpu" else value

    first, args, kwargs = tree_map(there, (sample.input, sample.args, sample.kwargs))
    torch.default_generator.manual_seed(0)
    outputs = [each for each in tree_flatten(op(first, *args, **kwargs))[0] if isinstance(each, torch.Tensor)]
    inputs = [
        each for each in tree_flatten((first, args, kwargs))[0] if getattr(each, "requires_grad", False)
    ]
    sums = [each.abs().sum() for each in outputs if each.requires_grad and each.layout == torch.strided]
    if sums and inputs:
        outputs += [
            each for each in torch.autograd.grad(sum(sums), inputs, allow_unused=True) if each is not None
        ]
    return outputs


def test_the_catalogue():
    cases, failures = {}, {}
    with warnings.catch_warnings(action="ignore"):
        for op in op_db:
            supported = op.supported_dtypes("cpu")
            dtype = next(
                (each for each in (torch.float32, torch.complex64, torch.int64) if each in supported), None
            )
            if dtype and not op.full_name.startswith(LEFT_OUT):
                grad = (
                    op.supports_autograd
                    and dtype in op.supported_backward_dtypes("cpu")
                    and dtype != torch.int64
                )
                samples = itertools.islice(op.sample_inputs("cpu", dtype, requires_grad=grad), SAMPLES)
                cases[op.full_name] = [(op, each, results(op, copied(each), "cpu")) for each in samples]
        with caffeviz.torch.install():
            for name, samples in cases.items():
                try:
                    for op, sample, expected in samples:
                        found = results(op, sample, "cuda")
                        assert all(each.is_cuda for each in found), "a result is on the host"
                        if "empty" not in name:
                            torch.testing.assert_close(
                                [each.cpu() for each in found], expected, equal_nan=True
                            )
                except Exception as error:
                    failures[name] = repr(error)[:200]
    print(f"{len(cases) - len(failures)} of {len(cases)} operations; the catalogue has {len(op_db)}")
    assert len(cases) > 600
    assert failures == {}


def copied(sample):
    """Some operations write to their arguments."""

    def copy(value):
        is_tensor = isinstance(value, torch.Tensor)
        return value.detach().clone().requires_grad_(value.requires_grad) if is_tensor else value

    return sample.transform(copy)
