"""Which calls make the host wait, and streams and events."""

import warnings

import pytest
import torch

import caffeviz


@pytest.fixture
def scope(card):
    x = torch.arange(4.0, device="cuda")
    names = {"x": x, "number": x.sum(), "indices": x[:3].long(), "mask": x > 1, "twice": x[2:3].long()}
    return names | {"host_indices": names["indices"].cpu(), "host_mask": names["mask"].cpu(), "torch": torch}


# The cases that PyTorch itself runs on a card, in test_sync_warning, come first in each list.
WAITING = [
    "x[mask] = number",
    "x[host_indices] = number",
    "x[mask]",
    "x[host_indices]",
    "x.nonzero()",
    "if number: pass",
    "torch.nn.functional.one_hot(indices)",
    "torch.repeat_interleave(x, twice)",
    *("number.item()", "x.tolist()", "x.cpu()", "repr(x)", "x.unique()", "x[0] = 1", "x[[0, 1]]"),
    *("torch.tensor([1.0], device='cuda')", "torch.ones(2).pin_memory().cuda()"),
    *("torch.Tensor([number])", "torch.LongTensor([twice])", "f'{number:.2f}'", "x.new([1.0])"),
    *("x.masked_fill(mask, number)", "torch.normal(x, x)"),
]
NOT_WAITING = [
    "x[mask] = 1.0",
    "x[host_mask] = number",
    "x[indices] = number",
    "x[host_mask]",
    "x[indices]",
    "torch.nn.functional.one_hot(indices, num_classes=4)",
    "torch.randperm(20000, device='cuda')",
    "torch.repeat_interleave(x, 2, output_size=8)",
    "torch.repeat_interleave(x, twice, output_size=8)",
    "torch.any(number)",
    *("x.masked_fill(mask, 1)", "torch.normal(x, 1.0)", "x.new(3)"),
    *("x[:2] = 1", "x[0].fill_(1)", "torch.where(mask, x, 0)", "x.to('cpu', non_blocking=True)"),
    "torch.tensor([1.0], pin_memory=True).to('cuda', non_blocking=True)",
]


@pytest.mark.parametrize("code", WAITING + NOT_WAITING)
def test_the_table_of_waits(scope, code):
    busy = torch.ones(1 << 20, device="cuda")
    with caffeviz.record() as trace:
        for _ in range(3):
            busy.view(-1, 1).expand(-1, 4).double()
        exec(code, scope)
    assert bool(trace.timeline().waits) == (code in WAITING)

    torch.cuda.set_sync_debug_mode("warn")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        exec(code, scope)
    expected = {("called a synchronizing CUDA operation", "<string>")} if code in WAITING else set()
    assert {(str(each.message), each.filename) for each in caught} == expected


def test_elapsed_time_is_that_of_the_timeline(shapes_only):
    x = torch.ones(4096, 4096, device="cuda")
    start, end = torch.cuda.Event(enable_timing=True), torch.Event(enable_timing=True)
    torch.cuda.synchronize()
    with caffeviz.record() as trace:
        start.record()
        x @ x @ x
        end.record()
        with pytest.raises(RuntimeError, match="must be completed"):
            start.elapsed_time(end)
        end.synchronize()
    assert start.elapsed_time(end) == pytest.approx(1e3 * trace.timeline().seconds)
    assert start.elapsed_time(end) == pytest.approx(1e3 * 4 * 4096**3 / (0.75 * 19.5e12), rel=0.01)


def test_reading_a_non_blocking_download_too_soon_warns_even_unrecorded(card):
    x, side = torch.ones(3, device="cuda"), torch.cuda.Stream()
    for read in (torch.Tensor.numpy, torch.Tensor.sum, torch.Tensor.tolist, repr, lambda t: t[0].item()):
        with torch.cuda.stream(side):
            early, late = x.to("cpu", non_blocking=True), x.to("cpu", non_blocking=True)
        x.sum().item()  # This waits for the default stream only.
        with pytest.warns(RuntimeWarning, match="non_blocking download"):
            read(early)
        torch.cuda.current_stream().wait_stream(side)
        x.sum().item()
        with warnings.catch_warnings(action="error"):
            read(late)
