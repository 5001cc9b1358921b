"""The training loop that teachers, search candidates and students share."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.optim import AdamW
from torch.optim.lr_scheduler import OneCycleLR

from hinctl.errors import InputError
from hinctl.progress import progress
from hinctl.schema.strict import Strict


class Training(Strict):
    """Settings of the loop. A model's settings extend these."""

    lr: float = Field(0.01, gt=0)
    weight_decay: float = Field(0.0, ge=0)
    epochs: int = Field(300, ge=1)
    # Epochs without a better validation loss after which training stops.
    patience: int = Field(30, ge=1)
    validate_every: int = Field(2, ge=1)
    # The weights that are validated and kept are an exponential moving average, with this decay for each epoch.
    averaging: float = Field(0.0, ge=0, lt=1)
    # With one_cycle the rate climbs to `lr` over the `warm_up` epochs, and falls to nearly 0 at the last epoch.
    schedule: Literal["constant", "one_cycle"] = "constant"
    warm_up: int = Field(50, ge=2)


def optimiser_for(model: nn.Module, settings: Training) -> AdamW:
    return AdamW(model.parameters(), settings.lr, weight_decay=settings.weight_decay, fused=True)


def train_epoch(model: nn.Module, optimiser: AdamW, losses: Callable[[], Iterable[Tensor]]) -> None:
    model.train()
    for loss in losses():
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
    model.eval()


def fit(
    model: nn.Module,
    losses: Callable[[], Iterable[Tensor]],
    validate: Callable[[], float],
    settings: Training,
    title: str | None = None,
) -> tuple[int, list[tuple[int, float]]]:
    """Train until `validate` stops falling, and leave `model` with its best weights.

    `losses` yields the loss of each batch of one epoch. Returns the best epoch, and each validation's epoch and loss.
    """
    optimiser = optimiser_for(model, settings)
    cycle = _one_cycle(optimiser, settings) if settings.schedule == "one_cycle" else None
    best_loss, best_epoch = math.inf, 0
    curve = []
    weights: list[Tensor] = list(model.parameters())
    best_weights = [weight.detach().clone() for weight in weights]
    means = [weight.clone() for weight in best_weights] if settings.averaging else []
    with progress(title, settings.epochs) as advance:
        for epoch in range(1, settings.epochs + 1):
            train_epoch(model, optimiser, losses)
            if cycle and epoch < settings.epochs:
                cycle.step()
            if means:
                _approach(means, weights, max(1 - settings.averaging, 3 / (epoch + 2)))
            if epoch % settings.validate_every == 0 or epoch == settings.epochs:
                with torch.no_grad(), _swapped_in(weights, means):
                    if (loss := validate()) < best_loss:
                        best_loss, best_epoch = loss, epoch
                        _copy(weights, best_weights)
                if math.isfinite(loss):
                    curve.append((epoch, round(loss, 5)))
                if epoch - best_epoch >= settings.patience:
                    break
            advance(f"best validation loss {best_loss:.4f}" if best_epoch else "")
    if not best_epoch:
        raise InputError(
            f"Training diverged: the loss is not finite at lr={settings.lr}. Lower it with --set lr=VALUE."
        )
    _copy(best_weights, weights)
    return best_epoch, curve


def _one_cycle(optimiser: AdamW, settings: Training) -> OneCycleLR:
    # Its climb and its fall each need some steps.
    steps = max(4, settings.epochs)
    return OneCycleLR(optimiser, settings.lr, steps, pct_start=min(settings.warm_up / steps, 0.5))


@contextmanager
def _swapped_in(weights: list[Tensor], others: list[Tensor]) -> Iterator[None]:
    """For the block, `weights` have the values of `others`, if there are any."""

    def swap() -> None:
        for mine, other in zip(weights, others, strict=False):
            mine.data, other.data = other.data, mine.data

    swap()
    yield
    swap()


@torch.no_grad()
def _approach(means: list[Tensor], weights: list[Tensor], share: float) -> None:
    for mean, current in zip(means, weights, strict=True):
        mean.lerp_(current, share)


@torch.no_grad()
def _copy(sources: Iterable[Tensor], targets: Iterable[Tensor]) -> None:
    for source, target in zip(sources, targets, strict=True):
        target.copy_(source)
