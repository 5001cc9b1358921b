"""What a `.hin` file holds, apart from the nodes and edges themselves."""

from typing import Any, Literal

from pydantic import BaseModel

FORMAT_VERSION = 1


class NodeType(BaseModel):
    name: str
    # rows: a table's rows. values: the distinct values of columns. dense: the columns of a block of numbers.
    kind: Literal["rows", "values", "dense"]
    # entity: a thing in its own right. feature: a plain attribute. derived: a second form of another attribute.
    role: Literal["entity", "feature", "derived"]
    count: int
    unseen: int = 0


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

    @property
    def title(self) -> str:
        return f"{self.kind} " + (", ".join(self.links) or f"{self.table}.{self.column}")


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    fingerprint: str
    node_types: list[NodeType]
    relations: list[Relation]
    encoders: list[Encoder]
    target: Target
    # The schema that the graph was compiled from.
    settings: dict[str, Any]

    @property
    def predicted(self) -> list[Relation]:
        """A link task's relations."""
        return [relation for relation in self.relations if relation.name in self.target.links]

    @property
    def targets(self) -> list[str]:
        """The types whose nodes a model scores or embeds."""
        names = {end for relation in self.predicted for end in (relation.source, relation.target)} or {
            self.target.table
        }
        return [node_type.name for node_type in self.node_types if node_type.name in names]

    def node_counts(self) -> dict[str, int]:
        return {node_type.name: node_type.count for node_type in self.node_types}

    def edge_counts(self) -> dict[str, int]:
        counts: dict[str, int] = {}
        for relation in self.relations:
            ends = f"{relation.source}->{relation.target}"
            counts[ends] = counts.get(ends, 0) + relation.count
        return counts
