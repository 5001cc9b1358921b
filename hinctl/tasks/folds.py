"""Cross-validation over the training and validation labels."""

import numpy as np

from hinctl.data.examples import Examples

FOLDS = 4
# Fewer folds will do once they hold out this many rows in all.
ENOUGH_ROWS = 2000
MAX_ROWS = 20_000


def fold_count(valid: Examples) -> int:
    return min(FOLDS, max(2, -(-ENOUGH_ROWS // len(valid))))


def fold_of(train: Examples, valid: Examples, index: int, seed: int) -> tuple[Examples, Examples]:
    """Rows to learn from and rows to hold out, in the proportions of the user's own split.

    The rows stand in a ring, validation rows first, and each fold holds out a stretch of it. So fold 0 is the user's
    split, which may be harder than a random one, as when it goes by date.
    """
    share = min(1.0, MAX_ROWS / (len(train) + len(valid)))
    train, valid = (part.stratified(max(1, int(share * len(part))), seed) for part in (train, valid))
    known = train.joined(valid)
    groups = _groups_of(known)
    ring = np.roll(
        np.lexsort((_shuffled(known, seed), ~np.isin(known.rows, valid.rows))), -(index * len(known) // FOLDS)
    )
    # A validation set that is too small to judge by is topped up with training rows.
    min_held_out = len(known) // FOLDS if index or 2 * FOLDS * len(valid) < len(known) else 0
    stretch = ring[: max(len(valid), min_held_out)]
    # Whole groups, unless that would leave nothing to learn from.
    choices = np.isin(groups, groups[stretch]), groups == groups[stretch[0]], np.isin(np.arange(len(known)), stretch)
    is_held_out = next(choice for choice in choices if not choice.all())
    return known.take(~is_held_out), known.take(is_held_out)


def rolling_fold(
    train: Examples, valid: Examples, cutoffs: np.ndarray, delay: int, index: int, seed: int
) -> tuple[Examples, Examples]:
    """Fold 0 is the user's split, and each further one is a stretch earlier. `cutoffs` are the training examples'.

    What is learned from ends so long before what is held out that its labels were known by then.
    """
    share = min(len(valid) / len(train), 1 / (2 * FOLDS))
    if index:
        start, end = np.quantile(cutoffs, [1 - index * share, 1 - (index - 1) * share], method="lower")
        is_earlier = (cutoffs + delay <= start) & (cutoffs < start)
        if is_earlier.any():
            train, valid = train.take(is_earlier), train.take((cutoffs >= start) & (cutoffs <= end))
    kept = min(1.0, MAX_ROWS / (len(train) + len(valid)))
    train, valid = (part.stratified(max(1, int(kept * len(part))), seed) for part in (train, valid))
    return train, valid


def partition(examples: Examples, count: int, seed: int) -> np.ndarray:
    """Each example's fold, of `count` that do not overlap."""
    places = np.unique(_shuffled(examples, seed), return_inverse=True)[1]
    return places * count // (places.max() + 1)


def _groups_of(examples: Examples) -> np.ndarray:
    return np.unique(examples.rows if examples.groups is None else examples.groups, return_inverse=True)[1]


def _shuffled(examples: Examples, seed: int) -> np.ndarray:
    """A random place for each example, the same within a group. The groups with a rare class are evenly spaced."""
    groups = _groups_of(examples)
    places = np.random.default_rng(seed).permutation(groups.max() + 1)
    if (rare := examples.rare_class()) is None:
        return places[groups]
    has_rare = np.bincount(groups, examples.labels[:, rare]) > 0
    spaced = np.zeros(len(places))
    for stratum in (has_rare, ~has_rare):
        spaced[stratum] = (places[stratum].argsort().argsort() + 0.5) / max(1, stratum.sum())
    return spaced.argsort(kind="stable").argsort()[groups]
