"""Meta-paths: walks through the schema. They follow from the manifest alone, and need no graph."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Self

from pydantic import PlainSerializer

from hinctl.data.manifest import Relation

MAX_PATHS = 1024


@dataclass(frozen=True, eq=False)
class Step:
    """One direction of a relation. A path goes from the receiver to the sender, against the flow of messages."""

    # A stored step has no count of edges. That covers unseen rows, which must leave no trace in a model.
    relation: Annotated[Relation, PlainSerializer(lambda relation: relation.model_dump() | {"count": 0})]
    # Whether the receiver is the relation's source, as when a row reads its own values or its parent.
    to_source: bool

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Step) and self.to_source == other.to_source and self.name == other.name

    def __hash__(self) -> int:
        return hash((self.name, self.to_source))

    @property
    def name(self) -> str:
        return self.relation.name

    @property
    def sender(self) -> str:
        return self.relation.target if self.to_source else self.relation.source

    @property
    def receiver(self) -> str:
        return self.relation.source if self.to_source else self.relation.target

    @property
    def is_dense(self) -> bool:
        return self.relation.is_dense

    @property
    def leads_to_parent(self) -> bool:
        return self.relation.is_foreign_key and self.to_source

    @property
    def leads_to_children(self) -> bool:
        return self.relation.is_foreign_key and not self.to_source

    @property
    def reverse(self) -> "Step":
        return Step(self.relation, not self.to_source)


@dataclass(frozen=True)
class MetaPath:
    start: str
    steps: tuple[Step, ...] = ()

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash((self.start, self.steps))

    @property
    def length(self) -> int:
        return len(self.steps)

    @property
    def end(self) -> str:
        return self.steps[-1].sender if self.steps else self.start

    @property
    def node_types(self) -> tuple[str, ...]:
        return self.start, *(step.sender for step in self.steps)

    def then(self, *steps: Step) -> Self:
        return type(self)(self.start, (*self.steps, *steps))

    def head(self, length: int) -> "MetaPath":
        return MetaPath(self.start, self.steps[:length])

    def tail(self, taken: int) -> "MetaPath":
        """What is left after so many steps."""
        return MetaPath(self.node_types[taken], self.steps[taken:])

    def backwards(self) -> "MetaPath":
        return MetaPath(self.end, tuple(step.reverse for step in reversed(self.steps)))


# Whether a path may go on by a step that starts at its end.
Rule = Callable[[MetaPath, Step], bool]


def steps_of(relations: Iterable[Relation]) -> list[Step]:
    return [Step(relation, to_source) for relation in relations for to_source in (True, False)]


def extended(paths: Iterable[MetaPath], steps: Sequence[Step], allows: Rule | None = None) -> Iterator[MetaPath]:
    """Each path, one step longer in every way."""
    for path in paths:
        for step in steps:
            if step.receiver == path.end and (allows is None or allows(path, step)):
                yield path.then(step)


def metapaths(start: str, steps: Sequence[Step], length: int, allows: Rule, limit: int = MAX_PATHS) -> list[MetaPath]:
    """Shortest first, from the empty one. Of each length `limit` are kept, those between entities first."""
    paths = [MetaPath(start)]
    longest = paths
    for _ in range(length):
        longer = extended(longest, steps, allows)
        longest = sorted(longer, key=lambda path: not all(step.relation.structural for step in path.steps))[:limit]
        paths = paths + longest
    return paths
