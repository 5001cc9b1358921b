"""PSHGCN: a learned polynomial g in the relations' matrices, applied as g'(g X), where g' walks each path backwards."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import layer_norm

from hinctl.graph.hin import Arc, Graph
from hinctl.graph.receptive_field import EdgeTypes
from hinctl.graph.selection import Selection
from hinctl.models.gnn.inputs import SharedInput
from hinctl.models.gnn.network import Teacher
from hinctl.models.gnn.operators.bipartite import States
from hinctl.models.gnn.operators.dropout import Dropout
from hinctl.models.gnn.operators.layers import Layer, TypedReceptiveField, edge_types_within
from hinctl.models.gnn.operators.node_inputs import Features
from hinctl.models.gnn.relational import Relational, RelationalSettings

# The order is the selection's depth, or the highest that has no more paths than this.
MAX_PATHS = 4000
EMBEDDING_WIDTH = 256

# The type that hears, and the channels by which it does, nearest first.
Path = tuple[str, tuple[int, ...]]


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


class PSHGCN(Teacher[View]):
    Settings = PSHGCNSettings
    NARROW: ClassVar[dict[str, Any]] = {"width": 16, "epochs": 60, "patience": 8}
    CHOICES, FIRST_TRIES = Relational.CHOICES, Relational.FIRST_TRIES

    def __init__(self, graph: Graph, selection: Selection, settings: PSHGCNSettings) -> None:
        super().__init__(graph, selection, settings)
        for order in range(selection.depth, -1, -1):
            self.reach = replace(selection, depth=2 * order)
            arcs, self.heard_types = (
                EdgeTypes(graph, self.reach).arcs,
                EdgeTypes(graph, replace(selection, depth=order)).types,
            )
            if paths := _paths(arcs, self.heard_types, order):
                break
        self.targets, self.places = graph.targets, {path: place for place, path in enumerate(paths)}
        # For each path into a target, the place of its reverse, whose coefficient g' gives it.
        self.reverse_places = {path: self.places[_reversed(arcs, path)] for path in paths if path[0] in self.targets}
        self.inputs = SharedInput(graph, selection, EMBEDDING_WIDTH)
        self.first = nn.ModuleList(
            nn.Linear(self.inputs.width, settings.width) for _ in EdgeTypes(graph, self.reach).types
        )
        # Each length of path starts with an equal share, and the shares into a type add up to 1.
        alike = Counter((root, len(steps)) for root, steps in paths)
        shares = [1 / (alike[root, len(steps)] * (order + 1)) for root, steps in paths]
        self.coefficients = nn.Parameter(torch.tensor(shares))
        self.dropout, self.output = Dropout(settings.dropout), nn.Linear(settings.width, self.outputs)

    def view(self, graph: Graph, rows: np.ndarray) -> View:
        field, depth = TypedReceptiveField(graph, self.reach, rows, self.device), self.reach.depth
        edge_types = [each for each in edge_types_within(graph, self.reach, depth, loops=False) if each.arc]
        features = {name: self.inputs.features(graph, name, nodes) for name, nodes in field.nodes.items()}
        return View(
            features, field.layer(edge_types, depth, depth), {name: field.count(name, 0) for name in self.targets}
        )

    def forward(self, view: View) -> Tensor:
        states = {}
        for linear, (name, features) in zip(self.first, view.features.items(), strict=True):
            mapped = linear(self.dropout(self.inputs(features))).relu()
            states[name] = self.dropout(layer_norm(mapped, mapped.shape[1:]))
        weights = self.coefficients.unbind()
        forwards = _polynomial(view.layer, states, {path: weights[place] for path, place in self.places.items()})
        once = {name: forwards(name) for name in self.heard_types}
        backwards = _polynomial(view.layer, once, {path: weights[at] for path, at in self.reverse_places.items()})
        return self.output(torch.cat([backwards(name)[: view.counts[name]] for name in self.targets]))


def _polynomial(layer: Layer, states: States, weights: dict[Path, Tensor]) -> Callable[[str], Tensor]:
    """By Horner's rule. The longest paths all share one product for each relation."""
    innermost = cache(lambda relation: relation.mean(states[relation.sender]))
    order = max(len(steps) for _, steps in weights)

    def below(root: str, steps: tuple[int, ...], here: str) -> Tensor:
        total = weights[root, steps] * states[here]
        for relation in layer.get(here, []) if len(steps) < order else []:
            longer = (*steps, int(relation.edge_type))
            if len(longer) == order:
                total = total.addcmul(innermost(relation), weights[root, longer])
            else:
                total = total + relation.mean(below(root, longer, relation.sender))
        return total

    return lambda root: below(root, (), root)


def _paths(arcs: list[Arc], types: list[str], order: int) -> list[Path]:
    """Empty if they are too many."""
    paths: list[Path] = [(name, ()) for name in types]
    # The list grows as it is read.
    for root, steps in paths:
        end = arcs[steps[-1]].sender if steps else root
        if len(steps) < order:
            paths += [(root, (*steps, index)) for index, arc in enumerate(arcs) if arc.receiver == end]
        if len(paths) > MAX_PATHS:
            return []
    return paths


def _reversed(arcs: list[Arc], path: Path) -> Path:
    root, steps = path
    back = (next(index for index, arc in enumerate(arcs) if arc.reverses(arcs[step])) for step in reversed(steps))
    return arcs[steps[-1]].sender if steps else root, tuple(back)
