"""What a model says against what is true, as one table of counts for every kind of task."""

from itertools import pairwise
from typing import Any

import numpy as np

MAX_CLASSES = 20
BANDS = 8
OTHER = "(other)"

Confusion = dict[str, Any]


def of_numbers(true: np.ndarray, predicted: np.ndarray) -> Confusion:
    bands, places = _banded(true, true, predicted)
    return _table("true", bands, "predicted", bands, _counts(places[0], places[1], len(bands), len(bands)))


def of_classes(names: list[str], labels: np.ndarray, decided: np.ndarray) -> Confusion:
    shown = _commonest(labels, decided)
    places = np.full(labels.shape[1], len(shown))
    places[shown] = np.arange(len(shown))
    true = places[labels.argmax(axis=1)]
    predicted = places[decided.argmax(axis=1)]
    classes = [names[index] for index in shown]
    if len(shown) in (true.max(), predicted.max()):
        classes.append(OTHER)
    return _table("true", classes, "predicted", classes, _counts(true, predicted, len(classes), len(classes)))


def of_outcomes(names: list[str], labels: np.ndarray, decided: np.ndarray) -> Confusion:
    """For classes that each stand alone."""
    shown = _commonest(labels, decided)
    known = labels[:, : len(names)]
    cases = known & decided, known & ~decided, ~known & decided, ~known & ~decided
    counts = np.column_stack([case.sum(axis=0) for case in cases])[shown]
    outcomes = ["found", "missed", "wrongly given", "rightly withheld"]
    return _table("class", [names[index] for index in shown], "outcome", outcomes, counts)


def _commonest(labels: np.ndarray, decided: np.ndarray) -> np.ndarray:
    mentions = labels[:, : decided.shape[1]].sum(axis=0) * len(labels) + decided.sum(axis=0)
    return np.argsort(-mentions, kind="stable")[: min(MAX_CLASSES, np.count_nonzero(mentions))]


def of_links(links: np.ndarray, others: np.ndarray) -> Confusion:
    """A link's score has no threshold, so the pairs are counted in bands of it."""
    scores = np.concatenate([links, others])
    bands, (said,) = _banded(scores, scores)
    counts = _counts(np.repeat([0, 1], [len(links), len(others)]), said, 2, len(bands))
    return _table("true", ["link", "no link"], "score", bands, counts)


def _banded(by: np.ndarray, *values: np.ndarray) -> tuple[list[str], list[np.ndarray]]:
    cuts = np.unique(np.quantile(by, np.arange(1, BANDS) / BANDS))
    names = [f"≤ {cuts[0]:.4g}", *(f"{low:.4g} to {high:.4g}" for low, high in pairwise(cuts)), f"> {cuts[-1]:.4g}"]
    return names, [np.searchsorted(cuts, series) for series in values]


def _counts(rows: np.ndarray, columns: np.ndarray, height: int, width: int) -> np.ndarray:
    return np.bincount(rows * width + columns, minlength=height * width).reshape(height, width)


def _table(row_title: str, rows: list[str], column_title: str, columns: list[str], counts: np.ndarray) -> Confusion:
    return {"axes": [row_title, column_title], "rows": rows, "columns": columns, "counts": counts.tolist()}
