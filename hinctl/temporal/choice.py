"""Choosing a bounded number of features of the past, by a sample of the training examples' labels."""

import numpy as np

from hinctl.features.choice import ranks

SAMPLE_EXAMPLES = 16_000
MAX_FEATURES, MIN_FEATURES = 128, 16
EXAMPLES_FOR_A_FEATURE = 40
# In standard deviations above chance, given the features that are chosen already.
MIN_SIGNAL = 2.5
MAX_CORRELATION = 0.97
BINS = 12
PERIODS, MIN_T = 12, 4.0
# Of a feature's variance. With less left unexplained by those that are chosen, it adds mostly noise.
MIN_NOVELTY = 0.02


def sample_of(cutoffs: np.ndarray) -> np.ndarray:
    """Places of training examples, in the order of time. Later ones are likelier: the future is like them."""
    weights = ranks(cutoffs.astype(np.float64))
    draws = np.random.default_rng(0).exponential(size=len(cutoffs)) / weights
    places = np.argsort(draws, kind="stable")[:SAMPLE_EXAMPLES]
    return places[np.lexsort((places, cutoffs[places]))]


def normalised(values: np.ndarray) -> np.ndarray:
    """Centred ranks at length 1, or 0 for a constant. Running totals leave rounding errors, which must stay ties."""
    ranked = ranks(values.astype(np.float32))
    ranked -= ranked.mean()
    length = np.linalg.norm(ranked)
    return (ranked / length if length > 1e-6 else ranked * 0).astype(np.float32)


def standardised(labels: np.ndarray) -> np.ndarray:
    """A number enters by its rank, or a heavy tail would let a few examples choose."""
    return _at_unit_length(ranks(labels[:, 0])[:, None] if labels.shape[1] == 1 else labels.astype(np.float64))


def holds_over_time(column: np.ndarray, labels: np.ndarray) -> bool:
    """Whether period after period shows the same relation to the labels.

    A feature that a day's examples share has one value for that day, and a few good or bad spells fit it by chance.
    """
    starts = np.unique(np.arange(PERIODS) * len(column) // PERIODS)
    products = np.add.reduceat(column[:, None] * labels, starts)
    return bool((np.abs(products.mean(axis=0)) * np.sqrt(len(starts)) > MIN_T * products.std(axis=0)).any())


def choose(columns: np.ndarray, labels: np.ndarray, basic: list[int]) -> list[int]:
    """Of `normalised` columns, [features, examples], by `standardised` labels.

    Forward selection comes first, with a few `basic` columns. Then come those whose quantiles tell most of what is
    left unexplained, as one does that matters only at its extremes; and last those that tell most alone.
    """
    count = columns.shape[1]
    room = min(MAX_FEATURES, max(MIN_FEATURES, count // EXAMPLES_FOR_A_FEATURE))
    products = columns @ labels
    chosen = _forward(columns, products, room // 2, MIN_SIGNAL**2 / count)
    chosen += [place for place in basic if place not in chosen and columns[place].any()][: room // 8]
    fitted = columns[chosen].T @ np.linalg.lstsq(columns[chosen] @ columns[chosen].T, products[chosen])[0]
    left = _at_unit_length(labels - fitted)
    curved = np.array([_explained_by_quantiles(column, left) for column in columns])
    for signals, places in ((curved, (room + len(chosen)) // 2), (np.square(products).sum(axis=1), room)):
        for place in np.argsort(-signals, kind="stable")[: 8 * room]:
            if len(chosen) >= places or signals[place] * count < MIN_SIGNAL**2:
                break
            if np.abs(columns[chosen] @ columns[place]).max(initial=0) < MAX_CORRELATION:
                chosen.append(int(place))
    return sorted(chosen)


def _at_unit_length(labels: np.ndarray) -> np.ndarray:
    centred = labels - labels.mean(axis=0)
    return (centred / (np.linalg.norm(centred) or 1)).astype(np.float32)


def _explained_by_quantiles(column: np.ndarray, labels: np.ndarray) -> float:
    """The share of their variance, less what chance would give."""
    bins = ((column - column.min()) * (BINS / (np.ptp(column) or 1))).astype(np.int64)
    sizes = np.bincount(bins)
    sums = np.array([np.bincount(bins, output) for output in labels.T])
    return float((np.square(sums) / np.maximum(sizes, 1)).sum() - np.count_nonzero(sizes) / len(bins))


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
