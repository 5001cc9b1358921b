"""A feature of an example's past: an aggregate, over a window, of a term on the rows along a meta-path."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import TypeAdapter

from hinctl.graph.metapaths import MetaPath, Step
from hinctl.temporal.visibility import Visibility

Aggregate = Literal[
    "count", "sum", "mean", "min", "max", "distinct", "trend",
    "since_last", "since_first", "mean_gap", "last_gap", "overdue", "latest",
]  # fmt: skip
# How many keys `latest` gives.
LATEST_KEYS = 24


@dataclass(frozen=True)
class Term:
    """What is read of each row, or of its parent along `via`."""

    # rows: nothing. product: `column` times the column `other`. indicator: whether it has the value `other`.
    # date: how long after the row's time it is. label: a forecast's own, or whether that is the class `other`.
    kind: Literal["rows", "number", "product", "indicator", "key", "date", "label"] = "rows"
    column: str = ""
    other: str = ""
    via: Step | None = None

    @property
    def columns(self) -> list[str]:
        return [] if self.kind == "rows" else [self.column, *([self.other] if self.kind == "product" else [])]


@dataclass(frozen=True)
class Window:
    # span: the `size` up to the cut-off. last: the rows at the last `size` distinct times. decay: by that half-life.
    kind: Literal["all", "span", "last", "decay"] = "all"
    size: str = ""

    def __str__(self) -> str:
        return {"all": "all time", "decay": f"half-life {self.size}"}.get(self.kind, f"last {self.size}")


@dataclass(frozen=True)
class PastFeature:
    # Up to a parent or a shared value, or not at all, and then down.
    path: MetaPath
    aggregate: Aggregate
    term: Term = Term()
    window: Window = Window()

    def name(self, visibility: Visibility) -> str:
        """As in `count(invoice, last 90d)`."""
        term = self.term
        rows = visibility.path_name(self.path.then(term.via) if term.via else self.path)
        column = "label" if term.kind == "label" else f"{rows}.{term.column}"
        subject = {
            "rows": rows,
            "product": f"{column} * {term.other}",
            "indicator": f"{column} = {term.other}",
            "date": f"{column} - time",
            "label": f"{column} = {term.other}" if term.other else column,
        }.get(term.kind, column)
        is_indicator = term.kind == "indicator" or (term.kind == "label" and term.other)
        aggregate = {"mean": "share", "sum": "count"}.get(self.aggregate) if is_indicator else None
        window = "" if self.window.kind == "all" else f", {self._window}"
        return f"{aggregate or self.aggregate}({subject}{window})"

    def block(self, visibility: Visibility) -> str:
        """Features of one path and window are switched on and off together."""
        return "earlier labels" if self.term.kind == "label" else f"{visibility.path_name(self.path)}, {self._window}"

    @property
    def _window(self) -> str:
        # Where spans are bare numbers too, the two must not read alike.
        is_bare = self.window.kind == "span" and self.window.size.isdecimal()
        return f"within {self.window.size}" if is_bare else str(self.window)


_STORED = TypeAdapter(list[PastFeature])


def as_json(features: list[PastFeature]) -> list[dict[str, Any]]:
    return _STORED.dump_python(features, mode="json", exclude_defaults=True)


def from_json(stored: list[dict[str, Any]]) -> list[PastFeature]:
    return _STORED.validate_python(stored)
