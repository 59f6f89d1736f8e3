"""The caching allocator, alone and behind ``torch.cuda``."""

import gzip
import itertools
import json
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import caffeviz.torch
from caffeviz.analysis.cards import Card
from caffeviz.torch.allocator import MIB, Allocator


def restore(allocator, segment):
    """Give the segment's live blocks by address. In a large one, a gap of up to 1 MiB belongs to the block before."""
    allocator.next_address = segment["address"]
    block, live, gaps = allocator.add_segment(segment["size"], segment["small"], segment["stream"]), {}, []
    starts = [address for address, _ in segment["live"]] + [segment["address"] + segment["size"]]
    for (address, size), following in zip(segment["live"], starts[1:], strict=True):
        if address > block.address:
            allocator.take(block, address - block.address, 1)
            gaps.append(block)
            block = block.after
        is_padded = not segment["small"] and following - address - size <= MIB
        allocator.take(block, following - address if is_padded else -(-size // 512) * 512, size)
        live[address], block = block, block.after
    for gap in gaps:
        allocator.free(gap)
        allocator.recycle(gap)
    return live


@pytest.mark.parametrize("number", [0, 1])
def test_it_gives_every_address_of_a_real_history(reference, number):
    history = json.loads(
        gzip.decompress((reference.parent / "torch/allocator-histories.json.gz").read_bytes())
    )
    history, allocator, live = history[number], Allocator(math.inf), {}
    for segment in history["segments"]:
        live |= restore(allocator, segment)
    for action, address, size, stream in history["events"]:
        if action == "segment_alloc":
            allocator.next_address = address
        elif action == "alloc":
            live[address] = allocator.allocate(size, stream)
            assert live[address].address == address
        elif action == "free_completed":
            allocator.free(live[address])
            allocator.recycle(live.pop(address))
        elif action == "segment_free":
            allocator.empty_cache()
    assert allocator.total("reserved_bytes").current == history["reserved"]
    assert allocator.total("allocated_bytes").current == history["allocated"]


@given(
    st.lists(st.tuples(st.integers(1, 3 * MIB) | st.integers(1, 30 * MIB), st.integers(0, 1), st.booleans()))
)
def test_blocks_never_overlap_and_all_memory_comes_back(requests):
    allocator, live = Allocator(100 * MIB), []

    def release(block):
        allocator.free(block)
        allocator.recycle(block)

    for size, stream, frees in requests:
        if block := allocator.allocate(size, stream):
            assert block.size >= size and block.stream == stream
            live.append(block)
        if frees and live:
            release(live.pop(size % len(live)))
        spans = sorted((block.address, block.address + block.size) for block in live)
        assert all(first[1] <= second[0] for first, second in itertools.pairwise(spans))
        used = sum(block.size for block in live)
        assert used == allocator.total("allocated_bytes").current <= allocator.total("reserved_bytes").current
        assert allocator.total("reserved_bytes").current <= 100 * MIB
    for block in live:
        release(block)
    allocator.empty_cache()
    assert not any(
        allocator.total(name).current for name in ("reserved_bytes", "active", "inactive_split_bytes")
    )


def test_torch_s_counters_follow_it(card):
    small, large = torch.ones(3, device="cuda"), torch.ones(MIB, device="cuda")
    view = large[:2]
    del large
    assert (torch.cuda.memory_allocated(), torch.cuda.memory_reserved()) == (4 * MIB + 512, 22 * MIB)
    del view
    assert (torch.cuda.memory_allocated(), torch.cuda.max_memory_allocated()) == (512, 4 * MIB + 512)
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    small.resize_(200)
    assert (torch.cuda.memory_allocated(), torch.cuda.max_memory_reserved()) == (1024, 2 * MIB)
    assert "Allocated memory      |   1024 B" in torch.cuda.memory_summary()


def test_a_full_card_recovers_once_memory_is_let_go():
    with caffeviz.torch.install(Card("Toy", 1e12, 1e12, 1e11, 1e10, capacity=30 * MIB)):
        first = torch.empty(20 * MIB, dtype=torch.uint8, device="cuda")
        with pytest.raises(torch.cuda.OutOfMemoryError, match=r"20\.00 MiB is allocated by PyTorch"):
            first + 1
        del first
        assert torch.empty(28 * MIB, dtype=torch.uint8, device="cuda").is_cuda


def test_record_stream_keeps_a_block_until_that_stream_is_done(shapes_only):
    x, side = torch.ones(4096, 4096, device="cuda"), torch.cuda.Stream()
    with torch.cuda.stream(side):
        y = x @ x
    x.record_stream(side)
    del x
    assert (
        torch.cuda.memory_stats()["active_bytes.all.current"]
        == 2 * torch.cuda.memory_allocated()
        == 2 * y.nbytes
    )
    side.synchronize()
    assert torch.cuda.memory_stats()["active_bytes.all.current"] == y.nbytes


def test_attention_and_dropout_keep_what_they_keep_on_a_card(card):
    x = torch.ones(1, 2, 256, 8, device="cuda", requires_grad=True)
    y = torch.nn.functional.scaled_dot_product_attention(x, x, x, dropout_p=0.1)
    assert torch.cuda.max_memory_allocated() == 2 * x.nbytes + 4 * 2 * 256
    before, y = torch.cuda.memory_allocated(), torch.nn.functional.dropout(y)
    assert torch.cuda.memory_allocated() - before == y.nbytes + y.numel()
