"""The losses for a number. Each says on what scale models learn, and finds the way back to the labels' own unit."""

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import scipy

from hinctl.tasks.task import Calibration

if TYPE_CHECKING:
    from torch import Tensor

# Labels that are never negative are learned as logarithms beyond this skewness.
MAX_SKEWNESS = 3.0
# Added before the logarithm, as a share of the median positive label, so that 0 has one.
OFFSET_SHARE = 0.1
# A logarithm that is a little too high must not give an absurd number: at most so many times the largest label.
CEILING = 2.0
# Between Poisson's 1 and the gamma distribution's 2, as suits amounts with some zeros.
TWEEDIE_POWER = 1.5
MAX_EXPONENT = 15.0
REWEIGHTINGS = 25


def loss_for(labels: np.ndarray, metric: str | None) -> "SquaredError":
    """From the training labels."""
    deviations = (labels - labels.mean()) / (labels.std() or 1)
    is_skewed = bool(labels.min() >= 0 and np.mean(deviations**3) > MAX_SKEWNESS)
    if metric == "mae":
        return AbsoluteError(labels, is_skewed)
    return TweedieDeviance(labels) if is_skewed else SquaredError(labels)


def values_of(logits: np.ndarray, calibration: Calibration) -> np.ndarray:
    values = logits.astype(np.float64) * calibration.scale + calibration.shift
    if calibration.log_offset is not None:
        with np.errstate(over="ignore"):
            values = np.exp(values) - calibration.log_offset
    low, high = calibration.bounds
    return values.clip(-np.inf if low is None else low, np.inf if high is None else high)


class SquaredError:
    BOOSTING: ClassVar[dict[str, Any]] = {"objective": "regression"}

    def __init__(self, labels: np.ndarray, is_logged: bool = False) -> None:
        self.offset = OFFSET_SHARE * float(np.median(labels[labels > 0])) if is_logged else None
        self.floor = 0.0 if labels.min() >= 0 else None
        self.ceiling = CEILING * float(labels.max()) if is_logged else None
        linked = self._linked(labels)
        self.centre = float(linked.mean())
        self.spread = float(linked.std()) or 1.0

    def targets(self, labels: np.ndarray) -> np.ndarray:
        return ((self._linked(labels) - self.centre) / self.spread).astype(np.float32)

    def boosting_labels(self, targets: np.ndarray) -> np.ndarray:
        return targets

    def training_loss(self, logits: "Tensor", targets: "Tensor") -> "Tensor":
        return (logits - targets).square().mean()

    def line(self, logits: np.ndarray, targets: np.ndarray) -> tuple[float, float]:
        """The slope and intercept of the rising line through the logits that has the least loss."""
        return _least_squares(logits, targets, np.ones(targets.shape))

    def held_out_loss(self, logits: np.ndarray, targets: np.ndarray) -> float:
        """That of the best line, as a share of the best constant's."""
        logits, targets = logits.astype(np.float64), targets.astype(np.float64)
        slope, intercept = self.line(logits, targets)
        constant = np.full(targets.shape, self.line(np.zeros(targets.shape), targets)[1])
        least = self._mean_loss(constant, targets)
        return self._mean_loss(slope * logits + intercept, targets) / least if least > 1e-12 else 1.0

    def calibration(self, slope: float, intercept: float) -> Calibration:
        scale, shift = slope * self.spread, intercept * self.spread + self.centre
        return Calibration(scale=[scale], shift=[shift], log_offset=self.offset, bounds=(self.floor, self.ceiling))

    def soft_labels(self, logits: np.ndarray, calibration: Calibration) -> np.ndarray:
        return self.targets(values_of(logits, calibration))

    def _mean_loss(self, fitted: np.ndarray, targets: np.ndarray) -> float:
        return float(np.square(fitted - targets).mean())

    def _linked(self, labels: np.ndarray) -> np.ndarray:
        return labels if self.offset is None else np.log(labels.clip(min=0) + self.offset)


class AbsoluteError(SquaredError):
    """Its best guess is the median, which a logarithm leaves in its place."""

    BOOSTING: ClassVar[dict[str, Any]] = {"objective": "regression_l1"}

    def training_loss(self, logits: "Tensor", targets: "Tensor") -> "Tensor":
        return (logits - targets).abs().mean()

    def line(self, logits: np.ndarray, targets: np.ndarray) -> tuple[float, float]:
        """By iteratively reweighted least squares."""
        slope, intercept = super().line(logits, targets)
        for _ in range(REWEIGHTINGS):
            errors = np.abs(slope * logits + intercept - targets)
            slope, intercept = _least_squares(logits, targets, 1 / errors.clip(min=1e-4))
        return slope, float(np.median(targets - slope * logits))

    def _mean_loss(self, fitted: np.ndarray, targets: np.ndarray) -> float:
        """In the labels' own unit, as the metric is."""
        way_back = self.calibration(1, 0)
        return float(np.abs(values_of(fitted, way_back) - values_of(targets, way_back)).mean() / self.spread)


class TweedieDeviance(SquaredError):
    """A model's output is the logarithm of the mean. Under squared error a few huge labels would decide everything."""

    BOOSTING: ClassVar[dict[str, Any]] = {"objective": "tweedie", "tweedie_variance_power": TWEEDIE_POWER}

    def __init__(self, labels: np.ndarray) -> None:
        super().__init__(labels, is_logged=True)

    def boosting_labels(self, targets: np.ndarray) -> np.ndarray:
        return np.exp(targets * self.spread)

    def training_loss(self, logits: "Tensor", targets: "Tensor") -> "Tensor":
        logs = (logits * self.spread).clamp(-MAX_EXPONENT, MAX_EXPONENT)
        return _tweedie((targets * self.spread).exp(), logs.exp()).mean()

    def line(self, logits: np.ndarray, targets: np.ndarray) -> tuple[float, float]:
        amounts = self.boosting_labels(targets)
        deviation = float(logits.std())
        if _is_constant(logits):
            return 0.0, float(np.log(amounts.mean())) / self.spread
        standard = (logits - logits.mean()) / deviation

        def loss_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
            means = np.exp((point[0] * standard + point[1]).clip(-MAX_EXPONENT, MAX_EXPONENT))
            slopes = (means - amounts) * means ** (1 - TWEEDIE_POWER)
            return _tweedie(amounts, means).mean(), np.array([np.mean(slopes * standard), slopes.mean()])

        start = [0, np.log(amounts.mean())]
        slope, intercept = scipy.optimize.minimize(
            loss_and_gradient, start, jac=True, bounds=[(0, None), (None, None)]
        ).x
        return slope / deviation / self.spread, (intercept - slope * logits.mean() / deviation) / self.spread

    def _mean_loss(self, fitted: np.ndarray, targets: np.ndarray) -> float:
        amounts = self.boosting_labels(targets)
        means = np.exp((fitted * self.spread).clip(-MAX_EXPONENT, MAX_EXPONENT))
        return float(np.mean(_tweedie(amounts, means) - _tweedie(amounts, amounts)))


def _tweedie(amounts: Any, means: Any) -> Any:
    """The negative log-likelihood, but for a constant. Of arrays or of tensors."""
    lower, upper = 1 - TWEEDIE_POWER, 2 - TWEEDIE_POWER
    return means**upper / upper - amounts * means**lower / lower


def _is_constant(logits: np.ndarray) -> bool:
    return bool(logits.var() <= 1e-12 * np.mean(logits**2))


def _least_squares(logits: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    logit_mean, target_mean = np.average(logits, weights=weights), np.average(targets, weights=weights)
    centred = logits - logit_mean
    slope = 0.0 if _is_constant(logits) else np.sum(weights * centred * targets) / np.sum(weights * centred**2)
    slope = float(np.maximum(slope, 0))
    return slope, float(target_mean - slope * logit_mean)
