"""A linear map of many rows, by the faster of torch's two CPU libraries."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import conv2d, linear
from torch.nn.grad import conv2d_weight

# A smaller product does not repay the convolution's set-up.
MIN_PRODUCTS, MIN_OUTPUTS = 1 << 23, 32


def fast_linear(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`linear`. As a 1 x 1 convolution it goes to oneDNN and not MKL, which leaves an AMD core's AVX-512 unused."""
    return _Convolved.apply(rows, weight, bias) if _suits_onednn(rows, weight) else linear(rows, weight, bias)


def add_linear(total: Tensor, rows: Tensor, weight: Tensor) -> Tensor:
    """`total += linear(rows, weight)`, in place."""
    return total.add_(fast_linear(rows, weight)) if _suits_onednn(rows, weight) else total.addmm_(rows, weight.T)


def _suits_onednn(rows: Tensor, weight: Tensor) -> bool:
    # On one thread torch takes such a convolution back to MKL.
    is_offered = rows.is_cpu and torch.get_num_threads() > 1 and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return is_offered and len(weight) >= MIN_OUTPUTS and len(rows) * weight.numel() >= MIN_PRODUCTS


def _as_image(rows: Tensor) -> Tensor:
    """With the channels last it is no copy."""
    return rows.contiguous()[None, None].permute(0, 3, 1, 2)


def _convolved(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    image = conv2d(_as_image(rows), weight.contiguous()[:, :, None, None], bias)
    return image.permute(0, 2, 3, 1).reshape(len(rows), -1).detach()


class _Convolved(torch.autograd.Function):
    """To autograd the result is no view, or each change to it in place would cost copies in the backward pass."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(rows, weight)
        return _convolved(rows, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, Tensor | None]:
        rows, weight = ctx.saved_tensors
        for_rows, _, for_bias = ctx.needs_input_grad
        to_weight = conv2d_weight(_as_image(rows), (*weight.shape, 1, 1), _as_image(gradient)).flatten(1)
        return _convolved(gradient, weight.T) if for_rows else None, to_weight, gradient.sum(0) if for_bias else None
