"""A simulated card for PyTorch: after ``install()``, "cuda" works on a computer that has none.

A "cuda" tensor is a plain CPU tensor whose storage carries a tag (``memory.py``). Two of torch's modes keep up
the pretence. ``calls.py`` sees each Python call, such as ``x.to("cuda")`` or ``x.device``. ``kernels.py`` sees
each operation that those calls come down to, and hands it to the card's books in ``device.py``.
"""

try:
    import torch as _torch  # noqa: F401
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    raise ModuleNotFoundError("caffeviz.torch needs PyTorch: pip install torch", name="torch") from None

from caffeviz.torch.card import SimulatedCard, install

__all__ = ["SimulatedCard", "install"]
