"""What the graph neural networks share: how they learn, how they score, and the memory that this takes."""

from typing import Any, ClassVar, Generic, Literal, TypeVar

import numpy as np
import torch
from pydantic import Field

from hinctl.data.examples import Examples
from hinctl.graph.hin import Graph
from hinctl.graph.sampling import sampled
from hinctl.graph.selection import Selection, distances
from hinctl.models.loop import Training, fit
from hinctl.models.neural import NeuralModel
from hinctl.tasks import Task

View = TypeVar("View")
# Copies that a training keeps of a layer's states and of a weight; and the bytes of an edge.
STATE_COPIES = 5
WEIGHT_COPIES = 6
EDGE_BYTES = 60


class NetworkSettings(Training):
    loss: Literal["task", "paper"] = "task"
    # Before training, auto becomes what fits in memory.
    mode: Literal["auto", "full", "sampled", "precomputed"] = "auto"
    batch_size: int = Field(1024, ge=1)
    fan_out: int = Field(10, ge=1)
    # For links.
    decoder: Literal["auto", "dot", "bilinear", "normalised"] = "auto"
    link_loss: Literal["auto", "binary", "softmax"] = "auto"
    popularity: Literal["auto", "on", "off"] = "auto"
    link_width: int = Field(64, ge=1, le=4096)
    # The layers of a separate MLP for the type at each end, and its dropout.
    end_layers: int = Field(0, ge=0, le=16)
    end_dropout: float = Field(0.2, ge=0, lt=1)
    # Whether all of a step's links meet the same random targets, or each meets one of its own.
    negatives: Literal["shared", "one"] = "shared"
    shared_negatives: int = Field(256, ge=1, le=65_536)
    # A random target's chance is this power of its number of links. None: by the task's metric.
    negative_power: float | None = Field(None, ge=0, le=1)
    # Whether a step's links are taken out of the graph that it reads.
    hide_links: bool = False


class Network(NeuralModel, Generic[View]):
    """Called on a view of some target rows, a network gives their logits, or for a link task their embeddings."""

    TASK_SETTINGS: ClassVar[dict[str, dict[str, Any]]] = {"link": {"epochs": 600, "validate_every": 5, "patience": 40}}
    # How many steps away it reads, for each of its selection's layers.
    REACH: ClassVar[int] = 1

    def __init__(self, task: Task, selection: Selection, settings: Any) -> None:
        super().__init__(task, selection, settings)
        # The selection whose receptive field it reads.
        self.reach = selection
        self.is_batched = settings.mode in ("sampled", "precomputed")
        self.head = task.head(settings)

    def view(self, graph: Graph, rows: np.ndarray) -> View:
        """All that is fixed about scoring `rows`, which are in ascending order, ready on the model's device."""
        raise NotImplementedError

    def batch_view(self, graph: Graph, rows: np.ndarray, draw: np.random.Generator) -> View:
        return self.view(sampled(graph, self.reach, rows, self.settings.fan_out, draw), rows)

    def fit(self, train: Examples, valid: Examples, title: str | None = None) -> None:
        objective = self.task.objective(self, train, valid)
        self.epochs, self.curve = fit(self, objective.losses, objective.validate, self.settings, title)

    @torch.no_grad()
    def predict(self, graph: Graph, rows: np.ndarray) -> np.ndarray:
        """Sampling, if there is any, is the same each time."""
        self.eval()
        if self.is_batched:
            draw = np.random.default_rng(0)
            batches = np.array_split(rows, max(1, len(rows) // self.settings.batch_size))
            outputs = torch.cat([self(self.batch_view(graph, batch, draw)) for batch in batches])
        else:
            outputs = self(self.view(graph, rows))
        return self.head(outputs, graph, rows).numpy(force=True)

    @property
    def bilinear_forms(self) -> np.ndarray:
        return self.head.forms.numpy(force=True)

    @classmethod
    def memory(cls, task: Task, selection: Selection, settings: Any) -> dict[str, float]:
        graph = task.graph
        depth = cls.REACH * selection.depth
        hops = {name: hop for name, hop in distances(graph.manifest, selection.edges).items() if hop <= depth}
        arcs = [arc for arc in graph.arcs if arc.name in selection.edges and hops.get(arc.receiver, depth) < depth]
        dense, identities = graph.input_widths(selection.nodes)
        states = sum(graph.sizes[name] * (depth - hop + 1) for name, hop in hops.items())
        state_width, identity_width = cls.widths(settings, len(hops))
        field = 4 * STATE_COPIES * (states * state_width + len(task.train) * task.head(settings).width)
        field += 12 * dense * sum(graph.sizes[name] for name in hops)
        for arc in arcs:
            field += cls.edge_bytes(settings, arc.is_dense) * arc.weights.size * (depth - hops[arc.receiver])
        fixed = 4 * dense * sum(graph.sizes.values()) + 4 * WEIGHT_COPIES * identities * identity_width
        # A batch's field grows by this factor with each layer, until it is the whole.
        growth = 1 + settings.fan_out * len(arcs) / len(hops)
        share = min(1, settings.batch_size * growth**depth / max(1, states))
        return {"full": fixed + field, "sampled": fixed + field * share}

    @classmethod
    def widths(cls, settings: Any, node_types: int) -> tuple[int, int]:
        """Of a node's state, and of all of an identity's weights."""
        return settings.width, settings.width

    @classmethod
    def edge_bytes(cls, settings: Any, is_dense: bool) -> int:
        # A dense block is a plain product.
        return EDGE_BYTES // 8 if is_dense else EDGE_BYTES
