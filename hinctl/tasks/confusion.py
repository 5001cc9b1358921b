"""What a model says against what is true, as one table of counts for every kind of task."""

from itertools import pairwise
from typing import Any

import numpy as np

from hinctl.artifacts.card import Calibration
from hinctl.tasks import TASKS
from hinctl.tasks.regress import Regress

MAX_CLASSES, BANDS = 20, 8
OTHER = "(other)"

Confusion = dict[str, Any]


def of_rows(kind: str, names: list[str], logits: np.ndarray, labels: np.ndarray, calibration: Calibration) -> Confusion:
    if kind == "regress":
        bands, (true, said) = _banded(labels[:, 0], labels[:, 0], Regress().values(logits, calibration)[:, 0])
        return _table("true", bands, "predicted", bands, _counts(true, said, len(bands), len(bands)))
    decided = TASKS[kind].decide(TASKS[kind].probabilities(logits, calibration), calibration)
    known = labels[:, : len(names)]
    mentions = known.sum(axis=0) * len(labels) + decided.sum(axis=0)
    shown = np.argsort(-mentions, kind="stable")[: min(MAX_CLASSES, np.count_nonzero(mentions))]
    classes = [names[index] for index in shown]
    if kind == "multilabel":
        cases = known & decided, known & ~decided, ~known & decided, ~known & ~decided
        counts = np.column_stack([each.sum(axis=0) for each in cases])[shown]
        return _table("class", classes, "outcome", ["found", "missed", "wrongly given", "rightly withheld"], counts)
    places = np.full(labels.shape[1], len(shown))
    places[shown] = np.arange(len(shown))
    true, said = places[labels.argmax(axis=1)], places[decided.argmax(axis=1)]
    classes += [OTHER] * (len(shown) in (true.max(), said.max()))
    return _table("true", classes, "predicted", classes, _counts(true, said, len(classes), len(classes)))


def of_links(links: np.ndarray, others: np.ndarray) -> Confusion:
    """A link's score has no threshold, so the pairs are counted in bands of it."""
    scores = np.concatenate([links, others])
    bands, (said,) = _banded(scores, scores)
    counts = _counts(np.repeat([0, 1], [len(links), len(others)]), said, 2, len(bands))
    return _table("true", ["link", "no link"], "score", bands, counts)


def _banded(by: np.ndarray, *values: np.ndarray) -> tuple[list[str], list[np.ndarray]]:
    cuts = np.unique(np.quantile(by, np.arange(1, BANDS) / BANDS))
    names = [f"≤ {cuts[0]:.4g}", *(f"{low:.4g} to {high:.4g}" for low, high in pairwise(cuts)), f"> {cuts[-1]:.4g}"]
    return names, [np.searchsorted(cuts, each) for each in values]


def _counts(rows: np.ndarray, columns: np.ndarray, height: int, width: int) -> np.ndarray:
    return np.bincount(rows * width + columns, minlength=height * width).reshape(height, width)


def _table(row_title: str, rows: list[str], column_title: str, columns: list[str], counts: np.ndarray) -> Confusion:
    return {"axes": [row_title, column_title], "rows": rows, "columns": columns, "counts": counts.tolist()}
