"""What a student reads about one node. It follows from the manifest alone, so a model needs no graph to know it."""

from dataclasses import dataclass

from hinctl.data.manifest import Manifest, Relation


@dataclass(frozen=True)
class Read:
    """One relation's keys or numbers: the node's own, or those of the child rows that refer to it `via` a link."""

    # None for the number of those child rows.
    relation: Relation | None
    # Whether the reader is the relation's source. Only an edge table can be read from its other end.
    to_source: bool = True
    via: Relation | None = None

    @property
    def sender(self) -> str:
        return "" if not self.relation else self.relation.target if self.to_source else self.relation.source

    @property
    def is_bag(self) -> bool:
        """Whether it is keys or values, each with a vector to look up."""
        return self.relation is not None and self.relation.kind != "dense"

    @property
    def power(self) -> float:
        """A bag is divided by this power of its size. Child rows repeat their values, and so are averaged."""
        return 1 if self.via else 0.5


def reads_of(manifest: Manifest, node_type: str, with_keys: bool) -> list[Read]:
    """Without keys: the node's plain attributes. With keys: also its foreign keys and entity values, its partners in
    edge tables, and the keys and values in the rows that refer to it. Never the node's own key.
    """
    reads = []
    for relation in manifest.relations:
        if relation.structural and not with_keys:
            continue
        if relation.source == node_type:
            reads.append(Read(relation))
        if relation.target == node_type and relation.kind == "pair":
            reads.append(Read(relation, to_source=False))
        if relation.target == node_type != relation.source and relation.kind == "link":
            columns = (each for each in manifest.relations if each.source == relation.source and each.kind != "pair")
            reads += [Read(each, via=relation) for each in (None, *columns) if each != relation]
    return reads


def slots_of(reads: list[Read]) -> list[int]:
    """Bags of one node type share its vectors, and are told apart by their place among those."""
    senders = [read.sender for read in reads if read.is_bag]
    return [senders[:place].count(sender) for place, sender in enumerate(senders)]
