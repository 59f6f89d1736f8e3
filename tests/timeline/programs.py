"""Two loops that do the same work, for the tests of the timeline's view and files."""

import numpy as np

from caffeviz import Stream, host_work, pinned, record, to_device


def blocking(rounds=3):
    batch = np.ones(1_000_000, np.float32)
    with record() as trace:
        for _ in range(rounds):
            host_work(0.001, "decode")
            x = to_device(batch)
            x.sum().item()
    return trace


def overlapped(rounds=3):
    batch, stream = pinned(np.ones(1_000_000, np.float32)), Stream()
    with record() as trace, stream:
        for _ in range(rounds):
            host_work(0.001, "decode")
            total = to_device(batch, stream=stream).sum()
        total.item()
    return trace
