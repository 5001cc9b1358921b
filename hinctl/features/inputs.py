"""What a student looks up about one node. It follows from the manifest alone, so a model needs no graph to know it."""

from dataclasses import replace

import numpy as np

from hinctl.data.database import Matrix
from hinctl.data.manifest import Manifest, Relation
from hinctl.graph.hin import Graph
from hinctl.graph.metapaths import MetaPath, Step, extended, steps_of
from hinctl.graph.selection import Selection, distances


class Input(MetaPath):
    """One relation's keys or numbers: the node's own, or its child rows'. A path that ends at those counts them."""

    @property
    def via(self) -> Relation | None:
        """The foreign key of the child rows."""
        return self.steps[0].relation if self.steps[0].leads_to_children else None

    @property
    def rows(self) -> MetaPath:
        """To the rows that hold it: the node itself, its children, or those of an edge table."""
        return self.head(1 if self.via or self.relation.is_edge_table else 0)

    @property
    def relation(self) -> Relation:
        return self.steps[-1].relation

    @property
    def is_count(self) -> bool:
        return self.steps[-1].leads_to_children

    @property
    def is_bag(self) -> bool:
        """Whether it is keys or values, each with a vector to look up."""
        return not self.is_count and not self.relation.is_dense

    @property
    def power(self) -> float:
        """A bag is divided by this power of its size. Child rows repeat their values, and so are averaged."""
        return 1 if self.via else 0.5

    def width(self, manifest: Manifest) -> int:
        """Of an input that is no bag."""
        return 1 if self.is_count else manifest.node_counts()[self.end]

    def matrix(self, graph: Graph) -> Matrix:
        """A row for each node."""
        first = graph.arc(self.steps[0])
        if self.is_count:
            return np.log1p(np.diff(first.weights.indptr), dtype=np.float32)[:, None] / np.float32(2)
        if not self.via:
            return first.weights
        return (first.weights if self.is_bag else first.mean) @ graph.arc(self.steps[1]).weights


def inputs_of(manifest: Manifest, node_type: str, with_keys: bool) -> list[Input]:
    """Without keys: the node's plain attributes. With keys: also its foreign keys and entity values, its partners in
    edge tables, and the keys and values in the rows that refer to it. Never the node's own key.
    """
    steps = steps_of(manifest.relations)
    paths = []
    for path in extended([MetaPath(node_type)], steps):
        (step,) = path.steps
        if step.relation.structural and not with_keys:
            continue
        if step.to_source or step.relation.is_edge_table:
            paths.append(path)
        elif step.leads_to_children and step.sender != node_type:
            paths += [path, *extended([path], steps, _is_other_column)]
    return [Input(node_type, path.steps) for path in paths]


def inputs_in(manifest: Manifest, node_type: str, selection: Selection) -> list[Input]:
    """Those with keys, but for any that a teacher on this selection cannot have read."""

    onwards = tuple(step.name for step in steps_of(manifest.relations) if node_type not in (step.sender, step.receiver))
    identities = replace(selection, edges=())

    def is_read(path: MetaPath) -> bool:
        last = path.steps[-1]
        if selection.opens(path.head(path.length - 1)) and selection.reads(last):
            return True
        # Pre-propagation brings identities along relations that are off, from any type behind them.
        behind = distances(manifest, onwards, [path.end]) if last.relation.structural else {}
        return identities.reads(last) or any(name in selection.nodes for name in behind)

    inputs = inputs_of(manifest, node_type, with_keys=True)
    read = [path for path in inputs if is_read(path)]
    # Child rows that are read are counted too.
    return [path for path in inputs if path in read or (path.is_count and any(other.via == path.via for other in read))]


def _is_other_column(path: MetaPath, step: Step) -> bool:
    return step.to_source and not step.relation.is_edge_table and step != path.steps[-1].reverse


def slots_of(inputs: list[Input]) -> dict[Input, int]:
    """Bags of one node type share its vectors, and are told apart by their place among those."""
    bags = [bag for bag in inputs if bag.is_bag]
    return {bag: sum(other.end == bag.end for other in bags[:place]) for place, bag in enumerate(bags)}
