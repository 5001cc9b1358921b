"""What a `.hin` file holds, apart from the nodes and edges themselves."""

from itertools import pairwise
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from hinctl.data.spelling.keys import Spelling
from hinctl.data.timing import LinkTiming, Timing

# Format 2 adds time, named blocks of numbers, and links' histories. A file that has none is written in format 1.
FORMAT_VERSION = 2
# A standardised number is held within this many deviations, so that one outlier cannot dominate a row.
MAX_DEVIATION = 5.0


def numbers_of(table: str, block: str | None = None) -> str:
    """The name of the relation, and of the node type, that a table's numbers and dates share, or a named block's."""
    return f"{table}/numbers" + (f": {block}" if block else "")


def logged(numbers: np.ndarray) -> np.ndarray:
    """On a logarithmic scale that keeps 0 and the sign."""
    return np.sign(numbers) * np.log1p(np.abs(numbers))


def quantiles_of(table: str) -> str:
    return f"{table}/quantiles"


class NodeType(BaseModel):
    name: str
    # rows: a table's rows. values: the distinct values of columns. dense: the columns of a block of numbers.
    kind: Literal["rows", "values", "dense"]
    # entity: a thing in its own right. feature: a plain attribute. derived: a second form of another attribute.
    role: Literal["entity", "feature", "derived"]
    count: int
    unseen: int = 0
    # Whether its keys are truth values or whole numbers, which files spell in several ways.
    spelling: Spelling = None


class Relation(BaseModel):
    name: str
    source: str
    target: str
    # link: a foreign key. pair: an edge table. attribute: a column's values. dense: a block of numbers.
    kind: Literal["link", "pair", "attribute", "dense"]
    count: int
    weighted: bool = False
    # Whether the vanilla schema passes messages along it.
    structural: bool = False

    @property
    def is_foreign_key(self) -> bool:
        return self.kind == "link"

    @property
    def is_edge_table(self) -> bool:
        return self.kind == "pair"

    @property
    def is_dense(self) -> bool:
        return self.kind == "dense"

    @property
    def holds_numbers(self) -> bool:
        return self.name == numbers_of(self.source) or self.is_named_block

    @property
    def is_named_block(self) -> bool:
        """Such numbers have no quantile atoms. They are mostly counts and sums, so networks read their logarithms."""
        return self.name.startswith(numbers_of(self.source) + ": ")

    @property
    def holds_quantiles(self) -> bool:
        return self.name == quantiles_of(self.source)


class ColumnProfile(BaseModel):
    """What a column was like in training."""

    # The share of its cells that are not empty.
    filled: float = 1
    # For numbers and dates: the least and the greatest, but for outliers.
    bounds: tuple[float, float] | None = None
    # For numbers: the percent or currency sign that all have, or "" if none has any.
    unit: str | None = None
    # For text: the words that were written with capitals beyond ASCII, other than the first letter or all.
    mixed_case: list[str] = []

    @property
    def size(self) -> float:
        return max(map(abs, self.bounds or [0]))


class Encoder(BaseModel):
    """How one reading of a column becomes edges. The vocabulary of a value type is its nodes' keys."""

    table: str
    column: str
    type: str
    relation: str
    settings: dict[str, Any] = {}
    # For numbers, dates and vectors: a value enters as (value - mean) / scale, one entry per node of the block.
    mean: list[float] = []
    scale: list[float] = []
    # For numbers and dates: the upper bounds of every quantile atom but the last.
    cuts: list[float] = []
    profile: ColumnProfile = ColumnProfile()

    @property
    def quantile_keys(self) -> list[str]:
        return [f"{low!r} < {self.column} <= {high!r}" for low, high in pairwise([-np.inf, *self.cuts, np.inf])]


class Target(BaseModel):
    table: str
    column: str
    kind: str
    classes: list[str]
    # Rows in each of train, valid, test and unseen. Unseen rows are among the test rows.
    split: dict[str, int]
    metapaths: list[list[str]] | None = None
    # For a link task: the relations to predict. `table` is then the first one's source type, and `split` counts pairs.
    links: list[str] = []
    negatives: str = "all"
    # Relations whose pairs are never recommended. They have no edges until a model is deployed.
    exclude: list[str] = []
    link_timing: LinkTiming | None = None
    # Whether hinctl chose the test links. Then a deployed model knows them too; those of a split column stay held out.
    is_split_drawn: bool = False
    # The metric and the positive class that the schema asks for, if any.
    metric: str | None = None
    positive: str | None = None

    @property
    def links_repeat(self) -> bool:
        """Whether it is a forecast, in which a source may link to the same target again."""
        return self.link_timing is not None and "forecast" in self.link_timing.settings["task"]

    @property
    def title(self) -> str:
        return f"{self.kind} " + (", ".join(self.links) or f"{self.table}.{self.column}")


class Manifest(BaseModel):
    format_version: int = 1
    fingerprint: str
    node_types: list[NodeType]
    relations: list[Relation]
    encoders: list[Encoder]
    target: Target
    # The schema that the graph was compiled from.
    settings: dict[str, Any]
    # For each table, the columns whose raw cells the file holds. A link task has none, nor has a file of hinctl 0.1.
    raw_columns: dict[str, list[str]] = {}
    # Whether it holds those of unseen rows alone.
    is_large: bool = False
    # For each table with no header of its own, a digest of each row that `skip` passed over.
    skipped_rows: dict[str, list[int]] = {}
    # If the target's rows are examples at cut-offs.
    timing: Timing | None = None

    @property
    def predicted(self) -> list[Relation]:
        """A link task's relations."""
        return [relation for relation in self.relations if relation.name in self.target.links]

    @property
    def targets(self) -> list[str]:
        """The types whose nodes a model scores or embeds."""
        ends = {end for relation in self.predicted for end in (relation.source, relation.target)}
        names = ends or {self.target.table}
        return [node_type.name for node_type in self.node_types if node_type.name in names]

    def node_counts(self) -> dict[str, int]:
        return {node_type.name: node_type.count for node_type in self.node_types}

    def node_type(self, name: str) -> NodeType:
        return next(node_type for node_type in self.node_types if node_type.name == name)

    def relation(self, name: str) -> Relation:
        return next(relation for relation in self.relations if relation.name == name)

    def seen_counts(self) -> dict[str, int]:
        return {node_type.name: node_type.count - node_type.unseen for node_type in self.node_types}

    def encoders_of(self, relation: Relation) -> list[Encoder]:
        """The readings that make a relation. A table's quantiles are a second form of its numbers."""
        name = numbers_of(relation.source) if relation.holds_quantiles else relation.name
        return [encoder for encoder in self.encoders if encoder.relation == name]

    def null_markers(self, table: str) -> list[str]:
        return ["\\N", *self.settings["tables"][table].get("nulls", [])]

    def weight_column(self, relation: Relation) -> str | None:
        """An edge table's. Without one, an edge's weight is the number of its rows."""
        return self.settings["tables"][relation.name].get("weight") if relation.is_edge_table else None

    def scales(self, relation: Relation) -> np.ndarray:
        """A dense block's means, and its deviations: [2, width]."""
        return np.concatenate([[encoder.mean, encoder.scale] for encoder in self.encoders_of(relation)], axis=1)

    def standardised(self, relation: Relation, raw: np.ndarray) -> np.ndarray:
        """Rows of a dense block as networks read them. A missing value is the mean."""
        mean, scale = self.scales(relation)
        raw = logged(raw) if relation.is_named_block else raw
        deviations = (raw / scale - mean / scale).clip(-MAX_DEVIATION, MAX_DEVIATION)
        return np.where(np.isfinite(raw), deviations, 0).astype(np.float32)

    def edge_counts(self) -> dict[str, int]:
        counts: dict[str, int] = {}
        for relation in self.relations:
            ends = f"{relation.source}->{relation.target}"
            counts[ends] = counts.get(ends, 0) + relation.count
        return counts
