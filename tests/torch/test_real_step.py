"""One training step of ResNet-50, against torch.profiler's record of the same step on a V100."""

import pytest
import torch
from torch import nn

import caffeviz
import caffeviz.torch

# Step 7 of the sample trace of PyTorch's TensorBoard profiler plugin.
UPLOADS, WAITS, PEAK_ABOVE_START, KERNEL_SECONDS = [19_267_584, 256], 2, 2662.2 * 2**20, 99.1e-3


def normed(inputs, outputs, size, stride=1):
    return [nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)]


class Bottleneck(nn.Module):
    def __init__(self, inputs, width, stride):
        super().__init__()
        self.path = nn.Sequential(
            *(*normed(inputs, width, 1), nn.ReLU(True)),
            *(*normed(width, width, 3, stride), nn.ReLU(True)),
            *normed(width, 4 * width, 1),
        )
        self.shortcut = nn.Sequential(*(normed(inputs, 4 * width, 1, stride) if inputs != 4 * width else []))

    def forward(self, x):
        return self.path(x).add_(self.shortcut(x)).relu_()


def resnet50():
    layers, inputs = [*normed(3, 64, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)], 64
    for width, count in ((64, 3), (128, 4), (256, 6), (512, 3)):
        for block in range(count):
            layers.append(Bottleneck(inputs, width, 2 if block == 0 and width > 64 else 1))
            inputs = 4 * width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(2048, 1000))


def test_copies_waits_peak_and_kernel_time():
    with caffeviz.torch.install("V100", values=False):
        model, batch = resnet50().cuda(), (torch.randn(32, 3, 224, 224), torch.randint(10, (32,)))
        optimizer = torch.optim.SGD(model.parameters(), 0.001, momentum=0.9, foreach=False)
        for _ in range(2):
            torch.cuda.reset_peak_memory_stats()
            start = torch.cuda.memory_allocated()
            with caffeviz.record() as trace:
                images, labels = batch[0].to("cuda"), batch[1].to("cuda")
                loss = nn.functional.cross_entropy(model(images), labels)
                optimizer.zero_grad(set_to_none=False)
                loss.backward()
                optimizer.step()
        peak = torch.cuda.max_memory_allocated() - start
    seconds = trace.timeline().busy("compute")
    print(f"{peak / 2**20:.0f} MiB, {seconds * 1e3:.1f} ms in {len(trace.kernels)} kernels")
    assert [copy.nbytes for copy in trace.copies] == UPLOADS
    assert sum(work.blocking for work in trace.copies + trace.kernels) == WAITS
    assert peak == pytest.approx(PEAK_ABOVE_START, rel=0.02)
    assert seconds == pytest.approx(KERNEL_SECONDS, rel=0.15)
