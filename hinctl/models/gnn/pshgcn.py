"""PSHGCN: a learned polynomial g in the relations' matrices, applied as g'(g X), where g' walks each path backwards."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import layer_norm

from hinctl.graph.hin import Graph
from hinctl.graph.metapaths import MetaPath, Step, extended
from hinctl.graph.receptive_field import EdgeTypes
from hinctl.graph.selection import Selection
from hinctl.models.gnn.inputs import SharedInput
from hinctl.models.gnn.network import Network
from hinctl.models.gnn.operators.bipartite import States
from hinctl.models.gnn.operators.dropout import Dropout
from hinctl.models.gnn.operators.layers import Layer, TypedReceptiveField, edge_types_within
from hinctl.models.gnn.operators.node_inputs import Features
from hinctl.models.gnn.relational import Relational, RelationalSettings
from hinctl.tasks import Task

# The order is the selection's depth, or the highest that has no more paths than this.
MAX_PATHS = 4000
EMBEDDING_WIDTH = 256


class PSHGCNSettings(RelationalSettings):
    lr: float = Field(0.003, gt=0)
    width: int = Field(32, ge=2, le=4096)
    dropout: float = Field(0.7, ge=0, lt=1)


@dataclass(frozen=True)
class View:
    features: dict[str, Features]
    # Every edge of the field.
    layer: Layer
    # How many of each target type's first nodes are asked for.
    counts: dict[str, int]


class PSHGCN(Network[View]):
    NAME = "pshgcn"
    Settings = PSHGCNSettings
    REACH = 2
    NARROW: ClassVar[dict[str, Any]] = {"width": 16, "epochs": 60, "patience": 8}
    CHOICES, FIRST_TRIES = Relational.CHOICES, Relational.FIRST_TRIES

    def __init__(self, task: Task, selection: Selection, settings: PSHGCNSettings) -> None:
        super().__init__(task, selection, settings)
        graph = task.graph
        for order in range(selection.depth, -1, -1):
            self.reach = replace(selection, depth=2 * order)
            arcs = EdgeTypes(graph, self.reach).arcs
            self.steps = [Step(arc.relation, arc.to_source) for arc in arcs]
            self.first_pass_types = EdgeTypes(graph, replace(selection, depth=order)).types
            if paths := _paths(self.steps, self.first_pass_types, order):
                break
        self.targets = graph.targets
        self.places = {path: place for place, path in enumerate(paths)}
        # For each path into a target, the place of its reverse, whose coefficient g' gives it.
        self.reverse_places = {path: self.places[path.backwards()] for path in paths if path.start in self.targets}
        self.inputs = SharedInput(graph, selection, EMBEDDING_WIDTH)
        self.first = nn.ModuleList(
            nn.Linear(self.inputs.width, settings.width) for _ in EdgeTypes(graph, self.reach).types
        )
        # Each length of path starts with an equal share, and the shares into a type add up to 1.
        alike = Counter((path.start, path.length) for path in paths)
        shares = [1 / (alike[path.start, path.length] * (order + 1)) for path in paths]
        self.coefficients = nn.Parameter(torch.tensor(shares))
        self.dropout = Dropout(settings.dropout)
        self.output = nn.Linear(settings.width, self.head.width)

    def view(self, graph: Graph, rows: np.ndarray) -> View:
        field = TypedReceptiveField(graph, self.reach, rows, self.device)
        depth = self.reach.depth
        edge_types = [
            edge_type for edge_type in edge_types_within(graph, self.reach, depth, loops=False) if edge_type.arc
        ]
        features = {name: self.inputs.features(graph, name, nodes) for name, nodes in field.nodes.items()}
        return View(
            features, field.layer(edge_types, depth, depth), {name: field.count(name, 0) for name in self.targets}
        )

    def forward(self, view: View) -> Tensor:
        states = {}
        for linear, (name, features) in zip(self.first, view.features.items(), strict=True):
            projected = linear(self.dropout(self.inputs(features))).relu()
            states[name] = self.dropout(layer_norm(projected, projected.shape[1:]))
        forwards = self._polynomial(view.layer, states, self.places)
        once = {name: forwards(MetaPath(name)) for name in self.first_pass_types}
        backwards = self._polynomial(view.layer, once, self.reverse_places)
        return self.output(torch.cat([backwards(MetaPath(name))[: view.counts[name]] for name in self.targets]))

    def _polynomial(self, layer: Layer, states: States, places: dict[MetaPath, int]) -> Callable[[MetaPath], Tensor]:
        """By Horner's rule. The longest paths all share one product for each relation."""
        innermost = cache(lambda relation: relation.mean(states[relation.sender]))
        order = max(path.length for path in places)
        weights = self.coefficients.unbind()

        def below(path: MetaPath) -> Tensor:
            total = weights[places[path]] * states[path.end]
            for relation in layer.get(path.end, []) if path.length < order else []:
                longer = path.then(self.steps[int(relation.edge_type)])
                if longer.length == order:
                    total = total.addcmul(innermost(relation), weights[places[longer]])
                else:
                    total = total + relation.mean(below(longer))
            return total

        return below


def _paths(steps: list[Step], types: list[str], order: int) -> list[MetaPath]:
    """Empty if they are too many."""
    paths = longest = [MetaPath(name) for name in types]
    for _ in range(order):
        longest = list(islice(extended(longest, steps), MAX_PATHS))
        paths = paths + longest
    return paths if len(paths) <= MAX_PATHS else []
