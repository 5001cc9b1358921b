"""Choosing a bounded number of features of the past, by a sample of the training examples' labels."""

import numpy as np

from hinctl.features.choice import ranks

SAMPLE_EXAMPLES = 16_000
MAX_FEATURES, MIN_FEATURES = 128, 16
EXAMPLES_FOR_A_FEATURE = 40
# In standard deviations above chance, given the features that are chosen already.
MIN_SIGNAL = 2.5
MAX_CORRELATION = 0.97
# Of a feature's variance. With less left unexplained by those that are chosen, it adds mostly noise.
MIN_NOVELTY = 0.02


def sample_of(cutoffs: np.ndarray) -> np.ndarray:
    """Places among the training examples. Later ones are more like the future, and are likelier."""
    weights = ranks(cutoffs.astype(np.float64))
    draws = np.random.default_rng(0).exponential(size=len(cutoffs)) / weights
    return np.sort(np.argsort(draws, kind="stable")[:SAMPLE_EXAMPLES])


def normalised(values: np.ndarray) -> np.ndarray:
    """Centred ranks at length 1, or 0 for a constant. Running totals leave rounding errors, which must stay ties."""
    ranked = ranks(values.astype(np.float32))
    ranked -= ranked.mean()
    length = np.linalg.norm(ranked)
    return (ranked / length if length > 1e-6 else ranked * 0).astype(np.float32)


def choose(columns: np.ndarray, labels: np.ndarray) -> list[int]:
    """Of `normalised` columns, [features, examples]: by forward selection, and then by what each tells alone."""
    count = columns.shape[1]
    room = min(MAX_FEATURES, max(MIN_FEATURES, count // EXAMPLES_FOR_A_FEATURE))
    labels = ranks(labels[:, 0])[:, None] if labels.shape[1] == 1 else labels.astype(np.float64)
    labels = labels - labels.mean(axis=0)
    products = columns @ (labels / (np.linalg.norm(labels) or 1)).astype(np.float32)
    alone = np.square(products).sum(axis=1)
    chosen = _forward(columns, products, room // 2, MIN_SIGNAL**2 / count)
    for place in np.argsort(-alone, kind="stable")[: 8 * room]:
        if len(chosen) == room or alone[place] * count < MIN_SIGNAL**2:
            break
        if np.abs(columns[chosen] @ columns[place]).max(initial=0) < MAX_CORRELATION:
            chosen.append(int(place))
    return sorted(chosen)


def _forward(columns: np.ndarray, products: np.ndarray, count: int, least: float) -> list[int]:
    """Each time the column that adds most to a linear fit. The others then lose their part along it."""
    products = products.astype(np.float64)
    left = np.square(columns).sum(axis=1, dtype=np.float64)
    directions = np.zeros((0, len(columns)))
    chosen: list[int] = []
    for _ in range(min(count, len(columns))):
        gains = np.where(left > MIN_NOVELTY, np.square(products).sum(axis=1) / left.clip(min=MIN_NOVELTY), 0)
        best = int(gains.argmax())
        if gains[best] < least:
            break
        length = np.sqrt(left[best])
        along = (columns @ columns[best] - directions[:, best] @ directions) / length
        products -= np.outer(along, products[best] / length)
        left -= np.square(along)
        directions = np.vstack([directions, along])
        chosen.append(best)
    return chosen
