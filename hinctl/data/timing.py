"""How a `.hin` with time was made from the tables, so that the same can be done at any cut-off."""

from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

# The columns that identify an example. Its key is the two together, so examples are numbered in the order of time.
CUTOFF, KEY = "#cutoff", "#key"
CUTOFF_LENGTH = len("2024-01-31 00:00:00.000000")
# How finely a column tells time. A month is written as 202401, and a step is any other whole number but a year.
Grain = Literal["year", "month", "day", "instant", "step"]


class Timing(BaseModel):
    # The user's schema. The manifest's own `settings` are those of the table of examples.
    settings: dict[str, Any]
    # That of the cut-offs, and that of each date or time, by TABLE.COLUMN.
    grain: Grain
    grains: dict[str, Grain]
    # For each table, each column's date order or decimal mark.
    spellings: dict[str, dict[str, str]]
    # As temporal/features.py defines them.
    features: list[dict[str, Any]]
    calendar: list[str]
    # Whether earlier labels are read as numbers.
    label_is_number: bool
    # The columns that a derived label reads.
    label_sources: list[str]
    # Where validation and test begin, if the split is by time.
    starts: list[str]
    # Whether the parts follow each other, by those or by the user's own column.
    is_split_by_time: bool
    # Of a forecast's entities at training's cut-offs: those whose label is NULL.
    unlabelled_share: float
    # Microseconds: from a cut-off until its label is known; and since 1970, each table's first time.
    label_delay: int
    first_times: dict[str, int]


class LinkTiming(BaseModel):
    """The same for links with time: those of a timed edge table, or a forecast's lists."""

    # The user's schema. The manifest's own `settings` have the links as one edge table, and no timed rows.
    settings: dict[str, Any]
    grain: Grain
    grains: dict[str, Grain]
    spellings: dict[str, dict[str, str]]
    starts: list[str]
    # Microseconds: a forecast's horizon, or else the length of the validation part.
    horizon: int
    # Of the links and their times, for the fingerprint.
    digest: int

    def spelt(self, microseconds: float) -> str:
        return f"{microseconds / 1e6:.3g}" if self.grain == "step" else f"{microseconds / 86_400e6:,.3g}d"


def cutoffs_of(keys: pa.ChunkedArray) -> np.ndarray:
    """From examples' keys, as microseconds since 1970."""
    return pc.utf8_slice_codeunits(keys, 0, CUTOFF_LENGTH).cast(pa.timestamp("us")).cast(pa.int64()).to_numpy()


def entities_of(keys: pa.ChunkedArray) -> pa.ChunkedArray:
    """From examples' keys, those of their rows in the user's table."""
    return pc.replace_substring_regex(pc.utf8_slice_codeunits(keys, CUTOFF_LENGTH + 1), r"\\(.)", r"\1")
