"""A linear map of many rows, by the faster of torch's two CPU libraries."""

import torch
from torch import Tensor
from torch.nn.functional import conv2d, linear

# A smaller product does not repay the convolution's set-up.
LEAST_PRODUCTS, LEAST_OUTPUTS = 1 << 23, 32


def mapped(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`linear`. As a 1 x 1 convolution it goes to oneDNN and not MKL, which leaves an AMD core's AVX-512 unused."""
    if not _suits_onednn(rows, weight):
        return linear(rows, weight, bias)
    # With the channels last, neither the image nor the result is a copy.
    image = rows[None, None].permute(0, 3, 1, 2)
    return conv2d(image, weight[:, :, None, None], bias).permute(0, 2, 3, 1).reshape(len(rows), -1)


def add_mapped(total: Tensor, rows: Tensor, weight: Tensor) -> Tensor:
    """In place."""
    return total.add_(mapped(rows, weight)) if _suits_onednn(rows, weight) else total.addmm_(rows, weight.T)


def _suits_onednn(rows: Tensor, weight: Tensor) -> bool:
    # On one thread torch takes such a convolution back to MKL.
    is_offered = rows.is_cpu and torch.get_num_threads() > 1 and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return is_offered and len(weight) >= LEAST_OUTPUTS and len(rows) * weight.numel() >= LEAST_PRODUCTS
