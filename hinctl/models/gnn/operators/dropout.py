"""Dropout masks that cost nothing to draw."""

import math
from typing import Any

import torch
from torch import Tensor, nn

SPARE_ENTRIES = 1 << 18


class DropoutMasks:
    """On a CPU, drawing a mask takes many times longer than the layer it is for.

    So the draws are made once, and each mask is a window on them at a random offset. The entries of any one mask are
    still independent: 0 with probability `rate`, else 1 / (1 - rate).
    """

    def __init__(self, rate: float) -> None:
        self.rate = rate
        self._pool = torch.empty(0)

    def like(self, tensor: Tensor) -> Tensor | None:
        """A mask with the shape of `tensor`, or None if nothing is ever dropped. Never write to it."""
        if not self.rate:
            return None
        size = math.prod(tensor.shape)
        if len(self._pool) < size + SPARE_ENTRIES:
            draws = torch.rand(size + 2 * SPARE_ENTRIES, device=tensor.device)
            self._pool = (draws >= self.rate).to(tensor.dtype) / (1 - self.rate)
        start = int(torch.randint(len(self._pool) - size + 1, ()))
        return self._pool[start : start + size].view(tensor.shape)

    def drop(self, tensor: Tensor) -> Tensor:
        mask = self.like(tensor)
        return tensor if mask is None else tensor * mask


class Dropout(nn.Module):
    def __init__(self, rate: float) -> None:
        super().__init__()
        self.masks = DropoutMasks(rate)

    def forward(self, tensor: Tensor) -> Tensor:
        return self.masks.drop(tensor) if self.training else tensor

    def after_relu(self, tensor: Tensor) -> Tensor:
        """ReLU and then dropout, in place."""
        mask = self.masks.like(tensor) if self.training else None
        return tensor.relu_() if mask is None else _ReluDropout.apply(tensor, mask, 1 / (1 - self.masks.rate))


class _ReluDropout(torch.autograd.Function):
    """The output is above 0 exactly where the gradient passes, so the backward pass needs no mask."""

    @staticmethod
    def forward(ctx: Any, tensor: Tensor, mask: Tensor, scale: float) -> Tensor:
        ctx.mark_dirty(tensor.relu_().mul_(mask))
        ctx.save_for_backward(tensor)
        ctx.scale = scale
        return tensor

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return torch.ops.aten.threshold_backward(gradient, ctx.saved_tensors[0], 0).mul_(ctx.scale), None, None
