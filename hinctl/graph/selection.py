"""A selection: which node types have an identity, which relations carry messages, and how far they travel."""

from dataclasses import dataclass

from hinctl.data.manifest import Manifest, numbers_of, quantiles_of
from hinctl.graph.metapaths import MetaPath, Step

DEFAULT_DEPTH = 3
MAX_DEPTH = 32


@dataclass(frozen=True)
class Selection:
    # Names, in the graph's own order.
    nodes: tuple[str, ...]
    edges: tuple[str, ...]
    depth: int

    @property
    def size(self) -> tuple[int, int]:
        """For preferring the smaller of two: its switches, then its depth."""
        return len(self.nodes) + len(self.edges), self.depth

    def opens(self, path: MetaPath) -> bool:
        return path.length <= self.depth and all(step.name in self.edges for step in path.steps)

    def reads(self, step: Step) -> bool:
        """Whether a column is on: its relation, or the identities of its values. Numbers have two forms."""
        forms = numbers_of(step.relation.source), quantiles_of(step.relation.source)
        if step.name in forms:
            return any(form in self.nodes or form in self.edges for form in forms)
        return step.name in self.edges or step.sender in self.nodes

    def as_json(self) -> dict[str, object]:
        return {"nodes": list(self.nodes), "edges": list(self.edges), "depth": self.depth}

    def live(self, manifest: Manifest) -> "Selection":
        """The same model, without the switches that cannot affect the target."""
        near = distances(manifest, self.edges)
        connected = distances(manifest, tuple(relation.name for relation in manifest.relations))
        # A relation matters if either end is near enough to the target to receive messages.
        edges = tuple(
            relation.name
            for relation in manifest.relations
            if relation.name in self.edges
            and min(near.get(end, self.depth) for end in (relation.source, relation.target)) < self.depth
        )
        return Selection(tuple(name for name in self.nodes if name in connected), edges, self.depth if edges else 0)


def distances(manifest: Manifest, edges: tuple[str, ...], starts: list[str] | None = None) -> dict[str, int]:
    """The number of hops to `starts`, by default the target, from each type that `edges` connect to it."""
    ends = [{relation.source, relation.target} for relation in manifest.relations if relation.name in edges]
    found: dict[str, int] = {}
    frontier = set(starts or manifest.targets)
    hops = 0
    while frontier:
        found |= dict.fromkeys(frontier, hops)
        frontier = {name for pair in ends if pair & frontier for name in pair} - set(found)
        hops += 1
    return found


def atomic(manifest: Manifest, depth: int = DEFAULT_DEPTH) -> Selection:
    """Everything switched on."""
    nodes = tuple(node_type.name for node_type in manifest.node_types)
    return Selection(nodes, tuple(relation.name for relation in manifest.relations), depth)


def vanilla(manifest: Manifest, depth: int = DEFAULT_DEPTH) -> Selection:
    """Messages pass between entities, and other columns are features. With no features, entities have identities."""
    connected = distances(manifest, atomic(manifest).edges)
    types = [node_type for node_type in manifest.node_types if node_type.name in connected and node_type.count]
    features = tuple(node_type.name for node_type in types if node_type.role == "feature")
    edges = tuple(relation.name for relation in manifest.relations if relation.structural)
    return Selection(features or tuple(node_type.name for node_type in types), edges, depth)
