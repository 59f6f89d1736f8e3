"""CUDA's autocast, which passes CPU tensors by. The CPU's own treats other operations, so it cannot stand in."""

from __future__ import annotations

from typing import Any

import torch

from caffeviz.torch.context import this_thread
from caffeviz.torch.memory import is_on_device, map_tensors, tensors_in
from caffeviz.torch.moves import move

_IN_HALF = frozenset(
    """addbmm addmm addmv addr baddbmm bmm chain_matmul conv1d conv2d conv3d conv_tbc conv_transpose1d
    conv_transpose2d conv_transpose3d convolution einsum gru gru_cell inner linalg_matmul linalg_multi_dot
    linalg_vecdot linear lstm lstm_cell matmul mm mv prelu rnn_relu rnn_relu_cell rnn_tanh rnn_tanh_cell
    scaled_dot_product_attention""".split()  # noqa: SIM905
)
_IN_FLOAT32 = frozenset(
    """acos asin binary_cross_entropy_with_logits cdist cosh cosine_embedding_loss cosine_similarity
    cross_entropy_loss cumprod cumsum dist erfinv exp expm1 frobenius_norm group_norm hinge_embedding_loss
    huber_loss kl_div l1_loss layer_norm linalg_matrix_norm linalg_norm linalg_vector_norm log log10 log1p
    log2 log_softmax logsumexp margin_ranking_loss mse_loss multi_margin_loss multilabel_margin_loss
    native_layer_norm nll_loss nll_loss2d nll_loss_nd norm nuclear_norm pdist poisson_nll_loss pow prod
    reciprocal renorm rms_norm rsqrt sinh smooth_l1_loss soft_margin_loss softmax softplus sum tan
    triplet_margin_loss upsample_bicubic2d upsample_bicubic2d_aa upsample_bilinear2d upsample_bilinear2d_aa
    upsample_linear1d upsample_nearest1d upsample_nearest2d upsample_nearest3d upsample_nearest_exact1d
    upsample_nearest_exact2d upsample_nearest_exact3d upsample_trilinear3d""".split()  # noqa: SIM905
)
_IN_WIDEST = frozenset(
    """addcdiv addcmul atan2 bilinear cross dot grid_sampler index_put scatter_add tensordot
    vdot""".split()  # noqa: SIM905
)
_UNSAFE = (
    "torch.nn.functional.binary_cross_entropy and torch.nn.BCELoss are unsafe to autocast.\n"
    "Use torch.nn.functional.binary_cross_entropy_with_logits or torch.nn.BCEWithLogitsLoss."
)


def _cast(tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    if not tensor.is_floating_point() or tensor.dtype in (dtype, torch.float64) or not is_on_device(tensor):
        return tensor
    is_weight = tensor.is_leaf and tensor.requires_grad and tensor.dtype == torch.float32
    if not (is_weight and torch.is_autocast_cache_enabled()):
        return move(tensor, None, "autocast", dtype)
    key = id(tensor), dtype, torch.is_grad_enabled()
    if key not in this_thread.casts:
        this_thread.casts[key] = tensor, move(tensor, None, "autocast", dtype)
    return this_thread.casts[key][1]


def cast_arguments(name: str, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Those of a call on the device, inside ``torch.autocast("cuda")``."""
    if name == "binary_cross_entropy":
        raise RuntimeError(_UNSAFE)
    if name.endswith("_") and not name.endswith("__"):
        return args, kwargs
    name, values = name.strip("_"), (*args, *kwargs.values())
    if kwargs.get("out") is not None or any(isinstance(value, torch.dtype) for value in values):
        return args, kwargs
    if name in _IN_HALF:
        dtype = torch.get_autocast_dtype("cuda")
    elif name in _IN_FLOAT32 or (
        name in _IN_WIDEST and any(t.dtype == torch.float32 for t in tensors_in(values))
    ):
        dtype = torch.float32
    else:
        return args, kwargs
    return map_tensors(lambda tensor: _cast(tensor, dtype), (args, kwargs))


def clear_cache() -> None:
    """The half-precision copies of the weights are kept until the outermost autocast block ends."""
    this_thread.casts.clear()
