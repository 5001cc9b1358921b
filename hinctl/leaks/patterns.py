"""The ways in which a column can be the label in disguise. Rows are numbered from 0; a row may have several values."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

# A match may be wrong on this share of the rows on a class's smaller side, since real copies have typos and gaps.
TOLERANCE = 0.02
# A class needs this many rows on each side before a match with it is more than chance.
MIN_ROWS = 10
# Fewer suffice in a large table: the log of the number of ways to pick them.
MIN_SURPRISE = 18
# A column with up to this many values for each class may be a finer spelling of the label.
MAX_VALUES_PER_CLASS = 4
MIN_ROWS_OF_A_COPY = 5
MOST = 0.5
# Only the commonest classes are tried.
MAX_CLASSES = 50
MIN_RANK_CORRELATION = 0.999


@dataclass(frozen=True)
class Values:
    """A column as pairs of a row and a value, in order. Arrow's own `to_numpy` would import pandas, which is slow."""

    rows: np.ndarray
    values: pa.Array

    @classmethod
    def of_numbers(cls, rows: np.ndarray, numbers: np.ndarray) -> "Values":
        return cls(rows, pa.Array.from_buffers(pa.float64(), len(numbers), [None, pa.py_buffer(numbers)]))

    def codes(self) -> tuple[np.ndarray, int]:
        encoded = self.values.dictionary_encode()
        return np.from_dlpack(encoded.indices), len(encoded.dictionary)

    def only(self, kept: np.ndarray) -> "Values":
        mask = pa.Array.from_buffers(pa.bool_(), len(kept), [None, pa.py_buffer(np.packbits(kept, bitorder="little"))])
        return Values(self.rows[kept], self.values.filter(mask))

    def numbers(self) -> np.ndarray:
        return np.from_dlpack(self.values)


class Classes:
    """Which rows are in each of the commonest classes."""

    def __init__(self, labels: Values, count: int, multilabel: bool = False) -> None:
        codes, _ = labels.codes()
        commonest = np.argsort(-np.bincount(codes), kind="stable")[:MAX_CLASSES]
        self.members = np.zeros((len(commonest), count), bool)
        for members, code in zip(self.members, commonest, strict=True):
            members[labels.rows[codes == code]] = True
        self.examples = np.unique(labels.rows)
        self.multilabel = multilabel

    def is_renaming(self, column: Values) -> bool:
        """Whether classes have twins among the column's values: values that the same rows have."""
        codes, distinct = column.codes()
        rows, codes = np.divmod(np.unique(column.rows.astype(np.int64) * distinct + codes), distinct)
        sizes = np.bincount(codes)
        present = np.unique(rows)
        errors = [
            (sizes + members[present].sum() - 2 * np.bincount(codes[members[rows]], minlength=distinct)).min()
            for members in self.members
        ]
        return self._match(np.array(errors), self.members[:, present], one_suffices=distinct == 2)

    def is_refinement(self, column: Values) -> bool:
        """Whether the column has a few values, each of which occurs in one class only."""
        codes, distinct = column.codes()
        if self.multilabel or distinct > MAX_VALUES_PER_CLASS * len(self.members) or len(codes) < MIN_ROWS * distinct:
            return False
        inside = self.members[:, column.rows]
        counts = np.array([np.bincount(codes[members], minlength=distinct) for members in inside])
        return self._match(np.minimum(counts, np.bincount(codes) - counts).sum(axis=1), inside, one_suffices=False)

    def is_presence(self, column: Values, stride: int) -> bool:
        """Whether the column is filled in for most of one class and no other, or for all but one class.

        It has values for every `stride`th row only.
        """
        examples = self.examples[self.examples % stride == 0]
        members = self.members[:, examples]
        filled = np.isin(examples, column.rows)
        differences = (members != filled).sum(axis=1)
        errors = np.minimum(differences, len(filled) - differences)
        shares = (members & filled).sum(axis=1) / members.sum(axis=1).clip(min=1)
        # How unlikely it is that all other rows are empty by chance.
        surprise = -(~members).sum(axis=1) * np.log1p(-filled.mean().clip(max=0.999))
        strays = (~members & filled).sum(axis=1)
        is_of_most = (shares > MOST) & (surprise >= MIN_SURPRISE) & (strays <= TOLERANCE * filled.sum())
        return self._match(np.where(is_of_most, np.minimum(errors, strays), errors), members, one_suffices=True)

    def is_threshold(self, column: Values) -> bool:
        """Whether classes are intervals of the column's numbers."""
        distinct, ranks = np.unique(column.numbers(), return_inverse=True)
        inside = self.members[:, column.rows]
        errors = []
        for members in inside:
            # The best interval is the run of values with the largest surplus of members over others.
            surplus = np.concatenate([[0], np.cumsum(np.bincount(ranks, 2.0 * members - 1))])
            errors.append(members.sum() - (surplus - np.minimum.accumulate(surplus)).max())
        return self._match(np.array(errors), inside, one_suffices=self.multilabel or len(distinct) == 2)

    def _match(self, errors: np.ndarray, members: np.ndarray, one_suffices: bool) -> bool:
        """One class that a rich column singles out is ordinary signal. A leak matches most of them."""
        smaller_side = np.minimum(members.sum(axis=1), (~members).sum(axis=1))
        surprise = smaller_side * np.log(max(1, members.shape[1]) / np.maximum(smaller_side, 1))
        matches = (errors <= TOLERANCE * smaller_side)[(smaller_side >= MIN_ROWS) | (surprise >= MIN_SURPRISE)]
        return bool(matches.any() if one_suffices or len(self.members) == 2 else 2 * matches.sum() > len(matches))


def is_copy(labels: Values, column: Values) -> bool:
    """Whether the column holds the label's very text wherever it is filled in. This needs few rows to be sure of."""
    filled = np.isin(labels.rows, column.rows)
    if not np.array_equal(labels.rows[filled], column.rows) or len(np.unique(column.rows)) < MIN_ROWS_OF_A_COPY:
        return False
    return labels.only(filled).values.equals(column.values) and len(column.values.unique()) > 1


def rises_together(labels: np.ndarray, numbers: np.ndarray) -> bool:
    """Whether two series of numbers have the same order, or the opposite one."""
    ranks = [np.unique(series, return_inverse=True)[1] for series in (labels, numbers)]
    if len(labels) < 2 * MIN_ROWS or min(series.max() for series in ranks) < 2:
        return False
    return bool(abs(np.corrcoef(ranks[0], ranks[1])[0, 1]) >= MIN_RANK_CORRELATION)
