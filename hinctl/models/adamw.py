"""torch's fused AdamW step without its Optimizer class, whose first use imports torch's compiler: over a second."""

import torch
from torch import nn
from torch.optim.adamw import adamw

BETAS, EPSILON = {"beta1": 0.9, "beta2": 0.999}, 1e-8


class AdamW:
    def __init__(self, model: nn.Module, lr: float, weight_decay: float) -> None:
        self.lr, self.weight_decay = lr, weight_decay
        # Each weight, the running means of its gradient and of the square, and its number of steps.
        self.states = [
            (each, torch.zeros_like(each), torch.zeros_like(each), torch.zeros((), device=each.device))
            for each in model.parameters()
        ]

    @torch.no_grad()
    def step(self) -> None:
        """Also clears the gradients."""
        weights, means, squares, steps = map(
            list, zip(*(each for each in self.states if each[0].grad is not None), strict=True)
        )
        gradients = [each.grad for each in weights]
        settings = {"lr": self.lr, "weight_decay": self.weight_decay, "eps": EPSILON, **BETAS}
        adamw(weights, gradients, means, squares, [], steps, fused=True, amsgrad=False, maximize=False, **settings)  # type: ignore[arg-type]
        for each in weights:
            each.grad = None
