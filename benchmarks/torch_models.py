"""Models for ``bench_torch``. As a script it trains a transformer: WIDTH LAYERS TOKENS BATCH DTYPE."""

import sys
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.qkv, self.out = (
            nn.LayerNorm(width),
            nn.Linear(width, 3 * width),
            nn.Linear(width, width),
        )
        wide = nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        self.mlp = nn.Sequential(nn.LayerNorm(width), *wide)

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.qkv(self.norm(x)).unflatten(2, (3, -1, 32)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


def transformer(width: int, layers: int, words: int) -> nn.Module:
    """GPT-2's shape, but for its table of positions."""
    embedding, head = nn.Embedding(words, width), nn.Linear(width, words, bias=False)
    head.weight = embedding.weight
    return nn.Sequential(embedding, *[Block(width) for _ in range(layers)], nn.LayerNorm(width), head)


def cnn() -> nn.Module:
    features = nn.Conv2d(1, 32, 3), nn.ReLU(), nn.Conv2d(32, 64, 3), nn.ReLU(), nn.MaxPool2d(2)
    return nn.Sequential(*features, nn.Flatten(), nn.Linear(9216, 128), nn.ReLU(), nn.Linear(128, 10))


def stepper(model: nn.Module, inputs: Tensor, labels: Tensor, device: str) -> Callable[[], None]:
    """A function that makes one training step."""
    optimizer = torch.optim.AdamW(model.to(device).parameters())

    def step() -> None:
        scores = model(inputs.to(device))
        functional.cross_entropy(scores.flatten(0, -2), labels.to(device).flatten()).backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


if __name__ == "__main__":
    width, layers, length, batch = map(int, sys.argv[1:5])
    tokens = torch.randint(50257, (batch, length))
    step = stepper(transformer(width, layers, 50257).to(getattr(torch, sys.argv[5])), tokens, tokens, "cuda")
    while True:
        step()
